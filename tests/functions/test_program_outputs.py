"""What is read from a program's output: the last statement of a name, whole, or else a failure."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ddenn
from ddenn.functions.causes import without_secrets
from ddenn.functions.program import ProgramError, patterns, printed


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def statements(text, needed=()):
    Path("out").write_text(text)
    return printed.read_statements(Path("out"), needed)


def pattern(regex, text):
    Path("out").write_text(text)
    return patterns.read_pattern(Path("out"), "cost", re.compile(regex, re.MULTILINE))


@pytest.mark.parametrize(
    ("last", "value"),
    [
        ("cost = 0.4312+105", 0.4312e105),
        ("cost = -0.4312-105", -0.4312e-105),
        ("cost=1.5D+02 at= 3", 150),
        ("  cost\t= 1.5Q-02;", 0.015),
        ("cost = 12.5 dB", 12.5),
        ("cost = 12.5 m^2/s (converged)", 12.5),
        ("cost = 12.5 +/- 0.1", 12.5),
        ("cost = 12.5 after 10 steps", 12.5),
        ("cost = 12.5 e1 = 3", 12.5),
        ("cost = 12.5.", 12.5),
        ("cost = -Infinity", -np.inf),
        (f"cost = {1e300:f}", 1e300),
        ("step 9: cost = 7", 7),
        ("step 9 cost = 7", 7),
        ("t = 2 s cost = 7", 7),
        ("iter *** cost = 7", 7),
        ("time = NaN cost = 7", 7),
        ("time = 3 seconds cost = 7", 7),
        ("cost = 7\nL-inf cost = 1", 7),
        ("t=******cost= 7", 7),
        ("t=100.00cost= 7", 7),
        ("t=1.0E+02cost= 7", 7),
        (".....cost = 7", 7),
        ("cost = 1\rcost = 7\r", 7),
        ("cost = 1 cost = 7", 7),
        ("\x1b[1;32mcost = 7\x1b[0m", 7),
        ("cost = 7 best cost = 1", 7),
        ("cost = 7\ntotal cost = 1\nn = 3, best cost = 1\n# cost = 1\ncost == 1\ncost <= 1\nxcost = 1", 7),
    ],
)
def test_the_last_statement_decides(last, value):
    assert statements(f"cost = 0.0\n{last}\n", ["cost"])["cost"] == value


@pytest.mark.parametrize(
    "value",
    [
        *("********", "-nan(ind)", "1.#INF", "1,5", "1,234.5", "10u", "10 k", "", "N/A", "0x1p-3", "1.2.3", "1.5e"),
        *("1 234.5", "1\u202f234.5", "1.5 E-03", "1.5E -03", "1.5 -03", "3.2 x 10^-4", "3.2 \u00d7 10\u207b\u2074"),
        *("3.2 * 10**4", "3 / 4", "1.5 + 2i", "1, 5", "1.5  ****", "12-105", "1.5(2)", "\u22121.5", "1_000", "1:30"),
    ],
)
def test_a_last_value_that_cannot_be_read_whole_is_a_failure_that_quotes_it(value):
    text = f"cost = 0.0\nother = 1\ncost = {value}\n"
    with pytest.raises(ProgramError) as failure:
        statements(text, ["cost"])
    assert f"cost = {value}" in failure.value.cause
    assert statements(text, ["other"]) == {"other": 1}


@pytest.mark.parametrize("word", ["initial", "best", "min", "previous", "NaN", "inf"])
def test_a_word_that_may_be_a_unit_or_a_part_of_the_name_is_no_guess(word):
    assert statements(f"n = 5 {word} cost = 7\n", ["cost"])["cost"] == 7
    assert statements(f"n = 5 {word} cost = 7\ncost = 3\n", ["cost"])["cost"] == 3
    with pytest.raises(ProgramError, match=f"`{word} cost`; declare the output with a pattern"):
        statements(f"cost = 3\nn = 5 {word} cost = 7\n", ["cost"])


@pytest.mark.parametrize(
    ("regex", "good", "diverged"),
    [
        (r"Total\s+[\d.]+\s+([\d.]+)", "Total 1.0 2.0", "Total NaN NaN"),
        (r"(?i)^\s*total +\S+ +[\d.]+ +([\d.]+)", " Total 1e3 1.0 2.0", " Total 1e9 ***** *****"),
        (r"Total \d{1,3} -?\d+\.\d+ (\S+)", "Total 9 1.0 2.0", "Total *** -Infinity ****"),
        (r"CD = ([-0-9.]+) CL = [-0-9.]+", "CD = 2.0 CL = 1", "CD = **** CL = ****"),
    ],
)
def test_a_pattern_does_not_fall_back_on_an_earlier_row_when_its_other_numbers_diverge(regex, good, diverged):
    assert pattern(regex, f"{diverged}\n{good}\nTotals: NaN\nTotal time is NaN\n") == 2
    with pytest.raises(ProgramError, match="cannot be read as a number"):
        pattern(regex, f"{good}\n{diverged}\n")


@pytest.mark.parametrize(
    ("regex", "text"),
    [
        (r"chi\s*=\s*(\S+)", "chi = 2\nchi**2 = 4"),
        (r"error\s*=\s*(\S+)", "error = 2\nerror (inf norm): 1"),
        (r"Node\s+7\s+(\S+)", "Node 7 2\nNode 8 NaN"),
        (r"FINAL\s+ENERGY\s+(\S+)", "FINAL ENERGY 2\n*** END OF FINAL ***"),
        (r"Flow\s+error.*?(\S+)$", "Flow error (%) 2"),
        (r"(?<=\d\d) mass (\S+)", "10 mass 2"),
    ],
)
def test_other_lines_do_not_make_a_pattern_fail(regex, text):
    assert pattern(regex, text) == 2


def test_every_statement_of_a_line_counts():
    text = "   a =  2.000      CL =  0.4567\n  Cm = -0.05   CD =  0.005   =>   CDf = 4e-3\nx=1,y=2; v(a,b) = 3 V  L/D=4"
    wanted = {"a": 2, "CL": 0.4567, "Cm": -0.05, "CD": 0.005, "CDf": 0.004, "x": 1, "y": 2, "v(a,b)": 3, "L/D": 4}
    assert statements(text) == wanted


def test_a_run_that_diverges_does_not_win():
    Path("sim.sh").write_text('echo cost = 0.0; test ${n} = 0 && echo "cost = ********" || echo cost = ${n}')
    program = ddenn.Program(["sh", "sim.sh"], ["sim.sh"])
    result = ddenn.minimize(program, {"n": ddenn.Integer(0, 2)}, objective="cost", on_error="skip", out="a.h5")
    assert (result.x, result.fun, result.failures) == ({"n": 1}, 1, 1)
    assert "cost = ********" in max(ddenn.evaluations("a.h5").cause)


@pytest.mark.parametrize("shift", range(0, 30, 3))
def test_a_statement_is_read_whole_across_the_end_of_a_block(shift):
    for edge in (2**20, 2**20 - 2**16):
        text = "." * (edge - shift) + "\ncost = 123.456\ntotal cost = 9\n" + "." * 2**17
        assert statements(text) == {"cost": 123.456}
        assert pattern(r"^cost = (\S+)", text) == 123.456


def test_a_line_with_no_end_takes_little_memory():
    Path("out").write_text("." * 2**25 + "cost = 3" + " " * 2**12 + "." * 2**20)
    tracemalloc.start()
    try:
        assert printed.read_statements(Path("out"), ["cost"]) == {"cost": 3}
        assert printed.last_line(Path("out")) == "." * 200
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_pattern_gives_its_last_match():
    assert pattern(r"CD =\s*(\S+)", "CD = 1\nCD = 2.5D-1, CL = 3\n") == 0.25
    assert pattern(r"^Total\n-+\n\s*\S+\s+(\S+)", "Total\n---\n 1 2 3\n") == 2
    assert pattern(r"CD =\s*(\S+)", "CL = 1\n") is None
    assert pattern(r"T = (\S+) K at the outlet", "T = 350 K at the outlet\nT = 300 K at the inlet\n") == 350
    assert pattern(r"(?i)energy \(kj\)\s+(?P<n>(?:\d|[.(])+)", "Energy (kJ)  1.5-2.5\nEnergy (kJ) is kept\n") == 1.5
    assert pattern(r"^\s*\d+\s+([\d.]+)", "1 0.5\n2 0.25\n12\n*****\n") == 0.25
    assert pattern(r"C = (\d+)u", "C = 10u\n") == 10


@pytest.mark.parametrize("label", ["CD =", "drag"])
@pytest.mark.parametrize(
    "value", ["****", " NaN", " -1.5", " 1.5E-03", " 1.5 x 10^3", " 0.43+105", " 1,5", " 1 234.5", " 10u", " 1.#INF"]
)
def test_a_pattern_takes_neither_an_earlier_value_nor_a_part_of_the_last(label, value):
    with pytest.raises(ProgramError, match=f"cannot be read as a number.*{re.escape(value.strip())}"):
        pattern(rf"{label}\s+([\d.]+)", f"{label} 0.0\n{label}{value}\n")


def test_a_pattern_fails_where_its_label_has_no_value():
    with pytest.raises(ProgramError, match="cannot be read as a number"):
        pattern(r"CD = ([\d.]+)", "CD = 0.0\nCD =\n")


def test_a_table_gives_a_vector_in_any_of_its_forms():
    def column(text, **keys):
        Path("table").write_text(text)
        return ddenn.Program(["cat", "table"], files=["table"], outputs={"q": keys})({})["q"].tolist()

    assert column("Results\n\nt;Q\n0;1,5\n1;2,25\n", column="q") == [1.5, 2.25]
    assert column("# t q\n 0  1.5D+00\n 1  0.1+101\n 2  inf\n", column="q") == [1.5, 1e100, np.inf]
    assert column(" 0  1.5\n 1  2.5\n", column=2) == [1.5, 2.5]
    assert column("q\n3.091\n", column="q") == column("t;q\n0;3.091\n", column="q") == [3.091]
    assert column(" Re = 1e6\n\n t  q  h\n s 1/s m\n --- --- ---\n 0  1.5  7\n 1  2.5  8\n", column="q") == [1.5, 2.5]

    for text, cause in [
        ("t,q\n0,1\n1,***\n", r"stdout.txt, line 3: '\*\*\*' in column 'q' is not a number"),
        ("t,q\n***,***\n1,2\n", "line 2: .* is not a number"),
        ("t,q\n0,1\n1,2\naborted\n", "line 4 has nothing in column 'q'"),
        ("t q h\n0 1 7\n1   8\n2 3 9\n", "line 3 has nothing in column 'h'; spaces separate"),
    ]:
        with pytest.raises(ProgramError, match=cause):
            column(text, column="q")


def test_an_output_file_that_only_came_with_the_inputs_is_not_read():
    Path("case").mkdir()
    Path("case/log").write_text("CD = 0.0\n")
    outputs = {"drag": {"file": "case/log", "pattern": r"CD = (\S+)"}}
    program = ddenn.Program(["sh", "-c", "test ${n} = 0 || echo CD = 1.0 > case/log"], files=["case"], outputs=outputs)
    assert program({"n": 1}) == {"drag": 1}
    with pytest.raises(ProgramError, match="did not write case/log"):
        program({"n": 0})


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("the mesh is tangled at x0 = -1.5e-03", None),
        ("index 5 is out of bounds for axis 0 with size 3", None),
        ("'NoneType' object has no attribute 'shape'", None),
        ("[Errno 2] No such file or directory: '/home/ada/in.dat'", "[Errno 2] No such file or directory: '...'"),
        ("403 for url: https://solver.example/run?k=abc123XYZ9", "403 for url: ...=..."),
        ("Command '['sim', '--token', 'swordfish']' failed", "Command '['sim', '... ..."),
        ("refused ghp_16C7e42F292c6912E7710c838347Ae178B4a", "refused ..."),
        ("wrong password: swordfish", "wrong password ..."),
        ("cannot log in with opensesame", "cannot log in with ..."),
    ],
)
def test_only_the_plain_words_of_a_message_are_stored(message, kept, monkeypatch):
    monkeypatch.setenv("SOLVER_KEY", "opensesame")
    assert without_secrets(message) == (kept or message)
