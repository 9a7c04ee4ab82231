"""The rules of one swarm: whom a particle follows, how strongly, what happens at a bound, and diversity."""

import math
from collections.abc import Callable

import numpy as np

from ddenn.optimisers.pso.settings import CPSOSettings

FARTHEST = 1e12  # an unbounded particle past this has diverged; short of it, no float32 sum overflows
STEP_STREAMS = 2**17  # between the random streams of two steps; more than there can be subswarms

# From a particle's last position, the one past the bound, the nearest allowed one and a random one,
# each rule gives the new position and velocity.
BoundRule = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | float]]
AT_BOUND: dict[str, BoundRule] = {
    "redraw": lambda last, past, nearest, anywhere: (anywhere, anywhere - last),  # eq. 3
    "redraw-at-rest": lambda last, past, nearest, anywhere: (anywhere, 0.0),
    "clip": lambda last, past, nearest, anywhere: (nearest, 0.0),
    "reflect": lambda last, past, nearest, anywhere: (2 * nearest - past, 0.0),
}


def coefficients(settings: CPSOSettings) -> tuple[float, float, float]:
    """Gives the inertia weight, c1 and c2 of eq. 2. Constriction (Clerc and Kennedy 2002) scales all three alike."""
    if not settings.constriction:
        return float(settings.inertia), float(settings.cognitive), float(settings.social)

    phi = settings.cognitive + settings.social
    chi = 2 / (phi - 2 + math.sqrt(phi**2 - 4 * phi))  # the constriction factor
    return chi, chi * settings.cognitive, chi * settings.social


def neighbours(topology: str, particles: int) -> np.ndarray:
    """Lists for each particle itself and those beside it: on a ring, or on the squarest grid that wraps around.

    Under gbest the rows are empty, since every particle follows the subswarm's global best.
    """
    own = np.arange(particles)
    if topology == "gbest":
        return np.zeros((particles, 0), np.int64)
    if topology == "ring":
        return np.stack([own, np.roll(own, 1), np.roll(own, -1)], axis=1)

    height = max(rows for rows in range(1, math.isqrt(particles) + 1) if particles % rows == 0)
    grid = own.reshape(height, -1)
    return np.stack([own, *(np.roll(grid, step, axis).ravel() for axis in (0, 1) for step in (1, -1))], axis=1)


def main_axes(points: np.ndarray) -> np.ndarray:
    """Finds the principal axes of rows of points, as columns. Pulls along them can follow a valley that lies askew."""
    offsets = points - points.mean(axis=0)
    return np.linalg.eigh(offsets.T @ offsets)[1]


def two_fractions(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turns the low and the high half of 32-bit words into reals strictly between 0 and 1."""
    return ((words & 0xFFFF) + 0.5) * 2.0**-16, ((words >> 16) + 0.5) * 2.0**-16


def squared_distances(deviations: np.ndarray, subswarms: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the squared distances from the swarm's centre to each particle, and to the context.

    `deviations` are those of some of the `subswarms`, and each distance is taken within a subswarm's own variables.
    """
    deviations = np.clip(np.nan_to_num(deviations.astype(np.float64), nan=FARTHEST), -FARTHEST, FARTHEST)
    centre = deviations.sum(axis=1, keepdims=True) / (subswarms * deviations.shape[1])
    return ((deviations - centre) ** 2).sum(axis=2), (centre**2).sum(axis=2)


def mean_distance(to_particles: np.ndarray, to_context: np.ndarray) -> float:
    """Joins all the `squared_distances`. Outside its own subswarm's variables, a particle stands at the context."""
    return float(np.sqrt(to_particles + (to_context.sum() - to_context)).mean())


def diversity(deviations: np.ndarray) -> float:
    """Measures diversity (eq. 8) from offsets from the context. Their axes are subswarm, particle and component."""
    return mean_distance(*squared_distances(deviations, len(deviations)))
