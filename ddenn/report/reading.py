"""Finds result files, and joins those of one experiment into a group, in which each run counts once."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.config import with_defaults
from ddenn.engine.store.results import Results, read_results
from ddenn.errors import InputError
from ddenn.methods import METHODS
from ddenn.report.families import family_of
from ddenn.report.groups import Config, Group, Warn, partition, settings_key
from ddenn.report.labels import named
from ddenn.report.spelling import frozen

_SUFFIXES = (".h5", ".hdf5")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_ON_ROWS = ("kind", "rows")  # says no more than its absence
_NEEDED_COLUMNS = {"runs": {"run", "iterations", "evaluations"}, "trace": {"run", "iteration", "evaluations"}}


def read_groups(paths: Sequence[Path], warn: Warn) -> list[Group]:
    """Reads the groups in these files and folders. They come named, and in reading order."""
    files = read_files(paths, warn, _read_with_results)
    return groups_of(list(files.values()), warn, list(files))


def read_files(paths: Sequence[Path], warn: Warn, read: Callable[[Path], Results]) -> dict[Path, Results]:
    """Applies `read` to each result file in `paths`. A damaged or foreign file is skipped with a warning."""
    files = {}
    for path in _files_in(paths, warn):
        try:
            files[path] = read(path)
        except (InputError, OSError) as error:
            warn(f"skipped: {error}")

    if not files:
        raise InputError(f"found no ddenn result file in {', '.join(map(str, paths))}")
    return files


def read_experiment(path: Path, tables: Collection[str], only: Collection[str] | None = None) -> Results:
    """Reads a file as `read_results` does, and refuses one whose method or problem is unknown."""
    results = read_results(path, tables, only)
    if results.config.get("method") not in list(METHODS) or "problem" not in results.config:
        raise InputError(f"{path} is not a ddenn result file: its config names no known method and problem")
    return results


def groups_of(results: Sequence[Results], warn: Warn, paths: Sequence[Path] = ()) -> list[Group]:
    """Joins `results` into groups, which come named and in reading order. `paths` says where each was read."""
    files = [replace(file, config=settings_in(file.config)) for file in results]
    shards = {}
    for places in partition(range(len(files)), lambda at: (settings_key(files[at].config), files[at].data_digest)):
        own = [files[place] for place in places]
        shards[_join(own, [paths[place] for place in places if paths])] = own

    groups = named(list(shards))
    for group in groups:
        if any(_disagrees(file, group) for file in shards[group]):
            warn(f"{group.label}: copies of a run differ between files; the first file's copy counts")
    return groups


def settings_in(config: Config) -> Config:
    """Gives every setting of a stored config, in a form that can be a key."""
    return {name: frozen(value) for name, value in with_defaults(config).items() if (name, value) != _ON_ROWS}


def runs_begun(file: Results) -> list[int]:
    """Lists the runs that have left a row in a file, the finished ones first. A run may be listed several times."""
    tables = (file.runs, file.checkpoint, file.record.get("evaluations", {}))
    return [run for table in tables for run in run_numbers(table).tolist()]


def is_result_like(path: Path) -> bool:
    """Tells whether `path` is named like a result file, or is an HDF5 file under any name."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except OSError:
        return False


def common_columns(tables: Sequence[Columns]) -> Columns:
    """Stacks the rows of all `tables`, in the columns that they all have."""
    filled = [table for table in tables if len(run_numbers(table))]
    shapes = [{(name, column.shape[1:]) for name, column in table.items()} for table in filled]
    shared = {name for name, _ in set.intersection(*shapes)} if filled else set()
    return stack([{name: column for name, column in table.items() if name in shared} for table in filled])


def _files_in(paths: Sequence[Path], warn: Warn) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist or cannot be read")
        if not path.is_dir():
            found.append(path)
            continue

        for folder, subfolders, names in os.walk(path, onerror=lambda error: warn(f"skipped: {error}")):
            # Hidden names include the half-written copy of a job that is saving.
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            visible = [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
            found += filter(is_result_like, visible)
    return list({os.path.realpath(path): path for path in found}.values())


def _read_with_results(path: Path) -> Results:
    results = read_experiment(path, ("runs", "trace"))
    for table, needed in _NEEDED_COLUMNS.items():
        columns = getattr(results, table)
        lacking = (needed | family_of(results.config).needed[table]) - columns.keys()
        if columns and lacking:
            raise InputError(f"{path} is damaged: /{table} lacks {', '.join(sorted(lacking))}")
    return results


def _join(files: list[Results], paths: list[Path]) -> Group:
    owned_runs = _owned_runs(files)

    def joined(tables: list[Columns], *order: str) -> Columns:
        parts = [take(table, np.isin(run_numbers(table), own)) for table, own in zip(tables, owned_runs, strict=True)]
        whole = common_columns(parts)
        return whole and take(whole, np.lexsort([whole[column] for column in reversed(order)]))

    first = files[0]
    sources = [source for file in files for source in file.facts.get("sources", ())]
    return Group(
        family_of(first.config),
        first.config,
        first.data_digest,
        first.facts | {"sources": sources},
        first.model,
        planned_runs=max(file.planned_runs for file in files),
        runs=joined([file.runs for file in files], "run"),
        trace=joined([file.trace for file in files], "run", "iteration"),
        paths=paths,
    )


def _disagrees(file: Results, group: Group) -> bool:
    """Tells whether a run in `file` has another error than the copy of it that the group took."""
    if not len(run_numbers(file.runs)):
        return False
    error = group.family.error
    kept = group.runs[error][np.searchsorted(group.finished, file.runs["run"])]
    return not np.array_equal(kept, file.runs[error], equal_nan=True)


def _owned_runs(files: list[Results]) -> list[list[int]]:
    """Lists the runs to take from each file: a finished copy if there is one, or else the copy that got furthest."""
    furthest: dict[int, float] = {}
    owners: dict[int, int] = {}
    for place, file in enumerate(files):
        reached: dict[int, float] = {}
        if file.trace:  # it is sorted, so a run's last row has the last word
            reached.update(zip(file.trace["run"].tolist(), file.trace["iteration"].tolist(), strict=True))
        reached.update(dict.fromkeys(run_numbers(file.runs).tolist(), np.inf))

        for run, iteration in reached.items():
            if iteration > furthest.get(run, -1):
                furthest[run] = iteration
                owners[run] = place

    owned: list[list[int]] = [[] for _ in files]
    for run, place in owners.items():
        owned[place].append(run)
    return owned
