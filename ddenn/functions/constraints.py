"""Constraints: the ends of a quantity's range, and SciPy's constraint objects, which are known in advance."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.variables import Variables
from ddenn.optimisers.comparison import ABSENT, FAR
from ddenn.optimisers.protocol import Space
from ddenn.user_code import failure_of

ELEMENTS = 100  # of a vector that the local searches tell apart
SCALE_SAMPLES = 16  # points from which the scale of a constraint is measured
_NEAREST = 8  # of those, the ones nearest to the bound count


class Constraint(NamedTuple):
    """One end of a range. Its *excess* is `sign` times the quantity `name` less `bound`, and must be at most zero."""

    name: str
    sign: int  # 1 for an upper end or an equality, and -1 for a lower end
    bound: float
    equality: bool

    def __str__(self) -> str:
        return f"{self.name} {'=' if self.equality else '<=' if self.sign > 0 else '>='} {self.bound:.12g}"

    def excesses(self, quantity: np.ndarray) -> np.ndarray:
        """Gives the excess of each element. An infinite quantity meets a range that is open on that side."""
        excesses = self.sign * (quantity - self.bound)
        return excesses if self.equality else np.maximum(excesses, -FAR)

    def worst_excess(self, column: np.ndarray) -> np.ndarray:
        """Gives the excess of each row of a column. For a vector, it is that of the element which is worst off."""
        excesses = self.excesses(column)
        return excesses if excesses.ndim < 2 else self._worst(excesses)

    def elements(self, column: np.ndarray) -> np.ndarray:
        """Gives `ELEMENTS` excesses for each row of a column, as `Scores.elements` holds them.

        A longer vector is cut into so many stretches, and each stretch counts by its worst element.
        """
        elements = np.full((len(column), ELEMENTS), ABSENT)
        for row, excesses in zip(elements, self.excesses(column).reshape(len(column), -1), strict=True):
            excesses = excesses[~np.isnan(excesses)]
            if len(excesses) > ELEMENTS:
                padded = np.pad(excesses, (0, -len(excesses) % ELEMENTS), "edge")
                excesses = self._worst(padded.reshape(ELEMENTS, -1))
            row[: len(excesses)] = excesses
        return elements

    def _worst(self, excesses: np.ndarray) -> np.ndarray:
        """Picks the worst excess of each row. NaN only pads a row, unless the row has nothing else."""
        sizes = np.abs(excesses) if self.equality else excesses
        worst = np.where(np.isnan(sizes), -np.inf, sizes).argmax(axis=1)
        return excesses[np.arange(len(excesses)), worst]


def constraints_on(name: Any, ends: Any) -> list[Constraint]:
    """Turns a quantity's (low, high) into an equality, or an inequality for each end that is not open."""
    try:
        given_low, given_high = (math.nan, math.nan) if isinstance(ends, str | Mapping) else ends
        low = -math.inf if given_low is None else float(given_low)
        high = math.inf if given_high is None else float(given_high)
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


def scale_of(excesses: np.ndarray, points: np.ndarray, space: Space) -> float:
    """Estimates how much a constraint's quantity changes over a whole range, from the points nearest to its bound.

    It goes by slopes, so the points may be close together. The result is rounded down to a power of ten, so that no
    CPU's rounding changes it. It is 0 if the points tell nothing.
    """
    finite = np.flatnonzero(np.abs(excesses) < FAR)
    if len(finite) < 2:
        return 0.0
    nearest = finite[np.argsort(np.abs(excesses[finite]), kind="stable")[:_NEAREST]]

    widths = np.where(space.high > space.low, space.high - space.low, 1)
    distances = np.abs(np.diff(points[nearest], axis=0) / widths).max(axis=1)
    changes = np.abs(np.diff(excesses[nearest]))

    telling = (distances > 0) & (changes > 1e-12 * np.abs(excesses[finite]).max())  # a lesser change is rounding
    if not telling.any():
        return 0.0
    return 10.0 ** math.floor(math.log10(np.median(changes[telling] / distances[telling])))


class NamedPoint(np.ndarray):
    """A point as an array, for which SciPy's constraints are written, that can also be read as a dict."""

    _arguments: dict[str, Any]

    @classmethod
    def of(cls, arguments: dict[str, Any], numbers: np.ndarray) -> Self:
        """Makes the point from the arguments by name, and from their numbers, which are NaN where they are none."""
        if np.isnan(numbers).any():
            numbers = np.fromiter(arguments.values(), object, len(arguments))
        point = numbers.view(cls)
        point._arguments = arguments
        return point

    def __array_finalize__(self, source: Any) -> None:
        self._arguments = getattr(source, "_arguments", {})

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._arguments[key]
        if isinstance(key, int) and self.shape == (len(self._arguments),):
            return self._as_argument(key)

        part = np.asarray(self)[key]
        return np.array(part.tolist()) if self.dtype == object and isinstance(part, np.ndarray) else part

    def _as_argument(self, place: int) -> Any:
        """Gives an integer variable as an int, which can index a list, unless the array has been changed."""
        entry, argument = np.asarray(self)[place], list(self._arguments.values())[place]
        return argument if isinstance(argument, int | np.integer) and argument == entry else entry

    def __contains__(self, key: Any) -> bool:
        return key in (self._arguments if isinstance(key, str) else np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name not in ("keys", "values", "items", "get"):
            raise AttributeError(f"a point has no attribute {name!r}")
        return getattr(self._arguments, name)


class KnownConstraints:
    """SciPy's constraint objects, as one function from rows of values to the excess of each of `constraints`."""

    def __init__(self, given: Sequence[Any], variables: Variables) -> None:
        self._variables = variables
        self._functions = [self._function_of_rows(constraint) for constraint in given]
        self.constraints: list[Constraint] = []
        self._columns: list[int] = []  # for each of `constraints`, its quantity's place among all that are computed

        space = variables.space
        centre = variables.values(space.nearest((space.low + space.high) / 2))
        first = 0
        for which, (constraint, function) in enumerate(zip(given, self._functions, strict=True)):
            count = function(centre[None]).shape[1]
            for row, ends in enumerate(_ends_of(constraint, which, count)):
                own = constraints_on(f"constraint {which}[{row}]" if count > 1 else f"constraint {which}", ends)
                self.constraints += own
                self._columns += [first + row] * len(own)
            first += count

        self._signs = np.array([constraint.sign for constraint in self.constraints])
        self._bounds = np.array([constraint.bound for constraint in self.constraints])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Gives a row of excesses for each row of values. A quantity that is not a number misses by far."""
        if not len(values):
            return np.empty((0, len(self.constraints)))

        quantities = np.hstack([function(values) for function in self._functions])[:, self._columns]
        return np.nan_to_num(self._signs * (quantities - self._bounds), nan=FAR, posinf=FAR, neginf=-FAR)

    def scales(self) -> tuple[float, ...]:
        """Gives each constraint's `scale_of` over a fixed sample of the space."""
        space = self._variables.region
        points = space.nearest(np.random.default_rng(0).uniform(space.low, space.high, (SCALE_SAMPLES, space.size)))
        with np.errstate(all="ignore"):
            excesses = self(self._variables.values(points))
        return tuple(scale_of(column, points, space) for column in excesses.T)

    def _function_of_rows(self, constraint: Any) -> Callable[[np.ndarray], np.ndarray]:
        if not hasattr(constraint, "A"):
            return partial(self._row_by_row, constraint.fun)

        variables = self._variables
        matrix = np.atleast_2d(constraint.A.toarray() if hasattr(constraint.A, "toarray") else constraint.A)
        if matrix.shape[1] != variables.size:
            raise InputError(
                f"a LinearConstraint has {matrix.shape[1]} columns, but there are {variables.size} variables"
            )

        for place, options in variables.options.items():
            numbers = variables.kinds[place].numbers(np.arange(len(options)))
            if matrix[:, place].any() and not np.isfinite(numbers).all():
                raise InputError(
                    f"a LinearConstraint has a coefficient for {variables.name(place)!r}, whose options are not all "
                    "finite numbers; make that coefficient 0, or use a NonlinearConstraint"
                )
        return partial(self._product, matrix.astype(np.float64))

    def _product(self, matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self._variables.kinds:
            values = np.nan_to_num(self._variables.numbers(values))
        # Not by BLAS, whose rounding of a row depends on the rows beside it.
        return np.einsum("ck,rk->rc", matrix, values)

    def _row_by_row(self, function: Callable[[Any], Any], values: np.ndarray) -> np.ndarray:
        variables = self._variables
        quantities = []
        for row, numbers in zip(values, variables.numbers(values), strict=True):
            point = NamedPoint.of(variables.named(row), numbers) if variables.names else numbers
            try:
                quantities.append(np.ravel(np.asarray(function(point), np.float64)))
            except Exception as error:
                raise failure_of(error, "a constraint", f"at {variables.spell(row)}") from error
        return np.array(quantities)


def _ends_of(constraint: Any, which: int, count: int) -> list[tuple[float, float]]:
    """Gives (low, high) for each of the `count` quantities of one of SciPy's constraints."""
    try:
        low, high = (np.broadcast_to(end, count).tolist() for end in (constraint.lb, constraint.ub))
    except ValueError:
        raise InputError(f"constraint {which} gives {count} number(s), but its bounds have another length") from None
    return list(zip(low, high, strict=True))
