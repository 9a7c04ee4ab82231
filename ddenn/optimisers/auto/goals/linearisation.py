"""A fit's linear model at one point, and what it says of the minimum and of the variables' errors.

Everything is in the units of the `Box`, and covers only the real variables.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.goals import differences
from ddenn.optimisers.auto.goals.lattice import on_lattice
from ddenn.optimisers.auto.goals.quadratic import Solution, least_quadratic, with_bounds
from ddenn.optimisers.auto.goals.trust_region import TrustRegion

_RESOLVED = 3  # a singular value counts if it is this many times its own error
_NEARLY_SINGULAR = 1e-7  # a singular value of the scaled Jacobian; forward differences cannot resolve a lesser one
_INVOLVED = 0.01  # a variable takes part in a singular vector if its share is more than this
_MOST_TRUNCATION = 0.02, 0.1  # of a column's length: always allowed, and allowed where the noise is as large
_AT_MINIMUM = 0.01  # the excess of the sum of squares, in variances, at a tenth of a standard error from the minimum
_LATTICE_MARGIN = 1.5  # the model's own error may make a neighbouring point of the lattice seem better
_ROUNDING = 1e-13  # of the terms that a model computes with


class Spectrum(NamedTuple):
    """The directions that the Jacobian resolves, and the variables that take part in the others."""

    root: np.ndarray  # its product with its transpose is the inverse of J'J in the resolved directions
    relative_errors: np.ndarray  # of their singular values
    lost: np.ndarray  # the data do not determine these, even if the Jacobian is as wrong as it may be
    hidden: np.ndarray  # of these, the Jacobian is too inexact to tell
    alike: np.ndarray  # each of these has an effect, which others can make up for exactly
    unfelt: np.ndarray  # these have no effect that stands out from its error


@dataclass(frozen=True, eq=False)
class Linearisation:
    box: Box
    x: np.ndarray
    error: float  # the single error at `x`
    residuals: np.ndarray
    jacobian: np.ndarray
    steps: np.ndarray  # of the finite differences
    central: bool
    failures: bool  # whether any difference has failed

    # The errors of the above.
    column_noise: np.ndarray  # the norm of each column's error from noise
    truncation: np.ndarray  # and from the length of its step
    value_noise: float  # the standard deviation of one evaluation's sum of squares

    # The constraints, as `Outputs` gives them.
    constraints: np.ndarray
    normals: np.ndarray
    is_equality: np.ndarray

    @classmethod
    def of(cls, descent: TrustRegion) -> "Linearisation":
        """Takes the Jacobian that a local search has just measured."""
        x, outputs, error, _ = descent.point
        terms, steps = descent.terms, descent.steps

        first_order = np.linalg.norm(descent.jacobian[:terms], axis=0) * steps
        noise = np.linalg.norm(descent.noise.levels[:terms])
        second_order = np.maximum(descent.nonlinearity - 2 * noise, 0)

        return cls(
            box=descent.box,
            x=x,
            error=error,
            residuals=outputs[:terms],
            jacobian=descent.jacobian[:terms],
            steps=steps,
            central=descent.central,
            failures=descent.failures,
            column_noise=noise / steps,
            truncation=differences.truncation_error(first_order, second_order) / steps,
            value_noise=descent.value_noise,
            constraints=outputs[terms:],
            normals=descent.jacobian[terms:],
            is_equality=descent.outputs.is_equality,
        )

    @cached_property
    def _factor(self) -> np.ndarray:
        """The R of the Jacobian's QR decomposition, which stands for it wherever only lengths matter."""
        return np.asarray(np.linalg.qr(self.jacobian, mode="r"))

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.linalg.norm(self._factor, axis=0)

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        return np.abs(self.x - differences.true_zero(self.box))[~self.box.integer]

    @cached_property
    def value(self) -> float:
        """The sum of squares at `x`."""
        return float(self.residuals @ self.residuals)

    @cached_property
    def rounding(self) -> float:
        """The sum of squares below which a fit is exact."""
        return float(_ROUNDING * np.linalg.norm(self._lengths * (self._magnitudes + 1e-3))) ** 2

    @cached_property
    def spectrum(self) -> Spectrum:
        """Decomposes the Jacobian, with its columns scaled to length 1, where the equalities hold."""
        errors = np.hypot(self.column_noise, self.truncation)
        felt = self._lengths > _RESOLVED * errors
        lengths = np.where(felt, self._lengths, 1)

        allowed = self._along_equalities(lengths)
        _, found, right_vectors = np.linalg.svd((self._factor * felt / lengths) @ allowed)
        singular = np.pad(found, (0, len(right_vectors) - len(found)))
        axes = allowed @ right_vectors.T
        singular_errors = np.linalg.norm(axes.T * errors * felt / lengths, axis=1)

        # The data are to blame for a direction if, at best, its standard error is more than some variable's range.
        unfelt_effects = np.linalg.norm(axes.T * (self._lengths + 2 * errors) * ~felt, axis=1)
        felt_shares = np.linalg.norm(axes[felt], axis=0)
        most_effects = (
            singular + 2 * singular_errors + unfelt_effects + _NEARLY_SINGULAR * felt_shares * (not self.central)
        )
        flat = self._deviation * np.abs(axes.T / lengths).max(axis=1, initial=0) >= most_effects
        flat[len(found) :] = True  # there are fewer residuals than directions
        if self.value <= self.rounding and self.central:
            flat |= most_effects < _NEARLY_SINGULAR

        nearly_singular = singular <= _NEARLY_SINGULAR
        resolved = (singular > _RESOLVED * singular_errors) & ~(nearly_singular & (flat | (not self.central)))
        resolved &= singular > _ROUNDING

        lost = np.linalg.norm(axes[:, ~resolved & flat], axis=1) > _INVOLVED
        hidden = np.linalg.norm(axes[:, ~resolved & ~flat], axis=1) > _INVOLVED
        alike = np.linalg.norm(axes[:, nearly_singular], axis=1) > _INVOLVED
        if self.failures:
            hidden |= ~felt

        root = axes[:, resolved] / singular[resolved] / lengths[:, None]
        return Spectrum(
            root, singular_errors[resolved] / singular[resolved], lost & ~hidden, hidden, alike & felt, ~felt
        )

    def _along_equalities(self, lengths: np.ndarray) -> np.ndarray:
        """Gives an orthonormal basis of the scaled directions in which no equality changes."""
        lower_ends = len(self.normals) - np.count_nonzero(self.is_equality) // 2
        normals = self.normals[lower_ends:] / lengths
        return null_space(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-150), rcond=1e-6)

    @property
    def _deviation(self) -> float:
        """The standard deviation of a residual, or somewhat less."""
        return float(np.sqrt(self.value / len(self.residuals)))

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the residuals."""
        return len(self.residuals) - self.spectrum.root.shape[1] - int(np.count_nonzero(self.box.integer))

    def step(self, radius: float) -> np.ndarray:
        """Gives the Gauss-Newton step in the resolved directions, within the radius, bounds and inequalities."""
        low, high = self._step_bounds(radius)
        solution = self._solve(low, high)
        return (self._newton_step if solution is None else solution.step).clip(low, high)

    def _step_bounds(self, radius: float) -> tuple[np.ndarray, np.ndarray]:
        real = ~self.box.integer
        return np.maximum((self.box.low - self.x)[real], -radius), np.minimum((self.box.high - self.x)[real], radius)

    def _solve(self, low: np.ndarray, high: np.ndarray) -> Solution | None:
        root = self.spectrum.root
        normals, limits = self.normals[~self.is_equality], -self.constraints[~self.is_equality]
        return least_quadratic(self._newton_step, root, *with_bounds(normals, limits, low, high)) if root.size else None

    @cached_property
    def _newton_step(self) -> np.ndarray:
        root = self.spectrum.root
        return -root @ (self._gradient @ root)

    @cached_property
    def _lattice_excess(self) -> float:
        """The excess of the sum of squares that is left where number formats keep a search from the minimum itself."""
        step = on_lattice(self.box, self.x, self.step_to_minimum, self._step_bounds(1), self._solve)
        return max(self.change(step) - self.change(self.step_to_minimum), 0)

    @cached_property
    def _gradient(self) -> np.ndarray:
        """Half the gradient of the sum of squares."""
        return self.residuals @ self.jacobian

    @cached_property
    def step_to_minimum(self) -> np.ndarray:
        return self.step(1)

    def change(self, step: np.ndarray) -> float:
        """Predicts the change of the sum of squares over a step."""
        return float(2 * self._gradient @ step + np.sum((self._factor @ step) ** 2))

    @cached_property
    def variance(self) -> float:
        """The variance of a residual at the minimum."""
        return max(self.value + self.change(self.step_to_minimum), 0) / max(self.freedom, 1)

    def excess(self, x: np.ndarray) -> float:
        """Predicts by how much the sum of squares at a point exceeds its minimum."""
        move = x - self.x
        if move[self.box.integer].any():
            return np.inf
        return abs(self.change(move[~self.box.integer]) - self.change(self.step_to_minimum))

    def is_close(self, x: np.ndarray) -> bool:
        """Says whether a point is within a tenth of a standard error of the minimum."""
        return self.excess(x) <= _AT_MINIMUM * self.variance + self.rounding

    def is_minimum(self, x: np.ndarray) -> bool:
        """Says whether a point is close to the minimum, or as close as noise and rounding let a search come."""
        from_jacobian = 4 * np.sum(self.spectrum.relative_errors**2) * self.variance
        from_noise = min(4 * self.value_noise, (4 + 2 * len(self.steps)) * self.variance)
        from_lattice = _LATTICE_MARGIN * self._lattice_excess
        return self.is_close(x) or self.excess(x) <= from_jacobian + from_noise + from_lattice

    @property
    def too_coarse(self) -> np.ndarray:
        """Which variables' steps were too long for the Jacobian to hold."""
        if self.central:
            allowed = np.clip(10 * self.column_noise, *np.outer(_MOST_TRUNCATION, self._lengths))
            return (self.truncation > allowed) & ~self.spectrum.lost

        # Nothing measures a forward difference's truncation, but the model is taken to be linear within its errors.
        stderr = np.sqrt(self.variance) * np.linalg.norm(self.spectrum.root, axis=1)
        return (self.steps > np.maximum(stderr / 10, 1e-5 * self._magnitudes)) & ~self.spectrum.lost

    @property
    def is_adequate(self) -> bool:
        """Whether a more exact Jacobian would tell nothing more."""
        return not (self.spectrum.hidden.any() or self.too_coarse.any())
