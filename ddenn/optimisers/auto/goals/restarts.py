"""Local searches from many starts, side by side, for one objective with constraints or residuals."""

from typing import Any

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.differences import Noise, true_zero
from ddenn.optimisers.auto.goals.integers import better_integers
from ddenn.optimisers.auto.goals.linearisation import Linearisation
from ddenn.optimisers.auto.goals.models import GaussNewton, Model, QuasiNewton
from ddenn.optimisers.auto.goals.outputs import Goal, objective, residuals
from ddenn.optimisers.auto.goals.replication import Replication
from ddenn.optimisers.auto.goals.sprint import Sprint, first_points
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.goals.uncertainty import Uncertainty
from ddenn.optimisers.auto.part import URGENT, Batch, GeneratorPart, Part, Run, Steps

_PRIORITY = 15.0  # of the first local search while it does not lead
_SPRINT_STEPS = 40  # and one for each variable, after which a sprint has an ordinary priority
_PATIENCE = 25  # local searches with no gain, after which the priorities are halved
_PATIENCE_UNDER_NOISE = 8
_YIELDING = 6  # divides the priority once the replication of a noisy fit has begun
_CANDIDATES = 4  # random points, of which the best is a start
_NEARBY = 1e-3  # in ranges; points that are nearer than this are taken to lie in one basin
_HOPELESS = 0.01  # a search is given up when two steps each promise less than this share of its lag behind the best
_ALL_BUT_EQUAL = 1e-6  # of an error's size
_ROUGH = 0.01  # of an error's size; a rough descent ends when a step has promised less
_TWIN = 1e-9  # of an error's size; a fit that comes so near the best one elsewhere could win only by rounding
_LUCK = 6  # standard deviations by which the luckiest of many noisy scores may lie below their mean


def descent_parts(run: Run) -> list[Part]:
    """Makes enough local searches to fill a round. Each asks in turn for one point and for its differences."""
    shared = _Shared(run)
    count = 2 + 2 * run.parallel // (int(np.sum(~run.box.integer)) + 2)
    parts: list[Part] = [Descents(run, shared, number) for number in range(count)]
    if run.formulation.sprint and not run.formulation.random:
        parts.append(FirstDescent(run, shared, count))
    return [*parts, shared.replication] if shared.replication else parts


class _Shared:
    """What the local searches of a run know of each other."""

    def __init__(self, run: Run) -> None:
        self.without_gain = 0  # a count of searches, which each gain halves
        self.exact_noise: Noise | None = None  # outputs that have all their digits need measuring only once
        self.last_noise: Noise | None = None
        self.followed = np.inf  # the least error from which a search has started, or which one has reached

        # The end of the last search that was refined.
        self.refined = np.full(run.box.size, np.inf)
        self.refined_error = np.inf

        self.uncertainty = Uncertainty(run) if run.formulation.residuals else None
        self.replication = Replication(run, self.uncertainty) if self.uncertainty else None


class Descents(GeneratorPart):
    """One local search after another. Each starts from a new best point of another part, or else from a random one."""

    def __init__(self, run: Run, shared: _Shared, number: int) -> None:
        super().__init__(run)
        self._shared = shared
        self._number = number
        self._random = run.formulation.random
        self._set_priority(leading=not number)

    def estimates(self) -> dict[str, Any]:
        return self._shared.uncertainty.estimates() if not self._number and self._shared.uncertainty else {}

    def steps(self) -> Steps:
        shared = self._shared
        while self.run.best is None:
            yield None

        while True:
            start = yield from self._next_start()
            before = self.run.error

            descent = TrustRegion(self.run, start, *_goal_and_model(start))
            if np.isfinite(descent.point.outputs).all():
                yield from self._follow(descent)

            gained = descent.point.error <= self.run.error and _clearly_below(self.run.error, before)
            shared.without_gain = shared.without_gain // 2 if gained else shared.without_gain + 1
            if shared.uncertainty:
                shared.uncertainty.count_search()
            self._set_priority(leading=False)

    def _set_priority(self, leading: bool) -> None:
        """Makes the priorities unequal, since one search that has ended tells more than several that are halfway."""
        priority = URGENT if leading else _PRIORITY / (1 + self._number)
        if self._random and not leading and self._shared.replication and self._shared.replication.has_begun:
            priority /= _YIELDING

        patience = _PATIENCE_UNDER_NOISE if self.run.formulation.noisy else _PATIENCE
        self.priority = priority / (1 + (self._shared.without_gain // patience) ** 2)

    def _next_start(self) -> Asking[Batch]:
        best, shared = self.run.best, self._shared
        assert best is not None

        if shared.uncertainty and shared.uncertainty.has_twin:
            shared.uncertainty.forget()
            shared.followed = shared.refined_error = np.inf
            shared.without_gain = 0  # the standard errors wait for this search

        if _clearly_below(self.run.error, shared.followed):
            shared.followed = self.run.error
            return best

        points = self._anywhere()
        if self.rng.random() < 0.5:
            # A local optimum often has most of its variables right.
            kept = self.rng.random(points.shape) < self.rng.uniform(0.4, 0.9)
            kept[np.arange(_CANDIDATES), self.rng.integers(self.box.size, size=_CANDIDATES)] = False
            points = np.where(kept, best.points, points)

        batch = yield points
        return batch.rows([comparison.best(batch.errors)])

    def _anywhere(self) -> np.ndarray:
        """Draws random points. Half of the time, a range that does not hold zero is covered evenly in its logarithm."""
        box = self.box
        points = box.sample(self.rng, _CANDIDATES)

        zero = true_zero(box)
        low, high = box.low - zero, box.high - zero
        logarithmic = (low * high > 0) & ~box.integer & (self.rng.random() < 0.5)
        return np.where(logarithmic, zero + low * (high / low) ** (points - box.low), points)

    def _follow(self, descent: TrustRegion) -> Asking[None]:
        """Runs one local search."""
        shared = self._shared
        if shared.exact_noise and len(shared.exact_noise.levels) == len(descent.point.outputs):
            descent.noise = shared.exact_noise
        else:
            yield from descent.measure_noise()
            shared.last_noise = descent.noise
        yield from self._finish(descent)

    def _finish(self, descent: TrustRegion) -> Asking[None]:
        """Descends. A search that ends as the best is refined to its last digits."""
        shared = self._shared
        descent, ended = yield from self._descend_with_integers(descent)
        replication = shared.replication if isinstance(descent.model, GaussNewton) else None
        if replication and self._random:
            if self._lag(descent) <= 0:
                replication.offer(descent)
        elif ended and self._is_new_best(descent):
            yield from self._refine(descent)
            if replication and descent.point.error < comparison.INFEASIBLE:
                replication.offer_if_needed(descent)

        if descent.converged:
            self._count_minimum(descent, descent.point.error)
        if not self._random and (descent.refined or not shared.exact_noise) and descent.has_whole_jacobian:
            shared.exact_noise = descent.noise if descent.noise.exact else None

    def _descend_with_integers(self, descent: TrustRegion) -> Asking[tuple[TrustRegion, bool]]:
        """Descends, and moves the integers while that gains. Gives the last search, and whether it has ended."""
        is_rough = True  # the last digits are not worth finding until the integers have stopped moving
        while (ended := (yield from self._descend(descent, is_rough))) and self._must_try_integers(descent):
            start = yield from better_integers(descent)
            if start is None and (descent.converged or not is_rough):
                self.run.settled = descent.point.x
                break

            is_rough = start is not None
            if start is not None:
                self._shared.followed = min(self._shared.followed, float(start.errors[0]))
                following = TrustRegion(self.run, start, *_goal_and_model(start))
                if not np.isfinite(following.point.outputs).all():
                    return descent, False
                following.noise = descent.noise
                descent = following
        return descent, ended

    def _must_try_integers(self, descent: TrustRegion) -> bool:
        """Says whether a search has ended at the best point, whose integers' neighbours are still to be tried."""
        if not self.run.formulation.tries_integers or self.run.has_settled_integers(descent.point.x):
            return False
        return descent.point.error < comparison.INFEASIBLE and not _clearly_below(self.run.error, descent.point.error)

    def _count_minimum(self, descent: TrustRegion, error: float) -> None:
        if self.run.has_settled_integers(descent.point.x):
            self.run.minima.append(error)

    def _refine(self, descent: TrustRegion) -> Asking[None]:
        """Goes on with central differences, for as long as a new measurement of the noise lets the search gain."""
        while True:
            self._shared.refined = descent.point.x
            self._shared.refined_error = min(descent.point.error, self.run.error)

            before = descent.value
            yield from descent.refine()
            yield from self._descend(descent)
            if not before - descent.value > 100 * descent.value_noise:
                return

    def _is_new_best(self, descent: TrustRegion) -> bool:
        if not _clearly_below(self.run.error, self._shared.refined_error):
            return False
        if self.run.error >= comparison.INFEASIBLE:
            return descent.point.error <= self.run.error
        return not _clearly_below(self.run.error, descent.value - 100 * descent.value_noise)

    def _lag(self, descent: TrustRegion) -> float:
        """Gives the amount by which a search is behind the best, beyond what may be luck."""
        lag = descent.value - self.run.error
        return lag - _LUCK * descent.value_noise if self._random else lag

    def _descend(self, descent: TrustRegion, is_rough: bool = False) -> Asking[bool]:
        """Iterates until the search ends or is given up. Says whether it has ended.

        A rough descent ends early if there are integers to try.
        """
        shared = self._shared
        leading = descent.point.error <= self.run.error
        slow_steps = 0
        is_fit = isinstance(descent.model, GaussNewton)

        for iteration in range(descent.most_iterations):
            self._set_priority(leading)
            yield from descent.differentiate()
            if shared.uncertainty and is_fit and descent.has_whole_jacobian and not self._random:
                shared.uncertainty.offer(Linearisation.of(descent), is_start=not iteration)

            prefetch = (leading or (self._random and self._lag(descent) <= 0)) and self.box.size < self.run.parallel
            if not (yield from descent.iterate(prefetch)):
                break
            shared.followed = min(shared.followed, descent.point.error)
            lag, expected = self._lag(descent), descent.predicted_reduction

            if is_fit and self._random and expected < _LUCK * descent.value_noise:
                return True  # replicated differences do better from here on

            if is_rough and expected < _ROUGH * abs(descent.value) and self._must_try_integers(descent):
                return True

            # An infeasible search leads if it expects to end below the best. None hurries over its last digits.
            leading = descent.point.error <= self.run.error or (lag <= 0 and (leading or expected < -lag))
            leading &= _clearly_below(descent.value - 10 * expected, descent.value)

            slow_steps = slow_steps + 1 if expected < _HOPELESS * lag else 0
            is_known = lag > 0 and np.abs(descent.point.x - shared.refined).max() < _NEARBY
            if not descent.refined and (slow_steps >= 2 or is_known):
                if is_known and lag < expected:  # it has all but arrived at that minimum
                    self._count_minimum(descent, shared.refined_error)
                return False

            # If a twin of the best minimum took its place, the standard errors would have to be measured again.
            is_twin = lag > 0 and max(lag, expected) < _TWIN * self.run.error and shared.refined_error < np.inf
            if is_twin and is_fit and not descent.refined:
                self._count_minimum(descent, self.run.error)
                return False
        return True


class FirstDescent(Descents):
    """One `Sprint`, from the best start point or else from the middle of the box. It goes first in every round."""

    def __init__(self, run: Run, shared: _Shared, number: int) -> None:
        self._sprint: Sprint | None = None
        self._urgent_steps = _SPRINT_STEPS + run.box.size
        super().__init__(run, shared, number)

    def steps(self) -> Steps:
        first = yield first_points(
            self.run, self.run.best.points[0] if self.run.best else self.box.nearest(self.box.middle)
        )
        if first.errors[0] == np.inf:
            while self.run.best is None:
                yield None
            first = yield first_points(self.run, self.run.best.points[0])

        self._sprint = Sprint(self.run, first, *_goal_and_model(first))
        self._shared.followed = min(self._shared.followed, float(first.errors.min()))
        if np.isfinite(self._sprint.point.outputs).all():
            yield from self._finish(self._sprint)

    def tell(self, first: int, batch: Batch) -> None:
        if self._sprint:
            self._sprint.adopt_noise(self._shared.last_noise)
            self._shared.followed = min(self._shared.followed, float(batch.errors.min()))
        super().tell(first, batch)

    def _set_priority(self, leading: bool) -> None:
        self._urgent_steps -= 1
        if self._urgent_steps > 0 and not (self._sprint and self._sprint.refined):
            self.priority = np.inf
        else:
            self.priority = URGENT if leading else _PRIORITY


def _goal_and_model(start: Batch) -> tuple[Goal, Model]:
    return (objective, QuasiNewton()) if start.scores.residuals is None else (residuals, GaussNewton())


def _clearly_below(error: float, other: float) -> bool:
    return error < other - _ALL_BUT_EQUAL * min(abs(error), abs(other))
