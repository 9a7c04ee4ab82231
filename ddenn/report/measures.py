"""The results that a report states about a group: their names, and their value in each finished run."""

from typing import NamedTuple

import numpy as np

from ddenn.report.groups import Group
from ddenn.report.labels import OBJECTIVE
from ddenn.report.running_time import attempts


class Measure(NamedTuple):
    column: str
    title: str
    scale: float = 1  # from the file's unit to the title's
    higher_is_better: bool = False
    logarithmic: bool = False  # spans orders of magnitude

    @property
    def name(self) -> str:
        return self.title.removesuffix(" %")


TEST_ACCURACY = Measure("test_accuracy", "test accuracy %", 100, higher_is_better=True)
TRAIN_ACCURACY = Measure("train_accuracy", "training accuracy %", 100, higher_is_better=True)

UNSEEN_ACCURACY = Measure("unseen_accuracy", "unseen accuracy %", 100, higher_is_better=True)
SOLVED = Measure("solved", "solved %", 100, higher_is_better=True)
GENERATIONS = Measure("iterations", "generations", logarithmic=True)
EVALUATIONS = Measure("evaluations", "evaluations", logarithmic=True)
TO_SOLVE = Measure("evaluations_to_solve", "evaluations to solve", logarithmic=True)
# Its value in a run is what that run spent until it was solved or gave up. A group's value is not their mean.
ERT = Measure("ert", "ERT", logarithmic=True)
BEST_VALUE = Measure("error", "best value", logarithmic=True)
HYPERVOLUME = Measure("hypervolume", "hypervolume", higher_is_better=True)

E_T = Measure("train_error", "E_T", logarithmic=True)
E_G = Measure("test_error", "E_G", logarithmic=True)
D_S = Measure("diversity", "D_S", logarithmic=True)
STRICT_ACCURACY = Measure("test_strict_accuracy", "strict accuracy %", 100, higher_is_better=True)
SATURATION = Measure("saturation", "saturation")

VALIDATION_ACCURACY = Measure("validation_accuracy", "validation accuracy %", 100, higher_is_better=True)
LUTS = Measure("luts", "LUTs", logarithmic=True)

# By family.
SHOWN = {
    "dde": (TEST_ACCURACY, UNSEEN_ACCURACY, TRAIN_ACCURACY, SOLVED, ERT, GENERATIONS),
    "cpso": (E_T, E_G, D_S, TEST_ACCURACY, STRICT_ACCURACY, SATURATION),
    "circuit": (TEST_ACCURACY, VALIDATION_ACCURACY, TRAIN_ACCURACY, LUTS),
    OBJECTIVE: (BEST_VALUE, HYPERVOLUME, EVALUATIONS, SOLVED, ERT),
}
RANKED = {
    "dde": (TEST_ACCURACY, ERT),
    "cpso": (E_T, E_G, TEST_ACCURACY),
    "circuit": (TEST_ACCURACY, LUTS),
    OBJECTIVE: (BEST_VALUE, HYPERVOLUME, ERT),
}


class Summary(NamedTuple):
    """NaN stands for a figure that there are too few runs to give."""

    mean: float
    sd: float
    min: float
    max: float


def values(group: Group, measure: Measure) -> np.ndarray:
    """One value a finished run, in the file's unit. Evaluations to solve has one a solved run."""
    if measure in (SOLVED, TO_SOLVE, ERT):
        evaluations, solved = attempts(group)
        return {SOLVED: solved.astype(np.float64), TO_SOLVE: evaluations[solved], ERT: evaluations}[measure]
    if measure == BEST_VALUE and group.objectives > 1:  # the first objective alone says little of a front
        return np.empty(0)
    return group.runs.get(measure.column, np.empty(0)).astype(np.float64)


def summarise(sample: np.ndarray) -> Summary:
    if not len(sample):
        return Summary(np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):  # a swarm may diverge to infinity
        return Summary(sample.mean(), sample.std(ddof=1) if len(sample) > 1 else np.nan, sample.min(), sample.max())


def quantiles(sample: np.ndarray, *percents: float) -> np.ndarray:
    """Over the runs, which are the first axis. Unlike numpy's, they stay infinite next to an infinite value."""
    with np.errstate(invalid="ignore"):
        between = np.percentile(sample, percents, axis=0)
    return np.where(np.isnan(between), np.percentile(sample, percents, axis=0, method="higher"), between)
