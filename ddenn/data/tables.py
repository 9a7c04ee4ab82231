"""A table as columns of text, each row with its line number."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from ddenn.errors import InputError
from ddenn.options import suggestion

MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
_CELLS_A_BLOCK = 200_000

Row = tuple[int, list[str]]  # line number and cells


def column_key(name: str) -> str:
    """Gives one key to the names that differ only in spaces or letter case."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Collection[str], most: int = 12) -> str:
    return ", ".join(map(quoted, islice(texts, most))) + (f" and {len(texts) - most} more" if len(texts) > most else "")


@dataclass
class TextTable:
    path: Path
    separator: str | None  # None for a workbook
    header: list[str]
    lines: np.ndarray
    blocks: list[np.ndarray]  # of rows; numpy's strings take a quarter of the memory of Python's
    notices: list[str]
    blank_lines: list[int]  # rows of empty cells, which are left out
    categorical: dict[int, tuple[str, ...]] = field(default_factory=dict)  # by place, what the file itself declares
    bare_row_names: list[str] = field(default_factory=list)  # of the first rows, if they have names without quotes
    places: dict[str, list[int]] = field(init=False)  # by column key

    def __post_init__(self) -> None:
        self.rename(self.header)

    def rename(self, header: list[str]) -> None:
        self.header = header
        self.places = {}
        for place, name in enumerate(header):
            self.places.setdefault(column_key(name), []).append(place)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(column_key(name)) and column_key(name) in self.places

    def place(self, name: str, purpose: str) -> int:
        """Finds a column. `purpose` says in a message why it was wanted."""
        if name not in self:
            names = [name for name in self.header if name]
            absent = f"{self.path} has no column {quoted(name)} ({purpose})"
            start = np.strings.strip(self.blocks[0])
            holders = [self.header[place] for place in np.flatnonzero((start == name.strip()).any(axis=0))]
            if name.strip() and holders and not name.strip().isdecimal():
                absent += f"; {quoted(name)} is a value of {quoted(holders[0])}."
            else:
                absent += suggestion(name, names) or "."
            raise InputError(
                f"{absent} Its columns are {listed(names)}. If these are not the names, give --header-row (a line, or "
                "none for a table without names) or --separator"
            )

        places = self.places[column_key(name)]
        if len(places) > 1:
            raise InputError(
                f"columns {places[0] + 1} and {places[1] + 1} of {self.path} are both named {quoted(name)}, "
                "letter case and spaces aside; rename one"
            )
        return places[0]

    def cells(self, place: int) -> list[str]:
        return [cell.strip() for block in self.blocks for cell in block[:, place].tolist()]

    def filled_width(self) -> int:
        """Counts the columns up to the last that is not empty."""
        return next((place for place in range(len(self.header), 0, -1) if any(self.cells(place - 1))), 0)

    def keep_rows(self, kept: np.ndarray) -> None:
        parts = np.split(kept, np.cumsum([len(block) for block in self.blocks])[:-1])
        self.blocks = [block if part.all() else block[part] for block, part in zip(self.blocks, parts, strict=True)]
        self.lines = self.lines[kept]

    def where(self, row: int) -> str:
        return f"{self.path}, {'row' if is_workbook(self.path) else 'line'} {self.lines[row]}"


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def check_size(path: Path, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{path} has more than {limit:,} {unit}, the most that ddenn reads; use a part of it")


def check_shape(path: Path, rows: int, columns: int) -> None:
    check_size(path, rows, MAX_ROWS, "rows")
    check_size(path, columns, MAX_COLUMNS, "columns")
    check_size(path, rows * columns, MAX_CELLS, "cells")


def filled_width(cells: list[str]) -> int:
    """Counts the cells up to the last that is not blank."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


def collect(path: Path, separator: str | None, names: list[str], rows: Iterable[Row]) -> TextTable:
    """Gathers `rows` into a table, and makes each as wide as `names`."""
    width = len(names)
    lines: list[int] = []
    short: list[int] = []
    blank: list[int] = []
    blocks: list[np.ndarray] = []
    pending: list[list[str]] = []

    def pack() -> None:
        check_shape(path, len(lines), width)
        blocks.append(np.array(pending, np.dtypes.StringDType()).reshape(-1, width))
        pending.clear()

    for line, cells in rows:
        if not cells:
            continue
        # With a single column, "" is how a CSV writer tells a missing value from an empty line.
        if not any(map(str.strip, cells)) and not (separator and width == 1):
            blank.append(line)
            continue

        if len(cells) > width and filled_width(cells) > width:
            raise InputError(
                f"{path}, line {line} has {filled_width(cells)} cells, but the table has {width} columns; "
                f"put quotes round a cell that holds {separator!r}, name every column, "
                "or give --separator or --header-row"
            )
        if len(cells) < width:
            if len(cells) < filled_width(names):
                short.append(line)
            cells += [""] * (width - len(cells))

        lines.append(line)
        pending.append(cells[:width])
        if len(pending) * width >= _CELLS_A_BLOCK:
            pack()
    pack()

    notices = []
    if short:
        notices.append(
            f"{path}: rows that end before the header does count their last cells as missing "
            f"({len(short):,}, the first on line {short[0]})"
        )
    return TextTable(
        path, separator, [name.strip() for name in names], np.array(lines, np.int64), blocks, notices, blank
    )
