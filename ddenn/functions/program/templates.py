"""Text with placeholders for the variables' values, and the rounding that their formats bring."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.program.errors import ProgramError
from ddenn.functions.variables import Variable

DEFAULT_PLACEHOLDER = "${name}"
# The part of Python's format language that writes a decimal number or text.
_FORMAT = re.compile(
    r"(?:.?[<>=^])?[-+ ]?z?#?0?(?P<width>[0-9]{0,3})(?:\.(?P<precision>[0-9]{1,2}))?(?P<type>[deEfFgGs]?)"
)
_DEFAULT_PRECISION = 6
_ALL_DIGITS = 500  # enough for any bound in fixed-point notation


class Format(NamedTuple):
    """A format such as 10.4f. Its width is the size of the field, which no value may exceed."""

    text: str
    width: int
    decimals: int | None  # in fixed-point notation
    digits: int | None  # significant ones, in any other notation that rounds

    @classmethod
    def parse(cls, text: str) -> "Format | None":
        parts = _FORMAT.fullmatch(text)
        if parts is None:
            return None

        notation = parts["type"].lower()
        precision = int(parts["precision"] or _DEFAULT_PRECISION)
        digits = None
        if notation == "e":
            digits = precision + 1
        elif notation == "g" or (not notation and parts["precision"]):
            digits = max(precision, 1)
        return cls(text, int(parts["width"] or 0), precision if notation == "f" else None, digits)

    @property
    def rounds(self) -> bool:
        return self.decimals is not None or self.digits is not None

    def nearest(self, value: float) -> float:
        """Gives the number that a program reads where `value` is written."""
        return float(f"{value:.{self.digits}g}" if self.digits else f"{value:.{self.decimals}f}")

    def resolution(self, value: float) -> float:
        """Gives the distance between the numbers that can be written near `value`."""
        if self.decimals is not None:
            return 10.0**-self.decimals
        return 10.0 ** (math.floor(math.log10(abs(value))) + 1 - self.digits) if value and self.digits else 0.0

    def directed(self, value: float, rounding: str) -> float:
        """Gives the next number that can be written, in the direction of one of `decimal`'s roundings."""
        context = Context(self.digits or _ALL_DIGITS, rounding)
        number = context.create_decimal(repr(value))
        if self.decimals is not None:
            number = context.quantize(number, Decimal(1).scaleb(-self.decimals))
        return float(number)


class Field(NamedTuple):
    """One placeholder of a template."""

    name: str
    format: Format
    written: str  # as the template has it, for messages

    def fill(self, value: Any) -> str:
        try:
            text = format(value, self.format.text) if self.format.text else str(value)
        except (ValueError, TypeError):
            raise ProgramError(f"{self.written} cannot write a value such as {value!r}") from None

        if 0 < self.format.width < len(text):
            raise ProgramError(f"a value overflows its field {self.written}", f"{text} has {len(text)} characters")
        return text


class Syntax:
    """The way in which placeholders are written, such as ${name}. Its first character, doubled, makes it plain text."""

    def __init__(self, example: Any) -> None:
        parts = example.split("name") if isinstance(example, str) else []
        if len(parts) != 2 or not all(part.strip() for part in parts):
            raise InputError(
                f'placeholder must be the word name between two marks, such as "@{{name}}", not {example!r}'
            )
        self.example = example
        self.opening, self.closing = parts

        opening, closing = map(re.escape, parts)
        can_escape = not self.opening.startswith(2 * self.opening[0])
        self.escape = self.opening[0] + self.opening if can_escape else None
        escape = re.escape(self.escape) if self.escape else "(?!)"
        self.pattern = re.compile(rf"{escape}|{opening}((?:(?!{opening}|{closing})[^{{}}\n])*){closing}")


class Template:
    """A file's text or an argument, cut into plain text and fields.

    A placeholder is a name with an optional format after a colon, unless the whole of it is one of `names`.
    """

    def __init__(self, text: str, syntax: Syntax, names: Mapping[str, Any]) -> None:
        self._pieces: list[str | Field] = []
        for place, piece in enumerate(syntax.pattern.split(text)):
            if place % 2 == 0:
                self._pieces.append(piece)
            elif piece is None:
                self._pieces.append(syntax.opening)
            else:
                self._pieces.append(_field(piece, syntax, names))

    @property
    def fields(self) -> list[Field]:
        return [piece for piece in self._pieces if isinstance(piece, Field)]

    def fill(self, values: Mapping[str, Any]) -> str:
        return "".join(piece if isinstance(piece, str) else piece.fill(values[piece.name]) for piece in self._pieces)


def _field(inside: str, syntax: Syntax, names: Mapping[str, Any]) -> Field:
    written = syntax.opening + inside + syntax.closing
    name, _, format_text = inside.rpartition(":")
    if inside in names or name not in names:
        name, format_text = inside, ""

    parsed = Format.parse(format_text)
    if parsed is None:
        raise InputError(f"{written} needs a format such as 10.4f, 12.5e, .6g or 5d")
    return Field(name, parsed, written)


class Rounding:
    """Moves values to those that their formats can write, so that the record holds what the program gets.

    A variable with several formats takes the coarsest in every place, and stays within its bounds.
    """

    def __init__(self, variables: Sequence[Variable], fields: Sequence[Field]) -> None:
        self._rounded: dict[int, tuple[list[Format], float, float]] = {}
        fields_by_name: dict[str, list[Field]] = {}
        for field in dict.fromkeys(fields):
            fields_by_name.setdefault(field.name, []).append(field)

        for place, variable in enumerate(variables):
            own_fields = fields_by_name[variable.name]
            formats = [field.format for field in own_fields if field.format.rounds]
            if formats and variable.kind != "choice":
                self._rounded[place] = (formats, *_writable_bounds(variable, formats))

            for field in own_fields:
                _require_room(field, self._samples(place, variable))

        self.is_rounded = np.isin(np.arange(len(variables)), list(self._rounded))

    def __bool__(self) -> bool:
        return bool(self._rounded)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Gives a rounded copy of one row of values, or of several."""
        rounded = np.array(values, np.float64)
        for row in rounded.reshape(-1, rounded.shape[-1]):
            for place in self._rounded:
                row[place] = self._round(place, float(row[place]))
        return rounded

    def resolution(self, values: np.ndarray) -> np.ndarray:
        """Gives the least change that each of one row's values can take, or 0 for one that is not rounded."""
        resolution = np.zeros(len(values))
        for place, (formats, _, _) in self._rounded.items():
            resolution[place] = max(number_format.resolution(values[place]) for number_format in formats)
        return resolution

    def _round(self, place: int, value: float) -> float:
        if place not in self._rounded:
            return value

        formats, low, high = self._rounded[place]
        for number_format in formats:
            value = number_format.nearest(value)
        return min(max(value, low), high) + 0.0

    def _samples(self, place: int, variable: Variable) -> Sequence[Any]:
        """Gives the values that are likely to be the longest: the bounds, and one between them with all its digits."""
        if variable.kind == "choice":
            return variable.options

        between = variable.low + (variable.high - variable.low) / np.pi
        values = [self._round(place, value) for value in (variable.low, variable.high, between)]
        return [int(value) for value in values] if variable.kind == "integer" else values


def _writable_bounds(variable: Variable, formats: Sequence[Format]) -> tuple[float, float]:
    low, high = variable.low, variable.high
    for number_format in formats:
        low = number_format.directed(low, ROUND_CEILING)
        high = number_format.directed(high, ROUND_FLOOR)

    if low > high or (low == high and variable.low < variable.high):
        raise InputError(
            f"the format {formats[0].text} is too coarse for {variable.name!r}, which lies between "
            f"{variable.low:g} and {variable.high:g}; give it more digits, or an exponent, as in .4e"
        )
    return low, high


def _require_room(field: Field, values: Sequence[Any]) -> None:
    """Refuses a field that cannot hold one of `values`, or would change it."""
    for value in values:
        try:
            field.fill(value)
        except ProgramError as error:
            raise InputError(f"{error}; change the format or the variable") from None

        if field.format.rounds and not isinstance(value, str) and field.format.nearest(value) != value:
            raise InputError(f"{field.written} would change the option {value!r}; give it more digits")
