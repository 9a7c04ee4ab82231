"""Scores each hard row again under the probes of every unit, as `PlainContext.gains` does."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, convert, fill, load, magnitude, maximum, minimum, put, store, where
from ddenn.networks.integer.kernels.products import TILE, add_product, dot, lane_mask, list_pairs
from ddenn.networks.integer.kernels.rows import BLOCK, Net, Scratch, activate, forward, gather_inputs, largest_sum
from ddenn.networks.integer.scales import LARGEST_GAIN


class _Row(NamedTuple):
    start: int  # in the arrays of `Scratch`
    label: int
    rival: int
    shortfall: int  # how far the label's output is from leading the rival's by the margin


@inline
def _gain(difference: int, gain_shift: int) -> int:
    size = min(abs(difference) >> gain_shift, LARGEST_GAIN)
    return size if difference > 0 else -size


@inline
def _probe_outputs(net: Net, row: _Row, gains: np.ndarray, to: int) -> None:
    """Only the probes of the label's output and of the rival's change the loss, and they do so in opposite ways."""
    layer = net.layers[-1]
    for unit in range(0, layer.tiles * TILE, TILE):
        store(gains, to + unit, fill(0, np.int16, TILE))

    difference = (row.shortfall + layer.radius) ** 2 - max(row.shortfall - layer.radius, 0) ** 2
    put(gains, to + row.label, _gain(difference, layer.gain_shift))
    put(gains, to + row.rival, _gain(-difference, layer.gain_shift))


@inline
def _changes(net: Net, scratch: Scratch, layer: Any, place: int) -> Any:
    """Finds how a tile's outputs change under each of their two probes."""
    sums, now = load(scratch.sums, place, TILE), convert(load(scratch.values, place, TILE), np.int32)
    ahead = activate(net, sums + layer.radius, layer.shift) * layer.stretch - now
    behind = activate(net, sums - layer.radius, layer.shift) * layer.stretch - now
    return ahead, behind


@inline
def _squared_hinge(shortfalls: Any) -> Any:
    wide = convert(maximum(shortfalls, 0), np.int64)
    return wide * wide


@inline
def _probe_last_hidden(net: Net, scratch: Scratch, row: _Row, gains: np.ndarray, to: int) -> None:
    """These units feed the outputs alone, so the probes of a whole tile are scored at once."""
    layer = net.layers[-2]
    for unit in range(0, len(scratch.contrast), TILE):
        ahead, behind = _changes(net, scratch, layer, row.start + layer.units_at + unit)
        weights = convert(load(scratch.contrast, unit, TILE), np.int32)
        difference = _squared_hinge(behind * weights + row.shortfall) - _squared_hinge(ahead * weights + row.shortfall)

        size = minimum(magnitude(difference) >> layer.gain_shift, LARGEST_GAIN)
        store(gains, to + unit, convert(where(difference > 0, size, 0 - size), np.int16))


@inline
def _loss_after(net: Net, scratch: Scratch, row: _Row, depth: int, unit: int, change: int) -> int:
    """Finds the row's loss if one unit's output changes. Each later layer passes on only its own changes."""
    probe, entries = BLOCK * scratch.values.shape[1], scratch.entries
    put(entries, 0, unit // 2 * TILE)
    put(entries, 1, change << 16 if unit % 2 else change & 0xFFFF)
    end = 2

    for later in range(depth + 1, len(net.layers) - 1):
        layer = net.layers[later]
        if later > depth + 1:
            end = list_pairs(scratch.values, probe + layer.inputs_at, layer.pairs, entries, 0)

        for tile in range(layer.tiles):
            place, weights = layer.units_at + tile * TILE, layer.weights_at + tile * layer.tile_size
            sums = add_product(load(scratch.sums, row.start + place, TILE), net.weights, weights, entries, 0, end)
            outputs = convert(activate(net, sums, layer.shift), np.int16)
            store(scratch.values, probe + place, outputs - load(scratch.values, row.start + place, TILE))

    moved = dot(scratch.values, probe + net.layers[-1].inputs_at, scratch.contrast, 0, len(scratch.contrast))
    return max(row.shortfall + moved, 0) ** 2


@inline
def _probe_earlier(net: Net, scratch: Scratch, row: _Row, depth: int, gains: np.ndarray, to: int) -> None:
    """Scores only the units whose two probes differ, which for threshold units are those near their threshold."""
    layer, changes = net.layers[depth], BLOCK * scratch.values.shape[1]
    for first in range(0, layer.tiles * TILE, TILE):
        ahead, behind = _changes(net, scratch, layer, row.start + layer.units_at + first)
        store(scratch.sums, changes, ahead)
        store(scratch.sums, changes + TILE, behind)
        store(gains, to + first, fill(0, np.int16, TILE))

        differing = lane_mask(ahead != behind)
        while differing:
            lane = trailing_zeros(differing)
            differing &= differing - 1

            difference = 0
            for side in range(2):  # this ends as the loss behind less the loss ahead
                change = at(scratch.sums, changes + side * TILE + lane)
                difference = _loss_after(net, scratch, row, depth, first + lane, change) - difference
            put(gains, to + first + lane, _gain(difference, layer.gain_shift))


@routine
def _write_record(net: Net, scratch: Scratch, row: _Row, records: np.ndarray, record: int) -> None:
    width = len(scratch.contrast)
    for unit in range(0, width, TILE):
        to_rival = load(net.output_weights, row.rival * width + unit, TILE)
        store(scratch.contrast, unit, to_rival - load(net.output_weights, row.label * width + unit, TILE))

    first_unit, outputs_at = net.layers[0].units_at, net.layers[-1].units_at
    for unit in range(first_unit, outputs_at, TILE):
        store(records, record + unit - first_unit, load(scratch.values, row.start + unit, TILE))

    gains = record + outputs_at - 2 * first_unit  # a layer's gains begin at this plus its `units_at`
    for depth in range(len(net.layers) - 2):
        _probe_earlier(net, scratch, row, depth, records, gains + net.layers[depth].units_at)
    _probe_last_hidden(net, scratch, row, records, gains + net.layers[-2].units_at)
    _probe_outputs(net, row, records, gains + outputs_at)


@kernel
def probe_rows(
    net: Net,
    scratch: Scratch,
    x: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    rolls: np.ndarray,
    first_place: int,
    records: np.ndarray,
) -> int:
    """Scores the `rows`, writes a record for each that is hard, and counts those.

    A record has the outputs of the hidden units and then the gains of all units, in whole tiles. Its last number is
    the row's place in its batch, of which `rows` is the part from `first_place` on.
    """
    stride, length, hard = scratch.values.shape[1], records.shape[1], 0
    for first in range(0, len(rows), BLOCK):
        last = min(first + BLOCK, len(rows))
        gather_inputs(x, rows[first:last], rolls[first:last], net.blank, scratch.values)
        forward(net, scratch, last - first)

        for place in range(first, last):
            start, label = (place - first) * stride, at(y, at(rows, place))
            outputs = start + net.layers[-1].units_at
            rival = largest_sum(net, scratch.sums, outputs, label)
            shortfall = net.margin - at(scratch.sums, outputs + label) + at(scratch.sums, outputs + rival)

            if shortfall > 0:
                _write_record(net, scratch, _Row(start, label, rival, shortfall), records, hard * length)
                hard += 1
                put(records, hard * length - 1, first_place + place)
    return hard
