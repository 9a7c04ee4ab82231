"""The quadratic model of the quasi-Newton local search. Its points have only the real variables.

Equation numbers are those of Nocedal and Wright (2006), "Numerical Optimization", second edition.
"""

from typing import NamedTuple

import numpy as np

from ddenn.optimisers.auto.tuning import QuasiNewton

_LEAST_UNITS = 10  # of a rounded variable's resolution, that some step of a stencil must span


class Iterate(NamedTuple):
    """A point with its error and its gradient."""

    point: np.ndarray
    error: float
    gradient: np.ndarray


class BFGS:
    """An approximation of the Hessian, which gives the next step and the directions of the finite differences."""

    def __init__(self, curvatures: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        floor = QuasiNewton.MIN_CURVATURE * curvatures.max()
        self.hessian = np.diag(np.maximum(curvatures, floor)) / QuasiNewton.BOLDNESS
        self.low = low
        self.high = high

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Projects points onto the bounds."""
        return np.minimum(np.maximum(points, self.low), self.high)

    def newton_step(self, here: Iterate) -> np.ndarray:
        """Gives the step to the model's minimum. The variables that press against a bound are held there."""
        at_low = here.point <= self.low
        at_high = here.point >= self.high
        active = (at_low & (here.gradient > 0)) | (at_high & (here.gradient < 0))

        while True:
            free = ~active
            step = np.zeros(len(active))
            step[free] = _solve(self.hessian[free][:, free], -here.gradient[free])

            blocked = (at_low & (step < 0)) | (at_high & (step > 0))
            if not blocked.any():
                return step
            active |= blocked

    def stencil(self, point: np.ndarray, rise: float, max_length: float, resolution: np.ndarray) -> np.ndarray:
        """Gives the points for forward differences: one along each eigenvector of the scaled Hessian.

        Each lies where the curvature alone adds `rise` to the error. So the step is long where the function is flat
        and short where it is steep, and all differences stand equally far above the function's rounding. Where the
        variables' own `resolution` would spoil such steps, they go along the axes.
        """
        # A variable on a bound moves by itself, so that its step can point inwards.
        hessian = self.hessian
        on_bound = (point <= self.low) | (point >= self.high)
        if on_bound.any():
            hessian = np.where(on_bound | on_bound[:, None], np.diag(hessian.diagonal()), hessian)

        scales = np.sqrt(hessian.diagonal())
        curvatures, directions = np.linalg.eigh(hessian / scales / scales[:, None])
        offsets = (directions * np.sqrt(2 * rise / np.maximum(curvatures, 1e-15))).T / scales

        lengths = np.abs(offsets).max(axis=1, keepdims=True)
        offsets *= lengths.clip(1e-13 * np.abs(point).max(), max_length) / lengths
        if (np.abs(offsets).max(axis=0) < _LEAST_UNITS * resolution).any():
            offsets = np.diag(np.maximum(np.minimum(np.sqrt(2 * rise) / scales, max_length), resolution))

        outside = (self.clip(point + offsets) != point + offsets).any(axis=1, keepdims=True)
        return self.clip(point + np.where(outside, -offsets, offsets))

    def mirrored(self, point: np.ndarray, stencil: np.ndarray) -> np.ndarray:
        """Extends a stencil for central differences, with a point on the opposite side of `point` from each."""
        return np.vstack([stencil, self.clip(2 * point - stencil)])

    def differentiate(self, point: np.ndarray, error: float, stencil: np.ndarray, errors: np.ndarray) -> Iterate | None:
        """Finds the gradient from finite differences, less what the model's curvature adds to them.

        They are forward (eq. 8.1), or central (eq. 8.7) for a mirrored stencil. It gives None if a point has failed.
        """
        offsets = stencil - point
        changes = errors - error - np.einsum("ij,ij->i", offsets @ self.hessian, offsets) / 2

        size = len(point)
        if len(stencil) > size:
            offsets = offsets[:size] - offsets[size:]
            changes = changes[:size] - changes[size:]

        gradient = _solve(offsets, changes)
        return Iterate(point, error, gradient) if np.isfinite(gradient).all() else None

    def update(self, here: Iterate, there: Iterate) -> None:
        """Applies the BFGS formula (eq. 6.19) for a step from `here` to `there`."""
        s = there.point - here.point
        y = there.gradient - here.gradient
        expected_y = self.hessian @ s
        expected_curvature = s @ expected_y
        curvature = s @ y

        if curvature <= 0:  # damping keeps the Hessian positive definite, as in Powell's rule (eq. 18.15)
            y = 0.2 * expected_y
            curvature = 0.2 * expected_curvature

        # If the step found less curvature than expected, the whole model is flattened (Oren and Luenberger 1974).
        self_scaling = min(1, max(curvature / expected_curvature, QuasiNewton.MIN_SELF_SCALING))
        kept = self.hessian - expected_y[:, None] * (expected_y / expected_curvature)
        hessian = kept * self_scaling + y[:, None] * (y / curvature)

        if np.isfinite(hessian).all() and (hessian.diagonal() > 0).all():
            self.hessian = hessian


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solves a linear system, and gives NaN if it is singular."""
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        return np.full(len(right), np.nan)
