"""A decision tree's front on the same rows, through the same gates and the same count, for comparison."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ddenn.circuits import arithmetic
from ddenn.circuits.logic import Logic
from ddenn.circuits.network import Unit, unit_outputs
from ddenn.circuits.ports import Port
from ddenn.circuits.search.goal import Goal, accuracy, confusion
from ddenn.circuits.search.plan import refits
from ddenn.circuits.search.units import column_units
from ddenn.circuits.settings import CircuitSettings
from ddenn.circuits.size import size_of
from ddenn.data.rows import Rows
from ddenn.engine.trainer import Spread
from ddenn.exporters.yosys import has_yosys

CRITERIA = "gini", "entropy"


class Tree(NamedTuple):
    """A decision tree that was grown best split first, so that its first splits alone are a smaller such tree.

    Split k makes the nodes 2k + 1 and 2k + 2. The second is for the rows where its unit holds.
    """

    ports: tuple[Port, ...]
    classes: int
    splits: list[tuple[int, Unit]]  # the node that each one divides, and its unit
    labels: np.ndarray  # of each node
    lut_inputs: int

    def predictions(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the classes that the tree names with one leaf, with two, and so on."""
        holds = unit_outputs(self.ports, x)
        nodes = np.zeros(len(x), np.int64)
        yield self.labels[nodes]

        for split, (node, unit) in enumerate(self.splits):
            here = np.flatnonzero(nodes == node)
            nodes[here] = 2 * split + 1 + holds(unit)[here]
            yield self.labels[nodes]

    def pruned(self, leaves: int) -> "Tree":
        return self._replace(splits=self.splits[: leaves - 1])

    def predict(self, x: np.ndarray) -> np.ndarray:
        return next(labels for splits, labels in enumerate(self.predictions(x)) if splits == len(self.splits))

    def logic(self) -> Logic:
        """Builds the tree as multiplexers, from its leaves up."""
        logic = Logic(self.ports, self.classes, self.lut_inputs)
        named = [logic.class_number(label) for label in self.labels[: 2 * len(self.splits) + 1].tolist()]
        for split, (node, unit) in reversed(list(enumerate(self.splits))):
            named[node] = arithmetic.chosen(logic.gates, logic.unit(unit), named[2 * split + 2], named[2 * split + 1])
        logic.label = named[0]
        return logic

    def most_leaves(self, sizes: Sequence[int]) -> list[int]:
        """Estimates the most leaves that fit each size, from the gates of a few trees."""
        leaves = np.unique(np.geomspace(1, len(self.splits) + 1, 16).round().astype(int))
        gates = np.maximum.accumulate([self.pruned(count).logic().count() for count in leaves])
        return [int(np.interp(size + 0.5, gates, leaves)) for size in sizes]

    def within(self, size: int) -> tuple["Tree", int]:
        """Prunes the tree until it has at most `size` LUTs, and gives it with its LUTs."""
        tree = self
        while (luts := size_of(tree.logic())) > size:
            in_proportion = round((len(tree.splits) + 1) * size / luts)
            tree = tree.pruned(max(1, min(len(tree.splits), in_proportion)))
        return tree, luts


def grow(
    ports: tuple[Port, ...], rows: Rows, weights: np.ndarray, criterion: str, leaves: int, settings: CircuitSettings
) -> Tree:
    """Grows scikit-learn's tree over the units of one column that a circuit may use. `weights` are by class.

    With --max-inputs, it is grown again on the half of its columns that matter most, until they are few enough.
    """
    from sklearn.tree import DecisionTreeClassifier

    features = []
    units = []  # of each feature, by its bin
    for column, port in enumerate(ports):
        for bins, own in column_units(port, column, rows.x[:, column], rows.y, 1 if port.categories else None):
            features.append(bins.astype(np.float32))
            units.append(own)

    grower = DecisionTreeClassifier(criterion=criterion, max_leaf_nodes=max(2, leaves), random_state=0)
    while True:
        nodes = grower.fit(np.stack(features).T, rows.y, sample_weight=weights[rows.y]).tree_
        read = len({units[feature][0].column for feature in nodes.feature if feature >= 0})
        if settings.max_inputs is None or read <= settings.max_inputs:
            break

        importances = np.bincount([own[0].column for own in units], grower.feature_importances_)
        best = set(np.argsort(-importances, kind="stable")[: max(read // 2, settings.max_inputs)].tolist())
        features = [bins for bins, own in zip(features, units, strict=True) if own[0].column in best]
        units = [own for own in units if own[0].column in best]

    inner = sorted(np.flatnonzero(nodes.children_left > 0).tolist(), key=nodes.children_left.__getitem__)
    splits = [(node, units[nodes.feature[node]][int(nodes.threshold[node])]) for node in inner]
    return Tree(ports, len(weights), splits, grower.classes_[nodes.value[:, 0].argmax(axis=1)], settings.lut_inputs)


class _Candidate(NamedTuple):
    merit: float
    accuracy: float
    tree: Tree


def _candidates(
    ports: tuple[Port, ...], train: Rows, fitted: int, goal: Goal, settings: CircuitSettings, criterion: str
) -> list[_Candidate]:
    """Gives for each size the tree whose number of leaves validates best."""
    first_validated = fitted % len(train.y)  # if no row is set aside, all stand in
    fit = Rows(train.x[:fitted], train.y[:fitted])
    validation = Rows(train.x[first_validated:], train.y[first_validated:])

    tree = grow(ports, fit, goal.weights, criterion, settings.lut_inputs // 2 * settings.max_luts + 8, settings)
    counts = (confusion(validation.y, labels, tree.classes) for labels in tree.predictions(validation.x))
    merits, accuracies = np.array([(goal.merit(own), accuracy(own)) for own in counts]).T

    tree = tree.pruned(int(merits.argmax()) + 1)
    if refits(settings):
        tree = grow(ports, train, goal.weights, criterion, len(tree.splits) + 1, settings)

    best = [int(merits[:leaves].argmax()) for leaves in tree.most_leaves(settings.sizes)]
    return [_Candidate(merits[splits], accuracies[splits], tree.pruned(splits + 1)) for splits in best]


def _measured(test: Rows, task: tuple[int, _Candidate]) -> dict[str, Any]:
    size, candidate = task
    tree, luts = candidate.tree.within(size)
    return {
        "luts": luts,
        "leaves": len(tree.splits) + 1,
        "validation_accuracy": float(candidate.accuracy),
        "test_accuracy": accuracy(confusion(test.y, tree.predict(test.x), tree.classes)),
    }


def tree_front(
    ports: tuple[Port, ...],
    train: Rows,
    fitted: int,
    test: Rows,
    goal: Goal,
    settings: CircuitSettings,
    spread: Spread,
) -> dict[str, Any]:
    """Gives a list for each figure, by rising size. A size with no better tree than the one before has no entry."""
    by_criterion = spread(partial(_candidates, ports, train, fitted, goal, settings), CRITERIA)

    tasks: list[tuple[int, _Candidate]] = []
    for size, *candidates in zip(settings.sizes, *by_criterion, strict=True):
        best = max(candidates, key=lambda candidate: candidate.merit)
        if not tasks or best.merit > tasks[-1][1].merit:
            tasks.append((size, best))

    points = spread(partial(_measured, test), tasks[::-1])[::-1]  # the slowest first, so that ranks end together
    front = {name: [point[name] for point in points] for name in points[0]}
    return front | {"sizes": [size for size, _ in tasks], "counted": has_yosys()}
