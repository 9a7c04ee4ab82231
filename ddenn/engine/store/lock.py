"""The right to write a result file, which one job holds at a time.

`flock` settles it at once, and the kernel takes it from a killed job. But some file systems have none, and on others it
holds only within a node. So the holder also writes its name and the time into the lock file, again and again. A job
that finds another host's name there watches whether the time moves on.
"""

import os
import platform
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

from ddenn.errors import InputError

BEAT_SECONDS = 2.0
_PATIENCE_SECONDS = 3  # for a killed predecessor to be cleared away
_HOLDER = re.compile(r"([\w-]+)-[0-9a-f]{8}(?= )")


def _host() -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", platform.node())[:40] or "host"


def _flock(descriptor: int) -> str | None:
    """Gives the reason if there is no such lock to be had here, and raises BlockingIOError if it is taken."""
    try:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except (ImportError, OSError) as error:
        return getattr(error, "strerror", None) or "this system has no flock"
    return None


def lock_path(path: Path) -> Path:
    path = Path(os.path.realpath(path))
    return path.parent / f".{path.name}.lock"


def _contents(lock: Path) -> str | None:
    try:
        with lock.open(errors="replace") as file:
            return file.read(200)
    except FileNotFoundError:
        return None


def held_elsewhere(path: Path) -> bool:
    """Says whether the lock file names another host. Only watching it would tell whether that job is alive."""
    holder = _HOLDER.match(_contents(lock_path(path)) or "")
    return holder is not None and holder[1] != _host()


def seconds_since_beat(path: Path) -> float | None:
    """Says how long ago a job that writes `path` last showed that it is alive, if any has left its lock file."""
    with suppress(OSError):
        return time.time() - lock_path(path).stat().st_mtime
    return None


class Lock:
    """Takes the lock on the result file at `path`, or raises an InputError if another job holds it."""

    def __init__(self, path: Path, wait: bool = True) -> None:
        self.holder = f"{_host()}-{os.urandom(4).hex()}"
        self.why_no_flock: str | None = None
        self._path = lock_path(path)
        self._refusal = InputError(f"another job is writing {path}; wait for it, or write elsewhere")

        self._descriptor = self._acquire(_PATIENCE_SECONDS if wait else 0)
        try:
            found = _HOLDER.match(_contents(self._path) or "")
            if found and (self.why_no_flock or found[1] != _host()):
                self._require_silence()
        except BaseException:
            os.close(self._descriptor)
            raise
        self.predecessor = found[0] if found else None
        self._sign()

        self._released = threading.Event()
        self._beating = threading.Thread(target=self._beat, name="ddenn lock", daemon=True)
        self._beating.start()

    def _acquire(self, patience: float) -> int:
        deadline = time.monotonic() + patience
        while True:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            with suppress(BlockingIOError, FileNotFoundError):
                self.why_no_flock = _flock(descriptor)
                # The last holder may have removed this lock file since it was opened.
                if os.path.samestat(os.fstat(descriptor), self._path.stat()):
                    return descriptor
            os.close(descriptor)
            if time.monotonic() > deadline:
                raise self._refusal
            time.sleep(0.05)

    def _require_silence(self) -> None:
        before = _contents(self._path)
        deadline = time.monotonic() + 2.5 * BEAT_SECONDS
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 10)
            if _contents(self._path) != before:
                raise self._refusal

    def _sign(self) -> None:
        # Other hosts see the text once the file is closed. On a full disk, the next save gives the message.
        with suppress(OSError), self._path.open("r+") as file:
            file.write(f"{self.holder} {time.time():.3f}".ljust(79) + "\n")

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS) and self.is_held():
            self._sign()

    def is_held(self) -> bool:
        """Says whether the lock is still this job's. After a long silence, another job may have taken it."""
        with suppress(OSError):
            contents = _contents(self._path)
            return contents is not None and (not contents or contents.startswith(self.holder))
        return True

    def release(self) -> None:
        self._released.set()
        self._beating.join()
        if self.is_held():
            with suppress(OSError):
                self._path.unlink()
        os.close(self._descriptor)
