"""Tables as terminal text, Markdown and LaTeX. Whatever a cell holds stays text.

Markdown and LaTeX go into the user's own documents, so they leave out the hints about flags.
"""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from itertools import zip_longest

from ddenn.report.cells import TextTable

LINE_WIDTH = 100
_GAP = "  "
_MOST_FOR_TEXT = 60  # of a line that is too short for a table, so that the numbers have room beside their labels
# An underscore between letters is never emphasis, and E_T reads better without a backslash.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    # After the \\ that ends a row, [ and * would be read as its arguments.
    | {letter: "{" + letter + "}" for letter in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)


def _width(text: str) -> int:
    """Counts a terminal's columns, of which a Japanese or Chinese letter takes two."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF") - bool(unicodedata.combining(letter)) for letter in text
    )


def _wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Wraps to `width` columns. textwrap counts letters, so the wide ones are taken off its allowance."""
    if _width(text) <= width:
        return [text]
    letters = max(width // 2, width - (_width(text) - len(text)), 1)
    return textwrap.wrap(text, min(letters, width), subsequent_indent=indent, break_on_hyphens=False)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(3, *map(_width, column)) for column in zip(*rows, strict=True)]


def _aligned(row: Sequence[str], widths: Sequence[int], text_columns: int) -> list[str]:
    spaces = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
    return [cell + spaces[at] if at < text_columns else spaces[at] + cell for at, cell in enumerate(row)]


def _padded(table: TextTable, escape: Callable[[str], str]) -> list[list[str]]:
    """Gives the header and the rows, with every column's cells of one width."""
    rows = [[escape(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = _widths(rows)
    return [_aligned(row, widths, table.text_columns) for row in rows]


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _fitted(table: TextTable) -> list[str]:
    """Lays a table out in lines. In one that is too wide, long texts wrap, and the last columns go to a block below."""
    widths = _widths([table.header, *table.rows])
    labels = table.text_columns
    while labels and _span(widths) > LINE_WIDTH and _span(widths[:labels]) > _MOST_FOR_TEXT:
        widths[widths.index(max(widths[:labels]))] -= 1

    repeated = max(labels, 1)  # the columns that every block begins with
    room = LINE_WIDTH - _span(widths[:repeated]) - len(_GAP)
    widths[repeated:] = [min(width, room) for width in widths[repeated:]]

    lines = []
    for block in _blocks(widths, repeated):
        own_widths = [widths[column] for column in block]
        for row in (table.header, ["-" * width for width in widths], *table.rows):
            pieces = zip_longest(*(_wrapped(row[column], widths[column]) for column in block), fillvalue="")
            lines += [_GAP.join(_aligned(piece, own_widths, labels)).rstrip() for piece in pieces]
        lines.append("")
    return lines


def _blocks(widths: list[int], repeated: int) -> list[list[int]]:
    """Deals the columns into blocks that fit a line."""
    blocks = [list(range(repeated))]
    for column in range(repeated, len(widths)):
        if _span([widths[place] for place in (*blocks[-1], column)]) > LINE_WIDTH:
            blocks.append(list(range(repeated)))
        blocks[-1].append(column)
    return blocks


def as_text(tables: Sequence[TextTable]) -> str:
    blocks = []
    for table in tables:
        lines = [*_wrapped(table.title, LINE_WIDTH, _GAP), "", *(_fitted(table) if table.rows else ())]
        lines += [line for note in table.notes + table.hints for line in _wrapped(note, LINE_WIDTH, _GAP)]
        blocks.append("\n".join(lines).rstrip())
    return "\n\n\n".join(blocks) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def as_markdown(tables: Sequence[TextTable]) -> str:
    blocks = []
    for table in tables:
        blocks.append(f"### {_markdown(table.title)}")
        if table.rows:
            header, *rows = _padded(table, _markdown)
            ends = ["-" if place < table.text_columns else ":" for place in range(len(header))]
            rule = [end.rjust(len(cell), "-") for cell, end in zip(header, ends, strict=True)]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
        if table.notes:
            blocks.append("\n".join(f"- {_markdown(note)}" for note in table.notes))
    return "\n\n".join(blocks) + "\n"


def _latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # two hyphens would become a dash


def as_latex(tables: Sequence[TextTable]) -> str:
    """Makes floats for `\\input`, each shrunk to the line if it is wider."""
    rules = "".join(rf"\providecommand{{\{place}rule}}{{\hline}}" for place in ("top", "mid", "bottom"))
    blocks = [r"% Needs \usepackage{graphicx}, and \usepackage{booktabs} for the better rules." + "\n" + rules]
    for table in tables:
        lines = [r"\begin{table}[htbp]", r"\centering\scriptsize", rf"\caption{{{_latex(table.title)}}}\smallskip"]
        if table.rows:
            lines += _tabular(table)
        lines += [r"\par\smallskip\raggedright", *(_latex(note) + r"\par" for note in table.notes), r"\end{table}"]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


def _tabular(table: TextTable) -> list[str]:
    header, *rows = (" & ".join(row) + r" \\" for row in _padded(table, _latex))
    header = re.sub(r"\b([ED])\\_([TGS])\b", r"$\1_\2$", header)  # the 2014 paper's symbols
    columns = ("l" * table.text_columns).ljust(len(table.header), "r")
    return [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
