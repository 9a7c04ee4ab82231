"""The context, which is the whole network, in the layout that the kernels read."""

import numpy as np

from ddenn.data.rows import Rows
from ddenn.kernels.compile import kernel
from ddenn.kernels.vectors import aligned, at, padded, put
from ddenn.networks.integer.kernels.probes import probe_rows
from ddenn.networks.integer.kernels.products import SCAN, TILE, pair_at
from ddenn.networks.integer.kernels.rows import BLOCK, LAYER, Net, Scratch, name_classes
from ddenn.networks.integer.scales import Scales


@kernel
def _cut_into_tiles(weights: np.ndarray, biases: np.ndarray, pairs: int, tiles: np.ndarray) -> None:
    stride = weights.shape[1]
    for first in range(0, len(weights), TILE):
        tile, lanes = first * tiles.shape[1], min(TILE, len(weights) - first)
        for pair in range(pairs):
            for lane in range(lanes):
                put(tiles, tile + pair * TILE + lane, pair_at(weights, (first + lane) * stride + 2 * pair))

        for lane in range(lanes):
            put(tiles, tile + pairs * TILE + lane, at(biases, first + lane))


class Context:
    """The weights of all units, and the room to take rows through them.

    `tiles` has each hidden layer's weights as in `products.py`, with one more line in each tile for the biases. The
    last one's tiles end with a spare line for each class, so that other numbers can travel in the same message.
    """

    def __init__(self, scales: Scales, blank: int) -> None:
        self.network = network = scales.network
        widths = [padded(count, TILE) for count in (network.inputs, *(units for units, _ in network.shapes))]
        starts = np.cumsum([0, *widths])

        self.layers = layers = np.zeros(len(network.shapes), LAYER)
        layers["inputs_at"], layers["units_at"] = starts[:-2], starts[1:-1]
        layers["pairs"] = [size // 2 for _, size in network.shapes]
        layers["tiles"] = np.array(widths[1:]) // TILE
        layers["tile_size"] = (layers["pairs"] + 1) * TILE
        layers["tile_size"][-2] += network.classes * TILE
        for name in ("shift", "radius", "stretch", "gain_shift"):
            layers[name] = [getattr(layer, name) for layer in scales.layers]

        ends = np.cumsum(layers["tiles"] * layers["tile_size"])[:-1]
        layers["weights_at"][1:] = ends
        weights = aligned(int(ends[-1]), np.int32)
        parts = zip(np.split(weights, ends[:-1]), layers["tiles"][:-1], strict=True)
        self.tiles = [part.reshape(count, -1, TILE) for part, count in parts]
        self.spare_lines = self.tiles[-1][:, -network.classes :]

        output_weights = aligned((network.classes, widths[-2]), np.int16)
        output_biases = np.zeros(network.classes, np.int32)
        relu = network.activation == "relu"
        self._net = Net(layers, weights, output_weights, output_biases, relu, scales.margin, blank)

        shape = BLOCK + 1, int(starts[-1]) + 2 * SCAN
        lists = aligned(BLOCK * max(widths), np.int32), np.zeros(BLOCK + 1, np.int64)
        self._scratch = Scratch(
            aligned(shape, np.int16), aligned(shape, np.int32), *lists, aligned(widths[-2], np.int16)
        )

    def set_hidden_units(self, depth: int, units: range, weights: np.ndarray, biases: np.ndarray) -> None:
        """Sets some `units` of a hidden layer, of which the first begins a tile."""
        tiles = self.tiles[depth][units.start // TILE :]
        _cut_into_tiles(weights, biases, int(self.layers["pairs"][depth]), tiles)

    def set_output_layer(self, weights: np.ndarray, biases: np.ndarray) -> None:
        self._net.output_weights[:] = weights
        self._net.output_biases[:] = biases

    def weights(self) -> np.ndarray:
        """Gives all weights in their stored order."""
        layers = []
        for tiles, pairs, (units, size) in zip(self.tiles, self.layers["pairs"], self.network.shapes, strict=False):
            by_unit = np.ascontiguousarray(tiles.swapaxes(1, 2)).reshape(-1, tiles.shape[1])[:units]
            layers.append(np.column_stack([by_unit.view(np.int16)[:, : size - 1], by_unit[:, pairs]]))
        layers[0][:, -1] -= self._net.blank * layers[0][:, :-1].sum(axis=1, dtype=np.int32)

        last_hidden, _ = self.network.shapes[-2]
        layers.append(np.column_stack([self._net.output_weights[:, :last_hidden], self._net.output_biases]))
        return np.concatenate(layers, axis=None)

    def predict(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        named = np.empty_like(rows)
        name_classes(self._net, self._scratch, x, rows, np.zeros_like(rows), named)
        return named

    def probe(self, data: Rows, rows: np.ndarray, rolls: np.ndarray, first_place: int, records: np.ndarray) -> int:
        """Writes the records of `probe_rows`, and counts them."""
        return probe_rows(self._net, self._scratch, data.x, data.y, rows, rolls, first_place, records)
