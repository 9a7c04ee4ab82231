"""An epoch: the generations of one command on one rank, and the migrants that cross to and from its neighbours.

The coins are known ahead, so every rank knows which migrants will come.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline
from ddenn.kernels.vectors import at
from ddenn.networks.threshold.kernels.routes import Links, Routes

MOMENT, SENDER, COST, WRONG = -4, -3, -2, -1  # a moment counts the epoch's steps, run after run
NEXT_RUN, POSTED, NOTED = 0, 1, 2


class Migrants(NamedTuple):
    """Migrants, one a row. Both arrays view one buffer, whose rows end with the reals from MOMENT to WRONG."""

    weights: np.ndarray
    reals: np.ndarray


class EpochPlan(NamedTuple):
    """What the leader tells every rank."""

    slots: np.ndarray  # the runs that are still going
    done: int  # generations before the epoch
    points: np.ndarray  # the generations within it that the trace records, and then its last one
    last_is_traced: bool
    phi: float  # 0 if no island sends


def rows_due(plan: EpochPlan, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """The run and the point of each trace row. A run that `ends` between two points has its last row at the later."""
    due = np.ones((len(ends), len(plan.points)), bool)
    due[:, 1:] = ends[:, None] > plan.points[:-1]
    due[:, -1] &= plan.last_is_traced | (ends <= plan.points[-1])
    return due.nonzero()


class Epoch(NamedTuple):
    """Arrays from `slots` to `sent` have a row for each run."""

    done: int  # generations before the epoch
    length: int
    points: np.ndarray
    slots: np.ndarray
    coins: np.ndarray  # of all islands
    steps: np.ndarray  # generations taken
    recorded: np.ndarray  # points that have been recorded
    sent: np.ndarray  # generations whose migrants have been posted
    in_hand: np.ndarray
    rows: np.ndarray  # by moment and awaited island, where in the inbox its migrant is, or -1 before it has come
    counters: np.ndarray  # the NEXT_RUN to take in hand, the migrants POSTED in the outbox, and those NOTED in `rows`
    inbox: Migrants  # ends with a spare row for each hosted island
    outbox: Migrants


def _room_for(migrants: int, width: int) -> Migrants:
    reals = np.empty((migrants, width // 4 + 4))
    return Migrants(reals.view(np.int16), reals)


def epoch_for(plan: EpochPlan, coins: np.ndarray, routes: Routes, links: Links, hosted: int, width: int) -> Epoch:
    slots, done, points = plan.slots, plan.done, plan.points
    length = int(points[-1]) - done
    steps, recorded, sent, in_hand = np.zeros((4, len(slots)), np.int64)
    rows = np.full((len(slots) * length, len(routes.awaited)), -1, np.int32)

    coming, leaving = (int(np.bitwise_count(coins.take(senders, axis=1)).sum()) for senders in links)
    rooms = _room_for(coming + hosted, width), _room_for(leaving, width)
    return Epoch(
        done, length, points, slots, coins, steps, recorded, sent, in_hand, rows, np.zeros(3, np.int64), *rooms
    )


@inline
def sends(epoch: Epoch, k: int, island: int, step: int) -> bool:
    """Whether an island of run k sends its best on before this step."""
    _, islands, length = epoch.coins.shape
    return (at(epoch.coins, (k * islands + island) * length + (step >> 3)) >> (step & 7)) & 1 == 1
