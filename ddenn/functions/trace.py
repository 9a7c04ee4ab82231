"""The trace rows of one run on a user's problem, and the state in which the run ends."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddenn.columns import Columns, one_row
from ddenn.engine.loop import Stop
from ddenn.engine.schedule import is_trace_point
from ddenn.functions.batch import Batch
from ddenn.functions.stage import Stage


class Tracer:
    """A run that is continued from `state` passes again through iterations whose rows the file already has."""

    def __init__(self, run: int, state: Mapping[str, Any]) -> None:
        self.rows: list[Columns] = []
        self.final_state: Columns = {}
        self.first_new_iteration = int(state.get("iteration", 0))
        self._run = run

    def is_due(self, iteration: int) -> bool:
        return iteration >= self.first_new_iteration and is_trace_point(iteration)

    def add_row(self, stage: Stage, iteration: int, stop: Stop = Stop.NOT_YET) -> None:
        row: dict[str, Any] = {"run": self._run, "iteration": iteration, "evaluations": stage.spent}
        row |= {"finished": bool(stop), "stop": np.uint8(stop)}
        self.rows.append(one_row(row | stage.observe()))

    def state(self, stage: Stage, under_way: Batch | None = None) -> Columns:
        """Gives the run's row of the checkpoint."""
        iteration = max(stage.driver.iteration, self.first_new_iteration)
        return one_row(stage.state(under_way) | {"run": self._run, "iteration": iteration})

    def finish(self, stage: Stage, iteration: int, stop: Stop, is_regular: bool, state: Columns | None = None) -> None:
        """Adds the last row, and keeps the state from which a longer run goes on.

        A longer run would have that row too only if it `is_regular`.
        """
        if state is None and not is_regular:
            state = self.state(stage)  # before the row, since observing resets the optimiser's counts for the trace
        self.add_row(stage, iteration, stop)
        self.final_state = (state or self.state(stage)) | {"extra_rows": np.array([int(not is_regular)])}
