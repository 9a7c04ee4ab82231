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

_UNIFORM_SHARE = 0.1  # this share of a focused batch is drawn uniformly, so that every row has some chance


class Batch(NamedTuple):
    """A weighted sample of the training rows."""

    rows: np.ndarray  # places in the order of similar rows
    shares: np.ndarray  # each row's weight in the error, which makes that an unbiased estimate


class Sampling:
    """The way in which a run's iterations choose among its training `rows`.

    Each takes a stratified pool of `batch_size` rows. With `focus_rows`, it then draws a smaller, focused batch from
    the pool by importance sampling.
    """

    def __init__(self, settings: CPSOSettings, rows: int) -> None:
        self.settings = settings
        self.rows = rows
        self.pool_rows = min(settings.batch_size or rows, rows)
        self.pool_size = padded(self.pool_rows, LANES) // LANES  # in blocks

        most = min(self.pool_rows, settings.focus_rows or rows)
        self.batch_rows = most if most < rows else None  # the most that an iteration scores, unless that is all
        self.focusing = most < self.pool_rows

    def pool_blocks(self, run: int, iteration: int) -> np.ndarray:
        """Draws the pool for a focused batch. It consists of whole blocks, since those are ready to be scored."""
        all_blocks = padded(self.rows, LANES) // LANES
        return _pool_blocks(self.pool_size, all_blocks, self.settings.seed, run, iteration)

    def draw(self, run: int, iteration: int, losses: np.ndarray) -> Batch | None:
        """Draws an iteration's batch, or gives None if all rows are scored.

        `losses` are those of the pool's rows, block by block. Only a focused batch needs them.
        """
        size = self.batch_rows
        if size is None:
            return None

        seed = self.settings.seed
        if not self.focusing:
            return Batch(one_from_each_stretch(size, self.rows, seed, run, iteration), np.full(size, 1 / size))

        blocks = self.pool_blocks(run, iteration)
        losses = losses.ravel()
        if self.rows % LANES:  # the empty lanes of the last block of all are left out of the draw
            filled = np.flatnonzero(blocks[:, None] * LANES + np.arange(LANES) < self.rows)
            places, shares = by_error(losses[filled], size, seed, run, iteration)
            places = filled[places]
        else:
            places, shares = by_error(losses, size, seed, run, iteration)

        # Places in the pool become places among all rows.
        block_in_pool = places // LANES
        return Batch(places + LANES * (blocks.take(block_in_pool) - block_in_pool), shares)

    def next_traced(self, iteration: int) -> int:
        """Gives the first iteration from this one on that the trace records.

        Measuring takes every row, which is far more than an iteration on a batch does, so those are traced less.
        """
        if iteration == 0:
            return 0
        per_tenfold = 2 if self.batch_rows else 10
        return next_trace_point(iteration - 1, self.settings.iterations, per_tenfold)

    def save(self, batch: Batch | None) -> dict[str, np.ndarray]:
        """Gives a batch's columns of a checkpoint, padded with zeros to a fixed length."""
        rows = np.zeros(self.batch_rows or 0, np.int64)
        shares = np.zeros(self.batch_rows or 0)
        if batch:
            rows[: len(batch.rows)] = batch.rows
            shares[: len(batch.rows)] = batch.shares
        return {"batch_rows": rows, "batch_shares": shares}

    def restore(self, saved: Columns, row: int) -> Batch | None:
        """Gives the batch that `save` put in this `row` of a checkpoint."""
        if not self.batch_rows:
            return None
        drawn = saved["batch_shares"][row] > 0
        return Batch(saved["batch_rows"][row][drawn], saved["batch_shares"][row][drawn])


def one_from_each_stretch(count: int, of: int, seed: int, run: int, iteration: int) -> np.ndarray:
    """Draws an index from each of `count` stretches of `range(of)`.

    Rows lie in order of class and likeness, so this is a stratified sample.
    """
    draws = philox.uniform(count + 1, seed, run, iteration, streams.BATCH)
    edges = np.arange(count + 1) * of // count
    within_stretch = (draws[1:] * (edges[1:] - edges[:-1])).astype(np.int64)

    # Some stretches are a row longer, so they start anywhere, which gives every row the same chance.
    rotation = int(draws[0] * of)
    return (edges[:-1] + within_stretch + rotation) % of


_pool_blocks = lru_cache(1)(one_from_each_stretch)  # asked for twice in an iteration


def by_error(losses: np.ndarray, count: int, seed: int, run: int, iteration: int) -> Batch:
    """Draws at most `count` rows by the size of their misses, and weights them to undo that.

    This is importance sampling. `losses` are the rows' squared misses.
    """
    places = np.empty(count + 1, np.int64)
    shares = np.empty(count + 1)
    start = philox.uniform(1, seed, run, iteration, streams.FOCUS)[0]
    drawn = _systematic_sample(losses, start, np.empty(len(losses)), places, shares)
    return Batch(places[:drawn], shares[:drawn])


@kernel
def _systematic_sample(
    losses: np.ndarray, start: float, chances: np.ndarray, places: np.ndarray, shares: np.ndarray
) -> int:
    """Fills `places` and `shares` by evenly spaced draws from one random `start`, and gives the number of rows drawn.

    No row is drawn twice. `places` has a spare entry, so that the draw needs no branch, which no predictor could guess.
    """
    rows = len(losses)
    count = len(places) - 1

    for row in range(rows):
        chances[row] = math.sqrt(np.float64(losses[row]) if losses[row] > 0 else 0.0)
    sum_of_misses = 0.0
    for miss in chances:
        sum_of_misses += miss

    # A row's chance has a uniform part, and a part in proportion to its miss.
    weighted = 0 < sum_of_misses < np.inf
    uniform = count * (_UNIFORM_SHARE if weighted else 1) / rows
    scale = count * (1 - _UNIFORM_SHARE) / sum_of_misses
    for row in range(rows):
        chances[row] = uniform + chances[row] * scale if weighted else uniform

    # A row is drawn if its chance takes the cumulative sum past a whole number.
    cumulative = start
    hits = int(cumulative)
    drawn = 0
    for row in range(rows):
        put(places, drawn, row)
        cumulative += chances[row]
        drawn = min(drawn + (int(cumulative) > hits), count)
        hits = int(cumulative)

    for index in range(drawn):  # inverse probability weighting
        shares[index] = 1 / (rows * min(chances[places[index]], 1))
    return drawn
