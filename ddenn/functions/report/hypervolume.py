"""Measures the fronts of problems with several objectives, so that runs can be compared by one number."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.functions.goals import Goals
from ddenn.functions.record import scores_of
from ddenn.functions.report.best_run import records_of
from ddenn.functions.report.measures import goals_of, has_one_objective
from ddenn.optimisers.comparison import nondominated
from ddenn.report.groups import Group, Warn, by_problem

HYPERVOLUME_NOTE = "The hypervolume is the share of a box around the best front found that a run's front beats."
_REFERENCE = 1.1  # beyond the worst end of the front, so that its end points count too


class _Feasible(NamedTuple):
    """The feasible evaluations of one run."""

    numbers: np.ndarray
    scores: np.ndarray  # a column for each objective


def add_hypervolumes(groups: Sequence[Group], warn: Warn) -> None:
    """Gives the runs and traces of such groups the column `hypervolume`, which is from 0 to 1.

    Each objective is scaled by the front that all runs on the problem make together, so rivals are on one scale.
    """
    for rivals in by_problem(group for group in groups if not has_one_objective(group)):
        goals = goals_of(rivals[0])
        found = {
            group: {run: _feasible(record["evaluations"], goals) for run, record in records_of(group, warn).items()}
            for group in rivals
        }
        ideal, span = _scale([run.scores for runs in found.values() for run in runs.values()], goals.count)

        for group, runs in found.items():
            scaled = {number: run._replace(scores=(run.scores - ideal) / span) for number, run in runs.items()}
            _add_column(group, scaled)


def _feasible(rows: Columns, goals: Goals) -> _Feasible:
    feasible = rows["error"] < np.inf
    return _Feasible(rows["evaluation"][feasible], scores_of(rows, goals)[feasible, : goals.count])


def _scale(all_scores: list[np.ndarray], objectives: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the best value and the span of each objective, on the front of all these scores together."""
    joint = np.vstack([np.empty((0, objectives)), *(scores[nondominated(scores)] for scores in all_scores)])
    joint = joint[nondominated(joint)] if len(joint) else np.zeros((1, objectives))

    ideal, span = joint.min(axis=0), np.ptp(joint, axis=0)
    return ideal, np.where(span > 0, span, np.where(ideal != 0, abs(ideal), 1))


def _add_column(group: Group, runs: dict[int, _Feasible]) -> None:
    if not group.trace:
        return

    volumes = np.zeros(len(group.trace["run"]))
    for run, (numbers, scores) in runs.items():
        rows = np.flatnonzero(group.trace["run"] == run)
        ends = np.searchsorted(numbers, group.trace["evaluations"][rows])
        if run in group.finished:
            ends[-1] = len(numbers)
        volumes[rows] = _growth(scores, ends)

    group.trace["hypervolume"] = volumes
    if group.runs:
        group.runs["hypervolume"] = volumes[np.searchsorted(group.trace["run"], group.finished, "right") - 1]


def _growth(scores: np.ndarray, ends: np.ndarray) -> list[float]:
    """Gives the hypervolume of the scores up to each of `ends`."""
    import moocore

    box = _REFERENCE ** scores.shape[1]
    front = scores[:0]
    volumes = []
    for start, end in pairwise([0, *ends]):
        front = np.vstack([front, scores[start:end]])
        front = front[nondominated(front)]
        volumes.append(moocore.hypervolume(front, _REFERENCE) / box if len(front) else 0)
    return volumes
