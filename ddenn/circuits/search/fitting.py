"""Trims an island's last circuit until it keeps its promises: its size, and any false-alarm rate."""

import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ddenn.circuits.logic import logic_of
from ddenn.circuits.network import Circuit
from ddenn.circuits.search.goal import accuracy
from ddenn.circuits.search.islands import Annealer, Island
from ddenn.circuits.search.plan import POLISHES, refits
from ddenn.circuits.size import has_yosys, high_estimate, size_of

_ALARM_TRIES = 10


class Finalist(NamedTuple):
    """The circuit of one size, with its figures on the validation rows."""

    circuit: Circuit
    merit: float
    accuracy: float
    evaluations: int  # those of trimming


def finalist(annealer: Annealer, run: int, number: int, island: Island) -> Finalist:
    """The first that fits in a series of ever smaller circuits. yosys decides only where that series stops."""
    plan, goal, counting = annealer.plans[number], annealer.goal, has_yosys()
    most_gates = plan.gates * (1 + 0.5 / math.sqrt(plan.size))  # counting is slow, so hopeless circuits are skipped

    def promising(candidate: Island) -> bool:
        gates = logic_of(annealer.catalogue.circuit(candidate.genome, plan.voting)).count()
        return gates <= most_gates if counting else high_estimate(gates) <= plan.size

    trimmed, wall, tries_left, spent = island, 1.02 * island.limit, POLISHES, 0
    for link in count():
        iteration = annealer.settings.iterations + 1 + link * (1 + _ALARM_TRIES)
        trimmed = annealer.polished(run, iteration, number, trimmed, wall, plan.polish * (link < POLISHES))
        candidate, wall = trimmed, 0.98 * min(wall, trimmed.limit) - 0.3
        if not promising(candidate):
            continue
        if goal.false_alarms is not None:
            tries = min(_ALARM_TRIES, tries_left)
            candidate = _within_alarm_rate(annealer, run, iteration, number, trimmed, tries)
            tries_left, spent = tries_left - tries, spent + candidate.evaluations - trimmed.evaluations
        circuit = annealer.catalogue.circuit(candidate.genome, plan.voting)
        logic = logic_of(circuit)
        if (luts := size_of(logic, counting)) <= plan.size:
            break
        most_gates = logic.count() * plan.size / luts + (plan.size < 100)

    fit, validation = annealer.confusions(plan, candidate.genome)
    merit, right = goal.merit(validation), accuracy(validation)
    if refits(annealer.settings):  # the validation rows have been trained on, so take off only what trimming cost
        before, after = np.add(*annealer.confusions(plan, island.genome)), fit + validation
        merit = island.merit - max(0, goal.merit(before) - goal.merit(after))
        right = island.accuracy - max(0, accuracy(before) - accuracy(after))
    spent += trimmed.evaluations - island.evaluations
    return Finalist(replace(circuit, luts=luts, counted=counting), merit, right, spent)


def _within_alarm_rate(annealer: Annealer, run: int, iteration: int, number: int, island: Island, tries: int) -> Island:
    """The best of some circuits with more or less caution. If all raise too many alarms, one that raises none."""
    plan, wall, silent = annealer.plans[number], island.limit + 0.01, annealer.first(number)
    silent.genome.start[:] = np.arange(2) != annealer.goal.positive
    found = [silent, island := annealer.validated(plan, island, 1, 0.3)]
    for attempt in range(1, tries + 1):
        island = annealer.polished(run, iteration + attempt, number, island, wall, plan.polish)
        # Until one is within the rate, the steps grow.
        island = annealer.validated(plan, island, 1, 0.3 if any(tried.merit > 0 for tried in found) else 0.3 * attempt)
        found.append(island)
    return replace(max(found, key=lambda tried: tried.merit), evaluations=island.evaluations)
