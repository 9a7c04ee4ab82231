"""Predicts the scores of candidates from recent evaluations, so that only the most promising ones are evaluated."""

import numpy as np
from scipy.spatial.distance import cdist

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Run

_RECENT = 160  # evaluations that it is fitted to
_REFIT = 32  # evaluations after which it is fitted again
_SMOOTHING = 0.02  # lets it see the trend beneath many local optima
_MAX_VARIABLES = 30
# A longer search has cheap evaluations, and time is better spent on them.
_MAX_EVALUATIONS_A_VARIABLE = 1000


class Surrogate:
    """Cubic radial basis functions, plus a parabola along each principal axis of the recent points.

    SciPy's `RBFInterpolator` has no such parabolas, and its full quadratic needs too many points.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self._objectives = run.formulation.objectives
        self._points = np.zeros((0, run.box.size))
        self._outputs = np.zeros((0, self._objectives + len(run.formulation.equalities)))
        self._since_fit = _REFIT

    @property
    def usable(self) -> bool:
        size = self.run.box.size
        pays = size <= _MAX_VARIABLES and self.run.evaluations < _MAX_EVALUATIONS_A_VARIABLE * size
        return pays and len(self._points) > size + 2

    def add(self, batch: Batch) -> None:
        outputs = np.hstack([batch.scores.objectives, batch.scores.constraints])
        scored = np.isfinite(outputs).all(axis=1)

        self._points = np.vstack([self._points, batch.points[scored]])[-_RECENT:]
        self._outputs = np.vstack([self._outputs, outputs[scored]])[-_RECENT:]
        self._since_fit += len(scored)

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the `compressed` objectives and a measure of the violation, for points in an array of any shape."""
        if self._since_fit >= _REFIT:
            self._fit()

        whitened = self._whitened(points.reshape(-1, points.shape[-1]))
        distances = cdist(whitened, self._centres)
        outputs = np.hstack([distances * distances * distances, _parabolas(whitened)]) @ self._coefficients
        objectives, constraints = np.hsplit(outputs, [self._objectives])

        # No model is exact enough to judge an equality, so those have an infinite tolerance.
        formulation = self.run.formulation
        violations = comparison.violations(constraints, formulation.equalities, np.inf)
        on_outputs = violations[:, : violations.shape[1] - formulation.known].sum(axis=1)
        return objectives.reshape(*points.shape[:-1], -1), on_outputs.reshape(points.shape[:-1])

    def compressed(self, outputs: np.ndarray) -> np.ndarray:
        """Keeps the order of values, but tames the huge ones that would rule the fit. Constraints may be left out."""
        columns = outputs.shape[-1]
        return np.arcsinh((outputs - self._zero[:columns]) / self._unit[:columns])

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        return (points - self._mean) @ self._axes

    def _fit(self) -> None:
        self._since_fit = 0

        # An objective counts from its least value, and a constraint from its bound.
        self._zero = self._outputs.min(axis=0)
        self._zero[self._objectives :] = 0
        unit = np.median(np.abs(self._outputs - self._zero), axis=0)
        self._unit = np.where(unit > 0, unit, 1)

        self._mean = self._points.mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self._points.T)))
        self._axes = axes / np.sqrt(len(axes) * (np.abs(variances) + 1e-6 * variances[-1] + 1e-30))
        self._centres = self._whitened(self._points)

        # The saddle-point system of an interpolant with a polynomial tail.
        tail = _parabolas(self._centres)
        count, terms = tail.shape
        kernel = cdist(self._centres, self._centres) ** 3 + _SMOOTHING * np.eye(count)
        system = np.block([[kernel, tail], [tail.T, -1e-8 * np.eye(terms)]])
        self._coefficients = np.linalg.solve(system, np.pad(self.compressed(self._outputs), ((0, terms), (0, 0))))


def _parabolas(points: np.ndarray) -> np.ndarray:
    return np.hstack([np.ones((len(points), 1)), points, points * points])
