"""The interface between problems and optimisers.

A problem has a `Space` and scores candidates. An `Optimiser` asks for scores and is told them. Neither knows anything
else of the other, nor of ranks or files.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

NO_BOUND = 1e100  # a real variable from -NO_BOUND to NO_BOUND has no bounds


class Space(NamedTuple):
    """The variables of a problem, with one entry for each in every array. Both bounds are allowed values."""

    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray

    @classmethod
    def uniform(cls, size: int, low: float, high: float, integer: bool = False) -> "Space":
        """Makes a space of `size` variables with the same bounds."""
        return cls(np.full(size, float(low)), np.full(size, float(high)), np.full(size, integer))

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.low)

    @property
    def unbounded(self) -> np.ndarray:
        """Which variables have no bounds."""
        return (self.low <= -NO_BOUND) & (self.high >= NO_BOUND) & ~self.integer

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Gives the allowed points that are nearest to `points`. Halves round to even, and zero is never -0.0."""
        return np.where(self.integer, np.rint(points), points).clip(self.low, self.high) + 0.0


class Optimiser(Protocol):
    """One run of a method. All that it does follows from its settings, its run's number and the errors it is told."""

    iteration: int  # the one that the next candidates belong to; in iteration 0 the first points are scored
    best: np.ndarray  # the run's result so far
    error: float  # of `best`; infinite until a finite error has been told

    def ask(self) -> np.ndarray:
        """Gives the next candidates, one in each row and all within the space. They stay the same until `tell`."""

    def tell(self, errors: np.ndarray) -> None:
        """Takes an error for each candidate. An infinite one never becomes a best. An iteration may take many asks."""

    def observe(self) -> dict[str, Any]:
        """Gives the current values of the method's columns in the trace, `diversity` among them."""

    def state(self) -> dict[str, Any]:
        """Gives the numbers and arrays from which `restore` continues. Their shapes stay the same throughout a run."""

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continues the run from what `state` gave."""
