"""Rank 0 opens the result file of an experiment, and finds what remains to be done."""

import math
import os
import platform
import sys
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import run_numbers
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.config import differences, limits_of
from ddenn.engine.experiment.assignment import Assignment, Watcher, batch_job
from ddenn.engine.experiment.extending import forget, is_shorter, reached_limit, reopen
from ddenn.engine.experiment.forecast import large_job_warning, memory_warning
from ddenn.engine.experiment.result_file import ResultFile
from ddenn.engine.experiment.running import Plan
from ddenn.engine.setup import NO_RUNS, Identity, Setup
from ddenn.engine.store.results import TABLES, Results, read_results
from ddenn.engine.store.writer import Writer, tidy
from ddenn.errors import InputError, Paused
from ddenn.files import refuse_to_replace

_ESSENTIAL_COLUMNS = {"run", "iteration", "iterations", "evaluations", "weights", "x", "error", "train_error"}


class Opening:
    """Rank 0's hold on an experiment. A finished file is only read, so it needs no right to write."""

    def __init__(self, assignment: Assignment, cluster: Cluster, stack: ExitStack, watcher: Watcher) -> None:
        self.assignment = assignment
        self.setup = assignment.setup
        self.trainer: Any = None
        self.file: ResultFile | None = None  # once the results may be changed
        self._cluster = cluster
        self._stack = stack
        self._watcher = watcher
        self._is_continued = False

        path = assignment.path
        stored = None
        if path:
            refuse_to_replace(path, self.setup.sources)
            stored = self._read()  # before the lock, since a refusal should leave no folder behind
        if self.setup.is_recorded:
            self._make_trainer()

        if path and stored and self._is_finished(stored):
            tidy(path)
            self.results = stored
        else:
            self.take_over()

    @property
    def pending(self) -> np.ndarray:
        return np.setdiff1d(self.assignment.runs, run_numbers(self.results.runs))

    @property
    def is_read_only(self) -> bool:
        """Whether the file is finished, and lies where it cannot be changed."""
        path = self.assignment.path
        return bool(path and not self.file and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)))

    def take_over(self) -> ResultFile:
        """Locks the file, and takes up its runs. Nothing is written yet."""
        if self.file:
            return self.file

        self.results = self._empty_results()
        writer = None
        if self.assignment.path:
            writer = self._stack.enter_context(closing(Writer(self.assignment.path)))
            cause = writer.lock.why_no_flock
            if cause:
                self._watcher.warn(f"cannot lock {writer.name} ({cause}); going on, so do not start a second job on it")

            stored = self._read()  # again, since another job may have saved before it let go
            if stored:
                self._require_columns(stored, self.results)
                if stored.lost_journal:
                    self._watcher.warn(
                        f"{writer.name} has been moved without its journal {stored.lost_journal}, so its newest "
                        "evaluations are made again"
                    )
                self.results = self._continued(stored)
                self._is_continued = True

        self.file = ResultFile(self.results, writer, self.setup)
        return self.file

    def read_begun(self) -> Results:
        """Gives the results of the file that began the experiment, which may be another shard's."""
        assert self.setup.begun
        is_own = self.setup.begun == self.assignment.path and (self._is_continued or not self.file)
        return self.results if is_own else read_results(self.setup.begun, TABLES)

    def plan(self, team_size: int) -> Plan:
        """Says what the ranks are to do, if they work in teams of this size."""
        launch, settings = self.assignment.launch, self.setup.config.settings
        ranks_per_run = launch.ranks_per_run
        if ranks_per_run:
            useful = max(settings.parts, self.trainer.group_size(self._cluster.size, 1))
            teams = min(ranks_per_run, self._cluster.size, useful) // team_size
            ranks_per_run = max(teams, 1) * team_size

        return Plan(
            self.pending,
            self.results.facts if self._is_continued else None,
            launch.checkpoint_every if self.assignment.path else math.inf,
            settings.iterations,
            settings.evaluations,
            ranks_per_run,
        )

    def reopen(self, runs: np.ndarray) -> None:
        """Lets these finished runs go on."""
        restarted = len(runs) and reopen(self.results, runs, getattr(self.trainer, "state_after", None))
        if restarted:
            path = self.assignment.path
            self._watcher.warn(f"{path} has no saved state of {restarted} finished run(s), so they start again")

    def require_finished(self) -> None:
        if len(self.pending):
            raise Paused

    def _make_trainer(self) -> None:
        if not self.trainer:
            with self._cluster.signals.interruptible():
                self.trainer = self.setup.trainer()

    def _read(self) -> Results | None:
        path = self.assignment.path
        if not path or self.setup.replaces_existing_file or self.assignment.launch.overwrite:
            return None
        return read_to_continue(path, self.setup.identity(), setup=self.setup)

    def _is_finished(self, stored: Results) -> bool:
        if not np.isin(self.assignment.runs, run_numbers(stored.runs)).all():
            return False
        if is_shorter(stored.config, self.setup.config.describe()):
            return False
        return not any(len(runs) for runs in self._runs_to_redo(stored))

    def _runs_to_redo(self, stored: Results) -> tuple[np.ndarray, np.ndarray]:
        """Gives the finished runs that are to go on, and the runs that are to begin anew."""
        extended = NO_RUNS
        if is_shorter(stored.config, self.setup.config.describe()):
            extended = stored.runs["run"][reached_limit(stored.runs, stored.config)]

        going_on, anew = self.setup.runs_to_redo(stored, self.assignment.runs, self.trainer)
        return np.setdiff1d(np.union1d(extended, going_on), anew), anew

    def _empty_results(self) -> Results:
        """Makes the trainer and results with no runs, and warns of what the job will cost."""
        setup, cluster, wanted = self.setup, self._cluster, len(self.assignment.runs)
        self._warn(large_job_warning(setup.large_job, wanted, cluster.size))
        self._make_trainer()
        for notice in getattr(self.trainer, "notices", ()):
            self._warn(notice)

        libraries = [name for name in ("ddenn", "numpy", "numba", "h5py") if name in sys.modules]
        versions = {name: sys.modules[name].__version__ for name in libraries}
        runs, trace = self.trainer.measure({})
        results = Results(
            config=setup.config.describe(),
            data_digest=setup.digest,
            planned_runs=self.assignment.planned_runs,
            versions=versions | {"python": platform.python_version()},
            facts=setup.facts | {"sources": [os.path.abspath(path) for path in setup.sources]},
            model=self.trainer.model | setup.model,
            effort={"seconds": 0.0, "evaluations": 0},
            runs=runs,
            trace=trace,
            batch_job=batch_job(),
        )
        self._warn(memory_warning(results, wanted, cluster.ranks_on_node))
        return results

    def _warn(self, warning: str | None) -> None:
        if warning:
            self._watcher.warn(warning)

    def _require_columns(self, stored: Results, empty: Results) -> None:
        """New rows must fill the stored tables. A file may lack a column that is newer than it, and goes on without."""
        for table in ("runs", "trace"):
            has, written = getattr(stored, table).keys(), getattr(empty, table).keys()
            for column in sorted((has - written) | (written - has) & _ESSENTIAL_COLUMNS):
                raise InputError(
                    f"{self.assignment.path} cannot be continued: it differs from what ddenn writes in the column "
                    f"/{table}/{column}. It is left as it is; write elsewhere"
                )

    def _continued(self, stored: Results) -> Results:
        going_on, anew = self._runs_to_redo(stored)
        left_out = np.setdiff1d(going_on, self.assignment.runs).tolist()
        if left_out:
            raise InputError(
                f"{self.assignment.path} also holds run {left_out[-1]}, and all its runs must be made longer together. "
                f"It is left as it is; give --runs {left_out[-1] + 1} or more"
            )

        stored.facts["sources"] = self.results.facts["sources"]
        self.results = stored
        if len(anew):
            forget(stored, anew)
        self.reopen(going_on)

        stored.config |= limits_of(self.setup.config.describe())
        stored.planned_runs = max(self.assignment.planned_runs, int(stored.trace["run"].max(initial=-1)) + 1)
        self.setup.renew_facts(stored.facts)
        if hasattr(self.trainer, "adopt"):  # it has choices of its own in the stored model
            self.trainer.adopt(stored.model)
        return stored


def read_to_continue(
    path: Path,
    wanted: Identity,
    remedy: str = "write elsewhere, or replace it with --overwrite",
    tables: Collection[str] = TABLES,
    setup: Setup | None = None,
) -> Results | None:
    """Gives the stored results, if there are any. A file that is not this experiment's is an InputError.

    Given the `setup` of `wanted`, a file of shorter runs is taken too, if continuing those gives exactly the longer
    runs. It comes back as it is stored; `extending.reopen` does the rest.
    """
    if not os.path.exists(path):
        return None
    try:
        stored = read_results(path, tables)
    except InputError as error:
        raise InputError(f"{error}. It is left as it is; {remedy}") from None

    found = differences(stored.config, wanted.config)
    if found and setup and is_shorter(stored.config, wanted.config):
        reason = setup.why_length_matters()
        if reason:
            found.append(f"its runs cannot be made longer, since {reason}")
        elif differences(stored.config | limits_of(wanted.config), wanted.config):
            found.append("its runs can be made longer only with all other settings as they were, so give those too")
        else:
            found = []

    if not found and stored.data_digest != wanted.data_digest:
        old, new = stored.config.get("problem"), wanted.config["problem"]
        found = [f"the data differ ({old} there, {new} here)" if old != new else f"the data of {new} have changed"]
    if found:
        raise InputError(f"{path} holds another experiment: {'; '.join(found)}. It is left as it is; {remedy}")
    return stored
