"""Where a table starts among the first rows of a file.

The header is the row that holds the column names we came for, unless that row looks like the data around it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high, median_low

from ddenn.data.cells import BLANKS, MISSING_WORDS
from ddenn.data.numerals import is_number
from ddenn.data.tables import MAX_COLUMNS, Row, column_key, filled_width

_COMMENT_MARKS = ("#", "%", "|", ";", "@", "//")
_COLUMNS_COMPARED = 100


@dataclass(frozen=True)
class Header:
    line: int  # of the names, or of the first row where there are none
    cells: list[str]
    hits: int = 0  # wanted names in it
    usual_width: int = 0  # of the rows round it
    doubtful: bool = False  # it is the first row and holds a wanted name, but looks like data
    one_short: bool = False  # every row below has one cell more


def is_comment(line: str) -> bool:
    return line.startswith(_COMMENT_MARKS) and not line.upper().startswith("#N/A")


def find_header(rows: Iterable[Row], keys: set[str], header_row: int | None) -> Header:
    """Finds the first row with the most wanted names. A title that has one of them is narrower than the table."""
    filled = {line: cells for line, cells in rows if filled_width(cells)}
    usual = median_low([filled_width(cells) for cells in filled.values()] or [0])
    hits = {
        line: len(keys.intersection(map(column_key, cells[:MAX_COLUMNS])))
        for line, cells in filled.items()
        if header_row in (None, line)
    }
    if not hits:
        return Header(0, [])

    comments = {line for line in hits if is_comment(filled[line][0])}
    widths = {line: filled_width(filled[line]) for line in hits}
    wide = {line for line in hits if widths[line] == usual or (widths[line] > usual and line not in comments)}

    # R leaves out the name of the first column, so its header is one cell short.
    first = next(
        (line for line in hits if line in wide or (widths[line] > 1 and _is_one_short(line, filled))), min(hits)
    )

    line = max(hits, key=lambda line: (hits[line], line in wide, line not in comments))
    is_certain = header_row or 1 < hits[line] == len(keys)
    below_others = any(above < line for above in wide)

    doubtful = False
    if not hits[line] or (not is_certain and _is_data(line, filled, keys, below_others)):
        doubtful = bool(hits[line] and (hits[first] or line < first))
        line = first
    return Header(line, filled[line], hits[line], usual, doubtful, _is_one_short(line, filled))


def find_first_row(rows: Iterable[Row]) -> Header:
    """Finds where a table with no names begins, below any comments and titles. Its columns are named 1, 2 and so on."""
    filled = {line: cells for line, cells in rows if filled_width(cells)}
    plain = [cells for cells in filled.values() if not is_comment(cells[0])] or list(filled.values())
    usual = median_high([len(cells) for cells in plain] or [0])

    for line, cells in filled.items():
        comment = is_comment(cells[0])
        if comment and len(cells) != usual:
            continue
        if not (comment or filled_width(cells) == 1 < usual or len(cells) < usual) or _likeness(line, filled)[0]:
            return Header(line, [str(place + 1) for place in range(usual)], usual_width=usual)
    return Header(0, [])


def _is_one_short(line: int, rows: dict[int, list[str]]) -> bool:
    below = [cells for number, cells in rows.items() if number > line and cells != rows[line]]
    return all(len(cells) == len(rows[line]) + 1 for cells in below) and any(cells[-1].strip() for cells in below)


def _is_data(line: int, rows: dict[int, list[str]], keys: set[str], below_others: bool) -> bool:
    """Says whether a row that holds a wanted name looks like the data around it."""
    cells = rows[line]
    wanted = [place for place, cell in enumerate(cells) if column_key(cell) in keys][:_COLUMNS_COMPARED]
    like, unlike = _likeness(line, rows, wanted)
    if below_others:
        return len(like) >= max(1, len(unlike)) or filled_width(cells) == 1 < filled_width(rows[max(rows)])

    # Numbers that count up are names: years, or the 0, 1, 2 that pandas writes.
    counted = [int(cell) for cell in cells[:_COLUMNS_COMPARED] if cell.strip().isdecimal() and len(cell) < 9]
    if len(counted) > 2 and len(counted) >= len(like) and all(b == a + 1 for a, b in pairwise(counted)):
        return False
    return not unlike and like.issuperset(wanted) and 2 * len(like) > min(filled_width(cells), _COLUMNS_COMPARED)


def _likeness(line: int, rows: dict[int, list[str]], also: Sequence[int] = ()) -> tuple[set[int], set[int]]:
    """Finds the places of a row's cells that look like their column's other values, and of its words above numbers."""
    row = rows[line]
    others = [cells for number, cells in rows.items() if number != line]
    if others.count(row) < max(2, len(others) / 10):  # a few copies may be the headers of joined files
        others = [cells for cells in others if cells != row]

    like, unlike = set(), set()
    for place in {*range(min(len(row), _COLUMNS_COMPARED)), *also}:
        cell = row[place].strip()
        column = [text for cells in others if place < len(cells) and (text := cells[place].strip()) not in BLANKS]
        numbers = 2 * sum(is_number(text, ".,") for text in column) > len(column)
        if cell in column or (numbers and (is_number(cell, ".,") or cell in MISSING_WORDS)) or cell == "?":
            like.add(place)
        elif cell and numbers:
            unlike.add(place)
    return like, unlike
