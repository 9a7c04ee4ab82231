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
    """The settings that stay the same throughout a run, in the form that kernels read."""

    key: int  # of the random number generator
    inertia: float
    cognitive: float
    social: float
    max_velocity: float
    neighbours: np.ndarray  # (particles, neighbours); with none, the neighbourhood is the subswarm
    steps: int
    rescore: bool
    restart: bool  # whether each turn begins by scattering the particles within the radius
    output_radius: float
    sequential: bool
    by_record: bool  # whether a global best is chosen by errors that were recorded in earlier contexts
    always: bool  # whether the context takes a global best without a check
    at_bound: int  # an index into _BOUND_RULES
    farthest: float = FARTHEST
    step_streams: int = STEP_STREAMS


class Moment(NamedTuple):
    """An iteration of a run, and the settings that change with it."""

    run: int
    iteration: int  # in 0, the first positions are only scored
    bound: float
    radius: float


class Swarms(NamedTuple):
    """The state of some subswarms. The axes are subswarm, particle and component."""

    positions: np.ndarray
    velocities: np.ndarray
    bests: np.ndarray  # the personal bests
    best_errors: np.ndarray


def constants_for(settings: CPSOSettings) -> PSOConstants:
    inertia, cognitive, social = coefficients(settings)
    return PSOConstants(
        key=philox.key(settings.seed),
        inertia=inertia,
        cognitive=cognitive,
        social=social,
        max_velocity=float(settings.max_velocity or math.inf),
        neighbours=neighbours(settings.topology, settings.particles),
        steps=settings.steps,
        rescore=settings.rescores,
        restart=settings.radius is not None,
        output_radius=float(settings.output_radius),
        sequential=settings.update == "sequential",
        by_record=settings.trusts_records,
        always=settings.context_may_worsen,
        at_bound=_BOUND_RULES.index(settings.at_bound),
    )


def moment_of(settings: CPSOSettings, run: int, iteration: int) -> Moment:
    """Gives an iteration's bound and radius."""
    exact_bound = bound_at(settings, iteration)
    bound = np.float32(exact_bound)
    if float(bound) > exact_bound:  # the float32 that kernels compare with must not lie past the bound
        bound = np.nextafter(bound, np.float32(0))

    return Moment(int(run), int(iteration), float(bound), float(radius_at(settings, iteration)))


@inline
def _clip(values: Any, bound: float) -> Any:
    return minimum(bound, maximum(-bound, values))


@inline
def _fraction(bits: Any) -> Any:
    """Turns 16 random bits into a real strictly between 0 and 1."""
    return (convert(convert(bits, np.int32), np.float32) + 0.5) * 2.0**-16


@routine
def move(
    constants: PSOConstants, moment: Moment, swarms: Swarms, part: int, stream: int, best: np.ndarray, words: np.ndarray
) -> None:
    """Moves each particle of the subswarm `part` by one step. `best` is the subswarm's global best."""
    particles, width = swarms.positions.shape[1:]
    count = particles * width
    bounded = moment.bound < math.inf

    # A component has one random word for its two pulls, and under a bound another for a redraw.
    draw(words, count * (1 + bounded), constants.key, moment.run, moment.iteration, MOVE + stream)

    for particle in range(particles):
        guide = -1  # the best neighbour, if the topology has any
        for other in constants.neighbours[particle]:
            if guide < 0 or swarms.best_errors[part, other] < swarms.best_errors[part, guide]:
                guide = other

        for index in range(0, width, LANES):
            own = part * count + particle * width + index
            x = load(swarms.positions, own, LANES)
            bits = load(words, particle * width + index, LANES)
            if guide < 0:
                neighbourhood_best = load(best, index, LANES)
            else:
                neighbourhood_best = load(swarms.bests, own + (guide - particle) * width, LANES)

            velocity = (  # eq. 2
                load(swarms.velocities, own, LANES) * constants.inertia
                + _fraction(bits & 0xFFFF) * constants.cognitive * (load(swarms.bests, own, LANES) - x)
                + _fraction(bits >> 16) * constants.social * (neighbourhood_best - x)
            )
            velocity = _clip(velocity, constants.max_velocity)
            velocity = where(magnitude(velocity) < _SLOWEST, 0, velocity)
            moved = x + velocity  # eq. 1

            if bounded:
                inside = magnitude(moved) <= moment.bound
                redraw_bits = load(words, count + particle * width + index, LANES) >> 16
                anywhere = (_fraction(redraw_bits) * 2 - 1) * moment.bound
                if constants.at_bound == _REDRAW:
                    moved = where(inside, moved, anywhere)
                    velocity = where(inside, velocity, anywhere - x)  # eq. 3
                elif constants.at_bound == _REDRAW_AT_REST:
                    moved = where(inside, moved, anywhere)
                    velocity = where(inside, velocity, 0)
                else:  # clip or reflect
                    nearest = _clip(moved, moment.bound)
                    moved = nearest if constants.at_bound == _CLIP else _clip(nearest * 2 - moved, moment.bound)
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
    pairs = (particles + 1) // 2
    draw(words, pairs * width, constants.key, moment.run, moment.iteration, RESTART + stream)

    for particle in range(particles):
        swarms.best_errors[part, particle] = math.inf
        radius = -moment.radius if particle % 2 else moment.radius
        for index in range(0, width, LANES):
            bits = load(words, particle // 2 * width + index, LANES) >> 16
            offset = (_fraction(bits) * 2 - 1) * radius
            x = load(best, index, LANES) + offset * load(reach, index, LANES)
            x = _clip(x, moment.bound)

            own = (part * particles + particle) * width + index
            store(swarms.positions, own, x)
            store(swarms.bests, own, x)
            store(swarms.velocities, own, fill(0, np.float32, LANES))


@inline
def squared_norm(vector: np.ndarray) -> float:
    """Gives the sum of a vector's squares, in float64."""
    result = fill(0, np.float64, LANES)
    for index in range(0, len(vector), LANES):
        values = convert(load(vector, index, LANES), np.float64)
        result = result + values * values
    return total(result)


@inline
def diverged(vector: np.ndarray, farthest: float) -> bool:
    """Says whether any component is NaN or lies beyond `farthest`."""
    lost = fill(0, np.float32, LANES)
    for index in range(0, len(vector), LANES):
        lost = where(magnitude(load(vector, index, LANES)) <= farthest, lost, 1)
    return any_lane(lost > 0)


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(0, len(source), LANES):
        store(target, index, load(source, index, LANES))


@routine
def scatter(values: np.ndarray, places: np.ndarray, vector: np.ndarray) -> None:
    """Sets `vector[places]` to `values`."""
    for start in range(0, len(places), LANES):
        first = at(places, start)
        # Places rise until the padding repeats, so this says that all of these are consecutive.
        if at(places, start + LANES - 1) - first == LANES - 1 and at(places, start + LANES - 2) - first == LANES - 2:
            store(vector, first, load(values, start, LANES))
        else:
            for index in range(start, start + LANES):
                vector[np.uint32(at(places, index))] = at(values, index)


@routine
def gather(vector: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """Fills `values` with `vector[places]`."""
    for index in range(len(places)):
        values[index] = at(vector, at(places, index))
