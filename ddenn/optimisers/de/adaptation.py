"""Where each trial vector's F and CR come from. To add a scheme, subclass `Fixed` and enter it in ADAPTATIONS.

Arrays have the axes island and member, unless a comment says otherwise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Draws this many arrays of random fractions.
Fractions = Callable[[int], np.ndarray]


class Fixed:
    """The paper's scheme: two constants."""

    forces_crossover = False  # whether one random component of each trial vector is always the mutant's

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        self.first = mutation, crossover
        self.state: dict[str, np.ndarray] = {}  # arrays with islands as their first axis, which checkpoints hold

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        """F and CR."""
        return self.first

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        """`gains` say how much better each trial vector was than its parent, and are negative where it lost."""

    def keep(self, members: np.ndarray) -> None:
        """The islands have shrunk to these of their members."""

    def forget(self, islands: np.ndarray | slice) -> None:
        """These islands start anew."""
        for array, first in zip(self.state.values(), (*self.first, 0), strict=False):
            array[islands] = first


class JDE(Fixed):
    """Each member has its own F and CR, and passes them on with a trial vector that wins (Brest et al. 2006)."""

    forces_crossover = True

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        super().__init__(mutation, crossover, shape)
        self.state = {"member_f": np.full(shape, float(mutation)), "member_cr": np.full(shape, float(crossover))}

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        new_f, new_cr, f, cr = fractions(4)
        own_f, own_cr = (array[:, : f.shape[1]] for array in self.state.values())
        return np.where(new_f < 0.1, 0.1 + 0.9 * f, own_f), np.where(new_cr < 0.1, cr, own_cr)

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        for array, used in zip(self.state.values(), (f, cr), strict=True):
            np.copyto(array[:, : gains.shape[1]], used, where=gains >= 0)

    def keep(self, members: np.ndarray) -> None:
        for array in self.state.values():
            array[:, : members.shape[1]] = np.take_along_axis(array, members, axis=1)


class SHADE(Fixed):
    """F and CR are drawn around means that succeeded in recent generations (Tanabe and Fukunaga 2014)."""

    forces_crossover = True
    _MEMORY = 6

    def __init__(self, mutation: float, crossover: float, shape: tuple[int, int]) -> None:
        super().__init__(mutation, crossover, shape)
        memory = shape[0], self._MEMORY
        self.state = {
            "memory_f": np.full(memory, float(mutation)),
            "memory_cr": np.full(memory, float(crossover)),
            "memory_next": np.zeros(shape[0], np.int64),
        }

    def draw(self, fractions: Fractions) -> tuple[Any, Any]:
        which, for_f, radius, angle = fractions(4)
        entry = np.arange(len(which))[:, None], (which * self._MEMORY).astype(np.intp)
        mean_f, mean_cr = self.state["memory_f"][entry], self.state["memory_cr"][entry]
        # F has a Cauchy distribution without its negative part, and CR a normal one. Both have a scale of 0.1.
        lowest = np.arctan(mean_f / -0.1)
        f = mean_f + 0.1 * np.tan(lowest + for_f * (np.pi / 2 - lowest))
        cr = mean_cr + 0.1 * np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return np.minimum(f, 1), np.minimum(np.maximum(cr, 0), 1)

    def learn(self, f: Any, cr: Any, gains: np.ndarray) -> None:
        weights = np.minimum(np.maximum(gains, 0), 1e300)
        islands = np.flatnonzero(weights.max(axis=1) > 1e-300)
        entry = islands, self.state["memory_next"][islands]
        for name, used in (("memory_f", f), ("memory_cr", cr)):
            weighted = weights * used
            lehmer_mean = (weighted * used).sum(axis=1) / np.maximum(weighted.sum(axis=1), 1e-308)
            self.state[name][entry] = lehmer_mean[islands]
        self.state["memory_next"][islands] = (entry[1] + 1) % self._MEMORY


ADAPTATIONS: dict[str, type[Fixed]] = {"none": Fixed, "jde": JDE, "shade": SHADE}
