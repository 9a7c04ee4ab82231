"""The units that the search may use, with their prices, and the training rows in the form that its kernels read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import combinations, groupby, pairwise
from typing import NamedTuple

import numpy as np

from ddenn.circuits.kernels.state import BINS, NONE, Genome, Table
from ddenn.circuits.logic import Logic
from ddenn.circuits.network import AtLeast, Circuit, Equals, Factor, Missing, PairAtLeast, Rule, Unit
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.circuits.settings import CircuitSettings
from ddenn.data.rows import Rows
from ddenn.errors import InputError
from ddenn.kernels.vectors import aligned, padded

PAIRED_COLUMNS = 64  # of a wider table, only the most telling columns are paired
_THRESHOLDS = 4 * (BINS - 1)  # of one column, at most
_KEPT_BITS = (2, 2), (3, 3), (4, 4), (3, 2), (2, 3), (4, 3), (3, 4)  # of the two levels of a pair
# By the inputs of a LUT and of the gate, since a small gate often merges with the one that reads it.
_GATE_PRICES = {4: (0, 0, 0.6, 0.9, 1), 6: (0, 0, 0.35, 0.55, 0.75, 0.9, 1)}
_CHEAP_UNITS, _MOST_CHEAP_UNITS = 15, 512  # that lookups may read, of one column and in all
_LEVEL_SHARERS = 4  # about how many units share the logic of one level


class _Pair(NamedTuple):
    """The fields of a PairAtLeast, with what its bin is above its threshold."""

    column: int
    drop: int
    sign: int
    other: int
    other_drop: int
    offset: int


def _price(logic: Logic, outputs: Sequence[int]) -> float:
    return sum(_GATE_PRICES[logic.gates.lut_inputs][inputs] for inputs in logic.gates.widths(outputs))


@lru_cache(2**16)
def _unit_price(bits: int, signed: bool, unit: Unit, lut_inputs: int) -> float:
    logic = Logic([Port("", bits, signed, flags_missing=True)], 2, lut_inputs)
    return _price(logic, [logic.unit(unit)])


@cache
def _pair_prices(bits: int, other_bits: int, lut_inputs: int) -> np.ndarray:
    prices = np.zeros(2**bits + 2**other_bits - 1)
    for threshold in range(1, len(prices)):
        logic = Logic([Port("", bits), Port("", other_bits)], 2, lut_inputs)
        prices[threshold] = _price(logic, [logic.unit(PairAtLeast(0, 0, 1, 1, 0, threshold))])
    return prices


def _thresholds(port: Port, codes: np.ndarray, y: np.ndarray) -> list[int]:
    """Between each two quantiles, the code with the most trailing zeros, since a comparison with it needs least logic.

    They come roundest first.
    """
    values, places = np.unique(codes - port.low, return_inverse=True)
    if len(values) > _THRESHOLDS:
        class_rows = np.bincount(y)
        weights = len(class_rows) + len(y) / class_rows[y]  # so that a rare class has thresholds of its own
        shares = np.cumsum(np.bincount(places, weights)) / weights.sum()
        values = np.unique(values[np.searchsorted(shares, np.linspace(0, 1, _THRESHOLDS)).clip(0, len(values) - 1)])
    found = []
    for below, above in pairwise(values.tolist()):
        zeros = (below ^ above).bit_length() - 1
        found.append((-zeros, (above >> zeros << zeros) + port.low))
    return [code for _, code in sorted(found)]


def column_units(
    port: Port, column: int, values: np.ndarray, y: np.ndarray, at_once: int | None
) -> Iterator[tuple[np.ndarray, list[Unit]]]:
    """The features of one column, of up to `at_once` units each: every row's bin, and the unit of each bin from 1."""
    codes = port.codes(values)
    if port.flags_missing:
        yield np.isnan(values), [Missing(column)]
    every = np.unique(codes).tolist() if port.categories else _thresholds(port, codes, y)
    for first in range(0, len(every), at_once or _THRESHOLDS):
        some = sorted(every[first : first + (at_once or _THRESHOLDS)])
        bins, kind = np.searchsorted(some, codes, "right"), Equals if port.categories else AtLeast
        yield bins * np.isin(codes, some) if port.categories else bins, [kind(column, code) for code in some]


def _information(levels: np.ndarray, y: np.ndarray, classes: int) -> float:
    """How much a column's level says of the class, less a constant."""
    joint = np.bincount(levels * classes + y, minlength=classes << LEVEL_BITS).reshape(-1, classes) + 1e-9
    return float((joint * np.log(joint / joint.sum(axis=1, keepdims=True))).sum())


class _Feature(NamedTuple):
    units: list[Unit] | _Pair
    terms: tuple[int, int]
    columns: tuple[int, int]
    prices: np.ndarray  # of each bin's unit; bin 0 has none


class Catalogue:
    """Every unit on offer. The labels of all but the first `fitted` rows have no say in which columns are paired."""

    def __init__(
        self, ports: tuple[Port, ...], rows: Rows, classes: int, fitted: int, settings: CircuitSettings
    ) -> None:
        self.ports, self.lut_inputs, (x, y) = ports, settings.lut_inputs, rows
        terms, features, levels = [np.zeros(len(y), np.uint8)], [], {}
        for column, port in enumerate(ports):
            values = np.ascontiguousarray(x[:, column])
            for bins, units in column_units(port, column, values, y, BINS - 1):
                alone = (replace(unit, column=0) for unit in units)
                prices = np.array([0, *(_unit_price(port.bits, port.signed, one, self.lut_inputs) for one in alone)])
                features.append(_Feature(units, (len(terms), 0), (column, column), prices))
                terms.append(bins.astype(np.uint8))
            if settings.pairs and not port.categories and np.ptp(level := port.levels(port.codes(values))):
                levels[column] = level.astype(np.uint8)
        if not features:
            raise InputError("no input column varies in the training rows, so a circuit has nothing to test")
        telling = sorted(levels, key=lambda c: -_information(levels[c][:fitted].astype(int), y[:fitted], classes))
        features += _pair_features(
            ports, {column: levels[column] for column in sorted(telling[:PAIRED_COLUMNS])}, terms, self.lut_inputs
        )
        self._units = [feature.units for feature in features]
        self.table = _table(features, terms, y, classes, len(ports))

    def unit(self, number: int) -> Unit:
        feature, low = self._units[number // BINS], number % BINS
        return PairAtLeast(*feature[:-1], low - feature.offset) if isinstance(feature, _Pair) else feature[low - 1]

    def circuit(self, genome: Genome, voting: bool) -> Circuit:
        products: dict[int, list[tuple[Factor, ...]]] = {}
        for rule, factors in sorted(zip(genome.rule_of.tolist(), np.sort(genome.factors).tolist(), strict=True)):
            if rule != NONE:
                product = tuple(Factor(self.unit(f >> 1), bool(f & 1)) for f in dict.fromkeys(factors) if f != NONE)
                products.setdefault(rule, []).append(product)
        rules = [Rule(int(genome.label[rule]), int(genome.vote[rule]), tuple(own)) for rule, own in products.items()]
        if voting:
            rules.sort(key=lambda rule: (rule.label, -rule.vote))
        else:  # neighbours with one class are one rule
            runs = groupby(rules, key=lambda rule: rule.label)
            rules = [Rule(label, 1, tuple(p for rule in own for p in rule.products)) for label, own in runs]
        return Circuit(
            self.ports,
            voting,
            tuple((genome.start - genome.start.min()).tolist()),
            tuple(rules),
            lut_inputs=self.lut_inputs,
        )

    def cheap_units(self, fitted: int, most_price: float) -> list[Unit]:
        """The units of one column that say most of the class for their price, as many as `most_price` buys.

        Only each column's cheapest few compete, so that no column's neighbouring thresholds crowd out the others.
        """
        table, found = self.table, []
        y, classes = table.y[:fitted], len(table.of_class)
        each, prior = (
            min(_CHEAP_UNITS, math.ceil(2 * _MOST_CHEAP_UNITS / len(self.ports))),
            _information(y * 0, y, classes),
        )
        for first, end in table.column_starts[:-1]:
            numbers = [own * BINS + low for own in table.by_column[first:end] for low in range(1, table.bins[own])]
            for number in sorted(numbers, key=table.unit_prices.__getitem__)[:each]:
                (feature, low), price = divmod(number, BINS), float(table.unit_prices[number])
                bins = table.terms[table.feature_terms[feature, 0], :fitted]
                holds = bins == low if table.categorical[feature] else bins >= low
                gain = _information(holds, y, classes) - prior
                found.append((price > 0, -gain / (price or 1), math.ceil(price), number))
        *_, prices, numbers = zip(*sorted(found)[:_MOST_CHEAP_UNITS], strict=True)
        return [
            self.unit(number) for number in numbers[: max(1, np.searchsorted(np.cumsum(prices), most_price, "right"))]
        ]


def _pair_features(
    ports: Sequence[Port], levels: dict[int, np.ndarray], terms: list[np.ndarray], lut_inputs: int
) -> list[_Feature]:
    """Adds to `terms` the top bits of each of the `levels`, and their inverses, which stand for the negatives."""
    widths = {column: min(LEVEL_BITS, ports[column].bits - ports[column].level_shift) for column in levels}
    term_of, level_price, features = {}, {}, []
    for column, level in levels.items():
        logic = Logic([ports[column]], 2, lut_inputs)
        level_price[column] = _price(logic, logic.level(0)) / _LEVEL_SHARERS
        for bits in sorted({min(widths[column], kept) for kept in (2, 3, 4)}):
            top = level >> (widths[column] - bits)
            term_of[column, bits, 1], term_of[column, bits, -1] = len(terms), len(terms) + 1
            terms += [top, 2**bits - 1 - top]
    for a, b in combinations(levels, 2):
        for bits, other_bits in sorted({(min(i, widths[a]), min(j, widths[b])) for i, j in _KEPT_BITS}):
            prices = _pair_prices(bits, other_bits, lut_inputs) + level_price[a] + level_price[b]
            for sign in (1, -1):
                pair = _Pair(a, widths[a] - bits, sign, b, widths[b] - other_bits, (2**other_bits - 1) * (sign < 0))
                features.append(_Feature(pair, (term_of[a, bits, 1], term_of[b, other_bits, sign]), (a, b), prices))
    return features


def _table(features: list[_Feature], terms: list[np.ndarray], y: np.ndarray, classes: int, columns: int) -> Table:
    rows = padded(len(y), 64)
    term_rows, labels = aligned((len(terms), rows), np.uint8), np.pad(y, (0, rows - len(y))).astype(np.int32)
    for row, term in zip(term_rows, terms, strict=True):
        row[: len(y)] = term
    unit_prices = np.zeros((len(features), BINS), np.float32)
    for number, feature in enumerate(features):
        unit_prices[number, : len(feature.prices)] = feature.prices
    none = np.zeros(0, np.int64)
    table = Table(
        term_rows,
        labels,
        np.stack([np.packbits(labels == label, bitorder="little").view(np.int64) for label in range(classes)]),
        np.array([feature.terms for feature in features]),
        np.array([feature.columns for feature in features]),
        np.array([len(feature.prices) for feature in features]),
        np.array([isinstance(feature.units[0], Equals) for feature in features]),
        unit_prices.ravel(),
        *(none, 0, none, none),
    )
    return offering(table, np.ones(columns, bool))


def offering(table: Table, allowed: np.ndarray) -> Table:
    """The table that offers only the features of the `allowed` columns."""
    offered = np.flatnonzero(allowed[table.feature_columns].all(axis=1))
    first, second = table.feature_columns[offered].T
    paired = first != second
    columns, features = np.concatenate([first, second[paired]]), np.concatenate([offered, offered[paired]])
    starts = np.searchsorted(np.sort(columns), np.arange(len(allowed) + 1))
    return table._replace(
        offered=offered,
        singles=int((~paired).sum()),
        by_column=features[np.lexsort([features, columns])],
        column_starts=np.column_stack([starts, starts + np.bincount(first[~paired], minlength=len(starts))]),
    )
