"""`ddenn.minimize(..., residuals=True)` beside SciPy's `least_squares` on NIST's 27 nonlinear regressions.

The folder holds the .dat files of NIST's Statistical Reference Datasets. A problem is solved when the certified sum of
squares is reached to six digits, or 1e-18. The box runs from a fifth to five times NIST's second start, and is widened
where needed to hold the certified value with a factor of 1.5 to spare. No method is given the start itself.
ddenn was tuned on these problems with seeds from 100.
"""

import argparse
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

import ddenn

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "arctan", "pi")}


class Regression:
    """One of NIST's files, which keeps the least sum of squares among the evaluations of its budget."""

    def __init__(self, path: Path, budget: int) -> None:
        text = path.read_text()
        self.name, self.budget, self.left, self.least = path.stem, budget, budget, np.inf
        observed, model = re.findall(r"(?s)\n\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*\n", text)[0]
        self.observed, self.model = (
            compile(" ".join(side.split()).replace("[", "(").replace("]", ")"), self.name, "eval")
            for side in (observed, model)
        )
        table = np.array([row.split() for row in re.findall(r"(?m)^\s*b\d+ =(.*)", text)], float)
        _, start, self.certified, self.stderr = table.T
        ends = np.array([start / 5, start * 5, self.certified / 1.5, self.certified * 1.5])
        self.low, self.high = ends.min(axis=0), ends.max(axis=0)
        certified_sum = float(re.findall(r"Residual Sum of Squares:(.*)", text)[0])
        self.target = max(certified_sum * (1 + 1e-6), 1e-18)
        header, *rows = text.rsplit("Data:", 1)[1].splitlines()
        self.columns = FUNCTIONS | dict(zip(header.split(), np.loadtxt(rows).T, strict=True))

    def residuals(self, parameters: np.ndarray) -> np.ndarray:
        names = self.columns | {f"b{number}": value for number, value in enumerate(parameters, 1)}
        return eval(self.model, names) - eval(self.observed, names)

    def __call__(self, parameters: np.ndarray) -> np.ndarray:
        residuals = self.residuals(parameters)
        if self.left > 0:
            self.left, self.least = self.left - 1, np.fmin(self.least, residuals @ residuals)
        return residuals


def by_ddenn(regression: Regression, seed: int) -> np.ndarray:
    bounds = list(zip(regression.low, regression.high, strict=True))
    return ddenn.minimize(
        regression, bounds, residuals=True, evaluations=regression.budget, seed=seed
    ).independent_stderr


def by_scipy(regression: Regression, seed: int) -> np.ndarray:
    """From random starts, on variables scaled to run from 0 to 1."""
    rng, width = np.random.default_rng(seed), regression.high - regression.low
    options = {"bounds": (0, 1), "ftol": 1e-10, "xtol": 1e-12, "gtol": None}
    least, stderr = np.inf, np.full(len(width), np.nan)
    while regression.left and regression.least > regression.target:
        with suppress(ValueError):  # the residuals at the start, or the Jacobian, were not finite
            fit = least_squares(lambda x: regression(regression.low + x * width), rng.random(len(width)), **options)
            if fit.cost < least:
                least, variance = fit.cost, 2 * fit.cost / (len(fit.fun) - len(width))
                stderr = np.linalg.norm(np.linalg.pinv(fit.jac), axis=1) * np.sqrt(variance) * width
    return stderr


METHODS: dict[str, Callable[[Regression, int], np.ndarray]] = {"ddenn": by_ddenn, "scipy": by_scipy}


def same_stderr(regression: Regression, stderr: np.ndarray) -> bool:
    """To three digits, in any order, since some models have terms that can change places."""
    return np.allclose(np.sort(stderr), np.sort(regression.stderr), rtol=1e-3, atol=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--evaluations", type=int, default=2000)
    given = parser.parse_args()
    print("| Method | Seed | Solved | With the standard errors | Not solved | Other standard errors |")
    print("|---|---:|---:|---:|---|---|")
    for name in given.methods:
        for seed in given.seeds:
            missed, inexact, paths = [], [], sorted(given.folder.glob("*.dat"))
            for regression in (Regression(path, given.evaluations) for path in paths):
                stderr = METHODS[name](regression, seed)
                if regression.least > regression.target:
                    missed.append(regression.name)
                elif not same_stderr(regression, stderr):
                    inexact.append(regression.name)
            solved = len(paths) - len(missed)
            cells = name, seed, solved, solved - len(inexact), " ".join(missed), " ".join(inexact)
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1), np.errstate(all="ignore"):
        main()
