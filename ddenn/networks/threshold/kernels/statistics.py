"""What the trace needs of the islands, taken inside the kernel as each run passes a point of the trace."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, routine
from ddenn.kernels.vectors import aligned, convert, fill, load, store, total
from ddenn.networks.threshold.kernels.breeding import Islands, copy_weights


class IslandStatistics(NamedTuple):
    """Of one output's hosted islands. The first axis is the points of an epoch."""

    cost: np.ndarray  # the lowest of all these islands
    weights: np.ndarray  # of the first member with that cost
    wrong: np.ndarray  # of each island's best
    spread: np.ndarray  # each island's mean distance from its centre
    centre: np.ndarray  # room to work in, with no such axis


def statistics_for(points: int, islands: int, width: int) -> IslandStatistics:
    return IslandStatistics(
        cost=np.empty(points),
        weights=np.empty((points, width), np.int16),
        wrong=np.empty((points, islands), np.int32),
        spread=np.empty((points, islands)),
        centre=aligned(width, np.float32),
    )


@inline
def _spread(members: np.ndarray, first: int, centre: np.ndarray) -> float:
    """The order of the sums is fixed, so every CPU agrees."""
    population, width = members.shape[2:]
    for index in range(0, width, 16):
        column = fill(0, np.int32, 16)
        for member in range(population):
            column = column + convert(load(members, first + member * width + index, 16), np.int32)
        store(centre, index, convert(column, np.float32))
    distance = np.float32(0)
    for member in range(population):
        squares = fill(0, np.float32, 16)
        for index in range(0, width, 16):
            weights = convert(load(members, first + member * width + index, 16), np.float32)
            offset = weights * population - load(centre, index, 16)
            squares = squares + offset * offset
        distance += np.sqrt(total(squares))
    return distance / population**2


@routine
def record_statistics(islands: Islands, slot: int, out: IslandStatistics, first: int, stop: int) -> None:
    """Records the islands as they are now, for the points from `first` to `stop`."""
    hosted, population, width = islands.members.shape[1:]
    lowest, leader = np.inf, 0
    for island in range(hosted):
        home, best = slot * hosted + island, islands.best[slot, island]
        spread = _spread(islands.members, home * population * width, out.centre)
        for point in range(first, stop):
            out.wrong[point, island], out.spread[point, island] = islands.wrong[slot, island, best], spread
        if islands.cost[slot, island, best] < lowest:
            lowest, leader = islands.cost[slot, island, best], home * population + best
    for point in range(first, stop):
        out.cost[point] = lowest
        copy_weights(islands.members, leader * width, out.weights, point * width, width)
