"""A network on a user's score, as a problem."""

import copy
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.dense import ACTIVATIONS, BIAS_INPUT, TOP_LEVEL, Dense, DenseModel
from ddenn.functions.module import ModuleProblem
from ddenn.functions.problem import Problem
from ddenn.functions.variables import MOST_VARIABLES, Variables
from ddenn.optimisers.protocol import Space
from ddenn.options import checked_argument, choice, number, whole

_SIZE, _POSITIVE = whole(1, MOST_VARIABLES), number(1e-30, 1e30)


class DenseModels(list[DenseModel]):
    """Networks of one shape, which can be called together. The first axis of the inputs says whose they are."""

    def __init__(self, network: Dense, weights: np.ndarray) -> None:
        super().__init__(DenseModel(network, row) for row in weights)
        self.network = network
        layers = [np.stack(layer) for layer in zip(*(network.layers(model.weights) for model in self), strict=True)]
        self._layers = [(layer[:, :, :-1].swapaxes(1, 2).copy(), layer[:, None, :, -1].copy()) for layer in layers]
        self._layers[0][1][:] *= BIAS_INPUT if network.integer else 1

    def __call__(self, inputs: Any) -> np.ndarray:
        x, shape = np.asarray(inputs, np.float64), (len(self), self.network.inputs)
        if x.ndim < 2 or (len(x), x.shape[-1]) != shape:
            raise ValueError(f"{shape[0]} networks need inputs of shape ({shape[0]}, ..., {shape[1]}), not {x.shape}")
        values = self.network.encode(x.reshape(len(x), -1, x.shape[-1]))
        for weights, biases in self._layers[:-1]:
            values = ACTIVATIONS[self.network.activation](values @ weights + biases)
        return (values @ self._layers[-1][0] + self._layers[-1][1]).reshape(*x.shape[:-1], -1)

    def action(self, inputs: Any) -> np.ndarray:
        """The number of the largest output, for each row of inputs."""
        return self(inputs).argmax(axis=-1)


class NetworkProblem(Problem):
    """A network whose weights are to minimise a score, such as a controller's cost in a simulator.

    Parameters
    ----------
    f : callable
        Takes a `DenseModel`, which is a callable network, and gives its error. As for `Problem`, it may have a
        parameter named ``rng``.
    inputs, outputs : int
        How many the network has.
    hidden : int or sequence of int
        The units of each hidden layer. By default there is none. The setting ``hidden`` overrides it.
    integer : bool
        Whether weights and sums are whole numbers. Inputs are then rounded to the levels -127 to 127.
    bound : float, optional
        Weights stay within plus and minus this. The default is 32 for integers, as in the 2006 paper, and 2 for reals.
    activation : {"threshold", "relu", "tanh"}, optional
        Of the hidden units. The default is threshold for integers and tanh for reals. Outputs are plain sums.
    input_range : float, or one for each input
        The size that an input is expected to reach. An integer network takes a larger input as if it had this size.
    name : str, optional
        What reports and file names call the problem.
    vectorized : bool
        If true, `f` takes a list of networks and gives an error for each. The list can be called, too: from an array
        with a row of inputs for each network, or several rows, it gives all their outputs at once, and ``action``
        gives their actions. That suits a vectorised environment.
    module : torch.nn.Module, optional
        A network of your own, in place of `inputs` and `outputs`. `f` then takes a copy of it, in evaluation mode and
        with the weights to score. The search starts from its present weights, which need no `bound`, and the result's
        ``model`` is a trained copy. With a loss for each row, `train` is far quicker.
    **goals
        ``objective``, ``constraints``, ``residuals``, ``noisy`` and ``equality_tolerance``, as `Problem` takes them.

    Examples
    --------
    >>> import ddenn
    >>> def error(network):
    ...     return abs(network([0.5, 1.0])[0] - 3) + abs(network([1.0, 0.0])[0] - 1)
    >>> result = ddenn.minimize(ddenn.NetworkProblem(error, inputs=2, outputs=1), evaluations=5000)
    >>> result.model([0.5, 1.0]).round(2).tolist()
    [3.0]
    """

    kind = "network"

    def __new__(cls, *arguments: Any, module: Any = None, **keywords: Any) -> Any:
        if module is None:
            return super().__new__(cls)
        if len(arguments) > 1:
            raise InputError("a module has its own inputs and outputs; leave those out")
        return ModuleProblem(*arguments, **keywords | {"module": module})

    def __init__(
        self,
        f: Callable[..., Any],
        inputs: int | None = None,
        outputs: int | None = None,
        hidden: Any = (),
        integer: bool = False,
        bound: float | None = None,
        activation: str | None = None,
        input_range: Any = 1.0,
        name: str | None = None,
        *,
        vectorized: bool = False,
        module: Any = None,
        **goals: Any,
    ) -> None:
        inputs = int(checked_argument("inputs", inputs, _SIZE))
        outputs = int(checked_argument("outputs", outputs, _SIZE))
        activation = checked_argument(
            "activation", activation or ("threshold" if integer else "tanh"), choice(*ACTIVATIONS)
        )
        if integer and activation == "tanh":
            raise InputError("an integer network needs the activation threshold or relu, not tanh")
        if np.shape(input_range) not in ((), (inputs,)):
            raise InputError(f"input_range must be one number, or one for each of the {inputs} inputs")
        ranges = tuple(
            checked_argument("input_range", size, _POSITIVE) for size in np.broadcast_to(input_range, inputs)
        )
        default, parser = (32, whole(1, 2**15 - 1)) if integer else (2.0, _POSITIVE)
        self.bound = checked_argument("bound", default if bound is None else bound, parser)
        super().__init__(f, [(0, 0)], vectorized=vectorized, name=name)
        self._shape(Dense(ranges, (), outputs, activation, bool(integer)), hidden)
        self._set_goals(goals)

    def _shape(self, network: Dense, hidden: Any) -> None:
        sizes = tuple(checked_argument("hidden", units, _SIZE) for units in np.ravel(hidden).tolist())
        self.network = network = replace(network, hidden=sizes)
        if network.size > MOST_VARIABLES:
            raise InputError(f"the network would have {network.size:,} weights, and the limit is {MOST_VARIABLES:,}")
        if network.integer and network.activation == "relu":
            largest = TOP_LEVEL * np.prod([float(self.bound * weights) for _, weights in network.shapes])
            if largest >= 2**63:
                raise InputError("the network's sums could pass 64 bits; lower its bound, or take fewer layers")
        self.variables = Variables(Space.uniform(network.size, -self.bound, self.bound, network.integer))

    def with_hidden(self, hidden: Any) -> "NetworkProblem":
        problem = copy.copy(self)
        problem._shape(self.network, hidden)
        return problem

    def _argument(self, values: np.ndarray) -> DenseModel | DenseModels:
        return (DenseModels if self.vectorized else DenseModel)(self.network, values)

    def _describe_variables(self) -> dict[str, Any]:
        return {"network": {"kind": "dense", **asdict(self.network)}, "bound": self.bound}
