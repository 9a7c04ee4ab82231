"""Expected running time (ERT): the evaluations that one success costs if each failed run is followed by a new one."""

from typing import NamedTuple

import numpy as np

from ddenn.report.groups import Group
from ddenn.report.labels import OBJECTIVE

# What counts as solved where a run on rows never stops early: the 2006 paper's goal.
_PAPER_GOAL = 0.01
_RESAMPLES = 2000
_DRAWS_AT_ONCE = 10**6


class Attempts(NamedTuple):
    """For each finished run, whether it reached the target, and its evaluations until then or until it gave up."""

    evaluations: np.ndarray
    solved: np.ndarray

    @property
    def ert(self) -> float:
        """All evaluations over the number of successes (Hansen et al. 2009). NaN where there are no runs."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(self.evaluations.sum() / self.solved.sum())

    def interval(self) -> tuple[float, float]:
        """The 95% bootstrap interval of the ERT. It has no upper end if few runs succeeded."""
        runs = len(self.solved)
        if runs < 2 or not self.solved.any():
            return np.nan, np.nan
        rng, rows, erts = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // runs), []
        for start in range(0, _RESAMPLES, rows):
            drawn = rng.integers(runs, size=(min(rows, _RESAMPLES - start), runs))
            with np.errstate(divide="ignore"):
                erts.append(self.evaluations[drawn].sum(axis=1) / self.solved[drawn].sum(axis=1))
        low, high = np.percentile(np.concatenate(erts), [2.5, 97.5], method="nearest")
        return float(low), float(high)


def target(group: Group) -> float | None:
    """The error under which a run counts as solved."""
    if group.family == OBJECTIVE:
        return group.config.get("stop_error") or None
    return (group.config["stop_error"] or _PAPER_GOAL) if group.family == "dde" else None


def attempts(group: Group) -> Attempts:
    """Empty where there is no target."""
    if target(group) is None or "solved" not in group.runs:
        return Attempts(np.empty(0), np.empty(0, bool))
    solved = group.runs["solved"] > 0
    evaluations = group.runs["evaluations"].astype(np.float64)
    if group.trace and not group.may_stop_early:
        # These runs went on past the goal, so only the trace knows when they reached it.
        trace = group.trace
        rows = np.flatnonzero((trace["train_error"] < _PAPER_GOAL) & np.isin(trace["run"], group.finished[solved]))
        runs, first = np.unique(trace["run"][rows], return_index=True)
        evaluations[np.searchsorted(group.finished, runs)] = trace["evaluations"][rows[first]]
    return Attempts(evaluations, solved)
