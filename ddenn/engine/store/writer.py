"""The one writer of a result file.

A save replaces the file whole, or appends to its journal. So a kill or a full disk leaves the save before, and a reader
never blocks the job.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from ddenn.engine.store.journal import Entry, Journal
from ddenn.engine.store.lock import Lock, held_elsewhere, lock_path
from ddenn.engine.store.results import Results, journal_of, serialise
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
        self.size = 0  # of the file, as this job last wrote it
        self.journal: Journal | None = None

    def save(self, results: Results, with_journal: bool = False) -> None:
        """Writes the file whole. Only `with_journal` can it be appended to."""
        previous = self.journal.path if self.journal else self._journal_of_earlier_job()
        unused = None  # the journal that the published file does not name
        try:
            with self._blaming_disk():
                journal = Journal(self.path) if with_journal else None
                unused = journal.path if journal else None
                self._publish(serialise(results, self.path.parent, unused.name if unused else ""))
            self.journal, unused = journal, previous
        finally:
            for leftover in filter(None, (self.draft, unused)):
                with suppress(OSError):
                    leftover.unlink()

    def append(self, entry: Entry) -> None:
        assert self.journal
        self._require_lock()
        with self._blaming_disk():
            self.journal.append(entry)

    def _publish(self, contents: memoryview) -> None:
        with self.draft.open("wb") as draft:
            with suppress(OSError):  # a new file has no mode to keep, and some file systems have no modes
                shutil.copymode(self.path, self.draft)
            draft.write(contents)
            draft.flush()
            os.fsync(draft.fileno())

        self._require_lock()
        self.draft.replace(self.path)
        self.size = len(contents)

    def _journal_of_earlier_job(self) -> Path | None:
        if self.size:
            return None
        with suppress(OSError), self.path.open("rb") as contents, h5py.File(contents, "r") as file:
            return journal_of(self.path, file)
        return None

    def _require_lock(self) -> None:
        if not self.lock.is_held():
            raise SaveError(f"another job has taken over {self.name}, or its lock file was removed, so this job stops")

    @contextmanager
    def _blaming_disk(self) -> Iterator[None]:
        try:
            yield
        except SaveError:
            raise
        except OSError as error:
            kept = "The last good file is kept; once" if self.path.exists() else "Once"
            raise SaveError(
                f"could not save {self.name}: {error.strerror}. {kept} that is mended, give the same command again"
            ) from None

    def close(self) -> None:
        self.lock.release()
