"""Steps that end on the points to which a program's number formats round the variables."""

from collections.abc import Callable

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.goals.quadratic import Solution

_HARMLESS = 1e-3  # a rounding that is this share of the step's length needs no making up for
_SLACK = 1e-6  # of its resolution, within which a variable is held; the solver cannot take equal bounds

Solver = Callable[[np.ndarray, np.ndarray], Solution | None]  # gives the best step between a low and a high bound


def on_lattice(
    box: Box, x: np.ndarray, step: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], solve: Solver
) -> np.ndarray:
    """Rounds a step of the real variables from `x`, one variable at a time, as in Babai's nearest plane method.

    The coarsest goes first. After each, the step is solved for again, so that the others make up for the rounding.
    """
    if not box.lattice:
        return step

    real = ~box.integer
    resolution = box.resolution(x)
    low, high = (bound.copy() for bound in bounds)

    def rounded(step: np.ndarray) -> np.ndarray:
        end = x.copy()
        end[real] += step
        return (box.nearest(end) - x)[real]

    for variable in np.argsort(-resolution, kind="stable")[: np.count_nonzero(resolution)]:
        if resolution[variable] < _HARMLESS * np.abs(step).max():
            break

        move = rounded(step)[variable]
        low[variable] = move - _SLACK * resolution[variable]
        high[variable] = move + _SLACK * resolution[variable]
        solved = solve(low, high)
        if solved is None:
            break
        step = solved.step
    return np.where(resolution > 0, rounded(step), step)
