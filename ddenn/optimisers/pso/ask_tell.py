"""Gives `ask` and `tell` to a method whose iteration is written straight through, as its paper's pseudocode is."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ddenn.optimisers import comparison
from ddenn.optimisers.protocol import Space

Asking = Generator[np.ndarray, np.ndarray, None]  # yields candidates, and is sent their errors


class AskTell:
    """The base of an optimiser whose iteration is a generator.

    A subclass writes `_iterate`, and names in `_KEPT` the attributes that last from one iteration to the next.
    A generator cannot be stored. So the state is that of the iteration's start with the errors told since, and
    `restore` tells them again.
    """

    _KEPT: tuple[str, ...] = ()

    def __init__(self, space: Space, first: np.ndarray, most_evaluations: int) -> None:
        self.space = space
        self.iteration = 0
        self.best, self.error = space.nearest(first), np.inf

        self._asking: Asking | None = None
        self._told = np.zeros(most_evaluations + 1)  # the errors told in this iteration, and room for a NaN after them
        self._told_count = 0

    def _iterate(self) -> Asking:
        raise NotImplementedError

    def ask(self) -> np.ndarray:
        """Gives the next candidates, one in each row and all within the space. They stay the same until `tell`."""
        if self._asking is None:
            self._at_start = self._copies()
            self._asking = self._iterate()
            self._hold(next(self._asking))
        return self._asked

    def tell(self, errors: ArrayLike) -> None:
        """Takes an error for each candidate. One that is NaN or infinite never becomes a best."""
        asked, told = self.ask(), np.asarray(errors, float)
        if told.shape != (len(asked),):
            raise ValueError(f"expected an error for each of {len(asked)} candidates, not the shape {told.shape}")

        told = comparison.as_errors(told)
        if comparison.beats(told.min(), self.error):
            self.best, self.error = asked[comparison.best(told)].copy(), float(told.min())

        self._told[self._told_count : self._told_count + len(told)] = told
        self._told_count += len(told)

        assert self._asking
        try:
            self._hold(self._asking.send(told))
        except StopIteration:
            self.iteration += 1
            self._asking, self._told_count = None, 0

    def _hold(self, points: np.ndarray) -> None:
        whole = self.space.integer.any()
        self._asked = self.space.nearest(points) if whole else points.clip(self.space.low, self.space.high)

    def _copies(self) -> dict[str, Any]:
        return {name: np.array(getattr(self, name)) for name in ("iteration", "best", "error", *self._KEPT)}

    def state(self) -> dict[str, Any]:
        """Gives the numbers and arrays from which `restore` takes the run up, after any `tell`."""
        told = np.where(np.arange(len(self._told)) < self._told_count, self._told, np.nan)
        return (self._at_start if self._asking else self._copies()) | {"told": told}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes the run up from what `state` gave."""
        for name in ("iteration", "best", "error", *self._KEPT):
            value = np.array(state[name])
            setattr(self, name, value if value.ndim else value.item())

        self._asking, self._told_count = None, 0
        told = np.asarray(state["told"])
        while not np.isnan(told[self._told_count]):
            self.tell(told[self._told_count : self._told_count + len(self.ask())])
