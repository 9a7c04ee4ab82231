"""A user's objective under mpirun: the same numbers on any ranks and across pauses, and failures that end all ranks."""

import re
import signal

import pytest
from launching import ROOT, assert_equal_tables, tables

pytestmark = pytest.mark.mpi

TASK = """
import os, time
import numpy as np
import ddenn

MATRIX = np.random.default_rng(0).normal(size=(6, 6))

def slow(x, rng):
    with open("calls", "a") as log:
        print(os.getpid(), file=log)
    time.sleep(float(os.environ.get("DELAY", 0)))
    if os.environ.get("FAILING", "") == os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")):
        raise KeyError("no such valve")
    return abs(x - 1.3).sum() + rng.normal() / 100

def noisy_rows(x, rng):
    time.sleep(float(os.environ.get("DELAY", 0)))
    return ((x @ MATRIX) ** 2).sum(axis=1) + rng.normal(size=len(x))

problem = ddenn.Problem(slow, [(-5, 5)] * 6, integer=[1, 0, 0, 0, 0, 1])
rows = ddenn.Problem(noisy_rows, [(-5, 5)] * 6, vectorized=True)
"""


@pytest.fixture
def calls(tmp_path):
    """Gives the process of each call that the objective has had since the last look."""
    (tmp_path / "task.py").write_text(TASK)

    def taken():
        found = (tmp_path / "calls").read_text().split()
        (tmp_path / "calls").unlink()
        return found

    return taken


@pytest.mark.parametrize(
    "command",
    [
        "dde task.py:problem --evaluations 500 --runs 1 --islands 2",
        "cpso task:problem --preset paper --subswarms 2 --evaluations 400",
        "dde task.py:rows --preset paper --iterations 8 --runs 5 --call-size 7 --migration random",
    ],
)
def test_every_rank_works_and_the_numbers_are_those_of_one(ddenn, tmp_path, calls, command):
    ddenn(f"{command} --out one.h5").succeeded()
    alone = calls() if "problem" in command else []
    assert "best error" in ddenn(f"{command} --out four.h5", 4, env={"DELAY": 0.002}).succeeded().out
    assert_equal_tables(tables(tmp_path / "one.h5"), tables(tmp_path / "four.h5"))
    if alone:
        shared = calls()
        columns = tables(tmp_path / "one.h5")
        assert len(shared) == len(alone) == columns["runs/evaluations"][0] + columns["runs/samples"][0]
        assert len(set(shared)) == 4


@pytest.mark.parametrize("method", ["dde", "cpso"])
def test_a_signal_is_heeded_within_a_generation_and_no_evaluation_is_made_twice(ddenn, tmp_path, calls, method):
    command = f"{method} task.py:problem --preset paper --update parallel --evaluations 700 --runs 1"
    command = command.replace("--update parallel", "") if method == "dde" else command
    job = ddenn.start(f"{command} --out a.h5", 3, env={"DELAY": 0.3})
    assert job.until(lambda: (tmp_path / "calls").exists() and len((tmp_path / "calls").read_text().split()) > 4)
    job.process.send_signal(signal.SIGUSR1)
    assert job.finish().code == 75
    before = calls()
    assert len(before) < 40
    ddenn(f"{command} --out a.h5", 2).succeeded()
    assert len(before) + len(calls()) == 700 + 2 + 16  # with two stored points, and fresh scores of the noisy result
    ddenn(f"{command} --out b.h5").succeeded()
    assert_equal_tables(tables(tmp_path / "a.h5"), tables(tmp_path / "b.h5"))


@pytest.mark.parametrize("rank", ["0", "2"])
def test_an_exception_on_any_rank_is_shown_once_with_its_point(ddenn, tmp_path, calls, rank):
    command = "minimize task.py:problem --evaluations 200 --quiet --out a.h5"
    outcome = ddenn(command, 3, env={"FAILING": rank, "DELAY": 0.01})
    assert outcome.code == 1 and outcome.err.count("Traceback") == 1
    assert re.search(r"at x = \[.*task.py.*KeyError: 'no such valve'", outcome.err, re.DOTALL)
    assert tables(tmp_path / "a.h5", ["checkpoint"])["checkpoint/run"].tolist() == [0]
    ddenn(command).succeeded()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("task.py:problme", "task.py has no 'problme'; it has slow, noisy_rows, problem, rows"),
        ("task.py:slow", "give it bounds with ddenn.Problem"),
        ("absent.py:problem", "absent.py: cannot read it"),
        ("absent.task:problem", "no such module"),
        ("task.py:problem --out task.py --overwrite", "never replaces its inputs"),
    ],
)
def test_a_wrong_name_gets_one_message(ddenn, calls, name, cause):
    assert cause in ddenn(f"dde {name}").refusal()


def test_a_job_file_is_run_in_shards_and_reported(ddenn, tmp_path, calls):
    (tmp_path / "job.toml").write_text(
        'problem = "task.py:rows"\nevaluations = 300\nruns = 3\n[sweep]\nmethod = ["dde", "cpso"]\n'
    )
    for shard, ranks in ("0/2", 2), ("1/2", None):
        assert "error" in ddenn(f"run job.toml --out-dir out --shard {shard}", ranks).succeeded().out
    assert "6 of 6 runs done" in ddenn("run job.toml --out-dir out --dry-run").succeeded().out
    assert "noisy_rows" in ddenn("report out").succeeded().out


SCRIPT = """
import pathlib
from mpi4py import MPI
import ddenn, task

world = MPI.COMM_WORLD
half = world.Split(world.rank % 2)
found = [ddenn.minimize(task.problem, evaluations=200, seed=world.rank % 2, comm=half).fun]
for mistake in ({"seed": world.rank}, {"callback": lambda result: 1 / 0}):
    try:
        ddenn.minimize(task.problem, evaluations=200, **mistake)
    except (ddenn.InputError, ZeroDivisionError) as error:
        found.append(type(error).__name__)
found.append(ddenn.minimize(task.problem, evaluations=200).fun)
pathlib.Path(f"rank{world.rank}").write_text(repr(found))
"""


def test_a_script_can_use_its_own_communicators_and_go_on_after_an_error(ddenn, tmp_path, calls):
    assert ddenn([], 4, python=["-c", SCRIPT], env={"DELAY": 0.001}).succeeded().out == ""
    found = [eval((tmp_path / f"rank{rank}").read_text()) for rank in range(4)]
    assert found[0] == found[2] != found[1] == found[3]
    assert found[1][1:] == ["InputError", "ZeroDivisionError", found[0][0]]


def test_the_readmes_script_is_killed_on_16_ranks_continued_on_3_and_ends_as_it_does_alone(ddenn, tmp_path):
    script = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "search.py").write_text(script)
    path = tmp_path / re.search(r'out="(.*?)"', script)[1]
    alone = ddenn([], python=["search.py"]).succeeded().out
    unbroken = tables(path)
    path.unlink()
    slow_down = "import time\ndef min(*values):\n    time.sleep(0.0003)\n    return sorted(values)[0]\n"
    (tmp_path / "hurried.py").write_text(slow_down + script.replace("out=", "checkpoint_every=0, out="))
    ddenn.start([], 16, python=["hurried.py"]).until_mid_run(path).kill()
    assert not len(tables(path)["runs/run"])
    assert ddenn([], 3, python=["search.py"]).succeeded().out.count(alone.strip()) == 3
    assert_equal_tables(tables(path), unbroken)
