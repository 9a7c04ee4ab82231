"""What the text in a table's cells means: a number, a category or a missing value."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ddenn.data.encoder import Encoder, NumberColumn, in_full
from ddenn.data.options import DataOptions
from ddenn.data.tables import TextTable, listed, quoted
from ddenn.errors import InputError

BLANKS = frozenset({"", "?"})
# These are missing among numbers. Among words they may be meant, as NA is for North America.
MISSING_WORDS = frozenset(
    spelling for word in ("NA", "N/A", "#N/A", "NaN", "Null") for spelling in (word, word.lower(), word.upper())
)
_LARGEST = 1e300  # leaves room to subtract and scale
_SPACERS = " '\u2019\u00a0\u202f\u2009"  # between thousands
_ALL = slice(None)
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
_WHOLE = re.compile(rf"([-+{_MINUS}]?)(0|[1-9][0-9]*)(?:\.0*)?")
_USUAL_MARK = {",": ".", ";": ","}  # by separator


def category_key(text: str, as_version_0_1: bool = False) -> str:
    """Equal for the spellings that saving a file can swap: 2, +2 and 2.0, True and TRUE, one space and another.

    Version 0.1 told +2 from 2, and took 3.10 for 3.1.
    """
    if as_version_0_1:
        if _DECIMAL.fullmatch(text):
            return text.rstrip("0").rstrip(".")
    elif whole := _WHOLE.fullmatch(text):
        return whole[2] if whole[1] in "+" or whole[2] == "0" else f"-{whole[2]}"
    return text.lower() if text.lower() in ("true", "false") else " ".join(text.split())


def is_number(text: str, marks: str = ".") -> bool:
    return any(_NUMBER[mark].fullmatch(text) for mark in marks)


def _all_numbers(texts: Iterable[str]) -> bool:
    return all(map(is_number, set(texts) - {""}))


def _number(text: str, mark: str, otherwise: float = np.nan) -> float:
    return float(text.translate(_TO_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else otherwise


def _parse(texts: list[str], mark: str) -> np.ndarray:
    if not _NOT_PLAIN[mark].search("".join(texts)):
        with suppress(ValueError):  # the usual column, without a pattern match a cell
            return np.array([float(text.replace(",", ".") or "nan") for text in texts])
    values = {text: _number(text, mark) for text in set(texts)}
    return np.array([values[text] for text in texts], float)


class CellReader:
    """Reads the columns of one table, to fit an encoder or for one that is `trained`.

    `notices` gathers what the user should hear of.
    """

    def __init__(
        self, table: TextTable, options: DataOptions, trained: Encoder | None = None, as_version_0_1: bool = False
    ) -> None:
        self.table = table
        self.options = options
        self.trained = trained
        self.as_version_0_1 = trained.dialect is None if trained else as_version_0_1
        self.notices = list(table.notices)
        self.decimal_marks: dict[int, str] = {}  # of the columns that were read as numbers and have a mark
        self._parsed: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        if trained and options.missing != ("",):
            self.options = replace(options, missing=trained.missing + options.missing)
        if trained and trained.dialect and not (table.separator or trained.dialect.separator or options.decimal):
            self.options = replace(self.options, decimal=trained.dialect.decimal)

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
        if any(sign in "".join(texts) for sign in _OTHER):
            self.decimal_marks[place] = mark
        values = _parse(texts, mark)
        values[np.abs(values) > _LARGEST] = np.nan
        words = np.array([row for row in np.flatnonzero(np.isnan(values)) if texts[row]], np.int64)
        values[np.isin(values, [_number(gap, ".") for gap in self.options.missing])] = np.nan  # -999 covers -999.0
        return values, words

    def numbers(self, place: int) -> np.ndarray:
        values, words = self.numbers_and_words(place)
        if len(words):
            unnamed = words[0] == 0 and self.table.header[place] == str(place + 1)
            raise self.not_a_number(
                place, words[0], "; if this line holds names, give its number as --header-row" * bool(unnamed)
            )
        return values

    def categories(self, place: int, words: Collection[str]) -> list[str]:
        texts = self.texts(place, words)
        tidy = {text: unicodedata.normalize("NFC", text) for text in set(texts)}
        if self.table.separator not in (",", None) and self._decimal_mark(list(tidy)) == ",":
            tidy |= {
                text: point for text in tidy if "," in text and _DECIMAL.fullmatch(point := text.replace(",", "."))
            }
        return [tidy[text] for text in texts]

    def labels(self, place: int, rows: np.ndarray | slice = _ALL, known: Sequence[str] = ()) -> list[str]:
        """A column's categories. A word such as NA is missing if the others, or those `known`, are all numbers."""
        if not known or _all_numbers(known):
            labels = np.array(self.categories(place, MISSING_WORDS), object)[rows].tolist()
            if known or _all_numbers(labels):
                return labels
        return np.array(self.categories(place, ()), object)[rows].tolist()

    def distinct(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Each in its shortest spelling: numbers by value, then words. The order of the rows plays no part."""
        spellings = sorted(set(labels) - {""}, key=lambda text: (len(text), text), reverse=True)
        shortest = {category_key(text, self.as_version_0_1): text for text in spellings}.values()
        return tuple(sorted(shortest, key=lambda text: (_number(text, ".", np.inf), text.casefold(), text)))

    def places(self, known: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """The place of each label among the `known` ones, or -1."""
        by_key = {category_key(label, self.as_version_0_1): place for place, label in enumerate(known)}
        places = {label: by_key.get(category_key(label, self.as_version_0_1), -1) for label in set(labels)}
        if self.trained and not self.as_version_0_1:  # the training table may have had the other decimal mark
            for label in [label for label in places if places[label] < 0 and is_number(label, ".,")]:
                places[label] = by_key.get(category_key(label.translate(str.maketrans(_OTHER))), -1)
        return np.array([places[label] for label in labels], np.int32)

    def class_numbers(self, place: int, classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """For a target whose classes are settled: each row's class number or -1, and its label."""
        labels = self.labels(place, known=classes)
        numbers = self.places(classes, labels)
        # UCI's test files end each row with a full stop, as C4.5 wants it.
        without_stop = self.places(classes, [label.removesuffix(".") for label in labels])
        if len(stopped := np.flatnonzero((numbers < 0) & (without_stop >= 0))):
            self.notices.append(f"{self.cell(place, stopped[0])} and others are read without their full stop")
        return np.where(numbers < 0, without_stop, numbers), labels

    def values(self, encoder: Encoder, rows: np.ndarray | slice = _ALL) -> dict[str, np.ndarray]:
        """What `encoder.encode` takes for `rows`. Columns are found by name."""
        if absent := [column.name for column in encoder.columns if column.name not in self.table]:
            self.table.place(absent[0], f"the model needs {listed(absent)}" if absent[1:] else "the model needs it")
        values, empty, far = {}, [], []
        for column in encoder.columns:
            place = self.table.place(column.name, "the model needs it")
            name = quoted(self.table.header[place])
            if isinstance(column, NumberColumn):
                values[column.name] = numbers = self.numbers(place)[rows]
                gaps, span = np.isnan(numbers).sum(), column.high - column.low
                if len(outside := numbers[(numbers < column.low - span) | (numbers > column.high + span)]):
                    far.append(
                        f"{name} in {len(outside):,} of {len(numbers):,} rows ({in_full(outside[0])}, where training "
                        f"had {in_full(column.low)} to {in_full(column.high)})"
                    )
            else:
                labels = self.labels(place, rows, column.categories)
                values[column.name], gaps = self._places_of_inputs(name, column.categories, labels), labels.count("")
            if 2 * gaps > (count := len(values[column.name])):
                empty.append(f"{name} is empty in {'all' if gaps == count else f'{gaps:,} of'} {count:,} rows")
        if self.trained:
            self.mention(empty, "{}; an empty number counts as the training median, and an empty category as none")
            self.mention(far, "values lie far outside the training range, so check the unit and decimal mark: {}")
        return values

    def mention(self, findings: Sequence[str], notice: str) -> None:
        """One notice for the like findings of several columns, which take the place of {} in it."""
        if findings:
            more = f", and {len(findings) - 5:,} more columns" if len(findings) > 5 else ""
            self.notices.append(f"{self.table.path}: " + notice.format(", ".join(findings[:5]) + more))

    def cell(self, place: int, row: int) -> str:
        text, name = self.table.cells(place)[row], self.table.header[place]
        return f"{self.table.where(row)}: {quoted(text)} in column {quoted(name)}"

    def not_a_number(self, place: int, row: int, remedy: str = "") -> InputError:
        return InputError(
            f"{self.cell(place, row)} is not a number; correct it, or list it in --missing if it marks a gap{remedy}"
        )

    def _places_of_inputs(self, name: str, categories: Sequence[str], labels: list[str]) -> np.ndarray:
        places = self.places(categories, labels)
        if unseen := [labels[row] for row in np.flatnonzero(places < 0) if labels[row]]:
            self.notices.append(
                f"{self.table.path}: column {name} has categories unseen in training, "
                f"which count as missing: {listed(sorted(set(unseen)), 5)} ({len(unseen):,} of {len(labels):,} rows)"
            )
        return places

    def _decimal_mark(self, texts: list[str]) -> str | None:
        """By the column's numbers, or else the training table's or the other columns'. None if 1,234 stays open."""
        if self.table.separator is not None and self.options.decimal:
            return self.options.decimal
        column = "\n".join(texts)
        present = [mark for mark in _OTHER if mark in column]
        point_is_usual = present == ["."] and self.table.separator in (",", None)
        if not present or (point_is_usual and "," not in self._table_marks and self._trained_mark != ","):
            return "."
        if len(present) == 1 and _ONLY_WITH[present[0]].search(column):
            return present[0]
        votes = {mark: len(_ONLY_WITH[mark].findall(column)) for mark in _OTHER}
        if any(votes.values()) or not _EITHER_WAY.search(column):
            return max(votes, key=votes.__getitem__)
        if self._trained_mark:
            assert self.trained and self.trained.dialect and self.table.separator
            usual = _USUAL_MARK.get(self.table.separator, self._trained_mark)
            as_trained = self.table.separator == self.trained.dialect.separator or usual == self._trained_mark
            return self._trained_mark if as_trained else None
        # A workbook's true numbers come with a point in any country, so they say nothing of numbers typed as text.
        if self.options.decimal or point_is_usual or self.table.separator is None:
            return self.options.decimal
        if len(self._table_marks) == 1:
            return self._table_marks[0]
        return "." if present == ["."] and self.table.separator != ";" else None

    @cached_property
    def _trained_mark(self) -> str | None:
        """The training table's decimal mark, unless this table's numbers show that it has the other one."""
        if not (self.table.separator and self.trained and self.trained.dialect and self.trained.dialect.decimal):
            return None
        mark = self.trained.dialect.decimal
        names = [column.name for column in self.trained.columns if isinstance(column, NumberColumn)]
        columns = ("\n".join(self.texts(self.table.place(name, "an input"))) for name in names if name in self.table)
        other = _OTHER[mark]
        return None if any(other in column and _ONLY_WITH[other].search(column) for column in columns) else mark

    @cached_property
    def _table_marks(self) -> list[str]:
        start = "\n".join(cell.strip() for cell in self.table.blocks[0].ravel().tolist())
        return [mark for mark in _OTHER if _ONLY_WITH[mark].search(start)]
