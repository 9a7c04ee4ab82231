"""The check of the points that a search is to begin from, for functions and networks alike."""

import numpy as np

from ddenn.data.encoder import in_full
from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space


def check_start(points: np.ndarray, space: Space, part: str = "variable") -> None:
    """Refuses rows of `points` that do not lie in `space`. `part` is what a message calls one of a point's numbers."""
    if points.shape[1] != space.size:
        raise InputError(f"the start point has {points.shape[1]:,} numbers, but the problem has {space.size:,} {part}s")
    if len(outside := np.argwhere((points < space.low) | (points > space.high))):
        point, place = outside[0]
        value, low, high = map(in_full, (points[point, place], space.low[place], space.high[place]))
        raise InputError(f"{part} {place} of the start point is {value}, outside its bounds ({low}, {high})")
