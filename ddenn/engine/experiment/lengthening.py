"""Gives the runs of a file more iterations or evaluations, and takes up those that were cut short.

A run's last iteration is not like the others: it adds a trace row, and a budget may cut it short. So a run that ended
at its limit goes back to its last state, which the longer run passes through as well.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.config import Config
from ddenn.engine.plain import Stop
from ddenn.engine.store.results import Results

_LIMITS = ("iterations", "evaluations")


def limits_of(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: config.get(name) for name in _LIMITS}


def why_length_matters(config: Config) -> str | None:
    """Why its runs cannot be made longer, if that is so. Those of a user's problem go on from where they were."""
    return config.settings.length_matters() if config.kind == "rows" else None


def is_shorter(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether `wanted` raises a limit of `stored`, and lowers none."""
    old, new = (np.array([config.get(name) or math.inf for name in _LIMITS], float) for config in (stored, wanted))
    return bool((old <= new).all() and (old < new).any())


def reached_limit(runs: Columns, config: Mapping[str, Any]) -> np.ndarray:
    """For each finished run, whether a limit may have ended it. The others stopped early, and would do so again."""
    budget = config.get("evaluations")
    if "stop" in runs:
        return (runs["stop"] == Stop.ITERATIONS) | (runs["evaluations"] >= (budget or math.inf))
    reached = runs["iterations"] >= config["iterations"]
    if budget:
        # A run may end below its budget, if that has no room for a whole iteration.
        an_iteration = runs["evaluations"] / np.maximum(runs["iterations"], 1)
        reached |= (runs["iterations"] == 0) | (runs["evaluations"] + 2 * an_iteration >= budget)
    return reached


def was_cut_short(runs: Columns) -> np.ndarray:
    """For each finished run of a user's problem, whether it goes on when it is started again."""
    return np.isin(runs["stop"], (Stop.CALLBACK, Stop.FAILURES))


def _with_a_value(results: Results) -> np.ndarray:
    """The runs of a user's problem in which some evaluation has succeeded."""
    rows = results.record.get("evaluations")
    found = [
        table["run"][table["error"] < math.inf] for table in (results.runs, results.checkpoint) if "error" in table
    ]
    return np.unique(np.concatenate([*found, rows["run"][rows["status"] == b"ok"] if rows else []]))


def holds_no_value(results: Results) -> bool:
    return not len(_with_a_value(results))


def to_begin_anew(results: Results) -> np.ndarray:
    """The runs of a user's problem that ended, or were refused, with nothing but failures. The cause may be mended."""
    if "stop" not in results.runs:
        return np.empty(0, np.int64)
    rows = results.record.get("evaluations")
    refused = rows["run"][rows["status"] == b"missing"] if rows else results.runs["run"][:0]
    return np.setdiff1d(np.concatenate([results.runs["run"], refused]), _with_a_value(results))


def forget(results: Results, runs: np.ndarray) -> None:
    def without(table: Columns) -> Columns:
        return take(table, ~np.isin(run_numbers(table), runs))

    results.runs, results.trace = without(results.runs), without(results.trace)
    results.checkpoint, results.last_states = without(results.checkpoint), without(results.last_states)
    results.record = {name: rows for name, table in results.record.items() if len((rows := without(table))["run"])}


def reopen(results: Results, runs: np.ndarray, state_after: Callable[[Columns], Columns] | None = None) -> int:
    """Makes these finished `runs` paused ones, and gives how many of them must start again.

    `state_after` makes a state from the row of /runs, for a run of which none was kept.
    """
    reopened = np.isin(run_numbers(results.last_states), runs)
    states, results.last_states = take(results.last_states, reopened), take(results.last_states, ~reopened)
    rows_kept = dict(zip(run_numbers(states).tolist(), states.pop("trace_rows", ()), strict=True))
    if results.checkpoint and states.keys() != results.checkpoint.keys():  # another version of ddenn saved them
        states, rows_kept = {}, {}
    traced = results.trace["run"]
    keep = np.ones(len(traced), bool)
    for run in runs.tolist():
        first, last = np.searchsorted(traced, [run, run + 1])
        if run not in rows_kept and state_after:
            states = stack([states, state_after(take(results.runs, results.runs["run"] == run))])
            rows_kept[run] = last - first
        keep[first + rows_kept.get(run, 0) : last] = False
    results.trace = take(results.trace, keep)
    results.runs = take(results.runs, ~np.isin(results.runs["run"], runs))
    results.checkpoint = stack([results.checkpoint, states])
    results.last_states = results.last_states if len(run_numbers(results.last_states)) else {}
    return len(runs) - len(rows_kept)
