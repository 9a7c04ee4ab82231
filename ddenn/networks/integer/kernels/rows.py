"""Takes rows through an integer network."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import at, convert, fill, load, maximum, minimum, prefetch, put, store, where
from ddenn.networks.integer.kernels.products import TILE, add_product, dot, list_pairs
from ddenn.networks.threshold.network import RELU_TOP

BLOCK = 64  # rows that pass one tile of weights while it is in the cache

# A row of `values` holds the inputs and then each layer's outputs, in whole tiles. A row of `sums` is laid out alike.
LAYER = np.dtype(
    [
        ("inputs_at", np.int64),  # in such a row
        ("units_at", np.int64),  # likewise
        ("pairs", np.int64),  # of inputs
        ("tiles", np.int64),  # of units
        ("weights_at", np.int64),  # in `Net.weights`
        ("tile_size", np.int64),  # there; a tile has a line for each pair, and then one of biases
        ("shift", np.int64),  # this and the rest are as in `LayerScales`
        ("radius", np.int64),
        ("stretch", np.int64),
        ("gain_shift", np.int64),
    ]
)


class Net(NamedTuple):
    layers: np.ndarray  # of LAYER; the last is the output layer
    weights: np.ndarray  # of the hidden layers, as int32 pairs
    output_weights: np.ndarray  # int16, with a row for each class
    output_biases: np.ndarray
    relu: bool
    margin: int
    blank: int  # the input that counts as zero


class Scratch(NamedTuple):
    """Room for a block of rows, and in one more row for a probe."""

    values: np.ndarray  # int16
    sums: np.ndarray  # int32
    entries: np.ndarray  # the lists of `products.py`
    ends: np.ndarray  # row r's list lies between `ends[r]` and `ends[r + 1]`
    contrast: np.ndarray  # int16; the output weights of a row's rival, less those of its label


@inline
def activate(net: Net, sums: Any, shift: int) -> Any:
    if net.relu:
        return minimum(maximum(sums >> shift, 0), RELU_TOP)
    return where(sums > 0, fill(1, np.int32, TILE), -1)


@inline
def _copy_inputs(x: np.ndarray, start: int, count: int, blank: int, values: np.ndarray, to: int) -> None:
    if count < TILE:
        for place in range(count):
            put(values, to + place, at(x, start + place) - blank)
        return

    for first in range(0, count, TILE):
        place = min(first, count - TILE)  # the last vector overlaps the one before
        store(values, to + place, convert(load(x, start + place, TILE), np.int16) - blank)


@kernel
def gather_inputs(x: np.ndarray, rows: np.ndarray, rolls: np.ndarray, blank: int, values: np.ndarray) -> None:
    """Begins each row of `values` with a row of `x`, rolled as by `np.roll`, less `blank`."""
    inputs, stride = x.shape[1], values.shape[1]
    for place in range(len(rows)):
        coming = at(rows, min(place + 4, len(rows) - 1))
        for line in range(0, inputs, 64):
            prefetch(x, coming * inputs + line)

        start, roll = at(rows, place) * inputs, at(rolls, place)
        _copy_inputs(x, start, inputs - roll, blank, values, place * stride + roll)
        _copy_inputs(x, start + inputs - roll, roll, blank, values, place * stride)


@routine
def forward(net: Net, scratch: Scratch, rows: int) -> None:
    """Finds the sums and outputs of all units, from the inputs of a block of rows."""
    stride, entries, ends = scratch.values.shape[1], scratch.entries, scratch.ends
    for depth in range(len(net.layers) - 1):
        layer = net.layers[depth]
        for row in range(rows):
            end = list_pairs(scratch.values, row * stride + layer.inputs_at, layer.pairs, entries, at(ends, row))
            put(ends, row + 1, end)

        units_at, shift = layer.units_at, layer.shift
        for tile in range(layer.tiles):
            weights = layer.weights_at + tile * layer.tile_size
            biases = load(net.weights, weights + layer.pairs * TILE, TILE)
            for row in range(rows):
                sums = add_product(biases, net.weights, weights, entries, at(ends, row), at(ends, row + 1))
                place = row * stride + units_at + tile * TILE
                store(scratch.sums, place, sums)
                store(scratch.values, place, convert(activate(net, sums, shift), np.int16))

    layer, (classes, width) = net.layers[-1], net.output_weights.shape
    for row in range(0, rows * stride, stride):
        for unit in range(classes):
            weighted = dot(scratch.values, row + layer.inputs_at, net.output_weights, unit * width, width)
            put(scratch.sums, row + layer.units_at + unit, weighted + at(net.output_biases, unit))


@inline
def largest_sum(net: Net, sums: np.ndarray, outputs: int, left_out: int) -> int:
    """Finds the first class but `left_out` with the largest of the sums that begin at `sums[outputs]`."""
    best = 1 if left_out == 0 else 0
    for unit in range(best + 1, len(net.output_biases)):
        if unit != left_out and at(sums, outputs + unit) > at(sums, outputs + best):
            best = unit
    return best


@kernel
def name_classes(
    net: Net, scratch: Scratch, x: np.ndarray, rows: np.ndarray, rolls: np.ndarray, named: np.ndarray
) -> None:
    """Finds for each row the first class with the largest sum."""
    stride, outputs_at = scratch.values.shape[1], net.layers[-1].units_at
    for first in range(0, len(rows), BLOCK):
        last = min(first + BLOCK, len(rows))
        gather_inputs(x, rows[first:last], rolls[first:last], net.blank, scratch.values)
        forward(net, scratch, last - first)

        for place in range(first, last):
            put(named, place, largest_sum(net, scratch.sums, (place - first) * stride + outputs_at, -1))
