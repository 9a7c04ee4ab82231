"""The report's figures of searches on a user's problem."""

from collections.abc import Iterator, Sequence

from ddenn.functions.figures.curves import curve_figures
from ddenn.functions.figures.evaluations import history_figures, variable_figures
from ddenn.functions.figures.fit import fit_figures
from ddenn.functions.figures.front import front_figures
from ddenn.functions.figures.importance import importance_figures
from ddenn.functions.figures.times import time_figures
from ddenn.functions.report.best_run import best_runs
from ddenn.report.groups import Group, Warn, by_problem
from ddenn.report.plotting import Plot


def plots(groups: Sequence[Group], x_axis: str | None, warn: Warn) -> Iterator[Plot]:
    best = best_runs(groups, warn)

    # The history of a lone run has its best-so-far curve already.
    lone = {rivals[0] for rivals in by_problem(groups) if len(rivals) == rivals[0].planned_runs == 1}
    in_history = {run.group for run in best if run.evaluations and run.description.goals.count == 1}
    compared = [group for group in groups if group not in lone & in_history]

    yield from front_figures(best)
    yield from fit_figures(best)
    yield from curve_figures(compared, x_axis or "evaluations")
    yield from history_figures(best)
    yield from importance_figures(best)
    yield from variable_figures(best)
    yield from time_figures(best)
