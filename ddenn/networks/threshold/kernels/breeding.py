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
_CACHE_LINE = 64  # bytes
_SELF, _BEST = 0, 6  # rows of `TrialBuffers.picks`; 1 to 5 are the random members r1 to r5

# The settings whose every value the kernels support.
_SUPPORTED = (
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
    """Gives the nearest settings that the kernels support. Options that they lack are reset to their defaults."""
    supported = {name: getattr(settings, name) for name in _SUPPORTED}
    supported["strategy"] = settings.strategy if settings.strategy in TERMS else "current-to-best"
    supported["boundary"] = settings.boundary if settings.boundary in ("wrap", "clip") else "clip"
    supported["hidden"] = settings.hidden if isinstance(settings.hidden, int) else settings.hidden[0]
    return DDESettings(**supported)


class DEConstants(NamedTuple):
    """The settings of the search for one objective, in the form that the kernels take."""

    key: int  # the seed, as a Philox key
    stream: int  # the random stream of the first hosted island; those of the others follow
    terms: tuple[int, ...]  # an entry of TERMS
    donors: int  # the number of random members in a mutant
    mutation: float  # F
    crossover: int  # CR as a threshold: a component crosses over where 15 random bits are at most this
    low: int
    high: int
    clips: bool  # whether a weight that is out of range is clipped, rather than wrapped
    solved_below: float  # a run stops when an island's best misclassifies fewer rows than this


class Islands(NamedTuple):
    """The islands that one rank hosts, for every run in flight. The axes are slot, island, member and weight."""

    members: np.ndarray  # each is padded with zeros to a multiple of 16 weights
    cost: np.ndarray
    wrong: np.ndarray  # the number of rows that each member misclassifies
    best: np.ndarray  # each island's first member with the lowest cost
    runs: np.ndarray  # the number of the run in each slot
    stopped: np.ndarray  # the generation after which each run stopped, or NEVER


class TrialBuffers(NamedTuple):
    """Scratch space for the trial vectors of a few runs."""

    # These hold one island at a time.
    words: np.ndarray  # random 32-bit words
    half_words: np.ndarray  # the same memory, as 16-bit draws
    picks: np.ndarray  # for each member: itself, r1 to r5, and the best
    offsets: np.ndarray  # where in `Islands.members` the five terms of each member's mutant start
    changed: np.ndarray  # whether each member's trial differs from it

    # These have a row for each trial of the batch.
    trials: np.ndarray
    parents: np.ndarray
    flat_islands: np.ndarray
    winners: np.ndarray  # a list of the trials that replace their parents
    wrong: np.ndarray
    cost: np.ndarray


def constants_for(settings: DDESettings, objective: Objective, stream: int) -> DEConstants:
    low, high = settings.weight_range
    return DEConstants(
        key=philox.key(settings.seed),
        stream=stream,
        terms=TERMS[settings.strategy],
        donors=MUTATIONS[settings.strategy].donors,
        mutation=float(settings.mutation),
        crossover=round(settings.crossover * 2**15) - 1,
        low=low,
        high=high,
        clips=settings.boundary == "clip",
        solved_below=float(settings.stop_error * len(objective.lookups)),
    )


def buffers_for(islands: int, population: int, width: int) -> TrialBuffers:
    """Allocates the buffers for a batch, which holds all trials of at least one run."""
    capacity = padded(max(TRIALS_A_BATCH, islands * population), LANES) + 1
    words = philox.word_buffer(population * (5 + width))
    return TrialBuffers(
        words=words,
        half_words=words.view(np.uint16),
        picks=aligned((_BEST + 1, padded(population, 8)), np.uint32),
        offsets=aligned((5, padded(population, 8)), np.int64),
        changed=np.zeros(population, np.int32),
        trials=aligned((capacity, width), np.int16),
        parents=np.zeros(capacity, np.int64),
        flat_islands=np.zeros(capacity, np.int64),
        winners=np.zeros(capacity, np.int64),
        wrong=np.zeros(capacity, np.int32),
        cost=np.zeros(capacity),
    )


@inline
def copy_weights(source: np.ndarray, start: int, target: np.ndarray, target_start: int, width: int) -> None:
    """Copies `width` weights, which must be a multiple of 16, from one flat offset to another."""
    for index in range(0, width, 16):
        store(target, target_start + index, load(source, start + index, 16))


@inline
def record_score(islands: Islands, flat_island: int, member: int, cost: float, wrong: int) -> None:
    """Records the score of a new member, and updates its island's best."""
    population = islands.cost.shape[2]
    best = at(islands.best, flat_island)
    lowest = at(islands.cost, flat_island * population + best)

    put(islands.cost, flat_island * population + member, cost)
    put(islands.wrong, flat_island * population + member, wrong)

    is_best = (cost < lowest) | ((cost == lowest) & (member < best))
    put(islands.best, flat_island, member if is_best else best)


@inline
def _pick_donors(constants: DEConstants, buffers: TrialBuffers, population: int, best: int) -> None:
    """Draws for each member, uniformly, donors that differ from it and from each other. It does eight at a time."""
    picks = buffers.picks
    stride = picks.shape[1]
    for member in range(0, population, 8):
        store(picks, member, lane_numbers(np.uint32, 8) + member)
        store(picks, _BEST * stride + member, fill(best, np.uint32, 8))

        # Only 20 bits of a word are used, so that the product fits a 32-bit lane.
        for donor in range(1, constants.donors + 1):
            bits = load(buffers.words, (donor - 1) * population + member, 8) >> 12
            store(picks, donor * stride + member, (bits * (population - donor)) >> 20)

        # Each draw is an index among the members not yet taken (a Lehmer code), so step over those that were.
        for donor in range(constants.donors, 0, -1):
            index = load(picks, donor * stride + member, 8)
            for earlier in range(donor - 1, -1, -1):
                index = index + convert(index >= load(picks, earlier * stride + member, 8), np.uint32)
            store(picks, donor * stride + member, index)


@inline
def _mutant(constants: DEConstants, base: Any, difference: Any, f_is_half: bool) -> Any:
    """Gives base + F * difference, rounded and brought into the weight range. F = 0.5 needs no floating point."""
    if f_is_half:
        twice = base + base + difference
        mutant = (twice + ((twice >> 1) & 1)) >> 1  # halves round to even
    else:
        real = convert(base, np.float64) + convert(difference, np.float64) * constants.mutation
        mutant = convert(convert(round_even(real), np.int32), np.int16)

    if constants.clips:
        return minimum(maximum(mutant, constants.low), constants.high)

    # A weight u that is out of range wraps to sign(u) (|u| mod -low). The modulus is a power of two for every range.
    remainder = magnitude(mutant) & (-constants.low - 1)
    return where(mutant > constants.high, remainder, where(mutant < constants.low, 0 - remainder, mutant))


@inline
def _breed(
    constants: DEConstants,
    islands: Islands,
    buffers: TrialBuffers,
    flat_island: int,
    size: int,
    count: int,
    half_of_one_difference: bool,
) -> None:
    """Appends an island's trial vectors to the `count` in the buffers, and flags those that differ from their parent.

    The last argument is a constant, so that the paper's mutants, base + (a - b) / 2, get a loop of their own.
    """
    members = islands.members
    population, width = members.shape[2], members.shape[3]
    picks = buffers.picks
    stride = picks.shape[1]

    for term in range(3 if half_of_one_difference else 5):
        for member in range(0, population, 8):
            picked = convert(load(picks, constants.terms[term] * stride + member, 8), np.int64)
            store(buffers.offsets, term * stride + member, (picked + flat_island * population) * width)

    for member in range(population):
        base = at(buffers.offsets, member)
        a = at(buffers.offsets, stride + member)
        b = at(buffers.offsets, 2 * stride + member)
        c = at(buffers.offsets, 3 * stride + member)
        d = at(buffers.offsets, 4 * stride + member)
        first_draw = 2 * constants.donors * population + member * size  # the donors' words come first

        changed = fill(0, np.int16, 16)
        for index in range(0, width, 16):
            difference = load(members, a + index, 16) - load(members, b + index, 16)
            if not half_of_one_difference:
                difference = difference + load(members, c + index, 16) - load(members, d + index, 16)
            base_weights = load(members, base + index, 16)
            mutant = _mutant(constants, base_weights, difference, half_of_one_difference or constants.mutation == 0.5)

            # Binomial crossover, with no component forced to come from the mutant.
            parent = load(members, (flat_island * population + member) * width + index, 16)
            draws = convert(load(buffers.half_words, first_draw + index, 16) >> 1, np.int16)
            trial = where(draws > constants.crossover, parent, mutant)

            changed = changed | (trial ^ parent)
            store(buffers.trials, (count + member) * width + index, trial)
        put(buffers.changed, member, any_lane(changed != 0))


@inline
def _keep_changed(buffers: TrialBuffers, flat_island: int, population: int, count: int) -> int:
    """Drops an island's trials that equal their parent, whose score is known. Gives the new size of the batch.

    Doing so while breeding would make each trial's address wait for the trial before.
    """
    width = buffers.trials.shape[1]
    kept = count
    for member in range(population):
        put(buffers.parents, kept, member)
        put(buffers.flat_islands, kept, flat_island)
        kept += at(buffers.changed, member)

    if kept < count + population:  # close the gaps
        for trial in range(count, kept):
            source = count + at(buffers.parents, trial)
            copy_weights(buffers.trials, source * width, buffers.trials, trial * width, width)
    return kept


@inline
def prefetch_island(islands: Islands, flat_island: int) -> None:
    """Asks the CPU to load an island's members and scores into its cache."""
    population, width = islands.members.shape[2:]
    for line in range(0, min(population * width, _PREFETCHED), _CACHE_LINE // 2):
        prefetch(islands.members, flat_island * population * width + line)

    for line in range(0, population, _CACHE_LINE // 8):
        prefetch(islands.cost, flat_island * population + line)
        prefetch(islands.wrong, flat_island * population + line)


@inline
def breed_run(
    constants: DEConstants, islands: Islands, buffers: TrialBuffers, slot: int, generation: int, size: int, count: int
) -> int:
    """Appends the trials of a run's hosted islands to the `count` in the buffers. Gives the new size of the batch."""
    hosted, population = islands.members.shape[1:3]
    words = population * constants.donors + (population * size + 1) // 2  # one for a donor, and half for a component

    for island in range(hosted):
        flat_island = slot * hosted + island
        prefetch_island(islands, flat_island)
        draw(buffers.words, words, constants.key, islands.runs[slot], generation, BREED + constants.stream + island)
        _pick_donors(constants, buffers, population, islands.best[slot, island])

        if constants.mutation == 0.5 and constants.terms[3] == constants.terms[4]:  # c - d is zero
            _breed(constants, islands, buffers, flat_island, size, count, True)
        else:
            _breed(constants, islands, buffers, flat_island, size, count, False)
        count = _keep_changed(buffers, flat_island, population, count)
    return count


@kernel
def populate(constants: DEConstants, islands: Islands, size: int, words: np.ndarray) -> None:
    """Draws the first members of every island, uniformly from the weight range."""
    runs, hosted, population = islands.cost.shape
    generation = np.int64(0)  # a literal would make numba compile `draw` twice
    weight_values = constants.high - constants.low + 1

    for slot in range(runs):
        for island in range(hosted):
            stream = START + constants.stream + island
            draw(words, population * size, constants.key, islands.runs[slot], generation, stream)

            for member in range(population):
                weights = islands.members[slot, island, member]
                bits = words[member * size :]
                for index in range(size):
                    weights[index] = constants.low + ((np.int64(bits[index]) * weight_values) >> 32)
