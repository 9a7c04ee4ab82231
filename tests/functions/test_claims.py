"""A search claims success or convergence only where that holds: with integers, without bounds, and under noise."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint, rosen

import ddenn

pytestmark = pytest.mark.usefixtures("in_own_folder")
TIMES = np.linspace(0, 7, 30)
MEASURED = 90 * np.exp(-0.514 * TIMES) + 8 + np.random.default_rng(0).normal(0, 0.5, len(TIMES))
WITH_INTEGER = {"height": ddenn.Integer(0, 200), "rate": (0, 10), "floor": (-100, 100)}


def misfit(p):
    return p["height"] * np.exp(-p["rate"] * TIMES) + p["floor"] - MEASURED


def test_a_fit_moves_its_integer_and_claims_nothing_before():
    results = [ddenn.minimize(misfit, WITH_INTEGER, residuals=True, evaluations=n) for n in range(100, 1500, 150)]
    for result in results:
        if result.converged or np.isfinite(result.stderr["rate"]):
            assert result.x["height"] == 90

    assert results[0].x["height"] != 90
    assert results[2].x["height"] == 90
    assert results[-1].converged


def test_a_search_that_does_not_try_the_integers_does_not_call_them_converged():
    results = [
        ddenn.minimize(misfit, WITH_INTEGER, residuals=True, evaluations=400, sprint=False, seed=seed)
        for seed in range(4)
    ]
    short = [result for result in results if result.x["height"] != 90]
    assert short
    assert not any(result.converged for result in short)


def test_integers_under_a_constraint_reach_their_minimum():
    def f(x):
        return {"cost": ((x - [37, 38, 39, 0.3]) ** 2).sum(), "last": x[3]}

    bounds = [ddenn.Integer(0, 200)] * 3 + [(0, 1)]
    result = ddenn.minimize(f, bounds, objective="cost", constraints={"last": (None, 0.9)}, evaluations=1500)
    assert result.converged
    assert result.x == pytest.approx([37, 38, 39, 0.3])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("is_known", [False, True])
def test_a_small_equality_holds_without_bounds(unit, is_known):
    def balance(x):
        return 1e-6 * (x.sum() / unit - 1)

    def f(x):
        return {"cost": ((x / unit - 5) ** 2).sum(), "balance": balance(x)}

    constraints = NonlinearConstraint(balance, 0, 0) if is_known else {"balance": (0, 0)}
    result = ddenn.minimize(f, x0=[unit, 3 * unit], objective="cost", constraints=constraints, evaluations=300)
    assert result.x / unit == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_constant_hides_no_noise_of_a_vectorised_function(seed):
    noise = np.random.default_rng(seed)

    def f(x):
        return 1e5 + (x**2).sum(axis=1) + noise.normal(0, 0.3, len(x))

    assert "noisy" in ddenn.minimize(f, [(-2, 2)] * 3, vectorized=True, evaluations=600, seed=seed).message


def test_a_large_constant_hides_no_change_of_a_vectorised_function():
    centre = np.zeros(3)

    def search(evaluations):
        return ddenn.minimize(f, [(-2, 2)] * 3, vectorized=True, evaluations=evaluations, out="a.h5")

    def f(x):
        return 1e5 + ((x - centre) ** 2).sum(axis=1)

    search(200)
    centre += 0.1
    with pytest.raises(ddenn.InputError, match="the objective has changed"):
        search(300)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_rounding_that_depends_on_the_number_of_rows_is_neither_noise_nor_a_change(offset):
    def f(x):
        values = (offset + 1 + (x**2).sum(axis=1)).astype(np.float32)
        return np.nextafter(values, np.float32(0)) if len(x) == 1 else values

    for evaluations in (200, 300):
        result = ddenn.minimize(f, [(-2, 2)] * 3, vectorized=True, evaluations=evaluations, out="a.h5")
        assert "noisy" not in result.message


def test_under_a_noisy_constraint_the_result_has_met_it_on_average():
    noise = np.random.default_rng(0)

    def f(x):
        return {"cost": x.sum(), "size": x @ x + noise.normal(0, 0.1)}

    goals = {"objective": "cost", "constraints": {"size": (None, 1)}}
    results = [ddenn.minimize(f, [(-2, 2)] * 3, evaluations=5000, seed=seed, **goals) for seed in range(7)]
    assert all(result.success for result in results)

    sizes = [result.x @ result.x for result in results]
    assert np.median(sizes) > 0.8
    assert max(sizes) < 1.1


def formatted(f, names, number_format):
    """A program that only repeats its arguments, on which `f` is then computed."""
    fields = " ".join(f"${{{name}:{number_format}}}" for name in names)
    return ddenn.Program(["echo", fields], read=lambda folder: f(np.loadtxt(folder / "stdout.txt")))


def test_a_local_search_that_rounding_has_stopped_has_not_converged():
    result = ddenn.minimize(formatted(rosen, "abcd", ".3f"), dict.fromkeys("abcd", (-2, 2.5)), evaluations=800, seed=3)
    x = np.array(list(result.x.values()))
    beside = min(rosen(x + step) for step in 0.001 * np.vstack([np.eye(4), -np.eye(4)]))

    assert result.fun < 0.5
    assert beside >= result.fun - 1e-12 or not result.converged


def test_a_constraint_that_is_known_in_advance_is_followed_under_number_formats():
    program = formatted(lambda x: ((x - [0.5, 0.3, 0.5, 0.1, 0.2]) ** 2).sum(), "abcde", ".6f")
    limit = LinearConstraint([1] * 5, -9, 1)
    result = ddenn.minimize(program, dict.fromkeys("abcde", (0, 1)), constraints=limit, evaluations=300)
    assert result.fun == pytest.approx(0.0725, abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_other_basins_give_no_false_importance(seed):
    def rastrigin(x):
        return np.sum((x - 1.234) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.234)))

    ddenn.minimize(rastrigin, [(-5, 5)] * 3, evaluations=3000, seed=seed, out="a.h5")
    shares = ddenn.sensitivity("a.h5").importance
    assert shares.isna().all() or shares.tolist() == pytest.approx([1 / 3] * 3, abs=0.1)
