"""Under noise: finds the point that is best on average, and measures it on scores that did not help to choose it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Part, Run, Steps
from ddenn.optimisers.auto.portfolio import Asked, Portfolio
from ddenn.optimisers.comparison import Scores

RUNNERS = 3  # the champion and two challengers
ROUND = 32  # points, unless `parallel` is more; longer rounds would give the champion too few samples
_FEWEST_SAMPLES, _ENOUGH_SAMPLES = 2, 6
_EVALUATIONS_A_SAMPLE = 150  # a young run cannot wait for enough samples
_RACE_SHARE = 0.05  # a race lasts while the run grows by this share
_ASYNCHRONOUS_PRIORITY = 0.6  # about three evaluations in sixteen


def reserve_places(run: Run) -> None:
    """Keeps places for the race in each round of a run. Call it before the parts are made."""
    run.reserved = RUNNERS
    run.most_points = run.whole_rounds(min(ROUND, run.most_points + RUNNERS))


class Race(GeneratorPart):
    """Scores the champion and the other parts' nominees again and again. The best on average is the next champion.

    The result is the champion with its mean in the race *after* the one that it won. That mean is reported whatever it
    turns out to be, so no selection has biased it.
    """

    priority = _ASYNCHRONOUS_PRIORITY

    def __init__(self, run: Run, others: Sequence[Part]) -> None:
        super().__init__(run)
        self._others = others
        self.result: Batch | None = None  # one row of means
        self._stderr, self._samples = math.nan, 1

    def steps(self) -> Steps:
        champion = None
        while True:
            runners, heats, start = self._runners(champion), list[Batch](), self.run.evaluations
            fewest = min(_FEWEST_SAMPLES + start // _EVALUATIONS_A_SAMPLE, _ENOUGH_SAMPLES)
            while len(heats) < fewest or self.run.evaluations < start * (1 + _RACE_SHARE):
                heats.append((yield runners))
                if champion is not None and len(heats) >= max(fewest, self._samples // 2):
                    self._report([heat.rows([0]) for heat in heats])
            means = self._means(heats)
            if (means.errors < np.inf).any():
                champion = means.points[comparison.best(means.errors)]

    def _runners(self, champion: np.ndarray | None) -> np.ndarray:
        """No two are the same, since they would meet the same noise."""
        luckiest = None if self.run.best is None else self.run.best.points[0]
        nominees = [champion, *(part.nominee() for part in reversed(self._others)), luckiest]
        points = self.box.nearest(np.vstack([*(p for p in nominees if p is not None), self.box.sample(self.rng, 3)]))
        repeated = [any((point == earlier).all() for earlier in points[:place]) for place, point in enumerate(points)]
        return points[np.argsort(repeated, kind="stable")[:RUNNERS]]

    def _means(self, heats: list[Batch]) -> Batch:
        """Each runner's mean scores. A failed evaluation counts as the worst that any runner had."""
        means = []
        for values in (np.array([heat.scores[column] for heat in heats]) for column in range(2)):
            scored = np.isfinite(values)
            worst = values.max(axis=(0, 1), where=scored, initial=-np.inf)
            means.append(np.where(scored.any(axis=0), np.where(scored, values, worst).mean(axis=0), np.inf))
        scores = Scores(*means)
        return Batch(heats[0].points, comparison.single_errors(scores, self.run.formulation), scores)

    def _report(self, samples: list[Batch]) -> None:
        if scored := [sample for sample in samples if sample.errors[0] < np.inf]:
            self.result, self._samples = self._means(scored), len(scored)
            values = np.array([sample.scores.objectives[0, 0] for sample in scored])
            self._stderr = math.sqrt(((values - values.mean()) ** 2).mean() / np.float64(len(values) - 1))

    def estimates(self) -> dict[str, Any]:
        return {"error_stderr": self._stderr, "samples": self._samples}


class NoisyPortfolio(Portfolio):
    """Every round begins with a heat of the race. Until a champion has been measured, the luckiest point stands in."""

    def __init__(self, run: Run, parts: Sequence[Part]) -> None:
        self._race = Race(run, parts)
        super().__init__(run, [*parts, self._race])

    def _open_round(self) -> list[Asked]:
        heat = self._ask_part(len(self.parts) - 1, RUNNERS)
        assert heat is not None
        return [heat, self._next(self.run.most_points - RUNNERS)]

    def _take(self, all_asked: list[Asked], points: np.ndarray, scores: Scores) -> None:
        super()._take(all_asked, points, scores)
        if (result := self._race.result) is not None:
            self.best, self.error = self.run.box.to_space(result.points[0]), float(result.errors[0])
