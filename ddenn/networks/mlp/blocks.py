"""Rows as the fast MLP scorer reads them: in blocks of 16, with one row in each vector lane.

An input is stored as its rise above the column's least value, whose own effect folds into the bias. A block leaves
out the columns in which none of its rows rises, so similar rows are put together.
"""

import math
from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import kernel
from ddenn.kernels.vectors import aligned, any_lane, at, fill, load, padded, prefetch, store, where
from ddenn.networks.mlp.network import MLP

LANES = 16
TILE = 5  # units or outputs computed together: their sums fill 10 of AVX2's 16 registers

_WORTH_SORTING = 0.6  # if more than this share of the cells rises, blocks can leave out few columns in any order
_SAMPLE_ROWS = 256  # enough to find a direction in which to split


class Source(NamedTuple):
    """Rows, and how they become inputs and targets."""

    x: np.ndarray
    y: np.ndarray  # the class, or for regression the output's target
    least: np.ndarray  # each column's minimum in the training rows
    scale: np.ndarray
    outputs: int
    low: float  # the targets of a classifier
    high: float
    regression: bool


class Blocks(NamedTuple):
    """Packed rows: their inputs in a compressed sparse layout, and their targets.

    An output's miss is `goal + slope * output`, which is negative where it has passed its target.
    """

    starts: np.ndarray  # where each block begins in `columns` and `values`
    columns: np.ndarray  # the input that each vector of `values` belongs to
    values: np.ndarray  # (columns, LANES)
    slopes: np.ndarray  # (blocks, outputs padded to TILE, LANES)
    goals: np.ndarray
    shares: np.ndarray  # (blocks, LANES): the weight of each row's squared misses in the error


def read_only(array: np.ndarray) -> np.ndarray:
    """Gives a read-only view, as arrays shared between ranks are. A writable one would compile a kernel once more."""
    view = array.view()
    view.flags.writeable = False
    return view


def source_for(network: MLP, x: np.ndarray, y: np.ndarray, least: np.ndarray) -> Source:
    """Converts rows to the read-only float32 arrays from which blocks are packed."""
    y = network.targets(y)[:, 0] if network.regression else y
    x, y, least, scale = (read_only(np.ascontiguousarray(array, np.float32)) for array in (x, y, least, network.scale))
    low, high = map(float, network.target_range)
    return Source(x, y, least, scale, network.outputs, low, high, network.regression)


def similar_together(source: Source) -> np.ndarray:
    """Orders the rows by class, and within a class by recursive bisection, so that a block has few columns."""
    order = np.argsort(source.y, kind="stable")
    rises = source.x != source.least
    if np.count_nonzero(rises) > _WORTH_SORTING * rises.size:
        return order

    class_edges = np.flatnonzero(np.diff(source.y[order]) * (not source.regression)) + 1
    stretches = list(zip([0, *class_edges], [*class_edges, len(order)], strict=True))
    while stretches:
        start, stop = stretches.pop()
        first_boundary = padded(start + 1, LANES)
        if first_boundary >= stop:  # the stretch lies within one block
            continue

        rows = order[start:stop]
        rows[:] = rows[_along_principal_axis(rises[rows])]

        # Splitting at a boundary between blocks keeps the halves from sharing one.
        middle = first_boundary + (stop - 1 - first_boundary) // (2 * LANES) * LANES
        stretches += [(start, middle), (middle, stop)]
    return order


def _along_principal_axis(rises: np.ndarray) -> np.ndarray:
    """Orders rows along their direction of most variance, roughly as a few steps of the power method find it.

    The matrix products are of small whole numbers, so that no BLAS rounds them.
    """
    sample = rises[:: math.ceil(len(rises) / _SAMPLE_ROWS)].astype(np.float32)
    size = len(sample)
    counts = np.ones(size, np.float32) @ sample

    projection = sample[:, np.abs(counts - size / 2).argmin()]  # the column that splits the sample most evenly
    for _ in range(3):
        above_mean = projection * size > np.add.reduce(projection, dtype=float)
        expected_counts = counts * np.float32(np.count_nonzero(above_mean) / size)
        direction = np.rint((above_mean @ sample - expected_counts) * 64 / size)
        projection = sample @ direction

    if size < len(rises):
        projection = rises @ direction
    return projection.argsort(kind="stable")


def room_for(source: Source, rows: int) -> Blocks:
    """Allocates blocks into which `pack` can put any so many `rows` of the source."""
    blocks = padded(rows, LANES) // LANES
    target_shape = blocks, padded(source.outputs, TILE), LANES

    # Pages past the columns that are kept are never touched, and so take no memory.
    most_columns = (blocks + 1) * source.x.shape[1]
    return Blocks(
        starts=np.zeros(blocks + 1, np.int64),
        columns=np.zeros(most_columns, np.int32),
        values=aligned((most_columns, LANES), np.float32),
        slopes=aligned(target_shape, np.float32),
        goals=aligned(target_shape, np.float32),
        shares=aligned((blocks, LANES), np.float32),
    )


def pack(source: Source, rows: np.ndarray, shares: np.ndarray, room: Blocks | None = None) -> Blocks:
    """Packs `rows` of the source into blocks, in `room` if it is given. The rows' `shares` should add up to 1."""
    room = room or room_for(source, len(rows))
    blocks = padded(len(rows), LANES) // LANES

    # The spare lanes repeat the last row, which adds no column, and have no share of the error.
    filled = np.empty(blocks * LANES, np.int64)
    filled[: len(rows)] = rows
    filled[len(rows) :] = rows[-1:]
    room.shares.flat[: len(rows)] = shares / source.outputs
    room.shares.flat[len(rows) : len(filled)] = 0

    transposed = np.empty(source.x.shape[1] * LANES, np.float32)
    labels = np.empty(LANES, np.float32)
    _pack(source, filled, room, transposed, labels)

    kept = room.starts[blocks]
    lengths = blocks + 1, kept, kept, blocks, blocks, blocks  # of each field
    return Blocks._make(read_only(array[:length]) for array, length in zip(room, lengths, strict=True))


@kernel
def _pack(source: Source, rows: np.ndarray, room: Blocks, transposed: np.ndarray, labels: np.ndarray) -> None:
    """Fills all of `room` but its shares. `transposed` and `labels` are scratch space for one block."""
    inputs = source.x.shape[1]
    one = fill(1, np.float32, LANES)
    kept = 0
    for block in range(len(rows) // LANES):
        for lane in range(LANES):
            labels[lane] = source.y[rows[block * LANES + lane]]
            first = rows[block * LANES + lane] * inputs

            later = rows[min(block * LANES + lane + 4, len(rows) - 1)]
            for column in range(0, inputs, LANES):  # rows come in no order that a cache could follow
                prefetch(source.x, later * inputs + column)

            for column in range(inputs):  # an unsigned index saves the test for a negative one
                transposed[np.uint64(column * LANES + lane)] = at(source.x, first + column)

        # A column in which no row rises is overwritten by the next, which needs no branch.
        for column in range(inputs):
            rise = (load(transposed, column * LANES, LANES) - at(source.least, column)) * at(source.scale, column)
            store(room.values, kept * LANES, rise)
            room.columns[np.uint64(kept)] = column
            kept += any_lane(rise != 0)
        room.starts[block + 1] = kept

        y = load(labels, 0, LANES)
        for output in range(source.outputs):
            slope = where(y != output, one, -1)
            target = y if source.regression else where(y != output, one * source.low, source.high)

            place = (block * room.slopes.shape[1] + output) * LANES
            store(room.slopes, place, slope)
            store(room.goals, place, 0 - slope * target)
