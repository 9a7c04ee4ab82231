"""What the text in a table's cells means: a number, a category or a missing value."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ddenn.data.encoder import TABLE_RULES, CategoryColumn, Encoder, NumberColumn
from ddenn.data.numerals import DECIMAL, EITHER_WAY, ONLY_WITH, OTHER_MARK, is_number, number_in, numbers_in
from ddenn.data.options import DataOptions
from ddenn.data.spelling import category_key, corrections, loose_key, usual_spellings
from ddenn.data.tables import TextTable, listed, quoted
from ddenn.errors import InputError, in_full

BLANKS = frozenset({"", "?"})
# These are missing among numbers. Among words they may be meant, as NA is for North America.
MISSING_WORDS = frozenset(
    spelling for word in ("NA", "N/A", "#N/A", "NaN", "Null") for spelling in (word, word.lower(), word.upper())
)
_LARGEST = 1e300  # leaves room to subtract and scale
_ALL = slice(None)
_USUAL_MARK = {",": ".", ";": ","}  # by separator
_MOST_NAMED = 5  # columns or values in one notice


def _all_numbers(texts: Iterable[str]) -> bool:
    return all(map(is_number, set(texts) - {""}))


class CellReader:
    """Reads the columns of one table, either to fit an encoder by some `rules`, or for one that is `trained`.

    A column is named by its place in the header. `notices` gathers what the user should hear of.
    """

    def __init__(
        self, table: TextTable, options: DataOptions, trained: Encoder | None = None, rules: str = TABLE_RULES
    ) -> None:
        self.table = table
        self.options = options
        self.trained = trained
        self.rules = trained.table_rules if trained else rules
        self.notices = list(table.notices)
        self.decimal_marks: dict[int, str] = {}  # of the columns that were read as numbers and have a mark
        self._parsed: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._corrections: dict[int, dict[str, str]] = {}

        if trained and options.missing != ("",):
            self.options = replace(options, missing=trained.missing + options.missing)
        if trained and trained.dialect and not (table.separator or trained.dialect.separator or options.decimal):
            self.options = replace(self.options, decimal=trained.dialect.decimal)

    @property
    def as_version_0_1(self) -> bool:
        return self.rules == "0.1"

    @property
    def has_rules_of_0_4(self) -> bool:
        """Whether slips of spelling are corrected, and row numbers left out."""
        return self.rules not in ("0.1", "0.3")

    def keep_rows(self, kept: np.ndarray) -> None:
        self.table.keep_rows(kept)
        self._parsed.clear()

    def texts(self, place: int, words: Collection[str] = MISSING_WORDS) -> list[str]:
        """Gives a column's cells, with every missing value as the empty text. `words` are missing values too."""
        cells = self.table.cells(place)
        if corrected := self._corrections.get(place):
            cells = [corrected.get(cell, cell) for cell in cells]

        missing = BLANKS.union(words, self.options.missing)
        return ["" if cell in missing else cell for cell in cells]

    def numbers_and_words(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Gives a column's numbers, with NaN where there is none, and the rows whose cell is text."""
        if place not in self._parsed:
            self._parsed[place] = self._parse_column(place)
        return self._parsed[place]

    def numbers(self, place: int) -> np.ndarray:
        """Gives a column's numbers, with NaN for a missing one. Any text is an error."""
        values, words = self.numbers_and_words(place)
        if len(words):
            may_be_header = words[0] == 0 and self.table.header[place] == str(place + 1)
            remedy = "; if this line holds names, give its number as --header-row" if may_be_header else ""
            raise self.not_a_number(place, words[0], remedy)
        return values

    def correct_slips(self, place: int, rows: np.ndarray | slice = _ALL, merge_all: bool = False) -> None:
        """Has a column's rare spellings read as the usual ones of `rows`, as `usual_spellings` judges them."""
        if self.has_rules_of_0_4:
            cells = np.array(self.table.cells(place), object)[rows].tolist()
            self._correct(place, usual_spellings(cells, merge_all))

    def correct_to(self, place: int, known: Sequence[str]) -> None:
        """Has a later table's column read in the spellings that are `known` from training."""
        if self.has_rules_of_0_4 and self.trained:
            self._correct(place, [*known, *self.options.missing])

    def labels(self, place: int, rows: np.ndarray | slice = _ALL, known: Sequence[str] = ()) -> list[str]:
        """Gives a column's categories. A word such as NA is missing if the others, or those `known`, are numbers."""
        if not known or _all_numbers(known):
            labels = np.array(self._categories(place, MISSING_WORDS), object)[rows].tolist()
            if known or _all_numbers(labels):
                return labels
        return np.array(self._categories(place, ()), object)[rows].tolist()

    def distinct(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Lists each category in its shortest spelling: numbers by value, then words, in whatever order they came."""
        spellings = sorted(set(labels) - {""}, key=lambda text: (len(text), text), reverse=True)
        shortest = {category_key(text, self.as_version_0_1): text for text in spellings}.values()
        return tuple(sorted(shortest, key=lambda text: (number_in(text, otherwise=np.inf), text.casefold(), text)))

    def places(self, known: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """Gives the place of each label among the `known` ones, or -1."""
        by_key = {category_key(label, self.as_version_0_1): place for place, label in enumerate(known)}
        places = {label: by_key.get(category_key(label, self.as_version_0_1), -1) for label in set(labels)}

        if self.trained and not self.as_version_0_1:  # the training table may have had the other decimal mark
            for label in [label for label in places if places[label] < 0 and is_number(label, ".,")]:
                places[label] = by_key.get(category_key(label.translate(str.maketrans(OTHER_MARK))), -1)

        return np.array([places[label] for label in labels], np.int32)

    def class_numbers(self, place: int, classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Reads a target whose classes are settled. Gives each row's class number or -1, and its label."""
        self.correct_to(place, classes)
        labels = self.labels(place, known=classes)
        numbers = self.places(classes, labels)

        # UCI's test files end each row with a full stop, as C4.5 wants it.
        without_stop = self.places(classes, [label.removesuffix(".") for label in labels])
        stopped = np.flatnonzero((numbers < 0) & (without_stop >= 0))
        if len(stopped):
            self.notices.append(f"{self.cell(place, stopped[0])} and others are read without their full stop")

        return np.where(numbers < 0, without_stop, numbers), labels

    def values(self, encoder: Encoder, rows: np.ndarray | slice = _ALL) -> dict[str, np.ndarray]:
        """Gives what `encoder.encode` takes for `rows`. Columns are found by name."""
        if absent := [column.name for column in encoder.columns if column.name not in self.table]:
            self.table.place(absent[0], f"the model needs {listed(absent)}" if absent[1:] else "the model needs it")

        values = {}
        mostly_empty: list[str] = []
        far: list[str] = []
        for column in encoder.columns:
            place = self.table.place(column.name, "the model needs it")
            name = quoted(self.table.header[place])
            if isinstance(column, NumberColumn):
                values[column.name] = self.numbers(place)[rows]
                gaps = int(np.isnan(values[column.name]).sum())
                far += _far_values(name, column, values[column.name])
            else:
                values[column.name], gaps = self._places_of_inputs(place, column, rows)

            count = len(values[column.name])
            if 2 * gaps > count:
                mostly_empty.append(f"{name} is empty in {'all' if gaps == count else f'{gaps:,} of'} {count:,} rows")

        if self.trained:
            self.mention(
                mostly_empty, "{}; an empty number counts as the training median, and an empty category as none"
            )
            self.mention(far, "values lie far outside the training range, so check the unit and decimal mark: {}")
        return values

    def mention(self, findings: Sequence[str], notice: str) -> None:
        """Gives one notice for the like findings of several columns, which take the place of {} in it."""
        if findings:
            unnamed = len(findings) - _MOST_NAMED
            more = f", and {unnamed:,} more columns" if unnamed > 0 else ""
            self.notices.append(f"{self.table.path}: " + notice.format(", ".join(findings[:_MOST_NAMED]) + more))

    def cell(self, place: int, row: int) -> str:
        """Names a cell and its text, for a message."""
        text, name = self.table.cells(place)[row], self.table.header[place]
        return f"{self.table.where(row)}: {quoted(text)} in column {quoted(name)}"

    def not_a_number(self, place: int, row: int, remedy: str = "") -> InputError:
        return InputError(
            f"{self.cell(place, row)} is not a number; correct it, or list it in --missing if it marks a gap{remedy}"
        )

    def _parse_column(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        texts = self.texts(place)
        mark = self._decimal_mark(texts)
        if mark is None:
            row = next(row for row, text in enumerate(texts) if EITHER_WAY.search(text))
            raise InputError(
                f"{self.cell(place, row)} could be a decimal fraction or a count of thousands; "
                "name the decimal mark with --decimal point or --decimal comma"
            )
        if any(sign in "".join(texts) for sign in OTHER_MARK):
            self.decimal_marks[place] = mark

        values = numbers_in(texts, mark)
        values[np.abs(values) > _LARGEST] = np.nan
        words = [row for row in np.flatnonzero(np.isnan(values)) if texts[row]]

        # Among numbers, a mark for a gap cannot be meant otherwise, however it is typed.
        if words and self.has_rules_of_0_4 and not np.isnan(values).all():
            marks = {loose_key(gap) for gap in MISSING_WORDS.union(self.options.missing)}
            gaps = {text for text in {texts[row] for row in words} if loose_key(text) in marks}
            words = [row for row in words if texts[row] not in gaps]

        values[np.isin(values, [number_in(gap) for gap in self.options.missing])] = np.nan  # -999 covers -999.0
        return values, np.array(words, np.int64)

    def _correct(self, place: int, usual: Iterable[str]) -> None:
        slips = corrections(set(self.table.cells(place)) - set(self.options.missing), usual)
        for label in self.table.categorical.get(place, ()):  # the file itself declares that these are meant
            slips.pop(label, None)
        self._corrections[place] = slips

        if slips:
            pairs = [f"{quoted(slip)} as {quoted(spelling)}" for slip, spelling in slips.items()]
            more = f", and {len(pairs) - _MOST_NAMED:,} more" if len(pairs) > _MOST_NAMED else ""
            self.notices.append(
                f"{self.table.path}: column {quoted(self.table.header[place])} is read in its usual spelling: "
                f"{', '.join(pairs[:_MOST_NAMED])}{more}; if another value is meant, give it another name"
            )

    def _categories(self, place: int, words: Collection[str]) -> list[str]:
        """Gives a column's texts in one form of Unicode, and with a point as any decimal mark."""
        texts = self.texts(place, words)
        tidy = {text: unicodedata.normalize("NFC", text) for text in set(texts)}

        if self.table.separator not in (",", None) and self._decimal_mark(list(tidy)) == ",":
            with_point = {text: text.replace(",", ".") for text in tidy if "," in text}
            tidy |= {text: number for text, number in with_point.items() if DECIMAL.fullmatch(number)}

        return [tidy[text] for text in texts]

    def _places_of_inputs(self, place: int, column: CategoryColumn, rows: np.ndarray | slice) -> tuple[np.ndarray, int]:
        """Gives each row's place among the column's categories, and the number of empty cells."""
        self.correct_to(place, column.categories)
        labels = self.labels(place, rows, column.categories)
        places = self.places(column.categories, labels)

        if unseen := [labels[row] for row in np.flatnonzero(places < 0) if labels[row]]:
            self.notices.append(
                f"{self.table.path}: column {quoted(self.table.header[place])} has categories unseen in training, "
                f"which count as missing: {listed(sorted(set(unseen)), 5)} ({len(unseen):,} of {len(labels):,} rows)"
            )
        return places, labels.count("")

    def _decimal_mark(self, texts: list[str]) -> str | None:
        """Finds a column's decimal mark, or gives None if a number such as 1,234 could be read either way.

        The column's own numbers decide first, then the training table's, and then those of the other columns.
        """
        separator = self.table.separator
        if separator is not None and self.options.decimal:
            return self.options.decimal

        column = "\n".join(texts)
        present = [mark for mark in OTHER_MARK if mark in column]
        point_is_usual = present == ["."] and separator in (",", None)
        if not present or (point_is_usual and "," not in self._table_marks and self._trained_mark != ","):
            return "."
        if len(present) == 1 and ONLY_WITH[present[0]].search(column):
            return present[0]

        votes = {mark: len(ONLY_WITH[mark].findall(column)) for mark in OTHER_MARK}
        if any(votes.values()) or not EITHER_WAY.search(column):
            return max(votes, key=votes.__getitem__)

        if self._trained_mark:
            assert self.trained and self.trained.dialect and separator
            usual = _USUAL_MARK.get(separator, self._trained_mark)
            as_trained = separator == self.trained.dialect.separator or usual == self._trained_mark
            return self._trained_mark if as_trained else None

        # A workbook's true numbers come with a point in any country, so they say nothing of numbers typed as text.
        if self.options.decimal or point_is_usual or separator is None:
            return self.options.decimal
        if len(self._table_marks) == 1:
            return self._table_marks[0]
        return "." if present == ["."] and separator != ";" else None

    @cached_property
    def _trained_mark(self) -> str | None:
        """The training table's decimal mark, unless this table's numbers show that it has the other one."""
        if not (self.table.separator and self.trained and self.trained.dialect and self.trained.dialect.decimal):
            return None

        mark = self.trained.dialect.decimal
        other = OTHER_MARK[mark]
        names = [column.name for column in self.trained.columns if isinstance(column, NumberColumn)]
        columns = ("\n".join(self.texts(self.table.place(name, "an input"))) for name in names if name in self.table)
        return None if any(other in column and ONLY_WITH[other].search(column) for column in columns) else mark

    @cached_property
    def _table_marks(self) -> list[str]:
        """The decimal marks that some number in the table's first rows needs."""
        start = "\n".join(cell.strip() for cell in self.table.blocks[0].ravel().tolist())
        return [mark for mark in OTHER_MARK if ONLY_WITH[mark].search(start)]


def _far_values(name: str, column: NumberColumn, numbers: np.ndarray) -> list[str]:
    """Describes any numbers that lie further outside the training range than that is wide."""
    span = column.high - column.low
    outside = numbers[(numbers < column.low - span) | (numbers > column.high + span)]
    if not len(outside):
        return []

    trained = f"{in_full(column.low)} to {in_full(column.high)}"
    return [
        f"{name} in {len(outside):,} of {len(numbers):,} rows ({in_full(outside[0])}, where training had {trained})"
    ]
