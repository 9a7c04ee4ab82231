"""The result of one run, as `minimize` gives it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.engine.plain import Stop
from ddenn.functions.dense import dense_model
from ddenn.functions.description import Answer, Description, commonest_failures
from ddenn.functions.evaluator import folder_of
from ddenn.functions.variables import Variables

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_MESSAGES = {
    Stop.ITERATIONS: "All iterations are done.",
    Stop.EVALUATIONS: "The budget of evaluations is spent.",
    Stop.GOAL: "The error fell below stop_error.",
    Stop.CALLBACK: "The callback asked to stop.",
    Stop.EXHAUSTED: "Every point of the space has been scored.",
    Stop.NOTHING_NEW: "The search asks for no new point that may be scored.",
    Stop.FAILURES: "The search stopped after too many failures in a row, and continues when it is started again.",
}


def why_it_ended(results: "Results", row: int, answer: Answer) -> str:
    stop, error = Stop(results.runs["stop"][row]), results.runs["error"][row]
    sentences = [_MESSAGES[stop]]
    if answer.missed:
        misses = ", ".join(f"{constraint} by {amount:.6g}" for constraint, amount in answer.missed.items())
        sentences.insert(0, f"No feasible point was found. The nearest misses {misses}.")
    elif error == np.inf:
        sentences.insert(0, "The objective gave no finite value.")
    if (stop == Stop.FAILURES or error == np.inf) and (
        causes := [own for own in commonest_failures(results.record) if own[0] != "no finite value"]
    ):
        sentences.append(f"The commonest cause of failure: {causes[0][0].rstrip('.')}.")
    if Description.of(results.model).goals.residuals and error < np.inf:
        sentences += [
            f"{name} is on its {side} bound, so its standard error does not hold."
            for name, side in answer.on_bounds.items()
        ]
        sentences += [f"The data do not determine {', '.join(answer.undetermined)}."] * bool(answer.undetermined)
        if answer.stderr is not None and np.isnan(answer.stderr).all():
            sentences.append("The standard errors are not known; a larger budget may give them.")
    return " ".join(sentences)


def folder_of_best(results: "Results", row: int, answer: Answer) -> Path | None:
    if "folder" not in results.facts or answer.evaluation is None or answer.evaluation < 0:
        return None
    folder = folder_of(Path(results.facts["folder"]), int(results.runs["run"][row]), answer.evaluation)
    return folder if folder.is_dir() else None  # under noise, the folder that is kept may be another point's


def outcome_of(results: "Results", variables: Variables) -> dict[str, Any]:
    """`variables` are the problem's own, whose choices are the user's objects where a file has only their labels."""
    description = Description.of(results.model)
    variables = variables if variables.options else description.variables
    row, answer = (
        {name: column[0] for name, column in results.runs.items()},
        description.answer(results.runs, 0, results.record),
    )
    stop, goals = Stop(row["stop"]), description.goals
    fell_short = bool(results.config["stop_error"]) and stop != Stop.GOAL
    outcome = {
        "x": variables.for_user(answer.values),
        "fun": answer.fun,
        "nfev": int(row["evaluations"]),
        "nit": int(row["iterations"]),
        "success": bool(row["error"] < np.inf)
        and not answer.missed
        and stop not in (Stop.CALLBACK, Stop.FAILURES)
        and not fell_short,
        "message": why_it_ended(results, 0, answer),
        "failures": int(row.get("failures", 0)),
    }
    if goals.objectives:
        outcome["outputs"] = answer.outputs | answer.vectors
    if goals.constraints:
        outcome["active"] = list(map(str, answer.active))
    if goals.count > 1:
        outcome["front"] = description._replace(variables=variables).front(results.record)
    if answer.stderr is not None:
        names = variables.names
        outcome["stderr"] = dict(zip(names, answer.stderr.tolist(), strict=True)) if names else answer.stderr
        outcome["correlation"] = answer.correlation
        outcome["residuals"] = answer.residuals
    if "error_stderr" in row:
        outcome["fun_stderr"] = float(row["error_stderr"])
    if folder := folder_of_best(results, 0, answer):
        outcome["folder"] = folder
    if "network" in results.model:
        outcome["model"] = dense_model(results.model["network"], answer.values, 0)
    return outcome
