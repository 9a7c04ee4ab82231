"""What a search that keeps a record of its evaluations gives to the leader that saves and shows it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from ddenn.columns import Columns


class RunStatus(NamedTuple):
    run: int
    evaluations: int
    failures: int
    error: float  # of the best feasible point, or infinity
    values: np.ndarray  # of the best point
    oldest_started: float | None = None  # the Unix time at which the oldest evaluation under way began


@runtime_checkable
class RecordingSearch(Protocol):
    """What such a search has beside the methods of a `Search`."""

    def start_recording(self, stored: dict[str, Columns], meanwhile: Callable[[], None], watched: bool) -> None:
        """Takes the record's tables from earlier launches.

        If the search is `watched`, it calls `meanwhile` from another thread during the leader's own evaluations.
        """

    def news(self) -> tuple[list[dict[str, Columns]], list[RunStatus]]:
        """Gives the record's new rows, by table, and the status of each run that was under way since the last call."""

    def final_states(self) -> Columns:
        """Gives the states from which longer runs can go on, for the runs whose end `news` has told since last time."""

    def close(self) -> None: ...
