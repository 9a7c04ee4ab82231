"""Whether an objective is the one that began a file, and the same on every rank. Both are found by scoring a point.

Every rank calls these functions. Their evaluations are no part of the search, so they change no result.
"""

import platform
import shutil
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddenn.engine.cluster.ranks import Cluster
from ddenn.engine.workers import RankGroup, Workers
from ddenn.errors import InputError, Paused
from ddenn.functions.evaluator import folder_of
from ddenn.functions.goals import Goals
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.functions.record import scores_of
from ddenn.functions.stopping import same_scores
from ddenn.functions.trainer import ObjectiveTrainer
from ddenn.methods import OWN
from ddenn.optimisers.comparison import best

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_MOST_SCORES = 3  # of one point; a noisy function with few values can give the same one twice
_TRIED_POINTS = 100  # for one that meets the constraints known in advance
_RANKS_DIFFER = (
    "the ranks' functions differ: at {point}, rank 0 gets {own} and {other} gets {theirs}. Every rank runs the whole "
    "script, so seed any random data that it makes, and give all the same files"
)


class Probe(NamedTuple):
    """A stored evaluation."""

    values: np.ndarray
    scores: np.ndarray
    run: int
    iteration: int | None  # which decides the noise that `rng` gives; None in a file of version 0.2.0


class Evidence(NamedTuple):
    """What a file holds of the objective that began it."""

    path: Path
    probes: list[Probe]
    code_differs: bool  # it decides only where noise keeps the probes from doing so


class _Verdict(Enum):
    SAME = auto()
    DIFFERENT = auto()
    NOISY = auto()
    FAILED = auto()


def probes_of(results: "Results") -> list[Probe]:
    """The first evaluation and the best. Many changes leave the value at an optimum as it was, but not others."""
    goals, rows = Goals.from_description(results.model), results.record.get("evaluations")
    if rows and len(scored := np.flatnonzero((rows["status"] == b"ok") & (rows["evaluation"] >= 0))):
        scores = scores_of(rows, goals)
        chosen = dict.fromkeys([scored[0], scored[best(rows["error"][scored])]])
        return [
            Probe(rows["x"][row], scores[row], int(rows["run"][row]), int(rows["iteration"][row])) for row in chosen
        ]
    points = [*results.runs.get("x", ()), *results.checkpoint.get("best", ())]
    errors = np.array([*results.runs.get("error", ()), *results.checkpoint.get("error", ())])
    if "variables" in results.model or "goals" in results.model or not np.isfinite(errors).any():
        return []
    return [Probe(points[best(errors)], errors[best(errors), None], 0, None)]


def evidence_in(results: "Results", path: Path, problem: Problem, code_digest: str) -> Evidence | None:
    """Constraints that are known in advance cost nothing, so they are checked here and now."""
    rows = results.record.get("evaluations")
    if problem.known:
        ended = results.runs
        same = same_scores(problem.known(ended["x"]), ended["known_constraints"], 1)
        if not same or (rows and not problem.meets_known(problem.known(rows["x"][:_TRIED_POINTS])).all()):
            raise changed(path, "its constraints")
    # Digests of code differ between versions of Python.
    comparable = results.versions.get("python", "").split(".")[:2] == list(platform.python_version_tuple()[:2])
    probes = probes_of(results)
    return Evidence(path, probes, comparable and results.facts.get("code_digest") != code_digest) if probes else None


def _score(cluster: Cluster, trainer: ObjectiveTrainer, probe: Probe, rank: int = 0) -> np.ndarray | None:
    """On the team of `rank`. It gives None for a failure."""
    evaluations = None
    if cluster.rank // trainer.team_size == rank // trainer.team_size:
        evaluations = trainer.evaluator.score(probe.values[None], probe.run, probe.iteration or 0, -1 - rank)
    if not (evaluations := cluster.all_gather(evaluations)[rank - rank % trainer.team_size]):
        raise Paused
    if evaluations[0][1] != "ok":
        return None
    if trainer.folder and cluster.rank == rank:
        shutil.rmtree(folder_of(trainer.folder, probe.run, -1 - rank), ignore_errors=True)
    return trainer.record(probe.run, False, {}).add(np.zeros(1, np.int64), 0, probe.values[None], evaluations, {})[0]


def _judge(
    cluster: Cluster, trainer: ObjectiveTrainer, probe: Probe, size: np.ndarray | float = 0
) -> tuple[_Verdict, str, str]:
    """Whether rank 0 gives the probe's scores, and in words what it gives and what the probe has.

    Two fresh scores that differ show noise.
    """
    fresh: list[np.ndarray] = []
    for _ in range(_MOST_SCORES):
        if (scores := _score(cluster, trainer, probe)) is None:
            continue
        if same_scores(scores, probe.scores, size, trainer.problem.vectorized):
            return _Verdict.NOISY if fresh else _Verdict.SAME, "", ""
        if fresh and not same_scores(scores, fresh[0]):
            return _Verdict.NOISY, "", ""
        fresh.append(scores)
    if len(fresh) < 2:
        return _Verdict.FAILED, "", ""
    return _Verdict.DIFFERENT, _spell(trainer, fresh[0], probe.scores), _spell(trainer, probe.scores, fresh[0])


def _spell(trainer: ObjectiveTrainer, scores: np.ndarray, beside: np.ndarray) -> str:
    """The first of `scores` that differs from the same one of `beside`."""
    goals, place = trainer.problem.goals, int(np.argmax(scores != beside))
    if not goals.objectives:
        return repr(float(scores[0]))
    goal: Any = (*goals.objectives, *goals.on_outputs)[place]
    return f"{goal.name} = {float(goal.sign * scores[place] + getattr(goal, 'bound', 0))!r}"


def require_unchanged(cluster: Cluster, trainer: ObjectiveTrainer, evidence: Evidence) -> None:
    problem, verdict = trainer.problem, _Verdict.NOISY
    says_noisy = problem.noisy and not problem.takes_rng
    probes = [
        probe for probe in evidence.probes if not says_noisy and not (problem.takes_rng and probe.iteration is None)
    ]
    size = np.abs([probe.scores for probe in probes]).max(axis=0) if probes else 0
    for probe in probes:
        verdict, now, then = _judge(cluster, trainer, probe, size)
        # In a vectorised function, a row's noise depends on the rows beside it.
        if verdict == _Verdict.NOISY or (verdict == _Verdict.DIFFERENT and problem.vectorized and problem.takes_rng):
            verdict = _Verdict.NOISY
            break
        if verdict == _Verdict.DIFFERENT:
            raise changed(
                evidence.path, f"at {problem.variables.spell(probe.values)} it gave {then}, and now gives {now}"
            )
    if verdict == _Verdict.NOISY and evidence.code_differs:
        raise changed(evidence.path, "its code differs, and its noise hides whether its values do")
    if cluster.rank == 0 and verdict == _Verdict.FAILED:
        trainer.warn(f"a point of {evidence.path} failed when it was scored again, so a change would go unnoticed")
    if cluster.rank == 0 and verdict == _Verdict.NOISY and not problem.noisy and probes:
        trainer.warn("the objective gives other values each time, so the best may only be the luckiest; see noisy=True")


def require_replay(trainer: ObjectiveTrainer, results: "Results", runs: np.ndarray) -> None:
    """On rank 0, before the file is changed. Only a user's own optimiser is refused if it cannot be replayed."""
    if trainer.method == OWN and "evaluations" in results.record:
        for run in np.intersect1d(runs, results.record["evaluations"]["run"]).tolist():
            group = RankGroup()
            trainer.search(Workers(group, trainer.worker(group))).replay(run, results.record)


def changed(path: Path, what: str, may_vouch: bool = True) -> InputError:
    remedy = ". If the stored evaluations still hold, add --same-objective" * may_vouch
    return InputError(
        f"the objective has changed since {path} was begun ({what}). The file is left as it is; write elsewhere, "
        f"or replace it with --overwrite{remedy}"
    )


def require_same_on_ranks(cluster: Cluster, trainer: ObjectiveTrainer) -> None:
    """Before a search. It costs nothing unless the code or the data of some rank's function look different."""
    problem = trainer.problem
    digests = cluster.all_gather(problem.digests()[1] if cluster.size > 1 else "")
    teams = range(0, cluster.size - trainer.team_size + 1, trainer.team_size)
    other = next((rank for rank in teams if digests[rank] != digests[0]), None)
    if other is None or (problem.noisy and not problem.takes_rng):
        return
    low, high, _ = space = problem.space
    values = problem.variables.values(
        space.nearest(np.random.default_rng(0).uniform(low, high, (_TRIED_POINTS if problem.known else 1, space.size)))
    )
    allowed = values[problem.meets_known(problem.known(values))] if problem.known else values
    if len(allowed := cluster.broadcast(allowed)):
        probe = Probe(allowed[0], np.empty(0), 0, 0)
        if (theirs := _score(cluster, trainer, probe, other)) is not None:
            _require_rank_0_to_agree(cluster, trainer, probe._replace(scores=theirs), f"rank {other}")


def require_result_to_hold(cluster: Cluster, trainer: ObjectiveTrainer, results: "Results | None") -> None:
    """After a search on several ranks, rank 0 scores the best point itself."""
    problem = trainer.problem
    if cluster.size >= 2 * trainer.team_size and not problem.noisy and not isinstance(problem.f, Program):
        probes = cluster.broadcast(probes_of(results) if results else [])
        if probes:
            size = np.abs([probe.scores for probe in probes]).max(axis=0)
            _require_rank_0_to_agree(cluster, trainer, probes[-1], "another rank", size)


def _require_rank_0_to_agree(
    cluster: Cluster, trainer: ObjectiveTrainer, probe: Probe, other: str, size: np.ndarray | float = 0
) -> None:
    verdict, own, theirs = _judge(cluster, trainer, probe, size)
    if verdict == _Verdict.DIFFERENT:
        point = trainer.problem.variables.spell(probe.values)
        raise InputError(_RANKS_DIFFER.format(point=point, own=own, other=other, theirs=theirs))
