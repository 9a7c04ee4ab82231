"""Expected running time (ERT): the evaluations that one success costs if each failed run is followed by a new one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddenn.report.cells import BLANK, TextTable, number, table_of
from ddenn.report.groups import Group
from ddenn.report.measures import Measure
from ddenn.report.notes import heading
from ddenn.report.spelling import capitalised

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 10**6


class Attempts(NamedTuple):
    """For each finished run, whether it reached the target, and its evaluations until then or until it gave up."""

    evaluations: np.ndarray
    solved: np.ndarray

    @property
    def ert(self) -> float:
        """All evaluations over the number of successes (Hansen et al. 2009). It is NaN where there are no runs."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(self.evaluations.sum() / self.solved.sum())

    def interval(self) -> tuple[float, float]:
        """Gives the 95% bootstrap interval of the ERT. It has no upper end if few runs succeeded."""
        runs = len(self.solved)
        if runs < 2 or not self.solved.any():
            return np.nan, np.nan

        rng = np.random.default_rng(0)
        at_once = max(1, _DRAWS_AT_ONCE // runs)
        erts = []
        for start in range(0, _RESAMPLES, at_once):
            drawn = rng.integers(runs, size=(min(at_once, _RESAMPLES - start), runs))
            with np.errstate(divide="ignore"):
                erts.append(self.evaluations[drawn].sum(axis=1) / self.solved[drawn].sum(axis=1))

        low, high = np.percentile(np.concatenate(erts), [2.5, 97.5], method="nearest")
        return float(low), float(high)


def attempts(group: Group) -> Attempts:
    """Gives the attempts of a group's finished runs. A group with no target has none."""
    target = group.family.target(group)
    if target is None or "solved" not in group.runs:
        return Attempts(np.empty(0), np.empty(0, bool))

    solved = group.runs["solved"] > 0
    evaluations = group.runs["evaluations"].astype(np.float64)
    if group.trace and not group.may_stop_early:
        # These runs went on past the target, so only the trace knows when they reached it.
        trace = group.trace
        rows = np.flatnonzero((trace[group.family.error] < target) & np.isin(trace["run"], group.finished[solved]))
        runs, first = np.unique(trace["run"][rows], return_index=True)
        evaluations[np.searchsorted(group.finished, runs)] = trace["evaluations"][rows[first]]
    return Attempts(evaluations, solved)


class _OfAttempts(Measure):
    def values(self, group: Group) -> np.ndarray:
        evaluations, solved = attempts(group)
        return {SOLVED: solved.astype(np.float64), TO_SOLVE: evaluations[solved], ERT: evaluations}[self]


SOLVED: Measure = _OfAttempts("solved", "solved %", higher_is_better=True)
# Only the solved runs have a value of this.
TO_SOLVE: Measure = _OfAttempts("evaluations_to_solve", "evaluations to solve", logarithmic=True)
# A run's value is what it spent until it was solved or gave up. A group's ERT is not the mean of those.
ERT: Measure = _OfAttempts("ert", "ERT", logarithmic=True)


def running_time_tables(groups: Sequence[Group], solved_once: str, steps: Measure | None = None) -> list[TextTable]:
    """Tabulates the groups that have a target, which `solved_once` words. The mean of `steps` is a further column."""
    rows = []
    for group in groups:
        tries = attempts(group)
        if not len(tries.solved):
            continue

        low, high = (number(end, ",.0f") for end in tries.interval())
        row = {
            "group": group.label,
            "solved %": number(SOLVED.statistics(group).mean, ".1f"),
            "ERT": number(tries.ert, ",.0f"),
            "95% interval": BLANK if low == BLANK else f"{low} to {high}",
        }
        if steps:
            row[steps.name] = number(steps.statistics(group).mean, ",.0f")
        rows.append(row)
    if all(row["ERT"] == "inf" for row in rows):
        return []

    notes = [
        f"A run is solved once {solved_once}.",
        "ERT, the expected running time, is the evaluations of all runs divided by the number of runs solved.",
    ]
    if steps:
        notes.append(f"{capitalised(steps.name)} is the mean of all runs.")
    return [table_of(capitalised(heading(groups[0], "running time")), rows, notes)]
