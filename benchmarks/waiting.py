"""The time to an error of 1e-6 with and without rounds, on simulated ranks with lognormal run times of mean 1."""

import argparse
import heapq
from collections.abc import Callable

import numpy as np
from bbob import Function

from ddenn import Space
from ddenn.optimisers.auto.search import auto_search
from ddenn.optimisers.comparison import Formulation, Scores
from ddenn.streams import NumpyDraws

FUNCTIONS = {"Ellipsoid": 2, "Rotated ellipsoid": 10, "Rosenbrock": 8, "Step ellipsoid": 7, "Attractive sector": 6}
TARGET, MOST_EVALUATIONS = 1e-6, 30_000


def time_to_target(
    function: Function, ranks: int, asynchronous: bool, seconds: Callable[[], float], seed: int
) -> float:
    search = auto_search(Formulation(Space.uniform(function.size, -5, 5)), NumpyDraws(seed, 0), ranks, asynchronous)
    now, asked, under_way = 0.0, 0, list[tuple[float, int, np.ndarray]]()
    while search.error > TARGET:
        if asked > MOST_EVALUATIONS:
            return np.inf
        if asynchronous:
            while len(under_way) < ranks:
                heapq.heappush(under_way, (now + seconds(), asked, search.ask_one()[None]))
                asked += 1
            now, ticket, point = heapq.heappop(under_way)
            search.tell_one(ticket, _scores(function, point))
        else:
            points, free_at = search.ask(), [now] * ranks
            for _ in points:
                heapq.heapreplace(free_at, free_at[0] + seconds())
            now, asked = max(free_at), asked + len(points)
            search.tell(_scores(function, points))
    return now


def _scores(function: Function, points: np.ndarray) -> Scores:
    return Scores(function.distances(points)[:, None], np.zeros((len(points), 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", nargs="+", type=int, default=range(6, 15))
    parser.add_argument("--ranks", type=int, default=16)
    parser.add_argument("--sigma", type=float, default=1.0)
    given, rng = parser.parse_args(), np.random.default_rng(0)

    def seconds() -> float:
        return rng.lognormal(-(given.sigma**2) / 2, given.sigma)

    print("| Function | In rounds | Asynchronous | Ratio |\n|---|--:|--:|--:|")
    for name, number in FUNCTIONS.items():
        functions = [Function(number, instance, 10, "plain") for instance in given.instances]
        rounds, free = (
            np.median([time_to_target(f, given.ranks, schedule, seconds, seed) for seed, f in enumerate(functions)])
            for schedule in (False, True)
        )
        print(f"| {name} | {rounds:.0f} | {free:.0f} | {free / rounds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
