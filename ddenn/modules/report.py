"""The report's table of trained modules."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from ddenn.report.cells import Row, TextTable, mean_and_sd, table_of
from ddenn.report.families import Family
from ddenn.report.groups import Config, Group
from ddenn.report.labelled_rows import TEST_ACCURACY, TRAIN_ACCURACY
from ddenn.report.measures import EVALUATIONS, Measure
from ddenn.report.notes import context_notes

TEST_LOSS = Measure("test_error", "test loss")
TRAIN_LOSS = Measure("train_error", "training loss")


class ModuleFamily(Family):
    name = "train"
    title = "Module"
    place = 3
    error = "train_error"
    needed: ClassVar[Mapping[str, set[str]]] = {"runs": {"train_error"}, "trace": {"train_error"}}
    shown = (TEST_ACCURACY, TEST_LOSS, TRAIN_ACCURACY, TRAIN_LOSS)
    ranked = (TEST_LOSS, TRAIN_LOSS)
    csv_facts: ClassVar[Mapping[str, str]] = {"train_rows": "training_set_rows", "test_rows": "test_set_rows"}

    def suits_defaults_to_problem(self, config: Config) -> bool:
        return True

    def given_settings(self, group: Group) -> set[str]:
        """A file stores epochs as the iterations that follow from them."""
        return {"iterations" if name == "epochs" else name for name in super().given_settings(group)}

    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        return [table_of("Modules", list(map(self._row, groups)), context_notes(groups))]

    def _row(self, group: Group) -> Row:
        row = {"group": group.label, "runs": group.run_count, "weights": f"{group.facts['trained_weights']:,}"}
        for measure in self._measured(group):
            row[measure.title] = mean_and_sd(measure.statistics(group), ".1f" if measure.in_percent else ".4g")
        return row

    def _measured(self, group: Group) -> list[Measure]:
        """Test rows are optional, and only a classifier has an accuracy."""
        return [measure for measure in self.shown if measure.column in group.runs | group.trace] or [TRAIN_LOSS]

    def describe_data(self, rivals: Sequence[Group]) -> str:
        facts = rivals[0].facts
        return f"{facts['train_rows']} training rows, {facts['test_rows']} test rows"

    def csv_measures(self, group: Group) -> Sequence[Measure]:
        return *self._measured(group), EVALUATIONS

    def main_measure(self, group: Group) -> Measure:
        return self._measured(group)[0]


_FAMILY = ModuleFamily()


def family_of(config: Config) -> Family:
    return _FAMILY
