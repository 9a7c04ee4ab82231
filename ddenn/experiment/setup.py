"""Rank 0's work before a search: the data, the whole settings, and the head of a new result file."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ddenn.config import Config, Request, settle
from ddenn.data.dataset import Dataset
from ddenn.data.problems import load_problem
from ddenn.nets.description import describe_network
from ddenn.store.results import Results
from ddenn.train.trainer import Rows, Trainer, trainer_class


class Identity(NamedTuple):
    """What the runs of one experiment have in common."""

    config: dict[str, Any]
    data_digest: str


@dataclass(frozen=True, eq=False)
class Setup:
    config: Config
    data: Dataset

    @classmethod
    def load(cls, request: Request, load: Callable[..., Dataset] = load_problem) -> "Setup":
        method, given = request.method, request.given
        data = load(request.problem, request.options, integer=method == "dde", seed=given.get("seed", 0))
        preset = {}
        if request.preset == "tuned":
            preset = trainer_class(method).tuned(Rows(data.train_x, data.train_y), len(data.encoder.classes), given)
        return cls(Config(method, data.name, request.preset, settle(method, preset, given), request.options), data)

    def identity(self) -> Identity:
        return Identity(self.config.describe(), self.data.digest())

    def trainer(self) -> Trainer:
        data = self.data
        rows = Rows(data.train_x, data.train_y), Rows(data.test_x, data.test_y)
        return trainer_class(self.config.method)(self.config.settings, *rows, len(data.encoder.classes))

    def empty_results(self, trainer: Trainer, planned_runs: int) -> Results:
        data = self.data
        facts = {
            "train_rows": len(data.train_y),
            "test_rows": len(data.test_y),
            "inputs": data.encoder.inputs,
            "classes": len(data.encoder.classes),
            "test_origin": data.test_origin,
        }
        if data.encoder.classes:
            facts["majority_accuracy"] = float(np.mean(data.test_y == np.bincount(data.train_y).argmax()))
        versions = {name: import_module(name).__version__ for name in ("ddenn", "numpy", "numba", "h5py")}
        runs, trace = trainer.measure({})
        return Results(
            config=self.config.describe(),
            data_digest=data.digest(),
            planned_runs=planned_runs,
            versions=versions | {"python": platform.python_version()},
            facts=facts,
            model={"network": describe_network(trainer.network), "encoder": data.encoder.describe()},
            effort={"seconds": 0.0, "evaluations": 0},
            runs=runs,
            trace=trace,
        )
