"""The scheduler that shares a run's evaluations among its parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, Part, Run
from ddenn.optimisers.auto.stragglers import Stragglers
from ddenn.optimisers.auto.tuning import URGENT, Priority
from ddenn.optimisers.auto.visited import Visited
from ddenn.optimisers.comparison import Scores


class Asked(NamedTuple):
    """The points that a part gave in one `ask`."""

    part: int
    first: int  # the number of points that the part gave before these
    points: np.ndarray  # in the problem's own space
    is_copy: bool = False  # whether this is a second try of a late point


class Portfolio:
    """One run of the default search. At least one of its parts must always have points to give.

    All that it does follows from the formulation, the seed and the scores that it is told, in their order. It never
    looks at the budget, so a longer run begins as a shorter one does. It has no saved state: the engine continues a
    run by telling a new portfolio the recorded scores.

    A run uses either `ask` and `tell`, or `ask_one` and `tell_one`. Parts meet infinite errors and overflows as a
    matter of course, so numpy's warnings are off while they work.
    """

    def __init__(self, run: Run, parts: Sequence[Part]) -> None:
        self.run = run
        self.parts = list(parts)
        self.best = run.box.to_space(run.box.middle)  # the run's result so far
        self.error = np.inf  # of `best`
        self._first_error = np.inf  # of the first feasible point

        self.given = [0] * len(parts)  # the number of points from each part
        self._ahead = [0.0] * len(parts)  # the evaluations that each part has had beyond its share
        self._visited = None if run.formulation.noisy else Visited(run.box, run.rng)

        # Under noise a new best may be luck, and with several objectives it is only one end of the front.
        self._reward = 1 if run.formulation.noisy or run.formulation.objectives > 1 else Priority.REWARD
        self._rewarded_part = 0
        self._rewarded_until = 0.0

        self._round: list[Asked] = []
        self._under_way: dict[int, Asked] = {}  # by ticket, in an asynchronous run
        self._next_ticket = 0
        self._stragglers = Stragglers(run.box)

    @property
    def restarts(self) -> int:
        """The number of restarts of all parts together."""
        return sum(part.restarts for part in self.parts)

    @np.errstate(all="ignore")
    def warm_start(self, points: np.ndarray, scores: Scores) -> None:
        """Takes evaluations that were made earlier. It is called before the first ask, or never."""
        if not len(points):
            return
        if self._visited:
            self._visited.add(points)

        batch = self._count(points, scores)
        self._update_best(points, batch)
        for part in self.parts:
            part.warm_start(batch)
            part.observe(batch)

    def ask(self) -> np.ndarray:
        """Gives the next round, which has a multiple of `parallel` points. It stays the same until `tell`."""
        if not self._round:
            self._round = self._open_round()
            while room := -sum(len(asked.points) for asked in self._round) % self.run.parallel:
                self._round.append(self._schedule(room))
        return np.concatenate([asked.points for asked in self._round])

    def tell(self, scores: Scores) -> None:
        """Takes the round's scores. At the end of the budget there are fewer rows, those of its first points."""
        points = self.ask()[: len(scores.objectives)]
        all_asked = self._round
        self._round = []
        self._distribute(all_asked, points, scores)

    def ask_one(self) -> np.ndarray:
        """Gives one more point, however many are under way. Its ticket is the number of points asked before it."""
        asked = self._schedule(1)
        self._under_way[self._next_ticket] = asked
        self._next_ticket += 1

        if not asked.is_copy:
            self._stragglers.expect(asked.part, asked.first, asked.points)
        return asked.points[0].copy()

    def tell_one(self, ticket: int, scores: Scores) -> None:
        """Takes one point's row of scores. Tickets come back in any order."""
        asked = self._under_way.pop(ticket)
        is_awaited = self._stragglers.arrived(asked.part, asked.first, asked.is_copy)
        self._distribute([asked] if is_awaited else [], asked.points, scores)

    def diversity(self) -> float:
        """Gives the diversity of the first part that has a population, for the trace."""
        for part in self.parts:
            if (diversity := part.diversity()) is not None:
                return diversity
        return 0.0

    def estimates(self) -> dict[str, Any]:
        """Gives further columns of /runs, as numbers or arrays whose shapes follow from the formulation alone.

        `local_searches` counts the searches that have converged to the best error. Under noise there are also
        `error_stderr` and `samples`, and with residuals `stderr`, `correlation` and `undetermined`, in the units of
        the space. What is not known yet is NaN.
        """
        estimates = {"local_searches": self._searches_at_best()}
        for part in self.parts:
            estimates |= part.estimates()
        return estimates

    def _searches_at_best(self) -> int:
        if not self.error < comparison.INFEASIBLE:
            return 0
        negligible = comparison.negligible_gain(self._first_error, self.error) + self.run.tolerance(self.error)
        return sum(minimum <= self.error + negligible for minimum in self.run.minima)

    def _open_round(self) -> list[Asked]:
        """Gives the first points of a round, which set its length."""
        return [self._schedule(self.run.max_round)]

    def _schedule(self, limit: int) -> Asked:
        """Takes up to `limit` points from the part whose turn comes first, by weighted fair queueing.

        Each part's lead over its share shrinks at the rate of its priority, and its turn comes when no lead is left.
        A part with an infinite priority always goes first.
        """
        priorities = [part.priority for part in self.parts]
        if self.run.evaluations < self._rewarded_until:
            priorities[self._rewarded_part] *= self._reward

        queue = sorted(
            (self._ahead[number] / priority, -priority, number)
            for number, priority in enumerate(priorities)
            if priority
        )
        for wait, _, number in queue:
            if asked := self._ask_part(number, limit):
                if wait:
                    leads = zip(self._ahead, priorities, strict=True)
                    self._ahead = [max(ahead - wait * priority, 0.0) for ahead, priority in leads]
                self._ahead[number] += len(asked.points)
                return asked
        raise AssertionError("no part of the search has a point to give")

    @np.errstate(all="ignore")
    def _ask_part(self, number: int, limit: int) -> Asked | None:
        """Takes a part's next points. For an urgent part that waits for results, it copies a late point instead."""
        part = self.parts[number]
        proposed = part.ask(limit)
        if proposed is None:
            copy = self._stragglers.copy_for(number) if part.priority >= URGENT else None
            return Asked(number, *copy, is_copy=True) if copy else None

        points = self.run.box.to_space(proposed)
        if self._visited and part.movable:
            self._visited.renew(points)
        elif self._visited:
            self._visited.add(points)

        first = self.given[number]
        self.given[number] += len(points)
        return Asked(number, first, points)

    @np.errstate(all="ignore")
    def _distribute(self, all_asked: list[Asked], points: np.ndarray, scores: Scores) -> None:
        """Shows scored points to all parts, tells each part of its own, and rewards the one that found a new best."""
        if not len(points):
            return

        batch = self._count(points, scores)
        improving_row = self._update_best(points, batch)
        for part in self.parts:
            part.observe(batch)

        start = 0
        for asked in all_asked:
            stop = min(start + len(asked.points), len(points))
            if start <= improving_row < stop:
                self._rewarded_part = asked.part
                self._rewarded_until = Priority.REWARD_LASTS * self.run.evaluations
            if start < stop:
                own = batch if len(all_asked) == 1 else batch.rows(slice(start, stop))
                self.parts[asked.part].tell(asked.first, own)
            start = stop

        if self.run.formulation.random and (result := self._result()):
            self.best = self.run.box.to_space(result.points[0])
            self.error = float(result.errors[0])

    def _result(self) -> Batch | None:
        """Gives the row that stands for the result under noise, where the best score may be luck."""
        return self.run.estimate or self.run.best

    def _count(self, points: np.ndarray, scores: Scores) -> Batch:
        """Counts the evaluations, and gives them as the parts see them."""
        self.run.evaluations += len(points)
        errors = comparison.as_errors(comparison.single_errors(scores, self.run.formulation))

        if self._first_error == np.inf and (feasible := errors < comparison.INFEASIBLE).any():
            self._first_error = float(errors[feasible][0])
        self.run.jitter.observe(errors)
        return Batch(self.run.box.from_space(points), errors, scores)

    def _update_best(self, points: np.ndarray, batch: Batch) -> int:
        """Keeps the best point. Gives its row if it is clearly better than the last, and otherwise -1."""
        row = int(comparison.best(batch.errors))
        error = float(batch.errors[row])
        if not comparison.beats(error, self.run.error):
            return -1

        gain = self.run.error - error
        self.run.best = batch.rows([row])
        self.run.error = error
        self.best = points[row].copy()
        self.error = error
        return row if gain > Priority.MIN_REWARDED_GAIN * abs(error) + self.run.tolerance(error) else -1
