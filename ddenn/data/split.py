"""Seeded splits of rows: by class, by whole groups, or by time."""

import numpy as np

from ddenn.data.options import DataOptions
from ddenn.data.rows import Rows
from ddenn.errors import InputError

_STREAMS = ("holdout", "train_rows", "validation")
_REGRESSION_STRATA = 10


def hold_out(rows: Rows, share: float, seed: int, purpose: str) -> np.ndarray:
    """Marks about `share` of the rows, to be kept from training. `purpose` names the stream of random draws.

    These are the latest rows if the rows have times, and whole groups if they have groups. Without times, every class
    keeps a row to train on. With very few rows, none may be marked.
    """
    count = max(1, round(share * len(rows.y)))
    if rows.are_independent:
        held = choose(rows.y, count, seed, purpose)
        for label in np.setdiff1d(rows.y[held], rows.y[~held]):
            held[np.argmax(rows.y == label)] = False
        return held

    place = _places_in_line(rows, seed, purpose)
    sizes = np.bincount(place)
    free = np.arange(len(sizes) - 1) if rows.times is not None else _groups_to_spare(rows.y, place, count)
    taken = free[: 1 + np.abs(np.cumsum(sizes[free]) - count).argmin()]
    return np.isin(place, taken)


def folds(rows: Rows, most: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Gives the rows to train on and to validate on in each fold, for rows with groups or times.

    With times, the folds share out the later half of the rows, and each trains on all that came before it.
    """
    place = _places_in_line(rows, seed, "validation")
    validating = np.arange((place.max() + 1) // (1 if rows.times is None else 2))
    parts = np.array_split(validating, min(most, len(validating)))
    held = [np.isin(place, part) for part in parts]
    kept = [~own if rows.times is None else place > part[-1] for part, own in zip(parts, held, strict=True)]
    return [(np.flatnonzero(train), np.flatnonzero(validation)) for train, validation in zip(kept, held, strict=True)]


def choose(strata: np.ndarray, count: int, seed: int, purpose: str) -> np.ndarray:
    """Marks `count` rows, with each stratum's share right to within one row."""
    keys = _random_keys(len(strata) + 1, seed, purpose)
    order = np.lexsort((keys[1:], strata))
    chosen = np.zeros(len(strata), bool)
    chosen[order[(np.arange(count) * len(strata) + int(keys[0]) % len(strata)) // count]] = True
    return chosen


def numbered(labels: np.ndarray) -> np.ndarray:
    """Numbers the labels in the order of first appearance, so that the labels' spelling plays no part."""
    _, first, label = np.unique(labels, return_index=True, return_inverse=True)
    return _ranks(first)[label]


def bands(y: np.ndarray) -> np.ndarray:
    """Stands in for the classes in regression: equal bands of the target's ranks, as floats, since none is a class."""
    return (_ranks(y) * min(_REGRESSION_STRATA, max(1, len(y) // 5)) // len(y)).astype(np.float64)


def _random_keys(count: int, seed: int, purpose: str) -> np.ndarray:
    # Raw bits, since numpy keeps these the same from version to version, and its shuffles may change.
    return np.random.PCG64([seed, _STREAMS.index(purpose)]).random_raw(count)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(values, kind="stable"))


def _places_in_line(rows: Rows, seed: int, purpose: str) -> np.ndarray:
    """Lines the groups up to be held out, and gives each row its group's place. A row with no group is its own.

    With times, the group that begins last comes first. Otherwise the order is random, except that the groups of each
    class are spread evenly along the line, so that any stretch of it has its share of each class.
    """
    group = np.arange(len(rows.y)) if rows.groups is None else numbered(rows.groups)
    count = group.max() + 1
    if count < 2:
        raise InputError(
            "--groups needs more groups: the test rows, --validation and a choice made in training (of a penalty or "
            "a circuit) each set some aside, and only one is left to split"
            if rows.groups is not None
            else "a split by --time-order needs two rows or more"
        )

    if rows.times is not None:
        begins = np.full(count, rows.times.max())
        np.minimum.at(begins, group, rows.times)
        return _ranks(-begins)[group]

    stratum = _commonest(rows.y.astype(np.int64), group)
    members = np.bincount(stratum)
    keys = _random_keys(count + len(members), seed, purpose) / 2.0**64
    rank_in_stratum = _ranks(stratum + keys[:count] / 2) - (np.cumsum(members) - members)[stratum]
    return _ranks((rank_in_stratum + keys[count:][stratum]) / members[stratum])[group]


def _commonest(strata: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Finds the commonest stratum of each group."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(group * width + strata, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // width, return_index=True)[1]] % width


def _groups_to_spare(y: np.ndarray, place: np.ndarray, count: int) -> np.ndarray:
    """Finds the places of the groups that may be held out, when `count` rows are wanted."""
    sizes = np.bincount(place)
    # Training keeps any group that is far too large, and the last in line of each class.
    order = np.argsort(sizes > max(2 * count, 2 * sizes.min()), kind="stable")
    classes = np.zeros(len(y), np.int64) if y.dtype.kind == "f" else y
    last = np.zeros(classes.max() + 1, np.int64)
    np.maximum.at(last, classes, np.argsort(order)[place])

    free = np.delete(order, last[np.unique(classes)])
    if not len(free):
        raise InputError("--groups leaves no group to hold out, since each is the only one left with some class")
    return free


def set_aside(rows: Rows, share: float, seed: int, purpose: str) -> tuple[Rows, Rows]:
    """Gives the rows to train on, and those that the flag named `purpose` keeps from them."""
    held = hold_out(rows, share, seed, purpose)
    if not held.any():
        raise InputError(f"{len(held)} rows are too few to set any aside with --{purpose} {share:g}")
    return rows.take(~held), rows.take(held)


def training_rows(rows: Rows, options: DataOptions, seed: int, *, first: bool = False) -> tuple[Rows, Rows | None]:
    """Gives the rows to train on after --train-rows, and those that --validation takes from them, if it is given."""
    if (count := options.train_rows) is not None:
        if count > len(rows.y):
            raise InputError(f"--train-rows {count} is more than the {len(rows.y)} training rows there are")
        rows = rows.take(slice(count) if first else choose(rows.y, count, seed, "train_rows"))
    return (rows, None) if options.validation is None else set_aside(rows, options.validation, seed, "validation")


def validation_origin(options: DataOptions) -> str:
    return f"validation: {part_in_words(options, options.validation or 0)} of the training rows"


def part_in_words(options: DataOptions, share: float) -> str:
    """Says which rows `hold_out` takes, as in "the last 20%". Groups may be far from `share`, so it is left out."""
    if options.groups is None:
        return f"{'the last' if options.time_order else 'a stratified'} {100 * share:g}%"
    return f"{'the last' if options.time_order else 'some'} whole {options.groups!r} groups"
