"""Parents that lost to their trial vectors, kept to make differences more varied (Zhang and Sanderson 2009)."""

import numpy as np


class Archive:
    def __init__(self, per_member: float, islands: int, population: int, variables: int) -> None:
        self.per_member = per_member
        self.points = np.zeros((islands, self._room(population), variables))
        self.count = np.zeros(islands, np.int64)

    def _room(self, population: int) -> int:
        return max(1, round(self.per_member * population))

    def mix_into(self, donors: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Makes `donors`, which were drawn from the members, a draw from members and archive together."""
        islands, population = fractions.shape
        places = (fractions * (population + self.count[:, None])).astype(np.intp) - population
        stored = self.points[np.arange(islands)[:, None], np.maximum(places, 0)]
        return np.where((places >= 0)[..., None], stored, donors)

    def add(self, parents: np.ndarray, lost: np.ndarray, fractions: np.ndarray) -> None:
        """Once an island's archive is full, each new point replaces a random one."""
        room = self._room(lost.shape[1])
        places = self.count[:, None] + lost.cumsum(axis=1) - 1
        self.count[:] = np.minimum(places[:, -1] + 1, room)
        places = np.where(places < room, places, (fractions * room).astype(np.intp))
        self.points[lost.nonzero()[0], places[lost]] = parents[lost]
