"""A global search along every variable at once, for a function that is a sum with a term for each variable.

Each variable is searched by Brent-STEP (Baudiš and Pošík 2015), which mixes parabolic interpolation with STEP's
bisection of the most promising interval.
"""

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.part import GeneratorPart, Steps
from ddenn.optimisers.auto.tuning import COSTLY_GRADIENT, Jitter, Priority, QuasiNewton, Separable


class SeparableSearch(GeneratorPart):
    """Tests with four evaluations whether the function is additively separable, and if so searches in sweeps.

    A sweep tries one new value for each variable, and then combines the best values of all. The error of the combined
    point can be predicted, so every sweep tests the function again. The part ends when a test fails.
    """

    priority = Priority.SEPARABLE

    def steps(self) -> Steps:
        # If two points swap half of their variables, a sum keeps its total over the two.
        a, b = self.box.sample(self.rng, 2)
        half = self.rng.permutation(self.box.size) % 2 == 0
        batch = yield np.array([a, b, np.where(half, a, b), np.where(half, b, a)])

        errors = batch.errors
        jitter = self._jitter(np.abs(errors).max(), 2)
        if errors.max() > errors.min() and _agrees(errors[0] - errors[2], errors[3] - errors[1], errors.max(), jitter):
            yield from self._wait_for_local_search()
            yield from self._sweeps()

    def _wait_for_local_search(self) -> Steps:
        """Where a sweep is costly, lets the first local search take one step before it. That step solves a sphere."""
        reals = np.count_nonzero(~self.box.integer)
        if reals >= COSTLY_GRADIENT:
            while self.run.evaluations < 2 * reals + 2 * self.run.parallel + QuasiNewton.MAX_LINE_POINTS:
                yield None

    def _sweeps(self) -> Steps:
        assert self.run.best is not None
        profiles = Profiles(self.box, self.run.best.points[0])
        error = self.run.error  # at the base point
        is_predicted = False  # whether `error` is a prediction, so that the base point must be scored
        gain = jitter = 0.0
        idle_sweeps = 0

        trials = np.column_stack([self.box.low, self.box.high])  # the values to try, in a row for each variable
        for sweep in range(Separable.MAX_SWEEPS):
            variables, columns = np.nonzero(trials != profiles.base[:, None])
            if not len(variables) and not is_predicted:
                self.run.minima.append(error)
                return

            # Each point differs from the base in one variable. The base itself comes last.
            points = np.tile(profiles.base, (len(variables) + is_predicted, 1))
            points[np.arange(len(variables)), variables] = trials[variables, columns]
            errors = (yield points).errors

            if is_predicted:
                before = error + gain
                if not _agrees(before - errors[-1], gain, before, jitter):
                    return
                error = errors[-1]

            changes = np.zeros(trials.shape)
            changes[variables, columns] = errors[: len(variables)] - error
            gains = profiles.add(trials, changes)
            gain = gains.sum()
            jitter = self._jitter(error, 1 + int(np.count_nonzero(gains)))
            error -= gain
            is_predicted = int(np.count_nonzero(gains)) > 1

            idle_sweeps = 0 if gain > 1e-12 * abs(error) + self.run.tolerance(error) else idle_sweeps + 1
            if idle_sweeps == Separable.PATIENCE:
                self.run.minima.append(error)
            if idle_sweeps > Separable.MAX_IDLE_SWEEPS:
                return
            self.priority = Priority.SEPARABLE if idle_sweeps < Separable.PATIENCE else Priority.IDLE_SEPARABLE
            trials = profiles.next_values(1e-13 * abs(error) + self.run.jitter.at(error), sweep)[:, None]

    def _jitter(self, error: float, terms: int) -> float:
        """Gives how far jitter can move a sum of so many differences of errors, which may all share one error.

        One failed test ends this part, so the jitter is never taken to be less than the engine has measured.
        """
        return terms * max(self.run.tolerance(error), Jitter.SIGNIFICANT * self.run.formulation.noise)


def _agrees(change: float, predicted: float, error: float, jitter: float) -> bool:
    """Says whether a change of an error of this size is the one that a sum would have, up to rounding and jitter."""
    # A large constant in the error must not make every function pass for a sum.
    rounding = min(Separable.ROUNDING * abs(error), 0.2 * abs(predicted) + 1e-12 * abs(error))
    tolerance = Separable.MISMATCH * abs(predicted) + rounding + jitter
    return bool(abs(change - predicted) <= tolerance < np.inf)


class Profiles:
    """What is known of each variable's term of the sum. Each array has a row for each variable."""

    def __init__(self, box: Box, base: np.ndarray) -> None:
        self._box = box
        self._rows = np.arange(box.size)
        self.base = base  # the best value of each variable
        self._values = base[:, None]  # those that have been tried, in ascending order
        self._excess = np.zeros((box.size, 1))  # how far the error at each value is above that at the best

    def add(self, trials: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Takes new values, and the change of the error from the base at each. Gives each variable's gain."""
        gains = -changes.min(axis=1, initial=0)
        self.base = np.where(gains > 0, trials[self._rows, changes.argmin(axis=1)], self.base)

        values = np.hstack([self._values, trials])
        order = self._rows[:, None], values.argsort(axis=1, kind="stable")
        self._values = values[order]
        self._excess = np.hstack([self._excess, changes])[order] + gains[:, None]
        return gains

    def next_values(self, min_gain: float, sweep: int) -> np.ndarray:
        """Chooses the next value to try for each variable. One with no value left to try keeps that of the base."""
        midpoints = self._step_midpoints(min_gain)
        vertices, is_promising = self._brent_vertices(min_gain, sweep)

        # Every fourth sweep is STEP's alone, so that the search stays global.
        return np.where(is_promising & (sweep % 4 < 3), vertices, midpoints)

    def _step_midpoints(self, min_gain: float) -> np.ndarray:
        """Halves the interval in which the gentlest parabola through its ends would get below the best error."""
        values = self._values
        excess = self._excess
        widths = np.diff(values)
        spacing = self._box.spacing[:, None]

        median_excess = np.sort(excess)[:, [excess.shape[1] // 2]]
        roots = np.sqrt(np.minimum(excess, 1e300) + min_gain + Separable.TARGET_DEPTH * median_excess + 1e-300)

        can_be_halved = widths > 1.5 * spacing + 1e-13 * np.abs(values[:, 1:])
        is_plateau = (np.diff(excess) == 0) & (widths < Separable.MAX_PLATEAU) & (spacing == 0)
        ease = np.where(can_be_halved & ~is_plateau, widths / (roots[:, 1:] + roots[:, :-1]), 0)

        easiest = self._rows, ease.argmax(axis=1)
        return np.where(ease[easiest] > 0, self._box.nearest(values[easiest] + widths[easiest] / 2), self.base)

    def _brent_vertices(self, min_gain: float, sweep: int) -> tuple[np.ndarray, np.ndarray]:
        """Finds the lowest vertex of the parabolas through three neighbouring values, and says if it is worth a try."""
        values = self._values
        widths = np.diff(values)
        slopes = np.diff(self._excess) / widths
        left, right = widths[:, :-1], widths[:, 1:]

        curvature = np.diff(slopes) / (right + left)
        shift = -(slopes[:, :-1] / curvature + left) / 2  # of the vertex from the middle value
        is_inside = (curvature > 0) & (curvature < np.inf) & (shift > -left) & (shift < right)
        is_bracket = (slopes[:, :-1] < 0) & (slopes[:, 1:] > 0)

        depth = np.where(is_inside & (is_bracket | (sweep == 0)), curvature * shift**2 - self._excess[:, 1:-1], 0)
        deepest = self._rows, depth.argmax(axis=1)

        if sweep % 4 == 1 and sweep > 1:  # parabolas creep where one neighbour is far, so cut into the wider interval
            shift = np.where(right > left, right, -left) * 0.3
        vertices = self._box.nearest(values[:, 1:-1][deepest] + shift[deepest])

        is_new = (values != vertices[:, None]).all(axis=1)
        return vertices, (depth[deepest] > min_gain) & is_new & ~self._box.unordered
