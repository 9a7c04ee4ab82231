"""The vector operations agree with numpy."""

import numba
import numpy as np

from ddenn.kernels import vectors as v
from ddenn.kernels.calls import SameTypes
from ddenn.kernels.compile import kernel
from ddenn.kernels.vectors import view  # numba takes an attribute of this name for numpy's

RANDOM = np.random.default_rng(0)


@kernel
def integer_operations(x, out):
    a, b = v.load(x, 0, 16), v.load(x, 16, 16)
    v.store(out, 0, (a + b) * 3 - b)
    v.store(out, 16, (a >> 2) ^ (b << 1) | (a & 5))
    v.store(out, 32, v.where(a < b, v.magnitude(a), 7))
    v.store(out, 48, v.maximum(v.minimum(a, b), -9))
    v.store(out, 64, v.convert(a >= b, np.int16) + v.lane_numbers(np.int16, 16))
    v.store(out, 80, view(view(a, np.uint16) >> 2, np.int16))
    v.store(out, 96, v.interleave(a, b))
    return v.any_lane(a != b), v.any_lane(a != a), v.at(x, 17)


@kernel
def real_operations(x, out):
    a = v.load(x, 0, 8)
    v.store(out, 0, v.round_even(a))
    v.store(out, 8, v.fma(a, 2, v.magnitude(a)) / 4)
    v.store(out, 16, v.convert(v.convert(a, np.int32), np.float64))
    return v.total(a)


@kernel
def transposed(source, target):
    v.transpose(source, 3, source.shape[1], target, 16, target.shape[1])


def test_integer_operations():
    a, b = x = RANDOM.integers(-(2**15), 2**15, (2, 16), np.int16)
    out = np.zeros((8, 16), np.int16)
    assert integer_operations(x, out) == (True, False, b[1])
    expected = [
        (a + b) * 3 - b,
        (a >> 2) ^ (b << 1) | (a & 5),
        np.where(a < b, np.abs(a), 7),
        np.maximum(np.minimum(a, b), -9),
        (a >= b) + np.arange(16),
        a.view(np.uint16) >> 2,
        *x.T.reshape(2, 16),
    ]
    assert np.array_equal(out, expected)


def test_real_operations():
    x, out = np.array([0.5, 1.5, 2.5, -0.5, -1.5, -2.75, 7.25, 100]), np.zeros((3, 8))
    assert real_operations(x, out) == x.sum()
    assert np.array_equal(out, [np.rint(x), (2 * x + np.abs(x)) / 4, np.trunc(x)])


def test_transpose_touches_only_its_block():
    source, target = RANDOM.integers(1, 1000, (16, 21), np.int16), np.zeros((16, 40), np.int16)
    transposed(source, target)
    assert np.array_equal(target[:, 16:32], source[:, 3:19].T)
    assert np.count_nonzero(target) == 256


def test_aligned_arrays_start_on_a_cache_line():
    for shape in (1, 7, (3, 5)):
        array = v.aligned(shape, np.int16)
        assert array.ctypes.data % 64 == 0
        assert np.array_equal(array, np.zeros(shape))


def test_repeated_calls_reach_the_version_for_their_own_types():
    first = numba.njit(lambda array: array[0])
    for array in (np.array([1.5]), np.array([7], np.int64)):  # the second finds two versions
        repeated = SameTypes(first)
        assert [repeated(array), repeated(2 * array)] == [array[0], 2 * array[0]]
