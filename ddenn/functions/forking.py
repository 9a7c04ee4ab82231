"""What a fork does to a function whose libraries have started threads, and the remedies.

A child has only the thread that forked it, so a call that hands work to any other waits for ever. OpenMP's threads are
released before the fork, and joblib starts a new pool after it. Any other such wait is noticed, and the function is
then called in the rank itself.
"""

import os
import platform
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

_OMP_PAUSE_SOFT = 1
_FUTEX_CALL = {"x86_64": 202, "aarch64": 98, "riscv64": 98, "ppc64le": 221}.get(platform.machine())
_FUTEX_PRIVATE = 128  # only a thread of the same process can end the wait
_FUTEX_WAIT = 0  # with a time limit, this is a spin lock's nap; Python and glibc sleep by another operation
_DEADLOCK_SECONDS = 0.25  # a thread that has just been woken may still be shown as waiting
_MENTIONS_FORK = re.compile(r"\bfork(ed|ing)?\b", re.IGNORECASE)

_inherited_pools: list[Any] = []  # one that was collected would tell the parent's workers to end


def _gnu_openmp_libraries() -> list[Any]:
    """Gives each loaded copy of libgomp. The OpenMP libraries of LLVM and Intel survive a fork by themselves."""
    return ThreadpoolController().select(prefix="libgomp").lib_controllers


def fork() -> int:
    """Calls `os.fork`, without the warnings of Python and JAX about threads, since this module deals with those."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*fork\(\)")
        return os.fork()


def release_openmp_threads() -> None:
    """Ends this thread's OpenMP pools, such as PyTorch's and scikit-learn's. Their next use starts new ones."""
    for library in _gnu_openmp_libraries():
        if hasattr(library.dynlib, "omp_pause_resource_all"):
            library.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def run_old_openmp_serially() -> None:
    """Keeps a child away from the pools of a libgomp before GCC 9, which cannot release them."""
    for library in _gnu_openmp_libraries():
        if not hasattr(library.dynlib, "omp_pause_resource_all"):
            library.set_num_threads(1)


def forget_joblib_pool() -> None:
    """Makes joblib, which serves scikit-learn's n_jobs, start a new pool. It would poll the parent's for ever."""
    loky = sys.modules.get("joblib.externals.loky.reusable_executor")
    if loky:
        _inherited_pools.append(vars(loky).get("_executor"))
        vars(loky)["_executor"] = None


def blames_fork(status: str, message: str) -> bool:
    """Says whether a failure in a child process may be the fork's doing rather than the function's."""
    if status == "crashed":  # numba's parallel loops end a child of a process that has run them on OpenMP
        return "Terminated" in message and "numba.np.ufunc.omppool" in sys.modules
    # CUDA and PyTorch's autograd refuse with an exception.
    return status == "deadlock" or (message.startswith("RuntimeError") and bool(_MENTIONS_FORK.search(message)))


class DeadlockWatch:
    """Notices that every thread of a process keeps waiting for another of them. Only Linux tells."""

    def __init__(self, pid: int) -> None:
        self._threads = Path(f"/proc/{pid}/task")
        self._waits: list[Any] | None = None
        self._since = 0.0

    def is_deadlocked(self) -> bool:
        waits = self._waits_of_all_threads()
        if waits is None or waits != self._waits:
            self._waits = waits
            self._since = time.monotonic()
        return time.monotonic() - self._since > _DEADLOCK_SECONDS

    def _waits_of_all_threads(self) -> list[Any] | None:
        with suppress(OSError, ValueError):  # the file says "running" for a thread that is in no system call
            waits = [_wait_of(thread) for thread in self._threads.iterdir()]
            return waits if all(waits) else None
        return None


def _wait_of(thread: Path) -> Any:
    """Gives something that stays the same while a thread waits for another, or None if it does not."""
    call, address, operation, _, timeout, *_ = (int(word, 0) for word in (thread / "syscall").read_text().split())
    if call != _FUTEX_CALL or not operation & _FUTEX_PRIVATE:
        return None

    if timeout:  # JAX naps on a spin lock that one of the parent's threads held at the fork
        return address if operation == _FUTEX_PRIVATE | _FUTEX_WAIT else None
    return address, re.findall(r"ctxt_switches:\s*(\d+)", (thread / "status").read_text())


def call_with_timeout(function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float) -> Any:
    """Calls `function` in a thread, and raises TimeoutError if it takes too long. The thread cannot be ended."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, name="ddenn-evaluation", daemon=True).start()
    return future.result(timeout)
