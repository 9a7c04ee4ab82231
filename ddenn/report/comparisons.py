"""Decides which groups can be compared with each other, and with a paper."""

from collections.abc import Sequence
from typing import NamedTuple

from ddenn.published import CPSOCell, cpso_cell, departures
from ddenn.report.groups import Group, partition
from ddenn.report.measures import RANKED, Measure, values
from ddenn.report.statistics import FEWEST_RUNS, Ranking, rank


class Comparison(NamedTuple):
    """Two or more groups of one method on the same rows."""

    groups: list[Group]
    tested: list[Group]  # those with enough runs; none unless there are two
    rankings: dict[Measure, Ranking]  # of `tested`
    holm: bool


def compare_groups(groups: Sequence[Group], holm: bool) -> list[Comparison]:
    comparisons = []
    for rivals in partition(groups, lambda group: (group.method, group.rows)):
        if len(rivals) < 2:
            continue
        tested = [group for group in rivals if len(group.finished) >= FEWEST_RUNS]
        if len(tested) < 2:
            comparisons.append(Comparison(rivals, [], {}, holm))
            continue
        rankings = {
            measure: rank(
                [values(group, measure) for group in tested], higher_is_better=measure.higher_is_better, correct=holm
            )
            for measure in RANKED[rivals[0].method]
        }
        comparisons.append(Comparison(rivals, tested, rankings, holm))
    return comparisons


def paper_cell(group: Group) -> CPSOCell | None:
    """The 2014 paper's cell, also for its settings on a slice of the training rows, which the caller must say."""
    return cpso_cell(group.config, exact=departures(group.config) != ["train_rows"])
