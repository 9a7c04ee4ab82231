"""`ddenn.minimize` and its peers on problems that nothing was tuned on. Each figure is a median over the seeds.

ESA's GTOP problems, from fcmaes, are interplanetary trajectories; their error is a change of speed in km/s. HYMOD, from
spotpy, is a model of a river's flow; its error is the root mean square miss in litres a second.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from fcmaes import astro
from searches import METHODS, Counted, lowest
from spotpy.examples.spot_setup_hymod_python import spot_setup
from threadpoolctl import threadpool_limits

HYMOD_BOUNDS = [(1, 500), (0.1, 2), (0.1, 0.99), (0.001, 0.1), (0.1, 0.99)]


def trajectory(name: str) -> Counted:
    problem = getattr(astro, name)()
    return Counted(lambda rows: list(map(problem.fun, rows)), np.transpose([problem.bounds.lb, problem.bounds.ub]))


def hymod() -> Counted:
    model = spot_setup()

    def misses(rows: np.ndarray) -> np.ndarray:
        flows = np.array([model.simulation(x) for x in rows.tolist()])
        return np.sqrt(((flows - model.evaluation()) ** 2).mean(axis=1))

    return Counted(misses, HYMOD_BOUNDS)


PROBLEMS: dict[str, tuple[Callable[[], Counted], list[int]]] = {
    **{name: (partial(trajectory, name), [1000, 10_000]) for name in ("Cassini1", "Cassini2", "Messenger", "Rosetta")},
    "HYMOD": (hymod, [100, 300]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["ddenn", "shade", "bipop", "slsqp", "arrde"])
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    columns = [f"{name}, {budget:,}" for name, (_, budgets) in PROBLEMS.items() for budget in budgets]
    print("| Method | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for method in given.methods:
        found = [
            [lowest(method, make, seed, budgets) for seed in range(given.seeds)] for make, budgets in PROBLEMS.values()
        ]
        print(f"| {method} | " + " | ".join(f"{x:.2f}" for x in np.median(found, axis=1).ravel()) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
