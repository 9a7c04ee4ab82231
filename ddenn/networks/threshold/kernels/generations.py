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
    note_score,
    prefetch_island,
)
from ddenn.networks.threshold.kernels.epochs import NEXT_RUN, POSTED, Epoch
from ddenn.networks.threshold.kernels.migration import Arrivals, migrate, receive, send
from ddenn.networks.threshold.kernels.routes import Routes
from ddenn.networks.threshold.kernels.statistics import IslandStatistics, record_statistics
from ddenn.networks.threshold.scorer import Objective, Scratch, score
from ddenn.streams import COINS

UNLIMITED = 2**62


@inline
def _select(islands: Islands, buffers: TrialBuffers, count: int) -> None:
    population, width = islands.members.shape[2:]
    # Winners are listed first, since no branch predictor could guess them.
    winners = 0
    for trial in range(count):
        parent = at(buffers.homes, trial) * population + at(buffers.parents, trial)
        put(buffers.winners, winners, trial)
        winners += at(buffers.cost, trial) <= at(islands.cost, parent)  # a tie goes to the trial vector
    for winner in range(winners):
        trial = at(buffers.winners, winner)
        home, member = at(buffers.homes, trial), at(buffers.parents, trial)
        copy_weights(buffers.trials, trial * width, islands.members, (home * population + member) * width, width)
        note_score(islands, home, member, at(buffers.cost, trial), at(buffers.wrong, trial))


@inline
def _note_if_solved(constants: DEConstants, islands: Islands, slot: int, generation: int) -> None:
    for island in range(islands.best.shape[1]):
        if islands.wrong[slot, island, islands.best[slot, island]] < constants.solved_below:
            islands.stopped[slot] = min(islands.stopped[slot], generation)


@inline
def _record_if_due(islands: Islands, epoch: Epoch, statistics: IslandStatistics, k: int) -> None:
    """A run that has stopped stays as it is, so that is recorded for all the points that are left."""
    slot, first, end = epoch.slots[k], epoch.next_point[k], epoch.first_points[k + 1]
    reached = epoch.done[k] + epoch.steps[k]
    if first < end and (epoch.points[first] == reached or islands.stopped[slot] <= reached):
        epoch.next_point[k] = end if islands.stopped[slot] <= reached else first + 1
        record_statistics(islands, slot, statistics, first, epoch.next_point[k])


@kernel
def evolve(
    constants: DEConstants,
    islands: Islands,
    goal: Objective,
    scratch: Scratch,
    buffers: TrialBuffers,
    routes: Routes,
    arrivals: Arrivals,
    epoch: Epoch,
    statistics: IslandStatistics,
    received: int,
    budget: int,
) -> tuple[int, bool]:
    """Takes the runs on in turn, each until it needs a migrant that has not come, by about `budget` generations in all.

    A few runs are in hand at a time, so that they stay in cache and their trials fill the scorer's lanes. Gives the
    number of migrants in the outbox, and whether any run might go on without another migrant. With no
    budget it only posts the migrants that are ready.
    """
    hosted, population = islands.members.shape[1:3]
    batch, runs = max(1, TRIALS_A_BATCH // (hosted * population)), len(epoch.slots)
    in_hand = most_in_hand = visited = taken = np.int64(0)  # a literal would make numba compile the callees twice
    going = True
    receive(islands, routes, epoch, received)
    for k in range(0 if budget else runs):
        send(islands, routes, epoch, k)
    while in_hand or (going and visited < runs):
        # Once half the lanes are idle, it is better to fetch the migrants that have come meanwhile.
        going = bool(taken < budget and (budget == UNLIMITED or 2 * in_hand >= most_in_hand))
        count = kept = place = np.int64(0)
        while place < in_hand or (going and kept < batch and visited < runs):
            if place < in_hand:
                k, place = epoch.in_hand[place], place + 1
            else:
                k, visited = epoch.counters[NEXT_RUN], visited + 1
                epoch.counters[NEXT_RUN] = k + 1 if k + 1 < runs else 0
            if len(routes.leaving):
                send(islands, routes, epoch, k)
            slot, generation = epoch.slots[k], epoch.done[k] + epoch.steps[k] + 1
            _record_if_due(islands, epoch, statistics, k)
            due = going and epoch.steps[k] < epoch.lengths[k] and islands.stopped[slot] >= generation
            if due and migrate(constants, islands, routes, arrivals, epoch, k):
                if place == in_hand:  # a new run will be taken in hand next
                    prefetch_island(islands, epoch.slots[epoch.counters[NEXT_RUN]] * hosted)
                count = breed_run(constants, islands, buffers, slot, generation, goal.size, count)
                epoch.in_hand[kept], kept = k, kept + 1
        score(goal, scratch, buffers.trials, count, buffers.wrong, buffers.cost)
        _select(islands, buffers, count)
        in_hand, most_in_hand, taken = kept, max(most_in_hand, kept), taken + kept
        for k in epoch.in_hand[:in_hand]:
            epoch.steps[k] += 1
            _note_if_solved(constants, islands, epoch.slots[k], epoch.done[k] + epoch.steps[k])
    return epoch.counters[POSTED], not going


@kernel
def toss(key: int, runs: np.ndarray, done: np.ndarray, lengths: np.ndarray, phi: float, coins: np.ndarray) -> None:
    """Sets bit g of `coins[k, i]`: whether island i of `runs[k]` sends its best on after generation `done[k] + g`.

    That is where word i of the generation's stream is under phi. Each lane takes one of eight generations.
    """
    islands, below, stream = coins.shape[1], np.int64(phi * 2.0**32), fill(COINS, np.uint64, 8)
    for k in range(len(runs)):
        for byte in range(coins.shape[2]):
            generations = lane_numbers(np.uint64, 8) + (done[k] + 8 * byte)
            wanted = lane_bits(generations < done[k] + lengths[k])
            wanted &= lane_bits(generations > 0)  # first members are not sent on
            for first in range(0, islands, 4):
                words = blocks((fill(first // 4, np.uint64, 8), generations, fill(runs[k], np.uint64, 8), stream), key)
                for word in range(min(4, islands - first)):
                    coins[k, first + word, byte] = lane_bits(words[word] < below) & wanted


@kernel
def count_sent(coins: np.ndarray, first_points: np.ndarray, ends: np.ndarray, sent: np.ndarray) -> None:
    """Adds to `sent[p, i]` the bits of island i's coins that lie before `ends[p]`, and past its run's point before."""
    for k in range(len(coins)):
        start = 0
        for point in range(first_points[k], first_points[k + 1]):
            stop = ends[point]
            for byte in range(start >> 3, (stop + 7) >> 3):
                mask = (0xFF << max(start - 8 * byte, 0)) & (0xFF >> max(8 * byte + 8 - stop, 0))
                for island in range(coins.shape[1]):
                    bits = coins[k, island, byte] & mask
                    bits = (bits & 0x55) + ((bits >> 1) & 0x55)
                    bits = (bits & 0x33) + ((bits >> 2) & 0x33)
                    sent[point, island] += (bits & 0x0F) + (bits >> 4)
            start = stop
