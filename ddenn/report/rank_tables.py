"""Tables that compare the groups on one problem: their ranks, and the test of each pair."""

import math
from collections.abc import Mapping, Sequence

from ddenn.report.cells import Row, TextTable, p_value, table_of
from ddenn.report.comparisons import Comparison, Testing
from ddenn.report.groups import Group
from ddenn.report.labels import distinctions
from ddenn.report.measures import EVALUATIONS, Measure
from ddenn.report.notes import heading
from ddenn.report.running_time import ERT
from ddenn.report.statistics import (
    ALPHA,
    FEWEST_PAIRED_RUNS,
    FEWEST_RUNS,
    FEWEST_SUCCESSES,
    INDEPENDENT_T,
    MANN_WHITNEY,
    PAIRED_T,
    SIGNED_RANK,
    Pair,
    smallest_p,
)

EFFECT_NOTE = "A is the chance that a run of {} beats a run of {}, a tie counting half."
# The most groups whose pairs are listed unasked, in a terminal and on a page.
_MOST_GROUPS_IN_BRIEF, _MOST_GROUPS_IN_FULL = 5, 30
_LONG_CHAIN = 4
_UNEQUAL_BUDGETS = 1.1


def rank_tables(comparison: Comparison, full: bool) -> list[TextTable]:
    """Makes the table of ranks, and that of the pairs if they are few. With `full`, they may be more."""
    tested = comparison.tested
    if not tested:  # the opening says that there are too few runs
        return []

    problem, rests = distinctions([group.name for group in comparison.groups])
    labels = dict(zip(comparison.groups, rests, strict=True))
    topic = heading(tested[0], problem)
    ranks = _rank_table(topic, comparison, labels)

    if len(tested) <= (_MOST_GROUPS_IN_FULL if full else _MOST_GROUPS_IN_BRIEF) or comparison.testing.all_pairs:
        return [ranks, _pair_table(topic, comparison, [labels[group] for group in tested])]
    ranks.hints.append(f"--pairs lists the p-values and effect sizes of all {math.comb(len(tested), 2):,} pairs.")
    return [ranks]


def notes_on_tests(by_measure: Mapping[Measure, Sequence[Pair]], testing: Testing) -> list[str]:
    """Says which tests gave these pairs, and why."""
    used = {pair.test for pairs in by_measure.values() for pair in pairs}
    correction = "with Holm's correction" if testing.holm else "with no correction for the number of tests"
    notes = [f"Tests are two-tailed, at p < {ALPHA}, {correction}."]

    if SIGNED_RANK in used:
        notes.append(f"Runs with the same seed and number are compared as pairs ({SIGNED_RANK} test).")
    if MANN_WHITNEY in used:
        which = "All runs" if testing.unpaired else f"Groups with under {FEWEST_PAIRED_RUNS} runs of one seed in common"
        notes.append(f"{which} are taken as independent ({MANN_WHITNEY} test).")

    t_tests = [test for test in (PAIRED_T, INDEPENDENT_T) if test in used]
    if t_tests:
        notes.append(f"ERTs are compared by the {' or '.join(t_tests)} test.")
    if any(pair.test in (SIGNED_RANK, MANN_WHITNEY) for pair in by_measure.get(ERT, ())):
        notes.append(
            f"Where a group solved under {FEWEST_SUCCESSES} runs, its runs' evaluations are tested, with failures last."
        )
    return notes


def _rank_table(topic: str, comparison: Comparison, labels: dict[Group, str]) -> TextTable:
    tested = comparison.tested
    rows = []
    for place, group in enumerate(tested):
        ranks = {measure.name: f"{ranking.ranks[place]:g}" for measure, ranking in comparison.rankings.items()}
        rows.append({"group": labels[group], "runs": group.run_count} | ranks)
    notes = [*_rule_notes(comparison), *_test_notes(comparison, labels), *_cautions(comparison)]

    paper = tested[0].family.paper_ranks(tested)
    if paper:
        rows = [row | cells for row, cells in zip(rows, paper.cells, strict=True)]
        return table_of(f"{topic}: ranks (as in {paper.source})", rows, notes + paper.notes, paper.hints)

    hints = ["--pairs ranks these groups by all their pairs, which takes longer."] if comparison.by_neighbours else []
    return table_of(f"{topic}: ranks", rows, notes, hints)


def _rule_notes(comparison: Comparison) -> list[str]:
    rankings = comparison.rankings
    if not comparison.by_neighbours:
        return ["1 is best. Each group that is better adds 1 to a rank, and each that does not differ adds a half."]

    scores = ["ERT" if measure == ERT else "median" if measure.by_median else "mean" for measure in rankings]
    sorted_by = " or ".join(dict.fromkeys(scores))
    notes = [f"1 is best. Groups are sorted by {sorted_by}, and neighbours that do not differ share a rank."]
    if any(len(ranking.ranks) - len(set(ranking.ranks)) >= _LONG_CHAIN for ranking in rankings.values()):
        notes.append("Groups that share a rank through their neighbours may still differ.")
    return notes


def _test_notes(comparison: Comparison, labels: dict[Group, str]) -> list[str]:
    tested = comparison.tested
    pairs = {measure: list(ranking.pairs.values()) for measure, ranking in comparison.rankings.items()}
    notes = notes_on_tests(pairs, comparison.testing)

    untested = [label for group, label in labels.items() if len(group.finished) < FEWEST_RUNS]
    if untested:
        notes.append(f"Too few runs to test (under {FEWEST_RUNS}): {'; '.join(untested)}.")

    most_runs = sorted(len(group.finished) for group in tested)[-2:]
    paired = all(pair.test != MANN_WHITNEY for own in pairs.values() for pair in own)
    if comparison.testing.holm and smallest_p(*most_runs, paired=paired) * math.comb(len(tested), 2) >= ALPHA:
        notes.append("Too few runs for Holm's correction over this many pairs: a shared rank says nothing here.")
    return notes


def _cautions(comparison: Comparison) -> list[str]:
    tested, rankings = comparison.tested, comparison.rankings
    family = tested[0].family

    notes = []
    if len({family.target(group) for group in comparison.groups if group.runs}) > 1:
        notes.append("These groups have different values of stop-error, so their ERTs are not compared.")
    elif ERT in rankings and any(measure.column == family.error for measure in rankings):
        notes.append("Values under stop-error tie.")

    budgets = [EVALUATIONS.values(group).mean() for group in tested]
    least, most = min(budgets), max(budgets)
    if ERT not in rankings and most > _UNEQUAL_BUDGETS * least:
        notes.append(f"The budgets differ: these groups took from {least:,.0f} to {most:,.0f} evaluations.")
    return notes + family.cautions(tested)


def _pair_table(topic: str, comparison: Comparison, labels: list[str]) -> TextTable:
    rows: dict[tuple[int, int], Row] = {}
    for measure, ranking in comparison.rankings.items():
        for (first, second), pair in ranking.pairs.items():
            row = rows.setdefault((first, second), {"first": labels[first], "second": labels[second]})
            row["runs"] = "paired" if pair.test in (SIGNED_RANK, PAIRED_T) else "independent"
            row[f"{measure.name} p"] = p_value(pair.p)
            row[f"{measure.name} A"] = f"{pair.effect:.2f}"

    title = f"{topic}: pairwise tests"
    if comparison.testing.holm:
        title += ", with Holm's correction"
    notes = [EFFECT_NOTE.format("the first group", "the second")]
    return table_of(title, list(rows.values()), notes, text_columns=3, folded=len(labels) > _MOST_GROUPS_IN_BRIEF)
