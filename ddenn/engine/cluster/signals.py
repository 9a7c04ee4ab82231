"""SIGUSR1, SIGTERM and Ctrl-C ask a job to save and stop."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NoReturn

from ddenn.errors import Paused

with suppress(ImportError):  # Windows has none, and gets its own message later
    import resource

_ECHO_SECONDS = 1.0  # a launcher may pass on a Ctrl-C that the terminal has already delivered
_SETTLING_SECONDS = 0.2  # for a child that has got the same signal to die of it
_CLEANING_SECONDS = 2
PAUSING = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM", "SIGINT") if hasattr(signal, name)]


def _on_main_thread() -> bool:
    """Says whether this thread may set a signal's handler."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handlers_restored() -> Iterator[None]:
    """After the block, the pausing signals have the handlers that they had before it."""
    before = {number: signal.getsignal(number) for number in PAUSING if _on_main_thread()}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None:  # Python cannot set again a handler that C code has set
                signal.signal(number, handler)


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt


class _Harmed(BaseException):
    """Leaves a call that could wait for ever for a child that the signal has killed."""


def _is_ours(number: int) -> bool:
    return isinstance(getattr(signal.getsignal(number), "__self__", None), Signals)


class _Forks(threading.local):
    """Hooks by which a forked child, such as a pool's worker, ignores a request to pause but can be terminated."""

    mask: Any = None

    def before(self) -> None:
        # A SIGTERM that came before the child had changed its handlers would be lost.
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, PAUSING) if _is_ours(signal.SIGTERM) else None

    def after(self) -> None:
        if self.mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def in_child(self) -> None:
        for number in filter(_is_ours, PAUSING):
            signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)
        self.after()


if hasattr(os, "register_at_fork"):
    _forks = _Forks()
    os.register_at_fork(before=_forks.before, after_in_parent=_forks.after, after_in_child=_forks.in_child)


def _children_ended() -> Any:
    """Gives something that changes whenever this process has waited for a child."""
    return resource.getrusage(resource.RUSAGE_CHILDREN)


def _living_children() -> dict[int, bool]:
    """Says of each descendant, by its process id, whether it still runs."""
    import psutil

    alive = {}
    for child in psutil.Process().children(recursive=True):
        alive[child.pid] = False
        with suppress(psutil.Error):
            alive[child.pid] = child.status() != psutil.STATUS_ZOMBIE
    return alive


class Signals:
    """Notes a request to pause. A second Ctrl-C calls `at_second_interrupt`, for a user who will not wait."""

    def __init__(self, at_second_interrupt: Callable[[], NoReturn] = _interrupt) -> None:
        self.listening = False
        self.received = False
        self.number = 0  # of the first signal

        self._received_at = 0.0
        self._at_second_interrupt = at_second_interrupt
        self._interruptible = False

        # The state of a call of the user's function.
        self._in_call = False
        self._may_leave_call = False
        self._leaving_call = False
        self._children_survived = False
        self._ended: Any = None  # the children that had ended when the call began

    def listen(self) -> None:
        """Sets the handlers, if this is the main thread."""
        if _on_main_thread():
            for number in PAUSING:
                signal.signal(number, self._note)
            self.listening = True

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received = True
            self.number = number
            self._received_at = time.monotonic()

            if self._interruptible:
                raise Paused
            if self._in_call:
                self._look_at_children()
        elif self._in_call and self._leaving_call:
            raise _Harmed
        elif number == signal.SIGINT and time.monotonic() > self._received_at + _ECHO_SECONDS:
            self._at_second_interrupt()

    def _look_at_children(self) -> None:
        """Leaves the call if the signal has killed a child, even one that its pool has already cleared away."""
        children = _living_children()
        if children:
            time.sleep(_SETTLING_SECONDS)
        self._children_survived = all(map(_living_children().get, children)) and _children_ended() == self._ended

        if self._may_leave_call and not self._children_survived:
            self._leaving_call = True
            threading.Thread(target=self._insist, daemon=True).start()
            raise _Harmed

    def _insist(self) -> None:
        """Repeats the signal, since the call's own cleaning up may wait for a lock that a killed worker held."""
        time.sleep(_CLEANING_SECONDS)
        while self._in_call:
            signal.pthread_kill(threading.main_thread().ident or 0, self.number)
            time.sleep(_CLEANING_SECONDS)

    def unless_children_harmed(self, function: Callable[..., Any], *arguments: Any, alone: bool = True) -> Any:
        """Calls a user's `function`, and gives None if a signal during the call may have killed a process of its own.

        Launchers and terminals signal a whole process group. A call that this rank makes `alone` is then given up.
        """
        self._ended = _children_ended()
        self._may_leave_call = alone
        try:
            self._in_call = True
            answer = function(*arguments)
            self._in_call = False
        except _Harmed:
            return None
        finally:
            self._in_call = False

        is_harmed = self.received and not self._children_survived and _children_ended() != self._ended
        return None if is_harmed else answer

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Inside the block, a signal raises Paused at once, which suits work that has nothing to save."""
        before = self._interruptible
        self._interruptible = True
        try:
            if self.received:
                raise Paused
            yield
        finally:
            self._interruptible = before
