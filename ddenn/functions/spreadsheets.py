"""`ddenn export --to csv`: a search's evaluations as a table, and its answer as JSON.

The answer holds a checksum of each file. An earlier export is replaced only while it still matches.
"""

import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ddenn.columns import run_numbers, take
from ddenn.engine.store.results import Results, read_results
from ddenn.errors import InputError
from ddenn.exporters.request import Exported, Request
from ddenn.files import refuse_to_replace, spreadsheet_text, write_together
from ddenn.functions.description import Answer, Description
from ddenn.functions.outcome import why_it_ended
from ddenn.functions.report.best_run import best_so_far

_ANSWER = "best.json"
_LONGEST_VECTOR = 10_000  # a spreadsheet has 16,384 columns


def write_spreadsheets(path: Path, request: Request) -> Exported:
    results = _read(path, request.run)
    description = Description.of(results.model)

    texts = {}
    if description.variables.size > _LONGEST_VECTOR:
        request.warn(f"{path} has over {_LONGEST_VECTOR:,} variables, so only {_ANSWER} is written")
    elif "evaluations" in results.record:
        texts["evaluations.csv"] = _as_csv(description.table(results.record), request.warn)
        if description.goals.count > 1:
            texts["front.csv"] = _as_csv(description.front(results.record), request.warn)
    else:
        request.warn(f"{path} has no record of evaluations, so only {_ANSWER} is written")

    answer = _plain(_answer(description, results))
    checksums = {name: _checksum(text) for name, text in (texts | {_ANSWER: _as_json(answer)}).items()}
    texts[_ANSWER] = _as_json(answer | {"checksums": checksums})

    for name in texts:
        refuse_to_replace(request.out_dir / name, [path], "--out-dir")
        if not request.overwrite:
            _require_own(request.out_dir / name)
    write_together({request.out_dir / name: text for name, text in texts.items()})
    return Exported(texts)


def _read(path: Path, run: int | None) -> Results:
    """Reads all runs of a search, or only one."""
    results = read_results(path, ("runs", "evaluations", "causes", "repeats"))
    if results.config.get("kind", "rows") == "rows":
        raise InputError(
            f"--to csv is for the search of a problem of your own, and {path} holds models of labelled rows; "
            "ddenn report --csv tabulates those"
        )

    if run is not None:
        results.runs = take(results.runs, run_numbers(results.runs) == run)
        record = {name: take(rows, rows["run"] == run) for name, rows in results.record.items()}
        results.record = {name: rows for name, rows in record.items() if len(rows["run"])}
    if not len(run_numbers(results.runs)) and "evaluations" not in results.record:
        raise InputError(f"{path} holds no evaluation yet" if run is None else f"{path} has no run {run} (--run)")
    return results


def _answer(description: Description, results: Results) -> dict[str, Any]:
    """Describes the best point of the finished runs or, if there are none, the best so far."""
    runs = results.runs
    if len(run_numbers(runs)):
        row = int(runs["error"].argmin())
        answer = description.answer(runs, row, results.record)
        return _fields(description, answer) | {"run": runs["run"][row], "message": why_it_ended(results, row, answer)}

    _, so_far = best_so_far(description, results.record)
    return _fields(description, so_far) | {"message": "The search has not ended yet."}


def _fields(description: Description, answer: Answer | None) -> dict[str, Any]:
    """Gives the fields that have the same names and meanings in the result of `minimize`."""
    if answer is None or not (np.isfinite(answer.fun) or answer.missed):
        return {"x": None, "fun": None, "outputs": {}, "stderr": None, "converged": False, "feasible": False}

    variables = description.variables
    stderr: Any = answer.stderr
    if stderr is not None and variables.names:
        stderr = dict(zip(variables.names, stderr, strict=True))

    return {
        "x": variables.for_user(answer.values),
        "fun": answer.fun,
        "outputs": answer.outputs | answer.vectors,
        "stderr": stderr,
        "converged": answer.converged,
        "feasible": not answer.missed,
    }


def _plain(value: Any) -> Any:
    """Gives a value in JSON's own types. It has no NaN and no infinity, so these become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_json(answer: dict[str, Any]) -> str:
    return json.dumps(answer, indent=2) + "\n"


def _as_csv(table: pd.DataFrame, warn: Callable[[str], None]) -> str:
    """Writes a table with no cell that a spreadsheet would run. Vectors come last, with a column for each element."""
    parts, vectors = [], []
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            parts.append(column)
        elif not (len(column) and isinstance(column.iloc[0], np.ndarray)):
            parts.append(column.astype(object).map(_as_cell))
        elif max(map(len, column)) <= _LONGEST_VECTOR:
            vectors.append(pd.DataFrame(column.tolist()).add_prefix(f"{name}[").add_suffix("]"))
        else:
            warn(f"the output {name!r} has over {_LONGEST_VECTOR:,} values, so only ddenn.evaluations gives it")

    flat = pd.concat(parts + vectors, axis="columns")
    return flat.to_csv(index=False, header=list(map(spreadsheet_text, flat.columns)), lineterminator="\n")


def _as_cell(value: Any) -> str:
    return spreadsheet_text(str(value))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _require_own(path: Path) -> None:
    """Refuses a file that exists, unless it is an earlier export which nobody has changed."""
    if not path.is_file():
        return

    try:
        answer = json.loads(path.with_name(_ANSWER).read_bytes())
        checksums = answer.pop("checksums")
        text = _as_json(answer) if path.name == _ANSWER else path.read_text(encoding="utf-8")
        if checksums[path.name] == _checksum(text):
            return
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass  # it is then somebody else's file
    raise InputError(f"{path} exists, and is not as ddenn wrote it; give another --out-dir, or --overwrite")
