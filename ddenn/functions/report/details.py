"""What a report's opening says about the best run on each of a user's problems: some sentences, and its tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddenn.engine.loop import Stop
from ddenn.functions.description import Answer
from ddenn.functions.outcome import trust_in
from ddenn.functions.report.answer_tables import (
    correlation_tables,
    failure_tables,
    front_table,
    outputs_table,
    point_table,
)
from ddenn.functions.report.best_run import MOST_IN_DETAIL, BestRun, best_runs
from ddenn.functions.report.measures import has_one_objective, objective_name, sign_of
from ddenn.report.cells import TextTable
from ddenn.report.families import Details
from ddenn.report.groups import Group, Warn, by_problem
from ddenn.report.spelling import counted, spell

_MOST_CAUSES = 8
_POINTS_OF_A_FRONT = 7
_MOST_UNFOLDED_ROWS = 50


def details_of(groups: Sequence[Group], warn: Warn) -> Details:
    problems = by_problem(groups)
    sentences = {rivals[0].data: _traced_so_far(rivals) for rivals in problems}

    tables = []
    for best in best_runs(groups, warn):
        sentences[best.group.data] = _about_result(best) + _about_failures(best.group) + _about_times(best)
        tables += [replace(table, title=f"{best.title}: {table.title}") for table in _tables(best)]

    hints = []
    if len(problems) > MOST_IN_DETAIL:
        hints.append(f"For the best points, pick at most {MOST_IN_DETAIL} objectives with --only.")
    return Details(sentences, tables, hints)


def _traced_so_far(rivals: list[Group]) -> list[str]:
    """Gives the best value of a problem with no finished run, for which the record is not read."""
    first = rivals[0]
    least = min((group.trace["error"].min() for group in rivals if group.trace), default=np.inf)
    if least == np.inf or any(group.runs for group in rivals) or not has_one_objective(first):
        return []
    return [f"The best {objective_name(first)} so far is {sign_of(first) * least:.6g}."]


def _about_result(best: BestRun) -> list[str]:
    answer, part = best.answer, best.part
    if best.has_front:
        return [_about_front(best)]
    if not answer or answer.missed or not np.isfinite(answer.fun):
        return []

    value = f"{sign_of(part) * answer.fun:.6g}"
    sentences = []
    if not part.runs:
        sentences.append(f"The best {objective_name(part)} so far is {value}.")
    elif len(best.group.finished) > 1:
        sentences.append(f"The best run has {value}.")

    if "error_stderr" in part.runs:
        stderr = part.runs["error_stderr"][best.row]
        sentences.append(f"That is a mean of noisy scores, with a standard error of {stderr:.2g}.")
    if part.runs:
        sentences += map(spell, trust_in(best.description, answer))
    return sentences


def _about_front(best: BestRun) -> str:
    front = best.front()
    ends = zip(best.description.goals.objectives, front.min(axis=0), front.max(axis=0), strict=True)
    spans = ", ".join(f"{spell(name)} from {low:.6g} to {high:.6g}" for (name, _), low, high in ends)
    whose = "The best run's" if len(best.group.finished) > 1 else "The"
    return f"{whose} front has {counted(len(front), 'point')}: {spans}."


def _about_times(best: BestRun) -> list[str]:
    if not len(best.seconds):
        return []
    middle, longest = (f"{float(f'{time:.3g}'):,g} s" for time in (np.median(best.seconds), best.seconds.max()))
    return [f"The median evaluation took {middle}, and the longest {longest}."]


def _about_failures(group: Group) -> list[str]:
    count = int(np.count_nonzero(group.runs.get("stop", np.empty(0)) == Stop.FAILURES))
    return [f"Too many failures in a row stopped {counted(count, 'run')}."] if count else []


def _tables(best: BestRun) -> list[TextTable]:
    answer = best.answer

    leading = []
    if best.has_front:
        leading.append(front_table(best.description, best.record, _POINTS_OF_A_FRONT)[0])
    elif answer and (answer.fun < np.inf or answer.missed):
        leading += _point_tables(best, answer)
    leading += failure_tables(best.record, _MOST_CAUSES)

    further = correlation_tables(best.description, answer) if answer else []
    return [*(replace(table, leads=True, folded=len(table.rows) > _MOST_UNFOLDED_ROWS) for table in leading), *further]


def _point_tables(best: BestRun, answer: Answer) -> list[TextTable]:
    tables = []
    if best.has_variables:
        point = point_table(best.description, answer, best.shares)
        if best.importances and best.importances.cause:
            point.notes.append(best.importances.cause)
        tables.append(point if best.group.runs else replace(point, title=f"{point.title} so far"))
    if answer.outputs or answer.vectors or best.description.goals.constraints:
        tables.append(outputs_table(best.description, answer))
    return tables
