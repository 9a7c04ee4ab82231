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

_SMOOTHED_SHARE = 0.15  # validation is averaged over this last share of the fitting iterations

# With --false-alarms, the logarithm of an alarm's weight moves by a step size times the logarithm of the rate's excess.
_FIRST_STEP = 0.4
_STEP_FALL = 0.3  # over all the fitting iterations
_EXCESS_IF_OVER = 0.5  # this or the next is added, so that the rate does not settle just above the limit
_EXCESS_IF_WITHIN = -0.25
_EXCESS_RANGE = -1, 2
_LOG_WEIGHT_RANGE = -8, 8


@dataclass(frozen=True)
class Island(Generic[Arrays]):
    """One circuit in training, with the state that steers it."""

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
        self.rows = len(self.y)
        self.classes = len(self.goal.weights)

    def first(self, number: int) -> Island[Arrays]:
        """Makes an island as it is before the first iteration."""
        raise NotImplementedError

    def train(self, run: int, iteration: int, number: int, island: Island[Arrays], migrants: Any) -> Island[Arrays]:
        """Does one iteration, without its validation."""
        raise NotImplementedError

    def predictions(self, plan: IslandPlan, genome: Arrays) -> np.ndarray:
        """Gives the class that the island's circuit names for each row."""
        raise NotImplementedError

    def circuit(self, plan: IslandPlan, genome: Arrays) -> Circuit:
        """Turns the kernels' arrays into a circuit."""
        raise NotImplementedError

    def trimmed(
        self, run: int, number: int, island: Island[Arrays], size_of: Callable[[Circuit], int]
    ) -> tuple[Island[Arrays], int]:
        """Gives the first in a series of ever smaller circuits whose `size_of` fits the plan, and that size."""
        raise NotImplementedError

    def stage(self, iteration: int) -> Stage:
        """Says where an iteration stands. Iterations count from 1."""
        fitting = fitting_iterations(self.settings)
        if iteration <= fitting:
            return Stage(True, iteration, fitting, self.fitted)
        return Stage(False, iteration - fitting, self.settings.iterations - fitting, self.rows)

    def iterate(self, run: int, iteration: int, number: int, island: Island[Arrays], migrants: Any) -> Island[Arrays]:
        """Trains an island for one iteration, and validates it."""
        return self.judged(iteration, number, self.train(run, iteration, number, island, migrants))

    def judged(self, iteration: int, number: int, island: Island[Arrays]) -> Island[Arrays]:
        """Updates an island's figures on the validation rows after an iteration, unless it has trained on those."""
        stage = self.stage(iteration)
        if not stage.fitting:
            return island

        # One circuit's luck on the validation rows is lost in refitting, so its island's recent mean counts.
        averaged = math.ceil(_SMOOTHED_SHARE * stage.of) if refits(self.settings) else 1
        share = 1 / max(1, averaged - (stage.of - stage.done))
        return self.validated(self.plans[number], island, share, _FIRST_STEP - _STEP_FALL * stage.done / stage.of)

    def validated(self, plan: IslandPlan, island: Island[Arrays], share: float, weight_step: float) -> Island[Arrays]:
        """Moves the island's figures this `share` of the way to its circuit's.

        With --false-alarms, it also raises the weight of a false alarm if there are too many, and else lowers it.
        """
        goal = self.goal
        fit, validation = self.confusions(plan, island.genome)
        merit = goal.merit(validation)
        log_weight = island.log_alarm_weight

        if goal.false_alarms is not None:
            rate = max(goal.alarm_rate(fit), goal.alarm_rate(validation))
            if rate > goal.false_alarms:
                merit = -rate

            one_row = 1 / max(1, fit[1 - goal.positive].sum())
            excess = math.log((rate + one_row) / (goal.false_alarms + one_row))
            excess += _EXCESS_IF_OVER if merit < 0 else _EXCESS_IF_WITHIN
            log_weight = float(np.clip(log_weight + weight_step * np.clip(excess, *_EXCESS_RANGE), *_LOG_WEIGHT_RANGE))

        return replace(
            island,
            log_alarm_weight=log_weight,
            merit=island.merit + share * (merit - island.merit) if share < 1 else merit,
            accuracy=island.accuracy + share * (accuracy(validation) - island.accuracy),
        )

    def confusions(self, plan: IslandPlan, genome: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Gives the confusion matrices of the fitted and the validation rows, or the first twice without the latter."""
        predicted = self.predictions(plan, genome)
        fit = confusion(self.y[: self.fitted], predicted[: self.fitted], self.classes)
        validation = confusion(self.y[self.fitted :], predicted[self.fitted :], self.classes)
        return fit, validation if validation.any() else fit

    def finalist(self, run: int, number: int, island: Island[Arrays], size_of: Callable[[Circuit], int]) -> Finalist:
        """Trims an island's circuit to its size, and estimates how that does on unseen rows."""
        plan, goal = self.plans[number], self.goal
        trimmed, luts = self.trimmed(run, number, island, size_of)
        fit, validation = self.confusions(plan, trimmed.genome)

        if refits(self.settings):  # the validation rows have been trained on, so take off only what trimming cost
            before = np.add(*self.confusions(plan, island.genome))
            after = fit + validation
            merit = island.merit - max(0, goal.merit(before) - goal.merit(after))
            share_right = island.accuracy - max(0, accuracy(before) - accuracy(after))
        else:
            merit = goal.merit(validation)
            share_right = accuracy(validation)

        circuit = replace(self.circuit(plan, trimmed.genome), luts=luts)
        return Finalist(circuit, merit, share_right, trimmed.evaluations - island.evaluations)


def read_only(field: Any) -> Any:
    """Gives a read-only view of an array, as ranks share them. Kernels would be compiled again for a writable one."""
    if isinstance(field, np.ndarray):
        field = field.view()
        field.flags.writeable = False
    return field
