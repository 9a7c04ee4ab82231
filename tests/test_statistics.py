from itertools import combinations

import numpy as np
import pytest

from ddenn.report.statistics import ALPHA, FEWEST_RUNS, compare, holm, rank, smallest_p

FIVE = np.arange(5.0)


def test_separate_samples_have_the_exact_p_value():
    assert compare(FIVE, FIVE + 10) == pytest.approx((2 / 252, 1.0))
    assert compare(FIVE + 10, FIVE) == pytest.approx((2 / 252, 0.0))


def test_p_value_equals_a_count_over_all_splits():
    first, second = np.array([1.0, 2, 4, 7]), np.array([3.0, 5, 6, 8, 9])
    everyone = {*first, *second}
    wins = [sum(a < b for a in chosen for b in everyone - {*chosen}) for chosen in combinations(everyone, 4)]
    # The first sample wins 5 + 5 + 4 + 2 of the 20 pairings.
    assert compare(first, second) == pytest.approx((np.mean([abs(won - 10) >= 6 for won in wins]), 16 / 20))


def test_ties_count_half():
    assert compare(np.array([1.0, 1, 2, 2]), np.array([2.0, 2, 3, 3])).effect == 14 / 16
    assert compare(np.ones(30), np.ones(30)) == (1.0, 0.5)


def test_fewest_runs_is_the_least_that_can_differ():
    assert smallest_p(FEWEST_RUNS, FEWEST_RUNS) < ALPHA < smallest_p(FEWEST_RUNS - 1, FEWEST_RUNS)


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_groups_that_do_not_differ_share_a_rank():
    samples = [FIVE + 100, FIVE, FIVE + 50.1, FIVE + 50]
    assert rank(samples).ranks == [4, 1, 2.5, 2.5]
    assert rank(samples, higher_is_better=True).ranks == [1, 4, 2.5, 2.5]


def test_a_chain_holds_though_its_ends_differ():
    ranking = rank([FIVE, FIVE + 2.1, FIVE + 4.2])
    assert ranking.pairs[0, 2].p < ALPHA
    assert ranking.ranks == [2, 2, 2]


def test_holm_can_merge_ranks():
    samples = [FIVE[:4] + 10 * step for step in range(3)]
    assert rank(samples).ranks == [1, 2, 3]
    corrected = rank(samples, correct=True)
    assert corrected.ranks == [2, 2, 2]
    assert corrected.pairs[0, 1].p == pytest.approx(3 * 2 / 70)


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_diverged_runs_rank_last(higher_is_better):
    assert rank([np.full(5, np.nan), FIVE], higher_is_better=higher_is_better).ranks == [2, 1]
