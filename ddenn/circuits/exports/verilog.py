"""A circuit as Verilog. The module is made of the very LUTs that were counted, so its size is known."""

import itertools
import math

import numpy as np

from ddenn.circuits.exports.about import (
    NUMBER_RULE,
    closing_lines_of,
    code_in_words,
    heading_of,
    names_read,
    warn_of_list,
    within_budget,
)
from ddenn.circuits.logic import logic_of
from ddenn.circuits.netlist import lut_wires
from ddenn.circuits.network import AtLeast, Circuit, PairAtLeast
from ddenn.circuits.ports import LEVEL_BITS, Port
from ddenn.circuits.rules import size_in_words
from ddenn.data.encoder import CategoryColumn, Column
from ddenn.errors import InputError
from ddenn.exporters.bus import offsets
from ddenn.exporters.comments import category_lines, image_rule, missing_lines, reading_summary, shown
from ddenn.exporters.design import Design, Trials, trial_rows
from ddenn.exporters.request import Exported, Request
from ddenn.exporters.sources import bench_rows
from ddenn.exporters.verilog import HANDSHAKE_LUTS, verilog_texts
from ddenn.model import Model


def verilog_files(models: list[Model], request: Request) -> Exported:
    models = within_budget(models, request)
    x = bench_rows(models[0].encoder, request)
    model, design, luts = _best_that_fits(models, request)
    warn_of_list(model, request)

    circuit, budget = model.network, request.trained_luts
    size = size_in_words(circuit, luts)
    if request.max_luts is None and budget is not None and luts > budget:
        request.warn(
            f"this module has {size}, which is more than the budget of {budget} that it was trained "
            f"for; with --max-luts {budget}, the export takes the best circuit that fits"
        )

    if x is None:
        x = trial_rows(_telling_values(circuit)).astype(float)
    trials = Trials.from_scores(circuit.fields(x), model.scores_encoded(x))

    texts = verilog_texts(design, trials, request.name, request.pipeline)
    return Exported(texts, (size,), reading_summary(model.encoder, names_read(model)))


def _best_that_fits(models: list[Model], request: Request) -> tuple[Model, Design, int]:
    """Gives the first of `models` whose whole module is within the request's budget, with its design and its LUTs."""
    too_large: list[int] = []
    smallest = math.inf

    for model in models:
        circuit = model.network
        if (circuit.luts or 0) >= smallest:
            continue  # no --max-luts would make `ddenn predict` take this one
        smallest = circuit.luts or 0

        design = _design(model, request.scores)
        luts = design.luts + (HANDSHAKE_LUTS[circuit.lut_inputs] if request.pipeline else 0)
        if request.max_luts is not None and luts > request.max_luts:
            too_large.append(luts)
            continue

        if too_large:
            request.warn(
                f"{_additions(request)}, the best circuit within --max-luts {request.max_luts} has "
                f"{size_in_words(circuit, too_large[0])}, so a smaller one was exported; "
                f"`ddenn predict --max-luts {smallest}` gives its answers. To lose less accuracy, "
                "train with a budget a little below the one that you export with"
            )
        return model, design, luts

    size = size_in_words(models[0].network, min(too_large))
    raise InputError(f"no circuit fits --max-luts {request.max_luts}: {_additions(request)}, the smallest has {size}")


def _additions(request: Request) -> str:
    """Names what the request adds to a circuit's size."""
    flags = []
    if request.pipeline:
        flags.append(f"--pipeline {request.pipeline}")
    if request.scores:
        flags.append("--scores")
    return f"with {' and '.join(flags)}" if flags else "as a module"


def _design(model: Model, with_margin: bool) -> Design:
    circuit, encoder = model.network, model.encoder
    field_bits = [port.width for port in circuit.ports]

    about = [NUMBER_RULE, *missing_lines(encoder)]
    if encoder.image:
        about += image_rule(encoder)
    about += ["", "Bus:"]
    for port, start, column in itertools.zip_longest(circuit.ports, offsets(field_bits)[:-1], encoder.columns):
        about += _port_lines(port, start, column)
    about += closing_lines_of(model, with_margin)

    wires = lut_wires(logic_of(circuit, with_margin), circuit.luts or 0)
    return Design(heading_of(model), about, wires, field_bits, circuit.lut_inputs)


def _port_lines(port: Port, start: int, column: Column | None) -> list[str]:
    place = f"  x[{start + port.bits - 1}:{start}]  {shown(port.name)}:"
    if isinstance(column, CategoryColumn):
        missing = "" if port.exact and port.fill in port.categories else f"; {port.fill} if missing or unknown"
        return [f"{place} a category{missing}", *category_lines(column, port.categories)]
    if port.exact:
        return [f"{place} the value, from 0 to {port.high}"]

    sign = ", in two's complement" if port.signed else ""
    lines = [f"{place} {code_in_words(port)}, held within {port.low} and {port.high}{sign}; {port.fill} if missing"]
    if port.flags_missing:
        lines.append(f"  x[{start + port.bits}]  1 where {shown(port.name)} is missing")
    return lines


def _telling_values(circuit: Circuit) -> list[list[float]]:
    """Lists each column's values at both ends of its port, and on both sides of every threshold and level in use."""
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
            first = 0 if port.fill in port.categories else -1
            choices.append(list(range(first, len(port.categories))))
            continue

        codes = np.unique(np.clip([[edge - 1, edge] for edge in own], port.low, port.high))
        values = port.value(codes).tolist()
        choices.append([*values, math.nan] if port.flags_missing else values)
    return choices
