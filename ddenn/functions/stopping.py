"""What the evaluations of a run say about its end: the budget, failures, and a space that has nothing new."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.handling import Handling
from ddenn.engine.loop import Stop
from ddenn.errors import InputError
from ddenn.functions.batch import Batch
from ddenn.functions.history import History
from ddenn.functions.problem import Problem

MAX_FAILURES = 50  # in a row, by default
_MAX_MISSING = 10  # evaluations that all lack an output
_MIN_WITH_GAPS = 8  # evaluations in which the same residuals are NaN, before the measurements are blamed

# NaN often marks a region that the function does not cover, so the first finite value may take long to find.
_SHARE_WITHOUT_VALUE = 0.1
_MIN_WITHOUT_VALUE = 100
_MAX_WITHOUT_VALUE = 2000

# A search that asks for nothing new ends when it has passed both of these.
_MAX_IDLE_CANDIDATES = 20_000
_MAX_IDLE_BATCHES = 100


class Stopping:
    """A run stops each time that its failures in a row pass a multiple of the limit, so after a repair it can go on."""

    def __init__(self, settings: Any, handling: Handling, problem: Problem, history: History) -> None:
        self._budget = settings.evaluations or math.inf
        self._handling = handling
        self._problem = problem
        self._history = history
        self._points = problem.variables.count if history.looks_up else math.inf

        self._failures = 0  # in a row
        self._idle_candidates = 0
        self._idle_batches = 0

        # These are gathered only until some evaluation has given a value.
        self._has_value = False
        self._missing_outputs: list[str] = []  # the cause of each evaluation that lacked an output
        self._gave_all_outputs = False
        self._gaps: list[tuple[int, ...]] = []  # for each evaluation of a fit, the residuals that were not finite

    def resume(self, rows: Columns, error: float) -> None:
        """Takes up a run after the evaluations in `rows`, which are not replayed."""
        statuses = rows.get("status", np.empty(0, "S8"))
        scored = np.flatnonzero(statuses == b"ok")
        self._failures = len(statuses) - 1 - int(scored.max(initial=-1))
        self._has_value = bool(len(scored)) or error < math.inf

    def note(self, evaluations: Sequence[Any]) -> None:
        """Looks in new evaluations for signs that the problem is stated wrongly."""
        if self._has_value:
            return

        for answer, status, _, cause in evaluations:
            self._gave_all_outputs |= status == "ok"
            if status == "missing":
                self._missing_outputs.append(cause)
            if status == "ok" and self._problem.goals.residuals:
                self._gaps.append(self._gaps_in(answer))

    def _gaps_in(self, answer: Any) -> tuple[int, ...]:
        """Gives the places of the residuals that are not finite, unless that is all of them."""
        residuals = answer[self._problem.goals.objectives[0].name] if isinstance(answer, dict) else answer
        finite = np.isfinite(residuals)
        return tuple(np.flatnonzero(~finite).tolist()) if finite.any() else ()

    def after(self, batch: Batch, spent: int, is_live: bool) -> Stop:
        """Says whether the run ends with this batch. One that is not live came from the record, and is in the past."""
        is_failing = self._count_failures(batch) and is_live
        is_idle = self._count_idle(batch)
        is_spent = spent >= self._budget
        if not self._has_value:
            self._require_well_stated(is_failing or is_spent)

        if is_spent:
            return Stop.EVALUATIONS
        if is_failing:
            return Stop.FAILURES
        if len(self._history.seen) >= self._points:
            return Stop.EXHAUSTED
        return Stop.NOTHING_NEW if is_idle else Stop.NOT_YET

    def _count_failures(self, batch: Batch) -> bool:
        """Says whether the failures in a row have passed a multiple of their limit."""
        scored = (batch.matrix[batch.new, 0] < np.inf).nonzero()[0]
        if len(scored):
            self._has_value = True
            before = 0
            self._failures = len(batch.new) - 1 - int(scored[-1])
        else:
            before = self._failures
            self._failures += len(batch.new)

        limit = self._failure_limit() if self._failures else 0
        return bool(limit) and self._failures // limit > before // limit

    def _failure_limit(self) -> int:
        """Gives 0 if there is none."""
        if self._handling.max_failures:
            return self._handling.max_failures
        if self._handling.on_error == "skip":
            return MAX_FAILURES
        if self._has_value:
            return 0
        return int(min(max(_SHARE_WITHOUT_VALUE * self._budget, _MIN_WITHOUT_VALUE), _MAX_WITHOUT_VALUE))

    def _count_idle(self, batch: Batch) -> bool:
        """Says whether the search has nothing new to ask."""
        if len(batch.new):
            self._idle_candidates = 0
            self._idle_batches = 0
            return False

        self._idle_candidates += batch.asked
        self._idle_batches += 1
        is_long = self._idle_candidates >= _MAX_IDLE_CANDIDATES and self._idle_batches >= _MAX_IDLE_BATCHES
        # Where repeats are counted, they use up the budget by themselves.
        return not batch.asked or (is_long and not batch.cost)

    def _require_well_stated(self, is_last_chance: bool) -> None:
        missing = [] if self._gave_all_outputs else self._missing_outputs
        if missing and (is_last_chance or len(missing) >= _MAX_MISSING):
            raise InputError(f"none of the first {self._failures} evaluations gave all outputs: {missing[0]}")

        # A model that breaks down does so in other places at other points. A gap in the data stays where it is.
        gaps = self._gaps
        if gaps and gaps[0] and len(set(gaps)) == 1 and (is_last_chance or len(gaps) >= _MIN_WITH_GAPS):
            listed = ", ".join(map(str, gaps[0][:10])) + (
                f" and {len(gaps[0]) - 10:,} more" if len(gaps[0]) > 10 else ""
            )
            subject = f"the residuals {listed} are" if len(gaps[0]) > 1 else f"residual {listed} is"
            raise InputError(
                f"{subject} not finite at any of the first {len(gaps)} points, counting residuals from 0. Leave out "
                "missing measurements; or, if the model is not defined there, start from a point at which it is"
            )
