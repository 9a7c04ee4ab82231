"""The answer with which a report opens: for each problem, the best result in a sentence or two."""

from collections.abc import Sequence

import numpy as np

from ddenn.engine.plain import Stop
from ddenn.engine.store.results import Results
from ddenn.report import measures
from ddenn.report.best_run import MOST_IN_DETAIL, BestRun
from ddenn.report.cells import TextTable, counted, p_value
from ddenn.report.circuits import circuit_answer, has_front
from ddenn.report.comparisons import Comparison, paper_row
from ddenn.report.groups import Group, partition
from ddenn.report.labels import OBJECTIVE, distinctions, spell
from ddenn.report.measures import Measure, quantiles, summarise, values
from ddenn.report.rank_tables import heading
from ddenn.report.statistics import FEWEST_RUNS, verdict
from ddenn.report.warnings import warnings_for

_MOST_PROBLEMS = 12


def summary(groups: Sequence[Group], comparisons: Sequence[Comparison], best_runs: Sequence[BestRun]) -> TextTable:
    problems = partition(groups, lambda group: (group.family, group.data))
    of_first = {comparison.groups[0]: comparison for comparison in comparisons}
    details = {best.group.data: _of_best_run(best) + _if_given_up(best.group) for best in best_runs}
    notes = [
        _answer(rivals, of_first.get(rivals[0]), details.get(rivals[0].data, []))
        for rivals in problems[:_MOST_PROBLEMS]
    ]
    if len(problems) > _MOST_PROBLEMS:
        notes.append(f"The tables have {counted(len(problems) - _MOST_PROBLEMS, 'more problem')}.")
    if not best_runs and sum(rivals[0].family == OBJECTIVE for rivals in problems) > MOST_IN_DETAIL:
        notes.append(f"For the best points, pick at most {MOST_IN_DETAIL} objectives with --only.")
    return TextTable("Summary", notes=notes, leads=True)


def _of_best_run(best: BestRun) -> list[str]:
    answer, part = best.answer, best.part
    if best.has_front:
        front, whose = best.front(), "The best run's" if len(best.group.finished) > 1 else "The"
        ends = zip(part.goals.objectives, front.min(axis=0), front.max(axis=0), strict=True)
        spans = ", ".join(f"{spell(name)} from {low:.6g} to {high:.6g}" for (name, _), low, high in ends)
        return [f"{whose} front has {counted(len(front), 'point')}: {spans}."]
    if not answer or answer.missed or not np.isfinite(answer.fun):
        return []
    row, value, sentences = np.searchsorted(part.finished, best.run), f"{part.sign * answer.fun:.6g}", []
    if not part.runs:
        sentences.append(f"The best {part.objective_name} so far is {value}.")
    elif len(best.group.finished) > 1:
        sentences.append(f"The best run has {value}.")
    if "error_stderr" in part.runs:
        sentences.append(
            f"That is a mean of noisy scores, with a standard error of {part.runs['error_stderr'][row]:.2g}."
        )
    elif answer.evaluation is not None and answer.evaluation >= 0:
        sentences.append(f"It came at evaluation {answer.evaluation + 1:,} of {best.spent:,}.")
    return sentences


def _if_given_up(group: Group) -> list[str]:
    count = np.count_nonzero(group.runs.get("stop", np.empty(0)) == Stop.FAILURES)
    return [f"Too many failures in a row stopped {counted(int(count), 'run')}."] if count else []


def _answer(rivals: list[Group], comparison: Comparison | None, of_best_run: list[str]) -> str:
    shared, rests = distinctions([group.name for group in rivals])
    labels, measure = dict(zip(rivals, rests, strict=True)), _main_measure(rivals[0])
    finished = [group for group in rivals if group.runs]
    if not finished:
        sentences = ["No run has finished yet.", *(of_best_run or _traced_so_far(rivals))]
    elif comparison is None or measure not in comparison.samples:
        # A front says more than one figure of it does.
        fronted = has_front(finished[0]) or (measure == measures.HYPERVOLUME and of_best_run)
        result = [] if fronted else [f"The search reached {_result(finished[0], measure)}."]
        sentences = result + of_best_run + _context(finished[0])
    else:
        best, *others = sorted(finished, key=lambda group: comparison.samples[measure][group].score)
        sentences = [f"The best group is {labels[best]}, with {_result(best, measure)}.", *of_best_run, *_context(best)]
        for second in others[:1]:
            outcome = _outcome(comparison, measure, best, second)
            sentences.append(f"The next group is {labels[second]}, with {_figure(second, measure)}; {outcome}.")
    return f"{heading(rivals[0], shared)}: {' '.join(sentences)}"


def _traced_so_far(rivals: list[Group]) -> list[str]:
    """For an objective whose files have no record of evaluations."""
    first, errors = rivals[0], [group.trace["error"].min() for group in rivals if "error" in group.trace]
    if first.objectives > 1 or min(errors, default=np.inf) == np.inf:
        return []
    return [f"The best {first.objective_name} so far is {first.sign * min(errors):.6g}."]


def _main_measure(group: Group) -> Measure:
    if group.family == OBJECTIVE:
        return measures.BEST_VALUE if group.objectives == 1 else measures.HYPERVOLUME
    return measures.TEST_ACCURACY if "majority_accuracy" in group.facts else measures.E_G


def _figure(group: Group, measure: Measure) -> str:
    sample = values(group, measure)
    if measure == measures.BEST_VALUE:
        return f"{group.sign * quantiles(sample, 50)[0]:.6g}"
    return format(summarise(sample).mean, ".1%" if measure == measures.TEST_ACCURACY else ".4g")


def _result(group: Group, measure: Measure) -> str:
    runs, figure = len(group.finished), _figure(group, measure)
    if group.family == OBJECTIVE and not np.isfinite(quantiles(group.runs["error"], 50)[0]):
        lacking = "feasible point" if group.goals.constraints else "finite value"
        return f"no {lacking}" + f" in {np.isinf(group.runs['error']).sum():,} of {runs:,} runs" * (runs > 1)
    names = {measures.E_G: "test error", measures.BEST_VALUE: f"best {group.objective_name}"}
    average = "median" if measure == measures.BEST_VALUE else "mean"
    return f"a {names.get(measure, measure.name)} of {figure}" + f" (the {average} of {runs:,} runs)" * (runs > 1)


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
    if group.config.get("validation"):
        sentences.append("With --validation, the test rows are a share of the training rows that was set aside.")
    elif group.config.get("holdout") == 0:
        sentences.append("No rows were held out, so the test rows are the training rows.")
    if paper := paper_row(group):
        sentences.append(f"The 2006 paper has {paper.mean}% with these settings.")
    elif (majority := group.facts.get("majority_accuracy")) is not None:
        by_accuracy = group.config.get("false_alarms") is None
        sentences += [f"Always naming the commonest class scores {majority:.1%}."] * by_accuracy
    elif (constant := group.facts.get("baseline_error")) is not None:
        sentences.append(f"The best constant output has a training error of {constant:.4g}.")
    if not group.pooled:  # whose seeds have validation rows of their own
        results = Results(group.config, group.data_digest, group.planned_runs, {}, group.facts, {}, runs=group.runs)
        sentences += [f"Warning: {warning}." for warning in warnings_for(results)]
    return sentences
