"""The whole settings of a search of a user's problem: the request's, laid over those of its preset."""

import math
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from ddenn.engine.request import Request
from ddenn.errors import InputError
from ddenn.functions.module import ModuleProblem
from ddenn.functions.network import NetworkProblem
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.methods import AUTO, METHODS, OWN
from ddenn.optimisers.protocol import NO_BOUND, Space
from ddenn.optimisers.settings import MOST_ITERATIONS, NamedPoints, Start, settle
from ddenn.optimisers.start import check_start
from ddenn.options import flag, options_of

MAX_HELD = 2**27  # the candidates of one ask, times the variables

# The default budget.
_EVALUATIONS_A_VARIABLE = 10_000
_MAX_DEFAULT_EVALUATIONS = 2_000_000
_EVALUATIONS_OF_A_PROGRAM = 1000


def settings_for(request: Request, problem: Problem) -> Any:
    """Without a budget of evaluations or iterations, the paper preset has its paper's, and the tuned one its own."""
    _check_request(request, problem)
    method, chosen = METHODS[request.method], _chosen_settings(request, problem)
    assert method.on_scores

    preset = {"stop_error": 0.0, "count_repeats": request.preset == "paper" and request.method != OWN}
    if method.on_scores.preset:
        preset |= resolve_name(method.on_scores.preset)(request.preset, problem.space, chosen)
    settings: Any = settle(method.settings, preset, chosen)
    _check_settings(request.method, settings, problem)

    if not settings.evaluations or "iterations" in chosen:
        return settings
    return replace(settings, iterations=_iterations_within_budget(request.method, settings, problem.space))


def _chosen_settings(request: Request, problem: Problem) -> dict[str, Any]:
    chosen = dict(request.chosen)
    if request.method != AUTO:
        chosen.pop("asynchronous", None)  # it is false, or has been refused

    is_tuned = request.preset == "tuned" or request.method == OWN
    if is_tuned and not request.given.keys() & {"iterations", "evaluations"}:
        usual = min(_EVALUATIONS_A_VARIABLE * problem.space.size, _MAX_DEFAULT_EVALUATIONS)
        chosen["evaluations"] = _EVALUATIONS_OF_A_PROGRAM if isinstance(problem.f, Program) else usual

    if isinstance(problem, NetworkProblem) and request.method != OWN:
        chosen["hidden"] = problem.network.hidden
    if problem.start is not None and not request.given.get("start"):
        chosen["start"] = Start.at(problem.start)
    if isinstance(chosen.get("start"), NamedPoints):
        chosen["start"] = Start.at([problem.variables.from_names(point) for point in chosen["start"].points])
    return chosen


def _iterations_within_budget(name: str, settings: Any, space: Space) -> int:
    """The limit of iterations matters only where the method's schedule follows it, or each has a known cost."""
    on_scores = METHODS[name].on_scores
    assert on_scores
    if not (settings.count_repeats or (name == "cpso" and settings.length_matters())):
        return MOST_ITERATIONS

    least = 1 if on_scores.replayed else resolve_name(on_scores.optimiser)(space, settings).evaluations_an_iteration
    return min(math.ceil(settings.evaluations / least), MOST_ITERATIONS)


def _check_request(request: Request, problem: Problem) -> None:
    if not METHODS[request.method].on_scores:
        raise InputError(f"`ddenn {request.method}` needs a table; a problem of your own needs `ddenn minimize`")
    for name in ("asynchronous", "parallel", "step") if request.method != AUTO else ():
        if request.given.get(name):
            raise InputError(f"{flag(name)} needs the default search, {_why_not_auto(request)}")
    given = {name: value for name, value in request.given.items() if name != "asynchronous"}
    replace(request, given=given).require_kind(problem.kind)

    if isinstance(problem, ModuleProblem) and "hidden" in request.given:
        raise InputError("--hidden does not apply to a module, which has its own layers")
    if isinstance(problem, ModuleProblem) and request.method != AUTO and problem.space.high.max() >= NO_BOUND:
        raise InputError('only the method "auto" can search without bounds; give the NetworkProblem a bound')

    handling, is_program = request.handling, isinstance(problem.f, Program)
    if "call_size" in request.given and not problem.vectorized:
        raise InputError("--call-size is for a vectorised objective")
    if handling.folder and not is_program:
        raise InputError("--folder is for a Program, and the objective is a function")
    if is_program and handling.ranks_per_evaluation:
        raise InputError("--ranks-per-evaluation is for a function; begin a program's command with mpirun or srun")
    if is_program and not problem.goals.objectives and not getattr(problem.f, "read", None):
        raise InputError("a program gives its outputs by name, so objective must say which to minimise")


def _why_not_auto(request: Request) -> str:
    if request.method_is_stated:
        return "which is the method auto; this method plans its own rounds"

    own_settings = sorted(request.given.keys() - options_of(METHODS[AUTO].settings).keys())
    return f"but {flag(own_settings[0]) if own_settings else 'the paper preset'} asks for differential evolution"


def _check_settings(method: str, settings: Any, problem: Problem) -> None:
    variables = problem.variables
    if method == OWN and not settings.optimiser:
        raise InputError("the method own needs an --optimiser, as FILE.py:NAME")
    if problem.goals.count > 1 and method != AUTO:
        raise InputError(
            "several objectives need the default search; this method, preset or setting minimises only one"
        )
    if problem.goals.count > 1 and settings.stop_error:
        raise InputError("--stop-error is for one objective")

    if method == AUTO and settings.step and not settings.start:
        raise InputError("--step is a distance from the start point, so it needs --start")

    held = settings.candidates_at_once * variables.size
    if held > MAX_HELD:
        size = {"dde": "--population", "cpso": "--particles"}.get(method, "--parallel")
        raise InputError(
            f"the candidates of one step would hold {held:,} numbers, and the limit is {MAX_HELD:,}; lower {size}"
        )
    if settings.start:
        check_start(
            settings.start.points, Space(variables.low, variables.high, variables.integer), names=variables.names
        )
