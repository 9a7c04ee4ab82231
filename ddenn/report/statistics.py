"""Picks the test that fits each pair of samples, and draws ranks from the tests."""

import math
from collections.abc import Hashable, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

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
    streams = [numbers.setdefault(tuple(sample.streams), len(numbers)) for sample in samples]
    sets = [frozenset(key) for key in numbers]
    pairable = {
        (one, other)
        for one, other in {(streams[first], streams[second]) for first, second in wanted}
        if len(sets[one] & sets[other]) >= FEWEST_PAIRED_RUNS
    }

    def batch_of(places: Places) -> Hashable:
        first, second = samples[places[0]], samples[places[1]]
        both = streams[places[0]], streams[places[1]]
        return both if both in pairable else None, len(first.costs), len(second.costs)

    pairs: dict[Places, Pair] = {}
    for batch in partition(wanted, batch_of):
        first, second = batch[0]
        size = max(1, _VALUES_AT_ONCE // (len(samples[first].costs) + len(samples[second].costs)))
        for start in range(0, len(batch), size):
            some = batch[start : start + size]
            tested = _test_alike(samples, some, paired=(streams[first], streams[second]) in pairable)
            pairs.update(zip(some, tested, strict=True))
    p_values = [pairs[places].p for places in wanted]
    adjusted = holm(p_values) if correct else p_values
    return {places: Pair(p, *pairs[places][1:]) for places, p in zip(wanted, adjusted, strict=True)}


def _test_alike(samples: Sequence[Sample], batch: Sequence[Places], *, paired: bool) -> list[Pair]:
    """A paired test sees only the runs that both samples have."""
    sides = [[samples[places[side]] for places in batch] for side in (0, 1)]
    kept: list[slice | list[int]] = [slice(None)] * 2
    if paired:
        first, second = ({stream: run for run, stream in enumerate(side[0].streams)} for side in sides)
        kept = [[runs[stream] for stream in first if stream in second] for runs in (first, second)]
    costs = [np.array([sample.costs for sample in side])[:, runs] for side, runs in zip(sides, kept, strict=True)]
    p, lead, by_ert = np.ones(len(batch)), np.zeros(len(batch)), np.zeros(len(batch), bool)
    if sides[0][0].spent is not None:
        spent = [np.array([sample.spent for sample in side])[:, runs] for side, runs in zip(sides, kept, strict=True)]
        solved = list(map(np.isfinite, costs))
        by_ert = np.minimum(*(side.sum(axis=1) for side in solved)) >= FEWEST_SUCCESSES
        p[by_ert], lead[by_ert] = _test_erts(
            [side[by_ert] for side in spent], [side[by_ert] for side in solved], paired
        )
    if not by_ert.all():
        by_order = significance.signed_rank if paired else significance.mann_whitney
        p[~by_ert], lead[~by_ert] = by_order(*(side[~by_ert] for side in costs))
    names = (SIGNED_RANK, PAIRED_T) if paired else (MANN_WHITNEY, INDEPENDENT_T)
    tests = [names[chosen] for chosen in by_ert.tolist()]
    return list(map(Pair, p.tolist(), significance.chance_to_win(*costs).tolist(), (lead > 0).tolist(), tests))


def _test_erts(spent: list[np.ndarray], solved: list[np.ndarray], paired: bool) -> significance.Outcome:
    """Charges each run its evaluations, and pays it the ERT of both samples together if it succeeded.

    The mean balances of two samples are equal just if their ERTs are. Since the noise is thus judged as if they were
    equal, a sample that has had no costly failure yet does not pass for a precise one.
    """
    totals, successes = (np.array([side.sum(axis=1) for side in sides]) for sides in (spent, solved))
    common = (totals.sum(axis=0) / successes.sum(axis=0))[:, None]
    balances = [evaluations / common - succeeded for evaluations, succeeded in zip(spent, solved, strict=True)]
    p, lead = (significance.paired_t if paired else significance.independent_t)(*balances)
    first, second = totals / successes
    return np.where(np.isclose(first, second, rtol=EQUAL_ERTS), 1, p), lead


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction. The adjusted values can be compared with ALPHA as they are."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def smallest_p(first_runs: int, second_runs: int, *, paired: bool = False) -> float:
    """The exact p-value of two samples that do not overlap."""
    return 2 * 0.5 ** min(first_runs, second_runs) if paired else 2 / math.comb(first_runs + second_runs, first_runs)


def verdict(pair: Pair, first: Sample, second: Sample) -> int:
    """1 if the first is better, -1 if it is worse, and 0 if the test finds no difference or contradicts the scores."""
    contradicts = first.score > second.score if pair.first_leads else first.score < second.score
    return 0 if pair.p >= ALPHA or contradicts else 1 if pair.first_leads else -1


def rank(samples: Sequence[Sample], *, correct: bool = False, all_pairs: bool = False) -> Ranking:
    """Sorts by score, chains neighbours that do not differ, and gives each chain its mean position.

    This is the 2014 paper's Table III. Only neighbours are tested, unless the correction or the caller needs all pairs.
    """
    order = sorted(range(len(samples)), key=lambda index: samples[index].score)
    neighbours = [(min(both), max(both)) for both in pairwise(order)]
    wanted = list(combinations(range(len(samples)), 2)) if correct or all_pairs else neighbours
    pairs = compare(samples, wanted, correct=correct)
    ends = [end for end, places in enumerate(neighbours, 1) if pairs[places].p < ALPHA]
    ranks = [0.0] * len(samples)
    for start, end in pairwise([0, *ends, len(order)]):
        for index in order[start:end]:
            ranks[index] = (start + 1 + end) / 2
    return Ranking(ranks, pairs)


def friedman(scores: np.ndarray) -> Friedman:
    """Friedman's test on a row of scores for each problem. With two columns it is the sign test, and exact."""
    variants = scores.shape[1]
    ranks = stats.rankdata(scores, axis=1)
    centred = ranks - (variants + 1) / 2
    # This form allows for ties. Where all tie, both sums are 0.
    statistic = (variants - 1) * np.square(centred.sum(axis=0)).sum() / (np.square(centred).sum() or 1)
    p = stats.chi2.sf(statistic, variants - 1)
    if variants == 2 and (decided := np.count_nonzero(centred[:, 0])):
        p = stats.binomtest(np.count_nonzero(centred[:, 0] > 0), decided).pvalue
    return Friedman(ranks.mean(axis=0), float(statistic), float(p))


def critical_difference(problems: int, variants: int) -> float:
    """Nemenyi's: mean ranks that are further apart than this differ."""
    reach = stats.studentized_range.ppf(1 - ALPHA, variants, np.inf) / math.sqrt(2)
    return reach * math.sqrt(variants * (variants + 1) / (6 * problems))


def friedman_can_tell(problems: int, variants: int) -> bool:
    """Whether Friedman's test would find a difference if the variants had the same order on every problem."""
    return friedman(np.tile(np.arange(variants), (problems, 1))).p < ALPHA
