"""The record of a user's problem: what it holds, and what it spares a search."""

import shutil
import signal
import sys
import time
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from launching import ROOT, assert_equal_tables, tables

import ddenn
from ddenn.cli.main import main

BOX = [(-5, 5)] * 3
SEARCHES = pytest.mark.parametrize(
    "search", [{}, {"method": "cpso"}, {"preset": "paper", "islands": 2}], ids=["default", "cpso", "paper"]
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Counted:
    """A valley that lists its calls, and asks for a pause at one of them."""

    def __init__(self, pause_at=0):
        self.calls, self.pause_at = [], pause_at

    def __call__(self, x):
        self.calls.append(tuple(x))
        if len(self.calls) == self.pause_at:
            signal.raise_signal(signal.SIGUSR1)
        return float(np.abs(x - 1).sum() + np.sin(5 * x).sum())


def recorded(path):
    return ddenn.evaluations(path).drop(columns="seconds")


def test_every_evaluation_is_a_row_in_the_users_terms():
    calls = []

    def simulate(p):
        calls.append(dict(p))
        return {"loss/dB": p["r"] * p["n"], "gain": p["w"] + (p["kind"] == "b"), "status": 7}

    variables = {"r": ddenn.Log(1e-9, 1e3), "w": (1, 2), "n": ddenn.Integer(1, 8), "kind": ddenn.Choice(["a", "b"])}
    result = ddenn.minimize(simulate, variables, objective="-gain", evaluations=200, out="a.h5")
    table = ddenn.evaluations("a.h5")
    distinct = [call for place, call in enumerate(calls) if call not in calls[:place]]
    assert table[list(variables)].to_dict("records") == distinct and table.evaluation.tolist() == list(range(200))
    assert list(map(type, calls[0].values())) == [float, float, int, str]
    assert 0.2 < (table.r[:16] < 1e-3).mean() < 0.8  # half of the decades
    assert (table["loss/dB"] == table.r * table.n).all() and (table.output_status == 7).all()
    assert set(table.status) == {"ok"} and (table.seconds > 0).all()
    assert result.x in calls and result.outputs == simulate(result.x) and result.fun == -table.gain.max() < -2.9
    with h5py.File("a.h5") as file:
        assert file["evaluations/output.gain"][:].tolist() == table.gain.tolist()
        assert file["evaluations/x"][:, 1].tolist() == table.w.tolist()


@SEARCHES
def test_only_the_test_for_noise_repeats_a_point_and_an_exhausted_search_ends(search):
    f = Counted()
    result = ddenn.minimize(f, [(0, 4)] * 2, integer=True, evaluations=1000, **search)
    assert len(f.calls) - 4 <= len(set(f.calls)) <= 25 and result.success and result.x.tolist() == [1, 1]
    if not search:
        assert result.nfev == 25 and "Every point" in result.message


def test_a_noisy_function_is_asked_again():
    calls = []
    ddenn.minimize(lambda x: calls.append(1) or x[0], [(0, 2)], integer=True, evaluations=60, noisy=True)
    assert len(calls) == 60


@pytest.mark.parametrize("limit", [None, 40])
@SEARCHES
def test_a_larger_budget_pays_only_for_the_rest_and_ends_as_one_search_does(search, limit):
    whole, parts, options = Counted(), Counted(), search | {"record_limit": limit}
    ddenn.minimize(whole, BOX, evaluations=300, out="whole.h5", **options)
    for budget in (101, 128, 300):
        result = ddenn.minimize(parts, BOX, evaluations=budget, out="parts.h5", **options)
        assert result.nfev == budget
    assert len(parts.calls) <= len(whole.calls) + 6  # each launch checks two stored points, and its result
    assert_equal_tables(tables("parts.h5"), tables("whole.h5"))
    pd.testing.assert_frame_equal(recorded("parts.h5"), recorded("whole.h5"))
    assert (len(recorded("whole.h5")) < 200) == bool(limit) and recorded("whole.h5").error.min() == result.fun


@pytest.mark.parametrize("limit", [None, 40])
@pytest.mark.parametrize("search", [{}, {"asynchronous": True, "isolate": False}, {"method": "cpso"}, {"islands": 2}])
def test_a_pause_within_a_round_changes_nothing_and_repeats_nothing(search, limit):
    whole, paused, options = Counted(), Counted(pause_at=77), search | {"evaluations": 200, "record_limit": limit}
    ddenn.minimize(whole, BOX, out="whole.h5", **options)
    with pytest.raises(ddenn.Paused):
        ddenn.minimize(paused, BOX, out="paused.h5", **options)
    ddenn.minimize(paused, BOX, out="paused.h5", same_objective=True, **options)
    assert paused.calls == whole.calls
    assert_equal_tables(tables("paused.h5"), tables("whole.h5"))


def test_de_alone_takes_a_larger_budget_with_the_settings_that_it_began_with():
    f, errors = Counted(), []
    for budget in (6000, 7000, 7000):
        errors.append(ddenn.minimize(f, BOX, islands=1, evaluations=budget, out="a.h5"))
    assert [result.nfev for result in errors] == [6000, 7000, 7000] and len(f.calls) == 7006
    fresh, _ = ddenn.run("dde", ddenn.Problem(f, BOX), runs=1, islands=1, evaluations=7000, iterations=1)
    assert (ddenn.load("a.h5").runs.population[0], fresh.population[0]) == (16, 32)


def test_a_finished_default_search_of_version_0_2_goes_on(tmp_path, monkeypatch):
    for name in ("task.py", "dde-function.h5"):
        shutil.copy(ROOT / "tests/samples/release-0.2" / name, tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = ddenn.load("dde-function.h5")
    runs, trace = ddenn.run("dde", "task.py:problem", runs=1, evaluations=12_500, out="dde-function.h5")
    assert runs.evaluations[0] == 12_500 and runs.error[0] <= before.runs.error[0]
    assert runs.data_digest[0] == before.runs.data_digest[0]
    assert trace.error[: len(before.trace)].tolist() == before.trace.error.tolist()
    assert ddenn.evaluations("dde-function.h5").evaluation.min() == 12_000


def test_a_start_file_gives_all_its_evaluations_unless_the_function_has_changed():
    grid, first, second = {"bounds": [(0, 9)] * 2, "integer": True}, Counted(), Counted()
    ddenn.minimize(first, **grid, evaluations=60, out="first.h5")
    result = ddenn.minimize(second, **grid, start="first.h5", out="second.h5")
    assert len(set(first.calls + second.calls)) == 100
    assert len(set(second.calls) - set(first.calls)) + 1 == result.nfev == 41
    assert len(ddenn.evaluations("second.h5")) == 41
    narrower = ddenn.minimize(Counted(), [(3, 9)] * 2, integer=True, start="second.h5")
    assert narrower.nfev == 1 and narrower.fun == min(Counted()(np.add(x, 3.0)) for x in np.ndindex(7, 7))
    with pytest.warns(UserWarning, match="scores otherwise now"):
        other = ddenn.minimize(lambda x: 5 + x.sum(), **grid, start="first.h5")
    assert (other.fun, other.nfev) == (5, 100) and "scores otherwise now" in other.message


def test_a_record_that_cannot_be_replayed_is_still_used(recwarn):
    f = Counted()
    first = ddenn.minimize(f, BOX, evaluations=96, out="a.h5")
    with h5py.File("a.h5", "r+") as file:  # as if another CPU had rounded otherwise
        file["evaluations/x"][40, 0] += 1e-12
    for budget in (150, 200):
        result = ddenn.minimize(f, BOX, evaluations=budget, out="a.h5", same_objective=True)
    assert ["other points than its record holds" in str(warning.message) for warning in recwarn] == [True]
    assert len(set(f.calls)) == result.nfev == len(ddenn.evaluations("a.h5")) == 200 and result.fun <= first.fun


@SEARCHES
def test_a_run_that_a_callback_stopped_goes_on_without_it(search):
    options = search | {"evaluations": 400}
    stopped = [ddenn.minimize(Counted(), BOX, callback=lambda r: r.nit >= 3, out="a.h5", **options) for _ in range(2)]
    assert stopped[0].nfev == stopped[1].nfev < 400
    ddenn.minimize(Counted(), BOX, out="a.h5", **options)
    ddenn.minimize(Counted(), BOX, out="b.h5", **options)
    assert_equal_tables(tables("a.h5"), tables("b.h5"))


SLOW = """
import os, time
import ddenn

def slow(x):
    first = os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == os.environ.get("STUCK")
    time.sleep(600 if first else 0.1)
    with open("ended", "a") as log:
        print(x[0], file=log)
    return x[0] ** 2

problem = ddenn.Problem(slow, [(-1, 1)] * 4)
"""


@pytest.mark.mpi
@pytest.mark.parametrize("runs", [1, 3])
def test_finished_evaluations_reach_the_file_while_rank_0_is_stuck_in_its_own(ddenn, tmp_path, runs):
    from ddenn import evaluations

    (tmp_path / "task.py").write_text(SLOW)
    command, path = f"minimize task.py:problem --evaluations 16 --runs {runs} --out a.h5", tmp_path / "a.h5"
    job = ddenn.start(command, 3, env={"STUCK": "0"})
    others = 15 if runs == 1 else 32
    assert job.until(lambda: path.exists() and len(evaluations(path)) == others, 0.2)
    assert job.until(lambda: "under way" in ddenn("status a.h5").out)
    job.kill()
    ddenn(f"{command} --same-objective", env={"STUCK": "none"}).succeeded()
    ended = (tmp_path / "ended").read_text().split()
    assert len(evaluations(path)) == 16 * runs and len(ended) <= 18 * runs  # each result is checked


def test_the_later_runs_of_a_large_study_keep_only_their_best_points():
    problem, options = ddenn.Problem(Counted(), BOX), {"runs": 13, "record_limit": 32}
    runs, _ = ddenn.run("auto", problem, evaluations=32, out="a.h5", **options)
    with pytest.warns(UserWarning, match="lacks 62 evaluations"):
        table = ddenn.evaluations("a.h5")
    assert table.groupby("run").size().tolist() == [32] * 11 + [1, 1]
    assert table.groupby("run").error.min().tolist() == runs.error.tolist()
    longer, _ = ddenn.run("auto", problem, evaluations=64, out="a.h5", **options)
    assert longer.error.tolist() == ddenn.run("auto", problem, evaluations=64, **options).runs.error.tolist()


def test_past_the_limit_a_slow_evaluation_is_kept_and_quick_ones_are_said_to_be_missing(monkeypatch):
    monkeypatch.setattr("ddenn.functions.record.MAX_ROWS", 32)

    def slow(x):
        time.sleep(0.001)
        return x @ x

    ddenn.minimize(slow, BOX, evaluations=100, out="slow.h5")
    with warnings.catch_warnings(action="error"):
        assert ddenn.evaluations("slow.h5").evaluation.tolist() == list(range(100))

    ddenn.minimize(lambda x: (x * x).sum(axis=1), BOX, vectorized=True, evaluations=3000, out="quick.h5")
    with pytest.warns(UserWarning, match=r"lacks [\d,]+ evaluations, since they were quicker to make than to store"):
        table = ddenn.evaluations("quick.h5")
    assert len(table) + table.attrs["missing"] == 3000


def test_a_study_of_slow_runs_pays_for_nothing_again_when_its_budget_grows(monkeypatch):
    monkeypatch.setattr("ddenn.functions.record.MAX_ROWS", 2)
    points = []

    def slow(x):
        time.sleep(0.001)
        points.append(tuple(x))
        return x @ x

    for budget in (16, 32):
        ddenn.run("auto", ddenn.Problem(slow, BOX), runs=5, evaluations=budget, out="a.h5")
    assert len(ddenn.evaluations("a.h5")) == 5 * 32
    assert len(points) <= 5 * (32 + 4) + 2  # with the checks of each run, and of the file


@pytest.mark.parametrize("flags", [[], ["--method", "cpso"], ["--islands", "1"], ["--preset", "paper"]])
def test_without_out_a_larger_budget_goes_on_in_the_same_file(flags, monkeypatch):
    Path("task.py").write_text(
        "import ddenn\n"
        "def f(x):\n"
        "    with open('calls', 'a') as log: log.write('.')\n"
        "    return x @ x\n"
        "problem = ddenn.Problem(f, [(-1, 2)] * 30)\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    for budget in ("400", "500", "500"):
        assert main(["minimize", "task.py:problem", "--evaluations", budget, "--quiet", *flags]) == 0

    (path,) = Path("results").iterdir()
    assert ddenn.load(path).runs.evaluations[0] == 500 and len(Path("calls").read_text()) <= 510


def test_a_warning_is_pythons_own_and_is_in_the_message():
    ddenn.minimize(Counted(), BOX, evaluations=16, out="first.h5")
    with pytest.warns(UserWarning, match="scores otherwise now") as caught:
        result = ddenn.minimize(sum, BOX, evaluations=16, start="first.h5")
    assert [warning.filename for warning in caught] == [__file__]
    assert "Warning: the start file's best point scores otherwise now" in result.message


@pytest.mark.parametrize("gaps", [[17], [3, 4]])
@pytest.mark.parametrize("search", [{}, {"islands": 1}, {"parallel": 1}])
def test_a_gap_in_the_measurements_stops_a_fit_after_its_first_round(gaps, search):
    times, calls = np.linspace(0, 1, 40), []
    measured = 2 * times + 1

    def residuals(x):
        calls.append(x)
        return x[0] * times + x[1] - measured

    measured[gaps] = np.nan
    options = {"bounds": [(0, 5)] * 2, "residuals": True, "out": "a.h5", "evaluations": 5000} | search
    with pytest.raises(ddenn.InputError, match=r"residual 17 is not finite|residuals 3, 4 are not finite"):
        ddenn.minimize(residuals, **options)
    assert len(calls) <= 16

    measured[gaps] = 2 * times[gaps] + 1
    assert ddenn.minimize(residuals, **options | {"callback": lambda so_far: so_far.fun < 1e-3}).fun < 1e-3


def test_a_model_that_breaks_down_in_most_of_the_box_is_not_taken_for_a_gap():
    times = np.linspace(0, 9, 40)
    with np.errstate(invalid="ignore"):
        result = ddenn.minimize(
            lambda x: np.sqrt(x[0] - times) - np.sqrt(9.5 - times), [(1, 9.6)], residuals=True, evaluations=300
        )
    assert result.x[0] == pytest.approx(9.5)


def bowl(p):
    return sum((value - 1) ** 2 for name, value in p.items() if name != "kind") + (p.get("kind") == "a")


@pytest.mark.filterwarnings("ignore:the start file")
@pytest.mark.parametrize(
    ("changes", "first_point"),
    [
        ({"c": (2, 5)}, {"a": 1, "b": 1, "c": 2, "kind": "b"}),
        ({"c": (3, 3)}, {"a": 1, "b": 1, "c": 3, "kind": "b"}),
        ({"c": ddenn.Integer(4, 9)}, {"a": 1, "b": 1, "c": 4, "kind": "b"}),
        ({"c": None}, {"a": 1, "b": 1, "kind": "b"}),
        ({"d": ddenn.Log(1, 100)}, {"a": 1, "b": 1, "c": 1, "kind": "b", "d": 10}),
        ({"kind": ddenn.Choice(["c", "a", "d", "b"])}, {"a": 1, "b": 1, "c": 1, "kind": "b"}),
    ],
)
def test_a_start_files_best_point_is_moved_to_the_new_variables(changes, first_point):
    variables = {"a": (-5, 5), "b": (-5, 5), "c": (-5, 5), "kind": ddenn.Choice(["a", "b"])}
    ddenn.minimize(bowl, variables, evaluations=600, out="first.h5")

    changed = {name: kind for name, kind in (variables | changes).items() if kind is not None}
    ddenn.minimize(bowl, changed, start="first.h5", evaluations=40, out="second.h5")
    assert ddenn.evaluations("second.h5").iloc[0][list(changed)].to_dict() == pytest.approx(first_point, abs=1e-3)


def test_a_start_point_outside_its_bounds_names_the_variable():
    with pytest.raises(ddenn.InputError, match=r"'?c'? of the start point is 9"):
        ddenn.minimize(bowl, dict.fromkeys("abc", (0, 5)), x0={"a": 1, "b": 1, "c": 9})
