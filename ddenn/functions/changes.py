"""Whether an objective still gives the scores that a file holds. Under noise, they are compared with the noise."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddenn.columns import Columns, take
from ddenn.errors import InputError
from ddenn.functions.noise import has_ties, same_scores
from ddenn.functions.problem import Problem
from ddenn.functions.record import scores_of
from ddenn.functions.rescoring import Probe, Rescorer, scores_to_trust
from ddenn.optimisers.comparison import nondominated

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_MAX_WITNESSES = 12
_FRONT_WITNESSES = 5
_MOST_SPELT = 30  # variables; more would bury the message
_KNOWN_ROWS = 100  # that are checked against the constraints known in advance

# Under noise, a few fresh scores settle most cases. Otherwise a t-test on more does.
_FEW_SAMPLES = 4
_NEAR_DEVIATIONS = 2
_MANY_SAMPLES = 16
_CRITICAL_T = 5.24  # two-sided, for a chance of 1e-4 with 15 degrees of freedom


class Witness(NamedTuple):
    """A stored point, with what is known of its scores."""

    probe: Probe
    stored: np.ndarray  # a row of scores for each time that it was evaluated
    rivals: int  # the evaluations among which it was chosen for its score; under noise, that score is partly luck
    has_iteration: bool = True  # without the iteration, the noise that `rng` gave cannot be had again


class Evidence(NamedTuple):
    """What a file holds of the objective that made it. The first witness is the best point."""

    witnesses: list[Witness]
    has_ties: bool


def changed(path: Path, what: str, may_vouch: bool = True) -> InputError:
    remedy = ". If the stored evaluations still hold, add --same-objective" if may_vouch else ""
    return InputError(
        f"the objective has changed since {path} was begun ({what}). The file is left as it is; write elsewhere, "
        f"or replace it with --overwrite{remedy}"
    )


def evidence_in(results: "Results", path: Path, problem: Problem) -> Evidence:
    """Chooses the points of a file to score again. Constraints known in advance cost nothing, so are checked now."""
    rows, ended = results.record.get("evaluations", {}), results.runs
    if problem.known:
        is_same = same_scores(problem.known(ended["x"]), ended["known_constraints"], 1)
        if not is_same or (rows and not problem.meets_known(problem.known(rows["x"][:_KNOWN_ROWS])).all()):
            raise changed(path, "its constraints")

    if rows and (rows["status"] == b"ok").any():
        return evidence_of(take(rows, rows["status"] == b"ok"), problem, ended["x"])

    # A file without a record has only the best points.
    points = [*ended.get("x", ()), *results.checkpoint.get("best", ())]
    errors = np.array([*ended.get("error", ()), *results.checkpoint.get("error", ())])
    if "variables" in results.model or "goals" in results.model or not np.isfinite(errors).any():
        return Evidence([], False)

    rivals = max(int(results.trace["evaluations"].max(initial=1)), 1)
    witness = Witness(Probe(points[errors.argmin()], 0, 0), np.array([[errors.min()]]), rivals, has_iteration=False)
    return Evidence([witness], False)


def evidence_of(rows: Columns, problem: Problem, results: np.ndarray | None = None) -> Evidence:
    """Takes the best point, the first, some of a front, and one for each option of a choice that those leave out.

    Many changes leave the value at an optimum as it was, and some touch only one branch or one end of a front.
    """
    matrix = scores_of(rows, problem.goals)
    best = int(rows["error"].argmin())
    for values in () if results is None else results[:1]:  # under noise, the result has been scored most often
        at_result = np.flatnonzero((rows["x"] == values).all(axis=1))
        best = int(at_result[0]) if len(at_result) > 1 else best

    own_first = int(np.argmax(rows["evaluation"] >= 0))
    chosen = [best, own_first, *_spread_over_front(rows, matrix, problem.goals.count)]
    unbiased = {own_first, *_covering_options(rows["x"], problem.variables.unordered, chosen)}

    witnesses = []
    for row in list(dict.fromkeys([*chosen, *sorted(unbiased)]))[:_MAX_WITNESSES]:
        same_point = np.flatnonzero((rows["x"] == rows["x"][row]).all(axis=1))
        probe = Probe(rows["x"][row], int(rows["run"][row]), int(rows["iteration"][row]))
        stored = matrix[[row, *same_point[same_point != row]]]
        witnesses.append(Witness(probe, stored, 1 if row in unbiased else len(matrix)))
    return Evidence(witnesses, has_ties(matrix[:, 0]))


def _spread_over_front(rows: Columns, matrix: np.ndarray, objectives: int) -> list[int]:
    feasible = np.flatnonzero(rows["error"] < np.inf)
    if objectives == 1 or not len(feasible):
        return []

    front = feasible[nondominated(matrix[feasible, :objectives])]
    ends = front[matrix[front, :objectives].argmin(axis=0)]
    in_order = front[np.argsort(matrix[front, 0])]
    return [*ends.tolist(), *in_order[np.linspace(0, len(front) - 1, _FRONT_WITNESSES).astype(int)].tolist()]


def _covering_options(values: np.ndarray, is_choice: np.ndarray, chosen: list[int]) -> list[int]:
    """Adds rows, each with as many options as can be that no row so far has."""
    options = values[:, is_choice]
    unseen = np.ones(options.shape, bool)
    for row in chosen:
        unseen &= options != options[row]

    added: list[int] = []
    while unseen.any() and len(added) < _MAX_WITNESSES:
        added.append(int(unseen.sum(axis=1).argmax()))
        unseen &= options != options[added[-1]]
    return added


def first_difference(rescorer: Rescorer, evidence: Evidence) -> str | None:
    """Says in words where the objective no longer gives the stored scores. Every rank calls it."""
    witnesses = evidence.witnesses
    if not witnesses:
        return None

    elsewhere = np.array([witness.stored[0] for witness in witnesses])
    first_scores = rescorer.scores([witness.probe for witness in witnesses])
    for witness, scores in zip(witnesses, first_scores, strict=True):
        if rescorer.same(scores, witness.stored[0], elsewhere):
            continue

        now = _changed_scores(rescorer, witness, scores[None], scores_to_trust(evidence.has_ties), elsewhere)
        if now is not None:
            then = witness.stored.mean(axis=0) if len(now) > 1 else witness.stored[0]
            values = witness.probe.values
            point = rescorer.problem.variables.spell(values) if len(values) <= _MOST_SPELT else "a stored point"
            gives = rescorer.spell(now.mean(axis=0), then) + " on average" * (len(now) > 1)
            return f"at {point} it gave {rescorer.spell(then, now.mean(axis=0))}, and now gives {gives}"
    return None


def _changed_scores(
    rescorer: Rescorer, witness: Witness, fresh: np.ndarray, to_trust: int, elsewhere: np.ndarray
) -> np.ndarray | None:
    """Gives the fresh scores if they belie the stored ones: one row, or under noise all that were taken."""
    problem = rescorer.problem
    # In a vectorised function, a row's noise depends on the rows beside it.
    is_repeatable = (witness.has_iteration and not problem.vectorized) if problem.takes_rng else not problem.noisy

    def topped_up(count: int) -> np.ndarray:
        iterations = [witness.probe.iteration + (0 if is_repeatable else extra) for extra in range(len(fresh), count)]
        more = rescorer.scores([witness.probe._replace(iteration=iteration) for iteration in iterations])
        return np.vstack([fresh, more])

    fresh = topped_up(to_trust + int(fresh[0, 0] == np.inf))
    scored = fresh[fresh[:, 0] < np.inf]
    if len(scored) < 2:
        if rescorer.cluster.rank == 0:
            rescorer.trainer.warn("a stored point failed when it was scored again, so a change would go unnoticed")
        return None

    if is_repeatable and (scored == scored[0]).all():
        return None if rescorer.same(scored[0], witness.stored[0], elsewhere) else scored[:1]
    rescorer.trainer.shows_noise = True

    fresh = topped_up(_FEW_SAMPLES)
    if _within(fresh, witness.stored, _NEAR_DEVIATIONS):
        return None

    fresh = topped_up(_MANY_SAMPLES)
    repeats = len(witness.stored)
    luck = math.sqrt(2 * math.log(witness.rivals) / repeats)  # the expected lead of the best among so many
    size = np.abs(elsewhere).max(axis=0)
    if _within(fresh, witness.stored, luck + _CRITICAL_T * math.sqrt(1 / _MANY_SAMPLES + 1 / repeats), size):
        return None

    scored = fresh[fresh[:, 0] < np.inf]
    may_have_been_rare_luck = witness.rivals > 1 and (scored == scored[0]).all() and to_trust > scores_to_trust(False)
    return None if may_have_been_rare_luck else scored


def _within(fresh: np.ndarray, stored: np.ndarray, deviations: float, size: np.ndarray | float = 0) -> bool:
    """Says whether the means differ by at most so many standard deviations, in every score."""
    fresh = fresh[fresh[:, 0] < np.inf]
    deviation = np.maximum(fresh.std(axis=0, ddof=1), stored.std(axis=0))
    now, then = fresh.mean(axis=0), stored.mean(axis=0)

    beyond = np.abs(now - then) > deviations * deviation
    return same_scores(now[beyond], then[beyond], np.broadcast_to(size, now.shape)[beyond])
