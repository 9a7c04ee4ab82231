"""Gives the runs of a file more iterations or evaluations.

A run's last iteration is not like the others: it adds a trace row, and a budget may cut it short. So a run that ended
at its limit goes back to its last checkpoint, which the longer run passes through as well.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.engine.plain import Stop
from ddenn.methods import Settings
from ddenn.store.results import Results

_LIMITS = ("iterations", "evaluations")


def limits_of(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: config.get(name) for name in _LIMITS}


def why_length_matters(settings: Settings) -> str | None:
    """Why a longer run would not begin as this one does, if that is so."""
    return settings.length_matters() if hasattr(settings, "length_matters") else "this search does not allow it"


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


def to_reopen(results: Results) -> np.ndarray:
    return results.runs["run"][reached_limit(results.runs, results.config)]


def reopen(results: Results, config: Mapping[str, Any]) -> int:
    """Makes `results` those of a paused job with the limits of `config`. Gives how many runs must start again."""
    runs, states = to_reopen(results), dict(results.last_states)
    rows_kept = dict(zip(run_numbers(states).tolist(), states.pop("trace_rows", ()), strict=True))
    if results.checkpoint and states.keys() != results.checkpoint.keys():  # another version of ddenn saved them
        states, rows_kept = {}, {}
    traced = results.trace["run"]
    keep = np.ones(len(traced), bool)
    for run in runs.tolist():
        keep[np.searchsorted(traced, run) + rows_kept.get(run, 0) : np.searchsorted(traced, run, "right")] = False
    results.trace = take(results.trace, keep)
    results.runs = take(results.runs, ~np.isin(results.runs["run"], runs))
    results.checkpoint, results.last_states = stack([results.checkpoint, states]), {}
    results.config |= {name: config[name] for name in _LIMITS if name in config}
    return len(runs) - len(rows_kept)
