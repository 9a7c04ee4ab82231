"""Trains a feedforward network with integer weights on rows, by cooperative search."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.columns import Columns, take
from ddenn.data.rows import Rows
from ddenn.engine.loop import Search
from ddenn.engine.trainer import Spread, group_size_for
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError
from ddenn.networks.description import describe_network
from ddenn.networks.integer.batches import largest_batch, rolls_for
from ddenn.networks.integer.kernels.search import IntegerSearch
from ddenn.networks.integer.kernels.worker import IntegerWorker, Job
from ddenn.networks.integer.scales import LARGEST_BATCH, LARGEST_SUM, Scales, scales_for
from ddenn.networks.threshold.network import MOST_CLASSES, RELU_TOP, Feedforward
from ddenn.optimisers.protocol import Space
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.optimisers.settings import Start, range_of_bits
from ddenn.optimisers.start import check_start

if TYPE_CHECKING:
    from ddenn.data.encoder import Encoder

MOST_WEIGHTS = 2**26
MOST_BATCH_CELLS = 2**29  # the rows of a batch times the inputs and units

_PRODUCTS_WORTH_A_RANK = 10**7  # of weights and hard rows in an iteration; fewer take as long as the messages do
_SMALLEST_SHIFTED = 12  # pixels a side; in a smaller image, one pixel is too much of the picture
_SAMPLE_ROWS = 1000


def _check_sizes(settings: CPSOSettings, rows: int, encoder: "Encoder") -> None:
    classes = len(encoder.classes)
    if not 2 <= classes <= MOST_CLASSES:
        raise InputError(f"an integer network tells 2 to {MOST_CLASSES} classes apart, not {classes}")

    network = Feedforward(encoder.inputs, classes, settings.hidden, "sums")
    if network.size > MOST_WEIGHTS:
        raise InputError(
            f"the network would have {network.size:,} weights, and the limit is {MOST_WEIGHTS:,}; "
            "take fewer inputs, or a lower --hidden"
        )

    batch = largest_batch(settings, rows)
    most_rows = min(LARGEST_BATCH, MOST_BATCH_CELLS // (network.inputs + sum(units for units, _ in network.shapes)))
    if batch > most_rows:
        raise InputError(f"with --bits, this network takes a --batch-size of at most {most_rows:,}, not {batch:,}")

    assert settings.bits is not None
    least_weight, _ = range_of_bits(settings.bits)
    largest_input, largest_output = int(encoder.input_limits().max()), RELU_TOP if settings.activation == "relu" else 1
    for depth, (_, size) in enumerate(network.shapes):
        reach = size * -least_weight * (largest_output if depth else largest_input)
        if reach > LARGEST_SUM:
            raise InputError(
                f"a unit's sum could reach {reach:,}, and the limit is {LARGEST_SUM:,}; "
                f"lower --bits or {'--hidden' if depth else '--levels'}"
            )


def _check_start(points: np.ndarray, scales: Scales) -> None:
    if len(points) > 1:
        raise InputError(f"with --bits, --start takes one network, not {len(points)}")

    low, high = (np.full(scales.network.size, np.rint(end)) for end in scales.bounds)
    for lows, highs in zip(scales.network.layers(low), scales.network.layers(high), strict=True):
        lows[:, -1], highs[:, -1] = -2 * LARGEST_SUM, 2 * LARGEST_SUM
    check_start(points, Space(low, high, np.ones(len(low), bool)), "weight")


def _image_shift(settings: CPSOSettings, encoder: "Encoder") -> int:
    image = encoder.image
    if isinstance(settings.image_shift, str):
        return 1 if image and min(image.height, image.width) >= _SMALLEST_SHIFTED * image.pool else 0

    if settings.image_shift and not image:
        raise InputError("--image-shift is for images, which come from mnist or a folder of IDX files")
    return settings.image_shift


def _commonest(x: np.ndarray) -> int:
    values, counts = np.unique(x[:: 1 + len(x) // _SAMPLE_ROWS], return_counts=True)
    return int(values[counts.argmax()])


def _accuracies(confusions: np.ndarray) -> np.ndarray:
    rows = confusions.sum(axis=(1, 2))
    return np.trace(confusions, axis1=1, axis2=2) / np.where(rows, rows, np.nan)


class IntegerTrainer:
    slow_to_measure = False  # the search itself counts the rows, with its kernels

    def __init__(self, settings: CPSOSettings, train: Rows, test: Rows, encoder: "Encoder") -> None:
        _check_sizes(settings, len(train.y), encoder)
        scales = scales_for(settings, train.x, len(encoder.classes))
        if isinstance(settings.start, Start):
            _check_start(settings.start.points, scales)

        shift = _image_shift(settings, encoder)
        width = encoder.image.width // encoder.image.pool if encoder.image else 0
        rolls = rolls_for(shift, width, encoder.inputs)

        self.job = Job(settings, scales, train, test, rolls, _commonest(train.x))
        self.model = {"network": describe_network(scales.network)}
        self.facts: dict[str, Any] = {"image_shift": shift}

    def choose(self, spread: Spread) -> None:
        """No setting needs trial runs."""

    def group_size(self, ranks: int, runs: int) -> int:
        job = self.job
        batch = largest_batch(job.settings, len(job.train.y))
        products = job.scales.network.size * min(job.settings.focus_rows or batch, batch)
        useful_ranks = max(1, products // _PRODUCTS_WORTH_A_RANK)
        return min(group_size_for(ranks, runs, job.settings.parts), useful_ranks)

    def worker(self, group: RankGroup) -> IntegerWorker:
        return IntegerWorker(self.job, group)

    def search(self, workers: Workers[Any]) -> Search:
        return IntegerSearch(workers)

    def measure(self, observed: Columns) -> tuple[Columns, Columns]:
        observed = observed or self._nothing_observed()
        shared = {name: observed[name] for name in ("run", "evaluations")}
        for rows in ("train", "test"):
            accuracy = _accuracies(observed[f"{rows}_confusion"])
            shared |= {f"{rows}_error": 1 - accuracy, f"{rows}_accuracy": accuracy}

        runs = shared | {name: observed[name] for name in ("weights", "test_confusion")}
        runs["iterations"] = observed["iteration"]
        return take(runs, observed["finished"]), shared | {"iteration": observed["iteration"]}

    def _nothing_observed(self) -> Columns:
        network = self.job.scales.network
        confusions = np.zeros((0, network.classes, network.classes), np.uint32)
        return {
            **{name: np.zeros(0, np.int64) for name in ("run", "iteration", "evaluations")},
            "finished": np.zeros(0, bool),
            "weights": np.zeros((0, network.size), np.int32),
            "train_confusion": confusions,
            "test_confusion": confusions,
        }
