"""A rank's side of distributed differential evolution: the islands that it hosts, for every run in flight.

A search has one or more objectives over consecutive slices of the weights: one for each output under `--coding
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
_MIN_UTILISATION = 0.75  # the share of the time that ranks with whole outputs must be busy


def deals_outputs(outputs: int, ranks: int) -> bool:
    """Says whether each rank takes all islands of some outputs, so that no migrant travels, or some islands of all."""
    return outputs >= _MIN_UTILISATION * ranks * math.ceil(outputs / ranks) and outputs >= ranks


class _Output(NamedTuple):
    """One of the objectives that this rank hosts, with the constants and the kernel for its search."""

    number: int
    objective: Objective
    constants: DEConstants
    evolve: SameTypes


class Observed(NamedTuple):
    """The statistics of one rank's islands. The axes are trace row, output and island."""

    cost: np.ndarray  # the lowest of all hosted islands, so with no axis for them
    wrong: np.ndarray
    diversity: np.ndarray
    weights: np.ndarray  # the members with those costs, with the outputs side by side


class IslandWorker:
    """One rank's share of the search, which does the epochs that the leader's `IslandSearch` plans."""

    def __init__(self, settings: DDESettings, objectives: list[Objective], group: RankGroup) -> None:
        self.settings = settings
        self.objectives = objectives
        self.group = group

        self.whole_outputs = deals_outputs(len(objectives), group.size)
        self.own_objectives, self.hosted = self.share_of(group.rank)
        self.hosted_count = self.hosted.stop - self.hosted.start

        sizes = [objective.size for objective in objectives]
        self.first_weights = np.cumsum([0, *sizes]).tolist()  # where each objective's weights begin
        self.width = padded(max(sizes), 16)

        self.scratch = scratch_for(objectives)
        self.buffers = buffers_for(self.hosted_count, settings.population, self.width)
        self.arrivals = arrivals_for(self.hosted_count, settings.islands, settings.population)

        rank, ranks = (0, 1) if self.whole_outputs else (group.rank, group.size)
        self.routes, self.links = routes_for(receivers_in(settings.migration, settings.islands), rank, ranks)

        self.outputs = []
        for number, objective in list(enumerate(objectives))[self.own_objectives]:
            constants = constants_for(settings, objective, stream=number * settings.islands + self.hosted.start)
            self.outputs.append(_Output(number, objective, constants, SameTypes(evolve)))

        # Each run in flight has a slot. There are islands for each output, and all ranks know of all outputs' stops.
        self.stopped = np.zeros((len(objectives), 0), np.int32)
        self.islands = [self._empty_islands(self.stopped[output.number]) for output in self.outputs]

        # A rank may breed a run past the generation at which another rank's island stops it.
        self.may_overshoot = bool(settings.stop_error) and ranks > 1
        self._snapshot = self._empty_islands(np.empty(0, np.int32))  # one output's islands, as the epoch began
        self._observed: list[Observed] = []

    def share_of(self, rank: int) -> tuple[slice, slice]:
        """Gives the objectives and the islands that a rank hosts."""
        objectives = len(self.objectives)
        islands = self.settings.islands
        if self.whole_outputs:
            return portion(objectives, rank, self.group.size), slice(0, islands)
        return slice(0, objectives), portion(islands, rank, self.group.size)

    def _empty_islands(self, stopped: np.ndarray) -> Islands:
        """Allocates one output's islands, with a slot for each entry of `stopped`, which is shared and not copied."""
        shape = len(stopped), self.hosted_count, self.settings.population
        return Islands(
            members=aligned((*shape, self.width), np.int16),
            cost=np.empty(shape),
            wrong=np.empty(shape, np.int32),
            best=np.empty(shape[:2], np.int64),
            runs=np.empty(len(stopped), np.int64),
            stopped=stopped,
        )

    def _add_slots(self, count: int) -> None:
        """Makes room for `count` more runs in flight."""
        self.stopped = np.pad(self.stopped, ((0, 0), (0, count)))
        for index, output in enumerate(self.outputs):
            enlarged = self._empty_islands(self.stopped[output.number])
            for target, source in zip(enlarged, self.islands[index], strict=True):
                target[: len(source)] = source
            self.islands[index] = enlarged

        if self.may_overshoot:
            self._snapshot = self._empty_islands(self.stopped[0].copy())

    def begin(self, slots: np.ndarray, runs: np.ndarray, members: np.ndarray | None) -> None:
        """Puts `runs` in these slots, with random members or with this rank's `members` from a checkpoint.

        The axes of `members` are run, island, member and weight.
        """
        if slots.max() >= self.stopped.shape[1]:
            self._add_slots(slots.max() + 1 - self.stopped.shape[1])

        self.stopped[:, slots] = NEVER
        for output, islands in zip(self.outputs, self.islands, strict=True):
            for target, source in zip(islands, self._initial_islands(output, runs, members), strict=True):
                target[slots] = source
        self.group.take_least(self.stopped)

    def _initial_islands(self, output: _Output, runs: np.ndarray, members: np.ndarray | None) -> Islands:
        """Draws or restores one output's members for these runs, and scores them."""
        number, objective, constants, _ = output
        islands = self._empty_islands(np.full(len(runs), NEVER, np.int32))
        islands.runs[:] = runs

        weights = islands.members[..., : objective.size]
        if members is None:
            populate(constants, islands, objective.size, self.buffers.words)
            self._place_start_points(weights, self.first_weights[number])
        else:
            first = self.first_weights[number] - self.first_weights[self.own_objectives.start]
            weights[:] = members[..., first : first + objective.size]

        wrong, cost = scores(objective, self.scratch, weights.reshape(-1, objective.size))
        islands.wrong[:] = wrong.reshape(islands.wrong.shape)
        islands.cost[:] = cost.reshape(islands.cost.shape)
        islands.best[:] = islands.cost.argmin(axis=2)

        wrong_of_best = np.take_along_axis(islands.wrong, islands.best[..., None], axis=2)
        is_solved = (wrong_of_best < constants.solved_below).any(axis=(1, 2))
        islands.stopped[is_solved] = 0
        return islands

    def _place_start_points(self, weights: np.ndarray, first: int) -> None:
        """Deals any start points to the islands in turn. `first` is where this output's weights begin in a point."""
        start = self.settings.start
        if not isinstance(start, Start):
            return

        for number, point in enumerate(start.points[: self.settings.islands * self.settings.population]):
            member, island = divmod(number, self.settings.islands)
            if self.hosted.start <= island < self.hosted.stop:
                weights[:, island - self.hosted.start, member] = np.rint(point[first : first + weights.shape[-1]])

    def _toss_coins(self, plan: EpochPlan) -> np.ndarray:
        """Gives the coins of all islands. Each rank tosses for some of the runs, or all would wait for the leader."""
        coins = np.zeros((len(plan.slots), self.settings.islands, math.ceil(plan.lengths.max() / 8)), np.uint8)
        if plan.phi:
            own = portion(len(plan.slots), self.group.rank, self.group.size)
            runs = self.islands[0].runs[plan.slots[own]]
            toss(philox.key(self.settings.seed), runs, plan.done[own], plan.lengths[own], plan.phi, coins[own])
            self.group.share_rows(coins)
        return coins

    def evolve(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        """Does an epoch, and keeps what the trace needs. Gives when each run's outputs stopped, and the coins."""
        coins = self._toss_coins(plan)
        statistics = [
            self._evolve_output(output, islands, plan, coins)
            for output, islands in zip(self.outputs, self.islands, strict=True)
        ]
        if self.settings.stop_error and self.whole_outputs:
            self.group.take_least(self.stopped)

        stopped = self.stopped[:, plan.slots].T
        ends = np.minimum(stopped.max(axis=1), self.settings.iterations)
        due = rows_due(plan, ends)
        if len(due):
            self._observed.append(self._join_outputs(statistics, due))
        return stopped, coins

    def _join_outputs(self, statistics: list[IslandStatistics], due: np.ndarray) -> Observed:
        """Puts the statistics of this rank's outputs side by side, for the points that are `due`."""
        unpadded_weights = [
            part.weights[due][:, : output.objective.size] for part, output in zip(statistics, self.outputs, strict=True)
        ]
        return Observed(
            cost=np.stack([part.cost[due] for part in statistics], axis=1),
            wrong=np.stack([part.wrong[due] for part in statistics], axis=1),
            diversity=np.stack([part.diversity[due] for part in statistics], axis=1),
            weights=np.hstack(unpadded_weights),
        )

    def _evolve_output(self, output: _Output, islands: Islands, plan: EpochPlan, coins: np.ndarray) -> IslandStatistics:
        """Takes one output's islands through an epoch, and gives their statistics at its trace points."""
        going = islands.stopped[plan.slots] > plan.done
        if not self.whole_outputs and not going.all():  # an output that stopped in an earlier epoch sends nothing
            coins = coins * going[:, None, None]

        epoch = epoch_for(plan, coins, self.routes, self.links, self.hosted_count, self.width)
        statistics = statistics_for(len(plan.points), self.hosted_count, self.width)
        workspace = self.scratch, self.buffers, self.routes, self.arrivals
        breed = partial(output.evolve, output.constants, islands, output.objective, *workspace, epoch, statistics)

        if self.may_overshoot:
            for target, source in zip(self._snapshot, islands, strict=True):
                target[:] = source

        # The budget is the number of generations, of all runs together, between two messages.
        lookups = self.hosted_count * self.settings.population * output.objective.lookups_a_member
        budget = max(len(plan.slots), _LOOKUPS_A_MESSAGE // max(1, lookups))
        self._breed_and_exchange(breed, epoch, budget)

        if self.may_overshoot:
            self.group.take_least(islands.stopped)
            if (islands.stopped[plan.slots[going]] < NEVER).any():
                self._roll_back(islands, epoch)
                breed(len(epoch.inbox.weights) - self.hosted_count, UNLIMITED)
        return statistics

    def _roll_back(self, islands: Islands, epoch: Epoch) -> None:
        """Resets the runs that went past their stop to the start of the epoch. Their migrants are still in the inbox.

        Keeping every replaced member would spare breeding them again, but is slower, since it overflows the cache.
        """
        steps_to_stop = np.maximum(islands.stopped[epoch.slots] - epoch.done, 0)
        overshot = np.flatnonzero(epoch.steps > steps_to_stop)

        slots = epoch.slots[overshot]
        for name in ("members", "cost", "wrong", "best"):
            getattr(islands, name)[slots] = getattr(self._snapshot, name)[slots]

        epoch.steps[overshot] = 0
        epoch.next_point[overshot] = epoch.first_points[overshot]

    def _breed_and_exchange(self, breed: Callable[..., tuple[int, bool]], epoch: Epoch, budget: int) -> None:
        """Breeds and exchanges migrants in turn. It waits for the previous rank only when every run needs a migrant."""
        outbox = epoch.outbox.weights
        inbox = epoch.inbox.weights[: -self.hosted_count]  # without the spare rows
        sent = received = 0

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
        """Gives this rank's share of the trace rows that fell due since the last call, from all ranks' islands."""
        own = Observed._make(map(np.concatenate, zip(*self._observed, strict=True)))
        self._observed = []

        shares = (portion(len(own.cost), rank, self.group.size) for rank in range(self.group.size))
        from_ranks = self.group.all_to_all([tuple(array[rows] for array in own) for rows in shares])
        costs, wrongs, diversities, best_members = zip(*from_ranks, strict=True)

        if self.whole_outputs:  # the ranks have different outputs
            wrong = np.concatenate(wrongs, axis=1)
            diversity = np.concatenate(diversities, axis=1)
            weights = np.concatenate(best_members, axis=1)
        else:  # they have different islands, so each output's weights come from the rank with its lowest cost
            wrong = np.concatenate(wrongs, axis=2)
            diversity = np.concatenate(diversities, axis=2)

            best_rank = np.argmin(costs, axis=0)
            by_rank = np.array(best_members)
            rows = np.arange(len(wrong))
            spans = enumerate(itertools.pairwise(self.first_weights))
            weights = np.hstack([by_rank[best_rank[:, output], rows, start:stop] for output, (start, stop) in spans])

        row_counts = np.array([max(1, len(objective.lookups)) for objective in self.objectives])
        return {
            "weights": weights,
            "diversity": diversity.mean(axis=(1, 2)),
            "island_errors": (wrong / row_counts[:, None]).mean(axis=1).astype(np.float32),
        }

    def members(self, slots: np.ndarray) -> np.ndarray:
        """Gives the hosted members of the runs in these slots, in the form that `begin` takes."""
        by_output = [
            islands.members[slots, ..., : output.objective.size]
            for output, islands in zip(self.outputs, self.islands, strict=True)
        ]
        return np.concatenate(by_output, axis=3)
