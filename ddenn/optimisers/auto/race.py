"""The race under noise, which finds the point that is best on average and measures it without selection bias."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto import tuning
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Part, Run, Steps
from ddenn.optimisers.auto.portfolio import Asked, Portfolio
from ddenn.optimisers.comparison import Scores

RUNNERS = tuning.Race.RUNNERS


def reserve_places(run: Run) -> None:
    """Keeps places for the race in each round of a run. Call it before the parts are made."""
    run.reserved = RUNNERS
    run.max_round = run.whole_rounds(min(tuning.Race.ROUND, run.max_round + RUNNERS))


class _Measured(NamedTuple):
    """A champion's scores in one race."""

    means: Batch | None  # one row
    stderr: float  # of the objective's mean
    samples: int


class Race(GeneratorPart):
    """Scores the champion and the other parts' nominees again and again. The best on average is the next champion.

    A *heat* scores each runner once. The result is the champion with its mean in the race *after* the one that it won.
    That mean is reported whatever it turns out to be, so it has no selection bias. Only if the champion misses a
    constraint does the last one that has met them all take its place.
    """

    priority = tuning.Priority.ASYNCHRONOUS_RACE

    def __init__(self, run: Run, others: Sequence[Part]) -> None:
        super().__init__(run)
        self._others = others
        self._latest = _Measured(None, math.nan, 1)
        self._earlier: list[_Measured] = []  # from each race that has ended
        self._pooled: dict[bytes, tuple[np.ndarray, int]] = {}  # each runner's sum of constraints, and its heats

    @property
    def result(self) -> _Measured:
        return next(filter(self._is_feasible, (self._latest, *reversed(self._earlier))), self._latest)

    def _is_feasible(self, measured: _Measured) -> bool:
        """One race can be lucky, so a point must also meet the constraints on average over all its heats."""
        means = measured.means
        if means is None or not means.errors[0] < comparison.INFEASIBLE:
            return False

        key = means.points[0].tobytes()
        if key not in self._pooled:  # there is no constraint, or one was met by an infinite margin
            return True

        total, heats = self._pooled[key]
        pooled = Scores(means.scores.objectives, total[None] / heats)
        return bool(comparison.feasible(pooled, self.run.formulation)[0])

    def _pool(self, heat: Batch) -> None:
        for point, constraints in zip(heat.points, heat.scores.constraints, strict=True):
            if len(constraints) and np.isfinite(constraints).all():
                key = point.tobytes()
                total, heats = self._pooled.get(key, (np.zeros_like(constraints), 0))
                self._pooled[key] = total + constraints, heats + 1

    def steps(self) -> Steps:
        champion = None
        while True:
            runners = self._runners(champion)
            start = self.run.evaluations
            min_heats = min(tuning.Race.MIN_HEATS + start // tuning.Race.EVALUATIONS_PER_HEAT, tuning.Race.FULL_HEATS)

            heats: list[Batch] = []
            while len(heats) < min_heats or self.run.evaluations < start * (1 + tuning.Race.DURATION):
                heats.append((yield runners))
                self._pool(heats[-1])
                if champion is not None and len(heats) >= max(min_heats, self._latest.samples // 2):
                    self._report([heat.rows([0]) for heat in heats])

            self._earlier.append(self._latest)
            means = self._means(heats)
            if (means.errors < np.inf).any():
                champion = means.points[comparison.best(means.errors)]

    def estimates(self) -> dict[str, Any]:
        if self.run.estimate:  # the part that has made it says how precise it is
            return {}
        return {"error_stderr": self.result.stderr, "samples": self.result.samples}

    def _runners(self, champion: np.ndarray | None) -> np.ndarray:
        """Chooses the points of a race, with the champion first. They differ, since equal ones meet the same noise."""
        luckiest = None if self.run.best is None else self.run.best.points[0]
        nominees = [champion, *(part.nominee() for part in reversed(self._others)), luckiest]
        known = [point for point in nominees if point is not None]
        points = self.box.nearest(np.vstack([*known, self.box.sample(self.rng, RUNNERS)]))

        repeated = [any((point == earlier).all() for earlier in points[:row]) for row, point in enumerate(points)]
        return points[np.argsort(repeated, kind="stable")[:RUNNERS]]

    def _means(self, heats: list[Batch]) -> Batch:
        """Averages each runner's scores over the heats."""
        objectives = _mean_over_heats(np.array([heat.scores.objectives for heat in heats]))
        constraints = _mean_over_heats(np.array([heat.scores.constraints for heat in heats]))
        scores = Scores(objectives, constraints)
        return Batch(heats[0].points, comparison.single_errors(scores, self.run.formulation), scores)

    def _report(self, samples: list[Batch]) -> None:
        """Makes the mean of the champion's samples the result, with its standard error."""
        scored = [sample for sample in samples if sample.errors[0] < np.inf]
        if not scored:
            return

        values = np.array([sample.scores.objectives[0, 0] for sample in scored])
        stderr = math.sqrt(((values - values.mean()) ** 2).mean() / np.float64(len(values) - 1))
        self._latest = _Measured(self._means(scored), stderr, len(scored))


def _mean_over_heats(values: np.ndarray) -> np.ndarray:
    """Averages scores with the axes heat, runner and column. A failure counts as the worst that any runner had."""
    scored = np.isfinite(values)
    worst = values.max(axis=(0, 1), where=scored, initial=-np.inf)
    means = np.where(scored, values, worst).mean(axis=0)
    return np.where(scored.any(axis=0), means, np.inf)


class NoisyPortfolio(Portfolio):
    """A portfolio whose result is the race's. Until a champion has been measured, the luckiest point stands in."""

    def __init__(self, run: Run, parts: Sequence[Part]) -> None:
        self._race = Race(run, parts)
        super().__init__(run, [*parts, self._race])

    def _open_round(self) -> list[Asked]:
        """Begins every round with a heat of the race."""
        heat = self._ask_part(len(self.parts) - 1, RUNNERS)
        assert heat is not None
        return [heat, self._schedule(self.run.max_round - RUNNERS)]

    def _result(self) -> Batch | None:
        return self.run.estimate or self._race.result.means or self.run.best
