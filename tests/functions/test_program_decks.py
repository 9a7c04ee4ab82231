"""Decks with formats and other placeholders, standard input, exit codes, and fits to measurements."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

import ddenn
from ddenn import evaluations
from ddenn.functions.program import ProgramError


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filled(deck, point, **keywords):
    Path("deck").write_text(deck)
    program = ddenn.Program(["true"], ["deck"], read=lambda folder: (folder / "deck").read_text(), **keywords)
    return program(point)


def test_a_format_gives_a_field_of_fixed_width():
    point = {"x": 1 / 3, "n": 7, "word": "ab", "a:b": 2}
    deck = "${x:10.4f}${x:.2E}|${n:03d}${n:5.1f}|${word:>4}|${a:b}"
    assert filled(deck, point) == "    0.33333.33E-01|007  7.0|  ab|2"


@pytest.mark.parametrize(
    ("placeholder", "deck", "wanted"),
    [
        ("@{name}", "run ${steps} @{x:.1f} @@{x} a@b", "run ${steps} 0.5 @{x} a@b"),
        ("{{name}}", "${x} {{x}} {x}", "${x} 0.5 {x}"),
        ("<name>", "<x:5.2f> ${x}", " 0.50 ${x}"),
    ],
)
def test_another_placeholder_leaves_the_decks_own_alone(placeholder, deck, wanted):
    assert filled(deck, {"x": 0.5}, placeholder=placeholder) == wanted


@pytest.mark.parametrize("start", [{}, {"x0": {"x": 0.123456, "y": 123.456}}, {"method": "cpso"}])
def test_the_record_holds_the_value_that_the_program_got(start):
    program = ddenn.Program(["echo", "got_x = ${x:6.2f} got_y = ${y:.1e}"])
    bounds = {"x": (0.004, 0.996), "y": ddenn.Log(1.23, 987)}
    result = ddenn.minimize(program, bounds, objective="got_x", evaluations=30, out="a.h5", **start)

    table = evaluations("a.h5")
    assert table.x.tolist() == table.got_x.tolist() and table.y.tolist() == table.got_y.tolist()
    assert table.x.between(0.01, 0.99).all() and table.y.between(1.3, 980).all()
    assert result.x["x"] == result.fun


@pytest.mark.parametrize(
    ("field", "variable", "cause"),
    [
        ("${x:6.3f}", (0, 100), "overflows its field"),
        ("${x:6.3f}", (-10, 1), "overflows its field"),
        ("${x:8}", (0, 1), "overflows its field"),
        ("${x:3}", ddenn.Choice(["thin", "fat"]), "overflows its field"),
        ("${x:.1f}", ddenn.Choice([0.25, 1]), "would change the option 0.25"),
        ("${x:.2f}", (1e-6, 1e-4), "too coarse"),
        ("${x:5d}", (0, 1), "cannot write a value such as 0.0"),
        ("${x:F10.4}", (0, 1), "needs a format such as 10.4f"),
    ],
)
def test_a_field_that_cannot_hold_a_variable_is_refused_at_the_start(field, variable, cause):
    with pytest.raises(ddenn.InputError, match=cause):
        ddenn.Problem(ddenn.Program(["echo", field]), {"x": variable}, objective="cost")


def test_a_value_that_overflows_its_field_never_reaches_the_program():
    with pytest.raises(ProgramError, match=r"overflows its field \$\{x:5g\}: 0.123457 has 8 characters"):
        filled("${x:5g}", {"x": 0.1234567})


RIVER = r"""
command = ["sh", "-c", 'awk -f river.awk > out.csv; echo "CD = @{width:.3f}" > log; exit 1']
stdin = "deck.in"
templates = ["deck.in"]
files = ["river.awk"]
placeholder = "@{name}"
exit_codes = [0, 1]
evaluations = 200

[variables]
width = [0, 5]
base = [-5, 5]

[outputs]
drag = { file = "log", pattern = 'CD =\s*(\S+)' }
flow = { file = "out.csv", column = "q" }

[fit]
flow = { file = "measured.csv", column = "q", sigma = 0.1 }
"""


@pytest.fixture
def river():
    """The flow is width * day + base, on the days 1 to 5. Its measurements are those of 2 and -1, with a gap."""
    Path("deck.in").write_text("@{width:10.3f}@{base:10.3f} ${kept}\n")
    Path("river.awk").write_text('{ print "day,q"; for (day = 1; day <= 5; day++) print day "," $1 * day + $2 }')
    Path("measured.csv").write_text("Gauge 7\n\nday;Q\n1;1,0\n2;3,0\n3;\n4;7,0\n5;9,0\n")
    Path("river.toml").write_text(RIVER)


def test_a_problem_file_alone_states_a_fit(river):
    runs, _ = ddenn.run("auto", "river.toml", out="a.h5")
    assert runs.x[0] == pytest.approx([2, -1], abs=0.002)

    row = evaluations("a.h5").iloc[0]
    flow = row.width * np.array([1, 2, 4, 5]) + row.base
    assert row.drag == row.width and row.error == pytest.approx(sum(((flow - [1, 3, 7, 9]) / 0.1) ** 2))


def test_a_constraint_on_a_vector_holds_for_each_element(river):
    without_fit = RIVER.partition("[fit]")[0]
    Path("river.toml").write_text(f'objective = "-drag"\n{without_fit}[constraints]\nflow = {{ min = 0, max = 8 }}')
    runs, _ = ddenn.run("auto", "river.toml")
    assert runs.x[0] == pytest.approx([2, -2], abs=0.01)


def test_edited_measurements_are_a_changed_objective(river):
    ddenn.run("auto", "river.toml", evaluations=5, out="a.h5")
    Path("measured.csv").write_text(Path("measured.csv").read_text().replace("9,0", "9,5"))
    with pytest.raises(ddenn.InputError, match=r"changed|differ"):
        ddenn.run("auto", "river.toml", evaluations=6, out="a.h5")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("exit_codes = [0, 1]", "exit_codes = 1", "exit_codes must be a list"),
        ('stdin = "deck.in"', 'stdin = "other"', "must then be among the templates or the files"),
        ('"@{name}"', '"@"', "placeholder must be the word name between two marks"),
        ('file = "log"', 'file = "../log"', "within the evaluation's folder"),
        (r"(\S+)", r"\S+", "needs one group"),
        (r"(\S+)", r"(\S+", "no regular expression"),
        ('"out.csv", column', '"out.csv", colum', "unknown key 'colum'; did you mean 'column'"),
        ('"q", sigma', '"flow", sigma', "has no column 'flow'"),
        ("sigma = 0.1", "sigma = 0", "sigma must be a number above zero"),
        ("sigma = 0.1", 'along = "day"', "both its entry in outputs and its entry in fit need `along`"),
        ("[fit]\nflow", "[fit]\nflows", "did you mean 'flow'"),
        ("evaluations = 200", 'objective = "drag"', "both say what to minimise"),
    ],
)
def test_a_bad_key_gets_one_message_before_anything_runs(river, old, new, cause):
    Path("river.toml").write_text(RIVER.replace(old, new))
    with pytest.raises(ddenn.InputError, match=f"^river.toml: .*{cause}"):
        ddenn.run("auto", "river.toml", out="a.h5")


def residuals(output, measured, along=None, **more):
    Path("output").write_text(output)
    Path("measured").write_text(measured)
    column = {"column": "q"} | ({"along": along} if along else {})
    fit = {"q": {"file": "measured", **column, **more}}
    return ddenn.Program(["cat", "output"], files=["output"], outputs={"q": column}, fit=fit)({})["residuals"].tolist()


def test_an_output_is_interpolated_at_the_measurements():
    measured = "t,q,error\n3,5,0.5\n1,NaN,\n0.5,2,2\n"
    assert residuals("t,q\n0,0\n4,8\n", measured, along="t", sigma="error") == [2, -0.5]
    assert residuals("t,q\n4,8\n0,0\n", measured, along="t") == [1, -1]


@pytest.mark.parametrize(
    ("output", "along", "cause"),
    [
        ("t,q\n0,0\n2,4\n", "t", "does not cover the measurements"),
        ("t,q\n0,0\n4,8\n1,2\n4,8\n", "t", "is not in order"),
        ("t q\n0.0 1 70\n0.5 2 80\n", None, "one cell more than its header"),
        ("t,q\n1,2\n", None, "has 1 values, but its measurements have 2 rows"),
    ],
)
def test_an_output_that_does_not_match_its_measurements_is_a_failure(output, along, cause):
    with pytest.raises(ProgramError, match=cause):
        residuals(output, "t,q\n1,2\n3,6\n", along)


def test_an_output_may_count_its_rows_in_a_column_with_no_name():
    assert residuals("t q\n0 1 3\n1 3 6\n", "t,q\n1,2\n3,6\n") == [1, 0]
    assert residuals('"t","q"\n"1",1,3\n"4",3,6\n', "t,q\n1,2\n3,6\n") == [1, 0]


def test_a_constraint_on_a_fitted_output_holds_between_the_measurements_too():
    Path("measured").write_text("t,q\n0,0\n2,3\n")
    column = {"column": "q", "along": "t"}
    command = ["awk", 'BEGIN { print "t q"; print 0, 0; print 1, 2 * ${a}; print 2, ${a} }']
    program = ddenn.Program(command, outputs={"q": column}, fit={"q": {"file": "measured", **column}})

    result = ddenn.minimize(program, {"a": (0, 9)}, constraints={"q": (None, 5)}, evaluations=60, out="a.h5")
    assert result.x["a"] == pytest.approx(2.5, abs=1e-3)


@pytest.mark.parametrize(("fields", "rate"), [("${a} ${k:.2f} ${c}", 0.72), ("${a:.2e} ${k:.1f} ${c:.3f}", 0.7)])
def test_a_fit_ends_at_the_best_point_that_its_formats_can_write_with_errors_that_cover_the_rounding(fields, rate):
    times = np.arange(0, 10, 0.25)
    measured = 3 * np.exp(-0.72 * times) + 0.5 + np.random.default_rng(1).normal(0, 0.02, len(times))

    def misfit(a, k, c):
        return a * np.exp(-k * times) + c - measured

    def read(folder):
        return misfit(*map(float, (folder / "stdout.txt").read_text().split()))

    bounds = {"a": (0, 10), "k": ddenn.Log(0.01, 10), "c": (-1, 1)}
    result = ddenn.minimize(ddenn.Program(["echo", fields], read=read), bounds, residuals=True, evaluations=250)
    assert result.x["k"] == rate
    assert result.fun == pytest.approx(2 * least_squares(lambda p: misfit(p[0], rate, p[1]), [3, 0]).cost, rel=0.01)

    exact = least_squares(lambda p: misfit(*p), [3, 1, 0])
    stderr = np.sqrt(np.linalg.inv(exact.jac.T @ exact.jac).diagonal() * 2 * exact.cost / (len(times) - 3))
    with_rounding = np.hypot(stderr, exact.x - list(result.x.values()))
    assert list(result.stderr.values()) == pytest.approx(with_rounding, rel=0.2)


def test_a_template_that_the_program_has_not_written_over_is_no_output():
    Path("deck").write_text("x ${x} cost 0")
    outputs = {"cost": {"file": "deck", "pattern": r"cost (\S+)"}}
    with pytest.raises(ProgramError, match="did not write deck"):
        ddenn.Program(["true"], ["deck"], outputs=outputs)({"x": 1})
    assert ddenn.Program(["sed", "-i", "s/0/7/", "deck"], ["deck"], outputs=outputs)({"x": 1})["cost"] == 7


def test_an_edit_of_the_users_own_program_is_a_changed_objective():
    def search(**settings):
        return ddenn.minimize(ddenn.Program(["./solve", "${x}"]), {"x": (0, 1)}, objective="cost", **settings)

    script = Path("solve")
    script.write_text("#!/bin/sh\necho cost = $1\n")
    script.chmod(0o755)
    search(evaluations=10, out="a.h5")

    script.write_text(script.read_text() + "if [ $1 = 0.25 ]; then echo cost = -5; fi\n")
    with pytest.raises(ddenn.InputError, match="the program that it runs"):
        search(evaluations=20, out="a.h5")
    search(evaluations=20, out="a.h5", same_objective=True)
    assert search(evaluations=30, out="a.h5").nfev == 30


def test_a_printed_number_is_fitted_to_one_value():
    program = ddenn.Program(["echo", "a = 3 b = 5"], fit={"b": {"value": 4, "sigma": 0.5}, "a": {"value": 4}})
    assert program({})["residuals"].tolist() == [2, -1]
