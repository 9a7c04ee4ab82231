"""Predicts the scores of candidates from recent evaluations, so that only the most promising ones are evaluated."""

import numpy as np
from scipy.spatial.distance import cdist

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Run

_RECENT = 160  # evaluations that it is fitted to
_REFIT = 32  # evaluations after which it is fitted again
_SMOOTHING = 0.02  # lets it see the trend beneath many local optima
_MOST_VARIABLES = 30
_LIFETIME = (
    1000  # evaluations for each variable; a longer search has cheap evaluations, and time is better spent on them
)


class Surrogate:
    """Cubic radial basis functions, plus a parabola along each principal axis of the recent points.

    SciPy's `RBFInterpolator` has no such parabolas, and its full quadratic needs too many points.
    """

    def __init__(self, run: Run) -> None:
        self.run, self._objectives = run, run.formulation.objectives
        self._points = np.zeros((0, run.box.size))
        self._outputs = np.zeros((0, self._objectives + len(run.formulation.equalities)))
        self._new = _REFIT

    @property
    def usable(self) -> bool:
        size = self.run.box.size
        return size <= _MOST_VARIABLES and len(self._points) > size + 2 and self.run.evaluations < _LIFETIME * size

    def add(self, batch: Batch) -> None:
        outputs = np.hstack([batch.scores.objectives, batch.scores.constraints])
        scored = np.isfinite(outputs).all(axis=1)
        self._points = np.vstack([self._points, batch.points[scored]])[-_RECENT:]
        self._outputs = np.vstack([self._outputs, outputs[scored]])[-_RECENT:]
        self._new += len(scored)

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `compressed` objectives and a measure of the violation, for points in an array of any shape."""
        if self._new >= _REFIT:
            self._fit()
        places = self._whitened(points.reshape(-1, points.shape[-1]))
        distances = cdist(places, self._places)
        outputs = np.hstack([distances * distances * distances, _parabolas(places)]) @ self._coefficients
        objectives, constraints = np.hsplit(outputs, [self._objectives])
        # No model is exact enough to judge an equality.
        formulation = self.run.formulation
        missed = comparison.violations(constraints, formulation.equalities, np.inf)
        missed = missed[:, : missed.shape[1] - formulation.known].sum(axis=1)
        return objectives.reshape(*points.shape[:-1], -1), missed.reshape(points.shape[:-1])

    def compressed(self, outputs: np.ndarray) -> np.ndarray:
        """In the same order, but with no huge value that would rule the fit. The constraints may be left out."""
        return np.arcsinh((outputs - self._zero[: outputs.shape[-1]]) / self._unit[: outputs.shape[-1]])

    def _whitened(self, points: np.ndarray) -> np.ndarray:
        return (points - self._centre) @ self._axes

    def _fit(self) -> None:
        self._new, self._centre, self._zero = 0, self._points.mean(axis=0), self._outputs.min(axis=0)
        self._zero[self._objectives :] = 0
        unit = np.median(np.abs(self._outputs - self._zero), axis=0)
        self._unit = np.where(unit > 0, unit, 1)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(self._points.T)))
        self._axes = axes / np.sqrt(len(axes) * (np.abs(variances) + 1e-6 * variances[-1] + 1e-30))
        self._places = self._whitened(self._points)
        parabolas = _parabolas(self._places)
        count, terms = parabolas.shape
        kernel = cdist(self._places, self._places) ** 3 + _SMOOTHING * np.eye(count)
        system = np.block([[kernel, parabolas], [parabolas.T, -1e-8 * np.eye(terms)]])
        self._coefficients = np.linalg.solve(system, np.pad(self.compressed(self._outputs), ((0, terms), (0, 0))))


def _parabolas(places: np.ndarray) -> np.ndarray:
    return np.hstack([np.ones((len(places), 1)), places, places * places])
