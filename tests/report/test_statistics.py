from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from ddenn.report import significance, statistics
from ddenn.report.running_time import Attempts
from ddenn.report.statistics import ALPHA, FEWEST_PAIRED_RUNS, FEWEST_RUNS, Sample, friedman, holm, smallest_p

FIVE = np.arange(5.0)


def compare(first, second):
    return statistics.compare([Sample(first, 0), Sample(second, 0)], [(0, 1)])[0, 1][:2]


def rank(samples, **options):
    return statistics.rank_by_neighbours([Sample(costs, costs.mean()) for costs in samples], all_pairs=True, **options)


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
    assert compare(np.array([1.0, 1, 2, 2]), np.array([2.0, 2, 3, 3]))[1] == 14 / 16
    assert compare(np.ones(30), np.ones(30)) == (1.0, 0.5)


def test_fewest_runs_is_the_least_that_can_differ():
    assert smallest_p(FEWEST_RUNS, FEWEST_RUNS) < ALPHA < smallest_p(FEWEST_RUNS - 1, FEWEST_RUNS)
    assert smallest_p(FEWEST_PAIRED_RUNS, 9, paired=True) < ALPHA < smallest_p(FEWEST_PAIRED_RUNS - 1, 9, paired=True)


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_groups_that_do_not_differ_share_a_rank():
    samples = [FIVE + 100, FIVE, FIVE + 50.1, FIVE + 50]
    assert rank(samples).ranks == [4, 1, 2.5, 2.5]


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


def test_only_neighbours_are_tested_unless_more_is_needed():
    samples = [Sample(FIVE + 3 * step % 100, 3 * step % 100) for step in range(100)]
    few, every = statistics.rank_by_neighbours(samples), statistics.rank_by_neighbours(samples, all_pairs=True)
    assert (len(few.pairs), len(every.pairs)) == (99, 4950) and few.ranks == every.ranks


def student_or_welch(first, second):
    return max(
        (stats.ttest_ind(first, second, equal_var=equal) for equal in (True, False)), key=lambda test: test.pvalue
    )


@pytest.mark.parametrize("runs", [6, 9, 14, 30, 60])
@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (significance.mann_whitney, stats.mannwhitneyu),
        (significance.signed_rank, stats.wilcoxon),
        (significance.paired_t, stats.ttest_rel),
        (significance.independent_t, student_or_welch),
    ],
)
def test_a_batch_gives_what_scipy_gives_for_each_pair(ours, scipys, runs):
    first, second = np.random.default_rng(runs).normal([[[0]], [[0.7]]], 1, (2, 6, runs))
    first[::2], second[::2] = np.round(2 * first[::2]), np.round(2 * second[::2])  # ties in every other pair
    expected = [scipys(one, other).pvalue for one, other in zip(first, second, strict=True)]
    assert ours(first, second)[0] == pytest.approx(expected)
    assert (ours(first, first + 9 + second / 9)[1] > 0).all()
    assert ours(first, first)[0] == pytest.approx(1)


def test_gains_of_one_test_row_tie_despite_rounding():
    right = np.arange(300, 330)
    other = right + np.tile([1, 1, -1, 2, 1], 6)
    [p], _ = significance.signed_rank(right[None] / 432, other[None] / 432)
    assert p == pytest.approx(stats.wilcoxon(right, other).pvalue)


def test_runs_are_paired_by_their_stream_and_only_where_they_share_one():
    luck = np.random.default_rng(0).normal(0, 100, 12)
    streams = [(0, run) for run in range(12)]
    samples = [
        Sample(luck, 0, streams),
        Sample(luck[:1:-1] + np.arange(1, 11), 1, streams[:1:-1]),
        Sample(luck + 5, 1, [(1, run) for run in range(12)]),
    ]
    paired, independent = statistics.compare(samples, [(0, 1), (0, 2)]).values()
    assert (paired.test, paired.p, paired.first_leads) == (statistics.SIGNED_RANK, 2 / 2**10, True)
    assert (independent.test, independent.p) == (statistics.MANN_WHITNEY, stats.mannwhitneyu(luck, luck + 5).pvalue)


def test_friedman_equals_scipy_and_nemenyi_equals_demsars_table():
    scores = np.random.default_rng(1).integers(0, 5, (14, 4)) + np.arange(4)
    result = friedman(scores)
    assert (result.statistic, result.p) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))
    assert statistics.critical_difference(14, 4) == pytest.approx(1.25, abs=0.005)  # Demšar 2006, section 3.2.2
    assert friedman(np.array([[1, 2]] * 4)).p == 2 / 2**4
    assert friedman(np.ones((3, 3))).p == 1


def random_attempts(rng, runs=30, chance=0.6):
    solved = rng.random(runs) < chance
    return Attempts(np.where(solved, rng.exponential(1000, runs), 5000), solved)


def test_the_interval_of_an_ert_mostly_holds_the_true_value():
    rng, truth = np.random.default_rng(2), (0.6 * 1000 + 0.4 * 5000) / 0.6
    held = [low < truth < high for low, high in (random_attempts(rng).interval() for _ in range(300))]
    assert 0.9 < np.mean(held) < 0.99
    assert Attempts(np.ones(30), np.arange(30) == 0).interval()[1] == np.inf


def test_samples_of_unequal_size_get_the_larger_of_students_and_welchs_p():
    rng = np.random.default_rng(3)
    first, second = rng.normal(0, [[0.2], [5]], (2, 6)), rng.normal(1, 1, (2, 30))
    expected = [student_or_welch(*pair).pvalue for pair in zip(first, second, strict=True)]
    assert significance.independent_t(first, second)[0] == pytest.approx(expected)


def accuracies(rng, runs, streams):
    costs = -rng.binomial(40, 0.95, runs) / 40  # with many ties
    return Sample(costs, costs.mean(), streams)


def errors(rng, runs, streams):
    costs = np.where(rng.random(runs) < 0.1, np.inf, rng.lognormal(0, 3, runs))  # some have diverged
    return Sample(costs, np.median(costs), streams)


def running_times(chance, give_up):
    def draw(rng, runs, streams):
        solved = rng.random(runs) < chance
        spent = np.where(solved, rng.exponential(1000, runs), give_up)
        return Sample(np.where(solved, spent, np.inf), Attempts(spent, solved).ert, streams, spent)

    return draw


# The last is like DDE1 on MONK-1: one run in ten fails, at a hundred times the cost of a success.
KINDS = [
    accuracies,
    errors,
    running_times(1, 0),
    running_times(0.6, 5e3),
    running_times(0.2, 5e3),
    running_times(0.9, 1e5),
]


def streams_of(runs, paired):
    return [(0, run) for run in range(runs)] if paired else ()


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("draw", KINDS)
def test_identical_runs_never_differ(draw, paired):
    whole = draw(np.random.default_rng(4), 30, streams_of(30, paired))
    part = Sample(whole.costs[:8], 0, whole.streams[:8], None if whole.spent is None else whole.spent[:8])
    for pair in statistics.compare([whole, whole, part], [(0, 1), (0, 2), (2, 0)][: 1 + 2 * paired]).values():
        assert (pair.p, pair.effect) == (1, 0.5)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("sizes", [(10, 10), (30, 30), (8, 30)])
@pytest.mark.parametrize("draw", KINDS)
def test_false_alarms_stay_near_the_level(draw, sizes, paired):
    rng, trials = np.random.default_rng(5), 2000
    samples = [draw(rng, runs, streams_of(runs, paired)) for _ in range(trials) for runs in sizes]
    pairs = statistics.compare(samples, [(first, first + 1) for first in range(0, 2 * trials, 2)])
    assert np.mean([pair.p < ALPHA for pair in pairs.values()]) < 1.4 * ALPHA


@pytest.mark.parametrize("paired", [True, False])
def test_a_running_time_three_times_as_long_is_mostly_found(paired):
    rng, draw = np.random.default_rng(6), running_times(0.8, 3e3)
    samples = [draw(rng, 30, streams_of(30, paired)) for _ in range(400)]
    samples[1::2] = [Sample(3 * costs, 3 * ert, streams, 3 * spent) for costs, ert, streams, spent in samples[1::2]]
    pairs = statistics.compare(samples, [(first, first + 1) for first in range(0, 400, 2)])
    assert np.mean([pair.p < ALPHA and pair.first_leads for pair in pairs.values()]) > 0.85


def test_giving_up_one_generation_sooner_is_no_difference():
    sample = running_times(0.5, 5000)(np.random.default_rng(7), 30, streams_of(30, True))
    sooner = sample._replace(spent=np.where(np.isfinite(sample.costs), sample.spent, 4999))
    assert statistics.compare([sample, sooner], [(0, 1)])[0, 1].p == 1


def test_holm_keeps_the_chance_of_any_false_alarm_near_the_level():
    rng = np.random.default_rng(8)
    ranks = [rank(list(rng.normal(size=(5, 12))), correct=True).ranks for _ in range(200)]
    assert np.mean([len(set(one)) > 1 for one in ranks]) < 1.4 * ALPHA
    p_values = significance.mann_whitney(*rng.normal(size=(2, 10_000, 12)))[0].reshape(1000, 10)
    assert 0.5 * ALPHA < np.mean([min(holm(family)) < ALPHA for family in p_values]) < 1.4 * ALPHA


@pytest.mark.parametrize("shape", [(3, 3), (8, 2), (6, 5)])
def test_friedmans_false_alarms_stay_near_the_level(shape):
    rng = np.random.default_rng(9)
    assert statistics.friedman_can_tell(*shape) and not statistics.friedman_can_tell(2, shape[1])
    assert np.mean([friedman(rng.normal(size=shape)).p < ALPHA for _ in range(500)]) < 1.4 * ALPHA
