import json

import numpy as np
import pytest
from samples.models import load, parts_rows, write_rows

from ddenn.data.encoder import CategoryColumn, Encoder, Image, NumberColumn
from ddenn.data.examples import read_examples
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.data.rows import Rows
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


def test_raw_inputs_are_the_tables_own_values_in_training_and_later(tmp_path):
    rows = [["a", "y", "b", "unused"], [1.5, "p", "red", ""], ["", "q", "blue", ""], [-3, "p", "", ""]]
    table = write_rows(tmp_path / "t.csv", rows)
    data = load_problem(str(table), DataOptions(target="y", holdout=0), raw=True, seed=0)
    np.testing.assert_array_equal(data.train_x, [[1.5, 1, np.nan], [np.nan, 0, np.nan], [-3, -1, np.nan]])
    stored = Encoder.from_description(data.encoder.describe())
    np.testing.assert_array_equal(read_examples(table, stored, DataOptions()).x, data.train_x)
    assert load_problem("monk1", DataOptions(), raw=True, seed=0).test_x.max(axis=0).tolist() == [2, 2, 1, 2, 3, 1]
    images = Encoder("label", ("0", "1"), None, image=Image(2, 2, 2), raw=True)
    assert images.encode_images(np.uint8([[[255, 255], [255, 254]]])).tolist() == [[254]]


def test_held_out_rows_leave_no_mark_on_the_encoder(tmp_path):
    rows = parts_rows()
    before = load(write_rows(tmp_path / "t.csv", rows), target="state")
    classes = np.array([before.encoder.classes.index(row[3]) for row in rows[1:]])
    for row in np.flatnonzero(hold_out(Rows(classes, classes), 0.2, 0, "holdout")):
        rows[row + 1][:3] = "1e6", "-1e6", "gold"
    after = load(write_rows(tmp_path / "t.csv", rows), target="state")
    assert after.encoder == before.encoder and np.array_equal(after.train_x, before.train_x)
    assert (after.test_x == [7, -7, -1, -1, -1]).all() and "'gold'" in after.notices[0]


def test_a_split_is_stratified_and_keeps_every_class_for_training():
    classes = np.repeat([0, 1, 2], [90, 9, 1])
    splits = [hold_out(Rows(classes, classes), 1 / 3, seed, "holdout") for seed in range(20)]
    for held in splits:
        assert np.abs(np.bincount(classes[held], minlength=3) - [30, 3, 0]).max() <= 1 and not held[-1]
    assert len({held.tobytes() for held in splits}) == 20
