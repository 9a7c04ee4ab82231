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
MOST_MEMBER_WEIGHTS = 2**28  # on all islands of one run, at two bytes each
MOST_CELLS = 2**30  # rows times inputs, as the search holds them
_LOOKUPS_WORTH_A_RANK = 2**18  # in a generation; with less, migrants take longer to travel than islands to breed
_FEW_SUMS = 8  # up to this many, the scoring kernel counts a network's errors sooner than a matrix product does
_CELLS_AT_ONCE = 2**17  # in a block of rows that numpy predicts
_SOLVED = 0.01  # the paper's stopping rule


def _check(settings: DDESettings, network: ThresholdNetwork, rows: int) -> None:
    """Rejects settings that do not suit the network, and jobs that would be too large."""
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

    held = settings.islands * settings.population * network.size
    if held > MOST_MEMBER_WEIGHTS:
        raise InputError(
            f"the islands of a run would hold {held:,} weights, and the limit is {MOST_MEMBER_WEIGHTS:,}; "
            "lower --islands or --population"
        )

    copies = network.classes - 1 if settings.coding == "pairs" else 1  # each pair with a row's class holds the row
    cells = rows * network.inputs * copies
    if cells > MOST_CELLS:
        raise InputError(f"the search would hold {cells:,} cells, and the limit is {MOST_CELLS:,}; lower --sample-rows")


def _error_rate(wrong: np.ndarray, rows: int) -> np.ndarray:
    return wrong / rows if rows else np.full(len(wrong), np.nan)


def _in_blocks(network: ThresholdNetwork, rows: Rows) -> Iterator[Rows]:
    """Splits the rows into blocks, so that neither a block's inputs nor its sums take much memory."""
    block = 1 + _CELLS_AT_ONCE // max(network.inputs, network.size // network.inputs)
    for start in range(0, len(rows.y), block):
        yield rows.take(slice(start, start + block))


class _ErrorCounter:
    """Counts the rows of one data set that networks misclassify.

    The scoring kernel takes as long for one network as for 32, so with many sums a matrix product is quicker.
    """

    def __init__(self, network: ThresholdNetwork, rows: Rows, largest_weight: int) -> None:
        self.network = network
        self.count = len(rows.y)

        has_few_sums = network.size <= _FEW_SUMS * (network.inputs + 1) and not is_deep(network)
        self.rows = objective(network, *rows, largest_weight) if has_few_sums else rows

    @cached_property
    def _scorer(self) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The scoring kernel for these rows. It is made at first use, so that each rank has its own scratch space."""
        assert not isinstance(self.rows, Rows)
        return partial(scores, self.rows.costing(0, 0), scratch_for([self.rows]))

    def wrong(self, weights: np.ndarray) -> np.ndarray:
        """Gives the number of misclassified rows for each weight vector."""
        wrong = np.zeros(len(weights), np.int32)
        if not isinstance(self.rows, Rows):
            return self._scorer(weights)[0] if len(weights) else wrong

        for x, y in _in_blocks(self.network, self.rows):
            wrong += np.array([(self.network.predict(member, x) != y).sum() for member in weights], np.int32)
        return wrong


class DDETrainer:
    """The engine's `Trainer` for integer networks.

    The search takes the shortcut, which is `kernels/`, if that supports its settings, and otherwise `plain.py`.
    """

    def __init__(self, settings: DDESettings, train: Rows, test: Rows, classes: int) -> None:
        self.settings = settings
        self.network = network = network_for(settings, train.x.shape[1], classes)
        self.model = {"network": describe_network(network)}
        self.facts: dict[str, Any] = {"penalty": settings.penalty, "margin": settings.margin}

        self._test = test
        self._search_rows = sample(train, settings.sample_rows, settings.seed)
        _check(settings, network, len(self._search_rows.y))

        largest_weight = -settings.weight_range[0]
        self._objectives = [] if is_deep(network) else output_objectives(network, *self._search_rows, largest_weight)

        seen = np.zeros(len(test.y), bool) if test.seen is None else test.seen
        measured = train, test.take(seen), test.take(~seen)
        self._counters = [_ErrorCounter(network, rows, largest_weight) for rows in measured]
        self.slow_to_measure = isinstance(self._counters[0].rows, Rows)  # each trace row takes a matrix product

        test_by_class = [test.take(test.y == label) for label in (0, 1)] if classes == 2 else []
        self._class_counters = [_ErrorCounter(network, rows, largest_weight) for rows in test_by_class]

    @property
    def takes_shortcut(self) -> bool:
        """Whether the kernels do the search. A file that began on the plain path stays on it, as checkpoints differ."""
        return with_shortcut(self.settings) == self.settings and not self.facts.get("plain_path")

    def choose(self, spread: Spread) -> None:
        """Chooses the penalty and the margin by cross-validation, if either is `auto`."""
        if "auto" in (self.settings.penalty, self.settings.margin):
            # What suits the rows hardly depends on the search, so the folds always take the shortcut, on a ring.
            migration = "none" if self.settings.migration == "none" else "ring"
            settings = replace(with_shortcut(self.settings), start=None, migration=migration)
            self.facts |= cross_validate(settings, self._search_rows, self.network.classes, spread)

    def outputs(self) -> TableScorer | LayersScorer:
        """Builds a scorer of the network's outputs, for searches other than the shortcut."""
        if is_deep(self.network):
            return LayersScorer(self.network, self._search_rows, self.facts["penalty"])
        return TableScorer(self._objectives, self.facts["penalty"], self.facts["margin"])

    @cached_property
    def _plain(self) -> PlainThresholdSearch:
        return PlainThresholdSearch(self.settings, self.outputs())

    def group_size(self, ranks: int, runs: int) -> int:
        if not self.takes_shortcut:
            return self._plain.group_size(ranks, runs)

        outputs = len(self._objectives)
        lookups_an_output = runs * lookups_a_generation(self.settings, self._objectives) // outputs
        worth_sharing = lookups_an_output >= ranks * _LOOKUPS_WORTH_A_RANK or deals_outputs(outputs, ranks)
        if self.settings.migration in ("ring", "none"):
            return group_size_for(ranks, runs, self.settings.islands, worth_sharing)

        # Other topologies' migrants pass through most ranks of a group, so even many ranks take whole runs if they can.
        return min(sharing_size(ranks, runs, worth_sharing), self.settings.islands)

    def worker(self, group: RankGroup) -> Any:
        if not self.takes_shortcut:
            return self._plain.worker(group)

        penalty, margin = self.facts["penalty"], self.facts["margin"]
        objectives = [output.costing(penalty, margin) for output in self._objectives]
        return IslandWorker(self.settings, objectives, group)

    def search(self, workers: Workers[Any]) -> Search:
        return IslandSearch(workers) if self.takes_shortcut else self._plain.search(workers)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        """Scores the observed weights on all training and test rows, and gives the rows of /runs and of /trace."""
        observed = observed or self._nothing_observed()
        train_wrong, seen_wrong, unseen_wrong = (counter.wrong(observed["weights"]) for counter in self._counters)
        train_rows, seen_rows, unseen_rows = (counter.count for counter in self._counters)
        train_error = _error_rate(train_wrong, train_rows)
        test_error = _error_rate(seen_wrong + unseen_wrong, seen_rows + unseen_rows)
        is_solved = train_wrong < (self.settings.stop_error or _SOLVED) * train_rows

        shared = {
            "run": observed["run"],
            "evaluations": observed["evaluations"],
            "train_error": train_error,
            "test_error": test_error,
        }
        trace = shared | {name: observed[name] for name in ("iteration", "diversity", "island_errors", "migrations")}

        runs = {
            **shared,
            "iterations": observed["iteration"],
            "train_accuracy": 1 - train_error,
            "test_accuracy": 1 - test_error,
            "unseen_accuracy": 1 - _error_rate(unseen_wrong, unseen_rows),
            "solved": is_solved.astype(np.uint8),
            "weights": observed["weights"],
        }
        runs = take(runs, observed["finished"])
        return runs | {"test_confusion": self._confusion_matrices(runs["weights"])}, trace

    def _confusion_matrices(self, weights: np.ndarray) -> np.ndarray:
        """Counts the test rows by true class and then by predicted class, for each weight vector."""
        classes = self.network.classes
        if classes == 2:  # a misclassified row is predicted as the other class, so each class's errors are enough
            negatives, positives = self._class_counters
            false_positives = negatives.wrong(weights)
            false_negatives = positives.wrong(weights)
            true_negatives = negatives.count - false_positives
            true_positives = positives.count - false_negatives

            cells = true_negatives, false_positives, false_negatives, true_positives
            return np.stack(cells, axis=1).astype(np.uint32).reshape(-1, 2, 2)

        counts = np.zeros((len(weights), classes * classes), np.uint32)
        blocks = _in_blocks(self.network, self._test) if len(weights) else ()
        for x, y in blocks:
            x = x.astype(np.float64)
            for matrix, member in zip(counts, weights, strict=True):
                cell_of_row = y * classes + self.network.predict(member, x)
                matrix += np.bincount(cell_of_row, minlength=len(matrix)).astype(np.uint32)
        return counts.reshape(-1, classes, classes)

    def _nothing_observed(self) -> Columns:
        """Gives the columns of a search's observations, with no rows."""
        by_island = 0, self.settings.islands
        return {
            **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
            "finished": np.zeros(0, bool),
            "weights": np.zeros((0, self.network.size), np.int16),
            "diversity": np.zeros(0),
            "island_errors": np.zeros(by_island, np.float32),
            "migrations": np.zeros(by_island, np.uint32),
        }


def settings_for(preset: str, train: Rows, classes: int, given: dict[str, Any]) -> DDESettings:
    """Lays the `given` settings over the preset's, and turns a budget of evaluations into generations."""
    preset_values = tuned(train, classes, given) if preset == "tuned" else {}
    settings = settle(DDESettings, preset_values, given)
    if settings.evaluations is None:
        return settings

    outputs = classes * (classes - 1) // 2 if settings.coding == "pairs" else 1
    first_members = outputs * settings.islands * settings.population
    if settings.evaluations < 2 * first_members:
        raise InputError(
            f"--evaluations {settings.evaluations} is too few: the first members and one generation take "
            f"{2 * first_members:,}; raise it, or lower --islands or --population"
        )

    # Islands that shrink take the plain path, which ends a run at its budget.
    smallest_generation = outputs * settings.islands * (settings.final_population or settings.population)
    affordable = settings.evaluations // smallest_generation - 1  # the first members cost as much as a generation
    return replace(settings, iterations=min(affordable, given.get("iterations", MOST_ITERATIONS)))


def objective_for(
    settings: DDESettings, train: Rows, classes: int
) -> tuple[ThresholdNetwork, Space, Callable[[np.ndarray], np.ndarray]]:
    """Gives the network, the space of its weights, and a function that gives the errors of weight vectors.

    An error is the cost that the search minimises, divided by the number of rows. Outputs of pairs are averaged.
    """
    trainer = DDETrainer(settings, train, train.take(slice(0)), classes)
    trainer.choose(one_by_one)
    scorer = trainer.outputs()
    space = Space.uniform(trainer.network.size, *settings.weight_range, True)

    def errors(candidates: np.ndarray) -> np.ndarray:
        by_output = np.hsplit(space.nearest(candidates), np.cumsum(scorer.sizes)[:-1])
        costs_a_row = [
            scorer.wrong_and_cost(output, weights)[1] / max(1, scorer.rows[output])
            for output, weights in enumerate(by_output)
        ]
        return np.mean(costs_a_row, axis=0)

    return trainer.network, space, errors


large_job = advice.large_job


def trainer_for(settings: DDESettings, train: Rows, test: Rows, encoder: Encoder) -> DDETrainer:
    return DDETrainer(settings, train, test, len(encoder.classes))
