"""Measure what a round costs a team of ranks, and model from that the efficiency on more cores than are at hand.

Each rank counts its own processor time outside MPI, which crowding on few cores hardly changes. With a core for each
rank, a round would take the slowest host's time, plus the leader's, plus that of the messages on an assumed network.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddenn.cluster.launch import launch
from ddenn.cluster.world import World
from ddenn.config import Request
from ddenn.experiment.leaders import Leader
from ddenn.experiment.record import Record
from ddenn.experiment.setup import Setup
from ddenn.search.loop import Course, Crew, Team, serve
from ddenn.store.writer import Writer

LATENCY, BANDWIDTH = 20e-6, 1e9  # assumed: seconds a message and bytes a second, as of 10-gigabit Ethernet
CHECKPOINT_SECONDS = 60


class Work(NamedTuple):
    method: str
    problem: str
    settings: dict[str, Any]
    runs: int  # of one team
    team: int


WORKS = {
    "DDE, MONK-3, 1000 runs": Work("dde", "monk3", {"strategy": "dde2"}, 1000, 16),
    "CPSO, paper, 5 runs": Work("cpso", "mnist", {"iterations": 20}, 5, 5),
    "CPSO, `--subswarms 4 --update parallel`, 1 run": Work(
        "cpso", "mnist", {"iterations": 100, "subswarms": 4, "update": "parallel"}, 1, 4
    ),
    "CPSO, tuned, 1 run": Work("cpso", "mnist", {"preset": "tuned", "iterations": 1000}, 1, 16),
}


class Metered(Team):
    """Books this rank's processor time as a host's, between an order and its reply, or else as the leader's."""

    def __init__(self, team: Team) -> None:
        self.team, self.rank, self.size = team, team.rank, team.size
        self.reset()

    def reset(self) -> None:
        self.hosting: list[float] = []
        self.leading = self._unbooked = 0.0
        self.messages = self.bytes = self.ring_messages = self.ring_bytes = 0
        self._since = time.thread_time()

    def _off_the_clock(self, call: Callable[..., Any], *arguments: Any) -> Any:
        self._unbooked += time.thread_time() - self._since
        result = call(*arguments)
        self._since = time.thread_time()
        return result

    def _count(self, messages: Sequence[Any]) -> None:
        """Pickles them again, which stands for the leader's time in packing or unpacking."""
        self.messages += len(messages)
        self.bytes += sum(len(pickle.dumps(message, 5)) for message in messages)

    def scatter(self, orders: Sequence[Any]) -> Any:
        self._count(orders[1:])
        order = self._off_the_clock(self.team.scatter, orders)
        self.leading, self._unbooked = self.leading + self._unbooked, 0.0
        return order

    def gather(self, reply: Any) -> list[Any]:
        replies = self._off_the_clock(self.team.gather, reply)
        self.hosting.append(self._unbooked)
        self._unbooked = 0.0
        self._count(replies[1:])
        return replies

    def exchange(self, outgoing: np.ndarray, incoming: np.ndarray) -> None:
        self.ring_messages += len(outgoing) > 0
        self.ring_bytes += outgoing.nbytes
        self._off_the_clock(self.team.exchange, outgoing, incoming)

    def take_least(self, values: np.ndarray) -> None:
        self.ring_messages += (self.size - 1).bit_length()
        self._off_the_clock(self.team.take_least, values)


def saving_seconds(setup: Setup, leader: Leader, checkpoint: Any) -> float:
    """Of a file with the team's whole trace and a checkpoint of all its runs."""
    report = leader.news(with_report=True).report
    assert report
    with tempfile.TemporaryDirectory() as folder, closing(Writer(Path(folder, "a.h5"))) as writer:
        record = Record(setup.empty_results(leader.trainer, 1), writer)
        record.add(report._replace(runs={}, checkpoint=checkpoint))
        started = time.perf_counter()
        record.save()
        return time.perf_counter() - started


def meter(world: World, work: Work) -> None:
    setup = Setup.load(Request.parse(work.method, work.problem, work.settings))
    trainer, runs = setup.trainer(), np.arange(work.runs)
    with world.teams(world.size, 1) as plain:
        assert plain
        team = Metered(plain)
        host = trainer.host(team)
        crew, figures = Crew(team, host), {}
        for warming in (True, False):
            team.reset()
            if team.rank:
                serve(team, host)
                continue
            leader = Leader(0, trainer, Course(trainer.search(host, crew), runs, {}), setup.config.settings.iterations)
            started, steps = time.perf_counter(), 0
            while not leader.done and not (warming and steps == 3):
                leader.step()
                steps += 1
            figures["wall"] = time.perf_counter() - started
            if warming:
                checkpoint = leader.course.save()
            crew.dismiss()
        hosting = plain.gather(team.hosting)
    if world.rank == 0:
        figures |= {
            name: getattr(team, name) for name in ("leading", "messages", "bytes", "ring_messages", "ring_bytes")
        }
        figures |= {"rounds": len(team.hosting), "hosting": np.max(hosting, axis=0).sum()}
        print(json.dumps(figures | {"saving": saving_seconds(setup, leader, checkpoint)}))


def measure(name: str, ranks: int) -> dict[str, float]:
    command = [Path(sys.executable).with_name("mpirun"), "-n", str(ranks), sys.executable, __file__, name]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def modelled(team: dict[str, float], network: bool = True) -> float:
    """A team's seconds. No message is taken to overlap with work or with another message."""
    messages, size = team["messages"] + team["ring_messages"], team["bytes"] + team["ring_bytes"]
    return team["hosting"] + team["leading"] + network * (messages * LATENCY + size / BANDWIDTH)


def efficiency(alone: dict[str, float], team: dict[str, float], size: int, ranks: int) -> float:
    """Each further team takes as many runs again, and all wait for rank 0, which saves for them all."""
    teams = ranks // size
    saving = teams * team["saving"] / CHECKPOINT_SECONDS
    return teams * modelled(alone) / (ranks * modelled(team) * (1 + saving))


def main() -> None:
    measured = {name: [measure(name, ranks) for ranks in (1, 2, work.team)] for name, work in WORKS.items()}
    print("| A round, measured | Team | Host, ms | Rank 0 alone, ms | Its messages | kB | Ring messages | kB |")
    print("|---|" + "---:|" * 7)
    for name, (*_, team) in measured.items():
        scales = {"hosting": 1e3, "leading": 1e3, "messages": 1, "bytes": 1e-3, "ring_messages": 1, "ring_bytes": 1e-3}
        cells = (f"{team[key] * scale / team['rounds']:.1f}" for key, scale in scales.items())
        print(f"| {name} | {WORKS[name].team} | {' | '.join(cells)} |")
    print("\n| Efficiency | 2 ranks, measured | 2, model | One team | 16 ranks | 128 | 1024 | Rank 0 alone |")
    print("|---|" + "---:|" * 7)
    for name, (alone, pair, team) in measured.items():
        size = WORKS[name].team
        shares = [alone["wall"] / (2 * pair["wall"]), modelled(alone) / (2 * modelled(pair, network=False))]
        shares += [efficiency(alone, team, size, ranks) for ranks in (size, 16, 128, 1024)]
        shares.append(team["leading"] / modelled(team))
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(launch(lambda: lambda world: meter(world, WORKS[sys.argv[1]])))
    main()
