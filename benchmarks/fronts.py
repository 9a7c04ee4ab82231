"""`ddenn.minimize` with two or three objectives, beside pymoo's NSGA-II and SMS-EMOA.

A method's figure is the hypervolume of all its evaluations, with each objective scaled from 0 at its best to 1 at its
worst on the true front. The reference point is 1 on COCO's bbob-biobj, which is searched from -5 to 5, and 1.1 on DTLZ.
Each peer runs with a population of 100, and for the first budget also with one of 32, and its better figure counts.
ddenn was tuned on instance 3 of bbob-biobj. Its mutation was widened after a run on DTLZ4.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import moocore
import numpy as np
from joblib import Memory
from threadpoolctl import threadpool_limits

import ddenn

PAIRS = list(combinations_with_replacement([1, 2, 6, 8, 13, 14, 15, 17, 20, 21], 2))  # the BBOB functions of each
DTLZ_VARIABLES = {1: 7, 2: 12, 3: 12, 4: 12, 5: 12, 6: 12, 7: 22}  # as their authors advise for three objectives


class Problem(NamedTuple):
    name: str
    bounds: list[tuple[float, float]]
    objectives: Callable[[np.ndarray], np.ndarray]  # for rows of points
    ideal: np.ndarray
    nadir: np.ndarray
    reference: float


def bbob_biobj(instance: int) -> Iterator[Problem]:
    import cocoex

    for pair, problem in zip(PAIRS, cocoex.Suite("bbob-biobj", f"instances: {instance}", "dimensions: 5"), strict=True):
        parts = (cocoex.BareProblem("bbob", number, 5, 2 * instance + place) for place, number in enumerate(pair, 1))
        yield Problem(
            f"f{problem.id_function}",
            [(-5.0, 5.0)] * 5,
            lambda rows, problem=problem: np.array([problem(x) for x in rows]),
            np.array([part.best_value() for part in parts]),
            problem.largest_fvalues_of_interest,
            1.0,
        )


def dtlz(seed: int) -> Iterator[Problem]:
    from pymoo.problems import get_problem

    # The least and the greatest value of each objective on the true fronts.
    ends = {1: (0, 0.5), 5: (0, [0.5**0.5, 0.5**0.5, 1]), 7: ([0, 0, 2.614], [0.8594, 0.8594, 6])}
    ends[6] = ends[5]
    for number, size in DTLZ_VARIABLES.items():
        problem = get_problem(f"dtlz{number}", n_var=size, n_obj=3)
        ideal, nadir = (np.broadcast_to(end, 3) for end in ends.get(number, (0, 1)))
        yield Problem(f"DTLZ{number}", [(0.0, 1.0)] * size, problem.evaluate, ideal, nadir, 1.1)


def hypervolumes(problem: Problem, method: str, population: int | None, budgets: list[int], seed: int) -> np.ndarray:
    """Runs a method, and gives the hypervolume after each budget. The evaluations are recorded here, not by it."""
    record = []

    def objectives(rows: np.ndarray) -> np.ndarray:
        record.append(problem.objectives(rows))
        return record[-1]

    if method == "ddenn":
        by_ddenn(objectives, problem, max(budgets), seed)
    else:
        by_pymoo(objectives, problem, max(budgets), seed, method, population)
    scaled = (np.vstack(record) - problem.ideal) / (problem.nadir - problem.ideal)
    return np.array([moocore.hypervolume(scaled[:budget], ref=problem.reference) for budget in budgets])


def by_ddenn(objectives: Callable, problem: Problem, budget: int, seed: int) -> None:
    names = [f"f{number}" for number in range(len(problem.ideal))]
    ddenn.minimize(
        lambda rows: dict(zip(names, objectives(rows).T, strict=True)),
        problem.bounds,
        objective=names,
        vectorized=True,
        evaluations=budget,
        seed=seed,
    )


def by_pymoo(objectives: Callable, problem: Problem, budget: int, seed: int, method: str, population: Any) -> None:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.algorithms.moo.sms import SMSEMOA
    from pymoo.core.problem import Problem as PymooProblem
    from pymoo.optimize import minimize

    class Wrapped(PymooProblem):
        def _evaluate(self, rows: np.ndarray, out: dict[str, Any]) -> None:
            out["F"] = objectives(rows)

    low, high = np.transpose(problem.bounds)
    algorithm = {"NSGA-II": NSGA2, "SMS-EMOA": SMSEMOA}[method](pop_size=population)
    minimize(Wrapped(len(low), len(problem.ideal), xl=low, xu=high), algorithm, ("n_eval", budget), seed=seed)


def peer_hypervolumes(problem: Problem, name: str, method: str, budgets: list[int], seed: int) -> np.ndarray:
    """The `name` stands for the problem in the cache."""
    small = hypervolumes(problem, method, 32, budgets[:1], seed)
    return np.maximum(hypervolumes(problem, method, 100, budgets, seed), small)


SUITES = {"bbob-biobj": bbob_biobj, "dtlz": dtlz}
PEERS = "NSGA-II", "SMS-EMOA"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="bbob-biobj")
    parser.add_argument(
        "--seeds", nargs="+", type=int, choices=range(3, 9), default=[6], help="these are also COCO's instances"
    )
    parser.add_argument("--evaluations", nargs="+", type=int, default=[2000, 20_000])
    parser.add_argument("--cache", help="a folder in which to keep the peers' figures")
    given = parser.parse_args()
    of_peer = Memory(given.cache, verbose=0).cache(peer_hypervolumes, ignore=["problem"])
    runs: dict[str, list] = {}
    for seed in given.seeds:
        for problem in SUITES[given.suite](seed):
            peers = [of_peer(problem, problem.name, peer, given.evaluations, seed) for peer in PEERS]
            ours = hypervolumes(problem, "ddenn", None, given.evaluations, seed)
            runs.setdefault(problem.name, []).append([ours, *peers])
    means = np.mean(list(runs.values()), axis=1)  # by problem, method and budget
    for budget, figures in zip(given.evaluations, np.moveaxis(means, 2, 0), strict=True):
        print(f"\n| {budget:,} evaluations | ddenn | " + " | ".join(PEERS) + " |\n|---|---:|---:|---:|")
        for name, row in [*zip(runs, figures, strict=True), ("Mean", figures.mean(axis=0))]:
            print(f"| {name} | " + " | ".join(f"{figure:.4f}" for figure in row) + " |")
        above = figures[:, 0] > figures[:, 1:].max(axis=1)
        print(f"\nAbove both on {above.sum()} of {len(runs)}, and not on:", *np.array(list(runs))[~above])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
