"""An epoch: the generations that a rank does on one command of the leader, and the migrants that it exchanges.

Each run is at a generation of its own. The coins are known ahead, so every rank knows which migrants will come.
"""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.compile import inline
from ddenn.kernels.vectors import at
from ddenn.networks.threshold.kernels.routes import Links, Routes

NEVER = 2**31 - 1  # a generation that no run reaches

# The last columns of `Migrants.reals`. A moment names a run and a step, as k * epoch.length + step.
MOMENT, SENDER, COST, WRONG = -4, -3, -2, -1

# The entries of `Epoch.counters`.
NEXT_RUN = 0  # the run that is to become active next
POSTED = 1  # the number of migrants in the outbox
FILED = 2  # the number of the inbox's migrants that `receive` has handled


class Migrants(NamedTuple):
    """Two views of one buffer with a row for each migrant: its weights, and then the reals from MOMENT to WRONG."""

    weights: np.ndarray
    reals: np.ndarray


class EpochPlan(NamedTuple):
    """The leader's command to every rank. Arrays from `slots` to `lengths` have a row for each run in flight."""

    slots: np.ndarray
    done: np.ndarray  # the generations before the epoch
    lengths: np.ndarray  # the generations within it
    points: np.ndarray  # run after run, the generations that the trace records, and then NEVER for a stop after those
    first_points: np.ndarray  # where each run's points begin, and where the last run's end
    phi: float  # the probability of migration, or 0 if no island has a receiver

    @property
    def owners(self) -> np.ndarray:
        """The index of the run that each point belongs to."""
        return np.repeat(np.arange(len(self.slots)), np.diff(self.first_points))


def rows_due(plan: EpochPlan, ends: np.ndarray) -> np.ndarray:
    """Finds the points that give a trace row. A run that `ends` between two points has its last row at the later."""
    previous_points = np.roll(plan.points, 1)
    previous_points[plan.first_points[:-1]] = -1

    owners = plan.owners
    was_going = previous_points < ends[owners]
    has_stopped = ends <= plan.done + plan.lengths
    return np.flatnonzero(was_going & ((plan.points < NEVER) | has_stopped[owners]))


class Epoch(NamedTuple):
    """A plan, and one rank's progress through it. Arrays from `coins` to `sent` have a row for each run."""

    slots: np.ndarray
    done: np.ndarray
    lengths: np.ndarray
    points: np.ndarray
    first_points: np.ndarray
    length: int  # the longest of `lengths`

    coins: np.ndarray  # a bit for each step of each island, hosted or not
    steps: np.ndarray  # the generations taken so far
    next_point: np.ndarray  # the first point that has not been recorded
    sent: np.ndarray  # the steps whose migrants have been posted

    active: np.ndarray  # a list of the runs that breed in the same batch
    rows: np.ndarray  # by moment and awaited island, where in the inbox its migrant is, or -1 before it has come
    counters: np.ndarray  # NEXT_RUN, POSTED and FILED
    inbox: Migrants  # ends with a spare row for each hosted island
    outbox: Migrants


def _empty_migrants(count: int, width: int) -> Migrants:
    reals = np.empty((count, width // 4 + 4))  # four 16-bit weights take the room of one real
    return Migrants(reals.view(np.int16), reals)


def epoch_for(plan: EpochPlan, coins: np.ndarray, routes: Routes, links: Links, hosted: int, width: int) -> Epoch:
    """Sets up an epoch, with an inbox and an outbox that hold exactly the migrants that the coins foretell."""
    runs = len(plan.slots)
    length = int(plan.lengths.max())
    steps, sent, active = np.zeros((3, runs), np.int64)
    incoming, outgoing = (int(np.bitwise_count(coins.take(senders, axis=1)).sum()) for senders in links)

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
        active=active,
        rows=np.full((runs * length, len(routes.awaited)), -1, np.int32),
        counters=np.zeros(3, np.int64),
        inbox=_empty_migrants(incoming + hosted, width),
        outbox=_empty_migrants(outgoing, width),
    )


@inline
def sends(epoch: Epoch, k: int, island: int, step: int) -> bool:
    """Says whether an island of run k sends a migrant before this step."""
    _, islands, bytes_an_island = epoch.coins.shape
    byte = at(epoch.coins, (k * islands + island) * bytes_an_island + (step >> 3))
    return (byte >> (step & 7)) & 1 == 1
