"""Columns of numbers in a program's output files and in tables of measurements."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.data.options import FILE_OPTIONS, NO_HEADER, DataOptions
from ddenn.errors import InputError
from ddenn.files import by_name
from ddenn.functions.program.printed import parse_number
from ddenn.options import as_keywords, parse_options, suggestion

if TYPE_CHECKING:
    from ddenn.data.cells import CellReader
    from ddenn.data.tables import TextTable

TABLE_KEYS = ("file", "column", "along", *FILE_OPTIONS)
_MAX_HEADING_ROWS = 3
_RULE = re.compile(r"[-=_+:| ]*[-=_]{3}[-=_+:| ]*")
# A cell that holds a number, a date, or what a program writes for a number that has overflowed. 1/s is a unit.
_LIKE_DATA = re.compile(r"[-+\u2212<>(]?\s*(?!1/[^\W\d])[.,]?\d|.*(?:\*\*|nan|inf|#)", re.IGNORECASE)


def checked_keys(entry: Any, known: Collection[str], example: str) -> dict[str, Any]:
    """Gives an entry of `outputs` or `fit` by the names of its keys, all of which must be `known`."""
    if not isinstance(entry, Mapping) or not all(isinstance(key, str) for key in entry):
        raise InputError(f"it must be a table such as {example}, not {entry!r}; a setting belongs above any [table]")

    keys = by_name(dict(entry))
    for key in keys:
        if key not in known:
            raise InputError(f"unknown key {key!r}{suggestion(key, known)}")
    return keys


def column_name(key: str, given: Any) -> str:
    """Gives the name of a column. One that is given by its number, from 1, has that as its name."""
    if isinstance(given, bool) or not isinstance(given, str | int) or not str(given).strip():
        raise InputError(f"{key} must be the name of a column, or its number in a table without names, not {given!r}")
    return str(given)


@dataclass(frozen=True)
class Column:
    """A column of a table, with the one that it runs `along`, such as time, and how the file is written."""

    name: str
    along: str | None
    options: DataOptions

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> "Column":
        """Makes a column from the keys of an entry of `outputs` or `fit`."""
        try:
            options = DataOptions(**parse_options({key: keys[key] for key in FILE_OPTIONS if key in keys}, DataOptions))
        except InputError as error:
            raise InputError(as_keywords(str(error))) from None

        if isinstance(keys["column"], int) and options.header_row is None:
            options = replace(options, header_row=NO_HEADER)
        along = column_name("along", keys["along"]) if "along" in keys else None
        return cls(column_name("column", keys["column"]), along, options)

    def read(self, path: Path, *others: str, is_output: bool = False) -> dict[str, np.ndarray]:
        """Gives this column, the one that it runs along, and `others`, by their names.

        A gap is NaN among measurements, and a fault in a program's output.
        """
        from ddenn.data.cells import CellReader  # few searches need these
        from ddenn.data.readers import read_table

        names = [self.name, *filter(None, [self.along]), *others]
        try:
            table = read_table(path, self.options, names)
            places = {name: table.place(name, "it is asked for") for name in names}
            _drop_headings(table, places[self.name], self.options.missing)
            _require_aligned(table)
            _require_true_row_names(table)
            for place in places.values() if is_output else ():
                _require_filled(table, place, "the table must end the file, and have no gap")

            cells = CellReader(table, self._with_decimal_mark(table, places.values(), is_output))
            return {name: _numbers(cells, place) for name, place in places.items()}
        except InputError as error:
            raise InputError(as_keywords(str(error))) from None

    def _with_decimal_mark(self, table: "TextTable", places: Collection[int], is_output: bool) -> DataOptions:
        """Settles that 3.091 is no count of thousands, unless a spreadsheet with semicolons may have written it."""
        has_comma = any("," in cell for place in places for cell in table.cells(place))
        if self.options.decimal or has_comma or not (is_output or len(table.header) == 1):
            return self.options
        return replace(self.options, decimal=".")


def _drop_headings(table: "TextTable", place: int, missing: Collection[str]) -> None:
    """Leaves out the units and the rules of dashes that stand between the names and the numbers."""
    from ddenn.data.cells import BLANKS, MISSING_WORDS

    gaps = BLANKS.union(MISSING_WORDS, missing)
    headings = 0
    for row in table.blocks[0][:_MAX_HEADING_ROWS].tolist():
        filled = [cell.strip() for cell in row if cell.strip() not in gaps]
        is_rule = bool(filled) and all(map(_RULE.fullmatch, filled))
        is_units = len(filled) > 1 and row[place].strip() not in gaps and not any(map(_LIKE_DATA.match, filled))
        if not (is_rule or is_units):
            break
        headings += 1

    table.keep_rows(np.arange(len(table)) >= headings)


def _require_aligned(table: "TextTable") -> None:
    """Where spaces separate cells, a gap moves the later cells of its row into other columns."""
    if table.separator == " " and len(table.header) > 2:
        remedy = "spaces separate the cells, so write NaN for a gap, and put quotes round a name that has a space"
        _require_filled(table, len(table.header) - 1, remedy)


def _require_true_row_names(table: "TextTable") -> None:
    """R and pandas count the rows in a first column with no name. Other numbers there may be the first named column."""
    numbers = [parse_number(name) for name in table.bare_row_names]
    if numbers and None not in numbers and (np.diff(np.array(numbers, float)) != 1).any():
        raise InputError(f"the rows of {table.path} have one cell more than its header; name every column")


def _require_filled(table: "TextTable", place: int, remedy: str) -> None:
    cells = table.cells(place)
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))} has nothing in column {table.header[place]!r}; {remedy}")


def _numbers(cells: "CellReader", place: int) -> np.ndarray:
    """Gives a column's numbers, among which programs also write Fortran's exponents and infinity."""
    values, words = cells.numbers_and_words(place)
    texts = cells.table.cells(place) if len(words) else []
    for row in words:
        value = parse_number(texts[row])
        if value is None:
            raise cells.not_a_number(place, row)
        values[row] = value
    return values
