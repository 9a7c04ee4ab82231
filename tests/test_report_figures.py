import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from test_report_groups import groups_of, made_up, save

from ddenn.cli.main import main
from ddenn.report.cpso_figures import cpso_figures
from ddenn.report.dde_figures import dde_figures
from ddenn.report.sweep_figures import sweep_figures, swept_settings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def test_convergence_ends_at_the_mean_of_all_runs(tmp_path):
    [group] = groups_of(tmp_path, made_up("dde"))
    figures = {plot.name: plot.figure for plot in dde_figures([group])}
    [line] = figures["dde-convergence"].axes[0].lines
    assert line.get_xydata()[-1] == pytest.approx([group.runs["iterations"].max(), group.runs["train_error"].mean()])


def test_a_grid_is_laid_out_as_in_the_paper(tmp_path):
    grid = [made_up("cpso", activation=name, bound=bound) for name in ("sigmoid", "tanh") for bound in (0.5, None)]
    groups = groups_of(tmp_path, *grid)
    figures = {plot.name: plot.figure for plot in cpso_figures(groups)}
    assert [axes.get_title() for axes in figures["cpso-diversity"].axes] == ["mnist sigmoid", "mnist tanh"]
    assert [axes.get_title() for axes in figures["cpso-test-error"].axes] == ["mnist bound=0.5", "mnist bound=none"]
    assert all(axes.get_xlabel() and axes.get_ylabel() for figure in figures.values() for axes in figure.axes)

    histogram = figures["cpso-histograms"].axes[0]
    assert histogram.yaxis.get_transform().transform(np.array([0.25])) == 0.5
    for bars, iteration in zip(histogram.patches, (10, 500), strict=True):
        counts = groups[0].trace["histogram"][groups[0].trace["iteration"] == iteration]
        assert bars.get_label() == f"iteration {iteration}"
        assert bars.get_data().values[::2] == pytest.approx((counts / counts.sum(1, keepdims=True)).mean(0))


def test_a_sweep_has_a_line_for_each_other_setting(tmp_path):
    levels = {"ternary": 0.3, 4: 0.2, None: 0.1}
    sweep = [made_up("dde", bits=b, level=levels[b], strategy=name) for b in levels for name in ("dde1", "dde2")]
    groups = groups_of(tmp_path, *sweep)
    [plot] = sweep_figures(groups, swept_settings(groups, []))
    accuracy = plot.figure.axes[0]
    assert plot.name == "dde-against-bits"
    assert [tick.get_text() for tick in accuracy.get_xticklabels()] == ["ternary", "4", "none"]
    assert [text.get_text() for text in plot.figure.legends[0].get_texts()] == ["dde1", "dde2"]
    assert accuracy.lines[0].get_ydata() == pytest.approx(
        [100 * one.runs["test_accuracy"].mean() for one in sweep[::2]]
    )
    [asked] = sweep_figures(groups, swept_settings(groups, ["strategy"]))
    assert len(asked.figure.axes[0].lines) == 3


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
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 10
    for source in sources:
        assert ElementTree.fromstring(b64decode(source.removeprefix("data:image/svg+xml;base64,"))).tag.endswith("svg")


@pytest.mark.parametrize(
    ("flags", "suffix", "start"), [([], "png", b"\x89PNG"), (["--figure-format=pdf"], "pdf", b"%PDF")]
)
def test_figures_are_saved(tmp_path, flags, suffix, start):
    save(tmp_path, made_up("dde"))
    assert main(["report", str(tmp_path), "--figures", str(tmp_path / "figures"), *flags]) == 0
    files = sorted((tmp_path / "figures").iterdir())
    names = ["accuracy", "convergence", "diversity", "islands", "test-error"]
    assert [file.name for file in files] == [f"dde-{name}.{suffix}" for name in names]
    assert all(file.read_bytes().startswith(start) for file in files)
