"""Keeps the earlier names of the modules that the pickles of released estimators and models hold.

Estimators now pickle as plain data, so only modules that release 0.3.0 had can ever need an entry.
"""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "ddenn.nets": "ddenn",
    "ddenn.nets.circuit": "ddenn",
    "ddenn.nets.circuit.network": "ddenn.circuits.network",
    "ddenn.nets.circuit.ports": "ddenn.circuits.ports",
    "ddenn.nets.dense": "ddenn.functions.dense",
    "ddenn.nets.mlp": "ddenn.networks.mlp.network",
    "ddenn.nets.threshold": "ddenn.networks.threshold.network",
    "ddenn.networks.dense": "ddenn.functions.dense",
    "ddenn.settings": "ddenn",
    "ddenn.settings.circuit": "ddenn.circuits.settings",
    "ddenn.settings.common": "ddenn.optimisers.settings",
    "ddenn.settings.cpso": "ddenn.optimisers.pso.settings",
    "ddenn.settings.dde": "ddenn.optimisers.de.settings",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`. It gives each earlier name the contents of today's module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # An empty package, so that Python never finds today's files under the earlier name and loads them twice.
        present = import_module(_MOVED[module.__name__])
        vars(module).update(__path__=[], __getattr__=partial(getattr, present))
