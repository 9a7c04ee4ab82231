"""The mutations. To add one, write its formula and enter it in MUTATIONS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Parents(NamedTuple):
    """What a mutant is made from. Each array has the axes island, member and variable, or broadcasts to them."""

    own: np.ndarray
    best: np.ndarray  # of the member's island
    r: list[np.ndarray]  # random members of that island, which differ from each other and from `own`
    f: np.ndarray | float  # the mutation constant F
    pbest: Callable[[], np.ndarray]  # draws one of the island's best few members


def dde1(p: Parents) -> np.ndarray:
    return p.best + p.f * (p.r[0] - p.r[1])  # eq. 1


def dde2(p: Parents) -> np.ndarray:
    return p.r[0] + p.f * (p.r[1] - p.r[2])  # eq. 2


def current_to_best(p: Parents) -> np.ndarray:
    return p.own + p.f * (p.best - p.own + p.r[0] - p.r[1])


def best2(p: Parents) -> np.ndarray:
    return p.best + p.f * (p.r[0] - p.r[1] + p.r[2] - p.r[3])


def rand2(p: Parents) -> np.ndarray:
    return p.r[0] + p.f * (p.r[1] - p.r[2] + p.r[3] - p.r[4])


def current_to_pbest(p: Parents) -> np.ndarray:
    return p.own + p.f * (p.pbest() - p.own + p.r[0] - p.r[1])  # Zhang and Sanderson 2009


class Mutation(NamedTuple):
    formula: Callable[[Parents], np.ndarray]
    donors: int  # how many of `r` it uses


MUTATIONS = {
    "dde1": Mutation(dde1, 2),
    "dde2": Mutation(dde2, 3),
    "current-to-best": Mutation(current_to_best, 2),
    "best2": Mutation(best2, 4),
    "rand2": Mutation(rand2, 5),
    "current-to-pbest": Mutation(current_to_pbest, 2),
}


def distinct_others(words: np.ndarray) -> list[np.ndarray]:
    """For each member, the numbers of others, no two the same. `words` has the axes island, donor and member."""
    _, donors, population = words.shape
    # Each draw is a place among the members not yet taken (a Lehmer code), so step over those that were.
    places = [np.arange(population)]
    places += [((words[:, donor] >> 12) * (population - 1 - donor)) >> 20 for donor in range(donors)]
    picks = []
    for donor in range(1, donors + 1):
        pick = places[donor]
        for earlier in reversed(places[:donor]):
            pick = pick + (pick >= earlier)
        picks.append(pick)
    return picks
