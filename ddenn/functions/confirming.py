"""Scores each run's best point again when the search has ended.

Under noise the best score of a search is partly luck. Fresh scores played no part in choosing the point, so their mean
is an unbiased estimate of its error, and that becomes the result.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddenn.columns import Columns, merge, run_numbers, select, take
from ddenn.functions.noise import has_ties, same_scores
from ddenn.functions.problem import Problem
from ddenn.functions.record import rows_of_run, scores_of
from ddenn.functions.rescoring import Probe, Rescorer, scores_to_trust
from ddenn.functions.stage import WITHOUT_NOISE
from ddenn.methods import AUTO

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_SCORES_IF_TIED = 4
_SCORES_IF_TIED_AND_GAUGED = 2  # the default search has made as many already
_MIN_SAMPLES = 4
_MAX_SAMPLES = 16
_EVALUATIONS_A_SAMPLE = 20


class Claim(NamedTuple):
    """A run's result, as its search has left it."""

    probe: Probe
    scores: np.ndarray  # only the objective, if the record lacks the point
    elsewhere: np.ndarray  # the scores of the first point, and its own
    has_ties: bool
    samples_wanted: int  # 0 if the search has itself measured the point without bias


def claims_in(results: "Results", runs: np.ndarray, problem: Problem) -> list[Claim]:
    ended = results.runs
    claims = []
    for row in np.flatnonzero(np.isin(ended["run"], runs) & (ended["error"] < np.inf)):
        run, values, spent = int(ended["run"][row]), ended["x"][row], int(ended["evaluations"][row])
        scores = ended["error"][row, None]
        first_scores = scores[None]

        rows = rows_of_run(results.record.get("evaluations", {}), run)
        rows = rows and select(rows, rows["status"] == b"ok")
        at_result = np.flatnonzero((rows["x"] == values).all(axis=1)) if rows else ()
        if len(at_result):
            matrix = scores_of(rows, problem.goals)
            scores, first_scores = matrix[at_result[rows["error"][at_result].argmin()]], matrix

        # No evaluation of the search has met the noise that `rng` gives in these iterations.
        probe = Probe(values, run, spent + int(ended["iterations"][row]) + 1)
        is_measured = "samples" in ended and ended["samples"][row] >= (2 if problem.noisy else _MIN_SAMPLES)
        wanted = 0 if is_measured else min(max(spent // _EVALUATIONS_A_SAMPLE, _MIN_SAMPLES), _MAX_SAMPLES)
        claims.append(Claim(probe, scores, np.array([first_scores[0], scores]), has_ties(first_scores[:, 0]), wanted))
    return claims


def fresh_samples(rescorer: Rescorer, claims: list[Claim]) -> list[Columns]:
    """Gives a table of fresh evaluations for each claim that noise has biased. Every rank calls it."""
    if not rescorer.problem.noisy:
        claims = _not_borne_out(rescorer, claims)
        for claim in claims[:1] if rescorer.teams > 1 else ():
            _require_noise_not_ranks(rescorer, claim)

    tables = []
    for probe, *_, wanted in claims:
        probes = [probe._replace(iteration=probe.iteration + sample) for sample in range(wanted)]
        rows = [row for row, scores in rescorer.rows(probes, may_fail=True) if scores[0] < np.inf]
        if len(rows) > 1:
            tables.append(merge([row | {"evaluation": np.array([number])} for number, row in enumerate(rows)]))
    return tables


def _not_borne_out(rescorer: Rescorer, claims: list[Claim]) -> list[Claim]:
    """Leaves out the claims whose scores come again. A failure says nothing against them."""
    if_tied = _SCORES_IF_TIED_AND_GAUGED if rescorer.trainer.method == AUTO else _SCORES_IF_TIED
    tested = [claim for claim in claims if claim.samples_wanted for _ in range(if_tied if claim.has_ties else 1)]
    fresh = rescorer.scores([claim.probe for claim in tested], may_fail=True)

    belied = {
        claim.probe.run
        for claim, scores in zip(tested, fresh, strict=True)
        if scores[0] < np.inf and not rescorer.same(scores[: len(claim.scores)], claim.scores, claim.elsewhere)
    }
    return [claim for claim in claims if claim.probe.run in belied or not claim.samples_wanted]


def _require_noise_not_ranks(rescorer: Rescorer, claim: Claim) -> None:
    """Ranks that have different functions look like noise, but each of them repeats itself."""
    repeats = scores_to_trust(claim.has_ties)
    own = rescorer.scores([claim.probe] * 2, [0], may_fail=True)
    if same_scores(own[0], own[1]):
        rescorer.require_agreement(claim.probe, range(rescorer.teams), repeats)


def put_in_place(results: "Results", tables: list[Columns], problem: Problem) -> None:
    """Makes the mean of each table its run's error, and keeps the tables in /repeats."""
    ended = results.runs
    for name, value in WITHOUT_NOISE.items():
        ended.setdefault(name, np.full(len(ended["run"]), value))

    goal = results.config["stop_error"]
    for table in tables:
        objectives = scores_of(table, problem.goals)[:, 0]
        row = ended["run"] == table["run"][0]
        ended["error"][row] = objectives.mean()
        ended["error_stderr"][row] = objectives.std(ddof=1) / math.sqrt(len(objectives))
        ended["samples"][row] = len(objectives)
        ended["solved"][row] = bool(goal) and objectives.mean() < goal

    earlier = results.record.get("repeats", {})
    replaced = np.isin(run_numbers(earlier), [table["run"][0] for table in tables])
    results.record["repeats"] = merge([take(earlier, ~replaced), *tables])
