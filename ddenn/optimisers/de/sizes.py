"""How many members an island has as a run goes on, and when they have nothing left to find."""

import math

import numpy as np

from ddenn.optimisers.de.settings import DDESettings

_NODES = 16  # the paper's cluster
_ALL_BUT_EQUAL = 1e-12  # of the errors' size: a few thousand times the rounding of a float
_HOPELESS = 0.01


def population_at(settings: DDESettings, iteration: int, evaluations: int) -> int:
    """It falls evenly with the evaluations spent, or with the generations if there is no budget of evaluations."""
    first, last = settings.population, settings.final_population
    if last is None:
        return first
    spent = max(iteration / settings.iterations, evaluations / (settings.evaluations or math.inf))
    # If both ends are multiples of 16, so is every size between, and 2, 4, 8 or 16 ranks share a generation evenly.
    step = math.gcd(first, last, _NODES)
    return first - step * round(min(spent, 1) * (first - last) / step)


def collapsed(errors: np.ndarray, best: float) -> np.ndarray:
    """Which islands have errors that are all but equal, or that differ by little beside their distance from `best`."""
    lowest = errors.min(axis=1)
    behind = lowest - best if best < math.inf else 0
    return errors.max(axis=1) <= lowest + np.maximum(_ALL_BUT_EQUAL * np.abs(lowest), _HOPELESS * behind)
