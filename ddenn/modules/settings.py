"""The settings of `ddenn.train`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ddenn.errors import InputError
from ddenn.optimisers.settings import ITERATIONS, MOST_ITERATIONS, SEED
from ddenn.options import number, option, optional, whole

SHARD_ROWS = 64  # a batch is cut into shards of at most this many rows, whatever the number of ranks
_BATCHES_AN_EPOCH = 60
_SMALLEST_BATCH, _LARGEST_BATCH = 16, 1024
_ROWS_DRAWN = 600_000  # in all epochs together, by default
_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 50


@dataclass(frozen=True)
class TrainSettings:
    # A file stores the iterations that follow from the epochs, so that more epochs continue it.
    epochs: int = option(_MOST_EPOCHS, ITERATIONS, "times that each row is drawn", kinds=())
    iterations: int = option(1, ITERATIONS, "batches to train on, in place of epochs")
    batch_size: int = option(_LARGEST_BATCH, whole(1, 2**20), "most rows in a batch")
    learning_rate: float = option(0.2, number(1e-12, 1e6), "a step, as a share of the size of a layer's first weights")
    sigma: float | None = option(
        None,
        optional(number(1e-12, 1e6)),
        "the noise, as a share of the spread of a layer's sums, or none to choose",
    )
    probes: float = option(1.0, number(1e-3, 1e3), "a factor on the number of mirrored pairs of probes")
    inertia: float = option(0.8, number(0, 0.999), "the share of its velocity that a centre keeps")
    seed: int = option(0, SEED, "the seed of the noise and of the order of the rows")

    evaluations = None  # there is no budget but the iterations

    @property
    def parts(self) -> int:
        """The shards of a batch. More ranks than this have no work."""
        return math.ceil(self.batch_size / SHARD_ROWS)

    def batches(self, rows: int) -> int:
        """Counts the batches of an epoch."""
        return math.ceil(rows / self.batch_size)

    def length_matters(self) -> None:
        """No schedule depends on the number of iterations, so any run can be made longer."""


def settings_for(rows: int, chosen: Mapping[str, Any]) -> TrainSettings:
    """Suits the batch and the epochs to the number of rows, and turns epochs into iterations."""
    if "epochs" in chosen and "iterations" in chosen:
        raise InputError("--epochs and --iterations both say how long to train; give one of them")

    usual_batch = min(max(2 ** round(math.log2(rows / _BATCHES_AN_EPOCH)), _SMALLEST_BATCH), _LARGEST_BATCH)
    usual_epochs = min(max(round(_ROWS_DRAWN / rows), _FEWEST_EPOCHS), _MOST_EPOCHS)
    batch_size = min(chosen.get("batch_size", usual_batch), rows)
    settings = TrainSettings(**{"epochs": usual_epochs, **chosen, "batch_size": batch_size})

    iterations = chosen.get("iterations", settings.epochs * settings.batches(rows))
    if iterations > MOST_ITERATIONS:
        raise InputError(f"these --epochs make {iterations:,} iterations, and the limit is {MOST_ITERATIONS:,}")
    return replace(settings, iterations=iterations)
