"""The seam between the engine and the searches of the tuned preset, which are continued by replay."""

from typing import Any, Protocol

import numpy as np

from ddenn.optimisers.comparison import Scores


class AnytimeSearch(Protocol):
    """One run, made from a `Formulation`, the settings and the run's `Draws`.

    All that it does follows from those and from the scores that it is told, in their order. It never looks at the
    budget, so a longer run begins as a shorter one does. It has no `state`: the engine takes it up again by telling a
    new one the recorded scores.

    A run uses either `ask` and `tell`, or `ask_one` and `tell_one`. Points lie within the space, with whole numbers for
    its integers. The engine answers a repeated point of a function without noise from the record, at no cost.
    """

    best: np.ndarray  # the run's result so far
    error: float  # its single error, which under noise is a mean; infinite until a finite error has been told

    @property
    def restarts(self) -> int:
        """How often a search has been begun anew, for the trace."""

    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        """Takes evaluations that were made earlier. It is called before the first ask, or never."""

    def ask(self) -> np.ndarray:
        """The next round: `parallel` points, or a multiple of that. Under noise, they all meet the same noise."""

    def tell(self, scores: Scores) -> None:
        """Takes the round's scores. At the end of the budget there are fewer rows, those of its first points."""

    def ask_one(self) -> np.ndarray:
        """One more point, at once, however many are under way. Its ticket is the number of points asked before it."""

    def tell_one(self, ticket: int, scores: Scores) -> None:
        """Takes one point's row of scores. Tickets come back in any order."""

    def diversity(self) -> float:
        """The mean distance of the global search's members from their centre, for the trace."""

    def estimates(self) -> dict[str, Any]:
        """Further columns of /runs, as numbers or arrays whose shapes follow from the formulation alone.

        Under noise they are `error_stderr` and `samples`. With residuals they are `stderr`, `correlation` and
        `undetermined`, in the units of the space. What is not known yet is NaN.
        """
