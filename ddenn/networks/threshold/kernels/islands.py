"""A rank's side of distributed differential evolution: the islands that it hosts, of every run in flight.

A search has one or more objectives over consecutive stretches of the weights: one for each output under `--coding
pairs`. Each has its own members on every island, and stops by itself.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ddenn.engine.workers import RankGroup
from ddenn.kernels.vectors import aligned, padded
from ddenn.networks.threshold.kernels.breeding import DEConstants, Islands, buffers_for, constants_for, populate
from ddenn.networks.threshold.kernels.epochs import EpochPlan, epoch_for, note_arrivals, rows_due
from ddenn.networks.threshold.kernels.generations import NEVER, evolve
from ddenn.networks.threshold.kernels.surveys import Surveys, surveys_for
from ddenn.networks.threshold.scorer import Objective, scores, scratch_for
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.settings import Start
from ddenn.portions import portion

_RUNS_A_GENERATION_AHEAD = 16
_LOOKUPS_A_MESSAGE = 2**21  # take about as long as a few messages
_EVEN_ENOUGH = 0.75  # the share of the time that ranks with whole outputs must be busy


def deals_outputs(outputs: int, ranks: int) -> bool:
    """Whether each rank takes all islands of some outputs, which needs no migrant to travel, or some islands of all."""
    return outputs >= _EVEN_ENOUGH * ranks * math.ceil(outputs / ranks) and outputs >= ranks


class _Output(NamedTuple):
    """The hosted islands of one objective."""

    goal: Objective
    constants: DEConstants
    islands: Islands


class Observed(NamedTuple):
    """Of the hosted islands' best members. The axes are trace row, output and island."""

    cost: np.ndarray  # the lowest of all hosted islands, so with no axis for them
    wrong: np.ndarray
    spread: np.ndarray


class IslandWorker:
    def __init__(self, settings: DDESettings, goals: list[Objective], group: RankGroup) -> None:
        self.settings, self.goals, self.group = settings, goals, group
        self.whole_ring = deals_outputs(len(goals), group.size)
        self.own_goals, self.hosted = self.share_of(group.rank)
        self.count = self.hosted.stop - self.hosted.start
        self.width = padded(max(goal.size for goal in goals), 16)
        self.scratch = scratch_for(goals)
        self.buffers = buffers_for(self.count, settings.population, self.width)
        self.starts = np.cumsum([0, *(goal.size for goal in goals)]).tolist()  # of each objective's weights
        self._observed: list[Observed] = []
        self._best: list[np.ndarray] = []  # for each of those, the weights that have its costs

    def share_of(self, rank: int) -> tuple[slice, slice]:
        """The objectives and the islands that a rank hosts."""
        goals, islands = len(self.goals), self.settings.islands
        if self.whole_ring:
            return portion(goals, rank, self.group.size), slice(0, islands)
        return slice(0, goals), portion(islands, rank, self.group.size)

    def begin(self, runs: np.ndarray, members: np.ndarray | None) -> None:
        """Fills the islands at random, or from the hosted `members`, whose axes are run, island, member and weight."""
        shape = len(runs), self.count, self.settings.population
        self.outputs: list[_Output] = []
        self.stopped = np.full((len(self.goals), len(runs)), NEVER, np.int32)
        for number, goal in list(enumerate(self.goals))[self.own_goals]:
            constants = constants_for(self.settings, goal, number * self.settings.islands + self.hosted.start)
            arrays = aligned((*shape, self.width), np.int16), np.empty(shape), np.empty(shape, np.int32)
            islands = Islands(*arrays, np.empty(shape[:2], np.int64), np.array(runs), self.stopped[number])
            weights = islands.members[..., : goal.size]
            if members is None:
                populate(constants, islands, goal.size, self.buffers.words)
                self._place_start(weights, self.starts[number])
            else:
                first = self.starts[number] - self.starts[self.own_goals.start]
                weights[:] = members[..., first : first + goal.size]
            wrong, cost = scores(goal, self.scratch, weights.reshape(-1, goal.size))
            islands.wrong[:], islands.cost[:] = wrong.reshape(shape), cost.reshape(shape)
            islands.best[:] = islands.cost.argmin(axis=2)
            of_best = np.take_along_axis(islands.wrong, islands.best[..., None], axis=2)
            islands.stopped[(of_best < constants.solved_below).any(axis=(1, 2))] = 0
            self.outputs.append(_Output(goal, constants, islands))
        self.group.take_least(self.stopped)

    def _place_start(self, weights: np.ndarray, first: int) -> None:
        """Start points are dealt to the islands in turn, as their first members."""
        if isinstance(start := self.settings.start, Start):
            for number, point in enumerate(start.points[: self.settings.islands * self.settings.population]):
                member, island = divmod(number, self.settings.islands)
                if self.hosted.start <= island < self.hosted.stop:
                    weights[:, island - self.hosted.start, member] = np.rint(point[first : first + weights.shape[-1]])

    def evolve(self, plan: EpochPlan) -> np.ndarray:
        """Does an epoch, and keeps what the trace needs. Gives the generations at which each run's outputs stopped."""
        plan = plan._replace(coins=plan.coins.take(np.arange(self.hosted.start - 1, self.hosted.stop), axis=1))
        may_stop = self.settings.stop_error > 0
        epoch = self._epoch_to_exact_stops if may_stop and not self.whole_ring else self._epoch
        surveys = [epoch(output, plan) for output in self.outputs]
        if may_stop and self.whole_ring:
            self.group.take_least(self.stopped)
        stopped = self.stopped[:, plan.slots].T
        due = rows_due(plan, stopped.max(axis=1))
        if len(due[0]):
            columns = ([getattr(own, name)[due] for own in surveys] for name in Observed._fields)
            self._observed.append(Observed._make(np.stack(column, axis=1) for column in columns))
            best = [own.weights[due][:, : output.goal.size] for own, output in zip(surveys, self.outputs, strict=True)]
            self._best.append(np.concatenate(best, axis=1))
        return stopped

    def _epoch(self, output: _Output, plan: EpochPlan) -> Surveys:
        """Breeds and trades migrants by turns. A message, even an empty one, goes out each turn until all are sent."""
        (goal, constants, islands), runs = output, len(plan.slots)
        if not self.whole_ring:  # an output that stopped in an earlier epoch sends nothing
            plan = plan._replace(coins=plan.coins * (islands.stopped[plan.slots] > plan.done)[:, None, None])
        epoch = epoch_for(plan, self.width, self.whole_ring)
        surveys = surveys_for(runs, len(plan.points), self.count, self.width)
        breed = partial(evolve, constants, islands, goal, self.scratch, self.buffers, epoch, surveys)
        # Runs get unevenly far before they wait, so ranks would idle unless the runs are many or the work is slight.
        lookups = runs * self.count * self.settings.population * goal.lookups_a_member
        reach = max(1, runs // _RUNS_A_GENERATION_AHEAD, _LOOKUPS_A_MESSAGE // max(1, lookups))
        unsent, received = len(epoch.outbox.weights), 0
        while unsent or received < len(epoch.rows):
            posted = breed(reach)
            outgoing = epoch.outbox.weights[:posted] if unsent else None
            arrived = self.group.exchange(outgoing, epoch.inbox.weights[received : len(epoch.rows)])
            note_arrivals(epoch, received, received + arrived)
            unsent, received = unsent - posted, received + arrived
        breed(epoch.length)
        return surveys

    def _epoch_to_exact_stops(self, output: _Output, plan: EpochPlan) -> Surveys:
        """A run stops when any island solves it, but ranks compare notes only at the end of an epoch.

        A run that overshot its stop is taken back and done again.
        """
        islands, slots = output.islands, plan.slots
        state = islands.members, islands.cost, islands.wrong, islands.best
        before = [array[slots] for array in state]
        surveys = self._epoch(output, plan)
        self.group.take_least(islands.stopped)
        stopped = islands.stopped[slots]
        if len(overshot := np.flatnonzero((plan.done < stopped) & (stopped < plan.points[-1]))):
            for array, earlier in zip(state, before, strict=True):
                array[slots[overshot]] = earlier[overshot]
            again = self._epoch(output, plan._replace(slots=slots[overshot], coins=plan.coins[overshot]))
            for array, exact in zip(surveys[:-1], again, strict=False):
                array[overshot] = exact
        return surveys

    def observed(self) -> Observed:
        """The rows that have fallen due since the last call."""
        taken, self._observed = self._observed, []
        return Observed._make(map(np.concatenate, zip(*taken, strict=True)))

    def best_members(self, rows: np.ndarray) -> np.ndarray:
        """Of these rows of the last `observed`. The others are forgotten."""
        best, self._best = np.concatenate(self._best), []
        return best[rows]

    def members(self, slots: np.ndarray) -> np.ndarray:
        return np.concatenate([islands.members[slots, ..., : goal.size] for goal, _, islands in self.outputs], axis=3)
