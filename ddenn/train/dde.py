"""Trains an integer network on rows by distributed differential evolution."""

from typing import Any

import numpy as np

from ddenn.columns import Columns
from ddenn.errors import InputError
from ddenn.nets.threshold import Feedforward, PiSigma, ThresholdNetwork
from ddenn.nets.threshold_scorer import Objective, objective, output_objectives, scores, scratch_for
from ddenn.search.loop import Crew, Team
from ddenn.search.ring import IslandHost, IslandSearch
from ddenn.settings import DDESettings
from ddenn.train.trainer import Rows, Spread

MOST_CLASSES = 256
MOST_WEIGHTS = 1_000_000
MOST_MEMBER_WEIGHTS = 2**28  # of one run's islands, at two bytes each
MOST_CELLS = 2**30  # rows times inputs, as the search holds them
_SOLVED = 0.01  # the paper's stopping rule


def network_for(settings: DDESettings, inputs: int, classes: int) -> ThresholdNetwork:
    if not 2 <= classes <= MOST_CLASSES:
        raise InputError(f"an integer network tells 2 to {MOST_CLASSES} classes apart, not {classes}")
    if settings.network == "feedforward":
        return Feedforward(inputs, classes, settings.hidden)
    outputs = classes if settings.coding == "class" and classes > 2 else classes * (classes - 1) // 2
    orders = (settings.order,) * outputs if isinstance(settings.order, int) else settings.order
    if len(orders) != outputs:
        raise InputError(
            f"--order lists {len(orders)} orders, but {classes} classes with --coding {settings.coding} have "
            f"{outputs} output{'s' * (outputs > 1)}; give one order for all, or one for each"
        )
    return PiSigma(inputs, classes, orders, settings.coding)


def _check_size(settings: DDESettings, network: ThresholdNetwork, rows: int) -> None:
    if network.size > MOST_WEIGHTS:
        raise InputError(
            f"the network would have {network.size:,} weights, and the limit is {MOST_WEIGHTS:,}; "
            "take fewer inputs, or a lower --order or --hidden"
        )
    if (held := settings.islands * settings.population * network.size) > MOST_MEMBER_WEIGHTS:
        raise InputError(
            f"the islands of a run would hold {held:,} weights, and the limit is {MOST_MEMBER_WEIGHTS:,}; "
            "lower --islands or --population"
        )
    copies = network.classes - 1 if settings.coding == "pairs" else 1
    if (cells := rows * network.inputs * copies) > MOST_CELLS:
        raise InputError(f"the search would hold {cells:,} cells, and the limit is {MOST_CELLS:,}; lower --train-rows")


def _among(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    known = {row.tobytes() for row in others}
    return np.array([row.tobytes() in known for row in rows], bool)


def _share(count: np.ndarray, rows: int) -> np.ndarray:
    return count / rows if rows else np.full(len(count), np.nan)


class DDETrainer:
    def __init__(self, settings: DDESettings, train: Rows, test: Rows, classes: int) -> None:
        self.settings = settings
        self.network = network_for(settings, train.x.shape[1], classes)
        _check_size(settings, self.network, len(train.y))
        self.facts: dict[str, Any] = {"penalty": settings.penalty, "margin": settings.margin}
        largest = -settings.weight_range[0]
        self._goals = output_objectives(self.network, *train, largest)
        seen = _among(test.x, train.x) if len(test.y) else np.zeros(0, bool)
        self._measured: list[Objective] = [
            self._goals[0] if len(self._goals) == 1 else objective(self.network, *train, largest),
            objective(self.network, test.x[seen], test.y[seen], largest),
            objective(self.network, test.x[~seen], test.y[~seen], largest),
        ]

    @staticmethod
    def tuned(train: Rows, classes: int, given: dict[str, Any]) -> dict[str, Any]:
        pairs = classes > 2 and given.get("network", "pisigma") == "pisigma"
        return {
            "strategy": "dde2",
            "population": 32,
            "iterations": 1000,
            "stop_error": 0.0,
            "penalty": "auto",
            "coding": "pairs" if pairs else "class",
        }

    def choose(self, spread: Spread) -> None:
        defaults = {"penalty": 0.125, "margin": 0}
        self.facts.update({name: value for name, value in defaults.items() if self.facts[name] == "auto"})

    def host(self, team: Team) -> IslandHost:
        goals = [goal.costing(self.facts["penalty"], self.facts["margin"]) for goal in self._goals]
        return IslandHost(self.settings, goals, team)

    def search(self, host: IslandHost, crew: Crew) -> IslandSearch:
        return IslandSearch(host, crew)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        train_wrong, seen_wrong, unseen_wrong = self._count_wrong(observed["weights"])
        train_rows, seen_rows, unseen_rows = (len(goal.lookups) for goal in self._measured)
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
        return {name: column[observed["finished"]] for name, column in runs.items()}, trace

    def _count_wrong(self, weights: np.ndarray) -> list[np.ndarray]:
        if not len(weights):
            return [np.zeros(0, np.int32) for _ in self._measured]
        scratch = scratch_for(self._measured)
        return [scores(goal.costing(0, 0), scratch, weights)[0] for goal in self._measured]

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
