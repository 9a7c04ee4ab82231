"""The result of one run, as `minimize` gives it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.engine.loop import Stop
from ddenn.functions.best_point import has_noise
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
    Stop.FAILURES: "The search stopped after too many failures in a row.",
}
_OBSTACLES = {
    Obstacle.NO_MINIMUM: "the best point is not known to be a minimum; a larger budget may give them",
    Obstacle.NOT_SMOOTH: "the residuals are not smooth at the best point",
    Obstacle.NOISE: "the noise of the model hides the effects; a larger budget may give them",
    Obstacle.ROUNDING: "the rounding or roughness of the model hides the effects; more digits may give them",
    Obstacle.PLATEAU: "the best point may lie on a plateau; a larger budget will tell",
    Obstacle.FAILURES: "evaluations beside the best point have failed",
    Obstacle.NO_FREEDOM: "there are no more residuals than variables",
}
_MOST_NAMES = 20


def why_it_ended(results: "Results", row: int, answer: Answer, has_file: bool = True) -> str:
    """Gives a run's message: why it has ended, and how far its answer can be trusted."""
    description = Description.of(results.model)
    ended = {name: column[row] for name, column in results.runs.items()}
    stop, error = Stop(ended["stop"]), ended["error"]
    sentences = _stop_in_words(stop, int(ended.get("failures", 0)), has_file)

    if answer.missed:
        misses = ", ".join(f"{constraint} by {amount:.6g}" for constraint, amount in answer.missed.items())
        sentences.insert(0, f"No feasible point was found. The nearest misses {misses}.")
    elif error == np.inf and np.isfinite(answer.fun):
        sentences.insert(0, "The best point lies so near a constraint that noise hides whether it is feasible.")
    elif error == np.inf:
        sentences.insert(0, "The objective gave no finite value.")

    if stop == Stop.FAILURES or error == np.inf:
        causes = [cause for cause, _ in commonest_failures(results.record) if cause != "no finite value"]
        if causes:
            sentences.append(f"The commonest cause of failure: {causes[0].rstrip('.')}.")

    if error < np.inf:
        sentences += _noise_in_words(ended, description)
        sentences += trust_in(description, answer, exhausted=stop == Stop.EXHAUSTED)
    return " ".join(sentences)


def _stop_in_words(stop: Stop, failures: int, has_file: bool) -> list[str]:
    if stop == Stop.EXHAUSTED and failures:
        sentences = [f"Every point of the space has been tried, but {failures:,} failed."]
    elif stop == Stop.FAILURES:
        sentences = [_STOPS[stop]]
    else:
        return [_STOPS[stop]]

    again = "the same call goes on" if has_file else "a search that has a result file (out) can go on"
    return [*sentences, f"Once the cause is mended, {again}, and tries the failures again."]


def _noise_in_words(ended: dict[str, Any], description: Description) -> list[str]:
    if not has_noise(ended):
        return []
    if description.goals.count > 1:
        return ["The objectives are noisy, and the front is of single scores, so it favours lucky ones."]
    if ended["samples"] > 1:
        return [f"The objective is noisy, so its best value is the mean of {ended['samples']:,} fresh scores."]
    return ["The objective is noisy, and its best value is a single score, which may be luck."]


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


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def folder_of_best(results: "Results", row: int, answer: Answer) -> Path | None:
    """Gives the folder in which a program has scored the best point, if that is still there."""
    if "folder" not in results.facts or answer.evaluation is None or answer.evaluation < 0:
        return None
    folder = folder_of(Path(results.facts["folder"]), int(results.runs["run"][row]), answer.evaluation)
    return folder if folder.is_dir() else None  # under noise, the folder that is kept may be another point's


def outcome_of(results: "Results", variables: Variables, has_file: bool) -> dict[str, Any]:
    """Gives the fields of the result of `minimize`.

    `variables` are the problem's own, whose choices are the user's objects where a file has only their labels.
    """
    description = Description.of(results.model)
    goals = description.goals
    variables = variables if variables.options else description.variables

    row = {name: column[0] for name, column in results.runs.items()}
    answer = description.answer(results.runs, 0, results.record)

    stop = Stop(row["stop"])
    fell_short = bool(results.config["stop_error"]) and not row["solved"]
    is_feasible = bool(row["error"] < np.inf) and not answer.missed
    method = "The method was differential evolution. " if results.config["method"] == "dde" else ""
    outcome = {
        "x": variables.for_user(answer.values),
        "fun": answer.fun,
        "nfev": int(row["evaluations"]),
        "nit": int(row["iterations"]),
        "success": is_feasible and stop not in (Stop.CALLBACK, Stop.FAILURES) and not fell_short,
        "converged": answer.converged,
        "message": method + why_it_ended(results, 0, answer, has_file),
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

    if has_noise(row):
        outcome["fun_stderr"] = float(row["error_stderr"])
    if folder := folder_of_best(results, 0, answer):
        outcome["folder"] = folder
    if results.model.get("network", {}).get("kind") == "dense":
        outcome["model"] = dense_model(results.model["network"], answer.values, 0)
    return outcome


def _by_name(numbers: Any, variables: Variables) -> Any:
    return dict(zip(variables.names, numbers.tolist(), strict=True)) if variables.names else numbers
