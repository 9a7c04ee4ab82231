"""Joins the training of a module to the engine."""

import time
from typing import Any

import numpy as np

from ddenn.columns import Columns, one_row, take
from ddenn.engine.loop import next_stride
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.trainer import Spread, group_size_for
from ddenn.engine.workers import RankGroup, Workers
from ddenn.modules.context import Context
from ddenn.modules.subswarms import Subswarm
from ddenn.modules.worker import Job, ModuleWorker

_FIRST_TRACED = 10
_TRACED_ROWS = 5000  # of each kind, in all rows of the trace but the last


class ModuleTrainer:
    """It travels to the other ranks without the module and the loss, which need not pickle. Each rank has its own."""

    slow_to_measure = False  # the workers measure, as part of the search
    context: Context
    subswarms: list[Subswarm]

    def __init__(self, job: Job, model: dict[str, Any]) -> None:
        self.job = job
        self.model = model
        self.facts: dict[str, Any] = {}

    def choose(self, spread: Spread) -> None:
        """No setting needs trial runs."""

    def group_size(self, ranks: int, runs: int) -> int:
        return group_size_for(ranks, runs, self.job.settings.parts)

    def worker(self, group: RankGroup) -> ModuleWorker:
        return ModuleWorker(self.job, self.context, self.subswarms, group)

    def search(self, workers: Workers[Any]) -> "ModuleSearch":
        return ModuleSearch(workers)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        shared = {name: observed[name] for name in ("run", "evaluations", *_measure_names(self.job))}
        runs = shared | {"iterations": observed["iteration"], "weights": observed["weights"]}
        return take(runs, observed["finished"]), shared | {"iteration": observed["iteration"]}

    def _nothing_observed(self) -> Columns:
        first, fixed = self.job.first_weights, self.job.fixed_values
        return {
            **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
            **{name: np.zeros(0) for name in _measure_names(self.job)},
            "finished": np.zeros(0, bool),
            "weights": np.zeros((0, len(first) + len(fixed)), np.result_type(first, fixed)),
        }


def _measure_names(job: Job) -> list[str]:
    kinds = ["train", "test"] if job.test else ["train"]
    measures = ["error", "accuracy"] if job.has_classes else ["error"]
    return [f"{kind}_{measure}" for kind in kinds for measure in measures]


class ModuleSearch:
    """The leader's side. It says how many iterations to take, and gives at most one trace row in a round."""

    capacity = 1
    refills = False

    def __init__(self, workers: Workers[ModuleWorker]) -> None:
        self.workers = workers
        self.job = workers.own.job
        self.last = self.job.settings.iterations
        self.run = 0
        self.iteration = self.last + 1  # the next one
        self._stride = 1  # the iterations of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run = int(runs[0])
        self.iteration = int(saved["iteration"][0]) if saved else 0
        self.workers.tell(ModuleWorker.begin, self.run, saved)

    def iterations(self) -> np.ndarray:
        return np.array([self.iteration] if self.iteration <= self.last else [], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        traced = self.iteration and next_trace_point(max(self.iteration, _FIRST_TRACED) - 1, self.last, per_tenfold=2)
        iterations = range(max(self.iteration, 1), min(self.iteration + self._stride, traced + 1))

        started = time.perf_counter()
        self.workers.tell(ModuleWorker.iterate, iterations)
        self._stride = next_stride(self._stride, len(iterations), time.perf_counter() - started)

        self.iteration = iterations.stop
        return self._observe(traced) if self.iteration > traced else {}

    def _observe(self, iteration: int) -> Columns:
        worker, finished = self.workers.own, iteration == self.last
        replies = self.workers.ask(ModuleWorker.measure, None if finished else _TRACED_ROWS)

        row: dict[str, Any] = {
            "run": self.run,
            "iteration": iteration,
            "evaluations": worker.passes,
            "finished": finished,
        }
        for kind, blocks in zip(("train", "test"), zip(*replies, strict=True), strict=False):
            rows, loss, labelled, right = np.concatenate(blocks).sum(axis=0)
            row |= {f"{kind}_error": loss / rows, f"{kind}_accuracy": right / labelled if labelled else np.nan}
        row["weights"] = np.concatenate([worker.average, self.job.fixed_values])
        return one_row(row)

    def save(self) -> Columns:
        velocities, averages = zip(*self.workers.ask(ModuleWorker.state), strict=True)
        return one_row(
            {
                "run": self.run,
                "iteration": self.iteration,
                "evaluations": self.workers.own.passes,
                "context": self.workers.own.centres,
                "velocity": np.concatenate(velocities),
                "average": np.concatenate(averages),
            }
        )
