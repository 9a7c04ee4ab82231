"""The rows that each iteration scores, and how their images are shifted."""

from typing import NamedTuple

import numpy as np

from ddenn import streams
from ddenn.kernels import philox
from ddenn.optimisers.pso.settings import CPSOSettings


class Position(NamedTuple):
    """How far a run has come through the training rows."""

    seen: int  # rows scored so far, over all epochs
    batch: int  # rows that the next iteration scores


class Batches:
    """The batches of one run, which goes round its training rows in one random order.

    An iteration probes only the *hard* rows of its batch: those that have a loss. As they grow rare the batch grows,
    so that each holds about `focus_rows` of them.
    """

    def __init__(self, settings: CPSOSettings, rows: int, rolls: np.ndarray, run: int) -> None:
        self._seed, self._run, self._rolls = settings.seed, run, rolls
        self._order = philox.permutation(rows, settings.seed, run, 0, streams.BATCH)

        self._largest = largest_batch(settings, rows)
        self._focus = min(settings.focus_rows or self._largest, self._largest)
        self.first = Position(0, self._focus)

    def rows(self, position: Position, iteration: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the rows at some `places` of a batch, and how far each is rolled."""
        rows = self._order.take(position.seen % len(self._order) + places, mode="wrap")
        words = philox.words(position.batch, self._seed, self._run, iteration, streams.FOCUS)
        return rows, self._rolls.take(words.take(places) % len(self._rolls))

    def after(self, position: Position, hard_rows: int) -> Position:
        """Gives the next position, if this batch had so many `hard_rows`."""
        enough = position.batch * self._focus // max(hard_rows, 1)
        return Position(position.seen + position.batch, min(enough, 2 * position.batch, self._largest))


def largest_batch(settings: CPSOSettings, rows: int) -> int:
    return min(settings.batch_size or rows, rows)


def rolls_for(shift: int, width: int, inputs: int) -> np.ndarray:
    """Lists each way to move an image by up to `shift` pixels, as a roll of its row of inputs.

    What leaves at one edge comes in at the other, so the background stays whatever it was.
    """
    steps = np.arange(-shift, shift + 1)
    return (steps[:, None] * width + steps).ravel() % inputs
