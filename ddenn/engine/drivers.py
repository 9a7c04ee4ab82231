"""The one protocol in which a run speaks to its optimiser, and the two ways in which that is continued.

An optimiser that has `state` and `restore` is taken up from a checkpoint. Any other is made anew and told the recorded
scores, which is called replay.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from ddenn.kernels.blas import OnOneBlasThread
from ddenn.optimisers.comparison import Formulation, Scores, single_errors
from ddenn.optimisers.protocol import Optimiser


class Driver(Protocol):
    """An optimiser as a run sees it. All that it does follows from its settings and from what it is told, in order."""

    optimiser: Any  # with `best` and `error`
    iteration: int  # the one that the next candidates belong to

    def ask(self) -> np.ndarray:
        """Gives the next candidates, one in each row. Their ticket is the number of asks before this one."""

    def tell(self, ticket: int, scores: Scores) -> None:
        """Takes the scores of one ask. At the end of the budget there are only those of its first candidates."""

    def observe(self) -> dict[str, Any]:
        """Gives the optimiser's columns of the trace."""

    def estimates(self) -> dict[str, Any]:
        """Gives its columns of /runs, such as standard errors. Their shapes follow from the formulation alone."""

    def state(self) -> dict[str, Any]:
        """Gives its columns of the checkpoint."""


class WithState:
    """Drives one of the papers' methods. They compare single errors, into which any constraints are folded."""

    def __init__(self, optimiser: Optimiser, formulation: Formulation | None = None) -> None:
        self.optimiser = optimiser
        self._formulation = formulation
        self._asked = 0

    @property
    def iteration(self) -> int:
        return self.optimiser.iteration

    def ask(self) -> np.ndarray:
        candidates = self.optimiser.ask()
        self._asked = len(candidates)
        return candidates

    def tell(self, ticket: int, scores: Scores) -> None:
        errors = single_errors(scores, self._formulation) if self._formulation else scores.objectives[:, 0]
        if len(errors) < self._asked:
            errors = np.pad(errors, (0, self._asked - len(errors)), constant_values=np.inf)
        self.optimiser.tell(errors)

    def observe(self) -> dict[str, Any]:
        return self.optimiser.observe()

    def estimates(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        return self.optimiser.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self.optimiser.restore(state)


class WithReplay:
    """Drives the default search or a user's own optimiser. Any `start` points make a round of their own.

    Such an optimiser never looks at the budget, so a longer run begins as a shorter one does. With `one_at_a_time`,
    each ask gives one point at once, however many are under way, and the run counts the iterations.
    """

    def __init__(self, optimiser: Any, start: np.ndarray | None, one_at_a_time: bool = False) -> None:
        self.optimiser = optimiser
        self.iteration = 0
        self.start = start
        self.earlier: tuple[np.ndarray, Scores] | None = None  # for the warm start, in place of the start points
        self._one_at_a_time = one_at_a_time
        self._first_ticket = int(start is not None)  # the optimiser's own tickets do not count the start
        self._call = OnOneBlasThread()  # launchers give ranks different numbers of cores

    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        """Tells the optimiser of evaluations that it did not ask for, before its first ask."""
        self._call(self.optimiser.warm_start, points, scores)

    def ask(self) -> np.ndarray:
        if self.start is not None:
            return self.start
        if self._one_at_a_time:
            return np.reshape(self._call(self.optimiser.ask_one), (1, -1))
        return self._call(self.optimiser.ask)

    def tell(self, ticket: int, scores: Scores) -> None:
        if self.start is not None:
            self.warm_start(*self.earlier or (self.start[: len(scores.objectives)], scores))
            self.start = None
            self.iteration += 1
        elif self._one_at_a_time:
            self._call(self.optimiser.tell_one, ticket - self._first_ticket, scores)
        else:
            self._call(self.optimiser.tell, scores)
            self.iteration += 1

    def observe(self) -> dict[str, Any]:
        return {"diversity": float(self.optimiser.diversity()), "restarts": int(self.optimiser.restarts)}

    def estimates(self) -> dict[str, Any]:
        return self._call(self.optimiser.estimates)

    def state(self) -> dict[str, Any]:
        return {}
