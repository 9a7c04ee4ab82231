"""The part of a trainer that is the same for every problem on the plain path."""

import math
from collections.abc import Callable
from typing import Any

from ddenn.engine.plain import PlainSearch, Stop
from ddenn.engine.scoring import Scorer, ScoringWorker
from ddenn.engine.trainer import Spread
from ddenn.engine.workers import RankGroup, Workers
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.protocol import Optimiser
from ddenn.optimisers.pso.settings import CPSOSettings

_SHARING_COST = 1.1  # ranks that share a run wait for each other, and ranks with runs of their own do not


def candidates_at_once(settings: Any) -> int:
    """How many candidates the method asks for together."""
    if isinstance(settings, DDESettings):
        return settings.parallel if settings.hybrid else settings.islands * settings.population
    if isinstance(settings, CPSOSettings):
        return settings.particles * (settings.parts if settings.update == "parallel" else 1)
    return 1  # only a user's own optimiser knows


def group_size_for_calls(ranks: int, runs: int, calls: int) -> int:
    """The largest size with which the runs would end soonest, if all `calls` of a step took equally long."""

    def duration(size: int) -> float:
        return math.ceil(runs / (ranks // size)) * math.ceil(calls / size) * (_SHARING_COST if size > 1 else 1)

    return min(range(min(ranks, calls), 0, -1), key=duration)


class PlainTrainer:
    """A subclass adds `measure`. `make_optimiser` takes a run's number, and must pickle, as must the scorer."""

    slow_to_measure = False

    def __init__(self, settings: Any, scorer: Scorer, make_optimiser: Callable[[int], Optimiser]) -> None:
        self.settings, self.scorer, self._make_optimiser = settings, scorer, make_optimiser
        self.facts: dict[str, Any] = {}
        self.model: dict[str, Any] = {}
        self.most_candidates = candidates_at_once(settings)

    def optimiser(self, run: int) -> Optimiser:
        return self._make_optimiser(run)

    def choose(self, spread: Spread) -> None:
        """Nothing is left to the data."""

    def group_size(self, ranks: int, runs: int) -> int:
        return group_size_for_calls(ranks, runs, math.ceil(self.most_candidates / self.scorer.call_size))

    def worker(self, group: RankGroup) -> ScoringWorker:
        return ScoringWorker(self.scorer, group)

    def search(self, workers: Workers[ScoringWorker]) -> PlainSearch:
        return PlainSearch(workers, self)

    def stop_early(self, optimiser: Optimiser, iteration: int, evaluations: int) -> Stop:
        goal = self.settings.stop_error
        return Stop.GOAL if goal and optimiser.error < goal else Stop.NOT_YET

    def observe(self, optimiser: Optimiser) -> dict[str, Any]:
        return {"x": optimiser.best, "error": optimiser.error} | optimiser.observe()
