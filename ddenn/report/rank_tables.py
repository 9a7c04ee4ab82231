"""Tables that compare the groups on one problem: their ranks, and the test of each pair."""

import math
from collections.abc import Mapping, Sequence

from ddenn.report.cells import Row, TextTable, p_value, run_count, table_of
from ddenn.report.comparisons import MOST_GROUPS_FOR_PAIRS, Comparison, Testing, paper_cell
from ddenn.report.groups import Group
from ddenn.report.labels import OBJECTIVE, distinctions
from ddenn.report.measures import BEST_VALUE, ERT, EVALUATIONS, Measure, values
from ddenn.report.notes import slice_notes
from ddenn.report.running_time import target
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
_MOST_GROUPS_IN_BRIEF = 5  # whose pairs the terminal lists unasked
_LONG_CHAIN = 4
_UNEQUAL_BUDGETS = 1.1


def heading(group: Group, subject: str = "") -> str:
    return f"{'' if group.family == OBJECTIVE else _method_title(group)} {subject}".strip()


def _method_title(group: Group) -> str:
    return "Circuit" if group.method == "circuit" else group.method.upper()


def rank_tables(comparison: Comparison, full: bool) -> list[TextTable]:
    """With `full`, the pairs are listed for more groups."""
    if not comparison.tested:  # the summary says that there are too few runs
        return []
    shared, rests = distinctions([group.name for group in comparison.groups])
    labels = dict(zip(comparison.groups, rests, strict=True))
    subject, tested = heading(comparison.groups[0], shared), comparison.tested
    rows, cells = [], [cell for group in tested if (cell := paper_cell(group))]
    for index, group in enumerate(tested):
        row = {"group": labels[group], "runs": run_count(group)}
        row |= {measure.name: f"{ranking.ranks[index]:g}" for measure, ranking in comparison.rankings.items()}
        if len(cells) == len(tested):  # among other rivals, the paper's ranks would mislead
            row |= {"paper E_T": f"{cells[index].train_rank:g}", "paper E_G": f"{cells[index].test_rank:g}"}
        rows.append(row)
    title = f"{subject}: ranks" + " (as in Table III of the 2014 paper)" * (len(cells) == len(tested))
    ranks = table_of(title, rows, _rank_notes(comparison, labels))

    if len(tested) > (MOST_GROUPS_FOR_PAIRS if full else _MOST_GROUPS_IN_BRIEF) and not comparison.testing.all_pairs:
        ranks.notes.append(f"--pairs lists the p-values and effect sizes of all {math.comb(len(tested), 2):,} pairs.")
        return [ranks]
    return [ranks, _pair_table(subject, comparison, [labels[group] for group in tested])]


def notes_on_tests(of_measure: Mapping[Measure, Sequence[Pair]], testing: Testing) -> list[str]:
    """Says which tests gave these pairs, and why."""
    used = {pair.test for pairs in of_measure.values() for pair in pairs}
    correction = "with Holm's correction" if testing.holm else "with no correction for the number of tests"
    notes = [f"Tests are two-tailed, at p < {ALPHA}, {correction}."]
    if SIGNED_RANK in used:
        notes.append(f"Runs with the same seed and number are compared as pairs ({SIGNED_RANK} test).")
    if MANN_WHITNEY in used:
        which = "All runs" if testing.unpaired else f"Groups with under {FEWEST_PAIRED_RUNS} runs of one seed in common"
        notes.append(f"{which} are taken as independent ({MANN_WHITNEY} test).")
    if t_tests := " or ".join(test for test in (PAIRED_T, INDEPENDENT_T) if test in used):
        notes.append(f"ERTs are compared by the {t_tests} test.")
    if any(pair.test in (SIGNED_RANK, MANN_WHITNEY) for pair in of_measure.get(ERT, ())):
        notes.append(
            f"Where a group solved under {FEWEST_SUCCESSES} runs, its runs' evaluations are tested, with failures last."
        )
    return notes


def _rank_notes(comparison: Comparison, labels: dict[Group, str]) -> list[str]:
    tested, rankings = comparison.tested, comparison.rankings
    pairs = {measure: list(ranking.pairs.values()) for measure, ranking in rankings.items()}
    by = "median" if BEST_VALUE in rankings else "mean"
    by += " or ERT" * (ERT in rankings)
    notes = [f"1 is best. Groups are sorted by {by}, and neighbours that do not differ share a rank."]
    notes += notes_on_tests(pairs, comparison.testing)
    if untested := [label for group, label in labels.items() if len(group.finished) < FEWEST_RUNS]:
        notes.append(f"Too few runs to test (under {FEWEST_RUNS}): {'; '.join(untested)}.")
    most_runs = sorted(len(group.finished) for group in tested)[-2:]
    paired = all(pair.test != MANN_WHITNEY for own in pairs.values() for pair in own)
    if comparison.testing.holm and smallest_p(*most_runs, paired=paired) * math.comb(len(tested), 2) >= ALPHA:
        notes.append("Too few runs for Holm's correction over this many pairs: a shared rank says nothing here.")
    if any(len(ranking.ranks) - len(set(ranking.ranks)) >= _LONG_CHAIN for ranking in rankings.values()):
        notes.append("Groups that share a rank through their neighbours may still differ; --baseline compares them.")
    return notes + _cautions(comparison)


def _cautions(comparison: Comparison) -> list[str]:
    tested, notes = comparison.tested, []
    if len({target(group) for group in comparison.groups if group.runs}) > 1:
        notes.append("These groups have different values of stop-error, so their ERTs are not compared.")
    elif BEST_VALUE in comparison.rankings and ERT in comparison.rankings:
        notes.append("Values under stop-error tie.")
    budgets = [values(group, EVALUATIONS).mean() for group in tested]
    if ERT not in comparison.rankings and max(budgets) > _UNEQUAL_BUDGETS * min(budgets):
        notes.append(
            f"The budgets differ: these groups took from {min(budgets):,.0f} to {max(budgets):,.0f} evaluations."
        )
    if (splits := tested[0].facts.get("splits", 1)) > 1:
        notes.append(f"The tests say which group is better on these {splits} splits, which share rows.")
    elif len({f"{group.facts.get('baseline_error', 0):.3g}" for group in tested}) > 1:
        notes.append("These groups' errors are on different scales (see constant); their accuracies are on one.")
    if all(map(paper_cell, tested)):
        notes += ["The paper's ranks are among its 12 cells, by the test that --unpaired gives.", *slice_notes(tested)]
    return notes


def _pair_table(subject: str, comparison: Comparison, labels: list[str]) -> TextTable:
    rows: dict[tuple[int, int], Row] = {}
    for measure, ranking in comparison.rankings.items():
        for (first, second), pair in ranking.pairs.items():
            row = rows.setdefault((first, second), {"first": labels[first], "second": labels[second]})
            row["runs"] = "paired" if pair.test in (SIGNED_RANK, PAIRED_T) else "independent"
            row |= {f"{measure.name} p": p_value(pair.p), f"{measure.name} A": f"{pair.effect:.2f}"}
    title = f"{subject}: pairwise tests" + (", with Holm's correction" if comparison.testing.holm else "")
    notes = [EFFECT_NOTE.format("the first group", "the second")]
    return table_of(title, list(rows.values()), notes, text_columns=3, detail=len(labels) > _MOST_GROUPS_IN_BRIEF)
