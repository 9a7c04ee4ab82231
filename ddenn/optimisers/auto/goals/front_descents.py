"""Descents onto a front. They find its ends, and they can follow equalities, which bred points all but never meet."""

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

_PRIORITY, _PRIORITY_UNDER_EQUALITIES = 0.2, 3.0
_PATIENCE = 4  # descents after which the priority has halved, where there are no equalities
_TIE_BREAK = 1e-4  # the weight of the other objectives, without which a descent could end at a dominated point
_PRECISION = 1e-5  # as a share of the front's extent; a descent ends when two steps each promise less


def descent_parts(run: Run, archive: Archive) -> list[Part]:
    """One for each objective, or enough to fill the rounds where only descents can be feasible."""
    count = max(run.formulation.objectives, run.parallel // 2 if _has_equalities_on_outputs(run) else 0)
    return [FrontDescents(run, archive, number % run.formulation.objectives) for number in range(count)]


def _has_equalities_on_outputs(run: Run) -> bool:
    equalities = run.formulation.equalities
    return bool(equalities[: len(equalities) - run.formulation.known].any())


class FrontDescents(GeneratorPart):
    """Each descent minimises one objective. To fill a gap in the front, it holds the others below a point there."""

    def __init__(self, run: Run, archive: Archive, objective: int) -> None:
        super().__init__(run)
        self._archive, self._objective = archive, objective
        self._under_equalities = _has_equalities_on_outputs(run)
        self._exact_noise: dict[int, Noise] = {}  # by the number of outputs
        self.priority = _PRIORITY_UNDER_EQUALITIES if self._under_equalities else _PRIORITY

    def steps(self) -> Steps:
        while self.run.best is None:
            yield None
        descents = 0
        while True:
            self._archive.update()
            to_end = not descents or self.rng.random() < (0.1 if self._under_equalities else 0.5)
            anywhere = descents > 0 and self.rng.random() < (0.1 if self._under_equalities else 0.7)
            start, goal = yield from self._next_start(to_end, anywhere)
            descent = TrustRegion(self.run, start, goal, QuasiNewton())
            if np.isfinite(descent.point.outputs).all():
                yield from self._descend(descent)
            descents += 1
            if not self._under_equalities:
                self.priority = _PRIORITY / (1 + descents / _PATIENCE)

    def _next_start(self, to_end: bool, anywhere: bool) -> Asking[tuple[Batch, Goal]]:
        points, objectives, _ = self._archive.pool
        own = np.arange(objectives.shape[1]) == self._objective
        point, limits = self.box.sample(self.rng, 1)[0], np.full(len(own), np.inf)
        if len(points) > 1 and not to_end:
            pair = self._gap(objectives)
            shares = self.rng.dirichlet([4, 4])
            limits = np.where(own, np.inf, shares @ objectives[pair])
            point = point if anywhere else np.where(self.box.integer, points[pair[0]], shares @ points[pair])
        elif len(points) and not anywhere:
            point = points[objectives[:, self._objective].argmin()]
        start = yield point[None]
        spans = np.ptp(objectives, axis=0) if len(points) else np.zeros(len(own))
        spans = np.where(spans > 0, spans, np.abs(start.scores.objectives[0]) + 1e-100)
        factors, held = np.where(own, 1, _TIE_BREAK) / spans, np.isfinite(limits)

        def goal(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
            return batch.scores.objectives @ factors[:, None], (batch.scores.objectives - limits)[:, held]

        return start, goal

    def _gap(self, objectives: np.ndarray) -> list[int]:
        """A point, and the nearest one that is worse in the objective. Wide gaps are drawn more often."""
        places = scaled(objectives)
        distances = cdist(places, places)
        distances[places[:, self._objective, None] >= places[:, self._objective]] = np.inf
        widths = np.nan_to_num(distances.min(axis=1), posinf=0) + 1e-9
        member = self.rng.choice(len(widths), p=widths / widths.sum())
        return [member, int(distances[member].argmin())]

    def _descend(self, descent: TrustRegion) -> Asking[None]:
        outputs, slow = len(descent.point.outputs), 0
        if outputs in self._exact_noise:
            descent.noise = self._exact_noise[outputs]
        else:
            yield from descent.measure_noise()
            if descent.noise.exact:
                self._exact_noise[outputs] = descent.noise
        for _ in range(descent.most_iterations):
            yield from descent.differentiate()
            if not (yield from descent.iterate()):
                return
            slow = slow + 1 if descent.predicted_reduction < _PRECISION else 0
            if slow >= 2 and descent.point.error < comparison.INFEASIBLE:
                return
