"""The best run on each of a user's problems, with its record of evaluations. A report shows this run in detail."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns, run_numbers, take
from ddenn.engine.store.results import read_results
from ddenn.errors import InputError
from ddenn.functions.description import Answer, Description
from ddenn.functions.record import Tables, scores_of
from ddenn.model import best_among
from ddenn.optimisers.comparison import Formulation, Scores, best, nondominated, single_errors
from ddenn.report.groups import Group, Warn, partition
from ddenn.report.labels import OBJECTIVE
from ddenn.report.measures import BEST_VALUE, HYPERVOLUME, quantiles, values

MOST_IN_DETAIL = 4  # problems; a record can take seconds to read


class BestRun(NamedTuple):
    group: Group
    part: Group  # where seeds are pooled, the group of this run's seed; otherwise the same
    run: int
    description: Description
    record: Tables  # of this run alone; files of version 0.2 have none
    answer: Answer | None  # none until a point has been scored
    title: str

    @property
    def evaluations(self) -> Columns:
        return self.record.get("evaluations", {})

    @property
    def spent(self) -> int:
        """The run's evaluations so far. The record may be ahead of the trace, or may have left some out."""
        trace = self.part.trace
        traced = trace["evaluations"][trace["run"] == self.run].max(initial=0) if trace else 0
        return int(max(traced, np.max(self.evaluations.get("evaluation", -1)) + 1))

    @property
    def has_front(self) -> bool:
        return self.group.objectives > 1 and bool(np.any(self.evaluations.get("error", np.inf) < np.inf))

    def front(self) -> np.ndarray:
        """A column for each objective, in the user's own sign."""
        goals, rows = self.group.goals, self.evaluations
        scores = scores_of(rows, goals)[rows["error"] < np.inf, : goals.count]
        return scores[nondominated(scores)] * [sign for _, sign in goals.objectives]


def best_runs(groups: Sequence[Group], warn: Warn) -> list[BestRun]:
    """For each problem, the best run of the best group, or the best so far where none has finished."""
    problems = partition([group for group in groups if group.family == OBJECTIVE], lambda group: group.data)
    found = [_best_run(min(rivals, key=_standing), warn) for rivals in problems if len(problems) <= MOST_IN_DETAIL]
    return [one for one in found if one]


def records_of(group: Group, warn: Warn, only: int | None = None) -> dict[int, Tables]:
    """The record of each run, or `only` of one. Of two files that have a run, the one with more of it counts."""
    records: dict[int, Tables] = {}
    for path in group.paths:
        try:
            record = read_results(path, ("evaluations", "causes")).record
        except InputError as error:
            warn(f"its evaluations are left out: {error}")
            continue
        for run in np.unique(run_numbers(record.get("evaluations", {}))).tolist():
            own = {
                name: take(rows, slice(*np.searchsorted(rows["run"], [run, run + 1]))) for name, rows in record.items()
            }
            known = len(records[run]["evaluations"]["run"]) if run in records else 0
            if only in (None, run) and len(own["evaluations"]["run"]) > known:
                records[run] = own
    return records


def _standing(group: Group) -> tuple[bool, float]:
    """Lower is better. Groups with no finished run come last."""
    if not group.runs:
        return True, group.trace["error"].min() if group.trace else np.inf
    if "hypervolume" in group.runs:
        return False, -values(group, HYPERVOLUME).mean()
    return False, quantiles(values(group, BEST_VALUE), 50)[0]


def _best_row(group: Group) -> int:
    return (
        int(group.runs["hypervolume"].argmax()) if "hypervolume" in group.runs else best_among(group.runs, group.config)
    )


def _best_run(whole: Group, warn: Warn) -> BestRun | None:
    group, description = whole, Description.of(whole.model)
    if whole.pooled:  # each seed has files and run numbers of its own
        starts = np.cumsum([part.planned_runs for part in whole.pooled])
        group = whole.pooled[np.searchsorted(starts, whole.finished[_best_row(whole)], "right") if whole.runs else 0]
    if group.runs:
        run = int(group.finished[row := _best_row(group)])
        record = records_of(group, warn, run).get(run, {})
        answer: Answer | None = description.answer(group.runs, row, record)
    elif records := records_of(group, warn):
        so_far = {run: _best_so_far(description, record) for run, record in records.items()}
        run = min(so_far, key=lambda run: so_far[run][0])
        record, answer = records[run], so_far[run][1]
    else:
        return None
    which = [f"seed {group.config['seed']}"] * bool(whole.pooled) + [f"run {run}"] * (group.planned_runs > 1)
    return BestRun(whole, group, run, description, record, answer, ", ".join([whole.label, *which]))


def _best_so_far(description: Description, record: Tables) -> tuple[float, Answer | None]:
    """The best evaluation of a run under way, after its single error."""
    rows, goals = record["evaluations"], replace(description.goals, known=())
    scores = Scores(*np.hsplit(scores_of(rows, goals), [goals.count]))
    equalities = np.array([constraint.equality for constraint in goals.on_outputs], bool)
    errors = single_errors(
        scores, Formulation(description.variables.space, equalities=equalities, tolerance=goals.tolerance)
    )
    row = best(errors)
    if errors[row] == np.inf:
        return np.inf, None
    as_run = {name: rows[name] for name in ("run", "x", "error")}
    return errors[row], description._replace(goals=goals).answer(as_run, row, record)
