"""Sets of rows, as one bit for each row. Row r is bit r % 64 of word r // 64, and words are int64."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from ddenn.circuits.kernels.state import BINS, NONE, Table
from ddenn.kernels.compile import inline, routine
from ddenn.kernels.vectors import Vector, at, load, put


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest 1 in a word that is not 0."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def word_of(_: Any, mask: Any) -> Any:
    """A vector of 64 truth values as a word. Lane 0 is the lowest bit on a little-endian CPU."""
    return types.int64(mask), lambda c, builder, s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def lanes_of(_: Any, word: Any) -> Any:
    """The bits of an integer as a vector of truth values: the opposite of `word_of`."""
    mask = ir.VectorType(ir.IntType(1), word.bitwidth)
    return Vector(types.boolean, word.bitwidth)(word), lambda c, builder, s, args: builder.bitcast(args[0], mask)


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for place in range(len(source)):
        put(target, place, at(source, place))


@inline
def clear(array: np.ndarray) -> None:
    for place in range(len(array)):
        put(array, place, 0)


@inline
def unite(source: np.ndarray, target: np.ndarray) -> None:
    for word in range(len(source)):
        put(target, word, at(target, word) | at(source, word))


@inline
def remove(source: np.ndarray, target: np.ndarray) -> None:
    for word in range(len(source)):
        put(target, word, at(target, word) & ~at(source, word))


@routine
def first_rows(count: int, rows: np.ndarray) -> None:
    for word in range(len(rows)):
        left = count - (word << 6)
        put(rows, word, -1 if left >= 64 else (1 << max(left, 0)) - 1)


@routine
def narrow(table: Table, factor: np.int32, source: np.ndarray, target: np.ndarray) -> None:
    """Writes to `target` the rows of `source` for which the factor holds."""
    if factor == NONE:
        copy(source, target)
        return
    feature, low = divmod(factor >> 1, BINS)
    first, second = table.terms[table.feature_terms[feature, 0]], table.terms[table.feature_terms[feature, 1]]
    span, flip = 0 if table.categorical[feature] else BINS, -(factor & 1)
    for word in range(len(source)):
        bins = load(first, word << 6, 64) + load(second, word << 6, 64)
        put(target, word, at(source, word) & (word_of(bins - low <= span) ^ flip))  # a bin below `low` wraps round
