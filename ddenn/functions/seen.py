"""The points that a run has asked for, so that none is evaluated twice."""

import numpy as np

from ddenn.functions.record import keys_of

_FEW_ROWS = 64  # for fewer, fingerprints take longer than keys do
_MULTIPLIER = 0x9E3779B97F4A7C15  # any odd number whose powers look random


class SeenPoints:
    """Gives each point its evaluation's number.

    Most searches never repeat a point, and a point's key costs more than a cheap evaluation does. So large batches are
    known only by their fingerprints, until one of those comes again.
    """

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._fingerprints: set[int] = set()
        self._without_keys: list[tuple[np.ndarray, int]] = []  # batches of values, each with its first number

    def __len__(self) -> int:
        return len(self._numbers) + len(self._fingerprints)

    def add_if_all_new(self, values: np.ndarray, first: int, count: int) -> bool:
        """Numbers the first `count` rows from `first` on, unless a row is a repeat. Says whether it did."""
        if not self._numbers and count == len(values) and count >= _FEW_ROWS:
            known = len(self._fingerprints)
            self._fingerprints.update(_fingerprints(values).tolist())
            if len(self._fingerprints) == known + count:
                self._without_keys.append((values, first))
                return True

        numbers, keys = self.numbers(), keys_of(values)
        if len(set(keys)) < len(keys) or not numbers.keys().isdisjoint(keys):
            return False
        numbers.update(zip(keys, range(first, first + count), strict=False))
        return True

    def numbers(self) -> dict[bytes, int]:
        """Gives the numbers by the points' keys. The caller may change them."""
        for values, first in self._without_keys:
            self._numbers.update(zip(keys_of(values), range(first, first + len(values)), strict=True))
        self._without_keys.clear()
        self._fingerprints.clear()
        return self._numbers


def _fingerprints(values: np.ndarray) -> np.ndarray:
    """Hashes each row's bits by a polynomial. Equal rows get equal results, and others seldom do."""
    powers = np.full(values.shape[1], _MULTIPLIER, np.uint64).cumprod()
    return np.ascontiguousarray(values, np.float64).view(np.uint64) @ powers
