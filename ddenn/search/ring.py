"""Distributed differential evolution: ranks host islands, and the leader drives migration around their ring.

A search has one or more objectives over consecutive stretches of the weights. Each has its own members on every
island, and stops by itself.
"""

import time
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.kernels import philox
from ddenn.kernels.vectors import aligned, padded
from ddenn.nets.threshold_scorer import Objective, scores, scratch_for
from ddenn.search import de
from ddenn.search.breeding import Islands, Rules, nursery_for, populate, rules_for
from ddenn.search.loop import Crew, Team, next_trace_point, portion
from ddenn.settings import DDESettings

_ROUND_SECONDS = 0.2  # a signal is heeded between rounds
_LOOKUPS_A_GENERATION = 2**24  # on one rank: about 2 ms, far more than a message costs
_WEIGHTS_IN_FLIGHT = 2**23  # of a team, whose leader holds them all at a checkpoint
_COINS_A_ROUND = 2**22


class _Strand(NamedTuple):
    """The hosted islands of one objective."""

    goal: Objective
    rules: Rules
    islands: Islands


class Survey(NamedTuple):
    """The hosted islands' best members. Axes: run, objective, island."""

    cost: np.ndarray
    wrong: np.ndarray
    spread: np.ndarray
    weights: np.ndarray  # (run, weight): for each objective, the best of all hosted islands


class IslandHost:
    def __init__(self, settings: DDESettings, goals: list[Objective], team: Team) -> None:
        self.settings, self.goals, self.team = settings, goals, team
        self.hosted = portion(settings.islands, team.rank, team.size)
        self.count = self.hosted.stop - self.hosted.start
        self.width = padded(max(goal.size for goal in goals), 16)
        self.scratch = scratch_for(goals)
        self.nursery = nursery_for(self.count, settings.population, self.width)

    def begin(self, runs: np.ndarray, members: np.ndarray | None) -> None:
        """Fills the islands at random, or from `members`, whose axes are run, island, member and weight."""
        shape = len(runs), self.count, self.settings.population
        self.strands: list[_Strand] = []
        self.outbox, self.inbox = (de.mail_for(len(runs) + 1, self.width) for _ in range(2))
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

    def evolve(self, slots: np.ndarray, done: int, coins: np.ndarray) -> np.ndarray | None:
        """One generation for each row of the packed `coins`. The leader gives the generations at which runs stopped."""
        sends = np.unpackbits(coins, axis=1, count=len(slots) * self.settings.islands)
        sends = sends.reshape(len(coins), len(slots), self.settings.islands)
        for strand in self.strands:
            if self.team.size == 1:
                self._breed(strand, slots, done, self._arrivals(sends))
            else:
                self._evolve_with_others(strand, slots, done, sends)
        return None if self.team.rank else self.stopped[:, slots].T

    def _arrivals(self, sends: np.ndarray) -> np.ndarray:
        return sends.take(np.arange(self.hosted.start, self.hosted.stop) - 1, axis=2)

    def _breed(self, strand: _Strand, slots: np.ndarray, done: int, arrivals: np.ndarray) -> None:
        room = self.scratch, self.nursery
        de.evolve(
            strand.rules, strand.islands, strand.goal, *room, slots, done, arrivals, self.inbox, self.team.size == 1
        )

    def _evolve_with_others(self, strand: _Strand, slots: np.ndarray, done: int, sends: np.ndarray) -> None:
        """A run stops when any island solves it, but ranks compare notes only after the round.

        So a generation waits for one neighbour at most. A run that overshot its stop is taken back and done again.
        """
        islands, can_stop = strand.islands, strand.rules.solved_below > 0
        state = islands.members, islands.cost, islands.wrong, islands.best
        before = [array[slots] for array in state] if can_stop and len(sends) > 1 else []
        self._pass_around(strand, slots, done, sends)
        if can_stop:
            self.team.take_least(islands.stopped)
        stops = islands.stopped[slots]
        if len(overshot := np.flatnonzero((stops > done) & (stops < done + len(sends)))):
            for array, earlier in zip(state, before, strict=True):
                array[slots[overshot]] = earlier[overshot]
            self._pass_around(strand, slots[overshot], done, sends[: stops[overshot].max() - done, overshot])

    def _pass_around(self, strand: _Strand, slots: np.ndarray, done: int, sends: np.ndarray) -> None:
        arrivals = self._arrivals(sends)
        coming = np.count_nonzero(arrivals[..., 0], axis=1)
        for step, leaves in enumerate(sends[..., self.hosted.stop - 1].view(bool)):
            if len(leaving := slots[leaves]):
                de.post_migrants(strand.islands, leaving, self.outbox)
            self.team.exchange(self.outbox.weights[: len(leaving)], self.inbox.weights[: coming[step]])
            self._breed(strand, slots, done + step, arrivals[step : step + 1])

    def survey(self, slots: np.ndarray) -> Survey:
        shape = len(slots), len(self.strands), self.count
        cost, wrong, spread, weights = np.empty(shape), np.empty(shape, np.int32), np.empty(shape), []
        distances, every = np.empty((len(slots), self.count)), np.arange(self.count)
        centre = aligned(self.width, np.float32)
        for number, (goal, _, islands) in enumerate(self.strands):
            best = slots[:, None], every, islands.best[slots]
            cost[:, number], wrong[:, number] = islands.cost[best], islands.wrong[best]
            de.measure_spread(islands, slots, centre, distances)
            spread[:, number] = distances
            island = cost[:, number].argmin(axis=1)
            weights.append(islands.members[slots, island, islands.best[slots, island], : goal.size])
        return Survey(cost, wrong, spread, np.concatenate(weights, axis=1))

    def members(self, slots: np.ndarray) -> np.ndarray:
        return np.concatenate([islands.members[slots, ..., : goal.size] for goal, _, islands in self.strands], axis=3)


def _of_best(values: np.ndarray, best: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, best[..., None], axis=2)[..., 0]


class IslandSearch:
    lockstep = True

    def __init__(self, host: IslandHost, crew: Crew) -> None:
        self.settings, self.crew = host.settings, crew
        self.sizes = [goal.size for goal in host.goals]
        self.rows = np.array([max(1, len(goal.lookups)) for goal in host.goals])
        members = self.settings.islands * self.settings.population
        lookups = members * sum(goal.lookups.size + len(goal.recipe) for goal in host.goals) // crew.team.size
        self.capacity = max(1, min(_LOOKUPS_A_GENERATION // lookups, _WEIGHTS_IN_FLIGHT // (members * sum(self.sizes))))
        self.slots = np.empty(0, np.int64)
        self.generation = 0
        self.stride = 1  # generations that fit in a round

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        islands, size = self.settings.islands, self.crew.team.size
        shares = [saved["members"][:, portion(islands, rank, size)] if saved else None for rank in range(size)]
        self.crew.ask_each("begin", [(runs, share) for share in shares])
        self.runs, self.slots = runs, np.arange(len(runs))
        self.generation = int(saved["iteration"][0]) if saved else 0
        self.stopped = saved["stopped"].copy() if saved else np.full((len(runs), len(self.sizes)), de.NEVER, np.int32)
        self.migrations = saved["migrations"].copy() if saved else np.zeros((len(runs), islands), np.uint32)
        self.trace_point = next_trace_point(self.generation, self.settings.iterations) if saved else 0
        self.stride = 1

    def iterations(self) -> np.ndarray:
        return np.full(len(self.slots), self.generation)

    def advance(self) -> Columns:
        self._evolve(min(self.trace_point - self.generation, self.stride))
        reached = np.minimum(self.stopped[self.slots].max(axis=1), self.generation)
        finished = (self.stopped[self.slots].max(axis=1) < de.NEVER) | (self.generation == self.settings.iterations)
        due = finished | (self.generation == self.trace_point)
        if self.generation == self.trace_point:
            self.trace_point = next_trace_point(self.generation, self.settings.iterations)
        slots, self.slots = self.slots[due], self.slots[~finished]
        return (
            {"iteration": reached[due].astype(np.int64), "finished": finished[due], **self._observe(slots)}
            if len(slots)
            else {}
        )

    def _evolve(self, generations: int) -> None:
        started, settings, done = time.perf_counter(), self.settings, self.generation
        sends = np.zeros((generations, len(self.slots), settings.islands), np.uint8)
        if settings.islands > 1:
            words = philox.word_buffer(settings.islands)
            de.toss(philox.key(settings.seed), self.runs[self.slots], done, float(settings.phi), words, sends)
            sends[: done == 0] = 0  # the first members are no generation's work
        coins = np.packbits(sends.reshape(generations, len(self.slots) * settings.islands), axis=1)
        stopped = self.crew.ask("evolve", self.slots, done, coins)[0]
        # After a resume, hosts know that an objective has stopped, but not when.
        earlier = self.stopped[self.slots]
        self.stopped[self.slots] = stopped = np.where(earlier < de.NEVER, earlier, stopped)
        for k in np.flatnonzero(stopped.max(axis=1) < done + generations):
            sends[max(0, stopped[k].max() - done) :, k] = 0
        self.migrations[self.slots] += sends.sum(axis=0, dtype=np.uint32)
        self.generation += generations
        if generations:
            fitting = int(_ROUND_SECONDS * generations / (time.perf_counter() - started))
            self.stride = max(1, min(fitting, 4 * self.stride, _COINS_A_ROUND // sends[0].size))

    def _observe(self, slots: np.ndarray) -> Columns:
        surveys: list[Survey] = self.crew.ask("survey", slots)
        wrong = np.concatenate([survey.wrong for survey in surveys], axis=2)
        spread = np.concatenate([survey.spread for survey in surveys], axis=2)
        winner = np.argmin([survey.cost.min(axis=2) for survey in surveys], axis=0).repeat(self.sizes, axis=1)
        weights = np.take_along_axis(np.stack([survey.weights for survey in surveys]), winner[None], axis=0)[0]
        generations = np.minimum(self.stopped[slots], self.generation).astype(np.int64)
        migrations, self.migrations[slots] = self.migrations[slots], 0
        return {
            "run": self.runs[slots],
            "evaluations": (generations + 1).sum(axis=1) * self.settings.islands * self.settings.population,
            "weights": weights,
            "diversity": spread.mean(axis=(1, 2)),
            "island_errors": (wrong / self.rows[:, None]).mean(axis=1).astype(np.float32),
            "migrations": migrations,
        }

    def save(self) -> Columns:
        return {
            "run": self.runs[self.slots],
            "iteration": self.iterations(),
            "members": np.concatenate(self.crew.ask("members", self.slots), axis=1),
            "stopped": self.stopped[self.slots],
            "migrations": self.migrations[self.slots],
        }


def best_weights(settings: DDESettings, goals: list[Objective], runs: np.ndarray) -> np.ndarray:
    """The weights that `runs` end with, found in this process and without the cost of a trace."""
    host = IslandHost(settings, goals, Team())
    search = IslandSearch(host, Crew(host.team, host))
    search.begin(runs, {})
    search.trace_point, search.stride = settings.iterations, 64
    while len(search.slots):
        search.advance()
    return host.survey(np.arange(len(runs))).weights
