"""The sizes of probes, margins and steps for each layer, which follow from the training rows and the bits.

Everything goes by a layer's *typical sum*, which random weights give on a typical row.
"""

import math
from typing import NamedTuple

import numpy as np

from ddenn.networks.mlp.network import deviations
from ddenn.networks.threshold.network import Feedforward
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import Start, range_of_bits

# With these two, a batch's sums of gains times inputs, and of squared gains, fit 32 bits.
LARGEST_GAIN = 511
LARGEST_BATCH = 16384

LARGEST_SUM = 2**26  # leaves room for a bias and a probe in 32 bits, and for the loss in 64

_TYPICAL_GAIN = 128  # of a row that is on the border of its class
_TYPICAL_RELU = 16  # a typical sum after its shift; training makes sums several times larger
_OUTPUT_PROBE = 0.1  # the radius of an output's probes, as a share of the margin
_BIAS_INPUT = 0.5  # as a share of the length of a row of inputs
_LEAST_SPREAD = 0.25  # an input that hardly varies counts as having this share of the usual spread
_LARGEST_PULL = 1.5  # for one weight, in units of the pull that noise alone would give


class LayerScales(NamedTuple):
    means: np.ndarray  # of the layer's inputs, as whole numbers
    steps: np.ndarray  # float32; for each input and the bias, what turns its part of a pull into weights
    largest_pull: float  # for one weight, at a radius of 1
    bias_input: float  # what multiplies the centre of a bias
    shift: int  # of relu units
    radius: int  # a unit's two probes raise and lower its sum by this
    stretch: int  # and then multiply its output by this, so that units of the next hidden layer turn over
    gain_shift: int  # the bits that a gain drops


class Scales(NamedTuple):
    network: Feedforward
    layers: list[LayerScales]  # the hidden layers, and then the output layer
    bounds: tuple[float, float]  # of a weight's centre; each whole number has a stretch of length 1
    margin: int  # a row has no loss if its own output leads all others by this


class _Inputs(NamedTuple):
    """What a layer is fed."""

    means: np.ndarray
    spreads: np.ndarray  # standard deviations

    @property
    def length(self) -> float:
        """The length of a typical row less the means. Rounding drops the last bits, which may depend on the CPU."""
        return max(round(float(np.linalg.norm(self.spreads)), 2), 1.0)

    def steps(self, half_range: float) -> np.ndarray:
        """Gives steps with which every weight moves about as fast, whatever the spread of its input."""
        usual = self.length / math.sqrt(len(self.spreads))
        spreads = np.maximum(self.spreads.round(2), _LEAST_SPREAD * usual)
        return np.append(half_range / spreads, half_range).astype(np.float32)


def scales_for(settings: CPSOSettings, x: np.ndarray, classes: int) -> Scales:
    assert settings.bits is not None
    low, high = range_of_bits(settings.bits)
    half_range = (high - low + 1) / 2
    typical_weight = half_range / math.sqrt(3)
    hidden = settings.hidden if isinstance(settings.hidden, tuple) else (settings.hidden,)
    relu = settings.activation == "relu"

    fed = [_Inputs(np.rint(x.mean(axis=0, dtype=np.float64)).astype(np.int64), deviations(x))]
    given_shifts = settings.start.shifts if isinstance(settings.start, Start) else ()
    shifts = []
    for depth, units in enumerate(hidden):
        typical_sum = fed[-1].length * typical_weight
        shift = given_shifts[depth] if depth < len(given_shifts) else _bits_to_drop(typical_sum / _TYPICAL_RELU)
        shifts.append(shift if relu else 0)
        fed.append(_outputs_of(units, relu, typical_sum / 2 ** shifts[-1]))

    typical_output_sum = fed[-1].length * typical_weight
    margin = _whole(settings.output_margin * typical_output_sum)

    layers = []
    for depth, inputs in enumerate(fed):
        steps = inputs.steps(half_range)
        if depth == len(hidden):
            shift, stretch, radius = 0, 1, _whole(_OUTPUT_PROBE * margin)
            steps *= settings.output_radius
            effect = float(radius)  # how far a probe moves an output's sum
        else:
            shift, stretch, radius = shifts[depth], 1, _whole(settings.probe_width * inputs.length * typical_weight)
            effect = typical_output_sum / math.sqrt(hidden[depth])
            if depth < len(hidden) - 1 and not relu:
                stretch = _whole(settings.probe_width * math.sqrt(hidden[depth]))
                effect = typical_output_sum / 2

        gain_shift = _bits_to_drop(4 * margin * effect / _TYPICAL_GAIN)
        largest_pull, bias_input = _LARGEST_PULL * float(steps[-1]), _BIAS_INPUT * inputs.length
        layers.append(LayerScales(inputs.means, steps, largest_pull, bias_input, shift, radius, stretch, gain_shift))

    network = Feedforward(x.shape[1], classes, settings.hidden, "sums", settings.activation, tuple(shifts) * relu)
    return Scales(network, layers, (low - 0.499, high + 0.499), margin)


def _outputs_of(units: int, relu: bool, typical_sum: float) -> _Inputs:
    """Describes the outputs of a hidden layer whose sums are normal, with this spread."""
    mean, spread = (round(0.4 * typical_sum), 0.6 * typical_sum) if relu else (0, 1.0)
    return _Inputs(np.full(units, mean), np.full(units, spread))


def _whole(size: float) -> int:
    return max(1, round(size))


def _bits_to_drop(ratio: float) -> int:
    return max(0, round(math.log2(ratio)))
