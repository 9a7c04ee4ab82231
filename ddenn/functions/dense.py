"""A plain dense network, as a user's score gets it.

Weights go unit by unit, inputs then bias, first layer first. The outputs are sums, with no activation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

TOP_LEVEL = 127  # an integer network's inputs are whole numbers from -127 to 127
BIAS_INPUT = 32  # what multiplies a bias in its first layer, since 1 would be lost beside such inputs

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "threshold": lambda sums: np.where(sums > 0, 1, -1),
    "relu": lambda sums: np.maximum(sums, 0),
    "tanh": np.tanh,  # for real weights only
}


@dataclass(frozen=True)
class Dense:
    """Input i is divided by `input_range[i]`. An integer network then cuts it to -1..1 and rounds it to a level."""

    input_range: tuple[float, ...]
    hidden: tuple[int, ...]
    outputs: int
    activation: str
    integer: bool

    @property
    def inputs(self) -> int:
        return len(self.input_range)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each layer: its units, and the weights of each."""
        return [(units, fed + 1) for fed, units in pairwise((self.inputs, *self.hidden, self.outputs))]

    @property
    def size(self) -> int:
        return sum(units * weights for units, weights in self.shapes)

    @cached_property
    def input_factors(self) -> np.ndarray:
        return (TOP_LEVEL if self.integer else 1) / np.array(self.input_range)

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Each layer, with a row for each unit."""
        ends = np.cumsum([units * count for units, count in self.shapes])
        return [layer.reshape(shape) for layer, shape in zip(np.split(weights, ends[:-1]), self.shapes, strict=True)]

    def encode(self, x: np.ndarray) -> np.ndarray:
        scaled = x * self.input_factors
        if not self.integer:
            return scaled
        return np.minimum(np.maximum(np.floor(scaled + 0.5), -TOP_LEVEL), TOP_LEVEL).astype(np.int64)


class DenseModel:
    """A network with its weights. Call it with one row of inputs, or with an array of rows, to get its outputs.

    Attributes
    ----------
    network : Dense
        Its shape.
    weights : ndarray
        Unit by unit, inputs then bias, first layer first.
    run : int
        The run that it came from.
    """

    def __init__(self, network: Dense, weights: np.ndarray, run: int = 0) -> None:
        self.network, self.run = network, run
        self.weights = np.asarray(weights).astype(np.int64 if network.integer else np.float64)
        self._layers = [(layer[:, :-1].T.copy(), layer[:, -1].copy()) for layer in network.layers(self.weights)]
        self._layers[0][1][:] *= BIAS_INPUT if network.integer else 1

    def __call__(self, inputs: Any) -> np.ndarray:
        x = np.asarray(inputs, np.float64)
        if x.shape[-1:] != (self.network.inputs,):
            raise ValueError(f"the network has {self.network.inputs} inputs, but was given an array of shape {x.shape}")
        values, activate = self.network.encode(x), ACTIVATIONS[self.network.activation]
        for weights, biases in self._layers[:-1]:
            values = activate(values @ weights + biases)
        return values @ self._layers[-1][0] + self._layers[-1][1]

    def action(self, inputs: Any) -> int:
        """The number of the largest output for one row of inputs, or of the first such output in a tie."""
        return int(self(inputs).argmax())


def dense_model(description: dict[str, Any], weights: np.ndarray, run: int) -> DenseModel:
    """From what a result file stores."""
    shape: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in description.items()
    }
    del shape["kind"]
    return DenseModel(Dense(**shape), weights, run)
