"""The schemes that choose each trial vector's F and CR. To add one, subclass `Fixed` and enter it in ADAPTATIONS.

Arrays have the axes island and member, unless a comment says otherwise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Draws this many arrays of uniform random numbers between 0 and 1.
Fractions = Callable[[int], np.ndarray]


class Fixed:
    """The 2006 paper's scheme, in which F and CR are constants. It is also the base class of the others."""

    forces_crossover = False  # whether one random component of each trial vector is always the mutant's

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        self.first = mutation, crossover  # the initial F and CR

        # The arrays that a checkpoint holds, with islands as their first axis: that for F, that for CR, and a counter.
        self.state: dict[str, np.ndarray] = {}

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        """Gives F and CR for the next generation, as arrays or as one number each."""
        return self.first

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        """Takes the gain of each trial vector over its parent, which is negative where it lost, with its F and CR."""

    def keep(self, members: np.ndarray) -> None:
        """Notes that the islands have shrunk to these of their members."""

    def forget(self, islands: np.ndarray | slice) -> None:
        """Returns these islands to their initial state, for a restart."""
        for array, initial in zip(self.state.values(), (*self.first, 0), strict=False):
            array[islands] = initial


class JDE(Fixed):
    """jDE: each member has its own F and CR, and passes them on with a trial vector that wins (Brest et al. 2006)."""

    forces_crossover = True
    TAU = 0.1  # the chance that F is drawn anew, and likewise CR
    MIN_F = 0.1
    F_RANGE = 0.9

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        super().__init__(mutation, crossover, shape)
        self.state = {"member_f": np.full(shape, float(mutation)), "member_cr": np.full(shape, float(crossover))}

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        coin_f, coin_cr, uniform_f, uniform_cr = fractions(4)
        population = coin_f.shape[1]  # the state keeps its shape when the islands shrink

        f = np.where(coin_f < self.TAU, self.MIN_F + self.F_RANGE * uniform_f, self.state["member_f"][:, :population])
        cr = np.where(coin_cr < self.TAU, uniform_cr, self.state["member_cr"][:, :population])
        return f, cr

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        population = gains.shape[1]
        np.copyto(self.state["member_f"][:, :population], f, where=gains >= 0)
        np.copyto(self.state["member_cr"][:, :population], cr, where=gains >= 0)

    def keep(self, members: np.ndarray) -> None:
        for array in self.state.values():
            array[:, : members.shape[1]] = np.take_along_axis(array, members, axis=1)


class SHADE(Fixed):
    """SHADE: F and CR are drawn around the means that succeeded in recent generations.

    Equation numbers are those of Tanabe and Fukunaga (2014).
    """

    forces_crossover = True
    MEMORY_SIZE = 6  # H, the number of generations whose means are remembered
    SCALE = 0.1  # of the distributions of F and CR

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        super().__init__(mutation, crossover, shape)
        islands = shape[0]
        self.state = {
            "memory_f": np.full((islands, self.MEMORY_SIZE), float(mutation)),
            "memory_cr": np.full((islands, self.MEMORY_SIZE), float(crossover)),
            "memory_next": np.zeros(islands, np.int64),
        }

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        for_entry, for_f, radius, angle = fractions(4)
        entry = np.arange(len(for_entry))[:, None], (for_entry * self.MEMORY_SIZE).astype(np.intp)
        mean_f = self.state["memory_f"][entry]
        mean_cr = self.state["memory_cr"][entry]

        # CR is normal (eq. 1), by the Box-Muller transform.
        cr = mean_cr + self.SCALE * np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)

        # F is Cauchy (eq. 2), by the inverse of its distribution function over the positive values.
        angle_of_zero = np.arctan(mean_f / -self.SCALE)
        f = mean_f + self.SCALE * np.tan(angle_of_zero + for_f * (np.pi / 2 - angle_of_zero))
        return np.minimum(f, 1), np.minimum(np.maximum(cr, 0), 1)

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        weights = np.minimum(np.maximum(gains, 0), 1e300)
        islands = np.flatnonzero(weights.max(axis=1) > 1e-300)  # those on which a trial vector has won
        entries = self.state["memory_next"][islands]

        for name, used in (("memory_f", f), ("memory_cr", cr)):
            weighted = weights * used
            lehmer_mean = (weighted * used).sum(axis=1) / np.maximum(weighted.sum(axis=1), 1e-308)  # eqs. 7 to 9
            self.state[name][islands, entries] = lehmer_mean[islands]

        self.state["memory_next"][islands] = (entries + 1) % self.MEMORY_SIZE


ADAPTATIONS: dict[str, type[Fixed]] = {"none": Fixed, "jde": JDE, "shade": SHADE}
