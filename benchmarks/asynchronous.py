"""Rounds beside `asynchronous=True`, on a function whose run times are lognormal with sigma 1.

The function sleeps, so its ranks need no cores. A rank is busy while it sleeps. The ranks' start-up is left out.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import ddenn

BOUNDS = [(-5, 5)] * 10


def rosenbrock(x: np.ndarray) -> float:
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def search(world: Any, mean: float, **settings: Any) -> tuple[float, Any]:
    """The seconds of the whole call, and on rank 0 its evaluations."""
    from pairs import wait_for_all  # only the ranks load MPI

    def slow(x: np.ndarray) -> dict[str, float]:
        started = time.time()
        time.sleep(mean * np.random.default_rng(zlib.crc32(x.tobytes())).lognormal(-0.5, 1))
        return {"value": rosenbrock(x), "started": started, "ended": time.time()}

    with tempfile.TemporaryDirectory() as folder:
        out = world.bcast(f"{folder}/search.h5")
        wait_for_all(world)
        started = time.perf_counter()
        ddenn.minimize(slow, BOUNDS, objective="value", out=out, parallel=world.size, **settings)
        elapsed = time.perf_counter() - started
        table = None if world.rank else ddenn.evaluations(out)
        wait_for_all(world)
    return elapsed, table


def print_busy(world: Any, mean: float, a_rank: int, schedules: tuple[bool, ...]) -> None:
    for asynchronous in schedules:
        budget = world.size * (a_rank if asynchronous else a_rank // 8)
        elapsed, table = search(world, mean, evaluations=budget, asynchronous=asynchronous)
        if table is not None:
            first, last = table.started.min(), table.started.max()
            whole, handing_out = (
                (table.ended - table.started).sum(),
                (table.ended.clip(upper=last) - table.started).sum(),
            )
            shares = f"{whole / elapsed / world.size:.0%} | {handing_out / (last - first) / world.size:.0%}"
            print(f"| {world.size} | {mean:g} s | {asynchronous} | {budget} | {shares} |", flush=True)


def print_rate(world: Any) -> None:
    """Rank 0's own evaluation lasts throughout, so all that its process does is to serve the others."""
    seconds = 4

    def instant(x: np.ndarray) -> dict[str, float]:
        time.sleep(seconds * (world.rank == 0 and not instant.__dict__.get("slept")))
        instant.slept = True  # type: ignore[attr-defined]
        return {"value": rosenbrock(x)}

    marks: list[tuple[float, int]] = []

    def mark(so_far: Any) -> bool:
        marks.append((time.process_time(), so_far.nfev))
        return time.perf_counter() > started + seconds

    with tempfile.TemporaryDirectory() as folder:
        out, started = world.bcast(f"{folder}/search.h5"), time.perf_counter()
        ddenn.minimize(instant, BOUNDS, objective="value", out=out, asynchronous=True, callback=mark)
    if world.rank == 0:
        (first_time, first), (last_time, last) = marks[0], marks[-1]
        print(f"\nRank 0 serves {(last - first) / (last_time - first_time):,.0f} evaluations a second of its CPU time.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["busy", "many", "rate"])
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_rank:
        from mpi4py.MPI import COMM_WORLD as world

        search(world, 0.001, evaluations=world.size)  # loads what a first call loads
        parts = {
            "busy": lambda: print_busy(world, 0.2, 200, (False, True)),
            "many": lambda: print_busy(world, 1, 60, (True,)),
            "rate": lambda: print_rate(world),
        }
        return parts[given.parts[0]]()
    print("| Ranks | Mean | Asynchronous | Evaluations | Busy, whole call | Until the last point starts |", flush=True)
    for part in given.parts:
        launcher = [Path(sys.executable).with_name("mpirun"), "-n", "64" if part == "many" else "16"]
        subprocess.run([*launcher, sys.executable, __file__, part, "--as-rank"], check=True)


if __name__ == "__main__":
    main()
