"""ddenn from Python: `minimize`, `run` and `objective`."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.cli.console import Console
from ddenn.cluster.joining import joined
from ddenn.cluster.ranks import Cluster
from ddenn.config import RANKS, RUNS, Request
from ddenn.engine.plain import Stop
from ddenn.errors import InputError
from ddenn.experiment.assigning import assignment_for
from ddenn.experiment.conduct import Assignment, conduct
from ddenn.functions.objective import CALL, Call
from ddenn.functions.problem import Problem
from ddenn.kernels.blas import one_blas_thread
from ddenn.methods import METHODS
from ddenn.networks.dense import dense_model
from ddenn.optimisers.protocol import Optimiser
from ddenn.options import checked, choice, number
from ddenn.store.results import Results
from ddenn.user_code import UserCodeError

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

    from ddenn.report.frames import Frames

_LOG = logging.getLogger("ddenn")
_LOG.addHandler(logging.NullHandler())
_IN_PLACE_OF_SCIPYS = {
    "args": "functools.partial(f, ...)",
    "disp": "progress",
    "integrality": "integer",
    "maxiter": "iterations or evaluations",
    "popsize": "population",
    "recombination": "crossover",
    "rng": "seed",
    "tol": "stop_error",
    "workers": "mpirun",
}
_MESSAGES = {
    Stop.ITERATIONS: "All iterations are done.",
    Stop.EVALUATIONS: "The budget of evaluations is spent.",
    Stop.GOAL: "The error fell below stop_error.",
    Stop.CALLBACK: "The callback asked to stop.",
}


def minimize(
    f: Callable[..., Any] | Problem,
    bounds: Any = None,
    method: str = "dde",
    integer: Any = False,
    vectorized: bool = False,
    x0: Any = None,
    callback: Callable[["OptimizeResult"], Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> "OptimizeResult":
    """Minimises a function, in one run of the tuned preset.

    Under mpirun or srun every rank makes the same call, the ranks share the evaluations, and each gets the result.
    The result is the same on any number of ranks.

    Parameters
    ----------
    f, bounds, integer, vectorized
        As `Problem` takes them. `f` may also be a `Problem` or a `NetworkProblem`, which has its own bounds.
    method : {"dde", "cpso"}
        Differential evolution or cooperative PSO.
    x0 : array_like, optional
        A point, or rows of points, to score first.
    callback : callable, optional
        Called on rank 0 after each iteration with the result so far. A true value, or StopIteration, ends the run.
    out : path, optional
        An HDF5 file for the trace and the checkpoint. The same call continues it. Without it, nothing is written.
    **settings
        Any setting of the method, such as ``evaluations=10_000`` or ``seed=1``, and the keywords of `run` apart from
        ``runs``. The default budget is 10,000 evaluations for each variable, and at most two million.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With ``x``, ``fun``, ``nfev``, ``nit``, ``success`` and ``message``, and for a network ``model``. ``success`` is
        false if no finite error was found, the callback ended the run, or a given ``stop_error`` was not reached.

    Examples
    --------
    >>> import ddenn
    >>> result = ddenn.minimize(lambda x: (x[0] - 1) ** 2 + abs(x[1] + 2), [(-5, 5), (-5, 5)], evaluations=4000)
    >>> result.x.round(4).tolist(), result.nfev
    ([1.0, -2.0], 4000)
    """
    from scipy.optimize import OptimizeResult

    if isinstance(f, Problem) and (bounds is not None or np.any(integer) or vectorized):
        raise InputError("a Problem has its own bounds, integer and vectorized; give them there")
    problem = f if isinstance(f, Problem) else Problem(f, bounds, integer, vectorized)
    if "runs" in settings:
        raise InputError("minimize makes one run; ddenn.run makes several")
    for name in sorted(settings.keys() & _IN_PLACE_OF_SCIPYS.keys()):
        raise InputError(f"minimize has no {name}; use {_IN_PLACE_OF_SCIPYS[name]}")
    if x0 is not None and "start" in settings:
        raise InputError("x0 and start both say where to begin; give one of them")
    if callback is not None and not callable(callback):
        raise InputError(f"the callback must be a function, not {type(callback).__name__}")

    def report(optimiser: Optimiser, iteration: int, evaluations: int) -> bool:
        assert callback
        so_far = OptimizeResult(x=optimiser.best.copy(), fun=optimiser.error, nfev=evaluations, nit=iteration)
        try:
            return bool(callback(so_far))
        except StopIteration:
            return True

    start = {} if x0 is None else {"start": x0}
    results = _search(method, problem, report if callback else None, runs=1, out=out, **start, **settings)
    return OptimizeResult(_outcome(results))


def _outcome(results: Results) -> dict[str, Any]:
    row = {name: column[0] for name, column in results.runs.items()}
    stop, found = Stop(row["stop"]), bool(np.isfinite(row["error"]))
    fell_short = bool(results.config["stop_error"]) and stop != Stop.GOAL
    outcome = {
        "x": row["x"].copy(),
        "fun": float(row["error"]),
        "nfev": int(row["evaluations"]),
        "nit": int(row["iterations"]),
        "success": found and stop != Stop.CALLBACK and not fell_short,
        "message": _MESSAGES[stop] if found else "The objective gave no finite value.",
    }
    if "network" in results.model:
        outcome["model"] = dense_model(results.model["network"], row["x"], 0)
    return outcome


def run(method: str, problem: Problem | str | os.PathLike[str], **settings: Any) -> "Frames":
    """Does what `ddenn dde`, `ddenn cpso` or `ddenn circuit` does, and gives the results as `load` would.

    Parameters
    ----------
    method : {"dde", "cpso", "circuit"}
        The command's name.
    problem : Problem, str or path
        A problem of your own, or what the command takes: a name such as "monk1", a table, or "task.py:problem".
    runs : int, optional
        Independent runs. The default is the command's.
    out : path, optional
        The result file, which the same call continues. Without it, nothing is written. With it, SIGUSR1, SIGTERM and
        Ctrl-C save a checkpoint and raise `Paused`.
    overwrite, checkpoint_every, ranks_per_run, same_objective
        As the flags of those names.
    comm : mpi4py.MPI.Comm, optional
        The ranks that make this call. The default is all that the launcher started.
    progress : bool
        Whether to show progress and warnings on standard error. Otherwise warnings go to the logger "ddenn".
    **settings
        ``preset``, and any setting or data option, with ``_`` for ``-``.

    Returns
    -------
    runs, trace : pandas.DataFrame
        On every rank.

    Examples
    --------
    >>> import ddenn
    >>> runs, trace = ddenn.run("dde", "monk1", runs=3, phi=0.2)
    >>> len(runs), bool(runs.test_accuracy.mean() > 0.8)
    (3, True)
    """
    from ddenn.report.frames import frames_of

    return frames_of([_search(method, problem, None, **settings)])


class _Logged:
    def warn(self, message: str) -> None:
        _LOG.warning(message)

    note = warn

    def show(self, done: float, runs: int) -> None:
        pass

    def close(self) -> None:
        pass


def _search(
    method: str,
    problem: Problem | str | os.PathLike[str],
    on_iteration: Callable[[Optimiser, int, int], bool] | None,
    /,
    *,
    runs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    checkpoint_every: float = 60,
    ranks_per_run: int | None = None,
    comm: Any = None,
    progress: bool = False,
    **settings: Any,
) -> Results:
    method = checked("method", method, choice(*METHODS))
    if not isinstance(problem, Problem | str | os.PathLike):
        raise InputError(f"the problem must be a ddenn.Problem, a name or a path, not {type(problem).__name__}")
    own = problem if isinstance(problem, Problem) else None
    request = Request.parse(method, own.name if own else str(problem), settings, in_memory=own is not None)
    count = checked("runs", METHODS[method].default_runs if runs is None else runs, RUNS)
    interval = checked("checkpoint_every", checkpoint_every, number(0, 1e9))
    sharing = checked("ranks_per_run", ranks_per_run, RANKS)
    path = None if out is None else Path(out)
    watcher: Any = Console(quiet=False) if progress else _Logged()
    notify = watcher.note if progress else partial(warnings.warn, stacklevel=2)

    def assign() -> Assignment:
        assignment = assignment_for(request, path, count, overwrite, interval)
        for notice in assignment.setup.notices:
            notify(notice)
        return assignment._replace(ranks_per_run=sharing)

    threads = nullcontext() if request.is_own_objective else one_blas_thread()
    token = CALL.set(Call(own, on_iteration))
    try:
        with threads, joined(comm, heed_signals=path is not None) as cluster, closing(watcher):
            _require_one_call(cluster, request, own, count)
            results = cluster.broadcast(conduct(cluster, assign, watcher))
    except UserCodeError as failure:
        if failure.original is None:
            raise
        failure.original.add_note(str(failure))
        raise failure.original from None
    finally:
        CALL.reset(token)
    assert results
    return results


def _require_one_call(cluster: Cluster, request: Request, problem: Problem | None, runs: int) -> None:
    if cluster.size > 1:
        call = repr((request, runs, problem and problem.digests()[0]))
        if len(set(cluster.all_gather(call))) > 1:
            raise InputError(
                "the ranks were given different problems or settings, but they search together; to have each "
                "search alone, pass comm=MPI.COMM_SELF or set DDENN_MPI=0"
            )


def objective(problem: str | os.PathLike[str], method: str = "dde", **settings: Any) -> Problem:
    """A network on labelled rows as a function of its weights, for any other optimiser to minimise.

    Parameters
    ----------
    problem : str or path
        A name such as "monk1", a table, or a folder of images.
    method : {"dde", "cpso"}
        Whose network it is: the integer one or the perceptron.
    **settings
        ``preset``, and the settings and data options that shape the network and its error.

    Returns
    -------
    Problem
        Call it on a point, or on rows of points, for the training error as the method's fast scorer gives it. It has
        ``bounds`` and ``integer``, and ``measure(x)`` gives a point's training and test accuracy.

    Examples
    --------
    >>> import ddenn
    >>> monk = ddenn.objective("monk1")
    >>> len(monk.bounds), monk([0] * 36), monk.measure([0] * 36)["test_accuracy"]
    (36, 0.5, 0.5)
    """
    from ddenn.experiment.rows import RowsObjective

    return RowsObjective(Request.parse(checked("method", method, choice("dde", "cpso")), str(problem), settings))
