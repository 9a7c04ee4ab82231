"""The C of an integer feedforward network packs its weights at their true width, and answers as `predict` does."""

import pickle
import re

import numpy as np
import pytest
from samples.toolchain import (
    WITH_MARGIN,
    avr_sections,
    check_both_languages,
    classes_from_integers,
    run_rows,
    tool,
    winners,
)
from sklearn.datasets import load_iris

from ddenn import CPSOClassifier, export
from ddenn.data.encoder import CategoryColumn, Encoder, Image, NumberColumn
from ddenn.errors import InputError
from ddenn.model import Model
from ddenn.networks.threshold.network import Feedforward

COLUMNS = (
    *(NumberColumn(f"n{place}", 0.0, 1.0, 0.5, decimals=2) for place in range(5)),
    CategoryColumn("c", ("a", "b")),
)
ROWS = np.column_stack([np.random.default_rng(0).random((40, 5)).round(2), np.arange(40) % 3 - 1])


def random_model(network, encoder, low, high):
    """The weights lie from `low` to `high`, and the biases are wider."""
    random = np.random.default_rng(0)
    weights = random.integers(low, high + 1, network.size, np.int32)
    for layer in network.layers(weights):
        layer[:, -1] = random.integers(2 * low, 2 * high + 1, len(layer))
    return Model(network, weights, encoder)


def table_model(hidden, classes, low, high, levels=15, **kind):
    encoder = Encoder("y", tuple(map(str, range(classes))), levels, COLUMNS)
    return random_model(Feedforward(encoder.inputs, classes, hidden, "sums", **kind), encoder, low, high)


def expected_answers(model, x):
    expected = winners(model.scores_encoded(x))
    assert len({margin for _, margin in expected}) > 2
    return expected


@pytest.mark.parametrize(
    ("hidden", "classes", "low", "high", "stages"),
    [(13, 2, -1, 1, None), ((9, 8), 3, -8, 7, 3), (8, 5, -32, 31, None), (16, 3, -4, 3, None), (5, 3, -2048, 2047, 2)],
)
def test_threshold_units_in_both_languages(tmp_path, hidden, classes, low, high, stages):
    model = table_model(hidden, classes, low, high)
    check_both_languages(tmp_path, model, ROWS, expected_answers(model, model.encoder.encode(ROWS)), stages)


@pytest.mark.parametrize(("bits", "shifts", "avr"), [(2, (0, 1), False), (6, (4, 5), True), (11, (9, 16), True)])
def test_relu_units_in_c(tmp_path, bits, shifts, avr):
    model = table_model((16, 11), 3, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 128, activation="relu", shifts=shifts)
    export(model, "c", tmp_path, scores=True)
    before = WITH_MARGIN % ("model_classify_margin", "raw")
    printed = classes_from_integers(tmp_path, ROWS, avr, before=before, answer="margin")
    assert np.reshape(printed, (-1, 2)).tolist() == expected_answers(model, model.encoder.encode(ROWS))

    with pytest.raises(InputError, match="export these relu units as C"):
        export(model, "verilog", tmp_path)


@pytest.mark.parametrize(("low", "high", "bits"), [(-1, 1, 2), (-8, 7, 4), (-32, 31, 6)])
def test_the_weights_take_their_own_bits_of_flash_and_no_floating_point(tmp_path, low, high, bits):
    encoder = Encoder("y", tuple("abcd"), 15, image=Image(14, 14, 1))
    export(random_model(Feedforward(196, 4, 128, "sums"), encoder, low, high), "c", tmp_path)

    weight_bytes = (196 + 4) * 128 * bits // 8
    assert weight_bytes < avr_sections(tmp_path, "-DMODEL_INTEGER_ONLY")["progmem"] < weight_bytes + 600
    assert not re.search(r"sf\d|sfsi|sisf", tool("avr-nm", "-u", "model.o", cwd=tmp_path))


def test_a_ternary_network_of_the_size_for_mnist(tmp_path):
    encoder = Encoder("y", tuple("0123456789"), 15, image=Image(28, 28, 1))
    model = random_model(Feedforward(784, 10, 1024, "sums"), encoder, -1, 1)
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (20, 28, 28)) * (random.random((20, 28, 28)) < 0.3)

    export(model, "c", tmp_path, scores=True)
    before = WITH_MARGIN % ("model_classify_margin", "raw")
    printed = run_rows(tmp_path, "uint8_t", images.reshape(20, -1).tolist(), "margin", before)
    assert np.reshape(printed, (-1, 2)).tolist() == expected_answers(model, encoder.encode_images(images))


@pytest.mark.parametrize("settings", [{"bits": "ternary"}, {"bits": 6, "hidden": (12, 8)}])
def test_a_network_that_cpso_trained_in_both_languages(tmp_path, settings):
    x, y = load_iris(return_X_y=True)
    fitted = CPSOClassifier(iterations=30, random_state=0, **settings).fit(x, y)
    fitted = pickle.loads(pickle.dumps(fitted))

    expected = winners(fitted.decision_function(x[::4]))
    assert {label for label, _ in expected} == {0, 1, 2}
    check_both_languages(tmp_path, fitted, x[::4], expected, None)
