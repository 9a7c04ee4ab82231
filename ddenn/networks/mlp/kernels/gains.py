"""The gains of the probes of subswarms that each own a hidden unit, and the pulls that `pso.centres` makes of them.

A vector lane holds one mirrored pair of particles, so that a row or an output can be left out where no particle can
change the error. Leaving it out changes no bit of the result. Gains are summed within each of the `strands`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import (
    aligned,
    at,
    convert,
    fill,
    fma,
    load,
    magnitude,
    maximum,
    minimum,
    padded,
    put,
    store,
    total,
    where,
)
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.kernels.probes import PAIR_LANES, Probes, Records
from ddenn.networks.mlp.kernels.strands import STRANDS, Subtotals
from ddenn.networks.mlp.layers import LINEAR, RELU, Net, activate

_SAFE_TO_SQUARE = 1e18  # in float32


class GainBuffers(NamedTuple):
    """Scratch space for one subswarm."""

    outgoing: np.ndarray  # (outputs, 2, pairs): its particles' output weights
    rest: np.ndarray  # (outputs, LANES): the output sums without its unit
    needed: np.ndarray  # (tiles, LANES): for each row of a block, a bit for each output of the tile
    listed_tiles: np.ndarray  # places in `needed`
    listed_outputs: np.ndarray  # the needed outputs of one of those
    own: np.ndarray  # its part of the context
    halves: np.ndarray  # (STRANDS, LANES): the terms of a pairwise sum
    gains: np.ndarray  # one for each pair


def buffers_for(net: Net, pairs: int, width: int) -> GainBuffers:
    """Allocates the scratch space for so many mirrored `pairs`, each of `width` weights."""
    lanes = padded(pairs, PAIR_LANES)
    tiles = len(net.output_rows) // TILE
    return GainBuffers(
        outgoing=aligned((net.outputs, 2, lanes), np.float32),
        rest=aligned((net.outputs, LANES), np.float32),
        needed=aligned((tiles, LANES), np.int32),
        listed_tiles=np.zeros(tiles * LANES + 1, np.int64),
        listed_outputs=np.zeros(TILE + 1, np.int64),
        own=aligned(width, np.float32),
        halves=aligned((STRANDS, LANES), np.float64),
        gains=aligned(lanes, np.float64),
    )


@inline
def _find_needed(
    net: Net,
    blocks: Blocks,
    records: Records,
    context: np.ndarray,
    probes: Probes,
    buffers: GainBuffers,
    unit: int,
    block: int,
) -> None:
    """Finds the outputs of a block whose loss a unit's probes may change. Fills `buffers.rest` and `buffers.needed`.

    With ReLU units and linear outputs, an output lies between those of the extreme shifts and weights, even after
    rounding. It is not needed if all those meet its target, or if the unit is off for every particle.
    """
    has_biases = unit == net.hidden - 1
    can_bound = net.activation == RELU and net.output_activation == LINEAR

    unit_sum = load(records.unit_sums, (unit * len(records.shifts) + block) * LANES, LANES)
    widest_shift = load(records.widest_shifts, block * LANES, LANES)
    unit_low, unit_high = maximum(0, unit_sum - widest_shift), maximum(0, unit_sum + widest_shift)
    leaving = 0 - activate(net.activation, unit_sum)

    for tile in range(len(buffers.needed)):
        needed = fill(0, np.int32, LANES)
        for output in range(tile * TILE, min((tile + 1) * TILE, net.outputs)):
            row = at(net.output_rows, output)
            place = (block * len(net.output_rows) + output) * LANES
            weight, bias = at(context, row + unit), at(context, row + net.hidden)
            rest = fma(leaving, weight, load(records.output_sums, place, LANES)) + bias
            store(buffers.rest, output * LANES, rest)

            with_output = needed | (1 << (output - tile * TILE))
            if not can_bound:
                needed = with_output
                continue

            # Interval arithmetic bounds the output over all particles.
            slot = output * (1 + has_biases)
            weight_low, weight_high = weight - at(probes.widest, slot), weight + at(probes.widest, slot)
            widest_bias = at(probes.widest, slot + 1) if has_biases else np.float32(0)
            low = minimum(fma(unit_low, weight_low, rest), fma(unit_high, weight_low, rest)) - widest_bias
            high = maximum(fma(unit_low, weight_high, rest), fma(unit_high, weight_high, rest)) + widest_bias

            slope, goal = load(blocks.slopes, place, LANES), load(blocks.goals, place, LANES)
            worst_miss = maximum(fma(low, slope, goal), fma(high, slope, goal))
            unchanged = (unit_high + widest_bias <= 0) & (magnitude(worst_miss) < _SAFE_TO_SQUARE)
            needed = where((worst_miss <= net.least_miss) | unchanged, needed, with_output)
        store(buffers.needed, tile * LANES, needed)


@inline
def _list_tiles(buffers: GainBuffers) -> int:
    """Lists the tiles that have a needed output, row after row, and counts them.

    Every tile is written, and only a needed one is kept, since no predictor could guess a branch here.
    """
    count = 0
    for row in range(LANES):
        for tile in range(len(buffers.needed)):
            put(buffers.listed_tiles, count, tile * LANES + row)
            count += at(buffers.needed, tile * LANES + row) != 0
    return count


@inline
def _list_outputs(buffers: GainBuffers, place: int) -> int:
    """Lists the needed outputs of the tile at this `place`, and counts them."""
    bits = at(buffers.needed, place)
    count = 0
    for bit in range(TILE):
        put(buffers.listed_outputs, count, place // LANES * TILE + bit)
        count += (bits >> bit) & 1
    return count


@inline
def _add_square(net: Net, sums: Any, slope: float, goal: float, squares: Any, usual: bool) -> Any:
    """Adds each particle's squared miss of one output to `squares`."""
    outputs = sums if usual or net.output_activation == LINEAR else activate(net.output_activation, sums)
    miss = maximum(net.least_miss, fma(outputs, slope, goal))
    return fma(miss, miss, squares)


@inline
def _add_gains(
    net: Net,
    blocks: Blocks,
    records: Records,
    probes: Probes,
    buffers: GainBuffers,
    subtotals: Subtotals,
    unit: int,
    block: int,
    usual: bool,
) -> None:
    """Adds each pair's gain on the rows of a block to the subtotals of their strands.

    The gain is the loss of the particle behind the centre, less that of the one ahead. The `usual` case is a ReLU
    unit with linear outputs, whose group has no output biases.
    """
    lanes = len(buffers.gains)
    kind = RELU if usual else net.activation
    for listed in range(_list_tiles(buffers)):
        place = at(buffers.listed_tiles, listed)
        outputs = _list_outputs(buffers, place)

        lane = place % LANES
        row = block * LANES + lane
        unit_sum = at(records.unit_sums, unit * len(records.shifts) * LANES + row)
        share = at(blocks.shares, row)
        start = at(subtotals.of_unit, unit) + at(subtotals.of_row, row)

        for pair in range(0, lanes, PAIR_LANES):
            shift = load(records.shifts, row * lanes + pair, PAIR_LANES)
            unit_ahead, unit_behind = activate(kind, unit_sum + shift), activate(kind, unit_sum - shift)

            loss_ahead = loss_behind = fill(0, np.float32, PAIR_LANES)
            for index in range(outputs):
                output = at(buffers.listed_outputs, index)
                rest = at(buffers.rest, output * LANES + lane)
                ahead = fma(unit_ahead, load(buffers.outgoing, 2 * output * lanes + pair, PAIR_LANES), rest)
                behind = fma(unit_behind, load(buffers.outgoing, (2 * output + 1) * lanes + pair, PAIR_LANES), rest)
                if not usual and unit == net.hidden - 1:
                    bias = load(probes.output_offsets, (2 * output + 1) * lanes + pair, PAIR_LANES)
                    ahead, behind = ahead + bias, behind - bias

                target = (block * len(net.output_rows) + output) * LANES + lane
                slope, goal = at(blocks.slopes, target), at(blocks.goals, target)
                loss_ahead = _add_square(net, ahead, slope, goal, loss_ahead, usual)
                loss_behind = _add_square(net, behind, slope, goal, loss_behind, usual)

            subtotal = load(subtotals.values, start + pair, PAIR_LANES)
            store(subtotals.values, start + pair, fma(loss_behind - loss_ahead, share, subtotal))


@inline
def _find_outgoing(net: Net, context: np.ndarray, probes: Probes, buffers: GainBuffers, unit: int) -> None:
    """Fills `buffers.outgoing` with the output weights of a unit's particles, ahead of its centre and behind."""
    lanes = len(buffers.gains)
    has_biases = unit == net.hidden - 1
    for output in range(net.outputs):
        slot = output * (1 + has_biases)  # in the last unit's group, each output weight is followed by its bias
        weight = at(context, at(net.output_rows, output) + unit)
        for pair in range(0, lanes, LANES):
            offset = load(probes.output_offsets, slot * lanes + pair, LANES)
            store(buffers.outgoing, 2 * output * lanes + pair, weight + offset)
            store(buffers.outgoing, (2 * output + 1) * lanes + pair, weight - offset)


@kernel
def sum_gains(
    net: Net,
    blocks: Blocks,
    records: Records,
    context: np.ndarray,
    probes: Probes,
    buffers: GainBuffers,
    subtotals: Subtotals,
) -> None:
    """Fills `subtotals` with the gains on a rank's rows, without weight decay."""
    _, _, strands, lanes = subtotals.values.shape
    for unit in range(subtotals.first_unit, subtotals.stop_unit):
        _find_outgoing(net, context, probes, buffers, unit)
        for index in range(0, strands * lanes, LANES):
            store(subtotals.values, at(subtotals.of_unit, unit) + index, fill(0, np.float32, LANES))

        for block in range(len(blocks.shares)):
            _find_needed(net, blocks, records, context, probes, buffers, unit, block)
            # The constant lets the compiler drop the tests from the usual case.
            if net.activation == RELU and net.output_activation == LINEAR and unit < net.hidden - 1:
                _add_gains(net, blocks, records, probes, buffers, subtotals, unit, block, True)
            else:
                _add_gains(net, blocks, records, probes, buffers, subtotals, unit, block, False)


@inline
def _add_strands(subtotals: Subtotals, buffers: GainBuffers, hosted: int) -> None:
    """Adds up a hosted unit's subtotals pairwise, into `buffers.gains`."""
    _, _, strands, lanes = subtotals.values.shape
    halves = buffers.halves
    for pair in range(0, lanes, LANES):
        for strand in range(STRANDS):
            subtotal = load(subtotals.values, at(subtotals.of_strand, strand) + hosted * strands * lanes + pair, LANES)
            store(halves, strand * LANES, convert(subtotal, np.float64))

        half = STRANDS * LANES // 2
        while half >= LANES:
            for start in range(0, half, LANES):
                store(halves, start, load(halves, start, LANES) + load(halves, half + start, LANES))
            half //= 2
        store(buffers.gains, pair, load(halves, 0, LANES))


@routine
def _pull(net: Net, buffers: GainBuffers, offsets: np.ndarray, pull: np.ndarray) -> None:
    """Fills `pull` with the sum of the `offsets`, weighted by their gains, which are first scaled to a norm of 1."""
    width = len(pull)

    # The gains still lack the weight decay. One that is not finite counts for nothing.
    squared_norm = 0.0
    for pair in range(len(offsets)):
        products = fill(0, np.float32, LANES)
        for index in range(0, width, LANES):
            products = fma(load(buffers.own, index, LANES), load(offsets, pair * width + index, LANES), products)
        gain = buffers.gains[pair] - 4 * net.decay * total(products)  # (w - d)² - (w + d)² = -4 w d
        buffers.gains[pair] = gain if abs(gain) < math.inf else 0.0
        squared_norm += buffers.gains[pair] ** 2

    if squared_norm:
        for pair in range(len(offsets)):
            buffers.gains[pair] /= math.sqrt(squared_norm)

    for index in range(0, width, LANES):
        result = fill(0, np.float32, LANES)
        for pair in range(len(offsets)):
            result = fma(load(offsets, pair * width + index, LANES), at(buffers.gains, pair), result)
        store(pull, index, result)


@kernel
def find_pulls(
    net: Net, subtotals: Subtotals, centres: np.ndarray, offsets: np.ndarray, buffers: GainBuffers, pulls: np.ndarray
) -> None:
    """Fills the `pulls` on a rank's `centres`, once it has their subtotals from all strands."""
    width = centres.shape[1]
    for hosted in range(len(pulls)):
        for index in range(0, width, LANES):
            store(buffers.own, index, load(centres, hosted * width + index, LANES))
        _add_strands(subtotals, buffers, hosted)
        _pull(net, buffers, offsets, pulls[hosted])
