"""Figures of one run's evaluations: its objective over time, and against each variable."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ddenn.columns import Columns
from ddenn.functions.description import own_evaluations
from ddenn.functions.figures.scatter import DOTS, LOG_SPAN, count_evaluations, thinned
from ddenn.functions.report.best_run import BestRun
from ddenn.functions.report.measures import objective_name, sign_of
from ddenn.functions.variables import Variable
from ddenn.optimisers.protocol import NO_BOUND
from ddenn.report import plotting
from ddenn.report.plotting import COLOURS, MOST_PANELS, RESTART, STAR, Plot, literal, pages
from ddenn.report.spelling import spell

_SHOWN_PERCENT = 90  # of the values on a linear axis, since a few wild ones would flatten the rest
_JITTER = 0.2
_MARGIN = 0.03
_TICKS: dict[str, Any] = {"color": COLOURS[1], "markersize": 5, "clip_on": False, "rasterized": True}


def history_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    single = [best for best in runs if own_evaluations(best.record) and best.description.goals.count == 1]
    caption = "The evaluations in their order, and the best so far. The worst tenth may lie outside the picture."
    if any(len(own_evaluations(best.record)["run"]) < best.spent for best in single):
        caption += " Past the record's limit, only failures and improvements were kept."
    return pages("objective-history", caption, single, _history)


def variable_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = (
        "The objective, or the first of several, against each variable. All variables change at once, so this "
        "shows where the search looked and did well, and not the effect of one variable alone."
    )
    shown = [best for best in runs if best.evaluations and best.has_variables and best.free_variables()]
    return pages("objective-variables", caption, shown, _variables)


def _history(best: BestRun) -> Figure:
    rows = own_evaluations(best.record)
    figure, [axes] = plotting.grid(1)
    entries = _scatter(axes, best, rows["evaluation"] + 1, rows) | _best_so_far(axes, best, rows)

    count_evaluations(axes, best.spent)
    plotting.label_panels([axes], [best.title])
    plotting.figure_legend(figure, entries)
    return figure


def _best_so_far(axes: Axes, best: BestRun, rows: Columns) -> dict[str, Any]:
    if not np.any(rows["error"] < np.inf):
        return {}

    trace, sign = best.trace, sign_of(best.group)
    if "error_stderr" in best.part.runs:  # under noise the lowest score is only the luckiest
        x, lowest = trace["evaluations"], trace["error"]
    else:
        x = np.append(rows["evaluation"] + 1, best.spent)
        lowest = np.minimum.accumulate(np.append(rows["error"], np.inf))
    entries = {"best so far": axes.plot(x, sign * lowest, drawstyle="steps-post", color=COLOURS[0])[0]}

    if "restarts" in trace:
        restarted = (np.diff(trace["restarts"], prepend=0) > 0) & (trace["error"] < np.inf)
        if restarted.any():
            x, lowest = trace["evaluations"][restarted], trace["error"][restarted]
            [entries["restart"]] = axes.plot(x, sign * lowest, color=COLOURS[0], **RESTART)
    return entries


def _variables(best: BestRun) -> Figure:
    free = best.free_variables()
    figure, all_axes = plotting.grid(min(len(free), MOST_PANELS), shape=0.8)

    entries: dict[str, Any] = {}
    for axes, place in zip(all_axes, sorted(free[:MOST_PANELS]), strict=True):
        entries |= _variable_panel(axes, best, place)
        if not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("")

    which = f"first {MOST_PANELS}" if best.shares is None else f"{MOST_PANELS} most important"
    capped = f": the {which} of {len(free):,} variables" if len(free) > MOST_PANELS else ""
    plotting.add_title(figure, best.title + capped)
    plotting.figure_legend(figure, entries)
    return figure


def _variable_panel(axes: Axes, best: BestRun, place: int) -> dict[str, Any]:
    variable, answer = best.description.variables[place], best.answer
    x = best.evaluations["x"][:, place]
    if variable.options:  # or all points of an option would lie on one line
        x = x + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(x))
    _span_range(axes, variable)
    entries = _scatter(axes, best, x, best.evaluations)

    label = spell(variable.name)
    if answer and np.isfinite(answer.fun) and best.description.goals.count == 1:
        [star] = axes.plot(answer.values[place], sign_of(best.group) * answer.fun, color=COLOURS[4], **STAR)
        entries["least infeasible" if answer.missed else "best"] = star
        if variable.name in answer.on_bounds:
            label += f" (on its {answer.on_bounds[variable.name]} bound)"
    axes.set_xlabel(literal(label, plotting.panel_inches(axes)))
    return entries


def _span_range(axes: Axes, variable: Variable) -> None:
    """Makes the x axis span a variable's range, on the scale on which it was searched."""
    low, high = variable.low, variable.high
    if variable.options:
        plotting.name_levels(axes, [spell(str(option)) for option in variable.options])
    elif variable.kind == "log":
        room = (high / low) ** _MARGIN
        axes.set(xscale="log", xlim=(low / room, high * room))
        plotting.log_ticks(axes.xaxis, low, high, plotting.panel_inches(axes))
    else:
        room = _MARGIN * (high - low)
        if high - low < NO_BOUND:  # otherwise the axis spans the points
            axes.set_xlim(low - room, high + room)
        axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=variable.kind == "integer"))


def _scatter(axes: Axes, best: BestRun, x: np.ndarray, rows: Columns) -> dict[str, Any]:
    """Draws the first objective against `x`, with the failures as ticks along the top."""
    y = best.objectives(rows)[:, 0]
    feasible, failed = rows["error"] < np.inf, rows["status"] != b"ok"
    good = "feasible" if best.description.goals.on_outputs else "evaluation"

    entries = {}
    for label, chosen, colour in (("infeasible", ~feasible & ~failed, "0.7"), (good, feasible, COLOURS[5])):
        places = thinned(chosen)
        if len(places):
            [entries[label]] = axes.plot(x[places], y[places], color=colour, **DOTS)
    if failed.any():
        places = thinned(failed)
        top = axes.get_xaxis_transform()
        [entries["failed"]] = axes.plot(x[places], np.ones(len(places)), "|", transform=top, **_TICKS)

    axes.set_ylabel(literal(objective_name(best.group), 2))
    axes.grid(alpha=0.25)
    _span_values(axes, y[~failed & np.isfinite(y)], y[feasible], sign_of(best.group))
    return entries


def _span_values(axes: Axes, scored: np.ndarray, feasible: np.ndarray, sign: int) -> None:
    if not len(scored):
        plotting.say_empty(axes, "no finite value")
        return
    if sign > 0 and scored.min() > 0 and scored.max() > LOG_SPAN * scored.min():
        plotting.log_scale(axes)
        return

    worst = max(np.percentile(sign * values, _SHOWN_PERCENT) for values in (scored, feasible) if len(values))
    low, high = sorted(sign * np.array([(sign * scored).min(), worst]))
    if high > low:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
