"""What a fit may claim: whether its result is a minimum, and the standard errors there or the reason for none."""

from typing import Any

import numpy as np

from ddenn.optimisers.auto.goals.autocorrelation import Autocorrelation, autocorrelation
from ddenn.optimisers.auto.goals.linearisation import Linearisation
from ddenn.optimisers.auto.goals.obstacles import Obstacle
from ddenn.optimisers.auto.part import Run

_CORROBORATING = 3  # local searches that must find nothing better before the data are blamed
_CORROBORATING_A_MISFIT = 25  # if the residuals do not look like noise


class Uncertainty:
    """Keeps the best Jacobian that has been measured near the best point, and makes the estimates from it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.kept: Linearisation | None = None

        self._real = ~run.box.integer
        self._rank = 0  # of `kept`: 0 for forward differences, 1 for central ones and 2 for replicated ones
        self._noise_variances: np.ndarray | float = 0.0
        self._last_obstacle = Obstacle.NONE  # the cause, if no minimum is known once the measurements are closed
        self._closed_at = np.inf  # the error then
        self._forgotten_at = np.inf  # the error when a twin was last taken up
        self._searches = 0  # that have finished since the error fell to `_error_then`
        self._error_then = np.inf
        self._starts = 0  # of local searches, whose Jacobians the next two cover
        self._always_alike = np.ones(np.count_nonzero(self._real), bool)
        self._never_felt = self._always_alike.copy()
        self._correlation: tuple[Linearisation, Autocorrelation | None] | None = None  # the last that was computed

    def offer(self, linearisation: Linearisation, is_start: bool) -> None:
        """Takes a local search's Jacobian, if it is at a better point, or at the same one and more exact."""
        if is_start and self._starts < _CORROBORATING:
            self._starts += 1
            self._always_alike &= linearisation.spectrum.alike
            self._never_felt &= linearisation.spectrum.unfelt

        kept, rank = self.kept, int(linearisation.central)
        if kept and self._holds_at(kept, linearisation.x):
            if (rank, -linearisation.error) < (self._rank, -kept.error):
                return
        elif kept and not self._is_nearer_best(linearisation, kept):
            return

        self.kept, self._rank = linearisation, rank
        self._noise_variances = 0.0

    def _is_nearer_best(self, new: Linearisation, kept: Linearisation) -> bool:
        """Where minima are equally good, their errors differ by rounding, which says nothing of where the best is."""
        assert self.run.best
        new_holds, kept_holds = (self._holds_at(own, self.run.best.points[0]) for own in (new, kept))
        return new_holds if new_holds != kept_holds else new.error < kept.error

    def take_replicated(self, linearisation: Linearisation, noise_variances: np.ndarray) -> None:
        """Takes a mean of Jacobians, with what random noise adds to each variable's variance."""
        kept = None if self.run.formulation.random else self.kept
        if kept and kept.error < linearisation.error and not self._holds_at(kept, linearisation.x):
            return

        self.kept, self._rank = linearisation, 2
        self._noise_variances = noise_variances

    def close(self, failures: bool) -> None:
        """Notes that no further Jacobian will be measured at this point, and whether `failures` are the cause."""
        self._last_obstacle = Obstacle.FAILURES if failures else Obstacle.NOT_SMOOTH
        self._closed_at = self.run.error

    @property
    def has_twin(self) -> bool:
        """Whether the best point has left a known minimum for another that is as good, as in a symmetric model."""
        kept, best = self.kept, self.run.best
        if not kept or not best or self.run.formulation.random:
            return False
        if self._is_reopened() or self.run.error >= self._forgotten_at:
            return False
        return not self._holds_at(kept, best.points[0]) and kept.is_adequate and kept.is_minimum(kept.x)

    def forget(self) -> None:
        """Gives up the kept Jacobian, so that one at an equally good point can take its place."""
        self.kept = None
        self._closed_at = np.inf
        self._forgotten_at = self.run.error

    def _is_reopened(self) -> bool:
        return self.run.error < (1 - 1e-6) * self._closed_at

    def count_search(self) -> None:
        """Notes that a local search has finished, wherever it did."""
        self._searches = 1 if self._has_gained() else self._searches + 1
        self._error_then = self.run.error

    def _has_gained(self) -> bool:
        noise = self.kept.value_noise if self.kept else 0
        return self.run.error < 0.99 * self._error_then - 4 * noise

    def _is_corroborated(self, kept: Linearisation) -> bool:
        """Says whether a better fit elsewhere is unlikely."""
        needed = _CORROBORATING_A_MISFIT if self._autocorrelation(kept) else _CORROBORATING
        return kept.value <= kept.rounding or (self._searches >= needed and not self._has_gained())

    def _holds_at(self, kept: Linearisation, x: np.ndarray) -> bool:
        """Says whether a point is within about a standard error of the Jacobian's."""
        move = x - kept.x
        if move[~self._real].any():
            return False

        change = kept.jacobian @ move[self._real]
        reach = max(self.run.error / len(change), 4 * kept.value_noise, kept.rounding)
        return bool(change @ change <= reach)

    def _result_if_minimum(self) -> np.ndarray | None:
        """Gives the run's result, if the kept Jacobian shows it to be a minimum."""
        kept, random = self.kept, self.run.formulation.random
        result = self.run.estimate if random else self.run.best
        if not kept or not result or result.errors[0] != result.scores.objectives[0, 0]:
            return None

        x = result.points[0]
        if not random and not self._holds_at(kept, x):
            return None
        if self._awaits_integers():
            return None
        return x if kept.is_adequate and kept.is_minimum(x) else None

    def _awaits_integers(self) -> bool:
        run = self.run
        return bool(run.formulation.tries_integers and run.best and not run.has_settled_integers(run.best.points[0]))

    @np.errstate(all="ignore")
    def estimates(self) -> dict[str, Any]:
        """Gives the columns of /runs, in the units of the space."""
        box, size = self.run.box, self.run.formulation.space.size
        places = box.free[self._real]
        columns: dict[str, Any] = {
            "stderr": np.full(size, np.nan),
            "correlation": np.full((size, size), np.nan),
            "undetermined": np.full(size, np.nan),
            "stderr_obstacle": np.zeros(size, np.uint8),
            "independent_stderr": np.full(size, np.nan),
            "autocorrelation": 0.0,
            "autocorrelation_lag": 0,
            "at_minimum": np.uint8(0),
        }

        kept, x = self.kept, self._result_if_minimum()
        if kept is None or x is None:
            columns["stderr_obstacle"][places] = self._why_no_minimum()
            return columns

        independent, covariance, correlated = self._errors(kept, x)
        stderr = np.maximum(np.sqrt(covariance.diagonal()), independent) if correlated else independent
        undetermined, obstacles = self._verdicts(kept, independent)

        for name, errors in (("stderr", stderr), ("independent_stderr", independent)):
            errors = np.where(kept.spectrum.lost, np.inf, errors)
            columns[name][places] = np.where(obstacles, np.nan, errors) * box.widths[self._real]

        spreads = np.sqrt(covariance.diagonal())
        spreads[kept.spectrum.lost | (spreads == 0)] = np.nan
        columns["correlation"][np.ix_(places, places)] = (covariance / np.outer(spreads, spreads)).clip(-1, 1)

        columns["undetermined"][places] = undetermined
        columns["stderr_obstacle"][places] = obstacles
        columns["at_minimum"] = np.uint8(self.run.has_settled_integers(x))
        if correlated:
            columns["autocorrelation"], columns["autocorrelation_lag"] = correlated.rho, correlated.lag
        return columns

    def _why_no_minimum(self) -> Obstacle:
        kept = self.kept
        if not kept:
            return Obstacle.NO_MINIMUM

        hidden = kept.central and kept.spectrum.hidden.any()
        if self.run.formulation.random:
            return Obstacle.NOISE if hidden or kept.too_coarse.any() else Obstacle.NO_MINIMUM

        # Until the measurements at this point are closed, more evaluations may still help.
        if self._is_reopened() or self.has_twin or self._awaits_integers():
            return Obstacle.NO_MINIMUM
        is_rounding = hidden and not kept.too_coarse.any() and self._last_obstacle != Obstacle.FAILURES
        return Obstacle.ROUNDING if is_rounding else self._last_obstacle

    def _errors(self, kept: Linearisation, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Autocorrelation | None]:
        """Gives the standard errors for independent residuals, a multiple of the covariance, and any autocorrelation.

        As NIST defines it, the covariance is the inverse of J'J times the sum of squares per degree of freedom. Under
        noise, the result's distance from the minimum and the noise of that minimum are added.
        """
        root = kept.spectrum.root
        inverse = root @ root.T
        variance = kept.variance if self.run.formulation.random else self.run.error / max(kept.freedom, 1)
        stderr = np.sqrt(inverse.diagonal()) * np.sqrt(variance)

        added = np.zeros(len(stderr)) + self._noise_variances
        if self._rank == 2:
            # Noise lengthens the Jacobian's columns, and it also moves the minimum.
            added += 2 * variance * np.sum((root * kept.spectrum.relative_errors) ** 2, axis=1)
        if not kept.is_close(x):
            added += ((x - kept.x)[self._real] - kept.step_to_minimum) ** 2
        if added.any():
            stderr = np.sqrt(stderr**2 + added)

        correlated = self._autocorrelation(kept)
        return stderr, root @ correlated.covariance @ root.T + np.diag(added) if correlated else inverse, correlated

    def _autocorrelation(self, kept: Linearisation) -> Autocorrelation | None:
        if kept.value <= kept.rounding or kept.freedom <= 0:
            return None

        if not self._correlation or self._correlation[0] is not kept:
            residuals = kept.residuals + kept.jacobian @ kept.step_to_minimum
            self._correlation = kept, autocorrelation(residuals, kept.jacobian @ kept.spectrum.root)
        return self._correlation[1]

    def _verdicts(self, kept: Linearisation, stderr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Says which variables the data do not determine, and gives the `Obstacle` of each."""
        undetermined = kept.spectrum.lost | (stderr > (self.run.box.high - self.run.box.low)[self._real])
        obstacles = np.zeros(len(stderr), np.uint8)

        if kept.freedom <= 0:
            undetermined = kept.spectrum.lost
            obstacles[~undetermined] = Obstacle.NO_FREEDOM

        # A search may have ended on a plateau, where a variable has no effect although the data determine it.
        if not self._is_corroborated(kept):
            everywhere = self._always_alike | (self._never_felt & (not self._autocorrelation(kept)))
            everywhere &= self._starts == _CORROBORATING
            obstacles[kept.spectrum.lost & ~everywhere] = Obstacle.PLATEAU
            undetermined = undetermined & everywhere

        return undetermined, obstacles
