"""Runs a search for a caller in Python: it joins the ranks, and turns the engine's warnings into Python's."""

import hashlib
import inspect
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from ddenn.cli.console import Console
from ddenn.engine.cluster.joining import joined
from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.experiment.assignment import Assignment, Launch
from ddenn.engine.experiment.continuing import assignment_for
from ddenn.engine.experiment.running import run_experiment
from ddenn.engine.request import Call, Request
from ddenn.engine.store.results import Results
from ddenn.errors import InputError
from ddenn.kernels.blas import one_blas_thread
from ddenn.methods import METHODS
from ddenn.options import as_keywords

_PACKAGE = os.path.dirname(__file__) + os.sep


def warn_caller(message: str) -> None:
    """Gives a warning that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


class _Watcher(Console):
    """Keeps the warnings for the result's message. Without progress to show, it gives them as Python's own."""

    def __init__(self, quiet: bool, title: str) -> None:
        super().__init__(quiet, title)
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        self.warnings.append(as_keywords(message))
        super().warn(message)

    def _say(self, kind: str, message: str) -> None:
        if self.quiet:
            warn_caller(as_keywords(message))
        else:
            super()._say(kind, as_keywords(message))


def search(
    method: Any,
    problem: Any,
    goals: Mapping[str, Any],
    callback: Callable[..., bool] | None,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    checkpoint_every: float = 60,
    ranks_per_run: int | None = None,
    comm: Any = None,
    progress: bool = False,
    **values: Any,
) -> tuple[Results, list[str]]:
    """Gives every rank the results and the warnings. `problem` is a name, a path or a `Problem`."""
    is_named = isinstance(problem, str | os.PathLike)
    call = Call(None if is_named else problem, goals, callback)
    request = Request.parse(method, str(problem) if is_named else problem.name, values, call)
    launch = Launch.parse(overwrite, checkpoint_every, ranks_per_run)
    path = None if out is None else Path(out)
    is_search = request.is_own_objective and METHODS[request.method].on_scores
    watcher = _Watcher(not progress, "searching" if is_search else "training")

    def assign() -> Assignment:
        assignment = assignment_for(request, path, launch)
        for notice in assignment.setup.notices:
            watcher.note(notice)
        return assignment

    threads = nullcontext() if request.is_own_objective else one_blas_thread()
    with threads, joined(comm, heed_signals=path is not None) as cluster, closing(watcher):
        _require_one_call(cluster, request)
        results = run_experiment(cluster, assign, watcher, request.call)
        if results and not request.is_own_objective:
            from ddenn.report.warnings import warnings_for

            for warning in warnings_for(results):
                watcher.note(warning)
        results, messages = cluster.broadcast((results, watcher.warnings))

    assert results
    return results, messages


def _require_one_call(cluster: Cluster, request: Request) -> None:
    """Compares what the ranks ask for. Whether their functions give the same values is found by scoring a point."""
    if cluster.size == 1:
        return

    problem = request.call.problem
    if problem is not None and request.call.goals:
        problem = problem.with_goals(request.call.goals)
    call = hashlib.sha256(repr((request, problem and problem.describe())).encode()).digest()

    if len(set(cluster.all_gather(call))) > 1:
        raise InputError(
            "the ranks were given different problems or settings, but they search together; to have each "
            "search alone, pass comm=MPI.COMM_SELF or set DDENN_MPI=0"
        )
