"""Any optimiser with `ask` and `tell`, run through ddenn."""

import cmaes
import numpy as np
import pytest
from launching import assert_equal_tables, tables
from scipy.optimize import rosen

import ddenn

BOX = [(-2, 2)] * 4


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Cmaes:
    def __init__(self, space, seed):
        self.search = cmaes.CMA((space.low + space.high) / 2, 0.5, np.column_stack([space.low, space.high]), seed=seed)

    def ask(self):
        return [self.search.ask() for _ in range(self.search.population_size)]

    def tell(self, points, errors):
        self.search.tell(list(zip(points, errors, strict=True)))


class Random:
    def __init__(self, space, seed):
        self.space, self.rng = space, np.random.default_rng(seed)

    def ask(self):
        return self.rng.uniform(self.space.low - 1, self.space.high + 1, (5, self.space.size))

    def tell(self, points, errors):
        assert len(points) == len(errors) == 5


def test_it_finds_what_the_library_finds_by_itself_and_takes_a_larger_budget():
    seeds = []

    def make(space, seed):
        seeds.append(seed)
        return Cmaes(space, seed)

    ddenn.minimize(rosen, BOX, method=make, evaluations=99, out="a.h5")
    result = ddenn.minimize(rosen, BOX, method=make, evaluations=400, out="a.h5")
    alone, errors = Cmaes(ddenn.Space.uniform(4, -2, 2), seeds[0]), []
    while len(errors) < 400:
        points = alone.ask()
        errors += map(rosen, points)
        alone.tell(points, errors[-len(points) :])
    assert ddenn.evaluations("a.h5").error.tolist() == errors and result.fun == min(errors) == rosen(result.x)
    assert ddenn.load("a.h5").runs.optimiser[0] == "make"


def test_one_that_asks_for_something_else_on_replay_is_refused():
    def careless(space, seed):
        return Random(space, None)

    ddenn.minimize(rosen, BOX, method=careless, evaluations=20, out="a.h5")
    with pytest.raises(ddenn.InputError, match="on replay the optimiser asks for something else"):
        ddenn.minimize(rosen, BOX, method=careless, evaluations=40, out="a.h5")
    assert len(ddenn.evaluations("a.h5")) == 20
    assert ddenn.minimize(rosen, BOX, method=careless, evaluations=20, out="a.h5").nfev == 20


def test_its_points_are_brought_within_the_space_and_it_gets_one_error_for_constraints():
    def f(p):
        assert p["n"] in range(4) and 0 <= p["x"] <= 1
        return {"cost": p["n"] + p["x"], "size": p["n"] * p["x"]}

    variables, goals = (
        {"n": ddenn.Integer(0, 3), "x": (0, 1)},
        {"objective": "cost", "constraints": {"size": (2, None)}},
    )
    assert ddenn.minimize(f, variables, method=Random, evaluations=80, **goals).x == {"n": 2, "x": 1}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"method": lambda space, seed: 3}, "an object with ask and tell"),
        ({"method": lambda space, seed: Random(ddenn.Space.uniform(3, 0, 1), seed)}, "rows of 4 numbers"),
        ({"objective": ["a", "b"]}, "several objectives need the default search"),
        ({"asynchronous": True}, "asynchronous needs the default search"),
    ],
)
def test_what_it_cannot_do_is_refused(changes, cause):
    with pytest.raises(ddenn.InputError, match=cause):
        ddenn.minimize(rosen, BOX, **{"method": Random} | changes)


PYCMA = """
import os, time
import numpy as np
import ddenn

def make(space, seed):
    import cma
    options = {"seed": seed, "popsize": 16, "bounds": [space.low, space.high], "verbose": -9}
    return cma.CMAEvolutionStrategy((space.low + space.high) / 2, 1, options)

def f(x):
    time.sleep(float(os.environ.get("DELAY", 0)))
    np.random.random()  # pycma draws from the same generator
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))

result = ddenn.minimize(f, [(-2, 2)] * 4, method=make, evaluations=800, out=os.environ["OUT"])
os.write(1, f"{result.fun!r}\\n".encode())
"""


@pytest.mark.mpi
def test_pycma_is_killed_on_5_ranks_continued_on_3_and_ends_as_it_does_alone(ddenn, tmp_path):
    from ddenn import evaluations

    path, script = tmp_path / "a.h5", ["-c", PYCMA]
    alone = ddenn([], python=script, env={"OUT": "alone.h5"}).succeeded().out
    job = ddenn.start([], 5, python=script, env={"OUT": "a.h5", "DELAY": 0.2})
    assert job.until(lambda: path.exists() and len(evaluations(path)) > 40, 0.1)
    job.kill()
    assert len(evaluations(path)) < 800
    assert ddenn([], 3, python=script, env={"OUT": "a.h5"}).succeeded().out == 3 * alone
    assert_equal_tables(tables(path), tables(tmp_path / "alone.h5"))
    assert "make" in ddenn("report a.h5").succeeded().out
