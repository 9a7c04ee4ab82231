"""Picks the test that fits each pair of samples, and draws ranks from the tests."""

import math
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ddenn.report import significance
from ddenn.report.groups import partition

ALPHA = 0.05
# With fewer runs than these, no result can give p < ALPHA.
FEWEST_RUNS, FEWEST_PAIRED_RUNS = 4, 6
# With fewer successes, an ERT is too uncertain for a t test.
FEWEST_SUCCESSES = 5
# ERTs within this share of each other tie. Otherwise the same runs, given up one generation sooner, would win.
EQUAL_ERTS = 0.01

MANN_WHITNEY, SIGNED_RANK = "Mann-Whitney U", "Wilcoxon signed-rank"
INDEPENDENT_T, PAIRED_T = "two-sample t", "paired t"
_VALUES_AT_ONCE = 10**6

Places = tuple[int, int]


class Sample(NamedTuple):
    """One result of one group. Lower is better."""

    costs: np.ndarray  # one a run; a run that diverged or failed costs infinity
    score: float  # by which samples are sorted: a mean, a median or an ERT
    streams: Sequence[Hashable] = ()  # one a run; runs of two samples that are equal in this form a pair
    spent: np.ndarray | None = None  # where the score is an ERT, each run's evaluations, those of failures too


class Pair(NamedTuple):
    p: float
    effect: float  # Vargha and Delaney's A: the chance that a run of the first beats one of the second; a tie is half
    first_leads: bool
    test: str


class Ranking(NamedTuple):
    ranks: list[float]  # 1 is the best
    pairs: dict[Places, Pair]  # by the two samples' positions, the lower first


class Friedman(NamedTuple):
    mean_ranks: np.ndarray
    statistic: float
    p: float


def compare(samples: Sequence[Sample], wanted: Sequence[Places], *, correct: bool = False) -> dict[Places, Pair]:
    """Tests the `wanted` pairs, with Holm's correction over them if asked. Pairs of like shape are tested together."""
    numbers: dict[tuple[Hashable, ...], int] = {}
    stream_lists = [numbers.setdefault(tuple(sample.streams), len(numbers)) for sample in samples]
    stream_sets = [frozenset(streams) for streams in numbers]

    @cache
    def pairing(one: int, other: int) -> Places | None:
        """Gives a key for pairs whose runs match up alike, or None where too few runs match."""
        return (one, other) if len(stream_sets[one] & stream_sets[other]) >= FEWEST_PAIRED_RUNS else None

    def shape_of(places: Places) -> tuple[Places | None, int, int]:
        first, second = places
        return pairing(stream_lists[first], stream_lists[second]), len(samples[first].costs), len(samples[second].costs)

    pairs: dict[Places, Pair] = {}
    for alike in partition(wanted, shape_of):
        matched, runs, others = shape_of(alike[0])
        size = max(1, _VALUES_AT_ONCE // (runs + others))
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            pairs.update(zip(batch, _test_batch(samples, batch, paired=matched is not None), strict=True))

    p_values = [pairs[places].p for places in wanted]
    adjusted = holm(p_values) if correct else p_values
    return {places: Pair(p, *pairs[places][1:]) for places, p in zip(wanted, adjusted, strict=True)}


def _test_batch(samples: Sequence[Sample], batch: Sequence[Places], *, paired: bool) -> list[Pair]:
    """Tests pairs of one shape. Each list in here has two items: for the pairs' first samples, and for their second."""
    sides = [[samples[places[side]] for places in batch] for side in (0, 1)]
    kept = _shared_runs(sides[0][0], sides[1][0]) if paired else [slice(None), slice(None)]
    costs = [np.array([sample.costs for sample in side])[:, runs] for side, runs in zip(sides, kept, strict=True)]

    p = np.ones(len(batch))
    lead = np.zeros(len(batch))
    by_ert = np.zeros(len(batch), bool)
    if sides[0][0].spent is not None:
        by_ert = np.minimum(*(np.isfinite(side).sum(axis=1) for side in costs)) >= FEWEST_SUCCESSES
    if by_ert.any():
        spent = [np.array([sample.spent for sample in side])[:, runs] for side, runs in zip(sides, kept, strict=True)]
        solved = [np.isfinite(side[by_ert]) for side in costs]
        p[by_ert], lead[by_ert] = _test_erts([side[by_ert] for side in spent], solved, paired)
    if not by_ert.all():
        rank_test = significance.signed_rank if paired else significance.mann_whitney
        p[~by_ert], lead[~by_ert] = rank_test(*(side[~by_ert] for side in costs))

    rank_name, t_name = (SIGNED_RANK, PAIRED_T) if paired else (MANN_WHITNEY, INDEPENDENT_T)
    tests = [t_name if chosen else rank_name for chosen in by_ert.tolist()]
    effects = significance.chance_to_win(*costs)
    return list(map(Pair, p.tolist(), effects.tolist(), (lead > 0).tolist(), tests))


def _shared_runs(first: Sample, second: Sample) -> list[Any]:
    """Gives the places, in each sample, of the runs that both have. A paired test sees only those."""
    places = [{stream: run for run, stream in enumerate(sample.streams)} for sample in (first, second)]
    shared = [stream for stream in first.streams if stream in places[1]]
    return [[own[stream] for stream in shared] for own in places]


def _test_erts(spent: list[np.ndarray], solved: list[np.ndarray], paired: bool) -> significance.Outcome:
    """Charges each run its evaluations, and pays it the ERT of both samples together if it succeeded.

    The mean balances of two samples are equal just if their ERTs are. Since the noise is thus judged as if they were
    equal, a sample that has had no costly failure yet does not pass for a precise one.
    """
    totals = np.array([side.sum(axis=1) for side in spent])
    successes = np.array([side.sum(axis=1) for side in solved])
    common_ert = (totals.sum(axis=0) / successes.sum(axis=0))[:, None]
    balances = [evaluations / common_ert - succeeded for evaluations, succeeded in zip(spent, solved, strict=True)]

    t_test = significance.paired_t if paired else significance.independent_t
    p, lead = t_test(*balances)
    first, second = totals / successes
    return np.where(np.isclose(first, second, rtol=EQUAL_ERTS), 1, p), lead


def holm(p_values: Sequence[float]) -> list[float]:
    """Applies Holm's step-down correction. The adjusted values can be compared with ALPHA as they are."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def smallest_p(first_runs: int, second_runs: int, *, paired: bool = False) -> float:
    """Gives the exact p-value of two samples that do not overlap."""
    return 2 * 0.5 ** min(first_runs, second_runs) if paired else 2 / math.comb(first_runs + second_runs, first_runs)


def verdict(pair: Pair, first: Sample, second: Sample) -> int:
    """Gives 1 if the first is better and -1 if it is worse. It is 0 if the test finds nothing, or defies the scores."""
    contradicts = first.score > second.score if pair.first_leads else first.score < second.score
    if pair.p >= ALPHA or contradicts:
        return 0
    return 1 if pair.first_leads else -1


def rank_by_pairs(samples: Sequence[Sample], *, correct: bool = False) -> Ranking:
    """Tests all pairs. A sample's rank is 1, plus 1 for each that is better, plus a half for each that does not differ.

    Where the samples fall into tiers that differ, this is each tier's mean position, as in `rank_by_neighbours`.
    """
    pairs = compare(samples, list(combinations(range(len(samples)), 2)), correct=correct)
    ranks = [(len(samples) + 1) / 2] * len(samples)
    for (first, second), pair in pairs.items():
        lead = verdict(pair, samples[first], samples[second])
        ranks[first] -= lead / 2
        ranks[second] += lead / 2
    return Ranking(ranks, pairs)


def rank_by_neighbours(samples: Sequence[Sample], *, correct: bool = False, all_pairs: bool = False) -> Ranking:
    """Sorts by score, chains neighbours that do not differ, and gives each chain its mean position.

    This is the 2014 paper's Table III. Only neighbours are tested, unless the correction or the caller needs all pairs.
    """
    order = sorted(range(len(samples)), key=lambda place: samples[place].score)
    neighbours = [(min(both), max(both)) for both in pairwise(order)]
    wanted = list(combinations(range(len(samples)), 2)) if correct or all_pairs else neighbours
    pairs = compare(samples, wanted, correct=correct)

    chain_ends = [end for end, places in enumerate(neighbours, 1) if pairs[places].p < ALPHA]
    ranks = [0.0] * len(samples)
    for start, end in pairwise([0, *chain_ends, len(order)]):
        for place in order[start:end]:
            ranks[place] = (start + 1 + end) / 2
    return Ranking(ranks, pairs)


def friedman(scores: np.ndarray) -> Friedman:
    """Applies Friedman's test to a row of scores for each problem. With two columns it is the sign test, and exact."""
    variants = scores.shape[1]
    ranks = stats.rankdata(scores, axis=1)
    centred = ranks - (variants + 1) / 2

    # `stats.friedmanchisquare` refuses two variants, and gives NaN where all tie.
    statistic = (variants - 1) * np.square(centred.sum(axis=0)).sum() / (np.square(centred).sum() or 1)
    p = stats.chi2.sf(statistic, variants - 1)

    decided = np.count_nonzero(centred[:, 0])
    if variants == 2 and decided:
        p = stats.binomtest(np.count_nonzero(centred[:, 0] > 0), decided).pvalue
    return Friedman(ranks.mean(axis=0), float(statistic), float(p))


def critical_difference(problems: int, variants: int) -> float:
    """Gives Nemenyi's critical difference: mean ranks that are further apart than this differ."""
    reach = stats.studentized_range.ppf(1 - ALPHA, variants, np.inf) / math.sqrt(2)
    return reach * math.sqrt(variants * (variants + 1) / (6 * problems))


def friedman_can_tell(problems: int, variants: int) -> bool:
    """Tells whether Friedman's test would find a difference if the variants had one order on every problem."""
    return friedman(np.tile(np.arange(variants), (problems, 1))).p < ALPHA
