"""A rank's side of distributed differential evolution: the islands that it hosts, of every run in flight.

A search has one or more objectives over consecutive stretches of the weights. Each has its own members on every
island, and stops by itself.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ddenn.kernels.vectors import aligned, padded
from ddenn.nets.threshold_scorer import Objective, scores, scratch_for
from ddenn.search import de
from ddenn.search.breeding import Islands, Rules, nursery_for, populate, rules_for
from ddenn.search.laps import lap_for, note_arrivals
from ddenn.search.loop import Team, portion
from ddenn.settings import DDESettings

_RUNS_A_GENERATION_AHEAD = 16
_LOOKUPS_A_MESSAGE = 2**21  # take about as long as a few messages


class _Strand(NamedTuple):
    """The hosted islands of one objective."""

    goal: Objective
    rules: Rules
    islands: Islands


class Survey(NamedTuple):
    """The hosted islands' best members. Axes: trace row, objective, island."""

    cost: np.ndarray  # the lowest of all hosted islands, so with no axis for them
    wrong: np.ndarray
    spread: np.ndarray


class IslandHost:
    def __init__(self, settings: DDESettings, goals: list[Objective], team: Team) -> None:
        self.settings, self.goals, self.team = settings, goals, team
        self.hosted = portion(settings.islands, team.rank, team.size)
        self.count = self.hosted.stop - self.hosted.start
        self.width = padded(max(goal.size for goal in goals), 16)
        self.scratch = scratch_for(goals)
        self.nursery = nursery_for(self.count, settings.population, self.width)
        self._centre = aligned(self.width, np.float32)
        self._surveys: list[Survey] = []
        self._best: list[np.ndarray] = []  # for each survey, the weights that have its costs

    def begin(self, runs: np.ndarray, members: np.ndarray | None) -> None:
        """Fills the islands at random, or from `members`, whose axes are run, island, member and weight."""
        shape = len(runs), self.count, self.settings.population
        self.strands: list[_Strand] = []
        self.stopped = np.full((len(self.goals), len(runs)), de.NEVER, np.int32)
        first = 0
        for number, goal in enumerate(self.goals):
            rules = rules_for(self.settings, goal, number * self.settings.islands + self.hosted.start)
            arrays = aligned((*shape, self.width), np.int16), np.empty(shape), np.empty(shape, np.int32)
            islands = Islands(*arrays, np.empty(shape[:2], np.int64), np.array(runs), self.stopped[number])
            weights = islands.members[..., : goal.size]
            if members is None:
                populate(rules, islands, goal.size, self.nursery.words)
            else:
                weights[:] = members[..., first : first + goal.size]
            wrong, cost = scores(goal, self.scratch, weights.reshape(-1, goal.size))
            islands.wrong[:], islands.cost[:] = wrong.reshape(shape), cost.reshape(shape)
            islands.best[:] = islands.cost.argmin(axis=2)
            islands.stopped[(_of_best(islands.wrong, islands.best) < rules.solved_below).any(axis=1)] = 0
            self.strands.append(_Strand(goal, rules, islands))
            first += goal.size
        self.team.take_least(self.stopped)

    def evolve(self, slots: np.ndarray, done: int, count: int, coins: np.ndarray, traced: bool = False) -> np.ndarray:
        """`count` generations, with the `coins` of `de.toss`. Gives the generations at which runs stopped.

        Then the runs that have stopped are surveyed, or all if this is a `traced` generation.
        """
        coins = coins.take(np.arange(self.hosted.start - 1, self.hosted.stop), axis=1)
        for strand in self.strands:
            going = strand.islands.stopped[slots] > done
            if self.team.size > 1 and strand.rules.solved_below > 0:
                self._lap_to_exact_stops(strand, slots[going], done, count, coins[going])
            else:
                self._lap(strand, slots[going], done, count, coins[going])
        stopped = self.stopped[:, slots].T
        if len(due := slots if traced else slots[stopped.max(axis=1) < de.NEVER]):
            self._survey(due)
        return stopped

    def _lap(self, strand: _Strand, slots: np.ndarray, done: int, count: int, coins: np.ndarray) -> None:
        """Breeds and trades letters by turns. A message, even an empty one, goes out each turn until all are sent."""
        (goal, rules, islands), lap = strand, lap_for(slots, done, count, coins, self.width, self.team.size == 1)
        breed = partial(de.evolve, rules, islands, goal, self.scratch, self.nursery, lap)
        # Runs get unevenly far before they wait, so ranks would idle unless the runs are many or the work is slight.
        lookups = len(slots) * self.count * self.settings.population * goal.lookups_a_member
        reach = max(1, len(slots) // _RUNS_A_GENERATION_AHEAD, _LOOKUPS_A_MESSAGE // max(1, lookups))
        unsent, received = len(lap.outbox.weights), 0
        while unsent or received < len(lap.rows):
            posted = breed(reach)
            outgoing = lap.outbox.weights[:posted] if unsent else None
            arrived = self.team.exchange(outgoing, lap.inbox.weights[received : len(lap.rows)])
            note_arrivals(lap, received, received + arrived)
            unsent, received = unsent - posted, received + arrived
        breed(count)

    def _lap_to_exact_stops(self, strand: _Strand, slots: np.ndarray, done: int, count: int, coins: np.ndarray) -> None:
        """A run stops when any island solves it, but ranks compare notes only at the end of a lap.

        A run that overshot its stop is taken back and done again.
        """
        islands = strand.islands
        state = islands.members, islands.cost, islands.wrong, islands.best
        before = [array[slots] for array in state] if count > 1 else []
        self._lap(strand, slots, done, count, coins)
        self.team.take_least(islands.stopped)
        if len(overshot := np.flatnonzero(islands.stopped[slots] < done + count)):
            for array, earlier in zip(state, before, strict=True):
                array[slots[overshot]] = earlier[overshot]
            self._lap(strand, slots[overshot], done, count, coins[overshot])

    def _survey(self, slots: np.ndarray) -> None:
        shape = len(slots), len(self.strands), self.count
        cost, wrong, spread, weights = np.empty(shape), np.empty(shape, np.int32), np.empty(shape), []
        distances, every = np.empty((len(slots), self.count)), np.arange(self.count)
        for number, (goal, _, islands) in enumerate(self.strands):
            best = slots[:, None], every, islands.best[slots]
            cost[:, number], wrong[:, number] = islands.cost[best], islands.wrong[best]
            de.measure_spread(islands, slots, self._centre, distances)
            spread[:, number] = distances
            island = cost[:, number].argmin(axis=1)
            weights.append(islands.members[slots, island, islands.best[slots, island], : goal.size])
        self._surveys.append(Survey(cost.min(axis=2), wrong, spread))
        self._best.append(np.concatenate(weights, axis=1))

    def surveys(self) -> Survey:
        """All that were taken since the last call."""
        taken, self._surveys = self._surveys, []
        return Survey._make(map(np.concatenate, zip(*taken, strict=True)))

    def best_members(self, rows: np.ndarray) -> np.ndarray:
        """Of these rows of the last `surveys`. The others are forgotten."""
        best, self._best = np.concatenate(self._best), []
        return best[rows]

    def members(self, slots: np.ndarray) -> np.ndarray:
        return np.concatenate([islands.members[slots, ..., : goal.size] for goal, _, islands in self.strands], axis=3)


def _of_best(values: np.ndarray, best: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, best[..., None], axis=2)[..., 0]
