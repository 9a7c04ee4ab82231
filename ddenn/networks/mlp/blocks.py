"""Rows as the fast MLP scorer reads them: in blocks of 16, a row a vector lane.

An input is stored as its rise above the column's least value, whose own effect folds into the bias. A block leaves
out the columns in which none of its rows rises, so similar rows are put together.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import kernel
from ddenn.kernels.vectors import aligned, any_lane, at, fill, load, padded, prefetch, store, where
from ddenn.networks.mlp.network import MLP

LANES = 16
TILE = 5  # units or outputs computed together: their sums fill 10 of AVX2's 16 registers
_WORTH_SORTING = 0.6  # share of cells that rise
_ROWS_TO_AIM = 256  # enough to find a direction in which to split


class Source(NamedTuple):
    """Rows, and how they become inputs and targets."""

    x: np.ndarray
    y: np.ndarray  # the class, or for regression the output's target
    least: np.ndarray
    scale: np.ndarray
    outputs: int
    low: float  # the targets of a classifier
    high: float
    regression: bool


class Blocks(NamedTuple):
    """An output's miss is `goal + slope * output`, which is negative where it has passed its target."""

    starts: np.ndarray  # of each block's columns
    columns: np.ndarray
    values: np.ndarray  # (columns, LANES)
    slopes: np.ndarray  # (blocks, outputs padded to TILE, LANES)
    goals: np.ndarray
    shares: np.ndarray  # (blocks, LANES): the weight of each row's squared misses in the error


def read_only(array: np.ndarray) -> np.ndarray:
    """Arrays shared between ranks are read-only, and a kernel would be compiled once more for writable ones."""
    view = array.view()
    view.flags.writeable = False
    return view


def source_for(network: MLP, x: np.ndarray, y: np.ndarray, least: np.ndarray) -> Source:
    y = network.targets(y)[:, 0] if network.regression else y
    arrays = (read_only(np.ascontiguousarray(array, np.float32)) for array in (x, y, least, network.scale))
    low, high = map(float, network.target_range)
    return Source._make((*arrays, network.outputs, low, high, network.regression))


def similar_together(source: Source) -> np.ndarray:
    """An order of the rows: by class, and within a class so that a block has few columns."""
    order = np.argsort(source.y, kind="stable")
    rises = source.x != source.least
    if np.count_nonzero(rises) > _WORTH_SORTING * rises.size:
        return order
    edges = np.flatnonzero(np.diff(source.y[order]) * (not source.regression)) + 1
    stretches = list(zip([0, *edges], [*edges, len(order)], strict=True))
    while stretches:
        start, stop = stretches.pop()
        middle = padded(start + 1, LANES) + (stop - 1 - padded(start + 1, LANES)) // (2 * LANES) * LANES
        if padded(start + 1, LANES) < stop:
            rows = order[start:stop]
            rows[:] = rows[_along_widest_direction(rises[rows])]
            stretches += [(start, middle), (middle, stop)]
    return order


def _along_widest_direction(rises: np.ndarray) -> np.ndarray:
    """Sorts by a few steps of the power method, on small whole numbers, so that no BLAS rounds them."""
    sample = rises[:: -(-len(rises) // _ROWS_TO_AIM)].astype(np.float32)
    size, counts = len(sample), np.ones(len(sample), np.float32) @ sample
    place = sample[:, np.abs(counts - size / 2).argmin()]
    for _ in range(3):
        upper = place * size > np.add.reduce(place, dtype=float)
        direction = np.rint((upper @ sample - counts * np.float32(np.count_nonzero(upper) / size)) * 64 / size)
        place = sample @ direction
    return (place if size == len(rises) else rises @ direction).argsort(kind="stable")


def room_for(source: Source, rows: int) -> Blocks:
    blocks, inputs = padded(rows, LANES) // LANES, source.x.shape[1]
    slopes, goals = (aligned((blocks, padded(source.outputs, TILE), LANES), np.float32) for _ in range(2))
    # Pages past the columns that are kept are never touched, and so take no memory.
    columns, values = np.zeros((blocks + 1) * inputs, np.int32), aligned(((blocks + 1) * inputs, LANES), np.float32)
    return Blocks(np.zeros(blocks + 1, np.int64), columns, values, slopes, goals, aligned((blocks, LANES), np.float32))


def pack(source: Source, rows: np.ndarray, shares: np.ndarray, room: Blocks | None = None) -> Blocks:
    """`rows` of the source, whose `shares` of the error should add up to 1."""
    room = room or room_for(source, len(rows))
    blocks = padded(len(rows), LANES) // LANES
    filled = np.empty(blocks * LANES, np.int64)
    filled[: len(rows)], filled[len(rows) :] = rows, rows[-1:]
    room.shares.flat[: len(rows)], room.shares.flat[len(rows) : len(filled)] = shares / source.outputs, 0
    _pack(source, filled, room, np.empty(source.x.shape[1] * LANES, np.float32), np.empty(LANES, np.float32))
    kept = room.starts[blocks]
    lengths = blocks + 1, kept, kept, blocks, blocks, blocks
    return Blocks._make(read_only(array[:length]) for array, length in zip(room, lengths, strict=True))


@kernel
def _pack(source: Source, rows: np.ndarray, room: Blocks, square: np.ndarray, labels: np.ndarray) -> None:
    inputs, kept, one = source.x.shape[1], 0, fill(1, np.float32, LANES)
    for block in range(len(rows) // LANES):
        for lane in range(LANES):
            labels[lane] = source.y[rows[block * LANES + lane]]
            first, later = rows[block * LANES + lane] * inputs, rows[min(block * LANES + lane + 4, len(rows) - 1)]
            for column in range(0, inputs, LANES):  # rows come in no order that a cache could follow
                prefetch(source.x, later * inputs + column)
            for column in range(inputs):
                square[np.uint64(column * LANES + lane)] = at(source.x, first + column)
        for column in range(inputs):
            rise = (load(square, column * LANES, LANES) - at(source.least, column)) * at(source.scale, column)
            store(room.values, kept * LANES, rise)
            room.columns[np.uint64(kept)] = column
            kept += any_lane(rise != 0)
        room.starts[block + 1] = kept
        y = load(labels, 0, LANES)
        for output in range(source.outputs):
            slope = where(y != output, one, -1)
            target = y if source.regression else where(y != output, one * source.low, source.high)
            store(room.slopes, (block * room.slopes.shape[1] + output) * LANES, slope)
            store(room.goals, (block * room.slopes.shape[1] + output) * LANES, 0 - slope * target)
