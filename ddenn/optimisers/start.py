"""The check of the points that a search is to begin from, for functions and networks alike."""

from collections.abc import Sequence

import numpy as np

from ddenn.errors import InputError, in_full
from ddenn.optimisers.protocol import Space


def check_start(points: np.ndarray, space: Space, part: str = "variable", names: Sequence[str] | None = None) -> None:
    """Refuses rows of `points` that do not lie in `space`.

    A message calls one of a point's numbers by its entry in `names`, or else by `part` and its index.
    """
    if points.shape[1] != space.size:
        raise InputError(f"the start point has {points.shape[1]:,} numbers, but the problem has {space.size:,} {part}s")

    outside = np.argwhere((points < space.low) | (points > space.high))
    if len(outside):
        row, column = outside[0]
        value = in_full(points[row, column])
        bounds = f"({in_full(space.low[column])}, {in_full(space.high[column])})"
        name = names[column] if names else f"{part} {column}"
        raise InputError(f"{name} of the start point is {value}, outside its bounds {bounds}")
