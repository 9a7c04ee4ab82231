"""Figures of circuits: the front of accuracy against LUTs, and the course of the search."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ddenn.circuits.front import chosen_circuit, circuit_front, has_front, main_score, score_interval, tree_front
from ddenn.report import plotting
from ddenn.report.groups import Group, Warn, has_several_runs
from ddenn.report.plotting import COLOURS, Plot
from ddenn.report.profiles import Line, evaluations_axis, mean_profiles, profiles


def plots(groups: Sequence[Group], x_axis: str | None, warn: Warn) -> Iterator[Plot]:
    fronted = list(filter(has_front, groups))
    scores = {"front": "test_accuracy", "recall": "test_recall"}
    by_recall = bool(fronted) and main_score(fronted[0]) == "test_recall"
    for name in reversed(scores) if by_recall else scores:
        yield from _front_figure(f"circuit-{name}", scores[name], fronted)

    x_axis = x_axis or "iteration"
    caption = "Training error of the circuit that validates best at each iteration, which need not fall steadily."
    finish = partial(_finish_convergence, x_axis)
    yield from mean_profiles("circuit-convergence", caption, groups, "train_error", x_axis, finish, None)


def _front_figure(name: str, score: str, groups: Sequence[Group]) -> Iterator[Plot]:
    scored = [group for group in groups if f"front_{score}" in group.runs]
    averaged = ", as a mean over runs" if has_several_runs(scored) else ""
    caption = (
        f"{score.replace('_', ' ').capitalize()} against size. Each point is the circuit that validated best within a "
        f"budget{averaged}. The band is the 95% interval that the number of test rows allows. The star is the circuit "
        "that predict and export take."
    )
    return profiles(name, caption, scored, partial(_test_line, score), partial(_finish_front, score))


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
        entries |= _mark_choice(axes, group, score, np.asarray(line.get_xdata()), line.get_color())
    entries |= _add_yardsticks(axes, groups, score)

    axes.set(xscale="log", xlabel="LUTs", ylabel=score.removeprefix("test_"), xmargin=0.05)
    axes.autoscale()
    plotting.log_ticks(axes.xaxis, *axes.get_xlim(), plotting.panel_inches(axes))
    axes.yaxis.set_major_formatter(plotting.percent)
    return entries


def _mark_choice(axes: Axes, group: Group, score: str, sizes: np.ndarray, colour: Any) -> dict[str, Any]:
    """Draws the figures on the validation rows, and the circuit that they chose."""
    chosen = chosen_circuit(group)
    [validation] = axes.plot(sizes, _validation(score, group), "o:", color=colour, markersize=3, mfc="white")
    if not np.ptp(sizes):  # every budget has the same size, so the band has no width
        axes.vlines(sizes[0], *score_interval(group, score, chosen[score]), colour, alpha=0.16, linewidth=12)
    [star] = axes.plot(_size(chosen["luts"]), chosen[score], color=colour, **plotting.STAR)
    return {"on validation rows": validation, "chosen circuit": star}


def _add_yardsticks(axes: Axes, groups: Sequence[Group], score: str) -> dict[str, Any]:
    entries: dict[str, Any] = {}

    # The groups share their rows, so the trees of the one with the most budgets serve for all.
    trees = max(map(tree_front, groups), key=lambda front: front["luts"].shape[1] if front else 0)
    if score in trees:
        sizes, shares = _size(trees["luts"].mean(axis=0)), trees[score].mean(axis=0)
        [entries["decision trees"]] = axes.plot(sizes, shares, "s--", color="0.45", markersize=2.5, zorder=1)

    majority = groups[0].facts.get("majority_accuracy")
    if score == "test_accuracy" and majority is not None:
        entries["commonest class"] = axes.axhline(majority, color=COLOURS[1], linewidth=0.8, zorder=1)
    return entries


def _finish_convergence(x_axis: str, axes: Axes, _groups: Sequence[Group]) -> dict[str, Any]:
    axes.set(xlabel="iteration", ylabel="training error", ylim=(0, None))
    axes.yaxis.set_major_formatter(plotting.percent)
    if x_axis == "evaluations":
        evaluations_axis(axes)
    return {}
