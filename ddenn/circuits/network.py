"""A circuit as plain data, and what it predicts.

A *unit* is a test of one or two columns. A *product* is the AND of a few units or their negations, its *factors*. A
*rule* is the OR of some products, and belongs to a class. In a list, the first rule that holds names the class.
Otherwise each rule that holds adds its vote to its class's score, and the first class with the top score is named.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cache, reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from ddenn.circuits.ports import Port

NO_WEIGHTS = np.zeros(0)
_SIZE_FIELDS = "luts", "counted", "lut_inputs", "yosys"  # older files have only the first two


@dataclass(frozen=True)
class AtLeast:
    column: int
    code: int


@dataclass(frozen=True)
class Equals:
    column: int
    code: int


@dataclass(frozen=True)
class Missing:
    column: int


@dataclass(frozen=True)
class PairAtLeast:
    """(level of `column` >> `drop`) + `sign` * (level of `other` >> `other_drop`) >= `threshold`."""

    column: int
    drop: int
    sign: int
    other: int
    other_drop: int
    threshold: int


Unit = AtLeast | Equals | Missing | PairAtLeast
UnitOutputs = Callable[[Unit], np.ndarray]
_UNITS: dict[str, Any] = {kind.__name__: kind for kind in (AtLeast, Equals, Missing, PairAtLeast)}


def unit_outputs(ports: Sequence[Port], x: np.ndarray) -> UnitOutputs:
    """Makes a function that says for which rows of a raw encoder's inputs a unit holds."""
    codes = [port.codes(values) for port, values in zip(ports, np.ascontiguousarray(x.T), strict=True)]
    level = cache(lambda column, drop: (ports[column].levels(codes[column]) >> drop).astype(np.int8))

    @cache
    def holds(unit: Unit) -> np.ndarray:
        match unit:
            case AtLeast(column, code):
                return codes[column] >= code
            case Equals(column, code):
                return codes[column] == code
            case Missing(column):
                return np.isnan(x[:, column])
            case PairAtLeast(column, drop, sign, other, other_drop, threshold):
                return level(column, drop) + sign * level(other, other_drop) >= threshold

    return holds


class Factor(NamedTuple):
    unit: Unit
    negated: bool


Product = tuple[Factor, ...]


class Rule(NamedTuple):
    label: int  # the number of its class
    vote: int  # +1 or -1; always +1 in a list
    products: tuple[Product, ...]


@dataclass(frozen=True)
class Circuit:
    """A classifier made of rules. All that it has learnt is in its fields, so the `weights` of its model are empty.

    `start` has each class's score before any vote. A list names the class with the top one if no rule holds.
    """

    ports: tuple[Port, ...]
    voting: bool
    start: tuple[int, ...]
    rules: tuple[Rule, ...]
    luts: int | None = None  # its size, once that is known
    counted: bool = False  # whether yosys counted `luts`; if not, it is at least the number of its gates
    lut_inputs: int = 4  # of the LUTs that it is built from and counted in
    yosys: str = ""  # the version that counted `luts`, where that is known

    size = 1  # callers size their blocks of rows by it

    @property
    def inputs(self) -> int:
        return len(self.ports)

    @property
    def classes(self) -> int:
        return len(self.start)

    @property
    def default(self) -> int:
        return int(np.argmax(self.start))

    @property
    def units(self) -> list[Unit]:
        """The units that the rules read, each once, in the order of first use."""
        products = (product for rule in self.rules for product in rule.products)
        return list(dict.fromkeys(factor.unit for product in products for factor in product))

    @property
    def columns_read(self) -> list[int]:
        """The places of the ports that some unit reads, in order."""
        others = {unit.other for unit in self.units if isinstance(unit, PairAtLeast)}
        return sorted({unit.column for unit in self.units} | others)

    def fields(self, x: np.ndarray) -> np.ndarray:
        """Gives each port's bits as an unsigned number, for each row of a raw encoder's inputs."""
        return np.stack([port.fields(values) for port, values in zip(self.ports, x.T, strict=True)], axis=1)

    def fire(self, x: np.ndarray, holds: UnitOutputs | None = None) -> np.ndarray:
        """Says whether each rule (first axis) holds for each row of a raw encoder's inputs.

        Circuits with the same ports may share the work on the units, by way of `holds` from `unit_outputs`.
        """
        holds = holds or unit_outputs(self.ports, x)
        bits = cache(lambda factor: np.packbits(holds(factor.unit) != factor.negated))

        fired = np.zeros((len(self.rules), -(-len(x) // 8)), np.uint8)
        for rule, rows in zip(self.rules, fired, strict=True):
            for product in rule.products:
                rows |= reduce(and_, map(bits, product), 255)
        return np.unpackbits(fired, axis=1, count=len(x)).view(bool)

    def scores(self, weights: np.ndarray, x: np.ndarray, holds: UnitOutputs | None = None) -> np.ndarray:
        """Counts the votes for each row and class. A list gives 1 to the class that it names, and 0 to the others."""
        fired = self.fire(x, holds)
        if self.voting:
            scores = np.repeat(np.array(self.start, float)[:, None], len(x), axis=1)
            for rule, rows in zip(self.rules, fired, strict=True):
                scores[rule.label] += rule.vote * rows
            return scores.T

        labels = np.full(len(x), self.default)
        for rule, rows in zip(self.rules[::-1], fired[::-1], strict=True):
            labels[rows] = rule.label
        return (labels[:, None] == np.arange(self.classes)).astype(float)

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.scores(weights, x).argmax(axis=1)

    def describe(self) -> dict[str, Any]:
        """Gives all but the ports as plain data. A factor is a place in `units`, from 1, and negative if negated."""
        places = {unit: place for place, unit in enumerate(self.units, 1)}
        rules = [
            [label, vote, [[-places[unit] if negated else places[unit] for unit, negated in p] for p in products]]
            for label, vote, products in self.rules
        ]
        units = [[type(unit).__name__, *astuple(unit)] for unit in places]
        size = {name: getattr(self, name) for name in _SIZE_FIELDS}
        return {"voting": self.voting, "start": list(self.start), "units": units, "rules": rules, **size}

    @classmethod
    def from_description(cls, description: Mapping[str, Any], ports: tuple[Port, ...]) -> "Circuit":
        units = [_UNITS[kind](*values) for kind, *values in description["units"]]
        rules = tuple(
            Rule(label, vote, tuple(tuple(Factor(units[abs(f) - 1], f < 0) for f in product) for product in products))
            for label, vote, products in description["rules"]
        )
        size = {name: description[name] for name in _SIZE_FIELDS if name in description}
        return cls(ports, description["voting"], tuple(description["start"]), rules, **size)
