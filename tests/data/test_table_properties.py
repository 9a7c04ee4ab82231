"""Any table, in any dialect that we accept, gives the same inputs or a refusal, and no file gives a traceback."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from ddenn.data.encoder import Encoder
from ddenn.data.examples import read_examples
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
# The tables are small already, and shrinking a failing one takes minutes.
SEEDED = settings(
    derandomize=True, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)

NAMES = ["load", "shaft speed", "Größe", "a,b", "x;y", "worn", "mass (kg)", "no."]
WORDS = ["worn", "fine", "NA", "state", "load", "a b", "p,q", "r;s", 'say "no"', "it's", "ü", "07", "#5", "%", "null"]
NUMBERS = st.one_of(
    st.integers(-5000, 5000),
    st.integers(-(10**6), 10**6).map(lambda n: n / 1000),
    st.floats(-1e9, 1e9).map(lambda x: float(f"{x:.12g}")),
)


@st.composite
def tables(draw):
    """Names and rows. A cell is a number, a word or None, and the target is called state."""
    rows = draw(st.integers(4, 9))
    columns = {}
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True)):
        cells = draw(st.sampled_from([NUMBERS, st.sampled_from(WORDS)]))
        start = [draw(NUMBERS)] if cells is NUMBERS else ["fine"]
        columns[name] = start + draw(st.lists(cells | cells | st.none(), min_size=rows - 1, max_size=rows - 1))
    classes = draw(st.sampled_from([("worn", "fine"), (0, 1), (-1, 1, 2), ("NA", "EU", "state")]))
    columns["state"] = [classes[row % len(classes)] for row in range(rows)]
    names = draw(st.permutations(list(columns)))
    cells = [[columns[name][row] for name in names] for row in range(rows)]
    # A row with nothing but a first cell may be taken for a footnote, and left out with a notice.
    assume(len(names) < 3 or all(any(cell is not None for cell in row[1:]) for row in cells))
    assume(list(names) not in cells)  # and likewise for a repeated header
    return names, cells


DIALECTS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["text"] * 6 + ["arff", "xlsx"]),
        "separator": st.sampled_from(",;\t| "),
        "decimal": st.sampled_from(".,"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
        "top": st.sampled_from(["", "\ufeff", "Readings\n\n", "# the state of each part\n"]),
        "gap": st.sampled_from(["", "?"]),
        "upper": st.booleans(),
    }
)
CLEAN = {"kind": "text", "separator": ",", "decimal": ".", "quoting": 0, "end": "\n", "top": "", "gap": "?"}


def save(folder, names, rows, kind, separator, decimal, quoting, end, top, gap, upper=False):
    """Gives the file, and the flag that a user would give who knows what is in it. `names` may be None."""
    path = folder / f"table.{kind}"
    header = [[name.upper() if upper else name for name in names]] if names else []
    if kind == "xlsx":
        book = openpyxl.Workbook()
        for row in header + rows:
            book.active.append(row)
        book.save(path)
        return path, {}
    if kind == "arff":

        def spelt(cell):
            return "?" if cell is None else "'" + cell.replace("'", "\\'") + "'" if isinstance(cell, str) else str(cell)

        lines = ["% made up", "@relation r"]
        for name, first in zip(header[0], rows[0], strict=True):
            lines.append(f"@attribute '{name}' {'string' if isinstance(first, str) else 'real'}")
        lines += ["@data", *(", ".join(map(spelt, row)) for row in rows)]
        path.write_text(end.join(lines), "utf-8", newline="")
        return path, {}

    def written(cell):
        if cell is None:
            return "?" if separator == " " else gap
        return cell if isinstance(cell, str) else str(cell).replace(".", decimal)

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(header + [[written(cell) for cell in row] for row in rows])
    path.write_text(top + text.getvalue(), "utf-8", newline="")
    return path, {"decimal": decimal}


def load(path, **options):
    return load_problem(str(path), DataOptions(holdout=0, **options), seed=0)


@settings(SEEDED, max_examples=250)
@given(tables(), DIALECTS, DIALECTS)
def test_every_dialect_gives_the_same_model_and_predictions(tmp_path, table, dialect, later_dialect):
    try:
        clean = load(save(tmp_path, *table, **CLEAN)[0], target="state", header_row=1, separator=",")
    except InputError:
        assume(False)
    path, known = save(tmp_path, *table, **dialect)
    try:
        data = load(path, target="state", **known)
    except InputError as refusal:
        assert re.search("--header-row|--separator", str(refusal))
        return
    assert data.digest() == clean.digest()
    encoder = Encoder.from_description(data.encoder.describe())
    # The same file needs no flag any more, and another gets the flag only if it is asked for.
    same = read_examples(path, encoder, DataOptions())
    assert np.array_equal(same.x, clean.train_x) and np.array_equal(same.truth, clean.train_y)
    path, known = save(tmp_path, *table, **later_dialect)
    try:
        later = read_examples(path, encoder, DataOptions(**known))
    except InputError as refusal:
        assert re.search("--header-row|--separator", str(refusal))
        return
    assert np.array_equal(later.x, clean.train_x) and np.array_equal(later.truth, clean.train_y)


@settings(SEEDED, max_examples=150)
@given(tables(), DIALECTS.filter(lambda dialect: dialect["kind"] != "arff"))
def test_a_table_without_names_gives_the_same_inputs(tmp_path, table, dialect):
    names, rows = table
    try:
        clean = load(save(tmp_path, *table, **CLEAN)[0], target="state", header_row=1, separator=",")
    except InputError:
        assume(False)
    path, known = save(tmp_path, None, rows, **dialect)
    separator = dialect["separator"] if known else None
    data = load(path, target=str(names.index("state") + 1), header_row="none", separator=separator, **known)
    assert np.array_equal(data.train_x, clean.train_x) and np.array_equal(data.train_y, clean.train_y)
    assert np.array_equal(read_examples(path, data.encoder, DataOptions()).x, clean.train_x)


PIECES = [
    *",;\t| \"'\n\n\n\r\0\ufeff#%.-?{}\\",
    "1",
    "2",
    "1,234",
    "1e300",
    "-1e300",
    "5e-324",
    "1e999",
    "NA",
    "²",
    "v",
    "state",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
LINES = st.lists(st.sampled_from(["1,a\n", "2,b\n", "1e300,1\n", "-1e300,2\n", "5e-324,0\n"]) | NOISE, max_size=10)
HEADS = ["", "v,state\n", "v state\n", "@relation r\n@attribute v real\n@attribute state {a,b}\n@data\n", "@attribute "]
OPTIONS = [{}, {"regression": True}, {"header_row": "none", "target": "2"}, {"separator": " "}, {"header_row": 2}]


@settings(SEEDED, max_examples=600)
@given(st.sampled_from(HEADS), LINES, st.sampled_from(["", "@data\n"]), st.sampled_from(OPTIONS), st.booleans())
def test_no_file_gives_a_traceback_a_warning_or_an_input_that_is_no_number(
    tmp_path, head, lines, tail, options, uneven
):
    path = tmp_path / ("t.arff" if head.startswith("@") else "t.csv")
    path.write_text(head + "".join(lines) + tail, "utf-8", newline="")
    (tmp_path / "good.csv").write_text("v,state\n1,1\n2,2\n")
    options = DataOptions(**{"target": "state", "holdout": 0} | options)
    with suppress(InputError):
        assert np.isfinite(load_problem(str(path), options, seed=0, uneven=uneven).train_x).all()
    with suppress(InputError):
        trained = load_problem(str(tmp_path / "good.csv"), options, seed=0).encoder
        assert np.isfinite(read_examples(path, trained, replace(options, header_row=None)).x).all()
