"""CMA-ES with restarts, as a global and as a local search. `cma_distribution.py` has its equations."""

import math

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.cma_distribution import Distribution
from ddenn.optimisers.auto.part import Batch, Part, Run, faded, local_scale
from ddenn.optimisers.auto.tuning import CMA, Convergence, Priority


class CMAES(Part):
    """IPOP-CMA-ES (Auger and Hansen 2005): each restart has a larger population, which smooths over more local optima.

    Under noise it also doubles its population, without a restart, whenever the noise hides its progress.
    """

    priority = Priority.CMA
    movable = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._given = 0

        default_population = 4 + 3 * math.log(self.box.size)  # eq. 48
        self._max_population = min(CMA.MAX_POPULATION, max(CMA.MAX_VALUES / self.box.size, default_population))
        self._set_population(default_population)
        self._begin(self.box.middle, CMA.INITIAL_SIGMA / 2 if run.formulation.noisy else CMA.INITIAL_SIGMA)

    def _set_population(self, wanted: float) -> None:
        """Rounds the population up, so that a generation and the race's places fill whole rounds."""
        reserved = self.run.reserved
        self.population = self.run.whole_rounds(int(min(wanted, self._max_population)) + reserved) - reserved

        per_round = self.run.max_round - reserved
        if reserved and self.population > per_round:
            self.population = per_round * round(self.population / per_round)

    def _begin(self, mean: np.ndarray, sigma: float) -> None:
        """Starts from an isotropic distribution."""
        self.distribution = Distribution(mean, sigma, self.population, self.box)
        self._initial_sigma = sigma
        self._under_way: dict[int, np.ndarray] = {}  # the points as they were drawn
        self._clear_history()
        self._clear_generation()

    def _clear_history(self) -> None:
        self._best_errors: list[float] = []  # of each generation
        self._median_errors: list[float] = []

    def _clear_generation(self) -> None:
        self._points: list[np.ndarray] = []  # of each `tell`
        self._errors: list[np.ndarray] = []
        self._asked = 0
        self._told = 0

    def warm_start(self, batch: Batch) -> None:
        if self.run.best is not None:
            self._begin(self.run.best.points[0], self.run.step or CMA.INITIAL_SIGMA / 2)

    def nominee(self) -> np.ndarray:
        return self.distribution.mean

    def ask(self, limit: int) -> np.ndarray | None:
        count = 1 if self.run.asynchronous else self.population - self._asked
        if not count:
            return None
        # Under noise it takes whole rounds, since only the points of one round can be ranked fairly.
        if self.run.reserved and limit < min(count, self.run.max_round - self.run.reserved):
            return None

        points = self.distribution.sample(self.rng, min(count, limit))
        self._under_way[self._given] = points
        self._given += len(points)
        self._asked += len(points)
        return points

    def tell(self, first: int, batch: Batch) -> None:
        if first not in self._under_way:  # they were drawn before a restart
            return
        drawn = self._under_way.pop(first)[: len(batch.points)]

        points = batch.points
        if self.run.formulation.noisy:  # steps that a bound cuts short would shrink sigma faster than it can adapt
            points = np.where(self.box.clip(drawn) == drawn, points, drawn)
        if self.box.any_integer:  # rounding would hide the variance of an integer that stays the same
            points = np.where(np.abs(points - drawn) <= self.box.spacing / 2, drawn, points)

        self._points.append(points)
        self._errors.append(batch.errors)
        self._told += len(points)
        if self._told == self.population:
            self._update()
            self._adapt_population()

    def _update(self) -> None:
        """Updates the distribution and the history from a complete generation."""
        errors = np.concatenate(self._errors)
        order = comparison.ranking(errors)
        self._best_errors.append(float(errors[order[0]]))
        self._median_errors.append(float(errors[order[len(order) // 2]]))

        if errors[order[0]] == errors[order[len(order) * 3 // 4]]:
            self.distribution.sigma *= CMA.PLATEAU_GROWTH

        if self.run.reserved:  # each round met its own noise, so a point counts by its quantile within its round
            quantiles = [(comparison.ranking(told).argsort() + 0.5) / len(told) for told in self._errors]
            order = np.lexsort((errors, np.concatenate(quantiles)))

        self.distribution.update(np.concatenate(self._points)[order])
        if self.run.formulation.noisy:
            self.distribution.mean = self.box.clip(self.distribution.mean)
        self._clear_generation()

    def _adapt_population(self) -> None:
        """Restarts a search that has ended, and enlarges one that is lost in noise."""
        if self._has_collapsed() or self._has_stagnated():
            self.run.minima.append(min(self._best_errors[-self._window :]))
            self.restarts += 1
            self._restart()
        elif self.run.formulation.noisy and self.population < self._max_population and self._is_lost_in_noise():
            self._set_population(2 * self.population)
            self.distribution.resize(self.population)
            self._clear_history()

    def _restart(self) -> None:
        """Begins again from a random point, away from the bounds."""
        self._set_population(CMA.POPULATION_GROWTH * self.population)
        self._begin(self.box.region_low + 0.1 + 0.8 * self.rng.random(self.box.size), CMA.INITIAL_SIGMA)

    @property
    def _window(self) -> int:
        """The number of generations over which progress is judged."""
        return 5 + int(CMA.PROGRESS_WINDOW * self.box.size / self.population)

    def _has_collapsed(self) -> bool:
        """Says whether the steps are lost in rounding, or are tiny while another part has a better point."""
        deviation = self.distribution.largest_deviation
        if not deviation > 1e-15 * np.abs(self.distribution.mean).max() + 1e-150:
            return True

        is_tiny = deviation < Convergence.COLLAPSE * self._initial_sigma
        return is_tiny and self.run.gap_to_best(min(self._best_errors[-self._window :])) > 0

    def _has_stagnated(self) -> bool:
        """Applies the tutorial's tests EqualFunValues, TolFun and Stagnation to the history of errors."""
        window = self._window
        generations = len(self._best_errors)
        if generations < window:
            return False

        recent = self._best_errors[-window:]
        if self._best_errors[-2 * window :].count(recent[0]) == 2 * window:
            return True
        if self.run.has_converged(min(recent), max(*recent, self._median_errors[-1]), CMA.HOPELESS):
            return True

        span = max(2 * window, generations // 4)
        if generations % window or generations < 3 * span:
            return False
        return all(
            np.median(history[-span:]) >= np.median(history[-2 * span : -span])
            for history in (self._best_errors, self._median_errors)
        )

    def _is_lost_in_noise(self) -> bool:
        """Says whether the last generations were not clearly better than those before them, by a rank test."""
        if len(self._median_errors) < 2 * CMA.NOISY_WINDOW:
            return False
        if self.run.evaluations < CMA.NOISY_GENERATIONS * self.population:
            return False

        earlier, later = np.reshape(self._median_errors[-2 * CMA.NOISY_WINDOW :], (2, -1))
        return bool(np.mean(later[:, None] < earlier) < CMA.CLEAR_PROGRESS)


class LocalCMAES(CMAES):
    """Small searches around the best point, at the step sizes that the global ones pass through only once."""

    priority = Priority.LOCAL_CMA

    def ask(self, limit: int) -> np.ndarray | None:
        if not self._given:
            if self.run.best is None or self.run.evaluations < CMA.LOCAL_START * self.box.size:
                return None
            self._restart()
        return super().ask(limit)

    def _restart(self) -> None:
        """Begins again from the best point, with a log-uniform step size and the same population."""
        mean = self.distribution.mean if self.run.best is None else self.run.best.points[0]
        sigma = CMA.INITIAL_SIGMA * CMA.LOCAL_MIN_SIGMA ** self.rng.random() * local_scale(mean, self.restarts)
        self._begin(mean, sigma)
        self.priority = faded(Priority.LOCAL_CMA, self.restarts)
