"""Rank 0's work before a search: it loads the problem that a request names, and makes the head of a result file."""

import os
import platform
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.data.problems import load_problem
from ddenn.engine.config import Request
from ddenn.engine.experiment.rows import setup_on_rows
from ddenn.engine.setup import Setup
from ddenn.engine.store.results import Results, read_results
from ddenn.engine.trainer import Trainer
from ddenn.errors import InputError
from ddenn.functions.objective import setup_of_objective
from ddenn.model import best_row
from ddenn.optimisers.comparison import best
from ddenn.optimisers.settings import NamedPoints, Start


def load_setup(
    request: Request,
    load: Callable[..., Any] | None = None,
    as_released: bool = False,
    planned_for: Mapping[str, Any] | None = None,
) -> Setup:
    """`load` reads the data, and may remember them from an earlier request.

    With `as_released`, presets and tables mean what they did in the release that first had this kind of problem. A
    user's problem gets the preset that was `planned_for` these limits.
    """
    start, given, earlier = request.given.get("start"), sorted(request.given), None
    sources: tuple[Path, ...] = ()
    if isinstance(start, NamedPoints) and not request.is_own_objective:
        raise InputError("--start must be numbers or a result file, since a network's weights have no names")
    if start is not None and not isinstance(start, Start | NamedPoints):
        earlier, sources = _read_start(Path(start)), (Path(start),)
        request = replace(request, given=request.given | {"start": _best_of(earlier, Path(start))})
    if request.is_own_objective:
        setup = setup_of_objective(request, earlier, as_released, planned_for)
    else:
        setup = setup_on_rows(request, load or load_problem, as_released)
    return replace(setup, sources=setup.sources + sources, facts=setup.facts | {"given": given})


def _read_start(path: Path) -> Results:
    try:
        return read_results(path, ("runs", "evaluations"))
    except InputError as error:
        raise InputError(f"--start must be numbers or a result file, but {error}") from None


def _best_of(results: Results, path: Path) -> Start:
    """Of the finished runs, or else of the evaluations so far."""
    points, rows = results.runs.get("x", results.runs.get("weights", np.empty(0))), results.record.get("evaluations")
    if len(points):
        return Start.at(points[best_row(results)])
    if rows and len(scored := np.flatnonzero(rows["status"] == b"ok")):
        return Start.at(rows["x"][scored[best(rows["error"][scored])]])
    raise InputError(f"{path} holds no finished run to start from (--start)")


def empty_results(setup: Setup, trainer: Trainer, planned_runs: int) -> Results:
    libraries = [name for name in ("ddenn", "numpy", "numba", "h5py") if name in sys.modules]
    versions = {name: sys.modules[name].__version__ for name in libraries}
    runs, trace = trainer.measure({})
    return Results(
        config=setup.config.describe(),
        data_digest=setup.digest,
        planned_runs=planned_runs,
        versions=versions | {"python": platform.python_version()},
        facts=setup.facts | {"sources": [os.path.abspath(path) for path in setup.sources]},
        model=trainer.model | setup.model,
        effort={"seconds": 0.0, "evaluations": 0},
        runs=runs,
        trace=trace,
    )
