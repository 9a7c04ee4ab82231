"""The one writer of a result file.

Each save replaces the file whole, so a kill or a full disk leaves the one before, and a reader never blocks it.
"""

import errno
import fcntl
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

from ddenn.errors import InputError, SaveError
from ddenn.store.results import Results, serialise

_PATIENCE_SECONDS = 3  # for a killed predecessor to be cleared away


def _beside(path: Path, suffix: str) -> Path:
    return path.parent / f".{path.name}.{suffix}"


def tidy(path: Path) -> None:
    """Removes what a killed job left beside `path`, unless a living one holds it or the folder is read-only."""
    if os.path.exists(_beside(Path(os.path.realpath(path)), "lock")):
        with suppress(InputError):
            Writer(path, patience=0).close()


class Writer:
    """Holds the right to write `path` until it is closed. The kernel takes that from a killed job."""

    def __init__(self, path: Path, patience: float = _PATIENCE_SECONDS) -> None:
        self.name = path
        self.path = Path(os.path.realpath(path))
        self._lock_path, self._draft = _beside(self.path, "lock"), _beside(self.path, "tmp")
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
            if self.path.exists() and not os.access(self.path, os.W_OK):  # replacing it would not ask
                raise InputError(f"cannot write {path}: it is read-only")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._acquire(patience)
        except OSError as error:
            cause = f"{error.filename} is not a folder" if error.errno == errno.EEXIST else error.strerror
            raise InputError(f"cannot write {path}: {cause}") from None

    def _acquire(self, patience: float) -> int:
        deadline = time.monotonic() + patience
        while True:
            lock = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed this lock file since it was opened.
                if os.path.samestat(os.fstat(lock), self._lock_path.stat()):
                    return lock
            except (BlockingIOError, FileNotFoundError):
                time.sleep(0.05)
            except OSError as error:
                os.close(lock)
                self._lock_path.unlink(missing_ok=True)
                raise InputError(
                    f"cannot lock {self.name} against other jobs ({error.strerror}); write to a file system with locks"
                ) from None
            os.close(lock)
            if time.monotonic() > deadline:
                raise InputError(f"another job is writing {self.name}; wait for it, or write elsewhere")

    def save(self, results: Results) -> None:
        try:
            with self._draft.open("wb") as draft:
                with suppress(OSError):  # a new file has no mode to keep, and some file systems have no modes
                    os.fchmod(draft.fileno(), stat.S_IMODE(self.path.stat().st_mode))
                draft.write(serialise(results))
                draft.flush()
                os.fsync(draft.fileno())
            self._draft.replace(self.path)
        except OSError as error:
            kept = "The last good file is kept; once" if self.path.exists() else "Once"
            raise SaveError(
                f"could not save {self.name}: {error.strerror}. {kept} that is mended, give the same command again"
            ) from None
        finally:
            with suppress(OSError):
                self._draft.unlink()

    def close(self) -> None:
        for leftover in (self._draft, self._lock_path):
            with suppress(OSError):
                leftover.unlink()
        os.close(self._lock)
