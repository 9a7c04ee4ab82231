"""ddenn's searches and their peers behind one call, for the benchmarks that count evaluations.

Every peer is given the bounds, works on variables scaled to one range, and starts again whenever it converges.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.stats

import ddenn


class Finished(BaseException):
    """The budget is spent, or the goal is reached. No method may take it for a failed evaluation."""


class Counted:
    """A function of rows of points. It keeps the lowest value itself, so that no method is taken at its word."""

    def __init__(self, f: Callable[[np.ndarray], Any], bounds: Any, goal: float = -np.inf) -> None:
        self.f, self.bounds, self.goal = f, np.array(bounds, float), goal
        self.size, self.integer = len(self.bounds), np.zeros(len(self.bounds), bool)
        self.budget, self.values = 0, list[float]()

    def shown(self, values: np.ndarray) -> np.ndarray:
        """What a method is told of the values."""
        return values

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        values = np.asarray(self.f(rows), float)
        self.values += values.tolist()
        if len(self.values) >= self.budget or values.min() <= self.goal:
            raise Finished
        return self.shown(values)

    def scaled(self, rows: Any) -> np.ndarray:
        """The same function of variables from -5 to 5, the range for which the peers' settings are known."""
        low, high = self.bounds.T
        return self(low + (np.atleast_2d(rows).clip(-5, 5) / 10 + 0.5) * (high - low))


def by_ddenn(function: Counted, seed: int, **settings: Any) -> Any:
    settings |= {"integer": function.integer, "evaluations": function.budget, "seed": seed}
    return ddenn.minimize(lambda x: function(x), function.bounds, vectorized=True, **settings)


def by_pycma(function: Counted, seed: int, model: bool = False) -> None:
    """BIPOP, or lq-CMA-ES, with the start and the step size that are usual for them on BBOB."""
    import cma

    rng = np.random.default_rng(seed)
    start = partial(rng.uniform, -4, 4, function.size)
    while True:
        options = {"bounds": [-5, 5], "seed": int(rng.integers(1, 2**31)), "verbose": -9}
        if model:
            cma.fmin_lq_surr2(lambda x: function.scaled(x)[0], start, 2, options, restarts=9)
        else:
            cma.fmin2(None, start, 2, options, restarts=9, bipop=True, parallel_objective=_listed(function))


def by_scipy_local(function: Counted, seed: int, method: str, **options: Any) -> None:
    """From the middle of the box, as ddenn begins, and then from random points."""
    rng, start = np.random.default_rng(seed), np.zeros(function.size)
    while True:
        bounds = [(-5, 5)] * function.size
        scipy.optimize.minimize(lambda x: function.scaled(x)[0], start, method=method, bounds=bounds, options=options)
        start = rng.uniform(-4, 4, function.size)


def by_optuna(function: Counted, seed: int) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True))
    while True:
        trial = study.ask()
        study.tell(trial, function.scaled([trial.suggest_float(f"x{i}", -5, 5) for i in range(function.size)])[0])


def by_minion(function: Counted, seed: int, algorithm: str) -> None:
    import minionpy

    bounds = [(-5, 5)] * function.size
    try:
        while left := function.budget - len(function.values):
            minionpy.Minimizer(_listed(function), bounds, algo=algorithm, maxevals=left, seed=seed + left).optimize()
    except RuntimeError as error:  # every exception comes back from its C++ as this one
        if not str(error).startswith(Finished.__name__):
            raise


def _listed(function: Counted) -> Callable[[Any], list[float]]:
    return lambda rows: function.scaled(rows).tolist()


METHODS: dict[str, partial[Any]] = {
    "ddenn": partial(by_ddenn),
    "ddenn-1": partial(by_ddenn, parallel=1),
    "shade": partial(by_ddenn, strategy="current-to-pbest"),
    "cpso": partial(by_ddenn, method="cpso"),
    "bipop": partial(by_pycma),
    "lq": partial(by_pycma, model=True),
    "slsqp": partial(by_scipy_local, method="SLSQP", ftol=1e-15, maxiter=1000),
    "cobyqa": partial(by_scipy_local, method="COBYQA", initial_tr_radius=2, final_tr_radius=1e-9),
    "optuna": partial(by_optuna),
    "arrde": partial(by_minion, algorithm="ARRDE"),
}
PLANNED = {"shade", "arrde"}  # these plan for their budget, and so get a run for each


def lowest(method: str, make: Callable[[], Counted], seed: int, budgets: Sequence[int]) -> list[float]:
    """The lowest value that the method has found within each budget."""
    if method in PLANNED and len(budgets) > 1:
        return [lowest(method, make, seed, [budget])[0] for budget in budgets]
    function = make()
    function.budget = max(budgets)
    with suppress(Finished), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        METHODS[method](function, seed)
    return [min(function.values[:budget]) for budget in budgets]


def noisy_result(method: str, function: Counted, seed: int, budget: int) -> float:
    """The value without noise of the point that one of ddenn's methods returns."""

    def noisy(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return function.shown(function.f(rows))  # `rng` declares the noise, but each point meets its own

    settings = METHODS[method].keywords | {"evaluations": budget, "seed": seed}
    return function.f(ddenn.minimize(noisy, function.bounds, vectorized=True, **settings).x[None])[0]


def mean_and_interval(values: Any, digits: int = 2) -> str:
    """The mean, and half the width of its 95% interval by Student's t."""
    mean = f"{np.mean(values):.{digits}f}"
    if len(values) < 2:
        return mean
    return f"{mean} ± {scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values):.{digits}f}"
