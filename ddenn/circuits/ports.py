"""How the value of a column reaches a circuit: its field in the input bus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddenn.errors import InputError

LEVEL_BITS = 4


@dataclass(frozen=True)
class Port:
    """One column's field of `width` bits. The field holds a whole number, the *code*.

    The code of a number is its value times 10**`decimals`, rounded down, and held within `low` and `high`. That of a
    category is its entry in `categories`. A missing value or an unknown category has the code `fill`. If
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

    @property
    def width(self) -> int:
        return self.bits + self.flags_missing

    @property
    def low(self) -> int:
        return -(2 ** (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + 2**self.bits - 1

    def value(self, code: int | np.ndarray) -> np.ndarray:
        """The least number that has this code."""
        return np.divide(code, 10.0**self.decimals) if self.decimals >= 0 else np.multiply(code, 10.0**-self.decimals)

    def codes(self, values: np.ndarray) -> np.ndarray:
        """From a column of a raw encoder's inputs: numbers with NaN for missing, or places with -1 for missing."""
        if self.categories:
            codes = np.array([*self.categories, self.fill])[values.astype(np.int64)]
            if self.exact and self.fill in self.categories and (values < 0).any():
                raise InputError(f"column {self.name!r} has a missing or new category, and --input-bits leaves no code")
            return codes
        if self.exact:
            self._require_codes(values)
            return values.astype(np.int64)
        known = ~np.isnan(values)
        held = np.where(known, values, 0).clip(self.value(self.low), self.value(self.high))
        nearest = np.rint(held / self.value(1))
        # A plain product could fall just short of a whole number, as 0.29 * 100 does.
        return np.where(known, nearest - (self.value(nearest) > held), self.fill).astype(np.int64)

    def fields(self, values: np.ndarray) -> np.ndarray:
        """The field's `width` bits, as an unsigned number."""
        flags = np.isnan(values).astype(np.int64) * self.flags_missing
        return self.codes(values) % 2**self.bits + (flags << self.bits)

    def levels(self, codes: np.ndarray) -> np.ndarray:
        return ((codes >> self.level_shift) - self.level_base).clip(0, 2**LEVEL_BITS - 1)

    def _require_codes(self, values: np.ndarray) -> None:
        if len(odd := values[~((values >= 0) & (values <= self.high) & (values == np.floor(values)))]):
            found = "a missing value" if np.isnan(odd[0]) else f"the value {odd[0]:.15g}"
            raise InputError(
                f"column {self.name!r} has {found}, but with --input-bits {self.bits} every input must be a whole "
                f"number from 0 to {self.high}"
            )


def ports_from(descriptions: Sequence[Mapping[str, Any]]) -> tuple[Port, ...]:
    """From what `dataclasses.asdict` gave, by way of JSON."""
    return tuple(Port(**{**port, "categories": tuple(port["categories"])}) for port in descriptions)
