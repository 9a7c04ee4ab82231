"""The quadratic model of a quasi-Newton descent. Its points have only the real variables."""

from typing import NamedTuple

import numpy as np

_FLATTEST = 1e-6  # the least first curvature, as a share of the greatest
_BOLDNESS = 2.0  # first curvatures are divided by this, since BFGS mends too low a curvature sooner than too high a one
_MOST_FLATTENING = 0.15  # the least factor by which one update scales the model
_LONGEST_DIFFERENCE = 0.01


class Slope(NamedTuple):
    point: np.ndarray
    error: float
    gradient: np.ndarray


class Quadratic:
    def __init__(self, curvatures: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        self.hessian = np.diag(np.maximum(curvatures, _FLATTEST * curvatures.max())) / _BOLDNESS
        self.low, self.high = low, high

    def clip(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(points, self.low), self.high)

    def step(self, here: Slope) -> np.ndarray:
        """To the model's minimum, with those variables held that press against a bound."""
        at_low, at_high = here.point <= self.low, here.point >= self.high
        held = (at_low & (here.gradient > 0)) | (at_high & (here.gradient < 0))
        while True:
            step, free = np.zeros(len(held)), ~held
            step[free] = _solve(self.hessian[free][:, free], -here.gradient[free])
            blocked = (at_low & (step < 0)) | (at_high & (step > 0))
            if not blocked.any():
                return step
            held |= blocked

    def neighbours(self, point: np.ndarray, rise: float) -> np.ndarray:
        """A point along each axis of the model, at the distance where its curvature alone adds `rise`.

        So differences are long where the function is flat, and all stand equally far above its rounding.
        """
        on_bound, hessian = (point <= self.low) | (point >= self.high), self.hessian
        if on_bound.any():
            hessian = np.where(on_bound | on_bound[:, None], np.diag(hessian.diagonal()), hessian)
        scales = np.sqrt(hessian.diagonal())
        curvatures, axes = np.linalg.eigh(hessian / scales / scales[:, None])
        offsets = (axes * np.sqrt(2 * rise / np.maximum(curvatures, 1e-15))).T / scales
        lengths = np.abs(offsets).max(axis=1, keepdims=True)
        offsets *= lengths.clip(1e-13 * np.abs(point).max(), _LONGEST_DIFFERENCE) / lengths
        outside = (self.clip(point + offsets) != point + offsets).any(axis=1, keepdims=True)
        return self.clip(point + np.where(outside, -offsets, offsets))

    def slope(self, point: np.ndarray, error: float, neighbours: np.ndarray, errors: np.ndarray) -> Slope | None:
        """The gradient from forward differences, less what the model's curvature adds to them."""
        offsets = neighbours - point
        gradient = _solve(offsets, errors - error - np.einsum("ij,ij->i", offsets @ self.hessian, offsets) / 2)
        return Slope(point, error, gradient) if np.isfinite(gradient).all() else None

    def learn(self, here: Slope, there: Slope) -> None:
        """BFGS, which first flattens the whole model if the step found less curvature (Oren and Luenberger 1974)."""
        step, change = there.point - here.point, there.gradient - here.gradient
        expected = self.hessian @ step
        modelled, measured = step @ expected, step @ change
        if measured <= 0:  # Powell's damping keeps the model convex
            change, measured = 0.2 * expected, 0.2 * modelled
        rest = self.hessian - expected[:, None] * (expected / modelled)
        hessian = rest * min(1, max(measured / modelled, _MOST_FLATTENING)) + change[:, None] * (change / measured)
        if np.isfinite(hessian).all() and (hessian.diagonal() > 0).all():
            self.hessian = hessian


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(len(right), np.nan)
