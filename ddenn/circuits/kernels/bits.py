"""Sets of rows as bits, for kernels. Row r is bit r % 64 of word r // 64, and words are int64."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The place of the lowest 1 in a word that is not 0."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def word_of(_: Any, mask: Any) -> Any:
    """A vector of 64 truth values as a word. Lane 0 is the lowest bit on a little-endian CPU."""
    return types.int64(mask), lambda c, builder, s, args: builder.bitcast(args[0], ir.IntType(64))
