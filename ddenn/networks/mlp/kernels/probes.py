"""The pulls on the centres of subswarms that each own a hidden unit, as `optimisers.pso.centres` defines them.

All subswarms have the same offsets. So what an offset adds to a unit's sum is computed once for each row, and a
particle then costs only its effect on the outputs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import aligned, at, convert, fill, fma, load, store, total
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.layers import (
    LINEAR,
    Net,
    Units,
    activate,
    add_input,
    enlist,
    five_of,
    hidden_layer,
    load_five,
    plus,
    squared_misses,
    units_for,
    weights_at,
)
from ddenn.networks.mlp.scorer import Memo, refresh


class ProbeBuffers(NamedTuple):
    units: Units
    shifts: np.ndarray  # (blocks, pairs, LANES): what each offset adds to a unit's sum
    sums: np.ndarray  # (blocks, hosted units, LANES): each unit's sum in the context
    own: np.ndarray  # a subswarm's part of the context
    outgoing: np.ndarray  # (particles, outputs): each particle's output weights
    biases: np.ndarray  # likewise, its change to the output biases
    subtotals: np.ndarray  # (pairs, LANES)
    gains: np.ndarray


def buffers_for(net: Net, blocks: int, pairs: int, hosted: int, width: int) -> ProbeBuffers:
    def room(*shape: int) -> np.ndarray:
        return aligned(shape, np.float32)

    return ProbeBuffers(
        units_for(max(pairs, hosted)),
        room(blocks, pairs, LANES),
        room(blocks, hosted, LANES),
        room(width),
        room(2 * pairs, len(net.output_rows)),
        room(2 * pairs, len(net.output_rows)),
        room(pairs, LANES),
        np.zeros(pairs),
    )


@routine
def _sums(
    net: Net, blocks: Blocks, weights: np.ndarray, first: int, stride: int, units: Units, out: np.ndarray
) -> None:
    """The sums of the units whose weights lie `stride` apart, from the `first` on."""
    count = out.shape[1]
    for unit in range(count):
        enlist(net, units, unit, weights, (first + unit) * stride)
    for block in range(len(blocks.shares)):
        hidden_layer(blocks, block, weights, units, count, LINEAR)
        for unit in range(count):
            store(out, (block * count + unit) * LANES, load(units.outputs, unit * LANES, LANES))


@routine
def _place_particles(net: Net, buffers: ProbeBuffers, offsets: np.ndarray, has_biases: bool) -> None:
    """In the last unit's group, each output weight is followed by that output's bias."""
    for pair in range(len(offsets)):
        for output in range(net.outputs):
            slot = net.inputs + 1 + output * (1 + has_biases)
            offset, bias = offsets[pair, slot], offsets[pair, slot + 1] if has_biases else 0
            buffers.outgoing[2 * pair, output] = buffers.own[slot] + offset
            buffers.outgoing[2 * pair + 1, output] = buffers.own[slot] - offset
            buffers.biases[2 * pair, output], buffers.biases[2 * pair + 1, output] = bias, -bias


@inline
def _particle_sums(rest: Any, hidden: Any, buffers: ProbeBuffers, first: int, has_biases: bool) -> Any:
    sums = add_input(rest, hidden, buffers.outgoing, (0, 1, 2, 3, 4), first)
    return plus(sums, five_of(buffers.biases, first)) if has_biases else sums


@routine
def _gains(net: Net, blocks: Blocks, memo: Memo, buffers: ProbeBuffers, unit: int, hosted: int) -> None:
    """By how much each pair's first particle has the lower error, without weight decay."""
    pairs, outputs, has_biases = len(buffers.gains), len(net.output_rows), unit == net.hidden - 1
    for pair in range(pairs):
        store(buffers.subtotals, pair * LANES, fill(0, np.float32, LANES))
    for block in range(len(blocks.shares)):
        shares = load(blocks.shares, block * LANES, LANES)
        own_sum = load(buffers.sums, (block * buffers.sums.shape[1] + hosted) * LANES, LANES)
        leaving = 0 - load(memo.hidden, (block * net.hidden + unit) * LANES, LANES)
        for output in range(0, outputs, TILE):
            rows, tile = five_of(net.output_rows, output), block * outputs + output
            rest = add_input(load_five(memo.sums, tile), leaving, memo.weights, rows, unit)
            rest = plus(rest, weights_at(memo.weights, rows, net.hidden))
            slopes, goals = load_five(blocks.slopes, tile), load_five(blocks.goals, tile)
            for pair in range(pairs):
                shift, first = load(buffers.shifts, (block * pairs + pair) * LANES, LANES), 2 * pair * outputs + output
                ahead = _particle_sums(rest, activate(net.activation, own_sum + shift), buffers, first, has_biases)
                gain = 0 - squared_misses(net, ahead, slopes, goals)
                hidden = activate(net.activation, own_sum - shift)
                behind = _particle_sums(rest, hidden, buffers, first + outputs, has_biases)
                gain = gain + squared_misses(net, behind, slopes, goals)
                store(buffers.subtotals, pair * LANES, fma(gain, shares, load(buffers.subtotals, pair * LANES, LANES)))
    for pair in range(pairs):
        buffers.gains[pair] = total(convert(load(buffers.subtotals, pair * LANES, LANES), np.float64))


@routine
def _pull(net: Net, buffers: ProbeBuffers, offsets: np.ndarray, pull: np.ndarray) -> None:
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
    blocks: Blocks,
    picks: np.ndarray,
    memo: Memo,
    buffers: ProbeBuffers,
    context: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    first: int,
    pulls: np.ndarray,
) -> None:
    """Fills `pulls` for the units from the `first` on, whose weights lie at `places`."""
    refresh(net, blocks, picks, memo, context)
    _sums(net, blocks, offsets, 0, offsets.shape[1], buffers.units, buffers.shifts)
    _sums(net, blocks, context, first, net.inputs + 1, buffers.units, buffers.sums)
    for hosted in range(len(pulls)):
        for slot in range(places.shape[1]):
            buffers.own[slot] = context[places[hosted, slot]]
        _place_particles(net, buffers, offsets, first + hosted == net.hidden - 1)
        _gains(net, blocks, memo, buffers, first + hosted, hosted)
        _pull(net, buffers, offsets, pulls[hosted])
