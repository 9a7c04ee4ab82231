"""Fits the four rates of the Lotka-Volterra equations to noisy counts of prey and predators.

The counts are simulated, so that the answer is known. Run `python ode.py`, alone or under mpirun.
"""

import numpy as np
from scipy.integrate import odeint

import ddenn

TRUE_RATES = [1.1, 0.4, 0.1, 0.6]
TIMES, FIRST_COUNTS = np.linspace(0, 15, 31), [10, 5]


def growth(logarithms, time, birth, predation, conversion, death):
    prey, predators = np.exp(logarithms)
    return birth - predation * predators, conversion * prey - death


def log_counts(rates):
    return odeint(growth, np.log(FIRST_COUNTS), TIMES, args=tuple(rates), rtol=1e-5, atol=1e-5)


# The noise has a seed, so that all ranks hold the same data.
OBSERVED = log_counts(TRUE_RATES) + np.random.default_rng(0).normal(0, 0.05, (len(TIMES), 2))


def residuals(rates):
    """Their sum of squares has local minima where the cycles are too fast or too slow, which trap a local search."""
    return (log_counts(rates) - OBSERVED).ravel()


if __name__ == "__main__":
    result = ddenn.minimize(residuals, [(0.01, 2)] * 4, residuals=True, evaluations=1000, seed=0, out="ode.h5")
    print(f"Found the rates {result.x.round(3)} +- {result.stderr.round(3)}; the true ones are {TRUE_RATES}.")
