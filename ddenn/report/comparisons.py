"""Decides which groups can be compared with each other, and with a paper."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ddenn.networks.published import CPSOCell, DDERow, cpso_cell, dde_row, departures
from ddenn.report.groups import Group, partition
from ddenn.report.labels import PRESET_WORDS, shared_words
from ddenn.report.measures import BEST_VALUE, ERT, RANKED, Measure, quantiles, values
from ddenn.report.running_time import attempts, target
from ddenn.report.selection import GIVEN_NAME
from ddenn.report.statistics import FEWEST_RUNS, Ranking, Sample, rank

# Pairs grow with the square of the groups. Those of more groups than this are tested only on request.
MOST_GROUPS_FOR_PAIRS = 30


class Testing(NamedTuple):
    holm: bool = False
    all_pairs: bool = False
    unpaired: bool = False  # treat all runs as independent, as the 2014 paper does


class Comparison(NamedTuple):
    """Two or more groups of one family on the same data."""

    groups: list[Group]
    tested: list[Group]  # those with enough runs; none unless there are two
    samples: dict[Measure, dict[Group, Sample]]  # of the groups that have finished runs
    rankings: dict[Measure, Ranking]  # of `tested`
    testing: Testing


def compare_groups(groups: Sequence[Group], testing: Testing) -> list[Comparison]:
    comparisons = []
    for rivals in partition(groups, lambda group: (group.family, group.data)):
        if len(rivals) < 2:
            continue
        tested = [group for group in rivals if len(group.finished) >= FEWEST_RUNS]
        samples = _samples([group for group in rivals if group.runs], testing.unpaired)
        all_pairs = testing.all_pairs or len(tested) <= MOST_GROUPS_FOR_PAIRS
        rankings = {
            measure: rank([of[group] for group in tested], correct=testing.holm, all_pairs=all_pairs)
            for measure, of in samples.items()
            if len(tested) > 1
        }
        comparisons.append(Comparison(rivals, tested if rankings else [], samples, rankings, testing))
    return comparisons


def _samples(rivals: list[Group], unpaired: bool) -> dict[Measure, dict[Group, Sample]]:
    if not rivals:
        return {}
    targets = {target(group) for group in rivals}
    shared_target = targets.pop() if len(targets) == 1 else None
    return {
        measure: {group: _sample(group, measure, shared_target, unpaired) for group in rivals}
        for measure in RANKED[rivals[0].family]
        if all(len(values(group, measure)) for group in rivals) and (measure != ERT or shared_target is not None)
    }


def _sample(group: Group, measure: Measure, shared_target: float | None, unpaired: bool) -> Sample:
    streams = () if unpaired else group.streams
    if measure == ERT:
        tries = attempts(group)
        return Sample(np.where(tries.solved, tries.evaluations, np.inf), tries.ert, streams, tries.evaluations)
    costs = values(group, measure) * (-1 if measure.higher_is_better else 1)
    # A run that diverged to NaN is the worst, not a reason to have no answer.
    costs = np.where(np.isnan(costs), np.inf, costs)
    if measure != BEST_VALUE:
        return Sample(costs, costs.mean(), streams)
    if shared_target is not None:  # a run stops at the target, so how far past it lands is chance
        costs = np.maximum(costs, shared_target)
    return Sample(costs, quantiles(costs, 50)[0], streams)


def paper_row(group: Group) -> DDERow | None:
    return dde_row(group.config) if group.family == "dde" else None


def paper_cell(group: Group) -> CPSOCell | None:
    """The 2014 paper's cell, also for its settings on a slice of the training rows, which the caller must say."""
    if group.family != "cpso":
        return None
    return cpso_cell(group.config, exact=departures(group.config) != ["train_rows"])


def variants_of(problems: Sequence[Sequence[Group]]) -> dict[Group, str]:
    """What sets each group apart from its rivals, such as "dde2 phi=0.5". A variant is the same on every problem.

    It has the words of the label that vary among rivals, so what a preset sets for each problem is left out.
    """
    varied: dict[Hashable, set[str]] = {}
    for rivals in problems:
        for alike in partition(rivals, lambda group: group.preset):
            shared = shared_words([group.name for group in alike])
            keys = varied.setdefault(alike[0].preset, {*PRESET_WORDS, GIVEN_NAME})
            keys.update(key for group in alike for key in group.name.words if key not in shared)
    return {
        group: " ".join(word for key, word in group.name.words.items() if key in varied[group.preset])
        or group.name.unchanged
        for rivals in problems
        for group in rivals
    }
