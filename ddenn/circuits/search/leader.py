"""Drives the islands of a run on the ranks: it deals them out, migrates their products, and gathers the front."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from ddenn.circuits.kernels.state import NONE
from ddenn.circuits.search.fitting import Finalist, finalist
from ddenn.circuits.search.islands import Annealer, Island
from ddenn.columns import Columns
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.workers import Workers

Result = TypeVar("Result")
_FIGURES = [field.name for field in fields(Island) if field.name != "genome"]


def _timed(
    annealer: Annealer, method: Callable[..., Result], tasks: Mapping[int, tuple]
) -> dict[int, tuple[Result, float]]:
    """One rank's share of the islands, each with the seconds that it took."""
    results = {}
    for number, task in tasks.items():
        started = time.perf_counter()
        results[number] = method(annealer, *task), time.perf_counter() - started
    return results


class FrontSearch:
    capacity = 1
    lockstep = False

    def __init__(self, workers: Workers[Annealer]) -> None:
        self.workers, self.annealer = workers, workers.own
        self.settings, self.plans = workers.own.settings, workers.own.plans
        self._runs: list[int] = []
        self.iteration = 0
        # Timings decide only which rank does what, and that has no effect on any result.
        self._seconds = {number: float(plan.evaluations) for number, plan in enumerate(self.plans)}

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self._runs, self.iteration = runs.tolist(), 0
        self.islands = [self.annealer.first(number) for number in range(len(self.plans))]
        if saved:
            self.iteration, self.islands = int(saved["iteration"][0]), _unpacked(self.islands, saved)

    def iterations(self) -> np.ndarray:
        return np.full(len(self._runs), self.iteration)

    def save(self) -> Columns:
        return {
            "run": np.array(self._runs),
            "iteration": np.array([self.iteration]),
            "genomes": np.concatenate([array.ravel() for island in self.islands for array in island.genome])[None],
            **{f"island_{name}": np.array([[getattr(island, name) for island in self.islands]]) for name in _FIGURES},
        }

    def advance(self, patience: float = 0) -> Columns:
        run, last = self._runs[0], self.settings.iterations
        self.iteration += 1
        active = self._active()
        tasks = {}
        for place, number in enumerate(active):  # the islands form a ring by size, and each hears both neighbours
            neighbours = active[place - 1], active[(place + 1) % len(active)]
            migrants = np.concatenate([self.islands[neighbour].migrants() for neighbour in neighbours])
            tasks[number] = run, self.iteration, number, self.islands[number], migrants
        for number, (island, seconds) in self._deal(Annealer.iterate, tasks, self._seconds).items():
            self.islands[number], self._seconds[number] = island, seconds
        if self.iteration == last:
            self._runs = []
            return self._observed(run, self._finalists(run), finished=True)
        if self.iteration != next_trace_point(self.iteration - 1, last, per_tenfold=3):
            return {}
        best = max(self._winners(), key=lambda number: self.islands[number].merit)
        island, voting = self.islands[best], self.plans[best].voting
        circuit = self.annealer.catalogue.circuit(island.genome, voting)
        return self._observed(run, [Finalist(circuit, island.merit, island.accuracy, 0)], finished=False)

    def _winners(self) -> list[int]:
        """The island of each size that validated best."""
        merits = np.array([island.merit for island in self.islands]).reshape(-1, self.settings.islands)
        return (merits.argmax(axis=1) + self.settings.islands * np.arange(len(merits))).tolist()

    def _active(self) -> list[int]:
        return list(range(len(self.islands))) if self.iteration <= self.annealer.fitting else self._winners()

    def _finalists(self, run: int) -> list[Finalist]:
        tasks = {number: (run, number, self.islands[number]) for number in self._winners()}
        costs = {number: 15.0 + len(self.islands[number].migrants()) for number in tasks}  # mostly yosys's time
        done = self._deal(finalist, tasks, costs)
        return [done[number][0] for number in tasks]

    def _deal(
        self, method: Callable[..., Result], tasks: Mapping[int, tuple], costs: Mapping[int, float]
    ) -> dict[int, tuple[Result, float]]:
        """Gives the longest task that is left to the rank that has least to do."""
        shares: list[dict[int, tuple]] = [{} for _ in range(self.workers.group.size)]
        for number in sorted(tasks, key=lambda number: -costs[number]):
            min(shares, key=lambda share: sum(costs[other] for other in share))[number] = tasks[number]
        replies: list[Any] = self.workers.ask_each(_timed, [(method, share) for share in shares])
        return {number: result for reply in replies for number, result in reply.items()}

    def _observed(self, run: int, front: Sequence[Finalist], finished: bool) -> Columns:
        """Before the end, the front is only the best circuit so far."""
        spent = sum(island.evaluations for island in self.islands) + sum(one.evaluations for one in front)
        units = [np.unique(island.genome.factors[island.genome.factors != NONE] >> 1) for island in self.islands]
        sizes = len(self.settings.sizes)
        return {
            "run": np.array([run]),
            "iteration": np.array([self.iteration]),
            "evaluations": np.array([spent]),
            "finished": np.array([finished]),
            "diversity": np.array([len(np.unique(np.concatenate(units))) / max(1, sum(map(len, units)))]),
            "circuits": np.array([json.dumps([one.circuit.describe() for one in front], separators=(",", ":"))], "S"),
            "front_merit": np.resize([one.merit for one in front], (1, sizes)),
            "front_validation_accuracy": np.resize([one.accuracy for one in front], (1, sizes)),
        }


def _unpacked(shaped: Sequence[Island], saved: Columns) -> list[Island]:
    """The islands of a checkpoint row, whose genomes have the shapes of those in `shaped`."""
    islands, start = [], 0
    for number, island in enumerate(shaped):
        for array in island.genome:
            array.reshape(-1)[:] = saved["genomes"][0, start : start + array.size]
            start += array.size
        islands.append(Island(island.genome, *(saved[f"island_{name}"][0, number].item() for name in _FIGURES)))
    return islands
