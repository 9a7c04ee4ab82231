"""The pulls on the centres of subswarms that each own a hidden unit, as `optimisers.pso.centres` defines them.

All subswarms have the same offsets. So what an offset adds to a unit's sum, its shift, is computed once for each row,
and a particle then costs only its effect on the outputs. A lane holds one mirrored pair of particles, so that a row
or an output can be left out where no particle can change the error. Leaving it out changes no bit of the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.philox import draw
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
    prefetch,
    put,
    store,
    total,
    where,
)
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.layers import (
    LINEAR,
    RELU,
    Net,
    Units,
    activate,
    add_units,
    enlist,
    five_of,
    five_zeros,
    hidden_layer,
    store_five,
    units_for,
)
from ddenn.streams import RESTART

PAIR_LANES = 2 * LANES
_SAFE_TO_SQUARE = 1e18


class Layout(NamedTuple):
    """Where things lie in the record of one block of rows. Each is a stretch of vectors with a lane for each row.

    The record begins with the context's output sums, without the biases. It is one array so that it is one message.
    """

    slopes: int
    goals: int
    shares: int
    widest_shifts: int
    unit_sums: int
    shifts: int  # these alone have a lane for each pair, one row after another
    length: int


class Probes(NamedTuple):
    """An iteration's offsets, and room to work with them."""

    words: np.ndarray
    offsets: np.ndarray  # (pairs, width)
    output_offsets: np.ndarray  # those past the incoming weights, with the axes swapped
    widest: np.ndarray  # of each row of those
    units: Units
    pairs: Units


class PullBuffers(NamedTuple):
    """Room for one subswarm."""

    own: np.ndarray  # its part of the context
    outgoing: np.ndarray  # (outputs, 2, pairs): its particles' output weights
    rest: np.ndarray  # (TILE, LANES): the output sums without its unit
    needed: np.ndarray  # for each row of a block, a bit for each output of a tile
    listed: np.ndarray  # rows, and then outputs
    subtotals: np.ndarray  # (LANES, pairs)
    halves: np.ndarray
    gains: np.ndarray


def layout_for(net: Net, pairs: int) -> Layout:
    outputs = len(net.output_rows)
    vectors = outputs, outputs, outputs, 1, 1, net.hidden, padded(pairs, PAIR_LANES)
    return Layout._make((LANES * np.cumsum(vectors)).tolist())


def probes_for(net: Net, pairs: int, width: int) -> Probes:
    return Probes(
        philox.word_buffer(pairs * width),
        aligned((pairs, width), np.float32),
        aligned((2 * net.outputs, padded(pairs, PAIR_LANES)), np.float32),
        aligned(2 * net.outputs, np.float32),
        units_for(net.hidden),
        units_for(pairs),
    )


def buffers_for(net: Net, pairs: int, width: int) -> PullBuffers:
    lanes = padded(pairs, PAIR_LANES)
    return PullBuffers(
        aligned(width, np.float32),
        aligned((net.outputs, 2, lanes), np.float32),
        aligned((TILE, LANES), np.float32),
        aligned(LANES, np.int32),
        np.zeros(LANES + TILE + 1, np.int64),
        aligned((LANES, lanes), np.float32),
        aligned((LANES, LANES), np.float64),
        aligned(lanes, np.float64),
    )


@kernel
def draw_offsets(
    net: Net, probes: Probes, reach: np.ndarray, radius: float, key: int, run: int, iteration: int
) -> None:
    """`pair_offsets`, each times the `reach` of its weight."""
    pairs, width = probes.offsets.shape
    draw(probes.words, pairs * width, key, run, iteration, RESTART)
    for pair in range(pairs):
        for index in range(0, width, LANES):
            bits = convert(load(probes.words, pair * width + index, LANES) >> 16, np.int32)
            offset = ((convert(bits, np.float64) + 0.5) * 2.0**-15 - 1) * radius * load(reach, index, LANES)
            store(probes.offsets, pair * width + index, convert(offset, np.float32))
    for slot in range(len(probes.widest)):
        widest = np.float32(0)
        for pair in range(pairs):
            offset = at(probes.offsets, pair * width + net.inputs + 1 + slot)
            probes.output_offsets[slot, pair], widest = offset, max(widest, abs(offset))
        probes.widest[slot] = widest


@kernel
def record_blocks(
    net: Net, blocks: Blocks, first: int, context: np.ndarray, probes: Probes, layout: Layout, records: np.ndarray
) -> None:
    """Fills `records` for the blocks from the `first` on."""
    (pairs, width), outputs, hidden = probes.offsets.shape, len(net.output_rows), probes.units.outputs
    lanes = probes.output_offsets.shape[1]
    for unit in range(net.hidden):
        enlist(net, probes.units, unit, context, unit * (net.inputs + 1))
    for pair in range(pairs):
        enlist(net, probes.pairs, pair, probes.offsets, pair * width)
    for place in range(len(records)):
        block, record = first + place, records[place]
        hidden_layer(blocks, block, context, probes.units, net.hidden, LINEAR)
        for start in range(0, net.hidden * LANES, LANES):
            store(record, layout.unit_sums + start, load(hidden, start, LANES))
            store(hidden, start, activate(net.activation, load(hidden, start, LANES)))
        for output in range(0, outputs, TILE):
            rows = five_of(net.output_rows, output)
            store_five(record, output, add_units(five_zeros(), hidden, 0, net.hidden, context, rows, 0))
        for start in range(0, outputs * LANES, LANES):
            store(record, layout.slopes + start, load(blocks.slopes, block * outputs * LANES + start, LANES))
            store(record, layout.goals + start, load(blocks.goals, block * outputs * LANES + start, LANES))
        store(record, layout.shares, load(blocks.shares, block * LANES, LANES))
        hidden_layer(blocks, block, probes.offsets, probes.pairs, pairs, LINEAR)
        widest = fill(0, np.float32, LANES)
        for pair in range(pairs):
            widest = maximum(widest, magnitude(load(probes.pairs.outputs, pair * LANES, LANES)))
            for row in range(LANES):
                put(record, layout.shifts + row * lanes + pair, at(probes.pairs.outputs, pair * LANES + row))
        store(record, layout.widest_shifts, widest)


@inline
def _list_bits(bits: int, count: int, listed: np.ndarray, start: int) -> int:
    """Lists the set bits from `start` on, and gives where the list ends. No branch predictor could guess them."""
    for bit in range(count):
        put(listed, start, bit)
        start += (bits >> bit) & 1
    return start


@inline
def _find_needed(
    net: Net,
    layout: Layout,
    record: np.ndarray,
    context: np.ndarray,
    probes: Probes,
    buffers: PullBuffers,
    unit: int,
    tile: int,
) -> None:
    """Fills `buffers.rest` and `buffers.needed` for the outputs from `tile` on.

    With ReLU units and linear outputs, an output lies between those of the extreme shifts and weights, even after
    rounding. It is not needed if all those meet its target, or if the unit is off for every particle.
    """
    has_biases, bounded = unit == net.hidden - 1, net.activation == RELU and net.output_activation == LINEAR
    unit_sum, widest = load(record, layout.unit_sums + unit * LANES, LANES), load(record, layout.widest_shifts, LANES)
    least, most = maximum(0, unit_sum - widest), maximum(0, unit_sum + widest)
    leaving, needed = 0 - activate(net.activation, unit_sum), fill(0, np.int32, LANES)
    for output in range(tile, min(tile + TILE, net.outputs)):
        row, slot = at(net.output_rows, output), output * (1 + has_biases)
        weight, bias = at(context, row + unit), at(context, row + net.hidden)
        rest = fma(leaving, weight, load(record, output * LANES, LANES)) + bias
        store(buffers.rest, (output - tile) * LANES, rest)
        with_output = needed | (1 << (output - tile))
        if not bounded:
            needed = with_output
            continue
        lowest, highest = weight - at(probes.widest, slot), weight + at(probes.widest, slot)
        of_bias = at(probes.widest, slot + 1) if has_biases else np.float32(0)
        low = minimum(fma(least, lowest, rest), fma(most, lowest, rest)) - of_bias
        high = maximum(fma(least, highest, rest), fma(most, highest, rest)) + of_bias
        slope = load(record, layout.slopes + output * LANES, LANES)
        goal = load(record, layout.goals + output * LANES, LANES)
        worst = maximum(fma(low, slope, goal), fma(high, slope, goal))
        unchanged = (most + of_bias <= 0) & (magnitude(worst) < _SAFE_TO_SQUARE)
        needed = where((worst <= net.least_miss) | unchanged, needed, with_output)
    store(buffers.needed, 0, needed)


@inline
def _add_square(net: Net, sums: Any, slope: float, goal: float, squares: Any, usual: bool) -> Any:
    outputs = sums if usual or net.output_activation == LINEAR else activate(net.output_activation, sums)
    miss = maximum(net.least_miss, fma(outputs, slope, goal))
    return fma(miss, miss, squares)


@inline
def _add_gains(
    net: Net,
    layout: Layout,
    record: np.ndarray,
    probes: Probes,
    buffers: PullBuffers,
    unit: int,
    tile: int,
    usual: bool,
) -> None:
    """Adds to each row's subtotals by how much each pair's first particle has the lower error on a tile of outputs."""
    lanes, listed, kind, rows = len(buffers.gains), buffers.listed, RELU if usual else net.activation, 0
    for row in range(LANES):
        put(listed, rows, row)
        rows += at(buffers.needed, row) != 0
    for place in range(rows):
        row = at(listed, place)
        stop = _list_bits(at(buffers.needed, row), TILE, listed, LANES)
        unit_sum, share = at(record, layout.unit_sums + unit * LANES + row), at(record, layout.shares + row)
        for pair in range(0, lanes, PAIR_LANES):
            shift = load(record, layout.shifts + row * lanes + pair, PAIR_LANES)
            first, second = activate(kind, unit_sum + shift), activate(kind, unit_sum - shift)
            first_squares = second_squares = fill(0, np.float32, PAIR_LANES)
            for index in range(LANES, stop):
                output, rest = tile + at(listed, index), at(buffers.rest, at(listed, index) * LANES + row)
                ahead = fma(first, load(buffers.outgoing, 2 * output * lanes + pair, PAIR_LANES), rest)
                behind = fma(second, load(buffers.outgoing, (2 * output + 1) * lanes + pair, PAIR_LANES), rest)
                if not usual and unit == net.hidden - 1:
                    bias = load(probes.output_offsets, (2 * output + 1) * lanes + pair, PAIR_LANES)
                    ahead, behind = ahead + bias, behind - bias
                slope = at(record, layout.slopes + output * LANES + row)
                goal = at(record, layout.goals + output * LANES + row)
                first_squares = _add_square(net, ahead, slope, goal, first_squares, usual)
                second_squares = _add_square(net, behind, slope, goal, second_squares, usual)
            subtotal = load(buffers.subtotals, row * lanes + pair, PAIR_LANES)
            store(buffers.subtotals, row * lanes + pair, fma(second_squares - first_squares, share, subtotal))


@routine
def _gains(
    net: Net, layout: Layout, records: np.ndarray, context: np.ndarray, probes: Probes, buffers: PullBuffers, unit: int
) -> None:
    """By how much each pair's first particle has the lower error, without weight decay."""
    lanes, has_biases = len(buffers.gains), unit == net.hidden - 1
    for pair in range(0, lanes, LANES):
        for output in range(net.outputs):
            slot = output * (1 + has_biases)  # in the last unit's group, each output weight is followed by its bias
            weight = buffers.own[net.inputs + 1 + slot]
            offset = load(probes.output_offsets, slot * lanes + pair, LANES)
            store(buffers.outgoing, 2 * output * lanes + pair, weight + offset)
            store(buffers.outgoing, (2 * output + 1) * lanes + pair, weight - offset)
        for row in range(LANES):
            store(buffers.subtotals, row * lanes + pair, fill(0, np.float32, LANES))
    for block in range(len(records)):
        prefetch(records, min(block + 2, len(records) - 1) * layout.length + layout.unit_sums + unit * LANES)
        for tile in range(0, net.outputs, TILE):
            _find_needed(net, layout, records[block], context, probes, buffers, unit, tile)
            # The constant lets the compiler drop the tests from the usual case.
            if net.activation == RELU and net.output_activation == LINEAR and not has_biases:
                _add_gains(net, layout, records[block], probes, buffers, unit, tile, True)
            else:
                _add_gains(net, layout, records[block], probes, buffers, unit, tile, False)
    for pair in range(0, lanes, LANES):
        halves, half = buffers.halves, LANES * LANES // 2
        for row in range(LANES):
            store(halves, row * LANES, convert(load(buffers.subtotals, row * lanes + pair, LANES), np.float64))
        while half >= LANES:  # in the order of `total`
            for start in range(0, half, LANES):
                store(halves, start, load(halves, start, LANES) + load(halves, half + start, LANES))
            half //= 2
        store(buffers.gains, pair, load(halves, 0, LANES))


@routine
def _pull(net: Net, buffers: PullBuffers, offsets: np.ndarray, pull: np.ndarray) -> None:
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
    net: Net,
    layout: Layout,
    records: np.ndarray,
    context: np.ndarray,
    probes: Probes,
    buffers: PullBuffers,
    places: np.ndarray,
    first: int,
    pulls: np.ndarray,
) -> None:
    """Fills `pulls` for the units from the `first` on, whose weights lie at `places`."""
    for hosted in range(len(pulls)):
        for slot in range(places.shape[1]):
            buffers.own[slot] = context[places[hosted, slot]]
        _gains(net, layout, records, context, probes, buffers, first + hosted)
        _pull(net, buffers, probes.offsets, pulls[hosted])
