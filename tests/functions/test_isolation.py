"""An objective in a child process, after its libraries have started threads in the parent."""

import ctypes
import os
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import ddenn
from ddenn.functions import forking

GRID = {"n": ddenn.Integer(0, 3)}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a thread waits for")


def test_openmp_that_has_run_before_runs_in_the_child_with_objects_that_do_not_pickle():
    x = np.random.default_rng(0).random((60, 2))
    database = sqlite3.connect(":memory:")  # which also refuses any other thread

    def f(p):
        if p["n"] == 0:
            os._exit(1)
        model = HistGradientBoostingRegressor(max_iter=p["n"]).fit(x, x[:, 0])
        return database.execute("select 1").fetchone()[0] - model.score(x, x[:, 0])

    with threadpool_limits(2, "openmp"):
        least = f({"n": 3})
        result = ddenn.minimize(f, GRID, on_error="skip")
        assert (result.fun, result.failures) == (least, 1) and f({"n": 3}) == least
    database.close()


@on_linux
@pytest.mark.parametrize("handling", [{"on_error": "skip"}, {"asynchronous": True}, {"timeout": 60}])
def test_a_function_that_needs_a_thread_of_the_parent_runs_there(handling):
    with ThreadPoolExecutor(1) as pool:

        def f(p):
            return pool.submit(abs, p["n"] - 2).result()

        f({"n": 0})
        with pytest.warns(UserWarning, match="cannot run in a child process"):
            result = ddenn.minimize(f, GRID, **handling)
    assert (result.x, result.failures) == ({"n": 2}, 0)


@on_linux
def test_a_spin_lock_that_was_held_at_the_fork_is_noticed():
    """It naps as Abseil's does, which JAX uses."""
    parent, lock, nap = os.getpid(), ctypes.c_int(1), (ctypes.c_long * 2)(0, 10**7)

    def f(p):
        while os.getpid() != parent:
            ctypes.CDLL(None).syscall(forking._FUTEX_CALL, ctypes.byref(lock), 128, 1, nap)
        return p["n"]

    with pytest.warns(UserWarning, match="cannot run in a child process"):
        assert ddenn.minimize(f, GRID, on_error="skip", timeout=20).failures == 0


JOBLIB = """
import ddenn, joblib

def f(p):
    return sum(joblib.Parallel(2)(joblib.delayed(abs)(p["n"] - k) for k in (1, 2, 3)))

print(f({"n": 2}), ddenn.minimize(f, {"n": ddenn.Integer(0, 3)}, timeout=60).fun, f({"n": 2}))
"""


def test_joblib_that_has_run_before_runs_in_the_child_and_afterwards(ddenn):
    """In a process of its own, since joblib's helpers live as long as that."""
    assert ddenn([], python=["-c", JOBLIB]).succeeded().out.split() == ["2", "2.0", "2"]


@on_linux
def test_a_function_that_deadlocks_by_itself_times_out_and_stays_isolated(tmp_path):
    released = threading.Event()

    def f(p):
        if p["n"] == 0:
            released.wait()
        if p["n"] == 1:
            time.sleep(0.4)
        return os.getpid()

    ddenn.minimize(f, GRID, timeout=1.5, on_error="skip", out=tmp_path / "a.h5")
    released.set()
    table = ddenn.evaluations(tmp_path / "a.h5").sort_values("n")
    assert table.status.tolist() == ["timeout", "ok", "ok", "ok"] and os.getpid() not in table.error.tolist()
