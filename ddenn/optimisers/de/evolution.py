"""Differential evolution on islands (Epitropakis, Plagianakos and Vrahatis 2006, section 3), in plain numpy."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers import comparison
from ddenn.optimisers.de.adaptation import ADAPTATIONS
from ddenn.optimisers.de.archive import Archive
from ddenn.optimisers.de.boundaries import BOUNDARIES, OutOfBounds
from ddenn.optimisers.de.migration import migrate
from ddenn.optimisers.de.mutations import MUTATIONS, Parents, distinct_others
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.protocol import Space
from ddenn.streams import ADAPT, BREED, CUSTOM, REDRAW, START, Draws, NumpyDraws, fractions
from ddenn.user_code import UserFunction, failure_of

# Streams for the draws of the options, each with room for every island's number.
_PBEST, _ARCHIVE_IN, _ARCHIVE_OUT, _CROSSOVER = (ADAPT + (purpose << 24) for purpose in range(1, 5))
_NODES = 16  # the paper's cluster
_ALL_BUT_EQUAL = 1e-12  # of the errors' size: a few thousand times the rounding of a float
_HOPELESS = 0.01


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
        self.space, self.settings, self.draws = space, settings, draws or NumpyDraws(settings.seed, 0)
        self.iteration = self.evaluations = 0
        shape = settings.islands, settings.population
        self.members, self.errors = self._anywhere(START, settings.population), np.full(shape, np.inf)
        if x0 is not None:
            points = space.nearest(np.atleast_2d(x0))[: self.errors.size]
            member, island = np.divmod(np.arange(len(points)), settings.islands)
            self.members[island, member] = points
        self.best, self.error = self.members[0, 0].copy(), np.inf
        self.adaptation = ADAPTATIONS[settings.adaptation](settings.mutation, settings.crossover, shape)
        self.archive = Archive(settings.archive, *shape, space.size) if settings.archive else None
        self.migrations = np.zeros(settings.islands, np.uint32)  # sent since the last `observe`
        self._islands, self._any_integer = np.arange(settings.islands)[:, None], bool(space.integer.any())
        self._trials: np.ndarray | None = None
        self._told = False

    @property
    def evaluations_an_iteration(self) -> int:
        """The fewest that a generation takes."""
        return self.settings.islands * (self.settings.final_population or self.settings.population)

    def ask(self) -> np.ndarray:
        """A trial vector for each member of each island, one in each row. The first rows asked for are the members."""
        if self._trials is None:
            if self._told:
                self._between_generations()
            self._f, self._cr = self.adaptation.draw(lambda count: self._fractions(ADAPT, count))
            # An island that has just been drawn has its members scored before it breeds.
            new = self.errors.min(axis=1) == np.inf if self.settings.restart else np.array([self.iteration == 0])
            self._trials = self.members.copy() if new.all() else self._confine(self._breed())
            if new.any() and not new.all():
                self._trials[new] = self.members[new]
        return self._trials.reshape(-1, self.space.size)

    def tell(self, errors: np.ndarray) -> None:
        """Selection: each trial vector replaces its parent unless it is worse."""
        trials = self.ask().reshape(self.members.shape)
        if np.shape(errors) != (count := self.errors.size,):
            raise ValueError(f"expected an error for each of {count} candidates, not the shape {np.shape(errors)}")
        errors = comparison.as_errors(errors).reshape(self.errors.shape)
        if self.iteration and (self.archive or self.adaptation.state):
            self._learn(errors)
        wins = comparison.accepts(errors, self.errors)
        self.members[wins], self.errors[wins] = trials[wins], errors[wins]
        leader = np.unravel_index(comparison.best(self.errors), errors.shape)
        if comparison.accepts(self.errors[leader], self.error):
            self.best, self.error = self.members[leader].copy(), float(self.errors[leader])
        self._trials, self._told = None, True
        self.iteration, self.evaluations = self.iteration + 1, self.evaluations + errors.size

    def _between_generations(self) -> None:
        self._told = False
        self.migrations += migrate(self.members, self.errors, self.settings, self.draws, self.iteration - 1)
        if (population := _population_at(self.settings, self.iteration, self.evaluations)) < self.errors.shape[1]:
            kept = comparison.ranking(self.errors)[:, :population]
            self.members, self.errors = self.members[self._islands, kept], self.errors[self._islands, kept]
            self.adaptation.keep(kept)
        if self.settings.restart and (islands := _collapsed(self.errors, self.error)).any():
            self.members[islands], self.errors[islands] = self._anywhere(START, population)[islands], np.inf
            self.adaptation.forget(islands)
            if self.archive:
                self.archive.count[islands] = 0

    def _breed(self) -> np.ndarray:
        """Mutation and crossover."""
        settings, own = self.settings, self.members
        if settings.strategy not in MUTATIONS:
            return _own_trials(settings.strategy, own, self.errors, self.draws, self.iteration)
        (islands, population, size), (formula, donors) = own.shape, MUTATIONS[settings.strategy]
        words = self.draws.words(donors * population + (population * size + 1) // 2, self.iteration, BREED, islands)
        picks = distinct_others(words[:, : donors * population].reshape(islands, donors, population))
        others = [self._members(pick) for pick in picks]
        if self.archive:
            others[-1] = self.archive.mix_into(others[-1], self._fractions(_ARCHIVE_OUT, 1)[0])
        f, cr = np.asarray(self._f)[..., None], np.asarray(self._cr)[..., None]
        mutants = formula(
            Parents(own, self._members(comparison.best(self.errors, axis=1)[:, None]), others, f, self._pbest)
        )

        chances = words[:, donors * population :].view(np.uint16)[:, : population * size].reshape(own.shape)
        taken = (chances >> 1) < np.rint(cr * 2**15).astype(np.uint16)
        if self.adaptation.forces_crossover or settings.rotation:
            forced, rotated = self._fractions(_CROSSOVER, 2)[..., None]
            taken |= (forced * size).astype(np.intp) == np.arange(size)
            if settings.rotation:
                turned = _along_principal_axes(own, mutants, taken, self.space)
                return np.where(rotated < settings.rotation, turned, np.where(taken, mutants, own))
        return np.where(taken, mutants, own)

    def _confine(self, trials: np.ndarray) -> np.ndarray:
        """Rounds the integers, and brings what has left its bounds back within them."""
        if self._any_integer:
            trials = np.where(self.space.integer, np.rint(trials) + 0.0, trials)
        outside = np.flatnonzero((trials < self.space.low) | (trials > self.space.high))
        if len(outside):
            bounds = Space._make(array[outside % self.space.size] for array in self.space)
            components = OutOfBounds(
                trials.take(outside),
                *bounds,
                self.members.take(outside),
                lambda: self._anywhere(REDRAW, trials.shape[1]).take(outside),
            )
            trials.put(outside, bounds.nearest(BOUNDARIES[self.settings.boundary](components)))
        return trials

    def _learn(self, errors: np.ndarray) -> None:
        # A parent with no finite error says nothing about how good a step was.
        with np.errstate(over="ignore"):
            gains = np.subtract(self.errors, errors, out=np.zeros(errors.shape), where=self.errors < np.inf)
        self.adaptation.learn(self._f, self._cr, gains)
        if self.archive:
            self.archive.add(self.members, gains > 0, self._fractions(_ARCHIVE_IN, 1)[0])

    def _members(self, picks: np.ndarray) -> np.ndarray:
        """Those that `picks` names on each island."""
        return self.members.reshape(-1, self.space.size).take(picks + self._islands * self.errors.shape[1], axis=0)

    def _pbest(self) -> np.ndarray:
        few = max(2, round(self.settings.pbest * self.errors.shape[1]))
        places = (self._fractions(_PBEST, 1)[0] * few).astype(np.intp)
        return self._members(comparison.ranking(self.errors)[self._islands, places])

    def _fractions(self, stream: int, count: int) -> np.ndarray:
        """`count` arrays with a random fraction for each member."""
        islands, population = self.errors.shape
        words = self.draws.words(count * population, self.iteration, stream, islands)
        return fractions(words).reshape(islands, count, population).swapaxes(0, 1)

    def _anywhere(self, stream: int, population: int) -> np.ndarray:
        """Points drawn evenly from the space, `population` for each island."""
        (low, high, integer), islands = self.space, self.settings.islands
        words = self.draws.words(population * len(low), self.iteration, stream, islands)
        offsets = words.reshape(islands, population, -1) * 2.0**-32 * (high - low + integer)
        return np.minimum(low + np.where(integer, np.floor(offsets), offsets), high) + 0.0

    def observe(self) -> dict[str, Any]:
        spread = np.linalg.norm(self.members - self.members.mean(axis=1, keepdims=True), axis=2).mean()
        migrations, self.migrations = self.migrations, np.zeros_like(self.migrations)
        return {"diversity": spread, "island_errors": self.errors.min(axis=1), "migrations": migrations}

    def state(self) -> dict[str, Any]:
        """Numbers and arrays from which `restore` takes the run up."""
        gone = self.settings.population - self.errors.shape[1]
        state = {name: getattr(self, name) for name in ("iteration", "evaluations", "best", "error", "migrations")}
        state |= {"population": self.errors.shape[1], "told": self._told}
        state["members"] = np.pad(self.members, ((0, 0), (0, gone), (0, 0)))
        state["errors"] = np.pad(self.errors, ((0, 0), (0, gone)))
        return state | self._option_arrays()

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes the run up from what `state` gave."""
        self.iteration, self.evaluations = int(state["iteration"]), int(state["evaluations"])
        self.best, self.error = np.array(state["best"]), float(state["error"])
        self.members, self.errors = (np.array(state[name][:, : state["population"]]) for name in ("members", "errors"))
        self.migrations, self._told = np.array(state["migrations"]), bool(state["told"])
        for name, array in self._option_arrays().items():
            array[:] = state[name]
        self._trials = None

    def _option_arrays(self) -> dict[str, np.ndarray]:
        archive = {"archive": self.archive.points, "archive_count": self.archive.count} if self.archive else {}
        return self.adaptation.state | archive


def _population_at(settings: DDESettings, iteration: int, evaluations: int) -> int:
    """It falls evenly with the evaluations spent, or with the generations if there is no budget of evaluations."""
    first, last = settings.population, settings.final_population
    if last is None:
        return first
    spent = max(iteration / settings.iterations, evaluations / (settings.evaluations or math.inf))
    # If both ends are multiples of 16, so is every size between, and 2, 4, 8 or 16 ranks share a generation evenly.
    step = math.gcd(first, last, _NODES)
    return first - step * round(min(spent, 1) * (first - last) / step)


def _collapsed(errors: np.ndarray, best: float) -> np.ndarray:
    """Which islands have errors that are all but equal, or that differ by little beside their distance from `best`."""
    lowest = errors.min(axis=1)
    behind = lowest - best if best < math.inf else 0
    return errors.max(axis=1) <= lowest + np.maximum(_ALL_BUT_EQUAL * np.abs(lowest), _HOPELESS * behind)


def _along_principal_axes(own: np.ndarray, mutants: np.ndarray, taken: np.ndarray, space: Space) -> np.ndarray:
    """Crossover in the eigenvectors of the members' covariance, which suits coupled variables (Guo and Yang 2015).

    Variables are measured in the widths of their ranges, so that their units do not matter.
    """
    widths = np.maximum(space.high - space.low, 1e-300)
    # The mean of equal values may differ from them in its last digit, which is no spread of a fixed variable.
    centred = np.where(space.high > space.low, own - own.mean(axis=1, keepdims=True), 0) / widths
    axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred).eigenvectors
    steps = ((mutants - own) / widths) @ axes
    return own + ((steps * taken) @ axes.swapaxes(1, 2)) * widths


def _own_trials(strategy: str, members: np.ndarray, errors: np.ndarray, draws: Draws, generation: int) -> np.ndarray:
    """Calls `strategy(candidate, population, rng)` for each member. As in SciPy, row 0 is the island's best."""
    assert isinstance(strategy, UserFunction)
    function, trials = strategy.load(), np.empty_like(members)
    try:  # SciPy passes `rng` by name, but a third parameter of any name will do
        by_name = bool(inspect.signature(function).bind(0, members, rng=None))
    except (TypeError, ValueError):
        by_name = False
    for island, best in enumerate(comparison.best(errors, axis=1)):
        order = np.arange(members.shape[1])
        order[[0, best]] = best, 0
        rng = draws.generator(generation, CUSTOM + island)
        for candidate, member in enumerate(order):
            try:
                given = candidate, members[island, order]
                trial = np.asarray(function(*given, rng=rng) if by_name else function(*given, rng), np.float64)
            except Exception as error:
                raise failure_of(error, "the strategy", f"for candidate {candidate} of island {island}") from error
            if trial.shape != members.shape[2:] or not np.isfinite(trial).all():
                raise InputError(f"the strategy must give {members.shape[2]} finite numbers, but gave {trial!r}")
            trials[island, member] = trial
    return trials
