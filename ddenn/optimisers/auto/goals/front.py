"""The search for the Pareto front of two or three objectives. It judges a point by its hypervolume contribution."""

import moocore
import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.breeding import Breeder, Pool, scaled
from ddenn.optimisers.auto.goals.surrogate import Surrogate
from ddenn.optimisers.auto.part import Batch, Part, Run

_REFERENCE_POINT = 1.1  # of the hypervolume, where 1 is the worst value on the front
_MAX_ARCHIVE = 400  # points of the front that breed; the record of evaluations has all of them
_MIN_PARENTS = 3

_FIRST_POPULATION = 48
_MAX_POPULATION = 256
_GENERATIONS_A_VARIABLE = 20  # after which the population restarts at twice its size

# Evaluations between two selections. Late in a search, larger batches lose nothing and take less time.
_MIN_BATCH = 16
_MAX_BATCH = 128
_EVALUATIONS_A_BATCH_POINT = 200

_NO_OPERATOR = -1  # of a point that was not bred


def contributions(objectives: np.ndarray) -> np.ndarray:
    """Gives the hypervolume that each row alone dominates. It is above zero even where rounding says otherwise."""
    reference = np.full(objectives.shape[1], _REFERENCE_POINT)
    return np.fmax(moocore.hv_contributions(scaled(objectives), ref=reference), 1e-300)


def thinned(objectives: np.ndarray, count: int) -> np.ndarray:
    """Gives the places of the `count` rows that contribute most.

    Few are dropped at a time, since a row contributes more once its neighbour is gone.
    """
    kept = np.arange(len(objectives))
    while len(kept) > count:
        to_drop = min(len(kept) - count, 1 + len(kept) // 32)
        least_first = comparison.ranking(contributions(objectives[kept]))
        kept = np.delete(kept, least_first[:to_drop])
    return kept


class _BreedingPart(Part):
    """Breeds from a pool, and remembers which operator made each child until that has been scored."""

    movable = True

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run)
        self.pool = Pool(np.zeros((0, self.box.size)), np.zeros((0, run.formulation.objectives)), np.zeros(0))
        self._breeder = Breeder(run, surrogate)
        self._given = 0
        self._under_way: dict[int, np.ndarray] = {}  # the operators of the points of each ask
        self._told: list[tuple[np.ndarray, Batch]] = []  # the same with their scores, since the last selection

    def tell(self, first: int, batch: Batch) -> None:
        if first in self._under_way:
            operators = self._under_way.pop(first)
            self._told.append((operators[: len(batch.errors)], batch))

    def _give(self, limit: int, at_random: bool = False) -> np.ndarray:
        batch_size = min(1 + self.run.evaluations // _EVALUATIONS_A_BATCH_POINT, _MAX_BATCH)
        count = min(limit, self.run.whole_rounds(batch_size))

        if at_random:
            points = self.box.sample(self.rng, count)
            operators = np.full(count, _NO_OPERATOR)
        else:
            points, operators = self._breeder.children(self.pool, count)

        self._under_way[self._given] = operators
        self._given += count
        return points

    def _take_told(self) -> tuple[np.ndarray, Batch]:
        operators, batches = zip(*self._told, strict=True)
        self._told = []
        return np.concatenate(operators), Batch.joined(batches)


class Archive(_BreedingPart):
    """Keeps the front of all parts' evaluations, and breeds from the points that contribute most to it."""

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run, surrogate)
        self._surrogate = surrogate
        self._unsorted: list[Batch] = []  # feasible points that have come since the last update
        self._updated_at = 0

    def observe(self, batch: Batch) -> None:
        self._surrogate.add(batch)
        feasible = comparison.feasible(batch.scores, self.run.formulation)
        if feasible.any():
            self._unsorted.append(batch.rows(feasible))

    def ask(self, limit: int) -> np.ndarray | None:
        self.update()
        return self._give(limit) if len(self.pool.points) >= _MIN_PARENTS else None

    def update(self) -> None:
        """Merges the new points into the front, if enough have come."""
        is_too_soon = self.run.evaluations < self._updated_at + _MIN_BATCH and len(self.pool.points)
        if not self._unsorted or is_too_soon:
            return

        new = Batch.joined(self._unsorted)
        self._unsorted = []
        self._updated_at = self.run.evaluations

        points = np.vstack([self.pool.points, new.points])
        objectives = np.vstack([self.pool.objectives, new.scores.objectives])
        kept = np.flatnonzero(comparison.nondominated(objectives))
        if len(kept) > 1.1 * _MAX_ARCHIVE:
            kept = kept[thinned(objectives[kept], _MAX_ARCHIVE)]

        self.pool = Pool(points[kept], objectives[kept], contributions(objectives[kept]))
        if self._told:
            self._credit_operators()

    def _credit_operators(self) -> None:
        """A child is found in the pool by its objectives, which no two members share."""
        _, objectives, weights = self.pool
        gains = dict(zip(map(bytes, objectives), np.sqrt(weights / weights.mean()), strict=True))

        operators, children = self._take_told()
        self._breeder.credit(operators, np.array([gains.get(row.tobytes(), 0) for row in children.scores.objectives]))


class Population(_BreedingPart):
    """The global search, which keeps dominated and infeasible points too. It selects as SMS-EMOA does."""

    priority = 2.0

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run, surrogate)
        self._restart(_FIRST_POPULATION)

    def _restart(self, size: int) -> None:
        self._size = size
        self._given_before = self._given
        self._under_way = {}
        self.pool = Pool._make(array[:0] for array in self.pool)
        self._violations = np.zeros(0)  # of the members, as single errors; 0 for a feasible one

    def warm_start(self, batch: Batch) -> None:
        self._select(np.full(len(batch.errors), _NO_OPERATOR), batch)
        self._given_before -= len(self.pool.points)

    def ask(self, limit: int) -> np.ndarray:
        is_first_generation = self._given - self._given_before < self._size
        return self._give(limit, at_random=is_first_generation or len(self.pool.points) < _MIN_PARENTS)

    def tell(self, first: int, batch: Batch) -> None:
        super().tell(first, batch)
        if sum(len(operators) for operators, _ in self._told) < self._size // 2:
            return

        self._select(*self._take_told())
        if self._given - self._given_before > self._size * self.box.size * _GENERATIONS_A_VARIABLE:
            self.restarts += 1
            self._restart(min(2 * self._size, _MAX_POPULATION))

    def _select(self, operators: np.ndarray, children: Batch) -> None:
        """Keeps the best of the members and the children, and credits each operator with its survivors."""
        points = np.vstack([self.pool.points, children.points])
        objectives = np.vstack([self.pool.objectives, children.scores.objectives])
        is_feasible = comparison.feasible(children.scores, self.run.formulation)
        violations = np.concatenate([self._violations, np.where(is_feasible, 0, children.errors)])

        ranks = _constrained_ranks(objectives, violations)
        kept = comparison.ranking(ranks)[: self._size]
        if violations[kept[-1]] == 0:
            # The last front may not fit whole, so hypervolume contributions decide within it.
            last_front = np.flatnonzero(ranks == ranks[kept[-1]])
            kept = kept[ranks[kept] < ranks[kept[-1]]]
            kept = np.concatenate([kept, last_front[thinned(objectives[last_front], self._size - len(kept))]])
        kept = kept[violations[kept] < np.inf]

        survived = np.isin(len(self._violations) + np.arange(len(operators)), kept)
        was_bred = operators != _NO_OPERATOR
        self._breeder.credit(operators[was_bred], survived[was_bred])

        # A member's weight as a parent is the number of members that are no better.
        weights = len(kept) - ranks[kept].searchsorted(ranks[kept])
        self.pool = Pool(points[kept], np.nan_to_num(objectives[kept], posinf=0), weights)
        self._violations = violations[kept]

    def diversity(self) -> float | None:
        points = self.pool.points * self.box.widths
        return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean()) if len(points) else None


def _constrained_ranks(objectives: np.ndarray, violations: np.ndarray) -> np.ndarray:
    """Ranks feasible points by non-dominated sorting, and then the others by their violation, as in Deb's rule."""
    ranks = len(objectives) + np.unique(violations, return_inverse=True)[1]
    feasible = violations == 0
    if feasible.any():
        ranks[feasible] = moocore.pareto_rank(objectives[feasible])
    return ranks
