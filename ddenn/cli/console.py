"""Progress and warnings, on standard error."""

import sys
import threading
import time
from typing import Any

from ddenn.engine.cluster.launch import say
from ddenn.engine.cluster.launchers import reaches_terminal
from ddenn.kernels.clock import before_compiling
from ddenn.subjects import module_of

_FIGURES = "{n:.1f} of {total} runs [{elapsed}, {remaining} left]{postfix}"
_BAR = "{desc}: {percentage:3.0f}%|{bar}| " + _FIGURES
_LINE = "{desc}: {percentage:.0f}%, " + _FIGURES
_SEARCH_LINE = "{desc}: {percentage:.0f}% [{elapsed}, {remaining} left]{postfix}"  # the best point needs the room
_SILENT_SECONDS = 3
_PREPARING, _COMPILING = "preparing the search", "compiling the kernels for this CPU; later starts will find them ready"
_FIRST_LINE_SECONDS, _MOST_SECONDS_APART = 2, 600


class _Lines:
    """Progress for a log file: a plain line at growing intervals, and one at the end."""

    def __init__(self, title: str, done: float, runs: int, layout: str) -> None:
        self._figures: dict[str, Any] = {"prefix": title, "initial": done, "total": runs, "bar_format": layout}
        self.n, self._started, self._due = done, time.monotonic(), float(_FIRST_LINE_SECONDS)

    def set_postfix_str(self, text: str, refresh: bool) -> None:
        self._figures["postfix"] = text

    def update(self, gain: float) -> None:
        self.n += gain
        if (elapsed := time.monotonic() - self._started) >= self._due:
            self._due = elapsed + min(elapsed, _MOST_SECONDS_APART)
            self.close()

    def close(self) -> None:
        from tqdm import tqdm

        say(tqdm.format_meter(self.n, elapsed=time.monotonic() - self._started, **self._figures))


def _bar(title: str, done: float, runs: int, layout: str) -> Any:
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed job would leak
    tqdm.monitor_interval = 0
    width = None if sys.stderr.isatty() else 79 if layout == _BAR else 119
    return tqdm(
        desc=title, total=runs, initial=done, bar_format=layout, mininterval=0.5, miniters=0, smoothing=0, ncols=width
    )


class Console:
    def __init__(self, quiet: bool, title: str = "training") -> None:
        self.quiet, self.title = quiet, title
        self._progress: Any = None
        self._status: dict[str, Any] = {}
        self._reminder: threading.Timer | None = None
        self._activity, self._has_reminded = _PREPARING, False

    def warn(self, message: str) -> None:
        self._say("warning", message)

    def note(self, message: str) -> None:
        self._say("note", message)

    def _say(self, kind: str, message: str) -> None:
        if hasattr(self._progress, "clear"):  # a bar
            self._progress.clear()
        say(f"ddenn: {kind}: {message}")

    def expect_progress(self) -> None:
        """Says what the job is doing, if reading the data, preparing the search or compiling takes long."""
        if not self.quiet:
            self._activity, self._has_reminded = _PREPARING, False
            self._reminder = threading.Timer(_SILENT_SECONDS, self._remind)
            self._reminder.daemon = True
            self._reminder.start()
            before_compiling.set(self._note_compiling)

    def _remind(self) -> None:
        self._has_reminded = True
        say(f"{self.title}: {self._activity}")

    def _note_compiling(self) -> None:
        is_news, self._activity = self._activity != _COMPILING, _COMPILING
        if is_news and self._has_reminded and self._reminder:
            self._remind()

    def describe(self, status: dict[str, Any]) -> None:
        self._status = status

    def show(self, done: float, runs: int) -> None:
        if self.quiet:
            return
        if self._progress is None:
            self.close()
            kind, layout = (_bar, _BAR) if reaches_terminal() else (_Lines, _LINE)
            self._progress = kind(
                self.title, min(done, runs), runs, _SEARCH_LINE if self._status and runs == 1 else layout
            )
        if self._status:
            line = module_of("functions", "status").status_line(self._status)
            self._progress.set_postfix_str(line, refresh=False)
        self._progress.update(min(done, runs) - self._progress.n)

    def close(self) -> None:
        if self._reminder:
            self._reminder.cancel()
        if self._progress is not None:
            self._progress.close()
        self._progress = self._reminder = None
