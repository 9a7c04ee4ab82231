"""One experiment from start to end, as every rank runs it."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns, run_numbers, take
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.config import Call
from ddenn.engine.experiment.forecast import Forecast
from ddenn.engine.experiment.leaders import Coordinator, Leader, lead_other_group
from ddenn.engine.experiment.plan import Assignment, Plan, Watcher
from ddenn.engine.loop import ROUND_SECONDS, RunQueue
from ddenn.engine.trainer import Trainer
from ddenn.engine.workers import Workers, serve
from ddenn.errors import Paused

if TYPE_CHECKING:
    from ddenn.engine.experiment.result_file import ResultFile
    from ddenn.engine.store.results import Results


def run_experiment(
    cluster: Cluster, assign: Callable[[], Assignment], watcher: Watcher, call: Call | None = None
) -> "Results | None":
    """Brings the file that `assign` names up to its runs, and gives its contents on rank 0, which alone calls that.

    `call` is this rank's own, if the problem is a user's.
    """
    with ExitStack() as stack:
        file: ResultFile | None = None

        def open_file() -> Plan:
            nonlocal file
            from ddenn.engine.experiment.result_file import (
                ResultFile,  # the other ranks start sooner without h5py and data
            )

            with cluster.signals.interruptible():
                assignment = assign()
            file = ResultFile(cluster, stack, watcher)
            return file.open(assignment)

        plan = cluster.from_root(open_file)
        if len(plan.pending) or plan.evidence:
            trainer = cluster.shared(file.hand_over_trainer() if file else None)
            assert trainer
            if call is None:
                _search(cluster, trainer, plan, file, watcher)
            else:
                _search_objective(cluster, trainer, plan, file, watcher, call)
        return file.results if file else None


def _search_objective(
    cluster: Cluster, trainer: Any, plan: Plan, file: "ResultFile | None", watcher: Watcher, call: Call
) -> None:
    from ddenn.functions import checks  # the papers' jobs start sooner without

    with trainer.at_work(call, cluster, watcher.warn):
        checks.require_same_on_ranks(cluster, trainer)
        if plan.evidence:
            checks.require_unchanged(cluster, trainer, plan.evidence)
        if len(plan.pending):
            if file and file.results:
                checks.require_replay(trainer, file.results, plan.pending)
            _search(cluster, trainer, plan, file, watcher)
            with suppress(Paused):  # the search is whole and saved
                checks.require_result_to_hold(cluster, trainer, file.results if file else None)


def _search(cluster: Cluster, trainer: Trainer, plan: Plan, file: "ResultFile | None", watcher: Watcher) -> None:
    if plan.facts is None:
        trainer.choose(cluster.spread)
    else:
        trainer.facts = plan.facts
    _work_in_groups(cluster, trainer, plan, file, watcher)
    cluster.from_root(lambda: file.require_finished(plan.pending) if file else None)


def _work_in_groups(
    cluster: Cluster, trainer: Trainer, plan: Plan, file: "ResultFile | None", watcher: Watcher
) -> None:
    size = plan.ranks_per_run or trainer.group_size(cluster.size, len(plan.pending))
    count = min(cluster.size // size, len(plan.pending))
    leaders = range(size, size * count, size)
    runs, saved, record = plan.pending[cluster.rank // size :: count], {}, file.record if file else None
    if record:
        if size * count < cluster.size:
            watcher.warn(_idle_ranks(cluster.size, size, count, len(plan.pending)))
        record.results.facts |= trainer.facts
        saved = {"checkpoint": record.results.checkpoint} | record.results.record
        record.save()
    group = cluster.group(size, count)
    if group is None:
        return
    worker = trainer.worker(group)
    if group.rank:
        serve(group, worker, trainer)
        return
    workers = Workers(group, worker)
    saved = _deal_tables(cluster, saved, plan.pending, leaders)
    queue = RunQueue(trainer.search(workers), runs, saved.pop("checkpoint"), min(ROUND_SECONDS, plan.interval))
    leader = Leader(cluster.rank, trainer, group, queue, plan.iterations, plan.evaluations)
    try:
        if file and record:
            before, forecast = file.wanted - len(plan.pending), Forecast(len(plan.pending))

            def show(done: float) -> None:
                if warning := forecast.warning(done):
                    watcher.warn(warning)
                if leader.recording and not watcher.quiet:
                    watcher.describe(record.status())
                watcher.show(before + done, file.wanted)

            Coordinator(cluster, leader, leaders, record, plan.interval).lead(
                show, bool(leader.recording) and not watcher.quiet
            )
        else:
            lead_other_group(cluster, leader, saved)
    finally:
        if leader.recording:
            leader.recording.close()
    workers.dismiss()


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
