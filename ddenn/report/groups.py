"""Finds result files and joins those of one experiment into a group, in which each run counts once."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.config import with_defaults
from ddenn.engine.store.results import Results, read_results
from ddenn.errors import InputError
from ddenn.functions.goals import Goals
from ddenn.methods import METHODS
from ddenn.report.labels import OBJECTIVE, Experiment, Name, family_of, frozen, name_experiments, spell

Warn = Callable[[str], None]
Item = TypeVar("Item")

_SUFFIXES = (".h5", ".hdf5")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_ON_ROWS = ("kind", "rows")  # says no more than its absence
_NEEDED_COLUMNS = {"runs": {"run", "iterations", "evaluations"}, "trace": {"run", "iteration", "evaluations"}}
_NEEDED_ON_ROWS = {"runs": {"train_error", "test_error", "test_accuracy"}, "trace": {"train_error", "test_error"}}


@dataclass(eq=False)
class Group:
    """The runs that share their settings and their data. A table with no rows has no columns."""

    config: dict[str, Any]
    data_digest: str
    facts: dict[str, Any]
    planned_runs: int
    runs: Columns
    trace: Columns
    classes: Sequence[str] = ()
    paths: Sequence[Path] = ()  # of its files
    pooled: Sequence["Group"] = ()  # where seeds are pooled, the group of each; their runs follow each other
    name: Name = field(default_factory=Name)
    model: dict[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.config["method"]

    @property
    def preset(self) -> Hashable:
        """Equal for groups that have the same defaults. Each method has presets of its own."""
        return self.name.preset

    @property
    def family(self) -> str:
        return family_of(self.config)

    @property
    def label(self) -> str:
        return " ".join(self.name.words.values())

    @property
    def data(self) -> Hashable:
        """Equal for groups on the same objective, or that trained and were tested on the same rows."""
        return self.data_digest, self.facts.get("train_rows"), self.facts.get("test_rows")

    @cached_property
    def goals(self) -> Goals:
        return Goals.from_description(self.model)

    @property
    def objectives(self) -> int:
        return self.goals.count

    @property
    def objective_name(self) -> str:
        """What a user's problem calls its first objective."""
        unnamed = "sum of squares" if self.goals.residuals else "value"
        return spell(self.goals.objectives[0].name) if self.goals.objectives else unnamed

    @property
    def sign(self) -> int:
        """Turns an error into the user's own output, so it is -1 if that is maximised."""
        return self.goals.objectives[0].sign if self.goals.objectives else 1

    @property
    def streams(self) -> list[tuple[int, int]]:
        """The seed and number of each finished run. Runs that are equal in both draw the same random numbers."""
        return [(part.config["seed"], run) for part in self.pooled or [self] for run in part.finished.tolist()]

    @property
    def finished(self) -> np.ndarray:
        return run_numbers(self.runs)

    @property
    def under_way(self) -> np.ndarray:
        return np.setdiff1d(run_numbers(self.trace), self.finished)

    @property
    def missing(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.planned_runs), np.union1d(self.finished, self.under_way))

    @property
    def may_stop_early(self) -> bool:
        return bool(self.config.get("stop_error"))


def partition(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items of each key, in the order of first appearance."""
    parts: dict[Hashable, list[Item]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return list(parts.values())


def settings_key(config: dict[str, Any], *ignored: str) -> Hashable:
    """Equal for equal settings. The preset is only a name for some of them."""
    return frozenset(item for item in config.items() if item[0] != "preset" and item[0] not in ignored)


def is_result_like(path: Path) -> bool:
    """Whether `path` is named like a result file, or is an HDF5 file under any name."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except OSError:
        return False


def read_groups(paths: Sequence[Path], warn: Warn) -> list[Group]:
    """The groups in `paths`, named and in reading order."""
    files = read_files(paths, warn, _read_checked)
    return groups_of(list(files.values()), warn, list(files))


def read_files(paths: Sequence[Path], warn: Warn, read: Callable[[Path], Results]) -> dict[Path, Results]:
    """What `read` gives of each file in `paths`. A file that is not a result file is skipped with a warning."""
    files = {}
    for path in _files_in(paths, warn):
        try:
            config = (results := read(path)).config
            if not isinstance(config, dict) or config.get("method") not in list(METHODS) or "problem" not in config:
                raise InputError(f"{path} is not a ddenn result file: its config names no known method and problem")
            files[path] = results
        except (InputError, OSError) as error:
            warn(f"skipped: {error}")
    if not files:
        raise InputError(f"found no ddenn result file in {', '.join(map(str, paths))}")
    return files


def groups_of(results: Sequence[Results], warn: Warn, paths: Sequence[Path] = ()) -> list[Group]:
    """The groups that `results` form, named and in reading order. `paths` says where each was read."""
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


def named(groups: Sequence[Group]) -> list[Group]:
    """Names each group by what sets it apart from these others, and gives them in reading order."""
    names = name_experiments(list(map(_experiment, groups)))
    for group, name in zip(groups, names, strict=True):
        group.name = name
    return sorted(groups, key=lambda group: group.name.place)


def _experiment(group: Group) -> Experiment:
    objective = ",".join("-" * (sign < 0) + name for name, sign in group.goals.objectives)
    return Experiment(group.config, group.data_digest, group.facts.get("given"), objective)


def common_columns(tables: Sequence[Columns]) -> Columns:
    """The rows of all `tables`, in the columns that they all have. An older file may lack some."""
    filled = [table for table in tables if len(run_numbers(table))]
    shapes = [{(name, column.shape[1:]) for name, column in table.items()} for table in filled]
    shared = {name for name, _ in set.intersection(*shapes)} if filled else set()
    return stack([{name: column for name, column in table.items() if name in shared} for table in filled])


def settings_in(config: dict[str, Any]) -> dict[str, Any]:
    return {name: frozen(value) for name, value in with_defaults(config).items() if (name, value) != _ON_ROWS}


def _files_in(paths: Sequence[Path], warn: Warn) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist or cannot be read")
        if not path.is_dir():
            found.append(path)
        else:
            for folder, subfolders, names in os.walk(path, onerror=lambda error: warn(f"skipped: {error}")):
                # Hidden names include the half-written copy of a job that is saving.
                subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
                found += filter(is_result_like, (Path(folder, name) for name in sorted(names) if name[0] != "."))
    return list({os.path.realpath(path): path for path in found}.values())


def _read_checked(path: Path) -> Results:
    results = read_results(path)
    for table, needed in _NEEDED_COLUMNS.items():
        columns = getattr(results, table)
        errors = {"error"} if results.config.get("kind", "rows") != "rows" else _NEEDED_ON_ROWS[table]
        if columns and (lacking := (needed | errors) - set(columns)):
            raise InputError(f"{path} is damaged: /{table} lacks {', '.join(sorted(lacking))}")
    return results


def _join(files: list[Results], paths: list[Path]) -> Group:
    owners = _owners(files)

    def joined(table: str, *order: str) -> Columns:
        tables = [getattr(file, table) for file in files]
        whole = common_columns(
            [take(columns, np.isin(run_numbers(columns), owned)) for columns, owned in zip(tables, owners, strict=True)]
        )
        return whole and take(whole, np.lexsort([whole[column] for column in reversed(order)]))

    first = files[0]
    facts = first.facts | {"sources": [source for file in files for source in file.facts.get("sources", ())]}
    planned = max(file.planned_runs for file in files)
    runs, trace = joined("runs", "run"), joined("trace", "run", "iteration")
    classes = first.model.get("encoder", {}).get("classes", ())
    return Group(first.config, first.data_digest, facts, planned, runs, trace, classes, paths, model=first.model)


def _disagrees(file: Results, group: Group) -> bool:
    if not len(run_numbers(file.runs)):
        return False
    error = "error" if group.family == OBJECTIVE else "train_error"
    kept = group.runs[error][np.searchsorted(group.finished, file.runs["run"])]
    return not np.array_equal(kept, file.runs[error], equal_nan=True)


def _owners(files: list[Results]) -> list[list[int]]:
    """The runs to take from each file: a finished copy if there is one, or else the copy that got furthest."""
    best: dict[int, tuple[float, int]] = {}
    for index, file in enumerate(files):
        reached: dict[int, float] = {}
        if file.trace:  # sorted, so a run's last row has the last word
            reached.update(zip(file.trace["run"].tolist(), file.trace["iteration"].tolist(), strict=True))
        reached.update(dict.fromkeys(run_numbers(file.runs).tolist(), np.inf))
        for run, iteration in reached.items():
            if run not in best or iteration > best[run][0]:
                best[run] = iteration, index
    owners: list[list[int]] = [[] for _ in files]
    for run, (_, index) in best.items():
        owners[index].append(run)
    return owners
