"""What a command prints when it has searched a user's problem."""

import os
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.store.results import Results
from ddenn.functions.description import Answer, Description, commonest_failures
from ddenn.functions.outcome import folder_of_best, why_it_ended
from ddenn.model import best_among

Lines = list[tuple[str, str]]
_MOST_SHOWN, _MOST_CAUSES, _FRONT_POINTS = 24, 3, 5
WIDTH = 78


def objective_lines(results: Results, runs: Columns) -> Lines:
    """`runs` are the first rows of the file's."""
    description, row, count = Description.of(results.model), best_among(runs, results.config), len(runs["run"])
    answer, errors = description.answer(runs, row, results.record), description.as_output(runs["error"])
    lines = wrapped("ended", why_it_ended(results, row, answer))
    if description.goals.count > 1 and np.isfinite(errors[row]):
        lines += _front_lines(description, results)
    elif np.isfinite(answer.fun) or answer.missed:
        lines += _answer_lines(description, answer, runs, row)
    if count > 1 and description.goals.count == 1:
        worst = errors[runs["error"].argmax()]
        lines += [("all runs", f"median {np.median(errors):.6g}, worst {worst:.6g}")]
    if goal := results.config["stop_error"]:
        lines += [("solved", f"{100 * runs['solved'].mean():.1f}% of runs, with an error under {goal:g}")]
    lines += [("evaluations", f"{runs['evaluations'].mean():,.0f}" + " a run" * (count > 1))]
    causes = commonest_failures(results.record)
    if failures := int(runs["failures"].sum()) if "failures" in runs else 0:
        lines += [("failures", f"{failures:,}")]
        lines += [line for cause, times in causes[:_MOST_CAUSES] for line in wrapped("", f"{times:,} times: {cause}")]
    if folder := folder_of_best(results, row, answer):
        lines += [("best point's files", os.path.relpath(folder))]
    if failures and "folder" in results.facts:
        lines += [("failures' files", f"{os.path.relpath(results.facts['folder'])}, by run and evaluation")]
    return lines


def _answer_lines(description: Description, answer: Answer, runs: Columns, row: int) -> Lines:
    variables, title = description.variables, "nearest" if answer.missed else "best"
    value = f"{description.as_output(answer.fun):.10g}"
    if "error_stderr" in runs and np.isfinite(runs["error_stderr"][row]):
        value += f" +- {runs['error_stderr'][row]:.2g} (standard error of the mean)"
    lines = [(f"{title} {description.objective_name}", value + f", in run {runs['run'][row]}" * (len(runs["run"]) > 1))]
    point = list(variables.named(answer.values).items())
    for place, (name, own) in enumerate(point[:_MOST_SHOWN]):
        notes = (
            f" +- {answer.stderr[place]:.3g}"
            if answer.stderr is not None and not np.isnan(answer.stderr[place])
            else ""
        )
        notes += f"  (on its {answer.on_bounds[name]} bound)" if name in answer.on_bounds else ""
        lines.append(
            ("at" * (not place), f"{name} = {_spell(own, variables.high[place] - variables.low[place])}{notes}")
        )
    if len(point) > _MOST_SHOWN:
        lines.append(("", f"and {len(point) - _MOST_SHOWN:,} more variables, which are in the file"))
    needed = description.goals.needed
    outputs = [
        (name, answer.outputs[name])
        for name in dict.fromkeys([*needed[1:], *sorted(answer.outputs)])
        if name in answer.outputs and name not in needed[:1]
    ]
    lines += wrapped("outputs", _listed(outputs[:_MOST_SHOWN]))
    if description.goals.constraints and not answer.missed:
        active = ", ".join(map(str, answer.active))
        lines += wrapped("constraints", f"all met; active: {active}" if active else "all met, and none is active")
    return lines


def _front_lines(description: Description, results: Results) -> Lines:
    front, goals = description.front(results.record), description.goals
    places = np.unique(np.linspace(0, len(front) - 1, _FRONT_POINTS).round().astype(int))
    lines = [("front", f"{len(front):,} feasible points that no other beats, such as:")]
    names = [description.variables.name(place) for place in range(min(description.variables.size, _MOST_SHOWN))]
    for point in front.iloc[places].to_dict("records"):
        lines += wrapped(
            "",
            _listed((goal.name, point.get(f"output_{goal.name}", point.get(goal.name))) for goal in goals.objectives),
        )
        lines += wrapped("", "  at " + _listed((name, point[name]) for name in names))
    return lines


def _spell(value: Any, width: float) -> str:
    """With eight digits, and more where its range is narrow beside its size."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.8g}" if abs(value) <= 100 * width else repr(value)


def _listed(values: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}" for name, value in values)


def wrapped(title: str, text: str) -> Lines:
    lines = textwrap.wrap(
        text, WIDTH, subsequent_indent="  " * (not title) * 2, break_on_hyphens=False, break_long_words=False
    )
    return [(title * (not place), line) for place, line in enumerate(lines)]
