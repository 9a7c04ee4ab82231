"""`--move centre` on ranks. Each probes around its own hidden units, and the leader moves the context.

An iteration is one message to each rank and one back.
"""

import time

import numpy as np

from ddenn.columns import Columns, stack
from ddenn.engine.loop import ROUND_SECONDS
from ddenn.engine.workers import RankGroup, Workers
from ddenn.kernels.philox import KernelDraws
from ddenn.kernels.vectors import aligned
from ddenn.networks.mlp.kernels.batches import Batch
from ddenn.networks.mlp.kernels.probes import buffers_for, find_pulls
from ddenn.networks.mlp.kernels.training import RowsWorker, Training
from ddenn.optimisers.pso.centres import pair_offsets, probe_diversity
from ddenn.optimisers.pso.grouping import places_of
from ddenn.optimisers.pso.ranges import first_particles, weight_ranges
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.pso.swarm import coefficients


def applies(settings: CPSOSettings) -> bool:
    """Whether this shortcut can take the run. A bound would cut each unit's offsets differently."""
    return (settings.grouping, settings.update, settings.bound) == ("unit", "parallel", None)


class CentreWorker(RowsWorker):
    def __init__(self, settings: CPSOSettings, training: Training, group: RankGroup) -> None:
        super().__init__(settings, training, group)
        network, pairs = training.network, settings.particles // 2
        self.ranges = weight_ranges(settings, network.size, network.output_weights)
        self.places = places_of(network.unit_groups(), network.size)
        own, width = self.places[self.hosted], self.places.shape[1]
        # Each unit's group begins as the last one does, which is the longest.
        self._reach = np.append(self.ranges.radius, 0)[self.places[-1]]
        self._offsets, self._pulls = aligned((pairs, width), np.float32), aligned(own.shape, np.float32)
        self._buffers = buffers_for(self.net, len(self.scoring.picks), pairs, len(own), width)

    def offsets(self, run: int, iteration: int) -> np.ndarray:
        return pair_offsets(self.settings, len(self._reach), KernelDraws(self.settings.seed, run), iteration)

    def take_turns(
        self, run: int, iteration: int, context: np.ndarray, batch: Batch | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pulls on the hosted subswarms, and this rank's share of the losses by which the next batch is drawn."""
        self.hold(context)
        if iteration:
            self.use(batch, run, iteration)
            np.multiply(self.offsets(run, iteration), self._reach, out=self._offsets)
            own = self.places[self.hosted], self.hosted.start
            find_pulls(*self.scoring, self._buffers, self.context, self._offsets, *own, self._pulls)
        return self._pulls, self.losses(None, run, iteration + 1) if self.sampling.focusing else np.zeros(0)


class CentreSearch:
    capacity = 1
    lockstep = False

    def __init__(self, workers: Workers[CentreWorker]) -> None:
        self.workers, self.worker, self.settings = workers, workers.own, workers.own.settings
        self.run, self.iteration = 0, self.settings.iterations + 1
        self._slots = np.argsort(self.worker.places.ravel())[: self.worker.training.network.size]

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.run, starts = int(runs[0]), self.worker.training.starts
        if saved:
            self.iteration, self.batch = int(saved["iteration"][0]), self.worker.sampling.restore(saved, 0)
            self.context, self.velocity = saved["context"][0].copy(), saved["velocity"][0].copy()
            return
        if not len(starts):
            starts = first_particles(self.worker.ranges, 1, KernelDraws(self.settings.seed, self.run))[0]
        self.iteration, self.batch = 0, None
        self.context, self.velocity = starts[0].astype(np.float32), np.zeros(starts.shape[1], np.float32)

    def iterations(self) -> np.ndarray:
        return np.array([self.iteration] if self.iteration <= self.settings.iterations else [], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while len(self.iterations()) and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            self._iterate()
            if self.worker.sampling.is_traced(self.iteration):
                observed.append(self._observe())
            self.iteration += 1
        return stack(observed)

    def _iterate(self) -> None:
        replies = self.workers.ask(CentreWorker.take_turns, self.run, self.iteration, self.context, self.batch)
        pulls, losses = map(np.concatenate, zip(*replies, strict=True))
        # The next batch is drawn by the misses of the context before it moves, which saves a second message.
        self.batch = self.worker.sampling.draw(self.run, self.iteration + 1, losses)
        if self.iteration:
            (inertia, _, c2), most = coefficients(self.settings), self.settings.max_velocity or np.inf
            self.velocity = (inertia * self.velocity + c2 * pulls.ravel()[self._slots]).clip(-most, most)
            self.context = self.context + self.velocity

    def _observe(self) -> Columns:
        offsets = self.worker.offsets(self.run, self.iteration)
        row = {
            "run": self.run,
            "iteration": self.iteration,
            "evaluations": self.settings.evaluations_after(self.iteration),
            "finished": self.iteration == self.settings.iterations,
            "weights": self.context,
            "diversity": probe_diversity(offsets, self.worker.places, self.worker.ranges),
        }
        return {name: np.array([value]) for name, value in row.items()}

    def save(self) -> Columns:
        row = {"run": self.run, "iteration": self.iteration, "context": self.context, "velocity": self.velocity}
        return {name: np.array([value]) for name, value in (row | self.worker.sampling.save(self.batch)).items()}
