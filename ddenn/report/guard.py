"""Keeps a report from replacing the results that it reads, or the tables that they were trained on."""

import os
from collections.abc import Sequence
from pathlib import Path

from ddenn.data.options import NAMED_PROBLEMS
from ddenn.errors import InputError
from ddenn.files import refuse_to_replace
from ddenn.report.groups import Group
from ddenn.report.reading import is_result_like

# A table is never read from one of these.
_DOCUMENT_SUFFIXES = (".html", ".htm", ".tex", ".md", ".png", ".pdf", ".svg")
_START_OF_OUR_CSV = b"label,method,problem,runs,planned_runs,"


class Guard:
    def __init__(self, given: Sequence[Path], groups: Sequence[Group]) -> None:
        sources = {Path(source) for group in groups for source in group.facts.get("sources", ())}
        idx_files = [file for source in sources if source.is_dir() for file in source.glob("*ubyte*")]
        self._inputs = [*given, *sources, *idx_files]

        # Older files have no paths, and a folder may have moved since, so the tables' names count too.
        on_rows = [group.config for group in groups if "kind" not in group.config]
        on_tables = [config for config in on_rows if config.get("target") or config["problem"] not in NAMED_PROBLEMS]
        self._stems = {config["problem"] for config in on_tables}
        self._names = {config.get("test") for config in on_rows}

    def check(self, path: Path, option: str) -> None:
        """Raises an InputError if writing `path`, which the flag `option` names, could lose something."""
        target = Path(os.path.realpath(path))
        if os.path.isdir(target):
            raise InputError(f"cannot write {path}: it is a folder")
        if is_result_like(path) or is_result_like(target):
            raise InputError(f"will not write {path}: it is an HDF5 file or is named like one, and may hold results")
        if not os.path.isfile(target):
            return

        refuse_to_replace(path, self._inputs, option)
        named = any(name.stem in self._stems or name.name in self._names for name in (path, target))
        if named and not _is_a_report(target):
            raise InputError(
                f"{path} is named like a table that these results were trained or tested on; give another {option}"
            )


def _is_a_report(path: Path) -> bool:
    if path.suffix.lower() in _DOCUMENT_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(_START_OF_OUR_CSV)) == _START_OF_OUR_CSV
    except OSError:
        return False
