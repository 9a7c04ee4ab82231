"""What is known of scored candidates, and the one rule by which two of them are compared.

The rule is Deb's (2000): a feasible candidate beats an infeasible one, two feasible ones go by their objective, and
two infeasible ones by their violation. A candidate that could not be scored loses to all others. `single_errors` turns
this order into one number, so that every optimiser follows it by comparing errors with `accepts`, `best` and `ranking`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers.protocol import Space

# Errors are in three bands: objectives, then missed constraints on outputs, then missed constraints known in advance.
INFEASIBLE, _NEVER_SCORED = 1e100, 1e200
_LEAST_VIOLATION, _MOST_VIOLATION = 1e-40, 1e40
FAR = 1e100  # the size of a constraint's value that stands for infinity
ABSENT = -10 * FAR  # stands for an element past the end of a vector
_NEGLIGIBLE = 1e-6  # as a share of the objective's size
_MOST_TRIED_INTEGERS = 300  # their neighbours take memory that grows with the square of their number
_NONE = np.zeros(0, bool)


class Scores(NamedTuple):
    """A row for each candidate. One that failed has infinity in all its objectives and constraints."""

    objectives: np.ndarray  # a column for each, all to be minimised
    constraints: np.ndarray  # a column for each; an inequality holds at 0 or below, and an equality at 0
    residuals: np.ndarray | None = None  # their squares sum to the objective; None where they are not known
    # For a constraint on a vector, `constraints` has the worst element, which is not smooth. This has all of them, by
    # candidate, constraint on an output, and element. It is padded with `ABSENT`, or None if there are no vectors.
    elements: np.ndarray | None = None

    def rows(self, rows: Any) -> "Scores":
        """Gives the candidates that a slice, a mask or an array of places names."""
        return Scores._make(None if array is None else array[rows] for array in self)

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        """Gives the candidates of all parts. Residuals and elements are kept only if every part has them."""
        fields = zip(*parts, strict=True)
        return Scores._make(None if any(part is None for part in field) else np.concatenate(field) for field in fields)


class Lattice(NamedTuple):
    """The points to which some real variables are rounded before they are scored, as by a program's number formats."""

    nearest: Callable[[np.ndarray], np.ndarray]  # rounds one point, or rows of points
    resolution: Callable[[np.ndarray], np.ndarray]  # gives the spacing along each variable at a point, or 0


class Formulation(NamedTuple):
    """All that an optimiser may know of a problem before it has scored anything."""

    space: Space  # a logarithmic variable is searched by its logarithm, and a choice by its number
    unordered: np.ndarray = _NONE  # which variables are choices; empty if none is
    objectives: int = 1
    equalities: np.ndarray = _NONE  # for each column of `Scores.constraints`, whether it is an equality
    tolerance: float | np.ndarray = 1e-4  # within which an equality holds: one for all, or one for each column
    # The last `known` constraints are cheap functions of the point. `known_values` gives them for rows of points. A
    # point that misses one is not scored and costs nothing: it gets infinity in all other columns.
    known: int = 0
    known_values: Callable[[np.ndarray], np.ndarray] | None = None
    residuals: bool = False
    noisy: bool = False  # a point that is asked for again is scored again, with other noise in another iteration
    # The standard deviation of the objective at a repeated point, where that has been measured. Without `noisy`, it is
    # jitter: small beside the objective's range, so that local searches still pay. Repeats are then scored again too.
    noise: float = 0.0
    start: np.ndarray | None = None  # the user's start point, around which variables without bounds are searched
    step: float | None = None  # the first distance to search at, along each variable, if the user knows it
    lattice: Lattice | None = None
    sprint: bool = True  # whether the first local search for constraints or a fit goes first in every round

    @property
    def tolerances(self) -> np.ndarray:
        """The tolerance for each of `equalities`."""
        if isinstance(self.tolerance, np.ndarray):
            return self.tolerance[: len(self.equalities)]
        return np.full(len(self.equalities), self.tolerance)

    @property
    def tries_integers(self) -> bool:
        """Whether local searches for constraints or a fit try the neighbours of their integers as they end."""
        return self.sprint and not self.random and int(self.space.integer.sum()) <= _MOST_TRIED_INTEGERS

    @property
    def random(self) -> bool:
        """Whether a point's scores differ from one evaluation to the next, by much or by little."""
        return self.noisy or self.noise > 0


def violations(constraints: np.ndarray, equalities: np.ndarray, tolerance: float | np.ndarray) -> np.ndarray:
    """Gives the amount by which each candidate misses each constraint. It is 0 where the constraint holds."""
    return np.maximum(np.where(equalities, np.abs(constraints) - tolerance, constraints), 0)


def single_errors(scores: Scores, formulation: Formulation) -> np.ndarray:
    """Gives one error for each candidate, in the order of Deb's rule. With several objectives, the first one counts."""
    objective = scores.objectives[:, 0]
    if not len(formulation.equalities):
        return objective

    missed = violations(scores.constraints, formulation.equalities, formulation.tolerances)
    split = missed.shape[1] - formulation.known
    on_outputs = missed[:, :split].sum(axis=1)
    known = missed[:, split:].sum(axis=1)

    errors = np.where(on_outputs > 0, _band(INFEASIBLE, on_outputs), np.minimum(objective, INFEASIBLE / 2))
    errors = np.where(np.isfinite(objective) & np.isfinite(on_outputs), errors, np.inf)
    return np.where((known > 0) & np.isfinite(known), _band(_NEVER_SCORED, known), errors)


def _band(floor: float, violation: np.ndarray) -> np.ndarray:
    return floor / _LEAST_VIOLATION * violation.clip(_LEAST_VIOLATION, _MOST_VIOLATION)


def feasible(scores: Scores, formulation: Formulation) -> np.ndarray:
    """Says which candidates were scored and meet every constraint."""
    missed = violations(scores.constraints, formulation.equalities, formulation.tolerances)
    return np.isfinite(scores.objectives).all(axis=1) & (missed == 0).all(axis=1)


def as_errors(values: Any) -> np.ndarray:
    """Puts infinity in the place of whatever is not a finite number, so that it loses every comparison."""
    return np.where(np.isfinite(values), values, np.inf)


def accepts(trial: Any, incumbent: Any) -> Any:
    """Says whether a trial is no worse than the incumbent. Accepting ties lets a search cross a plateau."""
    return trial <= incumbent


def beats(trial: Any, incumbent: Any) -> Any:
    """Says whether a trial is strictly better than the incumbent."""
    return trial < incumbent


def negligible_gain(first: float, least: float) -> float:
    """Gives the gain that is too small to count, in a search whose objective has fallen from `first` to `least`.

    It is a millionth of the objective, or of the fall if a constant offset makes that less. The second term is for an
    objective whose minimum is zero, and which therefore never stops falling by whole factors.
    """
    fall = first - least
    return max(_NEGLIGIBLE * min(abs(least), fall), _NEGLIGIBLE**2 * min(fall, 1), 1e-14 * abs(least))


def best(errors: np.ndarray, axis: int | None = None) -> Any:
    """Gives the place of the first of the best."""
    return errors.argmin(axis=axis)


def ranking(errors: np.ndarray) -> np.ndarray:
    """Gives the places along the last axis, from the best to the worst. Ties keep their order."""
    return errors.argsort(axis=-1, kind="stable")


def nondominated(objectives: np.ndarray) -> np.ndarray:
    """Says which rows no other beats in one objective without losing in another. Of equal rows, the first is kept."""
    import moocore

    return moocore.is_nondominated(objectives) if len(objectives) else _NONE
