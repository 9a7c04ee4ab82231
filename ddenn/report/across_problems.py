"""Compares variants over all problems: wins, ties and losses against a baseline, and Friedman's test."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ddenn.errors import InputError
from ddenn.report.cells import BLANK, Row, TextTable, p_value, table_of
from ddenn.report.comparisons import Comparison, variants_of
from ddenn.report.groups import Group
from ddenn.report.labels import distinctions
from ddenn.report.measures import RANKED, Measure
from ddenn.report.rank_tables import EFFECT_NOTE, heading, notes_on_tests
from ddenn.report.selection import matching, some_labels
from ddenn.report.statistics import (
    FEWEST_RUNS,
    Pair,
    compare,
    critical_difference,
    friedman,
    friedman_can_tell,
    verdict,
)

_VERDICTS = {1: "win", 0: "tie", -1: "loss"}
_FEWEST_PROBLEMS = 3  # for mean ranks to say more than the problems' own tables
_FEW_PROBLEMS = 10  # under this, chi-squared is a rough guide to Friedman's statistic


def find_baselines(comparisons: Sequence[Comparison], selector: str) -> set[Group]:
    """The one group on each problem that `selector` names. A problem may have none."""
    baselines = set()
    for comparison in comparisons:
        groups = comparison.groups
        rests = distinctions([group.name for group in groups])[1]
        exact = [group for group, rest in zip(groups, rests, strict=True) if selector in (group.label, rest)]
        if selector == "base":  # version 0.2 called the default group so
            exact += [group for group, rest in zip(groups, rests, strict=True) if rest == "default"]
        found = exact or list(matching(selector, groups))
        if len(found) > 1:
            raise InputError(f"--baseline {selector!r} fits several groups on one problem: {some_labels(found)}")
        baselines.update(found)
    if not baselines:
        rivals = [group for comparison in comparisons for group in comparison.groups]
        known = f"the groups with rivals are {some_labels(rivals)}" if rivals else "no two groups share their data"
        raise InputError(f"--baseline {selector!r} fits no group that can be compared; {known}")
    return baselines


def baseline_tables(comparisons: Sequence[Comparison], baselines: set[Group]) -> list[TextTable]:
    """`comparisons` are of one family."""
    variants, skipped = variants_of([comparison.groups for comparison in comparisons]), []
    pairs: dict[Measure, list[Pair]] = {}
    rows: list[Row] = []
    own = [group for group in variants if group in baselines]
    if not own:
        return []
    tallies: dict[str, dict[Measure, Counter[int]]] = {}
    for comparison in comparisons:
        tested = comparison.tested
        base = next((place for place, group in enumerate(tested) if group in baselines), None)
        if base is None:
            skipped.append(_problem(comparison))
            continue
        problem = _problem(comparison)
        own_rows = {(place, base): {"problem": problem, "group": variants[group]} for place, group in enumerate(tested)}
        del own_rows[base, base]
        for measure, of in comparison.samples.items():
            samples = [of[group] for group in tested]
            for (place, _), pair in compare(samples, list(own_rows), correct=comparison.testing.holm).items():
                outcome = verdict(pair, samples[place], samples[base])
                tallies.setdefault(variants[tested[place]], {}).setdefault(measure, Counter())[outcome] += 1
                cells = {"": _VERDICTS[outcome], " p": p_value(pair.p), " A": f"{pair.effect:.2f}"}
                own_rows[place, base] |= {measure.name + suffix: cell for suffix, cell in cells.items()}
                pairs.setdefault(measure, []).append(pair)
        rows += own_rows.values()

    name = " or ".join(dict.fromkeys(variants[group] for group in own))
    notes = ["Each cell counts problems. A win or a loss needs a test that finds a difference, and scores that agree."]
    notes += notes_on_tests(pairs, comparisons[0].testing)
    if skipped:
        notes.append(f"Left out, for lack of the baseline or a rival with {FEWEST_RUNS} runs: {'; '.join(skipped)}.")
    totals = [
        {"group": variant} | {measure.name: f"{n[1]}/{n[0]}/{n[-1]}" for measure, n in tally.items()}
        for variant, tally in tallies.items()
    ]
    subject = heading(own[0], f"against {name}")
    subject = subject[0].upper() + subject[1:]
    summary = table_of(f"{subject}: wins/ties/losses", totals, notes)
    effect = [EFFECT_NOTE.format("the group", "the baseline")]
    return [summary, table_of(f"{subject}: each problem", rows, effect, text_columns=2)] if rows else [summary]


def friedman_tables(comparisons: Sequence[Comparison]) -> list[TextTable]:
    """`comparisons` are of one family. The test takes the largest block with each variant on each problem."""
    variants = variants_of([comparison.groups for comparison in comparisons])
    present = [{variants[group]: group for group in comparison.groups if group.runs} for comparison in comparisons]

    def holders(wanted: Sequence[str]) -> list[int]:
        return [place for place, groups in enumerate(present) if all(variant in groups for variant in wanted)]

    everywhere = tuple(
        variant for variant in dict.fromkeys(variants.values()) if len(holders([variant])) == len(present)
    )
    blocks = [(wanted, holders(wanted)) for wanted in dict.fromkeys([everywhere, *map(tuple, present)])]
    blocks = [(wanted, places) for wanted, places in blocks if len(wanted) > 1 and len(places) >= _FEWEST_PROBLEMS]
    if not blocks:
        return []
    wanted, places = max(blocks, key=lambda block: len(block[0]) * len(block[1]))

    rows: list[Row] = [{"group": variant} for variant in wanted]
    statistics, p_values = {"group": "Friedman's statistic"}, {"group": "p"}
    first = comparisons[places[0]].groups[0]
    for measure in RANKED[first.family]:
        if all(measure in comparisons[place].samples for place in places):
            scores = [[comparisons[at].samples[measure][present[at][name]].score for name in wanted] for at in places]
            # Means of the same accuracies in another order may differ in the last bit, and must still tie.
            test = friedman(np.array([[float(f"{score:.12g}") for score in row] for row in scores]))
            for row, mean_rank in zip(rows, test.mean_ranks, strict=True):
                row[measure.name] = f"{mean_rank:.2f}"
            statistics[measure.name], p_values[measure.name] = f"{test.statistic:.2f}", p_value(test.p)
    if len(p_values) == 1:
        return []

    title = heading(first, f"mean ranks over {len(places)} problems")
    notes = ["1 is best. Each problem ranks the variants by their scores."]
    if friedman_can_tell(len(places), len(wanted)):
        title, rows = f"{title} (Friedman's test)", [*rows, statistics, p_values]
        apart = critical_difference(len(places), len(wanted))
        notes.append(f"Where p is under 0.05, mean ranks that are over {apart:.2f} apart differ (Nemenyi's test).")
        if len(wanted) == 2:
            notes.append("With two variants, p is that of the exact sign test.")
        elif len(places) < _FEW_PROBLEMS:
            notes.append("p is from the chi-squared distribution, which is a rough guide with so few problems.")
        if len({comparisons[place].groups[0].config["problem"] for place in places}) < len(places):
            notes.append("Some problems are splits of one data set, so p is too small; --pool-seeds joins seeds.")
    left_out = [_problem(comparison) for place, comparison in enumerate(comparisons) if place not in places]
    left_out += [variant for variant in dict.fromkeys(variants.values()) if variant not in wanted]
    if left_out:
        notes.append(f"Left out, since the test needs every variant on every problem: {'; '.join(left_out)}.")
    return [table_of(title[0].upper() + title[1:], rows, notes)]


def _problem(comparison: Comparison) -> str:
    return distinctions([group.name for group in comparison.groups])[0] or BLANK
