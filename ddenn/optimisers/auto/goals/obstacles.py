"""Why a fitted variable has no standard error. The search finds the reason, and the result's message gives it."""

from enum import IntEnum


class Obstacle(IntEnum):
    """A result file stores these numbers, in the column `stderr_obstacle` of /runs."""

    NONE = 0
    NO_MINIMUM = 1  # no Jacobian has shown the best point to be a minimum
    NOT_SMOOTH = 2  # a local search has ended there, although the Jacobian promises a further gain
    NOISE = 3  # the variable's effect is lost in the random noise of the model
    ROUNDING = 4  # or in the rounding of its outputs
    PLATEAU = 5  # it has no effect here, but has one elsewhere
    FAILURES = 6  # the evaluations beside the best point have failed
    NO_FREEDOM = 7  # there are no more residuals than variables
