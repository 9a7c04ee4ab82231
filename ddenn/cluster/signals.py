"""SIGUSR1, SIGTERM and Ctrl-C ask a job to save and stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from ddenn.errors import Paused

_ECHO_SECONDS = 1.0  # a launcher may pass on a Ctrl-C that the terminal has already delivered
_NUMBERS = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM", "SIGINT") if hasattr(signal, name)]


def _on_main_thread() -> bool:
    """No other thread may set a handler."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handlers_restored() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _NUMBERS if _on_main_thread()}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None:  # Python cannot set again a handler that C code has set
                signal.signal(number, handler)


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt


class Signals:
    def __init__(self, at_second_interrupt: Callable[[], NoReturn] = _interrupt) -> None:
        self.received = False
        self._at_second_interrupt = at_second_interrupt
        self._first = 0.0
        self._interruptible = False

    def listen(self) -> None:
        for number in _NUMBERS if _on_main_thread() else ():
            signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received, self._first = True, time.monotonic()
            if self._interruptible:
                raise Paused
        elif number == signal.SIGINT and time.monotonic() > self._first + _ECHO_SECONDS:
            self._at_second_interrupt()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that has nothing to save, such as a download: a signal raises Paused at once."""
        before, self._interruptible = self._interruptible, True
        try:
            if self.received:
                raise Paused
            yield
        finally:
            self._interruptible = before
