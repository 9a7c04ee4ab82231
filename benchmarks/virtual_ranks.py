"""Runs ddenn's real code for any number of ranks in one process, and times it as if each rank had a core.

The ranks take turns. Each has its own clock, which goes on by the processor time that the rank uses, by an assumed cost
for each message that it sends, and by its waits for messages that would not have come yet. ddenn reads that clock too,
so it paces its rounds and saves as it would on a cluster. Only MPI's own calls are stood in for.
"""

import math
import resource
import subprocess
import sys
import time
import timeit
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

from greenlet import getcurrent, greenlet
from mpi4py import MPI
from numba.core.dispatcher import Dispatcher

from ddenn.engine.cluster import messages
from ddenn.engine.cluster.messages import Tag

# Assumed: seconds a message, with mpi4py's part in it, and bytes a second, as on 100-gigabit InfiniBand.
LATENCY, BANDWIDTH = 5e-6, 1e10
_LOOK_AGAIN = 0.01  # seconds; a wait for any sender may also end at a deadline

KERNELS, PYTHON, SENDING = "Kernels", "Packing and Python", "Sending"
NEIGHBOUR, LEADER, TAIL = "Waiting for a neighbour", "Waiting for the leader", "Tail"

processor_time = time.process_time
_READING_THE_CLOCK = min(timeit.repeat(processor_time, timer=processor_time, number=1000)) / 1000  # is not ddenn's time


class Message(NamedTuple):
    arrival: float
    source: int
    tag: int
    contents: bytes

    def Recv(self, room: Any) -> None:
        buffer = room[0] if isinstance(room, list) else room
        if self.contents:
            memoryview(buffer).cast("B")[: len(self.contents)] = self.contents


class Rank:
    """One rank's clock and accounts. It also stands in for the rank's communicator."""

    def __init__(self, machine: "Machine", rank: int, size: int) -> None:
        self.machine, self.rank, self.size = machine, rank, size
        self.now = self.wakes = 0.0
        self.since = processor_time()  # when `now` was last brought up to date
        self.spent: Counter[str] = Counter()
        self.last_waits: Counter[str] = Counter()  # those since its last kernel
        self.inbox: dict[tuple[int, int], deque[Message]] = defaultdict(deque)  # by source and tag
        self._awaited: tuple[int, int] | None = None

    def clock(self) -> float:
        return self.now + processor_time() - self.since

    def charge(self, account: str) -> None:
        """Books the processor time since the last booking."""
        before, self.since = self.since, processor_time()
        self.spend(account, max(0, self.since - before - _READING_THE_CLOCK))

    def spend(self, account: str, seconds: float) -> None:
        self.now += seconds
        self.spent[account] += seconds

    def _wait(self, until: float, tag: int | None) -> None:
        if until > self.now:
            account = LEADER if tag in (Tag.COMMAND, Tag.BETWEEN_LEADERS, None) else NEIGHBOUR
            self.last_waits[account] += until - self.now
            self.spend(account, until - self.now)

    def _give_way(self, until: float) -> None:
        """Lets the other ranks go on until their clocks reach this time, or a message comes sooner."""
        self.wakes = until
        self.machine.switch()

    def Idup(self) -> tuple["Rank", MPI.Request]:
        return self, MPI.REQUEST_NULL

    def Isend(self, buffer: list[Any], rank: int, tag: int) -> MPI.Request:
        self.charge(PYTHON)
        contents = memoryview(buffer[0]).tobytes()
        self.spend(SENDING, LATENCY + len(contents) / BANDWIDTH)
        other = self.machine.ranks[rank]
        other.inbox[self.rank, tag].append(Message(self.now, self.rank, tag, contents))
        if other._awaited in ((self.rank, tag), (MPI.ANY_SOURCE, tag)):
            other.wakes = min(other.wakes, max(other.now, self.now))
        self.since = processor_time()
        return MPI.REQUEST_NULL

    def Improbe(self, source: int, tag: int, status: MPI.Status) -> Message | None:
        """ddenn names a source only when it waits for that one."""
        self.charge(PYTHON)
        if source == MPI.ANY_SOURCE:
            message = self._first_arrived(tag)
        else:
            while not self.inbox[source, tag]:
                self._awaited = source, tag
                self._give_way(math.inf)
            self._awaited, message = None, self.inbox[source, tag][0]
            self._wait(message.arrival, tag)
        if message:
            self.inbox[message.source, tag].popleft()
            status.source, status.tag = message.source, tag
            status.Set_elements(MPI.BYTE, len(message.contents))
        self.since = processor_time()
        return message

    def Iprobe(self, tag: int) -> bool:
        self.charge(PYTHON)
        found = self._first_arrived(tag) is not None
        self.since = processor_time()
        return found

    def _first(self, tag: int) -> Message | None:
        return min((queue[0] for (_, own), queue in self.inbox.items() if queue and own == tag), default=None)

    def _first_arrived(self, tag: int) -> Message | None:
        if tag == Tag.NOTICE:  # no rank fails or pauses
            return None
        self._awaited = None
        self._give_way(self.now)
        self._awaited, first = (MPI.ANY_SOURCE, tag), self._first(tag)
        return first if first and first.arrival <= self.now else None

    def poll(self, ready: Callable[[], Any]) -> Any:
        while not (result := ready()):
            assert self._awaited
            tag = self._awaited[1]
            first = self._first(tag)
            self._give_way(min(self.now + _LOOK_AGAIN, first.arrival if first else math.inf))
            self._wait(self.wakes, tag)
            self.since = processor_time()
        return result


class _TimedKernel:
    def __init__(self, kernel: Any, machine: "Machine") -> None:
        self._kernel, self._machine = kernel, machine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kernel, name)

    def get_overload(self, signature: tuple) -> "_TimedKernel":
        return _TimedKernel(self._kernel.get_overload(signature), self._machine)

    def __call__(self, *arguments: Any) -> Any:
        rank = self._machine.running
        rank.charge(PYTHON)
        result = self._kernel(*arguments)
        rank.charge(KERNELS)
        rank.last_waits.clear()
        return result


def _childrens_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Machine:
    def __init__(self, size: int) -> None:
        self.ranks = {rank: Rank(self, rank, size) for rank in range(size)}
        self.running = self.ranks[0]
        self._tasks: dict[int, greenlet] = {}

    def run(self, work: Callable[[Rank], None]) -> None:
        """Returns when a rank calls `stop`, or all have ended."""

        def task() -> None:
            self._caller.switch()
            rank = self.running
            rank.since = processor_time()
            work(rank)
            rank.charge(PYTHON)
            rank.wakes = math.inf
            self.switch()

        self._caller, self._tasks = getcurrent(), {rank: greenlet(task) for rank in self.ranks}
        for waiting in self._tasks.values():  # each begins here, or it would inherit the depth of another's calls
            waiting.switch()
        with self._standing_in():
            self.switch()
            for unfinished in self._tasks.values():
                unfinished.throw()

    def switch(self) -> None:
        """To the rank whose clock is furthest behind, among those that can go on."""
        self.running = rank = min(self.ranks.values(), key=lambda rank: rank.wakes)
        (self._tasks[rank.rank] if rank.wakes < math.inf else self._caller).switch()

    def stop(self) -> None:
        self._caller.switch()

    @contextmanager
    def _standing_in(self) -> Iterator[None]:
        class TimedProgram(subprocess.Popen):
            """A program such as yosys counts as a kernel of the rank that runs it."""

            def __enter__(program) -> Any:
                program.before = _childrens_time()
                return program

            def __exit__(program, *failure: Any) -> None:
                super().__exit__(*failure)
                self.running.spend(KERNELS, _childrens_time() - program.before)
                self.running.last_waits.clear()

        with ExitStack() as stack:
            stack.enter_context(patch.object(subprocess, "Popen", TimedProgram))
            stack.enter_context(patch.object(messages, "poll", lambda ready, *_, **__: self.running.poll(ready)))
            for name in ("perf_counter", "monotonic", "thread_time"):
                stack.enter_context(patch.object(time, name, lambda: self.running.clock()))
            for module in [module for name, module in sys.modules.items() if name.startswith("ddenn.")]:
                for name, value in list(vars(module).items()):
                    if isinstance(value, Dispatcher) and value.signatures:
                        stack.enter_context(patch.object(module, name, _TimedKernel(value, self)))
            yield
