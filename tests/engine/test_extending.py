"""A file that is given more iterations or evaluations ends as the longer job would, or is refused with the reason."""

import numpy as np
import pytest
from launching import assert_equal_tables, tables

import ddenn
from ddenn.engine.cluster.joining import joined
from ddenn.engine.experiment.assignment import Assignment, Launch
from ddenn.engine.experiment.loading import load_setup
from ddenn.engine.experiment.running import run_experiment
from ddenn.engine.request import Request
from ddenn.engine.store.results import TABLES, read_results
from ddenn.errors import InputError

DDE = {"islands": 4, "population": 8, "stop_error": 0.03, "phi": 0.5}
CPSO = {"hidden": 4, "subswarms": 2}


class Warnings(list):
    quiet = True
    warn = list.append

    def show(self, done, runs):
        pass


def train(path, method, runs=4, checkpoint_every=0, **settings):
    setup, warnings = load_setup(Request.parse(method, "monk3", settings)), Warnings()
    with joined() as cluster:
        run_experiment(
            cluster, lambda: Assignment(setup, path, np.arange(runs), runs, Launch(False, checkpoint_every)), warnings
        )
    return warnings


@pytest.mark.parametrize("checkpoint_every", [0, 60])
@pytest.mark.parametrize(
    ("method", "settings", "limit", "lengths"),
    [
        ("dde", DDE, "iterations", (23, 47, 300)),  # the trace has no row at 23 or 47 unless a run ends there
        ("cpso", CPSO, "iterations", (23, 27, 40)),
        ("dde", DDE, "evaluations", (777, 1500, 4000)),
        ("cpso", CPSO, "evaluations", (777, 790, 2000)),
    ],
)
def test_longer_runs_equal_those_made_at_once(tmp_path, method, settings, limit, lengths, checkpoint_every):
    for length in lengths:
        warnings = train(tmp_path / "a.h5", method, 4, checkpoint_every, **settings, **{limit: length})
        train(tmp_path / f"{length}.h5", method, 4, 60, **settings, **{limit: length})
        assert_equal_tables(tables(tmp_path / "a.h5"), tables(tmp_path / f"{length}.h5"))
        assert read_results(tmp_path / "a.h5").config[limit] == length
    assert ["start again" in warning for warning in warnings] == [True] * bool(checkpoint_every)


def test_runs_go_on_from_their_last_states_and_those_that_stopped_early_stay(tmp_path):
    settings = DDE | {"stop_error": 0.1}
    train(tmp_path / "a.h5", "dde", 6, **settings, iterations=30)
    stored = read_results(tmp_path / "a.h5", TABLES)
    at_limit = stored.runs["run"][stored.runs["iterations"] == 30]
    assert 0 < len(at_limit) < 6 and stored.last_states["run"].tolist() == at_limit.tolist()
    assert (stored.last_states["iteration"] >= 20).all()
    assert train(tmp_path / "a.h5", "dde", 6, **settings, iterations=50) == []


@pytest.mark.parametrize("method", ["dde", "cpso"])
def test_a_larger_budget_for_an_objective_repeats_few_evaluations(tmp_path, method):
    def search(name, budget):
        calls = iter(range(10**6))

        def sphere(x):
            next(calls)
            return (x * x).sum()

        options = {"preset": "paper", "runs": 1, "checkpoint_every": 0, "out": tmp_path / name}
        ddenn.run(method, ddenn.Problem(sphere, [(-1, 1)] * 6), evaluations=budget, **options)
        return next(calls)

    first = search("a.h5", 5001)
    assert first + search("a.h5", 6000) == search("b.h5", 6000) + 3  # two stored points, and the first result
    assert_equal_tables(tables(tmp_path / "a.h5"), tables(tmp_path / "b.h5"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"iterations": 4}, "--iterations is 5 there and 4 here"),
        ({"iterations": 9, "seed": 1}, "--seed is 0 there and 1 here"),
        ({"iterations": 9, "runs": 2}, "give --runs 4 or more"),
        ({"iterations": 9, "bound": 2, "final_bound": 1}, "cannot be made longer, since"),
    ],
)
def test_what_cannot_be_made_longer_is_left_alone(tmp_path, changes, cause):
    settings = CPSO | {name: value for name, value in changes.items() if "bound" in name}
    train(tmp_path / "a.h5", "cpso", **settings, iterations=5)
    before = (tmp_path / "a.h5").read_bytes()
    with pytest.raises(InputError, match=cause):
        train(tmp_path / "a.h5", "cpso", **settings | changes)
    assert (tmp_path / "a.h5").read_bytes() == before
