"""Tests and ranks the groups that can be compared with each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddenn.report.groups import Group, by_problem
from ddenn.report.measures import Measure, median
from ddenn.report.running_time import ERT, attempts
from ddenn.report.statistics import FEWEST_RUNS, Ranking, Sample, rank_by_neighbours, rank_by_pairs

# Pairs grow with the square of the groups. More groups than this are ranked by all their pairs only on request.
MOST_GROUPS_FOR_PAIRS = 100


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
    by_neighbours: bool  # the ranks follow the 2014 paper's rule
    testing: Testing


def compare_groups(groups: Sequence[Group], testing: Testing) -> list[Comparison]:
    return [_compare(rivals, testing) for rivals in by_problem(groups) if len(rivals) > 1]


def _compare(rivals: list[Group], testing: Testing) -> Comparison:
    samples = _samples([group for group in rivals if group.runs], testing.unpaired)
    tested = [group for group in rivals if len(group.finished) >= FEWEST_RUNS]
    if len(tested) < 2 or not samples:
        return Comparison(rivals, [], samples, {}, False, testing)

    all_pairs = testing.all_pairs or testing.holm or len(tested) <= MOST_GROUPS_FOR_PAIRS
    by_neighbours = not all_pairs or rivals[0].family.paper_ranks(tested) is not None

    rankings = {}
    for measure, by_group in samples.items():
        own = [by_group[group] for group in tested]
        if by_neighbours:
            rankings[measure] = rank_by_neighbours(own, correct=testing.holm, all_pairs=all_pairs)
        else:
            rankings[measure] = rank_by_pairs(own, correct=testing.holm)
    return Comparison(rivals, tested, samples, rankings, by_neighbours, testing)


def _samples(rivals: list[Group], unpaired: bool) -> dict[Measure, dict[Group, Sample]]:
    """Gives each group's sample of the measures that all have. ERTs need the same target in all."""
    if not rivals:
        return {}

    family = rivals[0].family
    targets = set(map(family.target, rivals))
    shared_target = targets.pop() if len(targets) == 1 else None
    return {
        measure: {group: _sample(group, measure, shared_target, unpaired) for group in rivals}
        for measure in family.ranked
        if all(len(measure.values(group)) for group in rivals) and (measure != ERT or shared_target is not None)
    }


def _sample(group: Group, measure: Measure, shared_target: float | None, unpaired: bool) -> Sample:
    streams = () if unpaired else group.streams
    if measure == ERT:
        tries = attempts(group)
        return Sample(np.where(tries.solved, tries.evaluations, np.inf), tries.ert, streams, tries.evaluations)

    costs = -measure.values(group) if measure.higher_is_better else measure.values(group)
    # A run that diverged to NaN is the worst, not a reason to have no answer.
    costs = np.where(np.isnan(costs), np.inf, costs)
    if measure.column == group.family.error and shared_target is not None:
        # A run stops at the target, so how far past it lands is chance.
        costs = np.maximum(costs, shared_target)
    return Sample(costs, median(costs) if measure.by_median else costs.mean(), streams)
