"""A problem's variables in the user's terms, and their place in an optimiser's space.

A *point* is what an optimiser asks for. Its *values* are the user's numbers, in which a logarithm has been undone and a
choice is its place in the list. The record and the result file hold values.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.kinds import KINDS, Choice, Integer, Kind, Log
from ddenn.optimisers.protocol import NO_BOUND, Space

if TYPE_CHECKING:
    from ddenn.functions.program.templates import Rounding

MOST_VARIABLES = 1_000_000
RESERVED_NAMES = ("run", "evaluation", "status", "seconds")  # columns of the table of evaluations
_WIDEST_BOUND = NO_BOUND  # leaves room to square a difference
_WIDEST_INTEGER = 2**52
_AT_BOUND = 1e-10  # of the variable's range, or of the bound's size if the range is far wider
_REGION = 2.0  # how far a variable without bounds is sampled from the start, in the start's magnitudes
_SHOWN_VARIABLES = 200
_BOUNDS_WANTED = "bounds must be a (low, high) pair for each variable, such as [(-5, 5), (0, 1)], or a dict of them"


class Variable(NamedTuple):
    """One variable, as a report shows it."""

    name: str
    kind: str  # "real", or the label of one of `KINDS`
    low: float
    high: float
    options: tuple[Any, ...]


class Variables:
    """All the variables of a problem, whose bounds `low` and `high` are values.

    There may be a million, so plain reals and integers are only entries of arrays. `kinds` holds the others by their
    places. `names` is None if the user gave none.
    """

    # Rounds rows of values to what a program's templates can hold.
    rounding: "Rounding | None" = None

    centre: np.ndarray | float = 0.0  # of `region`, along the variables that have no bounds

    def __init__(
        self, bounds: Space, names: Sequence[str] | None = None, kinds: Mapping[int, Kind] | None = None
    ) -> None:
        self.low, self.high, self.integer = bounds
        self.size = bounds.size
        self.names = None if names is None else tuple(names)
        self.kinds = {place: kind for place, kind in sorted((kinds or {}).items()) if not isinstance(kind, Integer)}

        self.space = bounds
        if self.kinds:
            integer = self.integer.copy()
            integer[[place for place, kind in self.kinds.items() if kind.integer]] = True
            self.space = Space(self.points(self.low), self.points(self.high), integer)

    @classmethod
    def parse(cls, bounds: Any, integer: Any = False) -> "Variables":
        """Makes the variables from the arguments of `Problem`, and checks them."""
        names = _checked_names(list(bounds)) if isinstance(bounds, Mapping) else None
        entries = bounds if names is None else list(bounds.values())

        kinds: dict[int, Kind] = {}
        if isinstance(entries, list | tuple):
            kinds = {
                place: entry.checked(names[place] if names else None)
                for place, entry in enumerate(entries)
                if isinstance(entry, Kind)
            }
            entries = [kinds[place].bounds() if place in kinds else entry for place, entry in enumerate(entries)]
        low, high = _ends(entries)

        whole = np.array(integer)
        if whole.shape not in ((), low.shape) or not np.isin(whole, (0, 1)).all():
            raise InputError(f"integer must be True, False, or one of them for each of the {len(low)} variables")
        whole = np.broadcast_to(whole, low.shape).astype(bool)
        whole[[place for place, kind in kinds.items() if isinstance(kind, Integer | Choice)]] = True

        return cls(_checked_bounds(low, high, whole, kinds, names), names, kinds)

    @classmethod
    def from_description(cls, model: Mapping[str, Any]) -> "Variables":
        """Reads the variables from a result file's /model."""
        bounds = Space(*(np.array(model["space"][field]) for field in Space._fields))
        stored = model.get("variables", {})

        kinds: dict[int, Kind] = {}
        for kind in KINDS:
            kinds.update(kind.from_description(stored, bounds.low, bounds.high))
        return cls(bounds, stored.get("names"), kinds)

    def describe(self) -> dict[str, Any]:
        """Gives what a result file stores in /model."""
        space = {"low": self.low.tolist(), "high": self.high.tolist(), "integer": self.integer.tolist()}
        if not self.names and not self.kinds:
            return {"space": space}

        variables: dict[str, Any] = {"names": self.names}
        for kind in KINDS:
            variables |= kind.describe({place: own for place, own in self.kinds.items() if isinstance(own, kind)})
        return {"space": space, "variables": variables}

    def name(self, place: int) -> str:
        return self.names[place] if self.names else f"x{place}"

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, place: int) -> Variable:
        kind = self.kinds.get(place, Integer if self.integer[place] else Kind)
        low, high = float(self.low[place]), float(self.high[place])
        return Variable(self.name(place), kind.label, low, high, getattr(kind, "options", ()))

    @property
    def region(self) -> Space:
        """The space from which constraints are sampled for their scales. It stands in for bounds that are missing."""
        low, high, integer = self.space
        reach = _REGION * (np.abs(self.centre).max() or 1)
        unbounded = self.space.unbounded
        return Space(
            np.where(unbounded, self.centre - reach, low), np.where(unbounded, self.centre + reach, high), integer
        )

    @property
    def log(self) -> np.ndarray:
        """The places of the logarithmic variables."""
        return np.array([place for place, kind in self.kinds.items() if isinstance(kind, Log)], np.intp)

    @property
    def options(self) -> dict[int, Sequence[Any]]:
        """The options of each choice, by its place."""
        return {place: kind.options for place, kind in self.kinds.items() if isinstance(kind, Choice)}

    @property
    def unordered(self) -> np.ndarray:
        """Whether each variable's values have no order."""
        return np.isin(np.arange(self.size), [place for place, kind in self.kinds.items() if not kind.ordered])

    @property
    def count(self) -> float:
        """The number of different points, which is infinite if a real variable is free."""
        low, high, integer = self.space
        free = high > low
        if (free & ~integer).any():
            return math.inf
        return math.prod((high - low + 1)[free].tolist())

    def values(self, points: np.ndarray) -> np.ndarray:
        """Turns an optimiser's points into a new array of values."""
        values = points + 0.0  # makes -0.0 and 0.0 one value
        for place, kind in self.kinds.items():
            values[..., place] = kind.values(points[..., place])
        return self.rounding(values) if self.rounding else values

    def points(self, values: np.ndarray) -> np.ndarray:
        """Turns values into a new array of an optimiser's points."""
        points = np.array(values, np.float64)
        for place, kind in self.kinds.items():
            points[..., place] = kind.coordinates(points[..., place])
        return points

    def rounded(self, points: np.ndarray) -> np.ndarray:
        """Moves an optimiser's points to where `rounding` has them scored."""
        assert self.rounding
        return np.where(self.rounding.is_rounded, self.points(self.values(points)), points)

    def resolution(self, point: np.ndarray) -> np.ndarray:
        """Gives the least move along each of a point's coordinates that `rounding` does not swallow."""
        assert self.rounding
        values = self.values(point)
        return self.rounding.resolution(values) / self.derivatives(values)

    def derivatives(self, values: np.ndarray) -> np.ndarray:
        """Gives the derivative of each of one point's values by the optimiser's coordinate."""
        derivatives = np.ones(self.size)
        for place, kind in self.kinds.items():
            derivatives[place] = kind.derivative(values[place])
        return derivatives

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Turns rows of values into the numbers that they stand for. An option that is no number becomes NaN."""
        numbers = values.copy()
        for place, kind in self.kinds.items():
            numbers[..., place] = kind.numbers(values[..., place])
        return numbers

    def named(self, values: np.ndarray) -> dict[str, Any]:
        """Gives one row of values by name, with an int for an integer and the option itself for a choice."""
        row = [int(value) if whole else value for value, whole in zip(values.tolist(), self.integer, strict=True)]
        for place, kind in self.kinds.items():
            row[place] = kind.arguments(values[place : place + 1]).item()
        return {self.name(place): argument for place, argument in enumerate(row)}

    def columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Gives rows of values as an array for each variable, by name."""
        columns = {}
        for place, column in enumerate(values.T):
            if place in self.kinds:
                columns[self.name(place)] = self.kinds[place].arguments(column)
            else:
                columns[self.name(place)] = column.astype(np.int64 if self.integer[place] else np.float64)
        return columns

    def for_user(self, values: np.ndarray) -> Any:
        """Gives one row or several as the user's function gets them, which is by name if the variables have names."""
        if not self.names:
            return values.astype(np.float64)  # a copy, since the function may change it
        return self.named(values) if values.ndim == 1 else self.columns(values)

    def from_names(self, given: Mapping[str, Any]) -> np.ndarray:
        """Turns a point by name, as `named` gives it, into a row of values."""
        names = [self.name(place) for place in range(self.size)]
        odd = [name for name in given if name not in names] + [name for name in names if name not in given]
        if odd:
            cause = "has no value for" if odd[0] in names else "has an unknown variable"
            raise InputError(f"the point {cause} {odd[0]!r}; the variables are {', '.join(names)}")

        row = [given[name] for name in names]
        for place, kind in self.kinds.items():
            row[place] = kind.value_of(row[place], names[place])

        try:
            return np.array(row, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"the point must have a number for each variable that is no choice: {given}") from None

    def spell(self, values: np.ndarray) -> str:
        """Writes a point for a message, with all its digits, so that it can be tried again."""
        if self.names and values.ndim == 1:
            return ", ".join(f"{name} = {value!r}" for name, value in self.named(values).items())
        return "x = " + np.array2string(values, 120, separator=", ", floatmode="unique", threshold=_SHOWN_VARIABLES)

    def on_bounds(self, values: np.ndarray) -> dict[str, str]:
        """Names the variables of a row that lie on their "lower" or "upper" bound. Choices and constants have none."""
        low, high, integer = self.space
        point = self.points(values)

        def is_at(bound: np.ndarray) -> np.ndarray:
            near = _AT_BOUND * np.minimum(high - low, np.maximum(np.abs(bound), 1))
            return np.abs(point - bound) <= np.where(integer, 0, near)

        lower, upper = is_at(low), is_at(high)
        places = np.flatnonzero((lower | upper) & (high > low) & ~self.unordered).tolist()
        return {self.name(place): "lower" if lower[place] else "upper" for place in places}


def _checked_names(names: list[Any]) -> list[str]:
    for name in names:
        if not isinstance(name, str) or not name or name in RESERVED_NAMES:
            raise InputError(f"a variable's name must be text other than {', '.join(RESERVED_NAMES)}, not {name!r}")
    return names


def _ends(bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    """Gives the lower and the upper bounds, from a sequence of pairs or from SciPy's `Bounds`."""
    try:
        ends = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)) if hasattr(bounds, "lb") else bounds
        low, high = np.array(ends, np.float64).T.copy()
        size = len(low)
    except (ValueError, TypeError):
        raise InputError(_BOUNDS_WANTED) from None

    if not 0 < size <= MOST_VARIABLES or low.ndim != 1:
        raise InputError(f"bounds must be 1 to {MOST_VARIABLES:,} (low, high) pairs, not {low.size:,}")
    return low, high


def _checked_bounds(
    low: np.ndarray, high: np.ndarray, whole: np.ndarray, kinds: Mapping[int, Kind], names: list[str] | None
) -> Space:
    """Gives the bounds, with those of integers rounded inwards."""

    def refusal(place: int, cause: str) -> InputError:
        variable = repr(names[place]) if names else place
        return InputError(f"the bounds of variable {variable}, ({low[place]:.16g}, {high[place]:.16g}), {cause}")

    for place, kind in kinds.items():
        if cause := kind.fault_in_bounds(low[place], whole[place]):
            raise refusal(place, cause)

    space = Space(np.where(whole, np.ceil(low), low) + 0.0, np.where(whole, np.floor(high), high) + 0.0, whole)
    widest = np.maximum(np.abs(low), np.abs(high))
    for wrong, cause in (
        (~(widest <= _WIDEST_BOUND), f"are not both finite numbers within {_WIDEST_BOUND:g} of zero"),
        (low > high, "are reversed: the lower comes first"),
        (space.low > space.high, "have no whole number between them, but the variable is an integer"),
        (whole & (widest > _WIDEST_INTEGER), "are too wide for an integer, which must lie within 2**52 of zero"),
    ):
        if wrong.any():
            raise refusal(int(wrong.argmax()), cause)
    return space
