"""Differential evolution over integers, on islands in a ring (Epitropakis, Plagianakos and Vrahatis 2006)."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.philox import BREED, COINS, START, VICTIM, draw
from ddenn.kernels.vectors import (
    aligned,
    any_lane,
    at,
    convert,
    fill,
    lane_numbers,
    load,
    magnitude,
    padded,
    prefetch,
    put,
    round_even,
    store,
    total,
    where,
)
from ddenn.nets.threshold_scorer import LANES, Objective, Scratch, score
from ddenn.settings import DONORS, DDESettings

NEVER = 2**31 - 1
_TRIALS_A_BATCH = 512  # enough to fill the scorer's lanes, few enough to stay in cache
_PREFETCHED = 4096  # weights of an island fetched ahead, as donors are read in no order that a cache could follow
_SELF, _BEST = 0, 6  # 1 to 5 are the random members r1 to r5

# A mutant is base + F (a - b + c - d). These are (base, a, b, c, d).
MUTATIONS = {
    "dde1": (_BEST, 1, 2, _SELF, _SELF),  # eq. 1
    "dde2": (1, 2, 3, _SELF, _SELF),  # eq. 2
    "current-to-best": (_SELF, _BEST, _SELF, 1, 2),
    "best2": (_BEST, 1, 2, 3, 4),
    "rand2": (1, 2, 3, 4, 5),
}


class Rules(NamedTuple):
    key: int
    stream: int  # of the first hosted island; those of the others follow
    terms: tuple[int, ...]
    donors: int
    mutation: float
    crossover: int  # a component crosses over where 15 random bits are at most this
    low: int
    high: int
    solved_below: float  # rows


class Islands(NamedTuple):
    """The islands that one rank hosts, of every run in flight. The first two axes are run and island."""

    members: np.ndarray  # rows are padded with zeros to 16 weights
    cost: np.ndarray
    wrong: np.ndarray
    best: np.ndarray  # the first member of the lowest cost
    runs: np.ndarray
    stopped: np.ndarray  # the generation after which each run stopped, or NEVER


class Nursery(NamedTuple):
    """Room for the trial vectors of a few runs."""

    words: np.ndarray
    halves: np.ndarray  # the same memory, as 16-bit draws
    picks: np.ndarray
    starts: np.ndarray  # where the five terms of each member's mutant lie
    changed: np.ndarray
    trials: np.ndarray
    parents: np.ndarray
    homes: np.ndarray
    winners: np.ndarray
    wrong: np.ndarray
    cost: np.ndarray


class Mail(NamedTuple):
    """Migrants between ranks. Both arrays view one buffer, whose rows end with cost and wrong rows as two reals."""

    weights: np.ndarray
    scores: np.ndarray


def rules_for(settings: DDESettings, goal: Objective, stream: int) -> Rules:
    return Rules(
        philox.key(settings.seed),
        stream,
        MUTATIONS[settings.strategy],
        DONORS[settings.strategy],
        float(settings.mutation),
        round(settings.crossover * 2**15) - 1,
        *settings.weight_range,
        float(settings.stop_error * len(goal.lookups)),
    )


def nursery_for(islands: int, population: int, width: int) -> Nursery:
    room = padded(max(_TRIALS_A_BATCH, islands * population), LANES) + 1
    words = philox.word_buffer(population * (5 + width))
    return Nursery(
        words=words,
        halves=words.view(np.uint16),
        picks=aligned((_BEST + 1, padded(population, 8)), np.uint32),
        starts=aligned((5, padded(population, 8)), np.int64),
        changed=np.zeros(population, np.int32),
        trials=aligned((room, width), np.int16),
        parents=np.zeros(room, np.int64),
        homes=np.zeros(room, np.int64),
        winners=np.zeros(room, np.int64),
        wrong=np.zeros(room, np.int32),
        cost=np.zeros(room),
    )


def mail_for(runs: int, width: int) -> Mail:
    weights = aligned((runs, width + 8), np.int16)
    return Mail(weights, weights.view(np.float64))


@inline
def _copy(source: np.ndarray, start: int, target: np.ndarray, target_start: int, width: int) -> None:
    for index in range(0, width, 16):
        store(target, target_start + index, load(source, start + index, 16))


@inline
def _pick_donors(rules: Rules, nursery: Nursery, population: int, best: int) -> None:
    """For each member, others that differ from it and from each other, all choices being equally likely."""
    picks, stride = nursery.picks, nursery.picks.shape[1]
    for member in range(0, population, 8):
        store(picks, member, lane_numbers(np.uint32, 8) + member)
        store(picks, _BEST * stride + member, fill(best, np.uint32, 8))
        for donor in range(1, rules.donors + 1):
            bits = load(nursery.words, (donor - 1) * population + member, 8) >> 12
            store(picks, donor * stride + member, (bits * (population - donor)) >> 20)
        # Each draw is a place among the members not yet taken (a Lehmer code), so step over those that were.
        for donor in range(rules.donors, 0, -1):
            place = load(picks, donor * stride + member, 8)
            for earlier in range(donor - 1, -1, -1):
                place = place + convert(place >= load(picks, earlier * stride + member, 8), np.uint32)
            store(picks, donor * stride + member, place)


@inline
def _mutant(rules: Rules, base: Any, difference: Any, halve: bool) -> Any:
    if halve:
        twice = base + base + difference
        mutant = (twice + ((twice >> 1) & 1)) >> 1  # halves round to even
    else:
        real = convert(base, np.float64) + convert(difference, np.float64) * rules.mutation
        mutant = convert(convert(round_even(real), np.int32), np.int16)
    # sign(u) (|u| mod 32) outside the range. The modulus, -low, is a power of two for every range.
    remainder = magnitude(mutant) & (-rules.low - 1)
    return where(mutant > rules.high, remainder, where(mutant < rules.low, 0 - remainder, mutant))


@inline
def _breed(rules: Rules, islands: Islands, nursery: Nursery, home: int, size: int, count: int, usual: bool) -> None:
    """Puts an island's trial vectors after the `count` in the nursery, and notes which differ from their parent."""
    members, picks = islands.members, nursery.picks
    population, width, stride = members.shape[2], members.shape[3], picks.shape[1]
    for term in range(3 if usual else 5):
        for member in range(0, population, 8):
            picked = convert(load(picks, rules.terms[term] * stride + member, 8), np.int64)
            store(nursery.starts, term * stride + member, (picked + home * population) * width)
    for member in range(population):
        base, a, b = (
            at(nursery.starts, member),
            at(nursery.starts, stride + member),
            at(nursery.starts, 2 * stride + member),
        )
        c, d = at(nursery.starts, 3 * stride + member), at(nursery.starts, 4 * stride + member)
        draws = 2 * rules.donors * population + member * size
        changed = fill(0, np.int16, 16)
        for index in range(0, width, 16):
            difference = load(members, a + index, 16) - load(members, b + index, 16)
            if not usual:
                difference = difference + load(members, c + index, 16) - load(members, d + index, 16)
            mutant = _mutant(rules, load(members, base + index, 16), difference, usual or rules.mutation == 0.5)
            parent = load(members, (home * population + member) * width + index, 16)
            stays = convert(load(nursery.halves, draws + index, 16) >> 1, np.int16) > rules.crossover
            trial = where(stays, parent, mutant)
            changed = changed | (trial ^ parent)
            store(nursery.trials, (count + member) * width + index, trial)
        put(nursery.changed, member, any_lane(changed != 0))


@inline
def _keep_changed(nursery: Nursery, home: int, population: int, count: int) -> int:
    """Drops the trials that equal their parent, whose score is known.

    Doing so while breeding would make each trial's place wait for the trial before.
    """
    width, kept = nursery.trials.shape[1], count
    for member in range(population):
        put(nursery.parents, kept, member)
        put(nursery.homes, kept, home)
        kept += at(nursery.changed, member)
    if kept < count + population:
        for trial in range(count, kept):
            _copy(nursery.trials, (count + at(nursery.parents, trial)) * width, nursery.trials, trial * width, width)
    return kept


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
        _copy(nursery.trials, trial * width, islands.members, (home * population + member) * width, width)
        _settle(islands, home, member, at(nursery.cost, trial), at(nursery.wrong, trial))


@inline
def _post(islands: Islands, slot: int, island: int, mail: Mail, letter: int) -> None:
    hosted, population, width = islands.members.shape[1:]
    best = (slot * hosted + island) * population + islands.best[slot, island]
    _copy(islands.members, best * width, mail.weights, letter * mail.weights.shape[1], width)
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
            _copy(
                mail.weights,
                source * mail.weights.shape[1],
                islands.members,
                (home * population + victim) * width,
                width,
            )
            _settle(islands, home, victim, mail.scores[source, -2], np.int64(mail.scores[source, -1]))


@routine
def _breed_run(
    rules: Rules, islands: Islands, nursery: Nursery, slot: int, generation: int, size: int, count: int
) -> int:
    hosted, population, width = islands.members.shape[1:]
    words = population * rules.donors + (population * size + 1) // 2
    for island in range(hosted):
        first = (slot * hosted + island) * population * width
        for line in range(first, first + min(population * width, _PREFETCHED), 32):
            prefetch(islands.members, line)
        draw(nursery.words, words, rules.key, islands.runs[slot], generation, BREED + rules.stream + island)
        _pick_donors(rules, nursery, population, islands.best[slot, island])
        if rules.mutation == 0.5 and rules.terms[3] == rules.terms[4]:
            _breed(rules, islands, nursery, slot * hosted + island, size, count, True)
        else:
            _breed(rules, islands, nursery, slot * hosted + island, size, count, False)
        count = _keep_changed(nursery, slot * hosted + island, population, count)
    return count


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
    batch, letter = max(1, _TRIALS_A_BATCH // (hosted * population)), 0
    for start in range(0, len(slots), batch):
        stop = min(start + batch, len(slots))
        for step in range(len(arrivals)):
            count = 0
            for k in range(start, stop):
                if islands.stopped[slots[k]] == NEVER:
                    if whole_ring:
                        _post(islands, slots[k], hosted - 1, mail, 0)
                    _migrate(rules, islands, nursery.words, slots[k], done + step, arrivals[step, k], mail, letter)
                    count = _breed_run(rules, islands, nursery, slots[k], done + step + 1, goal.size, count)
                letter += arrivals[step, k, 0] and not whole_ring
            score(goal, scratch, nursery.trials, count, nursery.wrong, nursery.cost)
            _select(islands, nursery, count)
            for k in range(start, stop):
                _note_if_solved(rules, islands, slots[k], done + step + 1)


@kernel
def populate(rules: Rules, islands: Islands, size: int, words: np.ndarray) -> None:
    """First members, uniform over the weight range."""
    runs, hosted, population = islands.cost.shape
    for slot in range(runs):
        for island in range(hosted):
            draw(words, population * size, rules.key, islands.runs[slot], 0, START + rules.stream + island)
            for member in range(population):
                weights, bits = islands.members[slot, island, member], words[member * size :]
                for index in range(size):
                    weights[index] = rules.low + ((np.int64(bits[index]) * (rules.high - rules.low + 1)) >> 32)


@kernel
def toss(key: int, runs: np.ndarray, done: int, phi: float, words: np.ndarray, sends: np.ndarray) -> None:
    """Sets `sends[g, k, i]`: whether island i of `runs[k]` sends its best on after generation `done + g`."""
    generations, _, islands = sends.shape
    below = np.int64(phi * 2.0**32)
    for step in range(generations):
        for k in range(len(runs)):
            draw(words, islands, key, runs[k], done + step, COINS)
            for island in range(islands):
                sends[step, k, island] = words[island] < below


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
