"""Runs a function in another process, so that a hang or a crash costs one evaluation and leaves nothing behind.

A rank forks a supervisor, which forks the worker that calls the function. Forking needs no pickle of the function.
The supervisor has a session of its own, so a launcher's or a terminal's signal to the rank reaches neither of them. It
ends all its descendants at a time-out and when the rank is gone, even if the rank was killed.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, NoReturn

import psutil

from ddenn.functions.program import how_it_ended

_LOOK_SECONDS = 0.1  # an end of file can be held back by a process that has inherited the connection
_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL, for mpirun or srun to end what they started on other hosts
_PR_SET_CHILD_SUBREAPER = 36


class Lost(NamedTuple):
    """The answer to a call that did not return."""

    status: str  # timeout or crashed
    cause: str


class Isolated:
    """`function`, called in the worker. With `tidy`, each call ends the processes that it left running."""

    def __init__(self, function: Callable[..., Any], timeout: float | None, tidy: bool) -> None:
        self._connection, theirs = Pipe()
        rank = os.getpid()
        _flush()
        self._supervisor = os.fork()
        if not self._supervisor:
            self._connection.close()
            _in_child(lambda: _Supervisor(function, theirs, rank, timeout, tidy).serve())
        theirs.close()

    def __call__(self, *arguments: Any) -> Any:
        try:
            self._connection.send(arguments)
            return self._connection.recv()
        except (EOFError, OSError):
            raise ChildProcessError("the process that watches over evaluations has been killed") from None

    def close(self) -> None:
        with suppress(OSError):
            self._connection.send(None)
        self._connection.close()
        with suppress(ChildProcessError):
            os.waitpid(self._supervisor, 0)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _in_child(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into its parent's code, nor run its handlers of exit, such as MPI's."""
    code = 1
    try:
        work()
        code = 0
    finally:
        os._exit(code)


class _Supervisor:
    def __init__(
        self, function: Callable[..., Any], connection: Connection, rank: int, timeout: float | None, tidy: bool
    ) -> None:
        self._function, self._to_rank, self._rank, self._timeout, self._tidy = function, connection, rank, timeout, tidy
        self._to_worker: Connection | None = None
        self._worker = 0

    def serve(self) -> None:
        os.setsid()
        # SLURM signals every process of a step. The worker and its programs go on ignoring SIGUSR1.
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if sys.platform == "linux":  # orphans then become this process's children, so that none escapes
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            while True:
                if self._wait([self._to_rank]):
                    if (arguments := self._to_rank.recv()) is None:
                        return
                    self._to_rank.send(self._call(arguments))
        finally:
            _end_descendants()

    def _wait(self, connections: list[Connection], seconds: float = _LOOK_SECONDS) -> list[Any]:
        ready = wait(connections, max(seconds, 0))
        if os.getppid() != self._rank:
            raise EOFError
        return ready

    def _call(self, arguments: tuple[Any, ...]) -> Any:
        worker = self._to_worker = self._to_worker or self._start_worker()
        deadline = time.monotonic() + (self._timeout or float("inf"))
        with suppress(OSError):  # if it has died since its last call, that shows below
            worker.send(arguments)
        while True:
            ready = self._wait([worker, self._to_rank], min(_LOOK_SECONDS, deadline - time.monotonic()))
            if self._to_rank in ready:  # the rank says nothing during a call, unless it is leaving
                raise EOFError
            if ready:
                with suppress(EOFError, OSError):
                    answer = worker.recv()
                    if self._tidy:
                        _end_descendants(sparing=self._worker)
                    return answer
            ended, status = os.waitpid(self._worker, os.WNOHANG)
            if ended:
                return self._lose(Lost("crashed", f"its process {how_it_ended(os.waitstatus_to_exitcode(status))}"))
            if time.monotonic() >= deadline:
                return self._lose(Lost("timeout", f"it did not end within the time-out of {self._timeout:g} s"))

    def _lose(self, lost: Lost) -> Lost:
        self._to_worker = None
        _end_descendants()
        return lost

    def _start_worker(self) -> Connection:
        ours, theirs = Pipe()
        self._worker = os.fork()
        if not self._worker:
            ours.close()
            self._to_rank.close()
            _in_child(lambda: self._work(theirs))
        theirs.close()
        return ours

    def _work(self, connection: Connection) -> None:
        # MPI's libraries catch some of these, and would print their own account of a crash.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
            signal.signal(number, signal.SIG_DFL)
        if handler := sys.modules.get("faulthandler"):
            handler.disable()
        while True:
            answer = self._function(*connection.recv())
            _flush()
            connection.send(answer)


def _end_descendants(sparing: int = 0) -> None:
    """Looks again until none is left, since a process may start another while it is being ended."""
    ending = signal.SIGTERM
    while processes := [process for process in psutil.Process().children(recursive=True) if process.pid != sparing]:
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(ending)
        _, alive = psutil.wait_procs(processes, _GRACE_SECONDS)
        if ending == signal.SIGKILL and alive == processes:  # nothing more can be done about these
            return
        ending = signal.SIGKILL
