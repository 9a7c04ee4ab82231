"""Scores points outside the search, to check what the search has found or a file holds.

Every rank makes the same calls, and gets the same answers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.engine.cluster.ranks import Cluster
from ddenn.errors import InputError, ObjectiveError, Paused
from ddenn.functions.evaluator import Evaluation
from ddenn.functions.folders import FolderKeeper
from ddenn.functions.noise import same_scores
from ddenn.functions.record import RowFormat
from ddenn.functions.trainer import ObjectiveTrainer

_FAILED: Evaluation = (None, "failed", 0.0, "failed")
_TRIED_POINTS = 100  # for one that meets the constraints known in advance

# So many equal scores show that a function has no noise. It takes more if different points often tie.
_EQUAL_SCORES = 2
_EQUAL_SCORES_IF_TIED = 8


def scores_to_trust(has_ties: bool) -> int:
    return _EQUAL_SCORES_IF_TIED if has_ties else _EQUAL_SCORES


class Probe(NamedTuple):
    """A point to score."""

    values: np.ndarray
    run: int
    iteration: int  # which decides the noise that `rng` gives
    number: int = -1  # a program runs in this evaluation's folder; with none, in one that is then removed


class Rescorer:
    """The ranks work in teams, which are single ranks unless an evaluation needs several."""

    def __init__(self, cluster: Cluster, trainer: ObjectiveTrainer) -> None:
        self.cluster = cluster
        self.trainer = trainer
        self.problem = trainer.problem
        self.teams = max(1, cluster.size // trainer.team_size)
        self._format = RowFormat(self.problem.goals, self.problem.formulation())
        self._own_team = cluster.rank // trainer.team_size

    def same(self, first: np.ndarray, second: np.ndarray, elsewhere: np.ndarray | None = None) -> bool:
        """Compares scores up to rounding, whose size it judges from rows of scores `elsewhere`."""
        if elsewhere is None:
            return same_scores(first, second, 0, self.problem.vectorized)
        size, ranges = np.abs(elsewhere).max(axis=0), np.ptp(elsewhere, axis=0)
        return same_scores(first, second, size, self.problem.vectorized, ranges)

    def scores(self, probes: Sequence[Probe], teams: Sequence[int] = (), may_fail: bool = False) -> np.ndarray:
        """Gives a row of scores for each probe. A failure's is infinite."""
        rows = [scores for _, scores in self.rows(probes, teams, may_fail)]
        return np.array(rows).reshape(len(probes), self._format.width)

    def rows(
        self, probes: Sequence[Probe], teams: Sequence[int] = (), may_fail: bool = False
    ) -> list[tuple[Columns, np.ndarray]]:
        """Gives each probe's row of /evaluations and its scores. The probes are dealt to `teams` in turn, or to all.

        With `may_fail`, a failure is no error, whatever `on_error` says.
        """
        teams = teams or range(self.teams)
        evaluations: list[Evaluation] = []
        for first in range(0, len(probes), len(teams)):
            dealt = dict(zip(teams, probes[first:], strict=False))
            own = self._evaluate(dealt[self._own_team], may_fail) if self._own_team in dealt else None

            gathered, pauses = zip(*self.cluster.all_gather((own, self.cluster.pause_wanted())), strict=True)
            results = [gathered[team * self.trainer.team_size] for team in dealt]
            if not all(results) or (any(pauses) and first + len(teams) < len(probes)):
                raise Paused
            evaluations += [result[0] for result in results]

        return [self._row(probe, evaluation) for probe, evaluation in zip(probes, evaluations, strict=True)]

    def _evaluate(self, probe: Probe, may_fail: bool) -> list[Evaluation]:
        number = probe.number if probe.number >= 0 else -1 - self._own_team
        try:
            evaluations = self.trainer.evaluator.score(probe.values[None], probe.run, probe.iteration, number)
        except (InputError, ObjectiveError):
            if not may_fail:
                raise
            evaluations = [_FAILED]

        if number < 0:
            FolderKeeper(self.trainer.folder, probe.run, {}).remove([number])
        return evaluations

    def _row(self, probe: Probe, evaluation: Evaluation) -> tuple[Columns, np.ndarray]:
        numbers = np.array([probe.number])
        rows, matrix = self._format.rows(probe.run, numbers, probe.iteration, probe.values[None], [evaluation])
        return rows, matrix[0]

    def require_same_function(self) -> None:
        """Checks the ranks before a search. It costs nothing unless their code or their data look different."""
        problem = self.problem
        if self.teams == 1:
            return

        digests = self.cluster.all_gather(problem.digests()[1])[:: self.trainer.team_size]
        others = [team for team in range(self.teams) if digests[team] != digests[0]]
        if not others or (problem.noisy and not problem.takes_rng):
            return

        space = problem.space
        points = np.random.default_rng(0).uniform(
            space.low, space.high, (_TRIED_POINTS if problem.known else 1, space.size)
        )
        values = problem.variables.values(space.nearest(points))
        if problem.known:
            values = values[problem.meets_known(problem.known(values))]

        for point in self.cluster.broadcast(values[:1]):
            self.require_agreement(Probe(point, 0, 0), [0, others[0]], _EQUAL_SCORES + 1)

    def require_agreement(self, probe: Probe, teams: Sequence[int], repeats: int) -> None:
        """Refuses if two of these teams give other scores than each other, but each the same ones `repeats` times."""
        first = self.scores([probe] * len(teams), teams, may_fail=True)
        differing = [place for place, own in enumerate(first) if own[0] < np.inf and not self.same(own, first[0])]
        if not differing or first[0, 0] == np.inf:
            return

        pair, scores = [teams[0], teams[differing[0]]], first[[0, differing[0]]]
        for _ in range(repeats - 1):
            if not same_scores(self.scores([probe] * 2, pair, may_fail=True), scores):
                return

        raise InputError(
            f"the ranks' functions differ: at {self.problem.variables.spell(probe.values)}, rank 0 gets "
            f"{self.spell(scores[0], scores[1])} and rank {pair[1] * self.trainer.team_size} gets "
            f"{self.spell(scores[1], scores[0])}. Every rank runs the whole script, so seed any random data that it "
            "makes, and give all the same files"
        )

    def spell(self, scores: np.ndarray, beside: np.ndarray) -> str:
        """Writes the one of `scores` that differs most from `beside`, in the user's terms."""
        goals = self.problem.goals
        if not goals.objectives or (goals.residuals and scores[0] != beside[0]):
            return repr(float(scores[0]))

        place = int(np.argmax(np.abs(scores - beside) / (np.abs(scores) + np.abs(beside) + np.finfo(float).tiny)))
        if place < goals.count:
            objective = goals.objectives[place]
            return f"{objective.name} = {float(objective.sign * scores[place])!r}"

        constraint = goals.on_outputs[place - goals.count]
        return f"{constraint.name} = {float(constraint.sign * scores[place] + constraint.bound)!r}"
