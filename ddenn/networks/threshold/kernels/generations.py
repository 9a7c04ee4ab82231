"""Generations of differential evolution on islands (Epitropakis, Plagianakos and Vrahatis 2006)."""

import numpy as np

from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.philox import blocks
from ddenn.kernels.vectors import at, fill, lane_bits, lane_numbers, put
from ddenn.networks.threshold.kernels.breeding import (
    TRIALS_A_BATCH,
    DEConstants,
    Islands,
    TrialBuffers,
    breed_run,
    copy_weights,
    prefetch_island,
    record_score,
)
from ddenn.networks.threshold.kernels.epochs import NEXT_RUN, POSTED, Epoch
from ddenn.networks.threshold.kernels.migration import Arrivals, migrate, receive, send
from ddenn.networks.threshold.kernels.routes import Routes
from ddenn.networks.threshold.kernels.statistics import IslandStatistics, record_statistics
from ddenn.networks.threshold.scorer import Objective, Scratch, score
from ddenn.streams import COINS

UNLIMITED = 2**62  # a budget of generations that is never spent


@inline
def _select(islands: Islands, buffers: TrialBuffers, count: int) -> None:
    """Lets each of `count` scored trial vectors replace its parent, unless it is worse."""
    population, width = islands.members.shape[2:]

    # Winners are listed first, without a branch, since no branch predictor could guess them.
    winners = 0
    for trial in range(count):
        parent = at(buffers.flat_islands, trial) * population + at(buffers.parents, trial)
        put(buffers.winners, winners, trial)
        winners += at(buffers.cost, trial) <= at(islands.cost, parent)  # a tie goes to the trial vector

    for winner in range(winners):
        trial = at(buffers.winners, winner)
        flat_island = at(buffers.flat_islands, trial)
        member = at(buffers.parents, trial)
        copy_weights(buffers.trials, trial * width, islands.members, (flat_island * population + member) * width, width)
        record_score(islands, flat_island, member, at(buffers.cost, trial), at(buffers.wrong, trial))


@inline
def _stop_if_solved(constants: DEConstants, islands: Islands, slot: int, generation: int) -> None:
    """Marks a run as stopped if the best member of any hosted island meets the stopping rule."""
    for island in range(islands.best.shape[1]):
        best = islands.best[slot, island]
        if islands.wrong[slot, island, best] < constants.solved_below:
            islands.stopped[slot] = min(islands.stopped[slot], generation)


@inline
def _record_if_due(islands: Islands, epoch: Epoch, statistics: IslandStatistics, k: int) -> None:
    """Records the statistics of run k if it is at a trace point. A stopped run fills all its remaining points."""
    slot = epoch.slots[k]
    point, end = epoch.next_point[k], epoch.first_points[k + 1]
    reached = epoch.done[k] + epoch.steps[k]

    if point < end and (epoch.points[point] == reached or islands.stopped[slot] <= reached):
        epoch.next_point[k] = end if islands.stopped[slot] <= reached else point + 1
        record_statistics(islands, slot, statistics, point, epoch.next_point[k])


@kernel
def evolve(
    constants: DEConstants,
    islands: Islands,
    objective: Objective,
    scratch: Scratch,
    buffers: TrialBuffers,
    routes: Routes,
    arrivals: Arrivals,
    epoch: Epoch,
    statistics: IslandStatistics,
    received: int,
    budget: int,
) -> tuple[int, bool]:
    """Advances the runs in turn, by about `budget` generations in all. With none, it only posts the ready migrants.

    A few runs are active at a time, so that they stay in cache and their trials fill the scorer's lanes. A run stays
    active until it ends its epoch or needs a migrant that is not among the `received` rows of the inbox.

    Gives the number of migrants in the outbox, and whether any run might go on without another migrant.
    """
    hosted, population = islands.members.shape[1:3]
    max_active = max(1, TRIALS_A_BATCH // (hosted * population))
    runs = len(epoch.slots)
    active = peak_active = visited = spent = np.int64(0)  # a literal would make numba compile the callees twice
    going = True

    receive(islands, routes, epoch, received)
    for k in range(0 if budget else runs):
        send(islands, routes, epoch, k)

    while active or (going and visited < runs):
        # Once half the lanes are idle, it is better to fetch the migrants that have come meanwhile.
        going = bool(spent < budget and (budget == UNLIMITED or 2 * active >= peak_active))

        # The active runs breed first, and then runs not yet visited fill up the batch.
        trials = kept = position = np.int64(0)
        while position < active or (going and kept < max_active and visited < runs):
            if position < active:
                k = epoch.active[position]
                position += 1
            else:
                k = epoch.counters[NEXT_RUN]
                visited += 1
                epoch.counters[NEXT_RUN] = k + 1 if k + 1 < runs else 0

            if len(routes.leaving):
                send(islands, routes, epoch, k)
            slot = epoch.slots[k]
            generation = epoch.done[k] + epoch.steps[k] + 1
            _record_if_due(islands, epoch, statistics, k)

            may_breed = going and epoch.steps[k] < epoch.lengths[k] and islands.stopped[slot] >= generation
            if may_breed and migrate(constants, islands, routes, arrivals, epoch, k):
                if position == active:  # the next run is not an active one, so it is not in cache
                    prefetch_island(islands, epoch.slots[epoch.counters[NEXT_RUN]] * hosted)
                trials = breed_run(constants, islands, buffers, slot, generation, objective.size, trials)
                epoch.active[kept] = k
                kept += 1

        score(objective, scratch, buffers.trials, trials, buffers.wrong, buffers.cost)
        _select(islands, buffers, trials)

        active = kept
        peak_active = max(peak_active, kept)
        spent += kept
        for k in epoch.active[:active]:
            epoch.steps[k] += 1
            _stop_if_solved(constants, islands, epoch.slots[k], epoch.done[k] + epoch.steps[k])

    return epoch.counters[POSTED], not going


@kernel
def toss(key: int, runs: np.ndarray, done: np.ndarray, lengths: np.ndarray, phi: float, coins: np.ndarray) -> None:
    """Sets bit g of `coins[k, i]` if island i of `runs[k]` sends a migrant after generation `done[k] + g`.

    It does so if word i of the generation's stream, as a fraction, is under phi. Eight generations share a vector.
    """
    islands = coins.shape[1]
    threshold = np.int64(phi * 2.0**32)
    stream = fill(COINS, np.uint64, 8)

    for k in range(len(runs)):
        for byte in range(coins.shape[2]):
            generations = lane_numbers(np.uint64, 8) + (done[k] + 8 * byte)
            may_send = lane_bits(generations < done[k] + lengths[k])
            may_send &= lane_bits(generations > 0)  # first members do not migrate

            for first in range(0, islands, 4):  # a Philox block has four words
                counter = fill(first // 4, np.uint64, 8), generations, fill(runs[k], np.uint64, 8), stream
                words = blocks(counter, key)
                for word in range(min(4, islands - first)):
                    coins[k, first + word, byte] = lane_bits(words[word] < threshold) & may_send


@kernel
def count_sent(coins: np.ndarray, first_points: np.ndarray, ends: np.ndarray, sent: np.ndarray) -> None:
    """Adds to `sent[p, i]` the number of island i's coins that are set from its run's previous point to `ends[p]`."""
    for k in range(len(coins)):
        start = 0
        for point in range(first_points[k], first_points[k + 1]):
            stop = ends[point]
            for byte in range(start >> 3, (stop + 7) >> 3):
                from_start = 0xFF << max(start - 8 * byte, 0)
                before_stop = 0xFF >> max(8 * byte + 8 - stop, 0)
                mask = from_start & before_stop

                for island in range(coins.shape[1]):
                    # A population count, which sums the bits in pairs, then in fours, then all eight.
                    bits = coins[k, island, byte] & mask
                    bits = (bits & 0x55) + ((bits >> 1) & 0x55)
                    bits = (bits & 0x33) + ((bits >> 2) & 0x33)
                    sent[point, island] += (bits & 0x0F) + (bits >> 4)
            start = stop
