"""Seeded tests that fail if a search gets worse. Their margins are wide enough that other seeds would pass."""

from itertools import islice

import moocore
import numpy as np
import pytest
from scipy.optimize import LinearConstraint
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


# The default search. Each test names the part that it cannot pass without. Nine seeds in ten or more meet each limit,
# and another CPU's rounding acts as another seed.


def holds_for_most_seeds(holds):
    """Whether it holds for four of seven seeds. The rest are not tried once four have passed."""
    return len(list(islice(filter(holds, range(7)), 4))) == 4


def is_solved_within(evaluations, f, bounds, stop_error=1e-8, **options):
    def solves(seed):
        limits = {"evaluations": evaluations, "stop_error": stop_error}
        return ddenn.minimize(f, bounds, vectorized=True, seed=seed, **limits, **options).success

    return holds_for_most_seeds(solves)


def reaches_hypervolume(least, evaluations, f, bounds, **options):
    """`f` gives the objectives "a" and "b", and the hypervolume is that below (1, 1)."""

    def reaches(seed):
        goals = {"objective": ["a", "b"], "evaluations": evaluations}
        front = ddenn.minimize(f, bounds, vectorized=True, seed=seed, **goals, **options).front
        return len(front) > 0 and moocore.hypervolume(front[["a", "b"]].to_numpy(), ref=[1, 1]) >= least

    return holds_for_most_seeds(reaches)


VARIABLES = 10
BOUNDS = [(-5, 5)] * VARIABLES
OPTIMUM = np.random.default_rng(0).uniform(-4, 4, VARIABLES)
ROTATION = ortho_group.rvs(VARIABLES, random_state=0)


# Four of the BBOB functions (Hansen et al. 2009), without their small irregularities. Each has the minimum 0.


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


@pytest.mark.parametrize(("f", "evaluations"), [(rotated_ellipsoid, 1300), (rosenbrock, 1900)])
def test_quasi_newton_steps_follow_a_smooth_valley(f, evaluations):
    """The first bound cuts off the second minimum of Rosenbrock's function, which would catch a third of the runs."""
    assert is_solved_within(evaluations, f, [(OPTIMUM[0] - 1, 5), *BOUNDS[1:]])


def test_quasi_newton_steps_follow_a_sharp_ridge():
    assert is_solved_within(3800, sharp_ridge, BOUNDS)


def test_the_separable_search_solves_a_sum_with_many_local_minima():
    assert is_solved_within(850, rastrigin, BOUNDS)


def test_cma_es_solves_a_function_with_many_kinks():
    assert is_solved_within(4800, lambda x: np.abs((x - OPTIMUM) @ ROTATION).max(axis=1), BOUNDS, stop_error=1e-4)


def test_the_local_cma_es_refines_a_basin_that_the_global_searches_miss():
    def f(x):
        """Rastrigin's function with deep basins. The floor of the best has small terraces, which have no gradient."""
        offsets = x - OPTIMUM[:8]
        z = np.maximum(np.abs(offsets) - 0.1, 0)
        terrace = np.minimum(np.floor(30 * np.linalg.norm(offsets, axis=1)), 100)
        return (z**2 + 100 - 100 * np.cos(2 * np.pi * z)).sum(axis=1) + 1e-6 * terrace

    assert is_solved_within(22_000, f, BOUNDS[:8])


def test_shade_finds_the_best_choices():
    costs = np.random.default_rng(0).permuted(np.tile(np.arange(8), (10, 1)), axis=1)
    choices = {f"choice{number}": ddenn.Choice(range(8)) for number in range(10)}

    def f(chosen):
        return np.log1p(sum(cost[np.asarray(chosen[name], int)] for name, cost in zip(choices, costs, strict=True)))

    assert is_solved_within(1000, f, choices)


def test_the_quadratic_surrogate_finds_the_integers_in_a_narrow_valley():
    optimum, rotation = np.rint(200 * OPTIMUM[:6]), ortho_group.rvs(6, random_state=0)

    def f(x):
        return ((x - optimum) @ rotation) ** 2 @ np.logspace(0, 4, 6)

    assert is_solved_within(350, f, [(-1000, 1000)] * 6, integer=True)


def test_the_race_gives_a_true_best_under_noise():
    """The luckiest single score is about 3 below the minimum, which is 0."""

    def is_honest(seed):
        rng = np.random.default_rng(seed)

        def f(x):
            return ((x - 1) ** 2).sum(axis=1) + rng.standard_normal(len(x))

        result = ddenn.minimize(f, BOUNDS[:3], vectorized=True, noisy=True, evaluations=1000, seed=seed)
        return abs(result.fun) < 1.2 and ((result.x - 1) ** 2).sum() < 0.6

    assert holds_for_most_seeds(is_honest)


def test_trust_region_steps_fit_a_model():
    times = np.linspace(0, 4, 25)

    def residuals(x):
        return x[:, :1] * np.exp(-x[:, 1:2] * times) + x[:, 2:] - (2500 * np.exp(-1.3 * times) + 0.5)

    assert is_solved_within(450, residuals, [(0, 1e5), (0, 10), (-100, 100)], residuals=True)


def test_trust_region_steps_follow_a_curved_constraint():
    def f(x):
        return {
            "cost": ((x - OPTIMUM) @ ROTATION).sum(axis=1) + VARIABLES**0.5,
            "size": ((x - OPTIMUM) ** 2).sum(axis=1),
        }

    assert is_solved_within(2500, f, BOUNDS, stop_error=1e-6, objective="cost", constraints={"size": (None, 1)})


def test_repairs_keep_the_rounds_full_under_a_known_equality():
    """A point that misses the equality costs no evaluation, so without repairs most places in a round are lost."""
    options = {"constraints": LinearConstraint(np.ones(4), 1, 1), "vectorized": True, "evaluations": 160}

    def needs_few_rounds(seed):
        result = ddenn.minimize(lambda x: (x**2).sum(axis=1), BOUNDS[:4], seed=seed, **options)
        return result.fun < 0.26 and result.nit < 20

    assert holds_for_most_seeds(needs_few_rounds)


def test_the_population_finds_a_front_in_a_small_feasible_region():
    def f(x):
        share = x[:, 0] / 100
        return {"a": share, "b": 1 - np.sqrt(share), "miss": np.abs(x[:, 1:] - 37).sum(axis=1)}

    assert reaches_hypervolume(2 / 3 - 0.01, 800, f, [(0, 100)] * 4, integer=True, constraints={"miss": (None, 5)})


def test_the_surrogate_speeds_up_the_search_for_a_front():
    def f(x):
        first, rest = x[:, 0] / 1000, ((x[:, 1:] / 1000 - 0.3) ** 2).sum(axis=1)
        return {"a": first**2 + rest, "b": (first - 1) ** 2 + rest}

    assert reaches_hypervolume(5 / 6 - 0.015, 800, f, [(-5000, 5000)] * 5, integer=True)


def test_local_searches_follow_a_front_along_an_equality():
    def f(x):
        return {"a": x[:, 0], "b": x[:, 1], "size": (x**2).sum(axis=1)}

    assert reaches_hypervolume(1 - np.pi / 4 - 0.06, 800, f, [(0, 2)] * 2, constraints={"size": (1, 1)})


def test_the_archive_fills_a_front_that_only_local_searches_reach():
    def f(x):
        rest = 1e4 * ((x[:, 1:] - 0.3) ** 2).sum(axis=1)
        return {"a": x[:, 0] + rest, "b": 1 - x[:, 0] + rest}

    assert reaches_hypervolume(0.5 - 0.02, 6000, f, [(0, 1)] * 32)
