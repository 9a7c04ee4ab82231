"""What the Verilog module and its test bench need to know of a model, whatever its kind."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ddenn.circuits.logic import circuit_wires
from ddenn.circuits.network import AtLeast, Circuit, Equals, PairAtLeast
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.circuits.wires import Wire
from ddenn.data.encoder import CategoryColumn, Column
from ddenn.exporters.bus import Field, input_fields, inputs_of, offsets, values_of
from ddenn.exporters.c_dense import whole_layers
from ddenn.exporters.comments import (
    category_lines,
    class_lines,
    column_lines,
    heading,
    image_rule,
    level_lines,
    missing_lines,
    number_rule,
    scaled_value,
    shown,
)
from ddenn.exporters.threshold_logic import action_wires, threshold_wires
from ddenn.model import Model
from ddenn.networks.dense import TOP_LEVEL, DenseModel
from ddenn.networks.threshold.network import PiSigma, ThresholdNetwork

_MOST_COMBINATIONS = 4096
_RANDOM_ROWS = 500
_MOST_EXTREME_UNITS = 100


@dataclass(frozen=True, eq=False)
class Design:
    heading: str
    about: list[str]  # lines of the opening comment
    wires: list[Wire]  # the last is `label`
    field_bits: list[int]
    # From encoded rows, or None for rows of its own, to the values of the fields and the class that Python names.
    trials: Callable[[np.ndarray | None], tuple[np.ndarray, np.ndarray]]

    @property
    def width(self) -> int:
        return sum(self.field_bits)

    @property
    def label_bits(self) -> int:
        return self.wires[-1].bits


def threshold_design(model: Model, network: ThresholdNetwork, ports: str) -> Design:
    fields = input_fields(model.encoder, ports)

    def trials(x: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if x is not None:
            return values_of(fields, x), model.predict_encoded(x)
        layers = network.layers(model.weights.astype(np.int64))
        units = np.concatenate(layers) if isinstance(network, PiSigma) else layers[0]
        rows = _trial_rows([field.values for field in fields], _extremes(fields, units[:_MOST_EXTREME_UNITS]))
        return rows, model.predict_encoded(inputs_of(fields, rows))

    field_bits = [field.bits for field in fields]
    about = number_rule(model.encoder)
    if ports == "signed":
        about.append("The input goes on the bus in two's complement, and must be one of those that k gives.")
    else:
        about.append("The number k goes on the bus, unsigned, and must stay within its range.")
    about += [*_bus_lines(model, field_bits), "", *class_lines(model.encoder)]
    return Design(heading(model), about, threshold_wires(network, model.weights, fields), field_bits, trials)


def action_design(model: DenseModel) -> Design:
    """An integer network of threshold units that was trained on a score. Its `label` is the action."""
    network, levels = model.network, range(-TOP_LEVEL, TOP_LEVEL + 1)
    fields = [Field(f"in{place}", place, 8, levels, levels) for place in range(network.inputs)]
    layers = whole_layers(model)

    def trials(x: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if x is None:
            x = _trial_rows([levels] * len(fields), _extremes(fields, layers[0][:_MOST_EXTREME_UNITS]))
        return x, model(x / network.input_factors).argmax(axis=1)

    about = [*level_lines(network), "The level of input i is x[8 * i +: 8], in two's complement."]
    about.append("The class number is the action: the place of the first of the largest outputs.")
    return Design(heading(model), about, action_wires(layers, fields), [8] * len(fields), trials)


def circuit_design(model: Model, circuit: Circuit) -> Design:
    def trials(x: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if x is None:
            x = _trial_rows([_telling_values(circuit, column) for column in range(circuit.inputs)], []).astype(float)
        return circuit.fields(x), model.predict_encoded(x)

    encoder, field_bits = model.encoder, [port.width for port in circuit.ports]
    starts = offsets(field_bits)
    about = [
        *number_rule(encoder),
        *missing_lines(encoder),
        *(image_rule(encoder) if encoder.image else []),
        "",
        "Bus:",
    ]
    for port, start, column in itertools.zip_longest(circuit.ports, starts[:-1], encoder.columns):
        about += _port_lines(port, start, column)
    return Design(heading(model), [*about, "", *class_lines(encoder)], circuit_wires(circuit), field_bits, trials)


def _port_lines(port: Port, start: int, column: Column | None) -> list[str]:
    place = f"  x[{start + port.bits - 1}:{start}]  {shown(port.name)}:"
    if isinstance(column, CategoryColumn):
        missing = "" if port.exact and port.fill in port.categories else f"; {port.fill} if missing or unknown"
        return [f"{place} a category{missing}", *category_lines(column, port.categories)]
    if port.exact:
        return [f"{place} the value, from 0 to {port.high}"]
    held = f"held within {port.low} and {port.high}" + ", in two's complement" * port.signed
    flag = [f"  x[{start + port.bits}]  1 where {shown(port.name)} is missing"] * port.flags_missing
    return [f"{place} {scaled_value(port.decimals)}, {held}; {port.fill} if missing", *flag]


def _telling_values(circuit: Circuit, column: int) -> list[float]:
    """A column's values at both ends of its port, and on both sides of every threshold and level that is read."""
    port = circuit.ports[column]
    if port.categories:
        return list(range(0 if port.exact else -1, len(port.categories)))
    edges = {port.low, port.high + 1}
    for unit in circuit.units:
        if isinstance(unit, PairAtLeast) and column in (unit.column, unit.other):
            edges |= {(port.level_base + level) << port.level_shift for level in range(1, 2**LEVEL_BITS)}
        elif isinstance(unit, AtLeast | Equals) and unit.column == column:
            edges.add(unit.code)
    codes = np.unique(np.clip([[edge - 1, edge] for edge in edges], port.low, port.high))
    return [*port.value(codes).tolist(), *[math.nan] * port.flags_missing]


def _bus_lines(model: Model, field_bits: list[int]) -> list[str]:
    encoder = model.encoder
    if encoder.image:
        return [*image_rule(encoder), f"Input i is x[{field_bits[0]} * i +: {field_bits[0]}]."]
    lines = ["A category goes on the bus as its number. Any higher number means missing or unknown."]
    lines += [*missing_lines(encoder), "", "Bus:"]
    for (start, stop), column in zip(itertools.pairwise(offsets(field_bits)), encoder.columns, strict=True):
        lines += column_lines(f"x[{stop - 1}:{start}]", column, encoder.levels)
    return lines


def _extremes(fields: list[Field], units: np.ndarray) -> list[list[int]]:
    """The rows that drive each unit's sum to either end."""
    return [[f.values[pick(f.shares(unit))] for f in fields] for unit in units for pick in (np.argmin, np.argmax)]


def _trial_rows(choices: Sequence[Sequence[float]], chosen: list[list[int]]) -> np.ndarray:
    """Every combination of the fields' `choices` if they are few. Otherwise the `chosen` rows, and random ones."""
    if math.prod(map(len, choices)) <= _MOST_COMBINATIONS:
        return np.array(list(itertools.product(*choices)))
    random = np.random.default_rng(0)
    return np.array([*chosen, *np.stack([random.choice(values, _RANDOM_ROWS) for values in choices], axis=1)])
