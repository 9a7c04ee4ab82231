"""A network that was trained on a score gives the same outputs and actions in C and in Verilog."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from samples.toolchain import (
    GCC,
    simulated_answers,
    simulated_classes,
    tool,
    winners,
)

from ddenn import export
from ddenn.errors import InputError
from ddenn.functions.dense import Dense, DenseModel

ROWS = np.random.default_rng(0).random((60, 3)).round(2)


@pytest.mark.parametrize(
    ("hidden", "activation", "integer"),
    [
        ((), "tanh", False),
        ((5, 4), "tanh", False),
        ((6,), "threshold", False),
        ((6, 5), "threshold", True),
        ((7, 7, 7), "relu", True),
    ],
)
def test_a_network_on_a_score(tmp_path, hidden, activation, integer):
    network, random = Dense((1.0, 0.2, 30.0), hidden, 4, activation, integer), np.random.default_rng(0)
    model = DenseModel(network, random.integers(-99, 100, network.size) * (1 if integer else 0.01))
    export(model, "c", tmp_path, name="pilot")
    tool(*GCC[:6], "-shared", "-fPIC", "pilot.c", "-o", "pilot.so", "-lm", cwd=tmp_path)
    library, outputs = ctypes.CDLL(str(tmp_path / "pilot.so")), np.zeros(4)
    for inputs in random.normal(size=(100, 3)) * network.input_range:
        library.pilot_outputs(inputs.ctypes, outputs.ctypes)
        assert outputs.tolist() == (model(inputs).tolist() if integer else pytest.approx(model(inputs), abs=1e-12))
        assert library.pilot_action(inputs.ctypes) == model.action(inputs)
        if integer:
            assert library.pilot_action_int(network.encode(inputs).astype(np.int8).ctypes) == model.action(inputs)


@pytest.mark.parametrize(("hidden", "actions", "stages"), [((), 2, None), ((6, 5), 5, 3)])
def test_an_integer_network_on_a_score_gives_its_action(tmp_path, hidden, actions, stages):
    network, random = Dense((1.0, 0.2, 30.0), hidden, actions, "threshold", True), np.random.default_rng(0)
    model = DenseModel(network, random.integers(-7, 8, network.size))
    rows = random.normal(size=(100, 3)) * network.input_range
    export(model, "verilog", tmp_path, pipeline=stages, bench=rows)
    assert simulated_classes(tmp_path) == list(map(model.action, rows))
    export(model, "verilog", tmp_path, pipeline=stages)
    assert len(set(simulated_classes(tmp_path))) > 1
    with pytest.raises(InputError, match="real weights as C"):
        export(DenseModel(replace(network, integer=False), model.weights), "verilog", tmp_path)


@pytest.mark.parametrize(("integer", "margin_type"), [(True, ctypes.c_uint8), (False, ctypes.c_double)])
def test_the_margin_of_the_action(tmp_path, integer, margin_type):
    network = Dense((1.0,) * 3, (6,), 3, "threshold", integer)
    model = DenseModel(network, np.random.default_rng(0).integers(-15, 16, network.size))
    expected = winners(model(ROWS - 0.5))
    export(model, "c", tmp_path, scores=True)
    tool(*GCC[:6], "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm", cwd=tmp_path)
    action, margin = ctypes.CDLL(str(tmp_path / "model.so")).model_action_margin, margin_type()
    assert [[action(row.ctypes, ctypes.byref(margin)), margin.value] for row in ROWS - 0.5] == expected
    if integer:
        export(model, "verilog", tmp_path, scores=True, pipeline=2, bench=ROWS - 0.5)
        assert simulated_answers(tmp_path) == expected
