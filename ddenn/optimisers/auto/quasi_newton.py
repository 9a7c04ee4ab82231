"""Local descents by a quasi-Newton method, with gradients from differences. Integers stay as they are."""

import math
from collections.abc import Generator
from typing import TypeVar

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.bfgs import Quadratic, Slope
from ddenn.optimisers.auto.part import URGENT, Batch, GeneratorPart, Run, Steps, faded, scale_at

_FEWEST_STARTS = 4  # random points, of which a descent takes the best
_FIRST_DIFFERENCE, _FIRST_RADIUS = 0.003, 0.1  # as shares of the ranges
_RADIUS_GROWTH = 2.0  # how much longer than the last a step may be
_RISE = 5e-5  # what curvature may add to a difference, as a share of the gain that is expected of the step
_MOST_FAILURES, _LONGER = 2, 100.0  # each failed step multiplies that rise, in case rounding or noise hid the slope
_LENGTHS = np.array([1, 0.4, 2.5, 0.1, 7, 20])  # of the step, in the order in which a round has room for them
_SHORTER = 0.3 ** np.arange(1, 7)
_ENOUGH = 0.3  # with this share of the best length's gain, the full step is taken, since its gradient is known
_MOST_TRIES, _FURTHEST = 8, 10.0  # of a line search that takes one point at a time
_STEPS_A_VARIABLE = 12  # a descent that needs more is on a function that does not suit it
_ABANDON = 0.02  # a descent ends when three steps have closed less than this share of its gap to the best
_SAME_VALLEY = 1e-4  # a descent from elsewhere ends when it comes this near to the best point
_WASTE = 10  # a descent from a random point that ends at once counts as this many, since slopes say little here
_LATER_PRIORITY, _LEADING_PRIORITY, _SLOW_PRIORITY = 1.0, 5.0, 0.7

Result = TypeVar("Result")
Scoring = Generator[np.ndarray, Batch, Result]


class QuasiNewtonSearch(GeneratorPart):
    """The first descent is urgent. Later ones start from random points, and from new bests that other parts find."""

    priority = URGENT

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._real = np.flatnonzero(~self.box.integer)
        self._low, self._high = self.box.low[self._real], self.box.high[self._real]
        self._lowest = np.inf  # of the current descent

    def steps(self) -> Steps:
        while self.run.best is None or self.run.evaluations <= _FEWEST_STARTS:
            yield None
        from_best, reached, wasted = True, np.inf, 0
        while True:
            starts = self.run.best if from_best else (yield self.box.sample(self.rng, self._starts))
            row = comparison.best(starts.errors)
            if starts.errors[row] < np.inf:
                yield from self._descend(starts.points[row], starts.errors[row], from_best)
                wasted += not from_best and self._steps_taken < 3
            self.restarts += 1
            self.priority = faded(_LATER_PRIORITY, self.restarts + _WASTE * wasted)
            reached = min(reached, self._lowest)
            yield None
            from_best = not from_best and comparison.beats(self.run.error, reached)

    @property
    def _starts(self) -> int:
        return max(_FEWEST_STARTS, min(self.run.parallel, 4 * _FEWEST_STARTS))

    def _score(self, points: np.ndarray) -> Scoring[tuple[np.ndarray, np.ndarray]]:
        whole = np.repeat(self._origin[None], len(points), axis=0)
        whole[:, self._real] = points
        batch = yield whole
        self._lowest = min(self._lowest, batch.errors.min())
        return batch.points[:, self._real], batch.errors

    def _descend(self, start: np.ndarray, error: float, from_best: bool) -> Scoring[None]:
        self._origin, self._lowest, size = start, error, len(self._real)
        self._least_rise, errors, failures, radius, priority = 0.0, [error], 0, _FIRST_RADIUS, self.priority
        self._steps_taken = 0
        here = yield from self._first_slope(start[self._real], error)
        while here is not None:
            step = self._model.step(here)
            step *= min(1, radius / np.abs(step).max())
            self._gain = -(here.gradient @ step)
            if not (self._gain > 1e-15 * abs(here.error) and (here.point + step != here.point).any()):
                return
            there = yield from (self._at_once if self.run.parallel > size / 2 + 1 else self._in_turn)(here, step)
            if there is None:
                failures += 1
                if failures > _MOST_FAILURES or self._lowest > self.run.error:
                    return
                self._least_rise = _LONGER * self._rise(here.error)
                here = yield from self._slope_at(here.point, here.error)
                continue
            radius = min(1, max(radius / 2, _RADIUS_GROWTH * np.abs(there.point - here.point).max()))
            self._least_rise *= min(1, abs(there.error / here.error))
            errors.append(there.error)
            self._steps_taken += 1
            here, behind = there, self._lowest - self.run.error
            if self._steps_taken >= 3 and errors[-4] - here.error < _ABANDON * behind:
                return
            if behind > 0 and not from_best and self._distance_to_best(here.point) < _SAME_VALLEY:
                return
            self.priority = max(priority, _LEADING_PRIORITY) if behind <= 0 else priority
            if self._steps_taken >= _STEPS_A_VARIABLE * (size + 2):
                self.priority = _SLOW_PRIORITY

    def _distance_to_best(self, point: np.ndarray) -> float:
        assert self.run.best is not None
        return np.abs(point - self.run.best.points[0, self._real]).max()

    def _first_slope(self, point: np.ndarray, error: float) -> Scoring[Slope | None]:
        """Two differences along each variable give first curvatures too, and so the variables' scales."""
        difference = _FIRST_DIFFERENCE * scale_at(point, self.restarts)
        one = np.where(point + 2 * difference > self._high, -difference, difference)
        other = np.where((point - one >= self._low) & (point - one <= self._high), -one, 2 * one)
        _, errors = yield from self._score(point + np.vstack([np.diag(one), np.diag(other)]))
        slopes = (errors.reshape(2, -1) - error) / [one, other]
        curvatures = 2 * (slopes[0] - slopes[1]) / (one - other)
        gradient = slopes[0] - curvatures * one / 2
        if not np.isfinite(gradient).all() or not np.abs(gradient).max() > 1e-290:
            return None
        self._model = Quadratic(np.maximum(np.abs(curvatures), np.abs(gradient)), self._low, self._high)
        return Slope(point, error, gradient)

    def _rise(self, error: float) -> float:
        return max(_RISE * self._gain, self._least_rise, 2e-15 * abs(error))

    def _slope_at(self, point: np.ndarray, error: float) -> Scoring[Slope | None]:
        neighbours, errors = yield from self._score(self._model.neighbours(point, self._rise(error)))
        return self._model.slope(point, error, neighbours, errors)

    def _move(self, here: Slope, point: np.ndarray, error: float) -> Scoring[Slope | None]:
        self._gain = here.error - error
        there = yield from self._slope_at(point, error)
        if there is not None:
            self._model.learn(here, there)
        return there

    def _along(self, here: Slope, step: np.ndarray, lengths: np.ndarray | float) -> np.ndarray:
        return self._model.clip(here.point + np.reshape(lengths, (-1, 1)) * step)

    def _in_turn(self, here: Slope, step: np.ndarray) -> Scoring[Slope | None]:
        """Searches along the line one point at a time, and then takes differences."""
        tried, length = {0.0: here.error}, 1.0
        for _ in range(_MOST_TRIES):
            _, (tried[length],) = yield from self._score(self._along(here, step, length))
            length, lowest = _next_length(tried, -self._gain), min(tried, key=tried.__getitem__)
            if abs(length - lowest) < 0.2 * lowest:
                break
        return (yield from self._move(here, self._along(here, step, lowest)[0], tried[lowest])) if lowest else None

    def _at_once(self, here: Slope, step: np.ndarray) -> Scoring[Slope | None]:
        """Takes differences at the full step, and tries other lengths in the same round."""
        size = len(step)
        others = 1 if self.run.asynchronous else max(3, -(size + 1) % self.run.parallel)
        lengths = _LENGTHS[: 1 + others]
        line = self._along(here, step, lengths)
        points, errors = yield from self._score(
            np.vstack([self._model.neighbours(line[0], self._rise(here.error)), line])
        )
        full = self._model.slope(points[size], errors[size], points[:size], errors[:size])
        line, errors = points[size:], errors[size:]
        if not errors.min() < here.error:
            line, errors = yield from self._score(self._along(here, step, lengths.min() * _SHORTER))
            full = None
        row = comparison.best(errors)
        if not (gain := here.error - errors[row]) > 0:
            return None
        if full is not None:
            # Where the line is a parabola, the gradient at its best point follows from those at its ends.
            gradient = here.gradient + lengths[row] * (full.gradient - here.gradient)
            parabolic = abs(gain + (here.gradient + gradient) @ (line[row] - here.point) / 2) < 0.1 * gain
            if parabolic or here.error - full.error >= _ENOUGH * gain:
                self._model.learn(here, full)
                return Slope(line[row], errors[row], gradient) if parabolic else full
        return (yield from self._move(here, line[row], errors[row]))


def _next_length(tried: dict[float, float], slope: float) -> float:
    """The minimum of a parabola through the best length so far, kept within a safe distance."""
    lengths = sorted(tried)
    errors = [tried[length] for length in lengths]
    place = errors.index(min(errors))
    if place == 0 or len(lengths) == 2:
        length, curvature = lengths[1], errors[1] - errors[0] - slope * lengths[1]
        share = -slope * length / (2 * curvature) if curvature > 0 else math.inf
        return length * (min(share, _FURTHEST) if place else max(share, 1 / _FURTHEST))
    middle = min(place, len(lengths) - 2)
    a, b, c = lengths[middle - 1 : middle + 2]
    left, right = (errors[middle] - errors[middle - 1]) / (b - a), (errors[middle + 1] - errors[middle]) / (c - b)
    if not left < right < math.inf:
        return _FURTHEST * c if place > middle else (b + c) / 2
    return min((a + b) / 2 - left * (c - a) / (2 * (right - left)), _FURTHEST * c)
