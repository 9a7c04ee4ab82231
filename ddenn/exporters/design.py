"""What the Verilog module and its test bench need to know of a model, whatever its kind."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ddenn.exporters.bus import Field
from ddenn.exporters.wires import Wire

_MOST_COMBINATIONS = 4096
_RANDOM_ROWS = 500
_MOST_EXTREME_UNITS = 100


@dataclass(frozen=True, eq=False)
class Design:
    """A model as combinational logic."""

    heading: str
    about: list[str]  # lines of the opening comment
    wires: list[Wire]  # the last is `label`, and the one before it may be `margin`
    field_bits: list[int]
    lut_inputs: int | None = None  # is given if all the logic is in wires that are kept as such LUTs

    @property
    def width(self) -> int:
        return sum(self.field_bits)

    @property
    def outputs(self) -> list[Wire]:
        """The wire `label`, and then any `margin`."""
        return [wire for wire in self.wires[:-3:-1] if wire.name in ("label", "margin")]

    @property
    def luts(self) -> int:
        """The number of wires that are each kept as one LUT."""
        return sum(wire.is_lut for wire in self.wires)


class Trials(NamedTuple):
    """Rows for the test bench, with the answers that Python gives."""

    fields: np.ndarray
    labels: np.ndarray
    margins: np.ndarray

    @classmethod
    def from_scores(cls, fields: np.ndarray, scores: np.ndarray) -> "Trials":
        """Takes a score for each row and class. The first class with the top score wins."""
        second, best = np.sort(scores, axis=1)[:, -2:].T
        return cls(fields, scores.argmax(axis=1), (best - second).astype(np.int64))


def trial_rows(choices: Sequence[Sequence[float]], chosen: Sequence[Sequence[int]] = ()) -> np.ndarray:
    """Gives every combination of the fields' `choices` if they are few, and else the `chosen` rows and random ones."""
    if math.prod(map(len, choices)) <= _MOST_COMBINATIONS:
        return np.array(list(itertools.product(*choices)))

    random = np.random.default_rng(0)
    return np.array([*chosen, *np.stack([random.choice(values, _RANDOM_ROWS) for values in choices], axis=1)])


def trial_rows_of_layer(fields: list[Field], units: np.ndarray) -> np.ndarray:
    """Gives rows of field values, among which are those that drive the sum of each of the first units to either end."""
    extremes = [
        [field.values[pick(field.shares(unit))] for field in fields]
        for unit in units[:_MOST_EXTREME_UNITS]
        for pick in (np.argmin, np.argmax)
    ]
    return trial_rows([field.values for field in fields], extremes)
