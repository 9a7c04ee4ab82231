"""What a run's row of /runs and its record say about its best point."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.columns import Columns, take
from ddenn.engine.loop import Stop
from ddenn.functions.constraints import SCALE_SAMPLES, Constraint
from ddenn.functions.goals import Goals
from ddenn.functions.record import outputs_in, scores_of
from ddenn.functions.variables import Variables
from ddenn.optimisers.auto.goals.obstacles import Obstacle
from ddenn.optimisers.comparison import FAR, negligible_gain, violations

_ACTIVE = 1e-3  # a constraint is active within this share of its bound and of its usual distance from the bound
_TINY_MISS = 1e-4  # as a share of a constraint's usual distance from its bound
_LUCKY_DEVIATIONS = 10  # more than the luckiest of any search's scores can be off
_UNRESOLVED = 3  # printed digits, or standard deviations of the noise, by which a search may stay short of a bound


class Answer(NamedTuple):
    """The best point of one run. Under noise, its outputs and residuals are the means of its evaluations."""

    values: np.ndarray
    fun: float  # the value that was minimised, so the negative of an output that was maximised
    outputs: dict[str, float]  # those that are numbers
    vectors: dict[str, np.ndarray]  # the other outputs
    evaluation: int | None  # its number in the record, if that has it
    missed: dict[Constraint, float]  # by how much
    active: list[Constraint]
    on_bounds: dict[str, str]  # "lower" or "upper", by the variable's name
    converged: bool
    local_searches: int | None  # that have ended at this point; None if the method has none
    last_gain: int | None  # the number of evaluations up to the last gain that was not negligible

    # The rest is for a fit.
    residuals: np.ndarray | None = None
    stderr: np.ndarray | None = None
    correlation: np.ndarray | None = None
    undetermined: Sequence[str] = ()  # the variables that the data do not determine
    obstacles: Mapping[Obstacle, list[str]] = {}  # the variables that have no standard error, by the reason
    autocorrelation: tuple[float, int] | None = None  # of the residuals, and its lag, if `stderr` allows for it
    independent_stderr: np.ndarray | None = None  # what `stderr` would be for independent residuals


def answer_of(variables: Variables, goals: Goals, ended: Mapping[str, Any], rows: Columns, repeats: Columns) -> Answer:
    """Describes the point of one row of /runs.

    `rows` are that run's evaluations which did not fail, and `repeats` its fresh ones from after the search.
    """
    values = ended["x"].copy()
    in_search = _at(values, rows)
    fresh = repeats and _at(values, repeats)
    here = fresh if fresh and len(fresh["run"]) else in_search
    found = len(here["run"]) > 0

    means = {name: _mean(column) for name, column in outputs_in(here).items()} if found else {}
    outputs = {name: float(mean[0]) for name, mean in means.items() if len(mean) == 1}
    vectors = {name: mean for name, mean in means.items() if len(mean) > 1}

    scores = scores_of(here, goals) if found else None
    fun = float(ended["error"] if ended["error"] < np.inf or scores is None else scores[:, 0].mean())
    missed, active = _constraints_at(goals, ended, scores, rows)

    is_noisy = has_noise(ended)
    local_searches = _local_searches(ended, is_noisy)
    is_exhausted = ended.get("stop") == Stop.EXHAUSTED and not ended.get("failures")
    has_ended = local_searches or ended.get("at_minimum") == 1 or is_exhausted

    answer = Answer(
        values=values,
        fun=fun,
        outputs=outputs,
        vectors=vectors,
        evaluation=int(in_search["evaluation"][-1]) if len(in_search["run"]) else None,
        missed=missed,
        active=active,
        on_bounds=variables.on_bounds(values),
        converged=bool(has_ended and ended["error"] < np.inf),
        local_searches=local_searches,
        last_gain=None if is_noisy else _last_gain(rows, float(ended["error"])),
    )
    if not goals.residuals:
        return answer

    if goals.objectives:
        residuals = means.get(goals.objectives[0].name)
    else:
        residuals = here["residuals"].mean(axis=0) if found and "residuals" in here else None
    return _with_uncertainty(answer._replace(residuals=residuals), variables, ended)


def has_noise(ended: Mapping[str, Any]) -> bool:
    """Says whether a row of /runs is of an objective that is noisy."""
    return bool(ended.get("samples", 1) > 1 or np.isnan(ended.get("error_stderr", 0)))


def _at(values: np.ndarray, rows: Columns) -> Columns:
    """Gives the rows of one point. Under noise, the search's own coordinates may have changed its last bit."""
    exact = (rows["x"] == values).all(axis=1)
    return take(rows, exact if exact.any() else np.isclose(rows["x"], values, rtol=1e-15, atol=0).all(axis=1))


def _local_searches(ended: Mapping[str, Any], is_noisy: bool) -> int | None:
    count = int(ended.get("local_searches", -1))
    if count < 0:
        return None

    # A fit's searches may stall short of the minimum, so their ends count only once a Jacobian has been able to tell.
    if "at_minimum" in ended:
        is_open = is_noisy or Obstacle.NO_MINIMUM in ended["stderr_obstacle"]
        return 0 if is_open and not ended["at_minimum"] else count
    return None if is_noisy and not count else count


def _mean(column: np.ndarray) -> np.ndarray:
    """Gives the mean of an output as a vector, without the NaN that pad it."""
    with np.errstate(invalid="ignore"):
        mean = np.atleast_1d(column.mean(axis=0))
    return mean[: np.flatnonzero(~np.isnan(mean)).max(initial=-1) + 1]


def _with_uncertainty(answer: Answer, variables: Variables, ended: Mapping[str, Any]) -> Answer:
    """Adds a fit's standard errors, which the search has found in its own coordinates."""
    if "stderr" not in ended:
        unknown = np.full(variables.size, np.nan)
        return answer._replace(stderr=unknown, independent_stderr=unknown)

    def names_where(mask: Any) -> list[str]:
        return [variables.name(place) for place in np.flatnonzero(mask).tolist()]

    derivatives = variables.derivatives(answer.values)
    codes = ended.get("stderr_obstacle", np.empty(0))
    correlated = ended.get("autocorrelation", 0) > 0
    return answer._replace(
        stderr=ended["stderr"] * derivatives,
        correlation=ended["correlation"],
        undetermined=names_where(ended["undetermined"] == 1),
        obstacles={reason: names_where(codes == reason) for reason in Obstacle if reason and (codes == reason).any()},
        autocorrelation=(float(ended["autocorrelation"]), int(ended["autocorrelation_lag"])) if correlated else None,
        independent_stderr=ended["independent_stderr" if correlated else "stderr"] * derivatives,
    )


def _last_gain(rows: Columns, error: float) -> int | None:
    """Counts the evaluations up to the first that came within a negligible gain of the result."""
    errors = rows["error"][rows["error"] < np.inf]
    if not len(errors) or error == np.inf:
        return None

    settled = rows["error"] <= error + negligible_gain(max(float(errors[0]), error), error)
    return max(int(rows["evaluation"][settled.argmax()]) + 1, 0) if settled.any() else None


def _constraints_at(
    goals: Goals, ended: Mapping[str, Any], here: np.ndarray | None, rows: Columns
) -> tuple[dict[Constraint, float], list[Constraint]]:
    """Gives the constraints that the point misses, and those that are active. `here` has its rows of scores."""
    everywhere = scores_of(rows, goals)
    first_known = len(goals.on_outputs)
    excesses = {} if here is None else dict(enumerate(here[:, goals.count :].mean(axis=0).tolist()))
    excesses |= enumerate(ended.get("known_constraints", np.empty(0)).tolist(), first_known)

    missed, active = {}, []
    for place, excess in excesses.items():
        constraint = goals.constraints[place]
        miss = violations(np.array(excess), np.array(constraint.equality), goals.tolerance[place])
        is_remeasured = here is not None and len(here) > 1 and place < first_known and ended["error"] < np.inf
        if miss > (_miss_within_noise(goals.count + place, here, everywhere) if is_remeasured else 0):
            missed[constraint] = abs(excess)
            continue

        if here is None or place >= first_known:
            reach = _reach(constraint.bound, goals.scale(place))
        else:
            reach = _reach_of_output(constraint.bound, goals.count + place, here, everywhere)
        if constraint.equality or abs(excess) <= reach:
            active.append(constraint)
    return missed, active


def _miss_within_noise(column: int, here: Any, everywhere: np.ndarray) -> float:
    """Gives the miss that does not count at a point which the search found feasible, and has scored again.

    A search ends on the side of a limit that noise has favoured. The miss counts if it is significant and not tiny.
    """
    stderr = here[:, column].std(ddof=1) / np.sqrt(len(here))
    usual_distance = np.median(np.abs(everywhere[:SCALE_SAMPLES, column]))
    return max(2 * stderr, min(_TINY_MISS * usual_distance, _LUCKY_DEVIATIONS * here[:, column].std(ddof=1)))


def _reach(bound: float, scale: float) -> float:
    """Gives the distance from its bound within which a constraint is active."""
    return _ACTIVE * min((size for size in (abs(bound), scale) if size), default=1)


def _reach_of_output(bound: float, column: int, here: np.ndarray, everywhere: np.ndarray) -> float:
    """Allows also for printed digits and noise, if the constraint has ruled out a better point."""
    excesses = everywhere[:, column]
    finite = excesses[excesses > -FAR]
    reach = _reach(bound, float(np.median(np.abs(finite[:SCALE_SAMPLES]))) if len(finite) else 0)

    ruled_out = (excesses > 0) & (everywhere[:, 0] < here[:, 0].mean())
    if not ruled_out.any():
        return reach

    # The last printed digit is the least gap between the values that were seen near the bound.
    distinct = np.unique(finite)
    first_outside = int(np.searchsorted(distinct, 0, "right"))
    gaps = np.diff(distinct[max(first_outside - 10, 0) : first_outside + 10])
    digit = gaps.min() if len(gaps) > 1 else 0
    return max(reach, _ACTIVE * abs(bound), _UNRESOLVED * digit, _UNRESOLVED * here[:, column].std())
