"""A problem's variables in the user's terms, and their place in an optimiser's space.

A *point* is what an optimiser asks for. Its *values* are the user's numbers, in which a logarithm has been undone and a
choice is its place in the list. The record and the result file hold values.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space
from ddenn.user_code import name_of

MOST_VARIABLES = 1_000_000
RESERVED_NAMES = ("run", "evaluation", "status", "seconds")  # columns of the table of evaluations
_WIDEST_BOUND = 1e100  # leaves room to square a difference
_WIDEST_INTEGER = 2**52
_LOG_DIGITS = 13  # few enough that a value comes back unchanged from its logarithm, on any CPU
_AT_BOUND = 1e-6  # of a variable's range
_SHOWN_VARIABLES = 200
_BOUNDS_WANTED = "bounds must be a (low, high) pair for each variable, such as [(-5, 5), (0, 1)], or a dict of them"


@dataclass(frozen=True)
class Log:
    """A positive variable that is searched by its logarithm, for a range that spans orders of magnitude."""

    low: float
    high: float


@dataclass(frozen=True)
class Integer:
    """A variable that takes the whole numbers from `low` to `high`, both included."""

    low: int
    high: int


@dataclass(frozen=True)
class Choice:
    """A variable that takes one of `options`, which have no order."""

    options: Sequence[Any]


class Variable(NamedTuple):
    name: str
    kind: str  # real, log, integer or choice
    low: float
    high: float
    options: tuple[Any, ...]


class Variables:
    """`low` and `high` are values. `names` is None for plain bounds, and `options` lists each choice by its place."""

    def __init__(
        self,
        bounds: Space,
        names: Sequence[str] | None = None,
        log: Any = False,
        options: Mapping[int, Sequence[Any]] | None = None,
    ) -> None:
        self.low, self.high, self.integer = bounds
        self.size, self.names = bounds.size, None if names is None else tuple(names)
        self.log = np.flatnonzero(np.broadcast_to(log, self.size))
        self.options = {place: tuple(listed) for place, listed in (options or {}).items()}
        self.space = Space(self.points(self.low), self.points(self.high), self.integer) if len(self.log) else bounds

    @classmethod
    def parse(cls, bounds: Any, integer: Any = False) -> "Variables":
        """From what `Problem` takes."""
        names = list(bounds) if isinstance(bounds, Mapping) else None
        for name in names or ():
            if not isinstance(name, str) or not name or name in RESERVED_NAMES:
                raise InputError(f"a variable's name must be text other than {', '.join(RESERVED_NAMES)}, not {name!r}")
        entries = bounds if names is None else list(bounds.values())
        kinds: list[type] = []
        options = {}
        if isinstance(entries, list | tuple):
            kinds = list(map(type, entries))
            options = {place: _options(entries[place], names, place) for place in _places(kinds, Choice)}
            entries = [(entry.low, entry.high) if isinstance(entry, Log | Integer) else entry for entry in entries]
            for place, listed in options.items():
                entries[place] = 0, len(listed) - 1
        low, high = _ends(entries)
        whole = np.array(integer)
        if whole.shape not in ((), low.shape) or not np.isin(whole, (0, 1)).all():
            raise InputError(f"integer must be True, False, or one of them for each of the {len(low)} variables")
        whole, log = np.broadcast_to(whole, low.shape).astype(bool), np.zeros(len(low), bool)
        whole[_places(kinds, Integer) + list(options)], log[_places(kinds, Log)] = True, True
        return cls(_checked_bounds(low, high, whole, log, names), names, log, options)

    @classmethod
    def from_description(cls, model: Mapping[str, Any]) -> "Variables":
        """From a result file's /model. A choice's options come back as their labels."""
        space = model["space"]
        bounds = Space(np.array(space["low"]), np.array(space["high"]), np.array(space["integer"]))
        more = model.get("variables", {})
        log = np.isin(np.arange(bounds.size), more.get("log", ()))
        return cls(bounds, more.get("names"), log, {int(place): own for place, own in more.get("options", {}).items()})

    def describe(self) -> dict[str, Any]:
        """What a result file stores in /model."""
        described: dict[str, Any] = {
            "space": {"low": self.low.tolist(), "high": self.high.tolist(), "integer": self.integer.tolist()}
        }
        if self.names or len(self.log):
            options = {str(place): list(map(_label, own)) for place, own in self.options.items()}
            described["variables"] = {"names": self.names, "log": self.log.tolist(), "options": options}
        return described

    def name(self, place: int) -> str:
        return self.names[place] if self.names else f"x{place}"

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, place: int) -> Variable:
        whole = "choice" if place in self.options else "integer"
        kind = whole if self.integer[place] else "log" if place in self.log else "real"
        ends = float(self.low[place]), float(self.high[place])
        return Variable(self.name(place), kind, *ends, self.options.get(place, ()))

    @property
    def unordered(self) -> np.ndarray:
        return np.isin(np.arange(self.size), list(self.options))

    @property
    def count(self) -> float:
        """How many different points there are."""
        free = self.high > self.low
        if (free & ~self.integer).any():
            return math.inf
        return math.prod((self.high - self.low + 1)[free].tolist())

    def values(self, points: np.ndarray) -> np.ndarray:
        """A new array. Adding zero makes -0.0 and 0.0 one value."""
        values = points + 0.0
        if len(log := self.log):
            exponents, low, high = points[..., log], self.low[log], self.high[log]
            rounded = [float(f"{value:.{_LOG_DIGITS}g}") for value in np.exp(exponents).ravel().tolist()]
            within = np.reshape(rounded, exponents.shape).clip(low, high)
            at_low, at_high = exponents <= self.space.low[log], exponents >= self.space.high[log]
            values[..., log] = np.where(at_low, low, np.where(at_high, high, within))
        return values

    def points(self, values: np.ndarray) -> np.ndarray:
        points = np.array(values, np.float64)
        points[..., self.log] = np.log(points[..., self.log])
        return points

    def named(self, values: np.ndarray) -> dict[str, Any]:
        """One row of values by name, with an int for an integer and the option itself for a choice."""
        row = [int(value) if whole else value for value, whole in zip(values.tolist(), self.integer, strict=True)]
        for place, options in self.options.items():
            row[place] = options[int(row[place])]
        return {self.name(place): value for place, value in enumerate(row)}

    def columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Rows of values as an array for each variable."""
        columns = [
            column.astype(np.int64 if whole else np.float64)
            for column, whole in zip(values.T, self.integer, strict=True)
        ]
        for place, options in self.options.items():
            columns[place] = np.fromiter(options, object, len(options))[columns[place]]
        return {self.name(place): column for place, column in enumerate(columns)}

    def for_user(self, values: np.ndarray) -> Any:
        """One row or several, as the user's function gets them: by name if the variables have names."""
        if not self.names:
            return values.astype(np.float64)  # a copy, since the function may change it
        return self.named(values) if values.ndim == 1 else self.columns(values)

    def from_names(self, given: Mapping[str, Any]) -> np.ndarray:
        """The inverse of `named`."""
        names = [self.name(place) for place in range(self.size)]
        if odd := [*(name for name in given if name not in names), *(name for name in names if name not in given)]:
            cause = "has no value for" if odd[0] in names else "has an unknown variable"
            raise InputError(f"the point {cause} {odd[0]!r}; the variables are {', '.join(names)}")
        row = [given[name] for name in names]
        for place, options in self.options.items():
            if row[place] not in options:
                raise InputError(f"{names[place]} must be one of {', '.join(map(repr, options))}, not {row[place]!r}")
            row[place] = options.index(row[place])
        try:
            return np.array(row, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"the point must have a number for each variable that is no choice: {given}") from None

    def spell(self, values: np.ndarray) -> str:
        """For a message, with all digits, so that the point can be tried again."""
        if self.names and values.ndim == 1:
            return ", ".join(f"{name} = {value!r}" for name, value in self.named(values).items())
        return "x = " + np.array2string(values, 120, separator=", ", floatmode="unique", threshold=_SHOWN_VARIABLES)

    def on_bounds(self, values: np.ndarray) -> dict[str, str]:
        """The variables of one row that lie on their "lower" or "upper" bound. Choices and constants have none."""
        (low, high, _), point = self.space, self.points(values)
        near = np.where(self.integer, 0, _AT_BOUND * (high - low))
        lower, upper = point <= low + near, point >= high - near
        places = np.flatnonzero((lower | upper) & (high > low) & ~self.unordered).tolist()
        return {self.name(place): "lower" if lower[place] else "upper" for place in places}


def _places(kinds: list[type], kind: type) -> list[int]:
    return [place for place, own in enumerate(kinds) if own is kind]


def _label(option: Any) -> Any:
    """What a file can hold of an option."""
    plain = option.item() if isinstance(option, np.generic) else option
    if isinstance(plain, str | int | float | None):
        return plain
    return name_of(plain) if callable(plain) or " at 0x" in str(plain) else str(plain)


def _options(choice: Choice, names: list[str] | None, place: int) -> tuple[Any, ...]:
    if not names:
        raise InputError("a Choice needs variables with names; give the bounds as a dict")
    options = tuple(choice.options) if isinstance(choice.options, list | tuple | range | np.ndarray) else ()
    if not options or len(set(map(repr, options))) < len(options):
        raise InputError(f"the choice {names[place]!r} needs a list of different options, not {choice.options!r}")
    return options


def _ends(bounds: Any) -> tuple[np.ndarray, np.ndarray]:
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
    low: np.ndarray, high: np.ndarray, whole: np.ndarray, log: np.ndarray, names: list[str] | None
) -> Space:
    space = Space(np.where(whole, np.ceil(low), low) + 0.0, np.where(whole, np.floor(high), high) + 0.0, whole)
    widest = np.maximum(np.abs(low), np.abs(high))
    for wrong, cause in (
        (~(widest <= _WIDEST_BOUND), f"are not both finite numbers within {_WIDEST_BOUND:g} of zero"),
        (low > high, "are reversed: the lower comes first"),
        (log & (low <= 0), "must be above zero, since the variable is logarithmic"),
        (log & whole, "are logarithmic, so the variable cannot be an integer"),
        (space.low > space.high, "have no whole number between them, but the variable is an integer"),
        (whole & (widest > _WIDEST_INTEGER), "are too wide for an integer, which must lie within 2**52 of zero"),
    ):
        if wrong.any():
            place = int(wrong.argmax())
            variable = repr(names[place]) if names else place
            raise InputError(f"the bounds of variable {variable}, ({low[place]:.16g}, {high[place]:.16g}), {cause}")
    return space
