"""Speculative copies of late evaluations, for asynchronous runs."""

import numpy as np

from ddenn.optimisers.auto import tuning
from ddenn.optimisers.auto.box import Box


class Stragglers:
    """The points that are under way, and the credit from which copies of them are paid.

    A part that needs all of its points waits for the slowest, and a second try of that point often ends sooner. Where
    run times depend on the point and not on chance, copies never win, so the credit runs out and almost none are made.

    A point is known by its part and by its number among that part's points. It is in the problem's own space.
    """

    def __init__(self, box: Box) -> None:
        self._box = box
        self._reals = np.flatnonzero(~box.integer)
        self._awaited: dict[tuple[int, int], tuple[int, np.ndarray]] = {}  # the number of copies, and the last one
        self._credit = float(tuning.Stragglers.INITIAL_CREDIT)

    def expect(self, part: int, number: int, point: np.ndarray) -> None:
        """Notes that the evaluation of a point has begun."""
        self._awaited[part, number] = 0, point
        self._credit = min(self._credit + tuning.Stragglers.CREDIT_PER_POINT, tuning.Stragglers.MAX_CREDIT)

    def copy_for(self, part: int) -> tuple[int, np.ndarray] | None:
        """Copies the part's awaited point that has the fewest copies, if credit is left. Gives its number too."""
        awaited = [(copies, number) for (owner, number), (copies, _) in self._awaited.items() if owner == part]
        if not awaited or not len(self._reals) or self._credit < 1:
            return None

        copies, number = min(awaited)
        if copies >= tuning.Stragglers.MAX_COPIES:
            return None

        point = self._nudged(self._awaited[part, number][1])
        self._awaited[part, number] = copies + 1, point
        self._credit -= 1
        return number, point

    def arrived(self, part: int, number: int, is_copy: bool) -> bool:
        """Notes a result, and says whether it is the first for its point."""
        is_first = self._awaited.pop((part, number), None) is not None
        if is_first and is_copy:
            self._credit += tuning.Stragglers.CREDIT_PER_WIN
        return is_first

    def _nudged(self, point: np.ndarray) -> np.ndarray:
        """Moves the first real variable inwards by its last digit, so that the engine sees a new point."""
        variable = self._reals[0]
        in_lower_half = self._box.from_space(point)[0, variable] < self._box.middle[variable]

        nudged = point.copy()
        column = self._box.free[variable]
        nudged[0, column] = np.nextafter(point[0, column], np.inf if in_lower_half else -np.inf)
        return nudged
