"""Messages between ranks, and the one place where a rank waits.

Every wait polls. A blocking call would spin and starve the working ranks, and would never learn that a rank has failed.
"""

import math
import os
import pickle
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from mpi4py import MPI

from ddenn.engine.cluster.failures import FailedElsewhere, Failure
from ddenn.engine.cluster.signals import Signals

BYTES_A_MESSAGE = 2**30  # MPI 3 counts in C integers
_MIN_SLEEP_SECONDS = 1e-4
_MAX_SLEEP_SECONDS = 5e-3
_SLEEP_SHARE = 1 / 64  # of the time waited so far


class Tag(IntEnum):
    """MPI's tags, which keep the kinds of message apart."""

    COMMAND = 0
    REPLY = 1
    RING = 2
    WITHIN_GROUP = 3
    AMONG_ALL = 4
    BETWEEN_LEADERS = 5
    DATA = 6
    NOTICE = 7  # a Failure, or None to ask for a pause
    LAST = 8  # the sender has left the job


def poll(
    ready: Callable[[], Any], between: Callable[[], Any] = lambda: None, spin_seconds: float = 0, crowding: float = 1
) -> Any:
    """Waits until `ready` gives something. The sleeps grow with the wait, so they add only a share to it.

    They also grow with the `crowding`, the ranks for each core, or the waiting ranks would use up the cores.
    """
    started = time.perf_counter()
    # A call takes in only so many messages, so ask again before sleeping.
    while not (result := ready() or ready() or ready()):
        between()
        waited = time.perf_counter() - started
        if waited < spin_seconds:
            os.sched_yield()
        else:
            time.sleep(min(max(waited * _SLEEP_SHARE, _MIN_SLEEP_SECONDS * crowding), _MAX_SLEEP_SECONDS))
    return result


def _pieces(array: np.ndarray) -> list[np.ndarray]:
    """Cuts a contiguous array into views that each fit a message."""
    if 0 < array.nbytes <= BYTES_A_MESSAGE:
        return [array]

    flat = array.reshape(-1)
    length = BYTES_A_MESSAGE // array.itemsize
    return [flat[start : start + length] for start in range(0, len(flat), length)]


class Messenger:
    """One rank's sending and receiving. It uses a duplicate of `comm`, so that no message meets one of the caller's."""

    def __init__(self, comm: MPI.Intracomm, signals: Signals) -> None:
        self.comm, duplicated = comm.Idup()
        poll(duplicated.Test)
        self.rank = self.comm.rank
        self.size = self.comm.size

        self.spin_seconds = 0.0  # before the first sleep
        self.crowding = 1.0  # ranks for each core of this node
        self.failures: list[Failure] = []
        self.pause_wanted = False

        self._signals = signals
        self._pending: list[MPI.Request] = []
        self._status = MPI.Status()

    def until(self, ready: Callable[[], Any]) -> Any:
        """Waits until `ready` gives something, and heeds the other ranks' notices meanwhile."""
        return poll(ready, self.heed_notices, self.spin_seconds, self.crowding)

    def heed_notices(self) -> None:
        """Passes a request to pause on, by way of rank 0, and raises FailedElsewhere if a rank has failed."""
        notices = self.arrived(Tag.NOTICE)
        self.failures += filter(None, notices)
        if self.failures:
            raise FailedElsewhere

        if (notices or self._signals.received) and not self.pause_wanted:
            self.pause_wanted = True
            self.send(None, [0] if self.rank else range(1, self.size), Tag.NOTICE)

    def send(self, value: Any, ranks: Iterable[int], tag: Tag) -> None:
        """Sends a pickle in pieces, without waiting. A piece that is shorter than the longest allowed is the last."""
        packed = memoryview(pickle.dumps(value, 5))
        for rank in ranks:
            for start in range(0, len(packed) + 1, BYTES_A_MESSAGE):
                self.send_buffer(packed[start : start + BYTES_A_MESSAGE], rank, tag)

    def send_buffer(self, buffer: Any, rank: int, tag: Tag) -> None:
        """Sends bytes without waiting, so `buffer` must stay as it is until `flush`."""
        self._pending.append(self.comm.Isend([buffer, MPI.BYTE], rank, tag))

    def flush(self, since: int = 0) -> None:
        """Waits until the messages have gone that were sent after `mark` gave `since`."""
        requests = self._pending[since:]
        if not MPI.Request.Testall(requests):
            self.until(lambda: MPI.Request.Testall(requests))
        self.forget_sent()

    def mark(self) -> int:
        """Gives a place in the order of sending, for `flush`."""
        return len(self._pending)

    def forget_sent(self) -> None:
        """Drops the requests that have completed."""
        self._pending = [request for request in self._pending if request and not request.Test()]

    def receive(self, source: int, tag: Tag) -> Any:
        """Waits for a message of `send`, and gives its value."""
        return self._unpack(self.until(lambda: self.comm.Improbe(source, tag, self._status)))

    def receive_buffer(self, room: Any, source: int, tag: Tag) -> int:
        """Waits for a message of `send_buffer`, puts it in `room`, and gives the number of its bytes."""
        message = self.until(lambda: self.comm.Improbe(source, tag, self._status))
        count = self._status.Get_count()
        message.Recv([room, MPI.BYTE])
        return count

    def trade(self, array: np.ndarray, ranks: list[int], room: np.ndarray, source: int) -> None:
        """Sends `array` to `ranks`, and fills `room` from `source`. Afterwards both may be changed."""
        mark = self.mark()
        for piece in _pieces(array):
            for rank in ranks:
                self.send_buffer(piece, rank, Tag.AMONG_ALL)

        for piece in _pieces(room):
            self.receive_buffer(piece, source, Tag.AMONG_ALL)
        self.flush(mark)

    def has_arrived(self, tag: Tag) -> bool:
        return self.comm.Iprobe(tag=tag)

    def arrived(self, tag: Tag, most: float = math.inf) -> list[Any]:
        """Gives the values of the messages that have come, up to the `most`, without waiting."""
        values: list[Any] = []
        # A probe takes in only so many messages, so one that finds nothing is repeated.
        while len(values) < most and (message := self._probe(tag) or self._probe(tag)):
            values.append(self._unpack(message))
        return values

    def _probe(self, tag: int) -> MPI.Message | None:
        return self.comm.Improbe(MPI.ANY_SOURCE, tag, self._status)

    def _piece(self, message: MPI.Message) -> bytearray:
        piece = bytearray(self._status.Get_count())
        message.Recv(piece)
        return piece

    def _unpack(self, message: MPI.Message) -> Any:
        """Receives the pickle whose first piece is `message`."""
        packed = piece = self._piece(message)
        while len(piece) == BYTES_A_MESSAGE:
            piece = self._piece(self.comm.Mprobe(self._status.source, self._status.tag, self._status))
            packed += piece
        return pickle.loads(packed)

    def close(self, error: BaseException | None, patience: float) -> bool:
        """Tells the other ranks of `error`, and takes in all that they have sent, so that the next job starts clean.

        Messages from one rank do not overtake each other, so none is under way once every rank's last one has come.
        """
        others = set(range(self.size)) - {self.rank}
        if error and not isinstance(error, FailedElsewhere):
            self.failures.append(Failure.of(self.rank, error))
            self.send(self.failures[-1], others, Tag.NOTICE)
        self.send(None, others, Tag.LAST)

        deadline = math.inf

        def all_gone() -> bool:
            nonlocal deadline
            while message := self._probe(MPI.ANY_TAG):
                piece = self._piece(message)
                if self._status.tag == Tag.LAST:
                    others.remove(self._status.source)
                elif self._status.tag == Tag.NOTICE:
                    self.failures += filter(None, [pickle.loads(piece)])

            if self.failures:
                deadline = min(deadline, time.monotonic() + patience)
            return not others and MPI.Request.Testall(self._pending)

        poll(lambda: all_gone() or time.monotonic() > deadline, spin_seconds=self.spin_seconds, crowding=self.crowding)
        self.failures.sort()

        complete = all_gone()
        if complete:
            self.comm.Free()
        return complete
