"""An integer network of threshold units as Verilog."""

import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from ddenn.data.encoder import CategoryColumn, Encoder, level_step, top_level
from ddenn.errors import InputError
from ddenn.exporters.bus import Field, offsets, signed_bits
from ddenn.exporters.comments import image_rule, missing_lines, reading_summary
from ddenn.exporters.design import Design, Trials, trial_rows_of_layer
from ddenn.exporters.request import Exported, Request
from ddenn.exporters.sources import bench_rows
from ddenn.exporters.threshold_logic import Sum, balanced_tree, hidden_wires, largest_sum_wires
from ddenn.exporters.tournament import first_largest, lut_depth, widened
from ddenn.exporters.verilog import verilog_texts
from ddenn.exporters.wires import Wire
from ddenn.model import Model
from ddenn.networks.exports.about import (
    check_request,
    closing_lines_of,
    column_lines,
    counts_votes,
    first_layer,
    heading_of,
    names_read,
    number_rule,
)
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma


def verilog_files(models: list[Model], request: Request) -> Exported:
    model, encoder = models[0], models[0].encoder
    if isinstance(model.network, MLP):
        raise InputError("Verilog needs a circuit or an integer network, so export these real weights as C (--to c)")
    if isinstance(model.network, Feedforward) and model.network.activation != "threshold":
        raise InputError("Verilog needs threshold units, so export these relu units as C (--to c)")
    check_request(model, request)

    ports = request.ports or "signed"
    fields = _input_fields(encoder, ports)
    trials = _trials(model, fields, bench_rows(encoder, request))

    field_bits = [field.bits for field in fields]
    about = _about(encoder, ports, field_bits) + closing_lines_of(model, request.scores)
    design = Design(heading_of(model), about, _wires(model, fields, request.scores), field_bits)

    narrow = sum(field.bits for field in _input_fields(encoder, "unsigned"))
    facts = (f"{design.width} input bits ({narrow} with --ports unsigned)",) if narrow < design.width else ()

    texts = verilog_texts(design, trials, request.name, request.pipeline)
    return Exported(texts, facts, reading_summary(encoder, names_read(model)))


def _input_fields(encoder: Encoder, ports: str) -> list[Field]:
    """Lays out the bus. With signed ports a level goes on it as the network's input, and else as its number."""
    assert encoder.levels
    top = top_level(encoder.levels)
    levels = range(-top, top + 1, level_step(encoder.levels))
    values = levels if ports == "signed" else range(encoder.levels)
    bits = signed_bits(-top, top) if ports == "signed" else values[-1].bit_length()

    fields: list[Field] = []
    for place, column in enumerate(encoder.columns or [None] * encoder.inputs):
        wire = f"in{place}"
        first = fields[-1].inputs.stop if fields else 0
        if isinstance(column, CategoryColumn):
            fields.append(Field(wire, first, column.width.bit_length(), range(column.width + 1)))
        elif column and column.low == column.high:  # its input is always 0
            fields.append(Field(wire, first, bits, range(1), range(1)))
        else:
            fields.append(Field(wire, first, bits, values, levels))
    return fields


def _about(encoder: Encoder, ports: str, field_bits: list[int]) -> list[str]:
    """Says how the user's values go on the bus."""
    lines = number_rule(encoder)
    if ports == "signed":
        lines.append("The input goes on the bus in two's complement, and must be one of those that k gives.")
    else:
        lines.append("The number k goes on the bus, unsigned, and must stay within its range.")

    if encoder.image:
        return [*lines, *image_rule(encoder), f"Input i is x[{field_bits[0]} * i +: {field_bits[0]}]."]

    lines.append("A category goes on the bus as its number. Any higher number means missing or unknown.")
    lines += [*missing_lines(encoder), "", "Bus:"]
    places = itertools.pairwise(offsets(field_bits))
    for (start, stop), name, column in zip(places, encoder.names, encoder.columns, strict=True):
        lines += column_lines(f"x[{stop - 1}:{start}]", name, column, encoder.levels)
    return lines


def _wires(model: Model, fields: list[Field], with_margin: bool) -> list[Wire]:
    """Gives the logic from the bus `x` to the class number `label`, and to any `margin`."""
    network = model.network
    layers = network.layers(model.weights.astype(np.int64))
    if not counts_votes(network):
        return largest_sum_wires(layers, fields, with_margin)

    if isinstance(network, PiSigma):
        wires, _ = hidden_wires([], fields)
        wires += _products(fields, layers)
    else:
        wires, fields = hidden_wires(layers[:-1], fields)
        for place, unit in enumerate(layers[-1]):
            total = Sum(f"sum{place}", fields, unit, "positive")
            wires += [*total.wires, Wire(f"fire{place}", 1, f"~{total.sign}", delay=0)]

    return [*wires, *_election(network.votes, with_margin)]


def _products(fields: list[Field], layers: list[np.ndarray]) -> Iterator[Wire]:
    """Yields the logic of a Pi-Sigma network's outputs, each of which has its own layer of sums."""
    note = "A product is positive where none of its sums is zero and an even number are negative."

    for output, layer in enumerate(layers):
        need: Literal["sign", "positive"] = "sign" if len(layer) > 1 else "positive"
        sums = [Sum(f"sum{output}_{place}", fields, unit, need) for place, unit in enumerate(layer)]
        for total in sums:
            yield from total.wires

        tests = [f"(|{total.name})" for total in sums if total.may_be_zero]
        tests.append("~" + balanced_tree([total.sign for total in sums], "^"))
        bits_read = sum(total.bits if total.may_be_zero else 1 for total in sums)
        yield Wire(f"fire{output}", 1, balanced_tree(tests, "&"), lut_depth(bits_read), "" if output else note)


def _election(votes: np.ndarray, with_margin: bool) -> list[Wire]:
    """Counts the votes for each class. All have as many voters, so the votes against them can be left out."""
    if votes.shape[1] == 2:
        label = Wire("label", 1, "fire0", delay=0)
        return [Wire("margin", 1, "1'b1", delay=0), label] if with_margin else [label]

    bits = int(np.count_nonzero(votes[:, 0])).bit_length()
    counts = []
    for number, column in enumerate(votes.T):
        ballots = [widened(f"~fire{m}" if column[m] < 0 else f"fire{m}", 1, bits) for m in np.flatnonzero(column)]
        note = "" if number else "The first class with the most votes is named."
        counts.append(Wire(f"votes{number}", bits, balanced_tree(ballots, "+"), bits - 1, note))

    return counts + first_largest(counts, with_margin)


def _trials(model: Model, fields: list[Field], x: np.ndarray | None) -> Trials:
    """Finds the answers for the encoded rows `x`, or for rows that it chooses if that is None."""
    if x is None:
        rows = trial_rows_of_layer(fields, first_layer(model).astype(np.int64))
        x = _inputs_of(fields, rows)
    else:
        rows = _values_of(fields, x)

    network = model.network
    if not counts_votes(network):
        return Trials.from_scores(rows, model.scores_encoded(x))

    # A class gains a half from an output that votes for it, and loses a half from one that does not.
    return Trials.from_scores(rows, np.where(network.fire(model.weights, x), 0.5, -0.5) @ network.votes)


def _inputs_of(fields: list[Field], rows: np.ndarray) -> np.ndarray:
    """Gives the network's inputs for rows of field values."""
    parts = []
    for field, values in zip(fields, rows.T, strict=True):
        places = (values[:, None] - field.values.start) // field.values.step
        parts.append(np.array(field.levels)[places] if field.levels else np.where(places == field.values[:-1], 1, -1))
    return np.concatenate(parts, axis=1)


def _values_of(fields: list[Field], x: np.ndarray) -> np.ndarray:
    """Gives the rows of field values for the network's inputs."""
    values = []
    for field in fields:
        part = x[:, field.inputs]
        if field.levels:
            values.append(np.array(field.values)[np.searchsorted(field.levels, part[:, 0])])
        else:
            values.append(np.where((part > 0).any(axis=1), part.argmax(axis=1), field.values[-1]))
    return np.stack(values, axis=1)
