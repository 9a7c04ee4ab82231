"""Offsets, stated formats and floating point, through training, predict, rules, Verilog and C."""

import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from samples.models import write_rows
from samples.toolchain import classes_from_reals, predicted, run_rows, simulate, simulated_classes

from ddenn import CircuitClassifier, export, load, load_model
from ddenn.circuits.formats import stated_ports
from ddenn.circuits.network import NO_WEIGHTS, AtLeast, Circuit, Factor, PairAtLeast, Rule
from ddenn.circuits.ports import Port
from ddenn.circuits.rules import rules_text
from ddenn.cli.main import main
from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.model import Model

PORTS = (
    Port("late", 7, decimals=4, offset="10000000", fill=50, level_shift=3),
    Port("stamp", 10, offset="1700000000000", level_shift=6),
    Port("below", 8, decimals=-3, offset="-5000000000", fill=200, flags_missing=True, level_shift=4),
    Port("dose", 32, signed=True, floating=True, level_shift=27, level_base=-8),
    replace(stated_ports("s12:3.3/4096:-0.5:gaps")[""], name="volts", fill=7, level_shift=5, level_base=-4),
    replace(stated_ports("u32")[""], name="wide", level_shift=28),
)


def model_of(*rules):
    columns = tuple(NumberColumn(port.name, 0, 0, 0) for port in PORTS)
    circuit = Circuit(PORTS, True, (len(rules) // 2, 0), tuple(Rule(1, 1, ((Factor(u, False),),)) for u in rules))
    return Model(circuit, NO_WEIGHTS, Encoder("y", ("no", "yes"), None, columns, raw=True))


@pytest.mark.parametrize("units", [6, 40], ids=["plain code", "tables"])
def test_every_format_gives_one_answer_in_all_languages(tmp_path, monkeypatch, units):
    monkeypatch.setattr("ddenn.circuits.netlist.has_yosys", lambda: False)
    random = np.random.default_rng(units)
    cuts = np.array([random.integers(max(port.low, -(2**30)), min(port.high, 2**30), units) for port in PORTS]).T
    singles = [AtLeast(row % 6, int(cuts[row, row % 6])) for row in range(units)]
    pairs = [PairAtLeast(row % 6, row % 2, 1, (row + 1) % 6, 0, 11) for row in range(units)]
    model = model_of(*singles, *pairs)
    edges = np.column_stack([port.value(codes) for port, codes in zip(PORTS, cuts.T, strict=True)])
    rows = random.permuted(np.concatenate([edges, np.nextafter(edges, -np.inf)] * (90 // units)), axis=0)
    rows = np.concatenate([rows, np.outer([np.nan, 1e300, -1e300, -0.0], np.ones(6))])
    expected = model.predict_encoded(rows).tolist()
    assert 0.1 < np.mean(expected) < 0.9
    export(model, "verilog", tmp_path, bench=rows)
    assert simulated_classes(tmp_path) == expected
    export(model, "c", tmp_path)
    assert classes_from_reals(tmp_path, rows) == expected
    raw = np.column_stack([port.codes(values) + port.skipped for port, values in zip(PORTS, rows.T, strict=True)])
    assert run_rows(tmp_path, "model_raw", raw.tolist(), "model_classify(raw)") == expected


def test_headers_and_rules_say_how_each_column_is_scaled(tmp_path):
    pairs = PairAtLeast(0, 0, 1, 3, 2, 5), PairAtLeast(2, 0, 1, 4, 0, 5)
    model = model_of(AtLeast(0, 43), AtLeast(1, 677), AtLeast(3, 0x3F800000), AtLeast(4, 1), *pairs)
    rules = rules_text(model.network, model.encoder)
    for line in (
        "The circuit reads 5 of the 6 inputs: late, stamp, below, dose, volts.\n",
        "late >= 10000000.0043\n",
        "stamp >= 1700000000677\n",
        "dose >= 0.9999999701976776\n",  # halfway from 1 to the float32 below it
        "volts >= -0.49959716796875\n",
        "grade15(late) = floor((late - 10000000.0000) / 0.0008)",
        "grade15(below) = floor((below + 5000000000) / 16000)",
        "grade15(volts) = floor((volts + 0.60352783203125) / 0.02578125)",
        "grade3(dose) = how many of these it reaches: -1.0842022",
        "A missing volts counts as -0.4943603515625 ",
    ):
        assert line in rules
    module, header = export(model, "verilog", tmp_path)[0].read_text(), export(model, "c", tmp_path)[0].read_text()
    assert 'x[6:0]  "late": (the value - 10000000) times 10000, held within 0 and 127' in module
    assert "its raw integer is the value times 10000\n" in header
    for text in (module, header):
        assert "(the value + 0.5) / (3.3/4096), rounded to the nearest" in text
        assert 'reads 5 of the 6 columns:\n//   "late" "stamp" "below" "dose" "volts"\n' in text


def train(folder, columns, labels, *flags):
    table = write_rows(
        folder / "t.csv", [[*columns, "Fault"], *zip(*columns.values(), labels.astype(int), strict=True)]
    )
    command = ["circuit", table, "--target", "fault", "--max-luts", 12, "--effort", 0.05, "--holdout", 0, *flags]
    assert main([*map(str, command), "--out", str(folder / "r.h5")]) == 0
    return table, folder / "r.h5"


STEPS = np.random.default_rng(0).integers(0, 100, 300)


@pytest.mark.parametrize(
    "cells",
    [
        [f"10000000.00{step:02}" for step in STEPS],
        [str(1_700_000_000_123 + 10 * step) for step in STEPS],
        [f"{10 ** (24 * step / 99 - 18):.3e}" for step in STEPS],
    ],
    ids=["late decimals", "13 digits", "24 decades"],
)
def test_training_finds_a_threshold_in_the_last_digits(tmp_path, capsys, cells):
    table, result = train(tmp_path, {"v": cells}, STEPS >= 29)
    expected, values = (STEPS >= 29).astype(int).tolist(), np.array(cells, float)
    assert list(map(int, predicted(result, table, capsys))) == expected
    assert main(["rules", str(result)]) == 0
    (threshold,) = re.findall(r"v (?:<|>=) (\S+)", capsys.readouterr().out)
    assert (values >= float(threshold)).tolist() == expected
    export(result, "verilog", tmp_path, bench=table)
    export(result, "c", tmp_path)
    assert simulated_classes(tmp_path) == classes_from_reals(tmp_path, values[:, None]) == expected


def test_a_signed_adc_connects_directly(tmp_path, capsys):
    counts = 37 * STEPS - 1900
    columns = {"Idle": 0 * STEPS, "Coil mV": (counts * 3300 / 4096).round(1)}
    _, result = train(tmp_path, columns, counts > -300, "--input-format", "s12,coil mv=s12:3300/4096")
    capsys.readouterr()
    for language in ("verilog", "c"):
        assert main(["export", str(result), "--to", language, "--out-dir", str(tmp_path)]) == 0
    summary = capsys.readouterr().err
    assert summary.count("the model reads 1 of the 2 columns: 'Coil mV'") == 2
    assert re.search(r"model.c takes \d\d bytes of flash", summary)
    assert 'raw[1]  "Coil mV"' in (header := (tmp_path / "model.h").read_text()) and 'predicts "Fault"' in header
    assert "input wire [23:0] x" in (tmp_path / "model_net.v").read_text() and simulate(tmp_path)[-1].startswith("PASS")
    readings = [[0, count] for count in counts[:40]]
    assert run_rows(tmp_path, "model_raw", readings, "model_classify(raw)", avr=True) == (counts[:40] > -300).tolist()
    export(result, "verilog", tmp_path, bench=[[0, -1900 * 3300 / 4096]])
    assert f"check(24'h{4096 - 1900:x}000," in (tmp_path / "model_tb.v").read_text()


def test_a_notice_reaches_the_command_and_the_estimator(tmp_path, capsys):
    train(tmp_path, {"v": STEPS / 50}, STEPS > 10, "--input-format", "v=u4")
    assert "--input-format does not suit column 'v'" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="does not suit column 'x0'"):
        classifier = CircuitClassifier(max_luts=6, effort=0.05, input_format={"x0": "u4"})
        assert classifier.fit(STEPS[:, None] / 50, STEPS > 10).network_.ports[0].bits == 4


def test_a_file_goes_on_with_the_formats_that_it_began_with(tmp_path, monkeypatch):
    columns = {"v": [f"10000000.0{step:02}{step % 7}" for step in STEPS]}
    with monkeypatch.context() as version_0_2:  # which took fixed point whatever it lost
        version_0_2.setattr("ddenn.circuits.search.ports._number_port", lambda *_: Port("v", 30, decimals=2))
        _, result = train(tmp_path, columns, STEPS >= 34)
    train(tmp_path, columns, STEPS >= 34, "--runs", 2)
    model, values = load_model(result, run=1), np.array(columns["v"], float)[:, None]
    assert model.network.ports[0].offset == "0"
    assert 0.9 < np.mean(model.predict_encoded(values) == (STEPS >= 34)) == load(result).runs.train_accuracy[1] < 1


def test_a_file_and_a_pickle_of_version_0_2_still_export(tmp_path):
    samples = Path(__file__).parents[1] / "samples" / "release-0.2"
    expected = json.loads((samples / "expected.json").read_text())
    export(samples / "circuit.h5", "verilog", tmp_path, bench=samples / "machines.csv")
    classes = load_model(samples / "circuit.h5").encoder.classes
    assert [classes[label] for label in simulated_classes(tmp_path)] == expected["predictions"]["circuit"]
    stored = expected["estimators"]["CircuitClassifier"]
    classifier = pickle.loads(bytes.fromhex(stored["pickle"]))
    export(classifier, "c", tmp_path)
    assert classifier.classes_[classes_from_reals(tmp_path, np.array(expected["x"]))].tolist() == stored["predictions"]
