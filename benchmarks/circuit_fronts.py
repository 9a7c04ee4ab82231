"""Test accuracy for size: our circuits against a decision tree, gradient boosting and, if asked, HGQ2.

python benchmarks/circuit_fronts.py TABLE.csv... [--peer PYTHON] [--methods ddenn,tree,boosting]

A table has numbers, and its class in the last column. docs/circuits.md has the protocol. Needs yosys and scikit-learn.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

from ddenn import CircuitClassifier
from ddenn.circuits.ports import Port
from ddenn.circuits.search.trees import CRITERIA, grow
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.size import has_yosys
from ddenn.data.rows import Rows

BUDGETS = 25, 100, 400, 1600
Front = dict[int, tuple[float, int | None]]  # for each budget, the test accuracy and the LUTs


def four_bit_rows(path: Path) -> tuple[Rows, Rows]:
    cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
    x, y = cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1]
    train_x, test_x, train_y, test_y = train_test_split(x, y, test_size=0.3, stratify=y, random_state=0)
    low, high = np.percentile(train_x, [1, 99], axis=0)
    train_x, test_x = (
        np.floor((x - low) / np.where(high > low, high - low, 1) * 16).clip(0, 15) for x in (train_x, test_x)
    )
    return Rows(train_x, train_y), Rows(test_x, test_y)


def ours(train: Rows, test: Rows) -> Front:
    front = CircuitClassifier(max_luts=max(BUDGETS), input_bits=4, random_state=0).fit(*train).front_
    taken = {budget: next(model for model in front if model.network.luts <= budget) for budget in BUDGETS}
    return {budget: (np.mean(m.predict_encoded(test.x) == test.y), m.network.luts) for budget, m in taken.items()}


def tree(train: Rows, test: Rows) -> Front:
    """Over both criteria and every number of leaves, the best by five-fold cross-validation that fits."""
    ports, weights = tuple(Port("", 4, exact=True) for _ in train.x.T), np.ones(train.y.max() + 1)
    found: dict[int, list] = {budget: [] for budget in BUDGETS}
    for criterion in CRITERIA:
        whole = grow(ports, train, weights, criterion, 2 * max(BUDGETS), CircuitSettings())
        right = np.zeros(len(whole.splits) + 1)
        for fit, held in StratifiedKFold(5, shuffle=True, random_state=0).split(*train):
            fold = grow(ports, Rows(train.x[fit], train.y[fit]), weights, criterion, len(right), CircuitSettings())
            own = [np.sum(labels == train.y[held]) for labels in fold.predictions(train.x[held])][: len(right)]
            right += np.pad(own, (0, len(right) - len(own)), "edge")
        for budget, most in zip(BUDGETS, whole.most_leaves([1.2 * budget for budget in BUDGETS]), strict=True):
            fitting = whole.pruned(int(right[:most].argmax()) + 1).within(budget)[0]
            best = int(right[: len(fitting.splits) + 1].argmax())
            found[budget].append((right[best], whole.pruned(best + 1)))
    taken = {budget: max(own, key=lambda entry: entry[0])[1].within(budget) for budget, own in found.items()}
    return {budget: (np.mean(own.predict(test.x) == test.y), luts) for budget, (own, luts) in taken.items()}


def boosting(train: Rows, test: Rows) -> Front:
    """Of any size, with its trees' size chosen by cross-validation."""
    search = GridSearchCV(HistGradientBoostingClassifier(random_state=0), {"max_leaf_nodes": [8, 31]}, cv=3)
    return {max(BUDGETS): (search.fit(*train).score(*test), None)}


def peer(python: str, train: Rows, test: Rows) -> Front:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(rows := Path(folder, "rows.npz"), train_x=train.x, train_y=train.y, test_x=test.x, test_y=test.y)
        command = [python, Path(__file__).with_name("circuit_peer.py"), rows, *map(str, BUDGETS)]
        found = json.loads(subprocess.check_output(command).splitlines()[-1])
    return {int(budget): (own["accuracy"], own["luts"]) for budget, own in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--methods", default="ddenn,tree,boosting")
    parser.add_argument("--peer", metavar="PYTHON", help="the Python of an environment with HGQ2")
    arguments = parser.parse_args()
    if not has_yosys():
        parser.error("sizes are counted by yosys, which is not installed")
    known = {"ddenn": ours, "tree": tree, "boosting": boosting}
    methods = {name: known[name] for name in arguments.methods.split(",") if name}
    if arguments.peer:
        methods["HGQ2"] = lambda train, test: peer(arguments.peer, train, test)
    print(f"| table | method | {' | '.join(f'{budget} LUTs' for budget in BUDGETS)} | seconds |")
    for path in arguments.tables:
        rows = four_bit_rows(path)
        for name, method in methods.items():
            started, front = time.perf_counter(), method(*rows)
            cells = {
                size: f"{100 * right:.1f}" + f" ({luts})" * (luts is not None) for size, (right, luts) in front.items()
            }
            shown = " | ".join(cells.get(budget, "-") for budget in BUDGETS)
            print(f"| {path.stem} | {name} | {shown} | {time.perf_counter() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
