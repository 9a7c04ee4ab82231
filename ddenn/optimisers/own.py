"""A user's own optimiser, such as pycma's, behind the same interface as the default search."""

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
    """The settings of a search by a user's own optimiser."""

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
    candidates_at_once = 1


class OwnSearch:
    """One run of the optimiser that `make(space, seed)` gives, which has `ask()` and `tell(points, errors)`.

    The optimiser has its own copy of numpy's and Python's global generators, so an objective that draws from those on
    the same rank does not change it. A run is continued by replay.
    """

    restarts = 0

    def __init__(self, make: Callable[..., Any], formulation: Formulation, seed: int, run: int) -> None:
        space = formulation.space
        self._formulation = formulation
        self.best = space.nearest((space.low + space.high) / 2)
        self.error = np.inf
        self._points = self.best[None]  # of the last ask, as they are scored
        self._random_state = _global_random_state()

        # The seed is never 0, which pycma takes as a request for a seed from the clock.
        own_seed = 1 + int(np.random.SeedSequence(seed, spawn_key=(run,)).generate_state(1)[0]) % (2**31 - 2)
        own_space = Space(*(array.copy() for array in space))
        self._optimiser = self._call("as it was made", make, own_space, own_seed)
        if not all(callable(getattr(self._optimiser, name, None)) for name in ("ask", "tell")):
            raise InputError(f"the method must give an object with ask and tell, but gave {self._optimiser!r:.80}")

    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        """Takes earlier evaluations. The optimiser is not told of them, but one of them can still be the result."""
        self._update_best(points, single_errors(scores, self._formulation))

    def ask(self) -> np.ndarray:
        """Gives the allowed points that are nearest to those which the optimiser asks for."""
        space = self._formulation.space
        self._asked = self._call("in ask", self._optimiser.ask)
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
        """Passes the errors on to the optimiser, unless the end of the budget has cut the round short."""
        errors = single_errors(scores, self._formulation)
        self._update_best(self._points, errors)
        if len(errors) == len(self._points):
            self._call("in tell", self._optimiser.tell, self._asked, errors.tolist())

    def diversity(self) -> float:
        """Gives the mean distance of the last round's points from their centre."""
        if not len(self._points):
            return 0.0
        return float(np.linalg.norm(self._points - self._points.mean(axis=0), axis=1).mean())

    def estimates(self) -> dict[str, Any]:
        return {}

    def _call(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs the user's code with its own random state. `when` completes the message if it fails."""
        outside = _global_random_state()
        _set_global_random_state(self._random_state)
        try:
            return function(*arguments)
        except Exception as error:
            raise failure_of(error, "the optimiser", when) from error
        finally:
            self._random_state = _global_random_state()
            _set_global_random_state(outside)

    def _update_best(self, points: np.ndarray, errors: np.ndarray) -> None:
        if not len(errors):
            return

        row = best(errors)
        if beats(errors[row], self.error):
            self.best = points[row].copy()
            self.error = float(errors[row])


def _global_random_state() -> tuple[Any, Any]:
    return np.random.get_state(), random.getstate()


def _set_global_random_state(state: tuple[Any, Any]) -> None:
    np.random.set_state(state[0])
    random.setstate(state[1])
