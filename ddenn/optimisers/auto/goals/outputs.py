"""The smooth functions that a local search models, as the columns of one array."""

from collections.abc import Callable

import numpy as np

from ddenn.optimisers.auto.part import Batch
from ddenn.optimisers.comparison import ABSENT, FAR, Formulation

# Gives the terms of what is minimised, and any limits beside the problem's own constraints, with a row for each point.
Goal = Callable[[Batch], tuple[np.ndarray, np.ndarray]]

_LARGEST = 1e100  # outputs past this count as failures, so that their squares do not overflow
_INFINITELY_MET = -FAR / 10  # stands for an inequality that an infinite quantity meets


def objective(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Gives the problem's one objective, as a `Goal`."""
    return batch.scores.objectives, np.zeros((len(batch.errors), 0))


def residuals(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Gives the residuals of a fit, as a `Goal`."""
    assert batch.scores.residuals is not None
    return batch.scores.residuals, np.zeros((len(batch.errors), 0))


def as_inequalities(constraints: np.ndarray, equalities: np.ndarray, tolerance: float | np.ndarray) -> np.ndarray:
    """Gives columns that all hold at 0 or below. An equality's upper end keeps its place; its lower end comes last."""
    if not equalities.any():
        return constraints

    upper_ends = constraints - tolerance * equalities
    lower_ends = (-constraints - tolerance)[..., equalities]
    return np.concatenate([upper_ends, lower_ends], axis=-1)


class Outputs:
    """Turns scores into columns: the goal's terms, the goal's limits, and the problem's constraints `as_inequalities`.

    A constraint on a vector has a column for each element, if the `first` batch has the elements.
    """

    def __init__(self, formulation: Formulation, goal: Goal, first: Batch) -> None:
        self._goal, self._known = goal, formulation.known
        self.terms, self.limits = (part.shape[1] for part in goal(first))

        elements = first.scores.elements
        self._lengths = [] if elements is None else np.maximum((elements[0] > ABSENT).sum(axis=1), 1).tolist()
        repeats = self._lengths + [1] * (len(formulation.equalities) - len(self._lengths))
        self.equalities = np.repeat(formulation.equalities, repeats)
        self._tolerances = np.repeat(formulation.tolerances, repeats)

        # These two describe the columns after the terms.
        self.is_equality = self._for_each_inequality(self.equalities)
        self.tolerances = self._for_each_inequality(self._tolerances)

    def _for_each_inequality(self, array: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros(self.limits, array.dtype), array, array[self.equalities]])

    def __call__(self, batch: Batch) -> np.ndarray:
        """Gives a row for each point, which is all NaN where the point failed."""
        inequalities = as_inequalities(self._constraints(batch), self.equalities, self._tolerances)
        outputs = np.hstack([*self._goal(batch), np.maximum(inequalities, _INFINITELY_MET)])

        within = ((outputs < _LARGEST) & (outputs > -_LARGEST)).all(axis=1)
        outputs[~within | (batch.scores.objectives[:, 0] == np.inf)] = np.nan
        return outputs

    def _constraints(self, batch: Batch) -> np.ndarray:
        constraints, elements = batch.scores.constraints, batch.scores.elements
        if not self._lengths:
            return constraints
        if elements is None:
            return np.full((len(constraints), len(self.equalities)), np.nan)

        columns = []
        for place, length in enumerate(self._lengths):
            # A vector may have grown since the first batch. Its last column then stands for all further elements.
            own = elements[:, place, :length].copy()
            own[:, -1] = elements[:, place, length - 1 :].max(axis=1)
            columns.append(own)

        joined = np.hstack([*columns, constraints[:, len(self._lengths) :]])
        return np.where((joined == ABSENT) & self.equalities, 0, joined)

    def changes(self, outputs: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Subtracts the centre's outputs. A constraint's jump to or from infinity tells nothing, and counts as zero."""
        changes = outputs - centre
        constraints = changes[..., self.terms :]
        constraints[np.abs(constraints) > -_INFINITELY_MET / 2] = 0
        return changes

    def infinitely_met(self, outputs: np.ndarray) -> np.ndarray:
        """Says which outputs are constraints that an infinite quantity meets."""
        return outputs <= _INFINITELY_MET

    def set_known_rows(self, jacobian: np.ndarray, known: np.ndarray) -> None:
        """Writes the Jacobian of the constraints that are known in advance into that of all the outputs."""
        first = self.terms + self.limits
        rows = jacobian[first : first + len(self.equalities)]
        rows[-self._known :] = known
        jacobian[first:] = as_inequalities(rows.T, self.equalities, 0).T
