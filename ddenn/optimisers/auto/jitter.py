"""A model of jitter: noise in the last digits of the objective, which is too small to need a race."""

import math
from collections import deque

import numpy as np

from ddenn.optimisers.auto import tuning
from ddenn.optimisers.comparison import INFEASIBLE


class Jitter:
    """Estimates the standard deviation of the jitter at any error. It is 0 for a deterministic objective.

    The engine has measured the jitter once, near the run's first best point. That leaves open whether it is constant,
    or shrinks with the error as rounding does. The local searches settle this by scoring their iterates twice. Until
    then it is taken to shrink, since too low an estimate only wastes evaluations, and too high a one ends searches.
    """

    def __init__(self, measured: float) -> None:
        self.exists = measured > 0
        self._measured = measured
        self._samples: deque[tuple[float, float]] = deque(maxlen=tuning.Jitter.SAMPLES)  # of |error| and deviation
        self._constant = measured
        self._relative = 0.0
        self._error_range = math.inf  # of the run's first points

    def at(self, error: float) -> float:
        """Gives the standard deviation of the jitter at a point with this error."""
        if not self.exists or not error < INFEASIBLE:
            return 0.0
        return self._constant + self._relative * abs(error)

    def share_of_range(self, error: float) -> float:
        """Gives the jitter at this error, relative to the range of the errors of the run's first points."""
        return self.at(error) / self._error_range

    def observe(self, errors: np.ndarray) -> None:
        """Takes errors of the run. The first ones show where the engine measured, and the objective's range."""
        if not self.exists or self._error_range < math.inf:
            return

        errors = errors[errors < INFEASIBLE]
        if len(errors) and not self._samples:
            self._add(float(errors.min()), self._measured)
        if len(errors) and errors.max() > errors.min():
            self._error_range = float(errors.max() - errors.min())

    def add_repeat(self, first: float, second: float) -> None:
        """Takes two errors of the same point."""
        if first != second and math.isfinite(first - second):
            self._add(max(abs(first), abs(second)), abs(first - second) / math.sqrt(2))

    def _add(self, error: float, deviation: float) -> None:
        """Fits constant and relative jitter to the latest samples, and keeps the model with the higher likelihood."""
        self._samples.append((max(abs(error), deviation), deviation))
        sizes, deviations = np.array(self._samples).T

        constant = math.hypot(*deviations) / math.sqrt(len(sizes))
        relative = math.hypot(*deviations / sizes) / math.sqrt(len(sizes))

        # Of two normal models, the one with the lower geometric mean of its deviations is the more likely.
        if relative * np.exp(np.log(sizes).mean()) < tuning.Jitter.FAVOUR_RELATIVE * constant:
            self._constant, self._relative = 0.0, relative
        else:
            self._constant, self._relative = constant, 0.0
