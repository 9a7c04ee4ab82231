"""What ends a run on a user's problem before, or at, the end of its budget."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.handling import Handling
from ddenn.engine.plain import Stop
from ddenn.errors import InputError
from ddenn.functions.problem import Problem
from ddenn.functions.record import RunRecord
from ddenn.functions.rounds import Round

MOST_FAILURES = 50  # in a row, by default
_MOST_MISSING = 10  # evaluations that all lack an output
# NaN often marks a region that the function does not cover, so the first finite value may take long to find.
_SHARE_WITHOUT_VALUE, _FEWEST_WITHOUT_VALUE, _MOST_WITHOUT_VALUE = 0.1, 100, 2000
_MOST_IDLE_CANDIDATES, _MOST_IDLE_ROUNDS = 20_000, 100  # a search that asks for nothing new ends when it passes both
# A function may round otherwise on another CPU. A vectorised one, often in float32, may do so on one row than on many.
_ROUNDING, _VECTORISED_ROUNDING = (1e-9, 1e-15), (1e-5, 1e-7)


def same_scores(first: np.ndarray, second: np.ndarray, size: Any = 0, vectorized: bool = False) -> bool:
    """`size` is that of the scores elsewhere, whose rounding errors remain where terms cancel."""
    relative, absolute = _VECTORISED_ROUNDING if vectorized else _ROUNDING
    return bool(np.isclose(first, second, rtol=relative, atol=absolute * size).all())


class Stopping:
    """A run stops each time that a count of failures passes a multiple of its limit, so after a repair it can go on."""

    def __init__(self, settings: Any, handling: Handling, problem: Problem, record: RunRecord) -> None:
        self._budget, self._record, self._counted = settings.evaluations or math.inf, record, settings.count_repeats
        self._points = math.inf if problem.noisy else problem.variables.count
        self._given, self._skips = handling.max_failures, handling.on_error == "skip"
        share = _SHARE_WITHOUT_VALUE * self._budget
        self._most_without_value = int(min(max(share, _FEWEST_WITHOUT_VALUE), _MOST_WITHOUT_VALUE))
        self._failures = self._idle_candidates = self._idle_rounds = 0
        self._any_value = False
        self._missing: list[str] | None = []  # the causes so far, until an evaluation has given all outputs

    def resume(self, rows: Columns, error: float) -> None:
        """For a run that is taken up from its state, after the evaluations in `rows`."""
        scored = np.flatnonzero(rows["status"] == b"ok") if rows else np.empty(0, np.intp)
        self._failures = len(rows.get("status", ())) - 1 - int(scored.max(initial=-1))
        self._any_value = bool(len(scored)) or error < math.inf

    def note_statuses(self, evaluations: Sequence[Any]) -> None:
        if self._missing is None:
            return
        if self._any_value or any(status == "ok" for _, status, _, _ in evaluations):
            self._missing = None
        else:
            self._missing += [cause for _, status, _, cause in evaluations if status == "missing"]

    def after_round(self, round: Round, spent: int, live: bool) -> Stop:
        """A round that is not `live` came from the record, and the search has been continued past it."""
        before, count = self._failures, len(round.new)
        scored = (round.matrix[round.new, 0] < np.inf).nonzero()[0]
        self._failures = count - 1 - int(scored[-1]) if len(scored) else before + count
        self._any_value |= bool(len(scored))
        self._idle_candidates, self._idle_rounds = (
            (0, 0) if count else (self._idle_candidates + round.asked, self._idle_rounds + 1)
        )
        most = self._given or (MOST_FAILURES if self._skips else None if self._any_value else self._most_without_value)
        failing = live and most and self._failures // most > (0 if len(scored) else before // most)
        if self._missing and (failing or spent >= self._budget or len(self._missing) >= _MOST_MISSING):
            raise InputError(f"none of the first {self._failures} evaluations gave all outputs: {self._missing[0]}")
        if failing and spent < self._budget:
            return Stop.FAILURES
        if spent >= self._budget:
            return Stop.EVALUATIONS
        if len(self._record.numbers) >= self._points:
            return Stop.EXHAUSTED
        idle = self._idle_candidates >= _MOST_IDLE_CANDIDATES and self._idle_rounds >= _MOST_IDLE_ROUNDS
        # Where repeats are counted, they use up the budget by themselves.
        return Stop.NOTHING_NEW if not round.asked or (idle and not round.cost) else Stop.NOT_YET
