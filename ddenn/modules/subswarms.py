"""The subswarms of a module, each of which estimates from scores alone which way its parameters should move.

A probe scores a row twice, with noise of each sign. Its gain is how much lower the loss is ahead than behind, and the
pull is the sum of the noise times its gain. No derivative of the module or of the loss is taken.
"""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import grad

from ddenn.modules.context import Context, Recording, is_channels_last

CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)

_SUMS_A_PASS = 2**17  # so that a pass stays in the processor's cache
_LEAST_ROWS_A_PASS = 128
_FEWEST_PAIRS = 16  # a pass of fewer rows takes about as long
_ROWS_SHARING_NOISE = 32  # the slopes of a few rows are nearly orthogonal, so one noise serves them as well as several
_EVEN_SHARE = 0.1  # of the probes, which go to all rows alike
_WIDENINGS = (1, 4, 16, 64)  # factors on the noise, tried in turn until some loss changes
_SMOOTH_SIGMA, _STEPPED_SIGMA = 0.05, 0.3
_MOST_ROUGHNESS = 0.15  # it is near 0 for a smooth loss, and near 1 for one that changes in steps
_FEW_STEPS, _MOST_FOR_STEPS = 144, 3  # a stepped subswarm of more dimensions gets up to this factor on its probes
_VECTOR_SCALE = 0.05  # gains, thresholds and decays tolerate far smaller changes than weights do
_SMALLEST_TABLE = 2**19


class Pull(NamedTuple):
    tensors: list[Tensor]  # one for each of the subswarm's parameters
    square: float  # the squared length by which it is normalised


class Probing(NamedTuple):
    sigma: float
    probes: float  # a factor on their usual number


class Shard:
    """Some rows after a clean pass, with the random numbers for their probes."""

    def __init__(self, clean: Recording, rng: np.random.Generator) -> None:
        self.clean = clean
        self.rng = rng

        # A row's slope grows about as the root of its loss does, so rows that are already right get few probes.
        losses = clean.losses.cpu().numpy().astype(np.float64)
        finite = np.isfinite(losses)
        hardness = np.zeros(len(losses))
        hardness[finite] = np.sqrt(losses[finite] - losses[finite].min(initial=np.inf))
        hardness += _EVEN_SHARE * hardness.mean() or 1
        self._shares = hardness / hardness.sum()

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Draws rows by systematic sampling. With the weights that it gives, every row counts alike in a sum."""
        marks = (np.arange(count) + self.rng.random()) / count
        rows = np.searchsorted(self._shares.cumsum()[:-1], marks)
        losses = self.clean.losses
        return torch.tensor(rows, device=losses.device), losses.new_tensor(1 / (count * self._shares[rows]))

    def signs(self, shape: Any, like: Tensor) -> Tensor:
        """Gives noise of -1 and 1, which must not be changed. It is a stretch of a table, since drawing is slow."""
        count = math.prod(shape)
        table = _sign_table(max(_SMALLEST_TABLE, 2 << count.bit_length()), like.dtype, like.device)
        start = int(self.rng.integers(len(table) - count))
        return table[start : start + count].view(shape)


@lru_cache(maxsize=8)
def _sign_table(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    bits = np.unpackbits(np.random.PCG64DXSM(size).random_raw(size // 64).view(np.uint8))
    return torch.tensor(bits, device=device).to(dtype) * 2 - 1


def _rms(values: Tensor) -> float:
    return math.sqrt(_square(values) / values.numel())


def _square(values: Tensor) -> float:
    flat = values.reshape(-1).to(torch.promote_types(values.dtype, torch.float32))
    return float(flat @ flat)


def _scale_of(parameter: Tensor) -> float:
    """Gives the size of a parameter, to which its steps are in proportion."""
    if parameter.ndim < 2:
        return _VECTOR_SCALE * (_rms(parameter) or 1)
    return _rms(parameter) or 1 / math.sqrt(3 * parameter[0].numel())  # as PyTorch would have drawn it


def _gains(ahead: Tensor, behind: Tensor, weights: Tensor) -> Tensor:
    return ((behind - ahead) * weights).nan_to_num_(0, 0, 0)


class Subswarm(ABC):
    way: str  # how it is probed, in the words of the result
    _dimensions: int  # of one probe's noise

    def __init__(self, context: Context, name: str, parameters: list[Tensor], scales: list[float]) -> None:
        self.context = context
        self.name = name
        self.parameters = parameters
        self.scales = scales
        self.entry = min(map(context.entry_for, parameters))

    def suitable_probing(self, clean: Recording) -> Probing:
        """Wide noise is needed to feel a step, but it blurs a smooth loss. A step's gains also scatter more."""
        if self._is_smooth(clean):
            return Probing(_SMOOTH_SIGMA, 1)
        return Probing(_STEPPED_SIGMA, min(max(math.sqrt(self._dimensions / _FEW_STEPS), 1), _MOST_FOR_STEPS))

    def _is_smooth(self, clean: Recording) -> bool:
        """A smooth loss gives the same pull for half the noise, whereas half of a stepped one's steps are missed."""
        sigmas = _SMOOTH_SIGMA, _SMOOTH_SIGMA / 2
        pulls = [self._pull(Shard(clean, np.random.default_rng(0)), sigma, probes=1).tensors for sigma in sigmas]
        if not pulls[0]:
            return False

        wide, narrow = (max(tensors, key=Tensor.numel) for tensors in pulls)
        return _square(wide - narrow) < _MOST_ROUGHNESS * _square(wide)

    def pull(self, shard: Shard, sigma: float, probes: float) -> Pull:
        """Probes the shard. Where no loss changes, as when no unit is near its threshold, it tries wider noise."""
        for widening in _WIDENINGS:
            pull = self._pull(shard, sigma * widening, probes)
            if 0 < pull.square < math.inf:
                return pull
        return Pull([torch.zeros_like(parameter) for parameter in self.parameters], 0.0)

    @abstractmethod
    def _pull(self, shard: Shard, sigma: float, probes: float) -> Pull: ...


class NoiseOnParameters(Subswarm):
    """The general way, which asks nothing of a parameter's use. All rows of a pass share one noise."""

    way = "noise on parameters"

    def __init__(self, context: Context, name: str, parameters: list[Tensor], padding: Any = None) -> None:
        """`padding` is the row of an embedding that keeps its values, as it does under PyTorch's own training."""
        super().__init__(context, name, parameters, list(map(_scale_of, parameters)))
        self._padding = padding
        self._dimensions = sum(parameter.numel() for parameter in parameters)

    def _pull(self, shard: Shard, sigma: float, probes: float) -> Pull:
        centres = [parameter.clone() for parameter in self.parameters]
        pulls = [torch.zeros_like(parameter) for parameter in self.parameters]

        for _ in range(math.ceil(probes * self._dimensions**0.25)):
            rows, weights = shard.draw(min(len(shard.clean.losses), _ROWS_SHARING_NOISE))
            noise = [shard.signs(centre.shape, centre) for centre in centres]
            if self._padding is not None:
                noise[0] = noise[0].clone()
                noise[0][self._padding] = 0

            ahead, behind = (self._losses(shard, rows, centres, noise, sign * sigma) for sign in (1, -1))
            gain = float(_gains(ahead, behind, weights).sum()) / sigma
            for pull, signs in zip(pulls, noise, strict=True):
                pull += gain * signs

        for parameter, centre in zip(self.parameters, centres, strict=True):
            parameter.copy_(centre)
        return Pull(pulls, sum(map(_square, pulls)))

    def _losses(self, shard: Shard, rows: Tensor, centres: list[Tensor], noise: list[Tensor], sigma: float) -> Tensor:
        for parameter, centre, signs, scale in zip(self.parameters, centres, noise, self.scales, strict=True):
            parameter.copy_(centre).add_(signs, alpha=sigma * scale)
        return self.context.replay(shard.clean, rows, self.entry, {}, 0)


class _Layer(Subswarm):
    """A dense or convolutional layer. Each row of a pass has noise of its own, and gets the credit for its own loss."""

    def __init__(self, context: Context, name: str, layer: Any, dimensions: int, width: int) -> None:
        """The noise of one row has these `dimensions`, and one call of the layer gives it `width` sums."""
        self.layer = layer
        self.has_bias = layer.bias is not None and layer.bias.requires_grad
        parameters = [layer.weight, layer.bias] if self.has_bias else [layer.weight]
        super().__init__(context, name, parameters, [_scale_of(layer.weight)] * len(parameters))

        self._dimensions = dimensions
        self._rows_a_pass = max(_LEAST_ROWS_A_PASS, _SUMS_A_PASS // width)

    def _places(self, shard: Shard) -> list[int]:
        return [place for place, call in enumerate(shard.clean.calls) if call.layer is self.layer]

    def _draws(self, shard: Shard, pairs_a_row: float) -> list[tuple[Tensor, Tensor]]:
        """Gives the rows and the weights of each pass."""
        count = max(math.ceil(pairs_a_row * len(shard.clean.losses)), _FEWEST_PAIRS)
        passes = math.ceil(count / self._rows_a_pass)
        rows, weights = shard.draw(count)
        return list(zip(rows.tensor_split(passes), weights.tensor_split(passes), strict=True))

    def _probe(self, shard: Shard, rows: Tensor, weights: Tensor, noise: dict[int, Tensor], sigma: float) -> Tensor:
        ahead, behind = (self.context.replay(shard.clean, rows, self.entry, noise, sign * sigma) for sign in (1, -1))
        return (_gains(ahead, behind, weights) / sigma).to(self.layer.weight.dtype)


class NoiseOnSums(_Layer):
    """The noise is on the layer's sums. A row's pull on them, times its inputs, is its pull on the weights."""

    way = "noise on sums"

    def _pull(self, shard: Shard, sigma: float, probes: float) -> Pull:
        calls = {place: shard.clean.calls[place] for place in self._places(shard)}
        if not calls:
            return Pull([], 0.0)

        # Noise and credit have the rows as their first axis, and otherwise the layout of the sums in memory.
        axis = self.context.row_axes[self.layer]
        is_image = axis == 0 and all(is_channels_last(call.sums) for call in calls.values())
        source, destination = (1, -1) if is_image else (axis, 0)
        sums = [call.sums.movedim(source, destination) for call in calls.values()]
        spread = float(np.mean([_rms(own - own.mean(dim=0)) for own in sums])) or _rms(sums[0]) or 1
        credits = [own.new_zeros(own.shape) for own in sums]

        for rows, weights in self._draws(shard, probes * math.sqrt(self._dimensions) / 2):
            noise = [shard.signs((len(rows), *own.shape[1:]), own) for own in sums]
            by_call = {place: signs.movedim(destination, source) for place, signs in zip(calls, noise, strict=True)}
            gains = self._probe(shard, rows, weights, by_call, sigma * spread)

            # Each of the shard's rows has a row of this matrix, with the gains of its own probes.
            by_row = gains.new_zeros(len(sums[0]), len(rows)).scatter_(0, rows[None], gains[None])
            first, last = int(rows[0]), int(rows[-1]) + 1
            for credit, signs in zip(credits, noise, strict=True):
                credit[first:last].view(last - first, -1).addmm_(by_row[first:last], signs.view(len(rows), -1))

        inputs = [call.inputs.movedim(axis, 0) for call in calls.values()]
        credits = [credit.movedim(destination, source).movedim(axis, 0) for credit in credits]
        if isinstance(self.layer, nn.Linear):
            return self._on_dense(inputs, credits)
        return self._on_convolution(inputs, credits)

    def _on_dense(self, inputs: list[Tensor], credits: list[Tensor]) -> Pull:
        units, fan_in = self.layer.weight.shape
        x = torch.cat([own.reshape(-1, fan_in) for own in inputs])
        credit = torch.cat([own.reshape(-1, units) for own in credits])
        if not self.has_bias:
            on_weights = credit.T @ x
            return Pull([on_weights], _square(on_weights))

        means = x.mean(dim=0)
        on_weights = credit.T @ (x - means)
        return self._with_bias(on_weights, credit.sum(dim=0), on_weights @ means, _rms(x))

    def _on_convolution(self, inputs: list[Tensor], credits: list[Tensor]) -> Pull:
        layer = self.layer
        others = [0, *range(2, layer.weight.ndim)]  # all axes but that of the channels
        means = inputs[0].mean(dim=others, keepdim=True) * self.has_bias

        # This correlates the inputs with the credit at each position. It does not pass through the module.
        correlate = getattr(grad, f"conv{layer.weight.ndim - 2}d_weight")
        geometry = layer.stride, layer.padding, layer.dilation, layer.groups
        on_weights = torch.zeros_like(layer.weight)
        for x, credit in zip(inputs, credits, strict=True):
            on_weights += correlate(x - means, layer.weight.shape, credit, *geometry)
        if not self.has_bias:
            return Pull([on_weights], _square(on_weights))

        by_group = on_weights.flatten(2).sum(dim=2).unflatten(0, (layer.groups, -1))
        at_means = (by_group * means.view(layer.groups, 1, -1)).sum(dim=2).flatten()
        totals = torch.stack([credit.sum(dim=others) for credit in credits]).sum(dim=0)
        return self._with_bias(on_weights, totals, at_means, _rms(inputs[0]))

    def _with_bias(self, on_weights: Tensor, totals: Tensor, at_means: Tensor, input_size: float) -> Pull:
        """The weights were credited with centred inputs, so the bias takes back their change of the sums `at_means`.

        Otherwise the inputs' common mean would be the steepest direction by far, and would limit the step.
        """
        bias_input = (input_size or 1) * on_weights[0].numel() ** 0.25
        on_bias = bias_input * totals
        return Pull([on_weights, bias_input * on_bias - at_means], _square(on_weights) + _square(on_bias))


class NoiseOnFilters(_Layer):
    """For a convolution with fewer weights than sums, each row has noise of its own on the weights."""

    way = "noise on filters"

    def _pull(self, shard: Shard, sigma: float, probes: float) -> Pull:
        places = self._places(shard)
        pulls = [torch.zeros_like(parameter) for parameter in self.parameters]
        if not places:
            return Pull(pulls, 0.0)

        for rows, weights in self._draws(shard, probes * math.sqrt(self._dimensions) / 32):
            noise = [shard.signs((len(rows), *parameter.shape), parameter) for parameter in self.parameters]
            by_call = {place: self._change_of_sums(shard.clean.calls[place].inputs[rows], *noise) for place in places}
            gains = self._probe(shard, rows, weights, by_call, sigma * self.scales[0])
            for pull, signs in zip(pulls, noise, strict=True):
                pull += torch.tensordot(gains, signs, dims=1)
        return Pull(pulls, sum(map(_square, pulls)))

    def _change_of_sums(self, inputs: Tensor, filters: Tensor, biases: Tensor | None = None) -> Tensor:
        """Convolves each row with its own filters, by making the rows the groups of one convolution."""
        rows = len(inputs)
        biases = None if biases is None else biases.flatten().clone()
        sums = convolve(self.layer, inputs.flatten(0, 1)[None], filters.flatten(0, 1).clone(), biases, rows)
        return sums[0].unflatten(0, (rows, -1))


def convolve(layer: Any, inputs: Tensor, filters: Tensor, biases: Tensor | None, copies: int = 1) -> Tensor:
    """Applies other filters in the geometry of `layer`, or of several `copies` of it side by side."""
    function = getattr(nn.functional, f"conv{filters.ndim - 2}d")
    return function(inputs, filters, biases, layer.stride, layer.padding, layer.dilation, layer.groups * copies)
