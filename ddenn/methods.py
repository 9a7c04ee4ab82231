"""The table of methods. Commands, defaults and checks all follow from it, so a new method needs one entry here."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ddenn.circuits.settings import CircuitSettings
from ddenn.data.rows import Rows
from ddenn.engine.trainer import Trainer
from ddenn.errors import InputError
from ddenn.optimisers.de import presets as de_presets
from ddenn.optimisers.de.evolution import DifferentialEvolution
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.own import OwnSettings
from ddenn.optimisers.protocol import Optimiser, Space
from ddenn.optimisers.pso import CooperativePSO
from ddenn.optimisers.pso import presets as pso_presets
from ddenn.optimisers.pso.settings import CPSOSettings

if TYPE_CHECKING:
    from ddenn.data.encoder import Encoder

Settings = DDESettings | CPSOSettings | CircuitSettings | OwnSettings
OWN = "own"  # the method of a user's own optimiser, which has no command


class Learner(Protocol):
    """The module that fits a method's model to labelled rows. `classes` is 0 for regression."""

    def settings_for(self, preset: str, train: Rows, classes: int, given: dict[str, Any]) -> Any:
        """The settings of `preset` for these rows, overridden by those `given`."""

    def earlier_settings(self, preset: str, train: Rows, classes: int, given: dict[str, Any]) -> Any:
        """The same as version 0.1 had them, for the files that it began."""

    def trainer_for(self, settings: Any, train: Rows, test: Rows, encoder: "Encoder") -> Trainer:
        """A job past a size limit is an InputError."""


class Method(NamedTuple):
    settings: type[Settings]
    default_runs: int
    inputs: str  # how a table's columns are encoded for it: "integer", "real" or "raw"
    learner: Callable[[], Learner]  # imports it, since each method has kernels that the others do not need
    # For a user's own problem: the optimiser, and a preset's departures from the default settings.
    optimiser: Callable[..., Optimiser] | None = None
    preset: Callable[[str, Space, Mapping[str, Any]], dict[str, Any]] | None = None


def _threshold_networks() -> Learner:
    from ddenn.networks.threshold import trainer

    return trainer


def _perceptrons() -> Learner:
    from ddenn.networks.mlp import trainer

    return trainer


def _circuits() -> Learner:
    from ddenn.circuits.search import trainer

    return trainer


def _no_learner() -> Learner:
    raise InputError("an optimiser of your own needs a Problem; ddenn.objective makes one of a network on rows")


METHODS = {
    "dde": Method(DDESettings, 30, "integer", _threshold_networks, DifferentialEvolution, de_presets.settings_for),
    "cpso": Method(CPSOSettings, 1, "real", _perceptrons, CooperativePSO, pso_presets.settings_for),
    "circuit": Method(CircuitSettings, 1, "raw", _circuits),
    OWN: Method(OwnSettings, 1, "real", _no_learner),
}
SETTINGS_CLASSES = [method.settings for method in METHODS.values()]
