"""Model the efficiency on more cores than are at hand, and say where the rest of the time goes.

`virtual_ranks.py` has the model. Efficiency is the time on one rank, over the ranks times the time on that many. The
time runs from the first run's start to the end of the last save. Under `mpirun -n 2`, `--check` sets the model against
two real ranks that share every run.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

from mpi4py import MPI
from pairs import speed_up, time_pairs, wait_for_all
from virtual_ranks import KERNELS, LEADER, NEIGHBOUR, PYTHON, SENDING, TAIL, Machine, Rank

from ddenn import calling
from ddenn.engine.cluster.mpi import MPICluster
from ddenn.engine.cluster.signals import Signals


class Job(NamedTuple):
    title: str
    method: str
    problem: str
    settings: dict[str, Any]
    length: str  # the setting that --scale changes

    def scaled(self, scale: float) -> "Job":
        whole = self.settings[self.length]
        length = max(1, round(whole * scale)) if isinstance(whole, int) else whole * scale
        title = f"{self.title}, `--{self.length} {length:g}`"
        return self._replace(title=title, settings=self.settings | {self.length: length})

    def run(self, cluster: MPICluster, folder: str, **changes: Any) -> None:
        out = f"{folder}/result.h5"
        calling.search(self.method, self.problem, {}, None, out=out, comm=cluster, **self.settings | changes)


# All but "bits" take about two minutes on one rank.
JOBS = {
    "dde1": Job("DDE1, MONK-3", "dde", "monk3", {"runs": 5500}, "runs"),
    "dde2": Job("DDE2, MONK-3", "dde", "monk3", {"runs": 15000, "strategy": "dde2"}, "runs"),
    "paper": Job(
        "The paper's CPSO, 15 runs on 6000 images",
        "cpso",
        "mnist",
        {"runs": 15, "iterations": 750, "train_rows": 6000},
        "iterations",
    ),
    "tuned": Job(
        "Tuned CPSO, one run on MNIST", "cpso", "mnist", {"preset": "tuned", "iterations": 20000}, "iterations"
    ),
    "bits": Job(
        "A ternary network on MNIST, 784-1024-10",
        "cpso",
        "mnist",
        {"preset": "tuned", "image_size": 28, "bits": "ternary", "focus_rows": 1024, "iterations": 600},
        "iterations",
    ),
    "circuit": Job("One circuit of 1,600 LUTs on MNIST", "circuit", "mnist", {"effort": 2.0, "tree": False}, "effort"),
}

# These take some seconds, and `--check` times them.
SHORT_JOBS = {
    "dde-many": JOBS["dde2"].scaled(0.016),
    "dde-one": Job(
        "DDE, one run on 5,000 images", "dde", "mnist", {"runs": 1, "train_rows": 5000, "iterations": 15}, ""
    ),
    "parallel": Job(
        "CPSO, one run with `--subswarms 4 --update parallel`",
        "cpso",
        "mnist",
        {"runs": 1, "subswarms": 4, "update": "parallel", "iterations": 15},
        "",
    ),
    "tuned": JOBS["tuned"].scaled(0.016),
    "bits": JOBS["bits"].scaled(0.25),
}


class TimedCluster(MPICluster):
    """Calls `start` when the ranks form their groups, and `end` when rank 0 has saved the last run."""

    def __init__(self, comm: Any, start: Callable[[], None], end: Callable[[], None]) -> None:
        self._start, self._end, self._started = start, end, False
        super().__init__(Signals(), comm)

    def group(self, size: int, count: int) -> Any:
        self.all_gather(None)
        self._started = True
        self._start()
        return super().group(size, count)

    def from_root(self, make: Callable[[], Any]) -> Any:
        if self._started and not self.rank:
            self._end()
        return super().from_root(make)


class Outcome(NamedTuple):
    seconds: float
    spent: Counter[str]  # by all ranks together


def model(job: Job, ranks: int, **changes: Any) -> Outcome:
    machine, started = Machine(ranks), {}

    def work(rank: Rank) -> None:
        def start() -> None:
            rank.charge(PYTHON)
            rank.spent.clear()
            rank.last_waits.clear()
            started[rank.rank] = rank.now

        def end() -> None:
            rank.charge(PYTHON)
            machine.stop()

        job.run(TimedCluster(rank, start, end), folder, **changes)

    with tempfile.TemporaryDirectory() as folder:
        machine.run(work)
    seconds, spent = machine.ranks[0].now - started[0], Counter[str]()
    for rank in machine.ranks.values():
        spent.update(rank.spent - rank.last_waits)
    spent[TAIL] = max(0, ranks * seconds - spent.total())
    return Outcome(seconds, spent)


def warm_up(job: Job, run: Callable[..., Any]) -> None:
    """Loads the kernels."""
    short = {
        "dde": {"iterations": 100, "stop_error": 0.2},
        "circuit": {"max_luts": 25, "effort": 0.01, "iterations": 4, "train_rows": 1000},
    }
    run(**{"runs": 1} | short.get(job.method, {"iterations": 2}))


def real_seconds(job: Job, comm: MPI.Intracomm, **changes: Any) -> float:
    times: list[float] = []
    cluster = TimedCluster(comm, *[lambda: times.append(time.perf_counter())] * 2)
    with tempfile.TemporaryDirectory() as folder:
        job.run(cluster, folder, ranks_per_run=comm.size, **changes)
    cluster.leave()
    return times[-1] - times[0]


def _row(*cells: Any) -> None:
    print("| " + " | ".join(cell if isinstance(cell, str) else f"{cell:.0f}" for cell in cells) + " |", flush=True)


def _header(*titles: str) -> None:
    _row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def account(options: argparse.Namespace) -> None:
    """Scoring is the kernels' time on one rank, and what they take beyond that is repeated work."""
    others = PYTHON, SENDING, NEIGHBOUR, LEADER, TAIL
    _header("% of all ranks' time", "Ranks", "Seconds", "Efficiency", "Scoring", "Repeated", *others)
    for name in options.jobs or JOBS:
        job = JOBS[name].scaled(options.scale)
        warm_up(job, partial(model, job, 2, ranks_per_run=2))
        one = model(job, 1)
        for ranks in (1, *options.ranks):
            many = one if ranks == 1 else model(job, ranks, ranks_per_run=options.ranks_per_run)
            scoring = min(one.spent[KERNELS], many.spent[KERNELS])
            parts = one.seconds, scoring, many.spent[KERNELS] - scoring, *(many.spent[other] for other in others)
            shares = [100 * part / (ranks * many.seconds) for part in parts]
            _row(job.title, ranks, f"{many.seconds:.2f}", *shares)


def check(options: argparse.Namespace) -> None:
    world = MPI.COMM_WORLD
    if not world.rank:
        _header("Job", "Seconds on one rank", "Speed-up on two", "By the model")

    for name in options.jobs or SHORT_JOBS:
        job = SHORT_JOBS[name]
        warm_up(job, partial(real_seconds, job, world))
        timings = time_pairs(partial(real_seconds, job), pairs=5)
        if not world.rank:
            modelled = [(model(job, 1).seconds, model(job, 2, ranks_per_run=2).seconds) for _ in range(3)]
            _row(job.title, f"{median(one for one, _ in timings):.1f}", speed_up(timings), speed_up(modelled))
        wait_for_all(world)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"{', '.join(JOBS)}; with --check, {', '.join(SHORT_JOBS)}")
    parser.add_argument("--scale", type=float, default=1, help="shortens the jobs to this share of their length")
    parser.add_argument("--ranks", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--ranks-per-run", type=int)
    parser.add_argument("--check", action="store_true", help="set the model against two real ranks")
    options = parser.parse_args()
    with patch.object(calling, "joined", lambda cluster, **_: nullcontext(cluster)):
        (check if options.check else account)(options)


if __name__ == "__main__":
    main()
