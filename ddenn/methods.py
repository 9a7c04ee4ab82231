"""The table of methods. Commands, defaults and checks all follow from it, so a new method needs one entry here.

An entry names its code, which is imported when it is first used. A search therefore loads no other method.
"""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ddenn.errors import InputError

if TYPE_CHECKING:
    from ddenn.data.encoder import Encoder
    from ddenn.data.rows import Rows
    from ddenn.engine.trainer import Trainer

AUTO = "auto"  # the default search of a user's problem
OWN = "own"  # a user's own optimiser
TRAIN = "train"  # a user's own PyTorch module, on a loss for each row


class Learner(Protocol):
    """The module that fits a method's model to labelled rows. `classes` is 0 for regression.

    It may also have `large_job(settings, train, classes)`, which gives a `LargeJob` or None.
    """

    def settings_for(self, preset: str, train: "Rows", classes: int, given: dict[str, Any]) -> Any:
        """Gives the settings of `preset` for these rows, overridden by those `given`."""

    def trainer_for(self, settings: Any, train: "Rows", test: "Rows", encoder: "Encoder") -> "Trainer":
        """Makes the trainer. A job past a size limit is an InputError."""


class OnRows(NamedTuple):
    """How a method trains a model of labelled rows."""

    learner: str
    inputs: Callable[[Mapping[str, Any]], str]  # from the given settings: "integer", "real" or "raw"


class OnScores(NamedTuple):
    """How a method searches a user's problem."""

    optimiser: str
    preset: str | None = None  # a function that gives a preset's departures from the default settings
    replayed: bool = False  # whether it is continued by replay of the record, since it has no state to save


class Method(NamedTuple):
    settings_class: str
    default_runs: int
    on_rows: OnRows | None
    on_scores: OnScores | None
    setup: str | None = None  # for a method with a problem of its own kind, a function from a Request to its Setup

    @property
    def settings(self) -> Any:
        """The dataclass that declares the method's settings."""
        return resolve_name(self.settings_class)

    def learner(self) -> Learner:
        if not self.on_rows:
            raise InputError(
                "this method needs a problem of your own, as FILE.toml or FILE.py:NAME; "
                "ddenn.objective makes one of a network on rows"
            )
        return resolve_name(self.on_rows.learner)


METHODS = {
    "dde": Method(
        "ddenn.optimisers.de.settings:DDESettings",
        default_runs=30,
        on_rows=OnRows("ddenn.networks.threshold.trainer", lambda given: "integer"),
        on_scores=OnScores(
            "ddenn.optimisers.de.evolution:DifferentialEvolution", "ddenn.optimisers.de.presets:settings_for"
        ),
    ),
    "cpso": Method(
        "ddenn.optimisers.pso.settings:CPSOSettings",
        default_runs=1,
        on_rows=OnRows("ddenn.networks.mlp.trainer", lambda given: "integer" if given.get("bits") else "real"),
        on_scores=OnScores("ddenn.optimisers.pso:CooperativePSO", "ddenn.optimisers.pso.presets:settings_for"),
    ),
    "circuit": Method(
        "ddenn.circuits.settings:CircuitSettings",
        default_runs=1,
        on_rows=OnRows("ddenn.circuits.search.trainer", lambda given: "raw"),
        on_scores=None,
    ),
    AUTO: Method(
        "ddenn.optimisers.auto.settings:AutoSettings",
        default_runs=1,
        on_rows=None,
        on_scores=OnScores("ddenn.optimisers.auto.search:auto_search", replayed=True),
    ),
    OWN: Method(
        "ddenn.optimisers.own:OwnSettings",
        default_runs=1,
        on_rows=None,
        on_scores=OnScores("ddenn.optimisers.own:OwnSearch", replayed=True),
    ),
    TRAIN: Method(
        "ddenn.modules.settings:TrainSettings",
        default_runs=1,
        on_rows=None,
        on_scores=None,
        setup="ddenn.modules.setup:setup_for",
    ),
}
