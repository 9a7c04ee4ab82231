"""The plain path of a network on rows: any optimiser on any scorer, with the scoring shared among the ranks."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.columns import Columns, one_row
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.scoring import ScoringWorker, SharedScoring, Task
from ddenn.engine.stepwise import StepwiseSearch
from ddenn.engine.workers import Workers
from ddenn.optimisers.comparison import as_errors
from ddenn.optimisers.protocol import Optimiser


class Stop(IntEnum):
    """Why a run ended. The result file stores these numbers."""

    NOT_YET = 0
    ITERATIONS = 1
    EVALUATIONS = 2
    GOAL = 3
    CALLBACK = 4
    EXHAUSTED = 5
    NOTHING_NEW = 6
    FAILURES = 7


class Plan(Protocol):
    """What a problem decides about its runs."""

    settings: Any  # with `iterations` and `evaluations`
    most_candidates: int  # in one ask

    def optimiser(self, run: int) -> Optimiser: ...

    def stop_early(self, optimiser: Optimiser, iteration: int, evaluations: int) -> Stop:
        """Called after each iteration."""

    def observe(self, optimiser: Optimiser) -> dict[str, Any]:
        """A trace row's columns, beside those that count the run's progress."""


class Batch(NamedTuple):
    iteration: int
    candidates: np.ndarray
    errors: np.ndarray  # NaN where a candidate has not been scored yet


class PlainSearch(StepwiseSearch):
    def __init__(self, workers: Workers[ScoringWorker], plan: Plan) -> None:
        super().__init__()
        self.plan, self.scoring, self.group = plan, SharedScoring(workers, self._on_scored), workers.group
        self.last, self.budget = plan.settings.iterations, plan.settings.evaluations or np.inf
        self.batch: Batch | None = None

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run, self.evaluations, self.batch, self.running = int(runs[0]), 0, None, True
        self.optimiser = optimiser = self.plan.optimiser(self.run)
        if saved:
            optimiser.restore({name: column[0] for name, column in saved.items()})
            self.evaluations = int(saved["spent"][0])
        self.trace_point = next_trace_point(optimiser.iteration - 1, self.last) if optimiser.iteration else 0
        if saved and not np.isnan(known := saved["batch_errors"][0]).all():
            self.batch = batch = self._ask(optimiser)
            batch.errors[: len(known)] = known[: len(batch.errors)]
            self._submit(batch)

    def iterations(self) -> np.ndarray:
        if not self.running:
            return np.zeros(0, np.int64)
        # Fractions count, so that progress shows while a slow first batch is being scored.
        scored = np.count_nonzero(~np.isnan(self.batch.errors)) if self.batch else 0
        within = scored / len(self.batch.errors) if self.batch and not self.optimiser.iteration else 0
        return np.array([max(self.optimiser.iteration, within, self.last * (self.evaluations + scored) / self.budget)])

    def _ask(self, optimiser: Optimiser) -> Batch:
        candidates = optimiser.ask()
        self._asked = len(candidates)
        candidates = candidates[: int(min(len(candidates), self.budget - self.evaluations))]
        return Batch(optimiser.iteration, candidates, np.full(len(candidates), np.nan))

    def _submit(self, batch: Batch) -> None:
        rows = np.flatnonzero(np.isnan(batch.errors))
        self.scoring.submit(Task(self.run, batch.iteration, rows, batch.candidates[rows]))

    def _on_scored(self, task: Task, errors: list[float]) -> None:
        assert self.batch
        self.batch.errors[task.numbers] = as_errors(errors)

    def _step(self, deadline: float) -> bool:
        optimiser = self.optimiser
        if self.batch is None:
            if self.group.pause_wanted():
                return False
            self.batch = self._ask(optimiser)
            self._submit(self.batch)
        if not self.scoring.advance(deadline):
            return False
        iteration, errors, self.batch = self.batch.iteration, self.batch.errors, None
        self.evaluations += len(errors)
        cut_off = self._asked - len(errors)
        optimiser.tell(np.pad(errors, (0, cut_off), constant_values=np.inf) if cut_off else errors)
        if optimiser.iteration > iteration or self.evaluations >= self.budget:
            self._end_iteration(optimiser, iteration)
        return True

    def _end_iteration(self, optimiser: Optimiser, iteration: int) -> None:
        stop = self.plan.stop_early(optimiser, iteration, self.evaluations)
        if not stop and self.evaluations >= self.budget:
            stop = Stop.EVALUATIONS
        if not stop and iteration >= self.last:
            stop = Stop.ITERATIONS
        if stop or iteration >= self.trace_point:
            row = {"run": self.run, "iteration": iteration, "evaluations": self.evaluations}
            self._due.append(
                one_row(row | {"finished": bool(stop), "stop": np.uint8(stop)} | self.plan.observe(optimiser))
            )
            self.trace_point = next_trace_point(iteration, self.last)
        if stop:
            self.running = False

    def save(self) -> Columns:
        if self.group.pause_wanted():
            self.scoring.collect()
        known = np.full(self.plan.most_candidates, np.nan)
        if self.batch:
            known[: len(self.batch.errors)] = self.batch.errors[: len(known)]
        progress = {"run": self.run, "iteration": self.optimiser.iteration, "spent": self.evaluations}
        return one_row(self.optimiser.state() | progress | {"batch_errors": known})
