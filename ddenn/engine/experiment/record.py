"""Rank 0's copy of a result file, which it brings up to date from the groups' reports."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import Columns, merge, run_numbers, take
from ddenn.engine.config import Config, differences
from ddenn.engine.experiment.leaders import Report
from ddenn.engine.experiment.lengthening import is_shorter, limits_of, reached_limit, why_length_matters
from ddenn.engine.progress import RunStatus
from ddenn.engine.setup import Identity
from ddenn.engine.store.results import TABLES, Results, read_results
from ddenn.engine.store.writer import Writer
from ddenn.errors import InputError
from ddenn.functions.description import Description
from ddenn.functions.record import record_limit, thin_later_runs
from ddenn.kernels.clock import working_clock

_ESSENTIAL_COLUMNS = {"run", "iteration", "iterations", "evaluations", "weights", "x", "error", "train_error"}
_MOST_LAST_STATE_BYTES = 2**26
_MOST_NAMED_IN_STATUS = 50


def read_to_continue(
    path: Path,
    wanted: Identity,
    remedy: str = "write elsewhere, or replace it with --overwrite",
    tables: Collection[str] = TABLES,
    config: Config | None = None,
) -> Results | None:
    """The stored results, if there are any. A file that is not this experiment's is an InputError.

    Given the `config` of `wanted`, a file of shorter runs is taken too, if continuing those gives exactly the longer
    runs. It comes back as it is stored; `lengthening.reopen` does the rest.
    """
    if not os.path.exists(path):
        return None
    try:
        stored = read_results(path, tables)
    except InputError as error:
        raise InputError(f"{error}. It is left as it is; {remedy}") from None
    found = differences(stored.config, wanted.config)
    if found and config and is_shorter(stored.config, wanted.config):
        if reason := why_length_matters(config):
            found.append(f"its runs cannot be made longer, since {reason}")
        elif differences(stored.config | limits_of(wanted.config), wanted.config):
            found.append("its runs can be made longer only with all other settings as they were, so give those too")
        else:
            found = []
    if not found and stored.data_digest != wanted.data_digest:
        old, new = stored.config.get("problem"), wanted.config["problem"]
        if wanted.config.get("kind", "rows") != "rows":
            found = [f"the objective differs ({old} there, {new} here)" if old != new else f"{new} has changed"]
        else:
            found = [f"the data differ ({old} there, {new} here)" if old != new else f"the data of {new} have changed"]
    if found:
        raise InputError(f"{path} holds another experiment: {'; '.join(found)}. It is left as it is; {remedy}")
    return stored


def require_columns(path: Path, stored: Results, empty: Results) -> None:
    """New rows must fill the stored tables. A file may lack a column that is newer than it, and goes on without."""
    for table in ("runs", "trace"):
        has, written = getattr(stored, table).keys(), getattr(empty, table).keys()
        if odd := sorted((has - written) | (written - has) & _ESSENTIAL_COLUMNS):
            raise InputError(
                f"{path} cannot be continued: it differs from what ddenn writes in the column /{table}/{odd[0]}. "
                "It is left as it is; write elsewhere"
            )


def _by_run(tables: list[Columns]) -> Columns:
    """The sort is stable, so each run's rows stay in order of iteration. The first table decides the columns."""
    tables = [table for table in tables if table]
    order = np.argsort(np.concatenate([table["run"] for table in tables]), kind="stable")
    return {name: np.concatenate([table[name] for table in tables]).take(order, axis=0) for name in tables[0]}


def _newest(checkpoints: list[Columns], finished: np.ndarray) -> Columns:
    """Each unfinished run's last state, in order of run. Checkpoints are large, so no stale row is copied."""
    kept, seen = [], finished
    for checkpoint in reversed(checkpoints):
        fresh = ~np.isin(run_numbers(checkpoint), seen)
        if fresh.any():
            kept.append(checkpoint if fresh.all() else take(checkpoint, fresh))
            seen = np.concatenate([seen, checkpoint["run"]])
    if len(kept) == 1 and (np.diff(kept[0]["run"]) > 0).all():
        return kept[0]
    return _by_run(kept) if kept else {}


def _of_finished(runs: Columns) -> list[RunStatus]:
    failures = runs.get("failures", np.zeros_like(runs["run"]))
    columns = (column.tolist() for column in (runs["run"], runs["evaluations"], failures, runs["error"]))
    return [RunStatus(*row) for row in zip(*columns, runs["x"], strict=True)]


class ResultsInHand:
    """`keep_last_states` is for a search that gives no final states, and keeps its last checkpoints in their place."""

    def __init__(self, results: Results, writer: Writer | None, keep_last_states: bool = False) -> None:
        self.results, self.writer, self._keep_last_states = results, writer, keep_last_states
        self._reports: list[Report] = []
        self._clock: float | None = None  # at the last save
        self._new_rows: list[dict[str, Columns]] = []
        self._description = Description.of(results.model) if "kind" in results.config else None
        self._statuses = {status.run: status for status in _of_finished(results.runs)} if self._description else {}

    def add(self, report: Report) -> None:
        self._reports.append(report)

    def add_news(self, tables: list[dict[str, Columns]], statuses: list[RunStatus]) -> None:
        if self.writer or self.results.planned_runs == 1:  # without a file, only `minimize` reads the record
            self._new_rows += tables
        self._statuses |= {status.run: status for status in statuses}

    def has_unsaved(self, seconds: float) -> bool:
        """Whether evaluations that took more than `seconds` on average are not yet in the file."""
        return any(
            tables["evaluations"]["seconds"].mean() > seconds for tables in self._new_rows if "evaluations" in tables
        )

    def status(self) -> dict[str, Any]:
        """How a user's problem stands, for `ddenn status` and the progress line."""
        if not self._description or not (statuses := list(self._statuses.values())):
            return {}
        leader, variables = min(statuses, key=lambda status: (status.error, status.run)), self._description.variables
        found = leader.error < math.inf
        return {
            "evaluations": sum(status.evaluations for status in statuses),
            "failures": sum(status.failures for status in statuses),
            "objective": self._description.objective_name,
            "best": self._description.as_output(float(leader.error)) if found else None,
            "best_point": variables.named(leader.values) if found and variables.size <= _MOST_NAMED_IN_STATUS else None,
            "oldest_started": min(
                (status.oldest_started for status in statuses if status.oldest_started), default=None
            ),
        }

    def save(self) -> None:
        results, reports, self._reports = self.results, self._reports, []
        results.runs = _by_run([results.runs, *(report.runs for report in reports)])
        if self._keep_last_states:
            self._keep_states_of_finished_runs()
        results.trace = _by_run([results.trace, *(report.trace for report in reports)])
        self._keep_final_states([report.final_states for report in reports if report.final_states])
        new_rows, self._new_rows = self._new_rows, []
        for name in {name for tables in new_rows for name in tables}:
            results.record[name] = merge([results.record.get(name, {}), *(tables.get(name, {}) for tables in new_rows)])
        for report in reports:
            if self._description and report.runs:
                limit = record_limit(results.config.get("record_limit"), self._description.variables.size)
                results.record = thin_later_runs(results.record, report.runs, self._description.goals, limit)
        checkpoints = (report.checkpoint for report in reports)
        results.checkpoint = _newest([results.checkpoint, *checkpoints], results.runs["run"])
        now, last_rows = working_clock(), np.diff(results.trace["run"], append=-1) != 0
        results.effort = {
            "seconds": results.effort["seconds"] + now - (now if self._clock is None else self._clock),
            "evaluations": int(results.trace["evaluations"][last_rows].sum()),
        } | self.status()
        self._clock = now
        if self.writer:
            self.writer.save(results)

    def _keep_final_states(self, reported: list[Columns]) -> None:
        if self.writer and reported:
            states = _by_run(reported)
            first, last = (
                np.searchsorted(self.results.trace["run"], states["run"], side) for side in ("left", "right")
            )
            states["trace_rows"] = last - first - states.pop("extra_rows")
            self.results.last_states = _by_run([self.results.last_states, states])

    def _keep_states_of_finished_runs(self) -> None:
        """From the save before this one, when the trace ended where the checkpoint stood."""
        results, kept = self.results, self.results.last_states
        ended = results.runs["run"][reached_limit(results.runs, results.config)]
        rows = np.flatnonzero(np.isin(run_numbers(results.checkpoint), ended))
        if not len(rows) or (kept and kept.keys() - {"trace_rows"} != results.checkpoint.keys()):
            return
        room = _MOST_LAST_STATE_BYTES - sum(column.nbytes for column in kept.values())
        if fitting := max(0, room) // sum(column[:1].nbytes for column in results.checkpoint.values()):
            states = take(results.checkpoint, rows[:fitting])
            first, last = (np.searchsorted(results.trace["run"], states["run"], side) for side in ("left", "right"))
            results.last_states = _by_run([kept, states | {"trace_rows": last - first}])
