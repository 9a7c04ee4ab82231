"""Warns early of a job that will take very long, or more memory than its node has. It evaluates nothing itself."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.engine.schedule import next_trace_point
from ddenn.kernels.clock import working_clock

if TYPE_CHECKING:
    from ddenn.engine.setup import LargeJob
    from ddenn.engine.store.results import Results

_SAMPLE_SECONDS = 3
_LONG_SECONDS = 2 * 3600
_USUAL_ADVICE = "to shorten it, use more ranks, or fewer iterations or runs"
_BYTES_A_RANK = 10**8
_STATE_COPIES = 5  # at a save: the workers', the gathered one, the joined one, the last save's and the file's
_TABLE_COPIES = 3  # at a save: the last save's, the new one and the file's


def duration(seconds: float) -> str:
    for unit, length in (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def trace_rows(iterations: int) -> int:
    rows, iteration = 1, 0
    while iteration < iterations:
        rows, iteration = rows + 1, next_trace_point(iteration, iterations)
    return rows


class Forecast:
    """Watches the first seconds of the search itself."""

    def __init__(self, runs: int, large_job: "LargeJob | None" = None) -> None:
        self._runs = runs
        self._advice = large_job.advice if large_job else _USUAL_ADVICE
        self._start: tuple[float, float] | None = None
        self._given = False

    def warning(self, done: float) -> str | None:
        """Called after each round, with the runs done so far."""
        self._start = self._start or (working_clock(), done)
        seconds, gained = working_clock() - self._start[0], done - self._start[1]
        if self._given or seconds < _SAMPLE_SECONDS or gained <= 0:
            return None
        left = seconds * (self._runs - done) / gained
        self._given = left >= _LONG_SECONDS
        if not self._given:
            return None
        return f"at this pace the job will take about {duration(left)}, unless its runs stop early; {self._advice}"


def large_job_warning(job: "LargeJob | None", runs: int, ranks: int) -> str | None:
    """Warns before anything is built, since minutes may pass before such a search has a pace to measure."""
    if job is None:
        return None

    seconds = runs * job.seconds_a_run
    if seconds / ranks >= _LONG_SECONDS:
        cost = f"{runs} run(s) will take roughly {duration(seconds)} of one core, unless they stop early"
        return f"{job.cause}, and {cost}; {job.advice}"
    return f"{job.cause}; {job.advice}" if job.unsuitable else None


def node_memory() -> float:
    """The least of the node's memory and the limits that SLURM and a container set."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    with suppress(KeyError, ValueError):
        limits.append(2**20 * int(os.environ["SLURM_MEM_PER_NODE"]))
    with suppress(KeyError, ValueError):
        limits.append(2**20 * int(os.environ["SLURM_MEM_PER_CPU"]) * int(os.environ["SLURM_CPUS_ON_NODE"]))
    return min(limit for limit in limits if limit > 0)


def _vectors_a_run(config: dict[str, Any]) -> int:
    """A particle has a position, a velocity and a best."""
    return 3 * config["particles"] if "particles" in config else config.get("islands", 1) * config.get("population", 1)


def _row_bytes(*columns: np.ndarray) -> int:
    return sum(column.itemsize * math.prod(column.shape[1:]) for column in columns)


def memory_needed(results: "Results", runs: int, ranks_on_node: int) -> int:
    """On rank 0's node, roughly, for the state of one run and for the results of all. It leaves out the data."""
    config = results.config
    vector = max(_row_bytes(column) for column in results.runs.values())
    tables = _row_bytes(*results.runs.values()) + _row_bytes(*results.trace.values()) * trace_rows(config["iterations"])
    return (
        _BYTES_A_RANK * ranks_on_node + _STATE_COPIES * _vectors_a_run(config) * vector + _TABLE_COPIES * runs * tables
    )


def memory_warning(results: "Results", runs: int, ranks_on_node: int) -> str | None:
    needed, there = memory_needed(results, runs, ranks_on_node), node_memory()
    if needed <= there:
        return None
    return (
        f"the job may need {needed / 1e9:,.1f} GB of memory on rank 0's node, which has {there / 1e9:,.1f} GB; "
        "ask for more, or take a smaller population or network, or fewer runs in one file"
    )
