"""What a command prints when it has searched a user's problem. It is a short form of the report's tables."""

import os
from collections.abc import Iterable

import numpy as np

from ddenn.engine.store.results import Results
from ddenn.functions.description import Answer, Description
from ddenn.functions.outcome import folder_of_best, why_it_ended
from ddenn.functions.report.answer_tables import failure_tables, front_table, outputs_table, point_table
from ddenn.functions.report.measures import BEST_VALUE
from ddenn.report.cells import BLANK, Row
from ddenn.report.groups import Group
from ddenn.report.measures import EVALUATIONS
from ddenn.report.running_time import SOLVED
from ddenn.report.spelling import counted, spell
from ddenn.report.summary import Lines, titled, wrapped

_MOST_VARIABLES, _MOST_CAUSES, _FRONT_POINTS = 40, 3, 5


def summary_lines(results: Results, group: Group) -> Lines:
    description = Description.of(results.model)
    row = int(group.runs["error"].argmin())
    answer = description.answer(group.runs, row, results.record)

    lines = wrapped("ended", why_it_ended(results, row, answer))
    if description.goals.count > 1 and np.isfinite(group.runs["error"][row]):
        lines += _front_lines(description, results)
    elif np.isfinite(answer.fun) or answer.missed:
        lines.append(_value_line(description, answer, group, row))
        if group.config["kind"] != "network":  # whose weights mean nothing one by one
            lines += _point_lines(description, answer)
        lines += _output_lines(description, answer)
    lines += _run_lines(description, group)

    failures = _failure_lines(results, group)
    lines += failures

    folder = folder_of_best(results, row, answer)
    if folder:
        lines.append(("best point's files", os.path.relpath(folder)))
    if failures and "folder" in results.facts:
        lines.append(("failures' files", f"{os.path.relpath(results.facts['folder'])}, by run and evaluation"))
    return lines


def _value_line(description: Description, answer: Answer, group: Group, row: int) -> tuple[str, str]:
    runs = group.runs
    text = f"{description.as_output(answer.fun):.10g}"
    if "error_stderr" in runs and np.isfinite(runs["error_stderr"][row]):
        text += f" +- {runs['error_stderr'][row]:.2g} (standard error of the mean)"
    if len(group.finished) > 1:
        text += f", in run {runs['run'][row]}"
    return f"{'nearest' if answer.missed else 'best'} {description.objective_name}", text


def _point_lines(description: Description, answer: Answer) -> Lines:
    texts = list(map(_variable_text, point_table(description, answer, most=_MOST_VARIABLES).records))
    left_out = description.variables.size - len(texts)
    if left_out:
        texts.append(f"and {counted(left_out, 'more variable')}, which ddenn export --to csv writes")
    return titled("at", texts)


def _variable_text(row: Row) -> str:
    text = f"{row['variable']} = {row['value']}"
    if row.get("standard error", BLANK) not in (BLANK, "inf"):
        text += f" +- {row['standard error']}"
    if row.get("remark", BLANK) != BLANK:
        text += f"  ({row['remark']})"
    return text


def _output_lines(description: Description, answer: Answer) -> Lines:
    goals = description.goals
    numbers = set(map(spell, answer.outputs.keys() - {*goals.needed[:1]}))  # the objective has a line of its own
    rows = outputs_table(description, answer, digits=6).records
    lines = wrapped(
        "outputs", _listed({row["output"]: row["value"] for row in rows if row["output"] in numbers}.items())
    )

    if goals.constraints and not answer.missed:
        active = ", ".join(map(str, answer.active))
        lines += wrapped("constraints", f"all met; active: {active}" if active else "all met, and none is active")
    return lines


def _front_lines(description: Description, results: Results) -> Lines:
    table, size = front_table(description, results.record, _FRONT_POINTS)
    lines = [("front", f"{size:,} feasible points that no other beats, such as:")]
    for point in table.records:
        cells = list(point.items())
        lines += wrapped("", _listed(cells[: description.goals.count]))
        lines += wrapped("", f"  at {_listed(cells[len(description.goals.needed) :])}")
    return lines


def _run_lines(description: Description, group: Group) -> Lines:
    several = len(group.finished) > 1

    lines = []
    if several and description.goals.count == 1:
        worst = description.as_output(group.runs["error"].max())
        lines.append(("all runs", f"median {BEST_VALUE.figure(group)}, worst {worst:.6g}"))

    target = group.family.target(group)
    if target is not None:
        lines.append(("solved", f"{SOLVED.statistics(group).mean:.1f}% of runs, with an error under {target:g}"))

    evaluations = f"{EVALUATIONS.statistics(group).mean:,.0f}"
    return [*lines, ("evaluations", f"{evaluations} a run" if several else evaluations)]


def _failure_lines(results: Results, group: Group) -> Lines:
    count = int(np.sum(group.runs.get("failures", 0)))
    if not count:
        return []

    lines = [("failures", f"{count:,}")]
    for table in failure_tables(results.record, _MOST_CAUSES):
        for row in table.records:
            lines += wrapped("", f"{row['count']} times: {row['cause']}")
    return lines


def _listed(cells: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{name}={value}" for name, value in cells)
