import csv
import io

import numpy as np
import pytest
from samples.models import image_files, load, save_model, write_files, write_rows

from ddenn import load_model
from ddenn.cli.main import main
from ddenn.data.encoder import CategoryColumn, Encoder, NumberColumn
from ddenn.errors import InputError
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma

COLUMNS = (NumberColumn("size mm", 0.0, 10.0, 9.0), CategoryColumn("colour", ("blue", "red")))
BIG_OR_RED = [1, 0, 4, 4]  # the size's level runs from -7 to 7, and red adds 8


def big_or_red(tmp_path, classes=("no", "yes")):
    encoder = Encoder("faulty", classes, 15, COLUMNS)
    return save_model(tmp_path / "r.h5", PiSigma(3, 2, (1,)), encoder, np.int16([BIG_OR_RED]))


def predict(capsys, *arguments):
    code = main(["predict", *map(str, arguments)])
    out, err = capsys.readouterr()
    return code, list(csv.reader(io.StringIO(out))), err


def test_columns_match_by_name_and_every_row_gets_an_answer(tmp_path, capsys):
    table = tmp_path / "new.csv"
    table.write_text("New parts\nid; COLOUR ;Size  MM\nA;blue;1,5\nB;blue;8,5\n\nC;red;0\nD;green;1\nE;?;?\n")
    code, rows, err = predict(capsys, big_or_red(tmp_path), table, "--keep", "id")
    assert (code, rows[0]) == (0, ["id", "prediction"])
    assert rows[1:] == [["A", "no"], ["B", "yes"], ["C", "yes"], ["D", "no"], ["E", "yes"]]
    assert "unseen" in err and "'green'" in err and "accuracy" not in err


def test_accuracy_counts_the_rows_with_a_target(tmp_path, capsys):
    rows = [["faulty", "size mm", "colour"], ["no", 1, "blue"], ["no", 9, "blue"], ["", 1, "red"], ["maybe", 1, "red"]]
    _, out, err = predict(capsys, big_or_red(tmp_path), write_rows(tmp_path / "t.csv", rows))
    assert out == [["prediction"], ["no"], ["yes"], ["yes"], ["yes"]]
    assert "accuracy 33.33% (1 of 3 rows)" in err and "'maybe'" in err


@pytest.mark.parametrize(
    ("label", "printed"),
    [
        *((plain, plain) for plain in ("-1", "+1", "-2.5e3", "-", "007", 'a,"b"', "Größe")),
        *((formula, f"'{formula}") for formula in ("=1+1", "@SUM(A1)", "-2+3", "+cmd|x")),
    ],
)
def test_labels_print_as_they_were_but_never_as_formulas(tmp_path, capsys, label, printed):
    table = write_rows(tmp_path / "t.csv", [["size mm", "colour"], [9, "red"]])
    assert predict(capsys, big_or_red(tmp_path, ("no", label)), table)[1] == [["prediction"], [printed]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size,colour\n1,red\n", "no column 'size mm'"),
        ("size mm,colour\n1,red\n1O,red\n", "line 3: '1O' in column 'size mm' is not a number"),
        ("", "is empty"),
    ],
)
def test_a_bad_table_gets_one_message_and_no_rows(tmp_path, capsys, text, cause):
    (tmp_path / "t.csv").write_text(text)
    code, rows, err = predict(capsys, big_or_red(tmp_path), tmp_path / "t.csv")
    assert (code, rows, err.count("\n")) == (2, [], 1) and cause in err


def test_a_table_with_no_rows_gives_only_the_header(tmp_path, capsys):
    table = write_rows(tmp_path / "t.csv", [["size mm", "colour", "faulty"]])
    assert predict(capsys, big_or_red(tmp_path), table)[:2] == (0, [["prediction"]])


def test_the_run_is_chosen_by_training_error_alone(tmp_path):
    weights = np.arange(16, dtype=np.int16).reshape(4, 4)
    errors = {"train_error": [np.nan, 0.2, 0.1, 0.1], "test_error": [0.3, 0.0, 0.5, 0.1], "run": [1, 3, 5, 7]}
    path = save_model(tmp_path / "r.h5", PiSigma(3, 2, (1,)), Encoder("y", ("a", "b"), 15, COLUMNS), weights, **errors)
    assert (load_model(path).run, load_model(path).weights.tolist()) == (5, weights[2].tolist())
    assert load_model(str(path), run=3).weights.tolist() == weights[1].tolist()
    with pytest.raises(InputError, match="no finished run 2"):
        load_model(path, run=2)


def test_rows_with_no_values(tmp_path, capsys):
    table = write_rows(tmp_path / "t.csv", [["size mm", "colour"], [9, "red"], ["", ""], [1, "blue"], ["", ""]])
    _, rows, err = predict(capsys, big_or_red(tmp_path), table)
    assert rows[1:] == [["yes"], ["no"]] and "(1, the first is row 3" in err
    encoder = Encoder("y", ("no", "yes"), 15, COLUMNS[:1])
    result = save_model(tmp_path / "r.h5", PiSigma(1, 2, (1,)), encoder, np.int16([[1, 0]]))
    table.write_text('size mm\n1\n""\n\n2\n')
    assert predict(capsys, result, table)[1][1:] == [["no"], ["yes"], ["no"]]


def test_damage_to_the_models_description_is_noticed(tmp_path, capsys):
    result, table = big_or_red(tmp_path), write_rows(tmp_path / "t.csv", [["size mm", "colour"], [9, "red"]])
    result.write_bytes(result.read_bytes().replace(b'"high": 10.0', b'"high": 90.0'))
    code, rows, err = predict(capsys, result, table)
    assert (code, rows) == (2, []) and "damaged" in err


def test_a_file_with_no_finished_run(tmp_path):
    path = save_model(tmp_path / "r.h5", PiSigma(3, 2, (1,)), Encoder("y", ("a", "b"), 15, COLUMNS), [])
    with pytest.raises(InputError, match="no finished run yet"):
        load_model(path)


def test_regression_answers_in_the_targets_unit(tmp_path, capsys):
    encoder = Encoder("price", (), None, COLUMNS[:1], target_range=(100.0, 300.0))
    identity = MLP(1, 1, "linear", "linear", (1.0,), (0.0,), (-1.0, 1.0), regression=True)
    result = save_model(tmp_path / "r.h5", identity, encoder, np.float32([[1, 0, 1, 0]]))
    table = write_rows(tmp_path / "t.csv", [["size mm", "price"], [2.5, 153], [20, 497]])
    _, rows, err = predict(capsys, result, table)
    assert rows == [["prediction"], ["150"], ["500"]] and "root mean square error 3," in err


def test_a_predicted_timestamp_keeps_its_last_digits(tmp_path, capsys):
    encoder = Encoder("when", (), None, COLUMNS[:1], target_range=(1.7e12, 1.7e12 + 200))
    identity = MLP(1, 1, "linear", "linear", (1.0,), (0.0,), (-1.0, 1.0), regression=True)
    result = save_model(tmp_path / "r.h5", identity, encoder, np.float32([[1, 0, 1, 0]]))
    _, rows, _ = predict(capsys, result, write_rows(tmp_path / "t.csv", [["size mm"], [2.5], [7.5]]))
    assert rows == [["prediction"], ["1700000000050"], ["1700000000150"]]


def test_scores_follow_the_prediction(tmp_path, capsys):
    table = write_rows(tmp_path / "t.csv", [["size mm", "colour"], *([size, "blue"] for size in (0, 3, 7, 10))])
    _, rows, _ = predict(capsys, big_or_red(tmp_path), table, "--scores")
    assert (
        rows[0] == ["prediction", "score_no", "score_yes"] and [row[0] for row in rows[1:]] == ["no"] * 2 + ["yes"] * 2
    )
    yes = [float(row[2]) for row in rows[1:]]
    assert yes[0] < yes[1] < 0 < yes[2] < yes[3]
    assert "--max-luts" in predict(capsys, big_or_red(tmp_path), table, "--max-luts", 9)[2]


@pytest.mark.parametrize(
    "network",
    [PiSigma(3, 2, (2,)), PiSigma(3, 4, (1, 2, 3, 2)), PiSigma(3, 4, (2,) * 6, "pairs"), Feedforward(3, 3, (4, 2))],
)
def test_the_predicted_class_has_the_top_score_even_where_votes_tie(network):
    random = np.random.default_rng(0)
    for weights in random.integers(-2, 3, (20, network.size), np.int16):
        x = random.integers(-3, 4, (200, 3), np.int8)
        assert np.array_equal(network.scores(weights, x).argmax(axis=1), network.predict(weights, x))


def test_images_come_from_an_idx_file(tmp_path, capsys):
    folder = write_files(tmp_path / "images", image_files())
    data, network = load(folder), PiSigma(196, 3, (1, 1, 1))
    weights = np.random.default_rng(0).integers(-32, 33, (1, network.size), np.int16)
    result = save_model(tmp_path / "r.h5", network, data.encoder, weights)
    images, labels = folder / "t10k-images-idx3-ubyte", folder / "t10k-labels-idx1-ubyte"
    _, rows, err = predict(capsys, result, images, "--labels", labels)
    numbers = network.predict(weights[0], data.test_x)
    assert rows[1:] == [["357"[number]] for number in numbers]
    assert f"({np.sum(numbers == data.test_y)} of 10 rows)" in err
    assert predict(capsys, result, folder) == (0, rows, err)
    assert "not an IDX file of images" in predict(capsys, result, labels)[2]
