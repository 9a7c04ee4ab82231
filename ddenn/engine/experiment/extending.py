"""Gives the runs of a file more iterations or evaluations, and takes up those that were cut short.

A run's last iteration is not like the others: it adds a trace row, and a budget may cut it short. So a run that ended
at its limit goes back to its last state, which the longer run passes through as well.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.config import LIMITS
from ddenn.engine.loop import Stop
from ddenn.engine.store.results import Results


def is_shorter(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether `wanted` raises a limit of `stored`, and lowers none."""
    old = np.array([stored.get(name) or math.inf for name in LIMITS], float)
    new = np.array([wanted.get(name) or math.inf for name in LIMITS], float)
    return bool((old <= new).all() and (old < new).any())


def reached_limit(runs: Columns, config: Mapping[str, Any]) -> np.ndarray:
    """Says of each finished run whether a limit may have ended it. The others stopped early, and would do so again."""
    budget = config.get("evaluations")
    if "stop" in runs:
        return (runs["stop"] == Stop.ITERATIONS) | (runs["evaluations"] >= (budget or math.inf))

    reached = runs["iterations"] >= config["iterations"]
    if budget:
        # A run may end below its budget, if that has no room for a whole iteration.
        per_iteration = runs["evaluations"] / np.maximum(runs["iterations"], 1)
        reached |= (runs["iterations"] == 0) | (runs["evaluations"] + 2 * per_iteration >= budget)
    return reached


def was_cut_short(runs: Columns) -> np.ndarray:
    """Says of each finished run that has a `stop` whether it goes on when it is started again."""
    return np.isin(runs["stop"], (Stop.CALLBACK, Stop.FAILURES))


def forget(results: Results, runs: np.ndarray) -> None:
    """Removes these runs from every table."""

    def without(table: Columns) -> Columns:
        return take(table, ~np.isin(run_numbers(table), runs))

    results.runs = without(results.runs)
    results.trace = without(results.trace)
    results.checkpoint = without(results.checkpoint)
    results.last_states = without(results.last_states)

    record = {name: without(table) for name, table in results.record.items()}
    results.record = {name: table for name, table in record.items() if len(table["run"])}


def reopen(results: Results, runs: np.ndarray, state_after: Callable[[Columns], Columns] | None = None) -> int:
    """Makes these finished `runs` paused ones, and gives how many of them must start again.

    `state_after` makes a state from the row of /runs, for a run of which none was kept.
    """
    reopened = np.isin(run_numbers(results.last_states), runs)
    states = take(results.last_states, reopened)
    results.last_states = {} if reopened.all() else take(results.last_states, ~reopened)

    trace_rows = dict(zip(run_numbers(states).tolist(), states.pop("trace_rows", ()), strict=True))
    if results.checkpoint and states.keys() != results.checkpoint.keys():  # they could not share a table
        states, trace_rows = {}, {}

    keep = np.ones(len(results.trace["run"]), bool)
    for run in runs.tolist():
        first, last = np.searchsorted(results.trace["run"], [run, run + 1])
        if run not in trace_rows and state_after:
            states = stack([states, state_after(take(results.runs, results.runs["run"] == run))])
            trace_rows[run] = last - first
        keep[first + trace_rows.get(run, 0) : last] = False

    results.trace = take(results.trace, keep)
    results.runs = take(results.runs, ~np.isin(results.runs["run"], runs))
    results.checkpoint = stack([results.checkpoint, states])
    return len(runs) - len(trace_rows)
