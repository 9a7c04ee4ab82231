"""For random networks, columns, rows and options, every export gives the classes and margins that ddenn does."""

from dataclasses import replace

import numpy as np
import pytest
from samples.models import pi_sigma
from samples.toolchain import (
    WITH_MARGIN,
    check_both_languages,
    check_every_export,
    classes_from_reals,
    luts,
    simulate,
    winners,
)

from ddenn import export
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.model import Model
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma, vote_table

COLUMNS = tuple(NumberColumn(f"n{place}", 0.0, 1.0, 0.5, decimals=2) for place in range(3))
ROWS = np.random.default_rng(0).random((60, 3)).round(2)
RANDOM_ROWS = 80


def random_column(random, name, levels):
    """A column that was fitted on half of its values, so that the others may lie outside its range."""
    kind = random.choice(["even", "skewed", "constant", "category", "huge"], p=[0.4, 0.2, 0.1, 0.2, 0.1])
    if kind == "category":
        count = random.integers(1, 10)
        return CategoryColumn(name, tuple(map(str, range(count)))), random.integers(-1, count, RANDOM_ROWS)
    even = random.integers(-40, 90, RANDOM_ROWS)
    whole = {
        "even": even,
        "skewed": random.lognormal(3, 3, RANDOM_ROWS) // 1,
        "constant": np.full(RANDOM_ROWS, 7),
        "huge": even * 7e9,
    }
    values = whole[kind] / 10.0 ** random.integers(4)
    values[random.random(RANDOM_ROWS) < 0.1] = np.nan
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


@pytest.mark.parametrize("seed", range(12))
def test_integer_networks(tmp_path, seed):
    random = np.random.default_rng(seed)
    check_every_export(tmp_path, *random_network(random), random, ports=random.choice(["signed", "unsigned"]))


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
