"""Keeps the earlier names of modules whose classes users may have pickled."""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "ddenn.nets": "ddenn.networks",
    "ddenn.nets.circuit": "ddenn.circuits",
    "ddenn.nets.circuit.network": "ddenn.circuits.network",
    "ddenn.nets.circuit.ports": "ddenn.circuits.ports",
    "ddenn.nets.dense": "ddenn.functions.dense",
    "ddenn.nets.mlp": "ddenn.networks.mlp.network",
    "ddenn.nets.threshold": "ddenn.networks.threshold.network",
    "ddenn.problems": "ddenn.functions",
    "ddenn.problems.function": "ddenn.functions.problem",
    "ddenn.problems.network": "ddenn.functions.network",
    "ddenn.search": "ddenn.optimisers",
    "ddenn.search.de": "ddenn.optimisers.de",
    "ddenn.search.de.adaptation": "ddenn.optimisers.de.adaptation",
    "ddenn.search.de.archive": "ddenn.optimisers.de.archive",
    "ddenn.search.de.evolution": "ddenn.optimisers.de.evolution",
    "ddenn.search.optimiser": "ddenn.optimisers.protocol",
    "ddenn.settings": "ddenn.methods",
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
        names = vars(import_module(_MOVED[module.__name__]))
        vars(module).update({name: value for name, value in names.items() if not name.startswith("__")}, __path__=[])
