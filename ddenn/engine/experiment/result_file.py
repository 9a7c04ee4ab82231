"""Rank 0 opens the result file of an experiment, and finds what remains to be done."""

import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import run_numbers, take
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.experiment.assigning import batch_job
from ddenn.engine.experiment.forecast import memory_warning, pairs_warning
from ddenn.engine.experiment.lengthening import (
    forget,
    is_shorter,
    limits_of,
    reached_limit,
    reopen,
    to_begin_anew,
    was_cut_short,
    why_length_matters,
)
from ddenn.engine.experiment.plan import Assignment, Plan, Watcher
from ddenn.engine.experiment.record import ResultsInHand, read_to_continue, require_columns
from ddenn.engine.experiment.setup import empty_results
from ddenn.engine.store.results import TABLES, Results, read_results
from ddenn.engine.store.writer import Writer, tidy
from ddenn.engine.trainer import Trainer
from ddenn.errors import InputError, Paused
from ddenn.files import refuse_to_replace
from ddenn.functions.checks import Evidence, evidence_in
from ddenn.functions.trainer import ObjectiveTrainer

_RENEWED_FACTS = ("code_digest", "program_digest")  # the objective may have been mended


class ResultFile:
    """What only rank 0 has."""

    def __init__(self, cluster: Cluster, stack: ExitStack, watcher: Watcher) -> None:
        self._cluster, self._stack, self._watcher = cluster, stack, watcher
        self.results: Results | None = None
        self.trainer: Trainer | None = None
        self.record: ResultsInHand | None = None

    def open(self, assignment: Assignment) -> Plan:
        setup, path, settings = assignment.setup, assignment.path, assignment.setup.config.settings
        self.wanted = len(assignment.runs)
        interval = assignment.checkpoint_every if path else math.inf
        plan = Plan(assignment.runs, None, interval, settings.iterations, settings.evaluations, None)
        stored, writer = None, None
        if path:
            refuse_to_replace(path, setup.sources)
            # A finished file needs no right to write, and a refusal should leave no folder behind.
            stored = self._read(assignment, path)
            if setup.begun:
                plan = plan._replace(evidence=self._evidence(assignment, stored))
            finished = (
                stored and _holds(stored, assignment.runs) and not is_shorter(stored.config, setup.identity().config)
            )
            if stored and finished and not any(map(len, self._to_redo(stored, assignment))):
                tidy(path)
                self.results = stored
                return plan._replace(pending=assignment.runs[:0])
        self.results = self._prepare(assignment)
        own = self.trainer if isinstance(self.trainer, ObjectiveTrainer) else None
        if self.trainer and (asked := assignment.ranks_per_run):
            most, team = (
                max(settings.parts, self.trainer.group_size(self._cluster.size, 1)),
                own.team_size if own else 1,
            )
            plan = plan._replace(ranks_per_run=max(min(asked, self._cluster.size, most) // team, 1) * team)
        if path:
            writer = self._stack.enter_context(closing(Writer(path)))
            if cause := writer.lock.why_no_flock:
                self._watcher.warn(f"cannot lock {path} ({cause}); going on, so do not start a second job on it")
            if stored := self._read(assignment, path):  # again, since another job may have saved before it let go
                require_columns(path, stored, self.results)
                self.results = self._continued(stored, assignment, path)
                plan = plan._replace(pending=np.setdiff1d(assignment.runs, stored.runs["run"]), facts=stored.facts)
        if own and own.folder:
            self.results.facts["folder"] = str(own.folder)
        keep_checkpoints = bool(path) and not own and not why_length_matters(setup.config)
        self.record = ResultsInHand(self.results, writer, keep_checkpoints)
        if not len(plan.pending):
            self.record.save()
        return plan

    def _trainer(self, assignment: Assignment) -> Any:
        if not self.trainer:
            with self._cluster.signals.interruptible():
                self.trainer = assignment.setup.trainer()
            if isinstance(self.trainer, ObjectiveTrainer):
                self.trainer.choose_folder(assignment.path)
        return self.trainer

    def _evidence(self, assignment: Assignment, stored: Results | None) -> Evidence | None:
        """The file that began the experiment may be another shard's."""
        setup = assignment.setup
        assert setup.begun
        begun = stored if stored and setup.begun == assignment.path else read_results(setup.begun, TABLES)
        return evidence_in(begun, setup.begun, self._trainer(assignment).problem, setup.facts["code_digest"])

    def _to_redo(self, stored: Results, assignment: Assignment) -> tuple[np.ndarray, np.ndarray]:
        """The finished runs that are to go on, and the runs that are to begin anew."""
        going_on = np.zeros(len(stored.runs["run"]), bool)
        if is_shorter(stored.config, assignment.setup.identity().config):
            going_on = reached_limit(stored.runs, stored.config)
        if "stop" in stored.runs:
            for row in np.flatnonzero(was_cut_short(stored.runs) & np.isin(stored.runs["run"], assignment.runs)):
                going_on[row] = not self._trainer(assignment).still_stops(take(stored.runs, slice(row, row + 1)))
        anew = np.intersect1d(to_begin_anew(stored), assignment.runs)
        return np.setdiff1d(stored.runs["run"][going_on], anew), anew

    def _prepare(self, assignment: Assignment) -> Results:
        """Makes the trainer, and warns of what the job will cost. Gives results with no runs."""
        setup, cluster = assignment.setup, self._cluster
        if warning := pairs_warning(setup.identity().config, setup.facts, self.wanted, cluster.size):
            self._watcher.warn(warning)
        trainer = self._trainer(assignment)
        for notice in getattr(trainer, "notices", ()):
            self._watcher.warn(notice)
        results = empty_results(setup, trainer, assignment.planned_runs)
        results.batch_job = batch_job()
        if warning := memory_warning(results, self.wanted, cluster.ranks_on_node):
            self._watcher.warn(warning)
        return results

    def _read(self, assignment: Assignment, path: Path) -> Results | None:
        identity = assignment.setup.identity()
        if assignment.setup.void or assignment.overwrite:
            return None
        return read_to_continue(path, identity, config=assignment.setup.config)

    def _continued(self, stored: Results, assignment: Assignment, path: Path) -> Results:
        setup, (going_on, anew) = assignment.setup, self._to_redo(stored, assignment)
        if left_out := np.setdiff1d(going_on, assignment.runs).tolist():
            raise InputError(
                f"{path} also holds run {left_out[-1]}, and all its runs must be made longer together. "
                f"It is left as it is; give --runs {left_out[-1] + 1} or more"
            )
        if len(anew):
            forget(stored, anew)
        if len(going_on) and (restarted := reopen(stored, going_on, getattr(self.trainer, "state_after", None))):
            self._watcher.warn(f"{path} has no saved state of {restarted} finished run(s), so they start again")
        stored.facts |= {name: setup.facts[name] for name in _RENEWED_FACTS if name in setup.facts}
        if "first_limits" in setup.facts:
            stored.facts.setdefault("first_limits", limits_of(stored.config))
        wanted = setup.identity().config
        if is_shorter(stored.config, wanted):
            stored.config |= {name: limit for name, limit in limits_of(wanted).items() if name in wanted}
        if adopt := getattr(self.trainer, "adopt", None):  # a circuit goes on with its stored ports
            adopt(stored.model)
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
