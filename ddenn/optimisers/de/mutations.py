"""The mutations. To add one, write its formula and enter it in MUTATIONS.

Equation numbers are those of Epitropakis, Plagianakos and Vrahatis (2006).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Parents(NamedTuple):
    """The vectors from which mutants are made. Each has the axes island, member and variable, or broadcasts to them."""

    own: np.ndarray  # the target vector, which the trial vector would replace
    best: np.ndarray  # of the member's island
    r: list[np.ndarray]  # random members of that island, which differ from each other and from `own`
    f: np.ndarray | float  # the mutation constant F
    pbest: Callable[[], np.ndarray]  # draws one of the island's best few members


def dde1(p: Parents) -> np.ndarray:
    """DE/best/1 (eq. 1)."""
    return p.best + p.f * (p.r[0] - p.r[1])


def dde2(p: Parents) -> np.ndarray:
    """DE/rand/1 (eq. 2)."""
    return p.r[0] + p.f * (p.r[1] - p.r[2])


def current_to_best(p: Parents) -> np.ndarray:
    """DE/current-to-best/1."""
    return p.own + p.f * (p.best - p.own + p.r[0] - p.r[1])


def best2(p: Parents) -> np.ndarray:
    """DE/best/2."""
    return p.best + p.f * (p.r[0] - p.r[1] + p.r[2] - p.r[3])


def rand2(p: Parents) -> np.ndarray:
    """DE/rand/2."""
    return p.r[0] + p.f * (p.r[1] - p.r[2] + p.r[3] - p.r[4])


def current_to_pbest(p: Parents) -> np.ndarray:
    """DE/current-to-pbest/1, the mutation of JADE (Zhang and Sanderson 2009)."""
    return p.own + p.f * (p.pbest() - p.own + p.r[0] - p.r[1])


class Mutation(NamedTuple):
    """A row of the table of mutations."""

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
    """Draws the indices r1, r2 and so on for each member. They differ from each other and from the member's own.

    `words` has random 32-bit integers, with the axes island, donor and member.
    """
    _, donors, population = words.shape

    # Each draw is a place among the members that are not yet taken, so together they are a Lehmer code.
    places = [np.arange(population)]
    places += [((words[:, donor] >> 12) * (population - 1 - donor)) >> 20 for donor in range(donors)]

    # To decode it, step over the members that were taken earlier.
    picks = []
    for donor in range(1, donors + 1):
        pick = places[donor]
        for earlier in reversed(places[:donor]):
            pick = pick + (pick >= earlier)
        picks.append(pick)
    return picks
