"""Test accuracy for size: our circuits against a decision tree and gradient boosting, as means over seeds.

python benchmarks/circuit_fronts.py TABLE.csv... [--seeds 0 1 2] [--budgets 25 100 400] [--balanced]

A table has numbers, and its class in the last column; circuit_tables.py writes some. docs/circuits.md has the protocol.
With --balanced, all methods weigh the classes equally, and the figure is the mean recall. Needs yosys and scikit-learn.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

from ddenn import CircuitClassifier
from ddenn.circuits.ports import Port
from ddenn.circuits.search.trees import CRITERIA, grow
from ddenn.circuits.settings import CircuitSettings
from ddenn.data.rows import Rows
from ddenn.exporters.yosys import has_yosys


class Trial(NamedTuple):
    train: Rows
    test: Rows
    seed: int
    budgets: list[int]
    class_weight: str | None

    @property
    def weights(self) -> np.ndarray:
        rows = np.bincount(self.train.y)
        return 1 / rows if self.class_weight else np.ones(len(rows))

    def score(self, predicted: np.ndarray) -> float:
        weights = 1 / np.bincount(self.test.y)[self.test.y] if self.class_weight else None
        return 100 * float(np.average(predicted == self.test.y, weights=weights))


def read_table(path: Path) -> Rows:
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    return Rows(cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1])


def four_bit_rows(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    train_x, test_x, train_y, test_y = train_test_split(*rows, test_size=0.3, stratify=rows.y, random_state=seed)
    low, high = np.percentile(train_x, [1, 99], axis=0)
    train_x, test_x = (
        np.floor((x - low) / np.where(high > low, high - low, 1) * 16).clip(0, 15) for x in (train_x, test_x)
    )
    return Rows(train_x, train_y), Rows(test_x, test_y)


def ours(trial: Trial) -> list[float]:
    settings = {"max_luts": max(trial.budgets), "class_weight": trial.class_weight, "random_state": trial.seed}
    front = CircuitClassifier(input_bits=4, **settings).fit(*trial.train).front_
    taken = (next(model for model in front if model.network.luts <= budget) for budget in trial.budgets)
    return [trial.score(model.predict_encoded(trial.test.x)) for model in taken]


def tree(trial: Trial) -> list[float]:
    """Over both criteria and every number of leaves, the best by five-fold cross-validation that fits."""
    train, budgets, weights, settings = trial.train, trial.budgets, trial.weights, CircuitSettings()
    ports = tuple(Port("", 4, exact=True) for _ in train.x.T)
    found: dict[int, list] = {budget: [] for budget in budgets}
    for criterion in CRITERIA:
        whole = grow(ports, train, weights, criterion, 2 * max(budgets), settings)
        right = np.zeros(len(whole.splits) + 1)
        for fit, held in StratifiedKFold(5, shuffle=True, random_state=trial.seed).split(*train):
            fold, (x, y) = grow(ports, train.take(fit), weights, criterion, len(right), settings), train.take(held)
            own = [weights[y] @ (labels == y) for labels in fold.predictions(x)][: len(right)]
            right += np.pad(own, (0, len(right) - len(own)), "edge")
        for budget, most in zip(budgets, whole.most_leaves([1.2 * budget for budget in budgets]), strict=True):
            fitting = whole.pruned(int(right[:most].argmax()) + 1).within(budget)[0]
            best = int(right[: len(fitting.splits) + 1].argmax())
            chosen = fitting if best == len(fitting.splits) else whole.pruned(best + 1).within(budget)[0]
            found[budget].append((right[best], chosen))
    return [trial.score(max(own, key=lambda entry: entry[0])[1].predict(trial.test.x)) for own in found.values()]


def boosting(trial: Trial) -> list[float]:
    """Of any size, with its trees' size chosen by cross-validation."""
    booster = HistGradientBoostingClassifier(random_state=trial.seed, class_weight=trial.class_weight)
    scoring = "balanced_accuracy" if trial.class_weight else "accuracy"
    search = GridSearchCV(booster, {"max_leaf_nodes": [8, 31]}, cv=3, scoring=scoring)
    return [trial.score(search.fit(*trial.train).predict(trial.test.x))]


def main() -> None:
    methods = {"ddenn": ours, "tree": tree, "boosting": boosting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--methods", nargs="+", choices=methods, default=list(methods))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the split and of each method")
    parser.add_argument("--budgets", nargs="+", type=int, default=[25, 100, 400])
    parser.add_argument("--balanced", action="store_const", const="balanced")
    arguments = parser.parse_args()
    if not has_yosys():
        parser.error("sizes are counted by yosys, which is not installed")
    print(f"| table | method | {' | '.join(f'{budget} LUTs (each seed)' for budget in arguments.budgets)} |")
    for path in arguments.tables:
        rows, task = read_table(path), (arguments.budgets, arguments.balanced)
        trials = [Trial(*four_bit_rows(rows, seed), seed, *task) for seed in arguments.seeds]
        for name in arguments.methods:
            by_budget = np.transpose([methods[name](trial) for trial in trials])
            cells = (f"{own.mean():.1f} ({', '.join(f'{one:.1f}' for one in own)})" for own in by_budget)
            print(f"| {path.stem} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
