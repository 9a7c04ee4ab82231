"""`ddenn.minimize` beside SciPy, pymoo and pycma on problems whose constraints are outputs of the function.

A problem is solved by a feasible point, with equalities within 1e-4, whose objective is within 1e-4 of the best known.
That distance is relative where the best known is above 1 in size, apart from COCO's problems, which have an arbitrary
offset. One evaluation gives the objective and all constraints, and a repeated point is free. Every peer starts again
whenever it converges. ddenn was tuned on both suites, with seeds and instances from 100.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint, differential_evolution, minimize
from threadpoolctl import threadpool_limits

import ddenn

TOLERANCE = 1e-4


class Problem(NamedTuple):
    name: str
    low: np.ndarray
    high: np.ndarray
    outputs: Callable[[np.ndarray], np.ndarray]  # for rows of points: the objective, the inequalities, the equalities
    inequalities: int
    equalities: int
    target: float


def cec2006(variables: int, seed: int) -> Iterator[Problem]:
    from pymoo.problems import get_problem

    for name in (f"g{number}" for number in range(1, 25)):
        problem = get_problem(name)
        known = float(np.min(problem.pareto_front()))
        yield Problem(
            name,
            problem.xl,
            problem.xu,
            lambda rows, problem=problem: np.hstack(problem.evaluate(rows, return_values_of=["F", "G", "H"])),
            problem.n_ieq_constr,
            problem.n_eq_constr,
            known + TOLERANCE * max(1, abs(known)),
        )


def bbob_constrained(variables: int, seed: int) -> Iterator[Problem]:
    import cocoex

    for problem in cocoex.Suite("bbob-constrained", f"instances: {seed}", f"dimensions: {variables}"):
        with TemporaryDirectory() as folder, chdir(folder):
            problem._best_parameter("print")  # COCO gives the optimum away only in a file
            known = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
        yield Problem(
            f"f{problem.id_function}",
            problem.lower_bounds,
            problem.upper_bounds,
            lambda rows, problem=problem: np.array([[problem(x), *problem.constraint(x)] for x in rows]),
            problem.number_of_constraints,
            0,
            known + TOLERANCE,
        )


class Finished(Exception):
    """The budget is spent, or the problem is solved."""


class Counted:
    """A problem that counts its evaluations itself, so that no method is taken at its word."""

    def __init__(self, problem: Problem, budget: int) -> None:
        self.problem, self.budget, self.solved_at = problem, budget, np.inf
        self.known: dict[bytes, np.ndarray] = {}
        self.ends = np.repeat([-np.inf, -TOLERANCE], [problem.inequalities, problem.equalities])
        self.ends = np.array([self.ends, np.where(np.isinf(self.ends), 0, TOLERANCE)])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        new = {x.tobytes(): x for x in rows if x.tobytes() not in self.known}
        if new:
            outputs = self.problem.outputs(np.array(list(new.values())))
            holds = ((self.ends[0] <= outputs[:, 1:]) & (outputs[:, 1:] <= self.ends[1])).all(axis=1)
            if (solved := holds & (outputs[:, 0] <= self.problem.target)).any():
                self.solved_at = len(self.known) + solved.argmax() + 1
            self.known.update(zip(new, outputs, strict=True))
            if solved.any() or len(self.known) >= self.budget:
                raise Finished
        return np.reshape([self.known[x.tobytes()] for x in rows], (-1, 1 + self.ends.shape[1]))

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """For variables from 0 to 1, and with a large number in place of NaN, which the peers cannot take."""
        low, high = self.problem.low, self.problem.high
        return np.nan_to_num(self(low + np.clip(rows, 0, 1) * (high - low)), nan=1e20, posinf=1e20, neginf=1e20)


def by_ddenn(counted: Counted, seed: int, **settings: Any) -> None:
    problem = counted.problem
    constraints = {f"g{number}": (None, 0) for number in range(problem.inequalities)}
    constraints |= {f"h{number}": (0, 0) for number in range(problem.equalities)}
    ddenn.minimize(
        lambda rows: dict(zip(["f", *constraints], counted(rows).T, strict=True)),
        list(zip(problem.low, problem.high, strict=True)),
        objective="f",
        constraints=constraints,
        equality_tolerance=TOLERANCE,
        vectorized=True,
        evaluations=counted.budget,
        seed=seed,
        **settings,
    )


def by_local_solver(counted: Counted, seed: int, method: str, **options: Any) -> None:
    rng, size, split = np.random.default_rng(seed), len(counted.problem.low), 1 + counted.problem.inequalities
    # Inequalities get a little room, since these solvers end just outside them.
    parts = [(slice(1, split), -np.inf, -1e-8)] * (split > 1)
    parts += [(slice(split, None), 0, 0)] * (counted.problem.equalities > 0)
    constraints = [NonlinearConstraint(lambda x, at=at: counted.scaled(x[None])[0, at], *ends) for at, *ends in parts]
    while True:
        start = rng.random(size)
        unit = max(1, abs(counted.scaled(start[None])[0, 0]))
        minimize(
            lambda x, unit=unit: counted.scaled(x[None])[0, 0] / unit,
            start,
            method=method,
            bounds=[(0, 1)] * size,
            constraints=constraints,
            options=options,
        )


def by_scipy_de(counted: Counted, seed: int) -> None:
    rng, size = np.random.default_rng(seed), len(counted.problem.low)
    while True:
        differential_evolution(
            lambda x: counted.scaled(x.T)[:, 0],
            [(0, 1)] * size,
            constraints=NonlinearConstraint(lambda x: counted.scaled(np.atleast_2d(x.T))[:, 1:].T, *counted.ends),
            popsize=6,
            maxiter=counted.budget,
            tol=1e-7,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        )


def as_inequalities(counted: Counted, outputs: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(counted.ends[0]), outputs[..., 1:], np.abs(outputs[..., 1:]) - TOLERANCE)


def by_pymoo(counted: Counted, seed: int) -> None:
    """ISRES, which was made for the CEC 2006 problems."""
    from pymoo.algorithms.soo.nonconvex.isres import ISRES
    from pymoo.core.problem import Problem as PymooProblem
    from pymoo.optimize import minimize as pymoo_minimize

    class Wrapped(PymooProblem):
        def _evaluate(self, rows: np.ndarray, out: dict[str, Any]) -> None:
            outputs = counted.scaled(rows)
            out["F"], out["G"] = outputs[:, 0], as_inequalities(counted, outputs)

    problem = Wrapped(n_var=len(counted.problem.low), n_ieq_constr=counted.ends.shape[1], xl=0.0, xu=1.0)
    pymoo_minimize(problem, ISRES(n_offsprings=100), ("n_eval", 2 * counted.budget), seed=seed, copy_algorithm=False)


def by_pycma(counted: Counted, seed: int) -> None:
    """The augmented Lagrangian, with a population that doubles at each restart."""
    import cma

    rng, size = np.random.default_rng(seed), len(counted.problem.low)
    population = 4 + int(3 * np.log(size))
    while True:
        fitness = cma.ConstrainedFitnessAL(
            lambda x: counted.scaled(x[None])[0, 0],
            lambda x: as_inequalities(counted, counted.scaled(x[None])[0]),
            logging=0,
        )
        options = {"popsize": population, "seed": int(rng.integers(1, 2**31)), "bounds": [0, 1], "verbose": -9}
        search = cma.CMAEvolutionStrategy(rng.random(size), 0.25, options | {"tolstagnation": 0})
        while not search.stop():
            candidates = search.ask()
            counted.scaled(np.array(candidates))
            search.tell(candidates, [fitness(x) for x in candidates])
            fitness.update(search)
        population *= 2


SUITES = {"cec2006": cec2006, "bbob-constrained": bbob_constrained}
METHODS: dict[str, Callable[[Counted, int], None]] = {
    "ddenn": by_ddenn,
    "slsqp": partial(by_local_solver, method="SLSQP", ftol=1e-12, maxiter=300),
    "cobyqa": partial(by_local_solver, method="COBYQA", initial_tr_radius=0.2, final_tr_radius=1e-8),
    "scipy-de": by_scipy_de,
    "pymoo": by_pymoo,
    "pycma": by_pycma,
}


def evaluations_needed(method: Callable[[Counted, int], None], problem: Problem, budget: int, seed: int) -> float:
    counted = Counted(problem, budget)
    with suppress(Finished):
        method(counted, seed)
    return counted.solved_at


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="cec2006")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], help="these are also COCO's instances")
    parser.add_argument("--variables", type=int, default=5, help="of COCO's problems")
    parser.add_argument("--evaluations", nargs="+", type=int, default=[500, 5000, 50_000])
    given = parser.parse_args()
    print("| Method | Seed | " + " | ".join(f"{budget:,}" for budget in given.evaluations) + " | Never solved |")
    print("|---|" + "---:|" * (len(given.evaluations) + 1) + "---|")
    most = max(given.evaluations)
    for name in given.methods:
        for seed in given.seeds:
            problems = SUITES[given.suite](given.variables, seed)
            needed = {problem.name: evaluations_needed(METHODS[name], problem, most, seed) for problem in problems}
            solved = (str(sum(count <= budget for count in needed.values())) for budget in given.evaluations)
            missed = " ".join(problem for problem, count in needed.items() if count > most)
            print(f"| {name} | {seed} | " + " | ".join(solved) + f" | {missed} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
