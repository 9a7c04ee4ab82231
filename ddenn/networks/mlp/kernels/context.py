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
    """The leader's record of a run in flight."""

    number: int
    context: np.ndarray
    parts: Parts
    hosted: list[slice]  # the subswarms on each rank
    iteration: int = 0  # the one under way
    turn: int = 0  # the subswarm whose turn comes next
    batch: Batch | None = None

    def is_due_on(self, rank: int) -> bool:
        """Says whether this rank hosts the subswarm whose turn comes next."""
        return self.hosted[rank].start <= self.turn < self.hosted[rank].stop

    def joined(self, replies: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        """Joins each of the arrays that the ranks gave for their subswarms, in the order of the subswarms."""
        ranks = sorted(range(len(replies)), key=lambda rank: self.hosted[rank].start)
        return [np.concatenate(arrays) for arrays in zip(*(replies[rank] for rank in ranks), strict=True)]


class ContextSearch:
    """The search in which particles move, and subswarms improve a shared context vector in turn or all at once."""

    refills = False

    def __init__(self, workers: Workers[SwarmWorker]) -> None:
        self.workers = workers
        self.worker = workers.own
        self.settings = self.worker.settings
        self.network = self.worker.training.network
        self.sampling = self.worker.sampling
        self.sequential = self.settings.update == "sequential"

        # In sequential order a run is on one rank at a time, so it takes as many runs as ranks to keep all busy.
        self.capacity = workers.group.size if self.sequential else 1
        self.flight: list[_Run] = []
        self._stride = 1  # the steps of one command

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self.workers.ask(SwarmWorker.clear)
        self.flight.clear()

        for row, number in enumerate(runs.tolist()):
            hosted = self._hosted(row)
            run, swarms = self._restored_run(number, hosted, saved, row) if saved else self._new_run(number, hosted)
            self._deal(run, swarms)
            self.flight.append(run)

    def _new_run(self, number: int, hosted: list[slice]) -> tuple[_Run, particles.Swarms]:
        """Draws a run's particles. Start points replace the first of them, and the very first is the context."""
        ranges = weight_ranges(self.settings, self.network.size, self.network.output_weights)
        drawn = first_particles(ranges, self.settings.particles, KernelDraws(self.settings.seed, number))
        positions, velocities = np.array(drawn, np.float32)

        starts = self.worker.training.starts[: len(positions)]
        positions[: len(starts)] = starts

        run = _Run(number, positions[0].copy(), self._parts(number, 0), hosted)
        best_errors = np.full((self.settings.parts, self.settings.particles), np.inf)
        return run, particles.Swarms(positions, velocities, positions, best_errors)

    def _restored_run(
        self, number: int, hosted: list[slice], saved: Columns, row: int
    ) -> tuple[_Run, particles.Swarms]:
        """Reads a run and its particles from a `row` of a checkpoint."""
        iteration = int(saved["iteration"][row])
        run = _Run(
            number=number,
            context=saved["context"][row].copy(),
            parts=self._parts(number, iteration),
            hosted=hosted,
            iteration=iteration,
            turn=int(saved["turn"][row]),
            batch=self.sampling.restore(saved, row),
        )
        return run, particles.Swarms._make(saved[name][row] for name in particles.Swarms._fields)

    def _hosted(self, row: int) -> list[slice]:
        """Gives each rank's subswarms of a run. In sequential order, each run in flight begins on a rank of its own.

        So all can start at once, and all ranks take the slow turn of the output layer's subswarm at the same time.
        """
        size = self.workers.group.size
        first_rank = row if self.sequential else 0
        return [portion(self.settings.parts, (rank - first_rank) % size, size) for rank in range(size)]

    def _parts(self, run: int, iteration: int) -> Parts:
        """Gives an iteration's split of the weights, which changes only under random grouping."""
        if self.settings.grouping == "random":
            return parts_for(self.settings, self.network, run, iteration)
        return self.worker.first_parts

    def _deal(self, run: _Run, whole: particles.Swarms) -> None:
        """Splits `whole`, whose vectors are over all weights, into subswarms, and sends each rank its own."""
        *vectors, best_errors = whole
        dealt = [deal(run.parts.places, each) for each in vectors] + [best_errors]

        shares = []
        for own in run.hosted:
            parts = Parts._make(array[own] for array in run.parts)
            swarms = particles.Swarms._make(array[own] for array in dealt)
            shares.append((run.number, own.start, parts, swarms))
        self.workers.ask_each(SwarmWorker.load, shares)

    def _collect(self, run: _Run) -> particles.Swarms:
        """Fetches a run's subswarms from the ranks, and joins them into vectors over all weights."""
        *dealt, best_errors = run.joined(self.workers.ask(SwarmWorker.swarms, run.number))
        positions, velocities, bests = (collect(run.parts.places, each, self.network.size) for each in dealt)
        return particles.Swarms(positions, velocities, bests, best_errors)

    def iterations(self) -> np.ndarray:
        return np.array([run.iteration for run in self.flight], np.int64)

    def advance(self, patience: float = 0) -> Columns:
        started = time.perf_counter()
        observed: list[Columns] = []
        while self.flight and time.perf_counter() - started < (patience if observed else ROUND_SECONDS):
            advanced = self._in_turns() if self.sequential else self._all_at_once()
            for run in advanced:
                if run.turn == self.settings.parts:
                    observed += self._end_iteration(run)
        return stack(observed)

    def _request(self, run: _Run) -> TurnRequest:
        """Makes the request for a run's next turns. An iteration's first also applies its bound and draws its batch."""
        moment = particles.moment_of(self.settings, run.number, run.iteration)
        if run.turn == 0:
            if self.settings.final_bound is not None:
                run.context = run.context.clip(-moment.bound, moment.bound)
            run.batch = self._draw_batch(run)
        return TurnRequest(moment, run.turn, run.context, run.batch)

    def _in_turns(self) -> list[_Run]:
        """Takes some steps in sequential order, and gives the runs that have advanced.

        In a step, each rank takes its turns of one run. All steps are planned first, so that the contexts can go from
        rank to rank without the leader.
        """
        started = time.perf_counter()
        plans: list[list[TurnRequest]] = [[] for _ in range(self.workers.group.size)]
        latest: dict[_Run, tuple[list[TurnRequest], int]] = {}  # where each run's last request stands

        steps = 0
        while steps < self._stride and all(run.turn < self.settings.parts for run in latest):
            steps += 1
            queue = sorted(self.flight, key=lambda run: run.iteration)  # the run that is furthest behind goes first
            chosen = [next((run for run in queue if run.is_due_on(rank)), None) for rank in range(len(plans))]

            for rank, (run, plan) in enumerate(zip(chosen, plans, strict=True)):
                if run is None:
                    continue

                request = self._request(run)
                if run in latest:  # its context comes straight from the rank before
                    earlier_plan, place = latest[run]
                    earlier_plan[place] = earlier_plan[place]._replace(passes_on=True)
                    request = request._replace(context=None)
                latest[run] = plan, len(plan)
                plan.append(request)

                run.turn = run.hosted[rank].stop
                if run.turn == self.settings.parts and not self._needs_leader_after(run.iteration):
                    run.iteration += 1
                    run.turn = 0

        contexts = ChainMap(*self.workers.ask_each(SwarmWorker.take_turns_in_order, [(plan,) for plan in plans]))
        for run in latest:
            run.context = contexts[run.number]

        self._stride = next_stride(self._stride, steps, time.perf_counter() - started)
        return list(latest)

    def _needs_leader_after(self, iteration: int) -> bool:
        """Says whether the leader must then draw a batch, regroup, apply a new bound or trace the run."""
        always = self.sampling.batch_rows or self.settings.grouping == "random" or self.settings.final_bound is not None
        return bool(always) or iteration == self.sampling.next_traced(iteration)

    def _all_at_once(self) -> list[_Run]:
        """Takes an iteration in which all subswarms move in the same context, and merges their proposals."""
        run = self.flight[0]
        request = self._request(run)
        if self.sampling.focusing:  # the ranks got the context when the batch was drawn
            request = request._replace(context=None)
        proposals, errors = run.joined(self.workers.ask(SwarmWorker.take_turns, request))

        best_first = np.argsort(errors, kind="stable")[: np.count_nonzero(errors < np.inf)]
        if run.batch:
            run.context = self.worker.merge(best_first, run.parts.places, proposals)
        else:  # on fixed rows every rank must compute the new context's units anyway, so they all merge and none waits
            run.context = self.workers.ask(SwarmWorker.merge, best_first, run.parts.places, proposals)[0]

        run.turn = self.settings.parts
        return [run]

    def _draw_batch(self, run: _Run) -> Batch | None:
        """Draws the batch of a run's iteration. For a focused one, the ranks first score the context on the pool."""
        losses = np.empty((self.sampling.pool_size, LANES), np.float32)
        if self.sampling.focusing:
            for rank, own in enumerate(self.workers.ask(SwarmWorker.losses, run.context, run.number, run.iteration)):
                losses[rank :: self.workers.group.size] = own
        return self.sampling.draw(run.number, run.iteration, losses)

    def _end_iteration(self, run: _Run) -> list[Columns]:
        """Moves a run on to its next iteration, or ends it. Gives the trace's row if one is due."""
        done = run.iteration
        observed = [self._observe(run)] if done == self.sampling.next_traced(done) else []

        run.iteration += 1
        run.turn = 0
        if done == self.settings.iterations:
            self.flight.remove(run)
        elif self.settings.grouping == "random":
            swarms = self._collect(run)
            run.parts = self._parts(run.number, run.iteration)
            self._deal(run, swarms)
        return observed

    def _observe(self, run: _Run) -> Columns:
        """Gives the trace's row for the iteration that has just ended."""
        settings = self.settings
        distances = self.workers.ask(SwarmWorker.distances, run.number, run.context)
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
        """Gives a run's row of a checkpoint."""
        row = {"run": run.number, "iteration": run.iteration, "turn": run.turn, "context": run.context}
        row |= self.sampling.save(run.batch) | self._collect(run)._asdict()
        return {name: np.array([value]) for name, value in row.items()}
