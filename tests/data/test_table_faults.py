"""Tables that are easy to misread, each with its right value."""

import bz2
import gzip
import io
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from samples.models import image_files, write_files

from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.data.examples import read_examples
from ddenn.data.options import DataOptions
from ddenn.data.problems import files_read, load_problem
from ddenn.errors import InputError
from ddenn.options import parse_options

pytestmark = pytest.mark.filterwarnings("error")
BODY = "".join(f"{10 + 7 * row % 50},{row * row},{('fine', 'worn')[row % 2]}\n" for row in range(12))
PLAIN = "load,speed,state\n" + BODY


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name):
    with open(name, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def flags(**given):
    return DataOptions(**parse_options(given, DataOptions))


def train(text, name="t.csv", how=None, **given):
    """The inputs are raw unless `how` says otherwise, so that they show the values that were read."""
    options = flags(**{"target": "state"} | ({} if "test" in given else {"holdout": 0}) | given)
    return load_problem(str(saved(text, name)), options, seed=0, **how or {"raw": True})


def later(data, text, name="later.csv", **given):
    return read_examples(saved(text, name), Encoder.from_description(data.encoder.describe()), flags(**given))


@pytest.mark.parametrize(
    ("text", "target", "cause"),
    [
        (PLAIN, "worn", "no column 'worn' .* is a value of 'state'"),
        (PLAIN + "1,2,rare\n" + BODY, "rare", "'rare' is a value of 'state'"),
        ("Title\n\n" + PLAIN, "17", "no column '17'"),
        ("colour,state\n" + "red,fine\nblue,worn\n" * 4, "worn", "'worn' is a value of 'state'"),
        (BODY, "fine", "line 1 looks like data.*--header-row none"),
        ("1,14.2,1.7\n1,13.2,1.8\n2,12.1,0.9\n", "1", "line 1 looks like data"),
        ("red,fine\nblue,worn\n" * 4, "fine", "line 1 looks like data"),
    ],
)
def test_a_data_row_is_never_the_header(text, target, cause):
    with pytest.raises(InputError, match=cause):
        train(text, target=target)


@pytest.mark.parametrize(
    ("header", "target"), [("load,speed,worn", "worn"), ("0,1,2", "2"), ("#,speed,state", "state"), ("400,410,y", "y")]
)
def test_names_that_look_a_little_like_data(header, target):
    assert np.array_equal(train(f"{header}\n{BODY}", target=target).train_x, train(PLAIN).train_x)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("3.1 3.10 3.2", "3.1 3.10 3.2"),
        ("07 7 7.0", "07 7"),
        ("1 +1 1.0 1.00 -1 -1.0 0 -0", "-1 0 1"),
        ("+1 -1", "-1 +1"),
    ],
)
def test_different_values_stay_apart_and_a_whole_number_stays_one(labels, classes):
    data = train("code,state\n" + "".join(f"{label},{label}\n" for label in labels.split() * 2), categorical="code")
    assert list(data.encoder.classes) == list(data.encoder.columns[0].categories) == classes.split()


def test_one_is_plus_one_in_later_tables():
    saved("v,state\n1,1\n2,-1.0\n", "test.csv")
    data = train("v,state\n1,+1\n2,-1\n", test="test.csv")
    assert data.test_y.tolist() == later(data, "v,state\n1,1\n2,-1.0\n").truth.tolist() == [1, 0]


def test_na_is_a_category_among_words_and_missing_among_numbers():
    text = "region,v,state\nNA,1,a\n,NA,b\nEU,2,a\n?,3,b\n"
    data = train(text)
    np.testing.assert_array_equal(data.train_x, [[1, 1], [-1, np.nan], [0, 2], [-1, 3]])
    assert "'NA' as a value" in data.notices[0] and later(data, "region,v\nNA,1\n").x.tolist() == [[1, 1]]
    assert train(text, missing="NA").encoder.columns[0].categories == ("EU",)
    assert later(train("v,state\n1,NA\n2,EU\n"), "v,state\n1,NA\n").truth.tolist() == [1]


def test_a_model_of_version_0_1_matches_categories_as_it_did():
    text = "code,state\n2.50,a\n+1,b\n1,a\nNA,b\nx,a\n"
    old = train(text, how={"raw": True, "rules": "0.1"}, categorical="code")
    assert old.encoder.columns[0].categories == ("+1", "1", "2.50", "x") and "dialect" not in old.encoder.describe()
    assert later(old, "code\n2.5\n+1\n1.0\nNA\n").x[:, 0].tolist() == [2, 0, 1, -1]


def shifts(first_shift="day", first_state="fine", first_crew="crew-a"):
    """A table in which only the first row may be typed otherwise."""
    rows = [
        [("day", "part-time", "unknown")[row % 3], f"crew-{'abcdefgh'[row % 8]}", ("fine", "worn")[row % 2]]
        for row in range(48)
    ]
    rows[0] = [first_shift, first_crew, first_state]
    return "shift,crew,state\n" + "".join(",".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("holdout", [0, 0.5])
@pytest.mark.parametrize(
    ("clean", "typed", "given"),
    [
        ({}, {"first_shift": "Day"}, {}),
        ({}, {"first_shift": "DAY."}, {"categorical": "shift"}),
        ({"first_shift": "part-time"}, {"first_shift": "Part time"}, {}),
        ({"first_shift": "unknown"}, {"first_shift": "Unknown"}, {"missing": "unknown"}),
        ({}, {"first_state": "Fine"}, {}),
        ({}, {"first_crew": "Crew-A"}, {"groups": "crew"}),
    ],
)
def test_a_rare_spelling_gives_the_clean_tables_data(clean, typed, given, holdout):
    data = train(shifts(**typed), holdout=holdout, **given)
    assert data.digest() == train(shifts(**clean), holdout=holdout, **given).digest()
    assert f"{next(iter(typed.values()))!r} as " in " ".join(data.notices)


def test_spellings_that_are_both_common_stay_apart_but_groups_never_do():
    text = "unit,crew,state\n" + "mW,ann,a\nmW,bo,a\nMW,Ann,b\nmW,cy,b\n" * 9
    data = train(text, groups="crew")
    assert data.encoder.columns[0].categories == ("MW", "mW") and len(set(data.train_groups)) == 3
    assert "each counts as its own: 'MW', 'mW'" in data.notices[-1]
    assert later(data, "unit\nmW\nMW\nmw\n").x[:, 0].tolist() == [1, 0, -1]


def test_rare_values_that_differ_in_more_than_spelling_stay_apart():
    grades = ["A"] * 20 + ["A+", "A-", "a-b", "a b"] + ["3.1"] * 20 + ["3.10"]
    data = train("grade,state\n" + "".join(f"{grade},{row % 2}\n" for row, grade in enumerate(grades)))
    assert set(data.encoder.columns[0].categories) == set(grades)

    declared = "@relation r\n@attribute unit {m,M}\n@attribute state {a,b}\n@data\nM,a\n" + "m,a\nm,b\n" * 9
    assert train(declared, "t.arff").encoder.columns[0].categories == ("M", "m")


def test_later_tables_are_read_in_the_spelling_of_training_unless_the_model_is_older():
    typed = "shift,crew,state\nDAY,crew-b,Worn\n"
    saved(typed, "test.csv")
    data = train(shifts(), test="test.csv")
    assert data.test_x.tolist() == later(data, typed).x.tolist() == [[0, 1]]
    assert data.test_y.tolist() == later(data, typed).truth.tolist() == [1]
    assert "shares groups" in train(shifts(), test=saved(typed.upper(), "test.csv").name, groups="crew").notices[0]

    as_of_0_3 = data.encoder.describe()
    del as_of_0_3["dialect"]["rules"]
    old = read_examples(saved(typed, "later.csv"), Encoder.from_description(as_of_0_3), flags())
    assert old.x.tolist() == [[-1, 1]] and old.truth.tolist() == [-1]


def test_a_gap_among_numbers_may_be_typed_in_any_case():
    data = train("v,state\n1,a\nNan,b\n2,a\nNone,b\nn/A,a\n", missing="none")
    np.testing.assert_array_equal(data.train_x[:, 0], [1, np.nan, 2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("name", "is_kept"), [("Id", False), ("Unnamed: 0", False), ("row no.", False), ("year", True)]
)
def test_row_numbers_do_not_give_away_the_class_of_a_sorted_table(name, is_kept):
    data = train(f"{name},v,state\n" + "".join(f"{row},{row % 3},{'ab'[row // 15]}\n" for row in range(30)))
    assert data.encoder.names == ([name, "v"] if is_kept else ["v"])
    assert "counts up row by row" in data.notices[0] and not data.encoder.left_out


def test_a_row_with_only_a_known_label_is_no_footnote():
    assert train("state,a,b\nfine,1,2\nworn,3,4\nworn,,\nSource: the lab\n").train_y.tolist() == [0, 1, 1]


def test_the_decimal_mark_stays_with_the_model():
    text = "rpm\tstate\n2.320\ta\n5.286\tb\n"
    data = train(text, decimal="comma")
    assert later(data, text).x[:, 0].tolist() == later(data, text.replace("\t", ";")).x[:, 0].tolist() == [2320, 5286]
    assert later(data, text, decimal="point").x[:, 0].tolist() == [2.32, 5.286]
    assert later(data, "rpm,state\n2320.5,a\n1.250,b\n").x[:, 0].tolist() == [2320.5, 1.25]
    with pytest.raises(InputError, match="--decimal"):
        later(data, text.replace("\t", ","))


def test_a_mark_that_the_training_numbers_showed_settles_later_ones():
    saved("v;state\n1,250;a\n", "test.csv")
    data = train("v;state\n0,5;a\n1,75;b\n", test="test.csv")
    assert data.test_x.tolist() == later(data, "v;state\n1,250;a\n").x.tolist() == [[1.25]]


def test_stored_missing_marks_can_be_set_aside():
    data = train(PLAIN, missing="-9")
    assert np.isnan(later(data, "load,speed\n-9,1\n").x[0, 0])
    assert later(data, "load,speed\n-9,1\n", missing="").x[0, 0] == -9


def test_a_test_row_is_seen_only_if_its_values_are_a_training_rows_before_rounding():
    saved("v,c,state\n-0.0,p,a\n,q,b\n0.001,p,a\n0,q,a\n", "test.csv")
    data = train("v,c,state\n0,p,a\nNA,q,b\n9,q,b\n", how={"integer": True}, test="test.csv")
    assert data.test_seen.tolist() == [True, True, False, False]
    assert load_problem("monk1", DataOptions(), seed=0).test_seen.sum() == 124


def test_lost_information_is_reported():
    data = train(PLAIN)
    assert not later(data, PLAIN).notices
    assert "'load' is empty in all 2 rows" in later(data, "load,speed\n,1\n,2\n").notices[0]
    assert (
        "'speed' in 1 of 2 rows (9000, where training had 0 to 121)"
        in later(data, "load,speed\n9,130\n9,9000\n").notices[0]
    )
    saved("load,speed,state\n,1,fine\n", "test.csv")
    assert "test.csv: 'load' is empty" in train(PLAIN, test="test.csv").notices[0]


@pytest.mark.parametrize("integer", [True, False])
def test_outliers_do_not_collapse_a_column_when_levels_may_be_uneven(integer):
    text = "v,state\n" + "".join(f"{v},{int(v > 30)}\n" for v in [*range(57), 4e4, 5e4, 6e4])
    even, uneven = (train(text, how={"integer": integer, "uneven": uneven}) for uneven in (False, True))
    assert "--preset tuned" in even.notices[0] and np.ptp(even.train_x[:57]) < 0.01
    assert np.ptp(uneven.train_x[:57]) > 0.9 * np.ptp(uneven.train_x) and (np.diff(uneven.train_x[:, 0]) >= 0).all()
    assert np.array_equal(later(uneven, text).x, uneven.train_x)


@pytest.mark.parametrize(
    ("values", "crowded"),
    [
        (np.random.default_rng(0).normal(size=5000), False),
        ([0] * 99 + [1], False),
        ([0] * 900 + list(range(100)), False),
        ([0] * 50 + [1] * 47 + [1000] * 3, True),
        ([9999] * 60 + list(range(40)), True),
        (np.random.default_rng(0).lognormal(0, 2, 500), True),
    ],
)
def test_only_a_crowded_column_gets_uneven_levels(values, crowded):
    values = np.array(values, float)
    even, uneven = (NumberColumn.fit("v", values, 15, uneven) for uneven in (False, True))
    assert (uneven != even) == crowded and replace(uneven, knots=()) == even
    assert (len(np.unique(uneven.encode(values, 15))) > len(np.unique(even.encode(values, 15)))) == crowded


@pytest.mark.parametrize(
    "text",
    [
        BODY.replace(",", ", "),
        "|1x3 Cross validator\n" + BODY,
        "# load, speed, state\n;;; made up\n;;; made up\n\n" + BODY,
        "Readings,,\n" + BODY,
        "".join(f"  {line.replace(',', '   ')} \n" for line in BODY.splitlines()),
        BODY.replace(",", ",0;"),
    ],
)
def test_a_table_without_names(text):
    saved(text, "t.test")
    data, plain = train(text, "t.data", target="3", header_row="none", test="t.test"), train(PLAIN)
    assert [column.name for column in data.encoder.columns] == ["1", "2"]
    for x in (data.train_x, data.test_x, later(data, text).x, later(data, PLAIN, header_row=1).x):
        assert np.array_equal(x, plain.train_x)


def test_later_rows_without_names_may_lack_the_target_and_nothing_else():
    data = train("a,1,2,3\nb,4,5,6\n", target="1", header_row="none")
    assert later(data, "7,8,9\n").x.tolist() == later(data, "a,7,8,9\n").x.tolist() == [[7, 8, 9]]
    for text in ("8,9\n", "a,6,7,8,9\n"):
        with pytest.raises(InputError, match="the training table had 4"):
            later(data, text)


def test_a_full_stop_after_each_test_label():
    saved("|comment\n" + BODY.replace("\n", ".\n"), "t.test")
    data = train(BODY, "t.data", target="3", header_row="none", test="t.test")
    assert np.array_equal(data.test_y, data.train_y) and "'fine.'" in data.notices[0]


R_TABLE = '"load" "speed" "state"\n' + "".join(
    f'"{n}" {row}\n' for n, row in enumerate(BODY.replace(",", " ").splitlines())
)
SAVES = {
    "row names": R_TABLE,
    "row names and commas": R_TABLE.replace(" ", ","),
    "spaces and tabs": PLAIN.replace(",", " \t "),
    "NumPy's header": "# " + PLAIN.replace(",", " "),
    "joined exports": "\ufeff" + PLAIN.replace("\n17,", "\n\ufeffload,speed,state\n17,"),
}


@pytest.mark.parametrize("name", SAVES)
def test_other_programs_tables(name):
    assert train(SAVES[name]).digest() == train(PLAIN).digest()


def test_a_later_table_of_one_column_is_not_split_and_loses_no_row():
    assert later(train("city,state\nNew York,a\nSan Jose,b\n"), "city\nSan Jose\nNew York\n").x.tolist() == [[1], [0]]
    assert later(train("v;state\n1,5;a\n2,5;b\n"), "v\n1,5\n3,5\n").x.tolist() == [[1.5], [3.5]]
    assert later(train("spam,state\nspam,a\nham,b\n"), "spam\nham\nspam\n").x.tolist() == [[0], [1]]


def test_tabs_before_mostly_empty_cells_are_not_taken_for_spaces():
    data = train("state\tmass in kg\na\t1\nb\t\na\t\nb\t\n")
    assert [column.name for column in data.encoder.columns] == ["mass in kg"]


def test_unquoted_decimal_commas_are_not_row_names():
    with pytest.raises(InputError, match="line 2 has 3 cells"):
        train("v,state\n1,5,a\n2,5,b\n")


ARFF = """% made up
@RELATION bench
@ATTRIBUTE 'shaft speed' REAL
  @attribute gear {1, 2, 10}
@attribute note string
@attribute state {fine, 'wörn, out'}
@DATA
1.250, 10, a, fine
% a comment among the rows
?,2,'it\\'s','wörn, out'
"""


def test_arff_has_its_declared_types():
    data = train(ARFF, "t.arff")
    speed, gear, note = data.encoder.columns
    assert (speed.name, speed.high, gear.categories, note.categories) == (
        "shaft speed",
        1.25,
        ("2", "10"),
        ("a", "it's"),
    )
    assert data.encoder.classes == ("fine", "wörn, out")
    keel = ARFF.replace("REAL", "real [0.0, 9.0]").replace("@DATA", "@inputs gear, note\n@outputs state\n@data")
    np.testing.assert_array_equal(later(data, keel, "later.dat").x, data.train_x)


def npy():
    np.save(file := io.BytesIO(), np.ones(3))
    return file.getvalue()


OTHER_FILES = [
    ("t.csv.gz", gzip.compress(PLAIN.encode()), "compressed"),
    ("t.csv", bz2.compress(PLAIN.encode()), "compressed"),
    ("t.dat", npy(), "a NumPy file"),
    ("t.csv", b"PAR1\x15\x04\x15\x00\xff", "Parquet"),
    ("t.csv", PLAIN.encode("utf-16-le"), "--encoding utf-16"),
    ("t.csv", "x" * 200_000, "line 1: a cell is longer than 131,072"),
    ("t.csv", PLAIN + "1,2," + "x" * 200_000, "line 14: a cell is longer"),
    ("t.arff", ARFF + "{0 1, 3 fine}\n", "sparse"),
    ("t.arff", ARFF + "1,2,a,fine,5\n", "line 11 has 5 cells"),
    ("t.arff", PLAIN, "no @data"),
]


@pytest.mark.parametrize(("name", "contents", "cause"), OTHER_FILES, ids=[cause for *_, cause in OTHER_FILES])
def test_another_file_is_refused_for_its_true_cause(name, contents, cause):
    with pytest.raises(InputError, match=cause):
        train(contents, name)


def test_a_pipe_is_named():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="a pipe"):
        load_problem("pipe", DataOptions(target="state"), seed=0)


def test_a_workbook_without_styles_gives_no_warning():
    book = openpyxl.Workbook()
    for line in PLAIN.splitlines():
        book.active.append(line.split(","))
    book.save("styled.xlsx")
    with zipfile.ZipFile("styled.xlsx") as styled, zipfile.ZipFile(bare := io.BytesIO(), "w") as archive:
        for name in styled.namelist():
            archive.writestr(name, "<styleSheet/>" if name == "xl/styles.xml" else styled.read(name))
    assert train(bare.getvalue(), "t.xlsx").digest() == train(PLAIN).digest()


def test_emnists_file_names(tmp_path):
    def named(prefix):
        return {f"{prefix}-{name.replace('t10k', 'test')}.gz": gzip.compress(c) for name, c in image_files().items()}

    plain, folder = write_files(tmp_path / "plain", image_files()), write_files(tmp_path / "e", named("emnist-digits"))
    data = load_problem(str(folder), DataOptions(), seed=0)
    assert data.digest() == load_problem(str(plain), DataOptions(), seed=0).digest()
    assert np.array_equal(read_examples(folder, data.encoder, DataOptions()).x, data.test_x)
    assert set(files_read(str(folder), DataOptions())) == set(folder.iterdir())
    with pytest.raises(InputError, match=r"several sets of images \(emnist-digits, emnist-letters\)"):
        load_problem(str(write_files(folder, named("emnist-letters"))), DataOptions(), seed=0)
