"""The one loop of every search that asks for scores and is told them.

It passes a run's candidates to the ranks, and the results back. Each candidate has a number, which is its ticket, so
results may come in any order. A round is only a barrier: the run asks for nothing more until all its tickets are back.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ddenn.columns import Columns, stack
from ddenn.engine.loop import ROUND_SECONDS
from ddenn.engine.scoring import SharedScoring, Task
from ddenn.engine.workers import Workers
from ddenn.errors import InputError, ObjectiveError


class Run(Protocol):
    """One run of an optimiser on a problem."""

    asynchronous: bool  # whether it is asked again whenever a rank is free

    @property
    def finished(self) -> bool: ...

    @property
    def trace(self) -> list[Columns]:
        """The rows that have fallen due, which the loop takes away."""

    def ask(self) -> Sequence[Task]:
        """Gives what is to be scored next. It gives nothing if the run must first hear of what is under way."""

    def tell(self, task: Task, results: list[Any]) -> None:
        """Takes the results of a part of a task."""

    def end_round(self) -> None:
        """Is called when nothing is under way."""

    def progress(self) -> float:
        """Says how far the run has come, in iterations."""

    def state(self) -> Columns:
        """Gives the run's row of the checkpoint."""


class AskTellSearch:
    """A `Search` of one run at a time. `make_run` takes a run's number and its state, which is empty for a new run."""

    capacity = 1
    refills = False

    def __init__(self, workers: Workers[Any], make_run: Callable[[int, Mapping[str, Any]], Run]) -> None:
        self.group = workers.group
        self.scoring = SharedScoring(workers, lambda task, results: self.run.tell(task, results))
        self.run: Run
        self._make_run = make_run
        self._has_begun = False
        self._failure: Exception | None = None

    @property
    def running(self) -> bool:
        return self._has_begun and not self.run.finished

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run = self._make_run(int(runs[0]), {name: column[0] for name, column in saved.items()})
        self._has_begun = True
        self.scoring.refill = self._ask if self.run.asynchronous else None

    def advance(self, patience: float = 0) -> Columns:
        if self._failure:
            raise self._failure

        run = self.run
        started = time.perf_counter()
        try:
            while not run.finished and not self.group.pause_wanted():
                if not run.asynchronous:
                    self._ask()
                if not self.scoring.advance(started + ROUND_SECONDS):
                    break
                run.end_round()

                if time.perf_counter() > started + (patience if run.trace else ROUND_SECONDS):
                    break
        except (InputError, ObjectiveError) as failure:
            if not run.trace:
                raise
            self._failure = failure  # these rows must reach the file first, since the checkpoint is past them

        rows = stack(run.trace)
        run.trace.clear()
        return rows

    def _ask(self) -> bool:
        """Submits the run's next candidates, and says whether there were any."""
        tasks = self.run.ask()
        for task in tasks:
            self.scoring.submit(task)
        return bool(tasks)

    def iterations(self) -> np.ndarray:
        return np.array([self.run.progress()]) if self.running else np.zeros(0)

    def save(self) -> Columns:
        if self.group.pause_wanted():
            self.scoring.collect()
        return self.run.state()
