"""The front of accuracy against LUTs, in the report's tables and figures."""

import numpy as np
import pytest
from launching import ROOT
from reporting import groups_of, legend_of, made_up, prose, save, table

from ddenn.engine.config import with_defaults
from ddenn.report.figures import Drawing, plots_of


def two_fronts():
    """In run 0 the largest circuit validates worse than the middle one, though it tests better."""
    results = made_up("dde", range(2))
    results.config = with_defaults({"method": "circuit", "problem": "parts", "preset": "tuned"})
    results.runs["front_luts"] = np.array([[0, 10, 24], [0, 12, 20]])
    results.runs["front_merit"] = np.array([[0.5, 0.8, 0.7], [0.5, 0.7, 0.9]])
    results.runs["front_test_accuracy"] = np.array([[0.5, 0.7, 1.0], [0.5, 0.6, 0.8]])
    results.facts["sizes"] = [6, 12, 25]
    results.facts["tree_front"] = {"luts": [4, 20], "test_accuracy": [0.55, 0.65], "counted": True}
    return results


def test_each_budget_takes_what_validated_best_within_it(tmp_path, report):
    rows = table(report(*save(tmp_path, two_fronts())).out, "against size")
    assert [list(row.values()) for row in rows] == [
        ["6", "0", "50.0", "50.0", "4", "55.0"],
        ["12", "11", "75.0", "65.0", "4", "55.0"],
        ["25", "15", "85.0", "75.0", "20", "65.0"],
    ]


def test_the_front_is_the_first_figure_and_has_all_that_a_choice_needs(tmp_path):
    first, *_ = plots_of(groups_of(tmp_path, two_fronts()), Drawing(), pytest.fail)
    figure = first.draw()
    assert first.name == "circuit-front" and first.leads
    drawn = dict(zip(legend_of(figure), (line.get_xydata() for line in figure.axes[0].lines), strict=True))
    assert drawn["circuits on test rows"] == pytest.approx(np.array([[1, 0.5], [11, 0.65], [15, 0.75]]))
    assert drawn["on validation rows"][:, 1] == pytest.approx([0.5, 0.75, 0.85])
    assert drawn["chosen circuit"].tolist() == [[20, 0.8]] and set(drawn["commonest class"][:, 1]) == {0.5}
    assert drawn["decision trees"].tolist() == [[4, 0.55], [4, 0.55], [20, 0.65]]
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(0.75 + 1.96 * (0.75 * 0.25 / 432) ** 0.5, abs=0.005)


def test_a_budget_that_only_leaves_room_for_a_pipeline_has_no_row(tmp_path, report):
    results = two_fronts()
    results.facts["sizes"] = [25, 26, 30]
    assert [row["budget"] for row in table(report(*save(tmp_path, results)).out, "against size")] == ["25", "30"]


def test_a_front_of_one_size_still_shows_its_interval_and_validation(tmp_path):
    results = two_fronts()
    results.runs["front_luts"][:] = 4
    [axes] = plots_of(groups_of(tmp_path, results), Drawing(), pytest.fail)[0].draw().axes
    [((_, low), (_, high))] = axes.collections[1].get_segments()
    assert (low, high) == pytest.approx((0.761, 0.836), abs=0.002) and axes.lines[1].get_marker() == "o"


def test_the_answer_is_the_chosen_circuit(tmp_path, report):
    text = prose(report(*save(tmp_path, two_fronts())).out)
    assert "The chosen circuit has 20 LUTs and a test accuracy of 80.0% (95% interval 76.1% to 83.6%)" in text


def test_the_answer_warns_where_validation_and_test_disagree(tmp_path, report):
    results = two_fronts()
    results.facts |= {"classes": 2, "validation_rows": 400}
    results.runs |= {"validation_accuracy": np.full(2, 0.6), "test_confusion": np.array([[[195, 21], [21, 195]]] * 2)}
    assert "Warning: validation and test differ" in prose(report(*save(tmp_path, results)).out)


def test_the_report_of_a_real_search_agrees_with_its_summary(ddenn, tmp_path):
    flags = "--target faulty --ignore serial --max-luts 12 --effort 0.02"
    summary = ddenn(f"circuit {ROOT / 'docs/parts.csv'} {flags} --out c.h5").succeeded().out
    text = ddenn("report c.h5").succeeded().out
    lines = [line.split()[1:] for line in summary.splitlines() if line.lstrip().startswith("within")]
    assert len(lines) == 2 and [list(row.values()) for row in table(text, "against size")] == lines
    assert len(table(text, "confusion")) == 2
