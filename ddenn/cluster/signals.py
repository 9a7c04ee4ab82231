"""SIGUSR1, SIGTERM and Ctrl-C ask a job to save and stop."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ddenn.errors import Paused

_ECHO_SECONDS = 1.0  # a launcher may pass on a Ctrl-C that the terminal has already delivered


class Signals:
    def __init__(self) -> None:
        self.received = False
        self._first = 0.0
        self._interruptible = False

    def listen(self) -> None:
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            self.received, self._first = True, time.monotonic()
            if self._interruptible:
                raise Paused
        elif number == signal.SIGINT and time.monotonic() > self._first + _ECHO_SECONDS:
            os._exit(128 + number)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that has nothing to save, such as a download: a signal raises Paused at once."""
        self._interruptible = True
        try:
            if self.received:
                raise Paused
            yield
        finally:
            self._interruptible = False
