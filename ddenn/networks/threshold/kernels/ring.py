"""The leader's side of distributed differential evolution: it plans the epochs, and keeps the counts of the trace."""

import math
import time

import numpy as np

from ddenn.columns import Columns, stack, take
from ddenn.engine.loop import RunQueue, next_stride
from ddenn.engine.schedule import trace_points
from ddenn.engine.workers import RankGroup, Workers
from ddenn.networks.threshold.kernels.epochs import NEVER, EpochPlan, rows_due
from ddenn.networks.threshold.kernels.generations import count_sent
from ddenn.networks.threshold.kernels.islands import IslandWorker
from ddenn.networks.threshold.scorer import Objective
from ddenn.optimisers.de.settings import DDESettings

_LOOKUPS_A_GENERATION = 2**24  # on one rank: about 2 ms, far more than a message costs
_LOOKUPS_OF_FIRST_EPOCH = 2**27
_WEIGHTS_IN_FLIGHT = 2**24  # of a group, whose leader holds them all at a checkpoint
_COINS_AN_EPOCH = 2**23
_RECORDED_AN_EPOCH = 2**21  # numbers
_MOST_STRETCH = 8
# Where ranks share a ring, a run is bred again from the start of the epoch to its stop, so epochs are kept short.
_SHORTEST_SHARED_EPOCH, _EPOCHS_SO_FAR = 16, 5
_LOOKUPS_TO_END_AN_EPOCH = 2**24  # take about as long as the ranks do to finish one and begin the next


def lookups_a_generation(settings: DDESettings, goals: list[Objective]) -> int:
    """The work of one run, in the scorer's look-ups."""
    return settings.islands * settings.population * sum(goal.lookups_a_member for goal in goals)


class IslandSearch:
    refills = True

    def __init__(self, workers: Workers[IslandWorker]) -> None:
        self.workers = workers
        self.worker = worker = workers.own
        self.settings = settings = worker.settings
        self.sizes = [goal.size for goal in worker.goals]
        self.fan_out = worker.routes.receivers.shape[2]  # the migrants that one coin sends
        self.points = np.array(trace_points(settings.iterations))

        self.lookups = max(1, lookups_a_generation(settings, worker.goals) // workers.group.size)
        weights = settings.islands * settings.population * sum(self.sizes)
        self.capacity = max(1, min(_LOOKUPS_A_GENERATION // self.lookups, _WEIGHTS_IN_FLIGHT // weights))
        self.stride = 0  # the generations of an epoch, which should take half a round at most
        self.stop_rate = 0.0  # outputs that stopped in a generation of the last epoch
        self.flight = self._rows_for(np.empty(0, np.int64), np.empty(0, np.int64), {})

    def _rows_for(self, slots: np.ndarray, runs: np.ndarray, saved: Columns) -> Columns:
        """Gives what the leader keeps of runs in flight. Their migrations are those since their last trace row."""
        if saved:
            kept = {name: saved[name].copy() for name in ("iteration", "stopped", "migrations")}
            next_point = np.searchsorted(self.points, saved["iteration"], "right")
        else:
            kept = {
                "iteration": np.zeros(len(runs), np.int64),
                "stopped": np.full((len(runs), len(self.sizes)), NEVER, np.int32),
                "migrations": np.zeros((len(runs), self.settings.islands), np.uint32),
            }
            next_point = np.zeros(len(runs), np.int64)
        return {"slot": slots, "run": runs, "next_point": next_point, **kept}

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        taken, starts = self.flight["slot"], self.worker.starts
        slots = np.setdiff1d(np.arange(len(taken) + len(runs)), taken)[: len(runs)]
        shares = [
            saved["members"][:, hosted, :, starts[goals.start] : starts[goals.stop]] if saved else None
            for goals, hosted in map(self.worker.share_of, range(self.workers.group.size))
        ]
        self.workers.ask_each(IslandWorker.begin, [(slots, runs, share) for share in shares])

        self.flight = stack([self.flight, self._rows_for(slots, runs, saved)])
        if len(runs) > len(taken):
            self.stride = max(1, _LOOKUPS_OF_FIRST_EPOCH // (self.lookups * len(self.iterations())))

    def iterations(self) -> np.ndarray:
        return self.flight["iteration"]

    def advance(self, patience: float = 0) -> Columns:
        deadline = time.perf_counter() + patience
        due = [self._epoch(patience)]
        while len(self.iterations()) and time.perf_counter() < deadline:
            due.append(self._epoch(patience))

        rows = stack(due)
        return rows | stack(self.workers.ask(IslandWorker.observed)) if rows else {}

    def _length(self, patience: float) -> int:
        """Gives the generations of the next epoch. With no patience, it ends at the next point of the trace."""
        done, islands = self.iterations(), self.settings.islands
        length = min(self.stride, _COINS_AN_EPOCH // (len(done) * islands))
        if self.worker.may_overshoot:
            cheapest = int(min(done.max() / _EPOCHS_SO_FAR, self._cheapest_length()))
            length = min(length, max(_SHORTEST_SHARED_EPOCH, cheapest))

        numbers_a_point = len(done) * (sum(self.sizes) + len(self.sizes) * islands)
        most_points = max(1, _RECORDED_AN_EPOCH // numbers_a_point) if patience else 1
        last_points = self.flight["next_point"] + most_points - 1
        limited = last_points < len(self.points) - 1
        return int((self.points[last_points[limited]] - done[limited]).min(initial=max(length, 1)))

    def _cheapest_length(self) -> float:
        """A stop wastes about an epoch of one output. This length makes that waste equal the cost of ending epochs."""
        wasted = self.stop_rate * self.lookups / len(self.sizes)
        return math.sqrt(len(self.sizes) * _LOOKUPS_TO_END_AN_EPOCH / wasted) if wasted else math.inf

    def _plan(self, patience: float) -> EpochPlan:
        done, next_point = self.iterations(), self.flight["next_point"]
        lengths = np.minimum(self._length(patience), self.settings.iterations - done)

        counts = np.searchsorted(self.points, done + lengths, "right") - next_point + 1
        first_points = np.append(0, counts.cumsum())
        places = np.arange(first_points[-1]) + np.repeat(next_point - first_points[:-1], counts)
        points = self.points.take(places, mode="clip")
        points[first_points[1:] - 1] = NEVER

        phi = float(self.settings.phi) if self.fan_out else 0.0
        return EpochPlan(self.flight["slot"], done, lengths, points, first_points, phi)

    def _epoch(self, patience: float) -> Columns:
        """Gives what the leader knows of the trace rows that fall due."""
        started, working = time.perf_counter(), time.thread_time()
        plan = self._plan(patience)
        stopped, coins = self.workers.tell(IslandWorker.evolve, plan)

        # After a resume, workers know that an output has stopped, but not when.
        flight, settings = self.flight, self.settings
        stopped = np.where(flight["stopped"] < NEVER, flight["stopped"], stopped)

        length = int(plan.lengths.max())
        if length:
            self.stop_rate = np.count_nonzero(stopped != flight["stopped"]) / length
            # Ranks that share a core take longer over an epoch, or its fixed costs would grow with their number.
            seconds = max(time.thread_time() - working, (time.perf_counter() - started) / _MOST_STRETCH)
            self.stride = next_stride(self.stride, length, seconds)

        ends = np.minimum(stopped.max(axis=1), settings.iterations)

        owners = plan.owners
        reached = np.minimum(plan.points, np.minimum(ends, plan.done + plan.lengths)[owners])
        sent = np.zeros((len(reached), settings.islands), np.uint32)
        count_sent(coins, plan.first_points, reached - plan.done[owners], sent)
        sent *= self.fan_out
        sent[plan.first_points[:-1]] += flight["migrations"]

        flight = flight | {
            "iteration": plan.done + plan.lengths,
            "next_point": flight["next_point"] + np.diff(plan.first_points) - 1,
            "stopped": stopped,
            "migrations": sent[plan.first_points[1:] - 1],
        }
        self.flight = take(flight, ends > flight["iteration"])

        due = rows_due(plan, ends)
        if not len(due):
            return {}
        owners, reached = owners[due], reached[due]
        generations = np.minimum(stopped[owners], reached[:, None]) + 1
        return {
            "run": flight["run"][owners],
            "iteration": reached,
            "finished": reached == ends[owners],
            "evaluations": generations.sum(axis=1) * settings.islands * settings.population,
            "migrations": sent[due],
        }

    def save(self) -> Columns:
        flight = take(self.flight, np.argsort(self.flight["run"]))
        members = self.workers.ask(IslandWorker.members, flight["slot"])
        return {
            "run": flight["run"],
            "iteration": flight["iteration"],
            "members": np.concatenate(members, axis=3 if self.worker.whole_ring else 1),
            "stopped": flight["stopped"],
            "migrations": flight["migrations"],
        }


def best_weights(settings: DDESettings, goals: list[Objective], runs: np.ndarray) -> np.ndarray:
    """The weights that `runs` end with, found in this process and without the cost of a trace."""
    worker = IslandWorker(settings, goals, RankGroup())
    search = IslandSearch(Workers(worker.group, worker))
    search.points = search.points[-1:]
    ended = stack(list(RunQueue(search, runs, {}, patience=math.inf)))
    return ended["weights"][np.argsort(ended["run"])]
