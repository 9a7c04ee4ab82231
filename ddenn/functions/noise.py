"""Finds noise that the user has not declared, and chooses a response that fits its size.

The gauge scores a good point again, outside the budget. An objective that gives the same scores is left alone. Jitter,
which is small beside the objective's range, only widens the steps of the local searches. Larger noise makes the search
race its best points against each other.
"""

import math
from typing import NamedTuple

import numpy as np

from ddenn.functions.record import Restart

# A function may round otherwise on another CPU. A vectorised one, often in float32, may do so on one row than on many.
_ROUNDING = (1e-9, 1e-15)
_VECTORISED_ROUNDING = (1e-5, 1e-7)
_ROUNDING_OF_RANGE = 1e-4  # a vectorised function's, at most, unless its scores are themselves float32
_FINEST_JITTER = 1e-13  # as a share of the value; finite differences bear less than this

_MIN_SAMPLE = 8  # scored points from which the objective's range is judged
_MAX_SAMPLE = 64
_RANGE_QUANTILE = 0.75
_REPEATS_IF_TIED = 2
_REPEATS_TO_MEASURE = 6

# Levels of noise, as shares of the objective's range.
_LARGE_NOISE = 3e-3
_NEGLIGIBLE_NOISE = 1e-6

# Under jitter, a search has stalled if it gains less than so many standard deviations while it doubles in length.
_STALL_DEVIATIONS = 10
_FIRST_STALL_TEST = 100  # evaluations
_FIRST_STALL_TEST_A_VARIABLE = 30
_SHRUNK = 0.1  # noise that has shrunk by this factor follows the value, so a local search can go on


def same_scores(
    first: np.ndarray,
    second: np.ndarray,
    size: np.ndarray | float = 0,
    vectorized: bool = False,
    ranges: np.ndarray | float = math.inf,
) -> bool:
    """Compares scores up to rounding. `size` is that of the scores elsewhere, whose errors stay where terms cancel."""
    relative, absolute = _ROUNDING
    is_same = np.isclose(first, second, rtol=relative, atol=absolute * size)
    return bool((is_same | (vectorized and _same_when_vectorised(first, second, size, ranges))).all())


def _same_when_vectorised(
    first: np.ndarray, second: np.ndarray, size: np.ndarray | float, ranges: np.ndarray | float
) -> np.ndarray:
    """The `ranges` of the scores limit the allowance, or a large constant in them would hide noise and changes."""
    relative, absolute = _VECTORISED_ROUNDING
    with np.errstate(over="ignore", invalid="ignore"):
        are_single = (first.astype(np.float32) == first) & (second.astype(np.float32) == second)
        is_small = np.abs(first - second) <= _ROUNDING_OF_RANGE * np.where(ranges, ranges, math.inf)
    return np.isclose(first, second, rtol=relative, atol=absolute * size) & (are_single | is_small)


def has_ties(objectives: np.ndarray) -> bool:
    """Says whether different points often score the same. Noise in such an objective can hide behind one repeat."""
    sample = objectives[objectives < np.inf][:_MAX_SAMPLE]
    return len(np.unique(sample)) < len(sample)


class Noise(NamedTuple):
    deviation: float  # the standard deviation of the objective
    is_large: bool


class NoiseGauge:
    """Watches one run. It says when a point is to be scored again, and what follows from the repeats.

    With `may_race` false, even large noise counts as jitter.
    """

    def __init__(self, restart: Restart, variables: int, vectorized: bool, may_race: bool) -> None:
        self.found: Noise | None = None  # noise to which the search has yet to respond
        self.is_done = False  # whether the gauge has nothing more to find
        self.values = np.empty(0)  # of the point that is scored again
        self._deviation = restart.noise
        self._vectorized = vectorized
        self._may_race = may_race

        self._sample: list[np.ndarray] = []  # the scores of the first points
        self._best_scores = np.full(1, np.inf)
        self._best_values = np.empty(0)

        self._stall_test_due = 2 * restart.evaluation + _FIRST_STALL_TEST + _FIRST_STALL_TEST_A_VARIABLE * variables
        self._best_at_half_time = math.inf

        self._known_scores = np.empty(0)  # of the point, from the search
        self._repeats: list[np.ndarray] = []
        self._wanted = 0
        self._asked = 0

    def watch(self, values: np.ndarray, matrix: np.ndarray, spent: int) -> None:
        """Takes evaluations of the search."""
        scored = matrix[:, 0] < np.inf
        if not scored.any():
            return

        self._sample += list(matrix[scored][: _MAX_SAMPLE - len(self._sample)])
        place = matrix[:, 0].argmin()
        if matrix[place, 0] < self._best_scores[0]:
            self._best_scores = matrix[place].copy()
            self._best_values = values[place].copy()

        if self._deviation:
            if not self.is_busy and self._has_stalled(spent):
                self._begin(_REPEATS_TO_MEASURE)
        elif len(self._sample) >= _MIN_SAMPLE:
            self.test_now()

    @property
    def is_busy(self) -> bool:
        """Whether it waits for repeats, or for the search to respond."""
        return bool(self._wanted or self.found)

    def test_now(self) -> bool:
        """Begins the first test, if that is still to be made and can be. Says whether the gauge is busy."""
        if self._sample and not self._deviation and not self.is_busy:
            self._begin(_REPEATS_IF_TIED if has_ties(np.array(self._sample)[:, 0]) else 1)
        return self.is_busy

    def _has_stalled(self, spent: int) -> bool:
        if 2 * spent >= self._stall_test_due and self._best_at_half_time == math.inf:
            self._best_at_half_time = self._best_scores[0]
        elif spent >= self._stall_test_due:
            gain = self._best_at_half_time - self._best_scores[0]
            self._best_at_half_time = self._best_scores[0]
            self._stall_test_due = 2 * spent
            return bool(gain < _STALL_DEVIATIONS * self._deviation)
        return False

    def _begin(self, repeats: int) -> None:
        self.values = self._best_values
        self._known_scores = self._best_scores
        self._repeats = []
        self._wanted = repeats
        self._asked = 0

    def ask(self) -> range:
        """Gives the numbers of the repeats that are to be made now. They are negative, as those of all checks are."""
        numbers = range(-1 - self._asked, -1 - self._wanted, -1)
        self._asked = self._wanted
        return numbers

    def tell(self, scores: np.ndarray) -> None:
        """Takes one repeat's scores."""
        self._repeats.append(scores)
        if len(self._repeats) < self._wanted:
            return

        repeats = np.array(self._repeats)
        repeats = repeats[repeats[:, 0] < np.inf]
        if self._wanted < _REPEATS_TO_MEASURE and not self._match_known(repeats):
            self._wanted = _REPEATS_TO_MEASURE
            return

        self._wanted = self._asked = 0
        self.found = self._response(repeats)
        self.is_done = self.found is None

    def _match_known(self, repeats: np.ndarray) -> bool:
        if self._vectorized:
            return same_scores(repeats, self._known_scores, 0, True, self._ranges())
        return bool(np.isclose(repeats, self._known_scores, rtol=_FINEST_JITTER, atol=0).all())

    def _ranges(self) -> np.ndarray:
        return np.quantile(self._sample, _RANGE_QUANTILE, axis=0) - np.min(self._sample, axis=0)

    def _response(self, repeats: np.ndarray) -> Noise | None:
        if len(repeats) < 2 or np.isclose(repeats, repeats[0], rtol=_FINEST_JITTER, atol=0).all():
            return None

        ranges = self._ranges()
        deviations = repeats.std(axis=0, ddof=1)
        deviation = max(float(deviations[0]), np.finfo(float).tiny)

        if not self._deviation:
            return Noise(deviation, self._may_race and bool((deviations > _LARGE_NOISE * ranges).any()))
        if deviation < _SHRUNK * self._deviation:
            return Noise(deviation, False)
        if self._may_race and (deviations > _NEGLIGIBLE_NOISE * ranges).any():
            return Noise(deviation, True)
        return None
