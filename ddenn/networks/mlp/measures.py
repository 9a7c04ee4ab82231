"""What is recorded of an MLP as it trains: errors, accuracies, and the saturation of its hidden units."""

import numpy as np

from ddenn.columns import Columns
from ddenn.networks.mlp.activations import shape_of
from ddenn.networks.mlp.network import MLP
from ddenn.networks.mlp.rows import ScoredRows

BINS = 20  # of the histogram of hidden outputs
_STRICT_TOLERANCE = 0.2  # a row is strictly correct if no output misses its target by more
_FITS = ("error", "accuracy", "strict_accuracy")


def fit(rows: ScoredRows, weights: np.ndarray, hinge: bool) -> np.ndarray:
    """Gives the error without weight decay, the accuracy by largest output, and the strict accuracy."""
    network = rows.network
    totals = np.zeros(len(_FITS))
    count = 0
    for sums, y in rows.output_sums(weights):
        misses = np.abs(network.misses(sums, y, hinge))
        strictly_correct = misses.max(axis=0) <= _STRICT_TOLERANCE
        correct = strictly_correct if network.regression else network.scores_of_sums(sums).argmax(axis=0) == y

        totals += [np.square(misses).mean(axis=0).sum(), correct.sum(), strictly_correct.sum()]
        count += len(y)
    return totals / (count or np.nan)


def confusion(rows: ScoredRows, weights: np.ndarray) -> np.ndarray:
    """Gives the confusion matrix, whose axes are the true class and the predicted class."""
    counts = np.zeros((rows.network.outputs,) * 2, np.uint32)
    for sums, y in rows.output_sums(weights):
        known = (y >= 0) & (y < len(counts))
        predicted = rows.network.scores_of_sums(sums).argmax(axis=0)
        np.add.at(counts, (y[known].astype(np.intp), predicted[known]), 1)
    return counts


def saturation(rows: ScoredRows, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Gives the saturation and the histogram of the hidden outputs. An unbounded activation saturates only at zero."""
    low, high, is_bounded, _ = shape_of(rows.network.activation)
    counts = np.zeros(BINS, np.int64)
    total = 0.0
    for outputs in rows.hidden_outputs(weights):
        share = (outputs - low) / (high - low)
        bins = (share * BINS).clip(0, BINS - 1).astype(np.intp)
        counts += np.bincount(bins, minlength=BINS)

        # No bin straddles zero, so the count-weighted mean of the bins' absolute means is the mean absolute value.
        total += np.sum(np.abs(2 * share - 1) if is_bounded else outputs == 0, dtype=float)
    return total / counts.sum(), counts


def constant_error(network: MLP, y: np.ndarray) -> float:
    """Gives the error of the best constant output. That lies between the targets, so both losses agree on it."""
    if network.regression:
        return float(network.targets(y).var())

    class_shares = np.bincount(y, minlength=network.outputs) / len(y)
    low, high = network.target_range
    return float((class_shares * (1 - class_shares)).mean() * (high - low) ** 2)


def tables(observed: Columns, train: ScoredRows, test: ScoredRows, hinge: bool) -> tuple[Columns, Columns]:
    """Measures the weights that a search has observed, and gives the rows of /runs and of /trace."""
    network = train.network
    observed = observed or {  # tables with no rows still need their columns and types
        **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
        "finished": np.zeros(0, bool),
        "weights": np.zeros((0, network.size), np.float32),
        "diversity": np.zeros(0),
    }
    weights = observed["weights"]
    shared = {name: observed[name] for name in ("run", "evaluations", "diversity")}

    fits = np.reshape([[fit(rows, each, hinge) for rows in (train, test)] for each in weights], (-1, 2, len(_FITS)))
    for column, name in enumerate(_FITS):
        shared[f"train_{name}"], shared[f"test_{name}"] = fits[:, :, column].T.copy()

    shared["saturation"] = np.zeros(len(weights))
    histogram = np.zeros((len(weights), BINS), np.int64)
    for row, each in enumerate(weights):
        shared["saturation"][row], histogram[row] = saturation(train, each)

    finished = observed["finished"]
    runs = shared | {"iterations": observed["iteration"], "weights": weights}
    runs = {name: column[finished] for name, column in runs.items()}
    if not network.regression:
        counts = np.array([confusion(test, each) for each in weights[finished]], np.uint32)
        runs["test_confusion"] = counts.reshape(-1, network.outputs, network.outputs)

    trace = shared | {"iteration": observed["iteration"], "histogram": histogram}
    return runs, trace
