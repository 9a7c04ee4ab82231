"""Pipelines, port layouts and sizes of the exported Verilog."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.models import write_rows
from samples.toolchain import classes_from_integers, luts, predicted, run_bench, simulate, simulated_classes

from ddenn.circuits.wires import Wire
from ddenn.cli.main import main
from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.exporters import export
from ddenn.exporters.pipeline import stages_of
from ddenn.model import Model
from ddenn.networks.dense import Dense, DenseModel
from ddenn.networks.threshold.network import PiSigma


def pi_sigma(levels, weights=(29, -28, -5, -13, 4, -32, -19, 27, 7, -10, -2, -32)):
    columns = tuple(NumberColumn(f"n{place}", 0.0, 1.0, 0.5) for place in range(5))
    return Model(PiSigma(5, 2, (2,)), np.array(weights), Encoder("y", ("no", "yes"), levels, columns))


def test_stages_share_the_delay_evenly():
    chain = [Wire(f"w{place}", 1, f"~w{place - 1}" if place else "x[0] ^ 1'b1") for place in range(6)]
    assert [stages_of(chain, 3)[wire.name] for wire in chain] == [0, 0, 1, 1, 2, 2]
    assert max(stages_of(chain, 1).values()) == 0 and max(stages_of(chain, 9).values()) == 5
    chain[0] = replace(chain[0], delay=5)
    assert [stages_of(chain, 2)[wire.name] for wire in chain] == [0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("m_axis_tready | ~valid[2]", "1'b1", "withdrawn"),
        ("m_axis_tready | ~valid[2]", "m_axis_tready", "never came"),
        ("tready = aresetn & ", "tready = ", "not low in reset"),
        ("tvalid = aresetn & ", "tvalid = ", "not low in reset"),
        ("aclk) if (s_axis_tready) begin", "aclk) begin", "answer is wrong"),
        ("if (!aresetn)", "if (0)", "undefined"),
        ("if (s_axis_tready) last", "last", "tlast"),
        ("& valid[2]", "& valid[1]", "latency"),
    ],
)
def test_the_bench_finds_a_broken_handshake(tmp_path, right, wrong, fault):
    module, _ = export(pi_sigma(3), "verilog", tmp_path, pipeline=3)
    assert re.fullmatch(r"PASS: 243 inputs, latency 3, [1-9]\d+ stalls", run_bench(tmp_path)[-1])
    module.write_text(module.read_text().replace(right, wrong))
    *printed, verdict = run_bench(tmp_path)
    assert verdict.startswith("FAIL") and any(fault in line for line in printed)


def test_the_layout_of_the_bus(tmp_path):
    """The expected bits are written out here, since the bench packs them by the exporter's own rule."""
    row = [[0, 1, 0.5, 0.1, 0.9]]
    for levels, ports, first_check in [
        (15, None, "20'h6a079"),  # -7, 7, 0, -6, 6
        (16, None, f"25'h{int('0110110101000010111110001', 2):x}"),  # -15, 15, 1, -11, 13
        (16, "unsigned", "20'he28f0"),
    ]:
        _, bench = export(pi_sigma(levels), "verilog", tmp_path, ports=ports, bench=row)
        assert f"check({first_check}," in bench.read_text()


@pytest.mark.parametrize("stages", [None, 2])
def test_a_module_whose_scores_are_constant_passes_the_linter(tmp_path, stages):
    model = pi_sigma(15)
    network, encoder = PiSigma(5, 3, (1, 1, 1)), replace(model.encoder, classes=tuple("abc"))
    weights = np.array([[0, 0, 0, 0, 0, 1], [0, 3, 0, 0, 0, 0], [0, 0, 0, 0, 0, -1]]).ravel()
    module, _ = export(Model(network, weights, encoder), "verilog", tmp_path, pipeline=stages, scores=True)
    assert simulate(tmp_path)[-1].startswith("PASS") and 'reads 1 of the 5 columns:\n//   "n1"\n' in module.read_text()


def test_sums_are_small(tmp_path):
    export(pi_sigma(16), "verilog", tmp_path)
    assert luts(tmp_path) < 180  # signed terms, each as wide as the sum, take 327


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


def test_a_budget_is_counted_in_the_circuits_own_luts_and_covers_the_margin(tmp_path, monkeypatch):
    model = random_model(True, rules=4)
    model = replace(model, network=replace(model.network, lut_inputs=6, luts=1))
    with pytest.raises(InputError, match=r"with scores, the smallest has \d+ six-input LUTs") as refusal:
        export(model, "verilog", tmp_path, max_luts=1, scores=True)
    counted = int(re.search(r"(\d+) six", str(refusal.value))[1])
    with pytest.warns(UserWarning, match=f"has {counted} six-input LUTs, which is more than the budget of 9 that it"):
        export(SimpleNamespace(model_=model, max_luts=9), "verilog", tmp_path, scores=True)
    assert luts(tmp_path, inputs=6) == counted and simulate(tmp_path)[-1].startswith("PASS")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="an estimate"):  # which errs high
        export(model, "verilog", tmp_path, max_luts=counted, scores=True)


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
