"""What a fit claims: that it has converged, its standard errors, and the reason when there are none."""

import zlib

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import ddenn
from ddenn.engine.store.results import read_results
from ddenn.optimisers.auto.goals.autocorrelation import autocorrelation

TIMES = np.linspace(0, 4, 40)
TRUTH = np.array([2.5, 1.3, 0.5])
BOUNDS = [(0, 10), (0, 10), (-5, 5)]
ERRORS = np.random.default_rng(1).normal(0, 0.04, len(TIMES))


def decay(p, times=TIMES):
    return p[0] * np.exp(-p[1] * times) + p[2]


MEASURED = decay(TRUTH) + ERRORS
FITTED, COVARIANCE = curve_fit(lambda times, *p: decay(p, times), TIMES, MEASURED, TRUTH, xtol=1e-14, ftol=1e-14)
STDERR = np.sqrt(COVARIANCE.diagonal())


def misfit(p):
    return decay(p) - MEASURED


def fit(f, bounds=BOUNDS, evaluations=700, **settings):
    return ddenn.minimize(f, bounds, residuals=True, evaluations=evaluations, **settings)


def assert_is_the_fit(result, precision):
    assert result.converged
    assert result.stderr == pytest.approx(STDERR, rel=precision)
    assert (np.abs(result.x - FITTED) < max(5 * precision, 0.1) * STDERR).all()
    assert "determine" not in result.message


def test_standard_errors_come_only_at_a_minimum():
    least = np.sum(misfit(FITTED) ** 2)
    results = [fit(misfit, evaluations=budget, seed=seed) for budget in range(48, 260, 32) for seed in (0, 1)]
    assert {result.converged for result in results} == {False, True}

    for result in results:
        if result.converged:
            assert_is_the_fit(result, 0.01)
            assert result.fun < 1.001 * least
        else:
            assert np.isnan(result.stderr).all()
            assert "has not converged" in result.message
            assert "determine" not in result.message


def test_the_message_counts_the_local_searches_and_dates_the_last_real_gain(tmp_path):
    result = fit(misfit, out=tmp_path / "fit.h5")
    assert result.residuals.tolist() == misfit(result.x).tolist()

    errors = ddenn.evaluations(tmp_path / "fit.h5").error
    settled = np.argmax(errors < result.fun * (1 + 1e-6)) + 1
    assert settled < errors.argmin()
    assert f"The last real gain came at evaluation {settled}." in result.message

    searches = ddenn.load(tmp_path / "fit.h5")[0].local_searches[0]
    assert searches > 1
    assert f"{searches} local searches ended at the best point" in result.message


def test_a_plain_search_says_whether_it_has_converged():
    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    assert [ddenn.minimize(valley, [(-2, 2)] * 2, evaluations=count).converged for count in (64, 2000)] == [False, True]
    assert ddenn.minimize(valley, [(-2, 2)] * 2, integer=True).converged


def rough(p):
    return misfit(p) + np.random.default_rng(zlib.crc32(p.tobytes())).normal(0, 1e-3, len(TIMES))


def three_digits(p):
    return np.array([float(f"{value:.3g}") for value in decay(p)]) - MEASURED


def shared_noise(p, rng):
    return misfit(p) + rng.normal(0, 0.01, len(TIMES))


@pytest.mark.parametrize("model", [rough, three_digits, shared_noise])
def test_a_model_that_is_not_exact_has_the_same_standard_errors(model):
    assert_is_the_fit(fit(model, evaluations=1000), 0.1)


@pytest.mark.parametrize("noise", [1e-6, 1e-3, 0.04])
def test_noise_that_is_not_declared_is_averaged_too(noise):
    rng = np.random.default_rng(0)
    result = fit(lambda p: misfit(p) + rng.normal(0, noise, len(TIMES)), evaluations=1000)

    assert_is_the_fit(result, 0.15)
    assert "The objective is noisy" in result.message
    assert result.residuals == pytest.approx(misfit(result.x), abs=2 * noise)


def test_noise_that_shrinks_with_the_sum_of_squares_restarts_a_fit_only_once(tmp_path):
    rng = np.random.default_rng(0)
    fit(lambda p: misfit(p) + rng.normal(0, 1e-3, len(TIMES)), evaluations=1000, out=tmp_path / "fit.h5")
    assert len(read_results(tmp_path / "fit.h5", ("restarts",)).record["restarts"]["run"]) == 1


def test_a_record_that_is_full_costs_no_standard_errors():
    assert_is_the_fit(fit(misfit, record_limit=50), 1e-4)


def test_a_million_residuals_have_their_standard_errors():
    times = np.linspace(0, 4, 10**6)
    measured = decay(TRUTH, times) + np.random.default_rng(1).normal(0, 0.04, len(times))
    covariance = curve_fit(lambda times, *p: decay(p, times), times, measured, TRUTH)[1]

    result = fit(lambda p: decay(p, times) - measured, x0=TRUTH, evaluations=120, parallel=1)
    assert result.stderr == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.01)


def test_a_range_far_wider_than_its_variable_spoils_nothing():
    result = fit(misfit, [(0, 1e9), (0, 1e5), (-1e6, 1e6)], x0=[2, 1, 0])
    assert_is_the_fit(result, 0.01)
    assert "bound" not in result.message


@pytest.mark.parametrize(("level", "bounds"), [(93.2, (0, 1e9)), (3e-7, (0, 1)), (-5, (-1e9, 0))])
def test_a_variable_near_its_bound_only_beside_its_range_is_not_on_it(level, bounds):
    assert "bound" not in fit(lambda p: p[0] - level * (1 + ERRORS), [bounds], 200).message
    assert "is on its" in fit(lambda p: p[0] + level * (1 + ERRORS), [bounds], 200).message


def test_a_line_over_unix_time_is_determined():
    seconds = np.linspace(0, 500, len(ERRORS))
    measured = 0.01 * seconds + ERRORS
    result = fit(lambda p: p[0] * (1.7e9 + seconds) + p[1] - measured, [(-1, 1), (-2e9, 2e9)])

    slope_stderr = np.sqrt(np.polyfit(seconds, measured, 1, cov=True)[1][0, 0])
    assert result.stderr == pytest.approx([slope_stderr, 1.7e9 * slope_stderr], rel=0.01)


@pytest.mark.parametrize("noise", [0, 0.04])
def test_the_intervals_cover_the_truth(noise):
    """With 60 intervals, this finds errors that are a third too small. benchmarks/intervals.py has more."""
    deviations = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        measured = decay(TRUTH) + rng.normal(0, 0.04, len(TIMES))

        def model(p, rng_=rng, measured=measured):
            return decay(p.T[..., None]) - measured + rng_.normal(0, noise, (len(p), len(TIMES)))

        result = fit(
            model, evaluations=800 if noise else 300, vectorized=True, noisy=noise > 0, x0=[2, 1, 0], seed=seed
        )
        deviations.append((result.x - TRUTH) / result.stderr)

    assert 0.75 < np.std(deviations) < 1.3
    assert np.mean(np.abs(deviations) < 1.96) > 0.85


def drowned(p, rng):
    return misfit(p) + rng.normal(0, 5, len(TIMES))


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (drowned, {}, "the noise of the model"),
        (lambda p: misfit(p)[[0, 10, 39]], {}, "no more residuals than variables"),
        (misfit, {"population": 8}, "need the default search"),
        (misfit, {"integer": True}, "real variables"),
        (lambda p: [p[0] - 1, 1 + 5 * abs(p[0] - 2)], {"bounds": [(0, 3)], "x0": [2]}, "not smooth"),
        (lambda p: misfit(p) if p[1] <= 1.2 else np.nan, {"x0": [2.4852, 1.2, 0.4638]}, "have failed"),
    ],
)
def test_missing_standard_errors_have_their_true_cause(model, settings, cause):
    result = fit(model, evaluations=1500, **settings)
    assert np.isnan(result.stderr).all()
    assert cause in result.message
    assert "determine" not in result.message


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_the_data_are_blamed_when_they_are_the_cause(noise):
    rng = np.random.default_rng(0)

    def model(p):
        return misfit([p["a"] * p["b"], p["k"], p["c"]]) + rng.normal(0, noise, len(TIMES))

    bounds = {"a": (0.5, 5), "b": (0.5, 3), "k": (0, 10), "c": (-5, 5)}
    result = fit(model, bounds, 2000 if noise else 700, noisy=noise > 0)
    assert "The data do not determine a, b." in result.message
    assert list(result.stderr.values()) == pytest.approx([np.inf, np.inf, *STDERR[1:]], rel=0.05)


def test_the_data_are_not_blamed_for_a_search_that_is_still_on_a_plateau():
    for budget in (100, 200, 300):
        result = fit(misfit, [(0, 10), (0, 1e5), (-5, 5)], budget)
        assert "determine" not in result.message


@pytest.mark.parametrize("series", [1, 2])
def test_standard_errors_allow_for_correlated_residuals(series):
    """The errors of a mean are larger by sqrt((1 + rho) / (1 - rho)), which is 2.7 here."""
    errors = lfilter([1], [1, -0.76], np.random.default_rng(0).normal(size=(1000, series)), axis=0)
    result = fit(lambda p: (p - errors).ravel(), [(-9, 9)] * series, 200)

    assert result.stderr / result.independent_stderr == pytest.approx(2.7, rel=0.1)
    assert f"at lag {series}), and the standard errors allow for that" in result.message


def test_the_autocorrelation_is_neither_biased_by_the_fit_nor_seen_in_independent_errors():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, 80), 4))[0]

    def found(rho):
        errors = lfilter([1], [1, -rho], rng.normal(size=180))[100:]
        return autocorrelation(errors - basis @ (basis.T @ errors), basis)

    assert np.median([found(0.8).rho for _ in range(60)]) == pytest.approx(0.8, abs=0.04)
    assert sum(found(0) is not None for _ in range(300)) <= 2
