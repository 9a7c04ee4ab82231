"""Quadratic models of what a local search minimises. Each is made from the `terms`: one objective, or all residuals.

Equation numbers are those of Nocedal and Wright, Numerical Optimization (second edition, 2006).
"""

from typing import Protocol

import numpy as np

_LONGEST_NEWTON_STEP = 1e5  # in radii of the trust region; more curvature is assumed where the step would be longer
_LEAST_CURVATURE_KEPT = 0.2  # Powell's damping: the share of the model's curvature along a step that an update keeps
_DAMPINGS = np.logspace(-24, 0, 97)[:, None]  # as shares of a damping that surely keeps the step within the radius


class Model(Protocol):
    def value(self, terms: np.ndarray) -> float:
        """Gives the value that is minimised."""

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        """Gives the standard deviation of the value, from those of the terms."""

    def recentre(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        """Takes a new point as the model's centre."""

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        """Learns from a step `s`, over which the Lagrangian's gradient has changed by `y`."""

    def inverse_root(self, radius: float) -> np.ndarray:
        """Gives a matrix whose product with its transpose is the inverse of the Hessian, damped to suit the radius."""

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        """Gives the gradient at the centre, if the terms had these values there."""

    def change(self, step: np.ndarray) -> float:
        """Predicts the change of the value over a step."""


class QuasiNewton:
    """The damped BFGS approximation of the Lagrangian's Hessian, as in sequential quadratic programming."""

    def __init__(self) -> None:
        self._hessian = np.zeros((0, 0))
        self._updated = False

    def value(self, terms: np.ndarray) -> float:
        return float(terms[0])

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        return float(levels[0])

    def recentre(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        self._gradient = jacobian[0]
        if not self._updated:
            self._hessian = np.eye(len(self._gradient)) * max(float(np.linalg.norm(self._gradient)), 1e-100)

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        b_s = self._hessian @ s
        s_b_s = s @ b_s
        s_y = s @ y
        if not s_b_s > 0:
            return

        # Self-scaling: curvature that was learnt far from the optimum is often far too high, and BFGS unlearns slowly.
        scale = np.clip(s_y / s_b_s, *((0.5, 1) if self._updated else (0.1, 1e3)))
        b_s = scale * b_s
        s_b_s = scale * s_b_s

        if s_y < _LEAST_CURVATURE_KEPT * s_b_s:
            theta = (1 - _LEAST_CURVATURE_KEPT) * s_b_s / (s_b_s - s_y)  # (18.15)
            y = theta * y + (1 - theta) * b_s
            s_y = _LEAST_CURVATURE_KEPT * s_b_s

        hessian = scale * self._hessian + np.outer(y, y / s_y) - np.outer(b_s, b_s / s_b_s)  # (18.16)
        if np.isfinite(hessian).all():
            self._hessian = hessian
            self._updated = True

    def inverse_root(self, radius: float) -> np.ndarray:
        eigenvalues, eigenvectors = np.linalg.eigh(self._hessian)
        least = max(np.linalg.norm(self._gradient) / (_LONGEST_NEWTON_STEP * radius), 1e-14 * eigenvalues[-1])
        return eigenvectors / np.sqrt(np.maximum(eigenvalues, least))

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        return self._gradient

    def change(self, step: np.ndarray) -> float:
        return float(step @ (self._gradient + self._hessian @ step / 2))


class GaussNewton:
    """The sum of squares of linearised residuals, with Levenberg and Marquardt's damping (10.34)."""

    def value(self, terms: np.ndarray) -> float:
        return float(terms @ terms)

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        return 2 * float(np.linalg.norm(terms * levels))

    def recentre(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        self._jacobian = jacobian
        self._gradient = 2 * terms @ jacobian

        # The Hessian is 2 J'J, whose eigenvalues are more exact from the singular values of J.
        _, singular_values, right_vectors = np.linalg.svd(jacobian, full_matrices=len(terms) < jacobian.shape[1])
        self._eigenvectors = right_vectors.T
        self._eigenvalues = np.zeros(len(right_vectors))
        self._eigenvalues[: len(singular_values)] = 2 * singular_values**2

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        pass

    def inverse_root(self, radius: float) -> np.ndarray:
        """Takes the least damping of a grid at which the step lies within the radius."""
        gradient = self._gradient @ self._eigenvectors
        dampings = _DAMPINGS * max(np.linalg.norm(gradient) / radius, 1e-100) + 1e-18 * self._eigenvalues[0]
        too_long = np.linalg.norm(gradient / (self._eigenvalues + dampings[:-1]), axis=1) > radius
        return self._eigenvectors / np.sqrt(self._eigenvalues + dampings[np.count_nonzero(too_long)])

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        return 2 * terms @ self._jacobian

    def change(self, step: np.ndarray) -> float:
        return float(self._gradient @ step + self._eigenvalues @ (step @ self._eigenvectors) ** 2 / 2)
