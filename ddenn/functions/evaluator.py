"""One rank's side of a user's problem: it makes evaluations, tries them again, and says why one failed."""

import math
import signal
import time
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.engine.cluster.signals import PAUSING, Signals
from ddenn.engine.cluster.teams import Team
from ddenn.engine.handling import Handling
from ddenn.engine.scoring import ScoringWorker, Task
from ddenn.engine.workers import RankGroup
from ddenn.errors import InputError, ObjectiveError, UserCodeError
from ddenn.functions.isolation import Isolated, Lost
from ddenn.functions.problem import Answer, Problem
from ddenn.functions.program import Program
from ddenn.streams import NOISE, NumpyDraws

# The answer, or None for a failure; the status; the seconds; and the cause of a failure. A plain tuple is quickest.
Evaluation = tuple[Answer | None, str, float, str]
_SIGNAL_SECONDS = 0.3  # for a signal that ended a child to reach this rank too
_PAUSING_SIGNALS = [signal.strsignal(number) or "" for number in PAUSING]


def folder_of(folder: Path, run: int, number: int) -> Path:
    """Where a program's evaluation runs. A negative number is a check, which is no part of the search."""
    return folder / f"run-{run}" / (f"{number:06}" if number >= 0 else f"check{number}")


class _Failed(Exception):
    def __init__(self, status: str, cause: str, error: InputError | ObjectiveError) -> None:
        super().__init__(status, cause, error)
        self.status, self.cause, self.error = status, cause, error

    def __str__(self) -> str:
        return str(self.error)


class Evaluator:
    """Its candidates are rows of the user's values."""

    def __init__(
        self,
        problem: Problem,
        settings: Any,
        handling: Handling,
        folder: Path | None,
        signals: Signals,
        team: Team | None,
    ) -> None:
        self.problem, self.handling, self.team, self.signals = problem, handling, team, signals
        self.call_size = settings.call_size if problem.vectorized else 1
        self._seed, self._folder = settings.seed, folder
        wanted = handling.timeout or handling.on_error == "skip" or getattr(settings, "asynchronous", False)
        isolate = bool(wanted and not team) if handling.isolate is None else handling.isolate
        self.isolated = isolate or isinstance(problem.f, Program)
        self._child = Isolated(self._call, handling.timeout, isinstance(problem.f, Program)) if self.isolated else None

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def score(self, candidates: np.ndarray, run: int, iteration: int, number: int = -1) -> list[Evaluation]:
        """One call, with its further tries. It gives nothing if a signal may have spoilt it."""
        started, tries = time.perf_counter(), self.handling.retries + 1
        while True:
            tries -= 1
            outcome = self._try(candidates, run, iteration, number)
            if outcome is None:
                return []
            if not tries or isinstance(outcome, list):
                break
        seconds = (time.perf_counter() - started) / len(candidates)
        if isinstance(outcome, list):
            return list(zip(outcome, repeat("ok"), repeat(seconds), repeat("")))
        if self.handling.on_error == "raise":
            raise outcome.error
        return [(None, outcome.status, seconds, outcome.cause)] * len(candidates)

    def _try(self, values: np.ndarray, run: int, iteration: int, number: int) -> list[Answer] | _Failed | None:
        signals, outcome = self.signals, None
        if self._child:
            outcome = self._child(values, run, iteration, number)
            if isinstance(outcome, Lost):
                outcome = self._failed(*outcome, values, run, number)
            if isinstance(outcome, _Failed) and any(name in outcome.cause for name in _PAUSING_SIGNALS):
                time.sleep(_SIGNAL_SECONDS)
        elif signals.listening:
            outcome = signals.unless_children_harmed(self._call, values, run, iteration, number, alone=not self.team)
        else:
            outcome = self._call(values, run, iteration, number)
        # A failure at the time of a pause may be the signal's doing, so the point is scored again after the pause.
        if signals.received and not (isinstance(outcome, list) and all(map(_is_finite, outcome))):
            outcome = None
        outcome = self.team.agree(outcome, isinstance(outcome, list)) if self.team else outcome
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def _call(self, values: np.ndarray, run: int, iteration: int, number: int) -> list[Answer] | _Failed | InputError:
        """It gives its failures rather than raising them, since it may run in another process."""
        problem = self.problem
        keywords: dict[str, Any] = {"comm": self.team.comm} if self.team else {}
        if problem.takes_rng:
            keywords["rng"] = NumpyDraws(self._seed, run).generator(iteration, NOISE)
        if self._folder:
            keywords["folder"] = folder_of(self._folder, run, number)
        # In a square array, a function that expects a column for each point would go unnoticed.
        square = problem.vectorized and number <= 1 and len(values) == values.shape[1] > 1
        parts = [values[:-1], values[-1:]] if square else [values]
        if self.team and not self.team.is_first:
            return self._help(parts, keywords)
        try:
            answers = problem.answers(parts[0], keywords) + (problem.answers(parts[1], keywords) if square else [])
        except UserCodeError as error:
            if isinstance(problem.f, Program) and error.cause.startswith("ProgramError"):
                return self._failed("failed", error.cause.partition(": ")[2], values, run, number)
            return _Failed("failed", error.cause, error)
        except InputError as error:
            return error
        if isinstance(answers[0], dict) and (cause := problem.goals.why_missing(answers[0])):
            return self._failed("missing", cause, values, run, number, InputError)
        return answers

    def _help(self, parts: list[np.ndarray], keywords: dict[str, Any]) -> list[Answer] | _Failed:
        """Only the answer of a team's first rank counts, so the others may give anything."""
        try:
            for part in parts:
                self.problem.call(part, keywords)
        except UserCodeError as error:
            return _Failed("failed", error.cause, error)
        return [0.0] * sum(map(len, parts))

    def _failed(
        self, status: str, cause: str, values: np.ndarray, run: int, number: int, kind: Any = ObjectiveError
    ) -> _Failed:
        point = self.problem.variables.spell(values if self.problem.vectorized else values[0])
        kept = f" Its files and output are in {folder_of(self._folder, run, number)}." if self._folder else ""
        message = f"the evaluation at {point} failed: {cause.rstrip('.?')}.{kept}"
        return _Failed(status, cause, kind(message))


def _is_finite(answer: Answer) -> bool:
    return all(map(math.isfinite, answer.values())) if isinstance(answer, dict) else bool(np.isfinite(answer).all())


class EvaluatingWorker(ScoringWorker):
    def __init__(self, evaluator: Evaluator, group: RankGroup, asynchronous: bool) -> None:
        super().__init__(evaluator, group)
        self.evaluator = evaluator
        self.team = evaluator.team.comm.size if evaluator.team else 1
        self.attentive = evaluator.isolated or asynchronous

    def _must_stop(self, overdue: bool) -> bool:
        stop = super()._must_stop(overdue) or self.evaluator.signals.received
        return self.evaluator.team.first_ranks(stop) if self.evaluator.team else stop

    def _call(self, share: Task, first: int) -> list[Evaluation]:
        candidates = share.candidates[first : first + self.evaluator.call_size]
        return self.evaluator.score(candidates, share.run, share.iteration, share.numbers[first])
