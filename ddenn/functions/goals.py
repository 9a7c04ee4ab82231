"""What a problem asks of its outputs: the objectives to minimise, and the constraints to meet."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.variables import Variables
from ddenn.options import checked_argument, number, suggestion
from ddenn.user_code import failure_of

MOST_OBJECTIVES = 3
EQUALITY_TOLERANCE = 1e-4
_CONSTRAINTS_WANTED = (
    "constraints must be {output: (low, high)}, a LinearConstraint, a NonlinearConstraint or a list of them"
)


class Objective(NamedTuple):
    name: str
    sign: int  # -1 if it is maximised


class Constraint(NamedTuple):
    """One end of a range: `sign` times the excess of the quantity `name` over `bound` must be at most zero."""

    name: str
    sign: int  # 1 for an upper end or an equality, and -1 for a lower end
    bound: float
    equality: bool

    def __str__(self) -> str:
        return f"{self.name} {'=' if self.equality else '<=' if self.sign > 0 else '>='} {self.bound:.12g}"


@dataclass(frozen=True)
class Goals:
    objectives: tuple[Objective, ...] = ()  # with none, the function's one value is minimised
    on_outputs: tuple[Constraint, ...] = ()
    known: tuple[Constraint, ...] = ()  # on functions of the point, which are checked before it is scored
    tolerance: float = EQUALITY_TOLERANCE
    residuals: bool = False

    @classmethod
    def from_description(cls, model: Mapping[str, Any]) -> "Goals":
        if not (own := model.get("goals")):
            return cls()
        on_outputs, known = (tuple(map(Constraint._make, own[name])) for name in ("on_outputs", "known"))
        return cls(
            tuple(map(Objective._make, own["objectives"])), on_outputs, known, own["tolerance"], own["residuals"]
        )

    def describe(self) -> dict[str, Any]:
        """What a result file stores in /model."""
        return {} if self == Goals() else {"goals": asdict(self)}

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return self.on_outputs + self.known

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The outputs that every evaluation must give."""
        return tuple(
            dict.fromkeys([*(goal.name for goal in self.objectives), *(goal.name for goal in self.on_outputs)])
        )

    @property
    def count(self) -> int:
        return max(len(self.objectives), 1)

    def scores(self, outputs: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """The objectives, then the constraints on outputs. A row with anything that is not finite is all infinite."""
        scores = np.empty((rows, self.count + len(self.on_outputs)))
        for place, (name, sign) in enumerate(self.objectives):
            scores[:, place] = sign * outputs.get(name, math.nan)
        for place, (name, sign, bound, _) in enumerate(self.on_outputs, self.count):
            scores[:, place] = sign * (outputs.get(name, math.nan) - bound)
        scores[~np.isfinite(scores).all(axis=1)] = np.inf
        return scores

    def why_missing(self, given: Iterable[str]) -> str | None:
        """A message, if an evaluation's outputs lack one that is needed."""
        names = list(given)
        for name in self.needed:
            if name not in names:
                others = f"only {', '.join(names[:20])}" if names else "nor any other"
                return f"there is no output {name!r}, {others}{suggestion(name, names)}"
        return None


class _Point(dict[Any, Any]):
    """A point by name that also answers to places, since SciPy's constraints are often written for arrays."""

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise KeyError(key)
        return np.array(list(self.values()))[key] if isinstance(key, slice) else list(self.values())[key]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.__missing__(key)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(list(self.values()), dtype)


class KnownConstraints:
    """SciPy's constraint objects, as one function from rows of values to a column for each `Constraint`."""

    def __init__(self, given: Sequence[Any], variables: Variables) -> None:
        self._variables = variables
        self._functions = [self._rows_function(constraint) for constraint in given]
        self.constraints: list[Constraint] = []
        self._columns: list[int] = []
        centre, first = variables.values(variables.space.nearest((variables.space.low + variables.space.high) / 2)), 0
        for which, (constraint, function) in enumerate(zip(given, self._functions, strict=True)):
            count = function(centre[None]).shape[1]
            try:
                ends = np.column_stack([np.broadcast_to(end, count) for end in (constraint.lb, constraint.ub)])
            except ValueError:
                raise InputError(
                    f"constraint {which} gives {count} number(s), but its bounds have another length"
                ) from None
            for row, (low, high) in enumerate(ends.tolist()):
                own = _constraints_on(f"constraint {which}" + f"[{row}]" * (count > 1), (low, high))
                self.constraints += own
                self._columns += [first + row] * len(own)
            first += count
        self._signs, self._bounds = (np.array([own[field] for own in self.constraints]) for field in (1, 2))

    def _rows_function(self, constraint: Any) -> Callable[[np.ndarray], np.ndarray]:
        if not hasattr(constraint, "A"):
            return partial(self._row_by_row, constraint.fun)
        matrix = np.atleast_2d(constraint.A.toarray() if hasattr(constraint.A, "toarray") else constraint.A)
        if matrix.shape[1] != self._variables.size:
            raise InputError(
                f"a LinearConstraint has {matrix.shape[1]} columns, but there are {self._variables.size} variables"
            )
        # Not by BLAS, whose rounding of a row depends on the rows beside it.
        return partial(np.einsum, "ck,rk->rc", matrix.astype(np.float64))

    def _row_by_row(self, function: Callable[[Any], Any], values: np.ndarray) -> np.ndarray:
        rows = []
        for row in values:
            try:
                point = _Point(self._variables.named(row)) if self._variables.names else row.copy()
                rows.append(np.ravel(np.asarray(function(point), np.float64)))
            except Exception as error:
                raise failure_of(error, "a constraint", f"at {self._variables.spell(row)}") from error
        return np.array(rows)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A constraint that is not a number counts as missed by far."""
        if not len(values):
            return np.empty((0, len(self.constraints)))
        quantities = np.hstack([function(values) for function in self._functions])[:, self._columns]
        return np.nan_to_num(self._signs * (quantities - self._bounds), nan=1e100, posinf=1e100, neginf=-1e100)


def parse_goals(
    variables: Variables, objective: Any, constraints: Any, residuals: bool, tolerance: Any
) -> tuple[Goals, KnownConstraints | None]:
    """From what `Problem` takes."""
    listed = [] if constraints is None else constraints if isinstance(constraints, list | tuple) else [constraints]
    on_outputs, scipys = [], []
    for entry in listed:
        if isinstance(entry, Mapping) and not callable(entry.get("fun")):
            on_outputs += [own for name, ends in entry.items() for own in _constraints_on(name, ends)]
        elif hasattr(entry, "lb") and (hasattr(entry, "A") or hasattr(entry, "fun")):
            scipys.append(entry)
        else:
            raise InputError(f"{_CONSTRAINTS_WANTED}, not {entry!r}")
    objectives = _objectives(objective)
    if residuals and (objectives or on_outputs):
        raise InputError(
            "with residuals the function gives one vector, so it has no outputs for objective or constraints to name"
        )
    if on_outputs and not objectives:
        raise InputError("constraints on outputs need an objective, which names the output to minimise")
    known = KnownConstraints(scipys, variables) if scipys else None
    tolerance = checked_argument("equality_tolerance", tolerance, number(0, 1e100))
    goals = Goals(objectives, tuple(on_outputs), tuple(known.constraints if known else ()), tolerance, bool(residuals))
    return goals, known if goals.known else None


def _objectives(given: Any) -> tuple[Objective, ...]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if given is not None and not (
        0 < len(names) <= MOST_OBJECTIVES and all(isinstance(name, str) and name.strip("- ") for name in names)
    ):
        raise InputError(f"objective must name an output, or list up to {MOST_OBJECTIVES} of them, not {given!r}")
    objectives = tuple(Objective(name.removeprefix("-"), -1 if name.startswith("-") else 1) for name in names)
    if len({own.name for own in objectives}) < len(objectives):
        raise InputError(f"objective names one output twice: {given!r}")
    return objectives


def _constraints_on(name: Any, ends: Any) -> list[Constraint]:
    try:
        given_low, given_high = (math.nan, math.nan) if isinstance(ends, str | Mapping) else ends
        low, high = (
            -math.inf if given_low is None else float(given_low),
            math.inf if given_high is None else float(given_high),
        )
        if not isinstance(name, str) or not (low < math.inf and high > -math.inf):
            raise ValueError(ends)
    except (TypeError, ValueError):
        raise InputError(
            f"the constraint on {name!r} must be (low, high), with numbers or None for its ends, not {ends!r}"
        ) from None
    if low > high:
        raise InputError(f"the ends of the constraint on {name!r}, ({low:.16g}, {high:.16g}), are reversed")
    if low == high:
        return [Constraint(name, 1, high, True)]
    return [Constraint(name, sign, end, False) for sign, end in ((-1, low), (1, high)) if math.isfinite(end)]
