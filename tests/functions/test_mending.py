"""Evaluations that failed in an outage are made again when that is over, and cost no budget."""

import errno
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from launching import assert_equal_tables, tables

import ddenn
from ddenn.cli.main import main

pytestmark = pytest.mark.usefixtures("in_own_folder")
SKIP = {"on_error": "skip", "isolate": False, "out": "a.h5"}


class Licensed:
    """A bowl whose calls fail while the server is down."""

    def __init__(self, first, last, failure=None):
        self.down, self.calls, self.failure = range(first, last), 0, failure

    def __call__(self, x):
        self.calls += 1
        if self.calls not in self.down:
            return ((x - 3) ** 2).sum()
        if self.failure is None:
            raise ConnectionError(f"no licence at try {self.calls}")
        if isinstance(self.failure, Exception):
            raise self.failure
        return self.failure


def random_search(space, seed):
    rng = np.random.default_rng(seed)
    return SimpleNamespace(ask=lambda: rng.uniform(space.low, space.high, (16, space.size)), tell=lambda *_: None)


@pytest.mark.parametrize("failure", [None, OSError(errno.ENOSPC, "No space left on device"), math.nan])
def test_the_points_of_an_outage_are_scored_once_it_is_over(failure):
    f, grid = Licensed(18, 10**6, failure), {"bounds": [(0, 9)] * 2, "integer": True}
    stopped = ddenn.minimize(f, **grid, **SKIP)
    assert stopped.failures >= 50 and not stopped.success

    f.down = ()
    result = ddenn.minimize(f, **grid, **SKIP)
    table = ddenn.evaluations("a.h5")
    assert (result.nfev, result.failures, result.fun, result.success) == (100, 0, 0, True)
    assert len(table) == 100 and set(table.status) == {"ok"} and set(table.cause) == {""}


@pytest.mark.parametrize(
    "search", [{}, {"asynchronous": True}, {"method": "dde"}, {"method": "cpso"}, {"method": random_search}]
)
@pytest.mark.parametrize("outage", [(40, 41), (30, 70), (150, 10**6), (40, 10**6)])
@pytest.mark.filterwarnings("ignore:run 0 asks for other points")
def test_failures_cost_no_budget_whenever_they_came(search, outage):
    f, options = Licensed(*outage), {"bounds": [(-5, 5)] * 3, "evaluations": 160} | SKIP | search
    assert ddenn.minimize(f, **options).failures

    f.down = ()
    result = ddenn.minimize(f, **options)
    table = ddenn.evaluations("a.h5")
    assert result.nfev == len(table) == 160 and set(table.status) == {"ok"} and not result.failures
    assert result.fun == table.error.min() == f(result.x)

    calls = f.calls
    assert ddenn.minimize(f, **options | {"evaluations": 200}).nfev == 200 and f.calls - calls <= 44


def test_points_that_fail_by_their_own_doing_stay_failed_and_change_nothing():
    calls = []

    def f(x):
        calls.append(x)
        if x[0] < 0:
            raise ValueError(f"the mesh is tangled at {x[0]}")
        return ((x - 3) ** 2).sum()

    options = {"bounds": [(-5, 5)] * 3} | SKIP
    ddenn.minimize(f, **options | {"evaluations": 200, "out": "whole.h5"})
    whole = len(calls)
    for budget in (100, 200):
        ddenn.minimize(f, evaluations=budget, **options)
    assert len(calls) - 2 * whole <= 5
    assert_equal_tables(tables("a.h5"), tables("whole.h5"))


def test_a_program_that_had_no_licence_is_run_again_and_leaves_no_folders_of_failures(tmp_path):
    script = f"[ ${{n}} -lt 5 ] || [ -e {tmp_path}/licence ] || exit 7; echo cost = $(( (${{n}} - 8) * (${{n}} - 8) ))"
    problem = ddenn.Problem(ddenn.Program(["sh", "-c", script]), {"n": ddenn.Integer(0, 11)}, objective="cost")
    assert ddenn.minimize(problem, on_error="skip", out="a.h5").failures == 7

    Path("licence").touch()
    result = ddenn.minimize(problem, on_error="skip", out="a.h5")
    assert (result.x, result.failures, result.nfev) == ({"n": 8}, 0, 12)
    assert result.folder.is_dir() and len(list(result.folder.parent.iterdir())) == 2  # and the earlier best


def test_every_finished_cell_of_a_job_gets_its_failures_back():
    Path("p.toml").write_text(
        f"""command = ["sh", "-c", "[ ${{n}} -lt 2 ] || [ -e {Path.cwd()}/licence ] && echo cost = -${{n}}"]
        objective = "cost"
        variables.n = {{ integer = [0, 3] }}"""
    )
    Path("job.toml").write_text('method = "auto"\nproblem = "p.toml"\non_error = "skip"\nsweep.seed = [1, 2]')
    for best in (-1, -3):
        assert main(["run", "job.toml", "--out-dir", "out", "--quiet"]) == 0
        assert ddenn.load("out").runs.error.tolist() == [best, best]
        Path("licence").touch()
