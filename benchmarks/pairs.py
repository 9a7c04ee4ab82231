"""The speed-up of two real ranks over one. A shared host's speed drifts, so the two take turns, in several pairs."""

import time
from collections.abc import Callable
from statistics import median

from mpi4py import MPI


def wait_for_all(world: MPI.Intracomm) -> None:
    """MPI's own barrier spins, which would take the cores from the ranks that are still at work."""
    request = world.Ibarrier()
    while not request.Test():
        time.sleep(0.002)


def time_pairs(seconds_on: Callable[[MPI.Intracomm], float], pairs: int) -> list[tuple[float, float]]:
    """Both ranks call it. Rank 0 gets the seconds on one rank and on two, for each pair."""
    world = MPI.COMM_WORLD
    if world.size != 2:
        raise SystemExit("start this with mpirun -n 2")

    timings = []
    for _ in range(pairs):
        alone = 0 if world.rank else seconds_on(MPI.COMM_SELF)
        wait_for_all(world)
        timings.append((alone, seconds_on(world)))
    return timings


def speed_up(timings: list[tuple[float, float]]) -> str:
    """Gives the median and the range."""
    ratios = [one / two for one, two in timings]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
