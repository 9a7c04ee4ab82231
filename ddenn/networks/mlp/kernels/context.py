"""The leader's side of cooperative PSO: it holds each run's context vector, and says whose turn it is."""

import time
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ddenn.columns import Columns, stack
from ddenn.engine.loop import ROUND_SECONDS, next_stride
from ddenn.engine.workers import Workers
from ddenn.kernels.philox import KernelDraws
from ddenn.networks.mlp.blocks import LANES
from ddenn.networks.mlp.kernels import particles
from ddenn.networks.mlp.kernels.batches import Batch
from ddenn.networks.mlp.kernels.grouping import Parts, parts_for
from ddenn.networks.mlp.kernels.subswarms import SwarmWorker, TurnRequest
from ddenn.optimisers.pso.grouping import collect, deal
from ddenn.optimisers.pso.ranges import first_particles, weight_ranges
from ddenn.optimisers.pso.swarm import mean_distance
from ddenn.portions import portion


@dataclass(eq=False)
class _Run:
    number: int
    context: np.ndarray
    parts: Parts
    hosted: list[slice]  # the subswarms on each rank
    iteration: int = 0  # the one under way
    turn: int = 0
    batch: Batch | None = None

    def is_due_on(self, rank: int) -> bool:
        return self.hosted[rank].start <= self.turn < self.hosted[rank].stop

    def joined(self, replies: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        """Each of the arrays that the ranks gave for their subswarms, in the order of the subswarms."""
        ranks = sorted(range(len(replies)), key=lambda rank: self.hosted[rank].start)
        return [np.concatenate(arrays) for arrays in zip(*(replies[rank] for rank in ranks), strict=True)]


class ContextSearch:
    refills = False

    def __init__(self, workers: Workers[SwarmWorker]) -> None:
        worker = workers.own
        self.settings, self.worker, self.workers, self.network = (
            worker.settings,
            worker,
            workers,
            worker.training.network,
        )
        self.sequential = self.settings.update == "sequential"
        # In sequential order a run is on one rank at a time, so it takes as many runs as ranks to keep all busy.
        self.capacity = workers.group.size if self.sequential else 1
        self.sampling = worker.sampling
        self.flight: list[_Run] = []
        self._stride = 1  # the steps of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.workers.ask(SwarmWorker.clear)
        self.flight.clear()
        for row, number in enumerate(runs.tolist()):
            hosted = self._hosted(row)
            if saved:
                iteration = int(saved["iteration"][row])
                run = _Run(number, saved["context"][row].copy(), self._parts(number, iteration), hosted, iteration)
                run.turn, run.batch = int(saved["turn"][row]), self.sampling.restore(saved, row)
                swarms = particles.Swarms._make(saved[name][row] for name in particles.Swarms._fields)
            else:
                ranges = weight_ranges(self.settings, self.network.size, self.network.output_weights)
                first = first_particles(ranges, self.settings.particles, KernelDraws(self.settings.seed, number))
                positions, velocities = np.array(first, np.float32)
                starts = self.worker.training.starts[: len(positions)]
                positions[: len(starts)] = starts
                run = _Run(number, positions[0].copy(), self._parts(number, 0), hosted)
                errors = np.full((self.settings.parts, self.settings.particles), np.inf)
                swarms = particles.Swarms(positions, velocities, positions, errors)
            self._deal(run, swarms)
            self.flight.append(run)

    def _hosted(self, row: int) -> list[slice]:
        """In sequential order, each run in flight begins on a rank of its own.

        So all can start at once, and all ranks take the slow turn of the output layer's subswarm at the same time.
        """
        size = self.workers.group.size
        return [portion(self.settings.parts, (rank - row * self.sequential) % size, size) for rank in range(size)]

    def _parts(self, run: int, iteration: int) -> Parts:
        if self.settings.grouping == "random":
            return parts_for(self.settings, self.network, run, iteration)
        return self.worker.first_parts

    def _deal(self, run: _Run, whole: particles.Swarms) -> None:
        """`whole` has vectors over all weights."""
        dealt = [*(deal(run.parts.places, vectors) for vectors in whole[:3]), whole.best_errors]
        shares = [
            (
                run.number,
                own.start,
                Parts._make(array[own] for array in run.parts),
                particles.Swarms._make(array[own] for array in dealt),
            )
            for own in run.hosted
        ]
        self.workers.ask_each(SwarmWorker.load, shares)

    def _collect(self, run: _Run) -> particles.Swarms:
        *dealt, errors = run.joined(self.workers.ask(SwarmWorker.swarms, run.number))
        return particles.Swarms._make(
            [*(collect(run.parts.places, vectors, self.network.size) for vectors in dealt), errors]
        )

    def iterations(self) -> np.ndarray:
        return np.array([run.iteration for run in self.flight], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while self.flight and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            for run in self._in_turns() if self.sequential else self._all_at_once():
                if run.turn == self.settings.parts:
                    observed += self._end_iteration(run)
        return stack(observed)

    def _request(self, run: _Run) -> TurnRequest:
        moment = particles.moment_of(self.settings, run.number, run.iteration)
        if run.turn == 0:
            if self.settings.final_bound is not None:
                run.context = run.context.clip(-moment.bound, moment.bound)
            run.batch = self._draw_batch(run)
        return TurnRequest(moment, run.turn, run.context, run.batch)

    def _in_turns(self) -> list[_Run]:
        """Plans the turns of some steps, in each of which a rank has one run. Contexts then go from rank to rank."""
        started, steps = time.perf_counter(), 0
        plans: list[list[TurnRequest]] = [[] for _ in range(self.workers.group.size)]
        latest: dict[_Run, tuple[list[TurnRequest], int]] = {}  # where each run's last request stands
        while steps < self._stride and all(run.turn < self.settings.parts for run in latest):
            steps, queue = steps + 1, sorted(self.flight, key=lambda run: run.iteration)
            chosen = [next((run for run in queue if run.is_due_on(rank)), None) for rank in range(len(plans))]
            for rank, (run, plan) in enumerate(zip(chosen, plans, strict=True)):
                if run:
                    request = self._request(run)
                    if run in latest:
                        earlier, place = latest[run]
                        earlier[place] = earlier[place]._replace(passes_on=True)
                        request = request._replace(context=None)
                    latest[run], run.turn = (plan, len(plan)), run.hosted[rank].stop
                    plan.append(request)
                    if run.turn == self.settings.parts and not self._needs_leader_after(run.iteration):
                        run.iteration, run.turn = run.iteration + 1, 0
        contexts = ChainMap(*self.workers.ask_each(SwarmWorker.take_turns_in_order, [(plan,) for plan in plans]))
        for run in latest:
            run.context = contexts[run.number]
        self._stride = next_stride(self._stride, steps, time.perf_counter() - started)
        return list(latest)

    def _needs_leader_after(self, iteration: int) -> bool:
        always = self.sampling.batch_rows or self.settings.grouping == "random" or self.settings.final_bound is not None
        return bool(always) or iteration == self.sampling.next_traced(iteration)

    def _all_at_once(self) -> list[_Run]:
        run = self.flight[0]
        request = self._request(run)
        if self.sampling.focusing:
            request = request._replace(context=None)
        proposals, errors = run.joined(self.workers.ask(SwarmWorker.take_turns, request))
        offers = np.argsort(errors, kind="stable")[: np.count_nonzero(errors < np.inf)], run.parts.places, proposals
        # On fixed rows every rank must compute the new context's units anyway, so they all merge and none waits.
        run.context = self.worker.merge(*offers) if run.batch else self.workers.ask(SwarmWorker.merge, *offers)[0]
        run.turn = self.settings.parts
        return [run]

    def _draw_batch(self, run: _Run) -> Batch | None:
        losses = np.empty((self.sampling.pool_size, LANES), np.float32)
        if self.sampling.focusing:
            for rank, own in enumerate(self.workers.ask(SwarmWorker.losses, run.context, run.number, run.iteration)):
                losses[rank :: self.workers.group.size] = own
        return self.sampling.draw(run.number, run.iteration, losses)

    def _end_iteration(self, run: _Run) -> list[Columns]:
        settings, done = self.settings, run.iteration
        observed = [self._observe(run)] if done == self.sampling.next_traced(done) else []
        run.iteration, run.turn = done + 1, 0
        if done == settings.iterations:
            self.flight.remove(run)
        elif settings.grouping == "random":
            swarms, run.parts = self._collect(run), self._parts(run.number, run.iteration)
            self._deal(run, swarms)
        return observed

    def _observe(self, run: _Run) -> Columns:
        settings, distances = self.settings, self.workers.ask(SwarmWorker.distances, run.number, run.context)
        row = {
            "run": run.number,
            "iteration": run.iteration,
            "evaluations": settings.evaluations_after(run.iteration),
            "finished": run.iteration == settings.iterations,
            "weights": run.context,
            "diversity": mean_distance(*run.joined(distances)),
        }
        return {name: np.array([value]) for name, value in row.items()}

    def save(self) -> Columns:
        return stack([self._saved(run) for run in self.flight])

    def _saved(self, run: _Run) -> Columns:
        row = {"run": run.number, "iteration": run.iteration, "turn": run.turn, "context": run.context}
        row |= self.sampling.save(run.batch) | self._collect(run)._asdict()
        return {name: np.array([value]) for name, value in row.items()}
