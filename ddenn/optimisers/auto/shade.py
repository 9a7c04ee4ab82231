"""SHADE: differential evolution that adapts F and CR to their history of success.

Equation numbers are those of Tanabe and Fukunaga (2014), "Improving the search performance of SHADE using linear
population size reduction". Here the population does not shrink, but doubles at each restart.
"""

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Part, Run
from ddenn.optimisers.auto.tuning import SHADE, Convergence, Priority
from ddenn.optimisers.de import adaptation


class SteadyStateSHADE(Part):
    """SHADE in which a trial vector replaces its parent as soon as it is scored. Only the ranks of errors count."""

    movable = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._given = 0
        self._max_population = max(SHADE.MIN_POPULATION, min(SHADE.MAX_POPULATION, SHADE.MAX_VALUES // self.box.size))

        integers = int(self.box.integer.sum())
        if run.formulation.noisy:
            self.priority = Priority.SHADE_UNDER_NOISE
        else:
            self.priority = Priority.SHADE + Priority.SHADE_FOR_INTEGERS * integers / self.box.size

        wanted = SHADE.MEMBERS_PER_REAL * (self.box.size - integers) + integers
        self._begin(SHADE.MIN_POPULATION * -(-wanted // SHADE.MIN_POPULATION))
        self.members[0] = self.box.nearest(self.box.middle)

    def _begin(self, population: int) -> None:
        """Draws a new population, and forgets all that was learnt."""
        self.population = min(population, self._max_population)
        self._donors = np.empty((self.population * (1 + SHADE.ARCHIVE_RATE), self.box.size))  # members, then archive
        self._archived = 0

        self.members = self._donors[: self.population]
        self.members[:] = self.box.sample(self.rng, self.population)
        self.errors = np.full(self.population, np.inf)
        self._principal_axes: np.ndarray | None = None

        self._memory = adaptation.SHADE(0.5, 0.5, (1, self.population))
        self._asked = 0  # points of this population; the members take turns as parents
        self._under_way: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}  # the parents, F and CR of trials
        self._outcomes: list[np.ndarray] = []  # F, CR and the gain of this generation's trials
        self._idle_generations = 0

    def warm_start(self, batch: Batch) -> None:
        # The best of a long record are all but equal, so take members from all over its better half.
        order = comparison.ranking(batch.errors)
        order = order[: max(self.population, len(order) // 2)]
        taken = order[:: max(1, len(order) // self.population)][: self.population]

        self._asked = len(taken)
        self.members[: len(taken)] = batch.points[taken]
        self.errors[: len(taken)] = batch.errors[taken]

    def nominee(self) -> np.ndarray:
        return self.members[comparison.best(self.errors)]

    def diversity(self) -> float:
        centred = (self.members - self.members.mean(axis=0)) * self.box.widths
        return float(np.sqrt(np.einsum("ij,ij->i", centred, centred)).mean())

    def ask(self, limit: int) -> np.ndarray:
        unscored = self.population - self._asked
        count = min(limit, unscored if unscored > 0 else self.population)
        if self.run.reserved:  # short rounds give the race more heats
            count = min(count, self.run.whole_rounds(SHADE.MIN_POPULATION) - self.run.reserved)
        elif unscored > 0 and not self.restarts:  # the other parts should not wait for all the first members
            count = min(count, self.run.parallel)

        parents = (self._asked + np.arange(count)) % self.population
        (f,), (cr,) = self._memory.draw(lambda arrays: 1 - self.rng.random((arrays, 1, count)))
        trials = self.members[parents] if unscored > 0 else self._breed(parents, f[:, None], cr[:, None])

        self._under_way[self._given] = parents, f, cr
        self._given += count
        self._asked += count
        return trials

    def _breed(self, parents: np.ndarray, f: np.ndarray, cr: np.ndarray) -> np.ndarray:
        """Makes a trial vector for each parent, by current-to-pbest/1 mutation and binomial crossover."""
        box = self.box
        population = self.population
        x = self.members[parents]
        for_pbest, for_r1, for_r2, for_forced, for_rotation = self.rng.random((5, len(parents)))

        # Mutation (eq. 3). The second donor may come from the archive.
        elite = max(2, SHADE.P_BEST * population)
        donors = population + min(self._archived, SHADE.ARCHIVE_RATE * population)
        pbest = self.members[comparison.ranking(self.errors)[(for_pbest * elite).astype(np.intp)]]
        r1 = (parents + 1 + (for_r1 * (population - 1)).astype(np.intp)) % population
        r2 = (r1 + 1 + (for_r2 * (donors - 1)).astype(np.intp)) % donors
        difference = self.members[r1] - self._donors[r2]
        steps = f * (pbest - x + difference)

        # Crossover (eq. 5). Half of the trials cross over along the population's principal axes.
        crossed = self.rng.random(x.shape) < cr
        crossed[np.arange(len(x)), (for_forced * box.size).astype(np.intp)] = True
        trials = x + steps * crossed
        if (axes := self._principal_axes) is not None:
            trials = np.where(for_rotation[:, None] < 0.5, x + (steps @ axes * crossed) @ axes.T, trials)

        # A real out of bounds goes halfway from its parent to the bound (eq. 4). An integer must be able to reach it.
        inside = box.clip(trials)
        trials = np.where((trials == inside) | box.integer, inside, (x + inside) / 2)

        # Differences of choices mean nothing, so a choice is copied from a donor or drawn anew.
        if box.unordered.any():
            copied = np.where(self.rng.random(x.shape) < f, pbest, self.members[r1])
            redrawn = (difference != 0) & (self.rng.random(x.shape) < SHADE.NEW_CHOICE)
            choices = np.where(redrawn, box.sample(self.rng, len(x)), copied)
            trials = np.where(box.unordered, np.where(crossed, choices, x), trials)
        return trials

    def tell(self, first: int, batch: Batch) -> None:
        if first not in self._under_way:  # they were bred before a restart
            return
        parents, f, cr = (array[: len(batch.errors)] for array in self._under_way.pop(first))

        # The gain of a trial vector is the number of ranks by which it has overtaken its parent.
        parent_errors = self.errors[parents]
        improved = comparison.beats(batch.errors, parent_errors) & (parent_errors < np.inf)
        ordered = np.sort(self.errors)
        gains = improved * (1 + ordered.searchsorted(parent_errors) - ordered.searchsorted(batch.errors))
        self._outcomes.append(np.array([f, cr, gains]).T)
        self._archive(self.members[parents[improved]])

        # Selection (eq. 6).
        wins = comparison.accepts(batch.errors, parent_errors)
        self.members[parents[wins]] = batch.points[wins]
        self.errors[parents[wins]] = batch.errors[wins]

        if sum(map(len, self._outcomes)) >= self.population:
            self._end_generation()

    def _archive(self, beaten: np.ndarray) -> None:
        """Keeps beaten parents as donors, in the places of the oldest."""
        rows = (self._archived + np.arange(len(beaten))) % (SHADE.ARCHIVE_RATE * self.population)
        self._donors[self.population + rows] = beaten
        self._archived += len(beaten)

    def _end_generation(self) -> None:
        """Updates the memory of F and CR, and then restarts or finds the population's principal axes."""
        f, cr, gains = np.concatenate(self._outcomes).T[:, None]
        self._memory.learn(f, cr, gains)
        self._outcomes = []
        self._idle_generations = 0 if gains.any() else self._idle_generations + 1

        centred = self.members - self.members.sum(axis=0) / self.population
        if self._should_restart(centred):
            self.run.minima.append(float(self.errors.min()))
            self.restarts += 1
            self._begin(2 * self.population)
        elif 1 < self.box.size <= SHADE.MAX_ROTATED:
            self._principal_axes = np.linalg.eigh(centred.T @ centred).eigenvectors

    def _should_restart(self, centred: np.ndarray) -> bool:
        lowest = float(self.errors.min())
        if self.run.gap_to_best(lowest) > 0 and np.abs(centred).max() < Convergence.COLLAPSE:
            return True
        if self.run.has_converged(lowest, float(self.errors.max()), SHADE.HOPELESS):
            return True
        return self._idle_generations > SHADE.PATIENCE
