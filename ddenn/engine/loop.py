"""The loop that all methods share: a group's leader takes its runs through a search, round by round."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Protocol

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.portions import portion

ROUND_SECONDS = 0.2  # a signal is heeded between rounds


class Stop(IntEnum):
    """Why a run ended. The result file stores these numbers."""

    NOT_YET = 0
    ITERATIONS = 1
    EVALUATIONS = 2
    GOAL = 3
    CALLBACK = 4
    EXHAUSTED = 5
    NOTHING_NEW = 6
    FAILURES = 7


def next_stride(stride: int, steps: int, seconds: float) -> int:
    """Gives the most steps of the next command, if the last one took `seconds` for `steps`."""
    in_half_a_round = int(ROUND_SECONDS / 2 * steps / max(seconds, 1e-6))
    return max(1, min(in_half_a_round, max(stride, 4 * steps)))


class Search(Protocol):
    """The leader's side of a method. The runs that it has in flight at one time are a cohort."""

    capacity: int  # runs of a cohort
    lockstep: bool  # whether a cohort's runs must all be at one iteration

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        """Starts `runs`, or takes them up from the rows of a checkpoint."""

    def advance(self, patience: float = 0) -> Columns:
        """One round. Gives run, iteration, evaluations, finished, weights and more for each trace row that fell due.

        Trace rows are cheaper in batches, so it may wait up to `patience` seconds before returning them.
        """

    def iterations(self) -> np.ndarray:
        """How far each run in flight has come."""

    def save(self) -> Columns:
        """Checkpoint rows of the runs in flight."""


class RunQueue:
    """Takes a search through its runs, cohort by cohort. Those that have rows in the checkpoint `saved` come first."""

    def __init__(self, search: Search, runs: np.ndarray, saved: Columns, patience: float = 0) -> None:
        self.search = search
        self.patience = patience

        saved = take(saved, np.isin(run_numbers(saved), runs))
        groups = [saved] if len(run_numbers(saved)) else []
        if groups and search.lockstep:
            groups = [take(saved, saved["iteration"] == iteration) for iteration in np.unique(saved["iteration"])]
        self._resumed = [take(group, rows) for group in groups for rows in self._cohorts(len(group["run"]))]

        fresh = np.setdiff1d(runs, run_numbers(saved))
        self._fresh = [fresh[rows] for rows in self._cohorts(len(fresh))]

    def _cohorts(self, count: int) -> list[slice]:
        """Cuts `count` runs into cohorts of at least the search's capacity, so that no rank idles."""
        cohorts = max(count // self.search.capacity, min(count, 1))
        return [portion(count, index, cohorts) for index in range(cohorts)]

    def __iter__(self) -> Iterator[Columns]:
        while self._resumed or self._fresh:
            saved = self._resumed.pop(0) if self._resumed else {}
            runs = saved["run"] if saved else self._fresh.pop(0)
            self.search.begin(runs, saved)
            while len(self.search.iterations()):
                yield self.search.advance(self.patience)

    def iterations_so_far(self) -> float:
        """Sums the iterations of all runs that are under way."""
        return float(self.search.iterations().sum() + sum(saved["iteration"].sum() for saved in self._resumed))

    def save(self) -> Columns:
        """Gives the checkpoint rows of all runs that are under way."""
        in_flight = self.search.save() if len(self.search.iterations()) else {}
        return stack([in_flight, *self._resumed])
