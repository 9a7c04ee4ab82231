"""Progress and warnings, on standard error."""

import sys
import threading
import time
from typing import Any

from ddenn.cluster.launch import say
from ddenn.cluster.launchers import reaches_terminal

_FIGURES = "{n:.1f} of {total} runs [{elapsed}, {remaining} left]"
_BAR = "{desc}: {percentage:3.0f}%|{bar}| " + _FIGURES
_LINE = "{desc}: {percentage:.0f}%, " + _FIGURES
_FIRST_LINE_SECONDS, _MOST_SECONDS_APART = 5, 600


class _Lines:
    """Progress for a log file: a plain line at growing intervals, and one at the end."""

    def __init__(self, title: str, done: float, runs: int) -> None:
        self._figures: dict[str, Any] = {"prefix": title, "initial": done, "total": runs, "bar_format": _LINE}
        self.n, self._started, self._due = done, time.monotonic(), float(_FIRST_LINE_SECONDS)

    def update(self, gain: float) -> None:
        self.n += gain
        if (elapsed := time.monotonic() - self._started) >= self._due:
            self._due = elapsed + min(elapsed, _MOST_SECONDS_APART)
            self.close()

    def close(self) -> None:
        from tqdm import tqdm

        say(tqdm.format_meter(self.n, elapsed=time.monotonic() - self._started, **self._figures))


def _bar(title: str, done: float, runs: int) -> Any:
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed job would leak
    tqdm.monitor_interval = 0
    width = None if sys.stderr.isatty() else 79
    return tqdm(
        desc=title, total=runs, initial=done, bar_format=_BAR, mininterval=0.5, miniters=0, smoothing=0, ncols=width
    )


class Console:
    def __init__(self, quiet: bool, title: str = "training") -> None:
        self.quiet, self.title = quiet, title
        self._progress: Any = None

    def warn(self, message: str) -> None:
        self._say(f"ddenn: warning: {message}")

    def note(self, message: str) -> None:
        self._say(f"ddenn: note: {message}")

    def _say(self, line: str) -> None:
        if hasattr(self._progress, "clear"):  # a bar
            self._progress.clear()
        say(line)

    def show(self, done: float, runs: int) -> None:
        if self.quiet:
            return
        if self._progress is None:
            self._progress = (_bar if reaches_terminal() else _Lines)(self.title, min(done, runs), runs)
        self._progress.update(min(done, runs) - self._progress.n)

    def close(self) -> None:
        if self._progress is not None:
            self._progress.close()
        self._progress = None
