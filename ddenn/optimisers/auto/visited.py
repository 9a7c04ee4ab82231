"""Keeps a round full of new points, where a search would ask again for ones that have been scored."""

import math

import numpy as np

from ddenn.optimisers.auto.box import Box

_MOST_KEPT = 2**21  # points; past this they are forgotten, and the engine still answers those that it knows
_TRIES = 6
_LEAST_REAL_MOVE = 1e-9


class Visited:
    """The points that a run has asked for. They are in the problem's own space, as the engine sees them."""

    def __init__(self, box: Box, rng: np.random.Generator) -> None:
        self.box, self.rng = box, rng
        self._hashes: set[int] = set()
        self._count, self._listed = box.count(), 0

    def add(self, points: np.ndarray) -> list[int]:
        """Notes the points, and gives the places of those that are not new."""
        hashes = self._hashes
        if len(hashes) > _MOST_KEPT:
            hashes.clear()
        repeated = []
        for place, row in enumerate(np.ascontiguousarray(points).view(f"V{points[0].nbytes}").ravel().tolist()):
            if (key := hash(row)) in hashes:
                repeated.append(place)
            hashes.add(key)
        return repeated

    def renew(self, points: np.ndarray) -> None:
        """Notes the points, and moves those that are not new to new ones nearby, while there are any."""
        repeated = np.array(self.add(points), np.intp)
        for _ in range(_TRIES):
            if not len(repeated) or len(self._hashes) >= self._count:
                return
            points[repeated] = self.box.to_space(self._moved(self.box.from_space(points[repeated])))
            repeated = repeated[self.add(points[repeated])]
        while len(repeated) and self._listed < self._count < math.inf:
            repeated = repeated[: int(self._count) - self._listed]
            points[repeated] = self.box.to_space(self.box.numbered(self._listed + np.arange(len(repeated))))
            self._listed += len(repeated)
            repeated = repeated[self.add(points[repeated])]

    def _moved(self, points: np.ndarray) -> np.ndarray:
        """Changes one variable of each point: an integer by 1, a choice to any, and a real one by any amount."""
        box, rows = self.box, np.arange(len(points))
        which, (size, side) = self.rng.integers(box.size, size=len(rows)), self.rng.random((2, len(rows)))
        spacing, low, old = box.spacing[which], box.low[which], points[rows, which]
        step = np.copysign(np.where(box.integer[which], spacing, _LEAST_REAL_MOVE**size), side - 0.5)
        new = np.where(np.abs(old + step - low - 0.5) > 0.5 + spacing / 2, old - step, old + step)
        points[rows, which] = np.where(box.unordered[which], low + size * (1 + spacing) - spacing / 2, new)
        return points
