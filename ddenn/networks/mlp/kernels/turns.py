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
    gather,
    move,
    restart,
    scatter,
    squared_norm,
)
from ddenn.networks.mlp.kernels.training import Scoring
from ddenn.networks.mlp.layers import Net, Units, units_for
from ddenn.networks.mlp.scorer import Memo, Span, differ, refresh, score_candidates, score_swap, weight_vectors


class TurnBuffers(NamedTuple):
    """Scratch space for one subswarm's turn."""

    candidates: np.ndarray  # the context once for each particle
    units: Units  # the hidden units of all candidates that must be computed
    subtotals: np.ndarray  # (particles, LANES): partial sums of the errors
    errors: np.ndarray
    kept: np.ndarray  # the context's slice
    reach: np.ndarray  # each component's multiple of the radius, for a restart
    words: np.ndarray  # random bits


def buffers_for(net: Net, particles: int, width: int, most_units: int) -> TurnBuffers:
    """Allocates the scratch space for parts of at most `width` weights, which affect `most_units` hidden units."""
    return TurnBuffers(
        candidates=weight_vectors(net, particles),
        units=units_for(particles * most_units),
        subtotals=aligned((particles, LANES), np.float32),
        errors=np.zeros(particles),
        kept=aligned(width, np.float32),
        reach=aligned(width, np.float32),
        words=philox.word_buffer(2 * particles * width),
    )


@routine
def _objective(scoring: Scoring, context: np.ndarray) -> float:
    """Gives the context's error with weight decay, or infinity for NaN, and brings the memo up to date."""
    error = refresh(scoring.net, scoring.blocks, scoring.picks, scoring.memo, context)
    error += scoring.net.decay * squared_norm(context) if scoring.net.decay else 0.0
    return error if error < math.inf else math.inf


@routine
def _offer(
    scoring: Scoring, context: np.ndarray, places: np.ndarray, values: np.ndarray, kept: np.ndarray, error: float
) -> float:
    """Puts `values` into the context, unless that makes its `error` worse. Gives the error after."""
    gather(context, places, kept)
    scatter(values, places, context)
    new_error = _objective(scoring, context)
    if new_error <= error and new_error < math.inf:
        return new_error

    scatter(kept, places, context)
    return error


@routine
def _other_squares(scoring: Scoring, places: np.ndarray, kept: np.ndarray) -> float:
    """Fills `kept` with the context's slice, and gives the sum of its other weights' squares, for weight decay."""
    gather(scoring.memo.weights, places, kept)
    return max(0.0, squared_norm(scoring.memo.weights) - squared_norm(kept)) if scoring.net.decay else 0.0


@routine
def _score(
    scoring: Scoring, buffers: TurnBuffers, parts: Parts, part: int, points: np.ndarray, other_squares: float
) -> None:
    """Fills `buffers.errors` with those of `points` in the context."""
    net = scoring.net
    candidates = buffers.candidates[: len(points)]
    for particle in range(len(points)):
        scatter(points[particle], parts.places[part], candidates[particle])

    fields = parts.spans[part]
    span = Span(fields[0], fields[1], fields[2], fields[3])
    score_candidates(
        net, scoring.blocks, scoring.memo, span, candidates, buffers.units, buffers.subtotals, buffers.errors
    )

    if net.decay:
        for particle in range(len(points)):
            buffers.errors[particle] += net.decay * (other_squares + squared_norm(points[particle]))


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
    """Takes a subswarm's steps, to improve its global `best`, whose `error` is given. Gives the lowest error found."""
    places = parts.places[part]
    other_squares = _other_squares(scoring, places, buffers.kept)

    # Step -1 scores the personal bests again. Iteration 0 has one step, which only scores the first positions.
    first_step = -int(constants.rescore) if moment.iteration else 0
    steps = constants.steps if moment.iteration else 1
    for step in range(first_step, steps):
        if step == 0 and moment.iteration and constants.restart:
            restart(constants, moment, swarms, part, stream, best, buffers.reach, buffers.words)
        elif step >= 0 and moment.iteration:
            move(constants, moment, swarms, part, stream + step * constants.step_streams, best, buffers.words)

        rescoring = step < 0
        points = swarms.bests[part] if rescoring else swarms.positions[part]
        if rescoring:  # the bound may have shrunk
            for particle in range(len(points)):
                for index in range(len(places)):
                    points[particle, index] = min(max(points[particle, index], -moment.bound), moment.bound)
        _score(scoring, buffers, parts, part, points, other_squares)

        for particle in range(len(points)):
            point = points[particle]
            new_error = buffers.errors[particle]
            if diverged(point, constants.farthest) or not new_error < math.inf:
                new_error = math.inf

            if rescoring or new_error < swarms.best_errors[part, particle]:
                swarms.best_errors[part, particle] = new_error
                copy(point, swarms.bests[part, particle])
            if new_error < error:
                error = new_error
                copy(point, best)
    return error


@routine
def _recall(constants: PSOConstants, swarms: Swarms, part: int, best: np.ndarray) -> float:
    """Makes `best` the best personal best, which a context that takes every best holds already. Gives its error."""
    recorded = swarms.best_errors[part]
    leader = 0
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
    output_layer = scoring.net.output_rows[0]
    spare = scoring.net.output_rows[-1] + scoring.net.hidden + 1  # the index that pads a part's places
    for candidate in buffers.candidates:
        copy(context, candidate)

    # The paper's global best is the best personal best, by errors that were recorded in earlier contexts.
    by_record = moment.iteration > 0 and constants.by_record

    error = math.inf
    for part in range(first, len(parts.places)):
        if part == first or constants.sequential:
            error = _objective(scoring, context)

        places = parts.places[part]
        best = proposals[part]
        gather(context, places, best)
        to_beat = _recall(constants, swarms, part, best) if by_record else error

        if constants.restart:
            for index in range(len(places)):
                place = places[index]
                buffers.reach[index] = 1 if place < output_layer else constants.output_radius * (place < spare)

        lowest = _turn(constants, moment, scoring, buffers, swarms, parts, part, first_hosted + part, best, to_beat)
        errors[part] = lowest if by_record or lowest < error else math.inf

        if constants.always and by_record:
            scatter(best, places, context)
        elif constants.sequential:
            if by_record and lowest == to_beat:  # a best from an earlier turn has yet to be scored in this context
                other_squares = _other_squares(scoring, places, buffers.kept)
                lowest = math.inf
                if differ(best, buffers.kept, 0, len(best)):
                    _score(scoring, buffers, parts, part, proposals[part : part + 1], other_squares)
                    lowest = buffers.errors[0]
            if lowest < error:
                _offer(scoring, context, places, best, buffers.kept, error)

        # The candidates must equal the context again for the next subswarm.
        gather(context, places, buffers.kept)
        for candidate in buffers.candidates:
            scatter(buffers.kept, places, candidate)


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
    """Does what `merge` does where each part is a hidden unit, by swapping one unit at a time in the output sums.

    `new` is room for the memo of all the proposals together, and `sums` for the output sums before and after a swap.
    """
    net = scoring.net
    old = scoring.memo
    kept = buffers.kept

    # Hidden units do not affect each other, so one forward pass computes those of all proposals.
    all_proposed = buffers.candidates[0]
    copy(context, all_proposed)
    for unit in units:
        scatter(proposals[unit], places[unit], all_proposed)
    refresh(net, scoring.blocks, scoring.picks, new, all_proposed)

    _objective(scoring, context)  # brings `old` up to date
    error = old.error[0]
    biases = old.weights
    current = 0  # the row of `sums` that belongs to the context
    for index, value in enumerate(old.sums[: len(scoring.picks)].flat):
        sums[0, index] = value

    for unit in units:
        new_biases = new.weights if unit == net.hidden - 1 else biases  # the last unit's group has the output biases
        new_error = score_swap(net, scoring.blocks, old, new, unit, new_biases, sums[current], sums[1 - current])

        gather(context, places[unit], kept)
        decay_change = net.decay * (squared_norm(proposals[unit]) - squared_norm(kept))
        if new_error + decay_change <= error and new_error < math.inf:
            error = new_error
            biases = new_biases
            current = 1 - current
            scatter(proposals[unit], places[unit], context)
