"""With --scores, the module and the C also give the winner's margin, and it is the one that Python finds."""

import ctypes

import numpy as np
import pytest
from samples.circuits import random_model, random_rows
from samples.toolchain import (
    GCC,
    WITH_MARGIN,
    classes_from_integers,
    classes_from_reals,
    run_bench,
    simulate,
    simulated_answers,
    tool,
)

from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.exporters import export
from ddenn.model import Model
from ddenn.networks.dense import Dense, DenseModel
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma

COLUMNS = tuple(NumberColumn(f"n{place}", 0.0, 1.0, 0.5, decimals=2) for place in range(3))
ROWS = np.random.default_rng(0).random((60, 3)).round(2)


@pytest.fixture(autouse=True)
def no_counting(monkeypatch):
    monkeypatch.setattr("ddenn.exporters.sizes.count_luts", lambda *_: None)  # it is slow, and changes no answer


def winners(scores):
    """Each row's class and margin."""
    return [[row.index(max(row)), max(row) - sorted(row)[-2]] for row in scores.tolist()]


def check_both_languages(folder, model, rows, expected, stages):
    export(model, "verilog", folder, scores=True, pipeline=stages, bench=rows)
    assert simulated_answers(folder) == expected
    export(model, "c", folder, scores=True)
    printed = classes_from_integers(
        folder, rows, before=WITH_MARGIN % ("model_classify_margin", "raw"), answer="margin"
    )
    assert np.reshape(printed, (-1, 2)).tolist() == expected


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


@pytest.mark.filterwarnings("ignore:the margin")
@pytest.mark.parametrize(
    ("network", "stages"),
    [(PiSigma(3, 4, (1,) * 6, "pairs"), None), (Feedforward(3, 3, 4), 3), (PiSigma(3, 2, (2,)), 1)],
    ids=str,
)
def test_an_integer_network_counts_its_votes(tmp_path, network, stages):
    encoder = Encoder("y", tuple("abcd"[: network.classes]), 15, COLUMNS)
    model = Model(network, np.random.default_rng(1).integers(-9, 10, network.size), encoder)
    signs = np.where(network.fire(model.weights, encoder.encode(ROWS)), 1, -1)
    votes = (signs[:, :, None] * network.votes > 0).sum(axis=1)
    check_both_languages(tmp_path, model, ROWS, winners(votes), stages)


def test_the_bench_fails_a_wrong_margin(tmp_path):
    for stages in (None, 2):
        module, _ = export(random_model(True, rules=6), "verilog", tmp_path, scores=True, pipeline=stages)
        assert simulate(tmp_path)[-1].startswith("PASS")
        module.write_text(module.read_text().replace(" margin = ", " margin = 1'b1 | "))
        assert run_bench(tmp_path)[-1].startswith("FAIL")


def test_a_perceptron_gives_the_lead_of_its_largest_sum(tmp_path):
    network = MLP(5, 3, "tanh", "linear", (1.0,) * 3, (0.0,) * 3, (-0.9, 0.9))
    weights = np.random.default_rng(0).normal(size=network.size).astype(np.float32)
    model = Model(network, weights, Encoder("y", tuple("abc"), None, COLUMNS))
    export(model, "c", tmp_path, scores=True)
    before = "model_input x[3]; model_encode(raw, x);" + WITH_MARGIN % ("model_predict_margin", "x")
    printed = np.reshape(classes_from_reals(tmp_path, ROWS, before=before, answer="margin * 1e6"), (-1, 2))
    assert printed / [1, 1e6] == pytest.approx(
        np.array(winners(model.scores_encoded(model.encoder.encode(ROWS)))), abs=1e-5
    )
    with pytest.raises(InputError, match="this model predicts a number"):
        export(
            Model(network, weights, Encoder("y", (), None, COLUMNS, target_range=(0, 1))), "c", tmp_path, scores=True
        )


@pytest.mark.parametrize(("integer", "margin_type"), [(True, ctypes.c_uint8), (False, ctypes.c_double)])
def test_a_network_on_a_score(tmp_path, integer, margin_type):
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
