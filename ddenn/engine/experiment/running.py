"""One experiment from start to end, as every rank runs it."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddenn.columns import Columns, run_numbers, take
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.experiment.assignment import Assignment, Watcher
from ddenn.engine.experiment.forecast import Forecast
from ddenn.engine.experiment.leaders import Coordinator, Leader, lead_other_group
from ddenn.engine.loop import ROUND_SECONDS, RunQueue
from ddenn.engine.request import Call
from ddenn.engine.setup import Conductor
from ddenn.engine.trainer import Trainer
from ddenn.engine.workers import Workers, serve

if TYPE_CHECKING:  # the other ranks start sooner without h5py
    from ddenn.engine.experiment.opening import Opening
    from ddenn.engine.store.results import Results


class Plan(NamedTuple):
    """What rank 0 tells the other ranks of a search."""

    pending: np.ndarray  # the runs that remain
    facts: dict | None  # those stored, if the file is continued
    interval: float  # between checkpoints
    iterations: int
    evaluations: int | None
    ranks_per_run: int | None


def run_experiment(
    cluster: Cluster, assign: Callable[[], Assignment], watcher: Watcher, call: Call | None = None
) -> "Results | None":
    """Brings the file that `assign` names up to its runs, and gives its contents on rank 0, which alone calls that.

    `call` is this rank's own.
    """
    experiment = Experiment(cluster, watcher, call or Call())
    with ExitStack() as stack:
        conduct = cluster.from_root(lambda: experiment.open(assign, stack))
        if conduct:
            conduct(experiment, experiment.share_trainer())
        return experiment.opening.results if experiment.opening else None


class Experiment:
    """One rank's part in an experiment. Only rank 0 has an `opening`."""

    def __init__(self, cluster: Cluster, watcher: Watcher, call: Call) -> None:
        self.cluster = cluster
        self.watcher = watcher
        self.call = call
        self.opening: Opening | None = None

    def open(self, assign: Callable[[], Assignment], stack: ExitStack) -> Conductor | None:
        """Opens the file on rank 0. Gives what all ranks are to call, if they are needed."""
        from ddenn.engine.experiment.opening import Opening

        with self.cluster.signals.interruptible():
            assignment = assign()
        self.opening = opening = Opening(assignment, self.cluster, stack, self.watcher)

        if len(opening.pending) or opening.setup.is_recorded:
            return opening.setup.conductor()
        if opening.file:
            opening.file.save()
        return None

    def share_trainer(self) -> Trainer:
        """Gives every rank the trainer. Rank 0 lets go of its own, so that the shared copy is the only one."""
        trainer: Any = self.cluster.shared(self.opening.trainer if self.opening else None)
        if self.opening:
            self.opening.trainer = trainer
        return trainer

    def search(self, trainer: Trainer, team_size: int = 1) -> None:
        """Finishes the pending runs, or raises Paused. Every rank calls it."""
        opening = self.opening
        plan = self.cluster.broadcast(opening.plan(team_size) if opening else None)
        assert plan
        if not len(plan.pending):
            return

        if plan.facts is None:
            trainer.choose(self.cluster.spread)
        else:
            trainer.facts = plan.facts

        self._work_in_groups(trainer, plan)
        self.cluster.from_root(lambda: opening.require_finished() if opening else None)

    def _work_in_groups(self, trainer: Trainer, plan: Plan) -> None:
        cluster = self.cluster
        size = plan.ranks_per_run or trainer.group_size(cluster.size, len(plan.pending))
        count = min(cluster.size // size, len(plan.pending))
        other_leaders = range(size, size * count, size)

        saved: dict[str, Columns] = {}
        if self.opening:
            if size * count < cluster.size:
                self.watcher.warn(_idle_ranks(cluster.size, size, count, len(plan.pending)))
            file = self.opening.take_over()
            file.results.facts |= trainer.facts
            file.save()
            saved = {"checkpoint": file.results.checkpoint} | file.results.record

        group = cluster.group(size, count)
        if group is None:
            return
        worker = trainer.worker(group)
        if group.rank:
            serve(group, worker, trainer)
            return

        workers = Workers(group, worker)
        saved = _deal_tables(cluster, saved, plan.pending, other_leaders)
        runs = plan.pending[cluster.rank // size :: count]
        queue = RunQueue(trainer.search(workers), runs, saved.pop("checkpoint"), min(ROUND_SECONDS, plan.interval))
        leader = Leader(cluster.rank, trainer, group, queue, plan.iterations, plan.evaluations)
        try:
            if self.opening:
                coordinator = Coordinator(cluster, leader, other_leaders, file, plan.interval)
                coordinator.lead(saved, self._progress_shower(len(plan.pending)), not self.watcher.quiet)
            else:
                lead_other_group(cluster, leader, saved)
        finally:
            if leader.recording:
                leader.recording.close()
        workers.dismiss()

    def _progress_shower(self, pending: int) -> Callable[[float], None]:
        assert self.opening
        file = self.opening.take_over()
        wanted = len(self.opening.assignment.runs)
        forecast = Forecast(pending, self.opening.setup.large_job)

        def show(done: float) -> None:
            warning = forecast.warning(done)
            if warning:
                self.watcher.warn(warning)
            if not self.watcher.quiet:
                self.watcher.describe(file.status())
            self.watcher.show(wanted - pending + done, wanted)

        return show


def _deal_tables(
    cluster: Cluster, saved: dict[str, Columns], pending: np.ndarray, leaders: range
) -> dict[str, Columns]:
    """Gives each leader the checkpoint and the record of its own runs."""
    if cluster.rank:
        return cluster.receive(math.inf)[0]

    for group, leader in enumerate(leaders, 1):
        runs = pending[group :: len(leaders) + 1]
        cluster.send({name: take(table, np.isin(run_numbers(table), runs)) for name, table in saved.items()}, leader)
    return saved


def _idle_ranks(ranks: int, size: int, groups: int, runs: int) -> str:
    busy = size * groups
    who = f"rank {busy} has" if busy == ranks - 1 else f"ranks {busy} to {ranks - 1} have"
    return f"{who} no work: a run takes {size} rank(s), and {runs} run(s) remain"
