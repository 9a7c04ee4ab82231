"""A problem with its whole settings: all that rank 0 has in hand before a search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.columns import Columns
from ddenn.config import Config
from ddenn.engine.trainer import Trainer


class Identity(NamedTuple):
    """What the runs of one experiment have in common."""

    config: dict[str, Any]
    data_digest: str


@dataclass(frozen=True, eq=False)
class Setup:
    config: Config
    digest: str  # of the data or the objective
    make_trainer: Callable[[Any], Trainer]  # from settings
    facts: dict[str, Any] = field(default_factory=dict)  # for the result file, beside the trainer's
    model: dict[str, Any] = field(default_factory=dict)  # likewise
    notices: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()  # the files that were read, which no output may replace
    # For a user's objective: given a file's runs and checkpoint, whether its best point still has its error.
    scores_as_before: Callable[[Columns, Columns], bool] | None = None

    def identity(self) -> Identity:
        return Identity(self.config.describe(), self.digest)

    def trainer(self) -> Trainer:
        return self.make_trainer(self.config.settings)
