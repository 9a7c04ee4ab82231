"""What the leader knows of one run's evaluations.

It answers a point that has been scored before, gives a continued run the results of earlier launches, and makes the
new rows of the record.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.columns import Columns, merge, take
from ddenn.functions.record import (
    MAX_ROWS,
    RecordLimit,
    RowFormat,
    Tables,
    bytes_a_row,
    cause_rows,
    has_cause,
    keys_of,
    rows_of_run,
    scores_of,
    vectors_of,
)
from ddenn.functions.seen import SeenPoints
from ddenn.optimisers.comparison import Scores, beats, best, nondominated

_MAX_VECTOR_VALUES = 2**22  # the residuals and so on of all rows of a run, by default
_ORDER_COLUMNS = ("order", "asked")  # of an asynchronous search


class Best(NamedTuple):
    error: float
    number: int
    values: np.ndarray


class Stored:
    """One run's part of the record, as earlier launches left it."""

    def __init__(self, record: Tables, run: int, row_format: RowFormat) -> None:
        self.rows = rows_of_run(record.get("evaluations", {}), run)
        self.has_vectors = bool(self.rows) and vectors_of(self.rows, row_format.goals) is not None

        # The scores of all evaluations, whether or not they have a whole row.
        whole = {name: self.rows[name] for name in ("run", "evaluation", *_ORDER_COLUMNS) if name in self.rows}
        if whole:
            whole["scores"] = scores_of(self.rows, row_format.goals)
        self._scores = merge([rows_of_run(record.get("scores", {}), run), whole])

        self.last = int(self._scores.get("evaluation", np.empty(0)).max(initial=-1))
        self.failures = int(np.count_nonzero(self._scores["scores"][:, 0] == np.inf)) if self._scores else 0

    def agrees(self, numbers: np.ndarray, values: np.ndarray) -> bool:
        """Says whether those of these evaluations that have a row were made at the same points."""
        found, places = _look_up(self.rows, numbers)
        return not found.any() or np.array_equal(self.rows["x"][places], values[found])

    def recall(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives those of these evaluations that need not be made again, and their matrix of scores."""
        found, places = _look_up(self._scores, numbers)
        numbers, matrix = numbers[found], self._scores["scores"][places]
        if self.has_vectors:  # which the optimiser must be told, and only a whole row has
            usable = _look_up(self.rows, numbers)[0] | (matrix[:, 0] == np.inf)
            return numbers[usable], matrix[usable]
        return numbers, matrix

    def whole_rows(self, numbers: np.ndarray) -> Columns:
        return take(self.rows, _look_up(self.rows, numbers)[1])

    def in_order_told(self) -> Columns:
        """Gives the stored scores of an asynchronous search, in the order in which they came."""
        if "order" not in self._scores:
            return {}
        rows = take(self._scores, self._scores["order"] >= 0)
        return take(rows, np.argsort(rows["order"]))


class History:
    """Evaluations from the limit on are not looked up again. They keep a row if they fail, improve, or were slow.

    If the run is `replayed`, the scores of the others are kept too. Without `looks_up`, a repeated point is scored
    again.
    """

    def __init__(
        self, run: int, row_format: RowFormat, limit: RecordLimit, record: Tables, replayed: bool, looks_up: bool
    ) -> None:
        self.run = run
        self.format = row_format
        self.limit = limit
        self.looks_up = looks_up
        self.stored = Stored(record, run, row_format)
        self.failures = self.stored.failures
        self.seen = SeenPoints()
        self.best = Best(np.inf, -1, np.empty(0))
        self._replayed = replayed
        self._front = np.empty((0, row_format.goals.count))

        # Matrices of scores by number, with NaN for what is not known. Negative numbers count from the first's end.
        self._earlier_scores = np.empty((0, row_format.width))
        self._scores = np.empty((0, row_format.width))
        self._vectors: dict[int, np.ndarray] = {}
        self._vector_length = 0

        self.new: dict[str, list[Columns]] = defaultdict(list)  # the rows that the file has yet to get, by table
        self._bytes_past_limit = 0

    def add(
        self, numbers: np.ndarray, iteration: int, values: np.ndarray, evaluations: Sequence[Any], order: Columns
    ) -> np.ndarray:
        """Takes evaluations that have just been made, and gives their matrix of scores."""
        rows, matrix = self.format.rows(self.run, numbers, iteration, values, evaluations)
        rows |= order
        self.remember(numbers, matrix)
        self._remember_vectors(rows)

        failures = int(np.count_nonzero(matrix[:, 0] == np.inf))
        self.failures += failures
        if failures and has_cause(rows).any():
            self.new["causes"].append(cause_rows(rows, evaluations))

        if numbers[-1] >= self._row_limit():
            rows = self._thinned(rows, matrix)
        if rows:
            self.new["evaluations"].append(rows)
        return matrix

    def _row_limit(self) -> int:
        if not self._vector_length:
            return self.limit.rows
        room = _MAX_VECTOR_VALUES * max(1, self.limit.rows // MAX_ROWS)
        return min(self.limit.rows, room // self._vector_length)

    def _thinned(self, rows: Columns, matrix: np.ndarray) -> Columns:
        """Gives those of the rows that are to be kept whole, if any."""
        past = rows["evaluation"] >= self._row_limit()
        if self._replayed:
            bare = {name: rows[name] for name in ("run", "evaluation", *_ORDER_COLUMNS) if name in rows}
            self.new["scores"].append(take(bare | {"scores": matrix}, past))

        slow = self.limit.worth_keeping(rows, self._bytes_past_limit)
        kept = ~past | slow | self._improves(matrix)
        if self.failures:
            kept |= has_cause(rows)
        if not kept.any():
            return {}

        self._bytes_past_limit += bytes_a_row(rows) * int(np.count_nonzero(slow))
        return take(rows, kept)

    def _improves(self, matrix: np.ndarray) -> np.ndarray:
        """Compares with what had been told before their round, so that the order of arrival plays no part."""
        improves = beats(self.format.errors(matrix), self.best.error)
        count = self.format.goals.count
        if count > 1:
            dominated = np.any(np.all(self._front <= matrix[:, None, :count], axis=2), axis=1)
            improves |= ~dominated & (self.format.feasible_errors(matrix) < np.inf)
        return improves

    def recall(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives those of these evaluations that earlier launches have made, and their matrix of scores."""
        numbers, matrix = self.stored.recall(numbers)
        self.remember(numbers, matrix)
        if self.stored.has_vectors and len(numbers):
            self._remember_vectors(self.stored.whole_rows(numbers))
        return numbers, matrix

    def adopt(self, rows: Columns) -> None:
        """Takes rows of evaluations as told, without replaying them."""
        if not rows or not len(rows["evaluation"]):
            return

        numbers = rows["evaluation"]
        matrix = scores_of(rows, self.format.goals)
        if self.looks_up:
            within = numbers < self.limit.rows
            self.seen.numbers().update(zip(keys_of(rows["x"][within]), numbers[within].tolist(), strict=True))

        self.remember(numbers, matrix)
        self._remember_vectors(rows)
        self.note_told(numbers, rows["x"], matrix)

    def adopt_earlier(self, rows: Columns) -> Columns:
        """Puts the evaluations of an earlier search before those of this one, and gives them with their new numbers."""
        stored = self.stored.rows
        if stored and stored["evaluation"].min(initial=0) < 0:
            rows = take(stored, stored["evaluation"] < 0)
        else:
            count = len(rows["status"])
            rows = rows | {"run": np.full(count, self.run), "evaluation": np.arange(-count, 0)}
            rows["error"] = self.format.feasible_errors(scores_of(rows, self.format.goals))
            self.new["evaluations"].append(rows)

        own_numbers = dict(self.seen.numbers())
        self.adopt(rows)
        self.seen.numbers().update(own_numbers)
        return rows

    def remember(self, numbers: np.ndarray, matrix: np.ndarray) -> None:
        """Keeps the scores of evaluations that may be looked up. `numbers` must rise."""
        if not len(numbers) or numbers[0] >= self.limit.rows or not self.looks_up:
            return

        if numbers[0] < 0:
            self._earlier_scores = matrix[numbers < 0]
            self.remember(numbers[numbers >= 0], matrix[numbers >= 0])
            return

        count = int(np.searchsorted(numbers, self.limit.rows))
        needed = numbers[count - 1] + 1
        if needed > len(self._scores):
            self._scores = np.vstack([self._scores, np.full((needed, self.format.width), np.nan)])
        self._scores[numbers[:count]] = matrix[:count]

    def _remember_vectors(self, rows: Columns) -> None:
        vectors = vectors_of(rows, self.format.goals)
        if vectors is not None:
            finite = np.isfinite(vectors).all(axis=1) & (rows["status"] == b"ok")
            self._vectors |= zip(rows["evaluation"][finite].tolist(), vectors[finite], strict=True)
            self._vector_length = vectors.shape[1] if finite.any() else self._vector_length

    def release_vectors(self, numbers: np.ndarray, values: np.ndarray) -> None:
        """Lets go of told vectors for which there is no room. Their points are scored anew if they come again."""
        if not self._vectors:
            return

        past = numbers >= self._row_limit()
        for number, key in zip(numbers[past].tolist(), keys_of(values[past]), strict=True):
            if self._vectors.pop(number, None) is not None:
                self.seen.numbers().pop(key, None)

    def look_up(self, number: int) -> np.ndarray | None:
        """Gives the scores of an evaluation that `seen` names, unless it is still under way."""
        if number < 0:
            return self._earlier_scores[number]
        if number >= len(self._scores) or np.isnan(self._scores[number, 0]):
            return None
        return self._scores[number]

    def as_told(self, numbers: np.ndarray, matrix: np.ndarray) -> Scores:
        """Gives what an optimiser is told of these evaluations. The vectors of a failure are infinite."""
        scores = self.format.as_scores(matrix)
        if not self._vector_length:
            return scores

        failed = np.full(self._vector_length, np.inf)
        vectors = np.array([self._vectors.get(number, failed) for number in numbers.tolist()])
        return self.format.goals.with_vectors(scores, vectors.reshape(-1, len(failed)))

    def note_told(self, numbers: np.ndarray, values: np.ndarray, matrix: np.ndarray) -> None:
        """Brings the best point and the front up to date."""
        if not len(numbers):
            return

        errors = self.format.errors(matrix)
        place = best(errors)
        if beats(errors[place], self.best.error):
            self.best = Best(float(errors[place]), int(numbers[place]), values[place].copy())

        count = self.format.goals.count
        if count > 1:
            front = np.vstack([self._front, matrix[self.format.feasible_errors(matrix) < np.inf, :count]])
            self._front = front[nondominated(front)]

    def take_new(self) -> Tables:
        """Gives the rows that have been added since the last call."""
        new = {name: merge(rows) for name, rows in self.new.items()}
        self.new.clear()
        return new


def _look_up(table: Columns, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Says which of `numbers` the table has, and gives their rows."""
    stored = table.get("evaluation", np.empty(0, np.int64))
    places = np.searchsorted(stored, numbers)
    found = places < len(stored)
    found[found] = stored[places[found]] == numbers[found]
    return found, places[found]
