"""Local searches by BFGS, with gradients from finite differences. Integers stay as they are.

Equation numbers are those of Nocedal and Wright (2006), "Numerical Optimization", second edition.
"""

import math
from collections.abc import Generator
from typing import TypeVar

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.bfgs import BFGS, Iterate
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Run, Steps, faded, local_scale
from ddenn.optimisers.auto.tuning import COSTLY_GRADIENT, Jitter, Priority, QuasiNewton

_LENGTHS = np.array(QuasiNewton.LENGTHS)
_BACKTRACKING = QuasiNewton.BACKTRACKING ** np.arange(1, QuasiNewton.BACKTRACKING_POINTS + 1)

Result = TypeVar("Result")
Scoring = Generator[np.ndarray, Batch, Result]  # a computation that has points scored on its way to a result


class QuasiNewtonSearch(GeneratorPart):
    """One local search after another.

    The first is urgent, and starts from the best of the run's first points. Later ones start from random points, and
    from the new best points that other parts find.
    """

    priority = Priority.FIRST_QUASI_NEWTON

    def steps(self) -> Steps:
        while self.run.best is None or self.run.evaluations <= QuasiNewton.MIN_CANDIDATES:
            yield None

        candidates = max(QuasiNewton.MIN_CANDIDATES, min(self.run.parallel, QuasiNewton.MAX_CANDIDATES))
        from_best = True
        reached = np.inf  # the lowest error of any local search
        wasted = 0
        while True:
            starts = self.run.best if from_best else (yield self.box.sample(self.rng, candidates))
            row = comparison.best(starts.errors)
            if starts.errors[row] < np.inf:
                radius = self.run.step if self.run.step and from_best else QuasiNewton.INITIAL_RADIUS
                search = LocalSearch(self.run, starts.points[row], starts.errors[row], radius)
                yield from self._follow(search, from_best)
                may_count = search.has_converged and not self.box.any_integer
                if may_count and (yield from search.beats_its_neighbours()):
                    self.run.minima.append(search.lowest)
                reached = min(reached, search.lowest)
                if not from_best and search.iterations < 3:
                    wasted += 1

            self.restarts += 1
            self.priority = faded(Priority.LATER_QUASI_NEWTON, self.restarts + QuasiNewton.WASTED_RESTART * wasted)
            yield None
            from_best = not from_best and self.run.gap_to_best(reached) > 0

    def _follow(self, search: "LocalSearch", from_best: bool) -> Scoring[None]:
        """Iterates a local search until it converges or is not worth its evaluations, and sets the priority."""
        usual_priority = self.priority
        if not (yield from search.begin(QuasiNewton.FIRST_DIFFERENCE * local_scale(search.point, self.restarts))):
            return

        while (yield from search.iterate()):
            gap = self.run.gap_to_best(search.lowest)
            if search.iterations >= 3 and search.errors[-4] - search.errors[-1] < QuasiNewton.ABANDON * gap:
                search.has_converged = True
                return
            if gap > 0 and not from_best and search.distance_to_best() < QuasiNewton.SAME_BASIN:
                return

            if search.iterations >= QuasiNewton.SLOW_AFTER * (len(search.point) + 2):
                self.priority = Priority.SLOW_QUASI_NEWTON
            elif gap <= 0:
                self.priority = max(usual_priority, Priority.LEADING_QUASI_NEWTON)
            else:
                self.priority = usual_priority


class LocalSearch:
    """A projected quasi-Newton method with line searches, from one start. Its points have only the real variables."""

    def __init__(self, run: Run, start: np.ndarray, error: float, radius: float) -> None:
        self._run = run
        self._start = start
        self._reals = np.flatnonzero(~run.box.integer)
        self._low = run.box.low[self._reals]
        self._high = run.box.high[self._reals]

        self.point = start[self._reals]
        self.errors = [error]  # at the start, and after each iteration
        self.lowest = error  # of all the points that it has had scored
        self.has_converged = False  # whether it has ended for lack of progress

        self._radius = radius
        self._gain = 0.0  # the expected gain of the next step, or the real gain of the last
        self._min_rise = 0.0
        self._failures = 0
        self._is_central = False  # whether the finite differences are central

    @property
    def iterations(self) -> int:
        """The number of steps that have been taken."""
        return len(self.errors) - 1

    def distance_to_best(self) -> float:
        """Gives the distance from the run's best point, in the maximum norm."""
        assert self._run.best is not None
        return np.abs(self.point - self._run.best.points[0, self._reals]).max()

    def begin(self, difference: float) -> Scoring[bool]:
        """Finds the first gradient and a diagonal Hessian, from a parabola along each variable.

        The differences are central (eq. 8.7), or one-sided beside a bound. It says whether there is a usable gradient.
        """
        point = self.point
        error = self.errors[0]
        above_jitter = math.sqrt(Jitter.FIRST_RISE * self._run.jitter.share_of_range(error))
        difference = max(min(difference, self._radius), min(above_jitter, Jitter.MAX_DIFFERENCE))

        steps = np.maximum(difference, self._resolution(point))
        first = np.where(point + 2 * steps > self._high, -steps, steps)
        has_room = (point - first >= self._low) & (point - first <= self._high)
        second = np.where(has_room, -first, 2 * first)
        scored, errors = yield from self._score(point + np.vstack([np.diag(first), np.diag(second)]))
        if self._run.box.lattice:
            first, second = (half.diagonal() - point for half in np.split(scored, 2))

        slopes = (errors.reshape(2, -1) - error) / [first, second]
        curvatures = 2 * (slopes[0] - slopes[1]) / (first - second)
        gradient = slopes[0] - curvatures * first / 2
        if not np.isfinite(gradient).all() or not np.abs(gradient).max() > 1e-290:
            return False

        # Where the function is nearly linear, a curvature as large as the slope keeps the step near the box.
        self._model = BFGS(np.maximum(np.abs(curvatures), np.abs(gradient)), self._low, self._high)
        self._here = Iterate(point, error, gradient)
        return True

    def iterate(self) -> Scoring[bool]:
        """Takes one step downhill, and finds the gradient there. It says whether that was possible."""
        has_long_rounds = self._run.parallel >= QuasiNewton.MIN_GRID and not self._run.asynchronous
        here: Iterate | None = self._here
        while here is not None:
            newton_step = self._model.newton_step(here)
            step = newton_step * min(1, self._radius / np.abs(newton_step).max())
            self._gain = -(here.gradient @ step)
            min_gain = max(1e-15 * abs(here.error), Jitter.MIN_GAIN * self._run.jitter.at(here.error))
            if not self._gain > min_gain or (here.point + step == here.point).all():
                self.has_converged = bool(np.isfinite(newton_step).all())
                return False

            # Jitter forces long differences, whose truncation error hides a small gradient unless they are central.
            self._is_central |= self._gain < Jitter.CENTRAL_GAIN * self._run.jitter.at(here.error)

            # A gradient at the full step is a gamble, which pays if it costs no more than two rounds.
            if self._run.parallel > len(step) / 2 + 1:
                there = yield from self._speculative_line_search(here, step)
            elif len(step) >= COSTLY_GRADIENT and has_long_rounds:
                there = yield from self._grid_line_search(here, step, newton_step)
            else:
                there = yield from self._sequential_line_search(here, step)

            if there is not None:
                self._accept(here, there)
                return True
            here = yield from self._differentiate_more_coarsely(here)
        return False

    def _accept(self, here: Iterate, there: Iterate) -> None:
        distance = np.abs(there.point - here.point).max()
        self._radius = min(self._run.box.max_length, max(self._radius / 2, QuasiNewton.RADIUS_GROWTH * distance))
        self._min_rise *= min(1, abs(there.error / here.error))

        self._here = there
        self.point = there.point
        self.errors.append(there.error)

    def _differentiate_more_coarsely(self, here: Iterate) -> Scoring[Iterate | None]:
        """Takes central or longer differences after a failed line search, if this search still has the best point."""
        self._failures += 1
        if self._failures > QuasiNewton.MAX_FAILURES or self._run.gap_to_best(self.lowest) > 0:
            self.has_converged = True
            return None

        if self._run.jitter.exists and not self._is_central:
            self._is_central = True
        else:
            self._min_rise = QuasiNewton.RISE_GROWTH * self._rise(here.error)
        return (yield from self._differentiate(here.point, here.error))

    def _sequential_line_search(self, here: Iterate, step: np.ndarray) -> Scoring[Iterate | None]:
        """Tries one step length at a time, and then finds the gradient at the best."""
        tried = {0.0: here.error}
        length = 1.0
        for _ in range(QuasiNewton.MAX_LINE_POINTS):
            _, errors = yield from self._score(self._along(here, step, length))
            tried[length] = errors[0]

            best_length = min(tried, key=tried.__getitem__)
            length = _next_length(tried, -self._gain)
            if abs(length - best_length) < QuasiNewton.LINE_TOLERANCE * best_length:
                break

        if not best_length:
            return None
        return (yield from self._move(here, self._along(here, step, best_length)[0], tried[best_length]))

    def _grid_line_search(self, here: Iterate, step: np.ndarray, newton_step: np.ndarray) -> Scoring[Iterate | None]:
        """Scores a round of step lengths at once, and then finds the gradient at the best."""
        # The first Hessian is measured, so one length goes to its minimum, however far beyond the radius that is.
        measured = np.abs(newton_step).max() / np.abs(step).max() / QuasiNewton.BOLDNESS
        shortest, longest = QuasiNewton.GRID_RANGE
        lengths = np.append(np.geomspace(shortest, longest, self._run.parallel - 1), 1 if self.iterations else measured)
        line, errors = yield from self._score(self._along(here, step, lengths))

        if not errors.min() < here.error:
            line, errors = yield from self._score(self._along(here, step, shortest * _BACKTRACKING))
        row = comparison.best(errors)
        if not errors[row] < here.error:
            return None
        return (yield from self._move(here, line[row], errors[row]))

    def _speculative_line_search(self, here: Iterate, step: np.ndarray) -> Scoring[Iterate | None]:
        """Scores several step lengths and the finite differences at the full step, all at once."""
        size = len(step) * (1 + self._is_central)  # of the stencil
        taken_places = size + 1 + self._run.jitter.exists  # with the full step, and the repeat under jitter
        spare_places = 1 if self._run.asynchronous else max(3, -taken_places % self._run.parallel)
        lengths = _LENGTHS[: 1 + spare_places]
        line = self._along(here, step, lengths)
        stencil = self._stencil(line[0], here.error)

        points, errors = yield from self._score_with_repeat(np.vstack([stencil, line]), here.point, here.error)
        full_step = self._model.differentiate(points[size], errors[size], points[:size], errors[:size])
        line, errors = points[size:], errors[size:]

        if not errors.min() < here.error:
            line, errors = yield from self._score(self._along(here, step, lengths.min() * _BACKTRACKING))
            full_step = None

        row = comparison.best(errors)
        gain = here.error - errors[row]
        if not gain > 0:
            return None

        if full_step is not None:
            # Where the function is a parabola along the line, the gradient is linear along it.
            gradient = here.gradient + lengths[row] * (full_step.gradient - here.gradient)
            parabola_gain = -((here.gradient + gradient) @ (line[row] - here.point) / 2)
            is_parabola = abs(gain - parabola_gain) < 0.1 * gain
            if is_parabola or here.error - full_step.error >= QuasiNewton.FULL_STEP_GAIN * gain:
                self._model.update(here, full_step)
                return Iterate(line[row], errors[row], gradient) if is_parabola else full_step
        return (yield from self._move(here, line[row], errors[row]))

    def _move(self, here: Iterate, point: np.ndarray, error: float) -> Scoring[Iterate | None]:
        """Finds the gradient at the end of a line search, and updates the Hessian."""
        self._gain = here.error - error
        there = yield from self._differentiate(point, error)
        if there is not None:
            self._model.update(here, there)
        return there

    def _differentiate(self, point: np.ndarray, error: float) -> Scoring[Iterate | None]:
        stencil, errors = yield from self._score_with_repeat(self._stencil(point, error), point, error)
        return self._model.differentiate(point, error, stencil, errors)

    def _stencil(self, point: np.ndarray, error: float) -> np.ndarray:
        max_length = Jitter.MAX_DIFFERENCE if self._run.jitter.exists else QuasiNewton.MAX_DIFFERENCE
        stencil = self._model.stencil(point, self._rise(error), max_length, self._resolution(point))
        return self._model.mirrored(point, stencil) if self._is_central else stencil

    def _resolution(self, point: np.ndarray) -> np.ndarray:
        whole = self._start.copy()
        whole[self._reals] = point
        return self._run.box.resolution(whole)

    def beats_its_neighbours(self) -> Scoring[bool]:
        """Says whether no least step of a rounded variable gains. Rounding alone can make a line search fail."""
        resolution = self._resolution(self.point)
        if not resolution.any():
            return True

        steps = np.diag(resolution)[resolution > 0]
        _, errors = yield from self._score(self.point + np.vstack([steps, -steps]))
        return bool(errors.min() >= self.errors[-1] - self._run.tolerance(self.errors[-1]))

    def _rise(self, error: float) -> float:
        """Gives the change of the error that sets the length of the finite differences. See `BFGS.stencil`."""
        resolution = max(2e-15 * abs(error), Jitter.RISE * self._run.jitter.at(error))
        return max(QuasiNewton.RISE * self._gain, self._min_rise, resolution)

    def _along(self, here: Iterate, step: np.ndarray, lengths: np.ndarray | float) -> np.ndarray:
        """Gives the points at these multiples of the step, projected onto the bounds."""
        return self._model.clip(here.point + np.reshape(lengths, (-1, 1)) * step)

    def _score(self, points: np.ndarray) -> Scoring[tuple[np.ndarray, np.ndarray]]:
        """Has points scored with the start's integers. Gives them as they were scored, and their errors."""
        whole = np.repeat(self._start[None], len(points), axis=0)
        whole[:, self._reals] = points
        batch = yield whole

        self.lowest = min(self.lowest, batch.errors.min())
        return batch.points[:, self._reals], batch.errors

    def _score_with_repeat(
        self, points: np.ndarray, known: np.ndarray, error: float
    ) -> Scoring[tuple[np.ndarray, np.ndarray]]:
        """Has points scored. Under jitter it adds a `known` point with this error, to measure the jitter there."""
        if not self._run.jitter.exists:
            return (yield from self._score(points))

        points, errors = yield from self._score(np.vstack([points, known]))
        self._run.jitter.add_repeat(error, errors[-1])
        return points[:-1], errors[:-1]


def _next_length(tried: dict[float, float], slope: float) -> float:
    """Gives the next length of a line search, by safeguarded quadratic interpolation.

    `tried` has the error at each length so far, with that at 0, and `slope` is the derivative at 0.
    """
    lengths = sorted(tried)
    errors = [tried[length] for length in lengths]
    best = errors.index(min(errors))
    furthest = QuasiNewton.MAX_EXTRAPOLATION

    # The parabola has the error and the slope at 0, and the error at the shortest length (eq. 3.58).
    if best == 0 or len(lengths) == 2:
        length = lengths[1]
        second_order = errors[1] - errors[0] - slope * length
        factor = -slope * length / (2 * second_order) if second_order > 0 else math.inf
        return length * (min(factor, furthest) if best else max(factor, 1 / furthest))

    # The parabola goes through the best length and its two nearest neighbours.
    middle = min(best, len(lengths) - 2)
    a, b, c = lengths[middle - 1 : middle + 2]
    left_slope = (errors[middle] - errors[middle - 1]) / (b - a)
    right_slope = (errors[middle + 1] - errors[middle]) / (c - b)
    if not left_slope < right_slope < math.inf:
        return furthest * c if best > middle else (b + c) / 2
    return min((a + b) / 2 - left_slope * (c - a) / (2 * (right_slope - left_slope)), furthest * c)
