"""One rank's share in the training of an integer network, with the steps of `plain.py`.

Every rank has the whole context, and owns the subswarms of some tiles of each hidden layer. In an iteration, each
scores and probes its share of the rows, gets the gains of its own units from all, and moves their centres. The output
layer is small, so every rank moves all of it. All sums over rows are whole numbers, so their order does not matter.
"""

from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.data.rows import Rows
from ddenn.engine.workers import RankGroup
from ddenn.kernels.vectors import aligned, padded
from ddenn.networks.integer.batches import Batches, Position, largest_batch
from ddenn.networks.integer.kernels.context import Context
from ddenn.networks.integer.kernels.moves import KernelSubswarms
from ddenn.networks.integer.kernels.products import SQUARE, TILE
from ddenn.networks.integer.kernels.records import Records
from ddenn.networks.integer.kernels.rows import gather_inputs
from ddenn.networks.integer.scales import Scales
from ddenn.networks.integer.subswarms import first_centres
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.portions import portion


class Job(NamedTuple):
    """What the runs of an experiment have in common."""

    settings: CPSOSettings
    scales: Scales
    train: Rows
    test: Rows
    rolls: np.ndarray  # as `rolls_for` gives them
    blank: int  # the commonest input, which the kernels skip


class IntegerWorker:
    def __init__(self, job: Job, group: RankGroup) -> None:
        self.job, self.group = job, group
        self.context = context = Context(job.scales, job.blank)
        network = job.scales.network

        self._own_tiles = [self._share(len(tiles)) for tiles in context.tiles]
        self._hidden = []
        for depth, own in enumerate(self._own_tiles):
            units = range(network.shapes[depth][0])[own.start * TILE : own.stop * TILE]
            self._hidden.append(KernelSubswarms(job.settings, job.scales, depth, units, 0 if depth else job.blank))
        self._outputs = KernelSubswarms(job.settings, job.scales, len(self._hidden), range(network.classes))

        most_rows = largest_batch(job.settings, len(job.train.y))
        self._records = Records(context.layers["tiles"].tolist(), most_rows, group)
        self._inputs = aligned((padded(most_rows, SQUARE), padded(network.inputs, TILE)), np.int16)
        self._output_products = aligned((network.classes, padded(len(self._hidden[-1].units), TILE)), np.int32)

    def _share(self, count: int) -> slice:
        return portion(count, self.group.rank, self.group.size)

    def begin(self, run: int, saved: Columns) -> None:
        """Starts a run, or takes it up from its row of a checkpoint."""
        job, network = self.job, self.job.scales.network
        self._batches = Batches(job.settings, len(job.train.y), job.rolls, run)
        self.position = Position(*saved["position"][0].tolist()) if saved else self._batches.first

        for depth, layer in enumerate([*self._hidden, self._outputs]):
            if saved:
                layer.begin(*(network.layers(saved[name][0])[depth][layer.units] for name in ("context", "velocity")))
            else:
                layer.begin(first_centres(job.settings, job.scales, run, depth, layer.units))

        self._share_hidden_units()
        self.context.set_output_layer(self._outputs.weights, self._outputs.biases)

    def iterate(self, iterations: range) -> None:
        for iteration in iterations:
            places = self._probe_batch(iteration)
            self._move_hidden_units(iteration, places)
            self._find_output_products(len(places))
            self._share_hidden_units()
            self._move_output_units(iteration, len(places))
            self.position = self._batches.after(self.position, len(places))

    def _probe_batch(self, iteration: int) -> np.ndarray:
        """Fills the records, and gives the places of the hard rows in the batch."""
        own = self._share(self.position.batch)
        rows, rolls = self._batches.rows(self.position, iteration, np.arange(own.start, own.stop))
        written = self.context.probe(self.job.train, rows, rolls, own.start, self._records.written)
        return self._records.trade(written)

    def _move_hidden_units(self, iteration: int, places: np.ndarray) -> None:
        records = self._records
        rows, rolls = self._batches.rows(self.position, iteration, places)
        gather_inputs(self.job.train.x, rows, rolls, self.job.blank, self._inputs)

        for depth, layer in enumerate(self._hidden):
            gains = records.received, records.gains_at[depth]
            inputs = (records.received, records.outputs_at[depth - 1]) if depth else (self._inputs, 0)
            layer.multiply(*gains, *inputs, len(places), layer.products)
            layer.move(*gains, len(places), iteration)

    def _find_output_products(self, rows: int) -> None:
        """Multiplies the outputs' gains by this rank's part of their inputs. The products travel with its weights."""
        records, last, products = self._records, len(self._hidden) - 1, self._output_products
        gains, inputs = (records.received, records.gains_at[last + 1]), (records.received, records.outputs_at[last])
        self._outputs.multiply(*gains, *inputs, rows, products)
        self.context.spare_lines[self._own_tiles[last]] = _by_tile(products)

    def _share_hidden_units(self) -> None:
        for depth, layer in enumerate(self._hidden):
            self.context.set_hidden_units(depth, layer.units, layer.weights, layer.biases)
            self.group.share_rows(self.context.tiles[depth])

    def _move_output_units(self, iteration: int, rows: int) -> None:
        layer = self._outputs
        _by_tile(layer.products)[:] = self.context.spare_lines
        layer.move(self._records.received, self._records.gains_at[len(self._hidden)], rows, iteration)
        self.context.set_output_layer(layer.weights, layer.biases)

    def confusions(self, every: int) -> np.ndarray:
        """Counts this rank's share of `every`-th training row, and of all test rows, by true and by named class."""
        classes, counts = self.job.scales.network.classes, []
        for data, step in ((self.job.train, every), (self.job.test, 1)):
            rows = np.arange(0, len(data.y), step)
            rows = rows[self._share(len(rows))]
            cells = data.y[rows] * classes + self.context.predict(data.x, rows)
            counts.append(np.bincount(cells, minlength=classes**2))
        return np.reshape(counts, (2, classes, classes))

    def state(self) -> list[list[np.ndarray]]:
        """Gives the centres and velocities of this rank's units in each layer. The leader gives the output layer's."""
        layers = [*self._hidden, self._outputs] if self.group.rank == 0 else self._hidden
        return [layer.state() for layer in layers]


def _by_tile(products: np.ndarray) -> np.ndarray:
    """Views the output layer's products with the axes tile, class and lane."""
    classes, width = products.shape
    return products.reshape(classes, width // TILE, TILE).swapaxes(0, 1)
