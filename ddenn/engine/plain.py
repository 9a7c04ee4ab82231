"""The plain path of a network on rows: any optimiser on any scorer, with the scoring shared among the ranks."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ddenn.columns import Columns, one_row
from ddenn.engine.ask_tell import AskTellSearch
from ddenn.engine.drivers import WithState
from ddenn.engine.loop import Stop
from ddenn.engine.schedule import is_trace_point
from ddenn.engine.scoring import Scorer, ScoringWorker, Task
from ddenn.engine.trainer import Spread, group_size_for_calls
from ddenn.engine.workers import RankGroup, Workers
from ddenn.optimisers.comparison import Scores, as_errors
from ddenn.optimisers.protocol import Optimiser


class PlainTrainer:
    """The part of a `Trainer` that is the same for every problem on the plain path. A subclass adds `measure`.

    `make_optimiser` takes a run's number. It must pickle, as must the scorer.
    """

    slow_to_measure = False

    def __init__(self, settings: Any, scorer: Scorer, make_optimiser: Callable[[int], Optimiser]) -> None:
        self.settings = settings
        self.scorer = scorer
        self.optimiser = make_optimiser
        self.facts: dict[str, Any] = {}
        self.model: dict[str, Any] = {}
        self.most_candidates = settings.candidates_at_once

    def choose(self, spread: Spread) -> None:
        """Does nothing, since no setting is left to the data."""

    def group_size(self, ranks: int, runs: int) -> int:
        return group_size_for_calls(ranks, runs, math.ceil(self.most_candidates / self.scorer.call_size))

    def worker(self, group: RankGroup) -> ScoringWorker:
        return ScoringWorker(self.scorer, group)

    def search(self, workers: Workers[ScoringWorker]) -> AskTellSearch:
        return AskTellSearch(workers, partial(PlainRun, self))

    def stop_early(self, optimiser: Optimiser, iteration: int, evaluations: int) -> Stop:
        """Is called after each iteration."""
        goal = self.settings.stop_error
        return Stop.GOAL if goal and optimiser.error < goal else Stop.NOT_YET

    def observe(self, optimiser: Optimiser) -> dict[str, Any]:
        """Gives a trace row's columns, beside those that count the run's progress."""
        return {"x": optimiser.best, "error": optimiser.error} | optimiser.observe()


class PlainRun:
    """A `Run` in which every candidate is scored. A candidate's ticket is its row in the round."""

    asynchronous = False

    def __init__(self, trainer: PlainTrainer, number: int, state: Mapping[str, Any]) -> None:
        self.finished = False
        self.trace: list[Columns] = []
        self._trainer = trainer
        self._number = number
        self._budget = trainer.settings.evaluations or math.inf
        self._driver = WithState(trainer.optimiser(number))
        self._spent = int(state.get("spent", 0))

        # The errors of the present round, with NaN for a candidate that has not been scored yet.
        self._errors = np.array(state.get("batch_errors", ()), np.float64)
        self._is_under_way = False
        if state:
            self._driver.restore(state)

    def ask(self) -> Sequence[Task]:
        if self._is_under_way:
            return ()

        candidates = self._driver.ask()
        count = int(min(len(candidates), self._budget - self._spent))
        self._errors = _padded(self._errors, count)
        self._is_under_way = True

        rows = np.flatnonzero(np.isnan(self._errors))
        return (Task(self._number, self._driver.iteration, rows, candidates[rows]),)

    def tell(self, task: Task, results: list[float]) -> None:
        self._errors[task.numbers] = as_errors(results)

    def end_round(self) -> None:
        iteration = self._driver.iteration
        errors = self._errors[:, None]
        self._errors = np.empty(0)
        self._is_under_way = False

        self._spent += len(errors)
        self._driver.tell(0, Scores(errors, errors[:, :0]))
        if self._driver.iteration > iteration or self._spent >= self._budget:
            self._end_iteration(iteration)

    def _end_iteration(self, iteration: int) -> None:
        optimiser = self._driver.optimiser
        stop = self._trainer.stop_early(optimiser, iteration, self._spent)
        if not stop and self._spent >= self._budget:
            stop = Stop.EVALUATIONS
        if not stop and iteration >= self._trainer.settings.iterations:
            stop = Stop.ITERATIONS

        self.finished = bool(stop)
        if stop or is_trace_point(iteration):
            row: dict[str, Any] = {"run": self._number, "iteration": iteration, "evaluations": self._spent}
            row |= {"finished": self.finished, "stop": np.uint8(stop)}
            self.trace.append(one_row(row | self._trainer.observe(optimiser)))

    def progress(self) -> float:
        scored = np.count_nonzero(~np.isnan(self._errors))
        by_budget = self._trainer.settings.iterations * (self._spent + scored) / self._budget
        # Fractions count, so that progress shows while a slow first round is being scored.
        by_iterations = self._driver.iteration or scored / max(len(self._errors), 1)
        return max(by_budget, by_iterations)

    def state(self) -> Columns:
        progress = {"run": self._number, "iteration": self._driver.iteration, "spent": self._spent}
        errors = _padded(self._errors, self._trainer.most_candidates)
        return one_row(self._driver.state() | progress | {"batch_errors": errors})


def _padded(errors: np.ndarray, length: int) -> np.ndarray:
    padded = np.full(length, np.nan)
    padded[: len(errors)] = errors[:length]
    return padded
