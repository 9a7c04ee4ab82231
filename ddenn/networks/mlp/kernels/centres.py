"""`--move centre` on ranks. Each hosts the subswarms of some hidden units, and moves their centres.

The leader only says how many iterations to take. In each, the ranks trade among themselves twice: first the gains
of the probes, and then the centres.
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
from ddenn.kernels.vectors import aligned, padded
from ddenn.networks.mlp.blocks import LANES
from ddenn.networks.mlp.kernels.batches import Batch
from ddenn.networks.mlp.kernels.gains import buffers_for, find_pulls, sum_gains
from ddenn.networks.mlp.kernels.probes import draw_offsets, probes_for, record_blocks, records_for
from ddenn.networks.mlp.kernels.strands import rows_of, subtotals_for
from ddenn.networks.mlp.kernels.training import RowsWorker, Training
from ddenn.optimisers.pso.centres import move_centres, pair_offsets, probe_diversity
from ddenn.optimisers.pso.grouping import collect, places_of
from ddenn.optimisers.pso.ranges import first_particles, radius_at, weight_ranges
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import coefficients
from ddenn.portions import portion


def applies(settings: CPSOSettings) -> bool:
    """Says whether these kernels can take the run. A bound would cut each unit's offsets differently."""
    return (settings.grouping, settings.update, settings.bound) == ("unit", "parallel", None)


class _Exchange:
    """The buffer that the ranks all-gather after an iteration: each one's centres, and its share of the pool's losses.

    A rank writes its own into `centres` and `losses`, which are views of its row.
    """

    def __init__(self, group: RankGroup, places: np.ndarray, size: int, pool_size: int) -> None:
        self._group = group
        parts, width = places.shape
        first_loss = width // LANES * math.ceil(parts / group.size)
        vectors = first_loss + math.ceil(pool_size / group.size)  # in a rank's row
        self._all = aligned((group.size, vectors, LANES), np.float32)

        hosted = [len(places[portion(parts, rank, group.size)]) for rank in range(group.size)]
        own_row = self._all[group.rank]
        self.centres = own_row.reshape(-1)[: hosted[group.rank] * width].reshape(-1, width)
        self.losses = own_row[first_loss:]

        # These indices find each weight of the context, and each block of the pool, in the gathered buffer.
        cells = np.arange(self._all.size).reshape(group.size, -1)
        centre_cells = np.concatenate([cells[rank, : count * width] for rank, count in enumerate(hosted)])
        self._weight_cells = centre_cells[np.argsort(places.ravel())[:size]]

        turn, rank = np.divmod(np.arange(pool_size), group.size)
        self._loss_vectors = rank * vectors + first_loss + turn

    def trade(self, context: np.ndarray) -> np.ndarray:
        """Puts all ranks' centres in the `context`, and gives the losses of the whole pool."""
        self._group.share_rows(self._all)
        self._all.take(self._weight_cells, out=context[: len(self._weight_cells)], mode="clip")  # "raise" would copy
        return self._all.reshape(-1, LANES).take(self._loss_vectors, axis=0)


class CentreWorker(RowsWorker):
    """A rank's side of the search: it scores the probes on its strands, and moves the centres that it hosts.

    Every rank has the whole context, and draws the same batches. Only a centre's host has its velocity.
    """

    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        super().__init__(settings, training, group)
        network = training.network
        self.ranges = weight_ranges(settings, network.size, network.output_weights)
        self.places = places_of(network.unit_groups(), network.size)
        self._own_places = self.places[portion(settings.parts, group.rank, group.size)]

        # Each unit's group begins as the last one does, which is the longest.
        self.reach = np.append(self.ranges.radius, 0)[self.places[-1]]

        all_rows = len(training.order)
        self._rows = rows_of(group.rank, group.size, self.sampling.batch_rows or all_rows)
        self._fixed_blocks = None
        if not self.sampling.batch_rows:
            self._fixed_blocks = self.packed(Batch(self._rows, np.full(len(self._rows), 1 / all_rows)))

        pairs = settings.particles // 2
        width = self.places.shape[1]
        room = padded(len(self._rows), LANES)
        self._probes = probes_for(self.net, pairs, width)
        self._records = records_for(self.net, pairs, room // LANES)
        self._buffers = buffers_for(self.net, pairs, width)
        self._subtotals = subtotals_for(group.rank, group.size, settings.parts, room, len(self._buffers.gains))
        self._pulls = aligned(self._own_places.shape, np.float32)

        pool_size = self.sampling.pool_size if self.sampling.focusing else 0
        self._exchange = _Exchange(group, self.places, network.size, pool_size)

        self._draw_offsets = SameTypes(draw_offsets)
        self._record_blocks = SameTypes(record_blocks)
        self._sum_gains = SameTypes(sum_gains)
        self._find_pulls = SameTypes(find_pulls)

    def begin(self, context: np.ndarray, velocity: np.ndarray, batch: Batch | None) -> None:
        """Takes up a run, from vectors over all weights and the batch of its next iteration."""
        self.hold(context)
        self._velocity = np.append(velocity, np.float32(0))[self._own_places]
        self.batch = batch

    def velocities(self) -> np.ndarray:
        """Gives the velocities of the hosted centres."""
        return self._velocity

    def iterate(self, run: int, iterations: range) -> None:
        """Takes these iterations in step with the other ranks. Iteration 0 only draws the first batch."""
        for iteration in iterations:
            if iteration:
                self._score_probes(run, iteration)

            # The next batch is drawn by the misses before the context moves, which saves a message.
            if self.sampling.focusing:
                losses = self.losses(None, run, iteration + 1)
                self._exchange.losses[: len(losses)] = losses

            self.context.take(self._own_places, out=self._exchange.centres, mode="clip")
            if iteration:
                self._move()

            pool_losses = self._exchange.trade(self.context)
            self.batch = self.sampling.draw(run, iteration + 1, pool_losses)

    def _score_probes(self, run: int, iteration: int) -> None:
        """Draws the probes, and sums their gains on this rank's strands."""
        radius = radius_at(self.settings, iteration)
        key = philox.key(self.settings.seed)
        self._draw_offsets(self.net, self._probes, self.reach, radius, key, run, iteration)

        blocks = self._fixed_blocks
        if self.batch:
            own = self._rows[: self._rows.searchsorted(len(self.batch.rows))]  # a focused batch may be short
            blocks = self.packed(Batch(self.batch.rows[own], self.batch.shares[own]))

        self._record_blocks(self.net, blocks, self.context, self._probes, self._records)
        self._sum_gains(self.net, blocks, self._records, self.context, self._probes, self._buffers, self._subtotals)

    def _move(self) -> None:
        """Moves the hosted centres, by their gains on all ranks' strands."""
        centres = self._exchange.centres
        self.group.transpose_rows(self._subtotals.values)
        self._find_pulls(self.net, self._subtotals, centres, self._probes.offsets, self._buffers, self._pulls)

        inertia, _, social = coefficients(self.settings)
        move_centres(centres, self._velocity, self._pulls, inertia, social, self.settings.max_velocity)


class CentreSearch:
    """The leader's side of the search: it takes one run at a time, and says how many iterations the ranks take."""

    capacity = 1
    refills = False

    def __init__(self, workers: Workers[CentreWorker]) -> None:
        self.workers = workers
        self.worker = workers.own
        self.settings = self.worker.settings
        self._size = self.worker.training.network.size

        self.run = 0
        self.iteration = self.settings.iterations + 1  # the next one, or past the last if no run is in flight
        self._stride = 1  # the iterations of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run = int(runs[0])
        if saved:
            self.iteration = int(saved["iteration"][0])
            batch = self.worker.sampling.restore(saved, 0)
            self.workers.tell(CentreWorker.begin, saved["context"][0], saved["velocity"][0], batch)
            return

        starts = self.worker.training.starts
        if not len(starts):
            starts, _ = first_particles(self.worker.ranges, 1, KernelDraws(self.settings.seed, self.run))

        self.iteration = 0
        self.workers.tell(CentreWorker.begin, starts[0].astype(np.float32), np.zeros(self._size, np.float32), None)

    def iterations(self) -> np.ndarray:
        return np.array([self.iteration] if self.iteration <= self.settings.iterations else [], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while len(self.iterations()) and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            traced = self.worker.sampling.next_traced(self.iteration)
            iterations = range(self.iteration, min(self.iteration + self._stride, traced + 1))

            before = time.perf_counter()
            self.workers.tell(CentreWorker.iterate, self.run, iterations)
            self._stride = next_stride(self._stride, len(iterations), time.perf_counter() - before)

            self.iteration = iterations.stop
            if iterations[-1] == traced:
                observed.append(self._observe(traced))
        return stack(observed)

    def _observe(self, iteration: int) -> Columns:
        """Gives the trace's row for the iteration that has just ended."""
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
