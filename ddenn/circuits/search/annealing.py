"""Anneals the circuits whose rules are ORs of products, and trims them until they keep their promises.

The kernels know a circuit's size only roughly, as its *price*. They add to the loss a penalty for each LUT of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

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

# The cooling schedule is geometric. These temperatures are multiples of the penalty for one LUT.
_HOT = 0.8  # at the start of fitting
_WARM = 0.3  # at the start of refitting
_COLD = 0.08  # at the end of either

_FIRST_PENALTY = 0.05  # the whole budget at first costs this share of the rows
_MOST_PENALTY_STEP = 0.7  # the largest change of the penalty's logarithm in one iteration

# The price is calibrated against the number of gates. Counting them is slow, so a large circuit does that less often.
_QUICKLY_COUNTED = 50  # the LUTs up to which it is done in every iteration
_MOST_ITERATIONS_UNCOUNTED = 10
_SPARE_GATES = 3  # added to the price and to the gates, so that the ratio of two small numbers stays near 1
_PRICE_A_GATE = 0.5, 1.5  # the least and the most that is believed
_LEAST_LIMIT_STEP = 0.3  # a small circuit's ratio is noisy, so its limit moves only this part of the way
_STEADY_SIZE = 500  # each LUT adds one over this to that part

_NARROWING_SHARE = 0.5  # the share of the fitting iterations over which the columns fall to --max-inputs

# Trimming begins just above the limit, and each step takes off a share of the price and a little more.
_FIRST_TRIM = 1.02
_TRIM_SHARE = 0.98
_TRIM_PRICE = 0.3

_ALARM_TRIES = 10  # the weights of a false alarm that are tried for each trimmed circuit
_ALARM_STEP = 0.3


class _Prices(NamedTuple):
    """What each part of a circuit is estimated to take, in LUTs."""

    factor: float  # a further input of an AND takes a third or a fifth of a LUT, and a little is wasted
    product: float
    vote: float
    label_bit: float  # a list's rule takes this for each bit of the class number
    rebate: float  # the last gate of a list's rule often merges with the choice of the class


_PRICES = {4: _Prices(0.35, 0.15, 1.9, 0.3, 0.25), 6: _Prices(0.22, 0.1, 1.05, 0.18, 0.15)}  # by the inputs of a LUT


class _Workspace(NamedTuple):
    """What the kernels take for one island's iteration."""

    table: Table
    genome: Genome  # a copy, which they change
    context: Context
    migrants: np.ndarray


def migrants_of(genome: Genome) -> np.ndarray:
    """Gives a row for each product: its label, its vote and its factors."""
    rules = genome.rule_of[genome.rule_of != NONE]
    return np.column_stack([genome.label[rules], genome.vote[rules], genome.factors[: len(rules)]])


class Annealer(IslandTrainer[Genome]):
    """Trains islands by simulated annealing, with a penalty for size that follows how far they are from the budget."""

    def __init__(self, task: Task, catalogue: Catalogue) -> None:
        super().__init__(task)
        self.catalogue = catalogue
        self.table = Table(*map(read_only, catalogue.table))
        self._class_rows = np.bincount(self.y[: self.fitted], minlength=self.classes)

    def first(self, number: int) -> Island[Genome]:
        plan = self.plans[number]
        genome = empty_genome(2 * plan.room // 3 + 8, self.classes)
        if not plan.voting:  # a list's default is the class that weighs most
            genome.start[np.argmax(self._class_rows * self.goal.weights)] = 1

        penalty = max(plan.least_penalty, _FIRST_PENALTY * self.fitted / plan.size)
        return Island(genome, penalty, limit=plan.gates)

    def circuit(self, plan: IslandPlan, genome: Genome) -> Circuit:
        return self.catalogue.circuit(genome, plan.voting)

    def predictions(self, plan: IslandPlan, genome: Genome) -> np.ndarray:
        scores = np.zeros((self.rows, self.classes), np.int32)
        spare_sets = np.empty((2, self.table.of_class.shape[1]), np.int64)
        tally(self.table, genome, plan.voting, scores, spare_sets)
        return scores.argmax(axis=1)

    def train(
        self, run: int, iteration: int, number: int, island: Island[Genome], migrants: np.ndarray
    ) -> Island[Genome]:
        plan = self.plans[number]
        objective = self._objective_at(iteration, number, island)
        if not plan.voting:  # a list has no votes against
            migrants = migrants[migrants[:, 1] > 0]

        table, genome, context, migrants = self._workspace(run, iteration, number, island.genome, objective, migrants)
        spent = anneal(table, genome, objective, context, migrants, plan.evaluations)

        island = replace(island, genome=genome, evaluations=island.evaluations + spent)
        return self._with_adapted_penalty(plan, island, context.price[0], iteration)

    def train_team(
        self, run: int, iteration: int, number: int, island: Island[Genome], migrants: np.ndarray, team: int
    ) -> TeamWork:
        """Does one team's part of an iteration, which `join` ends."""
        plan = self.plans[number]
        objective = self._objective_at(iteration, number, island)
        objective = objective._replace(limit=objective.limit / plan.teams, teams=plan.teams, team=team)

        genome = _respaced(island.genome)
        context = self.context(genome, objective, run, iteration, number + team * len(self.plans))
        keep_team(genome, context, team, plan.teams)

        own_migrants = migrants[migrants[:, 0] % plan.teams == team]
        spent = anneal(self.table, genome, objective, context, own_migrants, plan.evaluations // plan.teams)
        return TeamWork(genome, context.price[0], spent)

    def join(self, iteration: int, number: int, island: Island[Genome], work: Sequence[TeamWork]) -> Island[Genome]:
        """Ends an iteration with the work of all its teams."""
        genomes, prices, evaluations = zip(*work, strict=True)
        island = replace(island, genome=joined(genomes), evaluations=island.evaluations + sum(evaluations))
        island = self._with_adapted_penalty(self.plans[number], island, sum(prices), iteration)
        return self.judged(iteration, number, island)

    def objective(self, plan: IslandPlan, island: Island[Genome], rows: int, temperature: float) -> Objective:
        """Gives what an island minimises on the first `rows`. The temperature is a multiple of its penalty."""
        weights = self.goal.weights.copy()
        if self.goal.false_alarms is not None:
            weights[1 - self.goal.positive] *= math.exp(island.log_alarm_weight)
        weights *= self.fitted / (weights * self._class_rows).sum()

        prices = _PRICES[self.settings.lut_inputs]
        list_rule_price = prices.label_bit * (self.classes - 1).bit_length() - prices.rebate
        return Objective(
            voting=plan.voting,
            rows=rows,
            class_weights=weights,
            sharpness=plan.sharpness,
            margin=plan.margin,
            limit=island.limit,
            penalty=float(island.penalty),
            least_penalty=plan.least_penalty,
            most_price=math.inf,
            temperature=temperature * island.penalty,
            factor_price=prices.factor,
            product_price=prices.product,
            rule_price=prices.vote if plan.voting else list_rule_price,
        )

    def context(self, genome: Genome, objective: Objective, run: int, iteration: int, number: int) -> Context:
        """Builds the context of a genome, with the random numbers of this island and iteration."""
        low, high = self._random_words(2, run, iteration, number).tolist()
        context = context_for(self.table, genome, seed=high << 32 | low)
        rebuild(self.table, genome, objective, context)
        return context

    def trimmed(
        self, run: int, number: int, island: Island[Genome], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Genome], int]:
        """Lowers the price step by step until the circuit fits.

        yosys decides only where the series stops. It is slow, so circuits with too many gates are not given to it.
        """
        plan = self.plans[number]
        is_counted_by_yosys = has_yosys()
        most_gates = plan.gates * (1 + 0.5 / math.sqrt(plan.size))
        most_price = _FIRST_TRIM * island.limit
        alarm_tries_left = POLISHES
        spent_on_alarms = 0

        for step in count():
            iteration = self.settings.iterations + 1 + step * (1 + _ALARM_TRIES)
            island = self._polished(run, iteration, number, island, most_price, plan.polish if step < POLISHES else 0)
            most_price = _TRIM_SHARE * min(most_price, island.limit) - _TRIM_PRICE

            gates = self._gates(plan, island)
            if gates > (most_gates if is_counted_by_yosys else plan.size):
                continue

            candidate = island
            if self.goal.false_alarms is not None:
                tries = min(_ALARM_TRIES, alarm_tries_left)
                candidate = self._within_alarm_rate(run, iteration, number, island, tries)
                alarm_tries_left -= tries
                spent_on_alarms += candidate.evaluations - island.evaluations
                gates = self._gates(plan, candidate)

            luts = size_of(self.circuit(plan, candidate.genome))
            if luts <= plan.size:
                break
            most_gates = gates * plan.size / luts + (plan.size < 100)

        return replace(candidate, evaluations=island.evaluations + spent_on_alarms), luts

    def _random_words(self, words: int, run: int, iteration: int, number: int) -> np.ndarray:
        return philox.words(words, self.settings.seed, run, iteration, streams.CIRCUIT + number)

    def _gates(self, plan: IslandPlan, island: Island[Genome]) -> int:
        return logic_of(self.circuit(plan, island.genome)).count()

    def _objective_at(self, iteration: int, number: int, island: Island[Genome]) -> Objective:
        stage = self.stage(iteration)
        first = _HOT if stage.fitting else _WARM
        temperature = first * (_COLD / first) ** (stage.done / stage.of)
        return self.objective(self.plans[number], island, stage.rows, temperature)

    def _with_adapted_penalty(
        self, plan: IslandPlan, island: Island[Genome], price: float, iteration: int
    ) -> Island[Genome]:
        """Raises the penalty for size while the price is over its limit, and lowers it while it is under.

        From time to time it also builds the gates, and corrects the limit by how far the price is from their number.
        """
        limit = island.limit
        step = np.clip(STIFFNESS / 2 * (price - limit) / (limit + LEAST_SCALE), -_MOST_PENALTY_STEP, _MOST_PENALTY_STEP)
        penalty = min(max(plan.least_penalty, island.penalty * math.exp(step)), self.rows)

        period = min(_MOST_ITERATIONS_UNCOUNTED, math.ceil(plan.size / _QUICKLY_COUNTED))
        if (iteration + 2) % period == 0:
            price_a_gate = (price + _SPARE_GATES) / (self._gates(plan, island) + _SPARE_GATES)
            wanted = plan.gates * np.clip(price_a_gate, *_PRICE_A_GATE)
            limit += (wanted - limit) * min(1, _LEAST_LIMIT_STEP + plan.size / _STEADY_SIZE)

        return replace(island, penalty=float(penalty), limit=float(limit))

    def _workspace(
        self, run: int, iteration: int, number: int, genome: Genome, objective: Objective, migrants: np.ndarray
    ) -> _Workspace:
        """Prepares an iteration.

        With --max-inputs, an island may read fewer columns in each iteration, until it is down to that number. It
        keeps those whose products save the most loss. If it reads fewer than it may, random others are offered too.
        """
        genome = _respaced(genome)
        context = self.context(genome, objective, run, iteration, number)
        columns = len(self.catalogue.ports)
        final_columns = self.settings.max_inputs or columns
        if final_columns >= columns:
            return _Workspace(self.table, genome, context, migrants)

        share_left = max(0, 1 - iteration / (_NARROWING_SHARE * fitting_iterations(self.settings)))
        allowed_columns = round(final_columns * (columns / final_columns) ** share_left)
        tie_breaks = self._random_words(2 + columns, run, iteration, number)[2:]
        best_first = np.lexsort([tie_breaks, -self._worth_of_columns(genome, objective, context)])
        barred = np.ones(columns, bool)
        barred[best_first[:allowed_columns]] = False

        genome = _respaced(genome, dropped=self._columns_of(genome.factors) @ barred)
        return _Workspace(
            Table(*map(read_only, offering(self.table, ~barred))),
            genome,
            self.context(genome, objective, run, iteration, number),
            migrants[~(self._columns_of(migrants[:, 2:]) @ barred)],
        )

    def _worth_of_columns(self, genome: Genome, objective: Objective, context: Context) -> np.ndarray:
        """Sums the loss that each column's products save. A column that none reads gets less. It spoils `context`."""
        gains = np.zeros(len(genome.rule_of))
        if context.products[0]:  # this is only for the gains, so it gets a copy
            drop_cheapest(self.table, _respaced(genome), objective, context, gains)

        is_read = self._columns_of(genome.factors)
        worth = np.where(is_read.any(axis=0), gains.clip(0) @ is_read, -1)
        worth[np.diff(self.table.column_starts[:, 0]) == 0] = -2  # a constant column offers no unit
        return worth

    def _columns_of(self, factors: np.ndarray) -> np.ndarray:
        """Says for each product and column whether the one reads the other."""
        products, places = np.nonzero(factors != NONE)
        features = factors[products, places] // (2 * BINS)

        is_read = np.zeros((len(factors), len(self.catalogue.ports)), bool)
        is_read[products[:, None], self.table.feature_columns[features]] = True
        return is_read

    def _polished(
        self, run: int, iteration: int, number: int, island: Island[Genome], most_price: float, evaluations: int
    ) -> Island[Genome]:
        """Drops products until the price is at most `most_price`, and then anneals below it at a low temperature."""
        rows = self.rows if refits(self.settings) else self.fitted
        objective = self.objective(self.plans[number], island, rows, _COLD / 4)
        objective = objective._replace(most_price=most_price, limit=max(most_price, 0.0), penalty=objective.penalty / 3)

        table, genome, context, migrants = self._workspace(
            run, iteration, number, island.genome, objective, NO_MIGRANTS
        )
        while context.products[0] and context.price[0] > most_price:
            drop_cheapest(table, genome, objective, context, np.zeros(len(genome.rule_of)))
        spent = anneal(table, genome, objective, context, migrants, evaluations)

        return replace(island, genome=genome, evaluations=island.evaluations + spent, limit=float(context.price[0]))

    def _within_alarm_rate(
        self, run: int, iteration: int, number: int, island: Island[Genome], tries: int
    ) -> Island[Genome]:
        """Gives the best of some circuits that weigh false alarms differently, or else one that raises no alarm."""
        plan = self.plans[number]
        most_price = island.limit + 0.01
        silent = self.first(number)
        silent.genome.start[:] = np.arange(2) != self.goal.positive

        island = self.validated(plan, island, 1, _ALARM_STEP)
        found = [silent, island]
        for attempt in range(1, tries + 1):
            island = self._polished(run, iteration + attempt, number, island, most_price, plan.polish)
            steps = 1 if any(tried.merit > 0 for tried in found) else attempt  # they grow until one is within the rate
            island = self.validated(plan, island, 1, _ALARM_STEP * steps)
            found.append(island)

        return replace(max(found, key=lambda tried: tried.merit), evaluations=island.evaluations)


def _respaced(genome: Genome, dropped: np.ndarray | bool = False) -> Genome:
    """Copies a genome without the `dropped` products. Its rules keep their order, and lie evenly among unused ones."""
    kept = (genome.rule_of != NONE) & np.logical_not(dropped)
    rules, places = np.unique(genome.rule_of[kept], return_inverse=True)
    spaced = (np.arange(len(rules)) + 1) * len(genome.label) // (len(rules) + 1)

    copy = empty_genome(len(genome.rule_of), len(genome.start))
    copy.factors[: len(places)] = genome.factors[kept]
    copy.rule_of[: len(places)] = spaced[places]
    copy.label[spaced] = genome.label[rules]
    copy.vote[spaced] = genome.vote[rules]
    copy.start[:] = genome.start
    return copy
