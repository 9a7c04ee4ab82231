"""The rows on which an iteration scores its particles."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels import philox

_EVEN_SHARE = 0.1  # of the draws that go by error, so that every row has some chance


class Batch(NamedTuple):
    rows: np.ndarray  # places in the order of similar rows
    shares: np.ndarray  # of the error, whose mean over many batches is that of all rows


def one_from_each_stretch(count: int, of: int, seed: int, run: int, iteration: int) -> np.ndarray:
    """Rows lie in order of class and likeness, so this is a stratified sample."""
    draws, edges = philox.uniform(count + 1, seed, run, iteration, philox.BATCH), np.arange(count + 1) * of // count
    # Some stretches are a row longer, so they start anywhere, which gives every row the same chance.
    return (edges[:-1] + (draws[1:] * np.diff(edges)).astype(np.int64) + int(draws[0] * of)) % of


def by_error(pool: Batch, losses: np.ndarray, count: int, seed: int, run: int, iteration: int) -> Batch:
    """At most `count` rows, drawn by the size of their misses and weighted to undo that (importance sampling)."""
    misses = np.sqrt(np.nan_to_num(losses, nan=0.0), dtype=np.float64) * pool.shares
    chances = _EVEN_SHARE * pool.shares / pool.shares.sum() + (1 - _EVEN_SHARE) * misses / (misses.sum() or 1)
    chances *= count / chances.sum()
    # Evenly spaced draws from one random start: a row is hit once at most, unless it is sure to be hit.
    passed = np.floor(np.cumsum(chances) + philox.uniform(1, seed, run, iteration, philox.FOCUS))
    hit = np.flatnonzero(np.diff(np.minimum(passed, count), prepend=0))
    return Batch(pool.rows[hit], pool.shares[hit] / np.minimum(chances[hit], 1))
