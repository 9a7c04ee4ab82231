"""The rules that repair a component which is out of bounds. To add one, write it and enter it in BOUNDARIES."""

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
    anywhere: Callable[[], np.ndarray]  # draws values uniformly from within the bounds


def wrap(out: OutOfBounds) -> np.ndarray:
    """Applies the 2006 paper's rule, sign(u) (|u| mod 32), to the distance from the middle of the range."""
    middle = (out.low + out.high) / 2
    middle = np.where(out.integer, np.ceil(middle), middle)
    half_width = np.where(middle > out.low, middle - out.low, 1)
    return middle + np.fmod(out.value - middle, half_width)


def clip(out: OutOfBounds) -> np.ndarray:
    """Moves the component to the nearest bound."""
    return out.value.clip(out.low, out.high)


def reflect(out: OutOfBounds) -> np.ndarray:
    """Mirrors the component at the bounds, as often as it takes."""
    width = np.where(out.high > out.low, out.high - out.low, 1)
    return out.low + width - np.abs(np.mod(out.value - out.low, 2 * width) - width)


def redraw(out: OutOfBounds) -> np.ndarray:
    """Draws the component anew."""
    return out.anywhere()


def midpoint(out: OutOfBounds) -> np.ndarray:
    """Goes halfway from the parent to the bound, as SHADE does. An integer rounds towards the bound, to reach it."""
    bound = clip(out)
    offset = (out.parent - bound) / 2
    return bound + np.where(out.integer, np.trunc(offset), offset)


BOUNDARIES = {rule.__name__: rule for rule in (wrap, clip, reflect, redraw, midpoint)}
