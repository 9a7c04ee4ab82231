"""The leader's side of a user's problem: the loop, with the news of its record for whoever saves and shows it."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ddenn.columns import Columns, stack
from ddenn.engine.ask_tell import AskTellSearch
from ddenn.engine.progress import RunStatus
from ddenn.engine.workers import Workers
from ddenn.functions.asynchronous import AsynchronousRun
from ddenn.functions.evaluator import EvaluatingWorker
from ddenn.functions.record import Tables
from ddenn.functions.run import FunctionRun

if TYPE_CHECKING:
    from ddenn.functions.trainer import ObjectiveTrainer


class FunctionSearch(AskTellSearch):
    """A `RecordingSearch`."""

    def __init__(self, workers: Workers[EvaluatingWorker], trainer: "ObjectiveTrainer") -> None:
        super().__init__(workers, self._begin_run)
        self._trainer = trainer
        self._record: Tables = {}
        self._unreported: list[FunctionRun] = []  # the runs that may have news
        self._final_states: list[Columns] = []

    def _begin_run(self, number: int, state: Mapping[str, Any]) -> FunctionRun:
        kind = AsynchronousRun if self._trainer.is_asynchronous else FunctionRun
        run = kind(self._trainer, self._record, number, state)
        self._unreported.append(run)
        return run

    def replay(self, number: int, record: Tables) -> None:
        """Goes through a run as far as its record does, and evaluates nothing."""
        run = FunctionRun(self._trainer, record, number, {})
        while not run.finished and run.stage.is_replaying and run.ask() and not run.is_live:
            run.end_round()

    def start_recording(self, stored: Tables, meanwhile: Callable[[], None], watched: bool) -> None:
        self._record = stored
        self.scoring.meanwhile = meanwhile
        if (watched or len(self.scoring.ranks) > 1) and self._trainer.threads_allowed:
            self.scoring.listen_in_background()

    def close(self) -> None:
        self.scoring.close()

    def news(self) -> tuple[list[Tables], list[RunStatus]]:
        runs = self._unreported
        self._unreported = [run for run in runs if not run.finished]
        self._final_states += [run.tracer.final_state for run in runs if run.finished]

        age = self.scoring.oldest_seconds()
        oldest_started = None if age is None else time.time() - age
        tables = [part for run in runs for part in run.take_new_rows()]
        return tables, [run.status()._replace(oldest_started=None if run.finished else oldest_started) for run in runs]

    def final_states(self) -> Columns:
        states, self._final_states = self._final_states, []
        return stack(states)
