"""The search distribution of CMA-ES, and its update.

Symbols and equation numbers are those of Hansen (2016), "The CMA evolution strategy: a tutorial", arXiv:1604.00772.

The packages `cma` and `cmaes` do not fit here. A generation must take points that were repaired, or drawn from an
earlier distribution, and under noise its size must change without a restart.
"""

import math

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.tuning import CMA


class Parameters:
    """The recombination weights and learning rates of Table 1, for `n` variables."""

    def __init__(self, n: int, population: int, diagonal: bool) -> None:
        raw_weights = math.log((population + 1) / 2) - np.log(np.arange(1, population + 1))  # eq. 49
        positive = raw_weights[raw_weights > 0]
        negative = raw_weights[raw_weights <= 0]
        mu_eff = positive.sum() ** 2 / (positive @ positive)
        self.mu = len(positive)
        self.mu_eff = mu_eff

        # Step-size control (eq. 55, but with 3 in place of 5, which adapts a little faster).
        self.c_sigma = (mu_eff + 2) / (n + mu_eff + 3)
        self.d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + self.c_sigma
        self.chi_n = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))  # the expected length of N(0, I)

        # Covariance matrix adaptation (eqs. 56 to 58). A diagonal matrix can be learnt faster (Ros and Hansen 2008).
        speed_up = (n + 2) / 3 if diagonal else 1
        self.c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
        self.c_1 = speed_up * 2 / ((n + 1.3) ** 2 + mu_eff)
        self.c_mu = min(1 - self.c_1, speed_up * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))

        # The worse half of a generation has negative weights, which shrink the variance in its directions.
        alpha = min(
            1 + self.c_1 / self.c_mu,  # eq. 50
            1 + 2 * negative.sum() ** 2 / (negative @ negative) / (mu_eff + 2),  # eq. 51
            (1 - self.c_1 - self.c_mu) / (n * self.c_mu),  # eq. 52
        )
        self.weights = np.concatenate([positive / positive.sum(), negative / -negative.sum() * alpha])  # eq. 53
        self.decay = 1 - self.c_1 - self.c_mu * self.weights.sum()  # the factor of the old matrix in eq. 47

        # The Mahalanobis length to which a step is cut if it was not drawn as it stands (Hansen 2011, on injection).
        self.max_length = math.sqrt(n) + 2 * n / (n + 2)


class Distribution:
    """A normal distribution with a mean, a step size `sigma` and a covariance matrix.

    With many variables the matrix is diagonal, and it and its roots are held as vectors.
    """

    def __init__(self, mean: np.ndarray, sigma: float, population: int, box: Box) -> None:
        n = len(mean)
        self.mean = mean
        self.sigma = sigma
        self.generation = 0
        self.diagonal = n > CMA.MAX_FULL_COVARIANCE
        self.parameters = Parameters(n, population, self.diagonal)

        self._covariance = np.ones(n) if self.diagonal else np.eye(n)
        self._root = self._covariance.copy()  # (BD)^T, which multiplies rows
        self._inverse_root = self._covariance.copy()  # C^(-1/2)
        self._p_sigma = np.zeros(n)
        self._p_c = np.zeros(n)

        # An integer keeps a chance of changing, however narrow the distribution becomes (Marty et al. 2024).
        self._min_deviations = box.spacing * min(0.2, self.parameters.mu_eff / n)
        self._max_deviation = min(CMA.MAX_DEVIATION * box.max_length, 1e100)
        self._limit_deviations()

    def resize(self, population: int) -> None:
        """Prepares for generations of another size, and keeps all that has been learnt."""
        self.parameters = Parameters(len(self.mean), population, self.diagonal)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws points (eqs. 38 to 40)."""
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + self._times(z, self._root) * self._sigmas

    def update(self, ranked: np.ndarray) -> None:
        """Learns from a generation, best first. Its points may have been moved, or come from an earlier one."""
        parameters = self.parameters
        mu = parameters.mu

        y = (ranked - self.mean) / self._sigmas
        z = self._times(y, self._inverse_root)
        lengths = np.sqrt(np.einsum("ij,ij->i", z, z)) + 1e-100
        shortening = np.minimum(1, parameters.max_length / lengths[:mu])
        mean_weights = parameters.weights[:mu] * shortening

        y_w = mean_weights @ y[:mu]  # eq. 41
        self.mean = self.mean + y_w * self._sigmas  # eq. 42
        self.generation += 1

        h_sigma = self._update_step_size(mean_weights @ z[:mu])

        c_c = parameters.c_c
        self._p_c *= 1 - c_c  # eq. 45
        if h_sigma:
            self._p_c += math.sqrt(c_c * (2 - c_c) * parameters.mu_eff) * y_w

        negative_weights = parameters.weights[mu:] * len(self.mean) / lengths[mu:] ** 2  # eq. 46
        self._update_covariance(y, np.concatenate([mean_weights * shortening, negative_weights]))
        self._limit_deviations()

    def _update_step_size(self, z_w: np.ndarray) -> bool:
        """Does cumulative step-size adaptation. Gives h_sigma, which is false while sigma grows quickly."""
        parameters = self.parameters
        c_sigma = parameters.c_sigma

        self._p_sigma *= 1 - c_sigma  # eq. 43
        self._p_sigma += math.sqrt(c_sigma * (2 - c_sigma) * parameters.mu_eff) * z_w

        relative_length = math.sqrt(self._p_sigma @ self._p_sigma) / parameters.chi_n
        self.sigma *= math.exp(min(1, c_sigma / parameters.d_sigma * (relative_length - 1)))  # eq. 44

        warm_up = math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation))
        return relative_length < (1.4 + 2 / (len(self.mean) + 1)) * warm_up

    def _update_covariance(self, y: np.ndarray, weights: np.ndarray) -> None:
        """Adds the rank-mu and the rank-one update (eq. 47)."""
        c_1 = self.parameters.c_1
        c_mu = self.parameters.c_mu
        weights = weights * c_mu
        self._covariance *= self.parameters.decay

        if self.diagonal:
            self._covariance += weights @ y**2 + c_1 * self._p_c**2
            self._covariance = np.maximum(self._covariance, CMA.MIN_EIGENVALUE * self._covariance.max())
            self._root = np.sqrt(self._covariance)
            self._inverse_root = 1 / self._root
            return

        self._covariance += (y.T * weights) @ y + c_1 * self._p_c[:, None] * self._p_c
        # The matrix changes slowly, so its decomposition can lag by this many generations.
        lag = math.ceil(0.5 / (len(self.mean) * (c_1 + c_mu)))
        if self.generation % lag == 0:
            self._decompose()

    def _decompose(self) -> None:
        """Takes the roots of the covariance matrix from its eigendecomposition, and limits its condition number."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._covariance)

        floor = CMA.MIN_EIGENVALUE * eigenvalues[-1]
        if eigenvalues[0] < floor:
            eigenvalues = np.maximum(eigenvalues, floor)
            self._covariance = (eigenvectors * eigenvalues) @ eigenvectors.T

        deviations = np.sqrt(eigenvalues)
        self._root = (eigenvectors * deviations).T
        self._inverse_root = (eigenvectors / deviations) @ eigenvectors.T

    def _limit_deviations(self) -> None:
        """Gives each variable its step size, so that no standard deviation is too large, or an integer's too small."""
        deviations = np.sqrt(self._covariance if self.diagonal else self._covariance.diagonal())
        largest = float(deviations.max())

        self.sigma = min(self.sigma, self._max_deviation / largest)
        self.largest_deviation = self.sigma * largest
        self._sigmas = np.maximum(self.sigma, self._min_deviations / deviations)

    def _times(self, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return rows * matrix if self.diagonal else rows @ matrix
