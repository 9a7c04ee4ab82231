"""A multilayer perceptron (Rakitianskaia and Engelbrecht 2014), in plain float64 numpy.

Weights go unit by unit, inputs then bias, first layer first.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.networks.mlp.activations import default_targets, function_of, is_own, shape_of, stored_values
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.user_code import UserFunction


@dataclass(frozen=True)
class MLP:
    """The layout of a perceptron, without its weights.

    Input i is `scale[i] * feature + offset[i]`, for an encoder's feature between -1 and 1.

    A classifier has one output a class, aimed at the top of `target_range` for its class and at the bottom for the
    others. A regressor has one output, and `target_range` stands for the encoded target's -1 to 1.
    """

    hidden: int | tuple[int, ...]  # a tuple only if there are several layers
    outputs: int
    activation: str
    output_activation: str
    scale: tuple[float, ...]
    offset: tuple[float, ...]
    target_range: tuple[float, ...]
    regression: bool = False
    activation_values: tuple[float, ...] = ()  # of a user's own activation, as `stored_values` gives them

    @property
    def inputs(self) -> int:
        return len(self.scale)

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of inputs, and then that of the units in each layer."""
        hidden = self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)
        return self.inputs, *hidden, self.outputs

    @property
    def size(self) -> int:
        """The number of weights, with the biases."""
        return sum((fan_in + 1) * units for fan_in, units in pairwise(self.widths))  # eq. 4

    @property
    def output_weights(self) -> int:
        """The number of weights in the output layer, with its biases."""
        return (self.widths[-2] + 1) * self.outputs

    def with_activation(self, given: Any) -> "MLP":
        """Gives a stored network the user's own activation again, as a function or as FILE.py:FUNCTION."""
        activation = UserFunction.of(given)
        tolerance = 1e-5 * np.abs(self.activation_values).max()
        if not np.allclose(stored_values(activation), self.activation_values, rtol=0, atol=tolerance):
            raise InputError(f"the network was trained with {self.activation}, and this activation gives other values")

        output = activation if is_own(self.output_activation) else self.output_activation
        return replace(self, activation=activation, output_activation=output)

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        """Splits a weight vector, or rows of them, into a matrix for each layer, with a row for each unit."""
        layers = []
        start = 0
        for fan_in, units in pairwise(self.widths):
            stop = start + units * (fan_in + 1)
            layers.append(weights[..., start:stop].reshape(*weights.shape[:-1], units, fan_in + 1))
            start = stop
        return layers

    def unit_groups(self) -> list[np.ndarray]:
        """Gives the indices of each hidden unit's incoming weights.

        The units of the last hidden layer have their output weights too, and the last of all has the output biases.
        """
        *earlier, incoming, outgoing = self.layers(np.arange(self.size))
        groups = [unit for layer in earlier for unit in layer]
        groups += [np.concatenate([places, outgoing[:, unit]]) for unit, places in enumerate(incoming)]
        groups[-1] = np.union1d(groups[-1], outgoing[:, -1])
        return groups

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """Turns an encoder's features into the network's inputs."""
        return x * np.array(self.scale) + self.offset

    def hidden_layers(self, weights: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
        """Gives the outputs of each hidden layer, with the axes (row, unit)."""
        values = [self.scaled(x)]
        for layer in self.layers(weights.astype(np.float64))[:-1]:
            values.append(function_of(self.activation)(values[-1] @ layer[:, :-1].T + layer[:, -1]))
        return values[1:]

    def hidden_outputs(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Gives the outputs of the last hidden layer."""
        return self.hidden_layers(weights, x)[-1]

    def output_sums(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Gives the net inputs of the output layer, with the axes (row, output)."""
        layer = self.layers(weights.astype(np.float64))[-1]
        return self.hidden_outputs(weights, x) @ layer[:, :-1].T + layer[:, -1]

    def scores(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Gives a score for each row and class, as a rule the output's sum. The predicted class has the top one."""
        return self.scores_of_sums(self.output_sums(weights, x))

    def scores_of_sums(self, sums: np.ndarray) -> np.ndarray:
        """Gives the sums themselves if the output activation keeps their order, since saturated outputs would tie."""
        return sums if shape_of(self.output_activation).is_monotonic else function_of(self.output_activation)(sums)

    def forward(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        return function_of(self.output_activation)(self.output_sums(weights, x))

    def targets(self, y: np.ndarray) -> np.ndarray:
        """Gives the outputs that the labels `y` ask for, with the axes (row, output)."""
        low, high = self.target_range
        if self.regression:
            return low + (high - low) * (y[:, None] + 1) / 2
        return np.where(y[:, None] == np.arange(self.outputs), high, low)

    def misses(self, sums: np.ndarray, y: np.ndarray, hinge: bool) -> np.ndarray:
        """Gives the residuals, from output sums whose last axes are output and row.

        Under the hinge loss they have no sign, and are zero for an output that has passed its target.
        """
        targets = self.targets(y).T.astype(sums.dtype, order="C")
        misses = function_of(self.output_activation)(sums) - targets
        if not hinge:
            return misses

        aims_high = targets > np.mean(self.target_range)
        return np.maximum(np.where(aims_high, -misses, misses), 0)

    def predict(self, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Gives each row's class number, or for a regressor its encoded target."""
        if self.regression:
            low, high = self.target_range
            return 2 * (self.forward(weights, x)[:, 0] - low) / (high - low) - 1
        return self.scores(weights, x).argmax(axis=1)


def deviations(x: np.ndarray) -> np.ndarray:
    """Gives the standard deviation of each column, without a float64 copy of the whole table."""
    mean = x.mean(axis=0, dtype=np.float64)
    mean_square = np.einsum("ij,ij->j", x, x, dtype=np.float64) / len(x)
    return np.sqrt(np.maximum(mean_square - mean**2, 0))


def _output_range(activation: str) -> tuple[float, float]:
    """Gives the range of an activation's outputs. For an unbounded one, it takes 0 to 1 or -1 to 1."""
    low, high, is_bounded, _ = shape_of(activation)
    if is_bounded:
        return low, high
    return (-1, 1) if low <= -1 else (0, 1)


def input_scaling(settings: CPSOSettings, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gives the scale and the offset for each of an encoder's features, which lie between -1 and 1."""
    wanted = settings.input_range
    ones = np.ones(x.shape[1])
    if wanted in ("centred", "standard"):
        sd = deviations(x) if wanted == "standard" else ones
        scale = 1 / np.where(sd > 1e-6, sd, 1)
        return scale, -x.mean(axis=0, dtype=np.float64) * scale

    low, high = wanted if isinstance(wanted, tuple) else _output_range(settings.activation)
    return ones * (high - low) / 2, ones * (high + low) / 2


def network_for(settings: CPSOSettings, x: np.ndarray, classes: int) -> MLP:
    """Lays out the network for the training features `x`. With no `classes`, it is a regressor."""
    output_activation = settings.activation if settings.output == "same" else settings.output
    target_range = settings.target_range
    if isinstance(target_range, str):
        target_range = default_targets(output_activation)

    scale, offset = input_scaling(settings, x)
    return MLP(
        hidden=settings.hidden,
        outputs=classes or 1,
        activation=settings.activation,
        output_activation=output_activation,
        scale=tuple(scale.tolist()),
        offset=tuple(offset.tolist()),
        target_range=target_range,
        regression=not classes,
        activation_values=stored_values(settings.activation),
    )
