"""The points that a run has seen, against a plain dict."""

import numpy as np
import pytest

import ddenn
from ddenn.functions.record import keys_of
from ddenn.functions.seen import SeenPoints


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_a_dict_of_all_points(seed):
    rng = np.random.default_rng(seed)
    seen, plain, first = SeenPoints(), {}, 0
    for _ in range(8):
        # Points that differ only in two signs have the same fingerprint.
        values = rng.choice([-1.0, 1.0], (rng.choice([70, 70, 100, 5]), 2))
        values = np.column_stack([values, rng.integers(rng.choice([300, 10**9, 10**9]), size=len(values))])
        keys = keys_of(values)
        is_new = len(set(keys) - set(plain)) == len(keys)

        assert seen.add_if_all_new(values, first, len(values)) == is_new
        if is_new:
            plain |= zip(keys, range(first, first + len(keys)), strict=True)
            first += len(keys)
        assert len(seen) == len(plain)
    assert seen.numbers() == plain


def test_a_point_that_comes_again_after_many_large_batches_is_not_evaluated_again():
    called = []

    def sphere(x):
        called.extend(keys_of(x))
        return (x * x).sum(axis=1)

    settings = {"preset": "paper", "strategy": "dde2", "islands": 1, "population": 80, "crossover": 0.9}
    result = ddenn.minimize(sphere, [(-5, 5)] * 3, vectorized=True, iterations=60, **settings)
    assert 50 * 80 < len(set(called)) < result.nfev
    assert len(called) <= len(set(called)) + 2  # the result is scored again, as a test for noise
