"""A user's own optimiser, such as pycma's, behind the seam of searches that are continued by replay."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers.comparison import Formulation, Scores, beats, best, single_errors
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.settings import (
    ANY_NUMBER,
    EVALUATIONS,
    ITERATIONS,
    SEED,
    call_size_option,
    count_repeats_option,
    record_limit_option,
    start_option,
)
from ddenn.options import SCORES, option, text
from ddenn.user_code import failure_of


@dataclass(frozen=True)
class OwnSettings:
    optimiser: str | None = option(None, text, "the function that makes the optimiser, as FILE.py:NAME", SCORES)
    seed: int = option(0, SEED, "seed of every random draw")
    iterations: int = option(1000, ITERATIONS, "most asks of a run")
    evaluations: int | None = option(None, EVALUATIONS, "most evaluations of a run")
    stop_error: float = option(0.0, ANY_NUMBER, "stop once the error is under this; 0 never stops")
    start: str | None = start_option()
    call_size: int = call_size_option()
    count_repeats: bool = count_repeats_option()
    record_limit: int | None = record_limit_option()

    parts = 1

    def length_matters(self) -> str | None:
        return None


class OwnSearch:
    """`make(space, seed)` gives an object with `ask()` and `tell(points, errors)`.

    It has its own copy of numpy's and Python's global generators, so an objective that draws from those on the same
    rank does not change it.
    """

    restarts = 0

    def __init__(self, make: Callable[..., Any], formulation: Formulation, seed: int, run: int) -> None:
        self._formulation, space = formulation, formulation.space
        self.best, self.error = space.nearest((space.low + space.high) / 2), np.inf
        self._generators: Any = np.random.get_state(), random.getstate()
        self._points = self.best[None]
        # It is never 0, which pycma takes as a request for a seed from the clock.
        own_seed = 1 + int(np.random.SeedSequence(seed, spawn_key=(run,)).generate_state(1)[0]) % (2**31 - 2)
        self._optimiser = self._privately("as it was made", make, Space(*(array.copy() for array in space)), own_seed)
        if not all(callable(getattr(self._optimiser, name, None)) for name in ("ask", "tell")):
            raise InputError(f"the method must give an object with ask and tell, but gave {self._optimiser!r:.80}")

    def _privately(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        outside: Any = np.random.get_state(), random.getstate()
        np.random.set_state(self._generators[0])
        random.setstate(self._generators[1])
        try:
            return function(*arguments)
        except Exception as error:
            raise failure_of(error, "the optimiser", when) from error
        finally:
            self._generators = np.random.get_state(), random.getstate()
            np.random.set_state(outside[0])
            random.setstate(outside[1])

    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        """The optimiser is told only of points that it asked for, but the others can still be the result."""
        self._note(points, single_errors(scores, self._formulation))

    def ask(self) -> np.ndarray:
        """A point is scored at the nearest one that the space allows."""
        space, self._asked = self._formulation.space, self._privately("in ask", self._optimiser.ask)
        try:
            points = np.array(self._asked, np.float64)
        except (TypeError, ValueError):
            points = np.full(1, np.nan)
        if points.size and (points.ndim > 2 or points.shape[-1:] != (space.size,) or np.isnan(points).any()):
            raise InputError(
                f"the optimiser's ask must give rows of {space.size} numbers, but gave {self._asked!r:.200}"
            )
        self._points = space.nearest(points.reshape(-1, space.size))
        return self._points

    def tell(self, scores: Scores) -> None:
        errors = single_errors(scores, self._formulation)
        self._note(self._points, errors)
        if len(errors) == len(self._points):  # or else the budget is spent
            self._privately("in tell", self._optimiser.tell, self._asked, errors.tolist())

    def _note(self, points: np.ndarray, errors: np.ndarray) -> None:
        if len(errors) and beats(errors[place := best(errors)], self.error):
            self.best, self.error = points[place].copy(), float(errors[place])

    def diversity(self) -> float:
        return (
            float(np.linalg.norm(self._points - self._points.mean(axis=0), axis=1).mean()) if len(self._points) else 0.0
        )

    def estimates(self) -> dict[str, Any]:
        return {}
