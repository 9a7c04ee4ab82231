"""The results of networks that CPSO has trained, beside Tables II and III of the 2014 paper."""

from collections.abc import Sequence

import numpy as np

from ddenn.networks.published import CPSOCell, cpso_cell, departures
from ddenn.optimisers.pso.settings import paper_settings
from ddenn.report.cells import BLANK, Row, TextTable, mean_and_sd, number, table_of
from ddenn.report.families import PaperRanks
from ddenn.report.groups import Config, Group, has_several_runs
from ddenn.report.labelled_rows import TEST_ACCURACY, TRAIN_ACCURACY, RowsFamily
from ddenn.report.measures import Measure
from ddenn.report.notes import context_notes


def is_integer(group: Group) -> bool:
    return group.config.get("bits") is not None


class _PapersError(Measure):
    def values(self, group: Group) -> np.ndarray:
        # The column of an integer network is its share of wrong rows, which cannot be compared with a squared error.
        return np.empty(0) if is_integer(group) else super().values(group)


E_T: Measure = _PapersError("train_error", "E_T", logarithmic=True, spoken="training error")
E_G: Measure = _PapersError("test_error", "E_G", logarithmic=True, spoken="test error")
D_S = Measure("diversity", "D_S", logarithmic=True, spoken="diversity")
STRICT_ACCURACY = Measure("test_strict_accuracy", "strict accuracy %", higher_is_better=True)
SATURATION = Measure("saturation", "saturation")
PAPERS_MEASURES = (E_T, E_G, D_S)


class CPSOFamily(RowsFamily):
    name = "cpso"
    title = "CPSO"
    place = 1
    shown = (E_T, E_G, D_S, TEST_ACCURACY, STRICT_ACCURACY, SATURATION)
    ranked = (E_T, E_G, TEST_ACCURACY)

    def defaults(self, config: Config) -> Config:
        return super().defaults(config) | paper_settings(config)

    def suits_defaults_to_problem(self, config: Config) -> bool:
        return config.get("preset") != "paper"

    def implied_settings(self, config: Config) -> set[str]:
        return {name for name, value in paper_settings(config).items() if config.get(name) == value}

    def main_measure(self, group: Group) -> Measure:
        return TEST_ACCURACY if "majority_accuracy" in group.facts else E_G

    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        return [_error_table(groups), *_beside_table_two(groups)]

    def published(self, group: Group) -> dict[str, float]:
        cell = cpso_cell(group.config)
        if not cell:
            return {}

        figures = {"paper_train_error_rank": cell.train_rank, "paper_test_error_rank": cell.test_rank}
        for measure in PAPERS_MEASURES:
            mean, sd = getattr(cell, measure.column)
            figures |= {f"paper_{measure.column}_mean": mean, f"paper_{measure.column}_sd": sd}
        return figures

    def paper_ranks(self, rivals: Sequence[Group]) -> PaperRanks | None:
        cells = [cell for cell in map(paper_cell, rivals) if cell]
        if len(cells) < len(rivals):  # among other rivals, the paper's ranks would mislead
            return None

        return PaperRanks(
            "Table III of the 2014 paper",
            [{"paper E_T": f"{cell.train_rank:g}", "paper E_G": f"{cell.test_rank:g}"} for cell in cells],
            ["The paper's ranks are among its 12 cells, with all runs taken as independent.", *_slice_notes(rivals)],
            ["--unpaired gives the paper's test."],
        )


def paper_cell(group: Group) -> CPSOCell | None:
    """Finds the 2014 paper's cell, also for its settings on a slice of the training rows, which the caller must say."""
    return cpso_cell(group.config, exact=departures(group.config) != ["train_rows"])


def figures_of(group: Group) -> Row:
    """Gives a group's errors, accuracies and diagnostics, by their columns in the table."""
    return {
        "E_T": mean_and_sd(E_T.statistics(group)),
        "E_G": mean_and_sd(E_G.statistics(group)),
        "constant": number(group.facts.get("baseline_error"), ".4g"),
        "accuracy %": mean_and_sd(TEST_ACCURACY.statistics(group), ".1f"),
        "training %": number(TRAIN_ACCURACY.statistics(group).mean, ".1f") if is_integer(group) else BLANK,
        "strict %": number(STRICT_ACCURACY.statistics(group).mean, ".1f"),
        "D_S": mean_and_sd(D_S.statistics(group)),
        "saturation": number(SATURATION.statistics(group).mean, ".3f"),
    }


def _error_table(groups: Sequence[Group]) -> TextTable:
    rows = [{"group": group.label, "runs": group.run_count} | figures_of(group) for group in groups]
    notes = ["Accuracy is on the test rows."] if all(map(is_integer, groups)) else _notes(groups)

    title = "CPSO: errors and accuracy"
    if has_several_runs(groups):
        title += ", as mean ± sd over runs"
    return table_of(title, rows, notes + context_notes(groups))


def _notes(groups: Sequence[Group]) -> list[str]:
    notes = [
        "E_T and E_G are the training and test errors. Constant is the E_T of the best constant output.",
        "On the test rows, accuracy takes the largest output; strict needs every output within 0.2 of its target.",
        "D_S is the swarm's diversity. Saturation is 0.5 where the hidden outputs are spread evenly, and 1 where all "
        "are at their limits; for ReLU it is the share of zeros.",
    ]
    if any("majority_accuracy" not in group.facts for group in groups):
        notes.append("In regression, accuracy is the strict one.")
    return notes


def _beside_table_two(groups: Sequence[Group]) -> list[TextTable]:
    matched = [group for group in groups if paper_cell(group)]
    if not matched:
        return []

    rows = []
    for group in matched:
        own, paper = figures_of(group), paper_cell(group)
        row = {"group": group.label}
        for measure in PAPERS_MEASURES:
            row[measure.title] = own[measure.title]
            row[f"paper {measure.title}"] = mean_and_sd(getattr(paper, measure.column))
            if measure == E_G:
                row["constant"] = own["constant"]
        rows.append(row)

    notes = ["The paper's figures are over 30 runs.", *_slice_notes(matched)]
    return [table_of("CPSO beside Table II of the 2014 paper", rows, notes)]


def _slice_notes(groups: Sequence[Group]) -> list[str]:
    sizes = sorted({group.config.get("train_rows") for group in groups} - {None}, key=str)
    if not sizes:
        return []
    return [f"Not the paper's experiment: train-rows={' or '.join(map(str, sizes))}. The paper trains on all 60,000."]
