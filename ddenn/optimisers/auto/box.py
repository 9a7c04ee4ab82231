"""The coordinates in which the default search works: only the free variables, each with a range of width 1."""

import math

import numpy as np

from ddenn.optimisers.auto.tuning import MANY_VARIABLES, Unbounded
from ddenn.optimisers.comparison import Formulation


class Box:
    """The map between the problem's own space and the search's coordinates, which leave out fixed variables.

    The origin is the allowed value nearest to zero, not the lower bound. So small values keep all their digits, even
    within a range of 1e100.

    Random points come from a *region* of width 1. That is a variable's whole range, unless it has no bounds. Then the
    region lies around the start point, and the searches are free to leave it.
    """

    def __init__(self, formulation: Formulation) -> None:
        space = formulation.space
        self.free = np.flatnonzero(space.high > space.low)
        self.size = len(self.free)

        self.integer = space.integer[self.free]
        self.any_integer = bool(self.integer.any())
        self.unordered = formulation.unordered[self.free] if len(formulation.unordered) else np.zeros(self.size, bool)

        self.lattice = formulation.lattice

        # These are in the units of the space. Adding 0.0 turns -0.0 into 0.0.
        self._constants = space.low + 0.0
        self._low = space.low[self.free] + 0.0
        self._high = space.high[self.free] + 0.0
        self._origin = np.clip(0.0, self._low, self._high)
        self.widths = self._high - self._low  # of the region
        region_low = self._low

        unbounded = space.unbounded[self.free]
        self.any_unbounded = formulation.start is not None and bool(unbounded.any())
        if formulation.start is not None and self.any_unbounded:
            start = formulation.start[self.free]
            self.widths[unbounded] = _region_widths(start[unbounded], formulation.step)
            region_low = np.where(unbounded, start - self.widths / 2, self._low)

        # These are in the coordinates of the box.
        self.low = (self._low - self._origin) / self.widths
        self.high = (self._high - self._origin) / self.widths
        self.region_low = (region_low - self._origin) / self.widths
        self.middle = self.region_low + 0.5
        self.max_length = math.inf if self.any_unbounded else 1.0  # of a step
        self.spacing = self.integer / np.maximum(self.widths, 1)  # between allowed values; 0 for a real variable

    def from_space(self, points: np.ndarray) -> np.ndarray:
        """Converts points of the problem's own space to the coordinates of the box."""
        free = points if self.size == len(self._constants) else points[..., self.free]
        converted = free - self._origin
        converted /= self.widths
        return converted

    def to_space(self, points: np.ndarray) -> np.ndarray:
        """Converts points of the box to the nearest allowed points of the problem's own space."""
        # With a million variables, each further array of this size costs as much as the arithmetic.
        values = points * self.widths
        values += self._origin
        if self.any_integer:
            values = np.where(self.integer, np.rint(values) + 0.0, values)
        np.fmax(values, self._low, out=values)  # unlike `clip`, this also replaces NaN
        np.fmin(values, self._high, out=values)

        whole = values
        if self.size < len(self._constants):
            whole = np.tile(self._constants, (*points.shape[:-1], 1))
            whole[..., self.free] = values
        return self.lattice.nearest(whole) if self.lattice else whole

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Projects points onto the bounds, without rounding their integers."""
        return np.minimum(np.maximum(points, self.low), self.high)

    def resolution(self, point: np.ndarray) -> np.ndarray:
        """Gives the least move along each real variable that changes the point as it is scored, or 0 if any does."""
        if not self.lattice:
            return np.zeros(np.count_nonzero(~self.integer))
        return (self.lattice.resolution(Box.to_space(self, point))[self.free] / self.widths)[~self.integer]

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Gives the points as they would be scored."""
        return self.from_space(self.to_space(points))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws points uniformly from the region. The ends of an integer's range are as likely as its other values."""
        return self.nearest(self.region_low + rng.random((count, self.size)) * (1 + self.spacing) - self.spacing / 2)

    def count(self) -> float:
        """Counts the allowed points. It gives infinity if a variable is real, or if they could never all be scored."""
        if not self.integer.all() or np.log2(self.widths + 1).sum() > 62:
            return math.inf
        return math.prod(int(width) + 1 for width in self.widths)

    def numbered(self, numbers: np.ndarray) -> np.ndarray:
        """Gives the points with these indices in a list of all allowed points, whose `count` must be finite."""
        digits = np.unravel_index(numbers, [int(width) + 1 for width in self.widths])
        return self.low + np.stack(digits, axis=-1) * self.spacing


def _region_widths(start: np.ndarray, step: float | None) -> np.ndarray | float:
    """Gives the width of the region along each variable without bounds, in the units of the space."""
    if step:
        return Unbounded.STEPS * step

    # A few variables may each have their own unit. Many are weights or the like, of which some are small by chance.
    typical = math.sqrt(np.mean(start**2)) or 1.0
    magnitudes = np.where((start == 0) | (len(start) > MANY_VARIABLES), typical, np.abs(start))
    return Unbounded.MAGNITUDES * np.maximum(magnitudes, max(Unbounded.MIN_MAGNITUDE * typical, 1e-100))
