"""New points from a pool of good ones, for a front. The operators that have paid are used most."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ddenn.optimisers.auto.goals.surrogate import Surrogate
from ddenn.optimisers.auto.part import Run

_OPERATORS = 7
_FIRST_TO_CHANGE_CHOICES = 4  # earlier operators move along lines, which mean nothing to a choice
_EVEN_SHARE = 0.3  # of children, whose operator is drawn regardless of its success
_FADING = 0.995  # of an operator's record, with each child
_CANDIDATES = 8  # of which the surrogate picks one child
_RIVALS = 40  # members near a parent, against which its candidates are judged


class Pool(NamedTuple):
    points: np.ndarray
    objectives: np.ndarray
    weights: np.ndarray  # in proportion to each member's chance of being a parent


def scaled(objectives: np.ndarray) -> np.ndarray:
    """Each column runs from 0 to 1."""
    span = np.ptp(objectives, axis=0)
    return (objectives - objectives.min(axis=0)) / np.where(span > 0, span, 1)


class Breeder:
    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        self.box, self.rng, self._surrogate = run.box, run.rng, surrogate
        self._gains, self._uses = np.zeros(_OPERATORS), np.ones(_OPERATORS)

    def children(self, pool: Pool, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the operator of each."""
        rates = self._gains / self._uses + 1e-300
        chances = _EVEN_SHARE / _OPERATORS + (1 - _EVEN_SHARE) * rates / rates.sum()
        operators = self.rng.choice(_OPERATORS, count, p=chances)
        parents = self.rng.choice(len(pool.points), count, p=pool.weights / pool.weights.sum())
        places = scaled(pool.objectives)
        nearest = cdist(places[parents], places, "sqeuclidean").argsort(axis=1)
        screened = self._surrogate.usable
        candidates = self._varied(pool.points, parents, nearest, operators, _CANDIDATES if screened else 1)
        picks = self._most_promising(candidates, pool, parents, nearest) if screened else 0
        return candidates[picks, np.arange(count)], operators

    def credit(self, operators: np.ndarray, gains: np.ndarray) -> None:
        fading = _FADING ** len(operators)
        self._gains = fading * self._gains + np.bincount(operators, gains, _OPERATORS)
        self._uses = fading * self._uses + np.bincount(operators, minlength=_OPERATORS) + 1e-3

    def _varied(
        self, points: np.ndarray, parents: np.ndarray, nearest: np.ndarray, operators: np.ndarray, candidates: int
    ) -> np.ndarray:
        """Points by candidate and parent. A parent's candidates take steps of one size, in different directions."""
        box, rng, own, last = self.box, self.rng, points[parents], len(points) - 1
        shape = (candidates, *own.shape)
        # Neighbours on the front come from the nearest few as often as from all of it.
        reach = np.minimum(2 * len(points) ** rng.random(len(own)), last)
        ranks = np.minimum(1 + (rng.random((5, *shape[:2])) * reach).astype(np.intp), last)
        ranks[1] *= ranks[0] != ranks[1]
        one, two, *others = points[nearest[np.arange(len(own)), ranks]]
        mate = points[rng.integers(len(points), size=shape[:2])]
        size, normal, chances = rng.random((len(own), 1)), rng.standard_normal(shape), rng.random(shape)
        chances[np.arange(box.size) == rng.integers(box.size, size=(*shape[:2], 1))] = 0  # one variable always changes
        distance = np.sqrt(((one - own) ** 2).mean(axis=(0, 2), keepdims=True))
        # Some mutations cross the whole range, since a variable that has no effect here may have one far away.
        reach_of_mutation = np.where(size < 0.15, 1, 0.4 * 0.03**size)
        steps = [
            (one - own) * (1.5 * size - 0.5),  # along the front
            (one - two) * (0.2 + 0.8 * size) * (chances < 0.9),  # differential evolution among neighbours
            0.75 * (np.mean(others, axis=0) - own) + 0.5 * size * (one - two),  # the same, towards their centre
            normal * np.where(distance > 0, distance, 0.1) * 0.03**size,  # in any direction
            normal * reach_of_mutation * (chances < 0.5 / box.size),  # mutation of a variable or two
            (mate - own) * (1 + 0.05 * normal * (size < 0.5)) * (chances < 0.4),  # uniform crossover
            (one - mate) * np.where(size < 0.5, 1, size - 0.2) * (chances < 0.1),  # from one local optimum to the next
        ]
        step = np.choose(operators[:, None], steps)
        varied = own + step
        if box.any_integer:
            # Rounding at random lets a short step change an integer.
            varied += (rng.random(shape) - 0.5) * box.spacing * (step != 0)
            anew = box.region_low + rng.random(shape) * (1 + box.spacing) - box.spacing / 2
            changed = (step != 0) & (operators[:, None] >= _FIRST_TO_CHANGE_CHOICES)
            choices = np.where(changed, np.where(rng.random(shape) < 0.5, mate, anew), own)
            varied = np.where(box.unordered, choices, varied)
        return box.clip(varied)

    def _most_promising(
        self, candidates: np.ndarray, pool: Pool, parents: np.ndarray, nearest: np.ndarray
    ) -> np.ndarray:
        """For each parent, the candidate that is predicted to be feasible and farthest ahead of the pool."""
        predicted, missed = self._surrogate.predict(np.concatenate([candidates, pool.points[None, parents]]))
        known = self._surrogate.compressed(pool.objectives)
        predicted = known[parents] + predicted[:-1] - predicted[-1]
        # The additive epsilon indicator: by how much a candidate could get worse before a rival dominated it.
        lead = (known[nearest[:, :_RIVALS]] - predicted[:, :, None]).max(axis=3).min(axis=2)
        return np.lexsort((-lead, missed[:-1]), axis=0)[0]
