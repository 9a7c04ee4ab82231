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

# These limit the number of runs in flight.
_LOOKUPS_A_GENERATION = 2**24  # on one rank: about 2 ms, far more than a message costs
_WEIGHTS_IN_FLIGHT = 2**24  # in a group, whose leader holds them all at a checkpoint

# These limit the length of an epoch.
_LOOKUPS_OF_FIRST_EPOCH = 2**27
_COINS_AN_EPOCH = 2**23
_RECORDED_AN_EPOCH = 2**21  # numbers kept for the trace
_MAX_SLOWDOWN = 8  # the most by which an epoch's wall time may exceed the time that it is counted as taking

# Where ranks share a ring, a run is bred again from the start of the epoch to its stop, so epochs are kept short.
_SHORTEST_SHARED_EPOCH = 16
_EPOCHS_SO_FAR = 5  # a longer epoch is at most the generations so far, divided by this
_LOOKUPS_TO_END_AN_EPOCH = 2**24  # these take about as long as the ranks do to finish one epoch and begin the next


def lookups_a_generation(settings: DDESettings, objectives: list[Objective]) -> int:
    """Gives the work of one generation of one run, in the scorer's look-ups."""
    return settings.islands * settings.population * sum(objective.lookups_a_member for objective in objectives)


class IslandSearch:
    """The engine's `Search` for the kernels. The members stay with the workers, and only the counts are kept here."""

    refills = True

    def __init__(self, workers: Workers[IslandWorker]) -> None:
        self.workers = workers
        self.worker = worker = workers.own
        self.settings = settings = worker.settings

        self.sizes = [objective.size for objective in worker.objectives]
        self.fan_out = worker.routes.receivers.shape[2]  # the migrants that one coin sends
        self.points = np.array(trace_points(settings.iterations))

        self.lookups = max(1, lookups_a_generation(settings, worker.objectives) // workers.group.size)  # on one rank
        weights_a_run = settings.islands * settings.population * sum(self.sizes)
        self.capacity = max(1, min(_LOOKUPS_A_GENERATION // self.lookups, _WEIGHTS_IN_FLIGHT // weights_a_run))

        self.stride = 0  # the generations of an epoch, which should take half a round at most
        self.stop_rate = 0.0  # the outputs that stopped per generation in the last epoch
        self.in_flight = self._rows_for(np.empty(0, np.int64), np.empty(0, np.int64), {})

    def _rows_for(self, slots: np.ndarray, runs: np.ndarray, saved: Columns) -> Columns:
        """Gives the rows of `in_flight` for new or resumed runs. `migrations` counts those since the last trace row."""
        if saved:
            progress = {name: saved[name].copy() for name in ("iteration", "stopped", "migrations")}
            next_point = np.searchsorted(self.points, saved["iteration"], "right")
        else:
            progress = {
                "iteration": np.zeros(len(runs), np.int64),
                "stopped": np.full((len(runs), len(self.sizes)), NEVER, np.int32),
                "migrations": np.zeros((len(runs), self.settings.islands), np.uint32),
            }
            next_point = np.zeros(len(runs), np.int64)
        return {"slot": slots, "run": runs, "next_point": next_point, **progress}

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        """Puts `runs` in the lowest free slots, and sends each rank its share of any saved members."""
        taken = self.in_flight["slot"]
        slots = np.setdiff1d(np.arange(len(taken) + len(runs)), taken)[: len(runs)]

        requests = []
        for rank in range(self.workers.group.size):
            outputs, hosted = self.worker.share_of(rank)
            weights = slice(self.worker.first_weights[outputs.start], self.worker.first_weights[outputs.stop])
            members = saved["members"][:, hosted, :, weights] if saved else None
            requests.append((slots, runs, members))
        self.workers.ask_each(IslandWorker.begin, requests)

        self.in_flight = stack([self.in_flight, self._rows_for(slots, runs, saved)])
        if len(runs) > len(taken):  # the work has more than doubled, so the measured stride no longer holds
            self.stride = max(1, _LOOKUPS_OF_FIRST_EPOCH // (self.lookups * len(self.iterations())))

    def iterations(self) -> np.ndarray:
        return self.in_flight["iteration"]

    def advance(self, patience: float = 0) -> Columns:
        """Does an epoch, and more until `patience` seconds have passed. Gives the trace rows that fell due."""
        deadline = time.perf_counter() + patience
        due = [self._run_epoch(patience)]
        while len(self.iterations()) and time.perf_counter() < deadline:
            due.append(self._run_epoch(patience))

        rows = stack(due)
        if not rows:
            return {}
        return rows | stack(self.workers.ask(IslandWorker.observed))

    def _epoch_length(self, patience: float) -> int:
        """Gives the generations of the next epoch. With no patience, it ends at the next trace point."""
        done = self.iterations()
        islands = self.settings.islands

        length = min(self.stride, _COINS_AN_EPOCH // (len(done) * islands))
        if self.worker.may_overshoot:
            cheapest = int(min(done.max() / _EPOCHS_SO_FAR, self._cheapest_length()))
            length = min(length, max(_SHORTEST_SHARED_EPOCH, cheapest))

        # No run may pass more trace points than there is room to record.
        numbers_a_point = len(done) * (sum(self.sizes) + len(self.sizes) * islands)
        max_points = max(1, _RECORDED_AN_EPOCH // numbers_a_point) if patience else 1
        last_points = self.in_flight["next_point"] + max_points - 1
        is_limited = last_points < len(self.points) - 1
        limits = self.points[last_points[is_limited]] - done[is_limited]
        return int(limits.min(initial=max(length, 1)))

    def _cheapest_length(self) -> float:
        """Gives the epoch length that balances the cost of ending epochs with that of stops, which each waste one."""
        wasted = self.stop_rate * self.lookups / len(self.sizes)
        return math.sqrt(len(self.sizes) * _LOOKUPS_TO_END_AN_EPOCH / wasted) if wasted else math.inf

    def _plan(self, patience: float) -> EpochPlan:
        """Chooses each run's generations for the next epoch, and lists the trace points that it will pass."""
        done = self.iterations()
        lengths = np.minimum(self._epoch_length(patience), self.settings.iterations - done)

        # Each run has one more point, at NEVER, which records a stop after its last trace point.
        next_point = self.in_flight["next_point"]
        counts = np.searchsorted(self.points, done + lengths, "right") - next_point + 1
        first_points = np.append(0, counts.cumsum())
        indices = np.arange(first_points[-1]) + np.repeat(next_point - first_points[:-1], counts)
        points = self.points.take(indices, mode="clip")
        points[first_points[1:] - 1] = NEVER

        phi = float(self.settings.phi) if self.fan_out else 0.0
        return EpochPlan(self.in_flight["slot"], done, lengths, points, first_points, phi)

    def _run_epoch(self, patience: float) -> Columns:
        """Has all ranks do an epoch, and gives the leader's columns of the trace rows that fall due."""
        wall_start, cpu_start = time.perf_counter(), time.thread_time()
        plan = self._plan(patience)
        stopped, coins = self.workers.tell(IslandWorker.evolve, plan)

        # After a resume, workers know that an output has stopped, but not when.
        before = self.in_flight
        stopped = np.where(before["stopped"] < NEVER, before["stopped"], stopped)

        length = int(plan.lengths.max())
        if length:
            self.stop_rate = np.count_nonzero(stopped != before["stopped"]) / length
            # CPU time is what counts, or ranks that share a core would get short epochs with high fixed costs.
            seconds = max(time.thread_time() - cpu_start, (time.perf_counter() - wall_start) / _MAX_SLOWDOWN)
            self.stride = next_stride(self.stride, length, seconds)

        # A run ends when its last output stops. Points beyond a run's progress are clipped to it.
        settings = self.settings
        owners = plan.owners
        ends = np.minimum(stopped.max(axis=1), settings.iterations)
        epoch_ends = plan.done + plan.lengths
        reached = np.minimum(plan.points, np.minimum(ends, epoch_ends)[owners])

        # Migrations after a run's last trace point carry over to its first point of the next epoch.
        sent = np.zeros((len(reached), settings.islands), np.uint32)
        count_sent(coins, plan.first_points, reached - plan.done[owners], sent)
        sent *= self.fan_out
        sent[plan.first_points[:-1]] += before["migrations"]

        after = before | {
            "iteration": epoch_ends,
            "next_point": before["next_point"] + np.diff(plan.first_points) - 1,
            "stopped": stopped,
            "migrations": sent[plan.first_points[1:] - 1],
        }
        self.in_flight = take(after, ends > epoch_ends)

        due = rows_due(plan, ends)
        if not len(due):
            return {}

        owners, reached = owners[due], reached[due]
        generations = np.minimum(stopped[owners], reached[:, None]) + 1  # for each output, counting the first members
        return {
            "run": after["run"][owners],
            "iteration": reached,
            "finished": reached == ends[owners],
            "evaluations": generations.sum(axis=1) * settings.islands * settings.population,
            "migrations": sent[due],
        }

    def save(self) -> Columns:
        """Gives a checkpoint row for each run in flight, with the members gathered from all ranks."""
        in_flight = take(self.in_flight, np.argsort(self.in_flight["run"]))
        members = self.workers.ask(IslandWorker.members, in_flight["slot"])
        return {
            "run": in_flight["run"],
            "iteration": in_flight["iteration"],
            "members": np.concatenate(members, axis=3 if self.worker.whole_outputs else 1),
            "stopped": in_flight["stopped"],
            "migrations": in_flight["migrations"],
        }


def best_weights(settings: DDESettings, objectives: list[Objective], runs: np.ndarray) -> np.ndarray:
    """Does `runs` in this process, without the cost of a trace, and gives the weights that each ends with."""
    worker = IslandWorker(settings, objectives, RankGroup())
    search = IslandSearch(Workers(worker.group, worker))
    search.points = search.points[-1:]

    ended = stack(list(RunQueue(search, runs, {}, patience=math.inf)))
    return ended["weights"][np.argsort(ended["run"])]
