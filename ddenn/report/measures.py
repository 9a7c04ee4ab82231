"""The results that a report states about a group: their names, and their value in each finished run."""

from typing import NamedTuple

import numpy as np

from ddenn.report.groups import Group

# What counts as solved where a run never stops early: the 2006 paper's goal.
_PAPER_GOAL = 0.01


class Measure(NamedTuple):
    column: str
    title: str
    scale: float = 1  # from the file's unit to the title's
    higher_is_better: bool = False
    logarithmic: bool = False  # spans orders of magnitude


TEST_ACCURACY = Measure("test_accuracy", "test accuracy %", 100, higher_is_better=True)
TRAIN_ACCURACY = Measure("train_accuracy", "training accuracy %", 100, higher_is_better=True)

UNSEEN_ACCURACY = Measure("unseen_accuracy", "unseen accuracy %", 100, higher_is_better=True)
SOLVED = Measure("solved", "solved %", 100, higher_is_better=True)
GENERATIONS = Measure("iterations", "generations", logarithmic=True)
EVALUATIONS = Measure("evaluations", "evaluations", logarithmic=True)
TO_SOLVE = Measure("evaluations_to_solve", "evaluations to solve", logarithmic=True)

E_T = Measure("train_error", "E_T", logarithmic=True)
E_G = Measure("test_error", "E_G", logarithmic=True)
D_S = Measure("diversity", "D_S", logarithmic=True)
STRICT_ACCURACY = Measure("test_strict_accuracy", "strict accuracy %", 100, higher_is_better=True)
SATURATION = Measure("saturation", "saturation")

SHOWN = {
    "dde": (TEST_ACCURACY, UNSEEN_ACCURACY, TRAIN_ACCURACY, SOLVED, TO_SOLVE, GENERATIONS),
    "cpso": (E_T, E_G, D_S, TEST_ACCURACY, STRICT_ACCURACY, SATURATION),
}
RANKED = {"dde": (TEST_ACCURACY, EVALUATIONS), "cpso": (E_T, E_G, TEST_ACCURACY)}


class Summary(NamedTuple):
    """NaN stands for a figure that there are too few runs to give."""

    mean: float
    sd: float
    min: float
    max: float


def values(group: Group, measure: Measure) -> np.ndarray:
    """One value a finished run, in the file's unit. Evaluations to solve has one a solved run."""
    if measure == TO_SOLVE:
        return _evaluations_to_solve(group)
    return group.runs.get(measure.column, np.empty(0)).astype(np.float64)


def summarise(sample: np.ndarray) -> Summary:
    if not len(sample):
        return Summary(np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):  # a swarm may diverge to infinity
        return Summary(sample.mean(), sample.std(ddof=1) if len(sample) > 1 else np.nan, sample.min(), sample.max())


def _evaluations_to_solve(group: Group) -> np.ndarray:
    if "solved" not in group.runs:
        return np.empty(0)
    solved = group.runs["solved"] > 0
    evaluations = group.runs["evaluations"].astype(np.float64)
    if group.trace and not group.may_stop_early:
        # These runs went on past the goal, so only the trace knows when they reached it.
        trace = group.trace
        rows = np.flatnonzero((trace["train_error"] < _PAPER_GOAL) & np.isin(trace["run"], group.finished))
        runs, first = np.unique(trace["run"][rows], return_index=True)
        evaluations[np.searchsorted(group.finished, runs)] = trace["evaluations"][rows[first]]
    return evaluations[solved]
