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
_FOLD_ROWS = 2000
_FOLD_CLASSES = 4  # the outputs of pairs are problems of one kind, so a few stand for all


def shuffled_by_class(y: np.ndarray, seed: int) -> np.ndarray:
    """Row numbers, class by class. Evenly spaced places in them make a stratified sample."""
    order = philox.permutation(len(y), seed, 0, 0, streams.FOLDS)
    return order[np.argsort(y[order], kind="stable")]


def sample(rows: Rows, count: int | None, seed: int) -> Rows:
    if count is None or count >= len(rows.y):
        return rows
    return rows.take(shuffled_by_class(rows.y, seed)[np.arange(count) * len(rows.y) // count])


def _margin_for(x: np.ndarray, settings: DDESettings) -> int:
    """The inputs' summed deviations: a margin that weights of a few units reach, leaving the rest for detail."""
    deviations = x[:: 1 + len(x) // _FOLD_ROWS].std(axis=0).sum()
    return min(round(deviations * -settings.weight_range[0] / 32), 4096)


def _weights_of(settings: DDESettings, inputs: int, classes: int) -> tuple[int, int]:
    """The weights that evolve together, and the weights that one row meets."""
    size = network_for(settings, inputs, classes).size
    if settings.coding == "pairs":
        return 2 * size // (classes * (classes - 1)), 2 * size // classes
    return size, size


def tuned(train: Rows, classes: int, given: dict[str, Any]) -> dict[str, Any]:
    pisigma = given.get("network", "pisigma") == "pisigma"
    coding = "pairs" if pisigma and classes > 2 else "class"
    shape = replace(DDESettings(coding=coding), **given)
    together, met = _weights_of(shape, train.x.shape[1], classes)
    most_rows = max(_PRODUCTS_AN_EVALUATION // met, 200 * classes)
    rows = min(len(train.y), given.get("sample_rows", most_rows) or len(train.y))
    evaluations = _WORK_A_RUN // (rows * met * shape.islands)  # on each island
    population = int(np.clip(min(together, evaluations // 1000), 8, 32))
    # Categories are told apart exactly by small weights; only graded inputs gain from a margin.
    graded = ((train.x > train.x.min(axis=0)) & (train.x < train.x.max(axis=0))).any(axis=0)
    margin = _margin_for(train.x[:, graded], shape) if pisigma else 0
    return {
        "strategy": "dde2",
        "population": population,
        "iterations": max(500, min(evaluations // population, 100 * together, 5000)),
        "mutation": 0.6,  # with 0.5, halves round to even, and islands soon run out of odd weights
        "crossover": 0.9,
        "stop_error": 0.0,
        "coding": coding,
        "penalty": "auto",
        "margin": margin,
        "sample_rows": most_rows if most_rows < len(train.y) else None,
    }


def _candidates(settings: DDESettings, x: np.ndarray) -> list[list[tuple[float, int]]]:
    """For each margin, its penalties in rising order."""
    widest = max(_margin_for(x, settings), 4)
    margins = [0, widest // 4, widest] if settings.margin == "auto" else [int(settings.margin)]
    if settings.penalty != "auto":
        return [[(float(settings.penalty), margin)] for margin in margins]
    return [[(strength / max(margin, 1), margin) for strength in STRENGTHS] for margin in margins]


def _in_miniature(settings: DDESettings, train: Rows, classes: int) -> tuple[DDESettings, Rows, int]:
    """A job like this one that is small enough to run many times."""
    if settings.coding == "pairs" and classes > _FOLD_CLASSES:
        commonest = np.sort(np.argsort(-np.bincount(train.y, minlength=classes), kind="stable")[:_FOLD_CLASSES])
        train, classes = train.take(np.isin(train.y, commonest)), _FOLD_CLASSES
        train = Rows(train.x, np.searchsorted(commonest, train.y), train.groups, train.times)
        settings = replace(settings, order=int(np.median(settings.order)))
    met = _weights_of(settings, train.x.shape[1], classes)[1]
    train = sample(train, int(np.clip(_PRODUCTS_AN_EVALUATION // (4 * met), 200, _FOLD_ROWS)), settings.seed)
    islands, iterations = min(settings.islands, 16), min(settings.iterations // 4 + 1, 600)
    evaluations = _WORK_A_FOLD // (len(train.y) * met * islands)
    population = min(settings.population, max(8, evaluations // iterations))
    iterations = min(iterations, max(300, evaluations // population))
    return replace(settings, islands=islands, population=population, iterations=iterations), train, classes


def _folds(rows: Rows, seed: int) -> Folds:
    """The rows to train on and to validate on, in each fold."""
    count = min(8 if len(rows.y) < 300 else 4, len(rows.y))
    if not rows.are_independent:
        return split.folds(rows, count, seed)
    order = shuffled_by_class(rows.y, seed)
    return [(np.delete(order, np.s_[fold::count]), order[fold::count]) for fold in range(count)]


def _held_out_errors(
    settings: DDESettings, rows: Rows, classes: int, folds: Folds, task: tuple[float, int, int]
) -> int:
    penalty, margin, fold = task
    kept, held = folds[fold]
    network = network_for(settings, rows.x.shape[1], classes)
    goals = output_objectives(network, rows.x[kept], rows.y[kept], -settings.weight_range[0])
    (weights,) = best_weights(settings, [goal.costing(penalty, margin) for goal in goals], np.array([fold]))
    return int((network.predict(weights, rows.x[held]) != rows.y[held]).sum())


def steadiest(errors: np.ndarray) -> tuple[int, int]:
    """The row and column of the fewest errors, or the middle one of a tie.

    Counts of a few rows are noisy, so each is first averaged 1:2:1 with its neighbours in the row.
    """
    edged = np.pad(errors, ((0, 0), (1, 1)), mode="edge")
    smooth = edged[:, :-2] + 2 * errors + edged[:, 2:]
    tied = np.argwhere(smooth == smooth.min())
    row, column = tied[(len(tied) - 1) // 2]
    return int(row), int(column)


def cross_validate(settings: DDESettings, train: Rows, classes: int, spread: Spread) -> dict[str, Any]:
    """The penalty and the margin to train with. If the folds held every class, also their accuracy with these."""
    candidates = _candidates(settings, train.x)
    small, rows, fold_classes = _in_miniature(settings, train, classes)
    folds = _folds(rows, settings.seed)
    tasks = [(*candidate, fold) for line in candidates for candidate in line for fold in range(len(folds))]
    wrong = spread(partial(_held_out_errors, small, rows, fold_classes, folds), tasks)
    errors = np.reshape(wrong, (len(candidates), -1, len(folds))).sum(axis=2)
    row, column = steadiest(errors)
    penalty, margin = candidates[row][column]
    scored = sum(len(held) for _, held in folds)
    figures = {"fold_accuracy": 1 - int(errors[row, column]) / scored, "fold_rows": scored}
    return {"penalty": penalty, "margin": margin} | (figures if fold_classes == classes else {})
