"""The report's tables in their order, and the table of results of each family."""

from collections.abc import Sequence

import numpy as np

from ddenn.report import measures
from ddenn.report.across_problems import baseline_tables, find_baselines, friedman_tables
from ddenn.report.answer import summary
from ddenn.report.best_run import BestRun
from ddenn.report.best_tables import best_tables
from ddenn.report.cells import BLANK, TextTable, number, run_count, significant, spread, table_of
from ddenn.report.circuits import circuit_tables
from ddenn.report.comparisons import Comparison, paper_cell, paper_row
from ddenn.report.confusion import MOST_CLASSES, confusion, confusion_table
from ddenn.report.groups import Group, partition
from ddenn.report.hypervolume import HYPERVOLUME_NOTE
from ddenn.report.measures import Measure, Summary, quantiles, summarise, values
from ddenn.report.notes import context_notes, slice_notes
from ddenn.report.rank_tables import heading, rank_tables
from ddenn.report.running_time import attempts

# The most groups whose confusion matrices are given unasked.
_MOST_MATRICES_IN_BRIEF, _MOST_MATRICES = 4, 100


def build_tables(
    groups: Sequence[Group],
    comparisons: Sequence[Comparison],
    best_runs: Sequence[BestRun],
    *,
    baseline: str | None = None,
    all_matrices: bool = False,
    full: bool = False,
) -> list[TextTable]:
    """`full` adds the details that a page can fold away, and that would flood a terminal."""
    baselines = set() if baseline is None else find_baselines(comparisons, baseline)
    tables = [summary(groups, comparisons, best_runs), *(table for best in best_runs for table in best_tables(best))]
    for peers in partition(groups, lambda group: group.family):
        own = [comparison for comparison in comparisons if comparison.groups[0].family == peers[0].family]
        results = _results(peers, full)
        tables += results + baseline_tables(own, baselines) + friedman_tables(own)
        tables += [table for comparison in own for table in rank_tables(comparison, full)]
        matrices = {group: counts for group in peers if (counts := confusion(group)) is not None}
        few = len(matrices) <= (_MOST_MATRICES if full else _MOST_MATRICES_IN_BRIEF)
        if all_matrices or (few and all(len(counts) <= MOST_CLASSES for counts in matrices.values())):
            tables += [confusion_table(group, counts) for group, counts in matrices.items()]
        else:
            results[0].notes.append("--confusion gives each group's confusion matrix.")
    return tables


def _summary(group: Group, measure: Measure) -> Summary:
    return summarise(values(group, measure) * measure.scale)


def _running_times(groups: list[Group], solved: str) -> list[TextTable]:
    """For the groups that have a target. `solved` says what it is."""
    rows = []
    for group in groups:
        if len((tries := attempts(group)).solved):
            low, high = (number(end, ",.0f") for end in tries.interval())
            row = {"group": group.label, "solved %": number(_summary(group, measures.SOLVED).mean, ".1f")}
            row |= {"ERT": number(tries.ert, ",.0f"), "95% interval": BLANK if low == BLANK else f"{low} to {high}"}
            if group.family == "dde":
                row["generations"] = number(_summary(group, measures.GENERATIONS).mean, ",.0f")
            rows.append(row)
    if all(row["ERT"] == "inf" for row in rows):
        return []
    notes = [
        f"A run is solved once {solved}.",
        "ERT, the expected running time, is the evaluations of all runs divided by the number of runs solved.",
    ]
    if groups[0].family == "dde":
        notes.append("Generations is the mean of all runs.")
    title = heading(groups[0], "running time")
    return [table_of(title[0].upper() + title[1:], rows, notes)]


def _most_runs(groups: list[Group]) -> int:
    return max(len(group.finished) for group in groups)


def _objective_table(groups: list[Group]) -> TextTable:
    rows, several = [], _most_runs(groups) > 1
    for group in groups:
        row = {"group": group.label, "runs": run_count(group)}
        if len(found := group.sign * values(group, measures.BEST_VALUE)):
            figures = dict(zip(("min", "median", "max"), quantiles(found, 0, 50, 100), strict=True))
            figures = figures | {"mean": summarise(found).mean} if several else {"best value": found[0]}
            row |= {name: number(value, ".6g") for name, value in figures.items()}
            row["sd"] = number(summarise(found).sd, ".3g")
        row["hypervolume"] = spread(_summary(group, measures.HYPERVOLUME), ".4f")
        row["evaluations"] = number(_summary(group, measures.EVALUATIONS).mean, ",.0f")
        failures = group.runs.get("failures", np.zeros(0))
        rows.append(row | {"failures": f"{failures.mean():,.0f}" if failures.any() else BLANK})
    notes = ["Counts of evaluations are means over runs."] * several
    if any({"inf", "-inf"} & {*row.values()} for row in rows):
        notes.append("An infinite value means that a run found no feasible point with a finite value.")
    if any(group.objectives > 1 for group in groups):
        notes.append(f"{HYPERVOLUME_NOTE} It can be compared only within one report.")
    return table_of("Objectives: the result of each run", rows, notes + context_notes(groups))


def _dde_table(groups: list[Group]) -> TextTable:
    rows, notes = [], []
    names = ("min", "max", "mean", "sd") if _most_runs(groups) > 1 else ()
    for group in groups:
        accuracy = _summary(group, measures.TEST_ACCURACY)
        row = {"group": group.label, "runs": run_count(group)}
        row |= {name: number(getattr(accuracy, name), ".1f") for name in names} or {
            "test": number(accuracy.mean, ".1f")
        }
        row["unseen"] = number(_summary(group, measures.UNSEEN_ACCURACY).mean, ".1f")
        row["training"] = number(_summary(group, measures.TRAIN_ACCURACY).mean, ".1f")
        if paper := paper_row(group):
            row["paper min-max"] = f"{paper.minimum}-{paper.maximum}"
            row["paper mean"] = spread((paper.mean, paper.sd), ".1f")
        rows.append(row)
    if all(row["unseen"] == row["mean" if names else "test"] for row in rows):
        rows = [row | {"unseen": BLANK} for row in rows]
    else:
        notes.append("Unseen is the accuracy on the test rows that are not also training rows.")
    if names:
        notes.append("Training is the mean accuracy on the training rows.")
    for group in groups:
        automatic = [name for name in ("penalty", "margin") if group.config.get(name) == "auto" and name in group.facts]
        if automatic:
            chosen = " and ".join(f"{name} {group.facts[name]:g}" for name in automatic)
            notes.append(f"{group.label}: cross-validation chose {chosen}.")
    title = "DDE: test accuracy in percent" + " (as in Table 1 of the 2006 paper)" * any(map(paper_row, groups))
    return table_of(title, rows, notes + context_notes(groups))


def _cpso_table(groups: list[Group]) -> TextTable:
    rows = [
        {
            "group": group.label,
            "runs": run_count(group),
            "E_T": significant(_summary(group, measures.E_T)),
            "E_G": significant(_summary(group, measures.E_G)),
            "constant": number(group.facts.get("baseline_error"), ".4g"),
            "accuracy %": spread(_summary(group, measures.TEST_ACCURACY), ".1f"),
            "strict %": number(_summary(group, measures.STRICT_ACCURACY).mean, ".1f"),
            "D_S": significant(_summary(group, measures.D_S)),
            "saturation": number(_summary(group, measures.SATURATION).mean, ".3f"),
        }
        for group in groups
    ]
    notes = [
        "E_T and E_G are the training and test errors. Constant is the E_T of the best constant output.",
        "On the test rows, accuracy takes the largest output; strict needs every output within 0.2 of its target.",
        "D_S is the swarm's diversity. Saturation is 0.5 where the hidden outputs are spread evenly, and 1 where all "
        "are at their limits; for ReLU it is the share of zeros.",
    ]
    if any("majority_accuracy" not in group.facts for group in groups):
        notes.append("In regression, accuracy is the strict one.")
    title = "CPSO: errors and accuracy" + ", as mean ± sd over runs" * (_most_runs(groups) > 1)
    return table_of(title, rows, notes + context_notes(groups))


def _beside_table_two(groups: list[Group]) -> list[TextTable]:
    rows, matched = [], [(group, cell) for group in groups if (cell := paper_cell(group))]
    for group, cell in matched:
        row = {"group": group.label}
        for measure in (measures.E_T, measures.E_G, measures.D_S):
            row[measure.title] = significant(_summary(group, measure))
            row[f"paper {measure.title}"] = significant(getattr(cell, measure.column))
            if measure == measures.E_G:
                row["constant"] = number(group.facts.get("baseline_error"), ".4g")
        rows.append(row)
    notes = ["The paper's figures are over 30 runs.", *slice_notes([group for group, _ in matched])]
    return [table_of("CPSO beside Table II of the 2014 paper", rows, notes)] if rows else []


def _results(groups: list[Group], full: bool) -> list[TextTable]:
    match groups[0].family:
        case "dde":
            return [
                _dde_table(groups),
                *_running_times(groups, "its training error is under stop-error, or 0.01 where that is 0"),
            ]
        case "cpso":
            return [_cpso_table(groups), *_beside_table_two(groups)]
        case "circuit":
            return circuit_tables(groups, full)
    return [_objective_table(groups), *_running_times(groups, "its value is under stop-error")]
