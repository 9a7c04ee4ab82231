"""Breeds points for a front, by adaptive selection among seven variation operators."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ddenn.optimisers.auto.goals.surrogate import Surrogate
from ddenn.optimisers.auto.part import Run

_OPERATORS = 7
_FIRST_TO_CHANGE_CHOICES = 4  # earlier operators move along lines, which mean nothing to a choice
_EVEN_SHARE = 0.3  # of children, whose operator is drawn regardless of its success
_DECAY = 0.995  # of an operator's success rate, with each child
_CANDIDATES = 8  # of which the surrogate picks one child
_RIVALS = 40  # members near a parent, against which its candidates are judged


class Pool(NamedTuple):
    """The points that may become parents."""

    points: np.ndarray
    objectives: np.ndarray
    weights: np.ndarray  # in proportion to each member's chance of being a parent


def scaled(objectives: np.ndarray) -> np.ndarray:
    """Scales each column to run from 0 to 1."""
    span = np.ptp(objectives, axis=0)
    return (objectives - objectives.min(axis=0)) / np.where(span > 0, span, 1)


class Breeder:
    """Draws each child's operator by its recent success, and lets the surrogate choose among several candidates."""

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        self.box = run.box
        self.rng = run.rng
        self._surrogate = surrogate
        self._gains = np.zeros(_OPERATORS)
        self._uses = np.ones(_OPERATORS)

    def children(self, pool: Pool, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives the points, and the operator of each."""
        rates = self._gains / self._uses + 1e-300
        chances = _EVEN_SHARE / _OPERATORS + (1 - _EVEN_SHARE) * rates / rates.sum()
        operators = self.rng.choice(_OPERATORS, count, p=chances)
        parents = self.rng.choice(len(pool.points), count, p=pool.weights / pool.weights.sum())

        # For each parent, the members in order of their distance from it in the space of objectives.
        places = scaled(pool.objectives)
        nearest = cdist(places[parents], places, "sqeuclidean").argsort(axis=1)

        is_screened = self._surrogate.usable
        candidates = self._candidates(pool.points, parents, nearest, operators, _CANDIDATES if is_screened else 1)
        picks = self._most_promising(candidates, pool, parents, nearest) if is_screened else 0
        return candidates[picks, np.arange(count)], operators

    def credit(self, operators: np.ndarray, gains: np.ndarray) -> None:
        """Takes what the children of these operators have gained."""
        decay = _DECAY ** len(operators)
        self._gains = decay * self._gains + np.bincount(operators, gains, _OPERATORS)
        self._uses = decay * self._uses + np.bincount(operators, minlength=_OPERATORS) + 1e-3

    def _candidates(
        self, points: np.ndarray, parents: np.ndarray, nearest: np.ndarray, operators: np.ndarray, count: int
    ) -> np.ndarray:
        """Gives `count` points for each parent, by candidate and then parent."""
        box, rng = self.box, self.rng
        own = points[parents]
        shape = (count, *own.shape)

        neighbours = self._neighbours(points, nearest, count)
        mate = points[rng.integers(len(points), size=shape[:2])]
        step = np.choose(operators[:, None], self._steps(own, neighbours, mate))
        varied = own + step

        if box.any_integer:
            # Rounding at random lets a short step change an integer.
            varied += (rng.random(shape) - 0.5) * box.spacing * (step != 0)

            # A choice that changes takes its mate's option, or any.
            any_option = box.region_low + rng.random(shape) * (1 + box.spacing) - box.spacing / 2
            changes = (step != 0) & (operators[:, None] >= _FIRST_TO_CHANGE_CHOICES)
            options = np.where(changes, np.where(rng.random(shape) < 0.5, mate, any_option), own)
            varied = np.where(box.unordered, options, varied)
        return box.clip(varied)

    def _neighbours(self, points: np.ndarray, nearest: np.ndarray, count: int) -> np.ndarray:
        """Draws five for each candidate. They come from the nearest few members as often as from all of the front."""
        parents = len(nearest)
        last = len(points) - 1
        reach = np.minimum(2 * len(points) ** self.rng.random(parents), last)

        ranks = np.minimum(1 + (self.rng.random((5, count, parents)) * reach).astype(np.intp), last)
        ranks[1] *= ranks[0] != ranks[1]  # the parent stands in, or the difference of the first two would be zero
        return points[nearest[np.arange(parents), ranks]]

    def _steps(self, own: np.ndarray, neighbours: np.ndarray, mate: np.ndarray) -> list[np.ndarray]:
        """Gives the steps of every operator. A parent's candidates share a step size, and differ in direction."""
        rng, variables, shape = self.rng, self.box.size, mate.shape
        one, two, *others = neighbours

        size = rng.random((len(own), 1))
        normal = rng.standard_normal(shape)
        chances = rng.random(shape)
        chances[np.arange(variables) == rng.integers(variables, size=(*shape[:2], 1))] = 0  # one always changes

        distance = np.sqrt(((one - own) ** 2).mean(axis=(0, 2), keepdims=True))
        # Some mutations cross the whole range, since a variable that has no effect here may have one far away.
        mutation_size = np.where(size < 0.15, 1, 0.4 * 0.03**size)
        return [
            (one - own) * (1.5 * size - 0.5),  # along the front
            (one - two) * (0.2 + 0.8 * size) * (chances < 0.9),  # differential evolution among neighbours
            0.75 * (np.mean(others, axis=0) - own) + 0.5 * size * (one - two),  # the same, towards their centre
            normal * np.where(distance > 0, distance, 0.1) * 0.03**size,  # in any direction
            normal * mutation_size * (chances < 0.5 / variables),  # mutation of a variable or two
            (mate - own) * (1 + 0.05 * normal * (size < 0.5)) * (chances < 0.4),  # uniform crossover
            (one - mate) * np.where(size < 0.5, 1, size - 0.2) * (chances < 0.1),  # from one local optimum to the next
        ]

    def _most_promising(
        self, candidates: np.ndarray, pool: Pool, parents: np.ndarray, nearest: np.ndarray
    ) -> np.ndarray:
        """Picks for each parent the candidate that is predicted to be feasible and farthest ahead of the pool."""
        predicted, violations = self._surrogate.predict(np.concatenate([candidates, pool.points[None, parents]]))

        # The surrogate is trusted only for the change from the parent, which is the last candidate.
        known = self._surrogate.compressed(pool.objectives)
        predicted = known[parents] + predicted[:-1] - predicted[-1]

        # The additive epsilon indicator: by how much a candidate could get worse before a rival dominated it.
        lead = (known[nearest[:, :_RIVALS]] - predicted[:, :, None]).max(axis=3).min(axis=2)
        return np.lexsort((-lead, violations[:-1]), axis=0)[0]
