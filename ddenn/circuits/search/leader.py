"""Drives the islands of a run on the ranks: it deals them out, migrates their products, and gathers the front."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ddenn.circuits.kernels.state import NONE, Genome
from ddenn.circuits.logic import logic_of
from ddenn.circuits.search.annealing import NO_MIGRANTS, Annealer, migrants_of
from ddenn.circuits.search.islands import Finalist, Island, IslandTrainer, Task
from ddenn.circuits.search.lookups import LookupTrainer, UnitBits
from ddenn.circuits.search.plan import fitting_iterations
from ddenn.circuits.search.teams import TeamWork
from ddenn.circuits.search.units import Catalogue
from ddenn.circuits.size import size_of
from ddenn.columns import Columns
from ddenn.engine.schedule import next_trace_point
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import Paused
from ddenn.exporters.yosys import has_yosys, yosys_version

Key = TypeVar("Key")
Result = TypeVar("Result")
# The checkpoint's column for each figure of an island.
_COLUMNS = {
    "penalty": "island_charge",
    "log_alarm_weight": "island_log_caution",
    **{name: f"island_{name}" for name in ("limit", "merit", "accuracy", "evaluations")},
}
_LUTS_A_START = 50  # yosys takes as long to start as to count this many


class IslandWorker:
    """What one rank can do for any island."""

    def __init__(self, task: Task, catalogue: Catalogue, bits: UnitBits | None, group: RankGroup) -> None:
        self.task = task
        self._pause_wanted = group.pause_wanted
        self._annealer = Annealer(task, catalogue)

        lookups = LookupTrainer(task, bits) if bits else None
        self.trainers: list[IslandTrainer] = [
            lookups if lookups and plan.lookups else self._annealer for plan in task.plans
        ]

    def iterate(self, run: int, iteration: int, number: int, island: Island, migrants: np.ndarray, team: int) -> Any:
        """Gives the island after the iteration or, if it has several teams, the work of one."""
        if self.task.plans[number].teams > 1:
            return self._annealer.train_team(run, iteration, number, island, migrants, team)
        return self.trainers[number].iterate(run, iteration, number, island, migrants)

    def join(self, iteration: int, number: int, island: Island, work: Sequence[TeamWork]) -> Island:
        return self._annealer.join(iteration, number, island, work)

    def finalist(self, run: int, number: int, island: Island) -> Finalist:
        return self.trainers[number].finalist(
            run, number, island, lambda one: size_of(logic_of(one), self._pause_wanted)
        )

    def timed(
        self, method: Callable[..., Result], tasks: Mapping[Key, tuple]
    ) -> dict[Key, tuple[Result, float]] | None:
        """Does one rank's share of the tasks, and times each. Gives None if a pause cut a count of LUTs short."""
        results = {}
        for key, task in tasks.items():
            started = time.perf_counter()
            try:
                results[key] = method(self, *task), time.perf_counter() - started
            except Paused:
                return None
        return results


class FrontSearch:
    """One run's search for a front: the best circuit of each size."""

    capacity = 1
    refills = False

    def __init__(self, workers: Workers[IslandWorker]) -> None:
        self.workers = workers
        self.trainers = workers.own.trainers
        self.settings = workers.own.task.settings
        self.plans = workers.own.task.plans
        self._runs: list[int] = []
        self.iteration = 0

        # Timings decide only which rank does what, and that has no effect on any result.
        self._seconds = {
            (number, team): plan.evaluations / plan.teams
            for number, plan in enumerate(self.plans)
            for team in range(plan.teams)
        }

    def begin(self, runs: np.ndarray, saved: Columns) -> None:
        self._runs = runs.tolist()
        self.iteration = 0
        self.islands = [trainer.first(number) for number, trainer in enumerate(self.trainers)]
        if saved:
            self.iteration = int(saved["iteration"][0])
            self.islands = _unpacked(self.islands, saved)

    def iterations(self) -> np.ndarray:
        return np.full(len(self._runs), self.iteration)

    def save(self) -> Columns:
        return {
            "run": np.array(self._runs),
            "iteration": np.array([self.iteration]),
            "genomes": np.concatenate([array.ravel() for island in self.islands for array in island.genome])[None],
            **{column: np.array([[getattr(one, name) for one in self.islands]]) for name, column in _COLUMNS.items()},
        }

    def advance(self, patience: float = 0) -> Columns:
        run = self._runs[0]
        iteration = self.iteration + 1
        last = self.settings.iterations

        islands = self._iterated(run, iteration)
        try:
            front = self._finalists(run, islands) if iteration == last else []
        except Paused:  # the last iteration is done again when the run is continued
            return {}
        self.iteration = iteration
        self.islands = islands

        if front:
            self._runs = []
            return self._observed(run, front, finished=True)
        if iteration == next_trace_point(iteration - 1, last, per_tenfold=3):
            return self._observed(run, [self._best_so_far()], finished=False)
        return {}

    def _best_so_far(self) -> Finalist:
        number = max(self._winners(self.islands), key=lambda number: self.islands[number].merit)
        island = self.islands[number]
        circuit = self.trainers[number].circuit(self.plans[number], island.genome)
        return Finalist(circuit, island.merit, island.accuracy, 0)

    def _winners(self, islands: Sequence[Island]) -> list[int]:
        """Gives the number of the island of each size that validated best."""
        merits = np.array([island.merit for island in islands]).reshape(-1, self.settings.islands)
        return (merits.argmax(axis=1) + self.settings.islands * np.arange(len(merits))).tolist()

    def _iterated(self, run: int, iteration: int) -> list[Island]:
        """Gives the islands after an iteration. In refitting, only the winners go on."""
        islands = list(self.islands)
        active = range(len(islands)) if iteration <= fitting_iterations(self.settings) else self._winners(islands)

        # The islands form a ring by size, and each takes migrants from both its neighbours.
        tasks: dict[tuple[int, int], tuple] = {}
        for place, number in enumerate(active):
            neighbours = (islands[active[other % len(active)]].genome for other in (place - 1, place + 1))
            migrants = [migrants_of(genome) if isinstance(genome, Genome) else NO_MIGRANTS for genome in neighbours]
            task = run, iteration, number, islands[number], np.concatenate(migrants)
            tasks |= {(number, team): (*task, team) for team in range(self.plans[number].teams)}

        done = self._deal(IslandWorker.iterate, tasks, self._seconds)
        self._seconds |= {key: seconds for key, (_, seconds) in done.items()}

        joins = {}
        for number in active:
            work = [done[number, team][0] for team in range(self.plans[number].teams)]
            if len(work) > 1:
                joins[number] = iteration, number, islands[number], work
            else:
                islands[number] = work[0]

        if joins:
            sizes = {number: float(self.plans[number].size) for number in joins}
            for number, (island, _) in self._deal(IslandWorker.join, joins, sizes).items():
                islands[number] = island
        return islands

    def _finalists(self, run: int, islands: Sequence[Island]) -> list[Finalist]:
        """Trims the winner of each size."""
        tasks = {number: (run, number, islands[number]) for number in self._winners(islands)}
        costs = {number: float(_LUTS_A_START + self.plans[number].size) for number in tasks}
        done = self._deal(IslandWorker.finalist, tasks, costs)
        front = [done[number][0] for number in tasks]
        if not has_yosys():
            return front

        version = yosys_version()
        return [one._replace(circuit=replace(one.circuit, counted=True, yosys=version)) for one in front]

    def _deal(
        self, method: Callable[..., Result], tasks: Mapping[Key, tuple], costs: Mapping[Key, float]
    ) -> dict[Key, tuple[Result, float]]:
        """Has the ranks do some tasks. The longest that is left always goes to the rank that has least to do."""
        shares: list[dict[Key, tuple]] = [{} for _ in range(self.workers.group.size)]
        for key in sorted(tasks, key=lambda key: -costs[key]):
            min(shares, key=lambda share: sum(costs[other] for other in share))[key] = tasks[key]

        replies: list[Any] = self.workers.ask_each(IslandWorker.timed, [(method, share) for share in shares])
        if None in replies:
            raise Paused
        return {key: result for reply in replies for key, result in reply.items()}

    def _observed(self, run: int, front: Sequence[Finalist], finished: bool) -> Columns:
        """Gives a row for the trainer to measure. Before the end, the front is only the best circuit so far."""
        spent = sum(island.evaluations for island in self.islands) + sum(one.evaluations for one in front)
        units = [_units_of(island.genome) for island in self.islands]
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


def _units_of(genome: Any) -> np.ndarray:
    """Lists the units that a genome reads. Lookups number theirs in their own way, so those are made negative."""
    return np.unique(genome.factors[genome.factors != NONE] >> 1 if isinstance(genome, Genome) else ~genome.inputs)


def _unpacked(shaped: Sequence[Island], saved: Columns) -> list[Island]:
    """Restores the islands of a checkpoint row, whose genomes have the shapes of those in `shaped`."""
    islands = []
    start = 0
    for number, island in enumerate(shaped):
        for array in island.genome:
            array.reshape(-1)[:] = saved["genomes"][0, start : start + array.size]
            start += array.size
        islands.append(replace(island, **{name: saved[column][0, number].item() for name, column in _COLUMNS.items()}))
    return islands
