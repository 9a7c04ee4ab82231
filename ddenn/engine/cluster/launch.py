"""Starts a command on whatever ranks the launcher gave it, and ends them together whatever happens."""

import atexit
import errno
import gc
import io
import os
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from ddenn.engine.cluster.failures import Failure
from ddenn.engine.cluster.joining import at_work, join
from ddenn.engine.cluster.launchers import WORK_ALONE, launched_place
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.cluster.resources import limit_own_threads
from ddenn.engine.cluster.signals import Signals
from ddenn.engine.cluster.watchdog import Watchdog
from ddenn.errors import InputError, ObjectiveError, Paused, SaveError

PAUSED = 75
_OBJECTS_A_COLLECTION = 100_000
FLUSH_SECONDS = 0.2  # an abort can overtake the message that explains it
_REFUSAL_SECONDS = 2  # likewise, some launchers end the job at the first exit
_PATIENCE_SECONDS = 5  # after a failure, for ranks that are in the middle of long work


def say(message: str) -> None:
    """Prints to standard error. A log on a full disk must not stop a job, nor change its exit code."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


def verdict(error: BaseException) -> tuple[int, str] | None:
    """Gives the exit code and the message for an exception, or None if it is a fault of ddenn's own."""
    if isinstance(error, Paused):
        return PAUSED, f"ddenn: {str(error) or 'paused; give the same command again to continue'}"
    if isinstance(error, BrokenPipeError):  # as under `| head`
        return 1, ""
    if isinstance(error, InputError | ObjectiveError | SaveError):
        code = 2 if isinstance(error, InputError) else 1
        return code, f"ddenn: error: {getattr(error, 'with_flags', '') or error}"

    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        detail = f" ({error})" if str(error) else ""
        return 1, f"ddenn: error: out of memory{detail}; ask for more, or make the job smaller. What was saved is kept"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return 1, f"ddenn: error: cannot write {error.filename or 'the output'}: {error.strerror}"
    return None


def _stop_at_once() -> NoReturn:
    os._exit(128 + signal.SIGINT)


def launch(prepare: Callable[[], Callable[[Cluster], None]], arguments: Sequence[str] = ()) -> int:
    """Runs on every rank the command that `prepare` parses from `arguments`, and gives the exit code."""
    signals = Signals(_stop_at_once)
    signals.listen()
    limit_own_threads()
    _collect_garbage_rarely()

    place = launched_place()
    try:
        cluster = join(signals, place)
    except InputError:
        if not place or not place.rank:
            raise
        time.sleep(_REFUSAL_SECONDS)
        return 2

    _set_up_stdout(cluster.rank)
    watchdog = Watchdog(cluster, partial(_give_up, cluster)) if cluster.size > 1 else None

    error = None
    try:
        with at_work(cluster):
            _require_one_command(cluster, arguments)
            _run(cluster, prepare)
    except BaseException as raised:  # SystemExit too, which would leave the other ranks waiting
        error = raised

    code = _end(cluster, error)
    if watchdog:
        watchdog.dismiss()
    return code


def _collect_garbage_rarely() -> None:
    """Saves much of the cost of a rank's start and end, since imports make many objects that last."""
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    # HDF5 needs the collection at exit, since it crashes if its objects outlive the interpreter.
    atexit.register(lambda: None if "h5py" in sys.modules else gc.freeze())


def _set_up_stdout(rank: int) -> None:
    """Lets only rank 0 print."""
    if rank:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name must not cost the summary


def _give_up(cluster: Cluster, lost: str) -> None:
    """Aborts the job, since the rank `lost` no longer answers."""
    cause = f"{lost} has died or cannot be reached from {socket.gethostname()}"
    say(f"ddenn: error: {cause}; give the same command again to continue")

    # An abort waits for the launcher's answer, and it may be this host that is cut off.
    threading.Timer(_PATIENCE_SECONDS, os._exit, [1]).start()
    time.sleep(FLUSH_SECONDS)
    cluster.abort(1)


def _require_one_command(cluster: Cluster, arguments: Sequence[str]) -> None:
    commands = cluster.all_gather(shlex.join(arguments))
    for rank, command in enumerate(commands):
        if command != commands[0]:
            raise InputError(
                f"the ranks form one job, but their arguments differ: rank 0 has `{commands[0]}`, and rank {rank} has "
                f"`{command}`. Give all the same arguments, or {WORK_ALONE}"
            )


def _run(cluster: Cluster, prepare: Callable[[], Callable[[Cluster], None]]) -> None:
    try:
        command = prepare()
    except SystemExit:  # --help
        return
    command(cluster)


def _end(cluster: Cluster, error: BaseException | None) -> int:
    """Ends this rank's part, and gives the exit code. Of the ranks that failed, the lowest gives the one message."""
    all_left = cluster.leave(error, _PATIENCE_SECONDS)
    if not cluster.failures:
        return 0

    failure = cluster.failures[0]
    code, message = _verdict_on(failure)
    if failure.rank == cluster.rank:
        if message:
            say(message)
    elif not all_left:
        time.sleep(_PATIENCE_SECONDS)

    if not all_left:
        time.sleep(FLUSH_SECONDS)
        cluster.abort(code)
    return code


def _verdict_on(failure: Failure) -> tuple[int, str]:
    return verdict(failure.exception()) or (1, f"ddenn: fault on rank {failure.rank}:\n{failure.traceback.rstrip()}")
