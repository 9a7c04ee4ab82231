"""Seeded tests that fail if DDE's search gets worse. Their margins are wide enough that other seeds would pass."""

import numpy as np
import pytest
from scipy.stats import binom, ortho_group

import ddenn
from ddenn.networks.published import DDE_TABLE

STANDARD_ERRORS = 3.5  # a sound search misses a mean by more than this about once in 2000 seeds
PUBLISHED_RUNS = 1000


# The share of runs that get under 1% training error is ours, over 1000 runs, since the paper gives none.
@pytest.mark.parametrize(
    ("problem", "strategy", "count", "solved"),
    [
        ("monk1", "dde1", 100, 0.96),
        ("monk1", "dde2", 100, 0.997),
        ("monk2", "dde1", 100, 0.997),
        ("monk2", "dde2", 100, 0.997),
        ("monk3", "dde1", 40, 0.422),
        ("monk3", "dde2", 40, 0.858),
    ],
)
def test_the_paper_preset_reaches_the_means_of_table_1(problem, strategy, count, solved):
    runs, _ = ddenn.run("dde", problem, preset="paper", strategy=strategy, runs=count)
    paper = DDE_TABLE[problem, strategy]
    margin = STANDARD_ERRORS * paper.sd * np.sqrt(1 / count + 1 / PUBLISHED_RUNS)
    lead = 100 * runs.test_accuracy.mean() - paper.mean
    # Our DDE2 is about two points above the paper's, so it gets no margin below and no limit above.
    assert abs(lead) < margin if strategy == "dde1" else lead > 0
    assert runs.solved.sum() >= binom.ppf(0.0005, count, solved)


@pytest.mark.parametrize(("problem", "least"), [("monk1", 0.985), ("monk2", 0.99), ("monk3", 0.965)])
def test_the_tuned_preset_generalises_better_than_the_papers(problem, least):
    runs, _ = ddenn.run("dde", problem, preset="tuned", runs=6)
    assert runs.test_accuracy.mean() >= least


# Four of the BBOB functions (Hansen et al. 2009), without their small irregularities. Each has the minimum 0.
VARIABLES = 10
OPTIMUM = np.random.default_rng(0).uniform(-4, 4, VARIABLES)
ROTATION = ortho_group.rvs(VARIABLES, random_state=0)


def rotated_ellipsoid(x):
    return ((x - OPTIMUM) @ ROTATION) ** 2 @ np.logspace(0, 6, VARIABLES)


def rosenbrock(x):
    z = x - OPTIMUM + 1
    return (100 * (z[:, :-1] ** 2 - z[:, 1:]) ** 2 + (z[:, :-1] - 1) ** 2).sum(axis=1)


def rastrigin(x):
    z = x - OPTIMUM
    return (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=1)


def sharp_ridge(x):
    z = (x - OPTIMUM) @ ROTATION
    return z[:, 0] ** 2 + 100 * np.linalg.norm(z[:, 1:], axis=1)


def evaluations_to_solve(function, seed):
    bounds = [(-5, 5)] * VARIABLES
    result = ddenn.minimize(function, bounds, vectorized=True, stop_error=1e-8, seed=seed)
    return result.nfev if result.success else np.inf


# Each limit is about 12% above the median of seven seeds, whose standard deviation is under 5%.
@pytest.mark.parametrize(
    ("function", "most"),
    [(rotated_ellipsoid, 19_000), (rosenbrock, 23_000), (rastrigin, 41_000), (sharp_ridge, 25_500)],
)
def test_minimize_solves_hard_functions_within_its_usual_evaluations(function, most):
    assert np.median([evaluations_to_solve(function, seed) for seed in range(3)]) <= most
