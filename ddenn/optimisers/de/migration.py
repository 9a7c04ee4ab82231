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

# From an island's number, the number of islands and a random fraction, to the islands that it sends to.
TOPOLOGIES: dict[str, Callable[[int, int, float], Iterable[int]]] = {
    "ring": lambda island, islands, draw: [(island + 1) % islands],
    "both-ways": lambda island, islands, draw: {(island + 1) % islands, (island - 1) % islands},
    "random": lambda island, islands, draw: [(island + 1 + int(draw * (islands - 1))) % islands],
    "all-to-all": lambda island, islands, draw: [other for other in range(islands) if other != island],
    "none": lambda island, islands, draw: [],
}


def migrate(
    members: np.ndarray, errors: np.ndarray, settings: "DDESettings", draws: Draws, generation: int
) -> np.ndarray:
    """Does in place the migration that follows `generation`, and gives how many migrants each island sent.

    An island sends copies of its best members with chance phi. Each replaces a random member other than the
    receiver's best. If more arrive than there is room for, the better ones are taken. First members stay put.
    """
    islands, population = errors.shape
    sent = np.zeros(islands, np.uint32)
    if islands == 1 or not generation or generation % settings.migration_interval or settings.migration == "none":
        return sent
    coins, choices = draws.words(2 * islands, generation, COINS).reshape(2, islands).tolist()
    arrivals: dict[int, list[tuple[float, np.ndarray]]] = {}
    for island in [island for island, coin in enumerate(coins) if coin < int(settings.phi * 2**32)]:
        leaving = comparison.ranking(errors[island])[: settings.migrants]
        migrants = [(errors[island, member], members[island, member].copy()) for member in leaving]
        for receiver in TOPOLOGIES[settings.migration](island, islands, choices[island] / 2**32):
            arrivals.setdefault(receiver, []).extend(migrants)
            sent[island] += len(migrants)
    for island, migrants in arrivals.items():
        places = list(range(population))
        del places[comparison.best(errors[island])]
        taken = [
            migrants[place] for place in comparison.ranking(np.array([error for error, _ in migrants]))[: len(places)]
        ]
        for migrant, word in zip(taken, draws.words(len(taken), generation, VICTIM + island)[0].tolist(), strict=True):
            victim = places.pop(word * len(places) >> 32)
            errors[island, victim], members[island, victim] = migrant
    return sent
