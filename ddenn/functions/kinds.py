"""The kinds of variable. Each class holds all that is particular to its kind.

One variable has three forms. An optimiser asks for a *coordinate*. The record and the result file hold a *value*, which
is a float in the user's units, or a choice's place in its list. The user's function gets an *argument*.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from ddenn.errors import InputError
from ddenn.user_code import name_of

_LOG_DIGITS = 13  # few enough that a value comes back unchanged from its logarithm, on any CPU


class Kind:
    """A real variable, from which each kind departs where it must. A kind is a frozen dataclass that `KINDS` lists."""

    label: ClassVar[str] = "real"  # its name in a problem file, a result file and a report
    integer: ClassVar[bool] = False  # whether its coordinates are whole numbers
    ordered: ClassVar[bool] = True  # whether coordinates that are near each other are alike

    def bounds(self) -> tuple[float, float]:
        """Gives the least and the greatest value, which are the first two fields."""
        low, high, *_ = vars(self).values()
        return low, high

    def checked(self, name: str | None) -> Self:
        """Gives the variable as it is kept, or raises an InputError. `name` is None if the variables have none."""
        return self

    def fault_in_bounds(self, low: float, integer: bool) -> str | None:
        """Says why this kind cannot have that lower bound, or cannot be declared an integer."""
        return None

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """Turns values into an optimiser's coordinates. It is an increasing function."""
        return values

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        """Turns an optimiser's coordinates into values."""
        return coordinates

    def derivative(self, value: float) -> float:
        """Gives the derivative of the value by the coordinate, which converts a standard error."""
        return 1.0

    def arguments(self, values: np.ndarray) -> np.ndarray:
        """Turns a column of values into what the user's function gets."""
        return values.astype(np.float64)

    def value_of(self, argument: Any, name: str) -> Any:
        """Turns an argument, as in a start point, into its value."""
        return argument

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Turns a column of values into the numbers that a constraint computes with, or NaN where there is none."""
        return values

    @classmethod
    def describe(cls, variables: Mapping[int, Self]) -> dict[str, Any]:
        """Gives what a result file stores of all the variables of this kind, which come by their places."""
        fields = {str(place): list(vars(variable).values()) for place, variable in variables.items()}
        return {cls.label: fields} if fields else {}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any], low: np.ndarray, high: np.ndarray) -> dict[int, Self]:
        """Reads what `describe` has stored. `low` and `high` are the bounds of all variables."""
        return {int(place): cls(*fields) for place, fields in stored.get(cls.label, {}).items()}


@dataclass(frozen=True)
class Integer(Kind):
    """A variable that takes the whole numbers from `low` to `high`, both included."""

    low: int
    high: int

    label = "integer"
    integer = True

    @classmethod
    def describe(cls, variables: Mapping[int, Self]) -> dict[str, Any]:
        """Gives nothing, since a result file's space says which variables are integers."""
        return {}


@dataclass(frozen=True)
class Log(Kind):
    """A positive variable that is searched by its logarithm, for a range that spans orders of magnitude."""

    low: float
    high: float

    label = "log"

    def fault_in_bounds(self, low: float, integer: bool) -> str | None:
        if low <= 0:
            return "must be above zero, since the variable is logarithmic"
        return "are logarithmic, so the variable cannot be an integer" if integer else None

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return np.log(values)

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        low, high = bounds = np.array(self.bounds(), np.float64)
        rounded = [float(f"{value:.{_LOG_DIGITS}g}") for value in np.exp(coordinates).ravel().tolist()]
        values = np.reshape(rounded, coordinates.shape).clip(low, high)

        # The bounds themselves keep all their digits.
        first, last = np.log(bounds)
        return np.where(coordinates <= first, low, np.where(coordinates >= last, high, values))

    def derivative(self, value: float) -> float:
        return value

    @classmethod
    def describe(cls, variables: Mapping[int, Self]) -> dict[str, Any]:
        return {"log": list(variables)}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any], low: np.ndarray, high: np.ndarray) -> dict[int, Self]:
        return {place: cls(low[place], high[place]) for place in stored.get("log", ())}


@dataclass(frozen=True)
class Choice(Kind):
    """A variable that takes one of `options`, which have no order."""

    options: Sequence[Any]

    label = "choice"
    integer = True
    ordered = False

    def bounds(self) -> tuple[float, float]:
        return 0, len(self.options) - 1

    def checked(self, name: str | None) -> Self:
        if name is None:
            raise InputError("a Choice needs variables with names; give the bounds as a dict")

        options = tuple(self.options) if isinstance(self.options, list | tuple | range | np.ndarray) else ()
        if not options or len(set(map(repr, options))) < len(options):
            raise InputError(f"the choice {name!r} needs a list of different options, not {self.options!r}")
        return type(self)(options)

    def arguments(self, values: np.ndarray) -> np.ndarray:
        return np.fromiter(self.options, object, len(self.options))[values.astype(np.intp)]

    def value_of(self, argument: Any, name: str) -> int:
        """Prefers an option that is written as the argument is, since Python takes 1, 1.0 and True to be equal."""
        spellings = [repr(_plain(option)) for option in self.options]
        if repr(_plain(argument)) in spellings:
            return spellings.index(repr(_plain(argument)))

        for place, option in enumerate(self.options):
            if _plain(option == argument) is True:
                return place
        raise InputError(f"{name} must be one of {', '.join(map(repr, self.options))}, not {argument!r}")

    def numbers(self, values: np.ndarray) -> np.ndarray:
        numbers = [float(option) if isinstance(option, Real | np.bool_) else math.nan for option in self.options]
        return np.array(numbers)[values.astype(np.intp)]

    @classmethod
    def describe(cls, variables: Mapping[int, Self]) -> dict[str, Any]:
        return {"options": {str(place): list(map(_label, choice.options)) for place, choice in variables.items()}}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any], low: np.ndarray, high: np.ndarray) -> dict[int, Self]:
        """Gives choices whose options are the labels of the user's objects."""
        return {int(place): cls(tuple(labels)) for place, labels in stored.get("options", {}).items()}


KINDS: tuple[type[Kind], ...] = (Log, Integer, Choice)


def _plain(option: Any) -> Any:
    return option.item() if isinstance(option, np.generic) else option


def _label(option: Any) -> Any:
    """Gives what a file can hold of an option."""
    plain = _plain(option)
    if isinstance(plain, str | int | float | None):
        return plain
    return name_of(plain) if callable(plain) or " at 0x" in str(plain) else str(plain)
