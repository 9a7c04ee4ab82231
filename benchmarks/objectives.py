"""`ddenn.minimize` on a user's function: how well ranks share a slow one, and what a cheap one costs.

The slow function sleeps, so its ranks need no cores. Efficiency is the time that it is asked to sleep, divided by the
ranks and by the time of the whole call. The ranks' start-up is left out.
"""

import argparse
import subprocess
import sys
import time
import timeit
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ddenn

SLEEP_SECONDS = 0.05
SLOW_CASES: dict[str, dict[str, Any]] = {
    "DDE, 16 islands of 20": {"preset": "paper"},
    "The default search": {},
    "CPSO in turns, 5 subswarms of 10": {"method": "cpso", "preset": "paper"},
}
CHEAP_BOUNDS = [(-5.0, 5.0)] * 30
DEFAULT_BOUNDS = [(-5.0, 5.0)] * 10
POPULATION, MUTATION, CROSSOVER = 320, 0.5, 0.7


def efficiency(world: Any, seconds: float, varying: bool, settings: dict[str, Any]) -> float:
    from pairs import wait_for_all  # only the ranks load MPI

    slept = []

    def slow(x: np.ndarray) -> float:
        factor = (1 + 4 * zlib.crc32(x.tobytes()) / 2**32) / 3 if varying else 1
        slept.append(SLEEP_SECONDS * factor)
        time.sleep(slept[-1])
        return x @ x

    budget = round(world.size * seconds / SLEEP_SECONDS)
    wait_for_all(world)
    started = time.perf_counter()
    ddenn.minimize(slow, [(-5, 5)] * 10, evaluations=budget, **settings)
    elapsed = time.perf_counter() - started
    wait_for_all(world)
    return world.allreduce(sum(slept)) / world.size / elapsed


def print_efficiencies(seconds: float) -> None:
    from mpi4py.MPI import COMM_WORLD as world

    for settings in SLOW_CASES.values():  # loads what a first call loads
        efficiency(world, SLEEP_SECONDS, False, settings)
    for name, settings in SLOW_CASES.items():
        even, varying = (efficiency(world, seconds, varying, settings) for varying in (False, True))
        if world.rank == 0:
            print(f"| {name} | {world.size} | {even:.0%} | {varying:.0%} |", flush=True)


def by_ddenn(generations: int, **settings: Any) -> int:
    budget = POPULATION * (generations + 1)
    return ddenn.minimize(lambda x: (x * x).sum(1), CHEAP_BOUNDS, vectorized=True, evaluations=budget, **settings).nfev


def by_scipy(generations: int) -> int:
    from scipy.optimize import differential_evolution

    first = np.random.default_rng(0).uniform(*np.transpose(CHEAP_BOUNDS), (POPULATION, len(CHEAP_BOUNDS)))
    settings = {"strategy": "rand1bin", "mutation": MUTATION, "recombination": CROSSOVER, "maxiter": generations}
    settings |= {"init": first, "tol": 0, "polish": False, "updating": "deferred", "vectorized": True, "rng": 0}
    return POPULATION * (differential_evolution(lambda x: (x * x).sum(0), CHEAP_BOUNDS, **settings).nit + 1)


def rastrigin(x: np.ndarray) -> float:
    return x @ x + 10 * (len(x) - np.cos(2 * np.pi * x).sum())


def by_scipys_default(_: int) -> int:
    from scipy.optimize import differential_evolution

    return differential_evolution(rastrigin, DEFAULT_BOUNDS, maxiter=666, tol=0, atol=-1, polish=False, rng=0).nfev


def by_pygmo(generations: int) -> int:
    import pygmo

    class Sphere:  # pygmo's DE has no way to score a batch
        def fitness(self, x: np.ndarray) -> tuple[float]:
            return (x.dot(x),)

        def get_bounds(self) -> Any:
            return np.transpose(CHEAP_BOUNDS)

    algorithm = pygmo.algorithm(pygmo.de(generations, MUTATION, CROSSOVER, variant=7, ftol=0, xtol=0, seed=0))
    return algorithm.evolve(pygmo.population(Sphere(), POPULATION, seed=0)).problem.get_fevals()


def print_costs(generations: int) -> None:
    from threadpoolctl import threadpool_limits

    equal = {"preset": "paper", "strategy": "dde2", "islands": 1, "population": POPULATION, "call_size": POPULATION}
    searches = {
        f"ddenn, rand/1/bin, {POPULATION} members": partial(by_ddenn, mutation=MUTATION, crossover=CROSSOVER, **equal),
        "ddenn, the same with `record_limit=0`": partial(
            by_ddenn, mutation=MUTATION, crossover=CROSSOVER, record_limit=0, **equal
        ),
        "SciPy, the same": by_scipy,
        "pygmo, the same": by_pygmo,
        "ddenn's default call, 10 variables, one point at a time": lambda _: (
            ddenn.minimize(rastrigin, DEFAULT_BOUNDS).nfev
        ),
        "SciPy's default DE, for as many evaluations": by_scipys_default,
    }
    print("\n| Search | Microseconds an evaluation, best of 2 |\n|---|---:|")
    for name, search in searches.items():
        evaluations = search(generations)
        with threadpool_limits(1):
            seconds = min(timeit.repeat(partial(search, generations), number=1, repeat=2))
        print(f"| {name} | {1e6 * seconds / evaluations:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="*", default=[16])
    parser.add_argument("--seconds", type=float, default=2, help="of a slow search, if it were 100%% efficient")
    parser.add_argument("--generations", type=int, default=200, help="of a cheap search")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_rank:
        print_efficiencies(given.seconds)
        return
    print("| Search | Ranks | Efficiency at 50 ms | At 17 to 83 ms |\n|---|---:|---:|---:|", flush=True)
    for ranks in given.ranks:
        launcher = [Path(sys.executable).with_name("mpirun"), "-n", str(ranks)]
        subprocess.run([*launcher, sys.executable, __file__, "--as-rank", f"--seconds={given.seconds}"], check=True)
    print_costs(given.generations)


if __name__ == "__main__":
    main()
