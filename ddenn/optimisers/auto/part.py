"""What a part of the default search is, and what it may know. All points here are points of the `Box`."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.comparison import Formulation, Scores
from ddenn.streams import START, Draws

_MOST_POINTS, _MOST_VALUES = 1024, 2**22  # in one round, unless `parallel` points are more
_HALVED_AFTER = 15  # restarts
_NUDGES = 1e-12, 2e-12  # of a variable's range, for each further try of a point that fails
_MOST_VAIN_RETRIES = 8  # beyond those that have helped
URGENT = 30.0  # the priority of a part that expects to improve the best point within a few rounds


class Batch(NamedTuple):
    """Points as they were scored, so within the bounds and with their integers rounded."""

    points: np.ndarray
    errors: np.ndarray  # single errors; those of infeasible points are huge, so rank them and do not subtract them
    scores: Scores

    def rows(self, rows: Any) -> "Batch":
        """Those that a slice, a mask or an array of places names."""
        return Batch(self.points[rows], self.errors[rows], self.scores.rows(rows))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        points, errors, scores = zip(*batches, strict=True)
        return Batch(np.concatenate(points), np.concatenate(errors), Scores.joined(scores))


class Run:
    """What all parts of one run share. Only the portfolio changes its best point and its counts of evaluations."""

    def __init__(self, formulation: Formulation, draws: Draws, parallel: int, asynchronous: bool) -> None:
        self.formulation, self.box = formulation, Box(formulation)
        self.parallel, self.asynchronous = parallel, asynchronous
        self.rng = draws.generator(0, START)
        self.most_points = self.whole_rounds(min(_MOST_POINTS, _MOST_VALUES / formulation.space.size))  # in a round
        self.reserved = 0  # places in each round that go to scoring the leaders again
        self.evaluations = 0  # told so far, with those of a warm start
        self.vain_retries = 0  # further tries of failed points that failed too, less those that did not
        self.best: Batch | None = None  # one row, once an error below infinity has been told
        self.error = np.inf  # of `best`

    def whole_rounds(self, count: float) -> int:
        """The least multiple of `parallel` that holds this many points."""
        return self.parallel * int(-(-count // self.parallel))


def faded(priority: float, restarts: int) -> float:
    """The priority of a local search, which falls as ever more of them have been tried."""
    return priority / (1 + restarts / _HALVED_AFTER)


def scale_at(point: np.ndarray, restarts: int) -> float:
    """The unit of a local search's first steps. Half go by the point's own size, in case the box is far too wide."""
    size = float(np.abs(point).max())
    return min(1.0, 10 * size) if size > 1e-140 and restarts % 4 > 1 else 1.0


class Part:
    """One of the searches that share a run's budget.

    Parts get evaluations in proportion to their priorities. The part whose turn it is gives all the points that it has
    ready, and the next ones fill the round up to a multiple of `parallel`.
    """

    priority = 1.0  # may change at any time; a part with a priority of 0 is not asked
    movable = False  # whether a point that has been scored before may be replaced by a new one nearby
    restarts = 0

    def __init__(self, run: Run) -> None:
        self.run, self.box, self.rng = run, run.box, run.rng

    def ask(self, limit: int) -> np.ndarray | None:
        """Between 1 and `most` points, or None while it waits. Earlier points may still be under way."""
        raise NotImplementedError

    def tell(self, first: int, batch: Batch) -> None:
        """Takes the points of one `ask`, or the first of them at the end of the budget.

        `first` is the number of points that it gave before them. Batches may come in any order.
        `run.best` already takes them into account.
        """

    def warm_start(self, batch: Batch) -> None:
        """Takes evaluations that were made before the run."""

    def observe(self, batch: Batch) -> None:
        """Is shown every evaluation, whichever part asked for it, and those of a warm start."""

    def nominee(self) -> np.ndarray | None:
        """Under noise, the point that it takes to be its best on average."""
        return None

    def diversity(self) -> float | None:
        """In the units of the space, if this part has a population. The trace takes the first part's that has one."""
        return None

    def estimates(self) -> dict[str, Any]:
        """Its share of `AnytimeSearch.estimates`."""
        return {}


Steps = Generator[np.ndarray | None, Batch, Any]


class GeneratorPart(Part):
    """A part that is written as a generator: `batch = yield points` waits until all those points are scored.

    It may yield any number of rows, which can take several rounds. `yield None` passes its turn. When the generator
    ends, the part is not asked again.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._steps = self._with_retries(self.steps())
        self._points: np.ndarray | None = None
        self._given = self._start = self._missing = 0  # `_start` points were given before those of this step
        self._told: dict[int, Batch] = {}

    def steps(self) -> Steps:
        raise NotImplementedError

    def _with_retries(self, steps: Steps) -> Steps:
        """A fragile simulator fails at scattered points, and one missing difference would spoil a whole slope.

        So a point that fails is tried again right beside its place. That stops if it seldom helps, as in a region that
        cannot be scored at all.
        """
        batch: Any = None
        may_move = not self.box.integer.all() and not self.run.formulation.noisy  # a race scores exact points
        while True:
            try:
                points = steps.send(batch)
            except StopIteration:
                return
            batch = yield points
            for nudge in _NUDGES if points is not None and may_move else ():
                failed = np.flatnonzero(batch.errors == np.inf)
                if not len(failed) or self.run.vain_retries > _MOST_VAIN_RETRIES:
                    break
                inwards = np.where(self.box.integer, 0, np.sign(self.box.low + 0.5 - batch.points[failed]))
                again = yield batch.points[failed] + nudge * inwards
                self.run.vain_retries += int(np.where(again.errors == np.inf, 1, -1).sum())
                rows = np.arange(len(batch.errors))
                rows[failed] = len(rows) + np.arange(len(failed))
                batch = Batch.joined([batch, again]).rows(rows)

    def _advance(self, batch: Any) -> None:
        try:
            self._points = self._steps.send(batch)
        except StopIteration:
            self._points, self.priority = None, 0.0
        self._start, self._told = self._given, {}
        self._missing = 0 if self._points is None else len(self._points)

    def ask(self, limit: int) -> np.ndarray | None:
        if self._points is None:
            self._advance(None)
        if self._points is None:
            return None
        points = self._points[self._given - self._start :][:limit]
        self._given += len(points)
        return points if len(points) else None

    def tell(self, first: int, batch: Batch) -> None:
        self._told[first] = batch
        self._missing -= len(batch.errors)
        if not self._missing:
            self._advance(Batch.joined([self._told[place] for place in sorted(self._told)]))
