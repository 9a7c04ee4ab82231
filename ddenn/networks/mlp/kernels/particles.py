"""The moves of `optimisers.pso.CooperativePSO` as kernels, in float32 and 16 components at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import inline, routine
from ddenn.kernels.philox import draw
from ddenn.kernels.vectors import any_lane, at, convert, fill, load, magnitude, maximum, minimum, store, total, where
from ddenn.networks.mlp.blocks import LANES
from ddenn.optimisers.pso.ranges import bound_at, radius_at
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import FARTHEST, STEP_STREAMS, coefficients, neighbours
from ddenn.streams import MOVE, RESTART

_BOUND_RULES = ("redraw", "redraw-at-rest", "clip", "reflect")
_REDRAW, _REDRAW_AT_REST, _CLIP = range(3)
_SLOWEST = 1e-20  # slower components stop, since denormal numbers are slow to compute with


class PSOConstants(NamedTuple):
    key: int
    inertia: float
    cognitive: float
    social: float
    max_velocity: float
    neighbours: np.ndarray  # (particles, neighbours); with none, the neighbourhood is the subswarm
    steps: int
    rescore: bool
    restart: bool
    output_radius: float
    sequential: bool
    by_record: bool
    always: bool  # whether the context takes a global best without a check
    at_bound: int
    farthest: float = FARTHEST
    step_streams: int = STEP_STREAMS


class Moment(NamedTuple):
    run: int
    iteration: int  # in 0, the first positions are only scored
    bound: float
    radius: float


class Swarms(NamedTuple):
    """The axes are subswarm, particle and component."""

    positions: np.ndarray
    velocities: np.ndarray
    bests: np.ndarray
    best_errors: np.ndarray


def constants_for(settings: CPSOSettings) -> PSOConstants:
    return PSOConstants(
        philox.key(settings.seed),
        *coefficients(settings),
        float(settings.max_velocity or math.inf),
        neighbours(settings.topology, settings.particles),
        settings.steps,
        settings.rescores,
        settings.radius is not None,
        float(settings.output_radius),
        settings.update == "sequential",
        settings.trusts_records,
        settings.context_may_worsen,
        _BOUND_RULES.index(settings.at_bound),
    )


def moment_of(settings: CPSOSettings, run: int, iteration: int) -> Moment:
    bound = bound_at(settings, iteration)
    # The float32 that kernels compare with must not lie past the bound.
    within = np.float32(bound) if float(np.float32(bound)) <= bound else np.nextafter(np.float32(bound), np.float32(0))
    return Moment(int(run), int(iteration), float(within), float(radius_at(settings, iteration)))


@inline
def _within(values: Any, bound: float) -> Any:
    return minimum(bound, maximum(-bound, values))


@inline
def _fraction(bits: Any) -> Any:
    """16 random bits as a real strictly between 0 and 1."""
    return (convert(convert(bits, np.int32), np.float32) + 0.5) * 2.0**-16


@routine
def move(
    constants: PSOConstants, moment: Moment, swarms: Swarms, part: int, stream: int, best: np.ndarray, words: np.ndarray
) -> None:
    """One step of each particle. `best` is the subswarm's global best."""
    particles, width = swarms.positions.shape[1:]
    count, bounded = particles * width, moment.bound < math.inf
    draw(words, count * (1 + bounded), constants.key, moment.run, moment.iteration, MOVE + stream)
    for particle in range(particles):
        guide = -1
        for other in constants.neighbours[particle]:
            if guide < 0 or swarms.best_errors[part, other] < swarms.best_errors[part, guide]:
                guide = other
        for index in range(0, width, LANES):
            own = part * count + particle * width + index
            x, bits = load(swarms.positions, own, LANES), load(words, particle * width + index, LANES)
            lead = (
                load(best, index, LANES) if guide < 0 else load(swarms.bests, own + (guide - particle) * width, LANES)
            )
            velocity = (  # eq. 2
                load(swarms.velocities, own, LANES) * constants.inertia
                + _fraction(bits & 0xFFFF) * constants.cognitive * (load(swarms.bests, own, LANES) - x)
                + _fraction(bits >> 16) * constants.social * (lead - x)
            )
            velocity = _within(velocity, constants.max_velocity)
            velocity = where(magnitude(velocity) < _SLOWEST, 0, velocity)
            moved = x + velocity  # eq. 1
            if bounded:
                inside = magnitude(moved) <= moment.bound
                anywhere = (
                    _fraction(load(words, count + particle * width + index, LANES) >> 16) * 2 - 1
                ) * moment.bound
                if constants.at_bound == _REDRAW:
                    moved, velocity = where(inside, moved, anywhere), where(inside, velocity, anywhere - x)  # eq. 3
                elif constants.at_bound == _REDRAW_AT_REST:
                    moved, velocity = where(inside, moved, anywhere), where(inside, velocity, 0)
                else:
                    nearest = _within(moved, moment.bound)
                    moved = nearest if constants.at_bound == _CLIP else _within(nearest * 2 - moved, moment.bound)
                    velocity = where(inside, velocity, 0)
            store(swarms.positions, own, moved)
            store(swarms.velocities, own, velocity)


@routine
def restart(
    constants: PSOConstants,
    moment: Moment,
    swarms: Swarms,
    part: int,
    stream: int,
    best: np.ndarray,
    reach: np.ndarray,
    words: np.ndarray,
) -> None:
    """Puts the particles at rest around `best`, in mirrored pairs, each component within its `reach` of the radius."""
    particles, width = swarms.positions.shape[1:]
    draw(words, (particles + 1) // 2 * width, constants.key, moment.run, moment.iteration, RESTART + stream)
    for particle in range(particles):
        swarms.best_errors[part, particle] = math.inf
        radius = -moment.radius if particle % 2 else moment.radius
        for index in range(0, width, LANES):
            offset = (_fraction(load(words, particle // 2 * width + index, LANES) >> 16) * 2 - 1) * radius
            x = load(best, index, LANES) + offset * load(reach, index, LANES)
            x, own = _within(x, moment.bound), (part * particles + particle) * width + index
            store(swarms.positions, own, x)
            store(swarms.bests, own, x)
            store(swarms.velocities, own, fill(0, np.float32, LANES))


@inline
def squares(vector: np.ndarray) -> float:
    result = fill(0, np.float64, LANES)
    for index in range(0, len(vector), LANES):
        values = convert(load(vector, index, LANES), np.float64)
        result = result + values * values
    return total(result)


@inline
def diverged(vector: np.ndarray, farthest: float) -> bool:
    lost = fill(0, np.float32, LANES)
    for index in range(0, len(vector), LANES):
        lost = where(magnitude(load(vector, index, LANES)) <= farthest, lost, 1)
    return any_lane(lost > 0)


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(0, len(source), LANES):
        store(target, index, load(source, index, LANES))


@routine
def put(values: np.ndarray, places: np.ndarray, vector: np.ndarray) -> None:
    for start in range(0, len(places), LANES):
        first = at(places, start)
        # Places rise until the padding repeats, so this says that all of these are consecutive.
        if at(places, start + LANES - 1) - first == LANES - 1 and at(places, start + LANES - 2) - first == LANES - 2:
            store(vector, first, load(values, start, LANES))
        else:
            for index in range(start, start + LANES):
                vector[np.uint32(at(places, index))] = at(values, index)


@routine
def get(vector: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(places)):
        values[index] = at(vector, at(places, index))
