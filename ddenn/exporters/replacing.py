"""Writes an export's files without losing anything that the user wrote.

Each file ends in a checksum of its other lines. An earlier export that still matches its checksum is replaced, one that
does not is first copied aside, and any other file is refused.
"""

import hashlib
import os
from itertools import count
from pathlib import Path

from ddenn.errors import InputError
from ddenn.exporters.comments import SIGNATURE
from ddenn.exporters.request import Request
from ddenn.files import refuse_to_replace, write_together

_CHECKSUM = b"// Checksum of the lines above: "


def write_sources(texts: dict[str, str], request: Request, inputs: list[Path]) -> None:
    """Writes all the files or none. `texts` are by file name, and no file may be one of `inputs`."""
    files: dict[Path, bytes] = {}
    copies: dict[Path, Path] = {}

    for name, text in texts.items():
        path = request.out_dir / name
        refuse_to_replace(path, inputs, "--out-dir or --name")
        earlier = None if request.overwrite else _earlier_export(path)
        if earlier and not _is_unchanged(earlier):
            copies[path] = _unused_name(path)
            files[copies[path]] = earlier
        files[path] = _with_checksum(text.encode())

    write_together(files)
    for path, copy in copies.items():
        request.warn(f"{path} may have been edited since it was exported, so its earlier text is kept in {copy.name}")


def _earlier_export(path: Path) -> bytes | None:
    """Reads the export that lies at `path`, if there is one."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(len(SIGNATURE))
            if start != SIGNATURE.encode():
                raise InputError(f"{path} exists and ddenn did not write it; give another --name, or --overwrite")
            return start + file.read()
    except OSError as error:
        raise InputError(f"cannot write {path} (--out-dir): {error.strerror}") from None


def _with_checksum(contents: bytes) -> bytes:
    return contents + _CHECKSUM + hashlib.sha256(contents).hexdigest()[:16].encode() + b"\n"


def _is_unchanged(contents: bytes) -> bool:
    contents = contents.replace(b"\r\n", b"\n")  # git may have changed the line ends
    return contents == _with_checksum(contents.rpartition(_CHECKSUM)[0])


def _unused_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
