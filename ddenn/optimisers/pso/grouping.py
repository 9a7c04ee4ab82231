"""Which variables each subswarm owns."""

import math
from collections.abc import Sequence

import numpy as np

from ddenn import streams
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.portions import portion

_VECTOR = 16  # kernels move this many components at once


def groups_for(settings: CPSOSettings, size: int, draws: streams.Draws, iteration: int) -> list[np.ndarray]:
    """Makes contiguous groups (step 1 of the paper's pseudocode), or random ones (section III-C2)."""
    order = np.arange(size)
    if settings.grouping == "random":
        order = np.argsort(draws.words(2 * size, iteration, streams.DEAL)[0].view(np.uint64), kind="stable")

    return [np.sort(order[portion(size, part, settings.subswarms)]) for part in range(settings.subswarms)]


def places_of(groups: Sequence[np.ndarray], size: int) -> np.ndarray:
    """Lays the groups out as the rows of a table, padded to whole vectors with the spare index `size`."""
    vectors = math.ceil(max(map(len, groups)) / _VECTOR)
    places = np.full((len(groups), vectors * _VECTOR), size, np.int32)
    for row, group in zip(places, groups, strict=True):
        row[: len(group)] = group
    return places


def deal(places: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Turns the axes (particle, variable) into (subswarm, particle, component)."""
    return np.pad(vectors, ((0, 0), (0, 1)))[:, places].swapaxes(0, 1)


def collect(places: np.ndarray, dealt: np.ndarray, size: int) -> np.ndarray:
    """Reverses `deal`."""
    vectors = np.empty((dealt.shape[1], size + 1), dealt.dtype)
    vectors[:, places] = dealt.swapaxes(0, 1)
    return vectors[:, :size]
