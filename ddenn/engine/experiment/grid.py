"""A shard's work on the cells of a job, once they are checked against their data and the files already there."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np

from ddenn.columns import Columns, take
from ddenn.data.problems import load_problem
from ddenn.engine.experiment.continuing import any_released, setup_to_continue
from ddenn.engine.experiment.jobs import Cell, Shard, stem_of
from ddenn.engine.experiment.lengthening import was_cut_short
from ddenn.engine.experiment.record import read_to_continue
from ddenn.engine.experiment.running import Assignment
from ddenn.engine.experiment.setup import load_setup
from ddenn.engine.setup import Identity, Setup
from ddenn.engine.store.results import Results
from ddenn.engine.store.writer import tidy
from ddenn.errors import InputError, blame

_REMEDY = "move it away, or use another --out-dir"


@dataclass(eq=False)
class CellWork:
    cell: Cell
    runs: range
    path: Path | None = None  # of the shard's own file, if it has one or needs one
    _scores: dict[int, list[float]] = field(default_factory=dict)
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
        """Over the finished runs."""
        means = np.mean([self._scores[run] for run in sorted(self._scores)], axis=0)
        return dict(zip(self.scored, means.tolist(), strict=True))


class Grid:
    def __init__(
        self, job: Path, cells: list[Cell], folder: Path | None, shard: Shard, note: Callable[[str], None]
    ) -> None:
        self._load = lru_cache(maxsize=2)(load_problem)  # neighbouring cells mostly share their data
        self.works: list[CellWork] = []
        self._files = files = _files_by_stem(folder)
        by_prefix: dict[str, list[Path]] = defaultdict(list)
        for stem, paths in files.items():
            by_prefix["-".join((stem or "").split("-")[:2])] += paths
        self._any_released = cache(lambda prefix: any_released(by_prefix[prefix]))
        self._void: set[str] = set()  # the stems of files that hold only failures of another objective
        earlier = 0
        with blame(job):
            distinct = self._distinct(cells, note)
        for stem, (cell, identity) in distinct.items():
            work = CellWork(cell, shard.runs(earlier, cell.runs))
            earlier += cell.runs
            if not work.runs:
                continue
            for path in files[stem]:
                if stem not in self._void and (stored := read_to_continue(path, identity, _REMEDY, tables=("runs",))):
                    work.count(stored.runs)
            if folder and (work.pending or folder / shard.file_name(stem) in files[stem]):
                work.path = folder / shard.file_name(stem)
            self.works.append(work)
        if not self.works:
            note(f"shard {shard.number}/{shard.of} has no work, since the job has only {earlier} run(s)")
        self.label_width = max((len(work.cell.label) for work in self.works), default=0)

    def setup(self, cell: Cell) -> Setup:
        request, setup = cell.request, load_setup(cell.request, self._load)
        released = partial(self._any_released, setup.config.prefix)
        return setup_to_continue(request, setup, self._files_of, released, partial(load_setup, request, self._load))

    def _files_of(self, setup: Setup) -> list[Path]:
        stem = setup.config.stem
        return self._files.get(f"{stem}-{setup.digest[:8]}") or self._files.get(stem, [])

    def _distinct(self, cells: list[Cell], note: Callable[[str], None]) -> dict[str, tuple[Cell, Identity]]:
        """By the stems of their files. Cells that come to the same settings and data are one, with the most runs."""
        found: dict[str, dict[str, tuple[Cell, Identity]]] = defaultdict(dict)
        notices: dict[str, None] = {}
        for cell in cells:
            with blame(f"cell {cell.label}"):
                setup = self.setup(cell)
                setup.trainer()  # refuses what is past a limit of size
            self._void |= {setup.config.stem} if setup.void else set()
            notices |= dict.fromkeys(setup.notices)
            identity, namesakes = setup.identity(), found[setup.config.stem]
            first, _ = namesakes.get(identity.data_digest, (cell, identity))
            namesakes[identity.data_digest] = first._replace(runs=max(first.runs, cell.runs)), identity
        for notice in notices:
            note(notice)
        if repeats := len(cells) - sum(map(len, found.values())):
            note(f"{repeats} of the {len(cells)} cells repeat another, and are left out")
        # Tables of one name in several folders would otherwise share a file.
        return {
            f"{stem}-{digest[:8]}" if len(namesakes) > 1 else stem: entry
            for stem, namesakes in found.items()
            for digest, entry in namesakes.items()
        }

    def assignment(self, work: CellWork, checkpoint_every: float) -> Assignment:
        assert work.path
        runs = np.array(work.pending, np.int64)
        return Assignment(self.setup(work.cell), work.path, runs, work.cell.runs, checkpoint_every=checkpoint_every)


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
