"""For a function that is a sum with a term for each variable: a global search along every variable at once."""

import numpy as np

from ddenn.optimisers.auto.part import URGENT, GeneratorPart, Steps

_MOST_SWEEPS = 300
_PATIENCE = 30  # sweeps without a gain, after which the search is no longer urgent
_HOPE = 1e-2  # how far below the best a gap is hoped to reach, as a share of the usual excess
_WIDEST_STEP = 0.03  # equal errors this close together are taken for one flat step
_ROUNDING = 2e-5  # of an error's size; this much may be lost where a program prints six digits
_MISMATCH = 1e-3  # the share of a predicted change by which a sum may miss it


class SeparableSearch(GeneratorPart):
    """Four evaluations test for such a sum. Every sweep tests it again, and the part ends when a test fails.

    A sweep tries one new value for each variable, and then combines the best values of all.
    """

    priority = 3 * URGENT

    def steps(self) -> Steps:
        one, other = self.box.sample(self.rng, 2)
        swapped = self.rng.permutation(self.box.size) % 2 == 0
        batch = yield np.array([one, other, np.where(swapped, one, other), np.where(swapped, other, one)])
        errors = batch.errors
        if errors.max() > errors.min() and _agree(errors[0] - errors[2], errors[3] - errors[1], errors.max()):
            yield from self._sweeps()

    def _sweeps(self) -> Steps:
        assert self.run.best is not None
        base, error, known = self.run.best.points[0], self.run.error, True
        variables, gain, idle = np.arange(self.box.size), 0.0, 0
        # A row for each variable: the values tried, in order, and how far the error at each is above the row's best.
        values, excess = base[:, None], np.zeros((len(base), 1))
        tried = np.column_stack([self.box.low, self.box.high])
        for sweep in range(_MOST_SWEEPS):
            rows, columns = np.nonzero(tried != base[:, None])
            if not len(rows) and known:
                return
            points = np.tile(base, (len(rows) + (not known), 1))
            points[np.arange(len(rows)), rows] = tried[rows, columns]
            errors = (yield points).errors
            if not known and not _agree(error + gain - errors[-1], gain, error + gain):
                return
            error, changes = error if known else errors[-1], np.zeros(tried.shape)
            changes[rows, columns] = errors[: len(rows)] - error
            values, excess = np.hstack([values, tried]), np.hstack([excess, changes])
            order = variables[:, None], values.argsort(axis=1, kind="stable")
            gains = -changes.min(axis=1, initial=0)
            values, excess = values[order], excess[order] + gains[:, None]
            base = np.where(gains > 0, tried[variables, changes.argmin(axis=1)], base)
            gain, known = gains.sum(), int(np.count_nonzero(gains)) < 2
            error -= gain
            idle = 0 if gain > 1e-12 * abs(error) else idle + 1
            if idle > 3 * _PATIENCE:
                return
            self.priority = type(self).priority if idle < _PATIENCE else 1.0
            tried = self._next_values(values, excess, base, 1e-13 * abs(error), sweep)[:, None]

    def _next_values(
        self, values: np.ndarray, excess: np.ndarray, base: np.ndarray, least: float, sweep: int
    ) -> np.ndarray:
        """Brent-STEP (Baudiš and Pošík 2015). A variable with no value left to try keeps that of `base`."""
        variables, gaps, spacing = np.arange(len(base)), np.diff(values), self.box.spacing[:, None]
        # STEP halves the gap in which the gentlest parabola would get below the best.
        roots = np.sqrt(np.minimum(excess, 1e300) + least + _HOPE * np.sort(excess)[:, [excess.shape[1] // 2]] + 1e-300)
        ease = np.where(gaps > 1.5 * spacing + 1e-13 * np.abs(values[:, 1:]), gaps / (roots[:, 1:] + roots[:, :-1]), 0)
        ease[(np.diff(excess) == 0) & (gaps < _WIDEST_STEP) & (spacing == 0)] = 0
        easiest = variables, ease.argmax(axis=1)
        halfway = np.where(ease[easiest] > 0, self.box.nearest(values[easiest] + gaps[easiest] / 2), base)
        # Brent's step goes to the lowest vertex of the parabolas through three neighbours.
        slopes = np.diff(excess) / gaps
        curvature = np.diff(slopes) / (gaps[:, 1:] + gaps[:, :-1])
        shift = -(slopes[:, :-1] / curvature + gaps[:, :-1]) / 2
        inside = (curvature > 0) & (curvature < np.inf) & (shift > -gaps[:, :-1]) & (shift < gaps[:, 1:])
        bracket = (slopes[:, :-1] < 0) & (slopes[:, 1:] > 0)
        depth = np.where(inside & (bracket | (sweep == 0)), curvature * shift**2 - excess[:, 1:-1], 0)
        deepest = variables, depth.argmax(axis=1)
        if sweep % 4 == 1 and sweep > 1:  # parabolas creep where one neighbour is far, so cut into the wider gap
            shift = np.where(gaps[:, 1:] > gaps[:, :-1], gaps[:, 1:], -gaps[:, :-1]) * 0.3
        vertex = self.box.nearest(values[:, 1:-1][deepest] + shift[deepest])
        useful = (depth[deepest] > least) & (values != vertex[:, None]).all(axis=1) & ~self.box.unordered
        return np.where(useful & (sweep % 4 < 3), vertex, halfway)


def _agree(change: float, predicted: float, error: float) -> bool:
    # A large constant in the error must not make every function pass for a sum.
    rounding = min(_ROUNDING * abs(error), 0.2 * abs(predicted) + 1e-12 * abs(error))
    return bool(abs(change - predicted) <= _MISMATCH * abs(predicted) + rounding < np.inf)
