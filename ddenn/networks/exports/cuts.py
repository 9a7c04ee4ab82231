"""The raw values at which a column's level steps up. Comparing with them needs no arithmetic that a target rounds."""

import math
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from ddenn.data.encoder import NumberColumn, level_step, top_level
from ddenn.errors import InputError
from ddenn.exporters.request import EXACT_DIGITS


def real_cuts(column: NumberColumn, levels: int) -> np.ndarray:
    """Finds the least float64 of each level but the first."""

    def number_at(places: np.ndarray) -> np.ndarray:
        """Gives the floats with these bit patterns. Those of one sign are in the order of their patterns."""
        return np.copysign(np.abs(places).view(np.float64), places)

    ends = np.array([column.low, column.high])
    low, high = (np.abs(ends).view(np.int64) * np.sign(ends).astype(np.int64)).tolist()
    wanted = np.arange(1, levels) * level_step(levels) - top_level(levels)
    return number_at(_least(lambda places: column.encode(number_at(places), levels)[:, 0] >= wanted, low, high))


def _least(reaches: Callable[[np.ndarray], np.ndarray], low: int, high: int) -> np.ndarray:
    """Bisects for several rising tests at once, each of which holds at `high`."""
    below, above = np.array([low - 1]), np.array([high])
    for _ in range((high - low).bit_length() + 1):
        middle = (below >> 1) + (above >> 1) + ((below | above) & 1)  # their sum could overflow
        reached = reaches(middle)
        below, above = np.where(reached, below, middle), np.where(reached, middle, above)
    return above


def narrow_cut(cut: float) -> np.float32:
    """Gives the cut for doubles of 32 bits, where a float stands for the shortest number that gives it."""
    with np.errstate(over="ignore"):
        nearest = np.float32(cut)
    return nearest if float(str(nearest)) >= cut else np.nextafter(nearest, np.float32(np.inf))


def whole_cut(cut: float, decimals: int) -> int:
    """Finds the least n for which the number n / 10**decimals, read as a float64, reaches `cut`."""
    whole = math.floor(Decimal(repr(cut)).scaleb(decimals))
    return whole if float(Decimal(whole).scaleb(-decimals)) >= cut else whole + 1


def decimals_of(column: NumberColumn, wanted: int | None) -> int:
    """Gives the power of ten that turns a value into a raw integer. By default that keeps every digit of training."""
    most = EXACT_DIGITS - 1 - Decimal(repr(max(abs(column.low), abs(column.high)) or 1.0)).adjusted()
    if wanted is not None:
        if wanted > most:
            raise InputError(
                f"--decimals {wanted} would give the column {column.name!r} integers of over {EXACT_DIGITS} digits"
            )
        return wanted

    needed = column.decimals
    if needed is None:  # version 0.1 did not store them, and a median may end in a half
        needed = NumberColumn.fit("", np.array([column.low, column.high, 2 * column.fill])).decimals or 0
    return most if needed == EXACT_DIGITS else min(needed, most)
