"""`ddenn.minimize` and `ddenn.run` in one process."""

import os
import signal
import subprocess
import sys
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from launching import ROOT, names_in
from scipy.optimize import Bounds, OptimizeResult, rosen
from threadpoolctl import threadpool_info, threadpool_limits

import ddenn

METHODS = pytest.mark.parametrize("method", ["auto", "dde", "cpso"])
PAPERS = pytest.mark.parametrize("method", ["dde", "cpso"])
BOX = [(-5, 5)] * 3


def bowl(x):
    return float(((x - 1.25) ** 2).sum()) - 7


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("method", "preset"), [("auto", "tuned"), ("dde", "tuned"), ("dde", "paper"), ("cpso", "tuned"), ("cpso", "paper")]
)
@pytest.mark.parametrize("budget", [1, 37, 1001])
def test_the_budget_is_spent_exactly_on_points_within_bounds(method, preset, budget):
    seen = []

    def f(x):
        seen.append(x.copy())
        x[:] = 99  # which must not reach the search
        return bowl(seen[-1])

    bounds, integer = [(-2.5, 3.5), (0, 1e-3), (4, 4)], [True, False, False]
    result = ddenn.minimize(f, bounds, method, integer, evaluations=budget, preset=preset)
    points = np.array(seen)
    assert isinstance(result, OptimizeResult) and result.success
    distinct = len(np.unique(points, axis=0))
    assert result.nfev == budget and 1 <= len(seen) - distinct <= 4  # the repeats are the test for noise
    assert distinct == budget if preset == "tuned" else distinct <= budget  # the papers count a repeated point
    assert (points >= [-2, 0, 4]).all() and (points <= [3, 1e-3, 4]).all() and not (points[:, 0] % 1).any()
    assert result.fun == bowl(result.x) == min(map(bowl, seen))


@METHODS
def test_it_finds_a_negative_minimum_quietly_and_leaves_the_process_as_it_was(method, tmp_path, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    first = ddenn.minimize(bowl, Bounds([-5] * 3, [5] * 3), method, evaluations=5000)
    assert names_in(tmp_path) == []
    again = ddenn.minimize(bowl, BOX, method, evaluations=5000, out="a.h5")
    assert first.fun == pytest.approx(-7) and first.x.tolist() == again.x.tolist()
    assert first.x.tolist() != ddenn.minimize(bowl, BOX, method, evaluations=5e3, seed=1).x.tolist()
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
    assert capfd.readouterr() == ("", "")


def test_a_function_needs_neither_kernels_nor_mpi():
    program = (
        "import ddenn, sys; ddenn.minimize(sum, [(0, 1)], evaluations=50); print({'numba', 'mpi4py'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "set()"


@METHODS
def test_a_vectorised_function_gives_the_same_run(method):
    alone = ddenn.minimize(lambda x: abs(x).max(), BOX, method, evaluations=900)
    together = ddenn.minimize(lambda x: abs(x).max(axis=1), BOX, method, vectorized=True, evaluations=900)
    assert (alone.x.tolist(), alone.nit) == (together.x.tolist(), together.nit)


@METHODS
def test_a_start_point_is_scored_first_and_can_come_from_a_file(method):
    assert ddenn.minimize(bowl, BOX, method, x0=[1.25] * 3, evaluations=1).fun == -7
    first = ddenn.minimize(rosen, BOX, method, evaluations=300, out="first.h5")
    assert ddenn.minimize(rosen, BOX, method, start="first.h5", evaluations=1).fun == first.fun
    with pytest.raises(ddenn.InputError, match="never replaces its inputs"):
        ddenn.minimize(rosen, BOX, method, start="first.h5", out="first.h5", overwrite=True)


@METHODS
def test_a_callback_sees_the_best_so_far_and_can_stop_the_run(method):
    calls = []
    result = ddenn.minimize(bowl, BOX, method, callback=lambda so_far: calls.append(so_far) or so_far.nit == 4)
    assert [call.nit for call in calls] == [0, 1, 2, 3, 4] and all(call.fun == bowl(call.x) for call in calls)
    assert (result.fun, result.nfev, result.success) == (calls[-1].fun, calls[-1].nfev, False)
    assert "callback" in result.message


@METHODS
def test_it_stops_early_only_if_asked(method):
    reached = ddenn.minimize(bowl, BOX, method, stop_error=-6.9, evaluations=5000)
    assert reached.success and reached.fun < -6.9 and reached.nfev < 2500
    assert not ddenn.minimize(bowl, BOX, method, stop_error=-8, evaluations=200).success
    assert ddenn.minimize(bowl, BOX, method, iterations=3).nit == 3


@METHODS
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_never_becomes_a_best(method, bad):
    result = ddenn.minimize(lambda x: bad if x[0] < 2 else bowl(x), BOX, method, evaluations=3000)
    assert result.fun == pytest.approx(0.75**2 - 7, abs=0.05)
    nothing = ddenn.minimize(lambda x: bad, BOX, method, evaluations=200)
    assert not nothing.success and "no finite value" in nothing.message


def test_noise_is_keyed_by_seed_run_and_iteration():
    def draws(**settings):
        found = []
        problem = ddenn.Problem(lambda x, rng: found.append(rng.random()) or 0, BOX)
        ddenn.run("dde", problem, runs=2, iterations=2, population=4, restart=False, **settings)
        return np.array(found)

    first = draws()
    rounds, fresh_scores = first[:24].reshape(6, 4), first[24:]
    assert (rounds == rounds[:, :1]).all() and len(set(first)) == 6 + len(fresh_scores)
    assert (first == draws()).all() and not np.isin(first, draws(seed=1)).any()


def test_a_strategy_of_ones_own_is_called_as_scipy_calls_it():
    def towards_best(candidate, population, rng):
        errors = list(map(bowl, population))
        assert errors[0] == min(errors)
        a, b = rng.choice(len(population), 2, replace=False)
        mutant = population[0] + 0.7 * (population[a] - population[b])
        return np.where(rng.random(3) < 0.9, mutant, population[candidate])

    results = [ddenn.minimize(bowl, BOX, strategy=towards_best, evaluations=1500, out="a.h5") for _ in range(2)]
    assert results[0].fun == results[1].fun == pytest.approx(-7)
    with pytest.raises(ddenn.InputError, match="strategy is towards_best"):
        ddenn.minimize(bowl, BOX, strategy=lambda i, population, rng: population[i], evaluations=1500, out="a.h5")
    with pytest.raises(ddenn.InputError, match="must give 3 finite numbers"):
        ddenn.minimize(bowl, BOX, strategy=lambda i, population, rng: population)


@METHODS
def test_a_failure_shows_the_point_and_the_run_goes_on_from_where_it_was(method, monkeypatch):
    def fragile(x):
        os.environ["CALLS"] += "."
        return 1 // (len(os.environ["CALLS"]) != 333) * bowl(x)

    monkeypatch.setenv("CALLS", "")
    with pytest.raises(ZeroDivisionError) as caught:
        ddenn.minimize(fragile, BOX, method, evaluations=600, out="a.h5")
    assert "at x = [" in caught.value.__notes__[-1] and "in fragile" in caught.value.__notes__[-1]
    result = ddenn.minimize(fragile, BOX, method, evaluations=600, out="a.h5")
    # Beside the budget: the one that failed, two stored points that are scored again, and the test for noise.
    assert len(os.environ["CALLS"]) == 603 + (2 if method == "auto" else 1)
    assert result.x.tolist() == ddenn.minimize(bowl, BOX, method, evaluations=600, out="b.h5").x.tolist()
    assert ddenn.load("a.h5").trace.error.tolist() == ddenn.load("b.h5").trace.error.tolist()


def test_a_changed_objective_is_refused_and_a_changed_counter_is_not(tmp_path):
    def shifted(shift, calls):
        return lambda x: calls.append(1) or bowl(x - shift)

    calls, options = [], {"evaluations": 200, "out": "a.h5"}
    first = ddenn.minimize(shifted(np.ones(3), calls), BOX, **options)
    stored = (tmp_path / "a.h5").read_bytes()
    assert ddenn.minimize(shifted(np.ones(3), calls), BOX, **options).fun == first.fun
    for f, bounds, cause in [
        (shifted(np.zeros(3), []), BOX, "it gave .* and now gives"),
        (lambda x: bowl(x - 1) + 1, BOX, "the source of <lambda>"),
        (shifted(np.ones(3), []), [(-5, 6)] * 3, "its bounds"),
    ]:
        with pytest.raises(ddenn.InputError, match=f"objective has changed.*{cause}"):
            ddenn.minimize(f, bounds, **options)
    assert ddenn.minimize(lambda x: bowl(x - 1), BOX, same_objective=True, **options).fun == first.fun
    assert (tmp_path / "a.h5").read_bytes() == stored


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, r"variable 1, \(2, 1\), are reversed"),
        ({"bounds": (0, 1)}, "pair for each variable"),
        ({"bounds": None}, "pair for each variable"),
        ({"bounds": [(0, 1, 2)]}, "pair for each variable"),
        ({"bounds": [(0, None)]}, "not both finite"),
        ({"bounds": [(0.2, 0.8)], "integer": True}, "no whole number"),
        ({"integer": [True]}, "each of the 3 variables"),
        ({"f": 3}, "must be a function"),
        ({"f": lambda x: x}, r"one number, but gave an array of shape \(3,\)"),
        ({"f": lambda x: None}, "one number, but gave None"),
        ({"f": lambda x: "1"}, "one number, but gave '1'"),
        ({"f": lambda x: x.sum(axis=0), "vectorized": True}, "one number for each of its"),
        ({"x0": [0, 0]}, "has 2 numbers"),
        ({"x0": [0, 0, 6]}, "variable 2 of the start point is 6"),
        ({"method": "cma"}, "one of dde, cpso"),
        ({"evalutions": 5}, "did you mean 'evaluations'"),
        ({"order": 3}, "^order does not apply to a function"),
        ({"target": "y"}, "^target does not apply to a function"),
        ({"maxiter": 5}, "use iterations or evaluations"),
        ({"evaluations": 10.5}, "must be a whole number"),
        ({"runs": 3}, "one run"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(ddenn.InputError, match=cause):
        ddenn.minimize(**{"f": bowl, "bounds": BOX} | changes)


def test_run_gives_what_load_gives():
    runs, trace = ddenn.run("auto", ddenn.Problem(rosen, BOX), runs=3, evaluations=400, out="a.h5")
    stored = ddenn.load("a.h5")
    assert runs.error.tolist() == stored.runs.error.tolist() == [rosen(x) for x in runs.x]
    assert trace.error.tolist() == stored.trace.error.tolist() and set(runs.problem) == {"rosen"}
    assert runs.error[0] == ddenn.minimize(rosen, BOX, evaluations=400).fun


@PAPERS
def test_a_built_in_problem_keeps_to_its_budget(method):
    runs, _ = ddenn.run(method, "monk2", runs=1, evaluations=2000, hidden=3)
    assert 1600 < runs.evaluations[0] <= 2000


@PAPERS
def test_a_built_in_problem_is_an_objective_with_the_errors_that_training_reports(method):
    runs, _ = ddenn.run(method, "monk2", runs=2, iterations=5, hidden=3)
    problem = ddenn.objective("monk2", method, hidden=3)
    assert problem(np.stack(runs.weights)) == pytest.approx(runs.train_error.to_numpy(), rel=1e-5)
    assert problem.measure(runs.weights[0])["test_accuracy"] == pytest.approx(runs.test_accuracy[0])
    assert ddenn.minimize(problem, evaluations=300).fun < problem(np.zeros(len(problem.bounds)))


@METHODS
@pytest.mark.parametrize("integer", [True, False])
def test_a_network_on_a_score_is_stored_as_a_model(method, integer):
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])

    def xor_errors(network):
        return float(np.maximum(1 + network(corners)[:, 0] * corners.prod(axis=1), 0).sum())

    problem = ddenn.NetworkProblem(xor_errors, 2, 1, hidden=9, integer=integer)
    result = ddenn.minimize(problem, method=method, hidden=[4, 3], evaluations=4000, stop_error=1e-9, out="a.h5")
    model = ddenn.load_model("a.h5")
    assert result.fun == xor_errors(model) == xor_errors(result.model) == 0
    assert model.network.hidden == (4, 3) and (model.weights.dtype.kind == "i") == integer


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"inputs": 0}, "inputs must be a whole number"),
        ({"integer": True, "activation": "tanh"}, "threshold or relu"),
        ({"input_range": [1, 2, 3]}, "each of the 2 inputs"),
        ({"hidden": [2000, 2000]}, "the limit is 1,000,000"),
        ({"integer": True, "activation": "relu", "hidden": [50] * 6}, "could pass 64 bits"),
    ],
)
def test_a_network_that_cannot_be_is_refused(changes, cause):
    with pytest.raises(ddenn.InputError, match=cause):
        ddenn.NetworkProblem(**{"f": print, "inputs": 2, "outputs": 1} | changes)


class Model:
    def __init__(self, data):
        self.data = data

    def error(self, x):
        return bowl(x)


@pytest.mark.parametrize(
    "holding",
    [
        lambda value: Model({"gain": [value]}).error,
        lambda value: Model({value, "a"}).error,
        lambda value: Model(pd.DataFrame({"a": [value]})).error,
        lambda value: partial(np.add, np.full(3, value)),
        lambda value: cache(lambda x, gain=value: gain),
    ],
)
def test_the_data_of_an_objective_count_however_it_holds_them(holding):
    first, same, other = (ddenn.Problem(holding(value), BOX).digests() for value in (1, 1, 2))
    assert first == same and first[0] == other[0] and first[1] != other[1]


def test_a_signal_raises_paused_and_the_same_call_continues():
    def interrupt(so_far):
        if so_far.nit == 3:
            signal.raise_signal(signal.SIGUSR1)

    with pytest.raises(ddenn.Paused):
        ddenn.minimize(bowl, BOX, evaluations=400, out="a.h5", callback=interrupt)
    continued = ddenn.minimize(bowl, BOX, evaluations=400, out="a.h5")
    assert continued.x.tolist() == ddenn.minimize(bowl, BOX, evaluations=400).x.tolist()


def test_the_search_has_one_blas_thread_and_the_function_keeps_its_own():
    seen = {}

    def note(who):
        seen[who] = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def make(space, seed):
        return SimpleNamespace(ask=lambda: note("search") or [space.low], tell=print)

    with threadpool_limits(2, "blas"):
        ddenn.minimize(lambda x: note("function") or 0, BOX, method=make, evaluations=1)
    assert seen == {"search": {1}, "function": {2}}
