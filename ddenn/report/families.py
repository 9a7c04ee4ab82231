"""What a report needs to know of a subject's experiments. The subject's module `report` provides it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from ddenn.engine.config import with_defaults
from ddenn.engine.store.results import Results
from ddenn.report.cells import Row, TextTable
from ddenn.report.groups import Config, Group, Warn
from ddenn.report.measures import Measure
from ddenn.report.spelling import frozen
from ddenn.subjects import module_of, subject_of


class Details(NamedTuple):
    """What a report's opening says beyond the best group's figure."""

    sentences: Mapping[Hashable, list[str]] = {}  # for each problem, by its groups' `data`
    tables: Sequence[TextTable] = ()
    hints: Sequence[str] = ()


class PaperRanks(NamedTuple):
    """A paper's own ranking of some groups. The report then ranks them by that paper's rule."""

    source: str
    cells: list[Row]  # for each group
    notes: list[str]
    hints: list[str]


class Family(ABC):
    """Experiments that have the same results, and so share a table and can be compared."""

    name: ClassVar[str]  # begins the names of its figures' files
    title: ClassVar[str]  # begins the titles of its tables
    place: ClassVar[int]  # in a report of several families
    error: ClassVar[str]  # the column that the search minimises
    needed: ClassVar[Mapping[str, set[str]]]  # for "runs" and "trace", the columns without which a file is damaged
    shown: ClassVar[Sequence[Measure]]  # drawn against a swept setting
    ranked: ClassVar[Sequence[Measure]]  # tested for differences
    csv_facts: ClassVar[Mapping[str, str]]  # the CSV file's column for each fact

    # Labels

    def defaults(self, config: Config) -> Config:
        """Gives the settings from which a label states the departures."""
        return _defaults(config["method"], config.get("kind", "rows"))

    def suits_defaults_to_problem(self, config: Config) -> bool:
        """Tells whether the preset chose settings for the problem, so that only the file knows which the user chose."""
        return False

    def given_settings(self, group: Group) -> set[str]:
        """Names the stored settings that the user chose, for a group whose file says so."""
        return set(group.facts["given"])

    def implied_settings(self, config: Config) -> set[str]:
        """Names the settings that follow from others, and so set no experiment apart."""
        return set()

    def objective_word(self, group: Group) -> str:
        """Says what was minimised, for groups whose labels would otherwise be alike."""
        return ""

    # Results

    def add_columns(self, groups: Sequence[Group], warn: Warn) -> None:  # noqa: B027 - most families have none
        """Adds the columns that depend on all runs of the report together."""

    def target(self, group: Group) -> float | None:
        """Gives the error under which a run counts as solved, if there is one."""
        return None

    @abstractmethod
    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        """Makes the tables of results. `full` adds details that a page can fold away, and a terminal cannot."""

    @abstractmethod
    def describe_data(self, rivals: Sequence[Group]) -> str:
        """Says how large the problem is that these groups share."""

    @abstractmethod
    def csv_measures(self, group: Group) -> Sequence[Measure]:
        """Lists the measures in a group's row of the CSV file."""

    def cautions(self, rivals: Sequence[Group]) -> list[str]:
        """Gives the reasons to read a ranking of these groups with care."""
        return []

    def published(self, group: Group) -> dict[str, float]:
        """Gives a paper's figures for the group's settings, by their columns in the CSV file."""
        return {}

    def paper_ranks(self, rivals: Sequence[Group]) -> PaperRanks | None:
        return None

    # The answer with which a report opens

    @abstractmethod
    def main_measure(self, group: Group) -> Measure:
        """Names the measure that decides which group is best."""

    def outcome(self, group: Group) -> str:
        """Words a group's result, such as "a test accuracy of 94.5% (the mean of 30 runs)"."""
        return self.main_measure(group).phrase(group)

    def has_front(self, group: Group) -> bool:
        """Tells whether the result is a front of trade-offs, which no single figure sums up."""
        return False

    def details(self, groups: Sequence[Group], warn: Warn) -> Details:
        return Details()

    def context(self, group: Group) -> list[str]:
        """Says what the group's result is to be held against."""
        return []

    # `ddenn status`

    def progress(self, files: Mapping[Path, Results], busy: Sequence[Path]) -> list[str]:
        """Says more than the count of runs about an experiment's `files`, of which those in `busy` have a job."""
        return []


class ReportRole(Protocol):
    """A subject's module `report`. `ddenn status` uses it too, so it imports no library that is slow to load."""

    def family_of(self, config: Config) -> Family:
        """Gives the family of the experiment that `config` describes. It is the same object at each call."""


def family_of(config: Config) -> Family:
    subject: ReportRole = module_of(subject_of(config), "report")
    return subject.family_of(config)


@cache
def _defaults(method: str, kind: str) -> Config:
    whole = with_defaults({"method": method, "kind": kind})
    return {name: frozen(value) for name, value in whole.items() if name != "kind"}
