"""The base classes of the default search's parts, and the state that they share.

All points here are in the coordinates of the `Box`.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers.auto import tuning
from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.jitter import Jitter
from ddenn.optimisers.auto.tuning import URGENT, Convergence, Priority, Retries, Rounds
from ddenn.optimisers.comparison import INFEASIBLE, Formulation, Scores
from ddenn.streams import START, Draws

__all__ = ["URGENT", "Batch", "GeneratorPart", "Part", "Run", "Steps", "faded", "local_scale"]


class Batch(NamedTuple):
    """Points as they were scored, so within the bounds and with their integers rounded."""

    points: np.ndarray
    errors: np.ndarray  # single errors; those of infeasible points are huge, so rank them and do not subtract them
    scores: Scores

    def rows(self, rows: Any) -> "Batch":
        """Gives the points that a slice, a mask or an array of indices selects."""
        return Batch(self.points[rows], self.errors[rows], self.scores.rows(rows))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        """Gives one batch with the points of all, in their order."""
        if len(batches) == 1:
            return batches[0]

        points, errors, scores = zip(*batches, strict=True)
        return Batch(np.concatenate(points), np.concatenate(errors), Scores.joined(scores))


class Run:
    """The state that all parts of one run share. Only the portfolio changes the best point and `evaluations`."""

    def __init__(self, formulation: Formulation, draws: Draws, parallel: int, asynchronous: bool) -> None:
        self.formulation = formulation
        self.box = Box(formulation)
        self.rng = draws.generator(0, START)

        # The user's first step, in the coordinates of the box.
        self.step: float | None = None
        if formulation.step and self.box.size:
            self.step = min(formulation.step / float(np.exp(np.log(self.box.widths).mean())), 0.5)

        self.parallel = parallel
        self.asynchronous = asynchronous
        self.max_round = self.whole_rounds(min(Rounds.MAX_POINTS, Rounds.MAX_VALUES / formulation.space.size))
        self.reserved = 0  # the places in each round that the race takes, under noise

        # Under noise, a part that has located the minimum by averaging gives the result, as one row of mean scores.
        self.estimate: Batch | None = None

        self.evaluations = 0  # told so far, with those of a warm start
        self.failed_retries = 0  # further tries of failed points that failed too, less those that succeeded
        self.best: Batch | None = None  # one row, once a finite error has been told
        self.error = np.inf  # of `best`
        self.minima: list[float] = []  # parts add the error at which each of their searches has converged
        self.settled: np.ndarray | None = None  # the end of a local search, whose integers' neighbours have all lost
        self.jitter = Jitter(0.0 if formulation.noisy else formulation.noise)

    def whole_rounds(self, count: float) -> int:
        """Rounds a number of points up to a multiple of `parallel`."""
        return self.parallel * int(-(-count // self.parallel))

    def tolerance(self, error: float) -> float:
        """Gives the difference by which jitter alone can set two errors of this size apart."""
        return tuning.Jitter.SIGNIFICANT * self.jitter.at(error)

    def has_settled_integers(self, point: np.ndarray) -> bool:
        """Says whether a point has no integers, or those of `settled`. Only then can it be called a minimum."""
        if not self.box.any_integer:
            return True
        return self.settled is not None and bool((point == self.settled)[self.box.integer].all())

    def gap_to_best(self, error: float) -> float:
        """Gives how far an error is behind the best, beyond what jitter explains. It is not positive if it leads."""
        return error - self.error - self.tolerance(self.error)

    def has_converged(self, lowest: float, highest: float, hopeless: float) -> bool:
        """Says whether a population whose errors span this range has nothing more to find.

        That is so if they are all but equal, or differ by less than the share `hopeless` of their gap to the best.
        """
        # An infeasible error cannot be set against a feasible one, so its gap is its violation.
        comparable = lowest < INFEASIBLE or self.error >= INFEASIBLE
        gap = lowest - self.error if comparable else lowest

        tolerance = max(Convergence.RELATIVE_TOLERANCE * abs(lowest), hopeless * gap if lowest < np.inf else 0)
        return highest <= lowest + max(tolerance, tuning.Jitter.POPULATION_RANGE * self.jitter.at(lowest))


def faded(priority: float, restarts: int) -> float:
    """Lowers the priority of a local search by the number of times that it has restarted."""
    return priority / (1 + restarts / Priority.HALVED_AFTER)


def local_scale(point: np.ndarray, restarts: int) -> float:
    """Gives the unit of length for the first steps of a local search from `point`.

    It is the width of the box. In case the box is far too wide, half of the restarts go by the point's own magnitude.
    """
    magnitude = float(np.abs(point).max())
    if magnitude > 1e-140 and restarts % 4 > 1:
        return min(1.0, 10 * magnitude)
    return 1.0


class Part:
    """One of the searches that share a run's budget.

    Parts get evaluations in proportion to their priorities. The part whose turn it is gives all the points that it has
    ready, and the next ones fill the round up to a multiple of `parallel`.
    """

    priority = 1.0  # may change at any time; a part with a priority of 0 is not asked
    movable = False  # whether a point that has been scored before may be replaced by a new one nearby
    restarts = 0

    def __init__(self, run: Run) -> None:
        self.run = run
        self.box = run.box
        self.rng = run.rng

    def ask(self, limit: int) -> np.ndarray | None:
        """Gives between 1 and `limit` points, or None while the part waits. Earlier points may still be under way."""
        raise NotImplementedError

    def tell(self, first: int, batch: Batch) -> None:
        """Takes the scored points of one `ask`. At the end of the budget, the last of them may be missing.

        `first` is the number of points that the part gave before them. Batches may come in any order.
        `run.best` already takes the batch into account.
        """

    def warm_start(self, batch: Batch) -> None:
        """Takes evaluations that were made before the run."""

    def observe(self, batch: Batch) -> None:
        """Sees every evaluation, whichever part asked for it, and those of a warm start."""

    def nominee(self) -> np.ndarray | None:
        """Gives the point that the part takes to be its best on average, for the race under noise."""
        return None

    def diversity(self) -> float | None:
        """Gives the mean distance of the part's population, if any, from its centre, in the units of the space."""
        return None

    def estimates(self) -> dict[str, Any]:
        """Gives the part's share of `Portfolio.estimates`."""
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
        self._given = 0  # points, over the whole run

        # The points that the generator waits for.
        self._points: np.ndarray | None = None
        self._given_before = 0
        self._missing = 0
        self._told: dict[int, Batch] = {}

    def steps(self) -> Steps:
        """Runs the part's algorithm."""
        raise NotImplementedError

    def ask(self, limit: int) -> np.ndarray | None:
        if self._points is None:
            self._advance(None)
        if self._points is None:
            return None

        points = self._points[self._given - self._given_before :][:limit]
        self._given += len(points)
        return points if len(points) else None

    def tell(self, first: int, batch: Batch) -> None:
        self._told[first] = batch
        self._missing -= len(batch.errors)
        if not self._missing:
            self._advance(Batch.joined([self._told[place] for place in sorted(self._told)]))

    def _advance(self, batch: Any) -> None:
        """Runs the generator up to its next `yield`."""
        try:
            self._points = self._steps.send(batch)
        except StopIteration:
            self._points = None
            self.priority = 0.0

        self._given_before = self._given
        self._missing = 0 if self._points is None else len(self._points)
        self._told = {}

    def _with_retries(self, steps: Steps) -> Steps:
        """Passes on the points of `steps`, and tries those that fail again before it answers."""
        # The race under noise must score its points exactly as they are.
        may_nudge = not self.box.integer.all() and not self.run.formulation.noisy
        batch: Any = None
        while True:
            try:
                points = steps.send(batch)
            except StopIteration:
                return

            batch = yield points
            if points is not None and may_nudge:
                batch = yield from self._retry_failures(batch)

    def _retry_failures(self, batch: Batch) -> Generator[np.ndarray, Batch, Batch]:
        """Replaces the points that failed by points right beside them.

        A fragile simulator fails at scattered points, and one missing finite difference would spoil a whole gradient.
        Retries stop if they seldom help, as in a region that cannot be scored at all.
        """
        for nudge in Retries.NUDGES:
            failed = np.flatnonzero(batch.errors == np.inf)
            if not len(failed) or self.run.failed_retries > Retries.MAX_FAILED_RETRIES:
                break

            inwards = np.where(self.box.integer, 0, np.sign(self.box.middle - batch.points[failed]))
            retried = yield batch.points[failed] + nudge * inwards
            self.run.failed_retries += int(np.where(retried.errors == np.inf, 1, -1).sum())

            rows = np.arange(len(batch.errors))
            rows[failed] = len(rows) + np.arange(len(failed))
            batch = Batch.joined([batch, retried]).rows(rows)
        return batch
