"""A subswarm's whole turn in one kernel, and the merge of turns that were taken at once."""

import math
from typing import NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import kernel, routine
from ddenn.kernels.vectors import aligned
from ddenn.networks.mlp.blocks import LANES
from ddenn.networks.mlp.kernels.grouping import Parts
from ddenn.networks.mlp.kernels.particles import (
    Moment,
    PSOConstants,
    Swarms,
    copy,
    diverged,
    get,
    move,
    put,
    restart,
    squares,
)
from ddenn.networks.mlp.kernels.training import Scoring
from ddenn.networks.mlp.layers import Net, Units, units_for
from ddenn.networks.mlp.scorer import Memo, Span, differ, refresh, score_candidates, score_swap, weight_vectors


class TurnBuffers(NamedTuple):
    """Room for one subswarm's turn."""

    candidates: np.ndarray  # the context once for each particle
    units: Units
    subtotals: np.ndarray
    errors: np.ndarray
    kept: np.ndarray  # the context's slice
    reach: np.ndarray
    words: np.ndarray


def buffers_for(net: Net, particles: int, width: int, most_units: int) -> TurnBuffers:
    return TurnBuffers(
        weight_vectors(net, particles),
        units_for(particles * most_units),
        aligned((particles, LANES), np.float32),
        np.zeros(particles),
        aligned(width, np.float32),
        aligned(width, np.float32),
        philox.word_buffer(2 * particles * width),
    )


@routine
def _objective(scoring: Scoring, context: np.ndarray) -> float:
    error = refresh(scoring.net, scoring.blocks, scoring.picks, scoring.memo, context)
    error += scoring.net.decay * squares(context) if scoring.net.decay else 0.0
    return error if error < math.inf else math.inf


@routine
def _offer(
    scoring: Scoring, context: np.ndarray, places: np.ndarray, values: np.ndarray, kept: np.ndarray, error: float
) -> float:
    """Puts `values` into the context, unless that makes its `error` worse. Gives the error after."""
    get(context, places, kept)
    put(values, places, context)
    new_error = _objective(scoring, context)
    if new_error <= error and new_error < math.inf:
        return new_error
    put(kept, places, context)
    return error


@routine
def _other_squares(scoring: Scoring, places: np.ndarray, kept: np.ndarray) -> float:
    """For weight decay: of the context's weights outside `places`."""
    get(scoring.memo.weights, places, kept)
    return max(0.0, squares(scoring.memo.weights) - squares(kept)) if scoring.net.decay else 0.0


@routine
def _score(
    scoring: Scoring, buffers: TurnBuffers, parts: Parts, part: int, points: np.ndarray, other_squares: float
) -> None:
    """Fills `buffers.errors` with those of `points` in the context."""
    net, ends, candidates = scoring.net, parts.spans[part], buffers.candidates[: len(points)]
    for particle in range(len(points)):
        put(points[particle], parts.places[part], candidates[particle])
    span, room = Span(ends[0], ends[1], ends[2], ends[3]), (buffers.units, buffers.subtotals, buffers.errors)
    score_candidates(net, scoring.blocks, scoring.memo, span, candidates, *room)
    for particle in range(len(points) if net.decay else 0):
        buffers.errors[particle] += net.decay * (other_squares + squares(points[particle]))


@routine
def _turn(
    constants: PSOConstants,
    moment: Moment,
    scoring: Scoring,
    buffers: TurnBuffers,
    swarms: Swarms,
    parts: Parts,
    part: int,
    stream: int,
    best: np.ndarray,
    error: float,
) -> float:
    """Improves `best`, a slice of the weights, whose `error` is given. Gives the lowest error found."""
    places = parts.places[part]
    other_squares = _other_squares(scoring, places, buffers.kept)
    # Step -1 scores the personal bests again.
    for step in range(-int(constants.rescore) if moment.iteration else 0, constants.steps if moment.iteration else 1):
        if step == 0 and moment.iteration and constants.restart:
            restart(constants, moment, swarms, part, stream, best, buffers.reach, buffers.words)
        elif step >= 0 and moment.iteration:
            move(constants, moment, swarms, part, stream + step * constants.step_streams, best, buffers.words)
        points = swarms.bests[part] if step < 0 else swarms.positions[part]
        for particle in range(len(points) if step < 0 else 0):  # the bound may have shrunk
            for index in range(len(places)):
                points[particle, index] = min(max(points[particle, index], -moment.bound), moment.bound)
        _score(scoring, buffers, parts, part, points, other_squares)
        for particle in range(len(points)):
            point, found = points[particle], buffers.errors[particle]
            if diverged(point, constants.farthest) or not found < math.inf:
                found = math.inf
            if step < 0 or found < swarms.best_errors[part, particle]:
                swarms.best_errors[part, particle] = found
                copy(point, swarms.bests[part, particle])
            if found < error:
                error = found
                copy(point, best)
    return error


@routine
def _recall(constants: PSOConstants, swarms: Swarms, part: int, best: np.ndarray) -> float:
    """Makes `best` the best personal best, which a context that takes every best holds already. Gives its error."""
    recorded, leader = swarms.best_errors[part], 0
    for particle in range(len(recorded)):
        leader = particle if recorded[particle] < recorded[leader] else leader
    if not constants.always and recorded[leader] < math.inf:
        copy(swarms.bests[part, leader], best)
    return recorded[leader]


@kernel
def take_turns(
    constants: PSOConstants,
    moment: Moment,
    scoring: Scoring,
    buffers: TurnBuffers,
    swarms: Swarms,
    parts: Parts,
    first_hosted: int,
    first: int,
    context: np.ndarray,
    proposals: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Gives a turn to each hosted subswarm from `first` on. Its best slice is its proposal.

    In sequential order each proposal goes to the context before the next turn. `errors` are infinite for no proposal.
    """
    output_layer, spare = scoring.net.output_rows[0], scoring.net.output_rows[-1] + scoring.net.hidden + 1
    for candidate in buffers.candidates:
        copy(context, candidate)
    # The paper's global best is the best personal best, by errors that were recorded in earlier contexts.
    by_record, error = moment.iteration > 0 and constants.by_record, math.inf
    for part in range(first, len(parts.places)):
        if part == first or constants.sequential:
            error = _objective(scoring, context)
        places, best = parts.places[part], proposals[part]
        get(context, places, best)
        to_beat = _recall(constants, swarms, part, best) if by_record else error
        for index in range(len(places) if constants.restart else 0):
            buffers.reach[index] = (
                1 if places[index] < output_layer else constants.output_radius * (places[index] < spare)
            )
        lowest = _turn(constants, moment, scoring, buffers, swarms, parts, part, first_hosted + part, best, to_beat)
        errors[part] = lowest if by_record or lowest < error else math.inf
        if constants.always and by_record:
            put(best, places, context)
        elif constants.sequential:
            if by_record and lowest == to_beat:  # a best from an earlier turn has yet to be scored in this context
                other_squares, lowest = _other_squares(scoring, places, buffers.kept), math.inf
                if differ(best, buffers.kept, 0, len(best)):
                    _score(scoring, buffers, parts, part, proposals[part : part + 1], other_squares)
                    lowest = buffers.errors[0]
            if lowest < error:
                _offer(scoring, context, places, best, buffers.kept, error)
        get(context, places, buffers.kept)
        for candidate in buffers.candidates:
            put(buffers.kept, places, candidate)


@kernel
def merge(
    scoring: Scoring,
    context: np.ndarray,
    places: np.ndarray,
    proposals: np.ndarray,
    order: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Offers the proposals to the context one by one, since slices that each help can hurt together."""
    error = _objective(scoring, context)
    for part in order:
        error = _offer(scoring, context, places[part], proposals[part], kept, error)


@kernel
def merge_units(
    scoring: Scoring,
    buffers: TurnBuffers,
    new: Memo,
    sums: np.ndarray,
    context: np.ndarray,
    places: np.ndarray,
    proposals: np.ndarray,
    units: np.ndarray,
) -> None:
    """`merge` where each part is a hidden unit, and `new` is room for the memo of all the proposals together."""
    net, old, kept, everything = scoring.net, scoring.memo, buffers.kept, buffers.candidates[0]
    copy(context, everything)
    for unit in units:
        put(proposals[unit], places[unit], everything)
    refresh(net, scoring.blocks, scoring.picks, new, everything)
    _objective(scoring, context)
    error, now, biases = old.error[0], 0, old.weights
    for index, value in enumerate(old.sums[: len(scoring.picks)].flat):
        sums[0, index] = value
    for unit in units:
        tried = new.weights if unit == net.hidden - 1 else biases
        found = score_swap(net, scoring.blocks, old, new, unit, tried, sums[now], sums[1 - now])
        get(context, places[unit], kept)
        if found + net.decay * (squares(proposals[unit]) - squares(kept)) <= error and found < math.inf:
            error, now, biases = found, 1 - now, tried
            put(proposals[unit], places[unit], context)
