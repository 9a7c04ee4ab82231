"""Pieces of the comment that opens each exported file: what the model is, and what its inputs and classes mean."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from ddenn import __version__
from ddenn.data.encoder import CategoryColumn, Encoder
from ddenn.data.tables import listed

SIGNATURE = "// Written by ddenn"
_LINE_WIDTH = 116
_MOST_NAMES_SHOWN = 20

# What would open or close a comment, form a C trigraph, or start a Verilog directive.
_ACTIVE = re.compile(r"(?<=[/*])/|(?<=/)\*|(?<=\?)\?|[`\x7f]")


def shown(text: str) -> str:
    """Writes a user's name or label as a JSON string on one line of ASCII, inert in a comment of either language."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text))


def comment(lines: Iterable[str]) -> str:
    return "".join(f"// {line}".rstrip() + "\n" for line in lines)


def wrapped(code: str, indent: int, hanging: int = 0) -> str:
    """Breaks generated code, which must hold no user's text, at spaces."""
    margins: dict[str, Any] = {"initial_indent": " " * indent, "subsequent_indent": " " * (indent + hanging)}
    return textwrap.fill(code, _LINE_WIDTH, **margins, break_long_words=False, break_on_hyphens=False)


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as "1 clock" or "2 clocks"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def heading(kind: str, run: int, target: str | None = None) -> str:
    """Writes a file's first line. `kind` says what the model is, and `target` names the column that it predicts."""
    purpose = "" if target is None else f", which predicts {shown(target)}"
    return f"{SIGNATURE} {__version__} from run {run}: {kind}{purpose}.\n"


def layers_in_words(hidden: Iterable[int], activation: str) -> str:
    units = " and ".join(map(str, hidden)) or "no"
    return f"a network with {units} {activation} hidden units"


def image_rule(encoder: Encoder) -> list[str]:
    """Says how the pixels of an image become inputs."""
    assert encoder.image
    image = encoder.image
    pooled, brightest = ("mean", 255) if encoder.raw else ("sum", image.brightest)
    source = "a pixel" if image.pool == 1 else f"the {pooled} of a square of {image.pool}x{image.pool} pixels"

    return [
        f"An image has {image.height} rows of {image.width} pixels from 0 to 255. Row by row, each of the "
        f"{image.inputs} inputs",
        f"comes from {source}, as a number with the range 0 to {brightest}.",
    ]


def category_lines(column: CategoryColumn, numbers: Iterable[int]) -> list[str]:
    return [f"      {number} = {shown(name)}" for number, name in zip(numbers, column.categories, strict=True)]


def scaled_value(decimals: int, value: str = "the value") -> str:
    """Says in words that a value is multiplied by ten to the power `decimals`."""
    if not decimals:
        return value
    return f"{value} {'times' if decimals > 0 else 'over'} {10 ** abs(decimals)}"


def missing_lines(encoder: Encoder) -> list[str]:
    marks = ", ".join(map(shown, encoder.missing))
    return [f"Treat these raw values as missing, as training did: {marks}"] if marks else []


def margin_lines(measure: str | None) -> list[str]:
    """Explains the margin, which is a difference of `measure`. That is None if the export gives no margin."""
    if measure is None:
        return []
    return [f"The margin is how far the winner leads the next best, in {measure}. It is 0 in a tie."]


def closing_lines(encoder: Encoder, read: list[str], margin_measure: str | None) -> list[str]:
    """Names the columns or pixels that are `read`, numbers the classes, and explains any margin."""
    if encoder.classes:
        classes = ["Classes:", *(f"  {number} = {shown(label)}" for number, label in enumerate(encoder.classes))]
    else:
        classes = ["The result is in the target's own unit."]

    return ["", *_reading_lines(encoder, read), "", *classes, *margin_lines(margin_measure)]


def reading_summary(encoder: Encoder, read: list[str]) -> str:
    """Says on one line, for the terminal, which columns or pixels are `read`."""
    names = f": {listed(read, _MOST_NAMES_SHOWN)}" if read and not encoder.image else ""
    return f"the model reads {_share_read(encoder, read)}{names}"


def _share_read(encoder: Encoder, read: list[str]) -> str:
    return f"{len(read):,} of the {counted(len(encoder.names), 'pixel' if encoder.image else 'column')}"


def _reading_lines(encoder: Encoder, read: list[str]) -> list[str]:
    lines = [f"The model reads {_share_read(encoder, read)}{':' if read else '.'}"]

    # A line ends only between names, since one that ended in a backslash would swallow the next in C.
    for name in map(shown, read):
        if len(lines) == 1 or len(lines[-1]) + len(name) >= _LINE_WIDTH:
            lines.append(" ")
        lines[-1] += f" {name}"
    return lines
