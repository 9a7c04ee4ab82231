"""The record of one run's evaluations, as its leader keeps it.

It answers a point that has been scored before, and gives a continued run the results of earlier launches. Evaluations
are numbered as they are asked for. Those of an earlier search that this one started from have negative numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from ddenn.columns import Columns, merge, take
from ddenn.errors import InputError
from ddenn.functions.goals import Goals
from ddenn.optimisers.comparison import Formulation, Scores, beats, best, feasible, nondominated, single_errors

MOST_ROWS, _MOST_VALUES, _MOST_RESIDUALS = 100_000, 2**22, 2**25
_WHOLE_RUNS = 10
_LONGEST_CAUSE = 300
_OUTPUT = "output."

# The tables of a result file that hold the record: evaluations, causes and scores.
Tables = dict[str, Columns]


def record_limit(given: int | None, variables: int) -> int:
    return min(MOST_ROWS, _MOST_VALUES // variables) if given is None else given


def outputs_in(rows: Columns) -> Columns:
    return {unquote(name.removeprefix(_OUTPUT)): column for name, column in rows.items() if name.startswith(_OUTPUT)}


def scores_of(rows: Columns, goals: Goals) -> np.ndarray:
    """The objectives and the constraints on outputs, from rows of /evaluations."""
    if goals.objectives:
        return goals.scores(outputs_in(rows), len(rows["evaluation"]))
    return rows["error"][:, None]


def keys_of(values: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}").ravel().tolist()


class Best(NamedTuple):
    error: float
    number: int
    values: np.ndarray


class Recalled(NamedTuple):
    found: np.ndarray  # which of the numbers asked for are in the record
    scores: np.ndarray  # of those
    values_agree: bool


class RunRecord:
    """Evaluations numbered from `limit` on are not looked up again, and keep a row only if they fail or improve.

    For a search that is `replayed`, their scores are kept too.
    """

    def __init__(
        self, run: int, goals: Goals, formulation: Formulation, limit: int, replayed: bool, stored: Tables
    ) -> None:
        self.run, self.goals, self.limit, self._replayed = run, goals, limit, replayed
        # Only points that meet the constraints known in advance are evaluated.
        self.formulation = formulation._replace(equalities=formulation.equalities[: len(goals.on_outputs)], known=0)
        self.width = goals.count + len(goals.on_outputs)
        self.numbers: dict[bytes, int] = {}  # of each point that has been asked for, if the function has no noise
        self.best = Best(np.inf, -1, np.empty(0))
        self.failures = 0
        # By number, with NaN for what is not known. Negative numbers count from the end of the first.
        self._earlier_scores = self._scores = np.empty((0, self.width))
        self._residuals: dict[int, np.ndarray] = {}
        self._residual_count = 0
        self._front = np.empty((0, goals.count))
        self._new: dict[str, list[Columns]] = {"evaluations": [], "causes": [], "scores": []}
        self.stored = _of_run(stored.get("evaluations", {}), run)
        self._stored_scores = self._all_scores(_of_run(stored.get("scores", {}), run))
        if self._stored_scores:
            self.failures = int(np.count_nonzero(self._stored_scores["scores"][:, 0] == np.inf))
        if self.stored:
            self._keep_residuals(self.stored["evaluation"], self.stored.get("residuals"))

    def _all_scores(self, past_limit: Columns) -> Columns:
        rows = self.stored
        kept: Columns = {name: rows[name] for name in ("run", "evaluation", "order", "asked") if name in rows}
        return merge([past_limit, kept and kept | {"scores": scores_of(rows, self.goals)}])

    @property
    def last_stored(self) -> int:
        return int(self._stored_scores.get("evaluation", np.empty(0)).max(initial=-1))

    def in_order_told(self) -> Columns:
        """The stored scores of an asynchronous search."""
        rows = self._stored_scores
        if "order" not in rows:
            return {}
        return take(rows, np.argsort(rows["order"])[np.count_nonzero(~(rows["order"] >= 0)) :])

    def recall(self, numbers: np.ndarray, values: np.ndarray) -> Recalled:
        """What earlier launches found for these evaluations."""
        found, places = _look_up(self._stored_scores, numbers)
        whole, rows = _look_up(self.stored, numbers)
        agree = not whole.any() or np.array_equal(self.stored["x"][rows], values[whole])
        return Recalled(found, self._stored_scores["scores"][places], agree)

    def adopt(self, before: float) -> Columns:
        """Takes the stored rows that are numbered below `before` as told, and gives them."""
        rows = take(self.stored, self.stored["evaluation"] < before) if self.stored else {}
        if rows and len(rows["evaluation"]):
            numbers, scores = rows["evaluation"], scores_of(rows, self.goals)
            if not self.formulation.noisy:
                looked_up = numbers < self.limit
                self.numbers.update(zip(keys_of(rows["x"][looked_up]), numbers[looked_up].tolist(), strict=True))
            self.remember(numbers, scores)
            self.note_told(numbers, rows["x"], scores)
        return rows

    def add_earlier(self, rows: Columns) -> None:
        """Puts the evaluations of an earlier search before those of this one."""
        if not (self.stored and self.stored["evaluation"].min(initial=0) < 0):
            count = len(rows["status"])
            rows = rows | {"run": np.full(count, self.run), "evaluation": np.arange(-count, 0)}
            rows["error"] = self.feasible_errors(scores_of(rows, self.goals))
            self._new["evaluations"].append(rows)
            self._keep_residuals(rows["evaluation"], rows.get("residuals"))
            self.stored = merge([self.stored, rows])

    def remember(self, numbers: np.ndarray, scores: np.ndarray) -> None:
        """`numbers` rise."""
        if not len(numbers) or numbers[0] >= self.limit or self.formulation.noisy:
            return
        if numbers[0] < 0:
            self._earlier_scores = scores[numbers < 0]
            self.remember(numbers[numbers >= 0], scores[numbers >= 0])
            return
        count = int(np.searchsorted(numbers, self.limit))
        if numbers[count - 1] >= len(self._scores):
            self._scores = np.vstack([self._scores, np.full((numbers[count - 1] + 1, self.width), np.nan)])
        self._scores[numbers[:count]] = scores[:count]

    def scores(self, number: int) -> np.ndarray | None:
        """Of an evaluation that `numbers` has named, unless it is still under way."""
        if number < 0:
            return self._earlier_scores[number]
        return None if number >= len(self._scores) or np.isnan(self._scores[number, 0]) else self._scores[number]

    def residuals(self, numbers: Sequence[int]) -> np.ndarray | None:
        """A row for each, which is infinite for a failure. It is None once the record has had no room for some."""
        if not self._residual_count or max(numbers, default=0) >= self._residual_limit():
            return None
        failed = np.full(self._residual_count, np.inf)
        return np.array([self._residuals.get(number, failed) for number in numbers]).reshape(-1, len(failed))

    def _residual_limit(self) -> int:
        room = _MOST_RESIDUALS * max(1, self.limit // MOST_ROWS)
        return min(self.limit, room // max(self._residual_count, 1))

    def _keep_residuals(self, numbers: np.ndarray, residuals: np.ndarray | None) -> None:
        if residuals is not None:
            self._residual_count = residuals.shape[1]
            kept = np.isfinite(residuals).all(axis=1) & (numbers < self._residual_limit())
            self._residuals.update(zip(numbers[kept].tolist(), residuals[kept], strict=True))

    def as_scores(self, matrix: np.ndarray) -> Scores:
        return Scores(matrix[:, : self.goals.count], matrix[:, self.goals.count :])

    def _errors(self, scores: np.ndarray) -> np.ndarray:
        return single_errors(self.as_scores(scores), self.formulation)

    def feasible_errors(self, scores: np.ndarray) -> np.ndarray:
        if not self.goals.on_outputs:
            return scores[:, 0]
        return np.where(feasible(self.as_scores(scores), self.formulation), scores[:, 0], np.inf)

    def add(
        self, numbers: np.ndarray, iteration: int, values: np.ndarray, evaluations: Sequence[Any], extra: Columns
    ) -> np.ndarray:
        """Takes evaluations that have just been made, and gives their scores."""
        answers, statuses, seconds, causes = zip(*evaluations, strict=True)
        count = len(numbers)
        rows = {"run": np.full(count, self.run), "evaluation": numbers} | extra
        rows |= self._columns_of(answers)
        scores = scores_of(rows, self.goals)
        if self.goals.residuals:
            self._keep_residuals(numbers, rows.get("residuals"))
        self.remember(numbers, scores)
        failed = scores[:, 0] == np.inf
        self.failures += int(np.count_nonzero(failed))
        kept, limit = slice(None), self._residual_limit() if self.goals.residuals else self.limit
        if numbers[-1] >= limit:
            past = numbers >= limit
            if self._replayed:
                told = {name: rows[name] for name in ("run", "evaluation", *extra)} | {"scores": scores}
                self._new["scores"].append(take(told, past))
            kept = ~past | self._improves(scores)
            if any(causes):
                kept |= np.array(causes, bool)
            if not kept.any():
                return scores
        status = np.array(statuses, "S8") if any(causes) else np.full(count, b"ok", "S8")
        if failed.any():
            status[failed & (status == b"ok")] = b"nan"
        rows |= {"iteration": np.full(count, iteration), "x": values, "status": status, "seconds": np.array(seconds)}
        rows["error"] = self.feasible_errors(scores)
        self._new["evaluations"].append(rows if isinstance(kept, slice) else take(rows, kept))
        if any(causes):
            texts = np.array([cause[:_LONGEST_CAUSE].encode(errors="replace") for cause in causes])
            self._new["causes"].append(take({"run": rows["run"], "evaluation": numbers, "cause": texts}, texts != b""))
        return scores

    def _columns_of(self, answers: Sequence[Any]) -> Columns:
        if self.goals.objectives:
            names = dict.fromkeys(name for answer in answers for name in answer or ())
            return {
                _OUTPUT + quote(name, " ()[]:,"): np.array([(answer or {}).get(name, np.nan) for answer in answers])
                for name in names
            }
        columns = {}
        if self.goals.residuals and (
            sizes := {len(own) for own in answers if own is not None and np.isfinite(own).all()}
        ):
            if len(lengths := sorted(sizes | {self._residual_count} - {0})) > 1:
                raise InputError(
                    f"the objective gave {lengths[0]:,} residuals at one point and {lengths[1]:,} at another"
                )
            failed = np.full(lengths[0], np.nan)
            columns["residuals"] = np.array(
                [failed if own is None or len(own) != len(failed) else own for own in answers]
            )
            with np.errstate(over="ignore"):
                errors = np.square(columns["residuals"]).sum(axis=1)
        else:
            errors = np.full(len(answers), np.inf) if self.goals.residuals else np.array(answers, np.float64)
        errors[~np.isfinite(errors)] = np.inf
        return columns | {"error": errors}

    def _improves(self, scores: np.ndarray) -> np.ndarray:
        """On what had been told before their round, so that the order of arrival plays no part."""
        improves = beats(self._errors(scores), self.best.error)
        if self.goals.count > 1:
            matched = np.any(np.all(self._front <= scores[:, None, : self.goals.count], axis=2), axis=1)
            improves |= ~matched & (self.feasible_errors(scores) < np.inf)
        return improves

    def note_told(self, numbers: np.ndarray, values: np.ndarray, scores: np.ndarray) -> None:
        errors = self._errors(scores)
        if len(errors) and beats(errors[place := best(errors)], self.best.error):
            self.best = Best(float(errors[place]), int(numbers[place]), values[place].copy())
        if self.goals.count > 1:
            front = np.vstack([self._front, scores[self.feasible_errors(scores) < np.inf, : self.goals.count]])
            self._front = front[nondominated(front)]

    def take_new(self) -> Tables:
        """The rows that have been added since the last call."""
        new = {name: merge(rows) for name, rows in self._new.items() if rows}
        self._new = {name: [] for name in self._new}
        return new


def thin_later_runs(record: Tables, ended: Columns, goals: Goals, limit: int) -> Tables:
    """Keeps a study of many long runs small, once these runs have `ended`.

    Those that come after ten times the `limit` of evaluations keep only their best points and their failures.
    """
    later = take(ended, ended["run"] * ended["evaluations"] > _WHOLE_RUNS * limit)
    if not len(later["run"]) or "evaluations" not in record:
        return record
    rows = record["evaluations"]
    kept = ~np.isin(rows["run"], later["run"]) | ~np.isin(rows["status"], (b"ok", b"nan"))
    for run, values in zip(later["run"].tolist(), later["x"], strict=True):
        span = slice(*np.searchsorted(rows["run"], [run, run + 1]))
        kept[span] |= (rows["x"][span] == values).all(axis=1)
        if goals.count > 1:
            places = span.start + np.flatnonzero(rows["error"][span] < np.inf)
            kept[places] |= nondominated(scores_of(take(rows, places), goals)[:, : goals.count])
    thinned = record | {"evaluations": take(rows, kept)}
    if "scores" in record:
        thinned["scores"] = take(record["scores"], ~np.isin(record["scores"]["run"], later["run"]))
    return {name: table for name, table in thinned.items() if len(table["run"])}


def _of_run(table: Columns, run: int) -> Columns:
    return take(table, slice(*np.searchsorted(table["run"], [run, run + 1]))) if table else {}


def _look_up(table: Columns, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `numbers` the table has, and their rows."""
    stored = table.get("evaluation", np.empty(0, np.int64))
    places = np.searchsorted(stored, numbers)
    found = places < len(stored)
    found[found] = stored[places[found]] == numbers[found]
    return found, places[found]
