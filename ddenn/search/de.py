"""Generations of differential evolution on islands in a ring (Epitropakis, Plagianakos and Vrahatis 2006)."""

import numpy as np

from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.philox import COINS, VICTIM, blocks, draw
from ddenn.kernels.vectors import (
    at,
    convert,
    fill,
    lane_bits,
    lane_numbers,
    load,
    put,
    store,
    total,
)
from ddenn.nets.threshold_scorer import Objective, Scratch, score
from ddenn.search.breeding import TRIALS_A_BATCH, Islands, Nursery, Rules, breed_run, copy_weights
from ddenn.search.laps import ADDRESS, COST, WRONG, Lap, Mail, sends

NEVER = 2**31 - 1


@inline
def _settle(islands: Islands, home: int, member: int, cost: float, wrong: int) -> None:
    """Records the score of a new member of the island with the flat index `home`."""
    population, best = islands.cost.shape[2], at(islands.best, home)
    lowest = at(islands.cost, home * population + best)
    put(islands.cost, home * population + member, cost)
    put(islands.wrong, home * population + member, wrong)
    put(islands.best, home, member if (cost < lowest) | ((cost == lowest) & (member < best)) else best)


@inline
def _select(islands: Islands, nursery: Nursery, count: int) -> None:
    population, width = islands.members.shape[2:]
    # Winners are listed first, since no branch predictor could guess them.
    winners = 0
    for trial in range(count):
        parent = at(nursery.homes, trial) * population + at(nursery.parents, trial)
        put(nursery.winners, winners, trial)
        winners += at(nursery.cost, trial) <= at(islands.cost, parent)  # a tie goes to the trial vector
    for winner in range(winners):
        trial = at(nursery.winners, winner)
        home, member = at(nursery.homes, trial), at(nursery.parents, trial)
        copy_weights(nursery.trials, trial * width, islands.members, (home * population + member) * width, width)
        _settle(islands, home, member, at(nursery.cost, trial), at(nursery.wrong, trial))


@inline
def _post(islands: Islands, slot: int, island: int, mail: Mail, letter: int) -> None:
    hosted, population, width = islands.members.shape[1:]
    best = (slot * hosted + island) * population + islands.best[slot, island]
    copy_weights(islands.members, best * width, mail.weights, letter * mail.weights.shape[1], width)
    mail.reals[letter, COST], mail.reals[letter, WRONG] = at(islands.cost, best), at(islands.wrong, best)


@inline
def _send(islands: Islands, lap: Lap, k: int, posted: int) -> int:
    """Posts the migrants that run k owes the next rank. Once stopped it owes them all, so that nobody waits in vain."""
    slot, last = lap.slots[k], islands.members.shape[1] - 1
    owed = lap.length if islands.stopped[slot] <= lap.done + lap.steps[k] else min(lap.steps[k] + 1, lap.length)
    for step in range(lap.mailed[k], owed):
        if sends(lap, k, last, step):
            _post(islands, slot, last, lap.outbox, posted)
            lap.outbox.reals[posted, ADDRESS] = lap.next_out[k]
            lap.next_out[k] += 1
            posted += 1
    lap.mailed[k] = max(lap.mailed[k], owed)
    return posted


@inline
def _migrate(rules: Rules, islands: Islands, words: np.ndarray, lap: Lap, k: int) -> bool:
    """Each migrant replaces a random member other than the best. Does nothing if one has yet to arrive."""
    hosted, population, width = islands.members.shape[1:]
    slot, step, mail = lap.slots[k], lap.steps[k], lap.inbox
    letter, spare = len(mail.weights) - 2, len(mail.weights) - 1
    if sends(lap, k, -1, step):
        if lap.whole_ring:
            _post(islands, slot, hosted - 1, mail, letter)
        else:
            letter = lap.rows[lap.next_in[k]]
        if letter < 0:
            return False
        lap.next_in[k] += 1
    # Against the ring's direction, so that an island sends its best before it receives one.
    for island in range(hosted - 1, -1, -1):
        if sends(lap, k, island - 1, step):
            if island:
                _post(islands, slot, island - 1, mail, spare)
            source, home = spare if island else letter, slot * hosted + island
            draw(words, 1, rules.key, islands.runs[slot], lap.done + step, VICTIM + rules.stream + island)
            victim = (np.int64(words[0]) * (population - 1)) >> 32
            victim += victim >= islands.best[slot, island]
            copy_weights(
                mail.weights,
                source * mail.weights.shape[1],
                islands.members,
                (home * population + victim) * width,
                width,
            )
            _settle(islands, home, victim, mail.reals[source, COST], np.int64(mail.reals[source, WRONG]))
    return True


@inline
def _note_if_solved(rules: Rules, islands: Islands, slot: int, generation: int) -> None:
    for island in range(islands.best.shape[1]):
        if islands.wrong[slot, island, islands.best[slot, island]] < rules.solved_below:
            islands.stopped[slot] = min(islands.stopped[slot], generation)


@kernel
def evolve(
    rules: Rules, islands: Islands, goal: Objective, scratch: Scratch, nursery: Nursery, lap: Lap, reach: int
) -> int:
    """Takes each run on until it needs a migrant that has not come, by `reach` generations at most.

    Gives the number of letters put in the outbox. A few runs are in hand at a time, so that they stay in cache.
    """
    hosted, population = islands.members.shape[1:3]
    batch = max(1, TRIALS_A_BATCH // (hosted * population))
    in_hand = waiting = posted = np.int64(0)  # a literal would make numba compile the callees twice
    while in_hand or waiting < len(lap.slots):
        count = kept = place = np.int64(0)
        while place < in_hand or (kept < batch and waiting < len(lap.slots)):
            if place < in_hand:
                k, place = lap.in_hand[place], place + 1
            else:
                k, waiting = waiting, waiting + 1
                lap.until[k] = min(lap.steps[k] + reach, lap.length)
            if not lap.whole_ring:
                posted = _send(islands, lap, k, posted)
            slot, generation = lap.slots[k], lap.done + lap.steps[k] + 1
            due = lap.steps[k] < lap.until[k] and islands.stopped[slot] >= generation
            if due and _migrate(rules, islands, nursery.words, lap, k):
                count = breed_run(rules, islands, nursery, slot, generation, goal.size, count)
                lap.in_hand[kept], kept = k, kept + 1
        score(goal, scratch, nursery.trials, count, nursery.wrong, nursery.cost)
        _select(islands, nursery, count)
        in_hand = kept
        for k in lap.in_hand[:in_hand]:
            lap.steps[k] += 1
            _note_if_solved(rules, islands, lap.slots[k], lap.done + lap.steps[k])
    return int(posted)


@kernel
def toss(key: int, runs: np.ndarray, done: int, count: int, phi: float, coins: np.ndarray) -> None:
    """Sets bit g of `coins[k, i]`: whether island i of `runs[k]` sends its best on after generation `done + g`.

    That is where word i of the generation's stream is under phi. Each lane takes one of eight generations.
    """
    islands, below, stream = coins.shape[1], np.int64(phi * 2.0**32), fill(COINS, np.uint64, 8)
    for byte in range(coins.shape[2]):
        generations = lane_numbers(np.uint64, 8) + (done + 8 * byte)
        wanted = lane_bits(generations > 0) & lane_bits(generations < done + count)  # first members are not sent on
        for k in range(len(runs)):
            for first in range(0, islands, 4):
                words = blocks((fill(first // 4, np.uint64, 8), generations, fill(runs[k], np.uint64, 8), stream), key)
                for word in range(min(4, islands - first)):
                    coins[k, first + word, byte] = lane_bits(words[word] < below) & wanted


@kernel
def measure_spread(islands: Islands, slots: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Each island's mean distance from its centre. The order of the sums is fixed, so every CPU agrees."""
    members = islands.members
    hosted, population, width = members.shape[1:]
    for k, slot in enumerate(slots):
        for island in range(hosted):
            first = (slot * hosted + island) * population * width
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
            out[k, island] = distance / population**2
