"""The figures of the 2014 paper, and saturation and accuracy over time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ddenn.networks.mlp.network import ACTIVATE
from ddenn.optimisers.pso.settings import ACTIVATIONS
from ddenn.report import plotting
from ddenn.report.comparisons import paper_cell
from ddenn.report.groups import Group, partition
from ddenn.report.plotting import COLOURS, DASHES, MOST_PANELS, SPREAD, Plot, axis_title, chunks, literal, pages
from ddenn.report.profiles import align, evaluations_axis, mean_profiles

_EARLY_ITERATION = 10  # the paper's
# File name, column, axis title, the setting whose values get a panel each, caption, and the paper's figure.
_PROFILES = (
    ("test-error", "test_error", "E_G", "bound", "Test error{}.", "Fig. 5"),
    ("train-error", "train_error", "E_T", "bound", "Training error.", ""),
    ("accuracy", "test_accuracy", "test accuracy", "activation", "Test accuracy.", ""),
    ("diversity", "diversity", "D_S", "activation", "Swarm diversity{}.", "Figs. 3 and 4"),
    ("saturation", "saturation", "saturation", "activation", "Saturation; for ReLU, the share of zeros.", ""),
)


def cpso_figures(groups: Sequence[Group], x_axis: str = "iteration") -> Iterator[Plot]:
    as_in = " (as in {} of the 2014 paper)" if any(group.config["problem"] == "mnist" for group in groups) else ""
    for name, column, title, facet, caption, figure in _PROFILES:
        finish, caption = partial(_finish_profile, column, title, x_axis), caption.format(as_in.format(figure))
        yield from mean_profiles(f"cpso-{name}", caption, groups, column, x_axis, finish, facet)
    caption = f"Outputs of the hidden units, early and last, on a square-root scale{as_in.format('Fig. 2')}."
    if any(len(group.finished) > 1 for group in groups):
        caption += f" Bars are means over runs; whiskers span percentiles {SPREAD[0]} to {SPREAD[1]}."
    recorded = [group for group in groups if "histogram" in group.trace]
    yield from pages("cpso-histograms", caption, chunks(recorded, MOST_PANELS), _histograms)
    if any(map(paper_cell, groups)) or len({group.config.get("activation") for group in groups}) > 1:
        caption = f"Activation functions{as_in.format('Fig. 1')}."
        yield Plot("cpso-activations", caption, partial(_activations, groups))


def _activations(groups: Sequence[Group]) -> Figure:
    used = {group.config.get("activation") for group in groups}
    figure, [axes] = plotting.grid(1)
    net = np.linspace(-5, 5, 401)
    for look, name in enumerate(name for name in ACTIVATIONS if name != "relu" or name in used):
        axes.plot(net, ACTIVATE[name](net), color=COLOURS[look], linestyle=DASHES[look], label=name)
    axes.set(xlabel="net input", ylabel="output", ylim=(-1.1, 1.5 if "relu" in used else 1.1))
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left")
    return figure


def _histograms(groups: Sequence[Group]) -> Figure:
    figure, all_axes = plotting.grid(len(groups))
    titles, entries, moments = [], {}, set()
    for axes, group in zip(all_axes, groups, strict=True):
        iterations, counts, unfinished = align(group, "histogram")
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        low, high = group.facts["histogram_range"]
        edges = np.linspace(low, high, shares.shape[-1] + 1)
        width = (edges[1] - edges[0]) * 0.45
        early = np.searchsorted(iterations, _EARLY_ITERATION) if iterations[-1] > _EARLY_ITERATION else 0
        moments.add((iterations[early], iterations[-1]))
        for when, row, shift, colour in (("early", early, 0.05, COLOURS[4]), ("last", -1, 0.5, COLOURS[0])):
            left = edges[:-1] + shift * (edges[1] - edges[0])
            # Two collections draw much faster than forty bars.
            corners = np.column_stack([left, left + width]).ravel()
            heights = np.column_stack([shares[:, row].mean(axis=0), np.zeros(len(left))]).ravel()
            entries[when] = axes.stairs(heights[:-1], corners, fill=True, color=colour)
            axes.vlines(left + width / 2, *np.percentile(shares[:, row], SPREAD, axis=0), color="black", linewidth=0.4)
        titles.append((group.label + " (unfinished)" * unfinished, iterations[early], iterations[-1]))
    top = max(axes.dataLim.y1 for axes in all_axes)
    ticks = np.square(MaxNLocator(5, steps=[1, 2, 10]).tick_values(0, np.sqrt(top)))
    for axes in all_axes:
        axes.set_yscale("function", functions=(lambda share: np.sqrt(np.maximum(share, 0)), np.square))
        axes.set_yticks(ticks, map(plotting.percent, ticks))
        axes.set(xlabel="hidden output", ylabel="share of outputs", ylim=(0, 1.05 * top))
    if len(moments) == 1:
        entries = {f"iteration {iteration}": bars for iteration, bars in zip(*moments, entries.values(), strict=True)}
    form = "{}" if len(moments) == 1 else "{}, iterations {} and {}"
    plotting.label_panels(all_axes, [form.format(*title) for title in titles])
    plotting.figure_legend(figure, entries)
    return figure


def _baselines(axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    """A line at the error of a constant output, which depends on the targets and so on the activation."""
    scales = partition(groups, lambda group: f"{group.facts['baseline_error']:.3g}")
    start, end = axes.dataLim.intervalx
    for alike in scales:
        baseline = alike[0].facts["baseline_error"]
        [line] = axes.plot([start, end], [baseline] * 2, color="0.45", linewidth=0.8, zorder=1)
        if len(scales) > 1:
            users = ", ".join(dict.fromkeys(literal(group.config["activation"]) for group in alike))
            look: dict[str, Any] = {"color": "0.3", "size": "small", "va": "top", "in_layout": False}
            axes.annotate(users, (start, baseline), (0, -1), textcoords="offset points", **look)
    axes.set_ymargin(0.12)
    return {"best constant output": line}


def _finish_profile(column: str, title: str, x_axis: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel=axis_title(title))
    axes.set_xlim(left=-0.02 * axes.dataLim.x1 or None)  # or the axis would hide a steep first fall
    axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
    if x_axis == "evaluations":
        evaluations_axis(axes)
    entries = _baselines(axes, groups) if column.endswith("error") else {}
    if column in ("train_error", "test_error", "diversity"):
        plotting.log_scale(axes)
    elif column == "test_accuracy":
        axes.yaxis.set_major_formatter(plotting.percent)
    return entries
