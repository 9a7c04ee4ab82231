"""Standard errors and correlations of fitted parameters, from the Jacobian of the residuals at the best point."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import null_space

from ddenn.optimisers.auto.goals.trust_region import TrustRegion
from ddenn.optimisers.auto.part import Run

_LEAST_RESOLUTION = 1e-7  # a combination of scaled columns that is shorter than this cannot be told from zero
_INVOLVED = 0.01  # a variable with more than this share in such a combination is not determined


class _Linearisation(NamedTuple):
    x: np.ndarray
    error: float
    factor: np.ndarray  # the R of the Jacobian's QR decomposition
    noise: np.ndarray  # in the length of each of its columns
    equalities: np.ndarray  # their Jacobian
    residuals: int
    central: bool


class Uncertainty:
    """Keeps the best Jacobian that any descent has found. It counts while the best point is within a standard error."""

    def __init__(self, run: Run) -> None:
        self.run, self._real = run, ~run.box.integer
        self._kept: _Linearisation | None = None

    def take(self, descent: TrustRegion) -> None:
        (x, outputs, error), kept, count = descent.point, self._kept, descent.terms
        if kept and self._holds_at(kept, x):
            if (descent.central, -error) < (kept.central, -kept.error):
                return
        elif kept and error >= kept.error:
            return
        equalities = descent.jacobian[len(outputs) - np.count_nonzero(descent.outputs.equalities) :]
        noise = np.linalg.norm(descent.noise.levels[:count]) / descent.steps
        factor = np.asarray(np.linalg.qr(descent.jacobian[:count], mode="r"))
        self._kept = _Linearisation(x, error, factor, noise, equalities, count, descent.central)

    def _holds_at(self, kept: _Linearisation, x: np.ndarray) -> bool:
        move = x - kept.x
        if move[~self._real].any():
            return False
        change = kept.factor @ move[self._real]
        return np.abs(move).max() < 1e-6 or change @ change <= self.run.error / kept.residuals

    @np.errstate(all="ignore")
    def estimates(self) -> dict[str, Any]:
        """As NIST defines it, the covariance is the inverse of J'J times the sum of squares per degree of freedom."""
        size, box, kept, best = self.run.formulation.space.size, self.run.box, self._kept, self.run.best
        stderr, undetermined = np.full((2, size), np.nan)
        correlation = np.full((size, size), np.nan)
        if kept and best and self.run.error == best.scores.objectives[0, 0] and self._holds_at(kept, best.points[0]):
            places = box.free[self._real]
            inverse, lost, rank = _inverse(kept)
            freedom = kept.residuals - rank - np.count_nonzero(box.integer)
            spreads = np.sqrt(inverse.diagonal())
            shares = np.where(lost, np.inf, spreads * np.sqrt(self.run.error / freedom) if freedom > 0 else np.nan)
            stderr[places], undetermined[places] = shares * box.widths[self._real], shares > 1
            spreads[lost | (spreads == 0)] = np.nan
            correlation[np.ix_(places, places)] = (inverse / np.outer(spreads, spreads)).clip(-1, 1)
        return {"stderr": stderr, "correlation": correlation, "undetermined": undetermined}


def _inverse(kept: _Linearisation) -> tuple[np.ndarray, np.ndarray, int]:
    """The inverse of J'J where the equalities hold, which variables it leaves undetermined, and its rank."""
    lengths = np.linalg.norm(kept.factor, axis=0)
    felt = lengths > 3 * kept.noise
    lengths = np.where(felt, lengths, 1)
    normals = kept.equalities / lengths
    allowed = null_space(normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-150), rcond=1e-6)
    _, found, axes = np.linalg.svd((kept.factor * felt / lengths) @ allowed)
    singular, axes = np.pad(found, (0, len(axes) - len(found))), allowed @ axes.T
    resolved = singular > np.maximum(
        2 * np.linalg.norm(axes.T * kept.noise * felt / lengths, axis=1), _LEAST_RESOLUTION
    )
    root = axes[:, resolved] / singular[resolved] / lengths[:, None]
    return root @ root.T, np.linalg.norm(axes[:, ~resolved], axis=1) > _INVOLVED, int(resolved.sum())
