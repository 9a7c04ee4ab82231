"""The measures of runs on a user's problem, in the user's own names and signs."""

import numpy as np

from ddenn.functions.goals import Goals
from ddenn.report.groups import Group
from ddenn.report.measures import Measure
from ddenn.report.spelling import spell


def goals_of(group: Group) -> Goals:
    return Goals.from_description(group.model)


def has_one_objective(group: Group) -> bool:
    return goals_of(group).count == 1


def objective_name(group: Group) -> str:
    """Gives the name of a problem's first objective."""
    goals = goals_of(group)
    if goals.residuals:
        return "sum of squares"
    return spell(goals.objectives[0].name) if goals.objectives else "value"


def sign_of(group: Group) -> int:
    """Gives the factor that turns an error into the user's own output. It is -1 if that is maximised."""
    objectives = goals_of(group).objectives
    return objectives[0].sign if objectives else 1


class _BestValue(Measure):
    def values(self, group: Group) -> np.ndarray:
        # The first objective alone says little of a front.
        return super().values(group) if has_one_objective(group) else np.empty(0)

    def scale(self, group: Group) -> float:
        return sign_of(group)

    def noun(self, group: Group) -> str:
        return f"best {objective_name(group)}"


BEST_VALUE: Measure = _BestValue("error", "best value", logarithmic=True, by_median=True)
HYPERVOLUME = Measure("hypervolume", "hypervolume", higher_is_better=True)
