"""The one writer of a result file.

Each save replaces the file whole, so a kill or a full disk leaves the one before, and a reader never blocks it.
"""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ddenn.engine.store.lock import Lock, held_elsewhere, lock_path
from ddenn.engine.store.results import Results, serialise
from ddenn.errors import InputError, SaveError


def tidy(path: Path) -> None:
    """Removes what a killed job left beside `path`, unless a living one may hold it or the folder is read-only."""
    with suppress(InputError, OSError):
        if lock_path(path).exists() and not held_elsewhere(path):
            Writer(path, wait=False).close()


class Writer:
    """Holds the right to write `path` until it is closed."""

    def __init__(self, path: Path, wait: bool = True) -> None:
        self.name = path
        self.path = Path(os.path.realpath(path))
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
            if self.path.exists() and not os.access(self.path, os.W_OK):  # replacing it would not ask
                raise InputError(f"cannot write {path}: it is read-only")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.lock = Lock(path, wait)
        except OSError as error:
            cause = f"{error.filename} is not a folder" if error.errno == errno.EEXIST else error.strerror
            raise InputError(f"cannot write {path}: {cause}") from None
        # A draft has its job's name, so two jobs never write into the same one, whatever becomes of the lock.
        self.draft = self.path.with_name(f".ddenn-{self.lock.holder}.tmp")
        with suppress(OSError):
            self.path.with_name(f".ddenn-{self.lock.predecessor}.tmp").unlink()

    def save(self, results: Results) -> None:
        try:
            with self.draft.open("wb") as draft:
                with suppress(OSError):  # a new file has no mode to keep, and some file systems have no modes
                    shutil.copymode(self.path, self.draft)
                draft.write(serialise(results, self.path.parent))
                draft.flush()
                os.fsync(draft.fileno())
            if held := self.lock.is_held():
                self.draft.replace(self.path)
        except OSError as error:
            kept = "The last good file is kept; once" if self.path.exists() else "Once"
            raise SaveError(
                f"could not save {self.name}: {error.strerror}. {kept} that is mended, give the same command again"
            ) from None
        finally:
            with suppress(OSError):
                self.draft.unlink()
        if not held:
            raise SaveError(f"another job has taken over {self.name}, or its lock file was removed, so this job stops")

    def close(self) -> None:
        self.lock.release()
