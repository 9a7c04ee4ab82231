"""Figures of circuits: the front of accuracy against LUTs, and the course of the search."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from ddenn.report import plotting
from ddenn.report.circuits import chosen_circuit, circuit_front, has_front, main_score, score_interval, tree_front
from ddenn.report.groups import Group
from ddenn.report.plotting import COLOURS, Plot
from ddenn.report.profiles import Line, evaluations_axis, mean_profiles, profiles


def circuit_figures(groups: Sequence[Group], x_axis: str = "iteration") -> Iterator[Plot]:
    fronted = list(filter(has_front, groups))
    figures = [("front", "test_accuracy"), ("recall", "test_recall")]
    if fronted and main_score(fronted[0]) == "test_recall":
        figures.reverse()
    for name, score in figures:
        some = [group for group in fronted if f"front_{score}" in group.runs]
        caption = (
            f"{_spoken(score).capitalize()} against size. Each point is the circuit that validated best within a budget"
            f"{', as a mean over runs' * any(len(group.finished) > 1 for group in some)}. The band is the 95% interval "
            "that the number of test rows allows. The star is the circuit that predict and export take."
        )
        yield from profiles(f"circuit-{name}", caption, some, partial(_test_line, score), partial(_finish_front, score))
    converge = partial(_finish_convergence, x_axis)
    caption = "Training error of the circuit that validates best at each iteration, which need not fall steadily."
    yield from mean_profiles("circuit-convergence", caption, groups, "train_error", x_axis, converge, None)


def _spoken(score: str) -> str:
    return score.replace("_", " ")


def _size(luts: Any) -> Any:
    """A circuit that always names one class has no LUT, which a logarithmic axis cannot show."""
    return np.maximum(luts, 1)


def _test_line(score: str, group: Group) -> Line:
    front = circuit_front(group)
    shares = front[score].mean(axis=0)
    band = np.array([score_interval(group, score, share) for share in shares]).T
    return Line(_size(front["luts"].mean(axis=0)), shares, band, marked=True)


def _validation(score: str, group: Group) -> np.ndarray:
    front = circuit_front(group)
    shares = front["merit"] if score == "test_recall" else front.get("validation_accuracy", front["merit"])
    return np.where(shares >= 0, shares, np.nan).mean(axis=0)  # a merit is negative past the limit of false alarms


def _finish_front(score: str, axes: Axes, groups: Sequence[Group]) -> dict[str, Any]:
    lines = list(axes.lines)
    entries: dict[str, Any] = {"circuits on test rows": lines[0]} if len(groups) == 1 else {}
    for group, line in zip(groups, lines, strict=True):
        chosen, colour = chosen_circuit(group), line.get_color()
        sizes, shares = np.asarray(line.get_xdata()), _validation(score, group)
        [entries["on validation rows"]] = axes.plot(sizes, shares, "o:", color=colour, markersize=3, mfc="white")
        if not np.ptp(sizes):  # every budget has the same size, so the band has no width
            axes.vlines(sizes[0], *score_interval(group, score, chosen[score]), colour, alpha=0.16, linewidth=12)
        [entries["chosen circuit"]] = axes.plot(_size(chosen["luts"]), chosen[score], color=colour, **plotting.STAR)
    # The groups share their rows, so the trees of the one with the most budgets serve for all.
    trees = max(map(tree_front, groups), key=lambda front: front["luts"].shape[1] if front else 0)
    if score in trees:
        points = _size(trees["luts"].mean(axis=0)), trees[score].mean(axis=0)
        [entries["decision trees"]] = axes.plot(*points, "s--", color="0.45", markersize=2.5, zorder=1)
    if score == "test_accuracy" and (majority := groups[0].facts.get("majority_accuracy")) is not None:
        entries["commonest class"] = axes.axhline(majority, color=COLOURS[1], linewidth=0.8, zorder=1)
    axes.set(xscale="log", xlabel="LUTs", ylabel=score.removeprefix("test_"), xmargin=0.05)
    axes.autoscale()
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if high < 100 * low else (1, 3) if high < 1000 * low else (1,))
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(plotting.percent)
    return entries


def _finish_convergence(x_axis: str, axes: Axes, _groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel="training error", ylim=(0, None))
    axes.yaxis.set_major_formatter(plotting.percent)
    if x_axis == "evaluations":
        evaluations_axis(axes)
    return {}
