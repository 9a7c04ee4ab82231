"""Copies a user's PyTorch module, so that a search can change the copy and leave the original as it is."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from ddenn.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def copy_of(module: "Module", shared: Iterable["Tensor"] = ()) -> "Module":
    """Copies a module, but for the `shared` tensors.

    `deepcopy` alone refuses a tensor that the module keeps from its last call. It also leaves a function such as
    `lambda x: self.layer(x)` pointing at the original.
    """
    import torch

    kept = [value for part in module.modules() for value in _values_in(vars(part))]
    copies: dict[int, Any] = {id(tensor): tensor for tensor in shared}
    for value in kept:
        if isinstance(value, torch.Tensor) and not value.is_leaf:
            copies[id(value)] = value.detach().clone()

    own = {id(thing) for thing in (*module.modules(), *module.parameters(), *module.buffers())}
    twins = {id(value): _twin_of(value, own) for value in kept if isinstance(value, FunctionType)}
    copies |= twins
    try:
        copied = copy.deepcopy(module, copies)
    except TypeError as error:
        raise InputError(f"a copy of the module is trained, but it cannot be copied: {error}") from None

    def counterpart(value: Any) -> Any:
        return copies.get(id(value), value) if id(value) in own else value

    for twin in twins.values():
        twin.__defaults__ = tuple(map(counterpart, twin.__defaults__ or ()))
        for cell in twin.__closure__ or ():
            with suppress(ValueError):  # a cell that is not yet filled
                cell.cell_contents = counterpart(cell.cell_contents)
    return copied


def _values_in(value: Any, depth: int = 2) -> Iterator[Any]:
    """Yields a module's attributes, and the items of those that are lists or dicts, such as its hooks."""
    if depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_in(item, depth - 1)
    else:
        yield value


def _twin_of(function: FunctionType, own: set[int]) -> FunctionType:
    """Copies a function. It gets new cells for those variables of its closure whose identities are in `own`."""

    def separate(cell: CellType) -> CellType:
        with suppress(ValueError):  # a cell that is not yet filled
            if id(cell.cell_contents) in own:
                return CellType(cell.cell_contents)
        return cell

    closure = tuple(map(separate, function.__closure__ or ()))
    twin = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__qualname__ = function.__qualname__
    vars(twin).update(vars(function))
    return twin
