import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from reporting import drawn, groups_of, legend_of, made_up, save

from ddenn.cli.main import main
from ddenn.report.figures import Drawing, draw_figures, plots_of
from ddenn.report.sweep_figures import sweep_figures
from ddenn.report.sweeps import find_sweeps

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def test_a_sweep_has_a_line_for_each_other_setting(tmp_path):
    levels = {"ternary": 0.3, 4: 0.2, None: 0.1}
    sweep = [made_up("dde", bits=b, level=levels[b], strategy=name) for b in levels for name in ("dde1", "dde2")]
    groups = groups_of(tmp_path, *sweep)
    [plot] = sweep_figures(*find_sweeps(groups, []))
    figure = plot.draw()
    accuracy = figure.axes[0]
    assert plot.name == "dde-against-bits"
    assert [tick.get_text() for tick in accuracy.get_xticklabels()] == ["ternary", "4", "none"]
    assert legend_of(figure) == ["dde1", "dde2"]
    assert accuracy.lines[0].get_ydata() == pytest.approx(
        [100 * one.runs["test_accuracy"].mean() for one in sweep[::2]]
    )
    assert len(drawn(groups, "dde-against-strategy", against=["strategy"]).axes[0].lines) == 3


@pytest.mark.parametrize("against", [[], ["islands"], ["islands,population"]])
def test_variants_of_equal_budget_form_a_sweep(tmp_path, against):
    groups = groups_of(tmp_path, *(made_up("dde", islands=count, population=320 // count) for count in (1, 4, 16)))
    axes = drawn(groups, "dde-against-islands-population", against=against).axes[0]
    assert [tick.get_text().split()[::2] for tick in axes.get_xticklabels()] == [
        ["1", "320"],
        ["4", "80"],
        ["16", "20"],
    ]


def test_curves_can_run_along_evaluations(tmp_path):
    groups = groups_of(tmp_path, made_up("dde"), made_up("cpso"))
    for group, name in zip(groups, ("dde-convergence", "cpso-train-error"), strict=True):
        axes = drawn(groups, name, x_axis="evaluations").axes[0]
        assert (axes.get_xlabel(), axes.lines[0].get_xdata()[-1]) == ("evaluations", group.runs["evaluations"].max())


def test_the_share_solved_steps_up_at_each_success(tmp_path):
    [group] = groups_of(tmp_path, made_up("dde"))
    [line] = drawn([group], "dde-solved").axes[0].lines
    spent = group.runs["evaluations"]
    assert line.get_xydata().tolist() == [[320, 0], [spent[1], 0.2], [spent[3], 0.4], [spent[4], 0.4]]


def test_no_two_panels_share_a_title(tmp_path):
    groups = groups_of(tmp_path, *(made_up("dde", phi=step / 10) for step in range(9)))
    titles = [drawn(groups, name).axes[0].get_title() for name in ("dde-convergence", "dde-convergence-2")]
    assert titles == ["monk1, part 1 of 2", "monk1, part 2 of 2"]


def test_a_confusion_matrix_is_drawn_with_the_true_class_in_each_row(tmp_path):
    results = made_up("dde", [0])
    results.model["encoder"]["classes"] = ["$good$", "bad"]
    results.runs["test_confusion"] = np.array([[[3, 1], [0, 9]]])
    axes = drawn(groups_of(tmp_path, results), "dde-confusion").axes[0]
    assert axes.images[0].get_array().tolist() == [[0.75, 0.25], [0, 1]]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == [r"\$good\$", "bad"]


def test_many_groups_get_the_first_page_of_each_figure(tmp_path, monkeypatch):
    groups, warnings = groups_of(tmp_path, *(made_up("dde", phi=step / 10) for step in range(9))), []
    monkeypatch.setattr("ddenn.report.figures.MOST_GROUPS", 8)
    monkeypatch.setattr("ddenn.report.plotting.Plot.image", lambda *_: b"")
    few, every = (
        draw_figures(groups, "png", 3.3, Drawing(all_pages=asked), warnings.append) for asked in (False, True)
    )
    assert [one.name for one in few] == [one.name for one in every if not one.name.endswith("-2")]
    assert len(every) == len(few) + 4 and len(warnings) == 1


def test_a_name_that_the_font_lacks_gets_one_notice(tmp_path, capsys):
    save(tmp_path, made_up("dde", [], under_way={0: 0}, problem="部品"))
    assert main(["report", str(tmp_path), "--html", str(tmp_path / "page.html"), "--figures", str(tmp_path)]) == 0
    [notice] = capsys.readouterr().err.splitlines()
    assert "font lacks some letters" in notice


def test_one_run_gets_no_band_and_its_axis_ends_with_it(tmp_path):
    groups = groups_of(tmp_path, made_up("dde", [1]))
    main_figure, *others = plots_of(groups, Drawing("evaluations"), pytest.fail)
    assert (main_figure.name, main_figure.leads) == ("dde-convergence", True) and "band" not in main_figure.caption
    assert not any(plot.leads or plot.name in ("dde-accuracy", "dde-solved") for plot in others)
    [axes] = main_figure.draw().axes
    assert not axes.collections and axes.get_xlim()[1] == groups[0].runs["evaluations"][0]


def test_the_page_is_self_contained_with_awkward_names_and_unfinished_runs(tmp_path):
    name = r"_<script>$\nocommand$"
    diverged = made_up("cpso", [0], problem=name, bound=None)
    diverged.trace["diversity"][30:] = diverged.runs["diversity"][:] = np.inf
    begun = [made_up(method, [], under_way={0: 0}, problem=name) for method in ("dde", "cpso")]
    save(tmp_path, diverged, *begun, made_up("dde", [], phi=0.5))
    (tmp_path / "<junk>.h5").write_text("junk")
    assert main(["report", str(tmp_path), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "_&lt;script&gt;" in page and "&lt;junk&gt;.h5" in page
    sources = re.findall(r'(?:src|href)="([^"#][^"]*)"', page)
    assert len(sources) == 10
    for source in sources:
        assert ElementTree.fromstring(b64decode(source.removeprefix("data:image/svg+xml;base64,"))).tag.endswith("svg")


@pytest.mark.parametrize(
    ("flags", "suffix", "width"),
    [
        ([], "png", b"IHDR" + (990).to_bytes(4)),  # 3.3 inches at 300 dots an inch
        (["--figure-format=pdf", "--figure-width=page"], "pdf", b"/MediaBox [ 0 0 504 "),
    ],
)
def test_figures_are_saved_at_the_width_of_a_column_or_a_page(tmp_path, flags, suffix, width):
    save(tmp_path, made_up("dde"))
    assert main(["report", str(tmp_path), "--figures", str(tmp_path / "figures"), *flags]) == 0
    files = sorted((tmp_path / "figures").iterdir())
    names = ["accuracy", "convergence", "diversity", "islands", "solved", "test-error"]
    assert [file.name for file in files] == [f"dde-{name}.{suffix}" for name in names]
    assert all(width in file.read_bytes() for file in files)


@pytest.mark.parametrize("name", ["dde-against-phi", "*-against-*"])
def test_one_figure_can_be_asked_for(tmp_path, report, name):
    save(tmp_path, *(made_up("dde", phi=phi) for phi in (0, 0.1, 0.5)))
    report(tmp_path, "--figures", tmp_path / "figures", "--figure", name)
    assert [file.name for file in (tmp_path / "figures").iterdir()] == ["dde-against-phi.png"]


def test_a_large_grid_leads_with_its_sweep_and_has_a_panel_for_each_value_of_a_setting(tmp_path):
    grid = [made_up("dde", phi=phi, migration=name) for phi in (0, 0.1, 0.5, 1) for name in ("ring", "random")]
    groups = groups_of(tmp_path, *grid)
    assert [plot.name for plot in plots_of(groups, Drawing(), pytest.fail) if plot.leads] == ["dde-against-phi"]
    figure = drawn(groups, "dde-convergence")
    assert [axes.get_title() for axes in figure.axes] == ["(a) monk1 migration=random", "(b) monk1 migration=ring"]
    assert legend_of(figure) == ["phi=0", "phi=0.1", "phi=0.5", "phi=1"]
