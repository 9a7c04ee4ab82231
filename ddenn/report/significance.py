"""SciPy's two-tailed tests, applied to many pairs of samples at once.

Each function takes a row for each pair, in which lower is better. It gives the p-value that SciPy gives for that pair
alone, and a lead, which is positive where the first sample is better. Given a whole batch, SciPy would choose between
its exact and its asymptotic method once for all rows, so the rows are parted by method here.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

Outcome = tuple[np.ndarray, np.ndarray]

# SciPy's limits on the number of runs for an exact p-value.
_EXACT_U, _EXACT_SIGNED_RANK, _EXACT_WITH_TIES = 8, 50, 13
_SIGNS_AT_ONCE = 10**6
_NO_LEAD = 1e-12


def mann_whitney(first: np.ndarray, second: np.ndarray) -> Outcome:
    both = np.hstack([first, second])
    alike = both.min(axis=1) == both.max(axis=1)
    exact = ~_has_ties(both) & (min(first.shape[1], second.shape[1]) <= _EXACT_U)

    p = np.ones(len(both))
    for rows, method in ((exact, "exact"), (~exact & ~alike, "asymptotic")):
        if rows.any():
            p[rows] = stats.mannwhitneyu(first[rows], second[rows], axis=1, method=method).pvalue
    return p, chance_to_win(first, second) - 0.5


def chance_to_win(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Gives Vargha and Delaney's A: the chance that a run of the first beats one of the second. A tie counts half."""
    runs, others = first.shape[1], second.shape[1]
    rank_sum = stats.rankdata(np.hstack([first, second]), axis=1)[:, runs:].sum(axis=1)
    return (rank_sum - others * (others + 1) / 2) / (runs * others)


def signed_rank(first: np.ndarray, second: np.ndarray) -> Outcome:
    """Applies Wilcoxon's test, in which runs with no difference are left out."""
    gains = _gains(first, second)
    zeros = np.count_nonzero(gains == 0, axis=1)
    signed_ranks = np.sign(gains) * (stats.rankdata(abs(gains), axis=1) - zeros[:, None])

    runs = gains.shape[1]
    tied = _has_ties(abs(gains)) | (zeros > 0)
    exact = ~tied & (runs <= _EXACT_SIGNED_RANK)
    permuted = tied & (zeros < runs) & (runs <= _EXACT_WITH_TIES)
    asymptotic = ~exact & ~permuted & (zeros < runs)

    p = np.ones(len(gains))
    for rows, method in ((exact, "exact"), (asymptotic, "asymptotic")):
        if rows.any():
            p[rows] = stats.wilcoxon(signed_ranks[rows], axis=1, method=method).pvalue
    if permuted.any():
        p[permuted] = _over_all_signs(signed_ranks[permuted])
    return p, signed_ranks.sum(axis=1)


def _over_all_signs(signed_ranks: np.ndarray) -> np.ndarray:
    """Gives the exact p-value where ranks tie. `stats.wilcoxon` would rank anew, in Python, for each set of signs."""
    batch = max(1, _SIGNS_AT_ONCE // signed_ranks.size)
    every_set = {"permutation_type": "samples", "n_resamples": np.inf, "vectorized": True, "batch": batch}
    return stats.permutation_test([signed_ranks], np.sum, axis=1, **every_set).pvalue


def paired_t(first: np.ndarray, second: np.ndarray) -> Outcome:
    gains = _gains(first, second)
    lead = gains.mean(axis=1)
    return _t_test(lead, stats.ttest_1samp, gains, 0), lead


def independent_t(first: np.ndarray, second: np.ndarray) -> Outcome:
    """Gives the larger of Student's and Welch's p.

    Student's is too small where the smaller sample varies more, and Welch's where it happens to lack a rare failure.
    """
    lead = second.mean(axis=1) - first.mean(axis=1)
    student = _t_test(lead, stats.ttest_ind, first, second, equal_var=True)
    welch = _t_test(lead, stats.ttest_ind, first, second, equal_var=False)
    return np.maximum(student, welch), lead


def _t_test(lead: np.ndarray, test: Callable[..., Any], *samples: Any, **options: Any) -> np.ndarray:
    """Applies one of SciPy's t tests. Samples with no variance differ unless their `lead` is mere rounding."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # which it raises for such samples
        p = test(*samples, axis=1, **options).pvalue
    return np.where(abs(lead) <= _NO_LEAD, 1, p)


def _gains(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Subtracts, and rounds to 36 bits, so that two gains of one test row tie whatever their floating-point errors."""
    with np.errstate(invalid="ignore"):
        fraction, exponent = np.frexp(np.where(first == second, 0, second - first))
    return np.ldexp(np.round(fraction * 2.0**36), exponent - 36)


def _has_ties(rows: np.ndarray) -> np.ndarray:
    ordered = np.sort(rows, axis=1)
    return (ordered[:, 1:] == ordered[:, :-1]).any(axis=1)
