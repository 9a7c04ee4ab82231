"""The check of the points that a search is to begin from, for functions and networks alike."""

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space


def check_start(points: np.ndarray, space: Space, part: str = "variable") -> None:
    """Refuses rows of `points` that do not lie in `space`. `part` is what a message calls one of a point's numbers."""
    if points.shape[1] != space.size:
        raise InputError(f"the start point has {points.shape[1]:,} numbers, but the problem has {space.size:,} {part}s")
    if len(outside := np.argwhere((points < space.low) | (points > space.high))):
        point, place = outside[0]
        raise InputError(
            f"{part} {place} of the start point is {points[point, place]:g}, outside its bounds "
            f"({space.low[place]:g}, {space.high[place]:g})"
        )
