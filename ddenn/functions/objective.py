"""A user's problem joined to a search: its settings, its trainer, and the check that it has not changed."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.config import Config, Request
from ddenn.engine.plain import Stop
from ddenn.engine.plain_trainer import PlainTrainer, candidates_at_once
from ddenn.errors import InputError
from ddenn.functions.network import NetworkProblem
from ddenn.functions.problem import Problem
from ddenn.methods import METHODS
from ddenn.optimisers.protocol import Optimiser, Space
from ddenn.optimisers.settings import MOST_ITERATIONS, settle
from ddenn.setup import Setup
from ddenn.streams import NOISE, NumpyDraws
from ddenn.user_code import load_reference

MOST_HELD = 2**27  # candidates of one ask, times variables
_EVALUATIONS_A_VARIABLE, _MOST_BY_DEFAULT = 10_000, 2_000_000


class Call(NamedTuple):
    """What a rank's own call of the library was given. It is never sent to another rank, so it need not pickle."""

    problem: Problem | None
    callback: Callable[[Optimiser, int, int], bool] | None  # takes the iteration and the evaluations too


CALL: ContextVar[Call] = ContextVar("call", default=Call(None, None))  # noqa: B039 - it is immutable


def find_problem(reference: str | None) -> Problem:
    problem = CALL.get().problem if reference is None else load_reference(reference)
    if not isinstance(problem, Problem):
        remedy = "; give it bounds with ddenn.Problem(f, bounds)" if callable(problem) else ""
        raise InputError(f"{reference} is a {type(problem).__name__}, not a ddenn.Problem{remedy}")
    return problem


def _shaped(problem: Problem, hidden: Any) -> Problem:
    return problem.with_hidden(hidden) if hidden is not None and isinstance(problem, NetworkProblem) else problem


@dataclass
class ObjectiveScorer:
    """Each rank finds the problem for itself: by its reference, or else in its own call."""

    reference: str | None
    hidden: Any
    seed: int
    call_size: int

    @cached_property
    def problem(self) -> Problem:
        return _shaped(find_problem(self.reference), self.hidden)

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        return self.problem.errors(candidates, lambda: NumpyDraws(self.seed, run).generator(iteration, NOISE))


def _optimiser(method: str, space: Space, settings: Any, run: int) -> Optimiser:
    x0 = settings.start.points if settings.start else None
    make: Any = METHODS[method].optimiser
    return make(space, settings, NumpyDraws(settings.seed, run), x0)


class ObjectiveTrainer(PlainTrainer):
    def __init__(self, method: str, problem: Problem, scorer: ObjectiveScorer, settings: Any) -> None:
        super().__init__(settings, replace(scorer), partial(_optimiser, method, problem.space, settings))
        self.model = problem.describe()

    def stop_early(self, optimiser: Optimiser, iteration: int, evaluations: int) -> Stop:
        stop, callback = super().stop_early(optimiser, iteration, evaluations), CALL.get().callback
        return (stop or Stop.CALLBACK) if callback and callback(optimiser, iteration, evaluations) else stop

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self.nothing_observed()
        runs = {name: observed[name] for name in ("run", "evaluations", "error", "diversity", "x", "stop")}
        runs |= {"iterations": observed["iteration"], "solved": (observed["stop"] == Stop.GOAL).astype(np.uint8)}
        trace = {name: column for name, column in observed.items() if name not in ("x", "stop", "finished")}
        return {name: column[observed["finished"]] for name, column in runs.items()}, trace


def _settings(request: Request, problem: Problem) -> Any:
    """Without a budget of evaluations or iterations, the paper preset has its paper's, and the tuned one its own."""
    given, space = dict(request.given), problem.space
    if request.preset == "tuned" and not given.keys() & {"iterations", "evaluations"}:
        given["evaluations"] = min(_EVALUATIONS_A_VARIABLE * space.size, _MOST_BY_DEFAULT)
    if isinstance(problem, NetworkProblem):
        given["hidden"] = problem.network.hidden
    method: Any = METHODS[request.method]
    preset = method.preset(request.preset, space, given) | {"stop_error": 0.0}
    settings: Any = settle(method.settings, preset, given)
    if (held := candidates_at_once(settings) * space.size) > MOST_HELD:
        raise InputError(f"the candidates of one step would hold {held:,} numbers, and the limit is {MOST_HELD:,}")
    if settings.start:
        _check_start(settings.start.points, space)
    if settings.evaluations and "iterations" not in given:
        optimiser: Any = _optimiser(request.method, space, settings, 0)
        enough = math.ceil(settings.evaluations / optimiser.evaluations_an_iteration)
        settings = replace(settings, iterations=min(enough, MOST_ITERATIONS))
    return settings


def _check_start(points: np.ndarray, space: Space) -> None:
    if points.shape[1] != space.size:
        raise InputError(f"the start point has {points.shape[1]} numbers, but the problem has {space.size} variables")
    if len(outside := np.argwhere((points < space.low) | (points > space.high))):
        point, variable = outside[0]
        raise InputError(
            f"variable {variable} of the start point is {points[point, variable]:g}, outside its bounds "
            f"({space.low[variable]:g}, {space.high[variable]:g})"
        )


@cache
def _digests_before_any_call(problem: Problem, hidden: Any) -> tuple[str, str]:
    """An objective may change its own data, as a simulator does, but all cells of a job must agree on what it is."""
    return _shaped(problem, hidden).digests()


def setup_of_objective(request: Request) -> Setup:
    reference = None if request.in_memory else request.problem
    as_written, hidden = find_problem(reference), request.given.get("hidden")
    problem = _shaped(as_written, hidden)
    if not METHODS[request.method].optimiser:
        raise InputError(f"`ddenn {request.method}` needs a table; a problem of your own needs dde or cpso")
    request.require_kind(problem.kind)
    if "call_size" in request.given and not problem.vectorized:
        raise InputError("--call-size is for a vectorised objective")
    settings = _settings(request, problem)
    call_size = settings.call_size if problem.vectorized else 1
    scorer = ObjectiveScorer(reference, hidden, settings.seed, call_size)
    code_digest, digest = _digests_before_any_call(as_written, hidden) if reference else problem.digests()
    file, _, attribute = request.problem.rpartition(":")
    name = f"{Path(file).stem}.{attribute}" if reference and problem.name == "lambda" else problem.name
    return Setup(
        Config(request.method, name, request.preset, settings, request.options, problem.kind),
        digest,
        partial(ObjectiveTrainer, request.method, problem, scorer),
        {"variables": problem.space.size, "code_digest": code_digest},
        sources=(Path(file),) if reference and file.endswith(".py") else (),
        scores_as_before=partial(_scores_as_before, problem),
    )


def _scores_as_before(problem: Problem, runs: Columns, checkpoint: Columns) -> bool:
    """Whether the best point in a file still gets the error that is stored with it. This takes one evaluation."""
    points = [*runs.get("x", ()), *checkpoint.get("best", ())]
    errors = [*runs.get("error", ()), *checkpoint.get("error", ())]
    if problem.takes_rng or not np.isfinite(errors).any():
        return False
    best = int(np.argmin(errors))
    # Not to the last bit, since a vectorised function may round differently on one row than on many.
    return math.isclose(problem(points[best]), errors[best], rel_tol=1e-12)
