"""First members and trial vectors of differential evolution over integers (Epitropakis et al. 2006, section 3)."""

from typing import Any, NamedTuple

import numpy as np

from ddenn.kernels import philox
from ddenn.kernels.compile import inline, kernel
from ddenn.kernels.philox import draw
from ddenn.kernels.vectors import (
    aligned,
    any_lane,
    at,
    convert,
    fill,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    padded,
    prefetch,
    put,
    round_even,
    store,
    where,
)
from ddenn.networks.threshold.scorer import LANES, Objective
from ddenn.optimisers.de.mutations import MUTATIONS
from ddenn.optimisers.de.settings import DDESettings
from ddenn.streams import BREED, START

TRIALS_A_BATCH = 512  # enough to fill the scorer's lanes, few enough to stay in cache
_PREFETCHED = 4096  # weights of an island fetched ahead, as donors are read in no order that a cache could follow
_LINE = 64  # bytes of a cache line
_SELF, _BEST = 0, 6  # 1 to 5 are the random members r1 to r5

_COVERED = (
    *("seed", "iterations", "evaluations", "stop_error", "start", "islands", "population", "mutation", "crossover"),
    *("phi", "migration", "network", "order", "coding", "bits", "penalty", "margin", "sample_rows"),
)

# A mutant is base + F (a - b + c - d). These are (base, a, b, c, d).
TERMS = {
    "dde1": (_BEST, 1, 2, _SELF, _SELF),  # eq. 1
    "dde2": (1, 2, 3, _SELF, _SELF),  # eq. 2
    "current-to-best": (_SELF, _BEST, _SELF, 1, 2),
    "best2": (_BEST, 1, 2, 3, 4),
    "rand2": (1, 2, 3, 4, 5),
}


def with_shortcut(settings: DDESettings) -> DDESettings:
    """The nearest settings that the kernels cover. Any that they do not know are at their defaults."""
    known = {name: getattr(settings, name) for name in _COVERED}
    known["strategy"] = settings.strategy if settings.strategy in TERMS else "current-to-best"
    known["boundary"] = settings.boundary if settings.boundary in ("wrap", "clip") else "clip"
    known["hidden"] = settings.hidden if isinstance(settings.hidden, int) else settings.hidden[0]
    return DDESettings(**known)


class DEConstants(NamedTuple):
    key: int
    stream: int  # of the first hosted island; those of the others follow
    terms: tuple[int, ...]
    donors: int
    mutation: float
    crossover: int  # a component crosses over where 15 random bits are at most this
    low: int
    high: int
    clips: bool  # or else wraps
    solved_below: float  # rows


class Islands(NamedTuple):
    """The islands that one rank hosts, of every run in flight. The first two axes are run and island."""

    members: np.ndarray  # rows are padded with zeros to 16 weights
    cost: np.ndarray
    wrong: np.ndarray
    best: np.ndarray  # the first member of the lowest cost
    runs: np.ndarray
    stopped: np.ndarray  # the generation after which each run stopped, or NEVER


class TrialBuffers(NamedTuple):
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


def constants_for(settings: DDESettings, goal: Objective, stream: int) -> DEConstants:
    return DEConstants(
        philox.key(settings.seed),
        stream,
        TERMS[settings.strategy],
        MUTATIONS[settings.strategy].donors,
        float(settings.mutation),
        round(settings.crossover * 2**15) - 1,
        *settings.weight_range,
        settings.boundary == "clip",
        float(settings.stop_error * len(goal.lookups)),
    )


def buffers_for(islands: int, population: int, width: int) -> TrialBuffers:
    room = padded(max(TRIALS_A_BATCH, islands * population), LANES) + 1
    words = philox.word_buffer(population * (5 + width))
    return TrialBuffers(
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


@inline
def copy_weights(source: np.ndarray, start: int, target: np.ndarray, target_start: int, width: int) -> None:
    for index in range(0, width, 16):
        store(target, target_start + index, load(source, start + index, 16))


@inline
def note_score(islands: Islands, home: int, member: int, cost: float, wrong: int) -> None:
    """Records the score of a new member of the island with the flat index `home`."""
    population, best = islands.cost.shape[2], at(islands.best, home)
    lowest = at(islands.cost, home * population + best)
    put(islands.cost, home * population + member, cost)
    put(islands.wrong, home * population + member, wrong)
    put(islands.best, home, member if (cost < lowest) | ((cost == lowest) & (member < best)) else best)


@inline
def _pick_donors(constants: DEConstants, buffers: TrialBuffers, population: int, best: int) -> None:
    """For each member, others that differ from it and from each other, all choices being equally likely."""
    picks, stride = buffers.picks, buffers.picks.shape[1]
    for member in range(0, population, 8):
        store(picks, member, lane_numbers(np.uint32, 8) + member)
        store(picks, _BEST * stride + member, fill(best, np.uint32, 8))
        for donor in range(1, constants.donors + 1):
            bits = load(buffers.words, (donor - 1) * population + member, 8) >> 12
            store(picks, donor * stride + member, (bits * (population - donor)) >> 20)
        # Each draw is a place among the members not yet taken (a Lehmer code), so step over those that were.
        for donor in range(constants.donors, 0, -1):
            place = load(picks, donor * stride + member, 8)
            for earlier in range(donor - 1, -1, -1):
                place = place + convert(place >= load(picks, earlier * stride + member, 8), np.uint32)
            store(picks, donor * stride + member, place)


@inline
def _mutant(constants: DEConstants, base: Any, difference: Any, halve: bool) -> Any:
    if halve:
        twice = base + base + difference
        mutant = (twice + ((twice >> 1) & 1)) >> 1  # halves round to even
    else:
        real = convert(base, np.float64) + convert(difference, np.float64) * constants.mutation
        mutant = convert(convert(round_even(real), np.int32), np.int16)
    if constants.clips:
        return minimum(maximum(mutant, constants.low), constants.high)
    # sign(u) (|u| mod 32) outside the range. The modulus, -low, is a power of two for every range.
    remainder = magnitude(mutant) & (-constants.low - 1)
    return where(mutant > constants.high, remainder, where(mutant < constants.low, 0 - remainder, mutant))


@inline
def _breed(
    constants: DEConstants, islands: Islands, buffers: TrialBuffers, home: int, size: int, count: int, usual: bool
) -> None:
    """Puts an island's trial vectors after the `count` in the buffers, and notes which differ from their parent."""
    members, picks = islands.members, buffers.picks
    population, width, stride = members.shape[2], members.shape[3], picks.shape[1]
    for term in range(3 if usual else 5):
        for member in range(0, population, 8):
            picked = convert(load(picks, constants.terms[term] * stride + member, 8), np.int64)
            store(buffers.starts, term * stride + member, (picked + home * population) * width)
    for member in range(population):
        base, a, b = (
            at(buffers.starts, member),
            at(buffers.starts, stride + member),
            at(buffers.starts, 2 * stride + member),
        )
        c, d = at(buffers.starts, 3 * stride + member), at(buffers.starts, 4 * stride + member)
        draws = 2 * constants.donors * population + member * size
        changed = fill(0, np.int16, 16)
        for index in range(0, width, 16):
            difference = load(members, a + index, 16) - load(members, b + index, 16)
            if not usual:
                difference = difference + load(members, c + index, 16) - load(members, d + index, 16)
            mutant = _mutant(constants, load(members, base + index, 16), difference, usual or constants.mutation == 0.5)
            parent = load(members, (home * population + member) * width + index, 16)
            stays = convert(load(buffers.halves, draws + index, 16) >> 1, np.int16) > constants.crossover
            trial = where(stays, parent, mutant)
            changed = changed | (trial ^ parent)
            store(buffers.trials, (count + member) * width + index, trial)
        put(buffers.changed, member, any_lane(changed != 0))


@inline
def _keep_changed(buffers: TrialBuffers, home: int, population: int, count: int) -> int:
    """Drops the trials that equal their parent, whose score is known.

    Doing so while breeding would make each trial's place wait for the trial before.
    """
    width, kept = buffers.trials.shape[1], count
    for member in range(population):
        put(buffers.parents, kept, member)
        put(buffers.homes, kept, home)
        kept += at(buffers.changed, member)
    if kept < count + population:
        for trial in range(count, kept):
            copy_weights(
                buffers.trials, (count + at(buffers.parents, trial)) * width, buffers.trials, trial * width, width
            )
    return kept


@inline
def prefetch_island(islands: Islands, home: int) -> None:
    population, width = islands.members.shape[2:]
    for line in range(0, min(population * width, _PREFETCHED), _LINE // 2):
        prefetch(islands.members, home * population * width + line)
    for line in range(0, population, _LINE // 8):
        prefetch(islands.cost, home * population + line)
        prefetch(islands.wrong, home * population + line)


@inline
def breed_run(
    constants: DEConstants, islands: Islands, buffers: TrialBuffers, slot: int, generation: int, size: int, count: int
) -> int:
    hosted, population = islands.members.shape[1:3]
    words = population * constants.donors + (population * size + 1) // 2
    for island in range(hosted):
        prefetch_island(islands, slot * hosted + island)
        draw(buffers.words, words, constants.key, islands.runs[slot], generation, BREED + constants.stream + island)
        _pick_donors(constants, buffers, population, islands.best[slot, island])
        if constants.mutation == 0.5 and constants.terms[3] == constants.terms[4]:
            _breed(constants, islands, buffers, slot * hosted + island, size, count, True)
        else:
            _breed(constants, islands, buffers, slot * hosted + island, size, count, False)
        count = _keep_changed(buffers, slot * hosted + island, population, count)
    return count


@kernel
def populate(constants: DEConstants, islands: Islands, size: int, words: np.ndarray) -> None:
    """First members, uniform over the weight range."""
    runs, hosted, population = islands.cost.shape
    generation = np.int64(0)  # a literal would make numba compile `draw` twice
    for slot in range(runs):
        for island in range(hosted):
            stream = START + constants.stream + island
            draw(words, population * size, constants.key, islands.runs[slot], generation, stream)
            for member in range(population):
                weights, bits = islands.members[slot, island, member], words[member * size :]
                for index in range(size):
                    weights[index] = constants.low + (
                        (np.int64(bits[index]) * (constants.high - constants.low + 1)) >> 32
                    )
