"""An MLP on rows, as the plain path sees it. Several hidden layers, and settings that no kernel covers, go this way."""

from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.engine.plain_trainer import PlainTrainer
from ddenn.kernels.philox import KernelDraws
from ddenn.networks.mlp.kernels.batches import Sampling
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.rows import PlainRows
from ddenn.optimisers.pso import CooperativePSO
from ddenn.optimisers.pso.centres import CentredPSO
from ddenn.optimisers.pso.ranges import weight_ranges, weight_space
from ddenn.optimisers.pso.settings import CPSOSettings


def optimiser_for(settings: CPSOSettings, network: MLP, run: int, starts: np.ndarray) -> CooperativePSO | CentredPSO:
    """It draws the numbers that the kernels do, and so takes the same steps."""
    return (CooperativePSO if settings.move == "particles" else CentredPSO)(
        weight_space(settings, network.size),
        settings,
        KernelDraws(settings.seed, run),
        starts if len(starts) else None,
        network.unit_groups() if settings.grouping == "unit" else None,
        weight_ranges(settings, network.size, network.output_weights),
    )


class PlainMLPSearch(PlainTrainer):
    """Its rows of observations are those that the shortcuts give."""

    call_size = 16

    def __init__(self, settings: CPSOSettings, network: MLP, train: Rows, starts: np.ndarray) -> None:
        super().__init__(settings, self, self._optimiser)
        self.network, self.train, self.starts = network, train, starts
        self._sampling, self._order = Sampling(settings, len(train.y)), np.argsort(train.y, kind="stable")
        self._rows = PlainRows(network, *train, hinge=settings.loss == "hinge")
        self._drawn_for = -1, -1

    def _optimiser(self, run: int) -> CooperativePSO | CentredPSO:
        return optimiser_for(self.settings, self.network, run, self.starts)

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        if self._drawn_for != (run, iteration) and (batch := self._sampling.draw(run, iteration, np.zeros(0))):
            rows, self._drawn_for = self._order[batch.rows], (run, iteration)
            self._rows = PlainRows(self.network, self.train.x[rows], self.train.y[rows], self.settings.loss == "hinge")
        return self._rows.errors(candidates) + self.settings.weight_decay * np.square(candidates).sum(axis=1)

    def observe(self, optimiser: Any) -> dict[str, Any]:
        return optimiser.observe() | {"weights": optimiser.context.astype(np.float32)}
