"""An integer network on rows, as the plain path sees it. Settings that no kernel covers take this way."""

from functools import cached_property
from typing import Any

import numpy as np

from ddenn.data.rows import Rows
from ddenn.engine.loop import Stop
from ddenn.engine.plain import PlainTrainer
from ddenn.kernels.philox import KernelDraws
from ddenn.networks.threshold.network import Feedforward, ThresholdNetwork
from ddenn.networks.threshold.scorer import Objective, Scratch, scores, scratch_for
from ddenn.optimisers.de.evolution import DifferentialEvolution
from ddenn.optimisers.de.separate import SeparateEvolutions
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.settings import Start
from ddenn.streams import COINS


class TableScorer:
    """Scores the outputs of a network that has one layer of sums over the inputs, with the fast kernel."""

    def __init__(self, goals: list[Objective], penalty: float, margin: int) -> None:
        self.goals = [goal.costing(penalty, margin) for goal in goals]
        self.sizes, self.rows = [goal.size for goal in goals], [len(goal.lookups) for goal in goals]

    @cached_property
    def _scratch(self) -> Scratch:
        return scratch_for(self.goals)

    def wrong_and_cost(self, output: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores(self.goals[output], self._scratch, weights)


class LayersScorer:
    """Scores a feedforward network of any depth, in numpy."""

    def __init__(self, network: ThresholdNetwork, rows: Rows, penalty: float) -> None:
        self.network, self.train, self.penalty = network, rows, penalty
        self.sizes, self.rows = [network.size], [len(rows.y)]

    def wrong_and_cost(self, output: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wrong = np.array([(self.network.predict(member, self.train.x) != self.train.y).sum() for member in weights])
        return wrong, wrong + self.penalty * np.abs(weights).sum(axis=1)


def is_deep(network: ThresholdNetwork) -> bool:
    return isinstance(network, Feedforward) and not isinstance(network.hidden, int)


class _OutputDraws(KernelDraws):
    """Each output that evolves by itself has its own streams for its islands. All toss the same coins."""

    def __init__(self, seed: int, run: int, first_island: int) -> None:
        super().__init__(seed, run)
        self._offset = first_island

    def words(self, count: int, iteration: int, stream: int, parts: int = 1) -> np.ndarray:
        return super().words(count, iteration, stream + self._offset * (stream != COINS), parts)

    def generator(self, iteration: int, stream: int) -> np.random.Generator:
        return super().generator(iteration, stream + self._offset)


class PlainThresholdSearch(PlainTrainer):
    """Its rows of observations are those that the shortcut gives."""

    call_size = 128

    def __init__(self, settings: DDESettings, outputs: TableScorer | LayersScorer) -> None:
        self.outputs = outputs
        super().__init__(settings, self, self._evolutions)
        self.most_candidates *= len(outputs.sizes)

    def _evolutions(self, run: int) -> SeparateEvolutions:
        settings, sizes = self.settings, self.outputs.sizes
        low, high = settings.weight_range
        starts: list[Any] = [None] * len(sizes)
        if isinstance(settings.start, Start):
            starts = np.hsplit(settings.start.points, np.cumsum(sizes)[:-1])
        evolutions = [
            DifferentialEvolution(
                Space.uniform(size, low, high, integer=True),
                settings.share_of(len(sizes)),
                _OutputDraws(settings.seed, run, output * settings.islands),
                start,
            )
            for output, (size, start) in enumerate(zip(sizes, starts, strict=True))
        ]
        return SeparateEvolutions(evolutions, self._solved)

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        costs = np.empty(len(candidates))
        for output in np.unique(candidates[:, 0]).astype(int):
            own = candidates[:, 0] == output
            costs[own] = self.outputs.wrong_and_cost(output, candidates[own, 1 : 1 + self.outputs.sizes[output]])[1]
        return costs

    def _wrong_on_each_island(self, output: int, evolution: DifferentialEvolution) -> np.ndarray:
        bests = evolution.members[np.arange(self.settings.islands), evolution.errors.argmin(axis=1)]
        return self.outputs.wrong_and_cost(output, bests)[0]

    def _solved(self, output: int, evolution: DifferentialEvolution) -> bool:
        below = self.settings.stop_error * self.outputs.rows[output]
        return bool(below and self._wrong_on_each_island(output, evolution).min() < below)

    def stop_early(self, optimiser: Any, iteration: int, evaluations: int) -> Stop:
        return Stop.NOT_YET if optimiser.going.any() else Stop.GOAL

    def observe(self, optimiser: Any) -> dict[str, Any]:
        wrong = [self._wrong_on_each_island(*numbered) for numbered in enumerate(optimiser.evolutions)]
        errors = np.mean(wrong / np.maximum(self.outputs.rows, 1)[:, None], axis=0).astype(np.float32)
        return optimiser.observe() | {"weights": optimiser.best.astype(np.int16), "island_errors": errors}
