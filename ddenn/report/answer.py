"""The answer with which a report opens: for each problem, the best result in a sentence or two."""

from collections.abc import Mapping, Sequence

from ddenn.report.cells import TextTable, p_value
from ddenn.report.comparisons import Comparison
from ddenn.report.families import Details, Family
from ddenn.report.groups import Group, by_problem
from ddenn.report.labels import distinctions
from ddenn.report.measures import Measure
from ddenn.report.notes import heading
from ddenn.report.spelling import counted
from ddenn.report.statistics import FEWEST_RUNS, verdict

_MOST_PROBLEMS = 12


def opening(groups: Sequence[Group], comparisons: Sequence[Comparison], details: Mapping[Family, Details]) -> TextTable:
    problems = by_problem(groups)
    by_first_group = {comparison.groups[0]: comparison for comparison in comparisons}

    notes = []
    for rivals in problems[:_MOST_PROBLEMS]:
        first = rivals[0]
        problem, _ = distinctions([group.name for group in rivals])
        sentences = _answer(rivals, by_first_group.get(first), details[first.family].sentences.get(first.data, []))
        notes.append(f"{heading(first, problem)}: {' '.join(sentences)}")
    if len(problems) > _MOST_PROBLEMS:
        notes.append(f"The tables have {counted(len(problems) - _MOST_PROBLEMS, 'more problem')}.")

    hints = [hint for own in details.values() for hint in own.hints]
    return TextTable("Summary", notes=notes, hints=hints, leads=True)


def _answer(rivals: list[Group], comparison: Comparison | None, details: list[str]) -> list[str]:
    finished = [group for group in rivals if group.runs]
    if not finished:
        return ["No run has finished yet.", *details]

    family = rivals[0].family
    measure = family.main_measure(rivals[0])
    if comparison is None or measure not in comparison.samples:
        sentences = details + family.context(finished[0])
        if sentences and family.has_front(finished[0]):
            return sentences
        return [f"The search reached {family.outcome(finished[0])}.", *sentences]

    labels = dict(zip(rivals, distinctions([group.name for group in rivals])[1], strict=True))
    best, *others = sorted(finished, key=lambda group: comparison.samples[measure][group].score)
    sentences = [f"The best group is {labels[best]}, with {family.outcome(best)}.", *details, *family.context(best)]
    if others:
        second = others[0]
        difference = _difference(comparison, measure, best, second)
        sentences.append(f"The next group is {labels[second]}, with {measure.figure(second)}; {difference}.")
    return sentences


def _difference(comparison: Comparison, measure: Measure, best: Group, second: Group) -> str:
    tested = comparison.tested
    if best not in tested or second not in tested:
        return f"a test of the difference needs {FEWEST_RUNS} runs of each"

    first, last = sorted(map(tested.index, (best, second)))
    pair = comparison.rankings[measure].pairs[first, last]
    samples = comparison.samples[measure]
    differ = verdict(pair, samples[tested[first]], samples[tested[last]])
    return f"the difference {'is more than' if differ else 'could be'} chance (p = {p_value(pair.p)})"
