"""The candidates of one ask: which of them must be evaluated, and what is known of the others."""

import numpy as np

from ddenn.functions.history import History
from ddenn.functions.problem import Problem
from ddenn.functions.record import keys_of
from ddenn.optimisers.comparison import Scores

_NOT_EVALUATED = np.iinfo(np.int64).min  # the number of a candidate that misses a constraint known in advance


class Batch:
    """A batch is cut short where the budget ends, which has `room` for so many more evaluations.

    New points get the numbers from `first` on. With `counts_repeats`, a repeated point uses up a number too.
    """

    numbers: np.ndarray  # of the evaluation that answers each candidate
    new: np.ndarray  # the rows of the points that have not been asked for before
    cost: int  # what the batch takes from the budget

    def __init__(
        self,
        ticket: int,
        points: np.ndarray,
        problem: Problem,
        history: History,
        first: int,
        room: float,
        counts_repeats: bool,
    ) -> None:
        self.ticket = ticket
        self.asked = len(points)
        self._history = history

        values = problem.variables.values(points)
        self._known = problem.known(values) if problem.known else None
        allowed = None if self._known is None else problem.meets_known(self._known)
        looks_up = history.looks_up and first < history.limit.rows
        count = int(min(len(values), room))
        remembered = min(count, history.limit.rows - first)

        if allowed is None and (not looks_up or history.seen.add_if_all_new(values, first, remembered)):
            self.new = np.arange(count)
            self.numbers = first + self.new
            self.cost = count
        else:
            self._sort_out(keys_of(values) if looks_up else [], allowed, first, room, counts_repeats)

        self.values = values[: len(self.numbers)]
        self.new_numbers = self.numbers[self.new]
        self.matrix = np.full((len(self.numbers), history.format.width), np.nan)  # NaN until a candidate is scored

    @property
    def is_cut_short(self) -> bool:
        return len(self.numbers) < self.asked

    def _sort_out(
        self, keys: list[bytes], allowed: np.ndarray | None, first: int, room: float, counts_repeats: bool
    ) -> None:
        seen = self._history.seen.numbers()
        numbers: list[int] = []
        new: list[int] = []
        self.cost = 0

        for row in range(self.asked):
            if self.cost >= room:
                break

            if allowed is not None and not allowed[row]:
                numbers.append(_NOT_EVALUATED)
            elif keys and keys[row] in seen:
                numbers.append(seen[keys[row]])
                self.cost += counts_repeats
            else:
                numbers.append(first + self.cost)
                new.append(row)
                self.cost += 1
                if keys and numbers[-1] < self._history.limit.rows:
                    seen[keys[row]] = numbers[-1]

        self.numbers = np.array(numbers, np.int64)
        self.new = np.array(new, np.intp)

    def fill(self, numbers: np.ndarray, matrix: np.ndarray) -> None:
        """Takes the scores of some of the new points."""
        self.matrix[self.new[np.searchsorted(self.new_numbers, numbers)]] = matrix

    def unscored(self) -> np.ndarray:
        """Gives the rows of the new points that have no score yet."""
        return self.new[np.isnan(self.matrix[self.new, 0])]

    def scores(self) -> Scores | None:
        """Gives the scores of all candidates, or None while one of them repeats a point that is still under way."""
        if len(self.new) < len(self.numbers):
            for row in np.flatnonzero(np.isnan(self.matrix[:, 0])).tolist():
                number = int(self.numbers[row])
                known = np.inf if number == _NOT_EVALUATED else self._history.look_up(number)
                if known is None:
                    return None
                self.matrix[row] = known

        matrix = self.matrix if self._known is None else np.hstack([self.matrix, self._known[: len(self.matrix)]])
        return self._history.as_told(self.numbers, matrix)
