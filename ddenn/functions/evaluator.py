"""One rank's side of a user's problem: it makes evaluations, tries them again, and says why one failed."""

import shutil
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddenn.engine.cluster.resources import bind_to, cores_for_programs, cores_for_threads, users_threads
from ddenn.engine.cluster.signals import PAUSING, Signals
from ddenn.engine.cluster.teams import Team
from ddenn.engine.handling import Handling
from ddenn.engine.scoring import ScoringWorker, Task
from ddenn.engine.workers import RankGroup
from ddenn.errors import InputError, ObjectiveError, UserCodeError
from ddenn.functions.causes import cause_of_exception
from ddenn.functions.folders import folder_of
from ddenn.functions.forking import blames_fork, call_with_timeout
from ddenn.functions.isolation import Isolated, Lost
from ddenn.functions.problem import Answer, Problem
from ddenn.functions.program import Program, ProgramError
from ddenn.streams import NOISE, NumpyDraws

# The answer, or None for a failure; the status; the seconds; and the cause of a failure. A plain tuple is quickest.
Evaluation = tuple[Answer | None, str, float, str]
_SIGNAL_SECONDS = 0.3  # for a signal that ended a child to reach this rank too
_PAUSING_SIGNALS = [signal.strsignal(number) or "" for number in PAUSING]
_CANNOT_FORK = (
    "the objective cannot run in a child process, since it uses threads or a GPU that this process had started before. "
    "It now runs in this process, where a crash ends the search and a time-out only leaves the evaluation behind. "
    "To avoid that, do not call it or its libraries before the search"
)


@dataclass(slots=True)
class _Call:
    """One call of the objective. It has several rows of values only if that is vectorised."""

    values: np.ndarray
    run: int
    iteration: int
    number: int  # of the first row's evaluation


class _Failure(NamedTuple):
    status: str
    cause: str  # for the result file
    error: InputError | ObjectiveError  # for the terminal

    def __str__(self) -> str:
        return str(self.error)


# An InputError says that the problem is stated wrongly, which no further try would mend.
_Outcome = list[Answer] | _Failure | InputError


class Evaluator:
    """Scores candidates, which are rows of the user's values."""

    def __init__(
        self,
        problem: Problem,
        settings: Any,
        handling: Handling,
        folder: Path | None,
        signals: Signals,
        team: Team | None,
    ) -> None:
        self.problem = problem
        self.handling = handling
        self.signals = signals
        self.team = team
        self.call_size = settings.call_size if problem.vectorized else 1
        self.warn: Callable[[str], None] = warnings.warn
        self._seed = settings.seed
        self._folder = folder

        self._resources = ExitStack()
        self._resources.enter_context(cores_for_threads())
        self._resources.enter_context(users_threads())

        is_program = isinstance(problem.f, Program)
        self._has_keywords = bool(team or problem.takes_rng or is_program)
        self._cores = cores_for_programs() if is_program else None
        self._child: Isolated | None = None
        if is_program or handling.isolates(getattr(settings, "asynchronous", False)):
            self._child = Isolated(self._call_in_child, handling.timeout, end_leftovers=is_program)

    @property
    def isolated(self) -> bool:
        """Whether the objective runs in a child process."""
        return self._child is not None

    def close(self) -> None:
        self._close_child()
        self._resources.close()

    def score(
        self,
        candidates: np.ndarray,
        run: int,
        iteration: int,
        number: int = -1,
        while_waiting: Callable[[], float] | None = None,
    ) -> list[Evaluation]:
        """Makes one call, with its further tries. It gives nothing if a signal may have spoilt it."""
        call = _Call(candidates, run, iteration, number)
        started = time.perf_counter()

        for _ in range(1 + self.handling.retries):
            outcome = self._try_in_child(self._child, call, while_waiting) if self._child else self._try_here(call)
            if self.signals.received or self.team:
                outcome = self._as_agreed(outcome)
            if not isinstance(outcome, _Failure):
                break
        seconds = (time.perf_counter() - started) / len(candidates)

        if isinstance(outcome, list):
            return [(answer, "ok", seconds, "") for answer in outcome]
        if outcome is None:
            return []
        if isinstance(outcome, InputError):
            raise outcome
        if self.handling.on_error == "raise":
            raise outcome.error
        return [(None, outcome.status, seconds, outcome.cause)] * len(candidates)

    def _as_agreed(self, outcome: _Outcome | None) -> _Outcome | None:
        """A failure at the time of a pause may be the signal's doing, so that point is scored again after the pause."""
        if self.signals.received and not (isinstance(outcome, list) and all(map(_is_finite, outcome))):
            outcome = None
        return self.team.agree(outcome, succeeded=isinstance(outcome, list)) if self.team else outcome

    def _try_in_child(self, child: Isolated, call: _Call, while_waiting: Callable[[], float] | None) -> _Outcome | None:
        outcome = child.call((call,), while_waiting)
        if isinstance(outcome, Lost):
            outcome = self._failure(call, outcome.status, outcome.cause)
        if not isinstance(outcome, _Failure):
            return outcome

        if any(name in str(outcome) for name in _PAUSING_SIGNALS):
            time.sleep(_SIGNAL_SECONDS)
        if self.signals.received or not blames_fork(outcome.status, getattr(outcome.error, "cause", outcome.cause)):
            return outcome

        # The fork is to blame only if the same call does better in this process.
        here = self._try_here(call)
        if not (isinstance(here, _Failure) and (here.status == "timeout" or here.cause == outcome.cause)):
            self._close_child()
            self.warn(_CANNOT_FORK)
        return here

    def _try_here(self, call: _Call) -> _Outcome | None:
        if self.handling.timeout:
            try:
                return call_with_timeout(self._call, (call,), self.handling.timeout)
            except TimeoutError:
                return self._failure(call, *Lost.timed_out(self.handling.timeout))

        if self.signals.listening:
            return self.signals.unless_children_harmed(self._call, call, alone=not self.team)
        return self._call(call)

    def _close_child(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _call_in_child(self, call: _Call) -> _Outcome:
        bind_to(self._cores)
        return self._call(call)

    def _call(self, call: _Call) -> _Outcome:
        """Calls the objective. A failure is returned rather than raised, since this may run in another process."""
        problem = self.problem
        keywords = self._keywords(call) if self._has_keywords else {}

        # In a square array, a function that expects a column for each point would go unnoticed.
        values = call.values
        is_square = problem.vectorized and call.number <= 1 and len(values) == values.shape[1] > 1
        parts = [values[:-1], values[-1:]] if is_square else [values]

        answers: list[Answer] = []
        try:
            for part in parts:
                if self.team and not self.team.is_first:  # only the first rank's answer counts
                    problem.call(part, keywords)
                    answers += [0.0] * len(part)
                else:
                    answers += problem.answers(part, keywords)
        except UserCodeError as error:
            original = error.original.error
            if isinstance(original, ProgramError) and isinstance(problem.f, Program):
                return self._failure(call, original.status, original.cause, str(original))
            return _Failure("failed", cause_of_exception(error.cause), error)
        except InputError as error:
            return error

        missing = problem.goals.why_missing(answers[0]) if isinstance(answers[0], dict) else None
        return self._failure(call, "missing", missing) if missing else answers

    def _keywords(self, call: _Call) -> dict[str, Any]:
        """Gives what the objective gets beside the point."""
        keywords: dict[str, Any] = {}
        if self.team:
            keywords["comm"] = self.team.comm
        if self.problem.takes_rng:
            keywords["rng"] = NumpyDraws(self._seed, call.run).generator(call.iteration, NOISE)
        if isinstance(self.problem.f, Program):
            keywords["needed"] = self.problem.goals.needed
        if self._folder:
            keywords["folder"] = folder_of(self._folder, call.run, call.number)
            shutil.rmtree(keywords["folder"], ignore_errors=True)  # an earlier try, or a killed job, may have left it
        return keywords

    def _failure(self, call: _Call, status: str, cause: str, in_full: str = "") -> _Failure:
        point = self.problem.variables.spell(call.values if self.problem.vectorized else call.values[0])
        message = f"the evaluation at {point} failed: {(in_full or cause).rstrip('.?')}."
        if self._folder:
            message += f" Its files and output are in {folder_of(self._folder, call.run, call.number)}."

        kind = InputError if status == "missing" else ObjectiveError
        return _Failure(status, cause, kind(message))


def _is_finite(answer: Answer) -> bool:
    values = answer.values() if isinstance(answer, dict) else [answer]
    return all(np.isfinite(value).all() for value in values)


class EvaluatingWorker(ScoringWorker):
    """A rank's worker for a user's problem, whose scores are `Evaluation`s."""

    def __init__(self, evaluator: Evaluator, group: RankGroup, asynchronous: bool) -> None:
        super().__init__(evaluator, group)
        self.evaluator = evaluator
        self.team_size = evaluator.team.comm.size if evaluator.team else 1
        self.replies_promptly = evaluator.isolated or asynchronous

    def _must_stop(self, overdue: bool) -> bool:
        stop = super()._must_stop(overdue) or self.evaluator.signals.received
        return self.evaluator.team.broadcast(stop) if self.evaluator.team else stop

    def _call(self, share: Task, first: int) -> list[Evaluation]:
        candidates = share.candidates[first : first + self.evaluator.call_size]
        return self.evaluator.score(candidates, share.run, share.iteration, share.numbers[first], self.while_waiting)
