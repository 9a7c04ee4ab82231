"""The generator is Philox4x32-10, and its stream never changes."""

import numpy as np
import pytest

from ddenn import streams
from ddenn.kernels import philox

FULL = 0xFFFFFFFF


def plain_philox(counter, key):
    (a, b, c, d), (key0, key1) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ key0, second & FULL, (first >> 32) ^ d ^ key1, first & FULL
        key0, key1 = (key0 + 0x9E3779B9) & FULL, (key1 + 0xBB67AE85) & FULL
    return [a, b, c, d]


# The known answers that the authors publish with their Random123 library.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([FULL] * 4, [FULL] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_known_answers(counter, key, answer):
    assert plain_philox(counter, key) == answer


@pytest.mark.parametrize("count", [1, 32, 33, 64, 65, 97, 300])
@pytest.mark.parametrize(
    ("seed", "run", "iteration", "stream"),
    [(0, 0, 0, 0), (2**64 - 1, FULL, FULL, FULL), (0x299F31D0A4093822, 7, 5000, streams.FOLDS + 3)],
)
def test_kernel_gives_the_plain_stream(count, seed, run, iteration, stream):
    blocks = [plain_philox([block, iteration, run, stream], [seed & FULL, seed >> 32]) for block in range(75)]
    assert philox.words(count, seed, run, iteration, stream).tolist() == np.ravel(blocks)[:count].tolist()


def test_draw_stays_within_its_rounded_count():
    for count in (1, 32, 33, 65, 100):
        out = np.zeros(256, np.uint32)
        philox.draw(out, count, 1, 2, 3, 4)
        assert np.flatnonzero(out).max() == -(-count // philox.WORDS) * philox.WORDS - 1


def test_reals_are_uniform_and_a_permutation_has_every_place():
    reals = philox.uniform(100_000, 1, 0, 0, streams.MOVE)
    assert 0 < reals.min() < reals.max() < 1
    assert np.histogram(reals, 10, (0, 1))[0] == pytest.approx([10_000] * 10, abs=400)
    order = philox.permutation(1000, 1, 0, 0, streams.DEAL)
    assert sorted(order) == list(range(1000)) != order.tolist()
