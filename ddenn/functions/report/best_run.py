"""The best run on each of a user's problems, with its record of evaluations. A report shows this run in detail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ddenn.columns import Columns, run_numbers, take
from ddenn.engine.store.results import read_results
from ddenn.errors import InputError
from ddenn.functions.description import Answer, Description, own_evaluations
from ddenn.functions.record import Tables, scores_of
from ddenn.functions.report.measures import HYPERVOLUME
from ddenn.functions.sensitivity import Importances, importances
from ddenn.optimisers.comparison import Formulation, Scores, best, nondominated, single_errors
from ddenn.report.groups import Group, Warn, by_problem
from ddenn.report.measures import median

MOST_IN_DETAIL = 4  # problems; a record can take seconds to read
_TIMED_MEDIAN, _TIMED_LONGEST = 1e-3, 1.0  # seconds; shorter times are mostly the machine's noise


@dataclass(frozen=True, eq=False)
class BestRun:
    group: Group
    part: Group  # where seeds are pooled, the group of this run's seed; otherwise the same
    run: int
    description: Description
    record: Tables  # of this run alone; older files have none
    answer: Answer | None  # none until a point has been scored

    @property
    def title(self) -> str:
        words = [self.group.label]
        if self.group.pooled:
            words.append(f"seed {self.part.config['seed']}")
        if self.part.planned_runs > 1:
            words.append(f"run {self.run}")
        return ", ".join(words)

    @property
    def row(self) -> int:
        """The run's row of `part.runs`, if it has finished."""
        return int(np.searchsorted(self.part.finished, self.run))

    @property
    def trace(self) -> Columns:
        return take(self.part.trace, run_numbers(self.part.trace) == self.run)

    @property
    def evaluations(self) -> Columns:
        return self.record.get("evaluations", {})

    @property
    def spent(self) -> int:
        """The run's evaluations so far. The record may be ahead of the trace, or may have left some out."""
        traced = np.max(self.trace.get("evaluations", 0), initial=0)
        return int(max(traced, np.max(self.evaluations.get("evaluation", -1)) + 1))

    @property
    def seconds(self) -> np.ndarray:
        """The running times of the recorded evaluations. It is empty if they are too short to be of interest."""
        seconds = own_evaluations(self.record).get("seconds", np.empty(0))
        seconds = seconds[seconds > 0]
        if len(seconds) and (np.median(seconds) >= _TIMED_MEDIAN or seconds.max() >= _TIMED_LONGEST):
            return seconds
        return np.empty(0)

    @property
    def has_variables(self) -> bool:
        """Whether the point is worth showing. A network's weights mean nothing one by one."""
        return self.group.config["kind"] != "network"

    @property
    def has_front(self) -> bool:
        return self.description.goals.count > 1 and bool(np.any(self.evaluations.get("error", np.inf) < np.inf))

    @cached_property
    def importances(self) -> Importances | None:
        """Which variables matter. It is None where the question does not arise, as for a front or a lone variable."""
        answer, description = self.answer, self.description
        if not (answer and self.evaluations and self.has_variables) or answer.missed or not np.isfinite(answer.fun):
            return None
        if description.goals.count > 1 or np.count_nonzero(description.variables.high > description.variables.low) < 2:
            return None
        return importances(description, self.record, answer.values, self.run)

    @property
    def shares(self) -> np.ndarray | None:
        """Each variable's importance, if the record can tell."""
        return self.importances.shares if self.importances and not self.importances.cause else None

    def free_variables(self) -> list[int]:
        """Lists the places of the variables that are not fixed, the most important first if that is known."""
        variables = self.description.variables
        free = np.flatnonzero(variables.high > variables.low)
        return (free if self.shares is None else free[np.argsort(-self.shares[free], kind="stable")]).tolist()

    def objectives(self, rows: Columns) -> np.ndarray:
        """Gives a column for each objective of these evaluations, in the user's own sign."""
        goals = self.description.goals
        return scores_of(rows, goals)[:, : goals.count] * ([sign for _, sign in goals.objectives] or 1)

    def front(self) -> np.ndarray:
        """Gives the `objectives` of the feasible evaluations that no other beats."""
        goals = self.description.goals
        feasible = take(self.evaluations, self.evaluations["error"] < np.inf)
        return self.objectives(feasible)[nondominated(scores_of(feasible, goals)[:, : goals.count])]


def best_runs(groups: Sequence[Group], warn: Warn) -> list[BestRun]:
    """Finds, for each problem, the best run of the best group, or the best so far where none has finished."""
    problems = by_problem(groups)
    if len(problems) > MOST_IN_DETAIL:
        return []
    found = [_best_run(min(rivals, key=_standing), warn) for rivals in problems]
    return [one for one in found if one]


def records_of(group: Group, warn: Warn, only: int | None = None) -> dict[int, Tables]:
    """Reads the record of each run, or `only` of one. Of two files that have a run, the one with more of it counts."""
    records: dict[int, Tables] = {}
    for path in group.paths:
        try:
            record = read_results(path, ("evaluations", "causes", "repeats")).record
        except InputError as error:
            warn(f"its evaluations are left out: {error}")
            continue

        runs = np.unique(run_numbers(record.get("evaluations", {}))).tolist()
        for run in runs if only is None else {only}.intersection(runs):
            own = {name: _rows_of(run, rows) for name, rows in record.items()}
            if run not in records or _length(own) > _length(records[run]):
                records[run] = own
    return records


def _rows_of(run: int, table: Columns) -> Columns:
    return take(table, slice(*np.searchsorted(table["run"], [run, run + 1])))


def _length(record: Tables) -> int:
    return len(record["evaluations"]["run"])


def _standing(group: Group) -> tuple[bool, float]:
    """Sorts the best group first, and those with no finished run last."""
    if not group.runs:
        return True, group.trace["error"].min() if group.trace else np.inf
    if "hypervolume" in group.runs:
        return False, -HYPERVOLUME.values(group).mean()
    return False, median(group.runs["error"])


def _best_row(group: Group) -> int:
    runs = group.runs
    return int(runs["hypervolume"].argmax() if "hypervolume" in runs else runs["error"].argmin())


@lru_cache(MOST_IN_DETAIL)  # the tables and the figures each ask for it
def _best_run(group: Group, warn: Warn) -> BestRun | None:
    part = _part_with_best_run(group)
    description = Description.of(group.model)
    if part.runs:
        row = _best_row(part)
        run = int(part.finished[row])
        record = records_of(part, warn, run).get(run, {})
        return BestRun(group, part, run, description, record, description.answer(part.runs, row, record))

    records = records_of(part, warn)
    if not records:
        return None

    so_far = {run: best_so_far(description, record) for run, record in records.items()}
    run = min(so_far, key=lambda run: so_far[run][0])
    return BestRun(group, part, run, _under_way(description), records[run], so_far[run][1])


def _part_with_best_run(group: Group) -> Group:
    """Picks among pooled seeds, since each has files and run numbers of its own."""
    if not group.pooled:
        return group
    if not group.runs:
        return group.pooled[0]
    ends = np.cumsum([part.planned_runs for part in group.pooled])
    return group.pooled[np.searchsorted(ends, group.finished[_best_row(group)], "right")]


def _under_way(description: Description) -> Description:
    """Leaves out the constraints that are known in advance, whose values are stored only when a run ends."""
    return description._replace(goals=replace(description.goals, known=()))


def best_so_far(description: Description, record: Tables) -> tuple[float, Answer | None]:
    """Finds the best evaluation of a run under way. It comes after its error, which allows for the constraints."""
    description = _under_way(description)
    rows, goals = record["evaluations"], description.goals
    scores = Scores(*np.hsplit(scores_of(rows, goals), [goals.count]))
    equalities = np.array([constraint.equality for constraint in goals.on_outputs], bool)
    formulation = Formulation(description.variables.space, equalities=equalities, tolerance=goals.tolerance)

    errors = single_errors(scores, formulation)
    row = best(errors)
    if errors[row] == np.inf:
        return np.inf, None
    as_run = {name: rows[name] for name in ("run", "x", "error")}
    return errors[row], description.answer(as_run, row, record)
