"""Labelled rows, as trainers take them."""

from typing import NamedTuple, Self

import numpy as np


class _Pair(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # class numbers, or floats for regression


class Rows(_Pair):
    """The pair `x, y`, with what else is known of each row."""

    groups: np.ndarray | None  # rows with the same number stay on one side of every split
    times: np.ndarray | None  # with these, later rows validate what earlier rows trained
    seen: np.ndarray | None  # of test rows: whether a training row has the same values, before any rounding

    def __new__(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
        seen: np.ndarray | None = None,
    ) -> Self:
        rows = super().__new__(cls, x, y)
        rows.groups, rows.times, rows.seen = groups, times, seen
        return rows

    def take(self, which: np.ndarray | slice) -> "Rows":
        """Some of the rows, with all that is known of them."""
        known = (None if column is None else column[which] for column in (self.groups, self.times, self.seen))
        return Rows(self.x[which], self.y[which], *known)

    @property
    def are_independent(self) -> bool:
        """Whether a split may put any row on either side."""
        return self.groups is None and self.times is None
