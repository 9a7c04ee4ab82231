"""Seeded, stratified choices of rows."""

import numpy as np

from ddenn.data.options import DataOptions
from ddenn.errors import InputError

_STREAMS = ("holdout", "train_rows", "validation")


def choose(strata: np.ndarray, count: int, seed: int, purpose: str) -> np.ndarray:
    """Marks `count` rows, with each stratum's share right to within one row."""
    # Raw bits, since numpy keeps these the same from version to version, and its shuffles may change.
    keys = np.random.PCG64([seed, _STREAMS.index(purpose)]).random_raw(len(strata) + 1)
    order = np.lexsort((keys[1:], strata))
    chosen = np.zeros(len(strata), bool)
    chosen[order[(np.arange(count) * len(strata) + int(keys[0]) % len(strata)) // count]] = True
    return chosen


def hold_out(strata: np.ndarray, share: float, seed: int, purpose: str) -> np.ndarray:
    """Marks `share` of the rows, but never the last row of a stratum, which training needs."""
    held = choose(strata, max(1, round(share * len(strata))), seed, purpose)
    for stratum in np.setdiff1d(strata[held], strata[~held]):
        held[np.argmax(strata == stratum)] = False
    if not held.any():
        raise InputError(f"{len(strata)} rows are too few to set any aside with --{purpose} {share:g}")
    return held


def training_rows(
    strata: np.ndarray, options: DataOptions, seed: int, *, first: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows to train on after --train-rows, and those that --validation takes from them, if it is given."""
    rows = np.arange(len(strata))
    if options.train_rows is not None:
        if options.train_rows > len(rows):
            raise InputError(f"--train-rows {options.train_rows} is more than the {len(rows)} training rows there are")
        rows = rows[: options.train_rows] if first else rows[choose(strata, options.train_rows, seed, "train_rows")]
    if options.validation is None:
        return rows, None
    held = hold_out(strata[rows], options.validation, seed, "validation")
    return rows[~held], rows[held]


def validation_origin(options: DataOptions) -> str:
    return f"validation: a stratified {100 * (options.validation or 0):g}% of the training rows"
