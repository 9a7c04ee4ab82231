"""What the Verilog module and its test bench need to know of a model, whatever its kind."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ddenn.circuits import arithmetic
from ddenn.circuits.gates import FALSE
from ddenn.circuits.logic import Logic, logic_of, votes_of
from ddenn.circuits.network import AtLeast, Circuit, PairAtLeast
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.circuits.size import high_estimate
from ddenn.circuits.wires import Wire
from ddenn.data.encoder import CategoryColumn, Column
from ddenn.exporters.bus import Field, input_fields, inputs_of, offsets, values_of
from ddenn.exporters.c_dense import whole_layers
from ddenn.exporters.comments import (
    category_lines,
    class_lines,
    code_in_words,
    column_lines,
    heading,
    image_rule,
    level_lines,
    margin_lines,
    missing_lines,
    number_rule,
    reading_lines,
    shown,
)
from ddenn.exporters.threshold_logic import action_wires, threshold_wires
from ddenn.exporters.tournament import MARGIN_OF_ONE, first_largest
from ddenn.model import Model
from ddenn.networks.dense import TOP_LEVEL, DenseModel
from ddenn.networks.threshold.network import PiSigma, ThresholdNetwork

_MOST_COMBINATIONS = 4096
_RANDOM_ROWS = 500
_MOST_EXTREME_UNITS = 100
_MOST_LUTS_PER_SCORE_BIT = 8  # in a match of the tournament: two comparisons and four choices


class Trials(NamedTuple):
    """Rows for the test bench, with the answers that Python gives."""

    fields: np.ndarray
    labels: np.ndarray
    margins: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    heading: str
    about: list[str]  # lines of the opening comment
    wires: list[Wire]  # the last is `label`, and the one before it may be `margin`
    field_bits: list[int]
    trials: Callable[[np.ndarray | None], Trials]  # from encoded rows, or None for rows of its own
    most_luts: int = 0  # for a circuit, a size that errs high

    @property
    def width(self) -> int:
        return sum(self.field_bits)

    @property
    def outputs(self) -> list[Wire]:
        """`label`, and then any `margin`."""
        return [wire for wire in self.wires[:-3:-1] if wire.name in ("label", "margin")]


def _margins(scores: np.ndarray) -> np.ndarray:
    second, best = np.sort(scores, axis=1)[:, -2:].T
    return (best - second).astype(np.int64)


def threshold_design(model: Model, network: ThresholdNetwork, ports: str, with_margin: bool) -> Design:
    fields = input_fields(model.encoder, ports)

    def trials(x: np.ndarray | None) -> Trials:
        if x is None:
            layers = network.layers(model.weights.astype(np.int64))
            units = np.concatenate(layers) if isinstance(network, PiSigma) else layers[0]
            rows = _trial_rows([field.values for field in fields], _extremes(fields, units[:_MOST_EXTREME_UNITS]))
            x = inputs_of(fields, rows)
        else:
            rows = values_of(fields, x)
        # A class gains 1 from an output that votes for it, and loses 1 from one that does not.
        twice_the_votes = np.where(network.fire(model.weights, x), 1, -1) @ network.votes
        return Trials(rows, model.predict_encoded(x), _margins(twice_the_votes) // 2)

    field_bits = [field.bits for field in fields]
    about = number_rule(model.encoder)
    if ports == "signed":
        about.append("The input goes on the bus in two's complement, and must be one of those that k gives.")
    else:
        about.append("The number k goes on the bus, unsigned, and must stay within its range.")
    about += [*_bus_lines(model, field_bits), *_closing_lines(model, with_margin)]
    wires = threshold_wires(network, model.weights, fields, with_margin)
    return Design(heading(model), about, wires, field_bits, trials)


def action_design(model: DenseModel, with_margin: bool) -> Design:
    """An integer network of threshold units that was trained on a score. Its `label` is the action."""
    network, levels = model.network, range(-TOP_LEVEL, TOP_LEVEL + 1)
    fields = [Field(f"in{place}", place, 8, levels, levels) for place in range(network.inputs)]
    layers = whole_layers(model)

    def trials(x: np.ndarray | None) -> Trials:
        if x is None:
            x = _trial_rows([levels] * len(fields), _extremes(fields, layers[0][:_MOST_EXTREME_UNITS]))
        outputs = model(x / network.input_factors)
        return Trials(x, outputs.argmax(axis=1), _margins(outputs))

    about = [*level_lines(network), "The level of input i is x[8 * i +: 8], in two's complement."]
    about.append("The class number is the action: the place of the first of the largest outputs.")
    about += margin_lines(model) * with_margin
    return Design(heading(model), about, action_wires(layers, fields, with_margin), [8] * len(fields), trials)


def circuit_design(model: Model, circuit: Circuit, with_margin: bool) -> Design:
    def trials(x: np.ndarray | None) -> Trials:
        if x is None:
            x = _trial_rows(_telling_values(circuit), []).astype(float)
        scores = model.scores_encoded(x)
        return Trials(circuit.fields(x), scores.argmax(axis=1), _margins(scores))

    encoder, field_bits = model.encoder, [port.width for port in circuit.ports]
    about = [*number_rule(encoder), *missing_lines(encoder), *(image_rule(encoder) if encoder.image else [])]
    about += ["", "Bus:"]
    for port, start, column in itertools.zip_longest(circuit.ports, offsets(field_bits)[:-1], encoder.columns):
        about += _port_lines(port, start, column)
    about += _closing_lines(model, with_margin)
    logic = logic_of(circuit)
    if with_margin and circuit.voting:
        wires, gates = _wires_with_margin(circuit, logic)
    else:
        *wires, label = logic.wires()
        wires, gates = [*wires, *[MARGIN_OF_ONE] * with_margin, label], logic.count()
    return Design(heading(model), about, wires, field_bits, trials, high_estimate(gates, circuit.lut_inputs))


def _wires_with_margin(circuit: Circuit, logic: Logic) -> tuple[list[Wire], int]:
    """Counts every class's votes, even if it cannot win. Also gives the number of gates, erring high."""
    votes, starts = votes_of(circuit, logic.fired)
    raised = [start - min(starts) for start in starts]
    counts = [arithmetic.count(logic.gates, own, start) or [FALSE] for own, start in zip(votes, raised, strict=True)]
    logic.gates.name("count")
    signals = [signal for count in counts for signal in count]
    *wires, joined = logic.gates.wires(signals)
    scores = [
        Wire(f"votes{label}", stop - start, f"counts[{stop - 1}:{start}]", delay=0)
        for label, (start, stop) in enumerate(itertools.pairwise(offsets(list(map(len, counts)))))
    ]
    tournament = circuit.classes * (_MOST_LUTS_PER_SCORE_BIT * max(map(len, counts)) + logic.label_bits)
    wires += [replace(joined, name="counts"), *scores, *first_largest(scores, with_margin=True)]
    return wires, logic.gates.count(signals) + tournament


def _closing_lines(model: Model, with_margin: bool) -> list[str]:
    return ["", *reading_lines(model), "", *class_lines(model.encoder), *margin_lines(model) * with_margin]


def _port_lines(port: Port, start: int, column: Column | None) -> list[str]:
    place = f"  x[{start + port.bits - 1}:{start}]  {shown(port.name)}:"
    if isinstance(column, CategoryColumn):
        missing = "" if port.exact and port.fill in port.categories else f"; {port.fill} if missing or unknown"
        return [f"{place} a category{missing}", *category_lines(column, port.categories)]
    if port.exact:
        return [f"{place} the value, from 0 to {port.high}"]
    held = f"held within {port.low} and {port.high}" + ", in two's complement" * port.signed
    flag = [f"  x[{start + port.bits}]  1 where {shown(port.name)} is missing"] * port.flags_missing
    return [f"{place} {code_in_words(port)}, {held}; {port.fill} if missing", *flag]


def _telling_values(circuit: Circuit) -> list[list[float]]:
    """Each column's values at both ends of its port, and on both sides of every threshold and level that is read."""
    edges = [{port.low, port.high + 1} for port in circuit.ports]
    for unit in circuit.units:
        if isinstance(unit, PairAtLeast):
            for column in (unit.column, unit.other):
                port = circuit.ports[column]
                edges[column] |= {(port.level_base + level) << port.level_shift for level in range(1, 2**LEVEL_BITS)}
        elif isinstance(unit, AtLeast):
            edges[unit.column].add(unit.code)
    choices: list[list[float]] = []
    for port, own in zip(circuit.ports, edges, strict=True):
        if port.categories:
            choices.append(list(range(-int(port.fill not in port.categories), len(port.categories))))
        else:
            codes = np.unique(np.clip([[edge - 1, edge] for edge in own], port.low, port.high))
            choices.append([*port.value(codes).tolist(), *[math.nan] * port.flags_missing])
    return choices


def _bus_lines(model: Model, field_bits: list[int]) -> list[str]:
    encoder = model.encoder
    if encoder.image:
        return [*image_rule(encoder), f"Input i is x[{field_bits[0]} * i +: {field_bits[0]}]."]
    lines = ["A category goes on the bus as its number. Any higher number means missing or unknown."]
    lines += [*missing_lines(encoder), "", "Bus:"]
    places = itertools.pairwise(offsets(field_bits))
    for (start, stop), name, column in zip(places, encoder.names, encoder.columns, strict=True):
        lines += column_lines(f"x[{stop - 1}:{start}]", name, column, encoder.levels)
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
