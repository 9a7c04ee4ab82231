"""Rank 0's copy of a result file, which it brings up to date from the groups' reports."""

from typing import Any

import numpy as np

from ddenn.columns import Columns, by_run, merge, run_numbers, select, stack, take
from ddenn.engine.experiment.extending import reached_limit
from ddenn.engine.experiment.leaders import Report
from ddenn.engine.progress import RunStatus
from ddenn.engine.setup import Setup
from ddenn.engine.store.journal import Entry
from ddenn.engine.store.results import Results
from ddenn.engine.store.writer import Writer
from ddenn.kernels.clock import working_clock

_MAX_LAST_STATE_BYTES = 2**26
# The journal is folded in when the search has grown this much older, so all whole writes sum to three times the last.
_FOLD_GROWTH = 1.5
_SMALL_BYTES = 2**20  # a network's file is written whole until it is larger, and a smaller entry is always appended
_ENTRIES_A_FILE = 8  # compressing a larger entry would take longer than writing the file whole


class ResultFile:
    """Without a `writer`, the results stay in memory."""

    def __init__(self, results: Results, writer: Writer | None, setup: Setup) -> None:
        self.results = results
        self.writer = writer
        self._setup = setup
        self._reports: list[Report] = []
        self._new_rows: list[dict[str, Columns]] = []
        self._statuses: dict[int, RunStatus] = {}
        self._saved_at: float | None = None
        self._fold_due = 0.0  # in seconds of search
        self.note_finished_runs()

    def note_finished_runs(self) -> None:
        """Takes the status of each finished run from /runs."""
        runs = self.results.runs
        if self._setup.is_recorded:
            failures = runs.get("failures", np.zeros_like(runs["run"]))
            columns = [column.tolist() for column in (runs["run"], runs["evaluations"], failures, runs["error"])]
            self._statuses |= {row[0]: RunStatus(*row) for row in zip(*columns, runs["x"], strict=True)}

    def add(self, report: Report) -> None:
        self._reports.append(report)

    def add_news(self, tables: list[dict[str, Columns]], statuses: list[RunStatus]) -> None:
        """Takes new rows of the record, and the status of runs under way."""
        if self.writer or self.results.planned_runs == 1:  # without a file, only `minimize` reads the record
            self._new_rows += tables
        self._statuses |= {status.run: status for status in statuses}

    def has_unsaved(self, seconds: float) -> bool:
        """Whether evaluations that took more than `seconds` on average are not yet in the file."""
        unsaved = (tables["evaluations"] for tables in self._new_rows if "evaluations" in tables)
        return any(rows["seconds"].mean() > seconds for rows in unsaved)

    def status(self) -> dict[str, Any]:
        return self._setup.status(list(self._statuses.values())) if self._statuses else {}

    def save(self) -> None:
        """Writes the file whole, so that it needs no journal, and waits until it is on the disk."""
        self._take_in()
        if self.writer:
            self.writer.save(self.results)
            self.writer.wait()

    def is_ready(self) -> bool:
        """Says whether `save_progress` would not have to wait for the save before it."""
        return not self.writer or self.writer.is_ready()

    def save_progress(self) -> None:
        """Begins to save a job that goes on. New rows go to the journal, which is folded in at growing intervals."""
        entry = self._take_in()
        writer, seconds = self.writer, self.results.effort["seconds"]
        if not writer:
            return

        writer.wait()
        has_room = writer.journal and writer.journal.size < writer.size and seconds < self._fold_due
        if has_room and entry and entry.nbytes < max(_SMALL_BYTES, writer.size / _ENTRIES_A_FILE):
            writer.append(entry)
        else:
            writer.save(self.results, with_journal=self._setup.is_recorded or writer.size > _SMALL_BYTES)
            self._fold_due = _FOLD_GROWTH * seconds

    def _take_in(self) -> Entry | None:
        """Brings the results up to date. Gives what is new, unless the file must be written whole."""
        results, reports = self.results, self._reports
        self._reports = []
        earlier_columns = set(results.runs)

        self._add_runs([report.runs for report in reports])
        if self.writer and not self._setup.is_recorded and not self._setup.why_length_matters():
            self._keep_checkpoints_of_finished_runs()
        results.trace = by_run([results.trace, *(report.trace for report in reports)])
        self._keep_final_states([report.final_states for report in reports if report.final_states])
        results.checkpoint = _newest([results.checkpoint, *(report.checkpoint for report in reports)], results.runs)

        new = self._add_to_record()
        was_thinned = self._thin_record(reports)
        self._count_effort()

        finished = run_numbers(stack([report.runs for report in reports]))
        may_be_complete = len(finished) and not results.checkpoint  # and a kill must not leave that with a journal
        if was_thinned or may_be_complete or set(results.runs) != earlier_columns:
            return None

        if reports:
            new |= {"trace": stack([report.trace for report in reports]), "checkpoint": results.checkpoint}
        if len(finished):
            for name, table in (("runs", results.runs), ("last_states", results.last_states)):
                new[name] = take(table, np.isin(run_numbers(table), finished))
        return Entry({name: table for name, table in new.items() if table}, results.effort)

    def _thin_record(self, reports: list[Report]) -> bool:
        """Drops the rows that finished runs need not keep, and says whether there were any."""
        results = self.results

        def count_rows() -> int:
            return sum(len(run_numbers(table)) for table in results.record.values())

        rows = count_rows()
        for report in reports:
            if report.runs:
                results.record = self._setup.thin_record(results.record, report.runs)
        return count_rows() != rows

    def _add_runs(self, reported: list[Columns]) -> None:
        optional = self._setup.optional_columns
        runs = self.results.runs
        absent = {name: np.full(len(runs["run"]), value) for name, value in optional.items() if name not in runs}
        if self._setup.is_recorded:  # the file may be older than some columns
            newer = {name: own for table in reported for name, own in table.items() if name not in runs}
            absent = {name: _blank(own, len(runs["run"])) for name, own in newer.items()} | absent
        runs = by_run([runs | absent, *reported])

        if all((runs[name] == value).all() for name, value in optional.items()):
            runs = {name: column for name, column in runs.items() if name not in optional}
        self.results.runs = runs

    def _add_to_record(self) -> dict[str, Columns]:
        parts, self._new_rows = self._new_rows, []
        new = {name: merge([part.get(name, {}) for part in parts]) for name in set().union(*parts)}
        for name, rows in new.items():
            self.results.record[name] = merge([self.results.record.get(name, {}), rows])
        return new

    def _count_effort(self) -> None:
        now = working_clock()
        seconds = 0 if self._saved_at is None else now - self._saved_at
        self._saved_at = now

        trace = self.results.trace
        last_rows = np.diff(trace["run"], append=-1) != 0
        effort = {
            "seconds": self.results.effort["seconds"] + seconds,
            "evaluations": int(trace["evaluations"][last_rows].sum()),
        }
        self.results.effort = effort | self.status()

    def _keep_final_states(self, reported: list[Columns]) -> None:
        if self.writer and reported:
            states = by_run(reported)
            states["trace_rows"] = self._trace_rows(states["run"]) - states.pop("extra_rows")
            self.results.last_states = by_run([self.results.last_states, states])

    def _keep_checkpoints_of_finished_runs(self) -> None:
        """Keeps the states of the save before this one, when the trace ended where the checkpoint stood.

        They stand in for the final states, which only a recorded search gives.
        """
        results, kept = self.results, self.results.last_states
        ended = results.runs["run"][reached_limit(results.runs, results.config)]
        rows = np.flatnonzero(np.isin(run_numbers(results.checkpoint), ended))
        if not len(rows) or (kept and kept.keys() - {"trace_rows"} != results.checkpoint.keys()):
            return

        room = _MAX_LAST_STATE_BYTES - sum(column.nbytes for column in kept.values())
        fitting = max(0, room) // sum(column[:1].nbytes for column in results.checkpoint.values())
        if fitting:
            states = take(results.checkpoint, rows[:fitting])
            results.last_states = by_run([kept, states | {"trace_rows": self._trace_rows(states["run"])}])

    def _trace_rows(self, runs: np.ndarray) -> np.ndarray:
        traced = self.results.trace["run"]
        return np.searchsorted(traced, runs, "right") - np.searchsorted(traced, runs, "left")


def _blank(like: np.ndarray, rows: int) -> np.ndarray:
    """Gives a column of values that are not known: NaN, or else -1, or else 0."""
    return np.full((rows, *like.shape[1:]), {"f": np.nan, "i": -1}.get(like.dtype.kind, 0), like.dtype)


def _newest(checkpoints: list[Columns], finished: Columns) -> Columns:
    """Gives each unfinished run's last state, in order of run. Checkpoints are large, so no stale row is copied."""
    kept = []
    seen = finished["run"]
    for checkpoint in reversed(checkpoints):
        fresh = ~np.isin(run_numbers(checkpoint), seen)
        if fresh.any():
            kept.append(select(checkpoint, fresh))
            seen = np.concatenate([seen, checkpoint["run"]])

    if len(kept) == 1 and (np.diff(kept[0]["run"]) > 0).all():
        return kept[0]
    return by_run(kept) if kept else {}
