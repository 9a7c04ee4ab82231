"""The one writer of a result file.

A save replaces the file whole, or appends to its journal. So a kill or a full disk leaves the save before, and a reader
never blocks the job. The disk's part of a save is done by a thread, so a slow file system does not hold up the ranks.
"""

import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVarTuple

import h5py

from ddenn.engine.store.journal import Entry, Journal
from ddenn.engine.store.lock import Lock, held_elsewhere, lock_path
from ddenn.engine.store.results import Results, journal_of, serialise
from ddenn.errors import InputError, SaveError

# The caller waits this long for the disk. A quick save has then ended before a user's function can hold Python's lock.
_BRIEF_WAIT_SECONDS = 0.01

Arguments = TypeVarTuple("Arguments")


def tidy(path: Path) -> None:
    """Removes what a killed job left beside `path`, unless a living one may hold it or the folder is read-only."""
    with suppress(InputError, OSError):
        if lock_path(path).exists() and not held_elsewhere(path):
            Writer(path, wait=False).close()


def _journal_named_by(path: Path) -> Path | None:
    with suppress(OSError), path.open("rb") as contents, h5py.File(contents, "r") as file:
        return journal_of(path, file)
    return None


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
        self.disk_seconds = 0.0  # that the last save took in the thread

        self._thread = futures.ThreadPoolExecutor(1, "ddenn-writer")
        self._saving: futures.Future[None] | None = None

    def save(self, results: Results, with_journal: bool = False) -> None:
        """Begins to write the file whole. Only `with_journal` can it be appended to."""
        self.wait()
        with self._blaming_disk():
            journal = Journal(self.path) if with_journal else None

        contents = serialise(results, self.path.parent, journal.path.name if journal else "")
        self._begin(self._replace, contents, journal)

    def append(self, entry: Entry) -> None:
        """Begins to append an entry, whose arrays must not be changed afterwards."""
        self.wait()
        assert self.journal
        self._require_lock()
        self._begin(self.journal.append, entry)

    def wait(self, seconds: float | None = None) -> bool:
        """Waits at most this long for the last save, and says whether it has ended. If it failed, this raises."""
        if self._saving and futures.wait([self._saving], seconds).done:
            ended, self._saving = self._saving, None
            ended.result()
        return self._saving is None

    def is_ready(self) -> bool:
        """Says whether a save could begin without waiting for the last one."""
        return self.wait(_BRIEF_WAIT_SECONDS / 10)

    def _begin(self, write: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        def timed() -> None:
            started = time.monotonic()
            with self._blaming_disk():
                write(*arguments)
            self.disk_seconds = time.monotonic() - started

        self._saving = self._thread.submit(timed)
        self.wait(_BRIEF_WAIT_SECONDS)

    def _replace(self, contents: memoryview, journal: Journal | None) -> None:
        previous = self.journal.path if self.journal else self._journal_of_earlier_job()
        unused = journal.path if journal else None  # the journal that the published file does not name
        try:
            self._publish(contents)
            self.journal, unused = journal, previous
        finally:
            for leftover in filter(None, (self.draft, unused)):
                with suppress(OSError):
                    leftover.unlink()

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
        """Gives the journal that this file names, unless this is a copy, and the original still needs it."""
        journal = None if self.size else _journal_named_by(self.path)
        if journal is None:
            return None

        original = journal.with_suffix("")
        return None if original != self.path and _journal_named_by(original) == journal else journal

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
        self._thread.shutdown()
        self.lock.release()
