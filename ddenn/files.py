"""Users' files: settings come from TOML, inputs are never replaced, outputs appear whole, and text stays text."""

import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ddenn.errors import InputError

_MOST_TOML_BYTES = 2**20
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]+")


def refuse_to_replace(output: str | Path, inputs: Iterable[str | Path | None], flag: str = "--out") -> None:
    """Raises an InputError if `output` is one of `inputs`, by whatever path or link. `flag` is what named it."""
    # Resolving first also covers a path such as new/../table.csv, whose folder does not exist yet.
    target = os.path.realpath(output)
    for source in filter(None, inputs):
        try:
            same = os.path.samefile(target, source)
        except (OSError, ValueError):  # a file that is not there cannot be lost
            continue
        if same:
            which = "an input" if Path(output) == Path(source) else f"the same file as the input {source}"
            raise InputError(f"{output} is {which}, and ddenn never replaces its inputs; give another {flag}")


def write_together(files: Mapping[Path, str | bytes], flag: str = "--out-dir") -> None:
    """Writes all of `files` or, after an InputError or an interrupt, leaves every earlier file as it was.

    Text is written as UTF-8. Missing folders are made, and a symbolic link is written through.
    """
    with ExitStack() as cleanup, ExitStack() as undo:
        scratch: dict[Path, Path] = {}  # a folder for drafts beside each target, since renaming stays on one disk
        drafts = []
        try:
            for number, (path, contents) in enumerate(files.items()):
                target = Path(os.path.realpath(path))
                if target.exists() and not target.is_file():
                    raise InputError(f"cannot write {path} ({flag}): it exists and is not a plain file")
                if target.parent not in scratch:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    folder = tempfile.TemporaryDirectory(prefix=".ddenn-", dir=target.parent)
                    scratch[target.parent] = Path(cleanup.enter_context(folder))
                draft = scratch[target.parent] / str(number)
                draft.write_bytes(contents.encode() if isinstance(contents, str) else contents)
                drafts.append((path, draft, target))
            for path, draft, target in drafts:  # noqa: B007 - the message below names the path
                _replace(draft, target, undo)
        except OSError as error:
            raise InputError(f"cannot write {path} ({flag}): {error.strerror or error}") from None
        undo.pop_all()


def _replace(draft: Path, target: Path, undo: ExitStack) -> None:
    if target.exists():
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(target, draft)
        earlier = target.replace(draft.with_suffix(".earlier"))
        undo.callback(earlier.replace, target)
    draft.replace(target)
    undo.callback(target.unlink)


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            contents = file.read(_MOST_TOML_BYTES + 1)
        if len(contents) > _MOST_TOML_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return tomllib.loads(contents.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the {kind}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not a {kind} in TOML: {error}") from None


def by_name(table: dict[str, Any]) -> dict[str, Any]:
    named = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name in named:
            raise InputError(f"{key!r} is given twice, with dashes and with underscores")
        named[name] = value
    return named


def spreadsheet_text(cell: str) -> str:
    """`cell` for a CSV file, with a quote before what a spreadsheet would run as a formula."""
    runs = cell.startswith(_FORMULA_START) and not _HARMLESS.fullmatch(cell)
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # the CSV writer quotes only its own line end
    return f"'{cell}" if runs else cell
