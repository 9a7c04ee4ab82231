"""The two ways in which a search of a user's problem is driven and continued: by its state, or by replay."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.kernels.blas import OnOneBlasThread
from ddenn.optimisers.comparison import Formulation, Scores, single_errors
from ddenn.optimisers.protocol import Optimiser


class Checkpointed:
    """The papers' methods, whose state a checkpoint holds. Constraints reach them as a single error."""

    replayed = False

    def __init__(self, optimiser: Optimiser, formulation: Formulation) -> None:
        self.search, self._formulation = optimiser, formulation

    @property
    def iteration(self) -> int:
        return self.search.iteration

    def ask(self) -> np.ndarray:
        return self.search.ask()

    def tell(self, scores: Scores) -> None:
        """There are fewer scores than candidates at the end of the budget."""
        errors = single_errors(scores, self._formulation)
        cut_off = len(self.search.ask()) - len(errors)
        self.search.tell(np.pad(errors, (0, cut_off), constant_values=np.inf) if cut_off else errors)

    def observe(self) -> dict[str, Any]:
        return self.search.observe()

    def estimates(self) -> dict[str, Any]:
        return {}

    def state(self) -> dict[str, Any]:
        return self.search.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self.search.restore(state)


class Replayed:
    """An `AnytimeSearch`, whose state follows from the record. Start points make a round of their own.

    If the record cannot be replayed, a new search begins with all of it as a warm start. The checkpoint says at which
    evaluation and iteration that last happened.
    """

    replayed = True

    def __init__(self, make: Callable[[], Any], start: np.ndarray | None) -> None:
        self._make, self.search, self.start = make, make(), start
        self._call = OnOneBlasThread()  # launchers give ranks different numbers of cores
        self.earlier: tuple[np.ndarray, Scores] | None = None  # for the warm start, beside the start points
        self.iteration = self.first_iteration = self.first_evaluation = 0

    def ask(self) -> np.ndarray:
        return self._call(self.search.ask) if self.start is None else self.start

    def tell(self, scores: Scores) -> None:
        if self.start is None:
            self._call(self.search.tell, scores)
        else:
            points, self.start = self.start[: len(scores.objectives)], None
            self._call(self.search.warm_start, *(self.earlier or (points, scores)))
        self.iteration += 1

    def ask_one(self) -> np.ndarray:
        return np.reshape(self._call(self.search.ask_one), (1, -1))

    def tell_one(self, ticket: int, scores: Scores | None) -> None:
        self._call(self.search.tell_one, ticket, scores)

    def begin_again(self, evaluation: int, iteration: int, points: np.ndarray, scores: Scores) -> None:
        self.search, self.start, self.first_evaluation = self._make(), None, evaluation
        self.iteration = self.first_iteration = iteration
        self._call(self.search.warm_start, points, scores)

    def observe(self) -> dict[str, Any]:
        return {"diversity": float(self.search.diversity()), "restarts": int(self.search.restarts)}

    def estimates(self) -> dict[str, Any]:
        return self._call(self.search.estimates)

    def state(self) -> dict[str, Any]:
        return {"first_evaluation": self.first_evaluation, "first_iteration": self.first_iteration}
