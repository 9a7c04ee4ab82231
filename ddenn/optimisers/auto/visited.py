"""The set of visited points, which keeps rounds full of new points where a search would repeat itself."""

import math

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.tuning import Repeats


class Visited:
    """The points that a run has asked for. They are in the problem's own space, as the engine sees them."""

    def __init__(self, box: Box, rng: np.random.Generator) -> None:
        self.box = box
        self.rng = rng
        self._hashes: set[int] = set()
        self._allowed = box.count()
        self._enumerated = 0  # how far a finite space has been walked through

    def add(self, points: np.ndarray) -> list[int]:
        """Notes the points, and gives the rows of those that are not new."""
        hashes = self._hashes
        if len(hashes) > Repeats.MAX_REMEMBERED:
            hashes.clear()

        as_bytes = np.ascontiguousarray(points).view(f"V{points[0].nbytes}").ravel().tolist()
        repeated = []
        for row, key in enumerate(map(hash, as_bytes)):
            if key in hashes:
                repeated.append(row)
            hashes.add(key)
        return repeated

    def renew(self, points: np.ndarray) -> None:
        """Notes the points, and replaces in place those that are not new, while the space has new ones."""
        repeated = np.array(self.add(points), np.intp)

        for _ in range(Repeats.RANDOM_MOVES):
            if not len(repeated) or len(self._hashes) >= self._allowed:
                return
            points[repeated] = self.box.to_space(self._neighbours(self.box.from_space(points[repeated])))
            repeated = repeated[self.add(points[repeated])]

        # No neighbour was new, so a finite space is walked through in order.
        while len(repeated) and self._enumerated < self._allowed < math.inf:
            repeated = repeated[: int(self._allowed) - self._enumerated]
            points[repeated] = self.box.to_space(self.box.numbered(self._enumerated + np.arange(len(repeated))))
            self._enumerated += len(repeated)
            repeated = repeated[self.add(points[repeated])]

    def _neighbours(self, points: np.ndarray) -> np.ndarray:
        """Changes one variable of each point: an integer by 1, a choice to any, and a real by a log-uniform amount."""
        box = self.box
        rows = np.arange(len(points))
        variables = self.rng.integers(box.size, size=len(points))
        amount, side = self.rng.random((2, len(points)))

        spacing = box.spacing[variables]
        low = box.low[variables]
        old = points[rows, variables]

        step = np.copysign(np.where(box.integer[variables], spacing, Repeats.MIN_REAL_MOVE**amount), side - 0.5)
        leaves_box = np.abs(old + step - low - 0.5) > 0.5 + spacing / 2
        stepped = np.where(leaves_box, old - step, old + step)

        any_choice = low + amount * (1 + spacing) - spacing / 2
        points[rows, variables] = np.where(box.unordered[variables], any_choice, stepped)
        return points
