"""What becomes of a component that has left its bounds. To add a rule, write it and enter it in BOUNDARIES."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class OutOfBounds(NamedTuple):
    """The components that are out of bounds, with an entry for each in every array."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray
    parent: np.ndarray  # the same component of the member that the trial vector would replace
    anywhere: Callable[[], np.ndarray]  # draws values evenly from within the bounds


def wrap(out: OutOfBounds) -> np.ndarray:
    """The paper's sign(u) (|u| mod 32), measured from the middle of the range."""
    middle = np.where(out.integer, np.ceil((out.low + out.high) / 2), (out.low + out.high) / 2)
    return middle + np.fmod(out.value - middle, np.where(middle > out.low, middle - out.low, 1))


def clip(out: OutOfBounds) -> np.ndarray:
    return out.value.clip(out.low, out.high)


def reflect(out: OutOfBounds) -> np.ndarray:
    width = np.where(out.high > out.low, out.high - out.low, 1)
    return out.low + width - np.abs(np.mod(out.value - out.low, 2 * width) - width)


def redraw(out: OutOfBounds) -> np.ndarray:
    return out.anywhere()


def midpoint(out: OutOfBounds) -> np.ndarray:
    """Halfway from the parent to the bound, as in SHADE. An integer rounds towards the bound, to reach it."""
    bound = clip(out)
    left = (out.parent - bound) / 2
    return bound + np.where(out.integer, np.trunc(left), left)


BOUNDARIES = {rule.__name__: rule for rule in (wrap, clip, reflect, redraw, midpoint)}
