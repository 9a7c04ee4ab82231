"""What is asked of one experiment: its setup, its file and its runs."""

import os
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddenn.engine.setup import Setup
from ddenn.options import checked, number, optional, whole


class Launch(NamedTuple):
    """How a job is run. These change no result."""

    overwrite: bool = False
    checkpoint_every: float = 60.0
    ranks_per_run: int | None = None  # with none, the trainer decides

    @classmethod
    def parse(cls, overwrite: bool, checkpoint_every: Any, ranks_per_run: Any) -> "Launch":
        return cls(
            overwrite,
            checked("checkpoint_every", checkpoint_every, number(0, 1e9)),
            checked("ranks_per_run", ranks_per_run, optional(whole(1, 10**6))),
        )


class Assignment(NamedTuple):
    setup: Setup
    path: Path | None  # with none, the results stay in memory
    runs: np.ndarray  # that the file is to hold
    planned_runs: int  # of the whole experiment, of which the file may be a shard
    launch: Launch = Launch()


class Watcher(Protocol):
    """Whoever is told of progress and warnings. Only `warn` is called on other ranks than 0."""

    quiet: bool  # whether `show` shows nothing

    def warn(self, message: str) -> None: ...

    def note(self, message: str) -> None: ...

    def show(self, done: float, runs: int) -> None:
        """Shows progress. `done` counts a run under way by its share of the iterations."""

    def describe(self, status: dict[str, Any]) -> None:
        """Takes the status of a recorded search, before each `show`."""


def batch_job() -> str:
    """Names the SLURM job that this process is part of, if any."""
    return " ".join(os.environ[name] for name in ("SLURM_CLUSTER_NAME", "SLURM_JOB_ID") if name in os.environ)
