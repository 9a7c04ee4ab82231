"""An island trains one circuit towards one size. Its whole state travels with each task, so any rank can do it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ddenn.circuits.network import Circuit
from ddenn.circuits.search.goal import Goal, accuracy, confusion
from ddenn.circuits.search.plan import IslandPlan, fitting_iterations, refits
from ddenn.circuits.settings import CircuitSettings

Arrays = TypeVar("Arrays", bound=tuple)
_SMOOTHED_SHARE = 0.15  # of the fitting iterations, the last ones, over which validation is averaged
# With --false-alarms, the logarithm of an alarm's weight moves by a step times the logarithm of the rate's excess.
_FIRST_STEP, _STEP_FALL = 0.4, 0.3
_EXCESS_IF_OVER, _EXCESS_IF_WITHIN = 0.5, -0.25  # added to it, so that the rate does not settle just above the limit
_EXCESS_RANGE, _LOG_WEIGHT_RANGE = (-1, 2), (-8, 8)


@dataclass(frozen=True)
class Island(Generic[Arrays]):
    genome: Arrays
    penalty: float = 0.0  # for one LUT, in rows
    limit: float = 0.0  # the price at which the circuit has the gates that its plan asks for
    log_alarm_weight: float = 0.0  # with --false-alarms, how much more the other class's rows weigh than by balance
    merit: float = 0.0  # on the validation rows
    accuracy: float = 0.0  # likewise
    evaluations: int = 0


class Finalist(NamedTuple):
    """The circuit of one size, with its figures on the validation rows."""

    circuit: Circuit
    merit: float
    accuracy: float
    evaluations: int  # those of trimming


class Stage(NamedTuple):
    """Where an iteration stands: in fitting, which leaves out the validation rows, or in refitting on all rows."""

    fitting: bool
    done: int  # iterations of the stage, with this one
    of: int
    rows: int  # that are trained on


class Task(NamedTuple):
    """What every island of a run is to do. The first `fitted` labels are those of rows that are not set aside."""

    settings: CircuitSettings
    plans: Sequence[IslandPlan]
    goal: Goal
    y: np.ndarray
    fitted: int


class IslandTrainer(Generic[Arrays]):
    """Takes the islands of one form through their iterations. An island's `number` is its place among the plans."""

    def __init__(self, task: Task) -> None:
        self.settings, self.plans, self.goal, self.y, self.fitted = task
        self.rows, self.classes = len(self.y), len(self.goal.weights)

    def first(self, number: int) -> Island[Arrays]:
        raise NotImplementedError

    def train(self, run: int, iteration: int, number: int, island: Island[Arrays], migrants: Any) -> Island[Arrays]:
        """One iteration, without its validation."""
        raise NotImplementedError

    def predictions(self, plan: IslandPlan, genome: Arrays) -> np.ndarray:
        """The class that the island's circuit names for each row."""
        raise NotImplementedError

    def circuit(self, plan: IslandPlan, genome: Arrays) -> Circuit:
        raise NotImplementedError

    def trimmed(
        self, run: int, number: int, island: Island[Arrays], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Arrays], int]:
        """The first in a series of ever smaller circuits whose `size_of` fits the plan, and that size."""
        raise NotImplementedError

    def stage(self, iteration: int) -> Stage:
        """Iterations count from 1."""
        fitting = fitting_iterations(self.settings)
        if iteration <= fitting:
            return Stage(True, iteration, fitting, self.fitted)
        return Stage(False, iteration - fitting, self.settings.iterations - fitting, self.rows)

    def iterate(self, run: int, iteration: int, number: int, island: Island[Arrays], migrants: Any) -> Island[Arrays]:
        return self.judged(iteration, number, self.train(run, iteration, number, island, migrants))

    def judged(self, iteration: int, number: int, island: Island[Arrays]) -> Island[Arrays]:
        """With its figures on the validation rows after this iteration."""
        fitting, done, of, _ = self.stage(iteration)
        if not fitting:
            return island
        # One circuit's luck on the validation rows is lost in refitting, so its island's recent mean counts.
        smoothed = math.ceil(_SMOOTHED_SHARE * of) if refits(self.settings) else 1
        share = 1 / max(1, smoothed - (of - done))
        return self.validated(self.plans[number], island, share, _FIRST_STEP - _STEP_FALL * done / of)

    def validated(self, plan: IslandPlan, island: Island[Arrays], share: float, weight_step: float) -> Island[Arrays]:
        """Moves the island's figures this `share` of the way to its circuit's.

        With --false-alarms, it also raises the weight of a false alarm if there are too many, and else lowers it.
        """
        goal, (fit, validation) = self.goal, self.confusions(plan, island.genome)
        merit, log_weight = goal.merit(validation), island.log_alarm_weight
        if goal.false_alarms is not None:
            rate = max(goal.alarm_rate(fit), goal.alarm_rate(validation))
            one_row = 1 / max(1, fit[1 - goal.positive].sum())
            merit = merit if rate <= goal.false_alarms else -rate
            excess = math.log((rate + one_row) / (goal.false_alarms + one_row))
            excess += _EXCESS_IF_OVER if merit < 0 else _EXCESS_IF_WITHIN
            log_weight = float(np.clip(log_weight + weight_step * np.clip(excess, *_EXCESS_RANGE), *_LOG_WEIGHT_RANGE))
        merit = island.merit + share * (merit - island.merit) if share < 1 else merit
        right = island.accuracy + share * (accuracy(validation) - island.accuracy)
        return replace(island, log_alarm_weight=log_weight, merit=merit, accuracy=right)

    def confusions(self, plan: IslandPlan, genome: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """On the fitted rows, and on the validation rows. If none could be set aside, the fitted rows stand in."""
        predicted = self.predictions(plan, genome)
        fit = confusion(self.y[: self.fitted], predicted[: self.fitted], self.classes)
        validation = confusion(self.y[self.fitted :], predicted[self.fitted :], self.classes)
        return fit, validation if validation.any() else fit

    def finalist(self, run: int, number: int, island: Island[Arrays], size_of: Callable[[Circuit], int]) -> Finalist:
        plan, goal = self.plans[number], self.goal
        trimmed, luts = self.trimmed(run, number, island, size_of)
        fit, validation = self.confusions(plan, trimmed.genome)
        merit, right = goal.merit(validation), accuracy(validation)
        if refits(self.settings):  # the validation rows have been trained on, so take off only what trimming cost
            before, after = np.add(*self.confusions(plan, island.genome)), fit + validation
            merit = island.merit - max(0, goal.merit(before) - goal.merit(after))
            right = island.accuracy - max(0, accuracy(before) - accuracy(after))
        circuit = replace(self.circuit(plan, trimmed.genome), luts=luts)
        return Finalist(circuit, merit, right, trimmed.evaluations - island.evaluations)


def read_only(field: Any) -> Any:
    """Ranks share read-only arrays, and kernels would be compiled a second time for writable ones."""
    if isinstance(field, np.ndarray):
        field = field.view()
        field.flags.writeable = False
    return field
