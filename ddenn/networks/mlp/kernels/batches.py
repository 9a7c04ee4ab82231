"""The rows on which an iteration scores its particles."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ddenn import streams
from ddenn.columns import Columns
from ddenn.engine.schedule import next_trace_point
from ddenn.kernels import philox
from ddenn.kernels.compile import kernel
from ddenn.kernels.vectors import padded, put
from ddenn.networks.mlp.blocks import LANES
from ddenn.optimisers.pso.settings import CPSOSettings

_EVEN_SHARE = 0.1  # of the draws that go by error, so that every row has some chance


class Batch(NamedTuple):
    rows: np.ndarray  # places in the order of similar rows
    shares: np.ndarray  # of the error, whose mean over many batches is that of all rows


class Sampling:
    """How the iterations of a run choose among its training `rows`."""

    def __init__(self, settings: CPSOSettings, rows: int) -> None:
        self.settings, self.rows = settings, rows
        self.pool_rows = min(settings.batch_size or rows, rows)
        most = min(self.pool_rows, settings.focus_rows or rows)
        self.batch_rows = most if most < rows else None  # the most that an iteration scores, unless that is all
        self.focusing = most < self.pool_rows
        self.pool_size = padded(self.pool_rows, LANES) // LANES  # in blocks

    def pool_blocks(self, run: int, iteration: int) -> np.ndarray:
        """A focused batch is drawn from whole blocks, since those are ready to be scored."""
        return _pool_blocks(self.pool_size, padded(self.rows, LANES) // LANES, self.settings.seed, run, iteration)

    def draw(self, run: int, iteration: int, losses: np.ndarray) -> Batch | None:
        """`losses` are those of the pool's rows, block by block, and only a focused batch needs them."""
        when, size = (self.settings.seed, run, iteration), self.batch_rows
        if size is None:
            return None
        if not self.focusing:
            return Batch(one_from_each_stretch(size, self.rows, *when), np.full(size, 1 / size))
        blocks, losses = self.pool_blocks(run, iteration), losses.ravel()
        if self.rows % LANES:  # the empty lanes of the last block of all are left out of the draw
            filled = np.flatnonzero(blocks[:, None] * LANES + np.arange(LANES) < self.rows)
            places, shares = by_error(losses[filled], size, *when)
            places = filled[places]
        else:
            places, shares = by_error(losses, size, *when)
        block = places // LANES
        return Batch(places + LANES * (blocks.take(block) - block), shares)

    def next_traced(self, iteration: int) -> int:
        """The first iteration from this one on that the trace records.

        Measuring takes every row, which is far more than an iteration on a batch does, so those are traced less.
        """
        per_tenfold = 2 if self.batch_rows else 10
        return iteration and next_trace_point(iteration - 1, self.settings.iterations, per_tenfold)

    def save(self, batch: Batch | None) -> dict[str, np.ndarray]:
        rows, shares = np.zeros(self.batch_rows or 0, np.int64), np.zeros(self.batch_rows or 0)
        if batch:
            rows[: len(batch.rows)], shares[: len(batch.rows)] = batch
        return {"batch_rows": rows, "batch_shares": shares}

    def restore(self, saved: Columns, row: int) -> Batch | None:
        drawn = saved["batch_shares"][row] > 0
        return Batch(saved["batch_rows"][row][drawn], saved["batch_shares"][row][drawn]) if self.batch_rows else None


def one_from_each_stretch(count: int, of: int, seed: int, run: int, iteration: int) -> np.ndarray:
    """Rows lie in order of class and likeness, so this is a stratified sample."""
    draws, edges = philox.uniform(count + 1, seed, run, iteration, streams.BATCH), np.arange(count + 1) * of // count
    # Some stretches are a row longer, so they start anywhere, which gives every row the same chance.
    return (edges[:-1] + (draws[1:] * (edges[1:] - edges[:-1])).astype(np.int64) + int(draws[0] * of)) % of


_pool_blocks = lru_cache(1)(one_from_each_stretch)  # asked for twice in an iteration


def by_error(losses: np.ndarray, count: int, seed: int, run: int, iteration: int) -> Batch:
    """The places of at most `count` rows, drawn by the size of their misses and weighted to undo that.

    This is importance sampling. `losses` are the rows' squared misses.
    """
    places, shares = np.empty(count + 1, np.int64), np.empty(count + 1)
    start = philox.uniform(1, seed, run, iteration, streams.FOCUS)[0]
    drawn = _draw_evenly(losses, start, np.empty(len(losses)), places, shares)
    return Batch(places[:drawn], shares[:drawn])


@kernel
def _draw_evenly(losses: np.ndarray, passed: float, chances: np.ndarray, places: np.ndarray, shares: np.ndarray) -> int:
    """Evenly spaced draws from one random start: a row is hit once at most, unless it is sure to be hit.

    `places` has a spare entry, so that the draw needs no branch, which no predictor could guess.
    """
    rows, count, drawn, sum_of_misses = len(losses), len(places) - 1, 0, 0.0
    for row in range(rows):
        chances[row] = math.sqrt(np.float64(losses[row]) if losses[row] > 0 else 0.0)
    for miss in chances:
        sum_of_misses += miss
    weighted = 0 < sum_of_misses < np.inf
    even, scale = count * (_EVEN_SHARE if weighted else 1) / rows, count * (1 - _EVEN_SHARE) / sum_of_misses
    for row in range(rows):
        chances[row] = even + chances[row] * scale if weighted else even
    hits = int(passed)
    for row in range(rows):
        put(places, drawn, row)
        passed += chances[row]
        drawn, hits = min(drawn + (int(passed) > hits), count), int(passed)
    for index in range(drawn):
        shares[index] = 1 / (rows * min(chances[places[index]], 1))
    return drawn
