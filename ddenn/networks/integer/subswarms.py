"""The subswarms of an integer network: one for each unit, with a real centre whose rounding is the unit's weights."""

import numpy as np

from ddenn import streams
from ddenn.kernels import philox
from ddenn.networks.integer.scales import LARGEST_SUM, Scales
from ddenn.optimisers.pso.centres import move_centres
from ddenn.optimisers.pso.ranges import radius_at
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import Start


def first_centres(settings: CPSOSettings, scales: Scales, run: int, depth: int, units: range) -> np.ndarray:
    """Gives the centres with which some units of a layer begin a run: those of `settings.start`, or random ones."""
    layer, (_, size) = scales.layers[depth], scales.network.shapes[depth]
    if isinstance(settings.start, Start):
        centres = np.rint(scales.network.layers(settings.start.points[0])[depth][units])
        centres[:, -1] = (centres[:, -1] + centres[:, :-1] @ layer.means) / layer.bias_input
        return centres

    # Each unit has its own draws, so that a rank makes only those of its own units.
    first = sum(count for count, _ in scales.network.shapes[:depth])
    words = [philox.words(size, settings.seed, run, first + unit, streams.START) for unit in units]
    centres = (2 * streams.fractions(np.reshape(words, (len(units), size))) - 1) * scales.bounds[1]

    if depth == len(scales.layers) - 1:  # no class is favoured
        centres[:, -1] = 0
    return centres


class Subswarms:
    """The subswarms of one layer. `centres` and `velocities` have a row for each unit: its inputs, then its bias.

    A centre's bias stands for the unit's sum at the mean of its inputs, so a change of weights leaves that sum alone.
    """

    def __init__(
        self,
        settings: CPSOSettings,
        scales: Scales,
        depth: int,
        centres: np.ndarray,
        velocities: np.ndarray | None = None,
    ) -> None:
        self.settings, self.scales, self.layer = settings, scales, scales.layers[depth]
        self.centres = centres.astype(np.float32)
        self.velocities = np.zeros_like(self.centres) if velocities is None else velocities.astype(np.float32)

    def move(self, gains: np.ndarray, products: np.ndarray, iteration: int) -> None:
        """Moves each centre once. `gains` has a row for each unit, and `products` is `gains @ inputs`."""
        settings, layer = self.settings, self.layer
        radius = radius_at(settings, iteration)
        totals = gains.sum(axis=1, keepdims=True)
        norms = np.sqrt(np.einsum("ur,ur->u", gains, gains, dtype=np.int64))

        pulls = np.concatenate([products - totals * layer.means, totals], axis=1).astype(np.float32)
        pulls *= layer.steps
        pulls *= (radius / np.maximum(norms, 1)).astype(np.float32)[:, None]

        # Where the rows agree, many units are pulled the same way, and together they would overshoot.
        pulls.clip(-radius * layer.largest_pull, radius * layer.largest_pull, out=pulls)

        move_centres(self.centres, self.velocities, pulls, settings.inertia, settings.social, settings.max_velocity)
        weights = self.centres[:, :-1]
        weights.clip(*self.scales.bounds, out=weights)

    def rounded(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the units' weights and their biases."""
        weights = np.rint(self.centres[:, :-1]).astype(np.int64)
        sums_at_means = (self.centres[:, -1] * self.layer.bias_input).clip(-LARGEST_SUM, LARGEST_SUM)
        return weights, np.rint(sums_at_means).astype(np.int64) - weights @ self.layer.means
