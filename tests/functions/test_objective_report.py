"""The report and `ddenn.load` on real runs of users' objectives."""

import numpy as np
import pytest
from reporting import csv_rows, drawn, legend_of, made_up, save, table
from scipy.stats import wilcoxon

import ddenn
from ddenn.engine.store.results import TABLES, read_results
from ddenn.report.figures import Drawing, plots_of
from ddenn.report.reading import read_groups
from ddenn.report.summary import summarise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def bowl(x):
    return np.square(x).sum(axis=1) - 7


def nowhere(x):
    return np.full(len(x), np.nan)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objectives")
    for method in ("dde", "cpso"):
        problem = ddenn.Problem(bowl, [(-5, 5)] * 3, vectorized=True)
        ddenn.run(method, problem, runs=7, evaluations=600, stop_error=-6.99, out=folder / f"{method}.h5")
    problem = ddenn.Problem(nowhere, [(0, 1)], vectorized=True)
    ddenn.run("dde", problem, runs=2, evaluations=100, out=folder / "nowhere.h5")
    save(folder, made_up("dde"))
    return folder


def test_both_methods_share_a_table_and_are_compared(folder, report, tmp_path):
    text = report(folder, "--csv", tmp_path / "all.csv").out
    *bowls, nothing = table(text, "Objectives:")
    runs, times = ddenn.load(folder).runs, {row["group"]: row["ERT"] for row in table(text, "Running time")}
    own = [runs[(runs.problem == "bowl") & (runs.method == method)] for method in ("dde", "cpso")]
    for method, row, its in zip(("dde", "cpso"), bowls, own, strict=True):
        assert row["group"].startswith(f"bowl {method}") and set(its.label) == {row["group"]}
        assert row["median"] == f"{its.error.median():.6g}"
        assert times[row["group"]] == f"{its.evaluations.sum() / its.solved.sum():,.0f}"
    assert nothing["median"] == "inf" and nothing["group"] not in times
    gains = np.subtract(*(np.maximum(its.error.to_numpy(), -6.99) for its in own))
    assert table(text, "pairwise")[0]["best value p"] == f"{wilcoxon(gains).pvalue if gains.any() else 1:.3g}"
    assert [row["group"] for row in table(text, "Table 1")] == ["monk1"]
    row = csv_rows(tmp_path / "all.csv")[1]
    assert (float(row["error_median"]), row["max_evaluations"]) == (pytest.approx(own[0].error.median()), "600")


def test_curves_cope_with_negative_and_infinite_values(folder):
    groups = read_groups([folder], pytest.fail)
    figure = drawn(groups, "objective-convergence")
    figure.draw_without_rendering()
    negative, infinite = figure.axes
    assert legend_of(figure)[:2] == ["dde", "cpso"] and infinite.texts[0].get_text() == "no finite value"
    assert negative.lines[0].get_ydata()[-1] == np.median(groups[1].runs["error"]) > negative.get_ylim()[0]
    [gap] = drawn(groups, "objective-gap").axes
    lowest = min(group.runs["error"].min() for group in groups[1:3])
    assert gap.lines[0].get_ydata()[-1] == pytest.approx(np.median(groups[1].runs["error"]) - lowest)
    assert gap.get_yscale() != "linear"


def test_one_run_has_one_best_so_far_curve_and_no_diversity(tmp_path):
    ddenn.minimize(bowl, [(-5, 4)] * 3, vectorized=True, population=8, evaluations=200, out=tmp_path / "one.h5")
    plots = plots_of(read_groups([tmp_path], pytest.fail), Drawing(), pytest.fail)
    assert [plot.name.removeprefix("objective-") for plot in plots] == ["history", "importance", "variables"]


@pytest.mark.parametrize(("settings", "method"), [({}, "the default search"), ({"phi": 0.5}, "differential evolution")])
def test_the_summary_names_the_method_and_gives_the_reports_point(tmp_path, report, settings, method):
    path = tmp_path / "one.h5"
    ddenn.minimize(bowl, [(-5, 4)] * 3, vectorized=True, evaluations=100, out=path, **settings)
    summary = summarise(read_results(path, TABLES), 1, path)
    assert summary.startswith(method)

    point = table(report(path).out, "best point")
    assert len(point) == 3 and all(f"{row['variable']} = {row['value']}" in summary for row in point)
