"""The leader's side of the training of an integer network. It says how many iterations to take, and observes."""

import time
from itertools import zip_longest

import numpy as np

from ddenn.columns import Columns, one_row, stack
from ddenn.engine.loop import ROUND_SECONDS, next_stride
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.workers import Workers
from ddenn.networks.integer.kernels.worker import IntegerWorker

# Scoring all rows takes as long as dozens of iterations, so the trace is sparse, and samples the training rows.
_FIRST_TRACED = 10
_TRACED_ROWS = 5000


class IntegerSearch:
    capacity = 1
    refills = False

    def __init__(self, workers: Workers[IntegerWorker]) -> None:
        self.workers, self.job, self.settings = workers, workers.own.job, workers.own.job.settings
        self.run = 0
        self.iteration = self.settings.iterations + 1  # the next one
        self._stride = 1  # the iterations of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run = int(runs[0])
        self.iteration = int(saved["iteration"][0]) if saved else 0
        self.workers.tell(IntegerWorker.begin, self.run, saved)

    def iterations(self) -> np.ndarray:
        return np.array([self.iteration] if self.iteration <= self.settings.iterations else [], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while len(self.iterations()) and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            traced = self._next_traced()
            iterations = range(max(self.iteration, 1), min(self.iteration + self._stride, traced + 1))

            before = time.perf_counter()
            self.workers.tell(IntegerWorker.iterate, iterations)
            self._stride = next_stride(self._stride, len(iterations), time.perf_counter() - before)

            self.iteration = iterations.stop
            if self.iteration > traced:
                observed.append(self._observe(traced))
        return stack(observed)

    def _next_traced(self) -> int:
        if self.iteration == 0:
            return 0
        return next_trace_point(max(self.iteration, _FIRST_TRACED) - 1, self.settings.iterations, per_tenfold=1)

    def _observe(self, iteration: int) -> Columns:
        finished = iteration == self.settings.iterations
        every = 1 if finished else -(-len(self.job.train.y) // _TRACED_ROWS)
        train, test = np.stack(self.workers.ask(IntegerWorker.confusions, every)).sum(axis=0).astype(np.uint32)

        row = one_row(
            {
                "run": self.run,
                "iteration": iteration,
                "evaluations": self.settings.evaluations_after(iteration),
                "finished": finished,
                "train_confusion": train,
                "test_confusion": test,
            }
        )
        # Only a finished run's weights are kept.
        size = self.job.scales.network.size
        weights = self.workers.own.context.weights() if finished else np.zeros(size, np.int32)
        return row | {"weights": weights[None]}

    def save(self) -> Columns:
        by_layer = zip_longest(*self.workers.ask(IntegerWorker.state))
        parts = [part for layer in by_layer for part in layer if part]
        centres, velocities = zip(*parts, strict=True)
        return one_row(
            {
                "run": self.run,
                "iteration": self.iteration,
                "position": self.workers.own.position,
                "context": np.concatenate(centres, axis=None),
                "velocity": np.concatenate(velocities, axis=None),
            }
        )
