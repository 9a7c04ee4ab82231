"""Without rounds, a part that needs all of its points still waits for the slowest. A second try often ends sooner."""

import numpy as np

from ddenn.optimisers.hybrid.box import Box

_MOST_COPIES = 4
_FREE_TRIES = 32  # copies that may be tried before any has paid
_TRIES_A_WIN = 12  # further tries earned by a copy that ends before its original
_TRIES_A_POINT = 0.02  # further tries earned by each original, in case run times change their nature


class Stragglers:
    """Offers copies of points that are awaited, with a real variable moved in its last digits.

    Where run times depend on the point and not on chance, copies never win, and so almost none are offered.
    """

    def __init__(self, box: Box) -> None:
        self._box, self._real = box, np.flatnonzero(~box.integer)
        self._awaited: dict[tuple[int, int], tuple[int, np.ndarray]] = {}  # by part and number: copies, and the point
        self._tries = float(_FREE_TRIES)

    def expect(self, part: int, number: int, point: np.ndarray) -> None:
        self._awaited[part, number] = 0, point
        self._tries = min(self._tries + _TRIES_A_POINT, 4 * _FREE_TRIES)

    def copy_for(self, part: int) -> tuple[int, np.ndarray] | None:
        """The number of the part's point that has the fewest copies, and one more copy of it."""
        awaited = [(copies, number) for (owner, number), (copies, _) in self._awaited.items() if owner == part]
        if not awaited or not len(self._real) or self._tries < 1 or min(awaited)[0] >= _MOST_COPIES:
            return None
        (copies, number), box, variable = min(awaited), self._box, self._real[0]
        point, place = self._awaited[part, number][1].copy(), box.free[variable]
        in_lower_half = box.from_space(point)[0, variable] < box.low[variable] + 0.5
        point[0, place] = np.nextafter(point[0, place], np.inf if in_lower_half else -np.inf)
        self._awaited[part, number], self._tries = (copies + 1, point), self._tries - 1
        return number, point

    def arrived(self, part: int, number: int, is_copy: bool) -> bool:
        """Whether this is the first result for the point."""
        first = self._awaited.pop((part, number), None) is not None
        self._tries += _TRIES_A_WIN * (first and is_copy)
        return first
