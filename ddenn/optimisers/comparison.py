"""What is known of scored candidates, and the one rule by which two of them are compared.

The rule is Deb's (2000): a feasible candidate beats an infeasible one, two feasible ones go by their objective, and
two infeasible ones by their violation. A candidate that could not be scored loses to all others. `single_errors` turns
this order into one number, so that every optimiser follows it by comparing errors with `accepts`, `best` and `ranking`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers.protocol import Space

# Errors are in three bands: objectives, then missed constraints on outputs, then missed constraints known in advance.
INFEASIBLE, _NEVER_SCORED = 1e100, 1e200
_LEAST_VIOLATION, _MOST_VIOLATION = 1e-40, 1e40
_NONE = np.zeros(0, bool)


class Scores(NamedTuple):
    """A row for each candidate. One that failed has infinity in all its objectives and constraints."""

    objectives: np.ndarray  # a column for each, all to be minimised
    constraints: np.ndarray  # a column for each; an inequality holds at 0 or below, and an equality at 0
    residuals: np.ndarray | None = None  # their squares sum to the objective; None once the record has no room for them


class Formulation(NamedTuple):
    """All that an optimiser may know of a problem before it has scored anything."""

    space: Space  # a logarithmic variable is searched by its logarithm, and a choice by its number
    unordered: np.ndarray = _NONE  # which variables are choices; empty if none is
    objectives: int = 1
    equalities: np.ndarray = _NONE  # for each column of `Scores.constraints`, whether it is an equality
    tolerance: float = 1e-4  # within which an equality holds
    # The last `known` constraints are cheap functions of the point. `known_values` gives them for rows of points. A
    # point that misses one is not scored and costs nothing: it gets infinity in all other columns.
    known: int = 0
    known_values: Callable[[np.ndarray], np.ndarray] | None = None
    residuals: bool = False
    noisy: bool = False  # a point that is asked for again is scored again, with other noise in another iteration
    # The standard deviation of the objective at a repeated point, where that has been measured. Without `noisy`, it is
    # jitter: small beside the objective's range, so that local searches still pay. Repeats are then scored again too.
    noise: float = 0.0


def violations(constraints: np.ndarray, equalities: np.ndarray, tolerance: float) -> np.ndarray:
    """By how much each candidate misses each constraint. It is 0 where the constraint holds."""
    return np.maximum(np.where(equalities, np.abs(constraints) - tolerance, constraints), 0)


def single_errors(scores: Scores, formulation: Formulation) -> np.ndarray:
    """One error for each candidate, in the order of Deb's rule. With several objectives, the first one counts."""
    errors = scores.objectives[:, 0]
    if not len(formulation.equalities):
        return errors
    missed = violations(scores.constraints, formulation.equalities, formulation.tolerance)
    on_outputs, known = (part.sum(axis=1) for part in np.hsplit(missed, [missed.shape[1] - formulation.known]))
    scored = np.isfinite(errors) & np.isfinite(on_outputs)
    errors = np.where(on_outputs > 0, _band(INFEASIBLE, on_outputs), np.minimum(errors, INFEASIBLE / 2))
    return np.where((known > 0) & np.isfinite(known), _band(_NEVER_SCORED, known), np.where(scored, errors, np.inf))


def _band(floor: float, violation: np.ndarray) -> np.ndarray:
    return floor / _LEAST_VIOLATION * violation.clip(_LEAST_VIOLATION, _MOST_VIOLATION)


def feasible(scores: Scores, formulation: Formulation) -> np.ndarray:
    """Which candidates were scored and meet every constraint."""
    missed = violations(scores.constraints, formulation.equalities, formulation.tolerance)
    return np.isfinite(scores.objectives).all(axis=1) & (missed == 0).all(axis=1)


def as_errors(values: Any) -> np.ndarray:
    """Infinity takes the place of whatever is not a finite number, so that it loses every comparison."""
    return np.where(np.isfinite(values), values, np.inf)


def accepts(trial: Any, incumbent: Any) -> Any:
    """Whether a trial is no worse than the incumbent. Accepting ties lets a search cross a plateau."""
    return trial <= incumbent


def beats(trial: Any, incumbent: Any) -> Any:
    """Whether a trial is strictly better than the incumbent."""
    return trial < incumbent


def best(errors: np.ndarray, axis: int | None = None) -> Any:
    """The place of the first of the best."""
    return errors.argmin(axis=axis)


def ranking(errors: np.ndarray) -> np.ndarray:
    """The places along the last axis, from the best to the worst. Ties keep their order."""
    return errors.argsort(axis=-1, kind="stable")


def nondominated(objectives: np.ndarray) -> np.ndarray:
    """Which rows no other row beats in one objective without losing in another. Of equal rows, the first is kept."""
    import moocore

    return moocore.is_nondominated(objectives) if len(objectives) else _NONE
