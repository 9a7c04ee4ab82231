"""Products of 16-bit matrices that skip zeros, such as blank pixels and units that no probe has changed.

A CPU multiplies two neighbouring 16-bit numbers by two others, and adds both products to a 32-bit sum, in one
instruction. So matrices are held as *pairs*, two to an int32. The right-hand matrix is cut into tiles of TILE columns,
and a tile has a line of TILE pairs for each two of its rows. The sums are exact, so every CPU gives the same.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ddenn.kernels.compile import inline, kernel, routine
from ddenn.kernels.vectors import Vector, aligned, at, fill, interleave, load, padded, put, store, transpose, view

TILE = 32
SCAN = 64  # pairs that are tested for zero at once
_SCANNED = 2 * SCAN
SQUARE = 16  # rows and columns that are transposed at once
_CHUNK = 512  # rows of a right-hand matrix whose tile fits the nearest cache
_BAND = 256  # columns of a left-hand matrix that are listed at once


@intrinsic
def _pair_products(_: Any, a: Any, b: Any) -> Any:
    """Takes the dot product of each lane's two pairs, in the form that LLVM turns into pmaddwd or vpdpwssd."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * a.lanes) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in args))

        picks = ir.VectorType(ir.IntType(32), a.lanes)
        halves = (ir.Constant(picks, list(range(first, 2 * a.lanes, 2))) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, half) for half in halves))

    return Vector(types.int32, a.lanes)(a, b), build


@intrinsic
def _lane_sum(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [args[0].type])
        name = f"llvm.vector.reduce.add.v{vector.lanes}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.int32(vector), build


@intrinsic
def lane_mask(_: Any, mask: Any) -> Any:
    """Gives a mask of up to 64 lanes as the bits of a number. Lane 0 is the lowest bit on a little-endian CPU."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.lanes))
        return builder.zext(bits, ir.IntType(64)) if mask.lanes < 64 else bits

    return types.int64(mask), build


@intrinsic
def pair_at(_: Any, array: Any, offset: Any) -> Any:
    """Reads two 16-bit numbers as one int32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.load(builder.bitcast(address, ir.IntType(32).as_pointer()), align=2)

    return types.int32(array, types.intp), build


@inline
def list_pairs(left: np.ndarray, start: int, pairs: int, entries: np.ndarray, first: int) -> int:
    """Lists the pairs from `left[start]` on that are not zero, from `entries[first]` on, and returns the list's end.

    An entry is two numbers: where the pair's line lies in a tile, and the pair. It reads up to SCAN pairs too far.
    """
    end = first
    for group in range(0, pairs, SCAN):
        found = lane_mask(view(load(left, start + 2 * group, _SCANNED), np.int32) != 0)
        if pairs - group < SCAN:
            found &= (1 << (pairs - group)) - 1

        while found:
            pair = group + trailing_zeros(found)
            put(entries, end, pair * TILE)
            put(entries, end + 1, pair_at(left, start + 2 * pair))
            found &= found - 1
            end += 2
    return end


@inline
def _line_product(right: np.ndarray, tile: int, entries: np.ndarray, entry: int) -> Any:
    return _pair_products(load(right, tile + at(entries, entry), TILE), fill(at(entries, entry + 1), np.int32, TILE))


@inline
def add_product(sums: Any, right: np.ndarray, tile: int, entries: np.ndarray, first: int, end: int) -> Any:
    """Adds to `sums` the product of a listed row and the tile at `right[tile]`."""
    others = fill(0, np.int32, TILE)  # a second chain of additions, which need not wait for the first
    for entry in range(first, end - 2, 4):
        sums = sums + _line_product(right, tile, entries, entry)
        others = others + _line_product(right, tile, entries, entry + 2)

    if (end - first) & 2:
        sums = sums + _line_product(right, tile, entries, end - 2)
    return sums + others


@inline
def dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, length: int) -> int:
    """Takes the dot product of two stretches of 16-bit numbers. Their `length` is a multiple of TILE."""
    sums = fill(0, np.int32, 16)
    for place in range(0, length, TILE):
        left, right = load(a, a_start + place, TILE), load(b, b_start + place, TILE)
        sums = sums + _pair_products(view(left, np.int32), view(right, np.int32))
    return _lane_sum(sums)


class Room(NamedTuple):
    """The working memory of `multiply`."""

    columns: np.ndarray  # int16; a band of the left-hand matrix's columns, as rows
    tile: np.ndarray
    entries: np.ndarray
    ends: np.ndarray

    @classmethod
    def for_columns(cls, count: int) -> "Room":
        band = min(padded(count, SQUARE), _BAND)
        columns = aligned((band, _CHUNK + TILE), np.int16)  # rows a power of two apart would collide in the cache
        tile = aligned((_CHUNK // 2, TILE), np.int32)
        return cls(columns, tile, aligned(band * _CHUNK, np.int32), np.zeros(band + 1, np.int64))


@routine
def _list_columns(left: np.ndarray, start: int, rows: int, columns: int, room: Room) -> None:
    """Lists the columns of the part of `left` that begins at `start`. It reads whole squares."""
    stride, length = left.shape[1], room.columns.shape[1]
    for row in range(0, rows, SQUARE):
        for column in range(0, columns, SQUARE):
            transpose(left, start + row * stride + column, stride, room.columns, column * length + row, length)

    for column in range(columns):
        end = list_pairs(room.columns, column * length, (rows + 1) // 2, room.entries, at(room.ends, column))
        put(room.ends, column + 1, end)


@routine
def _cut_tile(right: np.ndarray, start: int, rows: int, tile: np.ndarray) -> None:
    """Pairs the rows of the tile of `right` that begins at `start`. An odd last row is paired with zeros."""
    stride = right.shape[1]
    for row in range(0, rows, 2):
        upper = load(right, start + row * stride, TILE)
        lower = load(right, start + (row + 1) * stride, TILE) if row + 1 < rows else fill(0, np.int16, TILE)
        store(tile, row // 2 * TILE, view(interleave(upper, lower), np.int32))


@kernel
def multiply(
    left: np.ndarray, left_at: int, right: np.ndarray, right_at: int, rows: int, out: np.ndarray, room: Room
) -> None:
    """Finds `left[:rows, left_at:].T @ right[:rows, right_at:]`, as far as `out` reaches.

    `out` must have whole tiles of columns, and `left` must have room for whole squares.
    """
    columns, width = out.shape
    for first_row in range(0, max(rows, 1), _CHUNK):
        chunk = min(_CHUNK, rows - first_row)
        for first_column in range(0, columns, _BAND):
            band = min(_BAND, columns - first_column)
            _list_columns(left, first_row * left.shape[1] + left_at + first_column, chunk, band, room)

            for tile in range(0, width, TILE):
                _cut_tile(right, first_row * right.shape[1] + right_at + tile, chunk, room.tile)
                for column in range(band):
                    place = (first_column + column) * width + tile
                    sums = load(out, place, TILE) if first_row else fill(0, np.int32, TILE)
                    first, end = at(room.ends, column), at(room.ends, column + 1)
                    store(out, place, add_product(sums, room.tile, 0, room.entries, first, end))
