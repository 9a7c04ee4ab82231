"""A problem with its whole settings: all that rank 0 has in hand before a search."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.config import Config
from ddenn.engine.progress import RunStatus
from ddenn.engine.trainer import Trainer

if TYPE_CHECKING:
    from ddenn.engine.experiment.running import Experiment
    from ddenn.engine.request import Request
    from ddenn.engine.store.results import Results

NO_RUNS = np.empty(0, np.int64)

# Every rank calls it with the experiment and its copy of the trainer. It calls `Experiment.search`.
Conductor = Callable[["Experiment", Any], None]


class Identity(NamedTuple):
    """What the runs of one experiment have in common."""

    config: dict[str, Any]
    data_digest: str


class LargeJob(NamedTuple):
    """A learner's warning that its method may be the wrong one for a problem of this size."""

    seconds_a_run: float  # on one core, roughly
    cause: str
    advice: str
    unsuitable: bool = False  # whether to warn even if the job is short


@dataclass(frozen=True, eq=False)
class Setup:
    """The methods here suit a model of labelled rows. A subject with other needs overrides them in a subclass."""

    config: Config
    digest: str  # of the data or the objective
    make_trainer: Callable[[Any], Trainer]  # from settings
    facts: dict[str, Any] = field(default_factory=dict)  # for the result file, beside the trainer's
    model: dict[str, Any] = field(default_factory=dict)  # likewise
    notices: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()  # the files that were read, which no output may replace
    begun: Path | None = None  # a file that holds earlier work of this experiment
    replaces_existing_file: bool = False  # whether that file holds nothing of value
    large_job: LargeJob | None = None

    # Whether each evaluation is recorded. The ranks then check even a finished file against the problem, the search
    # gives its runs' final states, and a larger budget goes on in the file that has the default name.
    is_recorded: ClassVar[bool] = False
    # Columns of /runs that a file has only if some run departs from these values.
    optional_columns: ClassVar[Mapping[str, Any]] = {}

    def identity(self) -> Identity:
        return Identity(self.config.describe(), self.digest)

    def trainer(self) -> Trainer:
        return self.make_trainer(self.config.settings)

    def conductor(self) -> Conductor:
        return _only_search

    def continuing(self, path: Path, head: "Results", request: "Request") -> "Setup | None":
        """Gives the setup that continues a file with these settings, or None if that holds another problem."""
        return self if head.data_digest == self.digest else None

    def why_length_matters(self) -> str | None:
        """Says why a longer run would not begin as a shorter one does, if that is so."""
        return self.config.settings.length_matters()

    def runs_to_redo(self, stored: "Results", runs: np.ndarray, trainer: Any) -> tuple[np.ndarray, np.ndarray]:
        """Gives those of the finished `runs` that are to go on, and the runs that are to begin anew."""
        return NO_RUNS, NO_RUNS

    def renew_facts(self, facts: dict[str, Any]) -> None:
        """Brings the facts of a file that is continued up to date."""

    def status(self, statuses: list[RunStatus]) -> dict[str, Any]:
        """Says how a recorded search stands, for `ddenn status` and the progress line."""
        return {}

    def thin_record(self, record: dict[str, Columns], ended: Columns) -> dict[str, Columns]:
        """Gives what is to be kept of the record, now that these rows of /runs have been added."""
        return record

    def trial(self, trainer: Any) -> AbstractContextManager[None]:
        """Gives the context in which a trainer can be timed without a file."""
        return nullcontext()


def _only_search(experiment: "Experiment", trainer: Trainer) -> None:
    experiment.search(trainer)
