"""Tries a module on a few rows, to find its subswarms and the cheapest way to probe each."""

import inspect
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddenn.errors import InputError
from ddenn.modules.context import Context, LayerCall, Recording, has_hooks
from ddenn.modules.rows import Rows
from ddenn.modules.subswarms import (
    CONVOLUTIONS,
    NoiseOnFilters,
    NoiseOnParameters,
    NoiseOnSums,
    Subswarm,
    convolve,
)

_FEW, _MORE = 11, 13  # rows of two trial passes; the axis whose length differs between them is that of the rows
_MOST_TRIED = 200  # rows, to find that many with a finite loss
_LEAST_LIKENESS = 0.8  # the cosine between a subclass's sums and the plain layer's; ternary weights give about 0.9
_LARGE_WEIGHT = 100.0  # that no rounding takes to zero
_CACHE = (
    "the module keeps something that it has computed from its weights, such as their rounding, from one call to the "
    "next; compute it anew in each forward, and leave the weights as they are"
)


def sample_of(rows: Rows, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    return rows.tensors(np.linspace(0, len(rows.y) - 1, count).astype(np.int64), like)


def subswarms_of(context: Context, rows: Rows) -> list[Subswarm]:
    """Sets the context up for probes, and gives subswarms that hold each trained parameter once."""
    inputs, targets = sample_of(rows, _MORE, context.like)
    unused = Context(context.module, context.loss)
    _require_no_memory(context, inputs, targets)
    inputs, targets = _finite_sample(context, rows)
    _require_no_cache(context, unused, inputs, targets)

    context.entries = set(range(len(context.stages)))
    context.watch(dict.fromkeys(filter(_may_be_watched, context.module.modules()), 0))
    few, more = context.record(inputs[:_FEW], targets[:_FEW], 0), context.record(inputs, targets, 0)
    if any(map(_has_stale_weights, more.calls)):
        raise InputError(_CACHE)

    context.entries = {at for at, own in few.stage_inputs.items() if _row_axis(own, more.stage_inputs[at]) == 0}
    axes = {layer: _row_axis_of_layer(layer, few, more) for layer in context.row_axes}
    context.watch({layer: axis for layer, axis in axes.items() if axis is not None})
    if not _rows_keep_their_order(context, inputs, targets):
        context.entries = {0}
        context.watch({})

    try:
        _lay_out_images(context, torch.channels_last)  # in which they are pooled several times quicker
        clean = context.record(inputs, targets, 0)
    except RuntimeError:  # the module calls `view` on an image, which needs the usual layout
        _lay_out_images(context, torch.contiguous_format)
        clean = context.record(inputs, targets, 0)
    return _divide(context, clean)


def _finite_sample(context: Context, rows: Rows) -> tuple[Tensor, Tensor]:
    """Gives rows for the trial passes. One whose values are not finite would fail every comparison."""
    for count in (_MORE, _MOST_TRIED):
        inputs, targets = sample_of(rows, count, context.like)
        finite = context.losses(context.outputs(inputs), targets).isfinite().nonzero()[:, 0]
        if len(finite) >= _MORE:
            chosen = finite[np.linspace(0, len(finite) - 1, _MORE).astype(np.int64)]
            return inputs[chosen], targets[chosen]
    return sample_of(rows, _MORE, context.like)


def _lay_out_images(context: Context, layout: torch.memory_format) -> None:
    """A convolution's sums take the layout of its weights."""
    for layer in context.row_axes:
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.clone(memory_format=layout)


def _require_no_memory(context: Context, inputs: Tensor, targets: Tensor) -> None:
    first = context.losses(context.outputs(inputs), targets)
    context.outputs(inputs[:1].expand_as(inputs))  # a running statistic shows only after other rows
    second = context.losses(context.outputs(inputs), targets)

    if not first.isfinite().any():
        raise InputError("the loss of the untrained module is not finite in any row that was tried")
    if not _agree(first, second):
        raise InputError(
            "the same rows gave other losses in a second call; reset the module's state, such as a membrane "
            "potential, at the start of its forward, freeze any running statistic, and draw random numbers from "
            "torch alone"
        )


def _require_no_cache(used: Context, unused: Context, inputs: Tensor, targets: Tensor) -> None:
    """A layer that keeps what it made of its first weights would go on being scored with those."""
    with used.other_weights(), unused.other_weights():
        stale, fresh = (context.losses(context.outputs(inputs), targets) for context in (used, unused))

    if not _agree(stale, fresh):
        raise InputError(_CACHE)


def _has_stale_weights(call: LayerCall) -> bool:
    """Finds a cache that the module came with: the sums suit the layer's weights, but ignore a change of them."""
    layer: Any = call.layer
    if _is_plain(layer) or not (layer.weight.requires_grad and layer.weight.any() and _acts_as_its_kind(call)):
        return False

    first = layer.weight.clone()
    layer.weight.copy_(first * (-_LARGE_WEIGHT / first.abs().max()))
    changed_sums = type(layer).forward(layer, call.inputs.clone())
    layer.weight.copy_(first)
    return bool(call.inputs.any()) and torch.equal(changed_sums, call.sums)


def _agree(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-4, atol=1e-6, equal_nan=True)


def _may_be_watched(layer: nn.Module) -> bool:
    is_convolution = isinstance(layer, CONVOLUTIONS) and layer.padding_mode == "zeros"
    if not (is_convolution or isinstance(layer, nn.Linear)) or has_hooks(layer) or any(layer.children()):
        return False
    return len(inspect.signature(layer.forward).parameters) == 1 and isinstance(layer.weight, nn.Parameter)


def _row_axis(few: Any, more: Any) -> int | None:
    if not isinstance(few, Tensor) or few.ndim != more.ndim:
        return None
    differing = [axis for axis in range(few.ndim) if few.shape[axis] != more.shape[axis]]
    if len(differing) == 1 and (few.shape[differing[0]], more.shape[differing[0]]) == (_FEW, _MORE):
        return differing[0]
    return None


def _calls_of(layer: nn.Module, recording: Recording) -> list[LayerCall]:
    return [call for call in recording.calls if call.layer is layer]


def _row_axis_of_layer(layer: Any, few: Recording, more: Recording) -> int | None:
    """Gives the axis that holds the rows in every call of the layer, if there is one and the layer acts as its kind."""
    calls, others = _calls_of(layer, few), _calls_of(layer, more)
    if len(calls) != len(others) or not all(map(_acts_as_its_kind, others)):
        return None

    axes = {_row_axis(call.inputs, other.inputs) for call, other in zip(calls, others, strict=True)}
    axes |= {_row_axis(call.sums, other.sums) for call, other in zip(calls, others, strict=True)}
    if isinstance(layer, CONVOLUTIONS):
        axes |= {0 if call.inputs.ndim == layer.weight.ndim else None for call in calls}
    return axes.pop() if len(axes) == 1 else None


def _is_plain(layer: nn.Module) -> bool:
    return type(layer).forward in [kind.forward for kind in (nn.Linear, *CONVOLUTIONS)]


def _acts_as_its_kind(call: LayerCall) -> bool:
    """A subclass that rounds or masks its weights still has sums that follow them, so it can get the same credit."""
    layer: Any = call.layer
    if _is_plain(layer):
        return True

    try:
        if isinstance(layer, nn.Linear):
            plain = nn.functional.linear(call.inputs, layer.weight, layer.bias)
        else:
            plain = convolve(layer, call.inputs, layer.weight, layer.bias)
    except RuntimeError:  # it takes inputs of another shape
        return False
    if plain.shape != call.sums.shape:
        return False
    return bool((plain * call.sums).sum() >= _LEAST_LIKENESS * plain.norm() * call.sums.norm())


def _rows_keep_their_order(context: Context, inputs: Tensor, targets: Tensor) -> bool:
    """A module that sorts its rows would have each row's loss credited to the noise of another."""
    clean = context.record(inputs, targets, 0)
    if not _agree(clean.losses, context.record(inputs, targets, 1).losses):
        return True  # it draws random numbers, so there is nothing to compare

    rows = torch.arange(_MORE, device=inputs.device).roll(1)
    turned = context.record(inputs[rows], targets[rows], 0)
    pairs = [(own, turned.stage_inputs[at], 0) for at, own in clean.stage_inputs.items()]
    for call, other in zip(clean.calls, turned.calls, strict=False):
        pairs.append((call.inputs, other.inputs, context.row_axes[call.layer]))

    # Rounding may tip a unit over its threshold in a row's new place, so a few values may differ.
    matches = (torch.isclose(own.index_select(axis, rows), other, 1e-2, 1e-4) for own, other, axis in pairs)
    return all(match.float().mean() > 0.99 for match in matches)


def _divide(context: Context, clean: Recording) -> list[Subswarm]:
    parts = list(context.module.named_modules())
    owners = Counter(id(tensor) for _, part in parts for tensor in part.parameters(recurse=False))
    left = {id(tensor) for tensor in context.trained.values()}

    subswarms: list[Subswarm] = []
    for name, part in parts:
        own = [tensor for tensor in part.parameters(recurse=False) if id(tensor) in left]
        left -= set(map(id, own))

        calls = _calls_of(part, clean)
        if calls and part.weight.requires_grad and all(owners[id(tensor)] == 1 for tensor in part.parameters()):
            subswarms.append(_layer_subswarm(context, name, calls))
            own = [tensor for tensor in own if tensor is not part.weight and tensor is not part.bias]
        if own:
            is_embedding = isinstance(part, nn.Embedding | nn.EmbeddingBag) and own[0] is part.weight
            subswarms.append(NoiseOnParameters(context, name, own, part.padding_idx if is_embedding else None))
    return subswarms


def _layer_subswarm(context: Context, name: str, calls: list[LayerCall]) -> Subswarm:
    """Puts the noise where it has fewer dimensions, since the variance of the pull grows with their number."""
    layer: Any = calls[0].layer
    sums = sum(call.sums.numel() for call in calls) // _MORE
    if isinstance(layer, CONVOLUTIONS) and (layer.weight.numel() < sums or isinstance(layer.padding, str)):
        return NoiseOnFilters(context, name, layer, layer.weight.numel(), sums // len(calls))
    return NoiseOnSums(context, name, layer, sums, sums // len(calls))
