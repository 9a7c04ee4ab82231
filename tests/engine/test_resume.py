"""Signals and kills lose nothing: the same command again ends equal to an unbroken job."""

import random
import signal
import time

import numpy as np
import pytest
from launching import ENDLESS, SHORT, assert_equal_tables, bits, is_open_mpi, names_in, tables, unbroken

pytestmark = pytest.mark.mpi
METHODS = list(SHORT)
PAUSED = 75


def edition(path):
    """Changes with each save."""
    return path.stat().st_mtime_ns if path.exists() else None


@pytest.mark.parametrize(
    ("method", "name", "ranks", "rank"),
    [
        ("dde", "SIGINT", None, None),
        ("cpso", "SIGTERM", None, None),
        ("dde", "SIGUSR1", 3, None),
        ("cpso", "SIGINT", 2, None),
        ("dde", "SIGTERM", 2, None),
        ("cpso", "SIGUSR1", 3, 2),
        ("dde", "SIGTERM", 2, 1),
    ],
)
def test_a_signal_saves_and_exits_with_75(ddenn, tmp_path, method, name, ranks, rank):
    if ranks and rank is None and name != "SIGUSR1" and is_open_mpi():
        pytest.skip("Open MPI's mpirun kills the ranks itself")
    path = tmp_path / "a.h5"
    job = ddenn.start(f"{ENDLESS[method]} --out a.h5 --ranks-per-run 3", ranks).until_mid_run(path)
    before = tables(path, ["checkpoint"])["checkpoint/iteration"].sum()
    time.sleep(0.3)
    (job.process if rank is None else job.rank(rank)).send_signal(getattr(signal, name))
    outcome = job.finish(30)
    assert outcome.code == PAUSED, outcome.err
    assert outcome.err.count("ddenn: paused") == 1 and "Traceback" not in outcome.err
    assert tables(path, ["checkpoint"])["checkpoint/iteration"].sum() > before
    assert names_in(tmp_path) == ["a.h5"]


@pytest.mark.parametrize(
    "command",
    [
        "dde monk3 --islands 2 --population 8 --iterations 2000 --stop-error 0.02 --runs 7",
        "cpso monk1 --hidden 6 --subswarms 2 --iterations 400 --runs 3 --grouping random --update parallel",
        "cpso monk1 --hidden 2 --iterations 400 --runs 3 --preset tuned --batch-size 60 --focus-rows 20",
    ],
)
def test_a_paused_job_continues_on_other_ranks_and_teams(ddenn, tmp_path, command):
    path, slow = tmp_path / "a.h5", f"{command} --out a.h5 --checkpoint-every 0"
    for ranks, signalled in ((4, 3), (1, 0)):
        before = edition(path)
        job = ddenn.start(slow, ranks)
        assert job.until(lambda: edition(path) != before), job.finish().err  # noqa: B023
        job.until_mid_run(path).rank(signalled).send_signal(signal.SIGUSR1)
        assert job.finish().code == PAUSED
        assert tables(path, ["checkpoint"])
    ddenn(f"{command} --out a.h5", 5).succeeded()
    assert_equal_tables(tables(path), unbroken(command))
    assert tables(path, ["checkpoint"]) == {} and names_in(tmp_path) == ["a.h5"]


def assert_part_of(stored, whole):
    """Every stored row is a row of the unbroken job."""
    for table, keys in (("runs", ["run"]), ("trace", ["run", "iteration"])):
        own, all_keys = ([*zip(*(rows[f"{table}/{key}"] for key in keys), strict=True)] for rows in (stored, whole))
        rows = np.array([all_keys.index(key) for key in own], int)
        names = [name for name in whole if name.startswith(table)]
        assert bits({name: stored[name] for name in names}) == bits({name: whole[name][rows] for name in names})


@pytest.mark.parametrize("method", METHODS)
def test_kills_at_random_moments_lose_nothing(ddenn, tmp_path, method):
    def drafts():
        return set(tmp_path.glob(".*.tmp"))

    path, whole = tmp_path / "a.h5", unbroken(SHORT[method])
    command = f"{SHORT[method]} --out a.h5 --checkpoint-every 0 --quiet --ranks-per-run 2"
    chance, kills, mid_write, rows = random.Random(method), 0, 0, 0
    while kills < 8 or mid_write < 3:
        assert kills < 60, "no kill landed in a write"
        job, before = ddenn.start(command, chance.choice([None, None, None, 2])), edition(path)
        job.until(lambda: edition(path) != before)  # noqa: B023
        family = job.family()
        time.sleep(chance.uniform(0, 0.05))
        if kills % 2:
            job.until(drafts, pause=0.0005)
        job.kill(family)
        stored = tables(path)
        assert_part_of(stored, whole)
        assert len(stored["trace/run"]) >= rows
        rows = len(stored["trace/run"])
        if len(stored["runs/run"]) == len(whole["runs/run"]):  # the job won the race, so start another
            assert_equal_tables(stored, whole)
            path.unlink()
            rows = 0
        else:
            assert job.finish().code not in (0, 2), job.finish().err
            kills, mid_write = kills + 1, mid_write + len(drafts())
    ddenn(f"{SHORT[method]} --out a.h5").succeeded()
    assert_equal_tables(tables(path), whole)
    assert names_in(tmp_path) == ["a.h5"]
