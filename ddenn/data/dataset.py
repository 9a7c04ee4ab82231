"""A problem, encoded and ready for training."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ddenn.data.encoder import Encoder, NumberColumn
from ddenn.data.rows import Rows

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Dataset:
    """`x` is C-contiguous, a row an example: int8 for an integer network, float64 if raw, else float32.

    `y` holds int64 class numbers, or for regression float64 targets scaled to -1..1 by the training rows.
    """

    name: str
    train_x: np.ndarray
    train_y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    encoder: Encoder
    notices: tuple[str, ...]
    test_origin: str
    test_seen: np.ndarray | None = None  # whether a training row has the same values, before any rounding
    train_groups: np.ndarray | None = None
    time_order: bool = False

    @property
    def train(self) -> Rows:
        times = np.arange(len(self.train_y)) if self.time_order else None
        return Rows(self.train_x, self.train_y, self.train_groups, times)

    @property
    def test(self) -> Rows:
        return Rows(self.test_x, self.test_y, seen=self.test_seen)

    def digest(self) -> str:
        """Identifies what training sees, however the file was saved or named."""
        arrays = [self.train_x, self.train_y, self.test_x, self.test_y]
        arrays += [] if self.train_groups is None else [self.train_groups]
        columns = [replace(c, decimals=None) if isinstance(c, NumberColumn) else c for c in self.encoder.columns]
        encoder = replace(self.encoder, columns=tuple(columns), missing=(), dialect=None)
        layout = [encoder.describe(), [(array.dtype.str, array.shape) for array in arrays]]
        digest = hashlib.sha256(json.dumps(layout, sort_keys=True).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def seen_in_training(train: Sequence[np.ndarray], test: Sequence[np.ndarray]) -> np.ndarray:
    """Marks the test rows that equal a training row. Each array is a column of the rows, or several."""
    known = set(_row_digests(train))
    return np.array([digest in known for digest in _row_digests(test)], bool)


def _row_digests(columns: Sequence[np.ndarray]) -> Iterator[int]:
    """Python's 64-bit hashes, so that no second copy of all the rows is kept."""
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        block = np.column_stack([column[start : start + _ROWS_AT_ONCE] for column in columns]) + 0  # -0.0 is 0.0
        yield from (hash(row.tobytes()) for row in block)
