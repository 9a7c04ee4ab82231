"""The operations on vectors that only the circuits' kernels need, beside those of `ddenn.kernels.vectors`."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from ddenn.kernels.vectors import Vector, _address, _call


@intrinsic
def gather(_: Any, array: Any, places: Any) -> Any:
    """The elements at a vector of places. They are loaded one by one, which beats many CPUs' own gather."""
    vector = Vector(array.dtype, places.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(ir.IntType(32), range(vector.lanes)):
            place = builder.extract_element(args[1], lane)
            address = _address(context, builder, types.void(array, places.dtype), (args[0], place), array.dtype)
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return vector(array, places), build


@intrinsic
def root(_: Any, vector: Any) -> Any:
    """The square root of each lane."""
    return vector(vector), lambda c, builder, s, args: _call(builder, "llvm.sqrt", vector, args[0].type, args[0])
