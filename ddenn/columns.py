"""A table as named arrays of one length: the form in which results and checkpoints travel and are stored."""

from collections.abc import Sequence

import numpy as np

Columns = dict[str, np.ndarray]


def take(table: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def stack(tables: Sequence[Columns]) -> Columns:
    """The rows of all `tables`, one after another. A table with no columns adds nothing."""
    filled = [table for table in tables if table]
    if len(filled) <= 1:
        return filled[0] if filled else {}
    return {name: np.concatenate([table[name] for table in filled]) for name in filled[0]}


def run_numbers(table: Columns) -> np.ndarray:
    return table.get("run", np.empty(0, np.int64))
