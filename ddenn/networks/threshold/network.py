"""Integer networks with threshold outputs (Epitropakis, Plagianakos and Vrahatis 2006), in plain numpy.

Weights go unit by unit, inputs then bias, hidden layer first.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from math import prod

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers.de.settings import DDESettings

MOST_CLASSES = 256
RELU_TOP = 127  # the largest output of an integer relu unit
_LEAST_VOTE = 0.01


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


def _graded_scores(fired: np.ndarray, strengths: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The classes' votes, where an output's vote counts for more the further the output is from flipping."""
    weighted = np.where(fired, 1.0, -1.0) * (_LEAST_VOTE + strengths / (1 + strengths))
    scores = weighted @ votes
    # The network itself counts plain votes, and the class that it names must have the top score.
    named = _elect(fired, votes)[:, None] == np.arange(votes.shape[1])
    rival = np.where(named, -np.inf, scores).max(axis=1, keepdims=True)
    return np.where(named, np.maximum(scores, rival + _LEAST_VOTE), scores)


def _distances(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """How far each row is from where each unit's sum is zero, in levels."""
    return np.abs(_sums(layer, x)) / np.maximum(np.linalg.norm(layer[:, :-1].astype(np.float64), axis=1), 1)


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

    def scores(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A graded score for each row and class. An output's strength is the geometric mean of its sums' distances."""
        roots = _distances(weights.reshape(-1, self.inputs + 1), x) ** (1 / np.repeat(self.orders, self.orders))
        strengths = np.multiply.reduceat(roots, np.cumsum(self.orders) - self.orders, axis=1)
        return _graded_scores(self.fire(weights, x), strengths, self.votes)


def activate(sums: np.ndarray, activation: str, shift: int = 0) -> np.ndarray:
    """The outputs of hidden units. A relu unit drops the lowest `shift` bits of its sum, so that it fits a byte."""
    if activation == "threshold":
        return np.where(sums > 0, 1, -1)

    return np.clip(sums.astype(np.int64) >> shift, 0, RELU_TOP)


@dataclass(frozen=True)
class Feedforward:
    """Layers of integer units. `hidden` is the size of one hidden layer, or of each.

    A threshold unit gives +1 where its sum is positive, else -1. The relu units of a layer share one of `shifts`.
    If the `decision` is by "votes", the outputs are threshold units too. If it is by "sums", each class has an output,
    and the first with the largest sum is named.
    """

    inputs: int
    classes: int
    hidden: int | tuple[int, ...]
    decision: str = "votes"
    activation: str = "threshold"
    shifts: tuple[int, ...] = ()

    @cached_property
    def votes(self) -> np.ndarray:
        return vote_table(self.classes, "class")

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's units, and the weights of one of them."""
        hidden = self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)
        outputs = self.classes if self.decision == "sums" else len(self.votes)
        return [(units, inputs + 1) for inputs, units in pairwise((self.inputs, *hidden, outputs))]

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes))

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """The hidden layers and the output layer, a row a unit."""
        parts = np.split(weights, np.cumsum([prod(shape) for shape in self.shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def output_sums(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _sums(*self._output_layer(weights, x))

    def fire(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self.output_sums(weights, x) > 0

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        if self.decision == "sums":
            return self.output_sums(weights, x).argmax(axis=1)

        return _elect(self.fire(weights, x), self.votes)

    def scores(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """A graded score for each row and class. The strength of an output that votes is its own sum's distance."""
        if self.decision == "sums":
            return self.output_sums(weights, x)

        return _graded_scores(self.fire(weights, x), _distances(*self._output_layer(weights, x)), self.votes)

    def _output_layer(self, weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output layer's weights and its inputs."""
        *hidden, output = self.layers(weights)
        for layer, shift in zip(hidden, self.shifts or (0,) * len(hidden), strict=True):
            x = activate(_sums(layer, x), self.activation, shift)
        return output, x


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
