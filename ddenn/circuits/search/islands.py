"""An island anneals one circuit towards one size. Its whole state travels with each task, so any rank can do it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddenn import streams
from ddenn.circuits.kernels.context import rebuild, tally
from ddenn.circuits.kernels.products import anneal, drop_cheapest
from ddenn.circuits.kernels.state import (
    FACTORS,
    NONE,
    STIFFNESS,
    Aim,
    Context,
    Genome,
    Table,
    context_for,
    empty_genome,
)
from ddenn.circuits.logic import logic_of
from ddenn.circuits.search.goal import Goal, accuracy, confusion
from ddenn.circuits.search.plan import IslandPlan, fitting_iterations, plan_islands, refits
from ddenn.circuits.search.units import Catalogue
from ddenn.circuits.settings import CircuitSettings
from ddenn.kernels import philox

NO_MIGRANTS = np.zeros((0, 2 + FACTORS), np.int32)
# Temperatures, as multiples of the charge for one LUT.
_HOT, _WARM, _COLD = 0.8, 0.3, 0.08
_SMOOTHED_SHARE = 0.15  # of the fitting iterations, the last ones, over which validation is averaged


@dataclass(frozen=True)
class Island:
    genome: Genome
    charge: float  # for one LUT, in rows
    limit: float  # the price at which the circuit has the gates that its plan asks for
    log_caution: float = 0.0  # with --false-alarms, how much more the other class's rows weigh than by balance
    merit: float = 0.0  # on the validation rows
    accuracy: float = 0.0  # likewise
    evaluations: int = 0

    def migrants(self) -> np.ndarray:
        """A row for each product: its label, its vote and its factors."""
        genome = self.genome
        rules = genome.rule_of[genome.rule_of != NONE]
        return np.column_stack([genome.label[rules], genome.vote[rules], genome.factors[: len(rules)]])


class Annealer:
    """Takes islands through their iterations. The table's first `fitted` rows are those that are not set aside."""

    def __init__(self, settings: CircuitSettings, catalogue: Catalogue, goal: Goal, rows: int, fitted: int) -> None:
        self.settings, self.catalogue, self.goal, self.rows, self.fitted = settings, catalogue, goal, rows, fitted
        # Ranks share read-only arrays, and kernels would be compiled a second time for writable ones.
        self.table = Table(*(_read_only(field) for field in catalogue.table))
        self.classes = len(goal.weights)
        self.plans = plan_islands(settings, rows, self.classes)
        self.fitting = fitting_iterations(settings)
        self._class_rows = np.bincount(self.table.y[:fitted], minlength=self.classes)

    def first(self, number: int) -> Island:
        plan = self.plans[number]
        genome = empty_genome(2 * plan.size // 3 + 8, self.classes)
        genome.start[np.argmax(self._class_rows * self.goal.weights)] = not plan.voting
        return Island(genome, max(plan.least_charge, 0.05 * self.fitted / plan.size), plan.gates)

    def iterate(self, run: int, iteration: int, number: int, island: Island, migrants: np.ndarray) -> Island:
        """Iterations count from 1."""
        plan, genome = self.plans[number], _respaced(island.genome)
        fitting = iteration <= self.fitting
        done = iteration if fitting else iteration - self.fitting
        of = self.fitting if fitting else self.settings.iterations - self.fitting
        start = _HOT if fitting else _WARM
        aim = self.aim(plan, island, self.fitted if fitting else self.rows, start * (_COLD / start) ** (done / of))
        context = self.context(genome, aim, run, iteration, number)
        migrants = migrants[plan.voting | (migrants[:, 1] > 0)]  # a list has no votes against
        evaluations = island.evaluations + anneal(self.table, genome, aim, context, migrants, plan.evaluations)

        island = self._steered(
            plan, replace(island, genome=genome, evaluations=evaluations), context.price[0], iteration
        )
        if not fitting:
            return island
        # One circuit's luck on the validation rows is lost in refitting, so its island's recent mean counts.
        smoothed = math.ceil(_SMOOTHED_SHARE * of) if refits(self.settings) else 1
        return self.validated(plan, island, 1 / max(1, smoothed - (of - done)), 0.4 - 0.3 * done / of)

    def _steered(self, plan: IslandPlan, island: Island, price: float, iteration: int) -> Island:
        """Moves the charge so that the price meets the limit, and the limit so that the gates meet the plan."""
        limit = island.limit
        pressure = np.clip(STIFFNESS / 2 * (price - limit) / (limit + 10), -0.7, 0.7)
        charge = min(max(plan.least_charge, island.charge * math.exp(pressure)), self.rows)
        # Building the gates is slow for a large circuit, whose gates for each unit of price vary little.
        if (iteration + 2) % min(10, math.ceil(plan.size / 50)) == 0:
            gates = logic_of(self.catalogue.circuit(island.genome, plan.voting)).count()
            limit += (plan.gates * np.clip((price + 3) / (gates + 3), 0.5, 1.5) - limit) * min(1, 0.3 + plan.size / 500)
        return replace(island, charge=float(charge), limit=float(limit))

    def polished(self, run: int, iteration: int, number: int, island: Island, wall: float, evaluations: int) -> Island:
        """Drops products until the price is at most `wall`, and then anneals, nearly without heat, below that price."""
        plan, genome = self.plans[number], _respaced(island.genome)
        aim = self.aim(plan, island, self.rows if refits(self.settings) else self.fitted, _COLD / 4)
        aim = aim._replace(wall=wall, limit=max(wall, 0.0), charge=aim.charge / 3)
        context = self.context(genome, aim, run, iteration, number)
        while context.products[0] and context.price[0] > wall:
            drop_cheapest(self.table, genome, aim, context)
        done = anneal(self.table, genome, aim, context, NO_MIGRANTS, evaluations)
        return replace(island, genome=genome, evaluations=island.evaluations + done, limit=float(context.price[0]))

    def validated(self, plan: IslandPlan, island: Island, share: float, caution_step: float) -> Island:
        """Moves the island's figures this `share` of the way to its circuit's, and its caution towards the goal."""
        goal, (fit, validation) = self.goal, self.confusions(plan, island.genome)
        merit, log_caution = goal.merit(validation), island.log_caution
        if goal.false_alarms is not None:
            rate = max(goal.alarm_rate(fit), goal.alarm_rate(validation))
            one_row = 1 / max(1, fit[1 - goal.positive].sum())
            merit = merit if rate <= goal.false_alarms else -rate
            excess = math.log((rate + one_row) / (goal.false_alarms + one_row)) + (0.5 if merit < 0 else -0.25)
            log_caution = float(np.clip(log_caution + caution_step * np.clip(excess, -1, 2), -8, 8))
        merit = island.merit + share * (merit - island.merit) if share < 1 else merit
        right = island.accuracy + share * (accuracy(validation) - island.accuracy)
        return replace(island, log_caution=log_caution, merit=merit, accuracy=right)

    def confusions(self, plan: IslandPlan, genome: Genome) -> tuple[np.ndarray, np.ndarray]:
        """On the fitted rows, and on the validation rows. If none could be set aside, the fitted rows stand in."""
        scores, y = np.zeros((self.rows, self.classes), np.int32), self.table.y[: self.rows]
        tally(self.table, genome, plan.voting, scores, np.empty((2, self.table.of_class.shape[1]), np.int64))
        predicted = scores.argmax(axis=1)
        fit = confusion(y[: self.fitted], predicted[: self.fitted], self.classes)
        validation = confusion(y[self.fitted :], predicted[self.fitted :], self.classes)
        return fit, validation if validation.any() else fit

    def aim(self, plan: IslandPlan, island: Island, rows: int, heat: float) -> Aim:
        weights = self.goal.weights.copy()
        if self.goal.false_alarms is not None:
            weights[1 - self.goal.positive] *= math.exp(island.log_caution)
        weights *= self.fitted / (weights * self._class_rows).sum()
        # A vote needs about one full adder, and a rule of a list a third of a LUT for each bit of the class number.
        rule_price = 1.9 if plan.voting else 0.3 * (self.classes - 1).bit_length() - 0.25
        charges = island.limit, float(island.charge), plan.least_charge, math.inf
        return Aim(plan.voting, rows, weights, plan.sharpness, plan.margin, *charges, heat * island.charge, rule_price)

    def context(self, genome: Genome, aim: Aim, run: int, iteration: int, number: int) -> Context:
        low, high = philox.words(2, self.settings.seed, run, iteration, streams.CIRCUIT + number).tolist()
        context = context_for(self.table, genome, high << 32 | low)
        rebuild(self.table, genome, aim, context)
        return context


def _read_only(field: Any) -> Any:
    if isinstance(field, np.ndarray):
        field = field.view()
        field.flags.writeable = False
    return field


def _respaced(genome: Genome) -> Genome:
    """A copy whose rules lie evenly among the unused ones, in the same order."""
    copy, used = empty_genome(len(genome.rule_of), len(genome.start)), genome.rule_of != NONE
    rules, places = np.unique(genome.rule_of[used], return_inverse=True)
    spaced = (np.arange(len(rules)) + 1) * len(genome.label) // (len(rules) + 1)
    copy.factors[:], copy.start[:], copy.rule_of[used] = genome.factors, genome.start, spaced[places]
    copy.label[spaced], copy.vote[spaced] = genome.label[rules], genome.vote[rules]
    return copy
