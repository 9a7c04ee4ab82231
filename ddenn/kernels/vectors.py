"""Fixed-width vectors for numba kernels.

They are LLVM's generic vectors, which it maps to whatever the CPU has: AVX-512, AVX2, SSE or NEON. Operators work
lane by lane, and a scalar operand takes the vector's type. Offsets count elements of a C-contiguous array as if it
were flat, and nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _I32(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _address(context: Any, builder: Any, signature: Any, args: Any, of: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)], inbounds=True)
    return builder.bitcast(element, context.get_value_type(of).as_pointer())


def _call(builder: Any, name: str, vector: Vector, result: Any, *args: Any) -> Any:
    element = "i1" if vector.dtype == types.boolean else f"{'f' if _real(vector) else 'i'}{vector.dtype.bitwidth}"
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{vector.lanes}{element}"), args)


def _real(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


def _typed(function: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(function)


@_typed
def at(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[offset]` pays."""
    return array.dtype(array, offset), lambda c, b, s, a: b.load(_address(c, b, s, a, array.dtype))


@_typed
def put(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Sets the element that `at` reads."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = context.cast(builder, args[2], value, array.dtype)
        builder.store(element, _address(context, builder, signature, args, array.dtype))

    return types.void(array, offset, value), build


@_typed
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Asks for an element's cache line, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, types.int8)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, into the nearest cache, as data

    return types.void(array, offset), build


@_typed
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, offset, lanes), lambda c, b, s, a: b.load(_address(c, b, s, a, vector), align=1)


@_typed
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (types.void(array, offset, vector), build) if vector.dtype == array.dtype else None


@_typed
def fill(_: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(value, dtype, lanes), lambda c, b, s, a: _as_vector(c, b, a[0], value, vector)


@_typed
def lane_numbers(_: Any, dtype: Any, lanes: Any) -> Any:
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(dtype, lanes), lambda c, b, s, a: ir.Constant(c.get_value_type(vector), list(range(vector.lanes)))


@_typed
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another type. True becomes 1, and reals are cut towards zero."""
    result = Vector(dtype.dtype, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if result == vector:
            return args[0]
        signed = getattr(vector.dtype, "signed", False)
        wider = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
        if _real(vector):
            name = ("fpext" if wider else "fptrunc") if _real(result) else "fptosi"
        elif _real(result):
            name = "sitofp" if signed else "uitofp"
        else:
            name = ("sext" if signed else "zext") if wider else "trunc"
        target = context.get_value_type(result)
        return args[0] if target == args[0].type else getattr(builder, name)(args[0], target)

    return result(vector, dtype), build


@_typed
def view(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda c, b, s, a: b.bitcast(a[0], c.get_value_type(result))


@_typed
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    vector = yes if isinstance(yes, Vector) else no

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = (_as_vector(context, builder, args[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(args[0], *choices)

    return vector(mask, yes, no), build


@_typed
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [_as_vector(context, builder, arg, kind, a) for arg, kind in zip(args, signature.args, strict=True)]
        return _call(builder, "llvm.fmuladd", a, args[0].type, *operands)

    return a(a, b, c), build


@_typed
def round_even(_: Any, vector: Any) -> Any:
    return vector(vector), lambda c, b, s, a: _call(b, "llvm.rint", vector, a[0].type, a[0])


@_typed
def magnitude(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _real(vector):
            return _call(builder, "llvm.fabs", vector, args[0].type, args[0])
        return _call(builder, "llvm.abs", vector, args[0].type, args[0], ir.IntType(1)(0))

    return vector(vector), build


@_typed
def any_lane(_: Any, mask: Any) -> Any:
    return types.boolean(mask), lambda c, b, s, a: _call(b, "llvm.vector.reduce.or", mask, ir.IntType(1), a[0])


@_typed
def lane_bits(_: Any, mask: Any) -> Any:
    """A mask of eight lanes as a byte. Lane 0 is the lowest bit on a little-endian CPU."""
    return types.uint8(mask), lambda c, b, s, a: b.bitcast(a[0], ir.IntType(8))


@_typed
def total(_: Any, vector: Any) -> Any:
    """The sum of a real vector's lanes, by halves, so that its order is the same on every CPU."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            halves = (_shuffle(builder, value, value, list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), build


@_typed
def interleave(_: Any, a: Any, b: Any) -> Any:
    picks = [lane + side * a.lanes for lane in range(a.lanes) for side in (0, 1)]
    return Vector(a.dtype, 2 * a.lanes)(a, b), lambda c, builder, s, args: _shuffle(builder, args[0], args[1], picks)


@_typed
def transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, target_start: Any, target_stride: Any) -> Any:
    """Copies 16 rows of 16 16-bit elements, as columns."""
    row = Vector(source.dtype, 16)

    def unpack(builder: Any, a: Any, b: Any, run: int, high: int) -> Any:
        # Runs of lanes alternate within each 128-bit half, which is one instruction on x86.
        starts = [half + 4 * high + step for half in (0, 8) for step in range(0, 4, run)]
        return _shuffle(builder, a, b, [s + side + lane for s in starts for side in (0, 16) for lane in range(run)])

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def addresses(first: int) -> list[Any]:
            kinds, values = signature.args[first : first + 3], args[first : first + 3]
            base = _address(context, builder, types.void(*kinds), values, source.dtype)
            step = context.cast(builder, values[2], kinds[2], types.intp)
            pointer = context.get_value_type(row).as_pointer()
            return [builder.bitcast(builder.gep(base, [builder.mul(step, step.type(i))]), pointer) for i in range(16)]

        def eight_by_eight(rows: list[Any], run: int = 1) -> list[Any]:
            if len(rows) == 1:
                return rows
            pairs = list(zip(rows[::2], rows[1::2], strict=True))
            sides = ([unpack(builder, a, b, run, high) for a, b in pairs] for high in (0, 1))
            return [column for side in sides for column in eight_by_eight(side, 2 * run)]

        rows, targets = [builder.load(address, align=1) for address in addresses(0)], addresses(3)
        for i, (top, bottom) in enumerate(zip(eight_by_eight(rows[:8]), eight_by_eight(rows[8:]), strict=True)):
            for half in (0, 8):
                picks = [half + side + lane for side in (0, 16) for lane in range(8)]
                builder.store(_shuffle(builder, top, bottom, picks), targets[i + half], align=1)

    return types.void(source, start, stride, target, target_start, target_stride), build


_Emit = Callable[[Any, Vector, Any, Any], Any]


def _lanewise(emit: _Emit, compares: bool = False) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Gives a function that finds the type of an operation's result, and one that builds its code."""

    def result_of(a: Any, b: Any) -> Vector | None:
        vectors = {kind for kind in (a, b) if isinstance(kind, Vector)}
        if len(vectors) != 1:
            return None
        (vector,) = vectors
        return Vector(types.boolean, vector.lanes) if compares else vector

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        left, right = (_as_vector(context, builder, args[i], signature.args[i], vector) for i in (0, 1))
        return emit(builder, vector, left, right)

    return result_of, build


def _arithmetic(signed: str, real: str = "", unsigned: str = "") -> Any:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        name = real if _real(vector) else signed if getattr(vector.dtype, "signed", True) else unsigned or signed
        return getattr(builder, name)(a, b)

    return _lanewise(emit)


def _compare(builder: Any, vector: Vector, sign: str, a: Any, b: Any) -> Any:
    if _real(vector):
        return builder.fcmp_ordered(sign, a, b)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)(sign, a, b)


def _comparison(sign: str) -> Any:
    return _lanewise(lambda builder, vector, a, b: _compare(builder, vector, sign, a, b), compares=True)


def _define(symbol: Callable[..., Any], result_of: Callable[..., Any], build: Callable[..., Any]) -> None:
    """numba's `overload` would compile a function of its own for each operator and pair of types."""
    type_callable(symbol)(lambda context: result_of)
    for operands in (Vector, Vector), (Vector, types.Any), (types.Any, Vector):
        lower_builtin(symbol, *operands)(build)


def _choice(sign: str) -> Any:
    result_of, build = _lanewise(
        lambda builder, vector, a, b: builder.select(_compare(builder, vector, sign, a, b), a, b)
    )

    @intrinsic
    def choose(_: Any, a: Any, b: Any) -> Any:
        result = result_of(a, b)
        return None if result is None else (result(a, b), build)

    return choose


# Where either side is NaN, these give the second.
minimum, maximum = _choice("<"), _choice(">")

for _symbol, _operation in {
    operator.add: _arithmetic("add", "fadd"),
    operator.sub: _arithmetic("sub", "fsub"),
    operator.mul: _arithmetic("mul", "fmul"),
    operator.truediv: _arithmetic("", "fdiv"),
    operator.and_: _arithmetic("and_"),
    operator.or_: _arithmetic("or_"),
    operator.xor: _arithmetic("xor"),
    operator.lshift: _arithmetic("shl"),
    operator.rshift: _arithmetic("ashr", unsigned="lshr"),
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
    operator.gt: _comparison(">"),
    operator.ge: _comparison(">="),
    operator.ne: _comparison("!="),
}.items():
    _define(_symbol, *_operation)
