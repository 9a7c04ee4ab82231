"""The covariance of fitted variables when neighbouring residuals are correlated, as in a time series.

The measurements' errors are taken to follow a first-order autoregression. Its lag is above 1 where several series are
interleaved.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.optimize import brentq

_FEWEST_RESIDUALS = 20  # for each of the interleaved series
_MOST_LAG = 8
_CLEAR = 3.0, 3.5  # standard deviations above what independent errors give, at lag 1 and at the other lags
_LEAST_CORRELATION = 0.1  # a lesser one changes a standard error by less than a tenth


class Autocorrelation(NamedTuple):
    rho: float
    lag: int
    covariance: np.ndarray  # of the coefficients of the orthonormal basis


def autocorrelation(residuals: np.ndarray, basis: np.ndarray) -> Autocorrelation | None:
    """Estimates the errors' autocorrelation, if it is clear. `basis` is an orthonormal one of the Jacobian."""
    count = len(residuals)
    sum_of_squares = residuals @ residuals

    clear = {}
    for lag in range(1, min(count // _FEWEST_RESIDUALS, _MOST_LAG) + 1):
        observed = residuals[lag:] @ residuals[:-lag] / sum_of_squares
        if_independent = -np.sum(basis[lag:] * basis[:-lag]) / max(count - basis.shape[1], 1)
        if observed - if_independent > max(_CLEAR[lag > 1] / np.sqrt(count), _LEAST_CORRELATION):
            clear[lag] = observed
    if not clear:
        return None

    # A longer lag must stand out, since a series that is correlated at one lag is also so at its multiples.
    lag = max(clear, key=lambda lag: clear[lag] - _LEAST_CORRELATION * (lag > 1))

    # A fit absorbs the slow part of the errors, so its residuals are less correlated than the errors are.
    def shortfall(rho: float) -> float:
        return clear[lag] - _expected_correlation(basis, rho, lag)

    most = 1 - 2 * lag / count
    rho = most if shortfall(most) >= 0 else brentq(shortfall, 0, most, xtol=1e-6)

    absorbed = basis.T @ _correlated(basis, rho, lag)
    variance = sum_of_squares / (count - absorbed.trace())
    return Autocorrelation(rho, lag, variance * absorbed)


def _expected_correlation(basis: np.ndarray, rho: float, lag: int) -> float:
    """Gives tr(MAMC) / tr(MC), for the projection M onto the residuals, the shift A and the errors' correlations C."""
    shifted = np.zeros_like(basis)
    shifted[lag:] += basis[:-lag] / 2
    shifted[:-lag] += basis[lag:] / 2

    correlated = _correlated(basis, rho, lag)
    absorbed = basis.T @ correlated
    products = (len(basis) - lag) * rho - 2 * np.sum(shifted * correlated) + np.sum((basis.T @ shifted) * absorbed)
    return float(products / (len(basis) - absorbed.trace()))


def _correlated(columns: np.ndarray, rho: float, lag: int) -> np.ndarray:
    """Multiplies by the correlation matrix of the autoregression, whose inverse has only three bands."""
    bands = np.zeros((lag + 1, len(columns)))
    bands[0] = -rho
    bands[-1] = 1
    bands[-1, lag:-lag] += rho**2
    return (1 - rho**2) * solveh_banded(bands, columns)
