"""The global search: SHADE (Tanabe and Fukunaga 2014) in a steady state, with a larger population at each restart."""

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Part, Run
from ddenn.optimisers.de.adaptation import SHADE

NARROW = 1e-8  # a search that has shrunk by this factor, and is still behind the best, begins anew
_HOPELESS = 0.01
_PATIENCE = 20  # generations without a gain
_INTEGER_PRIORITY, _NOISY_PRIORITY = 3.0, 0.25
_FEWEST, _MOST, _PER_REAL = 16, 512, 4  # members
_MOST_VALUES = 2**23  # in all members together, unless the fewest hold more
_MOST_ROTATED = 50  # variables; past this there are too few members to show their principal axes
_ELITE = 0.11  # the share of members towards which trials move
_ARCHIVE = 2  # beaten parents that are kept as donors, for each member
_NEW_CHOICE = 0.3  # the chance that a choice on which two donors differ is drawn anew


class SteadyStateSHADE(Part):
    """Each trial vector replaces its parent as soon as it is scored and found no worse. Only ranks of errors count."""

    priority, movable = 0.6, True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._given = 0
        self._most = max(_FEWEST, min(_MOST, _MOST_VALUES // max(self.box.size, 1)))
        # DE does well on integers, with a small population. Under noise it is held back by lucky parents.
        integers = int(self.box.integer.sum())
        self.priority = (
            _NOISY_PRIORITY if run.formulation.noisy else self.priority + _INTEGER_PRIORITY * integers / self.box.size
        )
        self._begin(_FEWEST * -(-(_PER_REAL * (self.box.size - integers) + integers) // _FEWEST))
        self.members[0] = self.box.nearest(self.box.low + 0.5)

    def _begin(self, population: int) -> None:
        self.population = population = min(max(population, _FEWEST), self._most)
        self._donors = np.empty((population * (1 + _ARCHIVE), self.box.size))  # the members, then the archive
        self.members, self.errors = self._donors[:population], np.full(population, np.inf)
        self.members[:] = self.box.sample(self.rng, population)
        self._archived = self._turn = self._stale = 0  # `_turn` counts this population's points
        self._adaptation = SHADE(0.5, 0.5, (1, population))
        self._under_way: dict[int, np.ndarray] = {}  # each trial's parent, F and CR
        self._lessons: list[np.ndarray] = []  # F, CR and gain of the trials since the last adaptation
        self._axes: np.ndarray | None = None

    def warm_start(self, batch: Batch) -> None:
        # The best of a long record are all but equal, so take members from all over its better half.
        order = comparison.ranking(batch.errors)
        order = order[: max(self.population, len(order) // 2)]
        taken = order[:: max(1, len(order) // self.population)][: self.population]
        self._turn = len(taken)
        self.members[: self._turn], self.errors[: self._turn] = batch.points[taken], batch.errors[taken]

    def nominee(self) -> np.ndarray:
        return self.members[comparison.best(self.errors)]

    def ask(self, limit: int) -> np.ndarray:
        unscored = self.population - self._turn
        count = min(limit, unscored if unscored > 0 else self.population)
        if self.run.reserved:  # short rounds give the race more heats
            count = min(count, self.run.whole_rounds(_FEWEST) - self.run.reserved)
        elif unscored > 0 and not self.restarts:  # the other parts should not wait for all the first members
            count = min(count, self.run.parallel)
        parents = (self._turn + np.arange(count)) % self.population
        f, cr = (drawn[0] for drawn in self._adaptation.draw(lambda arrays: 1 - self.rng.random((arrays, 1, count))))
        trials = self.members[parents] if unscored > 0 else self._breed(parents, f[:, None], cr[:, None])
        self._under_way[self._given] = np.array([parents, f, cr]).T
        self._given, self._turn = self._given + count, self._turn + count
        return trials

    def _breed(self, parents: np.ndarray, f: np.ndarray, cr: np.ndarray) -> np.ndarray:
        """Current-to-pbest mutation, and binomial crossover along the variables or the members' principal axes."""
        box, population, own = self.box, self.population, self.members[parents]
        elite, first, second, forced, rotated = self.rng.random((5, len(parents)))
        few, donors = max(2, _ELITE * population), population + min(self._archived, _ARCHIVE * population)
        leaders = self.members[comparison.ranking(self.errors)[(elite * few).astype(np.intp)]]
        one = (parents + 1 + (first * (population - 1)).astype(np.intp)) % population
        difference = self.members[one] - self._donors[(one + 1 + (second * (donors - 1)).astype(np.intp)) % donors]
        steps = f * (leaders - own + difference)
        taken = self.rng.random(own.shape) < cr
        taken[np.arange(len(own)), (forced * box.size).astype(np.intp)] = True
        trials = own + steps * taken
        if self._axes is not None:
            trials = np.where(rotated[:, None] < 0.5, own + (steps @ self._axes * taken) @ self._axes.T, trials)
        inside = box.clip(trials)
        # A value out of bounds goes halfway from its parent to the bound. An integer must be able to reach the bound.
        trials = np.where((trials == inside) | box.integer, inside, (own + inside) / 2)
        if box.unordered.any():
            copied = np.where(self.rng.random(own.shape) < f, leaders, self.members[one])
            anew = (difference != 0) & (self.rng.random(own.shape) < _NEW_CHOICE)
            choices = np.where(anew, box.sample(self.rng, len(own)), copied)
            trials = np.where(box.unordered, np.where(taken, choices, own), trials)
        return trials

    def tell(self, first: int, batch: Batch) -> None:
        if first not in self._under_way:  # they were bred before a restart
            return
        notes = self._under_way.pop(first)[: len(batch.errors)]
        parents = notes[:, 0].astype(np.intp)
        before = self.errors[parents]
        better = comparison.beats(batch.errors, before) & (before < np.inf)
        ordered = np.sort(self.errors)
        notes[:, 0] = better * (1 + ordered.searchsorted(before) - ordered.searchsorted(batch.errors))
        self._lessons.append(notes)
        places = (self._archived + np.arange(np.count_nonzero(better))) % (_ARCHIVE * self.population)
        self._donors[self.population + places] = self.members[parents[better]]
        self._archived += len(places)
        wins = comparison.accepts(batch.errors, before)
        self.members[parents[wins]], self.errors[parents[wins]] = batch.points[wins], batch.errors[wins]
        if sum(map(len, self._lessons)) >= self.population:
            self._after_generation()

    def _after_generation(self) -> None:
        gains, f, cr = np.concatenate(self._lessons).T[:, None]
        self._adaptation.learn(f, cr, gains)
        self._lessons = []
        lowest, highest = float(self.errors.min()), float(self.errors.max())
        self._stale = 0 if gains.any() else self._stale + 1
        centred = self.members - self.members.sum(axis=0) / self.population
        outdone = lowest > self.run.error and np.abs(centred).max() < NARROW
        if outdone or converged(lowest, highest, self.run.error, _HOPELESS) or self._stale > _PATIENCE:
            self.restarts += 1
            self._begin(2 * self.population)
        elif 1 < self.box.size <= _MOST_ROTATED:
            self._axes = np.linalg.eigh(centred.T @ centred).eigenvectors

    def diversity(self) -> float:
        centred = (self.members - self.members.mean(axis=0)) * self.box.widths
        return float(np.sqrt(np.einsum("ij,ij->i", centred, centred)).mean())


def converged(lowest: float, highest: float, best: float, hopeless: float) -> bool:
    """Whether errors are all but equal, or differ by little beside their distance from the run's best."""
    behind = lowest - best if lowest < comparison.INFEASIBLE or best >= comparison.INFEASIBLE else lowest
    return highest <= lowest + max(1e-12 * abs(lowest), hopeless * behind if lowest < np.inf else 0)
