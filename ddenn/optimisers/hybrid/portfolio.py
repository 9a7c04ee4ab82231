"""Shares a run's evaluations among its parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.comparison import Scores
from ddenn.optimisers.hybrid.part import Batch, Part, Run
from ddenn.optimisers.hybrid.visited import Visited

_MOST_VALUES = 2**22  # in the points of one round, unless `parallel` points hold more
_MOST_POINTS = 1024
_REWARD = 3.0  # multiplies the claim of the part that last improved the best point
_ALL_BUT_EQUAL = 1e-11  # of an error's size; a smaller improvement earns no reward


class _Asked(NamedTuple):
    part: int
    first: int  # how many points the part gave before these
    points: np.ndarray  # in the problem's own space


class Portfolio:
    """An `AnytimeSearch` made of parts. At least one of them must always have points to give."""

    def __init__(self, run: Run, parts: Sequence[Part]) -> None:
        self.run, self.parts = run, list(parts)
        self.best, self.error = run.box.to_space(run.box.low + 0.5), np.inf
        self.given = [0] * len(parts)  # points, by each part
        self._ahead = [0.0] * len(parts)  # evaluations that each has had beyond its share
        self._rewarded = -1
        self._visited = None if run.formulation.noisy else Visited(run.box, run.rng)
        self._most = run.whole_rounds(min(_MOST_POINTS, _MOST_VALUES / run.formulation.space.size))
        self._round: list[_Asked] = []
        self._under_way: dict[int, _Asked] = {}

    @property
    def restarts(self) -> int:
        return sum(part.restarts for part in self.parts)

    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        if not len(points):
            return
        if self._visited:
            self._visited.add(points)
        batch = self._scored(points, scores)
        self._note(points, batch)
        for part in self.parts:
            part.warm_start(batch)
            part.see(batch)

    def ask(self) -> np.ndarray:
        if not self._round:
            self._round.append(self._next(self._most))
            while room := -sum(len(asked.points) for asked in self._round) % self.run.parallel:
                self._round.append(self._next(room))
        return np.concatenate([asked.points for asked in self._round])

    def tell(self, scores: Scores) -> None:
        points = self.ask()[: len(scores.objectives)]
        asked, self._round = self._round, []
        self._take(asked, points, scores)

    def ask_one(self) -> np.ndarray:
        ticket = sum(self.given)
        asked = self._under_way[ticket] = self._next(1)
        return asked.points[0].copy()

    def tell_one(self, ticket: int, scores: Scores) -> None:
        asked = self._under_way.pop(ticket)
        self._take([asked], asked.points, scores)

    def diversity(self) -> float:
        return next((spread for part in self.parts if (spread := part.diversity()) is not None), 0.0)

    def estimates(self) -> dict[str, Any]:
        return {name: value for part in self.parts for name, value in part.estimates().items()}

    def _next(self, most: int) -> _Asked:
        """Points from the part that is least ahead of its share, among those that have any."""
        claims = [part.claim * (_REWARD if number == self._rewarded else 1) for number, part in enumerate(self.parts)]
        waits = sorted((self._ahead[number] / claim, -claim, number) for number, claim in enumerate(claims) if claim)
        for wait, _, number in waits:
            if (proposed := self.parts[number].ask(most)) is not None:
                self._ahead = [max(ahead - wait * claim, 0.0) for ahead, claim in zip(self._ahead, claims, strict=True)]
                self._ahead[number] += len(proposed)
                return self._allowed(number, proposed)
        raise AssertionError("no part of the search has a point to give")

    def _allowed(self, number: int, proposed: np.ndarray) -> _Asked:
        points = self.run.box.to_space(proposed)
        if self._visited and self.parts[number].movable:
            self._visited.renew(points)
        elif self._visited:
            self._visited.add(points)
        self.given[number] += len(points)
        return _Asked(number, self.given[number] - len(points), points)

    def _scored(self, points: np.ndarray, scores: Scores) -> Batch:
        self.run.evaluations += len(points)
        errors = comparison.as_errors(comparison.single_errors(scores, self.run.formulation))
        return Batch(self.run.box.from_space(points), errors, scores)

    def _take(self, all_asked: list[_Asked], points: np.ndarray, scores: Scores) -> None:
        if not len(points):
            return
        batch, start = self._scored(points, scores), 0
        improver = self._note(points, batch)
        for part in self.parts:
            part.see(batch)
        for asked in all_asked:
            stop = min(start + len(asked.points), len(points))
            if start <= improver < stop:
                self._rewarded = asked.part
            if start < stop:
                own = batch if len(all_asked) == 1 else batch.rows(slice(start, stop))
                self.parts[asked.part].tell(asked.first, own)
            start = stop

    def _note(self, points: np.ndarray, batch: Batch) -> int:
        """Keeps the best point. Gives its row if it is clearly better than the last, and otherwise -1."""
        row = int(comparison.best(batch.errors))
        error, before = float(batch.errors[row]), self.error
        if not comparison.beats(error, before):
            return -1
        self.best, self.run.best = points[row].copy(), batch.rows([row])
        self.error = self.run.error = error
        return row if before - error > _ALL_BUT_EQUAL * abs(error) else -1
