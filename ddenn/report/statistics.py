"""Two-tailed Mann-Whitney U tests between samples, and the ranks that follow (the 2014 paper's Table III)."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

ALPHA = 0.05
# Three runs against three cannot give a p-value under 0.1, however far apart they lie.
FEWEST_RUNS = 4


class Pair(NamedTuple):
    p: float
    effect: float  # Vargha and Delaney's A: the chance that a run of the first beats one of the second; a tie is half


class Ranking(NamedTuple):
    ranks: list[float]  # 1 is the best
    pairs: dict[tuple[int, int], Pair]  # by the two samples' positions, the lower first


def compare(first: np.ndarray, second: np.ndarray) -> Pair:
    """Tests two samples in which lower is better."""
    if np.all(np.concatenate([first, second]) == first[0]):  # the normal approximation would divide by zero
        return Pair(1.0, 0.5)
    test = mannwhitneyu(first, second, alternative="two-sided")
    return Pair(float(test.pvalue), 1 - float(test.statistic) / (len(first) * len(second)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction. The adjusted values can be compared with ALPHA as they are."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def smallest_p(first_runs: int, second_runs: int) -> float:
    """The exact p-value of two samples that do not overlap."""
    return 2 / math.comb(first_runs + second_runs, first_runs)


def rank(samples: Sequence[np.ndarray], *, higher_is_better: bool = False, correct: bool = False) -> Ranking:
    """Sorts by mean, chains neighbours that do not differ, and gives each chain its mean position."""
    sign = -1.0 if higher_is_better else 1.0
    # A run that diverged to NaN is the worst, not a reason to have no answer.
    costs = [np.where(np.isnan(sample), np.inf, sign * sample) for sample in samples]
    pairs = {(i, j): compare(costs[i], costs[j]) for i, j in combinations(range(len(costs)), 2)}
    if correct:
        adjusted = holm([pair.p for pair in pairs.values()])
        pairs = {key: pair._replace(p=p) for (key, pair), p in zip(pairs.items(), adjusted, strict=True)}

    order = sorted(range(len(costs)), key=lambda index: costs[index].mean())
    ranks, start = [0.0] * len(costs), 0
    for end in range(1, len(order) + 1):
        if end == len(order) or pairs[min(order[end - 1 : end + 1]), max(order[end - 1 : end + 1])].p < ALPHA:
            for index in order[start:end]:
                ranks[index] = (start + 1 + end) / 2
            start = end
    return Ranking(ranks, pairs)
