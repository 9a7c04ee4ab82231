"""Tables as people save them give the clean file's Dataset, or one message that names the cause."""

import tracemalloc

import numpy as np
import openpyxl
import pytest
from samples.models import load, parts_rows, write_rows

from ddenn.data import readers, tables
from ddenn.data.encoder import CategoryColumn, NumberColumn
from ddenn.errors import InputError

ROWS = parts_rows()
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def load_text(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(tmp_path / "t.csv", **{"target": "state"} | options)


def edited(change, separator=","):
    return HEADER.replace(",", separator) + "\n" + "".join(separator.join(change(*row)) + "\n" for row in ROWS[1:])


def with_column(cells, separator=","):
    rows = zip(["extra", *cells], ROWS, strict=True)
    return "".join(separator.join([cell, *row[1:]]) + "\n" for cell, row in rows)


def test_a_clean_table(tmp_path):
    data = load_text(tmp_path, CLEAN)
    assert (data.name, data.notices, data.test_origin) == ("t", (), "held out: a stratified 20% of t.csv")
    assert data.encoder.classes == ("cracked", "good", "worn") and np.bincount(data.test_y).tolist() == [8, 8, 8]
    assert [type(column) for column in data.encoder.columns] == [NumberColumn, NumberColumn, CategoryColumn]
    assert data.train_x.shape == (96, 5) and data.train_x.max(axis=0).tolist() == [7, 7, 1, 1, 1]
    assert data.digest() != load_text(tmp_path, CLEAN, seed=1).digest()


SAVES = {
    "semicolons and decimal commas": EUROPEAN,
    "all at once": "\ufeffParts, by state;;;\r\n;;;\r\n" + EUROPEAN.replace("\n", "\r\n\r\n").replace("\n;", "\n?;"),
    "tabs": CLEAN.replace(",", "\t"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title that is the target": "state\nExported by,me\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "spaces and case in the header": " Length  MM ,MASS, Material,State \n" + BODY,
    "spaces round cells": CLEAN.replace(",", " , "),
    "missing values": edited(lambda a, b, c, d: (a or "NA", b, c or "?", d)),
    "quoted decimal commas": edited(lambda *row: (f'"{cell.replace(".", ",")}"' for cell in row)),
    "thousands": edited(lambda a, b, c, d: (a.replace(".", ","), f"{int(b):,}".replace(",", "."), c, d), ";"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "a row index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "a footer and a repeated header": CLEAN + HEADER + "\nTotal,5,,\nSource: the lab\n",
}


@pytest.mark.parametrize("name", SAVES)
def test_other_saves_give_the_clean_result(tmp_path, name):
    assert load_text(tmp_path, SAVES[name]).digest() == load_text(tmp_path, CLEAN).digest()


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace(",", ":"), "--separator", {"separator": ":"}),
        (edited(lambda a, b, c, d: (a or "-", b, c, d)), "--missing", {"missing": ("-",)}),
        ("a,b,c,state\n" + CLEAN, "'length mm' in column 'a'|like an ID", {"header_row": 2}),
    ],
    ids=range(4),
)
def test_a_flag_settles_what_the_message_names(tmp_path, text, cause, options):
    if "missing" in options:
        text = text.replace("\n-,", "\n,", 4)  # few enough to look like typos
    with pytest.raises(InputError, match=cause):
        load_text(tmp_path, text)
    assert load_text(tmp_path, text, **options).digest() == load_text(tmp_path, CLEAN).digest()


def test_thousands_or_decimals_are_never_guessed(tmp_path):
    text = with_column(["1.250", "980"] * 60, ";")
    with pytest.raises(InputError, match=r"line 2: '1.250' in column 'extra'.*--decimal"):
        load_text(tmp_path, text)
    assert [load_text(tmp_path, text, decimal=mark).encoder.columns[0].high for mark in ".,"] == [980, 1250]


def test_thousands_points_beside_decimal_commas_are_not_read_as_fractions(tmp_path):
    rows = [["share", "mass", "state"], *(["0,5", "10.222", "a"], ["0,25", 330, "b"]) * 5]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    write_rows(tmp_path / "t.csv", [[f'"{cell}"' for cell in row] for row in rows])
    for path in (tmp_path / "t.xlsx", tmp_path / "t.csv"):
        with pytest.raises(InputError, match=r"'10.222' in column 'mass'.*--decimal"):
            load(path, target="state")
        assert load(path, target="state", decimal=",").encoder.columns[1].high == 10222


def test_amounts_never_become_categories_or_classes_without_a_word(tmp_path):
    units = with_column([f"{row % 30} mm" for row in range(120)])
    assert "'extra'" in load_text(tmp_path, units).notices[0]
    assert not load_text(tmp_path, units, categorical=("extra",)).notices
    with pytest.raises(InputError, match=r"line 2: '\(0\)' in column 'extra' is not a number"):
        load_text(tmp_path, with_column([str(row) if row % 4 else f"({row})" for row in range(120)]))
    ages = {"text": with_column(["99", *(str(row % 30) for row in range(119))]), "target": "extra"}
    with pytest.raises(InputError, match=r"31 values.*--regression.*--categorical"):
        load_text(tmp_path, **ages)
    assert len(load_text(tmp_path, **ages, categorical=("extra",)).encoder.classes) == 31


def test_kinds_of_space_do_not_split_a_class(tmp_path):
    text = CLEAN.replace("worn", "worn out").replace("worn out", "worn\u00a0out", 3)
    assert load_text(tmp_path, text).encoder.classes == ("cracked", "good", "worn out")


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the parts"])
    for title in ("March", "April"):
        sheet = book.create_sheet(title)
        for row in [["Parts"], [], ROWS[0], *([float(a) if a else None, int(b), c, d] for a, b, c, d in ROWS[1:])]:
            sheet.append(row)
        sheet["H9"] = "a note in the margin"
        book.save(tmp_path / f"{title}.xlsx")
    clean = load_text(tmp_path, CLEAN).digest()
    assert load(tmp_path / "March.xlsx", target="state").digest() == clean
    with pytest.raises(InputError, match=r"'March', 'April'.*--sheet"):
        load(tmp_path / "April.xlsx", target="state")
    assert load(tmp_path / "April.xlsx", target="state", sheet="april").digest() == clean
    with pytest.raises(InputError, match="not an xlsx workbook"):
        load(write_rows(tmp_path / "text.xlsx", ROWS), target="state")


def test_a_typo_stops_but_text_in_over_five_percent_is_categorical(tmp_path):
    with pytest.raises(InputError, match=r"line 116: 'more' in column 'extra' is not a number.*--categorical"):
        load_text(tmp_path, with_column(["2", "4"] * 57 + ["more"] * 6))
    data = load_text(tmp_path, with_column(["10", "2", "2.0"] * 37 + ["4"] * 2 + ["more"] * 7))
    assert data.encoder.columns[0].categories == ("2", "4", "10", "more") and "categorical" in data.notices[0]
    with pytest.raises(InputError, match="'3x'"):
        load_text(tmp_path, "v,state\n1,a\n2,b\n3x,a\n4,b\n")


def test_columns_can_be_left_out_or_declared_categorical(tmp_path):
    data = load_text(tmp_path, with_column(["1", "2", "3"] * 40), ignore=("MASS",), categorical=("Extra",))
    assert [column.categories for column in data.encoder.columns] == [("1", "2", "3"), ("brass", "nylon", "steel")]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("10 9 -1", ("-1", "9", "10")),
        ("NA EU None", ("EU", "NA", "None")),
        ("0 1.0 1 NA", ("0", "1")),
        ("007 7", ("007", "7")),
    ],
)
def test_any_labels(tmp_path, labels, classes):
    assert (
        load(write_rows(tmp_path / "t.csv", parts_rows(labels=labels.split())), target="state").encoder.classes
        == classes
    )


def test_a_test_file_and_validation(tmp_path):
    test = str(write_rows(tmp_path / "later.tsv", [row[::-1] for row in ROWS[:31]], "\t"))
    data = load_text(tmp_path, CLEAN, test=test)
    assert len(data.train_y) == 120 and "later.tsv" in data.test_origin
    assert np.array_equal(data.test_x, data.train_x[:30]) and np.array_equal(data.test_y, data.train_y[:30])
    tuning = load_text(tmp_path, CLEAN, train_rows=60, validation=0.25)
    assert np.bincount(tuning.train_y).tolist() == [15] * 3 and np.bincount(tuning.test_y).tolist() == [5] * 3
    write_rows(tmp_path / "later.tsv", [ROWS[0], [1, 2, "brass", "lost"]])
    with pytest.raises(InputError, match=r"line 2: 'lost'.*none of the training classes"):
        load_text(tmp_path, CLEAN, test=test)


def test_regression(tmp_path):
    data = load_text(tmp_path, CLEAN, integer=False, target="mass", regression=True)
    assert (data.train_y.min(), data.train_y.max(), data.encoder.classes) == (-1, 1, ())
    masses = data.encoder.decode_targets(np.concatenate([data.train_y, data.test_y]))
    assert np.sort(masses) == pytest.approx(sorted(int(row[1]) for row in ROWS[1:]))


BAD = [
    (CLEAN, {"target": None}, "--target; .* has 'length mm', 'mass'"),
    (EUROPEAN, {"target": "stat"}, "no column 'stat' .*did you mean 'state'"),
    (CLEAN, {"target": "mass"}, "--regression"),
    (CLEAN, {"ignore": ("weight",)}, r"no column 'weight' \(--ignore\)"),
    (CLEAN, {"ignore": ("length mm", "mass", "material")}, "no column to learn from"),
    (CLEAN, {"train_rows": 97}, "more than the 96"),
    (CLEAN, {"sheet": "one"}, "--sheet does not apply"),
    (CLEAN, {"test": "absent.csv"}, "absent.csv does not exist"),
    (edited(lambda a, b, c, d: (a, b, c, "good")), {}, "single class, 'good'"),
    (with_column([f"P{number}" for number in range(120)]), {}, "'extra'.*like an ID.*--ignore"),
    (CLEAN.replace("mass", "Material"), {}, "columns 2 and 3 .* both named"),
    (CLEAN + "1,5,2,brass,good\n", {}, "line 122 has 5 cells"),
    (CLEAN + '1,2,"brass,good\n1,2,steel,good\n', {}, "line 122: a quoted cell"),
    (CLEAN + "inf,2,brass,good\n", {}, "'inf' .* is not a number"),
    (HEADER, {}, "no rows"),
    ("\n\n", {}, "is empty"),
    ("v,state\n1,a\n2,b\n", {}, "too few"),
]


@pytest.mark.parametrize(("text", "options", "cause"), BAD, ids=[cause for *_, cause in BAD])
def test_bad_input_is_named(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        load_text(tmp_path, text, **options)


def test_input_past_a_limit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.delattr(readers, "collect")
    with pytest.raises(InputError, match="more than 2,000,000 rows"):
        load_text(tmp_path, "v,state\n" + "1,a\n" * (tables.MAX_ROWS + 9))
    with pytest.raises(InputError, match="more than 10,000 columns"):
        load_text(tmp_path, "state" + ",v" * tables.MAX_COLUMNS)
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="more than 500,000,000 bytes"):
        load(tmp_path / "t.csv", target="state")


def test_memory_is_a_few_dozen_bytes_a_cell_however_many_rows(tmp_path):
    def peak(rows):
        path = write_rows(
            tmp_path / "t.csv", [[*"abcdefghi", "y"], *([row / 8] * 9 + [row % 2] for row in range(rows))]
        )
        tracemalloc.start()
        try:
            assert len(load(path, target="y").train_y) == rows * 0.8
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40_000) - peak(20_000) < 20_000 * 10 * 70


def test_a_range_warning_tells_timestamps_apart(tmp_path):
    write_rows(tmp_path / "later.csv", [["time", "state"], [1700010000, "a"]])
    rows = [["time", "state"], *([1700000000 + 3 * row, "ab"[row % 2]] for row in range(11))]
    data = load(write_rows(tmp_path / "t.csv", rows), target="state", test=str(tmp_path / "later.csv"))
    assert "(1700010000, where training had 1700000000 to 1700000030)" in data.notices[0]
