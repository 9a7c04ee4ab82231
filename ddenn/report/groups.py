"""A group: the runs of one experiment, from however many files."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ddenn.columns import Columns, run_numbers

if TYPE_CHECKING:
    from ddenn.report.families import Family

Config = dict[str, Any]
Warn = Callable[[str], None]
Item = TypeVar("Item")


@dataclass
class Name:
    """How a group is called among the others of its report."""

    words: dict[str, str] = field(default_factory=dict)  # the label's words, by setting
    unspoken: str = ""  # in words, the settings that hold wherever a label of this method and preset is silent
    departures: frozenset[str] = frozenset()  # the settings in which the group departs from its preset
    place: tuple[Any, ...] = ()  # sorts groups for reading
    preset: tuple[Any, ...] = ()  # equal for groups that have the same defaults


@dataclass(eq=False)
class Group:
    """The runs that share their settings and their data. A table with no rows has no columns."""

    family: "Family"
    config: Config
    data_digest: str
    facts: dict[str, Any]
    model: dict[str, Any]
    planned_runs: int = 0
    runs: Columns = field(default_factory=dict)
    trace: Columns = field(default_factory=dict)
    paths: Sequence[Path] = ()
    pooled: Sequence["Group"] = ()  # where seeds are pooled, the group of each; their runs follow each other
    name: Name = field(default_factory=Name)

    @property
    def method(self) -> str:
        return self.config["method"]

    @property
    def label(self) -> str:
        return " ".join(self.name.words.values())

    @property
    def data(self) -> Hashable:
        """A key that is equal for groups on the same objective, or on the same training and test rows."""
        return self.data_digest, self.facts.get("train_rows"), self.facts.get("test_rows")

    @property
    def classes(self) -> Sequence[str]:
        return self.model.get("encoder", {}).get("classes", ())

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
    def run_count(self) -> str:
        """The number of finished runs, with the number planned if that is larger."""
        finished = len(self.finished)
        return str(finished) if finished >= self.planned_runs else f"{finished} of {self.planned_runs}"

    @property
    def may_stop_early(self) -> bool:
        return bool(self.config.get("stop_error"))


def partition(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Gathers the items of each key, in the order of first appearance."""
    parts: dict[Hashable, list[Item]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return list(parts.values())


def by_family(groups: Iterable[Group]) -> list[list[Group]]:
    return partition(groups, lambda group: group.family)


def by_problem(groups: Iterable[Group]) -> list[list[Group]]:
    """Gathers rivals: the groups of one family on the same data, which can be compared."""
    return partition(groups, lambda group: (group.family, group.data))


def has_several_runs(groups: Iterable[Group]) -> bool:
    return any(len(group.finished) > 1 for group in groups)


def settings_key(config: Config, *ignored: str) -> Hashable:
    """Makes a key that is equal for equal settings. The preset is only a name for some of them, so it is left out."""
    return frozenset(item for item in config.items() if item[0] != "preset" and item[0] not in ignored)
