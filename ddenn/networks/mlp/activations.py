"""The activation functions of a perceptron: the built-in ones, and what can be found out about a user's own."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.user_code import UserFunction, failure_of

Activation = Callable[[np.ndarray], np.ndarray]

# Equation numbers are those of Rakitianskaia and Engelbrecht (2014).
ACTIVATE: dict[str, Activation] = {
    "sigmoid": lambda net: 0.5 + 0.5 * np.tanh(net / 2),  # eq. 5, in a form that cannot overflow
    "tanh": np.tanh,  # eq. 6
    "elliott": lambda net: net / (1 + np.abs(net)),  # eq. 7
    "relu": lambda net: np.maximum(net, 0),
    "linear": lambda net: net,
}
STORED_NETS = np.linspace(-5, 5, 101)  # a result file has the values of a user's activation at these net inputs

_PROBED_NETS = np.sinh(np.linspace(-1, 1, 2001) * np.arcsinh(300))
_SATURATED_BY = 30  # the net input at which a bounded activation has covered most of its range
_USUAL_NET = 4  # an unbounded activation's range is taken up to this net input


class Shape(NamedTuple):
    """The range and form of an activation, which the defaults and the measures depend on."""

    low: float
    high: float
    is_bounded: bool
    is_monotonic: bool = True


_SHAPES = {
    "sigmoid": Shape(0.0, 1.0, True),
    "tanh": Shape(-1.0, 1.0, True),
    "elliott": Shape(-1.0, 1.0, True),
    "relu": Shape(0.0, 4.0, False),
    "linear": Shape(-4.0, 4.0, False),
}


def is_own(activation: str) -> bool:
    """Says whether a setting's value, or the name that a result file stores, is that of a user's function."""
    return activation not in (*ACTIVATE, "threshold")


def function_of(activation: str) -> Activation:
    """Gives the function of an activation. A result file only names a user's own, since it must never run code."""
    if not is_own(activation):
        return ACTIVATE[activation]
    if not isinstance(activation, UserFunction):
        raise InputError(
            f"the network has your own activation {activation}, which a result file does not hold; give it again, "
            "with `ddenn predict --activation FILE.py:FUNCTION` or `load_model(path, activation=function)`"
        )
    return partial(_call_own, activation.load())


def _call_own(function: Activation, net: np.ndarray) -> np.ndarray:
    """Calls a user's activation on a copy of the net inputs, and checks what it gives."""
    try:
        with np.errstate(all="ignore"):  # a branch that is not taken may overflow
            outputs = np.asarray(function(net.copy()), net.dtype)
    except Exception as error:
        raise failure_of(error, "the activation", f"for an array of shape {net.shape}") from error

    if outputs.shape != net.shape:
        raise InputError(f"the activation must keep the shape of its array, {net.shape}, but gave {outputs.shape}")
    return outputs


def shape_of(activation: str) -> Shape:
    """Gives the range of an activation's outputs, and says whether it keeps the order of its inputs."""
    if not is_own(activation):
        return _SHAPES[activation]

    function_of(activation)  # the cache below could not tell a function from its stored name
    return _probed_shape(activation)


@cache
def _probed_shape(activation: str) -> Shape:
    """Finds the shape of a user's activation from its values over a wide range of net inputs."""
    outputs = function_of(activation)(_PROBED_NETS)
    if not np.isfinite(outputs).all():
        net = _PROBED_NETS[~np.isfinite(outputs)]
        raise InputError(f"the activation must give finite numbers, but does not at {net[np.abs(net).argmin()]:.3g}")

    inner_range = np.ptp(outputs[np.abs(_PROBED_NETS) <= _SATURATED_BY])
    is_bounded = bool(np.ptp(outputs) < 1.1 * inner_range)
    usual = outputs if is_bounded else outputs[np.abs(_PROBED_NETS) <= _USUAL_NET]
    if not np.ptp(usual):
        raise InputError(f"the activation gives {usual[0]:g} for every net input from -{_USUAL_NET} to {_USUAL_NET}")

    # Rounding to a hundredth of the range or so turns 0.997 into the limit 1.
    decimals = 2 - int(np.ceil(np.log10(np.ptp(usual))))
    low, high = (round(float(end), decimals) + 0.0 for end in (usual.min(), usual.max()))

    is_monotonic = bool((np.diff(outputs) >= -1e-12 * (high - low)).all())
    return Shape(low, high, is_bounded, is_monotonic)


def default_targets(activation: str) -> tuple[float, float]:
    """Gives targets a little within the range of an output activation, since its limits cannot be reached."""
    low, high, is_bounded, _ = shape_of(activation)
    if not is_bounded:
        return (-0.9, 0.9) if low <= -1 else (0.1, 0.9)

    inset = 0.1 * min(max(-low, high), high - low)
    return round(low + inset, 12), round(high - inset, 12)


def stored_values(activation: str) -> tuple[float, ...]:
    """Gives the values by which a user's activation is recognised and drawn. A built-in one has none."""
    if not is_own(activation):
        return ()
    return tuple(float(f"{value:.6g}") for value in function_of(activation)(STORED_NETS))
