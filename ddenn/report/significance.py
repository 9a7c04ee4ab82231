"""Two-tailed tests on many pairs of samples at once. Each takes a row for each pair, in which lower is better.

Each gives the p-value that SciPy gives for that pair alone, and a lead: positive where the first sample is better.
"""

from functools import lru_cache

import numpy as np
from scipy import stats

Outcome = tuple[np.ndarray, np.ndarray]

# SciPy's limits on the number of runs for an exact p-value.
_EXACT_U, _EXACT_SIGNED_RANK, _EXACT_WITH_TIES = 8, 50, 13


def mann_whitney(first: np.ndarray, second: np.ndarray) -> Outcome:
    both = np.sort(np.hstack([first, second]), axis=1)
    exact = ~_has_ties(both) & (min(first.shape[1], second.shape[1]) <= _EXACT_U)
    p, alike = np.ones(len(both)), both[:, 0] == both[:, -1]
    for rows, method in ((exact, "exact"), (~exact & ~alike, "asymptotic")):
        if rows.any():
            p[rows] = stats.mannwhitneyu(first[rows], second[rows], axis=1, method=method).pvalue
    return p, chance_to_win(first, second) - 0.5


def chance_to_win(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Vargha and Delaney's A: the chance that a run of the first beats one of the second, a tie counting half."""
    runs, others = first.shape[1], second.shape[1]
    places = stats.rankdata(np.hstack([first, second]), axis=1)[:, runs:].sum(axis=1)
    return (places - others * (others + 1) / 2) / (runs * others)


def signed_rank(first: np.ndarray, second: np.ndarray) -> Outcome:
    """Wilcoxon's test, in which runs with no difference are left out."""
    gains = _gains(first, second)
    runs, differ = gains.shape[1], gains != 0
    ranks = (stats.rankdata(abs(gains), axis=1) - (~differ).sum(axis=1, keepdims=True)) * differ
    tied = _has_ties(np.sort(abs(gains), axis=1)) | ~differ.all(axis=1)
    exact = runs <= np.where(tied, _EXACT_WITH_TIES, _EXACT_SIGNED_RANK)

    lead = (ranks * np.sign(gains)).sum(axis=1)
    p = 2 * stats.norm.sf(abs(lead) / np.sqrt(np.maximum(np.square(ranks).sum(axis=1), 1)))
    # SciPy's own exact test takes milliseconds a pair where there are ties, so the counts are made here and kept.
    doubled = np.sort(2 * ranks[exact], axis=1).astype(np.int64)
    smaller = (ranks.sum(axis=1) - abs(lead))[exact].astype(np.int64)
    p[exact] = [2 * _rank_sum_cdf(row.tobytes())[total] for row, total in zip(doubled, smaller, strict=True)]
    return np.minimum(p, 1), lead


@lru_cache(4096)
def _rank_sum_cdf(ranks: bytes) -> np.ndarray:
    """The distribution of a sum in which each of these whole numbers counts by the toss of a coin."""
    numbers = np.frombuffer(ranks, np.int64)
    chances = np.zeros(numbers.sum() + 1)
    chances[0] = 1
    for number in numbers[numbers > 0]:
        chances[number:] += chances[:-number].copy()
    return np.cumsum(chances) / chances.sum()


def paired_t(first: np.ndarray, second: np.ndarray) -> Outcome:
    gains = _gains(first, second)
    return _student(gains.mean(axis=1), gains.var(axis=1, ddof=1) / gains.shape[1], gains.shape[1] - 1)


def independent_t(first: np.ndarray, second: np.ndarray) -> Outcome:
    """The larger of Student's and Welch's p.

    Student's is too small where the smaller sample varies more, and Welch's where it happens to lack a rare failure.
    """
    runs, others = first.shape[1], second.shape[1]
    lead, one, other = second.mean(axis=1) - first.mean(axis=1), first.var(axis=1, ddof=1), second.var(axis=1, ddof=1)
    pooled = ((runs - 1) * one + (others - 1) * other) / (runs + others - 2)
    student, _ = _student(lead, pooled * (1 / runs + 1 / others), runs + others - 2)
    one, other = one / runs, other / others
    with np.errstate(invalid="ignore"):
        freedom = (one + other) ** 2 / (one**2 / (runs - 1) + other**2 / (others - 1))
    welch, _ = _student(lead, one + other, np.nan_to_num(freedom, nan=1))
    return np.maximum(student, welch), lead


def _student(lead: np.ndarray, variance: np.ndarray, freedom: np.ndarray | int) -> Outcome:
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(np.isclose(lead, 0, atol=1e-12), 0, lead / np.sqrt(variance))
    return 2 * stats.t.sf(abs(t), freedom), lead


def _gains(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rounded to 36 bits, so that two gains of one test row tie, though their floating-point errors differ."""
    with np.errstate(invalid="ignore"):
        fraction, exponent = np.frexp(np.where(first == second, 0, second - first))
    return np.ldexp(np.round(fraction * 2.0**36), exponent - 36)


def _has_ties(sorted_rows: np.ndarray) -> np.ndarray:
    return (sorted_rows[:, 1:] == sorted_rows[:, :-1]).any(axis=1)
