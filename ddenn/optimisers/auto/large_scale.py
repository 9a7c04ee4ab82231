"""An evolution strategy for very many real variables, with time and memory that are linear in them.

It is the weighted multirecombination ES with rescaled mutations (Arnold 2006). The ranks of a generation estimate the
gradient, and the mean moves against it. CMA-ES's cumulation needs about as many evaluations as there are variables to
change the step size. Here the step size follows from the errors of one generation, whatever the dimension.
"""

import math
from statistics import NormalDist

import numpy as np

from ddenn.optimisers.auto.part import Batch, GeneratorPart, Run, Steps, faded
from ddenn.optimisers.auto.tuning import LargeScale, Priority

_CENTRES = 2  # the points that begin each generation: the mean, and its running average


class LargeScaleES(GeneratorPart):
    """Runs the strategy from the start point, or else from the middle of the box. Integers are the best point's."""

    priority = Priority.LARGE_SCALE

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._reals = np.flatnonzero(~self.box.integer) if self.box.any_integer else slice(None)
        self._bounds = SoftBounds(self.box.low[self._reals], self.box.high[self._reals])
        self._start = self.box.middle
        self._strategy: Strategy | None = None

        # Under noise a generation is one round, since only the points of one round can be ranked fairly.
        self._generation_size = (
            run.max_round - run.reserved if run.reserved else run.whole_rounds(LargeScale.GENERATION)
        )

    def warm_start(self, batch: Batch) -> None:
        if self.run.best is not None:
            self._start = self.run.best.points[0]

    def nominee(self) -> np.ndarray | None:
        return None if self._strategy is None else self._whole(self._strategy.average[None])[0]

    def ask(self, limit: int) -> np.ndarray | None:
        if self.run.reserved and limit < self._generation_size:
            return None
        return super().ask(limit)

    def steps(self) -> Steps:
        while True:
            mean = self._bounds.inverse(self._start[self._reals])
            samples = self._generation_size - _CENTRES
            is_elitist = not self.run.formulation.noisy  # under noise a record is mostly luck
            self._strategy = Strategy(mean, self.run.step, self.box.max_length, samples, is_elitist)
            yield from self._search(self._strategy)

            self.restarts += 1
            if self.run.best is not None:
                self._start = self.run.best.points[0]

    def _search(self, strategy: "Strategy") -> Steps:
        """Iterates until the steps are lost in rounding, or another part has left this search behind."""
        while not strategy.has_collapsed():
            errors = (yield self._whole(strategy.sample(self.rng))).errors
            strategy.update(errors)
            strategy.mean = self._bounds.clip(strategy.mean)

            # Under noise the lowest error is luck, and says nothing about progress.
            patience = max(LargeScale.PATIENCE, strategy.last_gain // 2)
            is_idle = strategy.generation - strategy.last_gain > patience and not self.run.formulation.noisy
            if is_idle and self.run.gap_to_best(strategy.lowest_error) > 0:
                return
            self.priority = faded(Priority.IDLE_LARGE_SCALE if is_idle else Priority.LARGE_SCALE, self.restarts)

        self.run.minima.append(strategy.lowest_error)

    def _whole(self, points: np.ndarray) -> np.ndarray:
        """Converts the strategy's points to points of the box."""
        points = self._bounds.apply(points)
        if not self.box.any_integer:
            return points

        whole = np.tile(self._start if self.run.best is None else self.run.best.points[0], (len(points), 1))
        whole[:, self._reals] = points
        return whole


class Strategy:
    """The state of one search. A sample is `mean + sigma * z`, where each entry of z is -1 or 1.

    To second order, a sample's error exceeds the mean's by a *slope* term, which is linear in sigma and differs between
    the samples, and a *curvature* term, which is quadratic and the same for all. Their ratio says how far the mean
    can move, and sigma is adapted to hold it at a target. That is the one-fifth rule, for a larger target.

    On a rugged function one sample may land in a better basin, and recombination would average that away. So an
    elitist search goes back to a sample with the lowest error so far, if the whole next generation fails to match it.

    `step` is the first sigma, if it is known, and `max_length` the longest step that the box allows.
    """

    def __init__(self, mean: np.ndarray, step: float | None, max_length: float, samples: int, is_elitist: bool) -> None:
        self.mean = mean
        self.average = mean  # of the last means, which cancels much of their random walk
        self.generation = 0
        self.lowest_error = math.inf
        self.last_gain = 0  # the generation that gave the lowest error

        self._max_length = max_length
        first_scale = _root_mean_square(mean)
        self._min_scale = LargeScale.HEADROOM * first_scale or LargeScale.SCALE_OF_ZERO
        if step:
            self._min_scale = max(LargeScale.HEADROOM * first_scale, step / LargeScale.MAX_SIGMA)
        self._expansion = 1.0  # how far the limits on sigma and on the step have been lifted

        self.sigma = step or LargeScale.INITIAL_SIGMA * (first_scale or LargeScale.SCALE_OF_ZERO)
        self._finds_scale = not step
        self._failures = 0  # generations in a row in which every sample was worse than the mean
        self._learning_rate = 1.0  # relative to the best one for a sphere

        self._mean_error = math.nan  # of the generation before
        self._predicted_gain = math.nan  # of the last step, if the function were linear

        self._is_elitist = is_elitist
        self._elite: np.ndarray | None = None  # the sample of the last generation that has the lowest error so far

        self._rank_weights = _rank_weights(samples)
        self._shape = samples, len(mean)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Gives the mean, its running average, and then the samples."""
        self._z = 2 * rng.integers(2, size=self._shape, dtype=np.int8) - 1

        points = np.empty((_CENTRES + len(self._z), len(self.mean)))
        points[:_CENTRES] = self.mean, self.average
        samples = np.multiply(self.sigma, self._z, out=points[_CENTRES:])
        samples += self.mean
        return points

    def update(self, errors: np.ndarray) -> None:
        """Takes the errors of the points that `sample` gave, and moves the mean."""
        best = int(errors.argmin())
        unmatched_elite = self._elite if errors[best] > self.lowest_error else None

        self._elite = None
        if errors[best] < self.lowest_error:
            self.lowest_error = float(errors[best])
            self.last_gain = self.generation
            if self._is_elitist and best >= _CENTRES:
                self._elite = self.mean + self.sigma * self._z[best - _CENTRES]

        self._recombine(errors)
        if unmatched_elite is not None:
            self.mean = unmatched_elite
            self._predicted_gain = math.nan

    def _recombine(self, errors: np.ndarray) -> None:
        """Moves the mean against the estimated gradient, and adapts sigma and the learning rate."""
        mean_error, average_error = errors[:_CENTRES]
        errors = errors[_CENTRES:]

        # A start may be far better than any sample. It stays as it is until sigma has shrunk to the scale of its error.
        self._failures = self._failures + 1 if errors.min() > mean_error else 0
        if self._failures and not self.generation:
            self.sigma /= LargeScale.FIRST_SHRINKING
            return

        weights = self._weights(errors)

        # A failed sample is ranked last, and otherwise counts as the worst of those that were scored.
        scored = errors < np.inf
        errors = np.minimum(errors, errors.max(where=scored, initial=-np.inf))
        ratio = _curvature_ratio(errors, mean_error) if scored.mean() > 0.5 else math.inf

        # If few directions matter, the curvature term differs between samples too, and the ratio never grows large.
        ratio = max(ratio, LargeScale.TARGET_RATIO * self._failures / LargeScale.USUAL_FAILURES)

        self._adapt_limits(mean_error, is_flat=bool((errors == mean_error).all()))
        self._adapt_learning_rate(mean_error, average_error)
        scale = self._scale() * self._expansion

        # The rate 1 / (2 ratio) minimises a quadratic. One generation's ratio is rough, so the target stands in for it.
        rate = self._learning_rate / (2 * max(LargeScale.TARGET_RATIO, ratio / 2))
        rate = min(rate, LargeScale.MAX_STEP * scale / (self.sigma * math.sqrt(len(errors))))
        self.mean = self.mean - rate * self.sigma * (weights @ self._z)
        self.average = self.average + (self.mean - self.average) / LargeScale.AVERAGED
        self._predicted_gain = rate * (weights @ errors)
        self._mean_error = mean_error

        self._adapt_sigma(ratio, min(LargeScale.MAX_SIGMA * scale, self._max_length / 2))
        self.generation += 1

    def has_collapsed(self) -> bool:
        """Says whether the samples are lost in the rounding of the mean."""
        return not self.sigma > 1e-15 * np.abs(self.mean).max() + 1e-150

    def _scale(self) -> float:
        """Gives the typical size of a variable."""
        return max(_root_mean_square(self.mean), self._min_scale, 1e-140)

    def _weights(self, errors: np.ndarray) -> np.ndarray:
        """Gives each sample the weight of its rank. Equal errors share a rank, and the weights sum to 0."""
        ordered = np.sort(errors)
        weights = self._rank_weights[ordered.searchsorted(errors) + ordered.searchsorted(errors, "right") - 1]
        return weights - weights.mean()

    def _adapt_sigma(self, ratio: float, max_sigma: float) -> None:
        """Moves the ratio towards its target. The first generations take long strides, to find the scale."""
        speed = LargeScale.SIGMA_SPEED
        if self._finds_scale:
            speed = max(speed, 2 / (2 + self.generation))

        change = min(max(1 - ratio / LargeScale.TARGET_RATIO, -2), 1.5)
        self.sigma = min(self.sigma * math.exp(speed * change), max_sigma)

    def _adapt_learning_rate(self, mean_error: float, average_error: float) -> None:
        """Raises the rate while the mean is ahead of its average, and lowers it while its random walk dominates."""
        if mean_error < average_error:
            self._learning_rate = min(1.0, self._learning_rate * LargeScale.RATE_FACTOR)
        elif mean_error > average_error:
            self._learning_rate = max(LargeScale.MIN_RATE, self._learning_rate / LargeScale.RATE_FACTOR)

    def _adapt_limits(self, mean_error: float, is_flat: bool) -> None:
        """Lifts the limits, as for a trust region, while the function is flat or gains as a linear one would.

        Most of a step is a random walk, which one generation's errors hardly show. Without the limits it would soon
        drown the structure of a start point, such as a network's weights.
        """
        is_linear = self._mean_error - mean_error > LargeScale.LINEAR_GAIN * self._predicted_gain
        factor = LargeScale.EXPANSION if is_flat or is_linear else 1 / LargeScale.EXPANSION
        self._expansion = min(max(self._expansion * factor, 1.0), LargeScale.MAX_EXPANSION)


def _root_mean_square(point: np.ndarray) -> float:
    return math.sqrt(point @ point / len(point))


def _rank_weights(samples: int) -> np.ndarray:
    """Gives a weight for each whole and half rank, from the best sample to the worst.

    On a sphere, the best weights are the expected order statistics of a normal sample (Blom's approximation). These
    are skewed towards the good samples, since elsewhere a bad one mostly shows curvature, and not the gradient.
    """
    ranks = np.arange(2, 2 * samples + 1) / 2
    normal_scores = np.array([NormalDist().inv_cdf((rank - 0.375) / (samples + 0.25)) for rank in ranks])

    weights = -np.exp(-LargeScale.SKEW * normal_scores)
    return (weights - weights[::2].mean()) / weights[::2].std() * normal_scores[::2].std()


def _curvature_ratio(errors: np.ndarray, mean_error: float) -> float:
    """Gives the samples' mean excess over the error at their centre, in their standard deviations."""
    excess = errors - mean_error
    if not mean_error < np.inf or not excess.any():
        return 0.0

    excess = excess / np.abs(excess).max()
    return float(excess.mean() / excess.std(ddof=1))


class SoftBounds:
    """A smooth map onto the box: the identity, but a parabola near each bound, whose vertex lies on that bound.

    A minimum on a bound so becomes an ordinary one. Clipping would put a kink there, at which sigma collapses.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self._margin = LargeScale.BOUND_MARGIN
        self._low = low
        self._high = high

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Maps rows of the strategy's coordinates into the box."""
        inner_low = self._low + self._margin
        inner_high = self._high - self._margin
        near = np.flatnonzero((points.min(axis=0) < inner_low) | (points.max(axis=0) > inner_high))
        if not len(near):
            return points

        below = np.maximum(inner_low[near] - points[:, near], 0)
        above = np.maximum(points[:, near] - inner_high[near], 0)
        mapped = points.copy()
        mapped[:, near] += (below**2 - above**2) / (4 * self._margin)
        return mapped

    def inverse(self, point: np.ndarray) -> np.ndarray:
        """Gives the strategy's coordinates of a point of the box."""
        margin = self._margin
        from_low = np.maximum(point - self._low, 0)
        from_high = np.maximum(self._high - point, 0)
        point = np.where(from_low < margin, self._low - margin + 2 * np.sqrt(margin * from_low), point)
        return np.where(from_high < margin, self._high + margin - 2 * np.sqrt(margin * from_high), point)

    def clip(self, point: np.ndarray) -> np.ndarray:
        """Keeps a point between the vertices of the parabolas."""
        return np.clip(point, self._low - self._margin, self._high + self._margin)
