"""The folder in which a program's evaluations run.

It belongs to one result file, which a marker in it names. So only the job that holds that file's lock works there, and
a search never enters, or removes anything from, a folder that another search made.
"""

import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ddenn.columns import Columns
from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.functions.batch import Batch

_MARKER = ".result-file"


def folder_of(folder: Path, run: int, number: int) -> Path:
    """Gives the folder in which one evaluation runs. A negative number is a check, outside the search."""
    return folder / f"run-{run}" / (f"{number:06}" if number >= 0 else f"check{number}")


class FolderKeeper:
    """Removes the folders of one run's evaluations, except for the failures and the best.

    The best of the `stored` rows stays for good, since the user has been shown its folder and may have added to it.
    """

    def __init__(self, folder: Path | None, run: int, stored: Columns) -> None:
        self._folder = folder
        self._run = run
        self._best: set[int] = set()
        self._shown = {int(stored["evaluation"][stored["error"].argmin()])} if stored and len(stored["run"]) else set()

    def tidy(self, batch: "Batch", best: int) -> None:
        if self._folder:
            scored = set(batch.new_numbers[batch.matrix[batch.new, 0] < math.inf].tolist()) | self._best
            self._best = scored & {best}
            self.remove(scored - self._best - self._shown)

    def remove(self, numbers: Iterable[int]) -> None:
        if self._folder:
            for number in numbers:
                shutil.rmtree(folder_of(self._folder, self._run, number), ignore_errors=True)


@contextmanager
def _blaming(parent: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot make a folder for the evaluations in {parent}: {error.strerror}") from None


def temporary_folder(parent: Path | None) -> Path:
    """Makes a folder that belongs to no file."""
    with _blaming(parent):
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="ddenn-", dir=parent)).absolute()


def scratch_folder(parent: Path | None) -> Path:
    """Makes a folder for the checks of a finished file, which may lie where nothing can be written."""
    return temporary_folder(parent if parent and os.access(parent, os.W_OK) else None)


def claim_folder(result: Path, parent: Path, stored: Path | None) -> Path:
    """Gives the folder of a result file whose lock this job holds. `stored` is the one that the file names, if any."""
    result = Path(os.path.realpath(result))
    parent = Path(os.path.realpath(parent))
    name = f"{result.name.removesuffix('.h5')}.evaluations"

    with _blaming(parent):
        parent.mkdir(parents=True, exist_ok=True)
        # The stored name is sought in `parent` too, since the file and its folder may have been moved there together.
        own = stored and parent / stored.name
        if own and own.is_dir() and _may_take_up(own, result):
            return _marked(own, result)

        for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
            folder = parent / (name + suffix)
            with suppress(FileExistsError):
                folder.mkdir()  # of two jobs, only one succeeds
                return _marked(folder, result)
            if _owner(folder) == result and _holds_no_file(folder):
                return folder
    raise AssertionError


def _may_take_up(folder: Path, result: Path) -> bool:
    """A file that has been renamed takes its folder along. A copy leaves it to the original."""
    from ddenn.engine.store.results import read_results  # only rank 0 needs h5py

    owner = _owner(folder)
    if owner is None or owner == result:
        return True
    try:
        return Path(read_results(owner, ()).facts.get("folder", "")).name != folder.name
    except InputError:
        return True


def _owner(folder: Path) -> Path | None:
    try:
        return Path(os.path.normpath(folder / os.fsdecode((folder / _MARKER).read_bytes())))
    except OSError:
        return None


def _marked(folder: Path, result: Path) -> Path:
    (folder / _MARKER).write_bytes(os.fsencode(os.path.relpath(result, folder)))
    return folder


def _holds_no_file(folder: Path) -> bool:
    return all(entry.name == _MARKER or (entry.is_dir() and not any(entry.iterdir())) for entry in folder.iterdir())


def remove_if_unused(folder: Path) -> None:
    with suppress(OSError):
        for run in folder.glob("run-*"):
            with suppress(OSError):
                run.rmdir()
        if all(entry.name == _MARKER for entry in folder.iterdir()):
            (folder / _MARKER).unlink(missing_ok=True)
            folder.rmdir()
