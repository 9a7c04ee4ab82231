"""Descents from many starts, side by side, for one objective with constraints or residuals."""

from typing import Any

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.differences import Noise, true_zero
from ddenn.optimisers.auto.goals.models import GaussNewton, QuasiNewton
from ddenn.optimisers.auto.goals.outputs import Residuals, objective
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.goals.uncertainty import Uncertainty
from ddenn.optimisers.auto.part import URGENT, Batch, GeneratorPart, Part, Run, Steps

_PRIORITY = 15.0  # of the first descent while it does not lead
_PATIENCE = 25  # descents in vain after which the priorities are halved
_CANDIDATES = 4  # random points of which the best is a start
_NEARBY = 1e-3  # in ranges; points that are nearer than this are taken to lie in one basin
_HOPELESS = 0.01  # a descent is given up when two steps each promise less than this share of its lag behind the best
_ALL_BUT_EQUAL = 1e-6  # of an error's size


def descent_parts(run: Run) -> list[Part]:
    """Enough descents to fill a round. Each asks in turn for one point and for a difference in each variable."""
    shared, count = _Shared(run), 2 + 2 * run.parallel // (int(np.sum(~run.box.integer)) + 2)
    return [Descents(run, shared, number) for number in range(count)]


class _Shared:
    """What the descents of a run know of each other."""

    def __init__(self, run: Run) -> None:
        self.in_vain = 0
        self.exact_noise: Noise | None = None  # outputs that have all their digits need measuring only once
        self.followed = np.inf  # the least error from which a descent has started, or which one has reached
        self.refined, self.refined_error = np.full(run.box.size, np.inf), np.inf  # the last refined descent's point
        self.residuals = run.formulation.residuals  # whether they are still being told
        self.uncertainty = Uncertainty(run) if self.residuals else None


class Descents(GeneratorPart):
    """One descent after another. Each starts from a new best point of another part, or else from a random point."""

    def __init__(self, run: Run, shared: _Shared, number: int) -> None:
        super().__init__(run)
        self._shared, self._number = shared, number
        self._set_priority(leading=not number)

    def tell(self, first: int, batch: Batch) -> None:
        if np.isfinite(batch.scores.objectives).any():
            self._shared.residuals = batch.scores.residuals is not None
        super().tell(first, batch)

    def estimates(self) -> dict[str, Any]:
        return self._shared.uncertainty.estimates() if not self._number and self._shared.uncertainty else {}

    def steps(self) -> Steps:
        while self.run.best is None:
            yield None
        while True:
            start, before = (yield from self._next_start()), self.run.error
            if start.scores.residuals is None:
                descent = TrustRegion(self.run, start, objective, QuasiNewton())
            else:
                descent = TrustRegion(self.run, start, Residuals(start.scores.residuals.shape[1]), GaussNewton())
            if np.isfinite(descent.point.outputs).all():
                yield from self._follow(descent)
            useful = descent.point.error <= self.run.error and _clearly_below(self.run.error, before)
            self._shared.in_vain = self._shared.in_vain // 2 if useful else self._shared.in_vain + 1
            self._set_priority(leading=False)

    def _set_priority(self, leading: bool) -> None:
        """The priorities are unequal, since a descent that has ended tells more than several that are halfway."""
        priority = URGENT if leading else _PRIORITY / (1 + self._number)
        self.priority = priority / (1 + (self._shared.in_vain // _PATIENCE) ** 2)

    def _next_start(self) -> Asking[Batch]:
        best, shared = self.run.best, self._shared
        assert best is not None
        if _clearly_below(self.run.error, shared.followed):
            shared.followed = self.run.error
            # A warm start may lack the residuals that later evaluations have.
            return best if shared.residuals == (best.scores.residuals is not None) else (yield best.points)
        points = self._anywhere()
        if self.rng.random() < 0.5:
            # A local optimum often has most of its variables right.
            kept = self.rng.random(points.shape) < self.rng.uniform(0.4, 0.9)
            kept[np.arange(_CANDIDATES), self.rng.integers(self.box.size, size=_CANDIDATES)] = False
            points = np.where(kept, best.points, points)
        batch = yield points
        return batch.rows([comparison.best(batch.errors)])

    def _anywhere(self) -> np.ndarray:
        """Half of the time, a range that does not hold zero is covered evenly in its logarithm."""
        box, zero = self.box, true_zero(self.box)
        points, low, high = box.sample(self.rng, _CANDIDATES), box.low - zero, box.high - zero
        logarithmic = (low * high > 0) & ~box.integer & (self.rng.random() < 0.5)
        return np.where(logarithmic, zero + low * (high / low) ** (points - box.low), points)

    def _follow(self, descent: TrustRegion) -> Asking[None]:
        """Descends, and takes a descent that ends as the best to its last digits."""
        shared = self._shared
        if shared.exact_noise and len(shared.exact_noise.levels) == len(descent.point.outputs):
            descent.noise = shared.exact_noise
        else:
            yield from descent.measure_noise()
        refine = (yield from self._descend(descent)) and self._is_new_best(descent)
        while refine:
            shared.refined, shared.refined_error = descent.point.x, min(descent.point.error, self.run.error)
            before = descent.value
            yield from descent.refine()
            refine = (yield from self._descend(descent)) and before - descent.value > 100 * descent.value_noise
        if descent.central or not shared.exact_noise:
            shared.exact_noise = descent.noise if descent.noise.exact else None

    def _is_new_best(self, descent: TrustRegion) -> bool:
        if not _clearly_below(self.run.error, self._shared.refined_error):
            return False
        if self.run.error >= comparison.INFEASIBLE:
            return descent.point.error <= self.run.error
        return not _clearly_below(self.run.error, descent.value - 100 * descent.value_noise)

    def _descend(self, descent: TrustRegion) -> Asking[bool]:
        """Iterates until the descent has converged, or is given up. Says whether it converged."""
        shared, slow, leading = self._shared, 0, descent.point.error <= self.run.error
        for _ in range(descent.most_iterations):
            self._set_priority(leading)
            yield from descent.differentiate()
            if shared.uncertainty and isinstance(descent.model, GaussNewton):
                shared.uncertainty.take(descent)
            if not (yield from descent.iterate(prefetch=leading and self.box.size < self.run.parallel)):
                break
            shared.followed = min(shared.followed, descent.point.error)
            lag = descent.value - self.run.error
            # An infeasible descent leads if it expects to end below the best. None hurries over its last digits.
            leading = descent.point.error <= self.run.error or (
                lag <= 0 and (leading or descent.predicted_reduction < -lag)
            )
            leading &= _clearly_below(descent.value - 10 * descent.predicted_reduction, descent.value)
            slow = slow + 1 if descent.predicted_reduction < _HOPELESS * lag else 0
            known = lag > 0 and np.abs(descent.point.x - shared.refined).max() < _NEARBY
            if not descent.central and (slow >= 2 or known):
                return False
        return True


def _clearly_below(error: float, other: float) -> bool:
    return error < other - _ALL_BUT_EQUAL * min(abs(error), abs(other))
