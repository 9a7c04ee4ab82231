"""The figures of the 2014 paper, and saturation and accuracy over time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ddenn.networks.mlp.activations import ACTIVATE, STORED_NETS
from ddenn.networks.report.cpso import is_integer, paper_cell
from ddenn.report import plotting
from ddenn.report.groups import Group, has_several_runs, partition
from ddenn.report.plotting import (
    BAND_PERCENTILES,
    COLOURS,
    DASHES,
    MOST_PANELS,
    Plot,
    axis_title,
    chunks,
    literal,
    pages,
)
from ddenn.report.profiles import align, evaluations_axis, mean_profiles

_EARLY_ITERATION = 10  # the paper's
_PAPERS_ACTIVATIONS = ("sigmoid", "tanh", "elliott")
_BAR_WIDTH = 0.45  # of a bin


class _Profile(NamedTuple):
    name: str
    column: str
    axis_title: str
    facet: str  # the setting whose values get a panel each
    caption: str
    in_paper: str = ""


_PROFILES = (
    _Profile("test-error", "test_error", "E_G", "bound", "Test error", "Fig. 5"),
    _Profile("train-error", "train_error", "E_T", "bound", "Training error"),
    _Profile("accuracy", "test_accuracy", "test accuracy", "activation", "Test accuracy"),
    _Profile("diversity", "diversity", "D_S", "activation", "Swarm diversity", "Figs. 3 and 4"),
    _Profile("saturation", "saturation", "saturation", "activation", "Saturation; for ReLU, the share of zeros"),
)


def cpso_figures(groups: Sequence[Group], x_axis: str = "iteration") -> Iterator[Plot]:
    on_mnist = any(group.config["problem"] == "mnist" for group in groups)

    def sentence(caption: str, in_paper: str) -> str:
        return f"{caption} (as in {in_paper} of the 2014 paper)." if on_mnist and in_paper else f"{caption}."

    real = [group for group in groups if not is_integer(group)]
    for profile in _PROFILES:
        caption = sentence(profile.caption, profile.in_paper)
        finish = partial(_finish_profile, profile, x_axis)
        shown = groups if profile.column.endswith("accuracy") else real
        yield from mean_profiles(f"cpso-{profile.name}", caption, shown, profile.column, x_axis, finish, profile.facet)

    caption = sentence("Outputs of the hidden units, early and last, on a square-root scale", "Fig. 2")
    if has_several_runs(groups):
        low, high = BAND_PERCENTILES
        caption += f" Bars are means over runs; whiskers span percentiles {low} to {high}."
    recorded = [group for group in groups if "histogram" in group.trace]
    yield from pages("cpso-histograms", caption, chunks(recorded, MOST_PANELS), _histograms)

    if any(map(paper_cell, real)) or len({group.config.get("activation") for group in real}) > 1:
        yield Plot("cpso-activations", sentence("Activation functions", "Fig. 1"), partial(_activations, real))


def _activations(groups: Sequence[Group]) -> Figure:
    used = {group.config.get("activation") for group in groups}
    figure, [axes] = plotting.grid(1)
    net = np.linspace(-5, 5, 401)
    curves = {name: (net, ACTIVATE[name](net)) for name in ACTIVATE if name in used or name in _PAPERS_ACTIVATIONS}
    for group in groups:
        if "activation_values" in group.facts:
            curves[literal(group.config["activation"])] = STORED_NETS, group.facts["activation_values"]

    for look, (name, curve) in enumerate(curves.items()):
        axes.plot(*curve, color=COLOURS[look % len(COLOURS)], linestyle=DASHES[look % len(DASHES)], label=name)

    axes.set(xlabel="net input", ylabel="output", ylim=(-1.1, 1.1) if used <= {*_PAPERS_ACTIVATIONS} else (-1.1, 1.5))
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left")
    return figure


def _histograms(groups: Sequence[Group]) -> Figure:
    figure, all_axes = plotting.grid(len(groups))

    titles, moments = [], []
    for axes, group in zip(all_axes, groups, strict=True):
        iterations, counts, unfinished = align(group, "histogram")
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        low, high = group.facts["histogram_range"]
        edges = np.linspace(low, high, shares.shape[-1] + 1)
        early = np.searchsorted(iterations, _EARLY_ITERATION) if iterations[-1] > _EARLY_ITERATION else 0

        early_bars = _bars(axes, edges, shares[:, early], offset=0.05, colour=COLOURS[4])
        last_bars = _bars(axes, edges, shares[:, -1], offset=0.5, colour=COLOURS[0])
        titles.append(f"{group.label} (unfinished)" if unfinished else group.label)
        moments.append((iterations[early], iterations[-1]))

    if len(set(moments)) == 1:
        names = [f"iteration {iteration}" for iteration in moments[0]]
    else:
        names = ["early", "last"]
        titles = [f"{title}, iterations {one} and {other}" for title, (one, other) in zip(titles, moments, strict=True)]

    _square_root_scale(all_axes)
    plotting.label_panels(all_axes, titles)
    plotting.figure_legend(figure, dict(zip(names, (early_bars, last_bars), strict=True)))
    return figure


def _bars(axes: Axes, edges: np.ndarray, shares: np.ndarray, offset: float, colour: str) -> Any:
    """Draws the mean of the runs' `shares` of each bin, with whiskers. The bars begin `offset` of the way into it."""
    step = edges[1] - edges[0]
    left = edges[:-1] + offset * step
    whiskers = np.percentile(shares, BAND_PERCENTILES, axis=0)
    axes.vlines(left + _BAR_WIDTH * step / 2, *whiskers, color="black", linewidth=0.4)

    # One staircase draws much faster than twenty bars.
    corners = np.column_stack([left, left + _BAR_WIDTH * step]).ravel()
    heights = np.column_stack([shares.mean(axis=0), np.zeros(len(left))]).ravel()
    return axes.stairs(heights[:-1], corners, fill=True, color=colour)


def _square_root_scale(all_axes: Sequence[Axes]) -> None:
    top = max(axes.dataLim.y1 for axes in all_axes)
    ticks = np.square(MaxNLocator(5, steps=[1, 2, 10]).tick_values(0, np.sqrt(top)))
    for axes in all_axes:
        axes.set_yscale("function", functions=(lambda share: np.sqrt(np.maximum(share, 0)), np.square))
        axes.set_yticks(ticks, map(plotting.percent, ticks))
        axes.set(xlabel="hidden output", ylabel="share of outputs", ylim=(0, 1.05 * top))


def _baselines(axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    """Draws a line at the error of a constant output, which depends on the targets and so on the activation."""
    known = [group for group in groups if "baseline_error" in group.facts]
    scales = partition(known, lambda group: f"{group.facts['baseline_error']:.3g}")
    start, end = axes.dataLim.intervalx

    entries = {}
    for alike in scales:
        baseline = alike[0].facts["baseline_error"]
        [entries["best constant output"]] = axes.plot([start, end], [baseline] * 2, color="0.45", lw=0.8, zorder=1)
        if len(scales) > 1:
            users = ", ".join(dict.fromkeys(literal(group.config["activation"]) for group in alike))
            look: dict[str, Any] = {"color": "0.3", "size": "small", "va": "top", "in_layout": False}
            axes.annotate(users, (start, baseline), (0, -1), textcoords="offset points", **look)

    axes.set_ymargin(0.12)
    return entries


def _finish_profile(profile: _Profile, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel=axis_title(profile.axis_title))
    axes.set_xlim(left=-0.02 * axes.dataLim.x1 or None)  # or the axis would hide a steep first fall
    axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
    if x_axis == "evaluations":
        evaluations_axis(axes)

    entries = _baselines(axes, groups) if profile.column.endswith("error") else {}
    if profile.column == "test_accuracy":
        axes.yaxis.set_major_formatter(plotting.percent)
    elif profile.column != "saturation":
        plotting.log_scale(axes)
    return entries
