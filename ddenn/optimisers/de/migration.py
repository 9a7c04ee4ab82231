"""Migration: which islands send, to whom, and whom their migrants replace.

To add a topology, write a function that names an island's receivers and enter it in TOPOLOGIES.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from ddenn.optimisers import comparison
from ddenn.streams import COINS, VICTIM, Draws

if TYPE_CHECKING:
    from ddenn.optimisers.de.settings import DDESettings

# A topology takes an island's number, the number of islands and a random fraction, and gives the island's receivers.
TOPOLOGIES: dict[str, Callable[[int, int, float], Iterable[int]]] = {
    "ring": lambda island, islands, draw: [(island + 1) % islands],
    "both-ways": lambda island, islands, draw: {(island + 1) % islands, (island - 1) % islands},
    "random": lambda island, islands, draw: [(island + 1 + int(draw * (islands - 1))) % islands],
    "all-to-all": lambda island, islands, draw: [other for other in range(islands) if other != island],
    "none": lambda island, islands, draw: [],
}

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
    if islands == 1 or not generation or generation % settings.migration_interval or settings.migration == "none":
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
        for receiver in TOPOLOGIES[settings.migration](island, islands, choices[island] / 2**32):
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
