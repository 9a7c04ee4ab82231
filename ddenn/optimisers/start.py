"""The check of the points that a search is to begin from, for functions and networks alike."""

import numpy as np

from ddenn.data.encoder import in_full
from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space


def check_start(points: np.ndarray, space: Space, part: str = "variable") -> None:
    """Refuses rows of `points` that do not lie in `space`. `part` is what a message calls one of a point's numbers."""
    if points.shape[1] != space.size:
        raise InputError(f"the start point has {points.shape[1]:,} numbers, but the problem has {space.size:,} {part}s")

    outside = np.argwhere((points < space.low) | (points > space.high))
    if len(outside):
        row, column = outside[0]
        value = in_full(points[row, column])
        bounds = f"({in_full(space.low[column])}, {in_full(space.high[column])})"
        raise InputError(f"{part} {column} of the start point is {value}, outside its bounds {bounds}")
