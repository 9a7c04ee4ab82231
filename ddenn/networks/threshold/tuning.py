"""DDE's tuned preset, and the cross-validation that settles `auto` settings. Both see training rows only."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ddenn import streams
from ddenn.data import split
from ddenn.data.rows import Rows
from ddenn.engine.trainer import Spread
from ddenn.kernels import philox
from ddenn.networks.threshold.kernels.ring import best_weights
from ddenn.networks.threshold.network import network_for
from ddenn.networks.threshold.scorer import output_objectives
from ddenn.optimisers.de.settings import DDESettings

Folds = list[tuple[np.ndarray, np.ndarray]]
STRENGTHS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2)  # penalty times margin: scaling all weights changes only this

# Work is counted in weights applied to rows, never in seconds, so that every machine makes the same choice.
_WORK_A_RUN = 2**37
_WORK_A_FOLD = 2**33
_PRODUCTS_AN_EVALUATION = 2**20  # past this, the search takes a sample of the rows
_FOLD_ROWS = 2000  # the most rows that cross-validation uses
_FOLD_CLASSES = 4  # the outputs of pairs are problems of one kind, so a few stand for all


def shuffled_by_class(y: np.ndarray, seed: int) -> np.ndarray:
    """Gives the row numbers class by class, shuffled within each. Evenly spaced ones make a stratified sample."""
    order = philox.permutation(len(y), seed, 0, 0, streams.FOLDS)
    return order[np.argsort(y[order], kind="stable")]


def sample(rows: Rows, count: int | None, seed: int) -> Rows:
    """Draws a stratified sample of `count` rows. It gives all rows if there are no more, or if `count` is None."""
    if count is None or count >= len(rows.y):
        return rows

    evenly_spaced = np.arange(count) * len(rows.y) // count
    return rows.take(shuffled_by_class(rows.y, seed)[evenly_spaced])


def _margin_for(x: np.ndarray, settings: DDESettings) -> int:
    """Gives a margin in proportion to the sum of the inputs' standard deviations.

    Small weights can reach it, which leaves the rest of the weight range for detail.
    """
    deviations = x[:: 1 + len(x) // _FOLD_ROWS].std(axis=0).sum()
    largest_weight = -settings.weight_range[0]
    return min(round(deviations * largest_weight / 32), 4096)


def _weight_counts(settings: DDESettings, inputs: int, classes: int) -> tuple[int, int]:
    """Counts the weights that evolve together, and the weights that are applied to one row."""
    size = network_for(settings, inputs, classes).size
    if settings.coding == "pairs":
        return 2 * size // (classes * (classes - 1)), 2 * size // classes
    return size, size


def tuned(train: Rows, classes: int, given: dict[str, Any]) -> dict[str, Any]:
    """Gives the settings of the tuned preset, sized to the training rows and to the settings that were `given`."""
    is_pisigma = given.get("network", "pisigma") == "pisigma"
    coding = "pairs" if is_pisigma and classes > 2 else "class"
    settings = replace(DDESettings(coding=coding), **given)
    dimension, weights_a_row = _weight_counts(settings, train.x.shape[1], classes)

    max_rows = max(_PRODUCTS_AN_EVALUATION // weights_a_row, 200 * classes)
    rows = min(len(train.y), given.get("sample_rows", max_rows) or len(train.y))

    evaluations = _WORK_A_RUN // (rows * weights_a_row * settings.islands)  # on each island
    population = int(np.clip(min(dimension, evaluations // 1000), 8, 32))
    iterations = max(500, min(evaluations // population, 100 * dimension, 5000))

    # Small weights tell categories apart exactly, so only inputs with more than two values gain from a margin.
    is_graded = ((train.x > train.x.min(axis=0)) & (train.x < train.x.max(axis=0))).any(axis=0)
    margin = _margin_for(train.x[:, is_graded], settings) if is_pisigma else 0

    return {
        "strategy": "dde2",
        "population": population,
        "iterations": iterations,
        "mutation": 0.6,  # with 0.5, halves round to even, and islands soon run out of odd weights
        "crossover": 0.9,
        "stop_error": 0.0,
        "coding": coding,
        "penalty": "auto",
        "margin": margin,
        "sample_rows": max_rows if max_rows < len(train.y) else None,
    }


def _search_grid(settings: DDESettings, x: np.ndarray) -> list[list[tuple[float, int]]]:
    """Lists the (penalty, margin) pairs to try, with a row for each margin and its penalties in rising order."""
    widest = max(_margin_for(x, settings), 4)
    margins = [0, widest // 4, widest] if settings.margin == "auto" else [int(settings.margin)]

    if settings.penalty != "auto":
        return [[(float(settings.penalty), margin)] for margin in margins]
    return [[(strength / max(margin, 1), margin) for strength in STRENGTHS] for margin in margins]


def _scaled_down(settings: DDESettings, train: Rows, classes: int) -> tuple[DDESettings, Rows, int]:
    """Gives the settings, rows and number of classes of a similar job that is small enough to run many times."""
    if settings.coding == "pairs" and classes > _FOLD_CLASSES:
        by_frequency = np.argsort(-np.bincount(train.y, minlength=classes), kind="stable")
        commonest = np.sort(by_frequency[:_FOLD_CLASSES])
        train = train.take(np.isin(train.y, commonest))
        train = Rows(train.x, np.searchsorted(commonest, train.y), train.groups, train.times)
        classes = _FOLD_CLASSES
        settings = replace(settings, order=int(np.median(settings.order)))

    _, weights_a_row = _weight_counts(settings, train.x.shape[1], classes)
    max_rows = int(np.clip(_PRODUCTS_AN_EVALUATION // (4 * weights_a_row), 200, _FOLD_ROWS))
    train = sample(train, max_rows, settings.seed)

    # To fit the work of a fold, the population shrinks first, and then the number of generations.
    islands = min(settings.islands, 16)
    iterations = min(settings.iterations // 4 + 1, 600)
    evaluations = _WORK_A_FOLD // (len(train.y) * weights_a_row * islands)  # on each island
    population = min(settings.population, max(8, evaluations // iterations))
    iterations = min(iterations, max(300, evaluations // population))

    return replace(settings, islands=islands, population=population, iterations=iterations), train, classes


def _folds(rows: Rows, seed: int) -> Folds:
    """Gives the rows to train on and to validate on, for each fold. Independent rows are stratified by class."""
    count = min(8 if len(rows.y) < 300 else 4, len(rows.y))
    if not rows.are_independent:
        return split.folds(rows, count, seed)

    order = shuffled_by_class(rows.y, seed)
    return [(np.delete(order, np.s_[fold::count]), order[fold::count]) for fold in range(count)]


def _held_out_errors(
    settings: DDESettings, rows: Rows, classes: int, folds: Folds, task: tuple[float, int, int]
) -> int:
    """Trains on one fold with one penalty and margin, and counts the held-out rows that are misclassified."""
    penalty, margin, fold = task
    training, held_out = folds[fold]

    network = network_for(settings, rows.x.shape[1], classes)
    objectives = output_objectives(network, rows.x[training], rows.y[training], -settings.weight_range[0])
    objectives = [objective.costing(penalty, margin) for objective in objectives]
    (weights,) = best_weights(settings, objectives, runs=np.array([fold]))

    return int((network.predict(weights, rows.x[held_out]) != rows.y[held_out]).sum())


def steadiest(errors: np.ndarray) -> tuple[int, int]:
    """Finds the row and column with the fewest errors, or the middle one of a tie.

    Counts of a few rows are noisy, so each is first averaged 1:2:1 with its neighbours in the row.
    """
    padded = np.pad(errors, ((0, 0), (1, 1)), mode="edge")
    smoothed = padded[:, :-2] + 2 * errors + padded[:, 2:]

    tied = np.argwhere(smoothed == smoothed.min())
    row, column = tied[(len(tied) - 1) // 2]
    return int(row), int(column)


def cross_validate(settings: DDESettings, train: Rows, classes: int, spread: Spread) -> dict[str, Any]:
    """Chooses the penalty and the margin by a grid search. If the folds held every class, it adds their accuracy."""
    grid = _search_grid(settings, train.x)
    fold_settings, rows, fold_classes = _scaled_down(settings, train, classes)
    folds = _folds(rows, settings.seed)

    tasks = [(penalty, margin, fold) for line in grid for penalty, margin in line for fold in range(len(folds))]
    wrong = spread(partial(_held_out_errors, fold_settings, rows, fold_classes, folds), tasks)
    errors = np.reshape(wrong, (len(grid), -1, len(folds))).sum(axis=2)

    row, column = steadiest(errors)
    penalty, margin = grid[row][column]

    scored = sum(len(held_out) for _, held_out in folds)
    figures = {"fold_accuracy": 1 - int(errors[row, column]) / scored, "fold_rows": scored}
    return {"penalty": penalty, "margin": margin} | (figures if fold_classes == classes else {})
