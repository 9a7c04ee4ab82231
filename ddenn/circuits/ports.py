"""How the value of a column reaches a circuit: its field in the input bus."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ddenn.errors import InputError, in_full

LEVEL_BITS = 4
MOST_BITS = 32
MOST_STEPS = 2 * 10**15  # from zero to a value; up to here, a float64 has several values for each step
_INFINITY = 0x7F800000  # as the bits of a float32


@dataclass(frozen=True)
class Port:
    """One column's field of `width` bits. The field holds a whole number, the *code*, from `low` to `high`.

    The code of a number v is found in one of three ways, and then held within that range:

    - as fitted to the training rows, it is (v - `offset`) * 10**`decimals`, rounded down;
    - with a `scale`, which comes from --input-format, it is (v - `offset`) / `scale`, rounded to the nearest;
    - if `floating`, it is the bits of abs(v) as a float32, with the sign of v.

    The code of a category is its entry in `categories`. A missing value or an unknown category has the code `fill`. If
    `flags_missing`, one more bit above the code is 1 where the value is missing.

    An `exact` port comes from --input-bits. Its values must be codes already, so nothing is rounded, held or filled.
    """

    name: str
    bits: int
    signed: bool = False  # two's complement
    decimals: int = 0  # negative for very large values
    fill: int = 0
    flags_missing: bool = False
    categories: tuple[int, ...] = ()
    exact: bool = False
    # Units of two columns read each one's level: (code >> level_shift) - level_base, held within 0 and 15.
    level_shift: int = 0
    level_base: int = 0
    # Text keeps these two exact. Each is a decimal number, or two with a slash between them.
    scale: str = ""
    offset: str = "0"
    floating: bool = False

    @property
    def width(self) -> int:
        return self.bits + self.flags_missing

    @property
    def low(self) -> int:
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + 2**self.bits - 1

    @property
    def step(self) -> Fraction:
        return _fraction(self.scale) if self.scale else Fraction(10) ** -self.decimals

    @property
    def origin(self) -> Fraction:
        return _fraction(self.offset)

    @property
    def skipped(self) -> int:
        """The steps from zero to a fitted port's offset. With them, a code is its value without the decimal point."""
        return 0 if self.scale or self.offset == "0" else int(self.origin / self.step)

    def line(self) -> tuple[float, float, float]:
        """Gives `times`, `plus` and `over`. The least number with a code is ((code + skipped) * times + plus) / over.

        All three are whole, so that usually only the division rounds, and gives the float of the written number.
        """
        if not self.scale:
            return 10.0 ** max(-self.decimals, 0), 0.0, 10.0 ** max(self.decimals, 0)
        edge = self.origin - self.step / 2
        over = math.lcm(self.step.denominator, edge.denominator)
        return float(self.step * over), float(edge * over), float(over)

    def value(self, code: int | np.ndarray) -> np.ndarray:
        """Gives the least number that has this code."""
        if self.floating:
            halfway = (_float_of(np.subtract(code, 1)) + _float_of(code)) / 2
            return np.where(_float_code(halfway) >= code, halfway, np.nextafter(halfway, np.inf))
        times, plus, over = self.line()
        return (np.add(code, self.skipped) * times + plus) / over

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Gives the codes of a raw encoder's column: numbers with NaN for missing, or places with -1 for missing."""
        if self.categories:
            codes = np.array([*self.categories, self.fill])[values.astype(np.int64)]
            if self.exact and self.fill in self.categories and (values < 0).any():
                raise InputError(
                    f"column {self.name!r} has a missing or new category, and its field has no code to spare for that; "
                    "train with a wider one (--input-bits or --input-format)"
                )
            return codes

        if self.exact:
            self._require_codes(values)
            return values.astype(np.int64)

        known = ~np.isnan(values)
        if self.floating:
            return np.where(known, _float_code(values).clip(self.low, self.high), self.fill)

        held = np.where(known, values, 0).clip(self.value(self.low), self.value(self.high))
        nearest = np.rint((held - self.value(0)) / float(self.step))
        # A plain product could fall just short of a whole number, as 0.29 * 100 does.
        return np.where(known, nearest - (self.value(nearest) > held), self.fill).astype(np.int64)

    def fields(self, values: np.ndarray) -> np.ndarray:
        """Gives the field's `width` bits, as an unsigned number."""
        flags = np.isnan(values).astype(np.int64) * self.flags_missing
        return self.codes(values) % 2**self.bits + (flags << self.bits)

    def levels(self, codes: np.ndarray) -> np.ndarray:
        return ((codes >> self.level_shift) - self.level_base).clip(0, 2**LEVEL_BITS - 1)

    def _require_codes(self, values: np.ndarray) -> None:
        if len(odd := values[~((values >= 0) & (values <= self.high) & (values == np.floor(values)))]):
            found = "a missing value" if np.isnan(odd[0]) else f"the value {in_full(odd[0])}"
            raise InputError(
                f"column {self.name!r} has {found}, but with --input-bits {self.bits} every input must be a whole "
                f"number from 0 to {self.high}"
            )


def _fraction(text: str) -> Fraction:
    above, _, below = text.partition("/")
    return Fraction(above) / Fraction(below or 1)


def _float_code(values: np.ndarray) -> np.ndarray:
    """Gives codes that are in the order of the values, since floats of one sign are in the order of their bits."""
    with np.errstate(over="ignore"):
        bits = np.abs(values).astype(np.float32).view(np.int32).astype(np.int64)
    return np.where(values < 0, -bits, bits)


def _float_of(code: int | np.ndarray) -> np.ndarray:
    """Undoes `_float_code`. Infinity stands for 2**128, the power at which float32 overflows."""
    size = np.minimum(np.abs(code), _INFINITY).astype(np.int32).view(np.float32).astype(float)
    return np.copysign(np.minimum(size, 2.0**128), code)


def ports_from(descriptions: Sequence[Mapping[str, Any]]) -> tuple[Port, ...]:
    """Restores ports from what `dataclasses.asdict` gave, by way of JSON."""
    return tuple(Port(**{**port, "categories": tuple(port["categories"])}) for port in descriptions)
