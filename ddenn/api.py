"""ddenn from Python: `minimize`, `run`, `evaluations` and `objective`."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.calling import search, warn_caller
from ddenn.engine.request import Request
from ddenn.engine.store.results import read_results
from ddenn.errors import InputError
from ddenn.functions.description import Description
from ddenn.functions.module import UNCHANGING_SCORE, ModuleProblem, never_changed
from ddenn.functions.outcome import outcome_of
from ddenn.functions.problem import GOAL_KEYWORDS, Problem
from ddenn.functions.record import RecordLimit, missing_rows
from ddenn.methods import AUTO
from ddenn.optimisers.protocol import NO_BOUND
from ddenn.optimisers.settings import NamedPoints, Start
from ddenn.optimisers.settings import start as parse_start
from ddenn.options import checked, checked_argument, choice, in_keywords

if TYPE_CHECKING:
    import pandas as pd
    from scipy.optimize import OptimizeResult

    from ddenn.report.frames import Frames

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


class _Unstated(str):
    """The default of `method`, which gives way to differential evolution if one of that's own settings is named."""


_DEFAULT_METHOD = _Unstated(AUTO)


@in_keywords
def minimize(
    f: Callable[..., Any] | Problem,
    bounds: Any = None,
    method: str | Callable[..., Any] = _DEFAULT_METHOD,
    integer: Any = False,
    vectorized: bool = False,
    x0: Any = None,
    callback: Callable[..., Any] | None = None,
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
    method : {"auto", "dde", "cpso"} or callable
        The default search, differential evolution, cooperative PSO, or any optimiser: ``method(space, seed)`` must give
        an object with ``ask()`` and ``tell(points, errors)``, whose random numbers all follow from the seed. A call
        that gives no method, but names a setting of differential evolution or the paper preset, gets "dde".
    x0 : array_like or dict, optional
        A point, or a list of points, to score first. With it, `bounds` may be left out, and the search then works at
        the scale of the first point, or of the setting ``step``.
    callback : callable, optional
        Called on rank 0 after each iteration with the result so far. A true value, or StopIteration, ends the run.
        As in SciPy, a callback with two parameters gets the best point and a number that grows to 1, which here is
        the share of the budget that is spent.
    out : path, optional
        An HDF5 file for every evaluation, the trace and the checkpoint. The same call continues it, and a larger budget
        takes it further. Without it, nothing is saved.
    **settings
        The keywords of `Problem`, such as ``objective`` and ``constraints``; any setting of the method, such as
        ``evaluations=10_000`` or ``timeout=600``; and the keywords of `run` apart from ``runs``. The default budget is
        10,000 evaluations for each variable and at most two million, or 1,000 for a `Program`.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With ``x``, ``fun``, ``nfev``, ``nit``, ``failures``, ``success``, ``converged`` and ``message``. ``x`` is a
        dict if the variables have names. ``fun`` is what was minimised: minus the gain for ``objective="-gain"``.
        ``success`` is false if no feasible point was found, the callback or failures ended the run, or a given
        ``stop_error`` was not reached. ``converged`` says whether a local search has ended at the best point. Where
        they apply there are also ``outputs``, the ``active`` constraints, the ``front`` of several objectives, a fit's
        ``residuals``, ``stderr``, ``independent_stderr`` and ``correlation``, ``fun_stderr`` under noise, a network's
        ``model``, and the ``folder`` of a program's best evaluation.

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
    centre = None
    if bounds is None and x0 is not None and not isinstance(f, Problem):
        bounds, centre = _without_bounds(x0, integer)
        if method != AUTO:
            raise InputError('only the method "auto" can search without bounds')
        method = AUTO
    problem = f if isinstance(f, Problem) else Problem(f, bounds, integer, vectorized, settings.pop("name", None))
    if centre is not None:
        problem = problem.centred_on(centre)

    if "runs" in settings:
        raise InputError("minimize makes one run; ddenn.run makes several")
    for name in sorted(settings.keys() & _IN_PLACE_OF_SCIPYS.keys()):
        raise InputError(f"minimize has no {name}; use {_IN_PLACE_OF_SCIPYS[name]}")
    if x0 is not None and "start" in settings:
        raise InputError("x0 and start both say where to begin; give one of them")
    if callback is not None and not callable(callback):
        raise InputError(f"the callback must be a function, not {type(callback).__name__}")

    settings |= {"runs": 1, "out": out} | ({} if x0 is None else {"start": x0})
    goals = _take_goals(settings)
    stated = None if isinstance(method, _Unstated) else method
    results, warnings = search(stated, problem, goals, callback and partial(_call_back, callback), **settings)

    result = OptimizeResult(outcome_of(results, problem.variables, has_file=out is not None))
    if isinstance(problem, ModuleProblem):
        result.model = problem.model_at(result.x)
        if never_changed(results.record):
            result.success = False
            warnings.append(UNCHANGING_SCORE)
            warn_caller(UNCHANGING_SCORE)
    result.message += "".join(f" Warning: {warning}." for warning in warnings)
    return result


def _without_bounds(x0: Any, integer: Any) -> tuple[Any, np.ndarray]:
    """Gives the widest bounds there are, for the variables of a start point, and that point's numbers."""
    if np.any(integer):
        raise InputError("an integer needs bounds")

    start = checked_argument("x0", x0, parse_start)
    if isinstance(start, NamedPoints):
        numbers = checked_argument("x0", list(start.points[0].values()), parse_start)
        return dict.fromkeys(start.points[0], (-NO_BOUND, NO_BOUND)), numbers.points[0]
    if not isinstance(start, Start):
        raise InputError("without bounds, x0 must be a point")
    return np.full((start.points.shape[1], 2), [-NO_BOUND, NO_BOUND]), start.points[0]


def _take_goals(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings.pop(name) for name in GOAL_KEYWORDS if name in settings}


def _call_back(
    callback: Callable[..., Any],
    problem: Problem,
    values: np.ndarray,
    error: float,
    iteration: int,
    spent: int,
    share: float,
) -> bool:
    from scipy.optimize import OptimizeResult

    so_far = OptimizeResult(x=problem.variables.for_user(values), fun=error, nfev=spent, nit=iteration)
    try:
        return bool(_in_its_form(callback)(so_far, share))
    except StopIteration:
        return True


def _in_its_form(callback: Callable[..., Any]) -> Callable[[Any, float], Any]:
    """Adapts either of SciPy's two forms of callback, which their parameters tell apart."""
    try:
        parameters = inspect.signature(callback).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return lambda so_far, share: callback(so_far)
    needed = [
        own
        for own in parameters.values()
        if own.default is own.empty and own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
    ]
    if needed and needed[0].kind == needed[0].KEYWORD_ONLY:
        return lambda so_far, share: callback(intermediate_result=so_far)
    if "convergence" in parameters:
        return lambda so_far, share: callback(so_far.x, convergence=share)
    return lambda so_far, share: callback(so_far.x, share) if len(needed) == 2 else callback(so_far)


@in_keywords
def evaluations(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """Every evaluation in the result file of a problem of your own. It can be read while the job runs.

    Parameters
    ----------
    path : str or path
        The result file.

    Returns
    -------
    pandas.DataFrame
        A row for each evaluation, with ``run``, ``evaluation``, each variable (``x0``, ``x1`` and so on if they have no
        names), each output, ``status``, ``seconds``, the ``error`` that was minimised, and the ``cause`` of a failure.
        The status is ok, nan, failed, missing (an output), timeout or crashed. With constraints there is ``feasible``.
        If the file lacks some evaluations, a warning says so, and ``attrs["missing"]`` counts them.

    Examples
    --------
    >>> import ddenn
    >>> _ = ddenn.minimize(lambda p: (p["n"] - 3) ** 2, {"n": ddenn.Integer(1, 5)}, out="tried.h5")
    >>> ddenn.evaluations("tried.h5").sort_values("n").error.tolist()
    [4.0, 1.0, 0.0, 1.0, 4.0]
    """
    results = read_results(Path(path), ("trace", "evaluations", "causes"))
    if "kind" not in results.config:
        raise InputError(
            f"{path} holds models of labelled rows; only a problem of your own has its evaluations recorded"
        )
    if "evaluations" not in results.record and results.trace["evaluations"].any():
        raise InputError(f"{path} has no record of evaluations, since ddenn {results.versions['ddenn']} kept none")

    description = Description.of(results.model)
    limit = RecordLimit.of(results.config["record_limit"], description.variables.size)
    missing = missing_rows(results.record, results.trace, limit, results.config["count_repeats"])
    if missing:
        cause = "they were quicker to make than to store" if limit.is_default else "they are past its record_limit"
        warn_caller(f"{path} lacks {missing:,} evaluations, since {cause}; it has each that failed or improved")

    table = description.table(results.record)
    table.attrs["missing"] = missing
    return table


@in_keywords
def run(method: str | Callable[..., Any], problem: Problem | str | os.PathLike[str], **settings: Any) -> "Frames":
    """Does what `ddenn dde`, `cpso`, `circuit` or `minimize` does, and gives the results as `load` would.

    Parameters
    ----------
    method : {"dde", "cpso", "circuit", "auto"} or callable
        The command's name, "auto" for the default search, or an optimiser of your own as `minimize` takes it.
    problem : Problem, str or path
        A problem of your own, or what the command takes: a name such as "monk1", a table, "task.py:problem" or
        "amp.toml".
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
        Whether to show progress and warnings on standard error. Otherwise warnings are Python's own.
    **settings
        ``preset``, any setting or data option, with ``_`` for ``-``, and the keywords of `Problem`.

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

    if not isinstance(problem, Problem | str | os.PathLike):
        raise InputError(f"the problem must be a ddenn.Problem, a name or a path, not {type(problem).__name__}")

    goals = _take_goals(settings)
    results, _ = search(method, problem, goals, None, **settings)
    return frames_of([results])


@in_keywords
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
    from ddenn.rows_objective import RowsObjective

    return RowsObjective(Request.parse(checked("method", method, choice("dde", "cpso")), str(problem), settings))
