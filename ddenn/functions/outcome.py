"""The result of one run, as `minimize` gives it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.engine.loop import Stop
from ddenn.functions.dense import dense_model
from ddenn.functions.description import Answer, Description, commonest_failures
from ddenn.functions.folders import folder_of
from ddenn.functions.variables import Variables
from ddenn.optimisers.auto.goals.obstacles import Obstacle

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_STOPS = {
    Stop.ITERATIONS: "All iterations are done.",
    Stop.EVALUATIONS: "The budget of evaluations is spent.",
    Stop.GOAL: "The error fell below stop_error.",
    Stop.CALLBACK: "The callback asked to stop.",
    Stop.EXHAUSTED: "Every point of the space has been scored.",
    Stop.NOTHING_NEW: "The search asks for no new point that may be scored.",
    Stop.FAILURES: "The search stopped after too many failures in a row, and continues when it is started again.",
}
_OBSTACLES = {
    Obstacle.NO_MINIMUM: "the best point is not known to be a minimum; a larger budget may give them",
    Obstacle.NOT_SMOOTH: "the residuals are not smooth at the best point",
    Obstacle.NOISE: "the noise of the model hides the effects; a larger budget may give them",
    Obstacle.ROUNDING: "the rounding or roughness of the model hides the effects; more digits may give them",
    Obstacle.PLATEAU: "the best point may lie on a plateau; a larger budget will tell",
    Obstacle.FAILURES: "evaluations beside the best point have failed",
    Obstacle.NO_FREEDOM: "there are no more residuals than variables",
    Obstacle.NO_RESIDUALS: "the record has no room for more residuals; raise record_limit",
}
_MOST_NAMES = 20


def why_it_ended(results: "Results", row: int, answer: Answer) -> str:
    """Gives a run's message: why it has ended, and how far its answer can be trusted."""
    stop, error = Stop(results.runs["stop"][row]), results.runs["error"][row]
    sentences = [_STOPS[stop]]

    if answer.missed:
        misses = ", ".join(f"{constraint} by {amount:.6g}" for constraint, amount in answer.missed.items())
        sentences.insert(0, f"No feasible point was found. The nearest misses {misses}.")
    elif error == np.inf:
        sentences.insert(0, "The objective gave no finite value.")

    if stop == Stop.FAILURES or error == np.inf:
        causes = [cause for cause, _ in commonest_failures(results.record) if cause != "no finite value"]
        if causes:
            sentences.append(f"The commonest cause of failure: {causes[0].rstrip('.')}.")

    if error < np.inf:
        sentences += trust_in(Description.of(results.model), answer, exhausted=stop == Stop.EXHAUSTED)
    return " ".join(sentences)


def trust_in(description: Description, answer: Answer, exhausted: bool = False) -> list[str]:
    """Says whether the search has converged, and what holds for a fit's standard errors."""
    if description.goals.count > 1:
        return []

    convergence = [] if exhausted else _convergence(answer)
    return convergence + (_standard_errors(answer) if description.goals.residuals else [])


def _convergence(answer: Answer) -> list[str]:
    sentences = []
    if answer.local_searches:
        searches = "1 local search" if answer.local_searches == 1 else f"{answer.local_searches:,} local searches"
        sentences.append(f"The search has converged: {searches} ended at the best point.")
    elif answer.converged and answer.stderr is not None and answer.local_searches is not None:
        sentences.append("The search has converged: its Jacobian shows the best point to be a minimum.")
    elif not answer.converged and answer.local_searches is not None:
        sentences.append("The search has not converged: no local search has ended at the best point.")

    if answer.last_gain == 0:
        sentences.append("It has made no real gain on the search that it started from.")
    elif answer.last_gain is not None:
        sentences.append(f"The last real gain came at evaluation {answer.last_gain:,}.")
    return sentences


def _standard_errors(answer: Answer) -> list[str]:
    assert answer.stderr is not None
    known = bool(np.isfinite(answer.stderr).any())
    sentences = [
        f"{name} is on its {side} bound" + (", so its standard error does not hold." if known else ".")
        for name, side in answer.on_bounds.items()
    ]

    if answer.undetermined:
        sentences.append(f"The data do not determine {_listed(answer.undetermined)}.")
    for obstacle, names in answer.obstacles.items():
        which = "" if np.isnan(answer.stderr).all() and len(answer.obstacles) == 1 else f" for {_listed(names)}"
        sentences.append(f"There are no standard errors{which}, since {_OBSTACLES[obstacle]}.")
    if np.isnan(answer.stderr).all() and not answer.obstacles:
        sentences.append(
            "There are no standard errors, since they need the default search and 1 to 300 real variables."
        )

    if answer.autocorrelation:
        rho, lag = answer.autocorrelation
        sentences.append(
            f"The residuals are correlated (autocorrelation {rho:.2f} at lag {lag}), and the standard errors allow "
            "for that. The model may be missing something."
        )
    return sentences


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def folder_of_best(results: "Results", row: int, answer: Answer) -> Path | None:
    """Gives the folder in which a program has scored the best point, if that is still there."""
    if "folder" not in results.facts or answer.evaluation is None or answer.evaluation < 0:
        return None
    folder = folder_of(Path(results.facts["folder"]), int(results.runs["run"][row]), answer.evaluation)
    return folder if folder.is_dir() else None  # under noise, the folder that is kept may be another point's


def outcome_of(results: "Results", variables: Variables) -> dict[str, Any]:
    """Gives the fields of the result of `minimize`.

    `variables` are the problem's own, whose choices are the user's objects where a file has only their labels.
    """
    description = Description.of(results.model)
    goals = description.goals
    variables = variables if variables.options else description.variables

    row = {name: column[0] for name, column in results.runs.items()}
    answer = description.answer(results.runs, 0, results.record)

    stop = Stop(row["stop"])
    fell_short = bool(results.config["stop_error"]) and stop != Stop.GOAL
    is_feasible = bool(row["error"] < np.inf) and not answer.missed
    outcome = {
        "x": variables.for_user(answer.values),
        "fun": answer.fun,
        "nfev": int(row["evaluations"]),
        "nit": int(row["iterations"]),
        "success": is_feasible and stop not in (Stop.CALLBACK, Stop.FAILURES) and not fell_short,
        "converged": answer.converged,
        "message": why_it_ended(results, 0, answer),
        "failures": int(row.get("failures", 0)),
    }

    if goals.objectives:
        outcome["outputs"] = answer.outputs | answer.vectors
    if goals.constraints:
        outcome["active"] = list(map(str, answer.active))
    if goals.count > 1:
        outcome["front"] = description._replace(variables=variables).front(results.record)
    if goals.residuals:
        outcome["residuals"] = answer.residuals
        outcome["stderr"] = _by_name(answer.stderr, variables)
        outcome["independent_stderr"] = _by_name(answer.independent_stderr, variables)
        outcome["correlation"] = answer.correlation

    if "error_stderr" in row:
        outcome["fun_stderr"] = float(row["error_stderr"])
    if folder := folder_of_best(results, 0, answer):
        outcome["folder"] = folder
    if "network" in results.model:
        outcome["model"] = dense_model(results.model["network"], answer.values, 0)
    return outcome


def _by_name(numbers: Any, variables: Variables) -> Any:
    return dict(zip(variables.names, numbers.tolist(), strict=True)) if variables.names else numbers
