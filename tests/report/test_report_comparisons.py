"""`ddenn report` as a researcher uses it: running times, baselines, several problems, and the choice of groups."""

import numpy as np
import pytest
from reporting import csv_rows, made_up, save, table
from scipy import stats

from ddenn.columns import take

PROBLEMS = ("monk1", "monk2", "monk3")


def timed(solved_runs, to_solve, to_give_up, **settings):
    results = made_up("dde", range(30), **settings)
    solved = np.arange(30) < solved_runs
    results.runs["solved"] = solved.astype(np.uint8)
    results.runs["evaluations"] = np.where(solved, to_solve + np.arange(30), to_give_up)
    return results


def scoring(accuracies, **settings):
    results = made_up("dde", range(len(accuracies)), **settings)
    results.runs["test_accuracy"] = np.asarray(accuracies, float)
    return results


def column(text, title, name="group"):
    return [row[name] for row in table(text, title)]


def test_a_variant_that_fails_cheaply_ranks_last(tmp_path, report):
    save(tmp_path, timed(0, 0, 100, phi=0), timed(30, 9000, 0, phi=0.5))
    text = report(tmp_path, "--csv", tmp_path / "all.csv").out
    assert column(text, "running time", "ERT") == ["inf", "9,014"] and column(text, "ranks", "ERT") == ["2", "1"]
    assert [row["ert_rank"] for row in csv_rows(tmp_path / "all.csv")] == ["2.0", "1.0"]


def test_quick_successes_do_not_hide_costly_failures(tmp_path, report):
    save(tmp_path, timed(18, 100, 10**6, phi=0), timed(30, 9000, 0, phi=0.5))
    text = report(tmp_path, "--baseline", "phi=0", "--csv", tmp_path / "all.csv").out
    assert column(text, "ranks", "ERT") == ["2", "1"] and column(text, "wins", "ERT") == ["1/0/0"]
    lucky = csv_rows(tmp_path / "all.csv")[0]
    assert float(lucky["ert"]) == pytest.approx(108.5 + 12 * 10**6 / 18)
    assert float(lucky["evaluations_to_solve_mean"]) == 108.5


def test_running_times_to_different_targets_are_not_compared(tmp_path, report):
    text = report(*save(tmp_path, timed(30, 10, 0, stop_error=0.3), timed(30, 9000, 0))).out
    assert "ERT" not in table(text, "ranks")[0] and "different values of stop-error" in text


@pytest.mark.parametrize(
    ("seed", "flags", "test", "name"),
    [
        (0, [], stats.wilcoxon, "Wilcoxon"),
        (1, [], stats.mannwhitneyu, "Mann"),
        (0, ["--unpaired"], stats.mannwhitneyu, "Mann"),
    ],
)
def test_the_test_fits_the_seeds_and_is_named(tmp_path, report, seed, flags, test, name):
    luck = np.linspace(0.5, 0.9, 10)
    better = luck + np.linspace(0.001, 0.01, 10)
    text = report(*save(tmp_path, scoring(luck), scoring(better, phi=0.5, seed=seed)), *flags).out
    assert column(text, "pairwise", "test accuracy p") == [f"{test(luck, better).pvalue:.3g}"]
    assert [word for word in ("Wilcoxon", "Mann") if word in text] == [name]


def test_the_first_runs_of_a_group_do_not_differ_from_it(tmp_path, report):
    whole, first = timed(27, 9000, 10**6), timed(30, 9000, 0, iterations=4999)
    first.runs, first.planned_runs = take(first.runs, slice(8)), 8
    first.trace = take(first.trace, first.trace["run"] < 8)
    [pair] = table(report(*save(tmp_path, whole, first), "--baseline", "default").out, "pairwise")
    assert (pair["first"], pair["second"]) == ("iterations=4999", "iterations=5000")
    assert (pair["ERT p"], pair["ERT A"]) == ("1", "0.50")


def test_a_diverged_group_ranks_last(tmp_path, report):
    text = report(*save(tmp_path, scoring([np.nan] * 6), scoring([0.1] * 6, phi=0.5))).out
    assert column(text, "ranks", "test accuracy") == ["2", "1"]


def test_wins_and_mean_ranks_over_problems(tmp_path, report):
    means = np.array([[0.7, 0.8, 0.6], [0.7, 0.7, 0.6], [0.8, 0.9, 0.7]])
    for problem, row in zip(PROBLEMS, means, strict=True):
        for phi, mean in zip((0, 0.5, 1), row, strict=True):
            save(tmp_path, scoring(mean + np.linspace(0, 0.01, 8), problem=problem, phi=phi))
    save(tmp_path, scoring([1] * 8, problem="monk1", phi=0.7))
    text = report(tmp_path, "--baseline", "phi=0.0").out
    wins = {row["group"]: row["test accuracy"] for row in table(text, "wins")}
    assert wins == {"phi=0.5": "2/1/0", "phi=0.7": "1/0/0", "phi=1": "0/0/3"}
    test = stats.friedmanchisquare(*means.T)
    expected = ["1.83", "1.17", "3.00", f"{test.statistic:.2f}", f"{test.pvalue:.3g}"]
    assert column(text, "Friedman", "test accuracy") == expected
    assert "every variant on every problem: phi=0.7." in text
    assert "fits several groups" in report(tmp_path, "--baseline", "dde1", code=2).err


def test_a_preset_is_one_variant_though_it_suits_its_settings_to_each_problem(tmp_path, report):
    for size, problem in enumerate(PROBLEMS):
        save(tmp_path, made_up("dde", problem=problem))
        save(tmp_path, made_up("dde", problem=problem, preset="tuned", population=30 + size, level=0.01))
    text = report(tmp_path, "--baseline", "paper").out
    assert [(row["group"], row["test accuracy"]) for row in table(text, "wins")] == [("tuned", "3/0/0")]
    assert column(text, "mean ranks", "test accuracy") == ["2.00", "1.00"]
    assert "Friedman" not in text  # three problems are too few for it to tell two variants apart
    assert "mean ranks" not in report(tmp_path, "--without", "monk3").out


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        (["--only", "my parts"], ["my parts phi=0", "my parts phi=0.5"]),
        (["--only", "my parts phi=0.50", "--only", "monk1 phi=0"], ["monk1 phi=0", "my parts phi=0.5"]),
        (["--without", "phi=0", "--order", "my parts"], ["my parts", "monk1"]),
        (["--only", "monk1", "--name", "phi=0", "no migration"], ["monk1 no migration", "monk1 phi=0.5"]),
        (["--only", "phi=0", "--name", "monk1", "MONK 1"], ["MONK 1", "my parts"]),
        (["--only", "monk1", "--name", "01.h5", "ours", "--order", "ours"], ["monk1 ours", "monk1 phi=0"]),
    ],
)
def test_groups_can_be_filtered_named_and_ordered(tmp_path, report, monkeypatch, flags, labels):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, *(made_up("dde", problem=problem, phi=phi) for problem in ("monk1", "my parts") for phi in (0, 0.5)))
    assert column(report(".", *flags).out, "DDE: test") == labels


def test_two_groups_cannot_get_one_label(tmp_path, report):
    save(tmp_path, made_up("dde", phi=0), made_up("dde", phi=1))
    assert "gives 2 groups" in report(tmp_path, "--name", "phi=0", "X", "--name", "phi=1", "X", code=2).err


def test_seeds_are_pooled_over_their_splits_and_still_paired(tmp_path, report):
    luck = np.linspace(0.5, 0.9, 8).reshape(4, 2)
    for seed, accuracies in enumerate(luck):
        for phi in (0, 1):
            split = {"problem": "parts", "target": "y", "seed": seed, "digest": f"split{seed}"}
            save(tmp_path, scoring(accuracies + phi * (1 + seed) / 1000, phi=phi, **split))
    assert len(table(report(tmp_path).out, "DDE: test")) == 8
    text = report(tmp_path, "--pool-seeds").out
    rows = [(row["group"], row["runs"], row["mean"]) for row in table(text, "DDE: test")]
    assert rows[0] == ("parts phi=0", "8", "70.0") and len(rows) == 2
    assert column(text, "pairwise", "test accuracy p") == [f"{2 / 2**8:.3g}"] and "each of 4 splits" in text


def test_different_data_is_not_pooled_where_the_seed_cannot_explain_it(tmp_path, report):
    save(tmp_path, made_up("dde", digest="aaaa"), made_up("dde", seed=1, digest="bbbb"))
    assert column(report(tmp_path, "--pool-seeds").out, "DDE: test", "runs") == ["5", "5"]


def test_a_chain_of_close_groups_is_told_apart_by_all_its_pairs(tmp_path, report):
    rng = np.random.default_rng(0)
    for step, ert in enumerate(np.geomspace(10**4, 65 * 10**4, 12)):
        results = timed(30, 0, 0, phi=step / 20)
        results.runs["evaluations"] = rng.exponential(ert, 30).astype(int)
        save(tmp_path, results)
    ranks = np.array(column(report(tmp_path).out, "ranks", "ERT"), float)
    assert ranks[0] <= 2 and ranks[-1] >= 11 and stats.spearmanr(ranks, range(12)).statistic > 0.95
