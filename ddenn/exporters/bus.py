"""The input bus `x`: one field for each column or pixel, with the first of them lowest."""

import itertools
from dataclasses import dataclass

import numpy as np


def signed_bits(low: int, high: int) -> int:
    """Gives the fewest bits of two's complement that hold `low` to `high`."""
    return max(high, -low - 1, 0).bit_length() + 1


@dataclass(frozen=True)
class Field:
    """A level, which is one input of the network, or a category's number, which stands for one-hot inputs.

    A number in place of the one-hot bits cannot name two categories at once, which keeps the sums narrow.
    """

    wire: str
    first_input: int
    bits: int
    values: range  # what it may hold; for a category, the last of them means missing
    levels: range | None = None  # the network's input for each of the values; None for a category

    @property
    def inputs(self) -> slice:
        return slice(self.first_input, self.first_input + (1 if self.levels else len(self.values) - 1))

    def shares(self, unit: np.ndarray) -> np.ndarray:
        """Gives what the field adds to a unit's sum, for each of its values."""
        weights = unit[self.inputs]
        return weights[0] * np.array(self.levels) if self.levels else 2 * np.append(weights, 0) - weights.sum()


def offsets(widths: list[int]) -> list[int]:
    """Gives the lowest bit of each field, then the width of the bus."""
    return [0, *itertools.accumulate(widths)]


def packed(widths: list[int], rows: np.ndarray) -> list[int]:
    """Gives the whole bus as a number, for each row of field values."""
    starts = offsets(widths)[:-1]
    return [
        sum(value % 2**bits << start for value, bits, start in zip(row, widths, starts, strict=True))
        for row in rows.tolist()
    ]
