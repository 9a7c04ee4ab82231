"""Search without gradients, on a laptop or an MPI cluster: for functions, neural networks and circuits."""

import sys
from importlib import import_module
from typing import Any

from ddenn.moved import MovedModules

__version__ = "0.4.0"

sys.meta_path.append(MovedModules())

# Imported on first use, so that a command pays only for the libraries that it needs.
_HOMES = {
    "minimize": "ddenn.api",
    "run": "ddenn.api",
    "train": "ddenn.training",
    "objective": "ddenn.api",
    "evaluations": "ddenn.api",
    "sensitivity": "ddenn.functions.sensitivity",
    "Log": "ddenn.functions.kinds",
    "Integer": "ddenn.functions.kinds",
    "Choice": "ddenn.functions.kinds",
    "Program": "ddenn.functions.program",
    "Problem": "ddenn.functions.problem",
    "NetworkProblem": "ddenn.functions.network",
    "DenseModel": "ddenn.functions.dense",
    "load": "ddenn.report.frames",
    "load_model": "ddenn.model",
    "export": "ddenn.exporters.writing",
    "PiSigmaClassifier": "ddenn.estimators",
    "CPSOClassifier": "ddenn.estimators",
    "CircuitClassifier": "ddenn.estimators.circuit",
    "Space": "ddenn.optimisers.protocol",
    "DifferentialEvolution": "ddenn.optimisers.de.evolution",
    "CooperativePSO": "ddenn.optimisers.pso",
    "DDESettings": "ddenn.optimisers.de.settings",
    "CPSOSettings": "ddenn.optimisers.pso.settings",
    "InputError": "ddenn.errors",
    "ObjectiveError": "ddenn.errors",
    "Paused": "ddenn.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ddenn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
