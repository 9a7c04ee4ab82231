"""From a request for a model of labelled rows to its data and whole settings."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ddenn.data.dataset import Dataset
from ddenn.data.problems import files_read, load_problem
from ddenn.data.rows import Rows
from ddenn.engine.config import Config, Request
from ddenn.engine.setup import Setup
from ddenn.functions.problem import Problem
from ddenn.functions.variables import Variables
from ddenn.methods import METHODS


def data_facts(data: Dataset) -> dict[str, Any]:
    facts = {
        "train_rows": len(data.train_y),
        "test_rows": len(data.test_y),
        "inputs": data.encoder.inputs,
        "classes": len(data.encoder.classes),
        "test_origin": data.test_origin,
    }
    if data.encoder.classes:
        facts["majority_accuracy"] = float(np.mean(data.test_y == np.bincount(data.train_y).argmax()))
    return facts


def _load_rows(request: Request, load: Callable[..., Dataset], as_released: bool = False) -> tuple[Dataset, Rows, Rows]:
    inputs = "integer" if request.given.get("bits") else METHODS[request.method].inputs
    data = load(
        request.problem,
        request.options,
        integer=inputs == "integer",
        raw=inputs == "raw",
        seed=request.given.get("seed", 0),
        uneven=request.preset == "tuned" and inputs != "raw",
        as_version_0_1=as_released and inputs != "raw",
    )
    return data, data.train, data.test


def setup_on_rows(request: Request, load: Callable[..., Dataset] = load_problem, as_released: bool = False) -> Setup:
    problem, (data, train, test) = METHODS[request.method].learner(), _load_rows(request, load, as_released)
    settings_for, classes = (
        problem.earlier_settings if as_released else problem.settings_for,
        len(data.encoder.classes),
    )
    settings = settings_for(request.preset, train, classes, request.given)
    return Setup(
        Config(request.method, data.name, request.preset, settings, request.options),
        data.digest(),
        partial(problem.trainer_for, train=train, test=test, encoder=data.encoder),
        data_facts(data),
        {"encoder": data.encoder.describe()},
        data.notices,
        tuple(files_read(request.problem, request.options)),
    )


class RowsObjective(Problem):
    """The training error of a network as a function of its weights. `ddenn.objective` makes one."""

    def __init__(self, request: Request) -> None:
        problem: Any = METHODS[request.method].learner()
        data, train, test = _load_rows(request, load_problem)
        classes = len(data.encoder.classes)
        settings = problem.settings_for(request.preset, train, classes, request.given)
        self.network, space, score = problem.objective_for(settings, train, classes)
        self.f, self.vectorized, self.takes_rng, self.name = score, True, False, data.name
        self.variables = Variables(space)
        self._rows, self._identity = {"train": train, "test": test}, f"{data.digest()}{settings}"

    def measure(self, x: Any) -> dict[str, float]:
        """The training and the test accuracy of the weights `x`. Use the latter only to report, never to choose."""
        weights = self.space.nearest(np.asarray(x, np.float64))
        return {
            f"{name}_accuracy": float(np.mean(self.network.predict(weights, rows.x) == rows.y))
            for name, rows in self._rows.items()
        }

    def digests(self) -> tuple[str, str]:
        digest = hashlib.sha256(self._identity.encode()).hexdigest()
        return digest, digest
