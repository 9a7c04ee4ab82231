"""The tables in which a result file records the evaluations of a user's problem. docs/format.md describes them.

Evaluations are numbered as they are asked for. Those of an earlier search that this one started from have negative
numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from ddenn.columns import Columns, take
from ddenn.functions.answers import fitted_length, output_column
from ddenn.functions.goals import Goals, sum_of_squares
from ddenn.optimisers.comparison import Formulation, Scores, feasible, nondominated, single_errors

MAX_ROWS = 100_000  # of a run, by default
_MAX_VALUES = 2**22  # in the points of those rows
_WHOLE_RUNS = 10  # a file holds this many times as many rows
_LONGEST_CAUSE = 300
_OUTPUT = "output."

# What it costs to store a row. A file is written whole, so past a certain size each row costs more.
_SECONDS_A_ROW = 1e-4
_BYTES_A_SECOND = 5e7
_LARGE_RECORD_BYTES = 2**28

Tables = dict[str, Columns]


class RecordLimit(NamedTuple):
    """A run's evaluations are recorded whole up to the number `rows`."""

    rows: int
    is_default: bool  # if so, a later evaluation is kept too if that is cheaper than making it again

    @classmethod
    def of(cls, given: int | None, variables: int) -> "RecordLimit":
        if given is None:
            return cls(min(MAX_ROWS, _MAX_VALUES // variables), True)
        return cls(given, False)

    def worth_keeping(self, rows: Columns, bytes_kept: int = 0) -> np.ndarray:
        """Says of each of these rows past the limit whether its evaluation took longer than storing it does."""
        if not self.is_default:
            return np.zeros(len(rows["seconds"]), bool)

        storing = _SECONDS_A_ROW + bytes_a_row(rows) / _BYTES_A_SECOND
        return rows["seconds"] > storing * max(1, bytes_kept / _LARGE_RECORD_BYTES)


class Restart(NamedTuple):
    """A row of /restarts. Here a run's optimiser was made anew, and was given all evaluations before this one."""

    evaluation: int = 0
    iteration: int = 0
    noise: float = 0.0  # the standard deviation that was measured
    noisy: bool = False  # whether the search has treated the objective as noisy since

    @classmethod
    def last_in(cls, record: Tables, run: int) -> "Restart":
        rows = rows_of_run(record.get("restarts", {}), run)
        if not rows or not len(rows["run"]):
            return cls()
        return cls(*(kind(rows[name][-1]) for name, kind in zip(cls._fields, (int, int, float, bool), strict=True)))

    def row(self, run: int) -> Columns:
        values = {"run": run} | self._asdict() | {"noisy": np.uint8(self.noisy)}
        return {name: np.array([value]) for name, value in values.items()}


class RowFormat:
    """Turns the evaluations of one problem into rows of /evaluations, and into scores.

    A matrix of scores has a row for each evaluation, with the objectives and then the constraints on outputs. A failure
    is infinite throughout.
    """

    def __init__(self, goals: Goals, formulation: Formulation) -> None:
        self.goals = goals
        self.width = goals.count + len(goals.on_outputs)
        self._residual_count = 0  # until an evaluation has shown it
        # Only points that meet the constraints known in advance are evaluated.
        self._formulation = formulation._replace(equalities=formulation.equalities[: len(goals.on_outputs)], known=0)

    def as_scores(self, matrix: np.ndarray) -> Scores:
        return Scores(matrix[:, : self.goals.count], matrix[:, self.goals.count :])

    def errors(self, matrix: np.ndarray) -> np.ndarray:
        """Gives the single errors, by which infeasible points have an order too."""
        return single_errors(self.as_scores(matrix), self._formulation)

    def feasible_errors(self, matrix: np.ndarray) -> np.ndarray:
        """Gives the first objective of each feasible point, and infinity for the others."""
        if not self.goals.on_outputs:
            return matrix[:, 0]
        return np.where(feasible(self.as_scores(matrix), self._formulation), matrix[:, 0], np.inf)

    def rows(
        self, run: int, numbers: np.ndarray, iteration: int, values: np.ndarray, evaluations: Sequence[Any]
    ) -> tuple[Columns, np.ndarray]:
        """Gives the rows and the matrix of scores of these `Evaluation`s."""
        answers, statuses, seconds, causes = zip(*evaluations, strict=True)
        count = len(numbers)

        rows = {"run": np.full(count, run), "evaluation": numbers} | self._answer_columns(answers)
        matrix = scores_of(rows, self.goals)

        status = np.array(statuses, "S8") if any(causes) else np.full(count, b"ok", "S8")
        failed = matrix[:, 0] == np.inf
        if failed.any():
            status[failed & (status == b"ok")] = b"nan"

        rows["iteration"] = np.full(count, iteration)
        rows["x"] = values
        rows["status"] = status
        rows["seconds"] = np.array(seconds)
        rows["error"] = self.feasible_errors(matrix)
        return rows, matrix

    def _answer_columns(self, answers: Sequence[Any]) -> Columns:
        """An answer is None for a failure."""
        if self.goals.residuals:
            self._residual_count = fitted_length(answers, self.goals, self._residual_count)

        if self.goals.objectives:
            names = dict.fromkeys(name for answer in answers for name in answer or ())
            return {_column_name(name): output_column(answers, name, self.goals) for name in names}

        columns = {}
        if self.goals.residuals and self._residual_count:
            failed = np.full(self._residual_count, np.nan)
            columns["residuals"] = np.array(
                [answer if np.shape(answer) == failed.shape else failed for answer in answers]
            )
            errors = sum_of_squares(columns["residuals"])
        else:
            errors = np.full(len(answers), np.inf) if self.goals.residuals else np.array(answers, np.float64)

        errors[~np.isfinite(errors)] = np.inf
        return columns | {"error": errors}


def _column_name(output: str) -> str:
    return _OUTPUT + quote(output, " ()[]:,")


def outputs_in(rows: Columns) -> Columns:
    """Gives the columns that hold named outputs, by those names."""
    return {unquote(name.removeprefix(_OUTPUT)): column for name, column in rows.items() if name.startswith(_OUTPUT)}


def scores_of(rows: Columns, goals: Goals) -> np.ndarray:
    """Gives the matrix of scores for rows of /evaluations."""
    if goals.objectives:
        return goals.scores(outputs_in(rows), len(rows["evaluation"]))
    return rows["error"][:, None]


def vectors_of(rows: Columns, goals: Goals) -> np.ndarray | None:
    """Gives a fit's residuals and the elements of constrained vectors, as one row for each evaluation."""
    if not (goals.residuals or goals.on_outputs):
        return None
    return goals.vectors(outputs_in(rows), rows.get("residuals"))


def cause_rows(rows: Columns, evaluations: Sequence[Any]) -> Columns:
    """Gives the rows of /causes for the failures among the `Evaluation`s that these `rows` were made of."""
    causes = np.array([cause[:_LONGEST_CAUSE].encode(errors="replace") for *_, cause in evaluations])
    return take({"run": rows["run"], "evaluation": rows["evaluation"], "cause": causes}, causes != b"")


def has_cause(rows: Columns) -> np.ndarray:
    return (rows["status"] != b"ok") & (rows["status"] != b"nan")


def keys_of(values: np.ndarray) -> list[bytes]:
    """Gives a key of a dict for each row of values."""
    return np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel().tolist()


def bytes_a_row(rows: Columns) -> int:
    return sum(column[:1].nbytes for column in rows.values())


def rows_of_run(table: Columns, run: int) -> Columns:
    return take(table, slice(*np.searchsorted(table["run"], [run, run + 1]))) if table else {}


def missing_rows(record: Tables, trace: Columns, limit: RecordLimit, counts_repeats: bool) -> int:
    """Counts the evaluations that have no row in /evaluations."""
    missing = 0
    for run, spent in dict(zip(trace["run"].tolist(), trace["evaluations"].tolist(), strict=True)).items():
        numbers = rows_of_run(record.get("evaluations", {}), run).get("evaluation", np.empty(0))
        # A repeated point that was counted has a number but no row, and was not evaluated.
        first = limit.rows if counts_repeats and run * spent <= _WHOLE_RUNS * limit.rows else 0
        missing += max(spent - first - int(np.count_nonzero(numbers >= first)), 0)
    return missing


def thin_later_runs(record: Tables, ended: Columns, goals: Goals, limit: RecordLimit) -> Tables:
    """Keeps a study of many long runs small, once these runs have `ended`.

    Those that come after ten times the limit keep only their best points, their failures and their slow evaluations.
    """
    later = take(ended, ended["run"] * ended["evaluations"] > _WHOLE_RUNS * limit.rows)
    if not len(later["run"]) or "evaluations" not in record:
        return record

    rows = record["evaluations"]
    kept = ~np.isin(rows["run"], later["run"]) | has_cause(rows) | limit.worth_keeping(rows)
    for run, best_values in zip(later["run"].tolist(), later["x"], strict=True):
        span = slice(*np.searchsorted(rows["run"], [run, run + 1]))
        kept[span] |= (rows["x"][span] == best_values).all(axis=1)
        if goals.count > 1:
            places = span.start + np.flatnonzero(rows["error"][span] < np.inf)
            kept[places] |= nondominated(scores_of(take(rows, places), goals)[:, : goals.count])

    thinned = record | {"evaluations": take(rows, kept)}
    if "scores" in record:
        thinned["scores"] = take(record["scores"], ~np.isin(record["scores"]["run"], later["run"]))
    return {name: table for name, table in thinned.items() if len(table["run"])}
