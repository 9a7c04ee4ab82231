"""What makes one circuit better than another: accuracy, weighted accuracy, or recall at a false-alarm rate."""

from collections.abc import Sequence
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np

from ddenn.circuits.settings import CircuitSettings, class_weights
from ddenn.errors import InputError
from ddenn.options import suggestion

_QUIET = Context(traps=[])  # makes NaN of what is no number


def confusion(true: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts the rows of each true class (first axis) and predicted class."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def accuracy(counts: np.ndarray) -> float:
    return float(np.trace(counts) / counts.sum()) if counts.any() else np.nan


class Goal(NamedTuple):
    weights: np.ndarray  # of each class
    false_alarms: float | None = None
    positive: int = 1

    def recall(self, counts: np.ndarray) -> float:
        return float(counts[self.positive, self.positive] / max(1, counts[self.positive].sum()))

    def alarm_rate(self, counts: np.ndarray) -> float:
        return float(counts[1 - self.positive, self.positive] / max(1, counts[1 - self.positive].sum()))

    def rare_weight(self, y: np.ndarray) -> float:
        """Gives the weight of a row of the rarer of two classes, in average rows, up to what balances the classes.

        It is 1 among more classes, where a very rare one must not make LUTs dear for all, and with --false-alarms.
        """
        if len(self.weights) > 2 or self.false_alarms is not None:
            return 1
        rows = np.bincount(y, minlength=2)
        return float((rows * self.weights).min() / max(1, rows.min()) / self.weights[y].mean())

    def merit(self, counts: np.ndarray) -> float:
        """Scores a confusion matrix. Higher is better, and it is negative if there are too many false alarms."""
        if self.false_alarms is None:
            return accuracy(self.weights[:, None] * counts)
        return self.recall(counts) if self.alarm_rate(counts) <= self.false_alarms else -self.alarm_rate(counts)


def goal_for(settings: CircuitSettings, y: np.ndarray, classes: Sequence[str]) -> Goal:
    rows = np.maximum(1, np.bincount(y, minlength=len(classes)))
    if settings.false_alarms is not None:
        if len(classes) != 2:
            raise InputError(f"--false-alarms needs two classes, and there are {len(classes)}")
        rarer = int(rows[1] <= rows[0])
        positive = rarer if settings.positive is None else _place(settings.positive, classes, "--positive")
        return Goal(1 / rows, settings.false_alarms, positive)

    if settings.class_weight == "balanced":
        return Goal(1 / rows)

    weights = np.ones(len(classes))
    for name, weight in class_weights(settings.class_weight).items() if settings.class_weight else ():
        weights[_place(name, classes, "--class-weight")] = weight
    return Goal(weights)


def _number(name: str) -> Decimal:
    """Reads a class's name as a number, so that 1, 1.0 and True name one class. Text gives NaN."""
    return _QUIET.create_decimal({"True": "1", "False": "0"}.get(name, name))


def _place(name: str, classes: Sequence[str], flag: str) -> int:
    alike = [place for place, known in enumerate(classes) if known.casefold() == name.casefold()]
    alike = alike or [
        place for place, known in enumerate(classes) if _number(known).compare(_number(name), _QUIET) == 0
    ]
    if name not in classes and len(alike) != 1:
        raise InputError(f"{flag} names {name!r}, which is not a class{suggestion(name, classes)}")
    return classes.index(name) if name in classes else alike[0]
