"""The training of an integer network in plain numpy. `kernels/` takes the same steps, faster and on any ranks.

Each unit is a subswarm, and all the other units are its context. On each row, a mirrored pair of probes raises and
lowers the unit's sum, and the row is scored again from that unit onwards. The difference of the two losses is the
row's *gain*. The gains pull the unit's centre along their rows' inputs, which estimates a slope from scores. No
derivative of the network is taken.
"""

import numpy as np

from ddenn.data.rows import Rows
from ddenn.networks.integer.batches import Batches
from ddenn.networks.integer.scales import LARGEST_GAIN, Scales
from ddenn.networks.integer.subswarms import Subswarms, first_centres
from ddenn.networks.threshold.network import activate
from ddenn.optimisers.pso.settings import CPSOSettings


class PlainContext:
    """The network that the centres round to."""

    def __init__(self, scales: Scales, layers: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.scales = scales
        self.layers = [(weights.astype(np.int64), biases) for weights, biases in layers]

    def forward(self, inputs: np.ndarray, first: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
        """Gives the inputs and the sums of each layer from `first` on."""
        passed = []
        for depth, (weights, biases) in enumerate(self.layers[first:], first):
            sums = inputs @ weights.T + biases
            passed.append((inputs, sums))
            inputs = self._outputs(depth, sums)
        return passed

    def _outputs(self, depth: int, sums: np.ndarray) -> np.ndarray:
        return activate(sums, self.scales.network.activation, self.scales.layers[depth].shift)

    def losses(self, output_sums: np.ndarray, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Gives each row's squared hinge loss: how far its own output is from leading its rival's by the margin."""
        rows = np.arange(len(y))
        leads = output_sums[rows, y] - output_sums[rows, rivals]
        return np.maximum(self.scales.margin - leads, 0) ** 2

    def gains(self, depth: int, sums: np.ndarray, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Gives for each unit of a layer and each row how much lower the loss is with the sum raised than lowered."""
        layer = self.scales.layers[depth]

        def losses(unit: int, offset: int) -> np.ndarray:
            return self.losses(self._probed_output_sums(depth, unit, sums, offset), y, rivals)

        units = range(sums.shape[1])
        differences = np.array([losses(unit, -layer.radius) - losses(unit, layer.radius) for unit in units])
        return np.sign(differences) * np.minimum(np.abs(differences) >> layer.gain_shift, LARGEST_GAIN)

    def _probed_output_sums(self, depth: int, unit: int, sums: np.ndarray, offset: int) -> np.ndarray:
        """Adds `offset` to one unit's sum, and takes the rows through the rest of the network."""
        sums = sums.copy()
        sums[:, unit] += offset
        if depth == len(self.layers) - 1:
            return sums

        outputs = self._outputs(depth, sums)
        outputs[:, unit] *= self.scales.layers[depth].stretch
        _, output_sums = self.forward(outputs, depth + 1)[-1]
        return output_sums


def rivals_of(output_sums: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Finds for each row the first wrong class with the largest sum."""
    own = y[:, None] == np.arange(output_sums.shape[1])
    return np.where(own, -np.inf, output_sums).argmax(axis=1)


def train(settings: CPSOSettings, scales: Scales, rows: Rows, rolls: np.ndarray, run: int) -> np.ndarray:
    """Takes one run to its end, and gives its weights."""
    layers = [
        Subswarms(settings, scales, depth, first_centres(settings, scales, run, depth, range(units)))
        for depth, (units, _) in enumerate(scales.network.shapes)
    ]
    batches = Batches(settings, len(rows.y), rolls, run)
    position = batches.first

    for iteration in range(1, settings.iterations + 1):
        chosen, chosen_rolls = batches.rows(position, iteration, np.arange(position.batch))
        x = np.array([np.roll(rows.x[row], roll) for row, roll in zip(chosen, chosen_rolls, strict=True)], np.int64)
        y = rows.y[chosen]

        context = PlainContext(scales, [layer.rounded() for layer in layers])
        _, output_sums = context.forward(x)[-1]
        rivals = rivals_of(output_sums, y)
        hard = context.losses(output_sums, y, rivals) > 0
        position = batches.after(position, int(hard.sum()))

        for depth, (inputs, sums) in enumerate(context.forward(x[hard])):
            gains = context.gains(depth, sums, y[hard], rivals[hard])
            layers[depth].move(gains, gains @ inputs, iteration)

    return np.concatenate([np.column_stack(layer.rounded()) for layer in layers], axis=None)
