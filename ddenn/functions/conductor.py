"""Takes the ranks through a user's problem: the checks before the search, the search, and the check of its results."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ddenn.columns import Columns, run_numbers
from ddenn.engine.experiment.running import Experiment
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.functions import changes, confirming, folders, mending
from ddenn.functions.program import Program
from ddenn.functions.record import keys_of, rows_of_run
from ddenn.functions.rescoring import Probe, Rescorer
from ddenn.functions.stage import START_DIFFERS
from ddenn.functions.trainer import ObjectiveTrainer
from ddenn.methods import OWN

if TYPE_CHECKING:
    from ddenn.engine.experiment.opening import Opening

Value = TypeVar("Value")
_SCALE_PROBES = 6
_SAVE_SECONDS = 1.0  # between saves, while failures are tried again


def conduct(experiment: Experiment, trainer: ObjectiveTrainer) -> None:
    """Every rank calls this."""
    with trainer.at_work(experiment.call, experiment.cluster, experiment.watcher.warn):
        conductor = _Conductor(experiment, trainer)
        try:
            conductor.settle_tolerances()
            conductor.check()
            conductor.retry_mended_failures()

            searched = conductor.on_root(conductor.prepare_search)
            experiment.search(trainer, trainer.team_size)
            conductor.confirm(searched)
        finally:
            conductor.leave_folder()


class _Conductor:
    """All ranks take each step together. Only rank 0 has the file, so it decides, and `on_root` tells the others."""

    def __init__(self, experiment: Experiment, trainer: ObjectiveTrainer) -> None:
        self.cluster = experiment.cluster
        self.trainer = trainer
        self._experiment = experiment
        self._rescorer = Rescorer(experiment.cluster, trainer)
        self._scratch: Path | None = None  # a folder for the checks of a file that is only read
        self._use_folder()

    def on_root(self, decide: Callable[["Opening"], Value]) -> Value:
        opening: Any = self._experiment.opening
        return self.cluster.from_root(lambda: decide(opening))

    def _use_folder(self) -> None:
        if isinstance(self.trainer.problem.f, Program):
            self.trainer.work_in(self.on_root(self._choose_folder))

    def _choose_folder(self, opening: "Opening") -> Path:
        path, chosen = opening.assignment.path, self.trainer.handling.folder
        parent = Path(chosen) if chosen else path and path.parent
        program: Any = self.trainer.problem.f
        for source in program.sources:
            if parent and parent.resolve().is_relative_to(source.resolve()):
                raise InputError(
                    f"the evaluations would run inside {source}, which is copied for each; give a --folder"
                )

        if not opening.file:
            self._scratch = folders.scratch_folder(parent)
            return self._scratch

        facts = opening.results.facts
        stored = facts.get("folder")
        folder = folders.claim_folder(path, parent, stored and Path(stored)) if path and parent else None
        facts["folder"] = str(folder or folders.temporary_folder(parent))
        return Path(facts["folder"])

    def leave_folder(self) -> None:
        folder = self.trainer.folder
        self.trainer.work_in(None)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        if folder and self.cluster.rank == 0:
            folders.remove_if_unused(folder)

    def settle_tolerances(self) -> None:
        """Finds the scale of an output that must equal zero, by a few evaluations. A file keeps what it began with."""
        problem = self.trainer.problem
        if not problem.goals.awaits_scales:
            return

        scales = self.on_root(self._stored_scales)
        if scales is None:
            values = self.cluster.broadcast(problem.sample(_SCALE_PROBES))
            scores = self._rescorer.scores([Probe(own, 0, 0) for own in values], may_fail=True)
            scales = problem.goals.measured_scales(scores, problem.variables.points(values), problem.variables.region)
            self.on_root(lambda opening: opening.results.model.update(scales=scales))

        self.trainer.problem = problem.with_scales(scales)
        self._rescorer = Rescorer(self.cluster, self.trainer)

    def _stored_scales(self, opening: "Opening") -> list[float] | None:
        return opening.results.model.get("scales", []) if opening.results.record else None

    def check(self) -> None:
        """Refuses an objective that differs between the ranks, or from the one that began the file or the start."""
        self._rescorer.require_same_function()

        begun = self.on_root(self._evidence_of_begun_file)
        difference = begun and changes.first_difference(self._rescorer, begun[1])
        if begun and difference:
            raise changes.changed(begun[0], difference)

        start = self.on_root(self._start_to_check)
        if start and self.trainer.earlier:
            self._check_start(self.trainer.earlier, *start)

    def _evidence_of_begun_file(self, opening: "Opening") -> tuple[Path, changes.Evidence] | None:
        """The file that began the experiment may be another shard's."""
        setup: Any = opening.setup
        if not setup.begun or setup.is_vouched_for or setup.replaces_existing_file:
            return None
        return setup.begun, changes.evidence_in(opening.read_begun(), setup.begun, self.trainer.problem)

    def _start_to_check(self, opening: "Opening") -> tuple[str, str | None] | None:
        setup: Any = opening.setup
        rows = opening.results.record.get("evaluations")
        has_taken_it_over = rows and (rows["evaluation"] < 0).any()
        if setup.is_vouched_for or has_taken_it_over or not len(opening.pending):
            return None
        return setup.start_file

    def _check_start(self, earlier: Columns, name: str, change_of_source: str | None) -> None:
        """A start file whose best point scores otherwise is of another objective, and gives only that point.

        One that looks right there, but has changed elsewhere, would mislead the search.
        """
        evidence = changes.evidence_of(earlier, self.trainer.problem)
        start = keys_of(self.trainer.settings.start.points)[0]
        others = [own for own in evidence.witnesses if keys_of(own.probe.values[None])[0] != start]  # it comes first
        difference = change_of_source or changes.first_difference(self._rescorer, evidence._replace(witnesses=others))

        best = evidence._replace(witnesses=evidence.witnesses[:1])
        if difference and not changes.first_difference(self._rescorer, best) and not self.trainer.shows_noise:
            raise InputError(
                f"the objective has changed since {name} was made ({difference}), so its evaluations cannot be "
                "trusted. Give its best point as the --start; or, if they still hold, add --same-objective"
            )

        if difference or self.trainer.shows_noise:
            self.trainer.earlier = None
            if self.cluster.rank == 0:
                self.trainer.warn(START_DIFFERS)

    def retry_mended_failures(self) -> None:
        groups = self.on_root(self._failures)
        samples = [(place, probe) for place, group in enumerate(groups) for probe in group.samples]
        scores = self._rescorer.scores([probe for _, probe in samples], may_fail=True)

        mended = {place for (place, _), own in zip(samples, scores, strict=True) if own[0] < np.inf}
        probes = [probe for place in sorted(mended) for probe in groups[place].probes]
        if probes:
            self.on_root(lambda opening: self._reopen_for(opening, probes))
            self._use_folder()
            self._retry(probes)

    def _failures(self, opening: "Opening") -> list[mending.Failures]:
        if opening.is_read_only:
            return []
        return mending.failures_in(opening.results, opening.assignment.runs, self.trainer.handling.timeout)

    def _reopen_for(self, opening: "Opening", probes: list[Probe]) -> None:
        opening.take_over()
        runs = np.unique([probe.run for probe in probes])
        opening.reopen(np.intersect1d(runs, opening.results.runs["run"]))
        if self.trainer.is_replayed:
            mending.restart_after_record(opening.results, runs)

        if not self._experiment.watcher.quiet:
            self._experiment.watcher.note(f"the cause of {len(probes):,} failure(s) is gone, so they are tried again")

    def _retry(self, probes: list[Probe]) -> None:
        opening = self._experiment.opening
        unsaved: list[Columns] = []
        saved_at = time.monotonic()

        def save() -> None:
            if opening:
                mending.replace_failures(opening.results, unsaved)
                opening.take_over().save()
                self._remove_folders_but_best(opening, unsaved)
            unsaved.clear()

        try:
            for first in range(0, len(probes), self._rescorer.teams):
                self.cluster.from_root(self.cluster.heed_signals)
                rows = self._rescorer.rows(probes[first : first + self._rescorer.teams], may_fail=True)
                unsaved += [row for row, scores in rows if scores[0] < np.inf]
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    save()
                    saved_at = time.monotonic()
        finally:
            save()

    def _remove_folders_but_best(self, opening: "Opening", mended: list[Columns]) -> None:
        for row in mended if self.trainer.folder else ():
            run, number = int(row["run"][0]), int(row["evaluation"][0])
            if row["error"][0] > rows_of_run(opening.results.record["evaluations"], run)["error"].min():
                folders.FolderKeeper(self.trainer.folder, run, {}).remove([number])

    def prepare_search(self, opening: "Opening") -> np.ndarray:
        """Gives the runs that the search will finish. Rank 0 calls this before the search changes the file."""
        record, pending = opening.results.record, opening.pending
        if opening.file and not len(pending):
            opening.file.save()

        if self.trainer.method == OWN:  # only that is refused if it cannot be replayed
            for run in np.intersect1d(pending, run_numbers(record.get("evaluations", {}))).tolist():
                group = RankGroup()
                self.trainer.search(Workers(group, self.trainer.worker(group))).replay(run, record)

        # Of an optimiser with a state, that stands in for the evaluations that the record lacks.
        states = opening.results.checkpoint if self.trainer.is_replayed else {}
        tables = [record[name] for name in ("evaluations", "scores") if name in record]
        kept = sum(np.count_nonzero(np.isin(table["run"], run_numbers(states))) for table in tables)
        if states and not self.trainer.settings.count_repeats and kept < states["spent"].sum() / 2:
            self.trainer.warn("the file has kept few evaluations of some runs, so the others are made again")
        return pending

    def confirm(self, searched: np.ndarray) -> None:
        """Makes the results honest. Of a function without noise, it costs one evaluation for each run."""
        problem = self.trainer.problem

        def claims(opening: "Opening") -> list[confirming.Claim]:
            # An earlier launch may have ended between the search and this step.
            may_be_unconfirmed = "source" in opening.results.facts if problem.noisy else self.trainer.shows_noise
            return confirming.claims_in(
                opening.results, opening.assignment.runs if may_be_unconfirmed else searched, problem
            )

        tables = confirming.fresh_samples(self._rescorer, self.on_root(claims))
        if tables:
            self.on_root(lambda opening: self._store(opening, tables))

    def _store(self, opening: "Opening", tables: list[Columns]) -> None:
        file = None if opening.is_read_only else opening.take_over()
        confirming.put_in_place(opening.results, tables, self.trainer.problem)
        if file:
            file.note_finished_runs()
            file.save()
