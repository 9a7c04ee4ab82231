"""Shares a run's evaluations among its parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.part import URGENT, Batch, Part, Run
from ddenn.optimisers.auto.visited import Visited
from ddenn.optimisers.comparison import Scores

_REWARD = 3.0  # multiplies the priority of the part that last improved the best point
_REWARD_LASTS = 1.25  # until the run has grown by this factor
_ALL_BUT_EQUAL = 1e-11  # of an error's size; a smaller improvement earns no reward
_MOST_COPIES = 4
_FREE_TRIES = 32  # copies that may be tried before any has paid
_TRIES_A_WIN = 12  # further tries earned by a copy that ends before its original
_TRIES_A_POINT = 0.02  # further tries earned by each original, in case run times change their nature


class Asked(NamedTuple):
    part: int
    first: int  # how many points the part gave before these
    points: np.ndarray  # in the problem's own space
    is_copy: bool = False


class _Stragglers:
    """Without rounds, a part that needs all of its points waits for the slowest. A second try often ends sooner.

    This offers copies of awaited points, with a real variable moved in its last digits. Where run times
    depend on the point and not on chance, copies never win, and so almost none are offered.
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


class Portfolio:
    """An `AnytimeSearch` made of parts. At least one of them must always have points to give.

    Parts meet infinite errors and overflows as a matter of course, so numpy's warnings are off while they work.
    """

    def __init__(self, run: Run, parts: Sequence[Part]) -> None:
        self.run, self.parts = run, list(parts)
        self.best, self.error = run.box.to_space(run.box.low + 0.5), np.inf
        self.given = [0] * len(parts)  # points, by each part
        self._ahead = [0.0] * len(parts)  # evaluations that each has had beyond its share
        self._rewarded, self._rewarded_until = 0, 0.0
        # Under noise a new best may be luck, and with several objectives it is only one end of the front.
        self._reward = 1 if run.formulation.noisy or run.formulation.objectives > 1 else _REWARD
        self._visited = None if run.formulation.noisy else Visited(run.box, run.rng)
        self._round: list[Asked] = []
        self._under_way: dict[int, Asked] = {}
        self._tickets, self._stragglers = 0, _Stragglers(run.box)

    @property
    def restarts(self) -> int:
        return sum(part.restarts for part in self.parts)

    @np.errstate(all="ignore")
    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        if not len(points):
            return
        if self._visited:
            self._visited.add(points)
        batch = self._scored(points, scores)
        self._note(points, batch)
        for part in self.parts:
            part.warm_start(batch)
            part.observe(batch)

    def ask(self) -> np.ndarray:
        if not self._round:
            self._round = self._open_round()
            while room := -sum(len(asked.points) for asked in self._round) % self.run.parallel:
                self._round.append(self._next(room))
        return np.concatenate([asked.points for asked in self._round])

    def tell(self, scores: Scores) -> None:
        points = self.ask()[: len(scores.objectives)]
        asked, self._round = self._round, []
        self._take(asked, points, scores)

    def ask_one(self) -> np.ndarray:
        asked = self._under_way[self._tickets] = self._next(1)
        self._tickets += 1
        if not asked.is_copy:
            self._stragglers.expect(asked.part, asked.first, asked.points)
        return asked.points[0].copy()

    def tell_one(self, ticket: int, scores: Scores) -> None:
        asked = self._under_way.pop(ticket)
        awaited = self._stragglers.arrived(asked.part, asked.first, asked.is_copy)
        self._take([asked] if awaited else [], asked.points, scores)

    def diversity(self) -> float:
        return next((spread for part in self.parts if (spread := part.diversity()) is not None), 0.0)

    def estimates(self) -> dict[str, Any]:
        return {name: value for part in self.parts for name, value in part.estimates().items()}

    def _open_round(self) -> list[Asked]:
        return [self._next(self.run.most_points)]

    def _next(self, limit: int) -> Asked:
        """Points from the part that is least ahead of its share, among those that have any."""
        priorities = [part.priority for part in self.parts]
        if self.run.evaluations < self._rewarded_until:
            priorities[self._rewarded] *= self._reward
        waits = sorted(
            (self._ahead[number] / priority, -priority, number)
            for number, priority in enumerate(priorities)
            if priority
        )
        for wait, _, number in waits:
            if asked := self._ask_part(number, limit):
                self._ahead = [
                    max(ahead - wait * priority, 0.0) for ahead, priority in zip(self._ahead, priorities, strict=True)
                ]
                self._ahead[number] += len(asked.points)
                return asked
        raise AssertionError("no part of the search has a point to give")

    @np.errstate(all="ignore")
    def _ask_part(self, number: int, limit: int) -> Asked | None:
        part = self.parts[number]
        if (proposed := part.ask(limit)) is None:
            copy = self._stragglers.copy_for(number) if part.priority >= URGENT else None
            return Asked(number, *copy, is_copy=True) if copy else None
        points = self.run.box.to_space(proposed)
        if self._visited and part.movable:
            self._visited.renew(points)
        elif self._visited:
            self._visited.add(points)
        self.given[number] += len(points)
        return Asked(number, self.given[number] - len(points), points)

    def _scored(self, points: np.ndarray, scores: Scores) -> Batch:
        self.run.evaluations += len(points)
        errors = comparison.as_errors(comparison.single_errors(scores, self.run.formulation))
        return Batch(self.run.box.from_space(points), errors, scores)

    @np.errstate(all="ignore")
    def _take(self, all_asked: list[Asked], points: np.ndarray, scores: Scores) -> None:
        if not len(points):
            return
        batch, start = self._scored(points, scores), 0
        improver = self._note(points, batch)
        for part in self.parts:
            part.observe(batch)
        for asked in all_asked:
            stop = min(start + len(asked.points), len(points))
            if start <= improver < stop:
                self._rewarded, self._rewarded_until = asked.part, _REWARD_LASTS * self.run.evaluations
            if start < stop:
                own = batch if len(all_asked) == 1 else batch.rows(slice(start, stop))
                self.parts[asked.part].tell(asked.first, own)
            start = stop

    def _note(self, points: np.ndarray, batch: Batch) -> int:
        """Keeps the best point. Gives its row if it is clearly better than the last, and otherwise -1."""
        row = int(comparison.best(batch.errors))
        error, before = float(batch.errors[row]), self.run.error
        if not comparison.beats(error, before):
            return -1
        self.best, self.run.best = points[row].copy(), batch.rows([row])
        self.error = self.run.error = error
        return row if before - error > _ALL_BUT_EQUAL * abs(error) else -1
