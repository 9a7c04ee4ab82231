"""Where particles start, how far they may go, and how that changes over a run."""

import math
from typing import NamedTuple

import numpy as np

from ddenn import streams
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import FARTHEST


class Ranges(NamedTuple):
    """Lengths in each variable's own units."""

    centre: np.ndarray  # of the first positions
    start: np.ndarray  # they lie within this of the centre
    velocity: np.ndarray  # a `max_velocity` of 1 stands for this
    radius: np.ndarray  # a `radius` of 1 stands for this


def limits(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Gives the bounds of a position. Particles move in real numbers, so a whole number gets a stretch of length 1."""
    low, high = np.nan_to_num([space.low, space.high], neginf=-FARTHEST, posinf=FARTHEST)
    return low - space.integer / 2, high + space.integer / 2


def ranges_of(space: Space) -> Ranges:
    """Gives a function's ranges. Particles start anywhere, and lengths are shares of half a range, or else of 1."""
    low, high = limits(space)
    bounded = np.isfinite(space.low) & np.isfinite(space.high)
    half = np.where(bounded, high / 2 - low / 2, 1.0)
    centre = np.where(bounded, low / 2 + high / 2, np.minimum(np.maximum(0, low + 1), high - 1))
    return Ranges(centre, half, half, half)


def weight_space(settings: CPSOSettings, size: int) -> Space:
    """Gives the space of a network's weights, within the widest bound that they have during a run."""
    bound = max(settings.bound or math.inf, settings.final_bound or 0)
    return Space.uniform(size, -bound, bound)


def weight_ranges(settings: CPSOSettings, size: int, output_weights: int) -> Ranges:
    """Gives the ranges of a network whose last weights are its output layer's. Particles start as in Table I."""
    start = settings.init_range or (1.0 if settings.bound is None else settings.bound / 2)
    radius = np.where(np.arange(size) < size - output_weights, 1.0, settings.output_radius)
    return Ranges(np.zeros(size), np.full(size, start), np.ones(size), radius)


def first_particles(ranges: Ranges, particles: int, draws: streams.Draws) -> tuple[np.ndarray, np.ndarray]:
    """Draws positions and velocities over all variables. Velocities have half the range, as in Table I."""
    words = draws.words(2 * particles * len(ranges.start), 0, streams.START)
    positions, velocities = (2 * streams.fractions(words) - 1).reshape(2, particles, -1)
    return ranges.centre + ranges.start * positions, ranges.start / 2 * velocities


def bound_at(settings: CPSOSettings, iteration: int) -> float:
    """Gives the bound on a network's weights in this iteration."""
    bound = settings.bound or math.inf
    if settings.final_bound is not None:
        bound += (settings.final_bound - bound) * min(iteration, settings.iterations) / settings.iterations
    return bound


def radius_at(settings: CPSOSettings, iteration: int) -> float:
    """Gives the radius of this iteration, which shrinks linearly over the run."""
    radius = settings.radius or 0.0
    done = min(max(iteration - 1, 0), settings.iterations)
    return radius + (settings.final_radius - radius) * done / settings.iterations
