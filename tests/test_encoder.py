import json
import pickle

import numpy as np
import pytest
from samples.models import load, parts_rows, write_rows

from ddenn.data.encoder import CategoryColumn, Encoder, Image, NumberColumn, fit_numbers
from ddenn.data.split import hold_out


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (5, [-2, -2, -1, 0, 2, 2]),
        (4, [-3, -3, -1, 1, 3, 3]),
        (128, [-127, -127, -63, 1, 127, 127]),
        (None, [-1000, -1, -0.5, 0, 1, 3]),
    ],
)
def test_numbers_by_hand(levels, expected):
    encoder = Encoder("y", ("a", "b"), levels, (NumberColumn("v", 10.0, 18.0, 14.0),))
    x = encoder.encode({"v": np.array([-1e300, 10, 12, np.nan, 18, 26])})
    assert x[:, 0].tolist() == expected and x.dtype == (np.int8 if levels else np.float32)


def test_categories_and_constant_columns():
    encoder = Encoder("y", ("a", "b"), 16, (CategoryColumn("c", ("p", "q")), NumberColumn("v", 3.0, 3.0, 3.0)))
    x = encoder.encode({"c": np.array([1, -1]), "v": np.array([3.0, 9.0])})
    assert x.tolist() == [[-1, 1, 0], [-1, -1, 0]] and encoder.input_limits().tolist() == [1, 1, 15]


@pytest.mark.parametrize(
    "encoder",
    [
        Encoder(
            "y", (), None, (CategoryColumn("c", ("p",)), NumberColumn("v", 0.1, 0.7, 0.3)), target_range=(1.0, 2.0)
        ),
        Encoder("label", ("0", "1"), 15, image=Image(28, 28, 2)),
    ],
)
def test_a_description_survives_json(encoder):
    stored = json.loads(json.dumps(encoder.describe()))
    assert stored == encoder.describe() and Encoder.from_description(stored) == encoder


@pytest.mark.parametrize("integer", [True, False])
def test_arrays_are_scaled_as_tables_are(tmp_path, integer):
    x = np.asfortranarray(np.random.default_rng(0).normal(size=(40, 3)))
    rows = [["a", "b", "c", "y"], *([*row, number % 2] for number, row in enumerate(x.tolist()))]
    data = load(write_rows(tmp_path / "t.csv", rows), integer, target="y", holdout=0)
    encoded = pickle.loads(pickle.dumps(fit_numbers(x, integer))).encode(x)
    assert np.array_equal(encoded, data.train_x) and encoded.dtype == data.train_x.dtype and encoded.flags.c_contiguous


def test_held_out_rows_leave_no_mark_on_the_encoder(tmp_path):
    rows = parts_rows()
    before = load(write_rows(tmp_path / "t.csv", rows), target="state")
    classes = np.array([before.encoder.classes.index(row[3]) for row in rows[1:]])
    for row in np.flatnonzero(hold_out(classes, 0.2, 0, "holdout")):
        rows[row + 1][:3] = "1e6", "-1e6", "gold"
    after = load(write_rows(tmp_path / "t.csv", rows), target="state")
    assert after.encoder == before.encoder and np.array_equal(after.train_x, before.train_x)
    assert (after.test_x == [7, -7, -1, -1, -1]).all() and "'gold'" in after.notices[0]


def test_a_split_is_stratified_and_keeps_every_class_for_training():
    classes = np.repeat([0, 1, 2], [90, 9, 1])
    splits = [hold_out(classes, 1 / 3, seed, "holdout") for seed in range(20)]
    for held in splits:
        assert np.abs(np.bincount(classes[held], minlength=3) - [30, 3, 0]).max() <= 1 and not held[-1]
    assert len({held.tobytes() for held in splits}) == 20
