"""The default search with hundreds of variables or more, and from a start point without bounds."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import rosen

import ddenn
from ddenn import Space
from ddenn.optimisers.auto.large_scale import LargeScaleES, Strategy
from ddenn.optimisers.auto.search import auto_search, suitable_parts
from ddenn.optimisers.comparison import Formulation, Scores
from ddenn.optimisers.protocol import NO_BOUND
from ddenn.streams import NumpyDraws

pytestmark = pytest.mark.filterwarnings("error")
SIZE = 1001
OPTIMUM = np.random.default_rng(0).standard_normal(SIZE)
OFFSET = np.random.default_rng(1).standard_normal(SIZE)
UNBOUNDED = Space.uniform(SIZE, -NO_BOUND, NO_BOUND)


def sphere(x):
    return ((x - OPTIMUM) ** 2).mean(axis=-1)


def searched(f, space, start, budget, parts=suitable_parts, seed=0, **formulation):
    def scores(points):
        return Scores(f(points)[:, None], np.zeros((len(points), 0)))

    search = auto_search(Formulation(space, start=start, **formulation), NumpyDraws(seed, 0), 16, False, parts)
    if start is not None:
        search.warm_start(start[None], scores(start[None]))
    while search.run.evaluations < budget:
        points = search.ask()
        assert np.array_equal(points, space.nearest(points))
        search.tell(scores(points))
    return search


def only_es(run):
    return [LargeScaleES(run)]


def best_of_one_plus_one_es(budget):
    """The share of a sphere's error that a (1+1)-ES leaves if its step size is always the best (Rechenberg 1973)."""
    return math.exp(-0.404 * budget / SIZE)


@pytest.mark.parametrize("space", [UNBOUNDED, Space.uniform(SIZE, -4, 4)], ids=["unbounded", "bounded"])
@pytest.mark.parametrize("distance", [1e-6, 1e-2])
def test_a_good_start_improves_faster_than_by_a_one_plus_one_es(space, distance):
    start = OPTIMUM + distance * OFFSET
    assert searched(sphere, space, start, 1500).error < best_of_one_plus_one_es(1500) * sphere(start)


def test_the_search_leaves_the_scale_of_a_start_that_is_far_too_small():
    start = 1e-4 * OFFSET
    assert searched(sphere, UNBOUNDED, start, 2500).error < 0.5 * sphere(start)


def test_a_function_of_few_directions_improves_too():
    directions = np.random.default_rng(2).standard_normal((SIZE, 3))

    def f(x):
        return (((x - OPTIMUM) @ directions) ** 2).sum(axis=-1)

    # Single runs differ a thousandfold.
    errors = [searched(f, UNBOUNDED, OFFSET, 3000, only_es, seed).error for seed in range(21)]
    assert np.median(errors) < 5e-4 * f(OFFSET)


@pytest.mark.parametrize("noisy", [False, True])
def test_the_mean_goes_to_a_sample_that_the_next_generation_fails_to_match_unless_that_may_be_luck(noisy):
    strategy = Strategy(OFFSET, 0.1, math.inf, 14, is_elitist=not noisy)
    rng = np.random.default_rng(0)

    points = strategy.sample(rng)
    strategy.update(np.where(np.arange(16) == 7, -10, sphere(points)))
    assert not np.array_equal(strategy.mean, points[7])

    strategy.update(sphere(strategy.sample(rng)))
    assert np.array_equal(strategy.mean, points[7]) == (not noisy)


def test_a_given_step_is_the_distance_of_the_first_samples():
    distances = []

    def f(x):
        distances.extend(np.sqrt(sphere(x)))
        return sphere(x)

    searched(f, Space.uniform(SIZE, -4, 4), OPTIMUM, 16, step=0.003)
    assert distances[3:17] == pytest.approx([0.003] * 14, rel=0.01)


def test_variables_reach_their_bounds_without_stalling_the_others():
    def f(x):
        return sphere(x) - sphere(OPTIMUM.clip(-0.5, 0.5))

    search = searched(f, Space.uniform(SIZE, -0.5, 0.5), None, 4000)
    assert search.error < 0.2 * f(np.zeros(SIZE))


def test_scattered_failures_and_noise_do_not_stop_the_progress():
    rng = np.random.default_rng(0)

    def f(x):
        return np.where(rng.random(len(x)) < 0.05, np.inf, sphere(x) * rng.lognormal(0, 0.001, len(x)))

    start = OPTIMUM + 0.1 * OFFSET
    assert sphere(searched(f, UNBOUNDED, start, 2000, noisy=True).best) < 0.6 * sphere(start)


def climbed(f, start, mutate, budget):
    """The error at which a (1+1)-ES ends."""
    point, error = start, f(start)
    for _ in range(budget):
        if (trial_error := f(trial := mutate(point))) <= error:
            point, error = trial, trial_error
    return error


def test_ternary_weights_improve_faster_than_by_a_hill_climber():
    rng = np.random.default_rng(0)
    target = rng.integers(-1, 2, SIZE)
    start = np.where(rng.random(SIZE) < 0.3, 0.0, target)

    def f(x):
        return np.sqrt(((x - target) ** 2).sum(axis=-1))

    def change_one(point):
        changed, place = point.copy(), rng.integers(SIZE)
        changed[place] = 0 if point[place] else rng.choice([-1, 1])
        return changed

    search = searched(f, Space.uniform(SIZE, -1, 1, integer=True), start, 2000)
    assert search.error < 0.8 * climbed(f, start, change_one, 2000)


def test_choices_wide_integers_and_reals_improve_together():
    kind = np.arange(SIZE) % 3
    space = Space(np.zeros(SIZE), np.choose(kind, [4.0, 200.0, 1.0]), kind < 2)
    target = space.nearest(np.random.default_rng(0).random(SIZE) * space.high)
    start = space.nearest(space.high / 2)

    def misses(x):
        return np.where(kind == 0, x != target, 10 * ((x - target) / space.high) ** 2)

    best = searched(lambda x: misses(x).sum(axis=1), space, start, 4000, unordered=kind == 0).best
    assert (np.bincount(kind, misses(best)) < 0.9 * np.bincount(kind, misses(start))).all()


def test_memory_grows_in_proportion_to_the_variables():
    size = 20_000
    tracemalloc.start()
    searched(lambda x: (x**2).sum(axis=1), Space.uniform(size, -4, 4), np.ones(size), 100, only_es)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 8 * size


@pytest.mark.parametrize(
    ("x0", "optimum"),
    [
        ([-1.2, 1], [1, 1]),
        ([0, 0], [3e4, -2e4]),
        ([1, 1], [1e-5, 2e-5]),
        ([1e-9, 1], [3, 3]),
        ([1e-3, 1e3], [0.01, 9e3]),
    ],
)
def test_a_start_point_needs_no_bounds(x0, optimum):
    result = ddenn.minimize(
        lambda x: ((x / optimum - 1).cumsum() ** 2).sum(), x0=x0, evaluations=3000, stop_error=1e-14
    )
    assert result.x == pytest.approx(optimum, rel=1e-5)


def test_a_fit_needs_no_bounds_and_a_start_may_have_names():
    times = np.linspace(0, 4, 25)

    def residuals(p):
        return p["height"] / (1 + (p["rate"] * times) ** 2) - 2500 / (1 + (1.3 * times) ** 2)

    result = ddenn.minimize(residuals, x0={"height": 100, "rate": 1}, residuals=True, evaluations=400)
    assert [result.x["height"], abs(result.x["rate"])] == pytest.approx([2500, 1.3])


def test_a_search_without_bounds_is_continued_from_its_file(tmp_path):
    options = {"x0": (OPTIMUM + 0.01 * OFFSET)[:400], "step": 0.001, "vectorized": True}

    def f(x):
        return np.sqrt(((x - OPTIMUM[:400]) ** 2).sum(axis=1))

    ddenn.minimize(f, evaluations=100, out=tmp_path / "a.h5", **options)
    continued = ddenn.minimize(f, evaluations=300, out=tmp_path / "a.h5", **options)
    assert continued.fun == ddenn.minimize(f, evaluations=300, **options).fun < f(options["x0"][None])[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x0": [1, 1], "method": "dde"}, "can search without bounds"),
        ({"x0": [1, 1], "integer": True}, "an integer needs bounds"),
        ({"x0": "earlier.h5"}, "x0 must be a point"),
        ({"bounds": [(0, 1)] * 2, "step": 0.1}, "needs start"),
        ({"bounds": [(0, 1)] * 2, "x0": [1, 1], "step": 0.1, "method": "dde"}, "step needs the default search"),
    ],
)
def test_what_cannot_be_searched_from_a_start_is_refused(options, message):
    with pytest.raises(ddenn.InputError, match=message):
        ddenn.minimize(rosen, **options)
