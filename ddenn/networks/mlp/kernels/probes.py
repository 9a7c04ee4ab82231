"""The offsets of the particles that probe around a centre, and what they and the context give on some rows.

All subswarms have the same offsets. So what an offset adds to a unit's sum, its shift, is computed once for each row,
and a particle then costs only its effect on the outputs.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import kernel
from ddenn.kernels.philox import draw
from ddenn.kernels.vectors import aligned, at, convert, fill, load, magnitude, maximum, padded, put, store
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.layers import (
    LINEAR,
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

PAIR_LANES = 2 * LANES  # the mirrored pairs that are scored at once


class Probes(NamedTuple):
    """An iteration's offsets, and room to work with them."""

    words: np.ndarray  # room for the random bits
    offsets: np.ndarray  # (pairs, width)
    output_offsets: np.ndarray  # (slots, pairs): the offsets past the incoming weights
    widest: np.ndarray  # the largest magnitude in each slot of `output_offsets`
    units: Units  # the context's hidden units
    pairs: Units  # each pair's offset, taken as a unit whose sum is its shift


class Records(NamedTuple):
    """The forward pass of the context, and the shifts of the offsets, on a rank's rows."""

    output_sums: np.ndarray  # (blocks, outputs padded to TILE, LANES), without the biases
    unit_sums: np.ndarray  # (hidden, blocks, LANES)
    shifts: np.ndarray  # (blocks, LANES, pairs): these alone have a vector lane for each pair
    widest_shifts: np.ndarray  # (blocks, LANES)


def probes_for(net: Net, pairs: int, width: int) -> Probes:
    """Allocates the offsets of so many mirrored `pairs`, each of `width` weights."""
    slots = 2 * net.outputs  # the last unit's group has a weight and a bias for each output
    return Probes(
        words=philox.word_buffer(pairs * width),
        offsets=aligned((pairs, width), np.float32),
        output_offsets=aligned((slots, padded(pairs, PAIR_LANES)), np.float32),
        widest=aligned(slots, np.float32),
        units=units_for(net.hidden),
        pairs=units_for(pairs),
    )


def records_for(net: Net, pairs: int, blocks: int) -> Records:
    """Allocates the records of at most so many `blocks`."""
    return Records(
        output_sums=aligned((blocks, len(net.output_rows), LANES), np.float32),
        unit_sums=aligned((net.hidden, blocks, LANES), np.float32),
        shifts=aligned((blocks, LANES, padded(pairs, PAIR_LANES)), np.float32),
        widest_shifts=aligned((blocks, LANES), np.float32),
    )


@kernel
def draw_offsets(
    net: Net, probes: Probes, reach: np.ndarray, radius: float, key: int, run: int, iteration: int
) -> None:
    """Fills `probes` with the offsets that `pair_offsets` draws, each times the `reach` of its weight."""
    pairs, width = probes.offsets.shape
    draw(probes.words, pairs * width, key, run, iteration, RESTART)
    for pair in range(pairs):
        for index in range(0, width, LANES):
            bits = convert(load(probes.words, pair * width + index, LANES) >> 16, np.int32)
            uniform = (convert(bits, np.float64) + 0.5) * 2.0**-15 - 1  # between -1 and 1
            offset = uniform * radius * load(reach, index, LANES)
            store(probes.offsets, pair * width + index, convert(offset, np.float32))

    for slot in range(len(probes.widest)):
        widest = np.float32(0)
        for pair in range(pairs):
            offset = at(probes.offsets, pair * width + net.inputs + 1 + slot)
            probes.output_offsets[slot, pair] = offset
            widest = max(widest, abs(offset))
        probes.widest[slot] = widest


@kernel
def record_blocks(net: Net, blocks: Blocks, context: np.ndarray, probes: Probes, records: Records) -> None:
    """Takes the rows through the context and through the offsets, and fills `records`."""
    pairs, width = probes.offsets.shape
    room, _, lanes = records.shifts.shape
    outputs = len(net.output_rows)
    hidden = probes.units.outputs

    for unit in range(net.hidden):
        enlist(net, probes.units, unit, context, unit * (net.inputs + 1))
    for pair in range(pairs):
        enlist(net, probes.pairs, pair, probes.offsets, pair * width)

    for block in range(len(blocks.shares)):
        hidden_layer(blocks, block, context, probes.units, net.hidden, LINEAR)
        for unit in range(net.hidden):
            unit_sum = load(hidden, unit * LANES, LANES)
            store(records.unit_sums, (unit * room + block) * LANES, unit_sum)
            store(hidden, unit * LANES, activate(net.activation, unit_sum))

        for output in range(0, outputs, TILE):
            rows = five_of(net.output_rows, output)
            sums = add_units(five_zeros(), hidden, 0, net.hidden, context, rows, 0)
            store_five(records.output_sums, block * outputs + output, sums)

        # The shifts come with a lane for each row, and are stored with a lane for each pair.
        hidden_layer(blocks, block, probes.offsets, probes.pairs, pairs, LINEAR)
        widest = fill(0, np.float32, LANES)
        for pair in range(pairs):
            widest = maximum(widest, magnitude(load(probes.pairs.outputs, pair * LANES, LANES)))
            for row in range(LANES):
                put(records.shifts, (block * LANES + row) * lanes + pair, at(probes.pairs.outputs, pair * LANES + row))
        store(records.widest_shifts, block * LANES, widest)
