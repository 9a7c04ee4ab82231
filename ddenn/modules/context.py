"""The context of the search: a copy of the user's module, which scores rows with and without noise.

A clean pass records what each dense or convolutional layer was given and what it gave. A probe then replays some of
those rows with noise on one layer. It begins at that layer's stage, and looks up the sums of all earlier calls.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ddenn.errors import InputError
from ddenn.module_copy import copy_of
from ddenn.module_state import assign, flatten, on_one_thread, trained_tensors

Loss = Callable[[Any, Tensor], Any]

_RIPPLE = 0.01  # is added to the other weights, so that none of them is zero


class LayerCall(NamedTuple):
    layer: nn.Module
    inputs: Tensor
    sums: Tensor


class Recording(NamedTuple):
    """A clean pass over some rows."""

    seed: int  # of the module's own random numbers
    targets: Tensor
    losses: Tensor
    calls: list[LayerCall]
    stage_inputs: dict[int, Tensor]
    first_calls: list[int]  # for each stage, its place in `calls`


class _LastCall(NamedTuple):
    inputs: Tensor
    sums: Tensor
    versions: tuple[int, int]  # PyTorch counts the changes that are made to a tensor in place


@contextmanager
def repeatable() -> Iterator[None]:
    """Makes PyTorch's results independent of the cores and of the user's random state, and then restores both."""
    with on_one_thread(), torch.random.fork_rng(range(torch.accelerator.device_count())):
        yield


def has_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _stages_of(module: nn.Module) -> list[nn.Module]:
    """Unrolls nested `Sequential` modules. Any other module is one stage."""
    is_chain = type(module).forward is nn.Sequential.forward and not has_hooks(module)
    return [stage for child in module for stage in _stages_of(child)] if is_chain else [module]  # type: ignore[attr-defined]


class Context:
    def __init__(self, module: nn.Module, loss: Loss) -> None:
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise InputError("the layers of a TorchScript module cannot be probed; train it before you script it")

        self.module = copy_of(module)
        self.module.eval()
        self.loss = copy_of(loss) if isinstance(loss, nn.Module) else loss
        self.trained = trained_tensors(self.module)
        self.like = next(iter(self.trained.values()))  # rows get its device and precision
        self.stages = _stages_of(self.module)
        self.entries = {0}  # the stages at which a probe may begin
        self.row_axes: dict[nn.Module, int] = {}  # for each layer that is watched
        self.passes = 0  # rows scored so far

        self._sums_of: Callable[[Any, Tensor], Tensor] = _plain_sums
        self._last_calls: dict[nn.Module, _LastCall] = {}

    def watch(self, row_axes: Mapping[nn.Module, int]) -> None:
        """Has the calls of these layers, and of no others, recorded and replayed."""
        for layer in self.row_axes:
            del layer.forward
        self.row_axes = dict(row_axes)
        for layer in self.row_axes:
            layer.forward = partial(self._call, layer)

    @contextmanager
    def other_weights(self) -> Iterator[None]:
        """Inside the block each trained parameter has other values, of much the same sizes and signs as a whole.

        They show what the first weights can hide, such as all that comes before a layer of zeros.
        """
        first = flatten(self.trained.values())
        for tensor in self.trained.values():
            values = flatten([tensor])
            assign([tensor], values[::-1] + _RIPPLE * (np.abs(values).mean() or 1) * np.cos(np.arange(len(values))))
        try:
            yield
        finally:
            assign(self.trained.values(), first)

    def entry_for(self, parameter: Tensor) -> int:
        """Finds the last stage at which a pass can begin and still meet every use of `parameter`."""
        owners = (at for at, stage in enumerate(self.stages) if any(own is parameter for own in stage.parameters()))
        first = next(owners, 0)
        return max(entry for entry in self.entries if entry <= first)

    def outputs(self, inputs: Tensor, seed: int = 0) -> Any:
        self._begin(seed, _plain_sums)
        return self._from_stage(0, inputs.clone())

    def losses(self, outputs: Any, targets: Tensor) -> Tensor:
        rows = len(targets)
        losses = self.loss(outputs, targets.clone())
        try:
            losses = torch.as_tensor(losses, device=targets.device)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"the loss must give a tensor of numbers, not {type(losses).__name__}") from None

        if losses.shape not in ((rows,), (rows, 1)):
            advice = "sum it over all axes but the first" if losses.ndim else 'PyTorch\'s losses take reduction="none"'
            raise InputError(
                f"the loss must give one value for each row, but for {rows} rows its shape is {tuple(losses.shape)}; "
                f"{advice}"
            )
        self.passes += rows
        return losses.reshape(rows).to(torch.promote_types(losses.dtype, torch.float32))

    def record(self, inputs: Tensor, targets: Tensor, seed: int) -> Recording:
        calls: list[LayerCall] = []

        def note(layer: nn.Module, inputs: Tensor) -> Tensor:
            sums = _plain_sums(layer, inputs)
            calls.append(LayerCall(layer, inputs.clone(), sums.clone()))  # the module may change either in place
            return sums

        self._begin(seed, note)
        values, stage_inputs, first_calls = inputs.clone(), {}, []
        for at, stage in enumerate(self.stages):
            if at in self.entries and isinstance(values, Tensor):
                stage_inputs[at] = values.clone()
            first_calls.append(len(calls))
            self._last_calls.clear()
            values = stage(values)
        return Recording(seed, targets, self.losses(values, targets), calls, stage_inputs, first_calls)

    def record_finite(self, inputs: Tensor, targets: Tensor, seed: int) -> Recording:
        """Records those rows that have a finite loss, if any. The sums of another could spoil the pull of all."""
        clean = self.record(inputs, targets, seed)
        finite = clean.losses.isfinite()
        return clean if finite.all() or not finite.any() else self.record(inputs[finite], targets[finite], seed)

    def replay(self, clean: Recording, rows: Tensor, entry: int, noise: Mapping[int, Tensor], scale: float) -> Tensor:
        """Gives the losses of the recorded `rows`, with `scale * noise[n]` added to the sums of call `n`.

        With no noise, nothing after the entry is looked up, since the caller has changed a parameter.
        """
        place = clean.first_calls[entry] - 1
        last_known = min(noise, default=-1)

        def sums_of(layer: nn.Module, inputs: Tensor) -> Tensor:
            nonlocal place
            place += 1
            if place >= len(clean.calls) or not self._is_call(clean.calls[place], layer, inputs, len(rows)):
                return _plain_sums(layer, inputs)  # the module's course depends on the rows or on the noise

            if place <= last_known:
                sums = _select(clean.calls[place].sums, self.row_axes[layer], rows)
            else:
                sums = _plain_sums(layer, inputs)
            return sums.add_(noise[place], alpha=scale) if place in noise else sums

        inputs = clean.stage_inputs[entry]
        if noise and self.row_axes.get(self.stages[entry]) == 0:  # its sums are looked up, so only a shape is needed
            inputs = inputs[:1].expand(len(rows), *inputs.shape[1:])
        else:
            inputs = _select(inputs, 0, rows)

        self._begin(clean.seed, sums_of)
        return self.losses(self._from_stage(entry, inputs), clean.targets.index_select(0, rows))

    def _is_call(self, call: LayerCall, layer: nn.Module, inputs: Tensor, rows: int) -> bool:
        shape = list(call.inputs.shape)
        shape[self.row_axes[call.layer]] = rows
        return call.layer is layer and list(inputs.shape) == shape

    def _begin(self, seed: int, sums_of: Callable[[Any, Tensor], Tensor]) -> None:
        """Both passes of a mirrored pair get one seed, so a module that draws random numbers draws the same."""
        self._sums_of = sums_of
        if self.like.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # far quicker than seeding every kind of device
        else:
            torch.manual_seed(seed)

    def _from_stage(self, entry: int, values: Any) -> Any:
        for stage in self.stages[entry:]:
            self._last_calls.clear()
            values = stage(values)
        return values

    def _call(self, layer: nn.Module, input: Tensor) -> Tensor:
        """Stands in for a layer's `forward`. A call that repeats the last one, as at each time step, counts as that."""
        last = self._last_calls.get(layer)
        if last and input.is_set_to(last.inputs) and last.versions == (input._version, last.sums._version):
            return last.sums.clone()

        sums = self._sums_of(layer, input)
        self._last_calls[layer] = _LastCall(input, sums, (input._version, sums._version))
        return sums


def _plain_sums(layer: nn.Module, inputs: Tensor) -> Tensor:
    return type(layer).forward(layer, inputs)


def is_channels_last(values: Tensor) -> bool:
    return values.is_contiguous(memory_format=torch.channels_last) and not values.is_contiguous()


def _select(values: Tensor, axis: int, rows: Tensor) -> Tensor:
    """Copies some rows, and keeps the layout of images."""
    if axis == 0 and is_channels_last(values):
        return values.movedim(1, -1).index_select(0, rows).movedim(-1, 1)
    return values.index_select(axis, rows)
