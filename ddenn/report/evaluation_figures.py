"""Figures of one run's evaluations: its objective over time and against each variable, and its front."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from ddenn.columns import Columns, take
from ddenn.functions.description import own_evaluations
from ddenn.functions.record import scores_of
from ddenn.report import plotting
from ddenn.report.best_run import BestRun
from ddenn.report.labels import spell
from ddenn.report.plotting import COLOURS, MOST_PANELS, RESTART, STAR, Plot, literal, pages

_MOST_POINTS = 5000  # of a scatter; more would only darken it
_SHOWN_PERCENT = 90  # of the values on a linear axis, since a few wild ones would flatten the rest
_LOG_SPAN = 30  # the ratio of an axis's ends from which it is logarithmic
_JITTER = 0.2
_FRONT_MARGIN = 0.15


class _Evaluations(NamedTuple):
    rows: Columns
    objectives: np.ndarray  # a column for each, in the user's sign
    feasible: np.ndarray
    failed: np.ndarray


def front_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = "The front: the feasible evaluations that no other beats in one objective without losing in another."
    fronted = [best for best in runs if best.has_front]
    return pages("objective-front", caption, fronted, _front)


def history_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = "The evaluations in their order, and the best so far. The worst tenth may lie outside the picture."
    single = [best for best in runs if own_evaluations(best.record) and best.group.objectives == 1]
    if any(len(own_evaluations(best.record)["run"]) < best.spent for best in single):
        caption += " Past --record-limit, only failures and improvements were recorded."
    return pages("objective-history", caption, single, _history)


def variable_figures(runs: Sequence[BestRun]) -> Iterator[Plot]:
    caption = (
        "The objective, or the first of several, against each variable. All variables change at once, so this "
        "shows where the search looked and did well, and not the effect of one variable alone."
    )
    some = [best for best in runs if best.evaluations and best.group.config["kind"] != "network" and _free(best)]
    return pages("objective-variables", caption, some, _variables)


def _of(best: BestRun, rows: Columns | None = None) -> _Evaluations:
    rows, goals = rows or best.evaluations, best.description.goals
    objectives = scores_of(rows, goals)[:, : goals.count] * ([sign for _, sign in goals.objectives] or 1)
    return _Evaluations(rows, objectives, rows["error"] < np.inf, rows["status"] != b"ok")


def _free(best: BestRun) -> list[int]:
    variables = best.description.variables
    return np.flatnonzero(variables.high > variables.low).tolist()


def _thinned(chosen: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(chosen)
    return (
        np.random.default_rng(0).choice(places, _MOST_POINTS, replace=False) if len(places) > _MOST_POINTS else places
    )


def _scatter(axes: Axes, best: BestRun, x: np.ndarray, evaluations: _Evaluations) -> dict[str, Any]:
    """The first objective against `x`, with the failures along the top."""
    _, objectives, feasible, failed = evaluations
    y, entries = objectives[:, 0], {}
    kinds = {
        "infeasible": ~feasible & ~failed,
        "feasible" if best.description.goals.on_outputs else "evaluation": feasible,
    }
    for (label, chosen), colour in zip(kinds.items(), ("0.7", COLOURS[5]), strict=True):
        if len(places := _thinned(chosen)):
            [entries[label]] = axes.plot(x[places], y[places], ".", color=colour, markersize=2.5, rasterized=True)
    if len(places := _thinned(failed)):
        look: dict[str, Any] = {"color": COLOURS[1], "markersize": 5, "clip_on": False, "rasterized": True}
        [entries["failed"]] = axes.plot(
            x[places], np.ones(len(places)), "|", transform=axes.get_xaxis_transform(), **look
        )
    axes.set_ylabel(literal(best.group.objective_name, 2))
    axes.grid(alpha=0.25)
    _fit_values(axes, y[~failed], y[feasible], best.group.sign)
    return entries


def _fit_values(axes: Axes, scored: np.ndarray, feasible: np.ndarray, sign: int) -> None:
    if not len(scored):
        plotting.say_empty(axes, "no finite value")
    elif sign > 0 and scored.min() > 0 and scored.max() > _LOG_SPAN * scored.min():
        plotting.log_scale(axes)
    else:
        worst = max(np.percentile(sign * own, _SHOWN_PERCENT) for own in (scored, feasible) if len(own))
        low, high = sorted(sign * np.array([(sign * scored).min(), worst]))
        if high > low:
            axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _history(best: BestRun) -> Figure:
    figure, [axes] = plotting.grid(1)
    evaluations = _of(best, own_evaluations(best.record))
    rows, group = evaluations.rows, best.group
    counts = rows["evaluation"] + 1
    entries = _scatter(axes, best, counts, evaluations)
    trace = take(best.part.trace, best.part.trace["run"] == best.run) if best.part.trace else {}
    last = best.spent
    x, lowest = np.append(counts, last), np.minimum.accumulate(np.append(rows["error"], np.inf))
    if "error_stderr" in best.part.runs:  # under noise the lowest score is only the luckiest
        x, lowest = trace["evaluations"], trace["error"]
    if evaluations.feasible.any():
        [entries["best so far"]] = axes.plot(x, group.sign * lowest, drawstyle="steps-post", color=COLOURS[0])
    if trace and (restarted := np.diff(trace.get("restarts", [0]), prepend=0) * (trace["error"] < np.inf) > 0).any():
        places = trace["evaluations"][restarted], group.sign * trace["error"][restarted]
        [entries["restart"]] = axes.plot(*places, color=COLOURS[0], **RESTART)
    axes.set(xlabel="evaluations", xlim=(0, last))
    axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    plotting.label_panels([axes], [best.title])
    plotting.figure_legend(figure, entries)
    return figure


def _variables(best: BestRun) -> Figure:
    free, evaluations, answer = _free(best), _of(best), best.answer
    figure, all_axes = plotting.grid(len(free[:MOST_PANELS]), shape=0.8)
    entries: dict[str, Any] = {}
    for axes, place in zip(all_axes, free, strict=False):
        name, kind, low, high, options = best.description.variables[place]
        x = evaluations.rows["x"][:, place]
        if kind == "choice":  # or all points of an option would lie on one line
            x = x + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(x))
            plotting.name_levels(axes, [spell(str(option)) for option in options])
        elif kind == "log":
            room = (high / low) ** 0.03
            axes.set(xscale="log", xlim=(low / room, high * room))
            _log_ticks(axes.xaxis, low, high, plotting.panel_inches(axes))
        else:
            axes.set_xlim(low - 0.03 * (high - low), high + 0.03 * (high - low))
            axes.xaxis.set_major_locator(plotting.few_ticks(axes, integer=kind == "integer"))
        entries |= _scatter(axes, best, x, evaluations)
        side = None
        if answer and np.isfinite(answer.fun) and best.group.objectives == 1:
            point, side = (answer.values[place], best.group.sign * answer.fun), answer.on_bounds.get(name)
            [entries["least infeasible" if answer.missed else "best"]] = axes.plot(*point, color=COLOURS[4], **STAR)
        axes.set_xlabel(literal(spell(name) + f" (on its {side} bound)" * bool(side), plotting.panel_inches(axes)))
        if not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("")
    capped = f": the first {MOST_PANELS} of {len(free):,} variables" * (len(free) > MOST_PANELS)
    figure.suptitle(literal(best.title + capped, 0.85 * plotting.figure_width()))
    plotting.figure_legend(figure, entries)
    return figure


def _log_ticks(axis: Any, low: float, high: float, inches: float) -> None:
    subs = (1, 2, 5) if high < 10 * low else (1, 3) if high < 100 * low else (1,)
    axis.set_major_locator(LogLocator(subs=subs, numticks=max(3, int(2.5 * inches))))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def _front(best: BestRun) -> Figure:
    goals, (_, objectives, feasible, _) = best.description.goals, _of(best)
    others, front = objectives[_thinned(feasible)], best.front()
    pairs = list(combinations(range(goals.count), 2))
    figure, all_axes = plotting.grid(len(pairs), shape=0.72 if len(pairs) == 1 else 1)
    for axes, pair in zip(all_axes, pairs, strict=True):
        [beaten] = axes.plot(*others[:, pair].T, ".", color="0.75", markersize=2.5, rasterized=True)
        [unbeaten] = axes.plot(*front[:, pair].T, "o", color=COLOURS[0], markersize=2.5, rasterized=len(front) > 500)
        for letter, column in zip("xy", pair, strict=True):
            (name, sign), low, high = goals.objectives[column], front[:, column].min(), front[:, column].max()
            label = f"{spell(name)} ({'lower' if sign > 0 else 'higher'} is better)"
            axes.set(**{f"{letter}label": literal(label, plotting.panel_inches(axes))})
            if low > 0 and high > _LOG_SPAN * low:
                room = (high / low) ** _FRONT_MARGIN
                axes.set(**{f"{letter}scale": "log", f"{letter}lim": (low / room, high * room)})
                _log_ticks(getattr(axes, f"{letter}axis"), low, high, plotting.panel_inches(axes))
            elif high > low:
                axes.set(**{f"{letter}lim": (low - _FRONT_MARGIN * (high - low), high + _FRONT_MARGIN * (high - low))})
        axes.grid(alpha=0.25)
    figure.suptitle(literal(best.title, 0.85 * plotting.figure_width()))
    plotting.figure_legend(figure, {"the front": unbeaten, "other feasible evaluations": beaten})
    return figure
