"""A column's format: as the user states it, and as it is fitted so that the digits that matter stay."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from samples.models import write_rows

from ddenn.circuits.formats import input_format, stated_ports
from ddenn.circuits.ports import Port
from ddenn.circuits.search.ports import _explained_by_splits, fit_ports
from ddenn.data.encoder import CategoryColumn, Dialect, Encoder, NumberColumn
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.engine.experiment.jobs import read_job
from ddenn.errors import InputError

ROWS = 1000


def fitted(values, y=None, stated=None):
    values, notices = np.array(values, float), []
    encoder = Encoder("y", (), None, (NumberColumn.fit("a", values),), raw=True)
    labels = None if y is None else np.array(y, np.int64)
    (port,) = fit_ports(encoder, values[:, None], None, labels, stated, notices.append)
    return port, notices


def hard_columns():
    """By name, values whose lower digits decide the class, and the least value of the second class."""
    random = np.random.default_rng(0)
    steps, even = random.integers(0, 100, ROWS), random.random(ROWS)
    close = (1e11 + steps) / 1e4
    return {
        "late decimals": (close, 10000000.0043),
        "13 digits": (1_700_000_000_123.0 + random.integers(0, 1001, ROWS), 1_700_000_000_677),
        "few rows in each code": (1_700_000_000_123.0 + np.floor(even * 1e5), 1_700_000_045_500),
        "24 decades": (10 ** (24 * even - 18), 1e-11),
        "both signs": (10 ** (24 * even - 18) * random.choice([-1, 1], ROWS), -1e-13),
        "negative": (-close, -10000000.0043),
        "16 digits": (1.7e15 + steps, 1.7e15 + 57),
        "long fractions": (1 + even * 1e-10, 1 + 3e-11),
        "tiny": ((1e11 + steps) * 1e-40, (1e11 + 56.5) * 1e-40),
        "huge": ((1e11 + steps) * 1e20, (1e11 + 56.5) * 1e20),
        "dropouts": (np.where(even < 0.1, 0, np.where(even > 0.95, 9e9, close)), 10000000.0043),
        "a rare class": (np.append(random.random(ROWS - 3) * 1e3 * (steps[3:] < 1), [-1e-9] * 3) + 1e-8, 1e-8),
    }


@pytest.mark.parametrize("name", hard_columns())
def test_the_digits_that_separate_the_classes_are_kept(name):
    values, edge = hard_columns()[name]
    port, notices = fitted(values, values >= edge)
    codes = port.codes(values)
    assert codes[values < edge].max() < codes[values >= edge].min()
    assert port.bits <= 32 and notices == []


def test_an_offset_is_a_round_number_and_the_field_is_narrow():
    port, _ = fitted(hard_columns()["late decimals"][0])
    assert (port.offset, port.decimals, port.bits, port.signed) == ("10000000", 4, 7, False)
    assert port.codes(np.array([10000000.0043, 0, 2e7])).tolist() == [43, 0, 127]


def test_digits_that_no_format_keeps_get_a_notice():
    random = np.random.default_rng(0)
    low_digits = random.integers(0, 100, ROWS)
    _, (notice,) = fitted(random.choice([1e12, 5e12, 9e12], ROWS) + low_digits, low_digits > 50)
    assert "column 'a' needs more digits than 32 bits hold" in notice and "separate the classes" in notice
    _, notices = fitted(1_700_000_000_000_000_000 + low_digits, low_digits > 50)
    assert "only about 16 digits are read" in notices[0]


@pytest.mark.parametrize("seed", range(4))
def test_ordinary_columns_keep_the_layout_of_version_0_2(seed):
    """The layouts are those that version 0.2.0 gave."""
    random = np.random.default_rng(seed)
    even = random.random(20_000)
    for values, layout in [
        (even, (17, False, 5)),
        (even * 200 - 100, (15, True, 2)),
        (np.floor(1.7e9 + even * 1e6), (31, False, 0)),
        (10 ** (10 * even - 5), (30, False, 4)),
        (random.choice([0.3, 0.1 + 0.2, 0.7, 0.1 * 7], len(even)), (30, False, 9)),
    ]:
        for y in (values > np.quantile(values, 0.7), random.integers(0, 2 + 60 * seed, len(even))):
            port, notices = fitted(values, y)
            assert (port.bits, port.signed, port.decimals, port.offset, port.floating) == (*layout, "0", False)
            assert notices == []


def test_what_a_split_explains_is_the_fall_in_entropy():
    def entropy(labels):
        return -sum(math.log(np.mean(labels == label)) for label in labels)

    random = np.random.default_rng(0)
    codes, y = np.sort(random.integers(-3, 3, 60)), random.integers(0, 3, 60)
    earlier = np.tri(60, dtype=bool)
    expected = [
        entropy(y[codes == code]) - entropy(y[(codes == code) & side]) - entropy(y[(codes == code) & ~side])
        for code, side in zip(codes, earlier, strict=True)
    ]
    assert _explained_by_splits(codes, y) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("spelt", "scale", "offset"),
    [("s12", 1, 0), ("u10:0.25:-40", "1/4", -40), ("u12:3.3/4096", "33/40960", 0), ("s32:1/3:1e9", "1/3", 10**9)],
)
def test_a_stated_code_is_the_nearest(spelt, scale, offset):
    (port,), random = stated_ports(spelt).values(), np.random.default_rng(0)
    codes = np.append(random.integers(port.low, port.high, 300), [port.low, port.high])
    centres = [code * Fraction(scale) + offset for code in codes.tolist()]
    logged = np.array([round(float(centre), 4) for centre in centres])
    assert port.codes(logged).tolist() == codes.tolist()
    edges = np.array([float(centre - Fraction(scale) / 2) for centre in centres])
    assert port.value(codes).tolist() == edges.tolist() and port.codes(edges).tolist() == codes.tolist()
    assert port.codes(np.nextafter(edges, -np.inf)).tolist() == np.maximum(codes - 1, port.low).tolist()
    assert port.codes(np.array([-1e300, 1e300])).tolist() == [port.low, port.high]


def test_a_floating_code_is_the_bits_of_a_float32():
    port = Port("a", 32, signed=True, floating=True)
    assert port.codes(np.array([1.0, -2.0, -0.0, 0.1, 1e300])).tolist() == [
        0x3F800000,
        -(2**30),
        0,
        0x3DCCCCCD,
        255 << 23,
    ]
    codes = np.append(np.random.default_rng(0).integers(-(255 << 23), 255 << 23, 300), [-1, 0, 1, 255 << 23])
    assert port.codes(port.value(codes)).tolist() == codes.tolist()
    assert port.codes(np.nextafter(port.value(codes), -np.inf)).tolist() == (codes - 1).tolist()


def test_stated_fields_never_move():
    def layout(first, second, categories):
        columns = NumberColumn("ax", 0, 0, 0), NumberColumn("heat, c", 0, 0, 0), CategoryColumn("mode", categories)
        encoder = Encoder("y", (), None, columns, raw=True, dialect=Dialect(spellings=("AX", "Heat, C", "mode")))
        stated = input_format({"heat, c": "u10:0.25:-40:gaps", "": "s12", "Mode": "u3"})
        ports = fit_ports(encoder, np.column_stack([first, second, [0, 0]]), None, None, stated)
        return [(port.bits, port.width, port.signed) for port in ports]

    expected = [(12, 12, True), (10, 11, False), (3, 3, False)]
    assert layout([0, 0], [20, 21.3], ("a",)) == layout([np.nan, 9e9], [np.nan] * 2, tuple("abcde")) == expected


def widths(folder, modes, stated, **options):
    """Of the fields for a table whose first column has `modes`. Its last two rows are the test rows."""
    rows = [[mode, row, row % 2] for row, mode in enumerate(modes)]
    table = write_rows(folder / "t.csv", [["Mode", "speed", "y"], *rows])
    data = load_problem(str(table), DataOptions(target="y", time_order=True, **options), seed=0, raw=True)
    return [port.width for port in fit_ports(data.encoder, data.train_x, None, data.train_y, stated)]


@pytest.mark.parametrize("modes", [[""] * 10, [7] * 10, range(10), "ab" * 5, ["a", ""] * 5], ids=str)
def test_a_stated_field_is_as_wide_whatever_its_column_holds(tmp_path, modes):
    assert widths(tmp_path, modes, "s12:gaps") == [13, 13]
    assert widths(tmp_path, modes, "mode=u4,s12") == [4, 12]


@pytest.mark.parametrize(
    ("modes", "categorical"), [([""] * 10, ("mode",)), ([""] * 9 + [3], ("mode",)), ([""] * 9 + ["a"], ())]
)
def test_a_stated_column_with_no_category_in_training_is_named(tmp_path, modes, categorical):
    for stated in ("s12", "MODE=u4,speed=s12"):
        with pytest.raises(InputError, match=r"column 'Mode' has no category in the training rows.*the bus would move"):
            widths(tmp_path, modes, stated, categorical=categorical)
    assert widths(tmp_path, modes, "speed=s12", categorical=categorical) == [12]


def test_a_stated_format_that_does_not_suit_gets_a_notice():
    values = np.random.default_rng(0).random(ROWS)
    assert fitted(values, values > 0.3, "u10:0.001")[1] == []
    assert "separate the classes. Give it a smaller scale" in fitted(values, values > 0.3, "s12")[1][0]
    assert "keeps its field but is not read" in fitted([np.nan] * 2, None, "s12")[1][0]
    assert "1 of 2 training values, such as 2048, lie beyond" in fitted([-2048, 2048], None, "s12")[1][0]
    port, (notice,) = fitted([1, 7, 9, np.nan], None, "s12")
    assert "add :gaps" in notice and replace(port, level_shift=0, level_base=0) == Port(
        "a", 12, True, fill=7, scale="1"
    )


def test_a_job_file_takes_text_or_a_table(tmp_path):
    start = 'method = "circuit"\nproblem = "t.csv"\ntarget = "y"\n'
    for ending in ('input-format = "coil-a=s12,b=u4:0.5"', '[input_format]\nb = "u4:0.5"\ncoil-a = "s12"'):
        (tmp_path / "job.toml").write_text(start + ending)
        (cell,) = read_job(tmp_path / "job.toml")
        assert cell.request.given["input_format"] == "b=u4:0.5,coil-a=s12"


def test_one_meaning_has_one_spelling():
    spellings = ["b=U4, a = s12:0.5", {"a": "s12:0.5", "b": "u4"}, ["b=u4", "a=s12 : 0.5"], "a=s12:0.5,b=u4"]
    assert set(map(input_format, spellings)) == {"a=s12:0.5,b=u4"}
    assert list(stated_ports(input_format({'x="1", y': "float"}))) == ['x="1", y']
    assert input_format(None) is input_format("none") is None


@pytest.mark.parametrize(
    "spelt",
    ["", "a", "a=s0", "a=u33", "a=12", "a=s12:0", "a=s12:-1", "a=s12:1/0", "a=s12:1e999", "a=s12:nan", "a=s8:1e-9:1e9",
     "a=float:2", "a=s8,a=u8", "s8,u8", "a=s8:1:2:3", {}],
)  # fmt: skip
def test_a_bad_format_is_refused(spelt):
    with pytest.raises(ValueError, match=r"TYPE|SCALE is above 0|each column once"):
        input_format(spelt)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ("sped=u4", "names 'sped', which is not an input column; did you mean 'speed'"),
        ("speed=u4,SPEED=u5", "twice"),
        ("mode=s4", "holds categories"),
        ("mode=u1", "3 categories, which --input-format u1 cannot hold"),
    ],
)
def test_a_format_for_the_wrong_column_is_refused(stated, cause):
    encoder = Encoder("y", (), None, (NumberColumn("speed", 0, 0, 0), CategoryColumn("mode", tuple("abc"))), raw=True)
    with pytest.raises(InputError, match=cause):
        fit_ports(encoder, np.zeros((1, 2)), None, None, stated)
