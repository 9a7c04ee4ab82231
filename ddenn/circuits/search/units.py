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
_CHEAP_UNITS = 15  # the most units of one column that lookups may read
_MOST_CHEAP_UNITS = 512  # and of all columns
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
    """Lists a column's thresholds, roundest first.

    Between each two quantiles it takes the code with the most trailing zeros, whose comparison needs the least logic.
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
    """Yields the features of one column, with up to `at_once` units each: every row's bin, and each bin's unit."""
    if port.flags_missing:
        yield np.isnan(values), [Missing(column)]

    codes = port.codes(values)
    tested = np.unique(codes).tolist() if port.categories else _thresholds(port, codes, y)
    at_once = at_once or _THRESHOLDS

    for first in range(0, len(tested), at_once):
        some = sorted(tested[first : first + at_once])
        bins = np.searchsorted(some, codes, "right")
        if port.categories:
            yield bins * np.isin(codes, some), [Equals(column, code) for code in some]
        else:
            yield bins, [AtLeast(column, code) for code in some]


def _information(levels: np.ndarray, y: np.ndarray, classes: int) -> float:
    """Gives the mutual information of a column's level and the class, times the rows and less a constant."""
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
        self.ports = ports
        self.lut_inputs = settings.lut_inputs
        x, y = rows

        terms = [np.zeros(len(y), np.uint8)]
        features = []
        levels = {}  # of the columns that may be paired
        for column, port in enumerate(ports):
            values = np.ascontiguousarray(x[:, column])
            for bins, units in column_units(port, column, values, y, BINS - 1):
                features.append(_Feature(units, (len(terms), 0), (column, column), self._prices(port, units)))
                terms.append(bins.astype(np.uint8))

            if settings.pairs and not port.categories:
                level = port.levels(port.codes(values))
                if np.ptp(level):
                    levels[column] = level.astype(np.uint8)

        if not features:
            raise InputError("no input column varies in the training rows, so a circuit has nothing to test")

        telling = sorted(levels, key=lambda c: -_information(levels[c][:fitted].astype(int), y[:fitted], classes))
        paired = {column: levels[column] for column in sorted(telling[:PAIRED_COLUMNS])}
        features += _pair_features(ports, paired, terms, self.lut_inputs)

        self._units = [feature.units for feature in features]
        self.table = _table(features, terms, y, classes, len(ports))

    def _prices(self, port: Port, units: list[Unit]) -> np.ndarray:
        """Gives the price of each bin's unit. Which column it reads plays no part, so columns share the cache."""
        prices = (_unit_price(port.bits, port.signed, replace(unit, column=0), self.lut_inputs) for unit in units)
        return np.array([0, *prices])

    def unit(self, number: int) -> Unit:
        """Gives the unit that the kernels know by this number."""
        feature = self._units[number // BINS]
        low = number % BINS
        return PairAtLeast(*feature[:-1], low - feature.offset) if isinstance(feature, _Pair) else feature[low - 1]

    def circuit(self, genome: Genome, voting: bool) -> Circuit:
        """Turns the kernels' arrays into a circuit."""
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

        start = tuple((genome.start - genome.start.min()).tolist())
        return Circuit(self.ports, voting, start, tuple(rules), lut_inputs=self.lut_inputs)

    def cheap_units(self, fitted: int, most_price: float) -> list[Unit]:
        """Lists the units of one column with the most information gain for their price, as many as `most_price` buys.

        Only each column's cheapest few compete, so that no column's neighbouring thresholds crowd out the others.
        """
        table = self.table
        y = table.y[:fitted]
        classes = len(table.of_class)
        prior = _information(np.zeros_like(y), y, classes)
        competing = min(_CHEAP_UNITS, math.ceil(2 * _MOST_CHEAP_UNITS / len(self.ports)))

        ranked = []  # the free units sort first
        for first, end in table.column_starts[:-1]:
            numbers = [own * BINS + low for own in table.by_column[first:end] for low in range(1, table.bins[own])]
            for number in sorted(numbers, key=table.unit_prices.__getitem__)[:competing]:
                feature, low = divmod(number, BINS)
                bins = table.terms[table.feature_terms[feature, 0], :fitted]
                holds = bins == low if table.categorical[feature] else bins >= low
                gain = _information(holds, y, classes) - prior
                price = float(table.unit_prices[number])
                ranked.append((price > 0, -gain / (price or 1), math.ceil(price), number))

        *_, prices, numbers = zip(*sorted(ranked)[:_MOST_CHEAP_UNITS], strict=True)
        affordable = max(1, np.searchsorted(np.cumsum(prices), most_price, "right"))
        return [self.unit(number) for number in numbers[:affordable]]


def _pair_features(
    ports: Sequence[Port], levels: dict[int, np.ndarray], terms: list[np.ndarray], lut_inputs: int
) -> list[_Feature]:
    """Gives the sums and differences of each two of the `levels`.

    It adds to `terms` the top bits of each level, and their inverses, which stand for the negatives.
    """
    widths = {column: min(LEVEL_BITS, ports[column].bits - ports[column].level_shift) for column in levels}

    term_of = {}  # by column, bits and sign
    level_price = {}
    for column, level in levels.items():
        logic = Logic([ports[column]], 2, lut_inputs)
        level_price[column] = _price(logic, logic.level(0)) / _LEVEL_SHARERS
        for bits in sorted({min(widths[column], kept) for kept in (2, 3, 4)}):
            top = level >> (widths[column] - bits)
            term_of[column, bits, 1] = len(terms)
            term_of[column, bits, -1] = len(terms) + 1
            terms += [top, 2**bits - 1 - top]

    features = []
    for a, b in combinations(levels, 2):
        for bits, other_bits in sorted({(min(i, widths[a]), min(j, widths[b])) for i, j in _KEPT_BITS}):
            prices = _pair_prices(bits, other_bits, lut_inputs) + level_price[a] + level_price[b]
            for sign in (1, -1):
                pair = _Pair(a, widths[a] - bits, sign, b, widths[b] - other_bits, (2**other_bits - 1) * (sign < 0))
                features.append(_Feature(pair, (term_of[a, bits, 1], term_of[b, other_bits, sign]), (a, b), prices))
    return features


def _table(features: list[_Feature], terms: list[np.ndarray], y: np.ndarray, classes: int, columns: int) -> Table:
    rows = padded(len(y), 64)
    labels = np.pad(y, (0, rows - len(y))).astype(np.int32)
    class_sets = [np.packbits(labels == label, bitorder="little").view(np.int64) for label in range(classes)]

    term_rows = aligned((len(terms), rows), np.uint8)
    for row, term in zip(term_rows, terms, strict=True):
        row[: len(y)] = term

    unit_prices = np.zeros((len(features), BINS), np.float32)
    for number, feature in enumerate(features):
        unit_prices[number, : len(feature.prices)] = feature.prices

    unset = np.zeros(0, np.int64)  # until `offering` has filled it in
    table = Table(
        terms=term_rows,
        y=labels,
        of_class=np.stack(class_sets),
        feature_terms=np.array([feature.terms for feature in features]),
        feature_columns=np.array([feature.columns for feature in features]),
        bins=np.array([len(feature.prices) for feature in features]),
        categorical=np.array([isinstance(feature.units[0], Equals) for feature in features]),
        unit_prices=unit_prices.ravel(),
        offered=unset,
        singles=0,
        by_column=unset,
        column_starts=unset,
    )
    return offering(table, np.ones(columns, bool))


def offering(table: Table, allowed: np.ndarray) -> Table:
    """Gives the table that offers only the features of the `allowed` columns."""
    offered = np.flatnonzero(allowed[table.feature_columns].all(axis=1))
    first, second = table.feature_columns[offered].T
    paired = first != second

    columns = np.concatenate([first, second[paired]])
    features = np.concatenate([offered, offered[paired]])
    starts = np.searchsorted(np.sort(columns), np.arange(len(allowed) + 1))
    return table._replace(
        offered=offered,
        singles=int((~paired).sum()),
        by_column=features[np.lexsort([features, columns])],
        column_starts=np.column_stack([starts, starts + np.bincount(first[~paired], minlength=len(starts))]),
    )
