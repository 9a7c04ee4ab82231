"""Quadratic models of what a descent minimises. Each is made from the `terms`: one objective, or all residuals."""

from typing import Protocol

import numpy as np

_LONGEST_FREE_STEP = 1e5  # in radii of the trust region; more curvature is assumed where the step would be longer


class Model(Protocol):
    def value(self, terms: np.ndarray) -> float:
        """What is minimised."""

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        """The noise in the value, from that in the terms."""

    def move(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        """Takes a new point as its centre."""

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Takes the change in the Lagrangian's gradient over a step."""

    def root(self, radius: float) -> np.ndarray:
        """A matrix whose product with its transpose is the inverse of the Hessian, damped to suit the radius."""

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        """At the centre, if the terms had these values there."""

    def change(self, step: np.ndarray) -> float:
        """The predicted change of the value."""


class QuasiNewton:
    """BFGS for the Lagrangian, with Powell's damping, as in sequential quadratic programming."""

    def __init__(self) -> None:
        self._hessian: np.ndarray | None = None
        self._learnt = False

    def value(self, terms: np.ndarray) -> float:
        return float(terms[0])

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        return float(levels[0])

    def move(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        self._gradient = jacobian[0]
        if not self._learnt:
            self._hessian = np.eye(len(self._gradient)) * max(float(np.linalg.norm(self._gradient)), 1e-100)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        assert self._hessian is not None
        expected = self._hessian @ step
        assumed, found = step @ expected, step @ change
        if not assumed > 0:
            return
        # Curvature that was learnt far from the optimum is often far too high, and BFGS is slow to unlearn it.
        scale = np.clip(found / assumed, *((0.5, 1) if self._learnt else (0.1, 1e3)))
        expected, assumed = scale * expected, scale * assumed
        if found < 0.2 * assumed:
            share = 0.8 * assumed / (assumed - found)
            change, found = share * change + (1 - share) * expected, 0.2 * assumed
        hessian = scale * self._hessian + np.outer(change, change / found) - np.outer(expected, expected / assumed)
        if np.isfinite(hessian).all():
            self._hessian, self._learnt = hessian, True

    def root(self, radius: float) -> np.ndarray:
        assert self._hessian is not None
        curvatures, axes = np.linalg.eigh(self._hessian)
        least = max(np.linalg.norm(self._gradient) / (_LONGEST_FREE_STEP * radius), 1e-14 * curvatures[-1])
        return axes / np.sqrt(np.maximum(curvatures, least))

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        return self._gradient

    def change(self, step: np.ndarray) -> float:
        return float(step @ (self._gradient + self._hessian @ step / 2))


class GaussNewton:
    """The residuals are taken to be linear, and steps are damped as by Levenberg and Marquardt."""

    _DAMPINGS = np.logspace(-24, 0, 97)[:, None]  # as shares of a damping that surely keeps the step within the radius

    def value(self, terms: np.ndarray) -> float:
        return float(terms @ terms)

    def noise(self, terms: np.ndarray, levels: np.ndarray) -> float:
        return 2 * float(np.linalg.norm(terms * levels))

    def move(self, terms: np.ndarray, jacobian: np.ndarray) -> None:
        self._jacobian, self._gradient = jacobian, 2 * terms @ jacobian
        _, singular, axes = np.linalg.svd(jacobian, full_matrices=len(terms) < jacobian.shape[1])
        self._curvatures, self._axes = np.zeros(len(axes)), axes.T
        self._curvatures[: len(singular)] = 2 * singular**2

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        pass

    def root(self, radius: float) -> np.ndarray:
        along = self._gradient @ self._axes
        dampings = self._DAMPINGS * max(np.linalg.norm(along) / radius, 1e-100) + 1e-18 * self._curvatures[0]
        too_long = np.linalg.norm(along / (self._curvatures + dampings[:-1]), axis=1) > radius
        return self._axes / np.sqrt(self._curvatures + dampings[np.count_nonzero(too_long)])

    def gradient(self, terms: np.ndarray) -> np.ndarray:
        return 2 * terms @ self._jacobian

    def change(self, step: np.ndarray) -> float:
        return float(self._gradient @ step + self._curvatures @ (step @ self._axes) ** 2 / 2)
