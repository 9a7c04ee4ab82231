"""What a method gives to the jobs and estimators that train with it."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.columns import Columns
from ddenn.nets.description import Network
from ddenn.search.loop import ROUND_SECONDS, Course, Crew, Search, Team

# Applies a function to each task, on whatever ranks there are, and gives all results in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Trainer(Protocol):
    """Rank 0 makes one, and the other ranks get a copy whose arrays are read-only and shared within a node."""

    network: Network
    slow_to_measure: bool  # whether a row takes far longer to measure than to send to another rank
    facts: dict[str, Any]  # what follows from the rows; a resumed job gets the stored ones in place of `choose`

    def __init__(self, settings: Any, train: Rows, test: Rows, classes: int) -> None:
        """`classes` is 0 for regression. A job past a size limit is an InputError."""

    @staticmethod
    def tuned(train: Rows, classes: int, given: dict[str, Any]) -> dict[str, Any]:
        """The settings of `--preset tuned` for these rows, beside the `given` ones, which will override them."""

    def choose(self, spread: Spread) -> None:
        """Adds to `facts` the values of the settings that are `auto`. Every rank calls it."""

    def host(self, team: Team) -> Any:
        """This rank's parts."""

    def search(self, host: Any, crew: Crew) -> Search:
        """The leader's side."""

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        """From the rows of `Search.advance`, those of /runs and of /trace. With `{}`, the two tables with no rows."""


def trainer_class(method: str) -> type[Trainer]:
    return getattr(import_module(f"ddenn.train.{method}"), f"{method.upper()}Trainer")


def one_by_one(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    return [function(task) for task in tasks]


def solo_course(trainer: Trainer, runs: int, patience: float = ROUND_SECONDS) -> Course:
    team = Team()
    host = trainer.host(team)
    return Course(trainer.search(host, Crew(team, host)), np.arange(runs), {}, patience)
