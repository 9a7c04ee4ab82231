"""Compares variants over all problems: wins, ties and losses against a baseline, and Friedman's test."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddenn.errors import InputError
from ddenn.report.cells import BLANK, Row, TextTable, p_value, table_of
from ddenn.report.comparisons import Comparison
from ddenn.report.groups import Group
from ddenn.report.labels import DEFAULT, distinctions, variants_of
from ddenn.report.measures import Measure
from ddenn.report.notes import heading
from ddenn.report.rank_tables import EFFECT_NOTE, notes_on_tests
from ddenn.report.selection import matching, some_labels
from ddenn.report.spelling import capitalised
from ddenn.report.statistics import (
    FEWEST_RUNS,
    Friedman,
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


class _Match(NamedTuple):
    """A group's test against the baseline of its problem, in one measure."""

    group: Group
    measure: Measure
    pair: Pair
    verdict: int


def find_baselines(comparisons: Sequence[Comparison], selector: str) -> set[Group]:
    """Finds the one group on each problem that `selector` names. A problem may have none."""
    baselines = set()
    for comparison in comparisons:
        found = _named_by(selector, comparison.groups)
        if len(found) > 1:
            raise InputError(f"--baseline {selector!r} fits several groups on one problem: {some_labels(found)}")
        baselines.update(found)

    if not baselines:
        rivals = [group for comparison in comparisons for group in comparison.groups]
        known = f"the groups with rivals are {some_labels(rivals)}" if rivals else "no two groups share their data"
        raise InputError(f"--baseline {selector!r} fits no group that can be compared; {known}")
    return baselines


def _named_by(selector: str, rivals: list[Group]) -> list[Group]:
    _, rests = distinctions([group.name for group in rivals])
    exact = [group for group, rest in zip(rivals, rests, strict=True) if selector in (group.label, rest)]
    if exact or selector != DEFAULT:
        return exact or list(matching(selector, rivals))

    # In a sweep, the default is labelled by its values like any other group.
    shared = frozenset.intersection(*(group.name.departures for group in rivals))
    return [group for group in rivals if group.name.departures == shared]


def baseline_tables(comparisons: Sequence[Comparison], baselines: set[Group]) -> list[TextTable]:
    """Counts each variant's wins, ties and losses, and lists them by problem. The comparisons are of one family."""
    variants = variants_of([comparison.groups for comparison in comparisons])
    own_baselines = [group for group in variants if group in baselines]
    if not own_baselines:
        return []

    rows: dict[Group, Row] = {}
    pairs: dict[Measure, list[Pair]] = defaultdict(list)
    tallies: dict[str, dict[Measure, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for comparison in comparisons:
        problem = _problem(comparison)
        for group, measure, pair, outcome in _matches(comparison, baselines):
            row = rows.setdefault(group, {"problem": problem, "group": variants[group]})
            row[measure.name] = _VERDICTS[outcome]
            row[f"{measure.name} p"] = p_value(pair.p)
            row[f"{measure.name} A"] = f"{pair.effect:.2f}"
            pairs[measure].append(pair)
            tallies[variants[group]][measure][outcome] += 1

    notes = ["Each cell counts problems. A win or a loss needs a test that finds a difference, and scores that agree."]
    notes += notes_on_tests(pairs, comparisons[0].testing)
    skipped = [_problem(comparison) for comparison in comparisons if baselines.isdisjoint(comparison.tested)]
    if skipped:
        notes.append(f"Left out, for lack of the baseline or a rival with {FEWEST_RUNS} runs: {'; '.join(skipped)}.")

    names = " or ".join(dict.fromkeys(variants[group] for group in own_baselines))
    topic = capitalised(heading(own_baselines[0], f"against {names}"))
    totals = [
        {"group": variant} | {measure.name: f"{count[1]}/{count[0]}/{count[-1]}" for measure, count in tally.items()}
        for variant, tally in tallies.items()
    ]
    tables = [table_of(f"{topic}: wins/ties/losses", totals, notes)]
    if rows:
        effect_note = EFFECT_NOTE.format("the group", "the baseline")
        tables.append(table_of(f"{topic}: each problem", list(rows.values()), [effect_note], text_columns=2))
    return tables


def _matches(comparison: Comparison, baselines: set[Group]) -> list[_Match]:
    tested = comparison.tested
    base = next((place for place, group in enumerate(tested) if group in baselines), None)
    if base is None:
        return []

    wanted = [(place, base) for place in range(len(tested)) if place != base]
    matches = []
    for measure, by_group in comparison.samples.items():
        samples = [by_group[group] for group in tested]
        for (place, _), pair in compare(samples, wanted, correct=comparison.testing.holm).items():
            matches.append(_Match(tested[place], measure, pair, verdict(pair, samples[place], samples[base])))
    return matches


def friedman_tables(comparisons: Sequence[Comparison]) -> list[TextTable]:
    """Gives the variants' mean ranks over the problems, with Friedman's test. The comparisons are of one family."""
    variants = variants_of([comparison.groups for comparison in comparisons])
    present = [{variants[group]: group for group in comparison.groups if group.runs} for comparison in comparisons]
    all_variants = list(dict.fromkeys(variants.values()))
    wanted, places = _largest_block(all_variants, present)
    block = [comparisons[place] for place in places]
    tests = _friedman_tests(block, [[present[place][variant] for variant in wanted] for place in places])
    if not tests:
        return []

    title = capitalised(heading(block[0].groups[0], f"mean ranks over {len(block)} problems"))
    rows = [
        {"group": variant} | {name: f"{test.mean_ranks[place]:.2f}" for name, test in tests.items()}
        for place, variant in enumerate(wanted)
    ]
    notes, hints = ["1 is best. Each problem ranks the variants by their scores."], []
    if friedman_can_tell(len(block), len(wanted)):
        title += " (Friedman's test)"
        rows.append({"group": "Friedman's statistic"} | {name: f"{test.statistic:.2f}" for name, test in tests.items()})
        rows.append({"group": "p"} | {name: p_value(test.p) for name, test in tests.items()})
        notes += _friedman_notes(len(block), len(wanted))
        if len({comparison.groups[0].config["problem"] for comparison in block}) < len(block):
            notes.append("Some problems are splits of one data set, so p is too small.")
            hints.append("--pool-seeds joins the splits of a data set.")

    left_out = [_problem(comparison) for place, comparison in enumerate(comparisons) if place not in places]
    left_out += [variant for variant in all_variants if variant not in wanted]
    if left_out:
        notes.append(f"Left out, since the test needs every variant on every problem: {'; '.join(left_out)}.")
    return [table_of(title, rows, notes, hints)]


def _largest_block(variants: list[str], present: list[dict[str, Group]]) -> tuple[Sequence[str], list[int]]:
    """Finds variants, and the places of problems that have them all, with as many groups between them as it can."""

    def holders(wanted: Sequence[str]) -> list[int]:
        return [place for place, groups in enumerate(present) if all(variant in groups for variant in wanted)]

    everywhere = tuple(variant for variant in variants if len(holders([variant])) == len(present))
    blocks = [(wanted, holders(wanted)) for wanted in dict.fromkeys([everywhere, *map(tuple, present)])]
    blocks = [(wanted, places) for wanted, places in blocks if len(wanted) > 1 and len(places) >= _FEWEST_PROBLEMS]
    return max(blocks, key=lambda block: len(block[0]) * len(block[1]), default=((), []))


def _friedman_tests(block: list[Comparison], groups: list[list[Group]]) -> dict[str, Friedman]:
    """Tests each measure that all problems have. `groups` has a row of variants for each problem."""
    tests = {}
    for measure in block[0].samples if block else ():
        if all(measure in comparison.samples for comparison in block):
            # Means of the same accuracies in another order may differ in the last bit, and must still tie.
            scores = [
                [float(f"{comparison.samples[measure][group].score:.12g}") for group in row]
                for comparison, row in zip(block, groups, strict=True)
            ]
            tests[measure.name] = friedman(np.array(scores))
    return tests


def _friedman_notes(problems: int, variants: int) -> list[str]:
    apart = critical_difference(problems, variants)
    notes = [f"Where p is under 0.05, mean ranks that are over {apart:.2f} apart differ (Nemenyi's test)."]
    if variants == 2:
        notes.append("With two variants, p is that of the exact sign test.")
    elif problems < _FEW_PROBLEMS:
        notes.append("p is from the chi-squared distribution, which is a rough guide with so few problems.")
    return notes


def _problem(comparison: Comparison) -> str:
    return distinctions([group.name for group in comparison.groups])[0] or BLANK
