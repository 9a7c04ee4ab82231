"""The loop that all methods share: a group's leader takes its runs through a search, round by round."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import Protocol

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take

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
    """The leader's side of a method."""

    capacity: int  # runs in flight at one time
    refills: bool  # whether a run can begin while others are in flight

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
    """Takes a search through its runs. Those that have rows in the checkpoint `saved` come first."""

    def __init__(self, search: Search, runs: np.ndarray, saved: Columns, patience: float = 0) -> None:
        self.search = search
        self.patience = patience
        self._paused = take(saved, np.isin(run_numbers(saved), runs))
        self._fresh = np.setdiff1d(runs, run_numbers(saved))

    def __iter__(self) -> Iterator[Columns]:
        while len(run_numbers(self._paused)) or len(self._fresh) or len(self.search.iterations()):
            self._begin_more()
            if len(self.search.iterations()):
                yield self.search.advance(self.patience)

    def _begin_more(self) -> None:
        count = self._room_for(len(run_numbers(self._paused)))
        if count:
            saved, self._paused = take(self._paused, slice(count)), take(self._paused, slice(count, None))
            self.search.begin(saved["run"], saved)

        count = 0 if len(run_numbers(self._paused)) else self._room_for(len(self._fresh))
        if count:
            runs, self._fresh = self._fresh[:count], self._fresh[count:]
            self.search.begin(runs, {})

    def _room_for(self, waiting: int) -> int:
        """Counts the runs that can begin now, of so many that are waiting."""
        in_flight = len(self.search.iterations())
        if self.search.refills:
            return min(waiting, self.search.capacity - in_flight)

        # Cohorts are even, and no smaller than the capacity, so that no rank idles in the last one.
        cohorts = max(1, waiting // self.search.capacity)
        return 0 if in_flight else math.ceil(waiting / cohorts)

    def iterations_so_far(self) -> float:
        """Sums the iterations of all runs that are under way."""
        return float(self.search.iterations().sum() + np.sum(self._paused.get("iteration", 0)))

    def save(self) -> Columns:
        """Gives the checkpoint rows of all runs that are under way."""
        in_flight = self.search.save() if len(self.search.iterations()) else {}
        return stack([in_flight, self._paused if len(run_numbers(self._paused)) else {}])
