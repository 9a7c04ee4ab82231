"""JADE's external archive (Zhang and Sanderson 2009): beaten parents, kept to make differences more varied."""

import numpy as np


class Archive:
    """An archive for each island, with room for `per_member` points for each of its members.

    The arguments named `fractions` have a uniform random number for each member of each island.
    """

    def __init__(self, per_member: float, islands: int, population: int, variables: int) -> None:
        self.per_member = per_member
        self.points = np.zeros((islands, self._capacity(population), variables))
        self.count = np.zeros(islands, np.int64)

    def _capacity(self, population: int) -> int:
        return max(1, round(self.per_member * population))

    def mix_into(self, donors: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Turns `donors`, which were drawn from the members, into a draw from the members and the archive together."""
        islands, population = fractions.shape
        rows = (fractions * (population + self.count[:, None])).astype(np.intp) - population  # negative for a member
        archived = self.points[np.arange(islands)[:, None], np.maximum(rows, 0)]
        return np.where((rows >= 0)[..., None], archived, donors)

    def add(self, parents: np.ndarray, lost: np.ndarray, fractions: np.ndarray) -> None:
        """Adds the parents that have `lost`. Once an island's archive is full, each replaces a random point."""
        capacity = self._capacity(lost.shape[1])
        rows = self.count[:, None] + lost.cumsum(axis=1) - 1
        self.count[:] = np.minimum(rows[:, -1] + 1, capacity)

        rows = np.where(rows < capacity, rows, (fractions * capacity).astype(np.intp))
        self.points[lost.nonzero()[0], rows[lost]] = parents[lost]
