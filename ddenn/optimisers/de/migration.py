"""Migration: which islands send, to whom, and whom their migrants replace.

To add a topology, write a function that tabulates the islands' receivers, and enter it in TOPOLOGIES. The kernels
read the same table.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ddenn.optimisers import comparison
from ddenn.streams import COINS, VICTIM, Draws

if TYPE_CHECKING:
    from ddenn.optimisers.de.settings import DDESettings


def _around_ring(islands: int, distances: Any) -> np.ndarray:
    """A topology in which every island has its receivers at the same `distances`, a row for each alternative."""
    return (np.arange(islands, dtype=np.int16)[:, None, None] + np.array(distances, np.int16)) % islands


# A topology takes the number of islands, and gives receivers by sender, alternative and receiver. An island that sends
# takes one of its alternatives at random, and sends to all of that one's receivers.
TOPOLOGIES: dict[str, Callable[[int], np.ndarray]] = {
    "ring": lambda islands: _around_ring(islands, [[1]]),
    "both-ways": lambda islands: _around_ring(islands, [sorted({1, islands - 1})]),
    "random": lambda islands: _around_ring(islands, [[distance] for distance in range(1, islands)]),
    "all-to-all": lambda islands: _around_ring(islands, [range(1, islands)]),
    "none": lambda islands: _around_ring(islands, [[]]),
}


@lru_cache(maxsize=1)
def receivers_in(topology: str, islands: int) -> np.ndarray:
    """Gives a topology's table. A lone island has no receivers."""
    return np.ascontiguousarray(TOPOLOGIES[topology if islands > 1 else "none"](islands), np.int16)


Migrant = tuple[float, np.ndarray]  # an error and its point


def migrate(
    members: np.ndarray, errors: np.ndarray, settings: "DDESettings", draws: Draws, generation: int
) -> np.ndarray:
    """Does in place the migration that follows `generation`, and gives how many migrants each island sent.

    An island sends copies of its best members with the probability phi. None leave after generation 0, which only
    scores the first members.
    """
    islands = len(errors)
    sent = np.zeros(islands, np.uint32)
    receivers = receivers_in(settings.migration, islands)
    if not receivers.size or not generation or generation % settings.migration_interval:
        return sent

    # All migrants leave before any arrives.
    coins, choices = draws.words(2 * islands, generation, COINS).reshape(2, islands).tolist()
    threshold = int(settings.phi * 2**32)
    arrivals: dict[int, list[Migrant]] = {}
    for island, coin in enumerate(coins):
        if coin >= threshold:
            continue
        leaving = comparison.ranking(errors[island])[: settings.migrants]
        migrants = [(errors[island, member], members[island, member].copy()) for member in leaving]
        for receiver in receivers[island, choices[island] * receivers.shape[1] >> 32].tolist():
            arrivals.setdefault(receiver, []).extend(migrants)
            sent[island] += len(migrants)

    for island, migrants in arrivals.items():
        count = min(len(migrants), errors.shape[1] - 1)
        words = draws.words(count, generation, VICTIM + island)[0].tolist()
        _settle(migrants, members[island], errors[island], words)
    return sent


def _settle(migrants: list[Migrant], members: np.ndarray, errors: np.ndarray, words: list[int]) -> None:
    """Lets one migrant for each random word, the best first, replace a random member other than the island's best."""
    replaceable = list(range(len(members)))
    del replaceable[comparison.best(errors)]

    order = comparison.ranking(np.array([error for error, _ in migrants]))
    for migrant, word in zip(order, words, strict=False):
        victim = replaceable.pop(word * len(replaceable) >> 32)
        errors[victim], members[victim] = migrants[migrant]
