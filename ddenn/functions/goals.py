"""What a problem asks of its outputs: the objectives to minimise, and the constraints to meet."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.constraints import ELEMENTS, Constraint, KnownConstraints, constraints_on, scale_of
from ddenn.functions.variables import Variables
from ddenn.optimisers.comparison import Scores
from ddenn.optimisers.protocol import Space
from ddenn.options import checked_argument, number, suggestion

MOST_OBJECTIVES = 3
_USUAL_TOLERANCE = 1e-4  # of an equality, unless its target or its scale is small
_SMALL_TARGET, _SMALL_SCALE = 0.1, 0.01
_FINEST_TOLERANCE = 1e-12  # as a share of the target or the scale; a finer one would be lost in rounding
_ROUNDED_ZERO = 1e-15  # a target under this share of the scale stands for zero, as cos(pi / 2) does
_CONSTRAINTS_WANTED = (
    "constraints must be {output: (low, high)}, a LinearConstraint, a NonlinearConstraint or a list of them"
)


class Objective(NamedTuple):
    name: str
    sign: int  # -1 if it is maximised


@dataclass(frozen=True)
class Goals:
    """The objectives and the constraints of a problem.

    With no objectives, the function gives one number, or one vector of residuals. With `residuals` and an objective,
    that output is the vector whose sum of squares is minimised.
    """

    objectives: tuple[Objective, ...] = ()
    on_outputs: tuple[Constraint, ...] = ()
    known: tuple[Constraint, ...] = ()  # on functions of the point, which are checked before it is scored
    equality_tolerance: float | None = _USUAL_TOLERANCE  # None lets each equality's tolerance follow its scale
    residuals: bool = False
    scales: tuple[float, ...] = ()  # how much each constraint's quantity varies; 0 where that is not known

    @classmethod
    def from_description(cls, model: Mapping[str, Any]) -> "Goals":
        """Reads the goals from a result file's /model."""
        stored = model.get("goals")
        if not stored:
            return cls()

        return cls(
            tuple(map(Objective._make, stored["objectives"])),
            tuple(map(Constraint._make, stored["on_outputs"])),
            tuple(map(Constraint._make, stored["known"])),
            stored["tolerance"],
            stored["residuals"],
            tuple(model.get("scales", ())),
        )

    def describe(self) -> dict[str, Any]:
        """Gives what the user has asked for, as a result file stores it in /model."""
        if self == Goals():
            return {}

        goals = {
            "objectives": self.objectives,
            "on_outputs": self.on_outputs,
            "known": self.known,
            "tolerance": self.equality_tolerance,
            "residuals": self.residuals,
        }
        return {"goals": goals}

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return self.on_outputs + self.known

    @property
    def count(self) -> int:
        """The number of objectives."""
        return max(len(self.objectives), 1)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The outputs that every evaluation must give."""
        names = [objective.name for objective in self.objectives] + [constraint.name for constraint in self.on_outputs]
        return tuple(dict.fromkeys(names))

    def scale(self, place: int) -> float:
        """Gives the scale of this one of `constraints`, or 0 if that is not known."""
        return self.scales[place] if self.scales else 0.0

    @cached_property
    def tolerance(self) -> np.ndarray:
        """For each of `constraints`, the distance within which it holds if it is an equality."""
        if self.equality_tolerance is not None:
            return np.full(len(self.constraints), self.equality_tolerance)
        tolerances = [_default_tolerance(own.bound, self.scale(place)) for place, own in enumerate(self.constraints)]
        return np.array(tolerances)

    @property
    def awaits_scales(self) -> bool:
        """Whether an output must equal zero, so that only evaluations can tell the scale for its tolerance."""
        return self.equality_tolerance is None and any(own.equality and not own.bound for own in self.on_outputs)

    def measured_scales(self, scores: np.ndarray, points: np.ndarray, space: Space) -> list[float]:
        """Gives `scales`, with those of the outputs that must equal zero taken from the scores of these points."""
        scales = [self.scale(place) for place in range(len(self.constraints))]
        for place, constraint in enumerate(self.on_outputs):
            if constraint.equality and not constraint.bound:
                scales[place] = scale_of(scores[:, self.count + place], points, space)
        return scales

    def scores(self, outputs: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """Gives the objectives and then the excesses of the constraints on outputs, from a column for each output.

        A row that has anything but finite scores is a failure, and all infinite.
        """
        absent = np.full(rows, np.nan)
        scores = np.empty((rows, self.count + len(self.on_outputs)))
        for place, (name, sign) in enumerate(self.objectives):
            column = outputs.get(name, absent)
            scores[:, place] = sum_of_squares(column) if self.residuals else sign * column
        for place, constraint in enumerate(self.on_outputs, self.count):
            scores[:, place] = constraint.worst_excess(outputs.get(constraint.name, absent))

        scores[~np.isfinite(scores).all(axis=1)] = np.inf
        return scores

    def vectors(self, outputs: Mapping[str, np.ndarray], residuals: np.ndarray | None) -> np.ndarray | None:
        """Gives what a search is told beside the scores, as one row for each evaluation, or None if there is nothing.

        A row has the residuals of a fit, and then the elements of the constraints on outputs. `residuals` is the
        column of a function that gives no outputs by name.
        """
        if not (self.residuals or self.on_outputs):
            return None

        if self.residuals and self.objectives:
            residuals = outputs.get(self.objectives[0].name)
        if self.residuals and (residuals is None or np.isnan(residuals).all()):
            return None

        constrained = [outputs.get(constraint.name) for constraint in self.on_outputs]
        whole = [column for column in constrained if column is not None]
        if len(whole) < len(constrained) or not (self.residuals or any(column.ndim > 1 for column in whole)):
            return None

        parts = [] if residuals is None else [residuals.reshape(len(residuals), -1)]
        parts += [constraint.elements(column) for constraint, column in zip(self.on_outputs, whole, strict=True)]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def with_vectors(self, scores: Scores, vectors: np.ndarray | None) -> Scores:
        """Adds rows that `vectors` has given to the scores of the same evaluations."""
        if vectors is None:
            return scores

        count = vectors.shape[1] - len(self.on_outputs) * ELEMENTS
        elements = vectors[:, count:].reshape(len(vectors), len(self.on_outputs), ELEMENTS) if self.on_outputs else None
        return scores._replace(residuals=vectors[:, :count] if self.residuals else None, elements=elements)

    def why_missing(self, given: Iterable[str]) -> str | None:
        """Gives a message if an evaluation's outputs lack one that is needed."""
        names = list(given)
        for name in self.needed:
            if name not in names:
                others = f"only {', '.join(names[:20])}" if names else "nor any other"
                return f"there is no output {name!r}, {others}{suggestion(name, names)}"
        return None


@np.errstate(over="ignore")
def sum_of_squares(residuals: np.ndarray) -> np.ndarray:
    """Gives the sum of squares of each row. A column of numbers counts as rows of one residual."""
    return np.square(residuals).sum(axis=tuple(range(1, residuals.ndim)))


def _default_tolerance(target: float, scale: float) -> float:
    """Gives an equality's tolerance, which is smaller in proportion if its target or its scale is small."""
    sizes = [1.0]
    if _ROUNDED_ZERO * scale < abs(target) < _SMALL_TARGET:
        sizes.append(10.0 ** math.floor(math.log10(abs(target))))
    if 0 < scale < _SMALL_SCALE:
        sizes.append(scale)

    rounding = _FINEST_TOLERANCE * (abs(target) or scale)
    return max(_USUAL_TOLERANCE * min(sizes), rounding)


def parse_goals(
    variables: Variables, objective: Any, constraints: Any, residuals: Any, tolerance: Any
) -> tuple[Goals, KnownConstraints | None]:
    """Makes the goals from the arguments of `Problem`, and checks them."""
    on_outputs, scipys = _sort_constraints(constraints)
    objectives = _fitted(residuals, objective, on_outputs) if residuals else _objectives(objective)
    if on_outputs and not objectives:
        raise InputError("constraints on outputs need an objective, which names the output to minimise")

    known = KnownConstraints(scipys, variables) if scipys else None
    if known and not known.constraints:
        known = None
    scales = (0.0,) * len(on_outputs) + known.scales() if known else ()
    in_advance = tuple(known.constraints) if known else ()

    if tolerance is not None:
        tolerance = checked_argument("equality_tolerance", tolerance, number(0, 1e100))
    goals = Goals(objectives, on_outputs, in_advance, tolerance, bool(residuals), scales)

    equalities = np.array([constraint.equality for constraint in goals.constraints], bool)
    if not goals.awaits_scales and tolerance is None and (goals.tolerance[equalities] == _USUAL_TOLERANCE).all():
        goals = replace(goals, equality_tolerance=_USUAL_TOLERANCE)
    return goals, known


def _sort_constraints(given: Any) -> tuple[tuple[Constraint, ...], list[Any]]:
    """Gives the constraints on outputs, and SciPy's constraint objects."""
    entries = [] if given is None else given if isinstance(given, list | tuple) else [given]

    on_outputs, scipys = [], []
    for entry in entries:
        if isinstance(entry, Mapping) and not callable(entry.get("fun")):
            on_outputs += [constraint for name, ends in entry.items() for constraint in constraints_on(name, ends)]
        elif hasattr(entry, "lb") and (hasattr(entry, "A") or hasattr(entry, "fun")):
            scipys.append(entry)
        else:
            raise InputError(f"{_CONSTRAINTS_WANTED}, not {entry!r}")
    return tuple(on_outputs), scipys


def _fitted(residuals: Any, objective: Any, on_outputs: tuple[Constraint, ...]) -> tuple[Objective, ...]:
    """Gives the objectives of a fit: the output that `residuals` names, or none."""
    if not isinstance(residuals, str | int | np.bool_):
        raise InputError(f"residuals must be True or the name of one output, not {residuals!r}")
    if objective is not None:
        raise InputError("a fit minimises the sum of its squared residuals, so it takes no objective")
    if isinstance(residuals, str):
        return (Objective(residuals, 1),)

    if on_outputs:
        raise InputError(
            "with residuals=True the function gives one vector, so it has no outputs for constraints to name; "
            "give a dict, and let residuals name the vector in it"
        )
    return ()


def _objectives(given: Any) -> tuple[Objective, ...]:
    if given is None:
        return ()

    names = list(given) if isinstance(given, list | tuple) else [given]
    if not (0 < len(names) <= MOST_OBJECTIVES and all(isinstance(name, str) and name.strip("- ") for name in names)):
        raise InputError(f"objective must name an output, or list up to {MOST_OBJECTIVES} of them, not {given!r}")

    objectives = tuple(Objective(name.removeprefix("-"), -1 if name.startswith("-") else 1) for name in names)
    if len({objective.name for objective in objectives}) < len(objectives):
        raise InputError(f"objective names one output twice: {given!r}")
    return objectives
