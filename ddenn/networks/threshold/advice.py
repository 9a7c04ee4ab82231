"""Advice for a user who gives DDE far too large a job."""

import math

from ddenn.data.rows import Rows
from ddenn.engine.setup import LargeJob
from ddenn.networks.threshold.network import network_for
from ddenn.optimisers.de.settings import DDESettings

USE_CPSO = "`ddenn cpso DATA --activation threshold --bits ternary` trains large integer networks far sooner"

_TOO_MANY_WEIGHTS = 2000  # to evolve together in a population of some hundreds
_SECONDS_AN_OUTPUT = 4e-5  # in each generation, however few its rows
_PRODUCTS_A_SECOND = 5e10  # multiplications of a weight and an input, on one core


def large_job(settings: DDESettings, train: Rows, classes: int) -> LargeJob | None:
    """Describes a job with many weights, or with an output for each pair of many classes."""
    rows = min(len(train.y), settings.sample_rows or len(train.y))
    weights = network_for(settings, train.x.shape[1], classes).size
    outputs = 1
    if settings.coding == "pairs":  # each output evolves by itself, on the rows of its two classes
        outputs = math.comb(classes, 2)
        rows = math.ceil(2 * rows / classes)
        weights //= outputs

    products = settings.islands * settings.population * rows * weights
    seconds = settings.iterations * outputs * (_SECONDS_AN_OUTPUT + products / _PRODUCTS_A_SECOND)

    if weights >= _TOO_MANY_WEIGHTS:
        cause = f"{weights:,} weights are far too many for differential evolution"
        return LargeJob(seconds, cause, USE_CPSO, unsuitable=True)
    if outputs > 1:
        return LargeJob(seconds, f"--coding pairs trains {outputs:,} outputs for {classes} classes", USE_CPSO)
    return None
