"""A shard's work on the cells of a job, once they are checked against their data and the files already there."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns, take
from ddenn.engine.experiment.assignment import Assignment, Launch
from ddenn.engine.experiment.continuing import StoredFiles
from ddenn.engine.experiment.extending import was_cut_short
from ddenn.engine.experiment.jobs import Cell, Shard, stem_of
from ddenn.engine.experiment.opening import read_to_continue
from ddenn.engine.request import Call
from ddenn.engine.setup import Identity, Setup
from ddenn.engine.store.results import Results
from ddenn.engine.store.writer import tidy
from ddenn.errors import InputError, blame

_REMEDY = "move it away, or use another --out-dir"


@dataclass(eq=False)
class CellWork:
    """A shard's runs of one cell."""

    cell: Cell
    runs: range
    path: Path | None = None  # of the shard's own file, if it has one or needs one
    _scores: dict[int, list[float]] = field(default_factory=dict)
    with_failures: list[int] = field(default_factory=list)  # finished runs whose failures may have been mended
    scored: list[str] = field(default_factory=list)  # the columns that `means` averages

    def count(self, finished: Columns) -> None:
        if "stop" in finished:
            finished = take(finished, ~was_cut_short(finished))
        self.scored = ["error"] if "error" in finished else ["train_error", "test_accuracy"]
        rows = zip(*(finished[name].tolist() for name in ("run", *self.scored)), strict=True)
        self._scores |= {run: scores for run, *scores in rows if run in self.runs}

    def settle(self, results: Results | None) -> None:
        """Takes in the file that has just been finished, or tidies one that was so already."""
        if results:
            self.count(results.runs)
        elif self.path:
            tidy(self.path)

    @property
    def pending(self) -> range | list[int]:
        return [run for run in self.runs if run not in self._scores] if self._scores else self.runs

    def means(self) -> dict[str, float]:
        """Gives the mean of each scored column over the finished runs."""
        means = np.mean([self._scores[run] for run in sorted(self._scores)], axis=0)
        return dict(zip(self.scored, means.tolist(), strict=True))


class _Experiment(NamedTuple):
    """The cells of a job that come to the same settings and data. The first stands for all, with the most runs."""

    cell: Cell
    identity: Identity
    begun: Path | None
    replaces_existing_file: bool


class Grid:
    """The distinct cells of a job, each with the work that this shard has left in it."""

    def __init__(
        self, job: Path, cells: list[Cell], folder: Path | None, shard: Shard, note: Callable[[str], None]
    ) -> None:
        files = _files_by_stem(folder)
        self._stored = StoredFiles(path for stem, paths in files.items() if stem for path in paths)
        with blame(job):
            experiments = self._distinct(cells, note)

        self.works: list[CellWork] = []
        dealt = 0
        for stem, experiment in experiments.items():
            runs = experiment.cell.request.runs
            work = CellWork(experiment.cell, shard.runs(dealt, runs))
            dealt += runs
            if not work.runs:
                continue

            for path in () if experiment.replaces_existing_file else files[stem]:
                stored = read_to_continue(path, experiment.identity, _REMEDY, tables=("runs",))
                if stored:
                    work.count(stored.runs)
                if stored and path.name == shard.file_name(stem) and work.cell.request.handling.on_error == "skip":
                    failed = stored.runs["run"][stored.runs.get("failures", 0 * stored.runs["run"]) > 0]
                    work.with_failures = [run for run in failed.tolist() if run in work.runs]
            if folder and (work.pending or folder / shard.file_name(stem) in files[stem]):
                work.path = folder / shard.file_name(stem)
            self.works.append(work)

        if not self.works:
            note(f"shard {shard.number}/{shard.of} has no work, since the job has only {dealt} run(s)")
        self.label_width = max((len(work.cell.label) for work in self.works), default=0)

    def setup(self, cell: Cell) -> Setup:
        return self._stored.setup_for(cell.request)

    def _distinct(self, cells: list[Cell], note: Callable[[str], None]) -> dict[str, _Experiment]:
        """Gives the job's experiments by the stems of their files."""
        found: dict[str, dict[str, _Experiment]] = defaultdict(dict)
        notices: dict[str, None] = {}
        for cell in cells:
            with blame(f"cell {cell.label}"):
                setup = self.setup(cell)
                setup.trainer()  # refuses what is past a limit of size
            notices |= dict.fromkeys(setup.notices)

            namesakes = found[setup.config.stem]
            first = namesakes[setup.digest].cell if setup.digest in namesakes else cell
            request = replace(first.request, runs=max(first.request.runs, cell.request.runs))
            cell = first._replace(request=request)
            namesakes[setup.digest] = _Experiment(cell, setup.identity(), setup.begun, setup.replaces_existing_file)

        for notice in notices:
            note(notice)
        repeats = len(cells) - sum(map(len, found.values()))
        if repeats:
            note(f"{repeats} of the {len(cells)} cells repeat another, and are left out")

        experiments = {}
        for stem, namesakes in found.items():
            for digest, experiment in namesakes.items():
                # Tables of one name in several folders would otherwise share a file.
                new_stem = f"{stem}-{digest[:8]}" if len(namesakes) > 1 else stem
                experiments[(experiment.begun and stem_of(experiment.begun.name)) or new_stem] = experiment
        return experiments

    def calls(self) -> list[Call | None]:
        """Gives the call of each cell that needs the ranks, and None for the others."""
        # An objective that has changed must not pass for finished, so one finished cell of each is checked.
        finished = {work.cell.request.problem: work for work in self.works if work.path and not len(work.pending)}
        needed = {work for work in finished.values() if work.cell.request.is_own_objective}

        needed |= {work for work in self.works if len(work.pending) or work.with_failures}
        return [work.cell.request.call if work in needed else None for work in self.works]

    def assignment(self, work: CellWork, launch: Launch) -> Assignment:
        assert work.path
        runs = np.union1d(work.pending, work.with_failures).astype(np.int64)
        return Assignment(self.setup(work.cell), work.path, runs, work.cell.request.runs, launch)


def _files_by_stem(folder: Path | None) -> dict[str | None, list[Path]]:
    files = defaultdict(list)
    try:
        for name in sorted(os.listdir(folder)) if folder else ():
            files[stem_of(name)].append(Path(folder or "", name))
    except FileNotFoundError:
        pass
    except OSError as error:
        raise InputError(f"cannot use --out-dir {folder}: {error.strerror}") from None
    return files
