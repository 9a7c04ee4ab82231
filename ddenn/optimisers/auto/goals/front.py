"""The search for the front of two or three objectives. It judges a point by the hypervolume that the point adds."""

import moocore
import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.breeding import Breeder, Pool, scaled
from ddenn.optimisers.auto.goals.surrogate import Surrogate
from ddenn.optimisers.auto.part import Batch, Part, Run

_REFERENCE = 1.1  # of the hypervolume, where 1 is the worst value on the front
_MOST_KEPT = 400  # points of the front that breed; the record of evaluations has all of them
_FEWEST_PARENTS = 3
_FIRST_POPULATION, _MOST_POPULATION = 48, 256
_GENERATIONS = 20  # for each variable, after which the population starts anew at twice its size
_LEAST_BATCH, _MOST_BATCH = 16, 128  # evaluations between two selections
_UNBRED = -1  # the operator of a point that was not bred


def contributions(objectives: np.ndarray) -> np.ndarray:
    """The hypervolume that each row alone dominates. It is above zero even where rounding says otherwise."""
    reference = np.full(objectives.shape[1], _REFERENCE)
    return np.fmax(moocore.hv_contributions(scaled(objectives), ref=reference), 1e-300)


def thinned(objectives: np.ndarray, count: int) -> np.ndarray:
    """The places of `count` rows. Few are dropped at a time, since a row adds more once its neighbour is gone."""
    kept = np.arange(len(objectives))
    while (excess := len(kept) - count) > 0:
        kept = np.delete(kept, comparison.ranking(contributions(objectives[kept]))[: min(excess, 1 + len(kept) // 32)])
    return kept


class _Breeding(Part):
    movable = True

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run)
        self.pool = Pool(np.zeros((0, self.box.size)), np.zeros((0, run.formulation.objectives)), np.zeros(0))
        self._breeder, self._given = Breeder(run, surrogate), 0
        self._under_way: dict[int, np.ndarray] = {}  # the operators of the points of each ask
        self._told: list[tuple[np.ndarray, Batch]] = []  # the same with their scores, since the last selection

    def tell(self, first: int, batch: Batch) -> None:
        if first in self._under_way:
            self._told.append((self._under_way.pop(first)[: len(batch.errors)], batch))

    def _give(self, limit: int, at_random: bool = False) -> np.ndarray:
        # Late in a search, larger batches lose nothing and take less time.
        count = min(limit, self.run.whole_rounds(min(1 + self.run.evaluations // 200, _MOST_BATCH)))
        if at_random:
            points, operators = self.box.sample(self.rng, count), np.full(count, _UNBRED)
        else:
            points, operators = self._breeder.children(self.pool, count)
        self._under_way[self._given] = operators
        self._given += count
        return points

    def _take_told(self) -> tuple[np.ndarray, Batch]:
        operators, batches = zip(*self._told, strict=True)
        self._told = []
        return np.concatenate(operators), Batch.joined(batches)


class Archive(_Breeding):
    """Keeps the front of all parts' evaluations, and breeds from the points that add most to it."""

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run, surrogate)
        self._surrogate, self._updated = surrogate, 0
        self._seen: list[Batch] = []

    def observe(self, batch: Batch) -> None:
        self._surrogate.add(batch)
        if (feasible := comparison.feasible(batch.scores, self.run.formulation)).any():
            self._seen.append(batch.rows(feasible))

    def ask(self, limit: int) -> np.ndarray | None:
        self.update()
        return self._give(limit) if len(self.pool.points) >= _FEWEST_PARENTS else None

    def update(self) -> None:
        if not self._seen or (self.run.evaluations < self._updated + _LEAST_BATCH and len(self.pool.points)):
            return
        seen, self._seen, self._updated = Batch.joined(self._seen), [], self.run.evaluations
        objectives = np.vstack([self.pool.objectives, seen.scores.objectives])
        kept = np.flatnonzero(comparison.nondominated(objectives))
        if len(kept) > 1.1 * _MOST_KEPT:
            kept = kept[thinned(objectives[kept], _MOST_KEPT)]
        weights = contributions(objectives[kept])
        self.pool = Pool(np.vstack([self.pool.points, seen.points])[kept], objectives[kept], weights)
        if self._told:
            operators, own = self._take_told()
            # A child is found in the pool by its objectives, which no two members share.
            gains = dict(zip(map(bytes, objectives[kept]), np.sqrt(weights / weights.mean()), strict=True))
            self._breeder.credit(operators, np.array([gains.get(row.tobytes(), 0) for row in own.scores.objectives]))


class Population(_Breeding):
    """The global search, which keeps dominated and infeasible points too, and selects as SMS-EMOA does."""

    priority = 2.0

    def __init__(self, run: Run, surrogate: Surrogate) -> None:
        super().__init__(run, surrogate)
        self._begin(_FIRST_POPULATION)

    def _begin(self, size: int) -> None:
        self._size, self._born, self._under_way = size, self._given, {}
        self.pool, self._misses = Pool._make(array[:0] for array in self.pool), np.zeros(0)

    def warm_start(self, batch: Batch) -> None:
        self._select(np.full(len(batch.errors), _UNBRED), batch)
        self._born -= len(self.pool.points)

    def ask(self, limit: int) -> np.ndarray:
        return self._give(limit, self._given - self._born < self._size or len(self.pool.points) < _FEWEST_PARENTS)

    def tell(self, first: int, batch: Batch) -> None:
        super().tell(first, batch)
        if sum(len(operators) for operators, _ in self._told) >= self._size // 2:
            self._select(*self._take_told())
            if self._given - self._born > self._size * self.box.size * _GENERATIONS:
                self.restarts += 1
                self._begin(min(2 * self._size, _MOST_POPULATION))

    def _select(self, operators: np.ndarray, batch: Batch) -> None:
        """Feasible points go by their fronts, and then the others by their violation, as in Deb's rule."""
        points = np.vstack([self.pool.points, batch.points])
        objectives = np.vstack([self.pool.objectives, batch.scores.objectives])
        misses = np.where(comparison.feasible(batch.scores, self.run.formulation), 0, batch.errors)
        misses = np.concatenate([self._misses, misses])
        ranks = len(points) + np.unique(misses, return_inverse=True)[1]
        if (feasible := misses == 0).any():
            ranks[feasible] = moocore.pareto_rank(objectives[feasible])
        kept = comparison.ranking(ranks)[: self._size]
        if feasible[kept[-1]]:
            last, kept = np.flatnonzero(ranks == ranks[kept[-1]]), kept[ranks[kept] < ranks[kept[-1]]]
            kept = np.concatenate([kept, last[thinned(objectives[last], self._size - len(kept))]])
        kept = kept[misses[kept] < np.inf]
        survived, bred = np.isin(len(self._misses) + np.arange(len(operators)), kept), operators != _UNBRED
        self._breeder.credit(operators[bred], survived[bred])
        no_better = len(kept) - ranks[kept].searchsorted(ranks[kept])
        self.pool = Pool(points[kept], np.nan_to_num(objectives[kept], posinf=0), no_better)
        self._misses = misses[kept]

    def diversity(self) -> float | None:
        points = self.pool.points * self.box.widths
        return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean()) if len(points) else None
