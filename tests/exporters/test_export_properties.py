"""For random models, columns, rows and options, every export gives the classes that ddenn predicts."""

from dataclasses import replace

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.toolchain import classes_from_integers, classes_from_reals, simulate, simulated_classes

from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.exporters import export
from ddenn.model import Model
from ddenn.networks.threshold.network import Feedforward, PiSigma, vote_table

ROWS = 80


def random_column(random, name, levels):
    """A column that was fitted on half of its values, so that the others may lie outside its range."""
    kind = random.choice(["even", "skewed", "constant", "category", "huge"], p=[0.4, 0.2, 0.1, 0.2, 0.1])
    if kind == "category":
        count = random.integers(1, 10)
        return CategoryColumn(name, tuple(map(str, range(count)))), random.integers(-1, count, ROWS)
    even = random.integers(-40, 90, ROWS)
    whole = {
        "even": even,
        "skewed": random.lognormal(3, 3, ROWS) // 1,
        "constant": np.full(ROWS, 7),
        "huge": even * 7e9,
    }
    values = whole[kind] / 10.0 ** random.integers(4)
    values[random.random(ROWS) < 0.1] = np.nan
    return NumberColumn.fit(name, values[::2], levels, uneven=True), values


def random_network(random):
    levels, classes = int(random.choice([2, 3, 4, 15, 16, 33, 128])), int(random.integers(2, 7))
    columns, values = zip(*(random_column(random, f"c{n}", levels) for n in range(random.integers(1, 7))), strict=True)
    encoder = Encoder("y", tuple(map(str, range(classes))), levels, columns)
    coding = random.choice(["class", "pairs", "feedforward"])
    if coding == "feedforward":
        network = Feedforward(encoder.inputs, classes, tuple(random.integers(1, 7, random.integers(1, 3)).tolist()))
    else:
        orders = random.integers(1, 4, len(vote_table(classes, coding)))
        network = PiSigma(encoder.inputs, classes, tuple(orders.tolist()), coding)
    largest = random.choice([1, 3, 32, 2047])
    weights = random.integers(-largest, largest + 1, network.size) * (random.random(network.size) < 0.8)
    return Model(network, weights, encoder), np.column_stack(values).astype(float)


def check_every_export(folder, model, values, random, **verilog_options):
    expected = model.predict_encoded(model.encoder.encode(values)).tolist()
    export(model, "c", folder)
    assert classes_from_reals(folder, values) == classes_from_integers(folder, values) == expected
    export(model, "verilog", folder, bench=values, pipeline=random.integers(1, 9), **verilog_options)
    assert simulated_classes(folder) == expected
    export(model, "verilog", folder, **verilog_options)
    assert simulate(folder)[-1].startswith("PASS")


@pytest.mark.parametrize("seed", range(12))
def test_integer_networks(tmp_path, seed):
    random = np.random.default_rng(seed)
    check_every_export(tmp_path, *random_network(random), random, ports=random.choice(["signed", "unsigned"]))


@pytest.mark.parametrize("seed", range(6))
def test_circuits(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("ddenn.circuits.size.has_yosys", lambda: False)  # counting is slow, and changes no answer
    random = np.random.default_rng(seed)
    model = random_model(voting=seed % 2 == 0, classes=int(random.integers(2, 7)), rules=seed * 5, seed=seed)
    model = replace(model, network=replace(model.network, lut_inputs=4 if seed % 3 else 6))
    check_every_export(tmp_path, model, random_rows(200, seed), random)
