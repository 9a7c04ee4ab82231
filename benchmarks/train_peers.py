"""The time that `ddenn.train` takes to the accuracy at which the best of evosax's strategies ends.

The peer trains the networks of `train.py`, compiled by JAX, from the same first weights and on the same loss, with new
rows in each generation. Its steps shrink to zero as its time runs out. Its strategy and settings are chosen by short
runs, on the last 5,000 training rows. Both sides get one core, and the peer's time leaves out compiling.
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from many_variables import evosax_strategy
from train import LOSS, MODULES, Spiking, mnist

import ddenn

VALIDATION_ROWS = 5000
TUNING_SHARE = 1 / 15  # of the peer's time, for each setting

# A strategy, its first standard deviation and its learning rate, as shares of the first weights' size, and its batch.
GRID = [
    ("Open_ES", 0.3, 0.2, 128),
    ("Open_ES", 1.0, 0.5, 128),
    ("Open_ES", 0.3, 0.2, 32),
    ("PGPE", 0.3, 0.2, 512),
    ("PGPE", 0.3, 0.2, 128),
    ("SNES", 0.3, None, 128),
    ("Sep_CMA_ES", 0.3, None, 128),
]


def threshold(tensors: list[Any], pixels: Any) -> Any:
    weights, biases, readout, offsets = tensors
    return jnp.sign(pixels @ weights.T + biases) @ readout.T + offsets


def spiking(tensors: list[Any], pixels: Any) -> Any:
    """These are the equations of snnTorch's `Leaky`."""
    weights, biases, readout, offsets = tensors
    current = pixels @ weights.T + biases
    potential = spikes = count = jnp.zeros_like(current)
    for _ in range(Spiking.STEPS):
        potential = 0.9 * potential + current - spikes
        spikes = (potential > 1).astype(current.dtype)
        count += spikes
    return count / Spiking.STEPS @ readout.T + offsets


def convolutional(tensors: list[Any], pixels: Any) -> Any:
    images = pixels.reshape(-1, 28, 28, 1)
    for filters, biases in (tensors[:2], tensors[2:4]):
        sums = jax.lax.conv_general_dilated(images, filters, (1, 1), "VALID", None, None, ("NHWC", "OIHW", "NHWC"))
        rows, side, _, channels = sums.shape
        images = jax.nn.relu(sums.reshape(rows, side // 2, 2, side // 2, 2, channels).max(axis=(2, 4)) + biases)
    return images.transpose(0, 3, 1, 2).reshape(-1, 256) @ tensors[4].T + tensors[5]


NETWORKS = {"threshold": threshold, "spiking": spiking, "cnn": convolutional}


def in_jax(name: str, module: torch.nn.Module) -> tuple[Callable[[Any, Any], Any], np.ndarray]:
    """Gives a function from flat weights and rows to outputs, and the module's weights."""
    forward = NETWORKS[name]
    tensors = [parameter.detach().numpy() for parameter in module.parameters()]
    cuts = np.cumsum([tensor.size for tensor in tensors])[:-1]

    def outputs(weights: Any, pixels: Any) -> Any:
        parts = zip(jnp.split(weights, cuts), tensors, strict=True)
        return forward([part.reshape(tensor.shape) for part, tensor in parts], pixels)

    return outputs, np.concatenate(tensors, axis=None)


def by_evosax(outputs: Any, first: np.ndarray, setting: tuple, x: np.ndarray, y: np.ndarray, seconds: float) -> Any:
    name, sigma, rate, batch = setting
    size = float(first.std())
    if rate:  # PGPE's rate is the length of a whole step, and Adam's that of each weight's
        rate *= size * (np.sqrt(len(first)) / 4 if name == "PGPE" else 1)
    strategy, parameters = evosax_strategy(name, sigma * size, rate or (1.0 if name == "SNES" else None), len(first))

    @jax.jit
    def generation(state: Any, key: Any, pixels: Any, labels: Any, share_left: float) -> Any:
        def loss(weights: Any) -> Any:
            return optax.softmax_cross_entropy_with_integer_labels(outputs(weights, pixels), labels).mean()

        points, state = strategy.ask(key, state, parameters)
        moved, _ = strategy.tell(key, points, jax.lax.map(loss, points), state, parameters)
        return moved.replace(mean=state.mean + share_left * (moved.mean - state.mean))

    rng = np.random.default_rng(0)
    state = strategy.init(jax.random.key(0), first, parameters)
    deadline, count = np.inf, 0
    while time.process_time() < deadline:
        rows, count = rng.integers(len(y), size=batch), count + 1
        share_left = min(1.0, (deadline - time.process_time()) / seconds)
        state = jax.block_until_ready(generation(state, jax.random.key(count), x[rows], y[rows], share_left))
        if count == 2:  # it has been compiled by now
            deadline = time.process_time() + seconds
    return state.mean


def time_to(accuracy: float, module: torch.nn.Module, train: Any, test: Any) -> tuple[float, float]:
    """Lengthens a run by half each time. Gives the seconds and the accuracy of the first whole call that gets there."""
    iterations = 4
    while True:
        started = time.process_time()
        result = ddenn.train(module, LOSS, train, test=test, iterations=iterations)
        if result.test_accuracy >= accuracy:
            return time.process_time() - started, result.test_accuracy
        iterations += iterations // 2


def compare(name: str, seconds: float) -> None:
    train, test = mnist("train"), mnist("t10k")
    (x, y), (test_x, test_y) = ([tensor.numpy() for tensor in rows] for rows in (train, test))
    torch.manual_seed(1)
    module = MODULES[name]()
    outputs, first = in_jax(name, module)

    def accuracy(weights: Any, x: np.ndarray, y: np.ndarray) -> float:
        return float(np.mean(outputs(weights, x).argmax(axis=1) == y))

    agreement = accuracy(first, x[:1000], module(train[0][:1000]).argmax(dim=1).numpy())
    assert agreement > 0.99, "JAX's network is not the module"

    fitted, held_out = slice(-VALIDATION_ROWS), slice(-VALIDATION_ROWS, None)
    tried = {}
    for setting in GRID:
        weights = by_evosax(outputs, first, setting, x[fitted], y[fitted], TUNING_SHARE * seconds)
        tried[setting] = accuracy(weights, x[held_out], y[held_out])
        print(f"{name}, {setting}: {100 * tried[setting]:.1f}% of the validation rows", flush=True)

    best = max(tried, key=tried.__getitem__)
    reached = accuracy(by_evosax(outputs, first, best, x, y, seconds), test_x, test_y)
    ours, passed = time_to(reached, module, train, test)
    print(f"{name}: {best} ends at {100 * reached:.1f}% after {seconds:.0f} s;", end=" ")
    print(f"ddenn has {100 * passed:.1f}% after {ours:.1f} s, which is {ours / seconds:.3f} of that", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seconds", type=float, default=150, help="that the peer trains for")
    arguments = parser.parse_args()

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # before JAX's first work, when it counts the cores
    for name in arguments.modules:
        compare(name, arguments.seconds)
