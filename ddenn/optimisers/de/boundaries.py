"""What becomes of a component that has left its bounds. To add a rule, write it and enter it in BOUNDARIES."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Strays(NamedTuple):
    """The components that are out of bounds, with an entry for each in every array."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray
    parent: np.ndarray  # the same component of the member that the trial vector would replace
    anywhere: Callable[[], np.ndarray]  # draws values evenly from within the bounds


def wrap(s: Strays) -> np.ndarray:
    """The paper's sign(u) (|u| mod 32), measured from the middle of the range."""
    middle = np.where(s.integer, np.ceil((s.low + s.high) / 2), (s.low + s.high) / 2)
    return middle + np.fmod(s.value - middle, np.where(middle > s.low, middle - s.low, 1))


def clip(s: Strays) -> np.ndarray:
    return s.value.clip(s.low, s.high)


def reflect(s: Strays) -> np.ndarray:
    width = np.where(s.high > s.low, s.high - s.low, 1)
    return s.low + width - np.abs(np.mod(s.value - s.low, 2 * width) - width)


def redraw(s: Strays) -> np.ndarray:
    return s.anywhere()


def midpoint(s: Strays) -> np.ndarray:
    """Halfway from the parent to the bound, as in SHADE. An integer rounds towards the bound, to reach it."""
    bound = clip(s)
    left = (s.parent - bound) / 2
    return bound + np.where(s.integer, np.trunc(left), left)


BOUNDARIES = {rule.__name__: rule for rule in (wrap, clip, reflect, redraw, midpoint)}
