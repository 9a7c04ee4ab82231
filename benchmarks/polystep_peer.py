"""PolyStep (Le 2026), a gradient-free trainer for PyTorch, for a given time on the rows of `ddenn cpso --bits`.

Its solver and its cosine schedules are those of its own example for MNIST. Its factored subspace is by far the
quicker on one core. That loses its fast path if weights are rounded, so PolyStep gets the easier task of real weights.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from polystep import FactoredSubspace, ParamLayout, PolyStepOptimizer
from straight_through import by_seconds
from torch import nn

from ddenn.networks.integer.kernels.worker import Job


class Threshold(nn.Module):
    polystep_elementwise = True  # lets PolyStep take its fast path

    def forward(self, sums: torch.Tensor) -> torch.Tensor:
        return (sums > 0) * 2.0 - 1


class Cosine:
    """A schedule that goes by the share of the time that is used up."""

    done = 0.0

    def __init__(self, first: float, last: float) -> None:
        self.init, self.target = first, last

    def at(self, iteration: int | None = None) -> float:
        return self.target + (self.init - self.target) * (1 + math.cos(math.pi * self.done)) / 2


class PolyStep(NamedTuple):
    threshold: bool  # ddenn's units; or else the 128 relu units of its example
    batch: int
    step: float  # times the example's step radius

    def accuracy(self, job: Job, seconds: float) -> float:
        settings, network = job.settings, job.scales.network
        torch.manual_seed(settings.seed)
        unit, hidden = (Threshold(), settings.hidden) if self.threshold else (nn.ReLU(), 128)
        model = nn.Sequential(nn.Linear(network.inputs, hidden), unit, nn.Linear(hidden, network.classes))

        schedules = {
            "epsilon": Cosine(10, 0.1),
            "step_radius": Cosine(5 * self.step, self.step),
            "probe_radius": Cosine(10, 2),
        }
        layout = ParamLayout.from_module(model)
        subspace = FactoredSubspace.from_layout(layout, rank=2)
        optimiser = PolyStepOptimizer(
            model, seed=settings.seed, subspace=subspace, solver="softmax", amortize_steps=3, **schedules
        )

        mean, spread = job.train.x[:1000].mean(), job.train.x[:1000].std()

        def scaled(x: np.ndarray) -> torch.Tensor:
            return torch.tensor((x - mean) / spread, dtype=torch.float32)

        loss, random = nn.CrossEntropyLoss(), np.random.default_rng(settings.seed)
        for done in by_seconds(seconds):
            for schedule in schedules.values():
                schedule.done = done
            rows = random.integers(len(job.train.y), size=self.batch)
            optimiser.step_batch(scaled(job.train.x[rows]), torch.tensor(job.train.y[rows]), loss_fn=loss)

        with torch.no_grad():
            return float(np.mean(model(scaled(job.test.x)).argmax(1).numpy() == job.test.y))
