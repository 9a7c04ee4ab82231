"""What is asked of one experiment, and what rank 0 tells the other ranks of it."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.engine.setup import Setup


class Assignment(NamedTuple):
    setup: Setup
    path: Path | None  # with none, the results stay in memory
    runs: np.ndarray  # that the file is to hold
    planned_runs: int  # of the whole experiment, of which the file may be a shard
    overwrite: bool = False
    checkpoint_every: float = 60.0
    ranks_per_run: int | None = None  # with none, the trainer decides


class Watcher(Protocol):
    """Only `warn` is called on other ranks than 0."""

    quiet: bool  # whether `show` shows nothing

    def warn(self, message: str) -> None: ...

    def show(self, done: float, runs: int) -> None:
        """`done` counts a run under way by its share of the iterations."""

    def describe(self, status: dict[str, Any]) -> None:
        """How a user's problem stands, before each `show`."""


class Plan(NamedTuple):
    pending: np.ndarray
    facts: dict | None  # those stored, if the file is continued
    interval: float  # between checkpoints
    iterations: int
    evaluations: int | None
    ranks_per_run: int | None
    evidence: Any = None  # the `Evidence` against which a user's objective is checked
