"""From a request about a user's problem to its whole settings."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.columns import Columns, take
from ddenn.engine.config import Call, Config, Request, is_program_file
from ddenn.engine.plain_trainer import candidates_at_once
from ddenn.engine.setup import Setup
from ddenn.errors import InputError
from ddenn.functions.network import NetworkProblem
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.functions.record import keys_of, outputs_in, record_limit
from ddenn.functions.trainer import ObjectiveTrainer, find_problem, is_replayed
from ddenn.functions.variables import Variables
from ddenn.methods import METHODS, OWN
from ddenn.optimisers.comparison import best
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.settings import MOST_ITERATIONS, NamedPoints, Start, settle
from ddenn.optimisers.start import check_start
from ddenn.options import flag

MOST_HELD = 2**27  # candidates of one ask, times variables
_EVALUATIONS_A_VARIABLE, _MOST_BY_DEFAULT = 10_000, 2_000_000
_FOR_A_PROGRAM = 1000  # evaluations by default
_MOST_HYBRID_VARIABLES = 100_000
# A call that names any other setting of DE gets DE alone.
_HYBRID_SETTINGS = {
    *("seed", "iterations", "evaluations", "stop_error", "start", "call_size", "hidden"),
    *("hybrid", "parallel", "asynchronous", "count_repeats", "record_limit"),
}


def setup_of_objective(
    request: Request, earlier: Any = None, as_released: bool = False, planned_for: Mapping[str, Any] | None = None
) -> Setup:
    """`earlier` holds the results that `start` names.

    For a file that is continued, presets mean what they did in version 0.2.0 if `as_released`, and are sized for the
    limits that it was `planned_for`.
    """
    reference, hidden = None if request.in_memory else request.problem, request.given.get("hidden")
    problem = find_problem(reference, request.call, hidden)
    if request.method != OWN and not METHODS[request.method].optimiser:
        raise InputError(f"`ddenn {request.method}` needs a table; a problem of your own needs dde or cpso")
    request.require_kind(problem.kind)
    _check_handling(request, problem)
    rows = earlier and _usable_rows(earlier, problem, request.given.get("record_limit"))
    if rows and keys_of(request.given["start"].points)[0] not in keys_of(
        rows["x"]
    ):  # the new problem rules its best out
        request = replace(request, given=request.given | {"start": Start.at(rows["x"][best(rows["error"])])})
    settings = _settings(request, problem, as_released, planned_for)
    is_shared = reference and not request.call.goals and not is_program_file(reference)
    code_digest, digest = (
        _digests_before_any_call(find_problem(reference, Call()), hidden) if is_shared else problem.digests()
    )
    file, _, attribute = request.problem.rpartition(":")
    name = f"{Path(file).stem}.{attribute}" if reference and problem.name == "lambda" else problem.name
    facts = {"variables": problem.space.size, "code_digest": code_digest}
    facts["first_limits"] = dict(
        planned_for or {name: getattr(settings, name) for name in ("iterations", "evaluations")}
    )
    sources = [Path(own) for own in (file, request.problem) if reference and own.endswith((".py", ".toml"))]
    if isinstance(problem.f, Program):
        facts["program_digest"] = problem.f.digest()
        sources += problem.f.sources
    return Setup(
        Config(request.method, name, request.preset, settings, request.options, problem.kind),
        digest,
        partial(ObjectiveTrainer, request.method, reference, request.call, request.handling, rows),
        facts | ({"as_released": True} if as_released else {}),
        sources=tuple(sources),
    )


@lru_cache(maxsize=256)
def _digests_before_any_call(problem: Problem, hidden: Any) -> tuple[str, str]:
    """An objective may change its own data, as a simulator does, but all cells of a job must agree on what it is."""
    return find_problem(None, Call(problem), hidden).digests()


def _check_handling(request: Request, problem: Problem) -> None:
    handling, is_program = request.handling, isinstance(problem.f, Program)
    if "call_size" in request.given and not problem.vectorized:
        raise InputError("--call-size is for a vectorised objective")
    if handling.folder and not is_program:
        raise InputError("--folder is for a Program, and the objective is a function")
    if is_program and handling.ranks_per_evaluation:
        raise InputError("--ranks-per-evaluation is for a function; begin a program's command with mpirun or srun")
    if is_program and not problem.goals.objectives and not getattr(problem.f, "read", None):
        raise InputError("a program gives its outputs by name, so objective must say which to minimise")


def _settings(request: Request, problem: Problem, as_released: bool, planned_for: Mapping[str, Any] | None) -> Any:
    """Without a budget of evaluations or iterations, the paper preset has its paper's, and the tuned one its own."""
    given, space, tuned = dict(request.given), problem.space, request.preset == "tuned" or request.method == OWN
    if tuned and not given.keys() & {"iterations", "evaluations"}:
        usual = min(_EVALUATIONS_A_VARIABLE * space.size, _MOST_BY_DEFAULT)
        given["evaluations"] = _FOR_A_PROGRAM if isinstance(problem.f, Program) else usual
    if isinstance(problem, NetworkProblem) and request.method != OWN:
        given["hidden"] = problem.network.hidden
    if isinstance(given.get("start"), NamedPoints):
        given["start"] = Start.at([problem.variables.from_names(point) for point in given["start"].points])
    preset: dict[str, Any] = {"stop_error": 0.0, "count_repeats": as_released or not tuned}
    method = METHODS[request.method]
    if request.method == "dde" and not as_released and _is_hybrid(given, tuned, space):
        preset |= {"hybrid": True, "call_size": 64}
    elif method.preset:
        sized_for = given | {"evaluations": planned_for["evaluations"]} if planned_for else given
        preset |= method.preset(request.preset, space, sized_for)
    settings: Any = settle(method.settings, preset, given)
    _check_settings(request.method, settings, given, problem)
    if not settings.evaluations or "iterations" in given:
        return settings
    if settings.count_repeats or (request.method == "cpso" and settings.length_matters()):
        optimiser: Any = method.optimiser
        least = (
            optimiser(space, settings).evaluations_an_iteration
            if optimiser and not is_replayed(request.method, settings)
            else 1
        )
        return replace(settings, iterations=min(math.ceil(settings.evaluations / least), MOST_ITERATIONS))
    return replace(settings, iterations=MOST_ITERATIONS)


def _is_hybrid(given: Mapping[str, Any], tuned: bool, space: Space) -> bool:
    others = sorted(given.keys() - _HYBRID_SETTINGS)
    hybrid = given.get("hybrid", tuned and not others and space.size <= _MOST_HYBRID_VARIABLES)
    if hybrid and others:
        raise InputError(f"the hybrid search sets its own {flag(others[0])}; leave that out, or leave out --hybrid")
    if not hybrid and (own := [name for name in ("asynchronous", "parallel") if given.get(name)]):
        cause = f"{flag(others[0])} asks for DE alone" if others else "this is DE alone"
        raise InputError(f"{flag(own[0])} needs the hybrid search of the tuned preset, but {cause}")
    return hybrid


def _check_settings(method: str, settings: Any, given: Mapping[str, Any], problem: Problem) -> None:
    variables = problem.variables
    if method == OWN and not settings.optimiser:
        raise InputError("the method own needs an --optimiser, as FILE.py:NAME")
    if problem.goals.count > 1 and not getattr(settings, "hybrid", False):
        raise InputError(
            "several objectives need the default search; this method, preset or setting minimises only one"
        )
    if problem.goals.count > 1 and settings.stop_error:
        raise InputError("--stop-error is for one objective")
    if (held := candidates_at_once(settings) * variables.size) > MOST_HELD:
        size = "--parallel" if is_replayed(method, settings) else "--population" if method == "dde" else "--particles"
        raise InputError(
            f"the candidates of one step would hold {held:,} numbers, and the limit is {MOST_HELD:,}; lower {size}"
        )
    if settings.start:
        check_start(settings.start.points, Space(variables.low, variables.high, variables.integer))


def _usable_rows(earlier: Any, problem: Problem, limit: int | None) -> Columns | None:
    """The evaluations of an earlier search that tell something about this problem. Failures may have been mended."""
    rows, variables = earlier.record.get("evaluations"), problem.variables
    if "space" in earlier.model:
        before, now = (
            own.describe().get("variables") or {} for own in (Variables.from_description(earlier.model), variables)
        )
        if before and now and (before["names"], before["options"]) != (now["names"], now["options"]):
            raise InputError("the --start file has other variables, or other options of a choice")
    if not rows or problem.noisy or problem.goals.residuals != ("residuals" in rows):
        return None
    if set(problem.goals.needed) - set(outputs_in(rows)) or bool(problem.goals.objectives) != bool(outputs_in(rows)):
        return None
    x = rows["x"]
    usable = (rows["status"] == b"ok") & (
        (x >= variables.low) & (x <= variables.high) & (~variables.integer | (x % 1 == 0))
    ).all(axis=1)
    if problem.known:
        usable[usable] = problem.meets_known(problem.known(x[usable]))
    rows = take({name: column for name, column in rows.items() if name not in ("order", "asked")}, usable)
    distinct = np.array(sorted(dict(zip(keys_of(rows["x"]), range(len(rows["x"])), strict=True)).values()), np.intp)
    most = max(record_limit(given, variables.size) for given in (None, limit))
    kept = np.sort(distinct[np.argsort(rows["error"][distinct], kind="stable")[:most]])
    return take(rows, kept) if len(kept) else None
