"""Small convex quadratic programs. SciPy has no solver for them, but they can be reduced to its `nnls`."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

_FARTHEST = 1e7  # times the largest violation; a solution that is farther away counts as none
_VIOLATION_WEIGHT = 1e3  # of a unit of violation, against a unit of the step's length


class Solution(NamedTuple):
    step: np.ndarray
    multipliers: np.ndarray  # the Lagrange multiplier of each row of the constraints


def least_distance(normals: np.ndarray, limits: np.ndarray) -> Solution | None:
    """Finds the shortest step with `normals @ step <= limits`, if there is one.

    This is least distance programming, which Lawson and Hanson (1974, chapter 23) solve by non-negative least squares.
    """
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", normals, normals)), 1e-150)
    violations = -limits / lengths
    unit = violations.max(initial=0)
    if not np.isfinite(unit + lengths.sum()):
        return None
    if unit == 0:
        return Solution(np.zeros(normals.shape[1]), np.zeros(len(limits)))

    matrix = np.vstack([normals.T / -lengths, np.maximum(violations / unit, -_FARTHEST)])
    target = np.zeros(len(matrix))
    target[-1] = 1
    try:
        weights, distance = nnls(matrix, target, maxiter=10 * len(limits))
    except RuntimeError:  # rounding made it cycle
        return None
    if distance < 1 / _FARTHEST:
        return None

    weights *= unit / distance**2
    return Solution(matrix[:-1] @ weights, weights / lengths)


def with_bounds(
    normals: np.ndarray, limits: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Adds rows that keep the first entries of the step between `low` and `high`."""
    identity = np.eye(len(low), normals.shape[1])
    return np.vstack([normals, identity, -identity]), np.concatenate([limits, high, -low])


def least_quadratic(
    newton_step: np.ndarray, root: np.ndarray, normals: np.ndarray, limits: np.ndarray
) -> Solution | None:
    """Minimises a quadratic under `normals @ step <= limits`.

    Without constraints, its minimum is at `newton_step`. The inverse of its Hessian is `root @ root.T`.
    """
    solution = least_distance(normals @ root, limits - normals @ newton_step)
    if solution is None:
        return None

    step = newton_step + root @ solution.step
    active = solution.multipliers > 0
    if active.any():
        # A long Newton step leaves few digits for the sum, so meet the active constraints once more.
        lengths = np.linalg.norm(normals[active], axis=1)
        excess = (normals[active] @ step - limits[active]) / lengths
        step -= np.linalg.lstsq(normals[active] / lengths[:, None], excess)[0]
    return Solution(step, solution.multipliers)


def least_violation(normals: np.ndarray, limits: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray | None:
    """Finds the step within bounds that comes nearest to meeting the rows that are missed now, and misses no other."""
    slacks = np.eye(len(limits))[:, limits < 0] / -_VIOLATION_WEIGHT
    solution = least_distance(*with_bounds(np.hstack([normals, slacks]), limits, low, high))
    return None if solution is None else solution.step[: len(low)]
