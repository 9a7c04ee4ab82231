"""The results of threshold networks that DDE has trained, beside Table 1 of the 2006 paper."""

from collections.abc import Sequence

from ddenn.networks.published import dde_row
from ddenn.report.cells import BLANK, Row, TextTable, mean_and_sd, number, table_of
from ddenn.report.groups import Config, Group, has_several_runs
from ddenn.report.labelled_rows import TEST_ACCURACY, TRAIN_ACCURACY, RowsFamily
from ddenn.report.measures import Measure
from ddenn.report.notes import context_notes
from ddenn.report.running_time import ERT, SOLVED, running_time_tables

UNSEEN_ACCURACY = Measure("unseen_accuracy", "unseen accuracy %", higher_is_better=True)
GENERATIONS = Measure("iterations", "generations", logarithmic=True)
STATISTICS = ("min", "max", "mean", "sd")  # in the order of the paper's table
_PAPERS_TARGET = 0.01


class DDEFamily(RowsFamily):
    name = "dde"
    title = "DDE"
    place = 0
    shown = (TEST_ACCURACY, UNSEEN_ACCURACY, TRAIN_ACCURACY, SOLVED, ERT, GENERATIONS)
    ranked = (TEST_ACCURACY, ERT)

    def suits_defaults_to_problem(self, config: Config) -> bool:
        return config.get("preset") != "paper"

    def target(self, group: Group) -> float:
        return group.config.get("stop_error") or _PAPERS_TARGET

    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        solved_once = f"its training error is under stop-error, or {_PAPERS_TARGET} where that is 0"
        return [_accuracy_table(groups), *running_time_tables(groups, solved_once, GENERATIONS)]

    def published(self, group: Group) -> dict[str, float]:
        paper = dde_row(group.config)
        if not paper:
            return {}
        percents = zip(STATISTICS, paper, strict=True)
        return {f"paper_test_accuracy_{name}": round(percent / 100, 3) for name, percent in percents}

    def yardstick(self, group: Group) -> list[str]:
        paper = dde_row(group.config)
        return [f"The 2006 paper has {paper.mean}% with these settings."] if paper else super().yardstick(group)


def accuracies(group: Group) -> Row:
    """Gives a group's accuracies in percent. The one on unseen rows is blank where all test rows are unseen."""
    test = TEST_ACCURACY.statistics(group)
    unseen = UNSEEN_ACCURACY.statistics(group).mean

    row = {name: number(getattr(test, name), ".1f") for name in STATISTICS}
    row["unseen"] = BLANK if unseen == test.mean else number(unseen, ".1f")
    row["training"] = number(TRAIN_ACCURACY.statistics(group).mean, ".1f")
    return row


def cross_validated(group: Group) -> dict[str, float]:
    """Gives the settings that were left to cross-validation, with the values that it chose."""
    automatic = [name for name in ("penalty", "margin") if group.config.get(name) == "auto"]
    return {name: group.facts[name] for name in automatic if name in group.facts}


def _accuracy_table(groups: Sequence[Group]) -> TextTable:
    several = has_several_runs(groups)
    rows = [_row(group, several) for group in groups]

    notes = []
    if any(row["unseen"] != BLANK for row in rows):
        notes.append("Unseen is the accuracy on the test rows that are not also training rows.")
    if several:
        notes.append("Training is the mean accuracy on the training rows.")
    for group in groups:
        chosen = " and ".join(f"{name} {value:g}" for name, value in cross_validated(group).items())
        if chosen:
            notes.append(f"{group.label}: cross-validation chose {chosen}.")

    title = "DDE: test accuracy in percent"
    if any("paper mean" in row for row in rows):
        title += " (as in Table 1 of the 2006 paper)"
    return table_of(title, rows, notes + context_notes(groups))


def _row(group: Group, several_runs: bool) -> Row:
    cells = accuracies(group)
    if not several_runs:
        cells = {"test": cells["mean"], "unseen": cells["unseen"], "training": cells["training"]}

    paper = dde_row(group.config)
    if paper:
        cells["paper min-max"] = f"{paper.minimum}-{paper.maximum}"
        cells["paper mean"] = mean_and_sd((paper.mean, paper.sd), ".1f")
    return {"group": group.label, "runs": group.run_count} | cells
