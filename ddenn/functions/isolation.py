"""Runs a function in another process, so that a hang or a crash costs one evaluation and leaves nothing behind.

A rank forks a supervisor, which forks the worker that calls the function. A fork needs no pickle of the function, and
keeps all that the user's script has set up, which a fresh interpreter would silently lose. The supervisor has a session
of its own, so a launcher's or a terminal's signal to the rank reaches neither of them. It ends all its descendants at a
time-out and when the rank is gone, even if the rank was killed.
"""

import ctypes
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, NoReturn

import psutil

from ddenn.functions.forking import (
    DeadlockWatch,
    forget_joblib_pool,
    fork,
    release_openmp_threads,
    run_old_openmp_serially,
)

_POLL_SECONDS = 0.1  # an end of file can be held back by a process that has inherited the connection
_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL, for mpirun or srun to end what they started on other hosts
_PR_SET_CHILD_SUBREAPER = 36


class Lost(NamedTuple):
    """The answer to a call that did not return."""

    status: str  # timeout, crashed or deadlock
    cause: str

    @classmethod
    def timed_out(cls, timeout: float) -> "Lost":
        return cls("timeout", f"it did not end within the time-out of {timeout:g} s")


def how_it_ended(code: int) -> str:
    """Puts a process's return code, which is negative for a signal, into words."""
    if code < 0:
        return f"was ended by a signal ({signal.strsignal(-code)})"
    return f"ended with exit code {code}"


class Isolated:
    """The rank's handle on a worker that calls `function`.

    With `end_leftovers`, each call ends the processes that it left running.
    """

    def __init__(self, function: Callable[..., Any], timeout: float | None, end_leftovers: bool) -> None:
        self._connection, supervisors_end = Pipe()
        supervisor = _Supervisor(function, supervisors_end, timeout, end_leftovers)

        _flush_output()
        release_openmp_threads()
        self._supervisor_pid = fork()
        if not self._supervisor_pid:
            self._connection.close()
            _run_and_exit(supervisor.serve)

        supervisors_end.close()

    def call(self, arguments: tuple[Any, ...], while_waiting: Callable[[], float] | None = None) -> Any:
        """Gives the function's result, or a `Lost`. `while_waiting` gives the seconds until its next call."""
        try:
            self._connection.send(arguments)
            while while_waiting and not self._connection.poll(while_waiting()):
                pass
            return self._connection.recv()
        except (EOFError, OSError):
            raise ChildProcessError("the process that watches over evaluations has been killed") from None

    def close(self) -> None:
        with suppress(OSError):
            self._connection.send(None)
        self._connection.close()

        with suppress(ChildProcessError):
            os.waitpid(self._supervisor_pid, 0)


class _Supervisor:
    """Passes calls from the rank to the worker, and replaces a worker that has crashed or hangs."""

    def __init__(
        self, function: Callable[..., Any], to_rank: Connection, timeout: float | None, end_leftovers: bool
    ) -> None:
        self._function = function
        self._timeout = timeout or math.inf
        self._end_leftovers = end_leftovers

        self._to_rank = to_rank
        self._rank_pid = os.getpid()
        self._to_worker: Connection | None = None
        self._worker_pid = 0

    def serve(self) -> None:
        os.setsid()
        # SLURM signals every process of a step. The worker and its programs go on ignoring SIGUSR1.
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if sys.platform == "linux":  # orphans then become this process's children, so that none escapes
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

        run_old_openmp_serially()
        forget_joblib_pool()

        try:
            while True:
                if not self._wait([self._to_rank], _POLL_SECONDS):
                    continue
                arguments = self._to_rank.recv()
                if arguments is None:
                    return
                self._to_rank.send(self._call(arguments))
        finally:
            _end_descendants()

    def _wait(self, connections: list[Connection], seconds: float) -> list[Any]:
        """Gives the connections that have something to read, and raises EOFError if the rank is gone."""
        ready = wait(connections, max(seconds, 0))
        if os.getppid() != self._rank_pid:
            raise EOFError
        return ready

    def _call(self, arguments: tuple[Any, ...]) -> Any:
        if self._to_worker is None:
            self._to_worker = self._start_worker()

        with suppress(OSError):  # a worker that has died since its last call is found out below
            self._to_worker.send(arguments)
        answer = self._await_answer(self._to_worker)

        if isinstance(answer, Lost):
            self._to_worker = None
            _end_descendants()
        elif self._end_leftovers:
            _end_descendants(sparing=self._worker_pid)
        return answer

    def _await_answer(self, worker: Connection) -> Any:
        deadline = time.monotonic() + self._timeout
        watch = DeadlockWatch(self._worker_pid)

        while True:
            ready = self._wait([worker, self._to_rank], min(_POLL_SECONDS, deadline - time.monotonic()))
            if self._to_rank in ready:  # the rank says nothing during a call, unless it is leaving
                raise EOFError
            if ready:
                with suppress(EOFError, OSError):
                    return worker.recv()

            ended, status = os.waitpid(self._worker_pid, os.WNOHANG)
            if ended:
                return Lost("crashed", f"its process {how_it_ended(os.waitstatus_to_exitcode(status))}")
            if watch.is_deadlocked():
                return Lost("deadlock", "it waits for a thread that a child process does not have")
            if time.monotonic() >= deadline:
                return Lost.timed_out(self._timeout)

    def _start_worker(self) -> Connection:
        to_worker, workers_end = Pipe()

        self._worker_pid = fork()
        if not self._worker_pid:
            to_worker.close()
            self._to_rank.close()
            _run_and_exit(lambda: _work(self._function, workers_end))

        workers_end.close()
        return to_worker


def _work(function: Callable[..., Any], connection: Connection) -> None:
    """The worker's loop, which ends when the supervisor ends it."""
    # MPI's libraries catch some of these, and would print their own account of a crash.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        signal.signal(number, signal.SIG_DFL)
    if "faulthandler" in sys.modules:
        sys.modules["faulthandler"].disable()

    while True:
        answer = function(*connection.recv())
        _flush_output()
        connection.send(answer)


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _run_and_exit(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into its parent's code, nor run its exit handlers, such as MPI's."""
    code = 1
    try:
        work()
        code = 0
    finally:
        os._exit(code)


def _end_descendants(sparing: int = 0) -> None:
    """Signals this process's descendants until none is left, since one may start another while it is being ended."""
    ending = signal.SIGTERM
    while True:
        processes = [process for process in psutil.Process().children(recursive=True) if process.pid != sparing]
        if not processes:
            return

        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(ending)

        _, alive = psutil.wait_procs(processes, _GRACE_SECONDS)
        if ending == signal.SIGKILL and alive == processes:  # nothing more can be done about these
            return
        ending = signal.SIGKILL
