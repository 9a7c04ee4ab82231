"""Differential evolution on islands (Epitropakis, Plagianakos and Vrahatis 2006, section 3), in plain numpy.

Arrays have the axes island, member and variable, or the first two of them. The paper's method is `ask`, `_mutate`,
`_cross_over`, `_confine` and `tell`, with `migrate` between generations. All else serves options that are off in it.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.de.adaptation import ADAPTATIONS
from ddenn.optimisers.de.archive import Archive
from ddenn.optimisers.de.boundaries import BOUNDARIES, OutOfBounds
from ddenn.optimisers.de.migration import migrate
from ddenn.optimisers.de.mutations import MUTATIONS, Parents, distinct_others
from ddenn.optimisers.de.own_strategy import own_trials
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.protocol import Space
from ddenn.streams import ADAPT, BREED, REDRAW, START, Draws, NumpyDraws, fractions

# The streams for the draws of the options, each with room for every island's number.
_PBEST, _ARCHIVE_IN, _ARCHIVE_OUT, _CROSSOVER = (ADAPT + (purpose << 24) for purpose in range(1, 5))

POPULATION_STEP = 16  # a population shrinks by multiples of this where it can, so that ranks share it evenly
RELATIVE_TOLERANCE = 1e-12  # an island restarts if its errors are this close: a few thousand times a float's rounding
HOPELESS = 0.01  # or if they differ by less than this share of their gap to the run's best


class DifferentialEvolution:
    """One run of island differential evolution, driven by `ask` and `tell`.

    Parameters
    ----------
    space : Space
        The variables' bounds, and which of them are integers.
    settings : DDESettings
        The defaults are the 2006 paper's.
    draws : Draws, optional
        The source of random numbers. The default is that of run 0 under the settings' seed.
    x0 : array_like, optional
        A point, or rows of points, to put among the first members.

    Examples
    --------
    >>> from ddenn import DDESettings, DifferentialEvolution, Space
    >>> search = DifferentialEvolution(Space.uniform(3, -9, 9, integer=True), DDESettings(islands=2))
    >>> for _ in range(30):
    ...     search.tell(((search.ask() - [1, 2, 3]) ** 2).sum(axis=1))
    >>> search.best.tolist(), search.error
    ([1.0, 2.0, 3.0], 0.0)
    """

    def __init__(self, space: Space, settings: DDESettings, draws: Draws | None = None, x0: Any = None) -> None:
        self.space = space
        self.settings = settings
        self.draws = draws or NumpyDraws(settings.seed, 0)
        self.iteration = 0
        self.evaluations = 0

        shape = settings.islands, settings.population
        self.members = self._uniform_points(START, settings.population)
        self.errors = np.full(shape, np.inf)
        if x0 is not None:  # the points are dealt to the islands in turn
            points = space.nearest(np.atleast_2d(x0))[: self.errors.size]
            member, island = np.divmod(np.arange(len(points)), settings.islands)
            self.members[island, member] = points

        self.best = self.members[0, 0].copy()
        self.error = np.inf

        self.adaptation = ADAPTATIONS[settings.adaptation](settings.mutation, settings.crossover, shape)
        self.archive = Archive(settings.archive, *shape, space.size) if settings.archive else None
        self.migrations = np.zeros(settings.islands, np.uint32)  # sent since the last `observe`

        self._islands = np.arange(settings.islands)[:, None]
        self._any_integer = bool(space.integer.any())
        self._trials: np.ndarray | None = None  # asked for, and not yet told
        self._told = False  # whether a generation has ended, and its migration is still to come

    @property
    def evaluations_an_iteration(self) -> int:
        """The fewest evaluations that a generation takes."""
        return self.settings.islands * (self.settings.final_population or self.settings.population)

    def ask(self) -> np.ndarray:
        """Gives a trial vector for each member of each island, one in each row. The first ask gives the members."""
        if self._trials is None:
            if self._told:
                self._between_generations()
            self._f, self._cr = self.adaptation.draw(lambda count: self._fractions(ADAPT, count))
            self._trials = self._make_trials()
        return self._trials.reshape(-1, self.space.size)

    def tell(self, errors: np.ndarray) -> None:
        """Takes an error for each trial vector, which then replaces its parent unless it is worse."""
        trials = self.ask().reshape(self.members.shape)
        count = self.errors.size
        if np.shape(errors) != (count,):
            raise ValueError(f"expected an error for each of {count} candidates, not the shape {np.shape(errors)}")
        errors = comparison.as_errors(errors).reshape(self.errors.shape)

        if self.iteration and (self.archive or self.adaptation.state):
            self._learn(errors)

        wins = comparison.accepts(errors, self.errors)
        self.members[wins] = trials[wins]
        self.errors[wins] = errors[wins]

        leader = np.unravel_index(comparison.best(self.errors), errors.shape)
        if comparison.accepts(self.errors[leader], self.error):
            self.best = self.members[leader].copy()
            self.error = float(self.errors[leader])

        self._trials = None
        self._told = True
        self.iteration += 1
        self.evaluations += count

    def observe(self) -> dict[str, Any]:
        """Gives the trace's columns. `diversity` is the mean distance of the members from their island's centre."""
        centres = self.members.mean(axis=1, keepdims=True)
        diversity = np.linalg.norm(self.members - centres, axis=2).mean()

        migrations = self.migrations
        self.migrations = np.zeros_like(migrations)
        return {"diversity": diversity, "island_errors": self.errors.min(axis=1), "migrations": migrations}

    def state(self) -> dict[str, Any]:
        """Gives the numbers and arrays from which `restore` continues the run."""
        population = self.errors.shape[1]
        padding = 0, self.settings.population - population  # shapes must stay the same when the islands shrink
        return {
            "iteration": self.iteration,
            "evaluations": self.evaluations,
            "best": self.best,
            "error": self.error,
            "migrations": self.migrations,
            "population": population,
            "told": self._told,
            "members": np.pad(self.members, ((0, 0), padding, (0, 0))),
            "errors": np.pad(self.errors, ((0, 0), padding)),
            **self._option_arrays(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continues the run from what `state` gave."""
        self.iteration = int(state["iteration"])
        self.evaluations = int(state["evaluations"])
        self.best = np.array(state["best"])
        self.error = float(state["error"])

        self.members = np.array(state["members"][:, : state["population"]])
        self.errors = np.array(state["errors"][:, : state["population"]])
        self.migrations = np.array(state["migrations"])
        for name, array in self._option_arrays().items():
            array[:] = state[name]

        self._told = bool(state["told"])
        self._trials = None

    def _option_arrays(self) -> dict[str, np.ndarray]:
        """Gives the state of the adaptation and of the archive."""
        archive = {"archive": self.archive.points, "archive_count": self.archive.count} if self.archive else {}
        return self.adaptation.state | archive

    def _make_trials(self) -> np.ndarray:
        """Breeds the next generation. An island that has just been drawn has its members scored first."""
        is_new = self.errors.min(axis=1) == np.inf if self.settings.restart else np.array([self.iteration == 0])
        if is_new.all():
            return self.members.copy()

        trials = self._confine(self._breed())
        if is_new.any():
            trials[is_new] = self.members[is_new]
        return trials

    def _breed(self) -> np.ndarray:
        """Makes the trial vectors, which may be out of bounds."""
        if self.settings.strategy not in MUTATIONS:
            return own_trials(self.settings, self.members, self.errors, self.draws, self.iteration)

        # One draw has a 32-bit word for each donor, and then half a word for each component. The kernels draw the same.
        islands, population, size = self.members.shape
        donors = MUTATIONS[self.settings.strategy].donors
        split = donors * population
        words = self.draws.words(split + (population * size + 1) // 2, self.iteration, BREED, islands)
        for_donors = words[:, :split].reshape(islands, donors, population)
        for_components = words[:, split:].view(np.uint16)[:, : population * size].reshape(self.members.shape)

        return self._cross_over(self._mutate(for_donors), for_components)

    def _mutate(self, words: np.ndarray) -> np.ndarray:
        """Gives a mutant for each member. With an archive, the last donor may come from it."""
        donors = [self._members(indices) for indices in distinct_others(words)]
        if self.archive:
            donors[-1] = self.archive.mix_into(donors[-1], self._fractions(_ARCHIVE_OUT, 1)[0])

        best = self._members(comparison.best(self.errors, axis=1)[:, None])
        f = np.asarray(self._f)[..., None]
        return MUTATIONS[self.settings.strategy].formula(Parents(self.members, best, donors, f, self._pbest))

    def _cross_over(self, mutants: np.ndarray, half_words: np.ndarray) -> np.ndarray:
        """Does binomial crossover: each component is the mutant's with the probability CR, and else the parent's."""
        cr = np.asarray(self._cr)[..., None]
        crossed = (half_words >> 1) < np.rint(cr * 2**15).astype(np.uint16)
        if not self.adaptation.forces_crossover and not self.settings.rotation:
            return np.where(crossed, mutants, self.members)

        for_forced, for_rotation = self._fractions(_CROSSOVER, 2)[..., None]
        crossed |= (for_forced * self.space.size).astype(np.intp) == np.arange(self.space.size)
        trials = np.where(crossed, mutants, self.members)
        if not self.settings.rotation:
            return trials

        rotated = _eigenvector_crossover(self.members, mutants, crossed, self.space)
        return np.where(for_rotation < self.settings.rotation, rotated, trials)

    def _confine(self, trials: np.ndarray) -> np.ndarray:
        """Rounds the integers, and repairs the components that are out of bounds."""
        if self._any_integer:
            trials = np.where(self.space.integer, np.rint(trials) + 0.0, trials)

        outside = np.flatnonzero((trials < self.space.low) | (trials > self.space.high))
        if not len(outside):
            return trials

        bounds = Space._make(array[outside % self.space.size] for array in self.space)
        components = OutOfBounds(
            trials.take(outside),
            *bounds,
            parent=self.members.take(outside),
            anywhere=lambda: self._uniform_points(REDRAW, trials.shape[1]).take(outside),
        )
        trials.put(outside, bounds.nearest(BOUNDARIES[self.settings.boundary](components)))
        return trials

    def _learn(self, errors: np.ndarray) -> None:
        """Tells the adaptation and the archive how the trial vectors did, before any has replaced its parent."""
        # A parent with no finite error says nothing about how good a step was.
        with np.errstate(over="ignore"):
            gains = np.subtract(self.errors, errors, out=np.zeros(errors.shape), where=self.errors < np.inf)

        self.adaptation.learn(self._f, self._cr, gains)
        if self.archive:
            self.archive.add(self.members, gains > 0, self._fractions(_ARCHIVE_IN, 1)[0])

    def _between_generations(self) -> None:
        """Migrates, and then shrinks and restarts islands if the settings ask for that."""
        self._told = False
        self.migrations += migrate(self.members, self.errors, self.settings, self.draws, self.iteration - 1)

        population = _population_at(self.settings, self.iteration, self.evaluations)
        if population < self.errors.shape[1]:
            kept = comparison.ranking(self.errors)[:, :population]
            self.members = self.members[self._islands, kept]
            self.errors = self.errors[self._islands, kept]
            self.adaptation.keep(kept)

        if self.settings.restart:
            self._restart(_has_converged(self.errors, self.error))

    def _restart(self, islands: np.ndarray) -> None:
        """Draws new members for the islands of this mask."""
        if not islands.any():
            return

        self.members[islands] = self._uniform_points(START, self.errors.shape[1])[islands]
        self.errors[islands] = np.inf
        self.adaptation.forget(islands)
        if self.archive:
            self.archive.count[islands] = 0

    def _members(self, indices: np.ndarray) -> np.ndarray:
        """Gives the members with these indices, which have a row for each island."""
        return self.members.reshape(-1, self.space.size).take(indices + self._islands * self.errors.shape[1], axis=0)

    def _pbest(self) -> np.ndarray:
        """Draws for each member one of the best few of its island."""
        elite = max(2, round(self.settings.pbest * self.errors.shape[1]))
        ranks = (self._fractions(_PBEST, 1)[0] * elite).astype(np.intp)
        return self._members(comparison.ranking(self.errors)[self._islands, ranks])

    def _fractions(self, stream: int, count: int) -> np.ndarray:
        """Draws `count` arrays, each with a uniform random number between 0 and 1 for every member."""
        islands, population = self.errors.shape
        words = self.draws.words(count * population, self.iteration, stream, islands)
        return fractions(words).reshape(islands, count, population).swapaxes(0, 1)

    def _uniform_points(self, stream: int, population: int) -> np.ndarray:
        """Draws `population` points for each island, uniformly from the space."""
        low, high, integer = self.space
        islands = self.settings.islands
        words = self.draws.words(population * len(low), self.iteration, stream, islands)

        offsets = words.reshape(islands, population, -1) * 2.0**-32 * (high - low + integer)
        return np.minimum(low + np.where(integer, np.floor(offsets), offsets), high) + 0.0


def _population_at(settings: DDESettings, iteration: int, evaluations: int) -> int:
    """Gives an island's size under linear population size reduction (Tanabe and Fukunaga 2014, eq. 10).

    It goes by the share of the evaluations or of the generations that has been spent, whichever is larger.
    """
    first = settings.population
    last = settings.final_population
    if last is None:
        return first

    spent = max(iteration / settings.iterations, evaluations / (settings.evaluations or math.inf))
    step = math.gcd(first, last, POPULATION_STEP)
    return first - step * round(min(spent, 1) * (first - last) / step)


def _has_converged(errors: np.ndarray, best: float) -> np.ndarray:
    """Says which islands have errors that are all but equal, or that differ by little beside their gap to `best`."""
    lowest = errors.min(axis=1)
    gap = lowest - best if best < math.inf else 0
    return errors.max(axis=1) <= lowest + np.maximum(RELATIVE_TOLERANCE * np.abs(lowest), HOPELESS * gap)


def _eigenvector_crossover(members: np.ndarray, mutants: np.ndarray, crossed: np.ndarray, space: Space) -> np.ndarray:
    """Crosses over in the eigenbasis of each island's covariance, which suits coupled variables (Guo and Yang 2015).

    Variables are measured in the widths of their ranges, so that their units do not matter.
    """
    widths = np.maximum(space.high - space.low, 1e-300)

    # The mean of equal values may differ from them in its last digit, which must not give a fixed variable a variance.
    centred = np.where(space.high > space.low, members - members.mean(axis=1, keepdims=True), 0) / widths
    eigenvectors = np.linalg.eigh(centred.swapaxes(1, 2) @ centred).eigenvectors

    steps = ((mutants - members) / widths) @ eigenvectors
    return members + ((steps * crossed) @ eigenvectors.swapaxes(1, 2)) * widths
