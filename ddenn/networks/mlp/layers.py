"""The layers of an MLP on one block of rows, five units at a time, with their sums in registers.

Five units are a tile. A tile's vectors are a tuple, written out in full, since an array of them would lie in memory.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core.registry import cpu_target

from ddenn.kernels.compile import inline, routine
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
    round_even,
    store,
    total,
    view,
)
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.network import MLP

_KINDS = ("linear", "relu", "elliott", "sigmoid", "tanh")
LINEAR, RELU, _ELLIOTT, _SIGMOID, _TANH = range(5)

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_LOG2_E = math.log2(math.e)
# The Taylor coefficients of 2**x, the highest power first.
_POWER_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(6, -1, -1))


class Net(NamedTuple):
    """A network with one hidden layer, and its loss, in the form that kernels read."""

    inputs: int
    hidden: int
    outputs: int
    activation: int
    output_activation: int
    least_miss: float  # 0 for the hinge loss, under which passing a target costs nothing
    decay: float  # the weight decay
    shift: np.ndarray  # the inputs of a row that rises in no column, then 1 for the bias, then zeros
    output_rows: np.ndarray  # where each output's weights start; the last is repeated to fill a tile


class Units(NamedTuple):
    """Hidden units to compute. They may come from several weight vectors that lie in one array."""

    rows: np.ndarray  # where each one's weights start
    biases: np.ndarray  # with the shift folded in
    outputs: np.ndarray  # (units, LANES), for the block in hand


def net_for(network: MLP, least: np.ndarray, hinge: bool, decay: float) -> Net:
    """Describes a network to the kernels, for rows that are stored as their rise above each column's `least`."""
    inputs, hidden, outputs = network.widths

    shift = aligned(padded(inputs + 1, LANES), np.float32)
    shift[:inputs] = least * np.array(network.scale) + network.offset
    shift[inputs] = 1

    tiled_outputs = np.minimum(np.arange(padded(outputs, TILE)), outputs - 1)
    return Net(
        inputs=inputs,
        hidden=hidden,
        outputs=outputs,
        activation=_KINDS.index(network.activation),
        output_activation=_KINDS.index(network.output_activation),
        least_miss=0.0 if hinge else -math.inf,
        decay=float(decay),
        shift=shift,
        output_rows=(inputs + 1) * hidden + tiled_outputs * (hidden + 1),
    )


def units_for(count: int) -> Units:
    """Allocates room for `count` units, in whole tiles."""
    room = padded(count, TILE)
    return Units(np.zeros(room, np.int64), np.zeros(room, np.float32), aligned((room, LANES), np.float32))


@routine
def enlist(net: Net, units: Units, slot: int, weights: np.ndarray, row: int) -> None:
    """Puts in `slot` the unit whose weights start at `row`, and folds the inputs' shift into its bias."""
    products = fill(0, np.float32, LANES)
    for index in range(0, len(net.shift), LANES):
        products = fma(load(weights, row + index, LANES), load(net.shift, index, LANES), products)

    units.rows[slot] = row
    units.biases[slot] = total(products)


@inline
def _power_of_two(exponent: Any) -> Any:
    """Gives 2**exponent: a polynomial in the fraction, with the whole part added to the float's exponent bits."""
    exponent = minimum(maximum(exponent, -40), 40)  # past this a sigmoid is 0 or 1, and its square no denormal
    whole = round_even(exponent)
    fraction = exponent - whole

    result = fma(fraction, _POWER_SERIES[0], _POWER_SERIES[1])  # Horner's rule
    for coefficient in _POWER_SERIES[2:]:
        result = fma(result, fraction, coefficient)

    bits = view(result, np.int32) + (convert(whole, np.int32) << 23)
    return view(bits, np.float32)


@inline
def _squash(kind: int, net: Any) -> Any:
    """Applies a bounded activation to a vector of net inputs."""
    if kind == _ELLIOTT:
        return net / (1 + magnitude(net))

    stretch = np.float32(1 + (kind == _TANH))  # tanh(x) = 2 sigmoid(2x) - 1
    exponential = _power_of_two(net * (stretch * np.float32(-_LOG2_E)))
    return stretch / (1 + exponential) - (stretch - np.float32(1))


@inline
def five_of(array: np.ndarray, first: int) -> Any:
    """Gives the elements `first` to `first + 4` of an array."""
    return at(array, first), at(array, first + 1), at(array, first + 2), at(array, first + 3), at(array, first + 4)


@inline
def load_five(array: np.ndarray, first: int) -> Any:
    """Gives the vectors `first` to `first + 4` of an array."""
    start = first * LANES
    return (
        load(array, start, LANES),
        load(array, start + LANES, LANES),
        load(array, start + 2 * LANES, LANES),
        load(array, start + 3 * LANES, LANES),
        load(array, start + 4 * LANES, LANES),
    )


@inline
def store_five(array: np.ndarray, first: int, vectors: Any) -> None:
    for index in range(TILE):
        store(array, (first + index) * LANES, vectors[index])


@inline
def five_zeros() -> Any:
    zero = fill(0, np.float32, LANES)
    return zero, zero, zero, zero, zero


@inline
def plus(sums: Any, terms: Any) -> Any:
    """Adds a term to each of five sums."""
    return sums[0] + terms[0], sums[1] + terms[1], sums[2] + terms[2], sums[3] + terms[3], sums[4] + terms[4]


@inline
def weights_at(weights: np.ndarray, rows: Any, column: int) -> Any:
    """Gives the weight in `column` of each of the five units whose weights start at `rows`."""
    return (
        at(weights, rows[0] + column),
        at(weights, rows[1] + column),
        at(weights, rows[2] + column),
        at(weights, rows[3] + column),
        at(weights, rows[4] + column),
    )


@inline
def add_input(sums: Any, x: Any, weights: np.ndarray, rows: Any, column: int) -> Any:
    """Adds the input `x`, times its weights in `column`, to the sums of five units."""
    w = weights_at(weights, rows, column)
    return (
        fma(x, w[0], sums[0]),
        fma(x, w[1], sums[1]),
        fma(x, w[2], sums[2]),
        fma(x, w[3], sums[3]),
        fma(x, w[4], sums[4]),
    )


@inline
def add_units(
    sums: Any, outputs: np.ndarray, first: int, count: int, weights: np.ndarray, rows: Any, column: int
) -> Any:
    """Adds to five sums `count` hidden `outputs` from `first` on, times the weights from `column` on."""
    for unit in range(count):
        sums = add_input(sums, load(outputs, (first + unit) * LANES, LANES), weights, rows, column + unit)
    return sums


@inline
def activate(kind: int, net: Any) -> Any:
    """Applies any activation but the linear one to a vector of net inputs."""
    return maximum(0, net) if kind == RELU else _squash(kind, net)


@inline
def _activate_five(kind: int, sums: Any) -> Any:
    if kind == LINEAR:
        return sums
    if kind == RELU:
        return maximum(0, sums[0]), maximum(0, sums[1]), maximum(0, sums[2]), maximum(0, sums[3]), maximum(0, sums[4])
    return (
        _squash(kind, sums[0]),
        _squash(kind, sums[1]),
        _squash(kind, sums[2]),
        _squash(kind, sums[3]),
        _squash(kind, sums[4]),
    )


@inline
def squared_misses(net: Net, sums: Any, slopes: Any, goals: Any) -> Any:
    """Gives each row's sum of squared misses over five outputs, from their `sums`. A NaN stays a NaN."""
    outputs = _activate_five(net.output_activation, sums)
    squares = fill(0, np.float32, LANES)
    for index in range(TILE):
        miss = maximum(net.least_miss, fma(outputs[index], slopes[index], goals[index]))
        squares = fma(miss, miss, squares)
    return squares


@routine
def hidden_layer(blocks: Blocks, block: int, weights: np.ndarray, units: Units, count: int, kind: int) -> None:
    """Computes the first `count` of the `units` on one block, into `units.outputs`."""
    start, stop = at(blocks.starts, block), at(blocks.starts, block + 1)
    first = 0
    while first < count:
        rows = five_of(units.rows, first)
        sums = plus(five_zeros(), five_of(units.biases, first))

        if _HAS_AVX512 and first + TILE < count:
            # There are registers for two tiles, and twice as many sums cover the latency of a multiply-add.
            next_rows = five_of(units.rows, first + TILE)
            next_sums = plus(five_zeros(), five_of(units.biases, first + TILE))
            for index in range(start, stop):
                x = load(blocks.values, index * LANES, LANES)
                column = at(blocks.columns, index)
                sums = add_input(sums, x, weights, rows, column)
                next_sums = add_input(next_sums, x, weights, next_rows, column)
            store_five(units.outputs, first, sums)
            store_five(units.outputs, first + TILE, next_sums)
            first += 2 * TILE
        else:
            for index in range(start, stop):
                x = load(blocks.values, index * LANES, LANES)
                sums = add_input(sums, x, weights, rows, at(blocks.columns, index))
            store_five(units.outputs, first, sums)
            first += TILE

    for first in range(0, count, TILE):
        store_five(units.outputs, first, _activate_five(kind, load_five(units.outputs, first)))
