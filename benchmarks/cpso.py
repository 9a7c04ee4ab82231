"""Time an iteration of the paper's CPSO on one core, all overhead included: ddenn, pyswarms and JAX.

An iteration is 50 evaluations of a 196-100-10 network with sigmoid hidden units, on MNIST's 60,000 rows. One peer keeps
the hidden outputs of the context, as ddenn does, and computes only a subswarm's own. Compilation is left out.
"""

# ruff: noqa: E402 (threads are counted at import, so the limits come first)
import os

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import contextlib
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.engine.experiment.loading import load_setup
from ddenn.engine.request import Request
from ddenn.engine.trainer import solo_queue
from ddenn.networks.mlp.kernels.grouping import parts_for
from ddenn.networks.mlp.trainer import CPSOTrainer

ITERATIONS, PARTICLES = 100, 50
TRAINER: Any = load_setup(Request.parse("cpso", "mnist", {"iterations": ITERATIONS})).trainer()
NETWORK, DATA = TRAINER.network, load_problem("mnist", DataOptions(), integer=False, seed=0)
X = (DATA.train_x + 1) / 2
TARGETS = NETWORK.targets(DATA.train_y).astype(np.float32)
SWARM = np.random.default_rng(0).uniform(-0.25, 0.25, (PARTICLES, NETWORK.size)).astype(np.float32)


def seconds(work: Callable[[], Any], repeats: int) -> float:
    """The least CPU time."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def ddenn_seconds(trainer: CPSOTrainer) -> float:
    """With the trace, which in these first iterations has more rows than later."""
    trainer.measure(next(filter(None, solo_queue(trainer, 1))))
    return seconds(lambda: [trainer.measure(observed) for observed in solo_queue(trainer, 1)], 1) / ITERATIONS


def blocked_errors(swarm: np.ndarray, rows: int, together: int) -> np.ndarray:
    """In place, on `rows` rows and `together` particles at a time. sigmoid(x) = (1 + tanh(x / 2)) / 2 is folded in."""
    errors = np.zeros(len(swarm))
    hidden = np.empty((together * NETWORK.hidden, rows), np.float32)
    for first in range(0, len(swarm), together):
        layers = [NETWORK.layers(weights.astype(np.float32)) for weights in swarm[first : first + together]]
        incoming, outgoing = np.concatenate([layer[0] for layer in layers]), np.stack([layer[1] for layer in layers])
        weights, biases = incoming[:, :-1] / 2, incoming[:, -1:] / 2
        links = outgoing[..., :-1] / 2
        offsets = outgoing[..., -1:] + links.sum(axis=2, keepdims=True)
        for start in range(0, len(X), rows):
            np.matmul(weights, X[start : start + rows].T, out=hidden)
            hidden += biases
            outputs = links @ np.tanh(hidden, out=hidden).reshape(together, NETWORK.hidden, rows)
            outputs += offsets
            outputs -= TARGETS[start : start + rows].T
            errors[first : first + together] += np.einsum("pkr,pkr->p", outputs, outputs)
    return errors / TARGETS.size


class CachingCPSO:
    """The scoring of the paper's CPSO in numpy, with the context's hidden outputs and output sums kept.

    It holds tanh(sum / 2) in place of each sigmoid, whose halves are folded into the output layer. The swarm's moves
    and the updates of the context are left out, which favours it.
    """

    def __init__(self, rows: int) -> None:
        self.rows, self.context, self.parts = rows, SWARM[0], parts_for(TRAINER.settings, NETWORK, 0, 0)
        incoming, outgoing = NETWORK.layers(self.context)
        self.links, self.starts = outgoing[:, :-1] / 2, range(0, len(X), rows)
        self.hidden = [np.tanh((incoming[:, :-1] @ X[at : at + rows].T + incoming[:, -1:]) / 2) for at in self.starts]
        self.targets = [TARGETS[at : at + rows].T.copy() for at in self.starts]
        offsets = outgoing[:, -1:] + self.links.sum(axis=1, keepdims=True)
        self.misses = [self.links @ each + offsets - goal for each, goal in zip(self.hidden, self.targets, strict=True)]

    def candidates(self, part: int) -> np.ndarray:
        places = self.parts.places[part][self.parts.places[part] < NETWORK.size]
        candidates = np.tile(self.context, (TRAINER.settings.particles, 1))
        candidates[:, places] = SWARM[1 : 1 + len(candidates), places]
        return candidates

    def errors(self, part: int) -> np.ndarray:
        first, stop, has_output_layer, _ = self.parts.spans[part]
        incoming, outgoing = NETWORK.layers(self.candidates(part))
        own, links = incoming[:, first:stop].reshape(-1, NETWORK.inputs + 1) / 2, outgoing[..., :-1] / 2
        offsets, kept_links = outgoing[..., -1:] + links.sum(axis=2, keepdims=True), np.vstack(links[..., :first])
        sums, errors = np.empty((len(own), self.rows), np.float32), np.zeros(len(links))
        for at, hidden, misses, targets in zip(self.starts, self.hidden, self.misses, self.targets, strict=True):
            np.matmul(own[:, :-1], X[at : at + self.rows].T, out=sums)
            sums += own[:, -1:]
            outputs = links[..., first:stop] @ np.tanh(sums, out=sums).reshape(len(links), -1, self.rows)
            if has_output_layer:
                outputs += (kept_links @ hidden[:first]).reshape(outputs.shape) + offsets - targets
            else:
                outputs += misses - self.links[:, first:stop] @ hidden[first:stop]
            errors += np.einsum("pkr,pkr->p", outputs, outputs)
        return errors / TARGETS.size


def caching_seconds() -> float:
    """With the fastest of several block sizes."""
    peer = min(map(CachingCPSO, (250, 500, 2000)), key=lambda peer: seconds(partial(peer.errors, 0), 2))
    parts = range(TRAINER.settings.parts)
    for part in (parts[1], parts[-1]):
        check(peer.errors(part)[0], peer.candidates(part)[0])
    return seconds(lambda: [peer.errors(part) for part in parts], 3)


def pyswarms_seconds() -> float:
    """With the fastest of several block shapes."""
    objectives = [partial(blocked_errors, rows=rows, together=n) for rows in (250, 1000) for n in (1, 5, 10)]
    fastest = min(objectives, key=lambda objective: seconds(partial(objective, SWARM[:10]), 1))
    check(fastest(SWARM[:10])[0])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # pyswarms writes a log where it is
        from pyswarms.single import GlobalBestPSO

        swarm = GlobalBestPSO(PARTICLES, NETWORK.size, {"w": 0.73, "c1": 1.5, "c2": 1.5}, init_pos=SWARM.astype(float))
        logging.disable()
        return seconds(lambda: swarm.optimize(fastest, iters=1, verbose=False), 3)


def jax_seconds() -> float:
    """The objective alone, with no swarm."""

    @jax.jit
    def errors(swarm: Any, x: Any, targets: Any) -> Any:
        def error(weights: Any) -> Any:
            first = weights[: (NETWORK.inputs + 1) * NETWORK.hidden].reshape(NETWORK.hidden, -1)
            second = weights[first.size :].reshape(NETWORK.outputs, -1)
            hidden = jax.nn.sigmoid(x @ first[:, :-1].T + first[:, -1])
            return jnp.mean((hidden @ second[:, :-1].T + second[:, -1] - targets) ** 2)

        return jax.lax.map(error, swarm)

    arrays = [jnp.asarray(array) for array in (SWARM, X, TARGETS)]
    check(float(errors(*arrays)[0]))
    return seconds(lambda: errors(*arrays).block_until_ready(), 2)


def check(error: float, weights: np.ndarray = SWARM[0]) -> None:
    """A peer must compute the same thing."""
    np.testing.assert_allclose(error, np.mean((NETWORK.forward(weights, DATA.train_x) - TARGETS) ** 2), 1e-4)


def main() -> None:
    square = np.ones((2048, 2048), np.float32)
    sgemm = 2 * len(square) ** 3 / seconds(lambda: square @ square, 5)
    ours = ddenn_seconds(TRAINER)
    peers = {
        "numpy, keeping the other subswarms' hidden outputs": caching_seconds(),
        "pyswarms over a blocked numpy objective": pyswarms_seconds(),
        "JAX `lax.map`": jax_seconds(),
    }
    print("| The paper's CPSO, 60,000 rows | Seconds an iteration | Speed against the fastest peer |\n|---|---:|---:|")
    for name, taken in {"ddenn": ours, **peers}.items():
        print(f"| {name} | {taken:.3f} | {min(peers.values()) / taken:.2f} |")
    settings, blocks = TRAINER.settings, TRAINER.training.blocks
    units = np.diff(parts_for(TRAINER.settings, NETWORK, 0, 0).spans[:, :2]).sum() * PARTICLES / settings.parts
    kept = len(blocks.columns) / len(blocks.shares)
    dense, done = (2 * units * len(X) * (inputs + NETWORK.outputs) / ours / sgemm for inputs in (NETWORK.inputs, kept))
    print(
        f"\nsgemm: {sgemm / 1e9:.0f} GFLOP/s. A block keeps {kept:.0f} of {NETWORK.inputs} inputs. ddenn's "
        f"multiply-adds run at {done:.0%} of the sgemm rate, or {dense:.0%} counting those saved on blank pixels."
    )


if __name__ == "__main__":
    main()
