"""The commands in a user's order: train on a table, predict, export, and get the same answers from each."""

import csv

import h5py
import numpy as np
import openpyxl
import pytest
from samples.models import image_files, write_files, write_rows
from samples.toolchain import c_answers, cells_for_c, predicted, verilog_answers

from ddenn import load_model
from ddenn.cli.main import main
from ddenn.data.monks import attributes

HEADER = ["length */ mm", "`mass\\", "Größe??/", "state"]
LABELS = ['too "short"', "gut /* ü", "long\\"]


def graded_rows(count=150, seed=0):
    """The length and the material decide the grade, and the mass is noise with gaps."""
    random = np.random.default_rng(seed)
    rows = [HEADER]
    for row in range(count):
        length, material = round(random.uniform(0, 30), 2), random.choice(["brass", "steel, */ hard"])
        grade = np.digitize(length + 5 * (material == "brass"), [12, 22])
        rows.append([length, "" if row % 11 == 3 else int(random.integers(2000)), str(material), LABELS[grade]])
    return rows


def save(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


@pytest.fixture
def train(tmp_path):
    def run(method, problem, flags, *more):
        result = tmp_path / "r.h5"
        assert main([method, str(problem), "--out", str(result), "--quiet", *flags.split(), *map(str, more)]) == 0
        return result

    return run


def stored(result, name):
    with h5py.File(result) as file:
        return file["runs"][name][:]


def test_a_paper_network_on_all_432_monks_inputs(tmp_path, capsys, train):
    result = train("dde", "monk1", "--runs 2 --iterations 300")
    rows = [["a1", "a2", "a3", "a4", "a5", "a6"], *attributes().tolist()]
    table, model = write_rows(tmp_path / "all.csv", rows), load_model(result)
    answers = predicted(result, table, capsys)
    right = [answer == str(int(a[0] == a[1] or a[4] == 1)) for answer, a in zip(answers, rows[1:], strict=True)]
    assert np.mean(right) == pytest.approx(stored(result, "test_accuracy")[model.run])
    assert c_answers(result, cells_for_c(model.encoder, rows[1:])) == answers
    assert verilog_answers(result, table, model.encoder) == answers


@pytest.mark.parametrize(
    ("name", "method", "flags"),
    [
        ("t.csv", "dde", "--coding pairs"),
        ("t.tsv", "dde", "--coding class --order 2,3,2 --bits 5 --levels 16"),
        ("t.xlsx", "dde", "--network feedforward"),
        ("t.csv", "cpso", "--hidden 8"),
        ("t.xlsx", "cpso", "--hidden 8 --preset paper --activation tanh --bound 5"),
    ],
)
def test_three_classes_with_gaps_and_awkward_names(tmp_path, capsys, train, name, method, flags):
    later = graded_rows(90, seed=1)
    table, test = save(tmp_path / name, graded_rows()), save(tmp_path / "later.csv", [row[::-1] for row in later])
    result = train(method, table, f"--target state --runs 2 --iterations 150 {flags}", "--test", test)
    model, answers = load_model(result), predicted(result, test, capsys)
    accuracy = np.mean([answer == row[-1] for answer, row in zip(answers, later[1:], strict=True)])
    assert accuracy == pytest.approx(stored(result, "test_accuracy")[model.run]) and accuracy > 0.7
    assert c_answers(result, cells_for_c(model.encoder, later[1:]), ["-lm"] * (method == "cpso")) == answers
    if method == "dde":
        assert verilog_answers(result, test, model.encoder) == answers


def test_regression(tmp_path, capsys, train):
    rows = [[*HEADER[:3], "price"], *([*row[:3], 500 + 10 * row[0]] for row in graded_rows()[1:])]
    table = save(tmp_path / "t.csv", rows)
    result = train("cpso", table, "--target price --regression --hidden 8 --iterations 150")
    answers, prices = np.array(predicted(result, table, capsys), float), np.array([row[-1] for row in rows[1:]])
    assert np.std(answers - prices) < 0.25 * np.std(prices) and abs(np.mean(answers - prices)) < 10
    in_c = c_answers(result, cells_for_c(load_model(result).encoder, rows[1:]), ["-lm"])
    assert np.array(in_c, float) == pytest.approx(answers, rel=1e-7)


@pytest.mark.parametrize("method", ["dde", "cpso"])
def test_a_folder_of_images(tmp_path, capsys, train, method):
    folder = write_files(tmp_path / "images", image_files(test=30))
    result = train(method, folder, "--preset paper --runs 1 --iterations 10")
    answers = predicted(result, folder, capsys)
    assert np.mean(np.array(answers) == list("357" * 10)) == pytest.approx(stored(result, "test_accuracy")[0])
    assert c_answers(result, (folder / "t10k-images-idx3-ubyte").read_bytes()[16:], ["-lm"]) == answers


def test_validation_error_picks_the_run_and_test_error_never_does(tmp_path, train):
    table = save(tmp_path / "t.csv", graded_rows())
    for flags, chosen in [("--validation 0.2", 2), ("--holdout 0.2", 1)]:
        result = train("dde", table, f"--target state --preset paper --runs 3 --iterations 1 --overwrite {flags}")
        with h5py.File(result, "r+") as file:
            file["runs/train_error"][:], file["runs/test_error"][:] = [0.3, 0.1, 0.2], [0.1, 0.2, 0.1]
        assert load_model(result).run == chosen


def test_the_marks_of_missing_values_stay_with_the_model(tmp_path, capsys, train):
    table = save(tmp_path / "t.csv", [*graded_rows(), [-999, 5, "brass", LABELS[0]]])
    result = train("dde", table, "--target state --runs 1 --iterations 100 --missing -999")
    later = save(tmp_path / "later.csv", [HEADER[:3], *([length, 5, "brass"] for length in ("", -999, -999.0, -998))])
    blank, marked, marked_as_float, short = predicted(result, later, capsys)
    assert blank == marked == marked_as_float != short
