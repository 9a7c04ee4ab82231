"""What a problem gives to the jobs and estimators that search it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.loop import ROUND_SECONDS, RunQueue, Search
from ddenn.engine.workers import RankGroup, Workers

# Applies a function to each task, on whatever ranks there are, and gives all results in order.
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
_EVEN_ENOUGH = 0.85  # the share of the time that ranks with whole runs must be busy
_SHARING_COST = 1.1  # ranks that share a run wait for each other, and ranks with runs of their own do not


class Trainer(Protocol):
    """A problem joined to a search.

    Rank 0 makes one, and the other ranks get a copy whose arrays are read-only and shared within a node.
    """

    slow_to_measure: bool  # whether a trace row takes far longer to measure than to send to another rank
    facts: dict[str, Any]  # what follows from the problem; a resumed job gets the stored ones in place of `choose`
    model: dict[str, Any]  # the descriptions that the result file stores in /model

    def choose(self, spread: Spread) -> None:
        """Adds to `facts` the values of the settings that are `auto`. Every rank calls it."""

    def group_size(self, ranks: int, runs: int) -> int:
        """Says how many of the ranks are to work on the same runs."""

    def worker(self, group: RankGroup) -> Any:
        """Makes this rank's share of its group's runs."""

    def search(self, workers: Workers[Any]) -> Search:
        """Makes the leader's side of the search."""

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        """Turns rows of `Search.advance` into those of /runs and /trace. Given `{}`, it gives both with no rows."""


def group_size_for(ranks: int, runs: int, parts: int, worth_sharing: bool = True) -> int:
    """Gives the size of a group, for a search whose ranks host its `parts`, which are islands or subswarms.

    With a rank for each part, each rank owns one, as in the papers. Fewer ranks take whole runs, so that none waits for
    another, unless the runs cannot be dealt evenly and one is `worth_sharing`.
    """
    return parts if ranks >= parts else sharing_size(ranks, runs, worth_sharing)


def sharing_size(ranks: int, runs: int, worth_sharing: bool) -> int:
    """Gives 1 if the ranks are to take whole runs, and else the number of ranks."""
    even = runs >= _EVEN_ENOUGH * ranks * math.ceil(runs / ranks)
    return 1 if even or not worth_sharing else ranks


def group_size_for_calls(ranks: int, runs: int, calls: int) -> int:
    """Gives the largest size with which the runs would end soonest, if all `calls` of a round took equally long."""

    def duration(size: int) -> float:
        runs_in_turn = math.ceil(runs / (ranks // size))
        calls_in_turn = math.ceil(calls / size)
        return runs_in_turn * calls_in_turn * (_SHARING_COST if size > 1 else 1)

    return min(range(min(ranks, calls), 0, -1), key=duration)


def one_by_one(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    return [function(task) for task in tasks]


def solo_search(trainer: Trainer) -> Search:
    group = RankGroup()
    return trainer.search(Workers(group, trainer.worker(group)))


def solo_queue(trainer: Trainer, runs: int, patience: float = ROUND_SECONDS) -> RunQueue:
    return RunQueue(solo_search(trainer), np.arange(runs), {}, patience)
