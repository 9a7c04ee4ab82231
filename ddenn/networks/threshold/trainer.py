"""Trains an integer network on rows by distributed differential evolution."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ddenn.columns import Columns, take
from ddenn.data.encoder import Encoder
from ddenn.data.rows import Rows
from ddenn.engine.loop import Search
from ddenn.engine.trainer import Spread, group_size_for, one_by_one, sharing_size
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError, in_full
from ddenn.networks.description import describe_network
from ddenn.networks.threshold import advice
from ddenn.networks.threshold.kernels.breeding import with_shortcut
from ddenn.networks.threshold.kernels.islands import IslandWorker, deals_outputs
from ddenn.networks.threshold.kernels.ring import IslandSearch, lookups_a_generation
from ddenn.networks.threshold.network import ThresholdNetwork, network_for
from ddenn.networks.threshold.plain import LayersScorer, PlainThresholdSearch, TableScorer, is_deep
from ddenn.networks.threshold.scorer import objective, output_objectives, scores, scratch_for
from ddenn.networks.threshold.tuning import cross_validate, sample, tuned
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.settings import MOST_ITERATIONS, Start, settle
from ddenn.optimisers.start import check_start

MOST_WEIGHTS = 1_000_000
MOST_MEMBER_WEIGHTS = 2**28  # of one run's islands, at two bytes each
MOST_CELLS = 2**30  # rows times inputs, as the search holds them
_LOOKUPS_WORTH_A_RANK = 2**18  # in a generation; with less, migrants take longer to travel than islands to breed
_FEW_SUMS = 8
_CELLS_AT_ONCE = 2**17
_SOLVED = 0.01  # the paper's stopping rule


def _check(settings: DDESettings, network: ThresholdNetwork, rows: int) -> None:
    if not 0 <= settings.stop_error <= 1:
        raise InputError(f"--stop-error is a share of the rows here, from 0 to 1, not {in_full(settings.stop_error)}")
    if is_deep(network) and settings.margin:
        raise InputError("--margin needs a network with one layer of hidden units or sums")
    if network.size > MOST_WEIGHTS:
        raise InputError(
            f"the network would have {network.size:,} weights, and the limit is {MOST_WEIGHTS:,}; "
            f"take fewer inputs, or a lower --order or --hidden; {advice.USE_CPSO}"
        )
    if isinstance(settings.start, Start):
        check_start(settings.start.points, Space.uniform(network.size, *settings.weight_range), "weight")
    if (held := settings.islands * settings.population * network.size) > MOST_MEMBER_WEIGHTS:
        raise InputError(
            f"the islands of a run would hold {held:,} weights, and the limit is {MOST_MEMBER_WEIGHTS:,}; "
            "lower --islands or --population"
        )
    copies = network.classes - 1 if settings.coding == "pairs" else 1
    if (cells := rows * network.inputs * copies) > MOST_CELLS:
        raise InputError(f"the search would hold {cells:,} cells, and the limit is {MOST_CELLS:,}; lower --sample-rows")


def _share(count: np.ndarray, rows: int) -> np.ndarray:
    return count / rows if rows else np.full(len(count), np.nan)


def _in_blocks(network: ThresholdNetwork, rows: Rows) -> Iterator[Rows]:
    block = 1 + _CELLS_AT_ONCE // max(network.inputs, network.size // network.inputs)
    for start in range(0, len(rows.y), block):
        yield rows.take(slice(start, start + block))


class _Marker:
    """Counts the rows that networks get wrong.

    The scorer takes as long for one network as for 32, so with many sums a matrix product is quicker.
    """

    def __init__(self, network: ThresholdNetwork, rows: Rows, largest_weight: int) -> None:
        self.network, self.count = network, len(rows.y)
        few_sums = network.size <= _FEW_SUMS * (network.inputs + 1) and not is_deep(network)
        self.rows = objective(network, *rows, largest_weight) if few_sums else rows

    @cached_property
    def _scorer(self) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """Made at first use, so that each rank has its own scratch space."""
        assert not isinstance(self.rows, Rows)
        return partial(scores, self.rows.costing(0, 0), scratch_for([self.rows]))

    def wrong(self, weights: np.ndarray) -> np.ndarray:
        wrong = np.zeros(len(weights), np.int32)
        if not isinstance(self.rows, Rows):
            return self._scorer(weights)[0] if len(weights) else wrong
        for x, y in _in_blocks(self.network, self.rows):
            wrong += np.array([(self.network.predict(member, x) != y).sum() for member in weights], np.int32)
        return wrong


class DDETrainer:
    def __init__(self, settings: DDESettings, train: Rows, test: Rows, classes: int) -> None:
        self.settings, self._test = settings, test
        self.network = network = network_for(settings, train.x.shape[1], classes)
        self.model = {"network": describe_network(network)}
        self.facts: dict[str, Any] = {"penalty": settings.penalty, "margin": settings.margin}
        self._searched = sample(train, settings.sample_rows, settings.seed)
        _check(settings, network, len(self._searched.y))
        largest = -settings.weight_range[0]
        self._goals = [] if is_deep(network) else output_objectives(network, *self._searched, largest)
        seen = np.zeros(len(test.y), bool) if test.seen is None else test.seen
        marked = train, test.take(seen), test.take(~seen)
        self._markers = [_Marker(network, rows, largest) for rows in marked]
        self.slow_to_measure = isinstance(self._markers[0].rows, Rows)  # each trace row takes a matrix product
        by_class = [test.take(test.y == label) for label in (0, 1) if classes == 2]
        self._by_class = [_Marker(network, rows, largest) for rows in by_class]

    @property
    def takes_shortcut(self) -> bool:
        """The two paths' checkpoints differ, so a file that began on the plain path stays on it."""
        return with_shortcut(self.settings) == self.settings and not self.facts.get("plain_path")

    def choose(self, spread: Spread) -> None:
        if "auto" in (self.settings.penalty, self.settings.margin):
            # What suits the rows hardly depends on the search, so the folds always take the shortcut, on a ring.
            migration = "none" if self.settings.migration == "none" else "ring"
            settings = replace(with_shortcut(self.settings), start=None, migration=migration)
            self.facts |= cross_validate(settings, self._searched, self.network.classes, spread)

    def outputs(self) -> TableScorer | LayersScorer:
        if is_deep(self.network):
            return LayersScorer(self.network, self._searched, self.facts["penalty"])
        return TableScorer(self._goals, self.facts["penalty"], self.facts["margin"])

    @cached_property
    def _plain(self) -> PlainThresholdSearch:
        return PlainThresholdSearch(self.settings, self.outputs())

    def group_size(self, ranks: int, runs: int) -> int:
        if not self.takes_shortcut:
            return self._plain.group_size(ranks, runs)
        work = runs * lookups_a_generation(self.settings, self._goals) // len(self._goals)
        worth_sharing = work >= ranks * _LOOKUPS_WORTH_A_RANK or deals_outputs(len(self._goals), ranks)
        if self.settings.migration in ("ring", "none"):
            return group_size_for(ranks, runs, self.settings.islands, worth_sharing)
        # Other topologies' migrants pass through most ranks of a group, so even many ranks take whole runs if they can.
        return min(sharing_size(ranks, runs, worth_sharing), self.settings.islands)

    def worker(self, group: RankGroup) -> Any:
        if not self.takes_shortcut:
            return self._plain.worker(group)
        goals = [goal.costing(self.facts["penalty"], self.facts["margin"]) for goal in self._goals]
        return IslandWorker(self.settings, goals, group)

    def search(self, workers: Workers[Any]) -> Search:
        return IslandSearch(workers) if self.takes_shortcut else self._plain.search(workers)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        train_wrong, seen_wrong, unseen_wrong = (marker.wrong(observed["weights"]) for marker in self._markers)
        train_rows, seen_rows, unseen_rows = (marker.count for marker in self._markers)
        train_error = _share(train_wrong, train_rows)
        test_error = _share(seen_wrong + unseen_wrong, seen_rows + unseen_rows)
        shared = {
            "run": observed["run"],
            "evaluations": observed["evaluations"],
            "train_error": train_error,
            "test_error": test_error,
        }
        runs = {
            **shared,
            "iterations": observed["iteration"],
            "train_accuracy": 1 - train_error,
            "test_accuracy": 1 - test_error,
            "unseen_accuracy": 1 - _share(unseen_wrong, unseen_rows),
            "solved": (train_wrong < (self.settings.stop_error or _SOLVED) * train_rows).astype(np.uint8),
            "weights": observed["weights"],
        }
        trace = shared | {name: observed[name] for name in ("iteration", "diversity", "island_errors", "migrations")}
        runs = take(runs, observed["finished"])
        return runs | {"test_confusion": self._confusions(runs["weights"])}, trace

    def _confusions(self, weights: np.ndarray) -> np.ndarray:
        """For each row of weights, the test rows counted by their true class and then by the class that is named."""
        classes = self.network.classes
        if classes == 2:  # a row that is named wrongly is named as the other class, so the scorer can count them
            (zeros, wrong_zeros), (ones, wrong_ones) = ((own.count, own.wrong(weights)) for own in self._by_class)
            cells = zeros - wrong_zeros, wrong_zeros, wrong_ones, ones - wrong_ones
            return np.stack(cells, axis=1).astype(np.uint32).reshape(-1, 2, 2)
        counts = np.zeros((len(weights), classes * classes), np.uint32)
        for x, y in _in_blocks(self.network, self._test) if len(weights) else ():
            x = x.astype(np.float64)
            for row, member in zip(counts, weights, strict=True):
                row += np.bincount(y * classes + self.network.predict(member, x), minlength=len(row)).astype(np.uint32)
        return counts.reshape(-1, classes, classes)

    def _nothing_observed(self) -> Columns:
        islands = 0, self.settings.islands
        return {
            **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
            "finished": np.zeros(0, bool),
            "weights": np.zeros((0, self.network.size), np.int16),
            "diversity": np.zeros(0),
            "island_errors": np.zeros(islands, np.float32),
            "migrations": np.zeros(islands, np.uint32),
        }


def settings_for(preset: str, train: Rows, classes: int, given: dict[str, Any]) -> DDESettings:
    settings = settle(DDESettings, tuned(train, classes, given) if preset == "tuned" else {}, given)
    if settings.evaluations is None:
        return settings
    outputs = classes * (classes - 1) // 2 if settings.coding == "pairs" else 1
    first = outputs * settings.islands * settings.population
    if settings.evaluations < 2 * first:
        raise InputError(
            f"--evaluations {settings.evaluations} is too few: the first members and one generation take "
            f"{2 * first:,}; raise it, or lower --islands or --population"
        )
    # Islands that shrink take the plain path, which ends a run at its budget.
    affordable = settings.evaluations // (
        outputs * settings.islands * (settings.final_population or settings.population)
    )
    return replace(settings, iterations=min(affordable - 1, given.get("iterations", MOST_ITERATIONS)))


def objective_for(
    settings: DDESettings, train: Rows, classes: int
) -> tuple[ThresholdNetwork, Space, Callable[[np.ndarray], np.ndarray]]:
    """The error is the cost that the search minimises, as a share of the rows. Outputs of pairs are averaged."""
    trainer = DDETrainer(settings, train, train.take(slice(0)), classes)
    trainer.choose(one_by_one)
    outputs, space = trainer.outputs(), Space.uniform(trainer.network.size, *settings.weight_range, True)

    def errors(candidates: np.ndarray) -> np.ndarray:
        stretches = enumerate(np.hsplit(space.nearest(candidates), np.cumsum(outputs.sizes)[:-1]))
        return np.mean([outputs.wrong_and_cost(*own)[1] / max(1, outputs.rows[own[0]]) for own in stretches], axis=0)

    return trainer.network, space, errors


large_job = advice.large_job


def trainer_for(settings: DDESettings, train: Rows, test: Rows, encoder: Encoder) -> DDETrainer:
    return DDETrainer(settings, train, test, len(encoder.classes))
