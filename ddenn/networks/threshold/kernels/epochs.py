"""An epoch: the generations of one command on one rank, and the migrants that cross to and from its neighbours.

Each run is at a generation of its own. The coins are known ahead, so every rank knows which migrants will come.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline
from ddenn.kernels.vectors import at
from ddenn.networks.threshold.kernels.routes import Links, Routes

NEVER = 2**31 - 1  # a generation that no run reaches
MOMENT, SENDER, COST, WRONG = -4, -3, -2, -1  # a moment counts the epoch's steps, run after run
NEXT_RUN, POSTED, NOTED = 0, 1, 2


class Migrants(NamedTuple):
    """Migrants, one a row. Both arrays view one buffer, whose rows end with the reals from MOMENT to WRONG."""

    weights: np.ndarray
    reals: np.ndarray


class EpochPlan(NamedTuple):
    """What the leader tells every rank. Arrays from `slots` to `lengths` have a row for each run that is going."""

    slots: np.ndarray
    done: np.ndarray  # generations before the epoch
    lengths: np.ndarray  # generations within it
    points: np.ndarray  # run after run, the generations that the trace records, and then NEVER for a stop after those
    first_points: np.ndarray  # where each run's begin, and where the last one's end
    phi: float  # 0 if no island sends

    @property
    def owners(self) -> np.ndarray:
        """Gives the run of each point."""
        return np.repeat(np.arange(len(self.slots)), np.diff(self.first_points))


def rows_due(plan: EpochPlan, ends: np.ndarray) -> np.ndarray:
    """Finds the points that give a trace row. A run that `ends` between two points has its last row at the later."""
    before = np.roll(plan.points, 1)
    before[plan.first_points[:-1]] = -1

    owners = plan.owners
    has_stopped = ends <= plan.done + plan.lengths
    return np.flatnonzero((before < ends[owners]) & ((plan.points < NEVER) | has_stopped[owners]))


class Epoch(NamedTuple):
    """A plan as one rank carries it out. Arrays from `coins` to `sent` have a row for each run."""

    slots: np.ndarray
    done: np.ndarray
    lengths: np.ndarray
    points: np.ndarray
    first_points: np.ndarray
    length: int  # the longest of `lengths`
    coins: np.ndarray  # of all islands
    steps: np.ndarray  # generations taken
    next_point: np.ndarray  # the first that has not been recorded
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
    runs, length = len(plan.slots), int(plan.lengths.max())
    steps, sent, in_hand = np.zeros((3, runs), np.int64)
    coming, leaving = (int(np.bitwise_count(coins.take(senders, axis=1)).sum()) for senders in links)

    return Epoch(
        slots=plan.slots,
        done=plan.done,
        lengths=plan.lengths,
        points=plan.points,
        first_points=plan.first_points,
        length=length,
        coins=coins,
        steps=steps,
        next_point=plan.first_points[:-1].copy(),
        sent=sent,
        in_hand=in_hand,
        rows=np.full((runs * length, len(routes.awaited)), -1, np.int32),
        counters=np.zeros(3, np.int64),
        inbox=_room_for(coming + hosted, width),
        outbox=_room_for(leaving, width),
    )


@inline
def sends(epoch: Epoch, k: int, island: int, step: int) -> bool:
    """Whether an island of run k sends its best on before this step."""
    _, islands, length = epoch.coins.shape
    return (at(epoch.coins, (k * islands + island) * length + (step >> 3)) >> (step & 7)) & 1 == 1
