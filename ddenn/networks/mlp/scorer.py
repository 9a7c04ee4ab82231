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

_BLOCKS_PER_SUBTOTAL = 16  # so many are summed in float32, and the subtotals in float64


class Memo(NamedTuple):
    """A cached forward pass on some blocks. It depends on `weights` alone, never on those before them."""

    weights: np.ndarray  # NaN where nothing is known
    hidden: np.ndarray  # (blocks, hidden, LANES)
    sums: np.ndarray  # (blocks, outputs, LANES), without the biases
    losses: np.ndarray  # (blocks, LANES): each row's squared misses
    error: np.ndarray  # one number, in an array so that a kernel can set it
    units: Units  # room for the units that must be computed again
    changed: np.ndarray  # the index of the hidden unit in each slot of `units`


class Span(NamedTuple):
    """The hidden units that a part's weights affect. The part may also have the output weights of those units."""

    first: int  # the hidden units to compute
    stop: int
    whole_output: int  # whether it has other output weights too; if so, its units are the last ones
    output_biases: int  # whether it may have the biases of the outputs


def weight_vectors(net: Net, *leading: int) -> np.ndarray:
    """Allocates weight vectors of zeros, with room after each for loads that run past its end."""
    size = int(net.output_rows[-1]) + net.hidden + 1
    return aligned((*leading, padded(size, LANES) + 2 * LANES), np.float32)


def memo_for(net: Net, blocks: int, keep_hidden: bool = True) -> Memo:
    """Allocates an empty memo. One that does not keep its hidden outputs must be forgotten before each use."""
    memo = Memo(
        weights=weight_vectors(net),
        hidden=aligned((blocks if keep_hidden else 1, net.hidden, LANES), np.float32),
        sums=aligned((blocks, len(net.output_rows), LANES), np.float32),
        losses=aligned((blocks, LANES), np.float32),
        error=np.zeros(1),
        units=units_for(net.hidden),
        changed=np.zeros(net.hidden, np.int64),
    )
    forget(memo)
    return memo


def forget(memo: Memo) -> None:
    """Makes the next `refresh` compute every unit, since NaN differs from any weight."""
    memo.weights[:] = np.nan


@inline
def differ(a: np.ndarray, b: np.ndarray, start: int, stop: int) -> bool:
    """Says whether two arrays differ between `start` and `stop`. With no early exit, the loop can be vectorised."""
    found = False
    for index in range(start, stop):
        found |= at(a, index) != at(b, index)
    return found


@inline
def _prefetch_block(blocks: Blocks, block: int) -> None:
    """Prefetches a block's inputs and targets, since blocks may be picked in no order that a cache could follow."""
    outputs = blocks.slopes.shape[1]
    for index in range(at(blocks.starts, block), at(blocks.starts, block + 1)):
        prefetch(blocks.values, index * LANES)
    for index in range(block * outputs, (block + 1) * outputs):
        prefetch(blocks.slopes, index * LANES)
        prefetch(blocks.goals, index * LANES)


@kernel
def refresh(net: Net, blocks: Blocks, picks: np.ndarray, memo: Memo, weights: np.ndarray) -> float:
    """Brings the memo up to date with `weights`, and gives their error on the blocks in `picks`.

    Only the hidden units whose weights differ from the memo's are computed.
    """
    width = net.inputs + 1
    outputs = len(net.output_rows)

    count = 0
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
        first = min(place, len(memo.hidden) - 1) * net.hidden  # the memo may have room for only one block
        for slot in range(count):
            store(memo.hidden, (first + at(memo.changed, slot)) * LANES, load(memo.units.outputs, slot * LANES, LANES))

        losses = fill(0, np.float32, LANES)
        for output in range(0, outputs, TILE):
            rows = five_of(net.output_rows, output)
            tile = block * outputs + output
            sums = add_units(five_zeros(), memo.hidden, first, net.hidden, weights, rows, 0)
            store_five(memo.sums, place * outputs + output, sums)

            sums = plus(sums, weights_at(weights, rows, net.hidden))  # the biases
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
    """Fills `errors` for the `candidates`, which equal the memo's weights outside `span`."""
    owned = span.stop - span.first
    outputs = len(net.output_rows)
    stride = candidates.shape[1]

    # The units of all candidates are computed together, as if they were one layer.
    for candidate in range(len(candidates)):
        errors[candidate] = 0
        store(subtotals, candidate * LANES, fill(0, np.float32, LANES))
        for unit in range(owned):
            row = candidate * stride + (span.first + unit) * (net.inputs + 1)
            enlist(net, units, candidate * owned + unit, candidates, row)

    for block in range(len(blocks.shares)):
        hidden_layer(blocks, block, candidates, units, len(candidates) * owned, net.activation)
        shares = load(blocks.shares, block * LANES, LANES)
        cached = block * net.hidden  # where the memo has this block's hidden outputs

        for output in range(0, outputs, TILE):
            rows = five_of(net.output_rows, output)
            tile = block * outputs + output

            # The candidates have in common what the weights outside the span add to the output sums.
            common = five_zeros()
            if not span.whole_output:
                common = load_five(memo.sums, tile)
                for unit in range(span.first, span.stop):
                    leaving = 0 - load(memo.hidden, (cached + unit) * LANES, LANES)
                    common = add_input(common, leaving, memo.weights, rows, unit)
            if not span.output_biases:
                common = plus(common, weights_at(memo.weights, rows, net.hidden))

            slopes, goals = load_five(blocks.slopes, tile), load_five(blocks.goals, tile)
            for candidate in range(len(candidates)):
                start = candidate * stride
                column = start + span.first
                if owned == 1:  # grouping by unit needs no loop
                    own = load(units.outputs, candidate * LANES, LANES)
                    sums = add_input(common, own, candidates, rows, column)
                else:
                    sums = add_units(common, units.outputs, candidate * owned, owned, candidates, rows, column)

                if span.output_biases:
                    sums = plus(sums, weights_at(candidates, rows, start + net.hidden))
                    if span.whole_output:  # the units before the span are as cached, but their output weights are not
                        sums = add_units(sums, memo.hidden, cached, span.first, candidates, rows, start)

                losses = squared_misses(net, sums, slopes, goals)
                subtotal = fma(losses, shares, load(subtotals, candidate * LANES, LANES))
                store(subtotals, candidate * LANES, subtotal)

        if (block + 1) % _BLOCKS_PER_SUBTOTAL == 0 or block + 1 == len(blocks.shares):
            for candidate in range(len(candidates)):
                errors[candidate] += total(convert(load(subtotals, candidate * LANES, LANES), np.float64))
                store(subtotals, candidate * LANES, fill(0, np.float32, LANES))


@routine
def score_swap(
    net: Net, blocks: Blocks, old: Memo, new: Memo, unit: int, biases: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """Gives the error when `unit` of the new memo replaces that of the old in the output sums `before`.

    The new sums go to `after`. The output biases are those of the weight vector `biases`.
    """
    outputs = len(net.output_rows)
    error = fill(0, np.float64, LANES)
    for block in range(len(blocks.shares)):
        place = (block * net.hidden + unit) * LANES
        leaving = 0 - load(old.hidden, place, LANES)
        entering = load(new.hidden, place, LANES)

        losses = fill(0, np.float32, LANES)
        for output in range(0, outputs, TILE):
            rows = five_of(net.output_rows, output)
            tile = block * outputs + output
            sums = add_input(load_five(before, tile), leaving, old.weights, rows, unit)
            sums = add_input(sums, entering, new.weights, rows, unit)
            store_five(after, tile, sums)

            sums = plus(sums, weights_at(biases, rows, net.hidden))
            losses = losses + squared_misses(net, sums, load_five(blocks.slopes, tile), load_five(blocks.goals, tile))
        error = error + convert(losses * load(blocks.shares, block * LANES, LANES), np.float64)
    return total(error)
