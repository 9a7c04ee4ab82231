"""Exported C is compiled and exported Verilog is simulated, and both must answer as `ddenn predict` does."""

import re

import numpy as np
import pytest
from samples.models import image_files, load, parts_rows, save_model, write_files, write_rows
from samples.toolchain import (
    c_answers,
    cells_for_c,
    classes_from_integers,
    export,
    predicted,
    run_rows,
    simulate,
    simulated_classes,
    tool,
    verilog_answers,
)

import ddenn
from ddenn.cli.main import main
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.data.monks import attributes
from ddenn.errors import InputError
from ddenn.exporters.bus import signed_bits
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma


def check_all_agree(tmp_path, capsys, network, encoder, weights, rows):
    table = write_rows(tmp_path / "rows.csv", rows)
    result = save_model(tmp_path / "r.h5", network, encoder, np.array([weights], np.int16))
    expected = predicted(result, table, capsys)
    assert len(expected) == len(rows) - 1
    assert c_answers(result, cells_for_c(encoder, rows[1:])) == expected
    assert verilog_answers(result, table, encoder) == expected
    export(result, "verilog")
    assert simulate(tmp_path)[-1].startswith("PASS")
    return expected


@pytest.mark.parametrize("network", [PiSigma(17, 2, (2,)), PiSigma(17, 2, (3,)), Feedforward(17, 2, 4)], ids=str)
@pytest.mark.parametrize("largest", [1, 32])
def test_all_432_monks_inputs(tmp_path, capsys, network, largest):
    weights = np.random.default_rng(3).integers(-largest, largest + 1, network.size)
    rows = [["a1", "a2", "a3", "a4", "a5", "a6"], *attributes().tolist()]
    assert set(check_all_agree(tmp_path, capsys, network, load("monk1").encoder, weights, rows)) == {"0", "1"}


@pytest.mark.parametrize(
    ("network", "levels", "largest"),
    [
        (PiSigma(5, 4, (2, 1, 3, 2)), 15, 32),
        (PiSigma(5, 4, (2,) * 6, "pairs"), 16, 2),
        (PiSigma(5, 4, (1,) * 6, "pairs"), 128, 2047),
        (Feedforward(5, 4, 5), 2, 7),
    ],
    ids=str,
)
def test_a_table_with_four_classes(tmp_path, capsys, network, levels, largest):
    labels = ("-1", "good", "worn", "cracked")
    encoder = load(write_rows(tmp_path / "t.csv", parts_rows(labels=labels)), target="state", levels=levels).encoder
    rows = [*parts_rows(200, labels, seed=2), ["1e9", "-1e9", "unheard of", "good"]]
    weights = np.random.default_rng(0).integers(-largest, largest + 1, network.size)
    assert len(set(check_all_agree(tmp_path, capsys, network, encoder, weights, rows))) > 1


@pytest.mark.parametrize(
    ("network", "weights", "expected"),
    [
        (PiSigma(1, 2, (2,)), [1, 0, 1, -1], "yes yes no no yes"),  # v * (v - 1)
        (PiSigma(1, 2, (2,)), [0, 0, 1, 0], "no no no no no"),
        # The hidden sum is 0 at 0, and the output's where the hidden unit is off.
        (Feedforward(1, 2, 1), [1, 0, 1, 1], "no no no yes yes"),
    ],
)
def test_a_sum_of_zero_does_not_fire(tmp_path, capsys, network, weights, expected):
    encoder = Encoder("y", ("no", "yes"), 5, (NumberColumn("v", -2.0, 2.0, 0.0),))
    rows = [["v"], [-2], [-1], [0], [1], [2]]
    assert check_all_agree(tmp_path, capsys, network, encoder, weights, rows) == expected.split()


def test_sums_are_no_wider_than_their_values(tmp_path):
    encoder = Encoder("y", ("no", "yes"), 15, (NumberColumn("v", 0.0, 1.0, 0.0), CategoryColumn("c", ("a", "b"))))
    # 4v + 3 has the sign of v, which reaches 7, and 4v + 4 that of v + 1. The last sum is 10 or 0, so 1 or 0.
    weights = [[4, 0, 0, 3, 4, 0, 0, 4, 4, 0, 0, -4, 0, -5, -5, 0]]
    export(save_model(tmp_path / "r.h5", PiSigma(3, 2, (4,)), encoder, np.int16(weights)), "verilog")
    assert re.findall(r"\[(\d+):0\] sum0_\d ", (tmp_path / "model_net.v").read_text()) == ["3", "4", "3", "1"]
    assert simulate(tmp_path)[-1] == "PASS: 45 inputs"
    assert [signed_bits(*ends) for ends in [(0, 0), (-1, 0), (0, 1), (-128, 127), (-129, 0)]] == [1, 1, 2, 8, 9]


def test_the_bench_fails_a_wrong_circuit_and_yosys_finds_no_multiplier(tmp_path):
    encoder = load(write_rows(tmp_path / "t.csv", parts_rows()), target="state").encoder
    network = PiSigma(5, 3, (2, 2, 2))
    weights = np.random.default_rng(0).integers(-32, 33, (1, network.size), np.int16)
    export(save_model(tmp_path / "r.h5", network, encoder, weights), "verilog")
    cells = tool("yosys", "-p", "read_verilog model_net.v; proc; check -assert; stat", cwd=tmp_path)
    assert "$add" in cells and "$mul" not in cells and "latch " not in cells
    circuit = tmp_path / "model_net.v"
    circuit.write_text(circuit.read_text().replace("& ~(", "& ("))
    assert simulate(tmp_path)[-1].startswith("FAIL")


def test_names_and_labels_cannot_break_the_source(tmp_path, capsys):
    nasty = ['*/ "x" /*', "ends in \\", "??/", "two\nlines", "`include", "%s%n ${name}", "Größe 尺寸1", "// module"]
    columns = (*(NumberColumn(name.casefold(), 0.0, 1.0, 0.5) for name in nasty), CategoryColumn("int", tuple(nasty)))
    encoder = Encoder(nasty[3], tuple(nasty), 3, columns)
    network = Feedforward(encoder.inputs, len(nasty), 6)
    random = np.random.default_rng(0)
    result = save_model(tmp_path / "r.h5", network, encoder, random.integers(-9, 10, (1, network.size), np.int16))
    rows = [[*random.random(len(nasty)), category] for category in nasty * 20 if "\n" not in category]
    expected = network.predict(
        np.random.default_rng(0).integers(-9, 10, network.size, np.int16),
        encoder.encode(
            {column.name: np.array([row[place] for row in rows]) for place, column in enumerate(columns[:-1])}
            | {"int": np.array([nasty.index(row[-1]) for row in rows])}
        ),
    )
    assert c_answers(result, cells_for_c(encoder, rows)) == [nasty[number] for number in expected]
    export(result, "verilog")
    assert simulate(tmp_path)[-1].startswith("PASS")


@pytest.mark.parametrize(
    ("hidden", "activation", "output", "regression"),
    [
        (6, "sigmoid", "sigmoid", False),
        (6, "relu", "linear", False),
        ((6, 4), "tanh", "tanh", True),
        (6, "elliott", "linear", True),
        ((9, 8, 7), "elliott", "linear", False),
    ],
)
def test_perceptrons_in_c(tmp_path, capsys, hidden, activation, output, regression):
    rows = parts_rows(labels=("1.5", "20", "-300"))
    table = write_rows(tmp_path / "t.csv", rows)
    encoder = load(table, integer=False, target="state", regression=regression).encoder
    scale, offset = (0.5, 1.0, 2.0, 1.0, 1.5), (0.5, 0.0, -0.1, 0.2, 0.0)
    network = MLP(hidden, 1 if regression else 3, activation, output, scale, offset, (0.1, 0.9), regression)
    weights = np.random.default_rng(2).normal(size=(1, network.size)).astype(np.float32)
    if not regression:  # or one class might always win
        x = load(table, integer=False, target="state").train_x
        network.layers(weights[0])[-1][:, -1] -= network.output_sums(weights[0], x).mean(axis=0)
    result = save_model(tmp_path / "r.h5", network, encoder, weights)
    answers, expected = c_answers(result, cells_for_c(encoder, rows[1:]), ["-lm"]), predicted(result, table, capsys)
    assert len(set(expected)) > 1
    assert np.array(answers, float) == pytest.approx(np.array(expected, float), rel=1e-8)
    assert main(["export", str(result), "--to", "verilog", "--out-dir", str(tmp_path)]) == 2
    assert "--to c" in capsys.readouterr().err


def test_images(tmp_path, capsys):
    folder = write_files(tmp_path / "images", image_files())
    encoder, images = load(folder, levels=101).encoder, folder / "train-images-idx3-ubyte"
    network = PiSigma(196, 3, (2, 2, 2))
    weights = np.random.default_rng(0).integers(-32, 33, (1, network.size), np.int16)
    result = save_model(tmp_path / "r.h5", network, encoder, weights)
    expected = predicted(result, images, capsys)
    assert len(set(expected)) > 1
    assert c_answers(result, images.read_bytes()[16:]) == expected
    assert verilog_answers(result, images, encoder) == expected
    pixels = np.frombuffer(images.read_bytes()[16:], np.uint8).reshape(-1, 784)[:10].tolist()
    on_avr = run_rows(tmp_path, "uint8_t", pixels, "model_classify(raw)", avr=True)
    assert [encoder.classes[number] for number in on_avr] == expected[:10]


def test_a_fitted_estimator(tmp_path):
    estimators = pytest.importorskip("ddenn.estimators")
    X = np.random.default_rng(0).normal(size=(60, 3)) * [1, 1e-6, 1e6]
    y = np.where(X[:, 0] > 0, "up", np.where(X[:, 1] > 0, "left", "right"))
    classifier = estimators.PiSigmaClassifier(iterations=20, penalty=0, random_state=0)
    with pytest.raises(InputError, match="after its fit"):
        ddenn.export(classifier, "c", tmp_path)
    expected = np.searchsorted(classifier.fit(X, y).classes_, classifier.predict(X)).tolist()
    assert ddenn.export(classifier, "c", tmp_path) == [tmp_path / "model.h", tmp_path / "model.c"]
    assert classes_from_integers(tmp_path, X) == expected and len(set(expected)) == 3
    ddenn.export(classifier, "verilog", str(tmp_path), pipeline=2, bench=X)
    assert simulated_classes(tmp_path) == expected
    with pytest.raises(InputError, match="rows of 3 numbers"):
        ddenn.export(classifier, "verilog", tmp_path, bench=X[:, :2])
