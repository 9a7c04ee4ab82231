"""The leader's side of distributed differential evolution: it plans the epochs, and keeps the counts of the trace."""

import math
import time

import numpy as np

from ddenn.columns import Columns, stack
from ddenn.engine.loop import next_stride
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.workers import RankGroup, Workers
from ddenn.networks.threshold.kernels.epochs import EpochPlan, rows_due
from ddenn.networks.threshold.kernels.generations import NEVER, count_sent
from ddenn.networks.threshold.kernels.islands import IslandWorker
from ddenn.networks.threshold.scorer import Objective
from ddenn.optimisers.de.settings import DDESettings

_LOOKUPS_A_GENERATION = 2**24  # on one rank: about 2 ms, far more than a message costs
_LOOKUPS_OF_FIRST_EPOCH = 2**27
_WEIGHTS_IN_FLIGHT = 2**24  # of a group, whose leader holds them all at a checkpoint
_COINS_AN_EPOCH = 2**23
_RECORDED_AN_EPOCH = 2**21  # numbers
_MOST_STRETCH = 8
# Where ranks share a ring, an epoch in which a run stops is done twice, so it is kept to a share of the run so far.
_SHORTEST_SHARED_EPOCH, _EPOCHS_SO_FAR = 16, 5
_LOOKUPS_TO_END_AN_EPOCH = 2**24  # take about as long as the ranks do to finish one and begin the next


def lookups_a_generation(settings: DDESettings, goals: list[Objective]) -> int:
    """The work of one run, in the scorer's look-ups."""
    return settings.islands * settings.population * sum(goal.lookups_a_member for goal in goals)


class IslandSearch:
    lockstep = True

    def __init__(self, workers: Workers[IslandWorker]) -> None:
        self.worker = worker = workers.own
        self.settings, self.workers = worker.settings, workers
        self.sizes = [goal.size for goal in worker.goals]
        self.fan_out = worker.routes.receivers.shape[2]  # the migrants that one coin sends
        self.lookups = max(1, lookups_a_generation(self.settings, worker.goals) // workers.group.size)
        weights = self.settings.islands * self.settings.population * sum(self.sizes)
        self.capacity = max(1, min(_LOOKUPS_A_GENERATION // self.lookups, _WEIGHTS_IN_FLIGHT // weights))
        self.slots = np.empty(0, np.int64)
        self.generation = 0

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        islands, starts = self.settings.islands, self.worker.starts
        shares = [
            saved["members"][:, hosted, :, starts[goals.start] : starts[goals.stop]] if saved else None
            for goals, hosted in map(self.worker.share_of, range(self.workers.group.size))
        ]
        self.workers.ask_each(IslandWorker.begin, [(runs, share) for share in shares])
        self.runs, self.slots = runs, np.arange(len(runs))
        self.generation = int(saved["iteration"][0]) if saved else 0
        self.stopped = saved["stopped"].copy() if saved else np.full((len(runs), len(self.sizes)), NEVER, np.int32)
        self.migrations = saved["migrations"].copy() if saved else np.zeros((len(runs), islands), np.uint32)
        self.trace_point = next_trace_point(self.generation, self.settings.iterations) if saved else 0
        self.stop_rate = 0.0  # outputs that stopped in a generation of the last epoch
        # The generations of an epoch, which should take half a round at most.
        self.stride = max(1, _LOOKUPS_OF_FIRST_EPOCH // (self.lookups * len(runs)))

    def iterations(self) -> np.ndarray:
        return np.full(len(self.slots), self.generation)

    def advance(self, patience: float = 0) -> Columns:
        deadline, due = time.perf_counter() + patience, [self._epoch(patience)]
        while len(self.slots) and time.perf_counter() < deadline:
            due.append(self._epoch(patience))
        rows = stack(due)
        return rows | stack(self.workers.ask(IslandWorker.observed)) if rows else {}

    def _plan(self, patience: float) -> EpochPlan:
        """With no patience, an epoch ends at the next point of the trace."""
        settings, done, runs = self.settings, self.generation, len(self.slots)
        length = min(self.stride, max(1, _COINS_AN_EPOCH // (runs * settings.islands)))
        if settings.stop_error and not self.worker.whole_ring:
            length = min(length, max(_SHORTEST_SHARED_EPOCH, int(min(done / _EPOCHS_SO_FAR, self._cheapest_length()))))
        end, points = min(done + length, settings.iterations), [self.trace_point]
        room = _RECORDED_AN_EPOCH // (runs * (sum(self.sizes) + len(self.sizes) * settings.islands)) if patience else 1
        while points[-1] < end and len(points) < room:
            points.append(next_trace_point(points[-1], settings.iterations))
        traced = points[-1] <= end
        self.trace_point = next_trace_point(points[-1], settings.iterations) if traced else points[-1]
        points[-1] = min(points[-1], end)
        phi = float(settings.phi) if self.fan_out else 0.0
        return EpochPlan(self.slots, done, np.array(points), traced, phi)

    def _cheapest_length(self) -> float:
        """Each stop wastes an epoch of one output. This length makes that waste equal to the cost of ending epochs."""
        wasted = self.stop_rate * self.lookups / len(self.sizes)
        return math.sqrt(len(self.sizes) * _LOOKUPS_TO_END_AN_EPOCH / wasted) if wasted else math.inf

    def _epoch(self, patience: float) -> Columns:
        """Gives what the leader knows of the trace rows that fall due."""
        started, working, settings, slots = time.perf_counter(), time.thread_time(), self.settings, self.slots
        plan = self._plan(patience)
        stopped, coins = self.workers.tell(IslandWorker.evolve, plan)
        # After a resume, workers know that an output has stopped, but not when.
        earlier = self.stopped[slots]
        self.stopped[slots] = stopped = np.where(earlier < NEVER, earlier, stopped)
        self.generation, ends = int(plan.points[-1]), np.minimum(stopped.max(axis=1), settings.iterations)
        self.slots = slots[ends > self.generation]
        if length := self.generation - plan.done:
            self.stop_rate = np.count_nonzero(stopped != earlier) / length
            # Ranks that share a core take longer over an epoch, or its fixed costs would grow with their number.
            seconds = max(time.thread_time() - working, (time.perf_counter() - started) / _MOST_STRETCH)
            self.stride = next_stride(self.stride, length, seconds)

        reached = np.minimum(plan.points, ends[:, None])
        sent = np.zeros((*reached.shape, settings.islands), np.uint32)
        count_sent(coins, reached - plan.done, sent)
        sent *= self.fan_out
        sent[:, 0] += self.migrations[slots]
        self.migrations[slots] = 0 if plan.last_is_traced else sent[:, -1]
        run, _ = due = rows_due(plan, ends)
        if not len(run):
            return {}
        generations = np.minimum(stopped[run], reached[due][:, None]) + 1
        return {
            "run": self.runs[slots[run]],
            "iteration": reached[due],
            "finished": reached[due] == ends[run],
            "evaluations": generations.sum(axis=1) * settings.islands * settings.population,
            "migrations": sent[due],
        }

    def save(self) -> Columns:
        members = self.workers.ask(IslandWorker.members, self.slots)
        return {
            "run": self.runs[self.slots],
            "iteration": self.iterations(),
            "members": np.concatenate(members, axis=3 if self.worker.whole_ring else 1),
            "stopped": self.stopped[self.slots],
            "migrations": self.migrations[self.slots],
        }


def best_weights(settings: DDESettings, goals: list[Objective], runs: np.ndarray) -> np.ndarray:
    """The weights that `runs` end with, found in this process and without the cost of a trace."""
    worker = IslandWorker(settings, goals, RankGroup())
    search = IslandSearch(Workers(worker.group, worker))
    search.begin(runs, {})
    search.trace_point = settings.iterations
    ended = search.advance(patience=np.inf)
    return ended["weights"][np.argsort(ended["run"])]
