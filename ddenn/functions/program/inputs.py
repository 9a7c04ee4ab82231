"""The templates and files that are copied into each evaluation's folder."""

import hashlib
import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.errors import InputError
from ddenn.functions.program.outputs import STDERR, STDOUT

PathLike = str | os.PathLike[str]
_MAX_TEMPLATE_BYTES = 2**28


class TemplateFile(NamedTuple):
    text: str  # in which bytes of any encoding pass through unchanged
    mode: int

    @classmethod
    def read(cls, source: Path) -> "TemplateFile":
        try:
            status = source.stat()
            if status.st_size > _MAX_TEMPLATE_BYTES:
                raise InputError(f"the template {source} is larger than 256 MiB; put it among the files")
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"the template {source} is not a plain file")
            return cls(source.read_bytes().decode(errors="surrogateescape"), stat.S_IMODE(status.st_mode))
        except OSError as error:
            raise InputError(f"cannot read the template {source}: {error.strerror}") from None

    def write(self, path: Path, text: str) -> None:
        """Writes `text`, which is this template filled in."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a folder among the files may have brought a copy that is read-only
        path.write_bytes(text.encode(errors="surrogateescape"))
        path.chmod(self.mode)


def sources_by_place(keyword: str, paths: Sequence[PathLike], base: Path) -> dict[Path, Path]:
    """Gives each source by its place in an evaluation's folder. A path below `base` keeps its folders."""
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(f"{keyword} must be a list of paths, not {paths!r}")

    sources: dict[Path, Path] = {}
    for path in paths:
        source = Path(os.path.normpath(base / path))
        if not os.path.exists(source):
            fault = "is a link to nothing" if os.path.islink(source) else "does not exist"
            raise InputError(f"{path}, which is among the {keyword}, {fault}")
        if base.is_relative_to(source):
            raise InputError(f"{path} holds the whole working folder; list the {keyword} that the program needs")

        place = Path(os.path.normpath(path))
        if place.is_absolute() or ".." in place.parts:
            place = Path(source.name)
        if place in sources or str(place) in (STDOUT, STDERR):
            raise InputError(f"two files in an evaluation's folder would be called {place}")
        sources[place] = source
    return sources


def require_copyable(path: Path, enclosing: tuple[Path, ...] = ()) -> None:
    """Refuses a file or folder that holds anything that cannot be copied. Links are followed, as the copy does."""
    try:
        mode = path.stat().st_mode
        if stat.S_ISREG(mode):
            path.open("rb").close()
            return
        if not stat.S_ISDIR(mode):
            raise OSError(0, "it is a pipe, a socket or a device")

        target = path.resolve()
        if any(folder.is_relative_to(target) for folder in enclosing):
            raise OSError(0, "it is a link to a folder that holds it")
        entries = sorted(path.iterdir())
    except OSError as error:
        is_dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        fault = "it is a link to nothing" if is_dangling else error.strerror
        raise InputError(f"cannot copy {path}, which is among the files: {fault}") from None

    for entry in entries:
        require_copyable(entry, (*enclosing, target))


def copy(source: Path, target: Path) -> None:
    """Copies a file or a folder. The folders are writable, whatever their sources are, so that they can be removed."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for entry in source.iterdir():
            copy(entry, target / entry.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy2(source, target)


def add_to_digest(digest: Any, files: Mapping[Path, Path]) -> None:
    """Adds the names and contents of `files`, which are sources by their places, to a hash."""
    for place, source in files.items():
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file() and "__pycache__" not in path.parts:
                with path.open("rb") as file:
                    contents = hashlib.file_digest(file, "sha256").digest()
                digest.update(bytes(place / path.relative_to(source)) + contents)
