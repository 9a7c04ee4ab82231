"""The cluster and its groups over MPI."""

import itertools
import math
import mmap
import os
import pickle
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from ddenn.engine.cluster.messages import BYTES_A_MESSAGE, Messenger, Tag
from ddenn.engine.cluster.ranks import Cluster, Value
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.workers import RankGroup
from ddenn.portions import portion

_SPIN_SECONDS = 0.05  # before the first sleep, where every rank has a core
_SHARED_FROM_BYTES = 2**20
_CACHE_LINE = 64  # vector loads want whole ones


def _cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


class _Handle(NamedTuple):
    """The way to memory that the ranks of a node share. Where they cannot, each has memory of its own.

    It is a file with no name, which the others open through its owner's entry in /proc. So it needs no room in
    /dev/shm, and a killed job leaves nothing behind.
    """

    path: str
    identity: tuple[int, int, int]


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, status.st_ctime_ns


def _allocate(size: int, stack: ExitStack) -> tuple[mmap.mmap, _Handle | None]:
    """Gives new memory, which lasts as long as it is in use, and a handle that serves until `stack` closes."""
    with suppress(AttributeError, OSError):
        descriptor = os.memfd_create("ddenn-data")
        stack.callback(os.close, descriptor)
        os.ftruncate(descriptor, size)

        handle = _Handle(f"/proc/{os.getpid()}/fd/{descriptor}", _identity(os.fstat(descriptor)))
        return mmap.mmap(descriptor, size), handle
    return mmap.mmap(-1, size), None


def _attach(handle: _Handle | None) -> mmap.mmap | None:
    """Maps another rank's memory for reading, if that is possible."""
    with suppress(OSError):
        # In another container, the path may name another process's file.
        if handle and _identity(os.stat(handle.path)) == handle.identity:
            with open(handle.path, "rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return None


class _Trade(NamedTuple):
    """One step of `share_rows`, as one rank sees it."""

    sent: slice
    targets: range
    received: slice
    source: int


def _doubling_spans(ranks: int) -> list[int]:
    """Gives 1, 2, 4 and so on: the distances at which recursive doubling reaches all the ranks."""
    return [2**step for step in range((ranks - 1).bit_length())]


@lru_cache
def _trades(rows: int, rank: int, ranks: int) -> list[_Trade]:
    """Gives the steps of an all-gather by recursive doubling.

    At each step, two neighbouring spans of ranks trade all that they have. The upper one may be shorter.
    """
    steps = []
    for span in _doubling_spans(ranks):
        low = rank - rank % (2 * span)
        middle = low + span
        high = min(low + 2 * span, ranks)
        if middle >= high:
            continue

        start, cut, stop = (portion(rows, edge, ranks).start for edge in (low, middle, high))
        lower, upper = slice(start, cut), slice(cut, stop)
        if rank < middle:
            source = middle + (rank - low) % (high - middle)
            steps.append(_Trade(lower, range(rank + span, high, span), upper, source))
        else:
            steps.append(_Trade(upper, range(rank - span, middle, high - middle), lower, rank - span))
    return steps


@lru_cache
def _relays(rank: int, ranks: int) -> tuple[list[tuple[int, np.ndarray]], np.ndarray]:
    """Gives the steps of Bruck's all-to-all, and where the row from each rank lies after them.

    A row travels round the ring by each power of two in its distance, so 16 ranks send 4 messages each, not 15.
    """
    distances = np.arange(ranks)
    steps = [(span, (rank + distances[distances & span > 0]) % ranks) for span in _doubling_spans(ranks)]
    return steps, (2 * rank - distances) % ranks


class MPIRankGroup(RankGroup):
    """The `size` ranks of the cluster from `first` on."""

    def __init__(self, messenger: Messenger, first: int, size: int) -> None:
        self._messenger = messenger
        self._first = first
        self.rank = messenger.rank - first
        self.size = size

    def _ahead(self, steps: int) -> int:
        """Gives the cluster's number of the rank that is `steps` further round the group's ring."""
        return self._first + (self.rank + steps) % self.size

    def scatter(self, messages: Sequence[Any]) -> Any:
        if self.rank:
            return self._messenger.receive(self._first, Tag.COMMAND)

        mark = self._messenger.mark()
        # A message for several ranks is pickled once.
        for _, same in itertools.groupby(range(1, self.size), lambda rank: id(messages[rank])):
            ranks = list(same)
            self._messenger.send(messages[ranks[0]], [self._first + rank for rank in ranks], Tag.COMMAND)
        self._messenger.flush(mark)
        return messages[0]

    def gather(self, reply: Any) -> list[Any]:
        if self.rank == 0:
            return [reply, *(self._messenger.receive(self._first + rank, Tag.REPLY) for rank in range(1, self.size))]

        mark = self._messenger.mark()
        self._messenger.send(reply, [self._first], Tag.REPLY)
        self._messenger.flush(mark)
        return []

    def all_to_all(self, messages: Sequence[Any]) -> list[Any]:
        mark = self._messenger.mark()
        for step in range(1, self.size):
            self._messenger.send(messages[(self.rank + step) % self.size], [self._ahead(step)], Tag.AMONG_ALL)

        heard = list(messages)
        for step in range(1, self.size):
            heard[self.rank - step] = self._messenger.receive(self._ahead(-step), Tag.AMONG_ALL)
        self._messenger.flush(mark)
        return heard

    def send(self, message: Any, rank: int) -> None:
        self._messenger.send(message, [self._first + rank], Tag.WITHIN_GROUP)

    def receive(self, wait: bool) -> list[Any]:
        self._messenger.forget_sent()
        first = [self._messenger.receive(MPI.ANY_SOURCE, Tag.WITHIN_GROUP)] if wait else []
        return first + self._messenger.arrived(Tag.WITHIN_GROUP)

    def send_to_next(self, rows: np.ndarray) -> None:
        self._messenger.forget_sent()
        self._messenger.send_buffer(rows, self._ahead(1), Tag.RING)

    def receive_from_previous(self, room: np.ndarray, wait: bool) -> int:
        row_bytes = room.strides[0]
        rows = self._messenger.receive_buffer(room, self._ahead(-1), Tag.RING) // row_bytes if wait else 0
        while rows < len(room) and self._messenger.has_arrived(Tag.RING):
            rows += self._messenger.receive_buffer(room[rows:], self._ahead(-1), Tag.RING) // row_bytes
        return rows

    def share_rows(self, rows: np.ndarray) -> None:
        for trade in _trades(len(rows), self.rank, self.size):
            targets = [self._first + rank for rank in trade.targets]
            self._messenger.trade(rows[trade.sent], targets, rows[trade.received], self._first + trade.source)

    def transpose_rows(self, rows: np.ndarray) -> None:
        steps, origins = _relays(self.rank, self.size)
        for span, relayed in steps:
            leaving = rows.take(relayed, axis=0)
            coming = np.empty_like(leaving)
            self._messenger.trade(leaving, [self._ahead(span)], coming, self._ahead(-span))
            rows[relayed] = coming

        if self.size > 2:  # or each row is in its place
            rows[:] = rows.take(origins, axis=0)

    def deal_rows(self, parts: Sequence[np.ndarray], room: np.ndarray) -> int:
        mark = self._messenger.mark()
        for step in range(1, self.size):
            self._messenger.send_buffer(parts[(self.rank + step) % self.size], self._ahead(step), Tag.AMONG_ALL)

        rows = super().deal_rows(parts, room)
        for step in range(1, self.size):
            rows += self._messenger.receive_buffer(room[rows:], self._ahead(-step), Tag.AMONG_ALL) // room.strides[0]
        self._messenger.flush(mark)
        return rows

    def take_least(self, values: np.ndarray) -> None:
        # MPI's own reduction could not be given up when a rank fails. Each step doubles the ranks heard from.
        heard = np.empty_like(values)
        for span in _doubling_spans(self.size):
            self._messenger.trade(values, [self._ahead(span)], heard, self._ahead(-span))
            np.minimum(values, heard, out=values)

    def pause_wanted(self) -> bool:
        self._messenger.heed_notices()
        return self._messenger.pause_wanted


class MPICluster(Cluster):
    """The ranks of an MPI communicator."""

    def __init__(self, signals: Signals, comm: MPI.Intracomm) -> None:
        super().__init__(signals)
        self._messenger = Messenger(comm, signals)
        self.rank = comm.rank
        self.size = comm.size
        self.failures = self._messenger.failures
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._everyone = MPIRankGroup(self._messenger, 0, self.size)

        nodes = self.all_gather((MPI.Get_processor_name(), _cores()))
        neighbours = [rank for rank, (name, _) in enumerate(nodes) if name == nodes[self.rank][0]]
        self.ranks_on_node = len(neighbours)
        self._first_on_node = neighbours[0]

        # A rank spins before it sleeps only where that takes no core from another.
        cores = set().union(*(nodes[rank][1] for rank in neighbours))
        self._messenger.crowding = max(1, len(neighbours) / len(cores))
        if len(neighbours) <= len(cores) and hasattr(os, "sched_yield"):
            self._messenger.spin_seconds = _SPIN_SECONDS

    def pause_wanted(self) -> bool:
        return self._everyone.pause_wanted()

    def broadcast(self, value: Value) -> Value:
        return self._everyone.scatter([value] * self.size)

    def all_gather(self, value: Value) -> list[Value]:
        return self.broadcast(self._everyone.gather(value))

    def shared(self, value: Value) -> Value:
        large: list[memoryview] = []

        def set_aside(buffer: pickle.PickleBuffer) -> bool:
            """Keeps a large buffer out of the pickle, which takes only those for which this is true."""
            if buffer.raw().nbytes < _SHARED_FROM_BYTES:
                return True
            large.append(buffer.raw())
            return False

        skeleton = b"" if self.rank else pickle.dumps(value, 5, buffer_callback=set_aside)
        skeleton, sizes = self.broadcast((skeleton, [buffer.nbytes for buffer in large]))
        if not sizes:
            return pickle.loads(skeleton)

        starts = [0, *itertools.accumulate(size + -size % _CACHE_LINE for size in sizes)]
        block, owners = self._node_memory(starts[-1])
        arrays = [block[start : start + size] for start, size in zip(starts, sizes, strict=False)]

        if self.rank == 0:
            for array in arrays:
                array[:] = large.pop(0)
        if self.rank in owners:
            self._copy_from_root(block, owners)
        self.all_gather(None)  # no rank may read before its node's copy is whole

        return pickle.loads(skeleton, buffers=[array.toreadonly() for array in arrays])

    def _node_memory(self, size: int) -> tuple[memoryview, list[int]]:
        """Gives this rank's view of its node's memory, and the ranks that have memory to fill."""
        with ExitStack() as stack:
            own, handle = _allocate(size, stack) if self.rank == self._first_on_node else (None, None)
            handles = self.all_gather(handle)
            attached = None if own else _attach(handles[self._first_on_node])
            owners = [rank for rank, owns in enumerate(self.all_gather(attached is None)) if owns]
        return memoryview(attached or own or mmap.mmap(-1, size)), owners

    def _copy_from_root(self, block: memoryview, owners: list[int]) -> None:
        """Broadcasts `block` to its `owners` along a binomial tree: each step doubles those that have it."""
        place = owners.index(self.rank)
        for have in _doubling_spans(len(owners)):
            mark = self._messenger.mark()
            for start in range(0, len(block), BYTES_A_MESSAGE):
                piece = block[start : start + BYTES_A_MESSAGE]
                if place < have and place + have < len(owners):
                    self._messenger.send_buffer(piece, owners[place + have], Tag.DATA)
                elif have <= place < 2 * have:
                    self._messenger.receive_buffer(piece, owners[place - have], Tag.DATA)
            self._messenger.flush(mark)

    def group(self, size: int, count: int) -> RankGroup | None:
        return MPIRankGroup(self._messenger, self.rank // size * size, size) if self.rank < size * count else None

    def send(self, message: Any, rank: int) -> None:
        self._messenger.send(message, [rank], Tag.BETWEEN_LEADERS)

    def receive(self, patience: float = 0) -> list[Any]:
        self._messenger.heed_notices()
        self._messenger.forget_sent()
        deadline = time.monotonic() + patience
        self._messenger.until(lambda: self._messenger.has_arrived(Tag.BETWEEN_LEADERS) or time.monotonic() >= deadline)
        return self._messenger.arrived(Tag.BETWEEN_LEADERS, most=1 if patience else math.inf)

    def leave(self, error: BaseException | None = None, patience: float = math.inf) -> bool:
        return self._messenger.close(error, patience)

    def split(self, colour: int) -> MPI.Comm:
        self.all_gather(None)  # a rank that has failed would never come to the blocking call
        return self._messenger.comm.Split(colour, self.rank)

    def abort(self, code: int) -> None:
        MPI.COMM_WORLD.Abort(code)
