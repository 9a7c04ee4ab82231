"""A table as named arrays of one length: the form in which results and checkpoints travel and are stored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]


def take(table: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def select(table: Columns, mask: np.ndarray) -> Columns:
    """Does what `take` does, but makes no copy if the mask keeps every row."""
    return table if mask.all() else take(table, mask)


def stack(tables: Sequence[Columns]) -> Columns:
    """Gives the rows of all `tables`, one after another. A table with no columns adds nothing."""
    filled = [table for table in tables if table]
    if len(filled) <= 1:
        return filled[0] if filled else {}
    return {name: np.concatenate([table[name] for table in filled]) for name in filled[0]}


def one_row(values: Mapping[str, Any]) -> Columns:
    return {name: np.array([value]) for name, value in values.items()}


def run_numbers(table: Columns) -> np.ndarray:
    return table.get("run", np.empty(0, np.int64))


def by_run(tables: list[Columns]) -> Columns:
    """Joins tables in order of run, keeping each run's rows in their order. The first table decides the columns."""
    tables = [table for table in tables if table]
    order = np.argsort(np.concatenate([table["run"] for table in tables]), kind="stable")
    return {name: np.concatenate([table[name] for table in tables]).take(order, axis=0) for name in tables[0]}


def merge(tables: Sequence[Columns]) -> Columns:
    """Joins rows of evaluations in order of run and number. A later row replaces an earlier one of its number.

    A column that only some tables have is NaN in the others, or -1 if it holds whole numbers. Vectors of different
    lengths are padded with NaN.
    """
    filled = [table for table in tables if table]
    if not filled:
        return {}
    samples: Columns = {}
    for table in filled:
        samples |= {name: own for name, own in table.items() if own.shape[1:] >= samples.get(name, own).shape[1:]}

    def column_of(table: Columns, name: str) -> np.ndarray:
        sample, own = samples[name], table.get(name)
        if own is not None and own.shape[1:] == sample.shape[1:]:
            return own

        blank = np.nan if sample.dtype.kind == "f" else -1
        column = np.full((len(table["run"]), *sample.shape[1:]), blank, sample.dtype)
        if own is not None:
            vectors = own if own.ndim > 1 else own[:, None]
            column[:, : vectors.shape[1]] = vectors
        return column

    joined = dict(stack([{name: column_of(table, name) for name in samples} for table in filled]))
    runs, numbers = np.diff(joined["run"]), np.diff(joined["evaluation"])
    if ((runs > 0) | ((runs == 0) & (numbers > 0))).all():
        return joined
    order = np.lexsort([joined["evaluation"], joined["run"]])
    last = np.append((np.diff(joined["run"][order]) != 0) | (np.diff(joined["evaluation"][order]) != 0), True)
    return take(joined, order[last])
