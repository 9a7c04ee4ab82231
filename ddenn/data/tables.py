"""A CSV, TSV or xlsx file as columns of text, each row with its line number.

The header is the row that holds the column names we came for, and the separator is the one that shows them. So a
title above the header, or semicolons, need no guessing from the look of the data.
"""

import csv
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from ddenn.data.options import DataOptions
from ddenn.errors import InputError
from ddenn.options import nearest

MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
_SEPARATORS = ";\t,|"  # the semicolon wins a tie, since decimal commas split a row too
_HEADER_SEARCH_ROWS = 200
_CELLS_A_BLOCK = 200_000

Row = tuple[int, list[str]]  # line number and cells


def column_key(name: str) -> str:
    """Names that differ only in spaces or letter case are one name."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Collection[str], most: int = 12) -> str:
    return ", ".join(map(quoted, islice(texts, most))) + (f" and {len(texts) - most} more" if len(texts) > most else "")


@dataclass
class Table:
    path: Path
    separator: str | None  # None for a workbook
    header: list[str]
    lines: np.ndarray
    blocks: list[np.ndarray]  # of rows; numpy's strings take a quarter of the memory of Python's
    notices: list[str]
    blank_lines: list[int]  # rows of empty cells, which are left out
    places: dict[str, list[int]] = field(init=False)  # by column key

    def __post_init__(self) -> None:
        self.places = {}
        for place, name in enumerate(self.header):
            self.places.setdefault(column_key(name), []).append(place)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(column_key(name)) and column_key(name) in self.places

    def place(self, name: str, purpose: str) -> int:
        """Where the column is. `purpose` says in a message why it was wanted."""
        if name not in self:
            names = [name for name in self.header if name]
            raise InputError(
                f"{self.path} has no column {quoted(name)} ({purpose}); did you mean {quoted(nearest(name, names))}? "
                f"Its columns are {listed(names)}. If these are not the names, add a row of names, "
                "or give --header-row or --separator"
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

    def keep_rows(self, kept: np.ndarray) -> None:
        parts = np.split(kept, np.cumsum([len(block) for block in self.blocks])[:-1])
        self.blocks = [block if part.all() else block[part] for block, part in zip(self.blocks, parts, strict=True)]
        self.lines = self.lines[kept]

    def where(self, row: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_table(path: Path, options: DataOptions, wanted: Collection[str]) -> Table:
    """`wanted` are names that the header should hold."""
    keys = {column_key(name) for name in wanted} - {""}
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".parquet", ".json", ".h5", ".gz", ".zip"):
        raise InputError(f"{path} is not a table that ddenn reads; save it as CSV, TSV or xlsx")
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
        _check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
        return _read_workbook(path, options, keys) if is_workbook(path) else _read_text(path, options, keys)
    except UnicodeError:
        raise InputError(
            f"{path} is not {options.encoding} text; save it as UTF-8, or name its encoding, as in "
            "--encoding cp1252 (CSV from Excel on Windows) or --encoding utf-16 (its Unicode text)"
        ) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def _check_size(path: Path, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{path} has more than {limit:,} {unit}, the most that ddenn reads; use a part of it")


def _check_shape(path: Path, rows: int, columns: int) -> None:
    _check_size(path, rows, MAX_ROWS, "rows")
    _check_size(path, columns, MAX_COLUMNS, "columns")
    _check_size(path, rows * columns, MAX_CELLS, "cells")


def _width(cells: list[str]) -> int:
    """Up to the last cell that is not blank."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)


@dataclass(frozen=True)
class _Header:
    line: int
    cells: list[str]
    hits: int  # wanted names in it
    usual_width: int  # of the rows round it


def _find_header(rows: Iterable[Row], keys: set[str], header_row: int | None) -> _Header:
    """The first row with the most wanted names. A title that has one of them is narrower than the table."""
    filled = [(line, cells) for line, cells in rows if _width(cells)]
    usual = median_low([_width(cells) for _, cells in filled] or [0])
    headers = [
        _Header(line, cells, len(keys.intersection(map(column_key, cells[:MAX_COLUMNS]))), usual)
        for line, cells in filled
        if header_row in (None, line)
    ]
    return max(headers, key=lambda row: (row.hits, _width(row.cells) >= usual), default=_Header(0, [], 0, 0))


def _read_text(path: Path, options: DataOptions, keys: set[str]) -> Table:
    skipped = (options.header_row or 1) - 1
    with path.open(
        encoding="utf-8-sig" if options.encoding in ("utf-8", "utf8") else options.encoding, newline=""
    ) as file:
        start = list(islice(file, skipped, skipped + _HEADER_SEARCH_ROWS))
        headers = {
            separator: _find_header(_sample(path, start, separator, skipped + 1), keys, options.header_row)
            for separator in options.separator or _SEPARATORS
        }
        separator = max(headers, key=lambda mark: (headers[mark].hits, headers[mark].usual_width))
        header = headers[separator]
        _check_header(path, header, options)
        # Counting lines is far quicker than parsing them, so a file that is too large is refused at once.
        file.seek(0)
        breaks = sum(part.count("\n") for part in iter(lambda: file.read(2**20), ""))
        _check_shape(path, breaks - header.line, len(header.cells))
        file.seek(0)
        rows = _split(path, islice(file, header.line - 1, None), separator, header.line)
        return _collect(path, separator, header, rows)


def _sample(path: Path, lines: list[str], separator: str, first_line: int) -> Iterator[Row]:
    with suppress(InputError):  # the wrong separator, or a fault that reading the whole file will name
        yield from _split(path, lines, separator, first_line, strict=False)


def _split(path: Path, lines: Iterable[str], separator: str, first_line: int, strict: bool = True) -> Iterator[Row]:
    """Unless `strict`, a quote that is never closed swallows the rows after it without a word."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quoted cell does not end where it should ({error})") from None


def _read_workbook(path: Path, options: DataOptions, keys: set[str]) -> Table:
    import openpyxl  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes once unpacked")
        with warnings.catch_warnings(), closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            warnings.simplefilter("ignore")  # about styles and extensions, which say nothing of the values
            sheet, header = _pick_sheet(path, book.worksheets, options, keys)
            _check_header(path, header, options)
            # Cells to the right of the header are notes; unlike in a text file, they cannot have shifted a column.
            return _collect(path, None, header, _sheet_rows(sheet, header.line, None, _width(header.cells)))
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged workbook fails anywhere in the zip and XML readers
        raise InputError(f"{path} is damaged, has a password or is not an xlsx workbook ({error})") from None


def _pick_sheet(path: Path, sheets: list[Any], options: DataOptions, keys: set[str]) -> tuple[Any, _Header]:
    if options.sheet is None:
        offered = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    elif not (offered := [sheet for sheet in sheets if column_key(sheet.title) == column_key(options.sheet)]):
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"{path} has no sheet {quoted(options.sheet)} (--sheet); its sheets are {titles}")
    first = options.header_row or 1
    found = [
        (sheet, _find_header(_sheet_rows(sheet, first, first + _HEADER_SEARCH_ROWS), keys, options.header_row))
        for sheet in offered
    ]
    best = max(found, key=lambda pair: (pair[1].hits, pair[1].usual_width))
    rivals = [sheet.title for sheet, header in found if header.hits == best[1].hits > 0]
    if len(rivals) > 1:
        raise InputError(f"the sheets {listed(rivals)} of {path} could each be the table; name one with --sheet")
    return best


def _sheet_rows(sheet: Any, first: int, last: int | None, width: int | None = None) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers declare a wrong size, which would cut the table short
    for line, values in enumerate(sheet.iter_rows(first, last, max_col=width, values_only=True), first):
        yield line, [_cell_text(value) for value in values]


def _cell_text(value: Any) -> str:
    """As a spreadsheet would write the cell into a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _check_header(path: Path, header: _Header, options: DataOptions) -> None:
    if header.cells:
        return
    if options.header_row:
        raise InputError(f"{path} has no column names at --header-row {options.header_row}")
    raise InputError(f"{path} is empty, or has no column names in its first {_HEADER_SEARCH_ROWS} lines")


def _collect(path: Path, separator: str | None, header: _Header, rows: Iterator[Row]) -> Table:
    names = next(rows)[1]
    width = len(names)
    lines: list[int] = []
    short: list[int] = []
    blank: list[int] = []
    blocks: list[np.ndarray] = []
    pending: list[list[str]] = []

    def pack() -> None:
        _check_shape(path, len(lines), width)
        blocks.append(np.array(pending, np.dtypes.StringDType()).reshape(-1, width))
        pending.clear()

    for line, cells in rows:
        if cells == names or not cells:  # files that were joined repeat their header
            continue
        # With a single column, "" is how a CSV writer tells a missing value from an empty line.
        if not any(map(str.strip, cells)) and not (separator and width == 1):
            blank.append(line)
            continue
        if len(cells) > width and _width(cells) > width:
            raise InputError(
                f"{path}, line {line} has {_width(cells)} cells, but the header on line {header.line} has {width}; "
                f"put quotes round a cell that holds {separator!r}, or give --separator or --header-row"
            )
        if len(cells) < width:
            if len(cells) < _width(names):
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
    return Table(path, separator, [name.strip() for name in names], np.array(lines, np.int64), blocks, notices, blank)
