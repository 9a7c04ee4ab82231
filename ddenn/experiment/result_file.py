"""Rank 0 opens the result file of an experiment, and finds what remains to be done."""

import math
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from ddenn.cluster.ranks import Cluster
from ddenn.columns import run_numbers
from ddenn.engine.trainer import Trainer
from ddenn.errors import InputError, Paused
from ddenn.experiment.forecast import memory_warning, pairs_warning
from ddenn.experiment.lengthening import is_shorter, reopen, to_reopen, why_length_matters
from ddenn.experiment.plan import Assignment, Plan, Watcher
from ddenn.experiment.record import Record, read_to_continue, require_columns
from ddenn.experiment.setup import empty_results
from ddenn.files import refuse_to_replace
from ddenn.setup import Identity
from ddenn.store.results import Results
from ddenn.store.writer import Writer, tidy


def _batch_job() -> str:
    return " ".join(os.environ[name] for name in ("SLURM_CLUSTER_NAME", "SLURM_JOB_ID") if name in os.environ)


def _made_before_requeue(path: Path, identity: Identity) -> bool:
    """A requeued job has the same arguments, but its --overwrite was meant for the first start only."""
    if os.environ.get("SLURM_RESTART_COUNT", "0") != "0" and _batch_job():
        with suppress(InputError):
            stored = read_to_continue(path, identity, tables=())
            return stored is not None and stored.batch_job == _batch_job()
    return False


class ResultFile:
    """What only rank 0 has."""

    def __init__(self, cluster: Cluster, stack: ExitStack, watcher: Watcher) -> None:
        self._cluster, self._stack, self._watcher = cluster, stack, watcher
        self.results: Results | None = None
        self.trainer: Trainer | None = None
        self.record: Record | None = None

    def open(self, assignment: Assignment) -> Plan:
        setup, path, settings = assignment.setup, assignment.path, assignment.setup.config.settings
        self.settings, self.wanted = settings, len(assignment.runs)
        interval = assignment.checkpoint_every if path else math.inf
        plan = Plan(assignment.runs, None, interval, settings.iterations, settings.evaluations, None)
        stored, writer = None, None
        if path:
            refuse_to_replace(path, setup.sources)
            # A finished file needs no right to write, and a refusal should leave no folder behind.
            stored = self._read(assignment, path)
            if stored and not is_shorter(stored.config, setup.identity().config) and _holds(stored, assignment.runs):
                tidy(path)
                self.results = stored
                return plan._replace(pending=assignment.runs[:0])
        self.results = self._prepare(assignment)
        if self.trainer and (asked := assignment.ranks_per_run):
            most = max(settings.parts, self.trainer.group_size(self._cluster.size, 1))
            plan = plan._replace(ranks_per_run=min(asked, self._cluster.size, most))
        if path:
            writer = self._stack.enter_context(closing(Writer(path)))
            if cause := writer.lock.why_no_flock:
                self._watcher.warn(f"cannot lock {path} ({cause}); going on, so do not start a second job on it")
            if stored := self._read(assignment, path):  # again, since another job may have saved before it let go
                require_columns(path, stored, self.results)
                self.results = self._continued(stored, assignment, path)
                plan = plan._replace(pending=np.setdiff1d(assignment.runs, stored.runs["run"]), facts=stored.facts)
        self.record = Record(self.results, writer, bool(path) and not why_length_matters(settings))
        if not len(plan.pending):
            self.record.save()
        return plan

    def _prepare(self, assignment: Assignment) -> Results:
        """Makes the trainer, and warns of what the job will cost. Gives results with no runs."""
        setup, cluster = assignment.setup, self._cluster
        if warning := pairs_warning(setup.identity().config, setup.facts, self.wanted, cluster.size):
            self._watcher.warn(warning)
        with cluster.signals.interruptible():
            self.trainer = setup.trainer()
        results = empty_results(setup, self.trainer, assignment.planned_runs)
        results.batch_job = _batch_job()
        if warning := memory_warning(results, self.wanted, cluster.ranks_on_node):
            self._watcher.warn(warning)
        return results

    def _read(self, assignment: Assignment, path: Path) -> Results | None:
        identity = assignment.setup.identity()
        if assignment.overwrite and not _made_before_requeue(path, identity):
            return None
        return read_to_continue(path, identity, settings=self.settings)

    def _continued(self, stored: Results, assignment: Assignment, path: Path) -> Results:
        config = assignment.setup.identity().config
        if is_shorter(stored.config, config):
            if left_out := np.setdiff1d(to_reopen(stored), assignment.runs).tolist():
                raise InputError(
                    f"{path} also holds run {left_out[-1]}, and all its runs must be made longer together. "
                    f"It is left as it is; give --runs {left_out[-1] + 1} or more"
                )
            if restarted := reopen(stored, config):
                self._watcher.warn(f"{path} has no saved state of {restarted} finished run(s), so they start again")
        stored.planned_runs = max(assignment.planned_runs, int(stored.trace["run"].max(initial=-1)) + 1)
        return stored

    def require_finished(self, runs: np.ndarray) -> None:
        if not (self.results and _holds(self.results, runs)):
            raise Paused

    def hand_over_trainer(self) -> Trainer | None:
        """So that the shared copy is the only one."""
        trainer, self.trainer = self.trainer, None
        return trainer


def _holds(results: Results, runs: np.ndarray) -> bool:
    return bool(np.isin(runs, run_numbers(results.runs)).all())
