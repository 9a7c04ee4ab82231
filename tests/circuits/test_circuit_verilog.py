"""A circuit's module answers as `predict` does, and fits its budget in every flow of synthesis."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.models import write_rows
from samples.toolchain import (
    check_both_languages,
    check_every_export,
    classes_from_integers,
    luts,
    predicted,
    run_bench,
    simulate,
    simulated_classes,
    tool,
    winners,
)

from ddenn import export
from ddenn.circuits.logic import logic_of
from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Factor, Rule
from ddenn.circuits.ports import Port
from ddenn.circuits.size import size_of
from ddenn.cli.main import main
from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.model import Model


@pytest.mark.parametrize("seed", range(6))
def test_random_circuits_as_their_own_gates_or_as_yosys_maps_them(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("ddenn.circuits.netlist.has_yosys", lambda: seed >= 3)
    random = np.random.default_rng(seed)
    model = random_model(voting=seed % 2 == 0, classes=int(random.integers(2, 7)), rules=seed * 5, seed=seed)
    model = replace(model, network=replace(model.network, lut_inputs=4 if seed % 3 else 6))
    check_every_export(tmp_path, model, random_rows(200, seed), random)


@pytest.mark.parametrize(("classes", "rules", "stages"), [(2, 6, None), (3, 5, 2), (7, 40, 5), (6, 3, None)])
def test_a_circuit_that_votes(tmp_path, classes, rules, stages):
    model, rows = random_model(True, classes, rules, seed=rules), random_rows(150).round(1)
    expected = winners(model.scores_encoded(rows))
    assert len({margin for _, margin in expected}) > 1
    check_both_languages(tmp_path, model, rows, expected, stages)


@pytest.mark.parametrize(("rules", "stages"), [(2, 2), (20, None)])
def test_a_list_has_a_margin_of_one_and_says_so(tmp_path, rules, stages):
    model, rows = random_model(False, rules=rules), random_rows(50).round(1)
    with pytest.warns(UserWarning, match="always 1, since this circuit is a list.*form votes"):
        check_both_languages(tmp_path, model, rows, [[label, 1] for label in model.predict_encoded(rows)], stages)


def test_the_bench_fails_a_wrong_margin(tmp_path):
    for stages in (None, 2):
        module, _ = export(
            random_model(True, rules=6), "verilog", tmp_path, scores=True, pipeline=stages, overwrite=True
        )
        assert simulate(tmp_path)[-1].startswith("PASS")
        module.write_text(module.read_text().replace(" margin = ", " margin = 1'b1 | "))
        assert run_bench(tmp_path)[-1].startswith("FAIL")


def sized(model, folder):
    export(model, "verilog", folder)
    return replace(model, network=replace(model.network, luts=luts(folder), counted=True))


def test_the_budget_covers_the_pipeline(tmp_path, monkeypatch):
    large, small = (sized(random_model(False, rules=rules), tmp_path) for rules in (4, 1))
    fitted, rows = SimpleNamespace(model_=large, front_=[large, small]), random_rows(50)
    budget = large.network.luts
    with pytest.warns(UserWarning, match=f"ddenn predict --max-luts {small.network.luts}`"):
        export(fitted, "verilog", tmp_path, max_luts=budget, pipeline=8, bench=rows)
    assert luts(tmp_path) <= budget and simulated_classes(tmp_path) == small.predict_encoded(rows).tolist()
    with pytest.raises(InputError, match="with pipeline 2, the smallest has"):
        export(small, "verilog", tmp_path, max_luts=small.network.luts, pipeline=2)
    with monkeypatch.context() as without_yosys, pytest.warns(UserWarning, match="smaller one"):
        without_yosys.setenv("PATH", "")
        export(fitted, "verilog", tmp_path, max_luts=budget, pipeline=2)
    assert luts(tmp_path) <= budget


def test_a_budget_is_counted_in_the_circuits_own_luts_and_covers_the_margin(tmp_path):
    model = random_model(True, rules=4)
    model = replace(model, network=replace(model.network, lut_inputs=6, luts=1))
    with pytest.raises(InputError, match=r"with scores, the smallest has \d+ six-input LUTs") as refusal:
        export(model, "verilog", tmp_path, max_luts=1, scores=True)
    counted = int(re.search(r"(\d+) six", str(refusal.value))[1])
    with pytest.warns(UserWarning, match=f"has {counted} six-input LUTs, which is more than the budget of 9 that it"):
        export(SimpleNamespace(model_=model, max_luts=9), "verilog", tmp_path, scores=True)
    assert luts(tmp_path, inputs=6) == counted and simulate(tmp_path)[-1].startswith("PASS")


def test_a_trained_circuit_with_input_bits(tmp_path, capsys):
    values = np.random.default_rng(0).integers(0, 16, (200, 4))
    labels = (values[:, 0] + values[:, 3] > 14).astype(int) + (values[:, 2] > 10)
    table, result = write_rows(tmp_path / "t.csv", [[*"abcdy"], *np.c_[values, labels]]), tmp_path / "r.h5"
    training = ["circuit", table, "--target", "y", "--input-bits", 4, "--max-luts", 12, "--effort", 0.1]
    assert main([*map(str, training), "--out", str(result), "--quiet"]) == 0
    expected = list(map(int, predicted(result, table, capsys, "--max-luts", 6)))
    module, bench = export(result, "verilog", tmp_path, max_luts=6, bench=table)
    assert simulated_classes(tmp_path) == expected and len(set(expected)) > 1 and luts(tmp_path) <= 6
    assert "input wire [15:0] x" in module.read_text()
    assert f"check(16'h{values[0] @ 16 ** np.arange(4):x}," in bench.read_text()
    export(result, "c", tmp_path, max_luts=6)
    assert classes_from_integers(tmp_path, values) == expected
    with pytest.raises(InputError, match="the value 16, but with input_bits 4"):
        export(result, "verilog", tmp_path, bench=[[16, 0, 0, 0]])


FLOWS = {4: "synth_ice40", 6: "synth_xilinx -flatten"}


def luts_in_the_part(folder, lut_inputs):
    """Inverters and shift registers take a LUT each too."""
    log = tool("yosys", "-p", f"{FLOWS[lut_inputs]} -top model_net; stat", "model_net.v", cwd=folder)
    return sum(map(int, re.findall(r"(?:LUT\d|INV|SRL\w+) +(\d+)\n", log.rpartition("===")[2])))


def circuit_model(lut_inputs):
    """Lookups of random bits vote. They have no slack for synthesis to find, as a trained circuit has none."""
    random = np.random.default_rng(0)
    ports = tuple(Port(f"bit{place}", 1) for place in range(40))

    def rule(label):
        units = [AtLeast(int(column), 1) for column in random.choice(len(ports), 6, replace=False)]
        factors = [Factor(unit, bool(random.integers(2))) for unit in units]
        return Rule(label, 1, (tuple(factors[:3]), tuple(factors[3:])))

    circuit = Circuit(ports, True, (0, 0, 0), tuple(rule(number % 3) for number in range(21)), lut_inputs=lut_inputs)
    encoder = Encoder("y", tuple("abc"), None, tuple(NumberColumn(port.name, 0, 1, 0) for port in ports), raw=True)
    return Model(replace(circuit, luts=size_of(logic_of(circuit))), NO_WEIGHTS, encoder)


@pytest.mark.parametrize("has_yosys", [True, False])
def test_the_vendors_flow_keeps_the_counted_luts(tmp_path, monkeypatch, has_yosys):
    with monkeypatch.context() as patch:
        if not has_yosys:
            patch.setenv("PATH", "")
        model = circuit_model(6)
        export(model, "verilog", tmp_path, max_luts=model.network.luts)
    assert luts_in_the_part(tmp_path, 6) == luts(tmp_path, inputs=6) == model.network.luts

    tool("iverilog", "-g2005", "-Wall", "-DSYNTHESIS", "-o", "bench", "model_net.v", "model_tb.v", cwd=tmp_path)
    assert tool("vvp", "bench", cwd=tmp_path).startswith("PASS")


@pytest.mark.parametrize(("lut_inputs", "has_yosys"), [(4, False), (6, True)])
def test_the_size_of_a_pipeline_with_a_margin_holds_in_the_part(tmp_path, monkeypatch, lut_inputs, has_yosys):
    monkeypatch.setattr("ddenn.circuits.netlist.has_yosys", lambda: has_yosys)
    fitted = SimpleNamespace(model_=circuit_model(lut_inputs), max_luts=1)
    with pytest.warns(UserWarning, match="more than the budget") as caught:
        export(fitted, "verilog", tmp_path, pipeline=6, scores=True)

    stated = int(re.search(r"has (\d+)", str(caught[0].message))[1])
    assert luts_in_the_part(tmp_path, lut_inputs) == luts(tmp_path, lut_inputs) == stated
