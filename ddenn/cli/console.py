"""Progress and warnings, on standard error."""

import os
import sys
import threading
from typing import Any

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.1f} of {total} runs [{elapsed}, {remaining} left]"


class Console:
    def __init__(self, quiet: bool, title: str = "training") -> None:
        self.quiet, self.title = quiet, title
        self._bar: Any = None

    def warn(self, message: str) -> None:
        print(f"ddenn: warning: {message}", file=sys.stderr, flush=True)

    def note(self, message: str) -> None:
        print(f"ddenn: note: {message}", file=sys.stderr, flush=True)

    def show(self, done: float, runs: int) -> None:
        if self.quiet:
            return
        if self._bar is None:
            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # its own lock is a semaphore, which a killed job would leak
            tqdm.monitor_interval = 0
            # Under mpirun a terminal looks like a pipe, so only a batch job's log is spared the frequent updates.
            logged = "SLURM_JOB_ID" in os.environ and not sys.stderr.isatty()
            self._bar = tqdm(
                desc=self.title,
                total=runs,
                initial=done,
                bar_format=_BAR,
                mininterval=30 if logged else 0.5,
                miniters=0,
                smoothing=0,
                ncols=None if sys.stderr.isatty() else 79,
            )
        self._bar.update(min(done, runs) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
