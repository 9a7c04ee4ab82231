"""Joins labelled rows to the search for circuits, and measures what that finds."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

import numpy as np

from ddenn import streams
from ddenn.circuits.network import NO_WEIGHTS, Circuit, unit_outputs
from ddenn.circuits.ports import Port, ports_from
from ddenn.circuits.search.goal import accuracy, confusion, goal_for
from ddenn.circuits.search.islands import Task
from ddenn.circuits.search.leader import FrontSearch, IslandWorker
from ddenn.circuits.search.lookups import UnitBits
from ddenn.circuits.search.plan import plan_islands
from ddenn.circuits.search.ports import fit_ports
from ddenn.circuits.search.trees import tree_front
from ddenn.circuits.search.units import Catalogue
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.stored import best_first
from ddenn.columns import Columns, run_numbers, stack, take
from ddenn.data.encoder import Encoder
from ddenn.data.rows import Rows
from ddenn.data.split import hold_out
from ddenn.engine.trainer import Spread, group_size_for
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.kernels import philox

MOST_CLASSES = 256
MOST_CELLS = 2**28  # training rows times columns, and training rows times classes
_ROWS_AT_ONCE = 2**15
_UNITS_SHARE = 0.25  # of the smallest budget of lookups, which the units that they read may take


def _check_size(rows: int, columns: int, classes: int) -> None:
    if not 2 <= classes <= MOST_CLASSES:
        raise InputError(f"a circuit tells 2 to {MOST_CLASSES} classes apart, not {classes}")
    if rows * max(columns, classes) > MOST_CELLS:
        raise InputError(
            f"{rows:,} training rows with {columns:,} columns and {classes} classes are too many: rows times either "
            f"may be at most {MOST_CELLS:,}. Take a sample with --train-rows"
        )


def _validation_last(train: Rows, settings: CircuitSettings) -> tuple[Rows, int]:
    """Shuffles the rows, since the search samples stretches of them, and counts those that are not set aside."""
    held = hold_out(train, settings.choose_on, settings.seed, "train_rows")
    order = philox.permutation(len(held), settings.seed, 0, 0, streams.CIRCUIT)
    order = order[np.argsort(held[order], kind="stable")]
    return Rows(train.x[order], train.y[order]), int((~held).sum())


class CircuitTrainer:
    slow_to_measure = True
    model: dict[str, Any]

    def __init__(self, settings: CircuitSettings, encoder: Encoder, train: Rows, test: Rows) -> None:
        self.settings = settings
        self.classes = len(encoder.classes)
        self.test = Rows(*test)
        _check_size(len(train.y), encoder.inputs, self.classes)

        self.goal = goal_for(settings, train.y, encoder.classes)
        self.plans = plan_islands(
            settings, len(train.y), self.classes, encoder.image is not None, self.goal.rare_weight(train.y)
        )

        self.notices: list[str] = []
        ports = fit_ports(encoder, train.x, settings.input_bits, train.y, settings.input_format, self.notices.append)
        for port, values in zip(ports, test.x.T, strict=True):
            port.codes(values)  # refuses a test value that --input-bits cannot hold

        self.train, self.fitted = _validation_last(train, settings)
        self._image = encoder.image
        self._take_ports(ports)

        self.facts: dict[str, Any] = {"sizes": list(settings.sizes), "validation_rows": len(train.y) - self.fitted}
        if settings.false_alarms is not None:
            self.facts["positive"] = self.goal.positive

    def _take_ports(self, ports: tuple[Port, ...]) -> None:
        self.ports = ports
        self.model = {"ports": [asdict(port) for port in ports]}
        try:
            self.catalogue = Catalogue(ports, self.train, self.classes, self.fitted, self.settings)
        except InputError as error:
            raise InputError("; ".join([str(error), *self.notices])) from None

        self.bits = None
        if sizes := [plan.size for plan in self.plans if plan.lookups]:
            units = self.catalogue.cheap_units(self.fitted, _UNITS_SHARE * min(sizes))
            self.bits = UnitBits(ports, units, self.train.x, self._image)

    def adopt(self, model: dict[str, Any]) -> None:
        """Goes on with the ports of the file that is continued, which an earlier version may have fitted otherwise."""
        if (ports := ports_from(model["ports"])) != self.ports:
            self._take_ports(ports)

    def choose(self, spread: Spread) -> None:
        """Grows the decision trees, since every rank is at hand here. No setting has to be chosen."""
        if self.settings.tree and find_spec("sklearn") and self.settings.false_alarms is None:
            problem = self.ports, self.train, self.fitted, self.test, self.goal
            self.facts["tree_front"] = tree_front(*problem, self.settings, spread)

    def group_size(self, ranks: int, runs: int) -> int:
        return group_size_for(ranks, runs, self.settings.parts)

    def worker(self, group: RankGroup) -> IslandWorker:
        task = Task(self.settings, self.plans, self.goal, self.train.y, self.fitted)
        return IslandWorker(task, self.catalogue, self.bits, group)

    def search(self, workers: Workers[IslandWorker]) -> FrontSearch:
        return FrontSearch(workers)

    def circuits(self, text: bytes) -> list[Circuit]:
        return [Circuit.from_description(description, self.ports) for description in json.loads(text)]

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        has_runs = bool(len(run_numbers(observed)))
        rows = observed if has_runs else self._no_circuit()
        runs = stack([self._measure_row(take(rows, slice(row, row + 1))) for row in range(len(rows["run"]))])

        trace = {name: runs[name] for name in ("run", "evaluations", "train_error", "test_error")}
        trace |= {name: rows[name] for name in ("iteration", "diversity")}

        runs = take(runs, rows["finished"])
        runs["circuits"] = np.array(runs["circuits"].tolist(), "S")  # no wider than the finished runs need
        return runs, trace if has_runs else take(trace, slice(0))

    def _measure_row(self, row: Columns) -> Columns:
        """Scores one run's circuits on the training and the test rows."""
        circuits = self.circuits(row["circuits"][0])
        sizes = len(self.settings.sizes)
        best = best_first(row["front_merit"][0, : len(circuits)], [circuit.luts or 0 for circuit in circuits])[0]
        train, test = (self._confusions(circuits, rows) for rows in (self.train, self.test))

        front = {
            "luts": [circuit.luts or 0 for circuit in circuits],
            "train_accuracy": [accuracy(counts) for counts in train],
            "test_accuracy": [accuracy(counts) for counts in test],
            "validation_accuracy": row["front_validation_accuracy"][0],
        }
        if self.goal.false_alarms is not None:
            front["test_recall"] = [self.goal.recall(counts) for counts in test]
            front["test_false_alarms"] = [self.goal.alarm_rate(counts) for counts in test]

        return {
            **{name: row[name] for name in ("run", "evaluations", "circuits", "front_merit")},
            **{name: np.array([values[best]]) for name, values in front.items()},
            **{f"front_{name}": np.resize(values, (1, sizes)) for name, values in front.items()},
            "iterations": row["iteration"],
            "train_error": np.array([1 - accuracy(train[best])]),
            "test_error": np.array([1 - accuracy(test[best])]),
            "test_confusion": test[best][None],
            "luts_counted": np.array([circuits[best].counted], np.uint8),
        }

    def _confusions(self, circuits: list[Circuit], rows: Rows) -> np.ndarray:
        counts = np.zeros((len(circuits), self.classes, self.classes), np.int64)
        for start in range(0, len(rows.y), _ROWS_AT_ONCE):
            x, y = rows.x[start : start + _ROWS_AT_ONCE], rows.y[start : start + _ROWS_AT_ONCE]
            holds = unit_outputs(self.ports, x)
            for own, circuit in zip(counts, circuits, strict=True):
                own += confusion(y, circuit.scores(NO_WEIGHTS, x, holds).argmax(axis=1), self.classes)
        return counts

    def _no_circuit(self) -> Columns:
        """Makes an observed row that gives the tables their columns."""
        constant = Circuit(self.ports, False, (0,) * self.classes, ())
        return {
            **{name: np.zeros(1, np.int64) for name in ("run", "iteration", "evaluations")},
            **{name: np.zeros((1, len(self.settings.sizes))) for name in ("front_merit", "front_validation_accuracy")},
            "finished": np.zeros(1, bool),
            "diversity": np.zeros(1),
            "circuits": np.array([json.dumps([constant.describe()])], "S"),
        }


def settings_for(preset: str, train: Rows, classes: int, given: dict[str, Any]) -> CircuitSettings:
    """Circuits come from no paper, so both presets give the same settings."""
    return CircuitSettings(**given)


def trainer_for(settings: CircuitSettings, train: Rows, test: Rows, encoder: "Encoder") -> CircuitTrainer:
    return CircuitTrainer(settings, encoder=encoder, train=train, test=test)
