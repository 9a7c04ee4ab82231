"""Random numbers within one island's iteration: SplitMix64 (Steele, Lea and Flood 2014), from a Philox seed.

How many numbers a step needs depends on the steps before it, so they cannot be drawn ahead.
"""

import math

import numpy as np

from ddenn.kernels.compile import inline


@inline
def uniform(state: np.ndarray) -> float:
    """Strictly between 0 and 1."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (np.int64(z >> np.uint64(32)) + 0.5) * 2.0**-32


@inline
def below(state: np.ndarray, count: int) -> int:
    return int(uniform(state) * count)


@inline
def logistic(state: np.ndarray) -> float:
    """Added to a gain, it makes the sum positive with the chance that the Boltzmann distribution gives."""
    return math.log(1 / uniform(state) - 1)
