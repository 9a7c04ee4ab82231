"""The report's tables and figures of networks, beside the two papers'."""

import numpy as np
import pytest
from reporting import columns, config_of, csv_rows, drawn, groups_of, legend_of, made_up, save, table

from ddenn.networks.figures.cpso import cpso_figures
from ddenn.networks.figures.dde import dde_figures
from ddenn.networks.published import CPSO_TABLE, cpso_cell, dde_row

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def test_table_one_equals_the_file(tmp_path, report):
    path, _ = save(tmp_path, made_up("dde", range(9)), made_up("dde", phi=0.5))
    runs = columns(path)
    accuracy = 100 * runs["test_accuracy"]
    text = report(tmp_path).out
    papers, other = table(text, "Table 1")
    papers |= table(text, "running time")[0]
    low, high = (float(end.replace(",", "")) for end in papers.pop("95% interval").split(" to "))
    assert low < runs["evaluations"].sum() / 4 < high
    assert papers == {
        "group": "monk1 phi=0.1",
        "runs": "9",
        "min": f"{accuracy.min():.1f}",
        "max": f"{accuracy.max():.1f}",
        "mean": f"{accuracy.mean():.1f}",
        "sd": f"{accuracy.std(ddof=1):.1f}",
        "unseen": f"{100 * runs['unseen_accuracy'].mean():.1f}",
        "training": f"{100 * runs['train_accuracy'].mean():.1f}",
        "solved %": "44.4",
        "ERT": f"{runs['evaluations'].sum() / 4:,.0f}",
        "generations": f"{runs['iterations'].mean():,.0f}",
        "paper min-max": "81-100",
        "paper mean": "94.5 ± 3.2",
    }
    assert other["paper mean"] == "-"


def test_a_run_that_goes_on_past_the_goal_is_timed_from_its_trace(tmp_path, report):
    results = made_up("dde", [1], stop_error=0.0)
    results.trace["train_error"] = np.where(results.trace["iteration"] < 9, 0.2, 0.0)
    [row] = table(report(*save(tmp_path, results)).out, "running time")
    assert row["ERT"] == "3,200"


def test_table_two_and_its_csv_equal_the_files(tmp_path, report):
    paths = save(tmp_path, made_up("cpso", level=0.2), made_up("cpso", activation="tanh", level=0.4))
    text = report(tmp_path, "--csv", tmp_path / "new" / "all.csv").out
    for path, shown, row in zip(paths, table(text, "mean ± sd"), csv_rows(tmp_path / "new/all.csv"), strict=True):
        runs = columns(path)
        for title, column in {"E_T": "train_error", "E_G": "test_error", "D_S": "diversity"}.items():
            expected = runs[column].mean(), runs[column].std(ddof=1)
            assert [float(part) for part in shown[title].split(" ± ")] == pytest.approx(expected, abs=expected[0] / 1e3)
            assert (float(row[f"{column}_mean"]), float(row[f"{column}_sd"])) == pytest.approx(expected)
        assert shown["saturation"] == f"{runs['saturation'].mean():.3f}"
        assert shown["constant"] == row["baseline_error"] == "0.0576"
    assert (row["activation"], row["test_error_rank"], row["paper_test_error_mean"]) == ("tanh", "2.0", "0.08595")
    assert table(text, "beside")[0]["paper E_T"] == "0.05593 ± 0.00180"
    assert "Not the paper's experiment" not in text


def test_a_slice_of_rows_is_labelled_and_other_settings_get_no_paper_figure(tmp_path, report):
    save(tmp_path, made_up("cpso", train_rows=300), made_up("cpso", train_rows=300, hidden=9))
    text = report(tmp_path).out
    assert [row["group"] for row in table(text, "beside")] == ["mnist hidden=100"]
    assert "Not the paper's experiment: train-rows=300" in text


def test_published_figures_need_the_papers_settings():
    assert dde_row(config_of("dde", "monk3", strategy="dde2", seed=7)) == (76, 99, 91.3, 3.5)
    assert dde_row(config_of("dde", phi=0.5)) is None
    assert dde_row(config_of("dde", phi=0.5), exact=False).mean == 94.5
    assert dde_row(config_of("cpso", "monk1")) is None
    assert cpso_cell(config_of("cpso", activation="tanh", bound=None)).train_error == (0.842769, 1.15126)
    assert cpso_cell(config_of("cpso", train_rows=300)) is None
    assert cpso_cell(config_of("cpso", train_rows=300), exact=False).test_rank == 1
    assert cpso_cell(config_of("cpso", "monk1"), exact=False) is None
    # Mean positions of 12 cells add up to 1 + ... + 12.
    assert sum(cell.train_rank for cell in CPSO_TABLE.values()) == 78
    assert sum(cell.test_rank for cell in CPSO_TABLE.values()) == 78


def test_convergence_ends_at_the_mean_of_all_runs(tmp_path):
    [group] = groups_of(tmp_path, made_up("dde"))
    figures = {plot.name: plot.draw() for plot in dde_figures([group])}
    [line] = figures["dde-convergence"].axes[0].lines
    assert line.get_xydata()[-1] == pytest.approx([group.runs["iterations"].max(), group.runs["train_error"].mean()])


def test_a_grid_is_laid_out_as_in_the_paper(tmp_path):
    grid = [made_up("cpso", activation=name, bound=bound) for name in ("sigmoid", "tanh") for bound in (0.5, None)]
    groups = groups_of(tmp_path, *grid)
    figures = {plot.name: plot.draw() for plot in cpso_figures(groups)}
    assert [axes.get_title() for axes in figures["cpso-diversity"].axes] == ["(a) mnist sigmoid", "(b) mnist tanh"]
    for name in ("cpso-train-error", "cpso-test-error"):
        assert [axes.get_title() for axes in figures[name].axes] == ["(a) mnist bound=0.5", "(b) mnist bound=none"]
    assert all(figure.axes[-1].get_xlabel() and figure.axes[0].get_ylabel() for figure in figures.values())
    assert legend_of(figures["cpso-histograms"]) == ["iteration 10", "iteration 500"]

    histogram = figures["cpso-histograms"].axes[0]
    assert histogram.yaxis.get_transform().transform(np.array([0.25])) == 0.5
    for bars, iteration in zip(histogram.patches, (10, 500), strict=True):
        counts = groups[0].trace["histogram"][groups[0].trace["iteration"] == iteration]
        assert bars.get_data().values[::2] == pytest.approx((counts / counts.sum(1, keepdims=True)).mean(0))


@pytest.mark.parametrize("column", ["restarts", "island_errors"])
def test_restarts_are_marked_also_where_a_file_has_no_count(tmp_path, column):
    results = made_up("dde", [0], restart=True)
    after = results.trace["iteration"] >= 7
    results.trace["island_errors"] = np.outer(results.trace["train_error"] + after, np.ones(16))
    if column == "restarts":
        results.trace |= {"restarts": after.astype(int), "island_errors": 0 * results.trace["island_errors"]}
    figure = drawn(groups_of(tmp_path, results), "dde-convergence")
    assert legend_of(figure) == ["restart"] and figure.axes[0].lines[1].get_xdata().tolist() == [7]


def test_the_papers_cells_are_ranked_by_its_chains_of_neighbours(tmp_path, report):
    def ranks(folder, **settings):
        for step, bound in enumerate((0.5, 1.0, 2.0, None)):
            results = made_up("cpso", range(10), bound=bound, **settings)
            results.runs["test_error"] = np.arange(10.0) + 2 * step
            save(folder, results)
        return [row["E_G"] for row in table(report(folder, "--unpaired").out, "ranks")]

    assert ranks(tmp_path / "paper") == ["2.5"] * 4
    assert ranks(tmp_path / "other", hidden=9) == ["1.5", "2", "3", "3.5"]


def test_an_integer_networks_share_of_wrong_rows_is_not_given_as_the_papers_error(tmp_path, report):
    ternary = made_up("cpso", bits="ternary", activation="threshold")
    real, integer = table(report(*save(tmp_path, made_up("cpso"), ternary)).out, "CPSO: errors")
    assert real["E_G"] != "-" and integer["E_G"] == "-"
    assert integer["training %"] == f"{100 * ternary.runs['train_accuracy'].mean():.1f}"
    assert len(drawn(groups_of(tmp_path), "cpso-test-error").axes[0].lines) == 2  # the real one, and its constant
