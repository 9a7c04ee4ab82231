"""The islands' statistics for the trace, which the kernel records as each run passes a trace point."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, routine
from ddenn.kernels.vectors import aligned, convert, fill, load, store, total
from ddenn.networks.threshold.kernels.breeding import Islands, copy_weights


class IslandStatistics(NamedTuple):
    """The statistics of one output's hosted islands, with a row for each trace point of an epoch."""

    cost: np.ndarray  # the lowest cost on any of these islands
    weights: np.ndarray  # the first member with that cost
    wrong: np.ndarray  # the number of rows that each island's best misclassifies
    diversity: np.ndarray  # the mean distance of each island's members from their centre
    member_sum: np.ndarray  # scratch space for one island, so it has no rows


def statistics_for(points: int, islands: int, width: int) -> IslandStatistics:
    return IslandStatistics(
        cost=np.empty(points),
        weights=np.empty((points, width), np.int16),
        wrong=np.empty((points, islands), np.int32),
        diversity=np.empty((points, islands)),
        member_sum=aligned(width, np.float32),
    )


@inline
def _diversity(members: np.ndarray, first: int, member_sum: np.ndarray) -> float:
    """Gives the mean distance of an island's members, which start at the flat offset `first`, from their centre.

    The order of the sums is fixed, so that every CPU gives the same result.
    """
    population, width = members.shape[2:]
    for index in range(0, width, 16):
        column = fill(0, np.int32, 16)
        for member in range(population):
            column = column + convert(load(members, first + member * width + index, 16), np.int32)
        store(member_sum, index, convert(column, np.float32))

    # Offsets from the centre are scaled by the population, which leaves one division for the end.
    distance = np.float32(0)
    for member in range(population):
        squares = fill(0, np.float32, 16)
        for index in range(0, width, 16):
            weights = convert(load(members, first + member * width + index, 16), np.float32)
            offset = weights * population - load(member_sum, index, 16)
            squares = squares + offset * offset
        distance += np.sqrt(total(squares))
    return distance / population**2


@routine
def record_statistics(islands: Islands, slot: int, out: IslandStatistics, first: int, stop: int) -> None:
    """Records a run's islands as they are now, for the trace points from `first` to `stop`."""
    hosted, population, width = islands.members.shape[1:]
    lowest = np.inf
    leader = 0  # the flat index of the member with the lowest cost

    for island in range(hosted):
        flat_island = slot * hosted + island
        best = islands.best[slot, island]
        diversity = _diversity(islands.members, flat_island * population * width, out.member_sum)
        for point in range(first, stop):
            out.wrong[point, island] = islands.wrong[slot, island, best]
            out.diversity[point, island] = diversity

        if islands.cost[slot, island, best] < lowest:
            lowest = islands.cost[slot, island, best]
            leader = flat_island * population + best

    for point in range(first, stop):
        out.cost[point] = lowest
        copy_weights(islands.members, leader * width, out.weights, point * width, width)
