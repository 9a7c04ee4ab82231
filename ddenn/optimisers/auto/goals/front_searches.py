"""Local searches onto a Pareto front, by the epsilon-constraint method.

They find its ends, and they can follow equalities, which bred points all but never meet.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals.breeding import scaled
from ddenn.optimisers.auto.goals.differences import Noise
from ddenn.optimisers.auto.goals.front import Archive
from ddenn.optimisers.auto.goals.models import QuasiNewton
from ddenn.optimisers.auto.goals.outputs import Goal
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Part, Run, Steps

_PRIORITY = 0.2
_PRIORITY_UNDER_EQUALITIES = 3.0
_HALVED_AFTER = 4  # searches after which the priority has halved, where there are no equalities

# The chances that a search aims at an end of the front, and that it starts from a random point.
_CHANCE_OF_END = 0.5
_CHANCE_OF_RANDOM_START = 0.7
_CHANCES_UNDER_EQUALITIES = 0.1

_TIE_BREAK = 1e-4  # the weight of the other objectives, without which a search could end at a dominated point
_PRECISION = 1e-5  # as a share of the front's extent; a search ends when two steps each promise less


def local_searches(run: Run, archive: Archive) -> list[Part]:
    """Makes one for each objective, or enough to fill the rounds where only their points can be feasible."""
    objectives = run.formulation.objectives
    count = max(objectives, run.parallel // 2 if _has_equalities_on_outputs(run) else 0)
    return [FrontSearches(run, archive, number % objectives) for number in range(count)]


def _has_equalities_on_outputs(run: Run) -> bool:
    equalities = run.formulation.equalities
    return bool(equalities[: len(equalities) - run.formulation.known].any())


class FrontSearches(GeneratorPart):
    """Each search minimises one objective. To fill a gap in the front, it holds the others below a point there."""

    def __init__(self, run: Run, archive: Archive, objective: int) -> None:
        super().__init__(run)
        self._archive = archive
        self._objective = objective
        self._under_equalities = _has_equalities_on_outputs(run)
        self._exact_noise: dict[int, Noise] = {}  # by the number of outputs
        self.priority = _PRIORITY_UNDER_EQUALITIES if self._under_equalities else _PRIORITY

    def steps(self) -> Steps:
        while self.run.best is None:
            yield None

        searches = 0
        while True:
            self._archive.update()
            to_end = not searches or self._by_chance(_CHANCE_OF_END)
            at_random = searches > 0 and self._by_chance(_CHANCE_OF_RANDOM_START)
            start, goal = yield from self._next_start(to_end, at_random)

            search = TrustRegion(self.run, start, goal, QuasiNewton())
            if np.isfinite(search.point.outputs).all():
                yield from self._converge(search)

            searches += 1
            if not self._under_equalities:
                self.priority = _PRIORITY / (1 + searches / _HALVED_AFTER)

    def _by_chance(self, chance: float) -> bool:
        return self.rng.random() < (_CHANCES_UNDER_EQUALITIES if self._under_equalities else chance)

    def _next_start(self, to_end: bool, at_random: bool) -> Asking[tuple[Batch, Goal]]:
        """Scores a start point, and gives it with the single objective and the limits on the others."""
        points, objectives, _ = self._archive.pool
        is_own = np.arange(objectives.shape[1]) == self._objective
        point = self.box.sample(self.rng, 1)[0]
        limits = np.full(len(is_own), np.inf)

        if len(points) > 1 and not to_end:
            pair = self._gap(objectives)
            shares = self.rng.dirichlet([4, 4])
            limits = np.where(is_own, np.inf, shares @ objectives[pair])
            if not at_random:
                point = np.where(self.box.integer, points[pair[0]], shares @ points[pair])
        elif len(points) and not at_random:
            point = points[objectives[:, self._objective].argmin()]

        start = yield point[None]

        extents = np.ptp(objectives, axis=0) if len(points) else np.zeros(len(is_own))
        extents = np.where(extents > 0, extents, np.abs(start.scores.objectives[0]) + 1e-100)
        weights = np.where(is_own, 1, _TIE_BREAK) / extents
        is_limited = np.isfinite(limits)

        def goal(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
            return batch.scores.objectives @ weights[:, None], (batch.scores.objectives - limits)[:, is_limited]

        return start, goal

    def _gap(self, objectives: np.ndarray) -> list[int]:
        """Draws a point, and the nearest one that is worse in the objective. Wide gaps are drawn more often."""
        places = scaled(objectives)
        distances = cdist(places, places)
        distances[places[:, self._objective, None] >= places[:, self._objective]] = np.inf

        widths = np.nan_to_num(distances.min(axis=1), posinf=0) + 1e-9
        member = self.rng.choice(len(widths), p=widths / widths.sum())
        return [member, int(distances[member].argmin())]

    def _converge(self, search: TrustRegion) -> Asking[None]:
        outputs = len(search.point.outputs)
        if outputs in self._exact_noise:
            search.noise = self._exact_noise[outputs]
        else:
            yield from search.measure_noise()
            if search.noise.exact:
                self._exact_noise[outputs] = search.noise

        slow_steps = 0
        for _ in range(search.most_iterations):
            yield from search.differentiate()
            has_moved = yield from search.iterate()
            if not has_moved:
                return

            slow_steps = slow_steps + 1 if search.predicted_reduction < _PRECISION else 0
            if slow_steps >= 2 and search.point.error < comparison.INFEASIBLE:
                return
