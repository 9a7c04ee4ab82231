"""From a request for a model of labelled rows to its data and whole settings."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.data.dataset import Dataset
from ddenn.data.encoder import TABLE_RULES, Encoder
from ddenn.data.problems import files_read, load_problem
from ddenn.data.rows import Rows
from ddenn.engine.config import Config
from ddenn.engine.request import Request
from ddenn.engine.setup import Setup
from ddenn.errors import InputError
from ddenn.methods import METHODS
from ddenn.model import best_row
from ddenn.optimisers.settings import NamedPoints, Start

if TYPE_CHECKING:  # the estimators use this module, and need no h5py
    from ddenn.engine.store.results import Results


def setup_on_rows(request: Request, earlier: "Results | None", remember: Callable[[Any], Any]) -> Setup:
    """Loads the data of a request. `earlier` holds the results that its `start` names."""
    data = load_data(request, remember(load_problem))
    start = {} if earlier is None else {"start": _best_weights(earlier, request.given["start"])}
    settings = settings_on_rows(request, data.train, len(data.encoder.classes), start)

    learner = METHODS[request.method].learner()
    large_job = getattr(learner, "large_job", None)
    return Setup(
        Config(request.method, data.name, request.preset, settings, request.options),
        data.digest(),
        partial(learner.trainer_for, train=data.train, test=data.test, encoder=data.encoder),
        data_facts(data),
        {"encoder": data.encoder.describe()},
        (*data.notices, *_notices_of_start(earlier, data.encoder)),
        tuple(files_read(request.problem, request.options)),
        large_job=large_job(settings, data.train, len(data.encoder.classes)) if large_job else None,
    )


def inputs_for(request: Request) -> str:
    """Says how the request's method takes a table's columns: as "integer", "real" or "raw" inputs."""
    on_rows = METHODS[request.method].on_rows
    assert on_rows
    return on_rows.inputs(request.chosen)


def load_data(request: Request, load: Callable[..., Dataset] = load_problem) -> Dataset:
    inputs = inputs_for(request)
    return load(
        request.problem,
        request.options,
        integer=inputs == "integer",
        raw=inputs == "raw",
        seed=request.given.get("seed", 0),
        uneven=request.preset == "tuned" and inputs != "raw",
        rules=request.begun.facts.get("table_rules", TABLE_RULES) if request.begun else TABLE_RULES,
    )


def settings_on_rows(request: Request, train: Rows, classes: int, more: dict[str, Any] | None = None) -> Any:
    """Lays the request's settings, and any `more`, over its preset for these rows."""
    chosen = request.chosen | (more or {})
    if isinstance(chosen.get("start"), NamedPoints):
        raise InputError("--start must be numbers or a result file, since a network's weights have no names")
    return METHODS[request.method].learner().settings_for(request.preset, train, classes, chosen)


def _best_weights(earlier: "Results", path: str) -> Start:
    weights = earlier.runs.get("weights", earlier.runs.get("x", ()))
    if not len(weights):
        raise InputError(f"{path} holds no finished run to start from (--start)")

    start = Start.at(weights[best_row(earlier)])
    start.shifts = tuple(earlier.model.get("network", {}).get("shifts", ()))
    return start


def _notices_of_start(earlier: "Results | None", encoder: Encoder) -> list[str]:
    """Warns if the weights of the start were trained on inputs or classes with other meanings."""
    if earlier is None or "encoder" not in earlier.model:
        return []

    def meanings(own: Encoder) -> dict[str, Any]:
        columns = [(column.name, getattr(column, "categories", ())) for column in own.columns]
        return {
            "columns, or another order of them": (columns, own.image),
            "classes": own.classes,
            "--levels": own.levels,
        }

    then, now = meanings(Encoder.from_description(earlier.model["encoder"])), meanings(encoder)
    return [
        f"the network of --start had other {part}, so it will not do as well here as it did there"
        for part in now
        if then[part] != now[part]
    ]


def data_facts(data: Dataset) -> dict[str, Any]:
    facts = {
        "train_rows": len(data.train_y),
        "test_rows": len(data.test_y),
        "inputs": data.encoder.inputs,
        "classes": len(data.encoder.classes),
        "test_origin": data.test_origin,
    }
    if data.encoder.classes:
        commonest = np.bincount(data.train_y).argmax()
        facts["majority_accuracy"] = float(np.mean(data.test_y == commonest))
    return facts
