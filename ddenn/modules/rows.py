"""The user's rows, as arrays that the ranks of a node can share."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, TensorDataset

from ddenn.errors import InputError


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def tensors(self, rows: np.ndarray, like: Tensor) -> tuple[Tensor, Tensor]:
        """Gives some rows on the device of `like`, with real numbers in its precision."""
        return _tensor(self.x[rows], like), _tensor(self.y[rows], like)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self:
            digest.update(repr((array.dtype.str, array.shape)).encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


def _tensor(array: np.ndarray, like: Tensor) -> Tensor:
    # The copy is aligned as PyTorch aligns all its memory, on which the rounding of a product can depend.
    return torch.tensor(array, dtype=like.dtype if array.dtype.kind == "f" else None, device=like.device)


def rows_of(data: Any, name: str) -> Rows:
    """Reads a pair of tensors or arrays, or a `Dataset` of pairs. `name` is what messages call them."""
    if isinstance(data, TensorDataset):
        data = data.tensors
    elif isinstance(data, Dataset):
        data = _columns_of(data, name)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"{name} must be a pair (inputs, targets) of tensors or arrays, or a torch Dataset of pairs")

    x, y = _array(data[0], f"the inputs of {name}"), _array(data[1], f"the targets of {name}")
    if len(x) != len(y):
        raise InputError(f"{name} has {len(x):,} rows of inputs and {len(y):,} of targets")
    if not len(x):
        raise InputError(f"{name} has no rows")

    if x.dtype.kind == "f" and not np.isfinite([x.min(initial=0), x.max(initial=0)]).all():
        row = np.argmin(np.isfinite(x).reshape(len(x), -1).all(axis=1))
        raise InputError(f"row {row} of {name} has an input that is not finite")
    return Rows(x, y.astype(np.int64) if y.dtype.kind in "iu" else y)  # PyTorch's losses take classes in 64 bits


def _columns_of(dataset: Any, name: str) -> list[list[Any]]:
    """Reads each item once. A random transform gets a fixed seed, so that a continued run has the same rows."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        items = list(dataset) if isinstance(dataset, IterableDataset) else [dataset[at] for at in range(len(dataset))]

    if not all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
        raise InputError(f"each item of {name} must be a pair (input, target)")
    return [[_plain(item[side]) for item in items] for side in (0, 1)]


def _plain(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _array(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(_plain(values), order="C")
    except (ValueError, TypeError):
        raise InputError(f"{name} must be dense, and have the same shape in every row") from None

    if array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(f"{name} must be numbers, with a row for each example")
    return array
