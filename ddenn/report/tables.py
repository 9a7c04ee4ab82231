"""The report's tables, in their order."""

from collections.abc import Sequence

from ddenn.report.across_problems import baseline_tables, find_baselines, friedman_tables
from ddenn.report.answer import opening
from ddenn.report.cells import TextTable
from ddenn.report.comparisons import Comparison
from ddenn.report.confusion import confusion_matrices, confusion_table
from ddenn.report.groups import Group, Warn, by_family
from ddenn.report.rank_tables import rank_tables

# The most groups and classes whose confusion matrices are given unasked.
_MOST_MATRICES_IN_BRIEF, _MOST_MATRICES_IN_FULL = 4, 100
_MOST_CLASSES = 50


def build_tables(
    groups: Sequence[Group],
    comparisons: Sequence[Comparison],
    warn: Warn,
    *,
    baseline: str | None = None,
    all_matrices: bool = False,
    full: bool = False,
) -> list[TextTable]:
    """Makes all tables. `full` adds the details that a page can fold away, and that would flood a terminal."""
    baselines = set() if baseline is None else find_baselines(comparisons, baseline)
    families = {peers[0].family: peers for peers in by_family(groups)}
    details = {family: family.details(peers, warn) for family, peers in families.items()}
    tables = [opening(groups, comparisons, details), *(table for own in details.values() for table in own.tables)]

    for family, peers in families.items():
        results = family.tables(peers, full)
        own = [comparison for comparison in comparisons if comparison.groups[0].family == family]
        tables += results + baseline_tables(own, baselines) + friedman_tables(own)
        tables += [table for comparison in own for table in rank_tables(comparison, full)]

        matrices = confusion_matrices(peers)
        few = len(matrices) <= (_MOST_MATRICES_IN_FULL if full else _MOST_MATRICES_IN_BRIEF)
        if all_matrices or (few and all(len(counts) <= _MOST_CLASSES for _, counts in matrices)):
            tables += [confusion_table(group, counts) for group, counts in matrices]
        else:
            results[0].hints.append("--confusion gives each group's confusion matrix.")
    return tables
