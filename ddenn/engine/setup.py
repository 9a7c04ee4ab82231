"""A problem with its whole settings: all that rank 0 has in hand before a search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.engine.config import Config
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
    begun: Path | None = None  # for a user's objective, a file whose points must still score as they did
    void: bool = False  # whether that file holds only failures of another objective, and so is replaced

    def identity(self) -> Identity:
        return Identity(self.config.describe(), self.digest)

    def trainer(self) -> Trainer:
        return self.make_trainer(self.config.settings)
