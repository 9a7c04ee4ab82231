"""Generations of differential evolution on islands in a ring (Epitropakis, Plagianakos and Vrahatis 2006)."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.philox import COINS, VICTIM, blocks, draw
from ddenn.kernels.vectors import (
    aligned,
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

NEVER = 2**31 - 1


class Mail(NamedTuple):
    """Migrants between ranks. Both arrays view one buffer, whose rows end with cost and wrong rows as two reals."""

    weights: np.ndarray
    scores: np.ndarray


def mail_for(runs: int, width: int) -> Mail:
    weights = aligned((runs, width + 8), np.int16)
    return Mail(weights, weights.view(np.float64))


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
    mail.scores[letter, -2], mail.scores[letter, -1] = at(islands.cost, best), at(islands.wrong, best)


@kernel
def post_migrants(islands: Islands, slots: np.ndarray, mail: Mail) -> None:
    """Copies the best of the last hosted island of each of `slots` into the mail."""
    for letter, slot in enumerate(slots):
        _post(islands, slot, islands.members.shape[1] - 1, mail, letter)


@inline
def _migrate(
    rules: Rules, islands: Islands, words: np.ndarray, slot: int, generation: int, arrives: Any, mail: Mail, letter: int
) -> None:
    """Each migrant replaces a random member other than the best. The first island's is `letter` of the mail."""
    hosted, population, width = islands.members.shape[1:]
    spare = len(mail.weights) - 1
    # Against the ring's direction, so that an island sends its best before it receives one.
    for island in range(hosted - 1, -1, -1):
        if arrives[island]:
            if island:
                _post(islands, slot, island - 1, mail, spare)
            source, home = spare if island else letter, slot * hosted + island
            draw(words, 1, rules.key, islands.runs[slot], generation, VICTIM + rules.stream + island)
            victim = (np.int64(words[0]) * (population - 1)) >> 32
            victim += victim >= islands.best[slot, island]
            copy_weights(
                mail.weights,
                source * mail.weights.shape[1],
                islands.members,
                (home * population + victim) * width,
                width,
            )
            _settle(islands, home, victim, mail.scores[source, -2], np.int64(mail.scores[source, -1]))


@inline
def _note_if_solved(rules: Rules, islands: Islands, slot: int, generation: int) -> None:
    for island in range(islands.best.shape[1]):
        if islands.wrong[slot, island, islands.best[slot, island]] < rules.solved_below:
            islands.stopped[slot] = min(islands.stopped[slot], generation)


@kernel
def evolve(
    rules: Rules,
    islands: Islands,
    goal: Objective,
    scratch: Scratch,
    nursery: Nursery,
    slots: np.ndarray,
    done: int,
    arrivals: np.ndarray,
    mail: Mail,
    whole_ring: bool,
) -> None:
    """Takes the runs in `slots` on from generation `done`, by one generation for each row of `arrivals`.

    `arrivals[g, k, i]` says whether hosted island i of run `slots[k]` first receives a migrant. Unless the whole
    ring is hosted here, there is one row, and the mail holds the first island's migrants in the order of `slots`.
    """
    hosted, population = islands.members.shape[1:3]
    batch, letter = max(1, TRIALS_A_BATCH // (hosted * population)), 0
    for start in range(0, len(slots), batch):
        stop = min(start + batch, len(slots))
        for step in range(len(arrivals)):
            count = np.int64(0)  # a literal would make numba compile the breeding twice
            for k in range(start, stop):
                if islands.stopped[slots[k]] > done + step:
                    if whole_ring:
                        _post(islands, slots[k], hosted - 1, mail, 0)
                    _migrate(rules, islands, nursery.words, slots[k], done + step, arrivals[step, k], mail, letter)
                    count = breed_run(rules, islands, nursery, slots[k], done + step + 1, goal.size, count)
                letter += arrivals[step, k, 0] and not whole_ring
            score(goal, scratch, nursery.trials, count, nursery.wrong, nursery.cost)
            _select(islands, nursery, count)
            for k in range(start, stop):
                _note_if_solved(rules, islands, slots[k], done + step + 1)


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
