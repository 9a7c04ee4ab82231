"""A table of text cells, which a command or any kind of report can show, and numbers as such cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

BLANK = "-"
Row = dict[str, str]


@dataclass
class TextTable:
    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)  # none where the notes are all that can be said
    notes: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)  # notes about flags and commands, which a paper has no use for
    text_columns: int = 1  # the rest are numbers
    folded: bool = False  # a page shows only its title until it is opened
    leads: bool = False  # it is part of the answer, with which a report opens

    @property
    def records(self) -> list[Row]:
        """The rows, each with its cells by the names of their columns."""
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]


def table_of(
    title: str,
    rows: list[Row],
    notes: list[str],
    hints: Sequence[str] = (),
    text_columns: int = 1,
    folded: bool = False,
) -> TextTable:
    """Makes a table of rows that name their columns. A column of numbers that is blank in every row is left out."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    filled = {name for row in rows for name, cell in row.items() if cell != BLANK}
    header = names[:text_columns] + [name for name in names[text_columns:] if name in filled]

    cells = [[row.get(name, BLANK) for name in header] for row in rows]
    return TextTable(title, header, cells, notes, list(hints), text_columns, folded)


def number(value: float | None, form: str) -> str:
    return BLANK if value is None or math.isnan(value) else format(value, form)


def mean_and_sd(figures: Sequence[float], form: str | None = None) -> str:
    """Writes the first two of `figures`. By default, both end at the decimal place of the mean's fourth digit."""
    mean, sd, *_ = figures
    if form is None and 1e-4 <= abs(mean) < 1e6:
        form = f".{max(0, 3 - math.floor(math.log10(abs(mean))))}f"
    form = form or ".3g"
    return number(mean, form) if math.isnan(sd) else f"{mean:{form}} ± {sd:{form}}"


def p_value(p: float) -> str:
    return f"{p:.3g}" if p > 1e-300 else "<1e-300"
