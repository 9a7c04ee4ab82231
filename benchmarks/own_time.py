"""Microseconds of processor time for an evaluation of a cheap function, with the search and the engine included."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution
from threadpoolctl import threadpool_limits

import ddenn


def valley(x: np.ndarray) -> float:
    sums = x.cumsum()
    return sums @ sums


def microseconds(minimise: Callable[..., Any], variables: int, **settings: Any) -> str:
    start = time.process_time()
    result = minimise(valley, [(-4, 5)] * variables, **settings)
    return f"{(time.process_time() - start) / result.nfev * 1e6:.0f}"


def main() -> None:
    microseconds(ddenn.minimize, 2, evaluations=100)  # for the imports
    print("| Variables | Default call | SciPy's DE | `parallel=1` | Asynchronous | Integers |\n|--:|" + "--:|" * 5)
    for variables in (2, 10, 20):
        cells = [
            microseconds(ddenn.minimize, variables),
            microseconds(differential_evolution, variables, maxiter=1000 // variables, tol=0, polish=False),
            microseconds(ddenn.minimize, variables, evaluations=3000, parallel=1),
            microseconds(ddenn.minimize, variables, evaluations=3000, asynchronous=True),
            microseconds(ddenn.minimize, variables, evaluations=3000, integer=True),
        ]
        print(f"| {variables} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
