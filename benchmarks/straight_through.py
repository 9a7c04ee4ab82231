"""Straight-through Adam in PyTorch, on the integer network of `ddenn cpso --bits`.

It gets all that ddenn has but the probes: the same first weights, centred inputs, shifted images, window around each
threshold and shrinking steps. With the hinge loss it also gets the growing batches, and passes back only the hard rows.
The backward pass is written out, which is quicker than autograd with its extra copies of the weights.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from ddenn.networks.integer.batches import Batches
from ddenn.networks.integer.kernels.rows import gather_inputs
from ddenn.networks.integer.kernels.worker import Job
from ddenn.networks.integer.subswarms import first_centres


def by_steps(steps: int) -> Iterator[float]:
    """Yields the share of a run that is done, before each step."""
    return (step / steps for step in range(steps))


def by_seconds(seconds: float) -> Iterator[float]:
    started = time.process_time()
    while (done := (time.process_time() - started) / seconds) < 1:
        yield done


class Layer:
    def __init__(self, job: Job, depth: int) -> None:
        self.scales, (units, _) = job.scales.layers[depth], job.scales.network.shapes[depth]
        centres = torch.tensor(first_centres(job.settings, job.scales, 0, depth, range(units)), dtype=torch.float32)
        self.centres, self.bias_centres = centres[:, :-1].contiguous(), centres[:, -1].contiguous()
        self.centres.grad = torch.zeros_like(self.centres)
        self.weights, self._bounds = torch.empty_like(self.centres), job.scales.bounds
        self.round()

    def round(self) -> None:
        torch.round(self.centres.clamp_(*self._bounds), out=self.weights)
        self.biases = (self.bias_centres * self.scales.bias_input).round_()

    def stored(self) -> np.ndarray:
        weights = self.weights.numpy().astype(np.int64)
        return np.column_stack([weights, self.biases.numpy().astype(np.int64) - weights @ self.scales.means])


class StraightThrough(NamedTuple):
    loss: str  # "hinge", as in ddenn, or "cross-entropy"
    rate: float  # as a share of half the weights' range

    def train(self, job: Job, schedule: Iterator[float]) -> np.ndarray:
        """Trains threshold units, and gives the weights in ddenn's order. Batches begin with `focus_rows` rows."""
        layers = [Layer(job, depth) for depth in range(len(job.scales.layers))]
        parameters = [part for layer in layers for part in (layer.centres, layer.bias_centres)]
        adam = torch.optim.Adam(parameters, fused=True)

        batches = Batches(job.settings, len(job.train.y), job.rolls, 0)
        position, means = batches.first, torch.tensor(job.scales.layers[0].means, dtype=torch.float32)
        for step, done in enumerate(schedule):
            rows, rolls = batches.rows(position, step, np.arange(position.batch))
            x = np.empty((len(rows), len(means)), np.int16)
            gather_inputs(job.train.x, rows, rolls, 0, x)

            passed = _forward(layers, torch.from_numpy(x).float().sub_(means))
            hard, slopes = self._slopes(passed[-1][1], torch.from_numpy(job.train.y[rows]), job.scales.margin)
            _backward(layers, passed, hard, slopes)
            position = batches.after(position, len(slopes))

            adam.param_groups[0]["lr"] = self.rate * np.ptp(job.scales.bounds) / 2 * (1 - done)
            adam.step()
            for layer in layers:
                layer.round()

        return np.concatenate([layer.stored() for layer in layers], axis=None)

    def _slopes(self, sums: torch.Tensor, y: torch.Tensor, margin: int) -> tuple[torch.Tensor | slice, torch.Tensor]:
        """Gives the rows that have a loss, and its gradient by their output sums."""
        own = torch.zeros_like(sums).scatter_(1, y[:, None], 1)
        if self.loss == "cross-entropy":
            return slice(None), (4 / margin * sums).softmax(1) - own

        rival_sums, rivals = sums.masked_fill(own > 0, -torch.inf).max(1, keepdim=True)
        shortfalls = margin + rival_sums - sums.gather(1, y[:, None])
        hard = (shortfalls[:, 0] > 0).nonzero()[:, 0]
        return hard, ((-own).scatter_(1, rivals, 1) * shortfalls)[hard]


def _forward(layers: list[Layer], inputs: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    passed = []
    for layer in layers:
        if passed:
            inputs = (passed[-1][1] - 0.5).sign_()
        passed.append((inputs, torch.addmm(layer.biases, inputs, layer.weights.T)))
    return passed


def _backward(
    layers: list[Layer],
    passed: list[tuple[torch.Tensor, torch.Tensor]],
    hard: torch.Tensor | slice,
    slopes: torch.Tensor,
) -> None:
    for depth in reversed(range(len(layers))):
        layer = layers[depth]
        torch.mm(slopes.T, passed[depth][0][hard], out=layer.centres.grad)
        layer.bias_centres.grad = slopes.sum(0)
        if depth:
            radius = layers[depth - 1].scales.radius
            slopes = torch.ops.aten.hardtanh_backward(
                slopes @ layer.weights, passed[depth - 1][1][hard], -radius, radius + 1
            )
