"""Anneals the circuits whose rules are ORs of products, and trims them until they keep their promises.

The kernels know a circuit's size only roughly, as its *price*. They add to the loss a penalty for each LUT of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from ddenn import streams
from ddenn.circuits.kernels.context import rebuild, tally
from ddenn.circuits.kernels.products import anneal, drop_cheapest
from ddenn.circuits.kernels.state import (
    BINS,
    FACTORS,
    LEAST_SCALE,
    NONE,
    STIFFNESS,
    Context,
    Genome,
    Objective,
    Table,
    context_for,
    empty_genome,
)
from ddenn.circuits.logic import logic_of
from ddenn.circuits.network import Circuit
from ddenn.circuits.search.islands import Island, IslandTrainer, Task, read_only
from ddenn.circuits.search.plan import POLISHES, IslandPlan, fitting_iterations, refits
from ddenn.circuits.search.teams import TeamWork, joined, keep_team
from ddenn.circuits.search.units import Catalogue, offering
from ddenn.exporters.yosys import has_yosys
from ddenn.kernels import philox

NO_MIGRANTS = np.zeros((0, 2 + FACTORS), np.int32)
# Temperatures, as multiples of the penalty for one LUT.
_HOT, _WARM, _COLD = 0.8, 0.3, 0.08
_FIRST_PENALTY = 0.05  # the whole budget at first costs this share of the rows
_MOST_PENALTY_STEP = 0.7  # of its logarithm, in one iteration
# The gates are counted in every iteration up to this size, and less often above it, since that is slow.
_QUICKLY_COUNTED, _MOST_ITERATIONS_UNCOUNTED = 50, 10
_SPARE_GATES = 3  # added to the price and to the gates, so that the ratio of two small numbers stays near 1
_PRICE_A_GATE = 0.5, 1.5  # the least and the most that is believed
_LEAST_LIMIT_STEP, _STEADY_SIZE = 0.3, 500  # a small circuit's ratio is noisy, so its limit moves only part of the way
_NARROWING_SHARE = 0.5  # of the fitting iterations, over which the columns fall to --max-inputs
# Trimming begins just above the limit, and each step takes off a share of the price and a little more.
_FIRST_TRIM, _TRIM_SHARE, _TRIM_PRICE = 1.02, 0.98, 0.3
_ALARM_TRIES, _ALARM_STEP = 10, 0.3
# By the inputs of a LUT, the price of a factor, a product, a vote, and a list's rule for each bit of the class number.
# Each further input of an AND or an OR takes a third or a fifth of a LUT, and a little is wasted.
_PRICES = {4: (0.35, 0.15, 1.9, 0.3), 6: (0.22, 0.1, 1.05, 0.18)}
_LIST_RULE_REBATE = {4: 0.25, 6: 0.15}  # the last gate of a list's rule often merges with the choice of the class


def migrants_of(genome: Genome) -> np.ndarray:
    """A row for each product: its label, its vote and its factors."""
    rules = genome.rule_of[genome.rule_of != NONE]
    return np.column_stack([genome.label[rules], genome.vote[rules], genome.factors[: len(rules)]])


class Annealer(IslandTrainer[Genome]):
    def __init__(self, task: Task, catalogue: Catalogue) -> None:
        super().__init__(task)
        self.catalogue, self.table = catalogue, Table(*map(read_only, catalogue.table))
        self._class_rows = np.bincount(self.y[: self.fitted], minlength=self.classes)

    def first(self, number: int) -> Island[Genome]:
        plan = self.plans[number]
        genome = empty_genome(2 * plan.room // 3 + 8, self.classes)
        genome.start[np.argmax(self._class_rows * self.goal.weights)] = not plan.voting
        return Island(genome, max(plan.least_penalty, _FIRST_PENALTY * self.fitted / plan.size), plan.gates)

    def circuit(self, plan: IslandPlan, genome: Genome) -> Circuit:
        return self.catalogue.circuit(genome, plan.voting)

    def predictions(self, plan: IslandPlan, genome: Genome) -> np.ndarray:
        scores = np.zeros((self.rows, self.classes), np.int32)
        tally(self.table, genome, plan.voting, scores, np.empty((2, self.table.of_class.shape[1]), np.int64))
        return scores.argmax(axis=1)

    def train(
        self, run: int, iteration: int, number: int, island: Island[Genome], migrants: np.ndarray
    ) -> Island[Genome]:
        plan, objective = self.plans[number], self._objective_at(iteration, number, island)
        migrants = migrants[plan.voting | (migrants[:, 1] > 0)]  # a list has no votes against
        table, genome, context, migrants = self._prepared(run, iteration, number, island.genome, objective, migrants)
        evaluations = island.evaluations + anneal(table, genome, objective, context, migrants, plan.evaluations)
        return self._steered(plan, replace(island, genome=genome, evaluations=evaluations), context.price[0], iteration)

    def train_team(
        self, run: int, iteration: int, number: int, island: Island[Genome], migrants: np.ndarray, team: int
    ) -> TeamWork:
        """One team's part of an iteration. `join` ends it."""
        plan, genome = self.plans[number], _respaced(island.genome)
        objective = self._objective_at(iteration, number, island)
        objective = objective._replace(limit=objective.limit / plan.teams, teams=plan.teams, team=team)
        context = self.context(genome, objective, run, iteration, number + team * len(self.plans))
        keep_team(genome, context, team, plan.teams)
        migrants = migrants[migrants[:, 0] % plan.teams == team]
        done = anneal(self.table, genome, objective, context, migrants, plan.evaluations // plan.teams)
        return TeamWork(genome, context.price[0], done)

    def join(self, iteration: int, number: int, island: Island[Genome], work: Sequence[TeamWork]) -> Island[Genome]:
        genomes, prices, evaluations = zip(*work, strict=True)
        island = replace(island, genome=joined(genomes), evaluations=island.evaluations + sum(evaluations))
        return self.judged(iteration, number, self._steered(self.plans[number], island, sum(prices), iteration))

    def _objective_at(self, iteration: int, number: int, island: Island[Genome]) -> Objective:
        fitting, done, of, rows = self.stage(iteration)
        start = _HOT if fitting else _WARM
        return self.objective(self.plans[number], island, rows, start * (_COLD / start) ** (done / of))

    def _steered(self, plan: IslandPlan, island: Island[Genome], price: float, iteration: int) -> Island[Genome]:
        """Raises the penalty for size while the price is over its limit, and lowers it while it is under.

        From time to time it also builds the gates, and corrects the limit by how far the price is from their number.
        """
        limit = island.limit
        step = np.clip(STIFFNESS / 2 * (price - limit) / (limit + LEAST_SCALE), -_MOST_PENALTY_STEP, _MOST_PENALTY_STEP)
        penalty = min(max(plan.least_penalty, island.penalty * math.exp(step)), self.rows)
        if (iteration + 2) % min(_MOST_ITERATIONS_UNCOUNTED, math.ceil(plan.size / _QUICKLY_COUNTED)) == 0:
            gates = logic_of(self.circuit(plan, island.genome)).count()
            wanted = plan.gates * np.clip((price + _SPARE_GATES) / (gates + _SPARE_GATES), *_PRICE_A_GATE)
            limit += (wanted - limit) * min(1, _LEAST_LIMIT_STEP + plan.size / _STEADY_SIZE)
        return replace(island, penalty=float(penalty), limit=float(limit))

    def objective(self, plan: IslandPlan, island: Island[Genome], rows: int, heat: float) -> Objective:
        weights, lut_inputs = self.goal.weights.copy(), self.settings.lut_inputs
        if self.goal.false_alarms is not None:
            weights[1 - self.goal.positive] *= math.exp(island.log_alarm_weight)
        weights *= self.fitted / (weights * self._class_rows).sum()
        factor, product, vote, label_bit = _PRICES[lut_inputs]
        rule = vote if plan.voting else label_bit * (self.classes - 1).bit_length() - _LIST_RULE_REBATE[lut_inputs]
        loss = plan.voting, rows, weights, plan.sharpness, plan.margin
        penalties = island.limit, float(island.penalty), plan.least_penalty, math.inf
        return Objective(*loss, *penalties, heat * island.penalty, factor, product, rule)

    def context(self, genome: Genome, objective: Objective, run: int, iteration: int, number: int) -> Context:
        low, high = philox.words(2, self.settings.seed, run, iteration, streams.CIRCUIT + number).tolist()
        context = context_for(self.table, genome, high << 32 | low)
        rebuild(self.table, genome, objective, context)
        return context

    def _prepared(
        self, run: int, iteration: int, number: int, genome: Genome, objective: Objective, migrants: np.ndarray
    ) -> tuple[Table, Genome, Context, np.ndarray]:
        """The units on offer, a copy of the genome, its context, and the migrants that it may take.

        With --max-inputs, an island may read fewer columns in each iteration, until it is down to that number. It
        keeps those whose products save the most loss. If it reads fewer than it may, random others are offered too.
        """
        genome, columns = _respaced(genome), len(self.catalogue.ports)
        context = self.context(genome, objective, run, iteration, number)
        if (most := self.settings.max_inputs or columns) >= columns:
            return self.table, genome, context, migrants
        left = max(0, 1 - iteration / (_NARROWING_SHARE * fitting_iterations(self.settings)))
        gains, read = np.zeros(len(genome.rule_of)), self._columns_of(genome.factors)
        if context.products[0]:  # only for the gains, so on a copy
            drop_cheapest(self.table, _respaced(genome), objective, context, gains)
        worth = np.where(read.any(axis=0), gains.clip(0) @ read, -1)
        worth[np.diff(self.table.column_starts[:, 0]) == 0] = -2  # a constant column offers no unit
        luck = philox.words(2 + columns, self.settings.seed, run, iteration, streams.CIRCUIT + number)[2:]
        barred = np.ones(columns, bool)
        barred[np.lexsort([luck, -worth])[: round(most * (columns / most) ** left)]] = False
        genome = _respaced(genome, dropped=read @ barred)
        table = Table(*map(read_only, offering(self.table, ~barred)))
        allowed = migrants[~(self._columns_of(migrants[:, 2:]) @ barred)]
        return table, genome, self.context(genome, objective, run, iteration, number), allowed

    def _columns_of(self, factors: np.ndarray) -> np.ndarray:
        """For each product and column, whether the one reads the other."""
        read, (products, places) = (
            np.zeros((len(factors), len(self.catalogue.ports)), bool),
            np.nonzero(factors != NONE),
        )
        read[products[:, None], self.table.feature_columns[factors[products, places] // (2 * BINS)]] = True
        return read

    def polished(
        self, run: int, iteration: int, number: int, island: Island[Genome], most_price: float, evaluations: int
    ) -> Island[Genome]:
        """Drops products until the price is at most `most_price`, and then anneals below it, nearly without heat."""
        rows = self.rows if refits(self.settings) else self.fitted
        objective = self.objective(self.plans[number], island, rows, _COLD / 4)
        objective = objective._replace(most_price=most_price, limit=max(most_price, 0.0), penalty=objective.penalty / 3)
        table, genome, context, migrants = self._prepared(run, iteration, number, island.genome, objective, NO_MIGRANTS)
        while context.products[0] and context.price[0] > most_price:
            drop_cheapest(table, genome, objective, context, np.zeros(len(genome.rule_of)))
        done = anneal(table, genome, objective, context, migrants, evaluations)
        return replace(island, genome=genome, evaluations=island.evaluations + done, limit=float(context.price[0]))

    def trimmed(
        self, run: int, number: int, island: Island[Genome], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Genome], int]:
        """yosys decides only where the series stops. Counting is slow, so circuits with too many gates are skipped."""
        plan, counting = self.plans[number], has_yosys()
        most_gates = plan.gates * (1 + 0.5 / math.sqrt(plan.size))
        most_price, tries_left, spent = _FIRST_TRIM * island.limit, POLISHES, 0
        for step in count():
            iteration = self.settings.iterations + 1 + step * (1 + _ALARM_TRIES)
            island = self.polished(run, iteration, number, island, most_price, plan.polish * (step < POLISHES))
            candidate, most_price = island, _TRIM_SHARE * min(most_price, island.limit) - _TRIM_PRICE
            gates = logic_of(self.circuit(plan, island.genome)).count()
            if gates > (most_gates if counting else plan.size):
                continue
            if self.goal.false_alarms is not None:
                tries = min(_ALARM_TRIES, tries_left)
                candidate = self._within_alarm_rate(run, iteration, number, island, tries)
                tries_left, spent = tries_left - tries, spent + candidate.evaluations - island.evaluations
                gates = logic_of(self.circuit(plan, candidate.genome)).count()
            if (luts := size_of(self.circuit(plan, candidate.genome))) <= plan.size:
                break
            most_gates = gates * plan.size / luts + (plan.size < 100)
        return replace(candidate, evaluations=island.evaluations + spent), luts

    def _within_alarm_rate(
        self, run: int, iteration: int, number: int, island: Island[Genome], tries: int
    ) -> Island[Genome]:
        """The best of some circuits that weigh false alarms differently, or else one that raises no alarm at all."""
        plan, most_price, silent = self.plans[number], island.limit + 0.01, self.first(number)
        silent.genome.start[:] = np.arange(2) != self.goal.positive
        found = [silent, island := self.validated(plan, island, 1, _ALARM_STEP)]
        for attempt in range(1, tries + 1):
            island = self.polished(run, iteration + attempt, number, island, most_price, plan.polish)
            steps = 1 if any(tried.merit > 0 for tried in found) else attempt  # they grow until one is within the rate
            found.append(island := self.validated(plan, island, 1, _ALARM_STEP * steps))
        return replace(max(found, key=lambda tried: tried.merit), evaluations=island.evaluations)


def _respaced(genome: Genome, dropped: np.ndarray | bool = False) -> Genome:
    """A copy without the `dropped` products, whose rules lie evenly among the unused ones, in the same order."""
    copy = empty_genome(len(genome.rule_of), len(genome.start))
    kept = (genome.rule_of != NONE) & np.logical_not(dropped)
    rules, places = np.unique(genome.rule_of[kept], return_inverse=True)
    spaced = (np.arange(len(rules)) + 1) * len(genome.label) // (len(rules) + 1)
    copy.factors[: len(places)], copy.rule_of[: len(places)] = genome.factors[kept], spaced[places]
    copy.label[spaced], copy.vote[spaced], copy.start[:] = genome.label[rules], genome.vote[rules], genome.start
    return copy
