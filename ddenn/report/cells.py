"""A table of text cells, which any renderer can show, and numbers as such cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ddenn.report.groups import Group

BLANK = "-"
Row = dict[str, str]


@dataclass
class TextTable:
    title: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)  # none where the notes are all that can be said
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1  # the rest are numbers
    detail: bool = False  # a page shows it folded
    leads: bool = False  # it is part of the answer, with which a report opens


def table_of(title: str, rows: list[Row], notes: list[str], text_columns: int = 1, detail: bool = False) -> TextTable:
    """A column of numbers that is blank in every row is left out."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    filled = {name for row in rows for name, cell in row.items() if cell != BLANK}
    header = names[:text_columns] + [name for name in names[text_columns:] if name in filled]
    cells = [[row.get(name, BLANK) for name in header] for row in rows]
    return TextTable(title, header, cells, notes, text_columns, detail)


def number(value: float | None, form: str) -> str:
    return BLANK if value is None or math.isnan(value) else format(value, form)


def spread(figures: Sequence[float], form: str) -> str:
    mean, sd, *_ = figures
    return number(mean, form) if math.isnan(sd) else f"{mean:{form}} ± {sd:{form}}"


def significant(figures: Sequence[float]) -> str:
    """Mean and sd to the same decimal place, that of the mean's fourth digit."""
    mean = abs(figures[0])
    if not 1e-4 <= mean < 1e6:
        return spread(figures, ".3g")
    return spread(figures, f".{max(0, 3 - math.floor(math.log10(mean)))}f")


def p_value(p: float) -> str:
    return f"{p:.3g}" if p > 1e-300 else "<1e-300"


def run_count(group: Group) -> str:
    finished = len(group.finished)
    return str(finished) if finished >= group.planned_runs else f"{finished} of {group.planned_runs}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
