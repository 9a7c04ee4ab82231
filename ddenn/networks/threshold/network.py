"""Integer networks with threshold outputs (Epitropakis, Plagianakos and Vrahatis 2006), in plain numpy.

A weight vector lists the layers from the first, a layer lists its units, and a unit has its bias after its weights.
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
_LEAST_VOTE = 0.01  # the weight in a graded score of an output that is about to flip


def vote_table(classes: int, coding: str) -> np.ndarray:
    """Tabulates what each output adds to each class's score when it fires. One that does not fire subtracts that."""
    if coding == "class" and classes > 2:
        return np.eye(classes, dtype=np.int8)

    pairs = list(combinations(range(classes), 2))
    votes = np.zeros((len(pairs), classes), np.int8)
    for output, (against, favoured) in enumerate(pairs):
        votes[output, [against, favoured]] = -1, 1
    return votes


def _sums(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Gives the weighted sum of each unit for each row. Floats let BLAS do it, and are exact far beyond any sum."""
    return x.astype(np.float64) @ layer[:, :-1].astype(np.float64).T + layer[:, -1]


def _elect(fired: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Gives for each row the first class with the most votes."""
    return (np.where(fired, 1.0, -1.0) @ votes).argmax(axis=1)


def _graded_scores(fired: np.ndarray, strengths: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Gives the classes' scores, in which an output's vote counts for more the further it is from flipping."""
    weighted = np.where(fired, 1.0, -1.0) * (_LEAST_VOTE + strengths / (1 + strengths))
    scores = weighted @ votes

    # The network itself counts plain votes, and the class that it predicts must have the top score.
    is_predicted = _elect(fired, votes)[:, None] == np.arange(votes.shape[1])
    best_rival = np.where(is_predicted, -np.inf, scores).max(axis=1, keepdims=True)
    return np.where(is_predicted, np.maximum(scores, best_rival + _LEAST_VOTE), scores)


def _distances(layer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Gives the distance of each row from each unit's hyperplane, in levels of the inputs."""
    norms = np.linalg.norm(layer[:, :-1].astype(np.float64), axis=1)
    return np.abs(_sums(layer, x)) / np.maximum(norms, 1)


@dataclass(frozen=True)
class PiSigma:
    """A Pi-Sigma network, whose output m fires where the product of its own `orders[m]` sums is positive."""

    inputs: int
    classes: int
    orders: tuple[int, ...]
    coding: str = "class"

    @cached_property
    def votes(self) -> np.ndarray:
        return vote_table(self.classes, self.coding)

    @property
    def size(self) -> int:
        """The number of weights, with the biases."""
        return (self.inputs + 1) * sum(self.orders)

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Splits the weights into the summing layer of each output, with a row for each sum."""
        return np.split(weights.reshape(-1, self.inputs + 1), np.cumsum(self.orders)[:-1])

    def fire(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Says for each row which outputs fire."""
        signs = np.sign(_sums(weights.reshape(-1, self.inputs + 1), x))
        first_sums = np.cumsum(self.orders) - self.orders
        return np.multiply.reduceat(signs, first_sums, axis=1) > 0

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _elect(self.fire(weights, x), self.votes)

    def scores(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Grades each class for each row. An output's strength is the geometric mean of its sums' distances."""
        distances = _distances(weights.reshape(-1, self.inputs + 1), x)
        roots = distances ** (1 / np.repeat(self.orders, self.orders))
        first_sums = np.cumsum(self.orders) - self.orders
        strengths = np.multiply.reduceat(roots, first_sums, axis=1)
        return _graded_scores(self.fire(weights, x), strengths, self.votes)


def activate(sums: np.ndarray, activation: str, shift: int = 0) -> np.ndarray:
    """Gives the outputs of hidden units. A relu unit drops the lowest `shift` bits of its sum, to fit a byte."""
    if activation == "threshold":
        return np.where(sums > 0, 1, -1)

    return np.clip(sums.astype(np.int64) >> shift, 0, RELU_TOP)


@dataclass(frozen=True)
class Feedforward:
    """A feedforward network of integer units. `hidden` is the size of one hidden layer, or of each.

    A threshold unit gives +1 where its sum is positive, else -1. The relu units of a layer share one of `shifts`.
    If the `decision` is by "votes", the outputs are threshold units too. If it is by "sums", each class has an output,
    and the first with the largest sum is predicted.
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
        """The shape of each layer: its number of units, and the number of weights of a unit, with its bias."""
        hidden = self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)
        outputs = self.classes if self.decision == "sums" else len(self.votes)
        return [(units, inputs + 1) for inputs, units in pairwise((self.inputs, *hidden, outputs))]

    @property
    def size(self) -> int:
        """The number of weights, with the biases."""
        return sum(map(prod, self.shapes))

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Splits the weights into the hidden layers and the output layer, with a row for each unit."""
        parts = np.split(weights, np.cumsum([prod(shape) for shape in self.shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def output_sums(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return _sums(*self._output_layer(weights, x))

    def fire(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Says for each row which outputs fire."""
        return self.output_sums(weights, x) > 0

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        if self.decision == "sums":
            return self.output_sums(weights, x).argmax(axis=1)

        return _elect(self.fire(weights, x), self.votes)

    def scores(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Grades each class for each row. The strength of an output that votes is its own sum's distance."""
        if self.decision == "sums":
            return self.output_sums(weights, x)

        strengths = _distances(*self._output_layer(weights, x))
        return _graded_scores(self.fire(weights, x), strengths, self.votes)

    def _output_layer(self, weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Runs the hidden layers, and gives the output layer's weights and its inputs."""
        *hidden, output = self.layers(weights)
        shifts = self.shifts or (0,) * len(hidden)
        for layer, shift in zip(hidden, shifts, strict=True):
            x = activate(_sums(layer, x), self.activation, shift)
        return output, x


ThresholdNetwork = PiSigma | Feedforward


def network_for(settings: DDESettings, inputs: int, classes: int) -> ThresholdNetwork:
    """Builds the network that the settings describe."""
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
