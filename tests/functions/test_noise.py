"""Noise that the user has not declared is found, and the result is honest."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import rosen

import ddenn

pytestmark = pytest.mark.usefixtures("in_own_folder")
BOX = [(-5, 5)] * 3


class Noisy:
    """A bowl whose least value is 10. ddenn cannot see the seed of its noise, or repeat that."""

    def __init__(self, deviation=1.0, seed=0, pause_at=0):
        self.deviation, self.noise, self.calls, self.pause_at = deviation, np.random.default_rng(seed), 0, pause_at

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.pause_at:
            signal.raise_signal(signal.SIGUSR1)
        return 10 + (x * x).sum(axis=-1) + self.deviation * self.noise.normal(size=x.shape[:-1])


def random_search(space, seed):
    rng = np.random.default_rng(seed)
    return SimpleNamespace(ask=lambda: rng.normal(0, 0.3, (10, space.size)), tell=lambda points, errors: None)


@pytest.mark.parametrize(
    "search",
    [
        {},
        {"parallel": 1},
        {"vectorized": True},
        {"asynchronous": True, "isolate": False},
        {"x0": [0.1, 0, 0]},
        {"method": "dde"},
        {"method": "dde", "noisy": True},
        {"method": "cpso"},
        {"method": random_search},
    ],
)
def test_fun_is_an_unbiased_estimate_of_the_error_at_x(search):
    results = [ddenn.minimize(Noisy(seed=seed), BOX, evaluations=600, seed=seed, **search) for seed in range(5)]
    misses = np.array([result.fun - 10 - result.x @ result.x for result in results])
    # The luckiest score of such a search lies more than 2 below the truth.
    assert abs(misses.mean()) < 0.5
    assert all(0 < result.fun_stderr < 0.8 and result.nfev == 600 for result in results)


def test_the_default_search_then_finds_the_point_that_is_best_on_average():
    functions = [Noisy(seed=seed) for seed in range(5)]
    results = [ddenn.minimize(f, BOX, evaluations=2000, seed=seed) for seed, f in enumerate(functions)]
    assert np.median([result.x @ result.x for result in results]) < 0.15
    assert all(f.calls <= 2000 + 8 for f in functions)


@pytest.mark.parametrize("jitter", [1e-12, 1e-9, 1e-7])
def test_jitter_in_the_last_digits_does_not_cost_the_local_search(jitter):
    def true_error(seed):
        noise = np.random.default_rng(seed)
        result = ddenn.minimize(
            lambda x: 1 + rosen(x) + jitter * noise.normal(), [(-2, 2)] * 4, evaluations=1500, seed=seed
        )
        assert result.fun == pytest.approx(1 + rosen(result.x), abs=2 * jitter + 1e-9)
        return rosen(result.x)

    # A search that took this for noise would end at about 0.5.
    assert np.median([true_error(seed) for seed in range(3)]) < 1e-3


@pytest.mark.parametrize("method", ["auto", "dde"])
@pytest.mark.parametrize(("noise", "is_met"), [(1e-12, True), (1e-7, True), (0.3, None)])
def test_a_constraint_is_judged_by_fresh_scores_but_is_not_missed_by_jitter(method, noise, is_met):
    draw = np.random.default_rng(0).normal
    result = ddenn.minimize(
        lambda x: {"cost": x @ x + noise * draw(), "gain": x[0] + noise * draw()},
        BOX,
        method,
        objective="cost",
        constraints={"gain": (2, None)},
        evaluations=3000,
    )
    assert result.outputs["gain"] == pytest.approx(result.x[0], abs=2 * noise + 1e-9)
    assert result.success if is_met else result.x[0] > 1.7 or not result.success


def test_noise_that_is_small_beside_the_range_is_answered_once_the_search_has_come_down_to_it():
    result = ddenn.minimize(Noisy(), [(-300, 300)] * 3, evaluations=3000, out="a.h5")
    assert result.x @ result.x < 1 and abs(result.fun - 10 - result.x @ result.x) < 1


def test_noise_that_shows_only_near_the_optimum_is_found_at_the_end():
    noise = np.random.default_rng(0)
    result = ddenn.minimize(lambda x: 10 + x @ x + (x @ x < 0.5) * noise.normal(), BOX, evaluations=1000)
    assert abs(result.fun - 10 - result.x @ result.x) < 1


def test_noise_with_few_values_is_found():
    def score(seed):
        noise = np.random.default_rng(seed)
        return ddenn.minimize(lambda x: noise.binomial(4, 0.5), BOX, evaluations=300, seed=seed).fun

    assert np.mean([score(seed) for seed in range(6)]) > 1.3  # the truth is 2, and the luckiest score 0


def test_a_small_noisy_space_is_not_exhausted():
    noise = np.random.default_rng(0)
    result = ddenn.minimize(lambda x: 0.5 * abs(x[0] - 3) + noise.normal(), [(0, 6)], integer=True, evaluations=1500)
    assert result.nfev == 1500 and result.x[0] == 3 and abs(result.fun) < 3 * result.fun_stderr


def test_a_goal_is_not_reached_by_luck():
    result = ddenn.minimize(Noisy(), BOX, method="dde", evaluations=2000, stop_error=9, out="a.h5")
    assert result.fun > 9 and not ddenn.load("a.h5").runs.solved[0]


@pytest.mark.parametrize("pause_at", [5, 17, 19, 24, 100, 300])
@pytest.mark.parametrize("search", [{}, {"asynchronous": True, "isolate": False}])
@pytest.mark.filterwarnings("error")
def test_a_noisy_search_is_continued_and_extended_as_one(pause_at, search):
    f = Noisy(pause_at=pause_at)
    with pytest.raises(ddenn.Paused):
        ddenn.minimize(f, BOX, evaluations=300, out="a.h5", **search)
    for budget in (300, 500):
        result = ddenn.minimize(f, BOX, evaluations=budget, out="a.h5", **search)
        assert result.nfev == len(ddenn.evaluations("a.h5")) == budget
        assert abs(result.fun - 10 - result.x @ result.x) < 2.5 and result.fun_stderr > 0
    assert ddenn.minimize(f, BOX, evaluations=500, out="a.h5", **search).fun == result.fun


def test_a_function_without_noise_has_no_trace_of_it_in_its_file():
    f = Noisy(deviation=0)
    result = ddenn.minimize(f, BOX, evaluations=200, out="a.h5")
    assert f.calls <= 204 and "fun_stderr" not in result and "samples" not in ddenn.load("a.h5").runs


NOISY_TASK = """
import numpy as np
import ddenn

problem = ddenn.Problem(lambda x: 10 + x @ x + np.random.default_rng().normal(), [(-5, 5)] * 2)
"""


@pytest.mark.mpi
def test_noise_is_not_taken_for_ranks_that_differ(ddenn, tmp_path):
    from ddenn import load

    (tmp_path / "task.py").write_text(NOISY_TASK)
    ddenn("minimize task.py:problem --evaluations 600 --runs 6 --out a.h5", 3).succeeded()
    runs = load(tmp_path / "a.h5").runs
    assert (runs.samples > 1).all() and abs((runs.error - 10 - [x @ x for x in runs.x]).mean()) < 1
