"""Model the efficiency on more cores than are at hand, and say where the rest of the time goes.

`virtual_ranks.py` has the model. Efficiency is the time on one rank, over the ranks times the time on that many. The
time runs from the first run's start to the end of the last save.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from mpi4py import MPI
from virtual_ranks import KERNELS, LEADER, NEIGHBOUR, PYTHON, SENDING, TAIL, Machine, Rank

from ddenn import calling
from ddenn.engine.cluster.mpi import MPICluster, MPIRankGroup
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.workers import serve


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


# Each should take two minutes or more on one rank.
JOBS = {
    "dde1": Job("DDE1, MONK-3", "dde", "monk3", {"runs": 3000}, "runs"),
    "dde2": Job("DDE2, MONK-3", "dde", "monk3", {"runs": 8000, "strategy": "dde2"}, "runs"),
    "paper": Job(
        "The paper's CPSO, 15 runs on 6000 images",
        "cpso",
        "mnist",
        {"runs": 15, "iterations": 400, "train_rows": 6000},
        "iterations",
    ),
    "tuned": Job(
        "Tuned CPSO, one run on MNIST", "cpso", "mnist", {"preset": "tuned", "iterations": 8000}, "iterations"
    ),
    "bits": Job(
        "A ternary network on MNIST, 784-1024-10",
        "cpso",
        "mnist",
        {"preset": "tuned", "image_size": 28, "bits": "ternary", "focus_rows": 1024, "iterations": 600},
        "iterations",
    ),
    "circuit": Job("One circuit of 1,600 LUTs on MNIST", "circuit", "mnist", {"effort": 1.0, "tree": False}, "effort"),
}


class TimedCluster(MPICluster):
    """Calls `start` when the ranks form their groups, and `end` when rank 0 has saved the last run."""

    def __init__(self, comm: Any, start: Callable[[], None], end: Callable[[], None]) -> None:
        self._start, self._end, self._started = start, end, False
        super().__init__(Signals(), comm)

    def shared(self, value: Any) -> Any:
        self.trainer = super().shared(value)
        return self.trainer

    def group(self, size: int, count: int) -> Any:
        self.all_gather(None)
        self._started, self.group_size = True, size
        self._start()
        return super().group(size, count)

    def from_root(self, make: Callable[[], Any]) -> Any:
        if self._started and not self.rank:
            self._end()
        return super().from_root(make)


class Outcome(NamedTuple):
    seconds: float
    spent: Counter[str]  # by all ranks together
    alone: float  # rank 1's processor time when it is replayed alone, as a share of that when it took turns


def model(job: Job, ranks: int, replay: bool = False, **changes: Any) -> Outcome:
    machine, clusters, started = Machine(ranks), {}, {}

    def work(rank: Rank) -> None:
        def start() -> None:
            rank.charge(PYTHON)
            rank.spent.clear()
            rank.last_waits.clear()
            started[rank.rank], rank.received = rank.now, [] if replay and rank.rank == 1 else None

        def end() -> None:
            rank.charge(PYTHON)
            machine.stop()

        clusters[rank.rank] = TimedCluster(rank, start, end)
        job.run(clusters[rank.rank], folder, **changes)

    with tempfile.TemporaryDirectory() as folder:
        machine.run(work)
    seconds, spent = machine.ranks[0].now - started[0], Counter[str]()
    for rank in machine.ranks.values():
        spent.update(rank.spent - rank.last_waits)
    spent[TAIL] = max(0, ranks * seconds - spent.total())
    shares_runs = replay and ranks > 1 and clusters[1].group_size > 1
    return Outcome(seconds, spent, _alone(machine.ranks[1], clusters[1]) if shares_runs else float("nan"))


def _alone(recorded: Rank, cluster: TimedCluster) -> float:
    """Gives a rank the same messages again, with no other rank to push its data out of the caches."""
    machine = Machine(recorded.size, present=[recorded.rank])
    again = cluster._messenger.comm = machine.running
    for message in recorded.received or ():
        again.inbox[message.source, message.tag].append(message._replace(arrival=0))
    again.answers.extend(recorded.probed)
    group = MPIRankGroup(cluster._messenger, 0, cluster.group_size)
    machine.run(lambda _: serve(group, cluster.trainer.worker(group), cluster.trainer))
    return (again.spent[KERNELS] + again.spent[PYTHON]) / (recorded.spent[KERNELS] + recorded.spent[PYTHON])


def warm_up(job: Job, run: Callable[..., Any]) -> None:
    """Loads the kernels."""
    short = {"circuit": {"max_luts": 25, "effort": 0.01, "iterations": 4, "train_rows": 1000}}
    run(**{"runs": 1} | short.get(job.method, {"iterations": 2}))


def time_real_ranks(name: str, scale: float, folder: str) -> None:
    """Runs on every rank under mpirun."""
    job, world, times = JOBS[name].scaled(scale), MPI.COMM_WORLD, []

    def run(**changes: Any) -> None:
        cluster = TimedCluster(world, *[lambda: times.append(time.perf_counter())] * 2)
        job.run(cluster, folder, overwrite=True, ranks_per_run=world.size, **changes)

    warm_up(job, run)
    run()
    if world.rank == 0:
        print(times[-1] - times[-2])


def measured(name: str, scale: float, ranks: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("mpirun"), "-n", str(ranks), sys.executable, __file__]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return float(subprocess.check_output([*command, "--real", json.dumps([name, scale, folder])], env=one_thread))


def _row(*cells: Any) -> None:
    print("| " + " | ".join(cell if isinstance(cell, str) else f"{cell:.0f}" for cell in cells) + " |", flush=True)


def _header(*titles: str) -> None:
    _row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def account(options: argparse.Namespace) -> None:
    """Scoring is the kernels' time on one rank, and what they take beyond that is repeated work."""
    others = PYTHON, SENDING, NEIGHBOUR, LEADER, TAIL
    _header("% of all ranks' time", "Ranks", "Seconds", "Efficiency", "Scoring", "Repeated", *others, "Replayed alone")
    for name in options.jobs:
        job = JOBS[name].scaled(options.scale)
        warm_up(job, lambda **changes: model(job, 2, ranks_per_run=2, **changes))  # noqa: B023
        one = model(job, 1)
        for ranks in (1, *options.ranks):
            many = one if ranks == 1 else model(job, ranks, ranks == 16, ranks_per_run=options.ranks_per_run)
            scoring = min(one.spent[KERNELS], many.spent[KERNELS])
            parts = one.seconds, scoring, many.spent[KERNELS] - scoring, *(many.spent[other] for other in others)
            shares = [100 * part / (ranks * many.seconds) for part in parts]
            _row(job.title, ranks, f"{many.seconds:.2f}", *shares, 100 * many.alone if many.alone > 0 else "")


def check(options: argparse.Namespace) -> None:
    _header("Speed-up on two ranks that share every run", "Measured", "Model")
    for name in options.jobs:
        job = JOBS[name].scaled(options.scale)
        warm_up(job, lambda **changes: model(job, 2, ranks_per_run=2, **changes))  # noqa: B023
        real = measured(name, options.scale, 1) / measured(name, options.scale, 2)
        modelled = model(job, 1).seconds / model(job, 2, ranks_per_run=2).seconds
        _row(job.title, f"{real:.2f}", f"{modelled:.2f}")


def measure(options: argparse.Namespace) -> None:
    _header("Two real ranks that share every run", "Seconds on one", "Seconds on two", "Speed-up")
    for name in options.jobs:
        one, two = (measured(name, options.scale, ranks) for ranks in (1, 2))
        _row(JOBS[name].scaled(options.scale).title, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--scale", type=float, default=1, help="shortens the jobs to this share of their length")
    parser.add_argument("--ranks", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--ranks-per-run", type=int)
    parser.add_argument("--check", action="store_true", help="set the model against two real ranks")
    parser.add_argument("--measure", action="store_true", help="time two real ranks, and leave out the model")
    parser.add_argument("--real", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with patch.object(calling, "joined", lambda cluster, **_: nullcontext(cluster)):
        if options.real:
            time_real_ranks(*json.loads(options.real))
        elif options.measure:
            measure(options)
        else:
            (check if options.check else account)(options)


if __name__ == "__main__":
    main()
