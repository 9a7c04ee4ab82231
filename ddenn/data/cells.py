"""What the text in a table's cells means: a number, a category or a missing value."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ddenn.data.encoder import Column, NumberColumn
from ddenn.data.options import DataOptions
from ddenn.data.tables import Table, listed, quoted
from ddenn.errors import InputError

BLANKS = frozenset({"", "?"})
# Among a target's text labels these may be meant as words, so there only BLANKS are missing.
MISSING_WORDS = frozenset(
    spelling for word in ("NA", "N/A", "#N/A", "NaN", "Null") for spelling in (word, word.lower(), word.upper())
)
_LARGEST = 1e300  # leaves room to subtract and scale
_SPACERS = " '\u2019\u00a0\u202f\u2009"  # between thousands
_MINUS = "\u2212"
_OTHER = {".": ",", ",": "."}


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_SPACERS}][0-9]{{3}})+"
    return rf"[-+{_MINUS}]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+{_MINUS}]?[0-9]+)?"


# Each by decimal mark. The multi-line patterns search a whole column at once, a cell a line.
_NUMBER = {mark: re.compile(_number_pattern(mark)) for mark in _OTHER}
_ONLY_WITH = {
    mark: re.compile(rf"^(?!{_number_pattern(other)}$){_number_pattern(mark)}$", re.MULTILINE)
    for mark, other in _OTHER.items()
}
_NOT_PLAIN = {mark: re.compile(rf"[^-+0-9eE{mark}]") for mark in _OTHER}
_TO_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(other + _SPACERS), mark: ".", _MINUS: "-"}) for mark, other in _OTHER.items()
}
_EITHER_WAY = re.compile(rf"^[-+{_MINUS}]?[1-9][0-9]{{0,2}}[.,][0-9]{{3}}$", re.MULTILINE)
_DECIMAL = re.compile(r"[-+]?[0-9]+\.[0-9]*")


def category_key(text: str) -> str:
    """Equal for the spellings that saving a file can swap: 2 and 2.0, True and TRUE, one kind of space and another."""
    if _DECIMAL.fullmatch(text):
        return text.rstrip("0").rstrip(".")
    return text.lower() if text.lower() in ("true", "false") else " ".join(text.split())


def distinct_categories(texts: Iterable[str]) -> tuple[str, ...]:
    """Each in its shortest spelling: numbers by value, then words. The order of the rows plays no part."""
    spellings = sorted(set(texts) - {""}, key=lambda text: (len(text), text), reverse=True)
    shortest = {category_key(text): text for text in spellings}.values()
    return tuple(sorted(shortest, key=lambda text: (_number(text, ".", np.inf), text.casefold(), text)))


def places_among(categories: Sequence[str], texts: Sequence[str]) -> np.ndarray:
    """The place of each text in `categories`, or -1."""
    known = {category_key(category): place for place, category in enumerate(categories)}
    places = {text: known.get(category_key(text), -1) for text in set(texts)}
    return np.array([places[text] for text in texts], np.int32)


def is_number(text: str) -> bool:
    return bool(_NUMBER["."].fullmatch(text))


def _number(text: str, mark: str, otherwise: float = np.nan) -> float:
    return float(text.translate(_TO_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else otherwise


def _parse(texts: list[str], mark: str) -> np.ndarray:
    if not _NOT_PLAIN[mark].search("".join(texts)):
        with suppress(ValueError):  # the usual column, without a pattern match a cell
            return np.array([float(text.replace(",", ".") or "nan") for text in texts])
    values = {text: _number(text, mark) for text in set(texts)}
    return np.array([values[text] for text in texts], float)


class CellReader:
    """Reads the columns of one table. `notices` gathers what the user should hear of."""

    def __init__(self, table: Table, options: DataOptions) -> None:
        self.table = table
        self.options = options
        self.notices = list(table.notices)
        self._parsed: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def keep_rows(self, kept: np.ndarray) -> None:
        self.table.keep_rows(kept)
        self._parsed.clear()

    def texts(self, place: int, words: Collection[str] = MISSING_WORDS) -> list[str]:
        """The cells, with every missing value as the empty text."""
        missing = BLANKS.union(words, self.options.missing)
        return ["" if cell in missing else cell for cell in self.table.cells(place)]

    def numbers_and_words(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, with NaN where there is none, and the rows whose cell is text."""
        if place not in self._parsed:
            self._parsed[place] = self._parse_column(place)
        return self._parsed[place]

    def _parse_column(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        texts = self.texts(place)
        mark = self._decimal_mark(texts)
        if mark is None:
            row = next(row for row, text in enumerate(texts) if _EITHER_WAY.search(text))
            raise InputError(
                f"{self.cell(place, row)} could be a decimal fraction or a count of thousands; "
                "name the decimal mark with --decimal point or --decimal comma"
            )
        values = _parse(texts, mark)
        values[np.abs(values) > _LARGEST] = np.nan
        words = np.array([row for row in np.flatnonzero(np.isnan(values)) if texts[row]], np.int64)
        values[np.isin(values, [_number(gap, ".") for gap in self.options.missing])] = np.nan  # -999 covers -999.0
        return values, words

    def numbers(self, place: int) -> np.ndarray:
        values, words = self.numbers_and_words(place)
        if len(words):
            raise self.not_a_number(place, words[0])
        return values

    def categories(self, place: int, words: Collection[str] = MISSING_WORDS) -> list[str]:
        texts = self.texts(place, words)
        tidy = {text: unicodedata.normalize("NFC", text) for text in set(texts)}
        if self.table.separator not in (",", None) and self._decimal_mark(list(tidy)) == ",":
            tidy |= {
                text: point for text in tidy if "," in text and _DECIMAL.fullmatch(point := text.replace(",", "."))
            }
        return [tidy[text] for text in texts]

    def labels(self, place: int) -> list[str]:
        """A target's cells. A word such as NA is missing among numbers, and a label among other words."""
        labels = self.categories(place)
        if all(map(is_number, set(labels) - {""})):
            return labels
        return self.categories(place, words=())

    def values(self, columns: Sequence[Column], rows: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        """What `Encoder.encode` takes for `rows`. Columns are found by name."""
        if absent := [column.name for column in columns if column.name not in self.table]:
            self.table.place(absent[0], f"the model needs {listed(absent)}" if absent[1:] else "the model needs it")
        return {column.name: self._values(column, rows) for column in columns}

    def cell(self, place: int, row: int) -> str:
        text, name = self.table.cells(place)[row], self.table.header[place]
        return f"{self.table.where(row)}: {quoted(text)} in column {quoted(name)}"

    def not_a_number(self, place: int, row: int, remedy: str = "") -> InputError:
        return InputError(
            f"{self.cell(place, row)} is not a number; correct it, or list it in --missing if it marks a gap{remedy}"
        )

    def _values(self, column: Column, rows: np.ndarray | slice) -> np.ndarray:
        place = self.table.place(column.name, "the model needs it")
        if isinstance(column, NumberColumn):
            return self.numbers(place)[rows]
        texts = np.array(self.categories(place), object)[rows].tolist()
        places = places_among(column.categories, texts)
        if unseen := [texts[row] for row in np.flatnonzero(places < 0) if texts[row]]:
            self.notices.append(
                f"{self.table.path}: column {quoted(self.table.header[place])} has categories unseen in training, "
                f"which count as missing: {listed(sorted(set(unseen)), 5)} ({len(unseen):,} of {len(texts):,} rows)"
            )
        return places

    def _decimal_mark(self, texts: list[str]) -> str | None:
        """By the column's own numbers, or else the other columns'. None if nothing settles the likes of 1,234."""
        if self.table.separator is not None and self.options.decimal:
            return self.options.decimal
        column = "\n".join(texts)
        present = [mark for mark in _OTHER if mark in column]
        point_is_usual = present == ["."] and self.table.separator in (",", None)
        if not present or (point_is_usual and "," not in self._table_marks):
            return "."
        if len(present) == 1 and _ONLY_WITH[present[0]].search(column):
            return present[0]
        votes = {mark: len(_ONLY_WITH[mark].findall(column)) for mark in _OTHER}
        if any(votes.values()) or not _EITHER_WAY.search(column):
            return max(votes, key=votes.__getitem__)
        # A workbook's true numbers come with a point in any country, so they say nothing of numbers typed as text.
        if self.options.decimal or point_is_usual or self.table.separator is None:
            return self.options.decimal
        if len(self._table_marks) == 1:
            return self._table_marks[0]
        return "." if present == ["."] and self.table.separator != ";" else None

    @cached_property
    def _table_marks(self) -> list[str]:
        start = "\n".join(cell.strip() for cell in self.table.blocks[0].ravel().tolist())
        return [mark for mark in _OTHER if _ONLY_WITH[mark].search(start)]
