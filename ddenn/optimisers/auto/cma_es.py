"""CMA-ES: samples from a normal distribution that learns the shape of the valley (Hansen 2016, arXiv:1604.00772)."""

import math

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Part, Run, faded, scale_at
from ddenn.optimisers.auto.shade import NARROW, converged

_MOST_CORRELATED = 100  # variables; past this only their own variances are learnt (Ros and Hansen 2008)
_MOST_SAMPLES, _MOST_VALUES = 1024, 2**22  # in a generation
_FIRST_SPREAD, _MOST_SPREAD = 0.2, 0.5  # standard deviations, as shares of the ranges
_GROWTH = 3  # of the samples at a restart
_NOISY_SPAN, _CLEARLY = 10, 0.7  # generations in each of two spans; the share of their pairs that must show a gain
_NOISY_GENERATIONS = 70  # the samples double only once the run could have paid for this many generations
_WINDOW = 20  # evaluations for each variable, over which progress is judged
_HOPELESS = 1e-3
_NEARBY_AFTER = 300  # evaluations for each variable
_NARROWEST = 0.02  # of the first spread
_FLATTEST = 1e-16  # the least variance, as a share of the greatest


class _Rates:
    """The weights and learning rates of the tutorial's Table 1."""

    def __init__(self, size: int, samples: int, diagonal: bool) -> None:
        raw = math.log((samples + 1) / 2) - np.log(np.arange(1, samples + 1))
        good, bad = raw[raw > 0], raw[raw <= 0]
        self.parents, self.mass = len(good), good.sum() ** 2 / (good @ good)
        self.spread_path = (self.mass + 2) / (size + self.mass + 3)
        self.damping = 1 + 2 * max(0, math.sqrt((self.mass - 1) / (size + 1)) - 1) + self.spread_path
        self.shape_path = (4 + self.mass / size) / (size + 4 + 2 * self.mass / size)
        faster = (size + 2) / 3 if diagonal else 1
        self.rank_one = faster * 2 / ((size + 1.3) ** 2 + self.mass)
        rank_many = faster * 2 * (self.mass - 1.75 + 1 / self.mass) / ((size + 2) ** 2 + self.mass)
        self.rank_many = min(1 - self.rank_one, rank_many)
        negative = min(
            1 + self.rank_one / self.rank_many,
            1 + 2 * bad.sum() ** 2 / (bad @ bad) / (self.mass + 2),
            (1 - self.rank_one - self.rank_many) / (size * self.rank_many),
        )
        self.weights = np.concatenate([good / good.sum(), bad / -bad.sum() * negative])
        self.kept = 1 - self.rank_one - self.rank_many * self.weights.sum()
        self.usual_length = math.sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
        self.longest = math.sqrt(size) + 2 * size / (size + 2)  # of a step that was not drawn as it stands


class Distribution:
    """A mean, an overall spread and a shape."""

    def __init__(self, mean: np.ndarray, spread: float, samples: int, spacing: np.ndarray) -> None:
        size = len(mean)
        self.mean, self.spread, self.generation = mean, spread, 0
        self.diagonal = size > _MOST_CORRELATED
        self.rates = _Rates(size, samples, self.diagonal)
        self._shape = np.ones(size) if self.diagonal else np.eye(size)
        self._root = self._inverse_root = self._shape.copy()
        self._spread_path, self._shape_path = np.zeros((2, size))
        # An integer keeps a chance of changing, however narrow the distribution becomes (Marty et al. 2024).
        self._least_deviations = spacing * min(0.2, self.rates.mass / size)
        self._rescale()

    def _times(self, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return rows * matrix if self.diagonal else rows @ matrix

    def _rescale(self) -> None:
        deviations = np.sqrt(self._shape if self.diagonal else self._shape.diagonal())
        widest = float(deviations.max())
        self.spread = min(self.spread, _MOST_SPREAD / widest)
        self.widest = self.spread * widest
        self._scales = np.maximum(self.spread, self._least_deviations / deviations)

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.mean + self._times(rng.standard_normal((count, len(self.mean))), self._root) * self._scales

    def learn(self, ranked: np.ndarray) -> None:
        """Takes a generation, best first. Its points may have been moved, or drawn from an earlier distribution."""
        rates, size, parents = self.rates, len(self.mean), self.rates.parents
        steps = (ranked - self.mean) / self._scales
        white = self._times(steps, self._inverse_root)
        lengths = np.sqrt(np.einsum("ij,ij->i", white, white)) + 1e-100
        shortened = np.minimum(1, rates.longest / lengths[:parents])
        pulls = rates.weights[:parents] * shortened
        step = pulls @ steps[:parents]
        self.mean = self.mean + step * self._scales
        self.generation += 1

        rate = rates.spread_path
        self._spread_path *= 1 - rate
        self._spread_path += math.sqrt(rate * (2 - rate) * rates.mass) * (pulls @ white[:parents])
        length = math.sqrt(self._spread_path @ self._spread_path) / rates.usual_length
        self.spread *= math.exp(min(1, rate / rates.damping * (length - 1)))
        self._shape_path *= 1 - rates.shape_path
        if length < (1.4 + 2 / (size + 1)) * math.sqrt(1 - (1 - rate) ** (2 * self.generation)):
            self._shape_path += math.sqrt(rates.shape_path * (2 - rates.shape_path) * rates.mass) * step

        weights = np.concatenate([pulls * shortened, rates.weights[parents:] * size / lengths[parents:] ** 2])
        weights *= rates.rank_many
        self._shape *= rates.kept
        if self.diagonal:
            self._shape += weights @ steps**2 + rates.rank_one * self._shape_path**2
            self._shape = np.maximum(self._shape, _FLATTEST * self._shape.max())
            self._root = np.sqrt(self._shape)
            self._inverse_root = 1 / self._root
        else:
            self._shape += (steps.T * weights) @ steps + rates.rank_one * self._shape_path[:, None] * self._shape_path
            if not self.generation % math.ceil(0.5 / (size * (rates.rank_one + rates.rank_many))):
                self._decompose()
        self._rescale()

    def _decompose(self) -> None:
        variances, axes = np.linalg.eigh(self._shape)
        if variances[0] < (least := _FLATTEST * variances[-1]):
            variances = np.maximum(variances, least)
            self._shape = (axes * variances) @ axes.T
        deviations = np.sqrt(variances)
        self._root, self._inverse_root = (axes * deviations).T, (axes / deviations) @ axes.T


class CMAES(Part):
    """Begins anew with three times as many samples whenever it has converged, which smooths over more local optima.

    Under noise it also doubles its samples, without beginning anew, whenever the noise hides its progress.
    """

    priority, movable = 2.0, True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._given = 0
        fewest = 4 + 3 * math.log(self.box.size)
        self._most = min(_MOST_SAMPLES, max(_MOST_VALUES / self.box.size, fewest))
        self._resize(fewest)
        # Under noise the spread shrinks slowly, so it begins smaller.
        self._begin(self.box.low + 0.5, _FIRST_SPREAD / 2 if run.formulation.noisy else _FIRST_SPREAD)

    def _resize(self, samples: float) -> None:
        self.samples = self.run.whole_rounds(int(min(samples, self._most)) + self.run.reserved) - self.run.reserved
        if self.run.reserved and self.samples > (a_round := self.run.most_points - self.run.reserved):
            self.samples = a_round * round(self.samples / a_round)

    def _begin(self, mean: np.ndarray, spread: float) -> None:
        self.distribution = Distribution(mean, spread, self.samples, self.box.spacing)
        self._first_spread = spread
        self._under_way: dict[int, np.ndarray] = {}
        self._points, self._errors = list[np.ndarray](), list[np.ndarray]()
        self._asked = self._told = 0  # since the last generation
        self._lowest, self._middle = list[float](), list[float]()  # the errors of each generation

    def warm_start(self, batch: Batch) -> None:
        if self.run.best is not None:
            self._begin(self.run.best.points[0], _FIRST_SPREAD / 2)

    def nominee(self) -> np.ndarray:
        return self.distribution.mean

    def ask(self, limit: int) -> np.ndarray | None:
        count = 1 if self.run.asynchronous else self.samples - self._asked
        # Under noise it takes whole rounds, since only the points of one round can be ranked fairly.
        if not count or (self.run.reserved and limit < min(count, self.run.most_points - self.run.reserved)):
            return None
        points = self._under_way[self._given] = self.distribution.sample(self.rng, min(count, limit))
        self._given, self._asked = self._given + len(points), self._asked + len(points)
        return points

    def tell(self, first: int, batch: Batch) -> None:
        if (drawn := self._under_way.pop(first, None)) is None:  # before a restart
            return
        points, drawn = batch.points, drawn[: len(batch.points)]
        if self.run.formulation.noisy:  # steps cut short by a bound would shrink the spread faster than it can learn
            points = np.where(self.box.clip(drawn) == drawn, points, drawn)
        if self.box.any_integer:  # rounding would hide the variance of an integer that stays the same
            points = np.where(np.abs(points - drawn) <= self.box.spacing / 2, drawn, points)
        self._points.append(points)
        self._errors.append(batch.errors)
        self._told += len(points)
        if self._told == self.samples:
            self._after_generation()

    def _after_generation(self) -> None:
        points, errors, rounds = np.concatenate(self._points), np.concatenate(self._errors), self._errors
        self._points, self._errors, self._asked, self._told = [], [], 0, 0
        order = comparison.ranking(errors)
        self._lowest.append(float(errors[order[0]]))
        self._middle.append(float(errors[order[len(order) // 2]]))
        if self._lowest[-1] == errors[order[len(order) * 3 // 4]]:  # on a plateau, look further
            self.distribution.spread *= 1.4
        if self.run.reserved:  # each round met its own noise, so a point counts by its rank within its round
            places = np.concatenate([(comparison.ranking(each).argsort() + 0.5) / len(each) for each in rounds])
            order = np.lexsort((errors, places))
        self.distribution.learn(points[order])
        if self.run.formulation.noisy:
            self.distribution.mean = self.box.clip(self.distribution.mean)
        if self._finished():
            self.restarts += 1
            self._restart()
        elif self.run.formulation.noisy and self.samples < self._most and self._lost_in_noise():
            self._resize(2 * self.samples)
            self.distribution.rates = _Rates(self.box.size, self.samples, self.distribution.diagonal)
            self._lowest, self._middle = [], []

    def _lost_in_noise(self) -> bool:
        """Whether the last generations were not clearly better than those before them."""
        if len(self._middle) < 2 * _NOISY_SPAN or self.run.evaluations < _NOISY_GENERATIONS * self.samples:
            return False
        earlier, later = np.reshape(self._middle[-2 * _NOISY_SPAN :], (2, -1))
        return bool(np.mean(later[:, None] < earlier) < _CLEARLY)

    def _restart(self) -> None:
        self._resize(_GROWTH * self.samples)
        self._begin(self.box.low + 0.1 + 0.8 * self.rng.random(self.box.size), _FIRST_SPREAD)

    def _finished(self) -> bool:
        distribution, window = self.distribution, 5 + int(_WINDOW * self.box.size / self.samples)
        if not distribution.widest > 1e-15 * np.abs(distribution.mean).max() + 1e-150:
            return True
        if distribution.widest < NARROW * self._first_spread and min(self._lowest[-window:]) > self.run.error:
            return True
        if len(self._lowest) < window:
            return False
        recent = self._lowest[-window:]
        if self._lowest[-2 * window :].count(recent[0]) == 2 * window:
            return True
        if converged(min(recent), max(*recent, self._middle[-1]), self.run.error, _HOPELESS):
            return True
        span = max(2 * window, len(self._lowest) // 4)
        if len(self._lowest) % window or len(self._lowest) < 3 * span:
            return False
        return all(
            np.median(past[-span:]) >= np.median(past[-2 * span : -span]) for past in (self._lowest, self._middle)
        )


class LocalCMAES(CMAES):
    """Small searches around the best point, at scales that the wide ones pass through only once."""

    priority = 0.5

    def ask(self, limit: int) -> np.ndarray | None:
        if not self._given:
            if self.run.best is None or self.run.evaluations < _NEARBY_AFTER * self.box.size:
                return None
            self._restart()
        return super().ask(limit)

    def _restart(self) -> None:
        centre = self.distribution.mean if self.run.best is None else self.run.best.points[0]
        self._begin(centre, _FIRST_SPREAD * _NARROWEST ** self.rng.random() * scale_at(centre, self.restarts))
        self.priority = faded(LocalCMAES.priority, self.restarts)
