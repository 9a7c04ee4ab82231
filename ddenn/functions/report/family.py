"""The table of results of all searches on users' problems, and what a report needs to compare them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from ddenn.engine.store.results import Results
from ddenn.functions.report.details import details_of
from ddenn.functions.report.hypervolume import HYPERVOLUME_NOTE, add_hypervolumes
from ddenn.functions.report.measures import BEST_VALUE, HYPERVOLUME, goals_of, has_one_objective, sign_of
from ddenn.functions.report.progress import progress_line
from ddenn.report.cells import BLANK, Row, TextTable, mean_and_sd, number, table_of
from ddenn.report.families import Details, Family
from ddenn.report.groups import Config, Group, Warn, has_several_runs
from ddenn.report.measures import EVALUATIONS, Measure, median
from ddenn.report.notes import context_notes
from ddenn.report.running_time import ERT, SOLVED, running_time_tables


class ObjectiveFamily(Family):
    name = "objective"
    title = ""
    place = 3
    error = "error"
    needed: ClassVar[Mapping[str, set[str]]] = {"runs": {"error"}, "trace": {"error"}}
    shown = (BEST_VALUE, HYPERVOLUME, EVALUATIONS, SOLVED, ERT)
    ranked = (BEST_VALUE, HYPERVOLUME, ERT)
    csv_facts: ClassVar[Mapping[str, str]] = {"variables": "variables"}

    def suits_defaults_to_problem(self, config: Config) -> bool:
        return True

    def implied_settings(self, config: Config) -> set[str]:
        # With a budget of evaluations, a search gets as many iterations as spend it.
        return {"iterations"} if config.get("evaluations") else set()

    def objective_word(self, group: Group) -> str:
        return ",".join(name if sign > 0 else f"-{name}" for name, sign in goals_of(group).objectives)

    def add_columns(self, groups: Sequence[Group], warn: Warn) -> None:
        add_hypervolumes(groups, warn)

    def target(self, group: Group) -> float | None:
        return group.config.get("stop_error") or None

    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        return [_results_table(groups), *running_time_tables(groups, "its value is under stop-error")]

    def describe_data(self, rivals: Sequence[Group]) -> str:
        sizes = sorted({group.facts.get("variables", 0) for group in rivals})
        return "1 variable" if sizes == [1] else f"{' or '.join(f'{size:,}' for size in sizes)} variables"

    def csv_measures(self, group: Group) -> Sequence[Measure]:
        return [measure for measure in self.shown if measure != HYPERVOLUME or not has_one_objective(group)]

    def main_measure(self, group: Group) -> Measure:
        return BEST_VALUE if has_one_objective(group) else HYPERVOLUME

    def outcome(self, group: Group) -> str:
        errors = group.runs["error"]
        if np.isfinite(median(errors)):
            return super().outcome(group)

        lacking = "no feasible point" if goals_of(group).constraints else "no finite value"
        return lacking if len(errors) == 1 else f"{lacking} in {np.isinf(errors).sum():,} of {len(errors):,} runs"

    def has_front(self, group: Group) -> bool:
        return not has_one_objective(group) and bool(np.isfinite(group.runs["error"]).any())

    def details(self, groups: Sequence[Group], warn: Warn) -> Details:
        return details_of(groups, warn)

    def progress(self, files: Mapping[Path, Results], busy: Sequence[Path]) -> list[str]:
        return [progress_line(files, busy)]


def _results_table(groups: Sequence[Group]) -> TextTable:
    several = has_several_runs(groups)
    rows = [_row(group, several) for group in groups]

    notes = []
    if several:
        notes.append("Counts of evaluations are means over runs.")
    if any(np.isinf(BEST_VALUE.values(group)).any() for group in groups):
        notes.append("An infinite value means that a run found no feasible point with a finite value.")
    if not all(map(has_one_objective, groups)):
        notes.append(f"{HYPERVOLUME_NOTE} It can be compared only within one report.")
    return table_of("Objectives: the result of each run", rows, notes + context_notes(groups))


def _row(group: Group, several_runs: bool) -> Row:
    row = {"group": group.label, "runs": group.run_count}

    errors = BEST_VALUE.values(group)
    if len(errors):
        figures = BEST_VALUE.statistics(group)
        values = {"best value": figures.mean}
        if several_runs:
            middle = sign_of(group) * median(errors)
            values = {"min": figures.min, "median": middle, "max": figures.max, "mean": figures.mean}
        row |= {name: number(value, ".6g") for name, value in values.items()}
        row["sd"] = number(figures.sd, ".3g")

    failures = group.runs.get("failures", np.zeros(0))
    return row | {
        "hypervolume": mean_and_sd(HYPERVOLUME.statistics(group), ".4f"),
        "evaluations": number(EVALUATIONS.statistics(group).mean, ",.0f"),
        "failures": f"{failures.mean():,.0f}" if failures.any() else BLANK,
    }
