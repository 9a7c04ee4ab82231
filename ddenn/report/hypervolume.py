"""Measures the fronts of problems with several objectives, so that runs can be compared by one number."""

from collections.abc import Sequence

import numpy as np

from ddenn.columns import Columns
from ddenn.functions.goals import Goals
from ddenn.functions.record import scores_of
from ddenn.optimisers.comparison import nondominated
from ddenn.report.best_run import records_of
from ddenn.report.groups import Group, Warn, partition

HYPERVOLUME_NOTE = "The hypervolume is the share of a box around the best front found that a run's front beats."
_REFERENCE = 1.1  # beyond the worst end of the front, so that its end points count too


def add_hypervolumes(groups: Sequence[Group], warn: Warn) -> None:
    """Gives the runs and traces of such groups the column `hypervolume`, which is from 0 to 1.

    Each objective is scaled by the front that all runs on the problem make together, so rivals are on one scale.
    """
    for rivals in partition([group for group in groups if group.objectives > 1], lambda group: group.data):
        goals = rivals[0].goals
        found = {
            group: {run: _feasible(record["evaluations"], goals) for run, record in records_of(group, warn).items()}
            for group in rivals
        }
        fronts = [scores[nondominated(scores)] for runs in found.values() for _, scores in runs.values()]
        joint = np.vstack([np.empty((0, goals.count)), *fronts])
        joint = joint[nondominated(joint)] if len(joint) else np.zeros((1, goals.count))
        ideal, span = joint.min(axis=0), np.ptp(joint, axis=0)
        span = np.where(span > 0, span, np.where(ideal != 0, abs(ideal), 1))
        for group, runs in found.items():
            scaled = {run: (numbers, (scores - ideal) / span) for run, (numbers, scores) in runs.items()}
            _add_column(group, scaled)


def _feasible(rows: Columns, goals: Goals) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the feasible evaluations, and their objectives."""
    feasible = rows["error"] < np.inf
    return rows["evaluation"][feasible], scores_of(rows, goals)[feasible, : goals.count]


def _add_column(group: Group, runs: dict[int, tuple[np.ndarray, np.ndarray]]) -> None:
    import moocore

    if not group.trace:
        return
    volumes = np.zeros(len(group.trace["run"]))
    for run, (numbers, scores) in runs.items():
        rows = np.flatnonzero(group.trace["run"] == run)
        ends = np.searchsorted(numbers, group.trace["evaluations"][rows])
        if run in group.finished:
            ends[-1] = len(numbers)
        front, start = scores[:0], 0
        for row, end in zip(rows, ends, strict=True):
            front, start = np.vstack([front, scores[start:end]]), end
            front = front[nondominated(front)]
            volumes[row] = moocore.hypervolume(front, _REFERENCE) / _REFERENCE**group.objectives if len(front) else 0
    group.trace["hypervolume"] = volumes
    if group.runs:
        group.runs["hypervolume"] = volumes[np.searchsorted(group.trace["run"], group.finished, "right") - 1]
