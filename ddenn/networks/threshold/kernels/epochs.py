"""An epoch: the generations of one command on one rank, and the migrants that cross to and from its neighbours.

The coins are known ahead, so both neighbours number the migrants alike: by run, then by generation.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline

ADDRESS, COST, WRONG = -3, -2, -1
NEXT_RUN, POSTED, NOTED = 0, 1, 2


class Migrants(NamedTuple):
    """Migrants, one a row. Both arrays view one buffer, whose rows end with ADDRESS, COST and WRONG as reals."""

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
    """Arrays from `slots` to `next_out` have a row for each run."""

    done: int  # generations before the epoch
    length: int
    whole_ring: bool  # if so, no migrant leaves the rank
    points: np.ndarray
    slots: np.ndarray
    coins: np.ndarray  # of the island before those hosted, and then of these
    steps: np.ndarray  # generations taken
    recorded: np.ndarray  # points that have been recorded
    sent: np.ndarray  # generations whose migrant has been posted
    next_in: np.ndarray  # addresses
    next_out: np.ndarray
    in_hand: np.ndarray
    rows: np.ndarray  # where in the inbox each address is, or -1 before it has come
    counters: np.ndarray  # the NEXT_RUN to take in hand, the migrants POSTED in the outbox, and those NOTED in `rows`
    inbox: Migrants  # with two spare rows
    outbox: Migrants


def _room_for(migrants: int, width: int) -> Migrants:
    reals = np.empty((migrants, width // 4 + 3))
    return Migrants(reals.view(np.int16), reals)


def epoch_for(plan: EpochPlan, coins: np.ndarray, width: int, whole_ring: bool) -> Epoch:
    slots, done, points = plan.slots, plan.done, plan.points
    steps, recorded, sent, next_in, next_out, in_hand = np.zeros((6, len(slots)), np.int64)
    coming = leaving = 0
    if not whole_ring:
        migrants = np.bitwise_count(coins[:, [0, -1]]).sum(axis=2, dtype=np.int64)
        next_in[:], next_out[:] = (migrants.cumsum(axis=0) - migrants).T
        coming, leaving = migrants.sum(axis=0)
    progress = steps, recorded, sent, next_in, next_out, in_hand, np.full(coming, -1), np.zeros(3, np.int64)
    rooms = _room_for(coming + 2, width), _room_for(leaving, width)
    return Epoch(done, int(points[-1]) - done, whole_ring, points, slots, coins, *progress, *rooms)


@inline
def note_arrivals(epoch: Epoch, received: int) -> None:
    """Files the first `received` rows of the inbox under their addresses."""
    for row in range(epoch.counters[NOTED], received):
        epoch.rows[np.int64(epoch.inbox.reals[row, ADDRESS])] = row
    epoch.counters[NOTED] = received


@inline
def sends(epoch: Epoch, k: int, island: int, step: int) -> bool:
    """Whether hosted `island` of run k sends its best on before this step. Island -1 is the one before them."""
    return (epoch.coins[k, island + 1, step >> 3] >> (step & 7)) & 1 == 1
