"""The answer with which a report opens: for each problem, the best result in a sentence or two."""

from collections.abc import Sequence

from ddenn.experiment.doubts import doubts_about
from ddenn.report import measures
from ddenn.report.cells import TextTable, counted, p_value
from ddenn.report.circuits import circuit_answer, has_front
from ddenn.report.comparisons import Comparison, paper_row
from ddenn.report.groups import Group, partition
from ddenn.report.labels import OBJECTIVE, distinctions
from ddenn.report.measures import Measure, quantiles, summarise, values
from ddenn.report.rank_tables import heading
from ddenn.report.statistics import FEWEST_RUNS, verdict
from ddenn.store.results import Results

_MOST_PROBLEMS = 12


def answer_tables(groups: Sequence[Group], comparisons: Sequence[Comparison]) -> list[TextTable]:
    problems = partition(groups, lambda group: (group.family, group.data))
    of_first = {comparison.groups[0]: comparison for comparison in comparisons}
    notes = [_answer(rivals, of_first.get(rivals[0])) for rivals in problems[:_MOST_PROBLEMS]]
    if len(problems) > _MOST_PROBLEMS:
        notes.append(f"The tables have {counted(len(problems) - _MOST_PROBLEMS, 'more problem')}.")
    return [TextTable("Summary", notes=notes, leads=True)]


def _answer(rivals: list[Group], comparison: Comparison | None) -> str:
    shared, rests = distinctions([group.name for group in rivals])
    labels, subject = dict(zip(rivals, rests, strict=True)), heading(rivals[0], shared)
    finished = [group for group in rivals if group.runs]
    if not finished:
        return f"{subject}: No run has finished yet."
    measure = _main_measure(rivals[0])
    if comparison is None or measure not in comparison.samples:
        result = [] if has_front(finished[0]) else [f"The search reached {_result(finished[0], measure)}."]
        return " ".join([f"{subject}:", *result, *_context(finished[0])])
    best, *others = sorted(finished, key=lambda group: comparison.samples[measure][group].score)
    sentences = [f"{subject}: The best group is {labels[best]}, with {_result(best, measure)}.", *_context(best)]
    if others:
        outcome = _outcome(comparison, measure, best, others[0])
        sentences.append(f"The next group is {labels[others[0]]}, with {_figure(others[0], measure)}; {outcome}.")
    return " ".join(sentences)


def _main_measure(group: Group) -> Measure:
    if group.family == OBJECTIVE:
        return measures.BEST_VALUE
    return measures.TEST_ACCURACY if "majority_accuracy" in group.facts else measures.E_G


def _figure(group: Group, measure: Measure) -> str:
    sample = values(group, measure)
    if measure == measures.BEST_VALUE:
        return f"{quantiles(sample, 50)[0]:.6g}"
    return format(summarise(sample).mean, ".1%" if measure == measures.TEST_ACCURACY else ".4g")


def _result(group: Group, measure: Measure) -> str:
    name = "test error" if measure == measures.E_G else measure.name
    runs, average = len(group.finished), "median" if measure == measures.BEST_VALUE else "mean"
    return f"a {name} of {_figure(group, measure)}" + f" (the {average} of {runs:,} runs)" * (runs > 1)


def _outcome(comparison: Comparison, measure: Measure, best: Group, second: Group) -> str:
    if best not in comparison.tested or second not in comparison.tested:
        return f"a test of the difference needs {FEWEST_RUNS} runs of each"
    first, last = sorted(map(comparison.tested.index, (best, second)))
    pair, samples = comparison.rankings[measure].pairs[first, last], comparison.samples[measure]
    differ = verdict(pair, samples[comparison.tested[first]], samples[comparison.tested[last]])
    return f"the difference {'is more than' if differ else 'could be'} chance (p = {p_value(pair.p)})"


def _context(group: Group) -> list[str]:
    """What the result is to be held against."""
    sentences = [circuit_answer(group)] if has_front(group) else []
    if paper := paper_row(group):
        sentences.append(f"The 2006 paper has {paper.mean}% with these settings.")
    elif (majority := group.facts.get("majority_accuracy")) is not None:
        sentences.append(f"Always naming the commonest class scores {majority:.1%}.")
    elif (constant := group.facts.get("baseline_error")) is not None:
        sentences.append(f"The best constant output has a training error of {constant:.4g}.")
    if not group.pooled:  # whose seeds have validation rows of their own
        results = Results(group.config, group.data_digest, group.planned_runs, {}, group.facts, {}, runs=group.runs)
        sentences += [f"Warning: {doubt}." for doubt in doubts_about(results)]
    return sentences
