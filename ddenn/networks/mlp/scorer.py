"""Scores weight vectors that differ from a context vector in one part, computing only the units of that part."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import aligned, at, convert, fill, fma, load, padded, prefetch, store, total
from ddenn.networks.mlp.blocks import LANES, TILE, Blocks
from ddenn.networks.mlp.layers import (
    Net,
    Units,
    add_input,
    add_units,
    enlist,
    five_of,
    five_zeros,
    hidden_layer,
    load_five,
    plus,
    squared_misses,
    store_five,
    units_for,
    weights_at,
)

_BLOCKS_A_SUBTOTAL = 16  # in float32; subtotals are added in float64


class Memo(NamedTuple):
    """What the network gives on some blocks. It depends on `weights` alone, never on those before them."""

    weights: np.ndarray  # NaN where nothing is known
    hidden: np.ndarray  # (blocks, hidden, LANES)
    sums: np.ndarray  # (blocks, outputs, LANES), without the biases
    losses: np.ndarray  # (blocks, LANES): each row's squared misses
    error: np.ndarray
    units: Units
    changed: np.ndarray


class Span(NamedTuple):
    """Where a part's weights lie. It may also have the output weights of the units that it computes."""

    first: int  # the hidden units to compute
    stop: int
    whole_output: int  # whether it has other output weights too; if so, its units are the last ones
    output_biases: int


def weight_vectors(net: Net, *leading: int) -> np.ndarray:
    """Zeros, with room after each vector for loads that run past its end."""
    size = int(net.output_rows[-1]) + net.hidden + 1
    return aligned((*leading, padded(size, LANES) + 2 * LANES), np.float32)


def memo_for(net: Net, blocks: int, keep_hidden: bool = True) -> Memo:
    """Without its hidden outputs, a memo must be forgotten before each use."""
    memo = Memo(
        weight_vectors(net),
        aligned((blocks if keep_hidden else 1, net.hidden, LANES), np.float32),
        aligned((blocks, len(net.output_rows), LANES), np.float32),
        aligned((blocks, LANES), np.float32),
        np.zeros(1),
        units_for(net.hidden),
        np.zeros(net.hidden, np.int64),
    )
    forget(memo)
    return memo


def forget(memo: Memo) -> None:
    memo.weights[:] = np.nan


@inline
def differ(a: np.ndarray, b: np.ndarray, start: int, stop: int) -> bool:
    found = False
    for index in range(start, stop):
        found |= at(a, index) != at(b, index)
    return found


@inline
def _prefetch_block(blocks: Blocks, block: int) -> None:
    """Blocks may be picked in no order that a cache could follow."""
    outputs = blocks.slopes.shape[1]
    for index in range(at(blocks.starts, block), at(blocks.starts, block + 1)):
        prefetch(blocks.values, index * LANES)
    for index in range(block * outputs, (block + 1) * outputs):
        prefetch(blocks.slopes, index * LANES)
        prefetch(blocks.goals, index * LANES)


@kernel
def refresh(net: Net, blocks: Blocks, picks: np.ndarray, memo: Memo, weights: np.ndarray) -> float:
    """The error of `weights` on the blocks in `picks`. Only units that differ from the memo's are computed."""
    width, outputs, count = net.inputs + 1, len(net.output_rows), 0
    for unit in range(net.hidden):
        if differ(weights, memo.weights, unit * width, (unit + 1) * width):
            enlist(net, memo.units, count, weights, unit * width)
            memo.changed[count] = unit
            count += 1
    if not count and not differ(weights, memo.weights, net.hidden * width, len(weights)):
        return memo.error[0]
    error = fill(0, np.float64, LANES)
    for place, block in enumerate(picks):
        _prefetch_block(blocks, picks[min(place + 1, len(picks) - 1)])
        hidden_layer(blocks, block, weights, memo.units, count, net.activation)
        first = min(place, len(memo.hidden) - 1) * net.hidden
        for slot in range(count):
            store(memo.hidden, (first + at(memo.changed, slot)) * LANES, load(memo.units.outputs, slot * LANES, LANES))
        losses = fill(0, np.float32, LANES)
        for output in range(0, outputs, TILE):
            rows, tile = five_of(net.output_rows, output), block * outputs + output
            sums = add_units(five_zeros(), memo.hidden, first, net.hidden, weights, rows, 0)
            store_five(memo.sums, place * outputs + output, sums)
            sums = plus(sums, weights_at(weights, rows, net.hidden))
            losses = losses + squared_misses(net, sums, load_five(blocks.slopes, tile), load_five(blocks.goals, tile))
        store(memo.losses, place * LANES, losses)
        error = error + convert(losses * load(blocks.shares, block * LANES, LANES), np.float64)
    for index in range(0, len(weights), LANES):
        store(memo.weights, index, load(weights, index, LANES))
    memo.error[0] = total(error)
    return memo.error[0]


@routine
def score_candidates(
    net: Net,
    blocks: Blocks,
    memo: Memo,
    span: Span,
    candidates: np.ndarray,
    units: Units,
    subtotals: np.ndarray,
    errors: np.ndarray,
) -> None:
    """The errors of `candidates`, which equal the memo's weights outside `span`."""
    owned, outputs, stride = span.stop - span.first, len(net.output_rows), candidates.shape[1]
    for candidate in range(len(candidates)):
        errors[candidate] = 0
        store(subtotals, candidate * LANES, fill(0, np.float32, LANES))
        for unit in range(owned):
            row = candidate * stride + (span.first + unit) * (net.inputs + 1)
            enlist(net, units, candidate * owned + unit, candidates, row)
    for block in range(len(blocks.shares)):
        hidden_layer(blocks, block, candidates, units, len(candidates) * owned, net.activation)
        shares, known = load(blocks.shares, block * LANES, LANES), block * net.hidden
        for output in range(0, outputs, TILE):
            rows, tile, rest = five_of(net.output_rows, output), block * outputs + output, five_zeros()
            if not span.whole_output:
                rest = load_five(memo.sums, tile)
                for unit in range(span.first, span.stop):
                    rest = add_input(
                        rest, 0 - load(memo.hidden, (known + unit) * LANES, LANES), memo.weights, rows, unit
                    )
            if not span.output_biases:
                rest = plus(rest, weights_at(memo.weights, rows, net.hidden))
            slopes, goals = load_five(blocks.slopes, tile), load_five(blocks.goals, tile)
            for candidate in range(len(candidates)):
                start = candidate * stride
                if owned == 1:
                    own = load(units.outputs, candidate * LANES, LANES)
                    sums = add_input(rest, own, candidates, rows, start + span.first)
                else:
                    sums = add_units(
                        rest, units.outputs, candidate * owned, owned, candidates, rows, start + span.first
                    )
                if span.output_biases:
                    sums = plus(sums, weights_at(candidates, rows, start + net.hidden))
                    if span.whole_output:
                        sums = add_units(sums, memo.hidden, known, span.first, candidates, rows, start)
                subtotal = fma(
                    squared_misses(net, sums, slopes, goals), shares, load(subtotals, candidate * LANES, LANES)
                )
                store(subtotals, candidate * LANES, subtotal)
        if (block + 1) % _BLOCKS_A_SUBTOTAL == 0 or block + 1 == len(blocks.shares):
            for candidate in range(len(candidates)):
                errors[candidate] += total(convert(load(subtotals, candidate * LANES, LANES), np.float64))
                store(subtotals, candidate * LANES, fill(0, np.float32, LANES))


@routine
def score_swap(
    net: Net, blocks: Blocks, old: Memo, new: Memo, unit: int, biases: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """The error when `unit` of the new memo replaces that of the old in the output sums `before`, giving `after`.

    The output biases are those of the weight vector `biases`.
    """
    outputs, error = len(net.output_rows), fill(0, np.float64, LANES)
    for block in range(len(blocks.shares)):
        place, losses = (block * net.hidden + unit) * LANES, fill(0, np.float32, LANES)
        leaving, coming = 0 - load(old.hidden, place, LANES), load(new.hidden, place, LANES)
        for output in range(0, outputs, TILE):
            rows, tile = five_of(net.output_rows, output), block * outputs + output
            sums = add_input(load_five(before, tile), leaving, old.weights, rows, unit)
            sums = add_input(sums, coming, new.weights, rows, unit)
            store_five(after, tile, sums)
            sums = plus(sums, weights_at(biases, rows, net.hidden))
            losses = losses + squared_misses(net, sums, load_five(blocks.slopes, tile), load_five(blocks.goals, tile))
        error = error + convert(losses * load(blocks.shares, block * LANES, LANES), np.float64)
    return total(error)
