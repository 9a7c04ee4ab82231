"""The default search, driven as the engine drives it."""

import itertools

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.stats import ortho_group

from ddenn import Space
from ddenn.optimisers.auto.cma_es import CMAES
from ddenn.optimisers.auto.search import auto_search, suitable_parts
from ddenn.optimisers.auto.separable import SeparableSearch
from ddenn.optimisers.auto.shade import SteadyStateSHADE
from ddenn.optimisers.comparison import Formulation, Scores
from ddenn.streams import NumpyDraws

pytestmark = pytest.mark.filterwarnings("error")
SIZE = 6
SPACE, OPTIMUM = Space.uniform(SIZE, -5, 5), np.random.default_rng(0).uniform(-3, 3, SIZE)
ROTATION = ortho_group.rvs(SIZE, random_state=0)


def ellipsoid(x):
    return ((x - OPTIMUM) @ ROTATION) ** 2 @ np.logspace(0, 4, SIZE)


def rosenbrock(x):
    z = x - OPTIMUM + 1
    return (100 * (z[:, :-1] ** 2 - z[:, 1:]) ** 2 + (z[:, :-1] - 1) ** 2).sum(axis=1)


def rastrigin(x):
    return ((x - OPTIMUM) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - OPTIMUM))).sum(axis=1)


def make(space=SPACE, seed=0, parts=suitable_parts, parallel=16, asynchronous=False, **formulation):
    return auto_search(Formulation(space, **formulation), NumpyDraws(seed, 0), parallel, asynchronous, parts)


def scores(values):
    """The first column is the objective, and any others are constraints."""
    columns = np.reshape(values, (len(values), -1))
    return Scores(columns[:, :1], columns[:, 1:])


def drive(search, f, budget, target=-np.inf):
    """Gives the points in the order of their results. Without rounds, each takes a random time."""
    points, under_way, tickets, rng = [], [], itertools.count(), np.random.default_rng(0)
    while len(points) < budget and search.error > target:
        if search.run.asynchronous:
            under_way += [(next(tickets), search.ask_one()) for _ in range(search.run.parallel - len(under_way))]
            ticket, point = under_way.pop(rng.integers(len(under_way)))
            search.tell_one(ticket, scores(f(point[None])))
            points.append(point)
        else:
            asked = search.ask()
            assert len(asked) and not len(asked) % search.run.parallel
            asked = asked[: budget - len(points)]
            search.tell(scores(f(asked)))
            points += list(asked)
    return np.array(points)


SCHEDULES = {"rounds": {}, "one by one": {"parallel": 1}, "asynchronous": {"asynchronous": True}}
schedules = pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)


@schedules
@pytest.mark.parametrize("f", [ellipsoid, rosenbrock, rastrigin])
def test_hundreds_of_evaluations_reach_the_optimum(f, schedule):
    """The first bound cuts off the second minimum of Rosenbrock's function, which would catch a third of the runs."""
    space = SPACE._replace(low=np.r_[OPTIMUM[0] - 1, SPACE.low[1:]])
    budget = 800 if schedule.get("parallel") == 1 else 1600
    solved = [len(drive(make(space, seed, **schedule), f, budget, 1e-8)) < budget for seed in range(5)]
    assert sum(solved) >= 4


@pytest.mark.parametrize(("part", "budget"), [(SteadyStateSHADE, 12_000), (CMAES, 4000)])
def test_each_global_part_solves_a_rotated_valley_by_itself(part, budget):
    search = make(parts=lambda run: [part(run)])
    drive(search, ellipsoid, budget, 1e-8)
    assert search.error <= 1e-8


def test_a_large_constant_does_not_make_a_function_pass_for_a_sum():
    search = make()
    drive(search, lambda x: 1e10 + ellipsoid(x), 400)
    assert search.given[[type(part) for part in search.parts].index(SeparableSearch)] < 50


def test_six_printed_digits_do_not_stop_the_descent():
    search = make()
    drive(search, lambda x: [float(f"{value:.6g}") for value in ellipsoid(x)], 1000, 1e-8)
    assert search.error <= 1e-8


JITTERS = {  # a constant that is added to the function, the jitter's share of the value, and its constant part
    "1e-13 of the value": (10, 1e-13, 0),
    "1e-7 of the value": (10, 1e-7, 0),
    "1e-4 of the value": (10, 1e-4, 0),
    "1e-4 of a value that falls to 0": (0, 1e-4, 0),
    "1e-4 while the value falls to 0": (0, 0, 1e-4),
}


@pytest.mark.parametrize(
    ("f", "parallel", "budget"), [(ellipsoid, 16, 700), (rosenbrock, 1, 750), (rastrigin, 16, 750)]
)
@pytest.mark.parametrize(("constant", "share", "floor"), JITTERS.values(), ids=JITTERS)
def test_jitter_does_not_cost_a_function_its_fast_search(constant, share, floor, f, parallel, budget):
    space = SPACE._replace(low=np.r_[OPTIMUM[0] - 1, SPACE.low[1:]])
    target = max(1e-8, 100 * (share * constant + floor))

    def is_solved(seed):
        rng = np.random.default_rng(seed)

        def jittery(x):
            values = constant + f(x)
            return values + (share * values + floor) * rng.standard_normal(len(x))

        first_best = constant + f(rng.uniform(-5, 5, (16, SIZE))).min()
        search = make(space, seed, parallel=parallel, noise=share * first_best + floor)
        drive(search, jittery, budget, constant + target / 2)
        return f(search.best[None])[0] < target

    assert is_solved(0) or (is_solved(1) and is_solved(2))


def test_under_jitter_a_population_restarts_once_its_errors_are_all_jitter():
    def restarts(noise):
        rng = np.random.default_rng(0)
        search = make(parts=lambda run: [CMAES(run)], noise=noise)
        drive(search, lambda x: 1e4 + ((x - OPTIMUM) ** 2).sum(axis=1) + 1e-3 * rng.standard_normal(len(x)), 1100)
        return search.restarts

    assert (restarts(noise=1e-3), restarts(noise=0.0)) == (1, 0)


@pytest.mark.parametrize(
    ("f", "too_few", "enough"),
    [
        (lambda x: 1 + ellipsoid(x), 100, 900),
        (lambda x: 1 + rastrigin(x), 100, 2500),
        (lambda x: np.floor(np.abs((x - OPTIMUM) @ ROTATION)).sum(axis=1), 200, 4000),
    ],
    ids=["smooth", "separable", "steps"],
)
def test_searches_are_counted_once_they_have_converged_to_the_best_error(f, too_few, enough):
    search = make()
    drive(search, f, too_few // 16 * 16)
    assert search.estimates()["local_searches"] == 0
    search = make()
    drive(search, f, enough)
    assert search.error == pytest.approx(f(OPTIMUM[None])[0])
    assert search.estimates()["local_searches"] > 0


@schedules
def test_an_optimum_on_the_bounds_is_met_exactly(schedule):
    """Three bounds cut the free optimum off, and bounded least squares gives the exact answer."""
    high = OPTIMUM + np.repeat([-1, 9], 3)
    hessian = ROTATION * np.logspace(0, 4, SIZE) @ ROTATION.T
    root = np.linalg.cholesky(hessian).T
    exact = lsq_linear(root, root @ OPTIMUM, (-5, high), method="bvls").x
    search = make(SPACE._replace(high=high), **schedule)
    drive(search, ellipsoid, 800)
    assert (exact == high).any()
    assert search.error == pytest.approx(ellipsoid(exact[None])[0], rel=1e-9)


@schedules
@pytest.mark.parametrize("noisy", [False, True])
def test_fixed_variables_act_as_constants(schedule, noisy):
    at, values = [0, 2, 6], [0.1, -7.0, 1e100]
    space = Space(*(np.insert(array, at, new) for array, new in zip(SPACE, (values, values, [0, 1, 0]), strict=True)))
    plain = drive(make(noisy=noisy, **schedule), rosenbrock, 400)
    padded = drive(make(space, noisy=noisy, **schedule), lambda x: rosenbrock(x[:, [1, 2, 4, 5, 6, 7]]), 400)
    assert np.array_equal(padded, np.insert(plain, at, values, axis=1))


@pytest.mark.parametrize("seed", range(16))
def test_awkward_spaces_give_allowed_points_and_a_true_best(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([1, 2, 3, 8, 60])
    ranges = [(0.1, 0.1), (0, 1e-300), (1, 1 + 1e-15), (-1e100, 1e100), (1e9, 1e9 + 1), (-3, 7), (0, 1), (-4, 2**40)]
    kinds = rng.integers(len(ranges), size=size)
    low, high = np.array(ranges)[kinds].T
    space, centre = Space(low, high, kinds >= 6), low + rng.random(size) * (high - low)
    noisy, shape, scale = seed % 4 == 3, seed % 5, 10.0 ** rng.choice([-300, 0, 0, 300])

    def f(x):
        z = (x - centre) / np.maximum(high - low, 1e-300)
        values = [z**2, np.abs(z.cumsum(axis=1)), np.floor(4 * z), z.cumsum(axis=1) ** 2, 0 * z][shape].sum(axis=1)
        return np.where(np.sin(1e3 * z.sum(axis=1)) > 0.9, np.inf, values * scale)

    search = make(space, seed, unordered=kinds == 6, noisy=noisy, **list(SCHEDULES.values())[seed % 3])
    points = drive(search, f, 1000 if seed % 3 else 6000)
    assert np.array_equal(points, space.nearest(points))
    assert not np.signbit(points[points == 0]).any()
    assert search.error == pytest.approx(f(search.best[None])[0], rel=1e-12, abs=0)
    assert noisy or search.error == f(points).min()
    assert np.isfinite(search.diversity())


@pytest.mark.parametrize("schedule", [{}, {"parallel": 1}, {"parallel": 1, "asynchronous": True}])
def test_a_small_integer_space_is_scored_with_few_repeats(schedule):
    space = Space(np.array([-2.0, 0, 3]), np.array([2.0, 7, 10]), np.ones(3, bool))
    points = drive(make(space, **schedule), lambda x: (x.cumsum(axis=1) ** 2).sum(axis=1), 5 * 8 * 8 + 32)
    assert len(np.unique(points, axis=0)) == 5 * 8 * 8


def test_integers_choices_and_reals_together():
    costs = np.array([5, 9, 0, 7, 3, 8, 6])  # the neighbours of the best choice are among the worst

    def f(x):
        return (1 + costs[x[:, :2].astype(int)].sum(axis=1)) * (1 + ((x[:, 2:].cumsum(axis=1) - 3) ** 2).sum(axis=1))

    space = Space(np.array([0.0, 0, -9, -9, -9, -9]), np.array([6.0, 6, 9, 9, 9, 9]), np.arange(6) < 4)
    search = make(space, unordered=np.arange(6) < 2)
    drive(search, f, 5000, 1 + 1e-9)
    assert search.best == pytest.approx([2, 2, 3, 0, 0, 0], abs=1e-4)


def test_a_small_optimum_keeps_its_digits_in_a_huge_range():
    search = make(Space.uniform(2, -1e100, 1e100))
    drive(search, lambda x: ((x - [3, -2]) ** 2).sum(axis=1) + (x[:, 0] - 3) * (x[:, 1] + 2), 20_000, 1e-12)
    assert search.best == pytest.approx([3, -2], abs=1e-5)


def test_a_sphere_in_34_variables_is_solved_within_150_evaluations():
    optimum = np.random.default_rng(0).uniform(-4, 4, 34)
    search = make(Space.uniform(34, -5, 5))
    drive(search, lambda x: ((x - optimum) ** 2).sum(axis=1), 150)
    assert search.error < 1e-8


def test_feasible_points_beat_lower_infeasible_ones():
    search = make(Space.uniform(3, -5, 5), equalities=np.zeros(1, bool))
    drive(search, lambda x: np.column_stack([x.sum(axis=1), ((x - 3) ** 2).sum(axis=1) - 0.03]), 3000)
    assert search.best == pytest.approx([2.9] * 3, abs=1e-3)


def test_a_warm_start_goes_on_from_its_best_point():
    first = make()
    points = drive(first, rosenbrock, 400)
    again = make(seed=1)
    again.warm_start(points, scores(rosenbrock(points)))
    assert (again.error, again.best.tolist()) == (first.error, first.best.tolist())
    near = (OPTIMUM + 0.01)[None]
    warm, cold = make(), make()
    warm.warm_start(near, scores(rosenbrock(near)))
    assert len(drive(warm, rosenbrock, 2000, 1e-8)) < len(drive(cold, rosenbrock, 2000, 1e-8)) * 0.7


def test_copies_of_slow_points_stop_where_they_never_end_first():
    search = make(asynchronous=True)
    points = [search.ask_one() for _ in range(16)]
    for ticket in range(600):
        search.tell_one(ticket, scores(rosenbrock(points[ticket][None])))
        points.append(search.ask_one())
    assert 0 < len(points) - sum(search.given) < 50


def test_under_noise_an_optimum_in_a_corner_is_reached():
    rng, search = np.random.default_rng(0), make(noisy=True)
    drive(search, lambda x: (x + 5) @ np.logspace(0, 1, SIZE) * rng.lognormal(0, 0.3, len(x)), 2500)
    assert search.best.tolist() == [-5] * SIZE


@pytest.mark.parametrize("common", [False, True], ids=["own noise", "common noise"])
def test_under_noise_the_error_is_unbiased_and_its_standard_error_fits(common):
    rng, misses, stderrs, true = np.random.default_rng(0), [], [], []

    def sphere(x):
        return ((x - 1) ** 2).sum(axis=-1)

    for seed in range(20):
        search = make(Space.uniform(3, -5, 5), seed, noisy=True)
        drive(search, lambda x: sphere(x) + rng.standard_normal(1 if common else len(x)), 800)
        true.append(sphere(search.best))
        misses.append(search.error - true[-1])
        stderrs.append(search.estimates()["error_stderr"])
    # The luckiest of 800 scores would be 3 too low.
    assert abs(np.mean(misses)) < 3 * np.std(misses) / 20**0.5 < 0.6
    assert 0.5 < np.std(misses) / np.sqrt(np.mean(np.square(stderrs))) < 1.7
    assert np.median(true) < (1e-4 if common else 0.3)
