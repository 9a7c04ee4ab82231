"""The first local search of a run, which makes one step in every round.

A round is scored at once, so what counts early in a run is the number of rounds. This search scores the differences
about each trial point along with it, and does not wait for a measurement of the noise. In a fit whose differences do
not fit into a round, it measures only the columns of the Jacobian that are most out of date.
"""

import numpy as np

from ddenn.optimisers.auto.goals import differences
from ddenn.optimisers.auto.goals.differences import Noise
from ddenn.optimisers.auto.goals.known import FeasibleBox
from ddenn.optimisers.auto.goals.models import GaussNewton, Model
from ddenn.optimisers.auto.goals.outputs import Goal
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.part import Batch, Run

_FIRST_RADIUS = 0.3
_FIRST_STEP, _LEAST_STEP = 0.01, 1e-3  # of the differences, in ranges, until the noise has been measured
_STEP_SHARE = 0.05  # of the last move, between those limits
_ASSUMED_NOISE = 1e-4  # of a residual; the search then ends when a step promises about 1e-5 of the sum of squares
_MEASURED_COLUMNS = 0.4  # the least share of a fit's Jacobian that each step measures anew
_COUPLING = 0.3  # how much the moves of the other variables age a column, beside that of its own


def _scale(run: Run) -> float:
    """Gives the factor by which the user's own first step shortens the sprint's."""
    return min(run.step / _FIRST_RADIUS, 1) if run.step else 1


def first_points(run: Run, x: np.ndarray) -> np.ndarray:
    """Gives a sprint's first point and its differences."""
    steps = np.maximum(_FIRST_STEP * _scale(run), run.box.resolution(x))
    return np.vstack([x, x + differences.offsets(run.box, x, steps)])


class Sprint(TrustRegion):
    """It is made from the scores of `first_points`. Once it is refined, it is like any other local search."""

    corrects_below = 0.1  # a correction costs a round, as a new step does

    def __init__(self, run: Run, first: Batch, goal: Goal, model: Model) -> None:
        super().__init__(run, first.rows(slice(1)), goal, model)
        self._scale = _scale(run)
        self.radius = _FIRST_RADIUS * self._scale
        self.knows_noise = False
        self._assume_noise(_FIRST_STEP * self._scale)
        self._prefetched = first if isinstance(self.box, FeasibleBox) else first.rows(slice(1, None))

        size = int(np.count_nonzero(self.real))
        self._columns = size
        if isinstance(model, GaussNewton) and not isinstance(self.box, FeasibleBox):
            self._columns = min(size, run.whole_rounds(1 + _MEASURED_COLUMNS * size) - 1)
        self._measured_at = np.full((size, size), np.inf)  # the real variables when each column was last measured

    @property
    def has_whole_jacobian(self) -> bool:
        return self.refined or (self.knows_noise and bool((self._measured_at == self.point.x[self.real]).all()))

    def adopt_noise(self, noise: Noise | None) -> None:
        """Takes the noise that another search has measured, for the differences that are still to be scored."""
        if noise and not self.knows_noise and len(noise.levels) == len(self.point.outputs):
            self.noise, self.knows_noise = noise, True

    def _assume_noise(self, step: float) -> None:
        levels = np.zeros(len(self.point.outputs))
        if isinstance(self.model, GaussNewton):
            levels[: self.terms] = _ASSUMED_NOISE * np.abs(self.point.outputs[: self.terms])
        self.noise = Noise(levels, step)

    def _prefetches(self, is_wanted: bool) -> bool:
        if self.refined:
            return super()._prefetches(is_wanted)
        return self._columns < self.run.parallel or (self._last_step_held and self.run.parallel > 1)

    def _damping_radius(self) -> float:
        """The damping limits the Euclidean length of a step, which may then reach the corners of the trust region."""
        return self.radius * float(np.sqrt(len(self._measured_at)))

    def _difference_points(self, x: np.ndarray) -> np.ndarray:
        if self.refined:
            return super()._difference_points(x)

        if not self.knows_noise:
            step = _STEP_SHARE * float(np.abs(x - self.point.x).max())
            self._assume_noise(min(max(step, _LEAST_STEP * self._scale), _FIRST_STEP))
        points = super()._difference_points(x)
        if self._columns == len(self._measured_at):
            return points

        moves = x[self.real] - self._measured_at
        ages = np.abs(moves.diagonal()) + _COUPLING * np.sqrt(np.mean(moves**2, axis=1))
        return points[np.sort(np.argsort(-ages, kind="stable")[: self._columns])]

    def _measure_jacobian(self) -> Asking[None]:
        if self.refined:
            yield from super()._measure_jacobian()
            return

        old = self.jacobian if np.isfinite(self._measured_at).any() else None
        batch = self._prefetched = self._prefetched or (yield self._difference_points(self.point.x))
        yield from super()._measure_jacobian()

        is_partial = self._columns < len(self._measured_at)
        measured = (batch.points != self.point.x)[:, self.real].any(axis=0) | (not is_partial)
        self._measured_at[measured] = self.point.x[self.real]
        if old is not None:
            self.jacobian[:, ~measured] = old[:, ~measured]
