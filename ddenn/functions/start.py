"""What a search takes from the result file that it starts from: the best point, and the evaluations that still hold."""

from typing import TYPE_CHECKING

import numpy as np

from ddenn.columns import Columns, take
from ddenn.engine.config import as_stored
from ddenn.errors import InputError
from ddenn.functions.description import Description
from ddenn.functions.problem import Problem
from ddenn.functions.record import RecordLimit, keys_of, outputs_in
from ddenn.functions.variables import Variables

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def best_point(earlier: "Results", name: str, problem: Problem) -> np.ndarray:
    """Gives the values of the file's best point, moved to the nearest that the problem allows.

    Variables are matched by name. One that the file lacks begins in the middle of its range.
    """
    values, now = _best_values(earlier, name), problem.variables
    before = _variables_of(earlier)
    middle = now.values(now.space.nearest((now.space.low + now.space.high) / 2))

    if before and before.names and now.names:
        shared = [place for place, own in enumerate(now.names) if own in before.names]
        if not shared:
            raise InputError(f"the --start file {name} has other variables: {', '.join(before.names[:20])}")
        places = {place: before.names.index(now.names[place]) for place in shared}
    elif len(values) == now.size:
        places = {place: place for place in np.flatnonzero(now.unordered).tolist()}
        middle = values.copy()
    else:
        raise InputError(f"the --start file {name} has {len(values):,} variables, but the problem has {now.size:,}")

    labelled = Variables.from_description(as_stored(now.describe())) if places else now  # as a file has its options
    for place, old_place in places.items():
        old_options = before[old_place].options if before else ()
        middle[place] = _translated(values[old_place], old_options, labelled[place].options, middle[place])

    moved = middle.clip(now.low, now.high)
    return np.where(now.integer, np.rint(moved), moved)


def _translated(value: float, old_options: tuple, options: tuple, default: float) -> float:
    """A choice is stored as its place in the list, and the list may have changed."""
    if not old_options and not options:
        return value

    chosen = old_options[int(value)] if old_options else value
    if not options:
        return float(chosen) if isinstance(chosen, int | float) else default

    matching = [place for place, option in enumerate(options) if option == chosen]
    if matching:
        return matching[0]
    return value if len(old_options) in (0, len(options)) else default


def _best_values(earlier: "Results", name: str) -> np.ndarray:
    """Takes the best of the finished runs, or else of the evaluations so far."""
    ended, rows = earlier.runs, earlier.record.get("evaluations")
    if len(ended.get("x", ())):
        return ended["x"][ended["error"].argmin()]

    if len(ended.get("weights", ())):
        from ddenn.model import best_row

        return ended["weights"][best_row(earlier)].astype(np.float64)

    scored = take(rows, rows["status"] == b"ok") if rows else {}
    if not len(scored.get("x", ())):
        raise InputError(f"{name} holds no finished run to start from (--start)")
    return scored["x"][scored["error"].argmin()]


def _variables_of(earlier: "Results") -> Variables | None:
    return Description.of(earlier.model).variables if "kind" in earlier.config else None


def usable_rows(earlier: "Results", problem: Problem, record_limit: int | None) -> Columns | None:
    """Gives the evaluations that tell something about this problem. Failures may have been mended, so they do not."""
    rows, variables = earlier.record.get("evaluations"), problem.variables
    if not rows or not _has_same_terms(earlier, rows, problem):
        return None

    x = rows["x"]
    within = (x >= variables.low) & (x <= variables.high) & (~variables.integer | (x % 1 == 0))
    usable = (rows["status"] == b"ok") & within.all(axis=1)
    if problem.known:
        usable[usable] = problem.meets_known(problem.known(x[usable]))
    rows = take({name: column for name, column in rows.items() if name not in ("order", "asked")}, usable)

    last_row_of_point = dict(zip(keys_of(rows["x"]), range(len(rows["x"])), strict=True))
    distinct = np.array(sorted(last_row_of_point.values()), np.intp)
    most = max(RecordLimit.of(given, variables.size).rows for given in (None, record_limit))
    kept = np.sort(distinct[np.argsort(rows["error"][distinct], kind="stable")[:most]])
    return take(rows, kept) if len(kept) else None


def _has_same_terms(earlier: "Results", rows: Columns, problem: Problem) -> bool:
    """Says whether the rows have this problem's variables and outputs, and are free of noise."""
    goals, before = problem.goals, _variables_of(earlier)
    if not before or before.size != problem.variables.size:
        return False

    then, now = (variables.describe().get("variables") or {} for variables in (before, problem.variables))
    if then and now and (then["names"], then["options"]) != (now["names"], now["options"]):
        return False

    had_noise = earlier.record.get("restarts", {}).get("noisy", np.empty(0)).any()
    if problem.noisy or had_noise or (goals.residuals and not goals.objectives) != ("residuals" in rows):
        return False

    outputs = outputs_in(rows)
    return set(goals.needed) <= set(outputs) and bool(goals.objectives) == bool(outputs)
