"""Figures of distributed differential evolution: convergence, accuracy, and what the islands do."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ddenn.columns import take
from ddenn.published import dde_row
from ddenn.report import plotting
from ddenn.report.groups import Group
from ddenn.report.measures import TEST_ACCURACY, values
from ddenn.report.plotting import COLOURS, Plot, chunks, literal, numbered, panel_pages, profiles

_MOST_BOXES = 30
_MOST_BARS = 120
# File name, column and axis title.
_PROFILES = (
    ("convergence", "train_error", "training error"),
    ("test-error", "test_error", "test error"),
    ("diversity", "diversity", "diversity within islands"),
)


def dde_figures(groups: Sequence[Group]) -> Iterator[Plot]:
    caption = "Test accuracy of the finished runs. Boxes show the quartiles; whiskers reach the worst and the best run."
    for page, some in enumerate(chunks([group for group in groups if group.runs], _MOST_BOXES)):
        yield Plot(numbered("dde-accuracy", page), caption, _distributions(some))
    for name, column, title in _PROFILES:
        caption = f"{title.capitalize()} by generation. A run that has stopped keeps its last value."
        yield from profiles(f"dde-{name}", caption, groups, column, partial(_finish_profile, column, title), "strategy")
    caption = (
        "The best training error on each island, in each group's run of median length. A dot marks an island that "
        "sent migrants to the next since the previous column, and grows with their number. Later columns span more "
        "generations."
    )
    yield from panel_pages("dde-islands", caption, [one for one in groups if "island_errors" in one.trace], _islands)


def _distributions(groups: Sequence[Group]) -> Figure:
    figure = Figure(figsize=(9, 1.3 + 0.42 * len(groups)), layout="constrained")
    axes = figure.add_subplot()
    entries: dict[str, Any] = {}
    span = 100 * np.ptp(np.concatenate([values(group, TEST_ACCURACY) for group in groups]))
    for row, group in enumerate(groups):
        accuracy = 100 * values(group, TEST_ACCURACY)
        worst, lower, median, upper, best = np.percentile(accuracy, [0, 25, 50, 75, 100])
        # Accuracy moves in steps of one test row. A bin of a whole number of steps has no false peaks.
        step = 100 / group.facts["test_rows"]
        steps = max(1, np.ceil(span / step / _MOST_BARS))
        bins, counts = np.unique((np.rint((best - accuracy) / step) // steps), return_counts=True)
        levels = best - step * (bins * steps + (steps - 1) / 2)
        tops = row + 0.1 - 0.5 * counts / counts.max()
        entries["number of runs"] = axes.vlines(levels, row + 0.1, tops, color=COLOURS[5], linewidth=2)
        axes.hlines(row + 0.25, worst, best, color="black", linewidth=0.8)
        axes.barh(row + 0.25, upper - lower, 0.2, lower, color="white", edgecolor="black", linewidth=0.8, zorder=2)
        axes.vlines(median, row + 0.15, row + 0.35, color="black", zorder=3)
        [entries["mean"]] = axes.plot(accuracy.mean(), row + 0.25, "o", color=COLOURS[0], markersize=5, zorder=4)
        if paper := dde_row(group.config):
            [entries["the paper's mean"]] = axes.plot(paper.mean, row + 0.25, "x", color=COLOURS[1], mew=2, zorder=4)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(groups)), [literal(f"{group.label} (n={len(group.finished)})", 56) for group in groups])
    axes.set(xlabel=TEST_ACCURACY.title, ylim=(len(groups) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.25)
    plotting.figure_legend(figure, entries)
    return figure


def _finish_profile(column: str, title: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    last = max(axes.dataLim.x1, 1)
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="generation", ylabel=title, xlim=(0, last), ylim=(0, None))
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
    for axes, group, trace in zip(all_axes, groups, traces, strict=True):
        errors, migrations = trace["island_errors"], trace["migrations"]
        image = axes.imshow(errors.T, cmap="cividis", vmin=0, vmax=worst, aspect="auto", interpolation="none")
        rows, islands = np.nonzero(migrations)
        cell = min(220 / errors.shape[0], 150 / errors.shape[1], 8)  # in points
        areas = (0.9 * cell) ** 2 * np.sqrt(migrations[rows, islands] / max(migrations.max(), 4))
        axes.scatter(rows, islands, areas, color="white", linewidths=0, rasterized=True)
        ticks = np.unique(np.linspace(0, len(errors) - 1, 6).round().astype(int))
        axes.set_xticks(ticks, map(str, trace["iteration"][ticks]))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(xlabel="generation", ylabel="island", title=literal(f"{group.label}, run {trace['run'][0]}"))
    figure.colorbar(image, ax=all_axes, label="training error", format=FuncFormatter(plotting.percent), aspect=35)
    dot = Line2D([], [], linestyle="none", marker="o", markerfacecolor="white", markeredgecolor="black")
    plotting.figure_legend(figure, {"sent migrants to the next island": dot})
    return figure
