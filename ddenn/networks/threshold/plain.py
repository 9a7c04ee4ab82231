"""Trains an integer network by differential evolution in plain numpy, for settings that the kernels do not support."""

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

    def __init__(self, objectives: list[Objective], penalty: float, margin: int) -> None:
        self.objectives = [objective.costing(penalty, margin) for objective in objectives]
        self.sizes = [objective.size for objective in objectives]
        self.rows = [len(objective.lookups) for objective in objectives]

    @cached_property
    def _scratch(self) -> Scratch:
        return scratch_for(self.objectives)

    def wrong_and_cost(self, output: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the number of misclassified rows, and the cost, for each of an output's weight vectors."""
        return scores(self.objectives[output], self._scratch, weights)


class LayersScorer:
    """Scores a feedforward network of any depth, in numpy. All its weights evolve together, as output 0."""

    def __init__(self, network: ThresholdNetwork, rows: Rows, penalty: float) -> None:
        self.network = network
        self.train = rows
        self.penalty = penalty
        self.sizes = [network.size]
        self.rows = [len(rows.y)]

    def wrong_and_cost(self, output: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the number of misclassified rows, and that plus the L1 penalty, for each weight vector."""
        wrong = np.array([(self.network.predict(member, self.train.x) != self.train.y).sum() for member in weights])
        return wrong, wrong + self.penalty * np.abs(weights).sum(axis=1)


def is_deep(network: ThresholdNetwork) -> bool:
    """Says whether a network has a list of hidden layers, which the scoring kernel does not take."""
    return isinstance(network, Feedforward) and not isinstance(network.hidden, int)


class _OutputDraws(KernelDraws):
    """Random numbers for one output. Its islands have streams of their own, but all outputs toss the same coins."""

    def __init__(self, seed: int, run: int, first_island: int) -> None:
        super().__init__(seed, run)
        self._offset = first_island

    def words(self, count: int, iteration: int, stream: int, parts: int = 1) -> np.ndarray:
        offset = 0 if stream == COINS else self._offset
        return super().words(count, iteration, stream + offset, parts)

    def generator(self, iteration: int, stream: int) -> np.random.Generator:
        return super().generator(iteration, stream + self._offset)


class PlainThresholdSearch(PlainTrainer):
    """A search with one `DifferentialEvolution` for each output. It gives the same trace columns as the kernels."""

    call_size = 128

    def __init__(self, settings: DDESettings, outputs: TableScorer | LayersScorer) -> None:
        self.outputs = outputs
        super().__init__(settings, self, self._evolutions)
        self.most_candidates *= len(outputs.sizes)

    def _evolutions(self, run: int) -> SeparateEvolutions:
        """Builds the optimiser of one run."""
        settings = self.settings
        sizes = self.outputs.sizes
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
        return SeparateEvolutions(evolutions, self._is_solved)

    def score(self, candidates: np.ndarray, run: int, iteration: int) -> np.ndarray:
        """Gives the cost of each candidate, whose row holds the number of its output and then its weights."""
        costs = np.empty(len(candidates))
        for output in np.unique(candidates[:, 0]).astype(int):
            of_output = candidates[:, 0] == output
            weights = candidates[of_output, 1 : 1 + self.outputs.sizes[output]]
            costs[of_output] = self.outputs.wrong_and_cost(output, weights)[1]
        return costs

    def _wrong_on_each_island(self, output: int, evolution: DifferentialEvolution) -> np.ndarray:
        """Counts the rows that each island's best member misclassifies."""
        best_members = evolution.members[np.arange(self.settings.islands), evolution.errors.argmin(axis=1)]
        return self.outputs.wrong_and_cost(output, best_members)[0]

    def _is_solved(self, output: int, evolution: DifferentialEvolution) -> bool:
        """Says whether the best member of any island meets the stopping rule."""
        solved_below = self.settings.stop_error * self.outputs.rows[output]
        return bool(solved_below and self._wrong_on_each_island(output, evolution).min() < solved_below)

    def stop_early(self, optimiser: Any, iteration: int, evaluations: int) -> Stop:
        return Stop.NOT_YET if optimiser.going.any() else Stop.GOAL

    def observe(self, optimiser: Any) -> dict[str, Any]:
        """Gives the trace's columns. An island's error is its error rate, averaged over the outputs."""
        wrong = [self._wrong_on_each_island(output, evolution) for output, evolution in enumerate(optimiser.evolutions)]
        error_rates = wrong / np.maximum(self.outputs.rows, 1)[:, None]
        island_errors = np.mean(error_rates, axis=0).astype(np.float32)
        return optimiser.observe() | {"weights": optimiser.best.astype(np.int16), "island_errors": island_errors}
