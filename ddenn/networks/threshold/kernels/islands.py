"""A rank's side of distributed differential evolution: the islands that it hosts, of every run in flight.

A search has one or more objectives over consecutive stretches of the weights: one for each output under `--coding
pairs`. Each has its own members on every island, and stops by itself.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.workers import RankGroup
from ddenn.kernels import philox
from ddenn.kernels.calls import SameTypes
from ddenn.kernels.vectors import aligned, padded
from ddenn.networks.threshold.kernels.breeding import DEConstants, Islands, buffers_for, constants_for, populate
from ddenn.networks.threshold.kernels.epochs import NEVER, Epoch, EpochPlan, epoch_for, rows_due
from ddenn.networks.threshold.kernels.generations import UNLIMITED, evolve, toss
from ddenn.networks.threshold.kernels.migration import arrivals_for
from ddenn.networks.threshold.kernels.routes import routes_for
from ddenn.networks.threshold.kernels.statistics import IslandStatistics, statistics_for
from ddenn.networks.threshold.scorer import Objective, scores, scratch_for
from ddenn.optimisers.de.migration import receivers_in
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.settings import Start
from ddenn.portions import portion

_LOOKUPS_A_MESSAGE = 3 * 2**20  # fewer would cost more calls of the kernel, and more would keep the next rank waiting
_EVEN_ENOUGH = 0.75  # the share of the time that ranks with whole outputs must be busy


def deals_outputs(outputs: int, ranks: int) -> bool:
    """Whether each rank takes all islands of some outputs, which needs no migrant to travel, or some islands of all."""
    return outputs >= _EVEN_ENOUGH * ranks * math.ceil(outputs / ranks) and outputs >= ranks


class _Output(NamedTuple):
    """One objective, as far as this rank hosts it."""

    number: int
    goal: Objective
    constants: DEConstants
    evolve: SameTypes


class Observed(NamedTuple):
    """Of the hosted islands' best members. The axes are trace row, output and island."""

    cost: np.ndarray  # the lowest of all hosted islands, so with no axis for them
    wrong: np.ndarray
    spread: np.ndarray
    weights: np.ndarray  # that have those costs, with the outputs side by side


class IslandWorker:
    def __init__(self, settings: DDESettings, goals: list[Objective], group: RankGroup) -> None:
        self.settings, self.goals, self.group = settings, goals, group
        self.whole_ring = deals_outputs(len(goals), group.size)
        self.own_goals, self.hosted = self.share_of(group.rank)
        self.count = self.hosted.stop - self.hosted.start
        self.width = padded(max(goal.size for goal in goals), 16)
        self.scratch = scratch_for(goals)
        self.buffers = buffers_for(self.count, settings.population, self.width)
        self.arrivals = arrivals_for(self.count, settings.islands, settings.population)
        rank, ranks = (0, 1) if self.whole_ring else (group.rank, group.size)
        self.routes, self.links = routes_for(receivers_in(settings.migration, settings.islands), rank, ranks)
        self.starts = np.cumsum([0, *(goal.size for goal in goals)]).tolist()  # of each objective's weights

        self.outputs = []
        for number, goal in list(enumerate(goals))[self.own_goals]:
            constants = constants_for(settings, goal, number * settings.islands + self.hosted.start)
            self.outputs.append(_Output(number, goal, constants, SameTypes(evolve)))

        # Each run in flight has a slot. There are islands for each output, and all ranks know of all outputs' stops.
        self.stopped = np.zeros((len(goals), 0), np.int32)
        self.islands = [self._empty_islands(self.stopped[output.number]) for output in self.outputs]

        self.may_overshoot = bool(settings.stop_error) and ranks > 1
        self._before = self._empty_islands(np.empty(0, np.int32))  # one output's, as an epoch began
        self._observed: list[Observed] = []

    def share_of(self, rank: int) -> tuple[slice, slice]:
        """The objectives and the islands that a rank hosts."""
        goals, islands = len(self.goals), self.settings.islands
        if self.whole_ring:
            return portion(goals, rank, self.group.size), slice(0, islands)
        return slice(0, goals), portion(islands, rank, self.group.size)

    def _empty_islands(self, stopped: np.ndarray) -> Islands:
        shape = len(stopped), self.count, self.settings.population
        return Islands(
            members=aligned((*shape, self.width), np.int16),
            cost=np.empty(shape),
            wrong=np.empty(shape, np.int32),
            best=np.empty(shape[:2], np.int64),
            runs=np.empty(len(stopped), np.int64),
            stopped=stopped,
        )

    def _add_slots(self, count: int) -> None:
        self.stopped = np.pad(self.stopped, ((0, 0), (0, count)))
        for place, output in enumerate(self.outputs):
            earlier, self.islands[place] = self.islands[place], self._empty_islands(self.stopped[output.number])
            for room, array in zip(self.islands[place], earlier, strict=True):
                room[: len(array)] = array
        if self.may_overshoot:
            self._before = self._empty_islands(self.stopped[0].copy())

    def begin(self, slots: np.ndarray, runs: np.ndarray, members: np.ndarray | None) -> None:
        """Puts `runs` in these slots, with random members or with the hosted `members`.

        The axes of those are run, island, member and weight.
        """
        if slots.max() >= self.stopped.shape[1]:
            self._add_slots(slots.max() + 1 - self.stopped.shape[1])

        self.stopped[:, slots] = NEVER
        for output, islands in zip(self.outputs, self.islands, strict=True):
            for room, array in zip(islands, self._first_islands(output, runs, members), strict=True):
                room[slots] = array
        self.group.take_least(self.stopped)

    def _first_islands(self, output: _Output, runs: np.ndarray, members: np.ndarray | None) -> Islands:
        number, goal, constants, _ = output
        islands = self._empty_islands(np.full(len(runs), NEVER, np.int32))
        islands.runs[:] = runs

        weights = islands.members[..., : goal.size]
        if members is None:
            populate(constants, islands, goal.size, self.buffers.words)
            self._place_start(weights, self.starts[number])
        else:
            first = self.starts[number] - self.starts[self.own_goals.start]
            weights[:] = members[..., first : first + goal.size]

        wrong, cost = scores(goal, self.scratch, weights.reshape(-1, goal.size))
        islands.wrong[:] = wrong.reshape(islands.wrong.shape)
        islands.cost[:] = cost.reshape(islands.cost.shape)
        islands.best[:] = islands.cost.argmin(axis=2)

        of_best = np.take_along_axis(islands.wrong, islands.best[..., None], axis=2)
        islands.stopped[(of_best < constants.solved_below).any(axis=(1, 2))] = 0
        return islands

    def _place_start(self, weights: np.ndarray, first: int) -> None:
        """Start points are dealt to the islands in turn, as their first members."""
        if isinstance(start := self.settings.start, Start):
            for number, point in enumerate(start.points[: self.settings.islands * self.settings.population]):
                member, island = divmod(number, self.settings.islands)
                if self.hosted.start <= island < self.hosted.stop:
                    weights[:, island - self.hosted.start, member] = np.rint(point[first : first + weights.shape[-1]])

    def _tossed(self, plan: EpochPlan) -> np.ndarray:
        """The coins of all islands. Each rank tosses for some of the runs, or all would wait for the leader."""
        coins = np.zeros((len(plan.slots), self.settings.islands, math.ceil(plan.lengths.max() / 8)), np.uint8)
        if plan.phi:
            own = portion(len(plan.slots), self.group.rank, self.group.size)
            runs = self.islands[0].runs[plan.slots[own]]
            toss(philox.key(self.settings.seed), runs, plan.done[own], plan.lengths[own], plan.phi, coins[own])
            self.group.share_rows(coins)
        return coins

    def evolve(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        """Does an epoch, and keeps what the trace needs. Gives when each run's outputs stopped, and the coins."""
        coins = self._tossed(plan)
        statistics = [self._epoch(*own, plan, coins) for own in zip(self.outputs, self.islands, strict=True)]
        if self.settings.stop_error and self.whole_ring:
            self.group.take_least(self.stopped)

        stopped = self.stopped[:, plan.slots].T
        due = rows_due(plan, np.minimum(stopped.max(axis=1), self.settings.iterations))
        if len(due):
            columns = ([getattr(own, name)[due] for own in statistics] for name in ("cost", "wrong", "spread"))
            best = [own.weights[due][:, : out.goal.size] for own, out in zip(statistics, self.outputs, strict=True)]
            self._observed.append(Observed._make([*(np.stack(column, axis=1) for column in columns), np.hstack(best)]))
        return stopped, coins

    def _epoch(self, output: _Output, islands: Islands, plan: EpochPlan, coins: np.ndarray) -> IslandStatistics:
        going = islands.stopped[plan.slots] > plan.done
        if not self.whole_ring and not going.all():  # an output that stopped in an earlier epoch sends nothing
            coins = coins * going[:, None, None]

        epoch = epoch_for(plan, coins, self.routes, self.links, self.count, self.width)
        statistics = statistics_for(len(plan.points), self.count, self.width)
        room = self.scratch, self.buffers, self.routes, self.arrivals
        breed = partial(output.evolve, output.constants, islands, output.goal, *room, epoch, statistics)

        if self.may_overshoot:
            for copy, array in zip(self._before, islands, strict=True):
                copy[:] = array

        # So many generations, of all runs together, lie between two messages.
        lookups = self.count * self.settings.population * output.goal.lookups_a_member
        self._breed_and_trade(breed, epoch, max(len(plan.slots), _LOOKUPS_A_MESSAGE // max(1, lookups)))

        if self.may_overshoot:
            self.group.take_least(islands.stopped)
            if (islands.stopped[plan.slots[going]] < NEVER).any():
                self._take_back(islands, epoch)
                breed(len(epoch.inbox.weights) - self.count, UNLIMITED)
        return statistics

    def _take_back(self, islands: Islands, epoch: Epoch) -> None:
        """Puts the runs that went past their stop as the epoch found them. Their migrants are still in the inbox.

        Keeping every replaced member would spare breeding them again, but is slower, since it overflows the cache.
        """
        past = np.flatnonzero(epoch.steps > np.maximum(islands.stopped[epoch.slots] - epoch.done, 0))
        slots = epoch.slots[past]
        for name in ("members", "cost", "wrong", "best"):
            getattr(islands, name)[slots] = getattr(self._before, name)[slots]

        epoch.steps[past] = 0
        epoch.next_point[past] = epoch.first_points[past]

    def _breed_and_trade(self, breed: Callable[..., tuple[int, bool]], epoch: Epoch, budget: int) -> None:
        """Waits for the rank before this one only when every run needs a migrant from it."""
        outbox, inbox, sent, received = epoch.outbox.weights, epoch.inbox.weights[: -self.count], 0, 0
        # The first migrants leave before any breeding, or the next rank would wait a generation for them.
        budgets = itertools.chain([0], itertools.repeat(budget))
        while sent < len(outbox) or received < len(inbox):
            posted, busy = breed(received, next(budgets))
            if posted > sent:
                self.group.send_to_next(outbox[sent:posted])
                sent = posted
            if received < len(inbox):
                received += self.group.receive_from_previous(inbox[received:], wait=not busy)
        breed(received, UNLIMITED)

    def observed(self) -> Columns:
        """Of the trace rows that have fallen due since the last call, this rank's share, from all ranks' islands."""
        own, self._observed = Observed._make(map(np.concatenate, zip(*self._observed, strict=True))), []
        shares = (portion(len(own.cost), rank, self.group.size) for rank in range(self.group.size))
        heard = self.group.all_to_all([tuple(array[rows] for array in own) for rows in shares])
        costs, wrongs, spreads, best = zip(*heard, strict=True)
        if self.whole_ring:
            wrong, spread, weights = (np.concatenate(arrays, axis=1) for arrays in (wrongs, spreads, best))
        else:
            wrong, spread = np.concatenate(wrongs, axis=2), np.concatenate(spreads, axis=2)
            winners, offers, rows = np.argmin(costs, axis=0), np.array(best), np.arange(len(wrong))
            stretches = enumerate(itertools.pairwise(self.starts))
            weights = np.hstack([offers[winners[:, output], rows, start:stop] for output, (start, stop) in stretches])
        counts = np.array([max(1, len(goal.lookups)) for goal in self.goals])
        return {
            "weights": weights,
            "diversity": spread.mean(axis=(1, 2)),
            "island_errors": (wrong / counts[:, None]).mean(axis=1).astype(np.float32),
        }

    def members(self, slots: np.ndarray) -> np.ndarray:
        hosted = zip(self.outputs, self.islands, strict=True)
        return np.concatenate([islands.members[slots, ..., : output.goal.size] for output, islands in hosted], axis=3)
