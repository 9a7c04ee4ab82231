"""What is recorded of an MLP as it trains: errors, accuracies, and the saturation of its hidden units."""

import numpy as np

from ddenn.columns import Columns
from ddenn.networks.mlp.activations import shape_of
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.rows import ScoredRows

BINS = 20
_STRICT = 0.2
_FITS = ("error", "accuracy", "strict_accuracy")


def fit(rows: ScoredRows, weights: np.ndarray, hinge: bool) -> np.ndarray:
    """The error without weight decay, the accuracy by largest output, and the strict accuracy."""
    totals, count = np.zeros(3), 0
    for sums, y in rows.output_sums(weights):
        misses = np.abs(rows.network.misses(sums, y, hinge))
        strict = misses.max(axis=0) <= _STRICT
        right = strict if rows.network.regression else rows.network.scores_of_sums(sums).argmax(axis=0) == y
        totals += [np.square(misses).mean(axis=0).sum(), right.sum(), strict.sum()]
        count += len(y)
    return totals / (count or np.nan)


def confusion(rows: ScoredRows, weights: np.ndarray) -> np.ndarray:
    """How many rows of each class (the first axis) are given each class."""
    counts = np.zeros((rows.network.outputs,) * 2, np.uint32)
    for sums, y in rows.output_sums(weights):
        known = (y >= 0) & (y < len(counts))
        predicted = rows.network.scores_of_sums(sums).argmax(axis=0)
        np.add.at(counts, (y[known].astype(np.intp), predicted[known]), 1)
    return counts


def saturation(rows: ScoredRows, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The saturation and the histogram of the hidden outputs. An unbounded activation saturates only at zero."""
    activation, counts, total = rows.network.activation, np.zeros(BINS, np.int64), 0.0
    low, high, is_bounded, _ = shape_of(activation)
    for outputs in rows.hidden_outputs(weights):
        share = (outputs - low) / (high - low)
        counts += np.bincount((share * BINS).clip(0, BINS - 1).astype(np.intp), minlength=BINS)
        # No bin straddles zero, so the count-weighted mean of the bins' absolute means is the mean absolute value.
        total += np.sum(np.abs(2 * share - 1) if is_bounded else outputs == 0, dtype=float)
    return total / counts.sum(), counts


def constant_error(network: MLP, y: np.ndarray) -> float:
    """The error of the best constant output. It is the same under both losses, as it lies between the targets."""
    if network.regression:
        return float(network.targets(y).var())
    shares, (low, high) = np.bincount(y, minlength=network.outputs) / len(y), network.target_range
    return float((shares * (1 - shares)).mean() * (high - low) ** 2)


def tables(observed: Columns, train: ScoredRows, test: ScoredRows, hinge: bool) -> tuple[Columns, Columns]:
    """The rows of /runs and of /trace, from those of a search."""
    network = train.network
    observed = observed or {
        **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
        "finished": np.zeros(0, bool),
        "weights": np.zeros((0, network.size), np.float32),
        "diversity": np.zeros(0),
    }
    weights, finished = observed["weights"], observed["finished"]
    shared = {name: observed[name] for name in ("run", "evaluations", "diversity")}
    fits = np.reshape([[fit(rows, each, hinge) for rows in (train, test)] for each in weights], (-1, 2, len(_FITS)))
    for column, name in enumerate(_FITS):
        shared[f"train_{name}"], shared[f"test_{name}"] = fits[:, :, column].T.copy()
    shared["saturation"], histogram = np.zeros(len(weights)), np.zeros((len(weights), BINS), np.int64)
    for row, each in enumerate(weights):
        shared["saturation"][row], histogram[row] = saturation(train, each)
    runs = shared | {"iterations": observed["iteration"], "weights": weights}
    runs = {name: column[finished] for name, column in runs.items()}
    if not network.regression:
        counts = np.array([confusion(test, each) for each in weights[finished]], np.uint32)
        runs["test_confusion"] = counts.reshape(-1, network.outputs, network.outputs)
    return runs, shared | {"iteration": observed["iteration"], "histogram": histogram}
