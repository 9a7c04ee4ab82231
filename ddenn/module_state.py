"""A PyTorch module's parameters and buffers as plain arrays, which is how a result file stores them.

PyTorch is optional, so it is imported only once a user has handed over a module.
"""

import hashlib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_LARGEST_WHOLE = 2**53  # that double precision holds exactly


def is_module(thing: Any) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def require_trainable(module: Any) -> None:
    """Refuses what is no module, or has nothing that a search could move."""
    if not is_module(module):
        raise InputError(f"the module must be a torch.nn.Module, not {type(module).__name__}")

    from torch.nn.parameter import is_lazy

    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if is_lazy(tensor):
            raise InputError(f"the module's {name} has no shape yet; call the module once before you train it")
        if tensor.is_complex():
            raise InputError(f"the module's {name} is complex; store its real and imaginary parts as real numbers")

    trained = trained_tensors(module)
    if not trained:
        raise InputError("the module has nothing to train: no parameter of it has requires_grad=True")
    for name, tensor in trained.items():
        if not tensor.isfinite().all():
            raise InputError(f"the module's {name} holds a value that is not finite")

    fixed = fixed_tensors(module)
    for name, tensor in fixed.items():
        if not tensor.is_floating_point() and (tensor.double().abs() >= _LARGEST_WHOLE).any():
            raise InputError(f"the module's {name} holds an integer too large to store; give it persistent=False")
    _require_own_memory(trained, fixed)


def _require_own_memory(trained: Mapping[str, "Tensor"], fixed: Mapping[str, "Tensor"]) -> None:
    """Refuses a trained tensor that is a view of another, since a copy of the module would untie the two."""
    extents = []
    for name, tensor in {**trained, **fixed}.items():
        if tensor.numel() and not tensor.is_sparse:
            span = 1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
            extents.append((tensor.data_ptr(), tensor.data_ptr() + span * tensor.element_size(), name))

    for (_, end, first), (start, _, second) in pairwise(sorted(extents)):
        if start < end and (first in trained or second in trained):
            raise InputError(
                f"the module's {first} and {second} share their memory; to tie them, use one parameter in both places, "
                "and transpose or slice it in forward"
            )


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Keeps PyTorch to one thread, since the rounding of its sums depends on their number, and spares its gradients."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def trained_tensors(module: "Module") -> dict[str, "Tensor"]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad and tensor.numel()}


def fixed_tensors(module: "Module") -> dict[str, "Tensor"]:
    """Gives the rest of the module's state: its frozen parameters, and the buffers that `state_dict` holds."""
    trained, saved = trained_tensors(module), module.state_dict()
    tensors = (*module.named_parameters(), *module.named_buffers())
    return {name: tensor for name, tensor in tensors if name in saved and name not in trained}


def digest_of(tensors: Mapping[str, "Tensor"]) -> str:
    return hashlib.sha256(flatten(tensors[name] for name in sorted(tensors)).tobytes()).hexdigest()


def shapes_of(tensors: Mapping[str, "Tensor"]) -> list[list[Any]]:
    return [[name, list(tensor.shape)] for name, tensor in tensors.items()]


def flatten(tensors: Iterable["Tensor"]) -> np.ndarray:
    """Joins the tensors' values in one array, which has single precision unless one of them needs more."""
    arrays = [np.empty(0, np.float32)]
    for tensor in tensors:
        values = tensor.detach().cpu().reshape(-1)
        is_short = values.is_floating_point() and values.element_size() < 4  # numpy has no bfloat16
        arrays.append((values.float() if is_short else values).numpy())
    return np.concatenate(arrays)


def assign(tensors: Iterable["Tensor"], values: np.ndarray) -> None:
    """Undoes `flatten`, in place."""
    import torch

    source = torch.from_numpy(np.require(values, requirements=["W", "C"]))
    start = 0
    for tensor in tensors:
        tensor.detach().copy_(source[start : start + tensor.numel()].view(tensor.shape))
        start += tensor.numel()


@dataclass(frozen=True, eq=False)
class StoredWeights:
    """The state of a module without its code. `shapes` has the name and the shape of each tensor in `values`."""

    shapes: Sequence[Sequence[Any]]
    values: np.ndarray
    fixed_digest: str | None = None  # if `values` has only the trained parameters, the digest of the rest

    def __post_init__(self) -> None:
        if self.values.shape != (sum(math.prod(shape) for _, shape in self.shapes),):
            raise ValueError("its weights and their shapes do not fit together")

    def fill(self, module: "Module") -> "Module":
        """Puts the values in `module`, and leaves it in evaluation mode, in which they were trained."""
        if not is_module(module):
            raise InputError(f"the module must be a torch.nn.Module, not {type(module).__name__}")

        tensors = trained_tensors(module) | fixed_tensors(module)
        stored = {name: tuple(shape) for name, shape in self.shapes}
        for name in stored if self.fixed_digest else (*stored, *tensors):
            there = stored.get(name, "absent")
            here = tuple(tensors[name].shape) if name in tensors else "absent"
            if there != here:
                raise InputError(f"the stored weights do not fit this module: {name} is {there} there and {here} here")

        rest = {name: tensor for name, tensor in tensors.items() if name not in stored}
        if self.fixed_digest and self.fixed_digest != digest_of(rest):
            raise InputError(
                "the file holds only the weights that were searched, and this module's other parameters or buffers "
                "differ from those that they were searched with"
            )

        assign([tensors[name] for name in stored], self.values)
        module.eval()
        return module
