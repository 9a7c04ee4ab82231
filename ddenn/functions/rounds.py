"""The candidates of one ask: which of them must be evaluated, and what is known of the others."""

import numpy as np

from ddenn.functions.problem import Problem
from ddenn.functions.record import RunRecord, keys_of
from ddenn.optimisers.comparison import Scores

NOT_EVALUATED = np.iinfo(np.int64).min  # the number of a candidate that misses a constraint known in advance


class Round:
    """It is cut short where the budget ends, which has `room` for so many more evaluations.

    New points get the numbers from `first` on. If repeats are `counted`, every candidate uses up a number.
    """

    def __init__(
        self, problem: Problem, record: RunRecord, points: np.ndarray, first: int, room: float, counted: bool
    ) -> None:
        self._record, values, self.asked = record, problem.variables.values(points), len(points)
        self._known = problem.known(values) if problem.known else None
        allowed = None if self._known is None else problem.meets_known(self._known)
        keys = keys_of(values) if first < record.limit and not problem.noisy else None
        count = int(min(len(values), room))
        if allowed is None and (
            keys is None or (len(set(keys)) == len(keys) and record.numbers.keys().isdisjoint(keys))
        ):
            self.numbers, self.new, self.cost = np.arange(first, first + count), np.arange(count), count
            record.numbers.update(zip(keys or (), range(first, min(first + count, record.limit)), strict=False))
        else:
            self._sort_out(keys, allowed, first, room, counted)
        self.values = values[: len(self.numbers)]
        self.new_numbers = self.numbers[self.new]
        self.matrix = np.full((len(self.numbers), record.width), np.nan)  # NaN until a candidate is scored

    def _sort_out(
        self, keys: list[bytes] | None, allowed: np.ndarray | None, first: int, room: float, counted: bool
    ) -> None:
        numbers: list[int] = []
        new, seen, self.cost = [], self._record.numbers, 0
        for row in range(self.asked):
            if self.cost >= room:
                break
            number = seen.get(keys[row]) if keys else None
            if allowed is not None and not allowed[row]:
                numbers.append(NOT_EVALUATED)
            elif number is not None:
                numbers.append(number)
                self.cost += counted
            else:
                numbers.append(number := first + self.cost)
                new.append(row)
                self.cost += 1
                if keys and number < self._record.limit:
                    seen[keys[row]] = number
        self.numbers, self.new = np.array(numbers, np.int64), np.array(new, np.intp)

    def fill(self, numbers: np.ndarray, scores: np.ndarray) -> None:
        """Takes the scores of some of the new points."""
        self.matrix[self.new[np.searchsorted(self.new_numbers, numbers)]] = scores

    def unscored(self) -> np.ndarray:
        """The rows of the new points that have no score yet."""
        return self.new[np.isnan(self.matrix[self.new, 0])]

    def scores(self) -> Scores | None:
        """Of all candidates, or None while one of them repeats a point that is still under way."""
        if len(self.new) < len(self.numbers):
            for row in np.flatnonzero(np.isnan(self.matrix[:, 0])).tolist():
                number = int(self.numbers[row])
                if (known := np.inf if number == NOT_EVALUATED else self._record.scores(number)) is None:
                    return None
                self.matrix[row] = known
        matrix = self.matrix if self._known is None else np.hstack([self.matrix, self._known[: len(self.matrix)]])
        scores = self._record.as_scores(matrix)
        return (
            scores._replace(residuals=self._record.residuals(self.numbers.tolist()))
            if self._record.goals.residuals
            else scores
        )
