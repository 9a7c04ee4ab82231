"""What the searches that ask for scores and are told them have in common."""

import time

from ddenn.columns import Columns, stack
from ddenn.engine.loop import ROUND_SECONDS
from ddenn.errors import InputError, ObjectiveError


class StepwiseSearch:
    """A `Search` of one run at a time, whose rounds are as many steps as there is time for."""

    capacity = 1
    lockstep = False

    def __init__(self) -> None:
        self.running = False
        self._due: list[Columns] = []  # trace rows
        self._failure: Exception | None = None

    def _step(self, deadline: float) -> bool:
        """Takes one ask to its tell, unless the deadline or a pause comes first."""
        raise NotImplementedError

    def advance(self, patience: float = 0) -> Columns:
        if self._failure:
            raise self._failure
        started = time.perf_counter()
        try:
            while self.running and self._step(started + ROUND_SECONDS):
                if time.perf_counter() > started + (patience if self._due else ROUND_SECONDS):
                    break
        except (InputError, ObjectiveError) as failure:
            if not self._due:
                raise
            self._failure = failure  # these rows must reach the file first, since the checkpoint is past them
        due, self._due = self._due, []
        return stack(due)
