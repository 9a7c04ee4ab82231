"""Figures of distributed differential evolution: convergence, accuracy, and what the islands do."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ddenn.columns import take
from ddenn.networks.published import dde_row
from ddenn.report import plotting
from ddenn.report.groups import Group
from ddenn.report.labelled_rows import TEST_ACCURACY
from ddenn.report.plotting import COLOURS, MOST_PANELS, Plot, chunks, literal, pages
from ddenn.report.profiles import evaluations_axis, mean_profiles, solved_profiles

_MOST_BOXES = 26
_MOST_BARS = 120
# File name, column and axis title.
_PROFILES = (
    ("convergence", "train_error", "training error"),
    ("test-error", "test_error", "test error"),
    ("diversity", "diversity", "island diversity"),
)


def dde_figures(groups: Sequence[Group], x_axis: str = "iteration") -> Iterator[Plot]:
    caption = "Test accuracy of the finished runs. Boxes show the quartiles; whiskers reach the worst and the best run."
    finished = [group for group in groups if group.runs]
    if sum(len(group.finished) for group in finished) > 1:
        yield from pages("dde-accuracy", caption, chunks(finished, _MOST_BOXES), _distributions)

    yield from solved_profiles("dde-solved", groups, "strategy")

    for name, column, title in _PROFILES:
        caption = f"{title.capitalize()} during the search."
        finish = partial(_finish_profile, column, title, x_axis)
        yield from mean_profiles(f"dde-{name}", caption, groups, column, x_axis, finish, "strategy")

    caption = (
        "The best training error on each island, in each group's run of median length. A dot marks an island that "
        "sent migrants since the previous column, and grows with their number. Later columns span more generations."
    )
    recorded = [group for group in groups if "island_errors" in group.trace]
    yield from pages("dde-islands", caption, chunks(recorded, MOST_PANELS), _islands)


def _distributions(groups: Sequence[Group]) -> Figure:
    width = plotting.figure_width()
    labels = [literal(f"{group.label} (n={len(group.finished)})", 0.45 * width) for group in groups]
    row_inches = max(0.3, 0.125 * max(label.count("\n") + 1 for label in labels))
    figure = Figure(figsize=(width, 0.7 + row_inches * len(groups)), layout="constrained")
    axes = figure.add_subplot()

    entries: dict[str, Any] = {}
    span = 100 * np.ptp(np.concatenate([TEST_ACCURACY.values(group) for group in groups]))
    for row, group in enumerate(groups):
        entries["number of runs"] = _histogram(axes, group, row + 0.1, span)
        entries |= _box(axes, group, row + 0.25)

    axes.use_sticky_edges = False
    axes.set_yticks(range(len(groups)), labels)
    axes.set(xlabel=TEST_ACCURACY.title, ylim=(len(groups) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.25)
    plotting.figure_legend(figure, entries)
    return figure


def _histogram(axes: Axes, group: Group, base: float, span: float) -> Any:
    """Draws the number of runs at each accuracy. `span` is the range of all groups' accuracies, in percent."""
    accuracy = 100 * TEST_ACCURACY.values(group)
    best = accuracy.max()

    # Accuracy moves in steps of one test row. A bin of a whole number of steps has no false peaks.
    step = 100 / group.facts["test_rows"]
    steps = max(1, np.ceil(span / step / _MOST_BARS))
    bins, counts = np.unique(np.rint((best - accuracy) / step) // steps, return_counts=True)

    levels = best - step * (bins * steps + (steps - 1) / 2)
    return axes.vlines(levels, base, base - 0.5 * counts / counts.max(), color=COLOURS[5], linewidth=1.3)


def _box(axes: Axes, group: Group, y: float) -> dict[str, Any]:
    accuracy = 100 * TEST_ACCURACY.values(group)
    worst, lower, median, upper, best = np.percentile(accuracy, [0, 25, 50, 75, 100])
    axes.hlines(y, worst, best, color="black", linewidth=0.8)
    axes.barh(y, upper - lower, 0.2, lower, color="white", edgecolor="black", linewidth=0.8, zorder=2)
    axes.vlines(median, y - 0.1, y + 0.1, color="black", zorder=3)

    entries = {"mean": axes.plot(accuracy.mean(), y, "o", color=COLOURS[0], markersize=3.5, zorder=4)[0]}
    paper = dde_row(group.config)
    if paper:
        [entries["the paper's mean"]] = axes.plot(paper.mean, y, "x", color=COLOURS[1], mew=1.3, ms=4, zorder=4)
    return entries


def _finish_profile(column: str, title: str, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    if x_axis == "evaluations":
        evaluations_axis(axes)
    else:
        last = max(axes.dataLim.x1, 1)
        axes.set_xscale("symlog", linthresh=1, linscale=0.5)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="generation", xlim=(0, last))
    axes.set(ylabel=title, ylim=(0, None))
    if column != "diversity":
        axes.yaxis.set_major_formatter(plotting.percent)
    return {}


def _typical_run(group: Group) -> int:
    if not group.runs:
        return group.trace["run"][0]
    return group.finished[np.argsort(group.runs["iterations"], kind="stable")[len(group.finished) // 2]]


def _islands(groups: Sequence[Group]) -> Figure:
    figure, all_axes = plotting.grid(len(groups))
    traces = [take(group.trace, group.trace["run"] == _typical_run(group)) for group in groups]
    worst = max(trace["island_errors"].max() for trace in traces) or 1

    titles = []
    for axes, group, trace in zip(all_axes, groups, traces, strict=True):
        errors = trace["island_errors"]
        image = axes.imshow(errors.T, cmap="cividis", vmin=0, vmax=worst, aspect="auto", interpolation="none")
        _mark_migrations(axes, trace["migrations"])

        ticks = np.unique(np.linspace(0, len(errors) - 1, 4).round().astype(int))
        axes.set_xticks(ticks, map(str, trace["iteration"][ticks]))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(xlabel="generation", ylabel="island")
        titles.append(group.label if group.pooled else f"{group.label}, run {trace['run'][0]}")

    plotting.label_panels(all_axes, titles)
    plotting.colour_bar(figure, image, "training error")
    dot = Line2D([], [], linestyle="none", marker="o", markerfacecolor="white", markeredgecolor="black")
    plotting.figure_legend(figure, {"sent migrants": dot})
    return figure


def _mark_migrations(axes: Axes, migrations: np.ndarray) -> None:
    columns, islands = migrations.shape
    cell_points = min(plotting.panel_inches(axes) * min(60 / columns, 40 / islands), 6)
    column, island = np.nonzero(migrations)
    areas = (0.9 * cell_points) ** 2 * np.sqrt(migrations[column, island] / max(migrations.max(), 4))
    axes.scatter(column, island, areas, color="white", linewidths=0, rasterized=True)
