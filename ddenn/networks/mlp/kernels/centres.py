"""`--move centre` on ranks. Each probes around its own hidden units, and moves their centres.

The leader only says how many iterations to take. In each, the ranks trade what they have found twice among themselves.
"""

import math
import time

import numpy as np

from ddenn.columns import Columns, stack
from ddenn.engine.loop import ROUND_SECONDS, next_stride
from ddenn.engine.workers import RankGroup, Workers
from ddenn.kernels import philox
from ddenn.kernels.calls import SameTypes
from ddenn.kernels.philox import KernelDraws
from ddenn.kernels.vectors import aligned
from ddenn.networks.mlp.blocks import LANES
from ddenn.networks.mlp.kernels.batches import Batch
from ddenn.networks.mlp.kernels.probes import (
    buffers_for,
    draw_offsets,
    find_pulls,
    layout_for,
    probes_for,
    record_blocks,
)
from ddenn.networks.mlp.kernels.training import RowsWorker, Training
from ddenn.optimisers.pso.centres import move_centres, pair_offsets, probe_diversity
from ddenn.optimisers.pso.grouping import collect, places_of
from ddenn.optimisers.pso.ranges import first_particles, radius_at, weight_ranges
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import coefficients
from ddenn.portions import portion


def applies(settings: CPSOSettings) -> bool:
    """Whether this shortcut can take the run. A bound would cut each unit's offsets differently."""
    return (settings.grouping, settings.update, settings.bound) == ("unit", "parallel", None)


class CentreWorker(RowsWorker):
    """Every rank has the whole context, and draws the same batches. Only a centre's host has its velocity."""

    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        super().__init__(settings, training, group)
        network, pairs = training.network, settings.particles // 2
        self.ranges = weight_ranges(settings, network.size, network.output_weights)
        self.places = places_of(network.unit_groups(), network.size)
        self.hosted = portion(settings.parts, group.rank, group.size)
        self._own, width = self.places[self.hosted], self.places.shape[1]
        # Each unit's group begins as the last one does, which is the longest.
        self.reach = np.append(self.ranges.radius, 0)[self.places[-1]]
        self._probes, self._buffers = probes_for(self.net, pairs, width), buffers_for(self.net, pairs, width)
        self._layout, self._pulls = layout_for(self.net, pairs), aligned(self._own.shape, np.float32)
        self._records = aligned((self.blocks_scored, self._layout.length), np.float32)
        self._draw_offsets, self._record_blocks = SameTypes(draw_offsets), SameTypes(record_blocks)
        self._pulls_of = SameTypes(find_pulls)
        # A rank's news is its centres, and then its share of the losses, in vectors of LANES numbers.
        self._pooled = self.sampling.pool_size if self.sampling.focusing else 0
        self._first_loss = width // LANES * math.ceil(settings.parts / group.size)
        vectors = self._first_loss + math.ceil(self._pooled / group.size)
        self._news = aligned((group.size, vectors, LANES), np.float32)
        cells = np.arange(self._news.size).reshape(group.size, -1)
        shares = (portion(settings.parts, rank, group.size) for rank in range(group.size))
        centres = np.concatenate([cells[rank, : width * (own.stop - own.start)] for rank, own in enumerate(shares)])
        self._weights_in_news = centres[np.argsort(self.places.ravel())[: network.size]]
        turn, rank = np.divmod(np.arange(self._pooled), group.size)
        self._losses_in_news = rank * vectors + self._first_loss + turn

    def begin(self, context: np.ndarray, velocity: np.ndarray, batch: Batch | None) -> None:
        self.hold(context)
        self._velocity, self.batch = np.append(velocity, np.float32(0))[self._own], batch

    def velocities(self) -> np.ndarray:
        return self._velocity

    def iterate(self, run: int, iterations: range) -> None:
        (inertia, _, c2), most = coefficients(self.settings), self.settings.max_velocity
        own_news, weights = self._news[self.group.rank], self.context[: len(self._weights_in_news)]
        centres = own_news.reshape(-1)[: self._own.size].reshape(self._own.shape)
        for iteration in iterations:
            self.context.take(self._own, out=centres, mode="clip")  # the default mode makes a copy
            if iteration:
                self._find_pulls(run, iteration)
                move_centres(centres, self._velocity, self._pulls, inertia, c2, most)
            if self._pooled:  # the next batch is drawn by the misses before the context moves, which saves a message
                losses = self.losses(None, run, iteration + 1)
                own_news[self._first_loss :][: len(losses)] = losses
            self.group.share_rows(self._news)
            self._news.take(self._weights_in_news, out=weights, mode="clip")
            losses = self._news.reshape(-1, LANES).take(self._losses_in_news, axis=0)
            self.batch = self.sampling.draw(run, iteration + 1, losses)

    def _find_pulls(self, run: int, iteration: int) -> None:
        """Each rank takes some of the rows through the context and the offsets, and then all through its own units."""
        when = radius_at(self.settings, iteration), philox.key(self.settings.seed), run, iteration
        self._draw_offsets(self.net, self._probes, self.reach, *when)
        records = self._records[: math.ceil(len(self.batch.rows) / LANES)] if self.batch else self._records
        own = portion(len(records), self.group.rank, self.group.size)
        if own.start < own.stop:
            blocks, first = self.training.blocks, own.start
            if self.batch:
                rows = slice(own.start * LANES, own.stop * LANES)
                blocks, first = self.packed(Batch(self.batch.rows[rows], self.batch.shares[rows])), 0
            self._record_blocks(self.net, blocks, first, self.context, self._probes, self._layout, records[own])
        self.group.share_rows(records)
        hosted = self._own, self.hosted.start, self._pulls
        self._pulls_of(self.net, self._layout, records, self.context, self._probes, self._buffers, *hosted)


class CentreSearch:
    capacity = 1
    refills = False

    def __init__(self, workers: Workers[CentreWorker]) -> None:
        self.workers, self.worker, self.settings = workers, workers.own, workers.own.settings
        self.run, self.iteration = 0, self.settings.iterations + 1
        self._size = self.worker.training.network.size
        self._stride = 1  # the iterations of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run, starts = int(runs[0]), self.worker.training.starts
        if saved:
            self.iteration, batch = int(saved["iteration"][0]), self.worker.sampling.restore(saved, 0)
            self.workers.tell(CentreWorker.begin, saved["context"][0], saved["velocity"][0], batch)
            return
        if not len(starts):
            starts = first_particles(self.worker.ranges, 1, KernelDraws(self.settings.seed, self.run))[0]
        self.iteration = 0
        self.workers.tell(CentreWorker.begin, starts[0].astype(np.float32), np.zeros(self._size, np.float32), None)

    def iterations(self) -> np.ndarray:
        return np.array([self.iteration] if self.iteration <= self.settings.iterations else [], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while len(self.iterations()) and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            traced, before = self.worker.sampling.next_traced(self.iteration), time.perf_counter()
            iterations = range(self.iteration, min(self.iteration + self._stride, traced + 1))
            self.workers.tell(CentreWorker.iterate, self.run, iterations)
            self._stride = next_stride(self._stride, len(iterations), time.perf_counter() - before)
            self.iteration = iterations.stop
            if iterations[-1] == traced:
                observed.append(self._observe(traced))
        return stack(observed)

    def _observe(self, iteration: int) -> Columns:
        draws = KernelDraws(self.settings.seed, self.run)
        offsets = pair_offsets(self.settings, len(self.worker.reach), draws, iteration)
        row = {
            "run": self.run,
            "iteration": iteration,
            "evaluations": self.settings.evaluations_after(iteration),
            "finished": iteration == self.settings.iterations,
            "weights": self.worker.context[: self._size],
            "diversity": probe_diversity(offsets, self.worker.places, self.worker.ranges),
        }
        return {name: np.array([value]) for name, value in row.items()}

    def save(self) -> Columns:
        dealt = np.concatenate(self.workers.ask(CentreWorker.velocities))
        row = {
            "run": self.run,
            "iteration": self.iteration,
            "context": self.worker.context[: self._size],
            "velocity": collect(self.worker.places, dealt[:, None], self._size)[0],
            **self.worker.sampling.save(self.worker.batch),
        }
        return {name: np.array([value]) for name, value in row.items()}
