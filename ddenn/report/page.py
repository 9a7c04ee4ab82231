"""The report as one HTML page, which loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from ddenn.report.cells import TextTable
from ddenn.report.figures import Picture

_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>ddenn report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 76rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #bbb; margin-top: 2.5rem }
h3, summary { font-size: 1rem; font-weight: bold; margin: 1.8rem 0 .5rem }
summary { cursor: pointer }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; text-align: right; white-space: nowrap }
th { border-bottom: 1px solid #1a1a1a }
.text { text-align: left }
tbody tr:nth-child(even) { background: #f2f4f6 }
ul, figcaption { color: #444; font-size: 14px }
p { max-width: 62rem; font-size: 17px }
figure { margin: 2rem 0 }
img { width: 62rem; max-width: 100% }
</style>
<h1>ddenn report</h1>
<nav><a href="#tables">Tables</a> | <a href="#figures">More figures</a></nav>"""


def as_html(tables: Sequence[TextTable], figures: Sequence[Picture], warnings: Sequence[str]) -> str:
    """Makes the page, with the answer and the main figures first. The figures are SVG images."""
    parts = [_HEAD]
    if warnings:
        parts += ["<h2>Warnings</h2>", _list(warnings)]
    parts += [_table(table) for table in tables if table.leads]
    parts += [_figure(figure) for figure in figures if figure.leads]
    parts += ['<h2 id="tables">Tables</h2>', *(_table(table) for table in tables if not table.leads)]
    parts += ['<h2 id="figures">More figures</h2>', *(_figure(figure) for figure in figures if not figure.leads)]
    return "\n".join([*parts, "</html>\n"])


def _figure(figure: Picture) -> str:
    caption, source = escape(figure.caption), f"data:image/svg+xml;base64,{b64encode(figure.image).decode()}"
    return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def _list(items: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def _table(table: TextTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        texts = [f'<{tag} class="text">{escape(cell)}</{tag}>' for cell in cells[: table.text_columns]]
        numbers = [f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[table.text_columns :]]
        return "".join(["<tr>", *texts, *numbers])

    notes = table.notes + table.hints
    if table.rows:
        rows = "\n".join(row("td", cells) for cells in table.rows)
        body = f'<div class="wide"><table><thead>{row("th", table.header)}<tbody>\n{rows}</table></div>\n{_list(notes)}'
    else:
        body = "".join(f"<p>{escape(note)}</p>" for note in notes)

    if table.folded:
        return f"<details><summary>{escape(table.title)}</summary>{body}</details>"
    return f"<h3>{escape(table.title)}</h3>\n{body}"
