"""The search along the integers, from the end of a local search, which has moved only the real variables."""

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.part import Batch

_MOST_OPTIONS = 32  # of a choice that are tried
_STRIDES = 2.0 ** np.arange(8)  # multiples of a move that has gained


def better_integers(descent: TrustRegion) -> Asking[Batch | None]:
    """Gives a better point with other integers, or None if every neighbour of the search's end has lost."""
    box, here = descent.box, descent.point
    neighbours = yield _neighbours(box, here.x)
    all_gains = (neighbours.points - here.x)[neighbours.errors < here.error].sum(axis=0) * ~box.unordered

    # A change of an integer often gains only once the real variables have made up for it.
    compensated = descent.compensated(neighbours)
    if len(compensated):
        neighbours = Batch.joined([neighbours, (yield compensated)])

    winner = neighbours.rows([comparison.best(neighbours.errors)])
    move = winner.points[0] - here.x
    if not (winner.errors[0] < here.error and move[box.integer].any()):
        return None

    # It goes on along the best move, and along all the moves that have gained, taken together.
    directions = np.array([move, all_gains]) * ~box.unordered
    ahead = np.where(box.unordered, winner.points[0], here.x) + _STRIDES[:, None, None] * directions
    further = yield np.unique(box.clip(ahead.reshape(-1, box.size)), axis=0)
    line = Batch.joined([winner, further])
    return line.rows([comparison.best(line.errors)])


def _neighbours(box: Box, x: np.ndarray) -> np.ndarray:
    """Gives the points that differ from `x` by 1 in one integer, or in the option of one choice."""
    points = []
    for variable in np.flatnonzero(box.integer):
        reach = _MOST_OPTIONS if box.unordered[variable] else 1
        spacing = box.spacing[variable]
        for change in (*range(-reach, 0), *range(1, reach + 1)):
            point = x.copy()
            point[variable] += change * spacing
            if box.low[variable] - spacing / 2 < point[variable] < box.high[variable] + spacing / 2:
                points.append(point)
    return np.array(points)
