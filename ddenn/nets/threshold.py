"""Integer networks with threshold outputs (Epitropakis, Plagianakos and Vrahatis 2006), in plain numpy.

Weights go unit by unit, inputs then bias, hidden layer first.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from ddenn.errors import InputError
from ddenn.settings import DDESettings

MOST_CLASSES = 256


def vote_table(classes: int, coding: str) -> np.ndarray:
    """What output m, as +1 or -1, adds to the score of class c. The first class with the top score is named."""
    if coding == "class" and classes > 2:
        return np.eye(classes, dtype=np.int8)
    pairs = list(combinations(range(classes), 2))
    votes = np.zeros((len(pairs), classes), np.int8)
    for output, (against, favoured) in enumerate(pairs):
        votes[output, [against, favoured]] = -1, 1
    return votes


def _sums(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    # Reals, for the sake of BLAS. They are exact: no sum comes near 2**53.
    return x.astype(np.float64) @ layer[:, :-1].astype(np.float64).T + layer[:, -1]


def _elect(fired: np.ndarray, votes: np.ndarray) -> np.ndarray:
    return (np.where(fired, 1.0, -1.0) @ votes).argmax(axis=1)


@dataclass(frozen=True)
class PiSigma:
    """Output m fires where the product of its own `orders[m]` sums is positive."""

    inputs: int
    classes: int
    orders: tuple[int, ...]
    coding: str = "class"

    @cached_property
    def votes(self) -> np.ndarray:
        return vote_table(self.classes, self.coding)

    @property
    def size(self) -> int:
        return (self.inputs + 1) * sum(self.orders)

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """The summing layer of each output, a row a sum."""
        return np.split(weights.reshape(-1, self.inputs + 1), np.cumsum(self.orders)[:-1])

    def fire(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        signs = np.sign(_sums(weights.reshape(-1, self.inputs + 1), x))
        return np.multiply.reduceat(signs, np.cumsum(self.orders) - self.orders, axis=1) > 0

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _elect(self.fire(weights, x), self.votes)


@dataclass(frozen=True)
class Feedforward:
    """One hidden layer; a unit gives +1 where its sum is positive, else -1."""

    inputs: int
    classes: int
    hidden: int

    @cached_property
    def votes(self) -> np.ndarray:
        return vote_table(self.classes, "class")

    @property
    def size(self) -> int:
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * len(self.votes)

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """The hidden and the output layer, a row a unit."""
        hidden, output = np.split(weights, [(self.inputs + 1) * self.hidden])
        return [hidden.reshape(self.hidden, -1), output.reshape(-1, self.hidden + 1)]

    def fire(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        hidden, output = self.layers(weights)
        return _sums(output, np.where(_sums(hidden, x) > 0, 1, -1)) > 0

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _elect(self.fire(weights, x), self.votes)


ThresholdNetwork = PiSigma | Feedforward


def network_for(settings: DDESettings, inputs: int, classes: int) -> ThresholdNetwork:
    if not 2 <= classes <= MOST_CLASSES:
        raise InputError(f"an integer network tells 2 to {MOST_CLASSES} classes apart, not {classes}")
    if settings.network == "feedforward":
        return Feedforward(inputs, classes, settings.hidden)
    outputs = classes if settings.coding == "class" and classes > 2 else classes * (classes - 1) // 2
    orders = (settings.order,) * outputs if isinstance(settings.order, int) else settings.order
    if len(orders) != outputs:
        raise InputError(
            f"--order lists {len(orders)} orders, but {classes} classes with --coding {settings.coding} have "
            f"{outputs} output{'s' * (outputs > 1)}; give one order for all, or one for each"
        )
    return PiSigma(inputs, classes, orders, settings.coding)
