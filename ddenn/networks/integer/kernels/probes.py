"""Scores each hard row again under the probes of every unit, as `PlainContext.gains` does."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, convert, fill, load, magnitude, maximum, minimum, put, store, where
from ddenn.networks.integer.kernels.products import TILE, add_product, dot, lane_mask, list_pairs
from ddenn.networks.integer.kernels.rows import BLOCK, Net, Scratch, activate, forward, gather_inputs
from ddenn.networks.integer.scales import LARGEST_GAIN


class Rivals(NamedTuple):
    """Room for the classes that one row's own class fails to lead by the margin."""

    classes: np.ndarray
    shortfalls: np.ndarray
    weights: np.ndarray  # int16; each rival's output weights, less those of the row's own class


@inline
def _find_rivals(net: Net, sums: np.ndarray, outputs: int, label: int, rivals: Rivals) -> int:
    """Fills `rivals` for the output sums that begin at `sums[outputs]`, and counts them."""
    classes, width = net.output_weights.shape
    count = 0
    for rival in range(classes):
        shortfall = at(sums, outputs + rival) - at(sums, outputs + label) + net.margin
        if rival == label or shortfall <= 0:
            continue

        put(rivals.classes, count, rival)
        put(rivals.shortfalls, count, shortfall)
        for unit in range(0, width, TILE):
            own = load(net.output_weights, label * width + unit, TILE)
            store(rivals.weights, count * width + unit, load(net.output_weights, rival * width + unit, TILE) - own)
        count += 1
    return count


@inline
def _gain(difference: int, gain_shift: int) -> int:
    size = min(abs(difference) >> gain_shift, LARGEST_GAIN)
    return size if difference > 0 else -size


@routine
def _probe_outputs(net: Net, rivals: Rivals, count: int, label: int, gains: np.ndarray, to: int) -> None:
    """A probe of a rival's output moves one shortfall, and a probe of the row's own moves them all."""
    layer = net.layers[-1]
    for unit in range(0, layer.tiles * TILE, TILE):
        store(gains, to + unit, fill(0, np.int16, TILE))

    total = 0
    for rival in range(count):
        shortfall = at(rivals.shortfalls, rival)
        difference = (shortfall + layer.radius) ** 2 - max(shortfall - layer.radius, 0) ** 2
        put(gains, to + at(rivals.classes, rival), _gain(-difference, layer.gain_shift))
        total += difference
    put(gains, to + label, _gain(total, layer.gain_shift))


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


@routine
def _probe_last_hidden(
    net: Net, scratch: Scratch, row: int, rivals: Rivals, count: int, gains: np.ndarray, to: int
) -> None:
    """These units feed the outputs alone, so the probes of a whole tile are scored at once."""
    layer, width = net.layers[-2], rivals.weights.shape[1]
    for unit in range(0, width, TILE):
        ahead, behind = _changes(net, scratch, layer, row + layer.units_at + unit)

        difference = fill(0, np.int64, TILE)
        for rival in range(count):
            shortfall = at(rivals.shortfalls, rival)
            weights = convert(load(rivals.weights, rival * width + unit, TILE), np.int32)
            difference = difference + _squared_hinge(behind * weights + shortfall)
            difference = difference - _squared_hinge(ahead * weights + shortfall)

        size = minimum(magnitude(difference) >> layer.gain_shift, LARGEST_GAIN)
        store(gains, to + unit, convert(where(difference > 0, size, 0 - size), np.int16))


@inline
def _loss_after(
    net: Net, scratch: Scratch, row: int, rivals: Rivals, count: int, depth: int, unit: int, change: int
) -> int:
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
            sums = add_product(load(scratch.sums, row + place, TILE), net.weights, weights, entries, 0, end)
            outputs = convert(activate(net, sums, layer.shift), np.int16)
            store(scratch.values, probe + place, outputs - load(scratch.values, row + place, TILE))

    changes, width, loss = probe + net.layers[-1].inputs_at, rivals.weights.shape[1], 0
    for rival in range(count):
        moved = dot(scratch.values, changes, rivals.weights, rival * width, width)
        loss += max(at(rivals.shortfalls, rival) + moved, 0) ** 2
    return loss


@routine
def _probe_earlier(
    net: Net, scratch: Scratch, row: int, rivals: Rivals, count: int, depth: int, gains: np.ndarray, to: int
) -> None:
    """Scores only the units whose two probes differ, which for threshold units are those near their threshold."""
    layer, changes = net.layers[depth], BLOCK * scratch.values.shape[1]
    for first in range(0, layer.tiles * TILE, TILE):
        ahead, behind = _changes(net, scratch, layer, row + layer.units_at + first)
        store(scratch.sums, changes, ahead)
        store(scratch.sums, changes + TILE, behind)
        store(gains, to + first, fill(0, np.int16, TILE))

        differing = lane_mask(ahead != behind)
        while differing:
            lane = trailing_zeros(differing)
            differing &= differing - 1

            difference = 0
            for side in range(2):
                change = at(scratch.sums, changes + side * TILE + lane)
                difference = _loss_after(net, scratch, row, rivals, count, depth, first + lane, change) - difference
            put(gains, to + first + lane, _gain(difference, layer.gain_shift))


@routine
def _write_record(
    net: Net, scratch: Scratch, row: int, rivals: Rivals, count: int, label: int, records: np.ndarray, record: int
) -> None:
    first_unit, outputs_at = net.layers[0].units_at, net.layers[-1].units_at
    for unit in range(first_unit, outputs_at, TILE):
        store(records, record + unit - first_unit, load(scratch.values, row + unit, TILE))

    gains = record + outputs_at - 2 * first_unit  # a layer's gains begin at this plus its `units_at`
    for depth in range(len(net.layers) - 2):
        _probe_earlier(net, scratch, row, rivals, count, depth, records, gains + net.layers[depth].units_at)
    _probe_last_hidden(net, scratch, row, rivals, count, records, gains + net.layers[-2].units_at)
    _probe_outputs(net, rivals, count, label, records, gains + outputs_at)


@kernel
def probe_rows(
    net: Net,
    scratch: Scratch,
    rivals: Rivals,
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
            row, label = (place - first) * stride, at(y, at(rows, place))
            count = _find_rivals(net, scratch.sums, row + net.layers[-1].units_at, label, rivals)
            if count:
                _write_record(net, scratch, row, rivals, count, label, records, hard * length)
                hard += 1
                put(records, hard * length - 1, first_place + place)
    return hard
