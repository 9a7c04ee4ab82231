"""The comment that opens each exported file: what the model is, and how raw values become its inputs."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from ddenn import __version__
from ddenn.circuits.network import Circuit
from ddenn.circuits.ports import Port
from ddenn.data.encoder import FARTHEST, CategoryColumn, Column, Encoder, NumberColumn, level_step, top_level
from ddenn.model import Model
from ddenn.networks.dense import TOP_LEVEL, Dense, DenseModel
from ddenn.networks.threshold.network import Feedforward, PiSigma, ThresholdNetwork

SIGNATURE = "// Written by ddenn"
_LINE_WIDTH = 116
# What would open or close a comment, form a C trigraph, or start a Verilog directive.
_ACTIVE = re.compile(r"(?<=[/*])/|(?<=/)\*|(?<=\?)\?|[`\x7f]")


def shown(text: str) -> str:
    """A user's name or label as a JSON string on one line of ASCII, inert inside a comment of either language."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text))


def comment(lines: Iterable[str]) -> str:
    return "".join(f"// {line}".rstrip() + "\n" for line in lines)


def wrapped(code: str, indent: int, hanging: int = 0) -> str:
    """Breaks generated code, which must hold no user's text, at spaces."""
    margins: dict[str, Any] = {"initial_indent": " " * indent, "subsequent_indent": " " * (indent + hanging)}
    return textwrap.fill(code, _LINE_WIDTH, **margins, break_long_words=False, break_on_hyphens=False)


def heading(model: Model | DenseModel) -> str:
    network = model.network
    if isinstance(network, Circuit):
        kind = f"a circuit of {len(network.rules)} rule{'s' * (len(network.rules) != 1)}"
    elif isinstance(network, PiSigma):
        kind = f"a Pi-Sigma network with {sum(network.orders)} sums"
    else:
        units = " and ".join(map(str, np.atleast_1d(network.hidden))) or "no"
        activation = "threshold" if isinstance(network, Feedforward) else network.activation
        kind = f"a network with {units} {activation} hidden units"
    purpose = f", which predicts {shown(model.encoder.target_name)}" if isinstance(model, Model) else ""
    return f"{SIGNATURE} {__version__} from run {model.run}: {kind}{purpose}.\n"


def number_rule(encoder: Encoder) -> list[str]:
    uneven = any(isinstance(column, NumberColumn) and column.knots for column in encoder.columns)
    if encoder.raw:
        return ["A number reaches the circuit as a whole number. Any fraction is rounded down, unless said otherwise."]
    if encoder.levels is None:
        return [
            "A number v with the range low to high becomes the input",
            f"    (v - low) * 2 / (high - low) - 1, held within {-FARTHEST:g} and {FARTHEST:g}; 0 if low is high.",
            *["Where a column lists knots, they become even steps from -1 to 1, with straight lines between."] * uneven,
        ]
    last, top = encoder.levels - 1, top_level(encoder.levels)
    level = "k" if level_step(encoder.levels) == 1 else "2 * k"
    return [
        f"A number v with the range low to high becomes the input {level} - {top}, from {-top} to {top}, where",
        f"    k = floor((v - low) * {last} / (high - low) + 0.5), held within 0 and {last}; 0 if low is high.",
        *["Where a column lists cuts, k is instead the count of those that v reaches."] * uneven,
    ]


def level_lines(network: Dense) -> list[str]:
    ranges = [f"  input {place}: range {float(limit)!r}" for place, limit in enumerate(network.input_range)]
    return [f"An input v has the level floor(v * {TOP_LEVEL} / range + 0.5), at most {TOP_LEVEL} either way.", *ranges]


def image_rule(encoder: Encoder) -> list[str]:
    assert encoder.image
    image = encoder.image
    source = "a pixel" if image.pool == 1 else f"the sum of a square of {image.pool}x{image.pool} pixels"
    if encoder.raw:
        source = source.replace("sum", "mean")
    return [
        f"An image has {image.height} rows of {image.width} pixels from 0 to 255. Row by row, each of the "
        f"{image.inputs} inputs",
        f"comes from {source}, as a number with the range 0 to {255 if encoder.raw else image.brightest}.",
    ]


def names_read(model: Model) -> list[str]:
    """The columns or pixels on which the answer depends."""
    network, encoder, names = model.network, model.encoder, model.encoder.names
    if isinstance(network, Circuit):
        return [names[place] for place in network.columns_read]
    layers = network.layers(model.weights)
    weighed = np.concatenate(layers if isinstance(network, PiSigma) else layers[:1])[:, :-1].any(axis=0)
    if encoder.columns:
        starts = np.cumsum([0, *(column.width for column in encoder.columns[:-1])])
        varies = [not isinstance(column, NumberColumn) or column.low < column.high for column in encoder.columns]
        weighed = np.logical_or.reduceat(weighed, starts) & varies
    return [names[place] for place in np.flatnonzero(weighed)]


def share_read(model: Model, read: list[str]) -> str:
    """Such as "2 of the 4 columns"."""
    every, what = len(model.encoder.names), "pixel" if model.encoder.image else "column"
    return f"{len(read):,} of the {every:,} {what}{'s' * (every != 1)}"


def reading_lines(model: Model) -> list[str]:
    """A line ends only between names, since one that ended in a backslash would swallow the next in C."""
    read = names_read(model)
    lines = [f"The model reads {share_read(model, read)}{':' if read else '.'}"]
    for name in map(shown, read):
        if len(lines) == 1 or len(lines[-1]) + len(name) >= _LINE_WIDTH:
            lines.append(" ")
        lines[-1] += f" {name}"
    return lines


def column_lines(place: str, name: str, column: Column, levels: int | None) -> list[str]:
    start = f"  {place}  {shown(name)}:"
    if not isinstance(column, NumberColumn):
        return [f"{start} a category", *category_lines(column, range(column.width))]
    lines = [f"{start} a number, range {column.low!r} to {column.high!r}; {column.fill!r} if missing"]
    if column.knots:
        what, values = ("cuts", column.cuts(levels).tolist()) if levels else ("knots", column.knots)
        lines += wrapped(f"{what} {', '.join(map(repr, values))}", 6).splitlines()
    return lines


def category_lines(column: CategoryColumn, numbers: Iterable[int]) -> list[str]:
    return [f"      {number} = {shown(name)}" for number, name in zip(numbers, column.categories, strict=True)]


def scaled_value(decimals: int, value: str = "the value") -> str:
    """In words, a value times ten to the power `decimals`."""
    return value + f" {'times' if decimals > 0 else 'over'} {10 ** abs(decimals)}" * bool(decimals)


def code_in_words(port: Port) -> str:
    """How a number's code follows from its value, before it is held within the field."""
    if port.floating:
        return "the bits of the value as a 32-bit float, or for a negative value minus the bits of its magnitude"
    offset = f"+ {port.offset[1:]}" if port.offset.startswith("-") else f"- {port.offset}"
    value = f"(the value {offset})" if port.origin else "the value"
    if not port.scale:
        return scaled_value(port.decimals, value)
    scale = f"({port.scale})" if "/" in port.scale else port.scale
    return value + f" / {scale}" * (port.step != 1) + ", rounded to the nearest"


def missing_lines(encoder: Encoder) -> list[str]:
    marks = ", ".join(map(shown, encoder.missing))
    return [f"Treat these raw values as missing, as training did: {marks}"] if marks else []


def class_lines(encoder: Encoder) -> list[str]:
    if not encoder.classes:
        return ["The result is in the target's own unit."]
    return ["Classes:", *(f"  {number} = {shown(label)}" for number, label in enumerate(encoder.classes))]


def margin_lines(model: Model | DenseModel) -> list[str]:
    """What the header says of --scores."""
    measure = "votes" if isinstance(model.network, Circuit | ThresholdNetwork) else "output sums"
    return [f"The margin is how far the winner leads the next best, in {measure}. It is 0 in a tie."]
