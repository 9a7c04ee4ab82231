"""Awkward objectives, which must give the right answer or a message, and never a wrong answer in silence."""

import os
import signal
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

import ddenn
from ddenn import evaluations

BOX = [(-5, 5)] * 3


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def awkward_variable(rng):
    centre, size = rng.choice([0, 0.1, -0.7, 1e9, -1e30]), 10.0 ** rng.integers(-30, 30)
    kinds = [
        (centre, centre),
        (centre, np.nextafter(centre, np.inf)),
        (centre - size, centre + size),
        (-1e100, 1e100),
        (-5, 5),
        ddenn.Log(size, size * rng.choice([1, 1 + 1e-14, 1e12])),
        ddenn.Integer(-1, rng.choice([-1, 1, 2**40])),
        ddenn.Choice(list(range(rng.integers(1, 5)))),
    ]
    return kinds[rng.integers(len(kinds))]


@pytest.mark.parametrize("seed", range(18))
def test_every_point_is_finite_and_within_bounds_and_fun_is_f_of_x(seed):
    """Rounded values let a population collapse early, and leave most of the budget for what comes after."""
    rng = np.random.default_rng(seed)
    variables = {f"v{place}": awkward_variable(rng) for place in range([1, 3, 8, 8, 20, 60][seed // 3])}
    low, high = np.transpose(ddenn.Problem(print, variables).bounds)
    target, digits = rng.random(len(low)), rng.choice([3, 300])

    def f(p):
        x = np.column_stack(list(p.values())).astype(float)
        assert ((x >= low) & (x <= high)).all()
        return (((x - low) / np.where(high > low, high - low, 1) - target) ** 2).sum(axis=1).round(digits)

    search = [{}, {"islands": 1}, {"method": "cpso"}][seed % 3]
    result = ddenn.minimize(f, variables, vectorized=True, evaluations=12_000 if search else 3000, seed=seed, **search)
    assert result.success and result.fun == f({name: [value] for name, value in result.x.items()})[0]


@pytest.mark.parametrize("fixed", [2, 3])
@pytest.mark.parametrize("search", [{}, {"islands": 1}])
def test_fixed_variables_stay_as_they_are(fixed, search):
    constants = [0.1, 0.7, 0.3][:fixed]

    def f(x):
        assert np.isfinite(x).all() and (x[:, 6:] == constants).all()
        return ((x[:, :6] - 1) ** 2).sum(axis=1)

    bounds = [(-5, 5)] * 6 + [(value, value) for value in constants]
    assert ddenn.minimize(f, bounds, vectorized=True, evaluations=10_000, **search).fun < 1e-12


class Base:
    def shape(self, x):
        return x


class Model(Base):
    weight, table = 1.0, pd.DataFrame({"a": [1.0], "b": [2.0]})

    @property
    def offset(self):
        return 0.0

    @staticmethod
    def scale():
        return 1.0

    def __call__(self, x):
        miss = np.abs(self.shape(x) - self.table.a[0] - self.offset - float(Path("data").read_text()))
        return self.weight * self.scale() * miss.sum()


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(Model, "weight", 2.0),  # which leaves the value at the optimum as it was
        lambda patch: patch.setattr(Base, "shape", lambda self, x: -x),
        lambda patch: patch.setattr(Model, "offset", property(lambda self: 1.0)),
        lambda patch: patch.setattr(Model, "scale", staticmethod(lambda: 1.000001)),
        lambda patch: patch.setattr(Model, "table", Model.table.set_axis(["b", "a"], axis=1)),
        lambda patch: Path("data").write_text("1"),
    ],
)
def test_any_change_of_the_objectives_values_is_refused(change, monkeypatch):
    Path("data").write_text("0")
    options = {"bounds": [(-3, 3)], "integer": True, "out": "a.h5"}
    assert ddenn.minimize(Model(), **options).fun == ddenn.minimize(Model(), **options).fun == 0
    stored = Path("a.h5").read_bytes()
    change(monkeypatch)
    with pytest.raises(ddenn.InputError, match="the objective has changed"):
        ddenn.minimize(Model(), **options)
    assert Path("a.h5").read_bytes() == stored


@pytest.mark.parametrize("size", [2, 5, 16, 17])
@pytest.mark.parametrize("search", [{}, {"islands": 1}, {"method": "cpso"}, {"x0": 0}])
def test_a_function_in_scipys_transposed_layout_is_told_so(size, search):
    search = {"x0": np.linspace(0, 1, size * size).reshape(size, size)} if "x0" in search else search
    with pytest.raises(ddenn.InputError, match="transpose of SciPy's layout"):
        ddenn.minimize(rosen, [(-2, 2)] * size, vectorized=True, evaluations=200, **search)


@pytest.mark.parametrize(
    ("f", "keywords"),
    [
        (lambda x: np.ma.masked if x[0] < 0 else 1 + x[0], {}),
        (lambda x: np.ma.masked_where(x[:, 0] < 0, 1 + x[:, 0]), {"vectorized": True}),
        (lambda x: {"a": np.ma.masked if x[0] < 0 else 1 + x[0]}, {"objective": "a"}),
        (lambda x: np.ma.masked_where([x[0] < 0] * 2, [1 + x[0], 0]), {"residuals": True}),
    ],
)
def test_a_masked_value_is_no_number(f, keywords):
    result = ddenn.minimize(f, [(-5, 5)], evaluations=100, **keywords)
    assert result.x[0] >= 0 and result.fun >= 1 and result.failures


class TwoArgumentsError(Exception):
    def __init__(self, part, code):
        super().__init__(f"{part} gave {code}")
        self.code = code


class OneArgumentError(OSError):
    def __init__(self, part):
        super().__init__(f"no {part}")


@pytest.mark.parametrize(
    "error", [TwoArgumentsError("pump", 3), OneArgumentError("pump"), FileNotFoundError(2, "no", "f")]
)
def test_the_users_very_exception_is_raised_or_from_another_process_its_copy(error):
    def f(x):
        raise error

    with pytest.raises(type(error)) as caught:
        ddenn.minimize(f, BOX)
    assert caught.value is error
    with pytest.raises(type(error)) as caught:
        ddenn.minimize(f, BOX, isolate=True)
    assert str(caught.value) == str(error) and getattr(caught.value, "code", 3) == 3


def test_an_exit_in_the_objective_is_a_failure():
    with pytest.raises(ddenn.ObjectiveError, match=r"called sys.exit\(0\)"):
        ddenn.minimize(lambda x: __import__("sys").exit(0), BOX)


@pytest.mark.parametrize("budget", [20, 5000])
def test_a_search_with_no_finite_value_stops_early_and_its_file_can_go_on(budget):
    values = [np.nan]
    nothing = ddenn.minimize(lambda x: values[0] + x[0], BOX, evaluations=budget, out="a.h5")
    assert not nothing.success and "no finite value" in nothing.message and nothing.nfev < 600
    values[0] = 0
    assert ddenn.minimize(lambda x: values[0] + x[0], BOX, evaluations=budget, out="a.h5", callback=bool).fun < 0


def test_callbacks_are_called_as_scipy_calls_them():
    seen = []
    for callback in (
        lambda *, intermediate_result: seen.append(intermediate_result.x),
        lambda xk, convergence: seen.append(xk) or convergence > 1,
        lambda xk, convergence=None: seen.append(xk),
        lambda result: seen.append(result.x),
    ):
        result = ddenn.minimize(rosen, BOX, evaluations=32, callback=callback)
        assert result.success and seen.pop().tolist() == result.x.tolist()


def test_a_signal_during_the_last_evaluation_pauses_the_script():
    calls = []

    def f(x):
        calls.append(1)
        return (len(calls) == 21 and signal.raise_signal(signal.SIGUSR1)) or x[0]

    with pytest.raises(ddenn.Paused):
        ddenn.minimize(f, BOX, evaluations=20, out="a.h5")
    assert ddenn.minimize(f, BOX, evaluations=20, out="a.h5").nfev == 20 and len(calls) <= 25


@pytest.mark.parametrize("search", [{}, {"asynchronous": True, "isolate": False}, {"islands": 1}, {"method": "cpso"}])
def test_a_point_that_misses_a_known_constraint_never_reaches_the_function(search):
    def f(p):
        assert p["a"] + p["b"] <= 1 and p["a"] * p["b"] >= 0.1
        return {"cost": -p["a"], "gain": p["b"]}

    constraints = [
        LinearConstraint([1, 1], ub=1),
        NonlinearConstraint(lambda p: p["a"] * p[1], 0.1, np.inf),
        {"gain": (0.25, None)},
    ]
    result = ddenn.minimize(
        f, {"a": (0, 1), "b": (0, 1)}, objective="cost", constraints=constraints, evaluations=600, **search
    )
    assert result.success and result.outputs["gain"] >= 0.25 and result.fun == pytest.approx(-0.75, abs=0.02)


def test_constraints_that_nothing_meets_are_named_with_the_amount():
    limits = {"gain": (80, None), "cost": (None, 9)}
    result = ddenn.minimize(
        lambda x: {"cost": x[0], "gain": x[0]}, [(0, 5)], integer=True, objective="cost", constraints=limits
    )
    assert not result.success and result.fun == 5 and "misses gain >= 80 by 75." in result.message
    never = ddenn.minimize(lambda x: 1 / 0, [(0, 1)], constraints=LinearConstraint([1], 3), method="cpso")
    assert not never.success and never.nfev == 0 and "constraint 0 >= 3 by 2" in never.message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"constraints": {"b": (1, 0)}}, r"on 'b', \(1, 0\), are reversed"),
        ({"constraints": {"b": 1}}, r"must be \(low, high\)"),
        ({"constraints": {"c": (0, 1)}}, "there is no output 'c', only a, b"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "2 columns, but there are 3 variables"),
        ({"objective": None}, r"outputs by name \(a, b\), so objective must say which"),
        ({"objective": list("abcd")}, "list up to 3"),
        ({"objective": ["a", "b"], "method": "cpso"}, "several objectives need the default search"),
        ({"f": lambda x: 1}, "must give a dict"),
        ({"f": lambda x: {"a": "high"}}, "the output 'a' must give one number"),
        ({"bounds": {"run": (0, 1)}}, "text other than run"),
        ({"bounds": [ddenn.Choice("ab")]}, "needs variables with names"),
        ({"bounds": {"x": (0, 1)}, "x0": {"y": 0}}, "unknown variable 'y'"),
        ({"asynchronous": True, "population": 20}, "population asks for differential evolution"),
        ({"timeout": 1, "ranks_per_evaluation": 1}, "^ranks_per_evaluation cannot go with timeout"),
        ({"bounds": [(0, 1)] * 10**6, "method": "dde"}, "lower population"),
        ({"bounds": [(0, 1)] * (10**6 + 1)}, "1 to 1,000,000"),
    ],
)
def test_bad_input_names_its_cause_in_keywords(changes, cause):
    with pytest.raises(ddenn.InputError, match=cause):
        ddenn.minimize(**{"f": lambda x: {"a": 1, "b": 2}, "bounds": BOX, "objective": "a"} | changes)


CHILDREN = """
import multiprocessing, os, subprocess, time
import ddenn

def nap(x):
    open("started", "w").close()
    time.sleep(float(os.environ["DELAY"]))
    return x

def pool(x):
    idle = multiprocessing.Process(target=time.sleep, args=[600])
    idle.start()
    idle.terminate()
    idle.join()
    with multiprocessing.Pool(2) as workers:
        return workers.map(nap, [x[0]])[0]

def program(x):
    ended = subprocess.run(["sh", "-c", "touch started; sleep $DELAY"])
    return 1e9 if ended.returncode else x[0]

in_pool, in_program = ddenn.Problem(pool, [(0, 1)]), ddenn.Problem(program, [(0, 1)])
"""


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("name", "number"), [("in_pool", signal.SIGUSR1), ("in_pool", signal.SIGTERM), ("in_program", signal.SIGUSR1)]
)
def test_a_signal_to_the_process_group_spoils_no_evaluation(ddenn, name, number):
    Path("task.py").write_text(CHILDREN)
    command = f"minimize task.py:{name} --evaluations 6 --out a.h5"
    job = ddenn.start(command, env={"DELAY": 2}, before=["setsid"])
    assert job.until(Path("started").exists)
    os.killpg(job.process.pid, number)
    assert job.finish(60).code == 75
    ddenn(command, env={"DELAY": "0"}).succeeded()
    table = evaluations("a.h5")
    assert len(table) == 6 and table.error.tolist() == table.x0.tolist()


RANKS = """
import os
import numpy as np
from mpi4py import MPI
from tqdm import tqdm
import ddenn

rank = MPI.COMM_WORLD.rank
data, bar = np.random.default_rng(rank).random(), tqdm(disable=rank != 0, file=open(os.devnull, "w"))

def nap():
    __import__("time").sleep(0.002)

def own_data(x):
    return nap() or abs(x[0] - data)

def hidden_data(x):
    return nap() or abs(x[0]) + (os.getpid() == int(os.environ["FIRST"]))

def with_bar(x):
    return nap() or bar.update() and 0 or x[0]

os.environ["FIRST"] = str(MPI.COMM_WORLD.bcast(os.getpid()))
for f in (own_data, hidden_data, with_bar):
    try:
        said = ddenn.minimize(f, [(0, 1)], evaluations=64).message
    except ddenn.InputError as error:
        said = str(error)
    rank or print(said[:27], flush=True)
ddenn.minimize(lambda x: nap() or {}["valve"], [(0, 1)])
"""


@pytest.mark.mpi
def test_ranks_whose_functions_differ_are_told_so_and_an_exception_has_one_traceback(ddenn):
    outcome = ddenn([], 4, python=["-c", RANKS])
    assert outcome.out.splitlines()[:3] == ["the ranks' functions differ"] * 2 + ["The budget of evaluations i"]
    assert outcome.code == 1 and outcome.err.count("Traceback") == 1 and "KeyError: 'valve'" in outcome.err


def test_an_interrupted_dry_run_does_not_claim_a_pause(ddenn):
    Path("task.py").write_text(CHILDREN.replace("ddenn.Problem(pool,", "ddenn.Problem(lambda x: nap(x[0]),"))
    Path("job.toml").write_text('method = "dde"\nproblem = "task.py:in_pool"')
    job = ddenn.start("run job.toml --dry-run", env={"DELAY": 600})
    assert job.until(Path("started").exists)
    job.process.send_signal(signal.SIGINT)
    assert job.finish().err.strip() == "ddenn: interrupted; a dry run saves nothing"


def test_settings_that_are_made_in_python_are_refused_in_keywords():
    with pytest.raises(ddenn.InputError, match=r"^final_population 30 is more than population 20"):
        ddenn.DDESettings(final_population=30)


def test_scattered_failures_do_not_keep_the_search_from_descending():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]

    def fragile(x):
        return np.logspace(0, 3, 8) @ (rotation @ (x - 1)) ** 2 if zlib.crc32(x.tobytes()) % 10 else np.nan

    assert (
        np.median([ddenn.minimize(fragile, [(-4, 5)] * 8, evaluations=1000, seed=seed).fun for seed in range(5)]) < 1e-6
    )
