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

_SAFE_TO_SQUARE = 1e18


class GainBuffers(NamedTuple):
    """Room for one subswarm."""

    outgoing: np.ndarray  # (outputs, 2, pairs): its particles' output weights
    rest: np.ndarray  # (outputs, LANES): the output sums without its unit
    needed: np.ndarray  # (tiles, LANES): for each row of a block, a bit for each output of the tile
    listed_tiles: np.ndarray  # places in `needed`
    listed_outputs: np.ndarray
    own: np.ndarray  # its part of the context
    halves: np.ndarray
    gains: np.ndarray


def buffers_for(net: Net, pairs: int, width: int) -> GainBuffers:
    lanes, tiles = padded(pairs, PAIR_LANES), len(net.output_rows) // TILE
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
    """Fills `buffers.rest` and `buffers.needed`.

    With ReLU units and linear outputs, an output lies between those of the extreme shifts and weights, even after
    rounding. It is not needed if all those meet its target, or if the unit is off for every particle.
    """
    has_biases, bounded = unit == net.hidden - 1, net.activation == RELU and net.output_activation == LINEAR
    unit_sum = load(records.unit_sums, (unit * len(records.shifts) + block) * LANES, LANES)
    widest = load(records.widest_shifts, block * LANES, LANES)
    least, most = maximum(0, unit_sum - widest), maximum(0, unit_sum + widest)
    leaving = 0 - activate(net.activation, unit_sum)

    for tile in range(len(buffers.needed)):
        needed = fill(0, np.int32, LANES)
        for output in range(tile * TILE, min((tile + 1) * TILE, net.outputs)):
            row, slot = at(net.output_rows, output), output * (1 + has_biases)
            place = (block * len(net.output_rows) + output) * LANES
            weight, bias = at(context, row + unit), at(context, row + net.hidden)
            rest = fma(leaving, weight, load(records.output_sums, place, LANES)) + bias
            store(buffers.rest, output * LANES, rest)

            with_output = needed | (1 << (output - tile * TILE))
            if not bounded:
                needed = with_output
                continue

            lowest, highest = weight - at(probes.widest, slot), weight + at(probes.widest, slot)
            of_bias = at(probes.widest, slot + 1) if has_biases else np.float32(0)
            low = minimum(fma(least, lowest, rest), fma(most, lowest, rest)) - of_bias
            high = maximum(fma(least, highest, rest), fma(most, highest, rest)) + of_bias

            slope, goal = load(blocks.slopes, place, LANES), load(blocks.goals, place, LANES)
            worst = maximum(fma(low, slope, goal), fma(high, slope, goal))
            unchanged = (most + of_bias <= 0) & (magnitude(worst) < _SAFE_TO_SQUARE)
            needed = where((worst <= net.least_miss) | unchanged, needed, with_output)
        store(buffers.needed, tile * LANES, needed)


@inline
def _list_tiles(buffers: GainBuffers) -> int:
    """Lists the tiles that have a needed output, row after row, and counts them. No branch predictor could guess."""
    count = 0
    for row in range(LANES):
        for tile in range(len(buffers.needed)):
            put(buffers.listed_tiles, count, tile * LANES + row)
            count += at(buffers.needed, tile * LANES + row) != 0
    return count


@inline
def _list_outputs(buffers: GainBuffers, place: int) -> int:
    """Lists the needed outputs of the tile at this `place`, and counts them."""
    count, bits = 0, at(buffers.needed, place)
    for bit in range(TILE):
        put(buffers.listed_outputs, count, place // LANES * TILE + bit)
        count += (bits >> bit) & 1
    return count


@inline
def _add_square(net: Net, sums: Any, slope: float, goal: float, squares: Any, usual: bool) -> Any:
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
    """Adds to the subtotal of each row's strand by how much each pair's first particle has the lower error."""
    lanes, kind = len(buffers.gains), RELU if usual else net.activation
    for listed in range(_list_tiles(buffers)):
        place = at(buffers.listed_tiles, listed)
        outputs, lane = _list_outputs(buffers, place), place % LANES
        row = block * LANES + lane
        unit_sum, share = at(records.unit_sums, unit * len(records.shifts) * LANES + row), at(blocks.shares, row)
        start = at(subtotals.of_unit, unit) + at(subtotals.of_row, row)

        for pair in range(0, lanes, PAIR_LANES):
            shift = load(records.shifts, row * lanes + pair, PAIR_LANES)
            first, second = activate(kind, unit_sum + shift), activate(kind, unit_sum - shift)
            first_squares = second_squares = fill(0, np.float32, PAIR_LANES)
            for index in range(outputs):
                output = at(buffers.listed_outputs, index)
                rest = at(buffers.rest, output * LANES + lane)
                ahead = fma(first, load(buffers.outgoing, 2 * output * lanes + pair, PAIR_LANES), rest)
                behind = fma(second, load(buffers.outgoing, (2 * output + 1) * lanes + pair, PAIR_LANES), rest)
                if not usual and unit == net.hidden - 1:
                    bias = load(probes.output_offsets, (2 * output + 1) * lanes + pair, PAIR_LANES)
                    ahead, behind = ahead + bias, behind - bias

                target = (block * len(net.output_rows) + output) * LANES + lane
                slope, goal = at(blocks.slopes, target), at(blocks.goals, target)
                first_squares = _add_square(net, ahead, slope, goal, first_squares, usual)
                second_squares = _add_square(net, behind, slope, goal, second_squares, usual)

            subtotal = load(subtotals.values, start + pair, PAIR_LANES)
            store(subtotals.values, start + pair, fma(second_squares - first_squares, share, subtotal))


@inline
def _find_outgoing(net: Net, context: np.ndarray, probes: Probes, buffers: GainBuffers, unit: int) -> None:
    lanes, has_biases = len(buffers.gains), unit == net.hidden - 1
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
    width, squares = len(pull), 0.0
    for pair in range(len(offsets)):
        products = fill(0, np.float32, LANES)
        for index in range(0, width, LANES):
            products = fma(load(buffers.own, index, LANES), load(offsets, pair * width + index, LANES), products)
        gain = buffers.gains[pair] - 4 * net.decay * total(products)  # (w - d)² - (w + d)² = -4 w d
        buffers.gains[pair] = gain if abs(gain) < math.inf else 0.0
        squares += buffers.gains[pair] ** 2

    for pair in range(len(offsets) if squares else 0):
        buffers.gains[pair] /= math.sqrt(squares)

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
