"""The checks of the settings that every method has."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from ddenn.options import SCORES, number, option, optional, preset_only, several, whole, word_or

MOST_ITERATIONS = 10**8
SEED = whole(0, 2**64 - 1)
ITERATIONS = whole(1, MOST_ITERATIONS)
EVALUATIONS = optional(whole(1, 10**15))
BITS = word_or({"ternary": "ternary", "none": None}, whole(2, 12))
ANY_NUMBER = number(-1e300, 1e300)
START_HELP = "begin from a point, written as numbers with commas, or from the best run in a result file"
_SPELT_OUT = 8
_CLERC = {"cognitive": 2.05, "social": 2.05}

AnySettings = TypeVar("AnySettings")


def settle(settings: type[AnySettings], preset: Mapping[str, Any], given: Mapping[str, Any]) -> AnySettings:
    """Gives the paper's settings, overridden by a preset's, overridden by those given."""
    return settings(**{**preset, **(_CLERC if given.get("constriction") else {}), **given})


class Start(str):
    """Points to begin from. As text it names them, and that is what a result file stores."""

    points: np.ndarray  # a row for each
    shifts: tuple[int, ...] = ()  # of the relu units of an integer network, whose weights suit no others

    @classmethod
    def at(cls, points: Any) -> "Start":
        rows = np.atleast_2d(np.array(points, np.float64)) + 0.0
        if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
            raise ValueError(rows)

        few = len(rows) == 1 and rows.size <= _SPELT_OUT
        digest = hashlib.sha256(repr(rows.shape).encode() + rows.tobytes()).hexdigest()
        start = cls(",".join(map(repr, rows[0].tolist())) if few else f"points-{digest[:12]}")
        start.points = rows
        return start


class NamedPoints(str):
    """Points to begin from, as dicts by name. They become a Start when the problem is loaded."""

    points: list[Mapping[str, Any]]


def start(value: Any) -> str | None:
    """Parses `start` into a Start, or into names or a file's path, which become one when the problem is loaded."""
    if value is None or isinstance(value, Start | NamedPoints):
        return value

    points = value if isinstance(value, list | tuple) else [value]
    if len(points) and all(isinstance(point, Mapping) for point in points):
        named = NamedPoints("points by name")
        named.points = list(points)
        return named

    if hasattr(value, "__fspath__"):
        return str(value)
    try:
        return Start.at(value.split(",") if isinstance(value, str) else value)
    except (ValueError, TypeError):
        if isinstance(value, str):
            return None if value.lower() == "none" else value
        raise ValueError("finite numbers, one for each variable, or a result file") from None


def start_option() -> Any:
    return option(None, start, START_HELP)


def call_size_option(default: int = 20) -> Any:
    return option(default, whole(1, 10**8), "most candidates in one call of a vectorised objective", SCORES)


def count_repeats_option(default: bool = True) -> Any:
    """Declares whether a repeated point counts against the budget, as in the papers, though the record answers it."""
    return preset_only(default, SCORES)


def record_limit_option() -> Any:
    return option(
        None, optional(whole(0, 10**9)), "evaluations of a run that are recorded whole; by default 100,000", SCORES
    )


def range_of_bits(bits: int | str) -> tuple[int, int]:
    """The least and the greatest weight that `--bits` allows."""
    if isinstance(bits, str):
        return -1, 1

    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1


def layer_sizes(most: int) -> Any:
    """Makes a parser of one size, or of a list of them. One size stays a plain number."""

    def parse(value: Any) -> int | tuple[int, ...]:
        sizes = several(whole(1, most))(value)
        if not sizes:
            raise ValueError("one or more sizes")
        return sizes[0] if len(sizes) == 1 else sizes

    return parse
