"""The training rows as every rank has them, and those of them that it is scoring now."""

from typing import NamedTuple

import numpy as np

from ddenn.engine.workers import RankGroup
from ddenn.kernels.calls import SameTypes
from ddenn.networks.mlp.blocks import Blocks, Source, pack, room_for
from ddenn.networks.mlp.kernels.batches import Batch, Sampling
from ddenn.networks.mlp.layers import Net
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.scorer import Memo, forget, memo_for, refresh, weight_vectors
from ddenn.optimisers.pso.settings import CPSOSettings


class Training(NamedTuple):
    """The network and its training rows."""

    network: MLP
    net: Net
    blocks: Blocks
    order: np.ndarray  # the source's row at each place in the blocks
    source: Source | None  # only batches and strands need it
    starts: np.ndarray  # points to begin from, the best first; there may be none


class Scoring(NamedTuple):
    """The rows on which particles are scored now, and what the context gives on them."""

    net: Net
    blocks: Blocks
    picks: np.ndarray  # every block
    memo: Memo


class RowsWorker:
    """A rank's rows and its copy of the context vector, which it needs to score particles however they move."""

    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        self.settings = settings
        self.training = training
        self.net = training.net
        self.group = group
        self.context = weight_vectors(self.net)

        self.sampling = Sampling(settings, len(training.order))
        rows = self.sampling.batch_rows
        self.room = room_for(training.source, rows) if rows and training.source else None  # for a packed batch
        if self.sampling.focusing:
            self._pool = memo_for(self.net, len(training.blocks.shares), keep_hidden=False)
            self._refresh = SameTypes(refresh)

    def hold(self, context: np.ndarray | None) -> np.ndarray:
        """Takes `context` into the vector that kernels read. None keeps the last one."""
        if context is not None:
            self.context[: len(context)] = context
        return self.context

    def losses(self, context: np.ndarray | None, run: int, iteration: int) -> np.ndarray:
        """Gives the context's squared misses on this rank's share of the pool that a focused batch is drawn from.

        The ranks take the blocks in turn, since neighbouring blocks are of one class, and some classes cost more.
        """
        picks = self.sampling.pool_blocks(run, iteration)[self.group.rank :: self.group.size].copy()
        forget(self._pool)
        self._refresh(self.net, self.training.blocks, picks, self._pool, self.hold(context))
        return self._pool.losses[: len(picks)]

    def packed(self, batch: Batch) -> Blocks:
        """Packs a batch into blocks, which stay as they are until the next call."""
        assert self.training.source
        return pack(self.training.source, self.training.order[batch.rows], batch.shares, self.room)
