"""The report's tables of circuits: the one that validated best, and the front of accuracy against size."""

from collections.abc import Sequence
from dataclasses import replace

from ddenn.circuits.front import chosen_circuit, front_table, has_front, main_score, score_interval, tree_front
from ddenn.report.cells import Row, TextTable, mean_and_sd, table_of
from ddenn.report.confusion import class_names
from ddenn.report.families import Family
from ddenn.report.groups import Config, Group, has_several_runs
from ddenn.report.labelled_rows import TEST_ACCURACY, TRAIN_ACCURACY, RowsFamily
from ddenn.report.measures import Measure
from ddenn.report.notes import context_notes
from ddenn.report.spelling import counted

VALIDATION_ACCURACY = Measure("validation_accuracy", "validation accuracy %", higher_is_better=True)
LUTS = Measure("luts", "LUTs", logarithmic=True)
_MOST_FRONTS_IN_BRIEF = 4


class CircuitFamily(RowsFamily):
    name = "circuit"
    title = "Circuit"
    place = 2
    shown = (TEST_ACCURACY, VALIDATION_ACCURACY, TRAIN_ACCURACY, LUTS)
    ranked = (TEST_ACCURACY, LUTS)

    def tables(self, groups: Sequence[Group], full: bool) -> list[TextTable]:
        title = "Circuits: mean ± sd over runs" if has_several_runs(groups) else "Circuits"
        results = table_of(title, list(map(self._row, groups)), _notes(groups) + context_notes(groups))

        fronted = list(filter(has_front, groups))
        many = len(fronted) > _MOST_FRONTS_IN_BRIEF
        if many and not full:
            results.hints.append("--html gives each group's front of accuracy against LUTs; so does --only, for a few.")
            return [results]
        return [results, *(replace(front_table(group), folded=many) for group in fronted)]

    def _row(self, group: Group) -> Row:
        row = {"group": group.label, "runs": group.run_count}
        for measure in self.shown:
            row[measure.title] = mean_and_sd(measure.statistics(group), ".1f" if measure.in_percent else ".0f")
        return row

    def has_front(self, group: Group) -> bool:
        return has_front(group)

    def context(self, group: Group) -> list[str]:
        chosen = _about_chosen_circuit(group) if has_front(group) else []
        return chosen + super().context(group)


_FAMILY = CircuitFamily()


def family_of(config: Config) -> Family:
    return _FAMILY


def _notes(groups: Sequence[Group]) -> list[str]:
    inputs = " or ".join(map(str, sorted({group.config.get("lut_inputs", 4) for group in groups})))
    return [f"Each run gives the circuit that validated best. A LUT is a look-up table of {inputs} inputs."]


def _about_chosen_circuit(group: Group) -> list[str]:
    chosen, score = chosen_circuit(group), main_score(group)
    low, high = score_interval(group, score, chosen[score])
    text = (
        f"The chosen circuit has {counted(int(chosen['luts']), 'LUT')} and a {score.replace('_', ' ')} of "
        f"{chosen[score]:.1%} (95% interval {low:.1%} to {high:.1%})"
    )
    if score == "test_recall":
        found = class_names(group, 2)[group.facts["positive"]]
        return [f"{text} for the class {found}, with {chosen['test_false_alarms']:.1%} false alarms."]

    trees = tree_front(group)
    if not trees:
        return [f"{text}."]
    luts, accuracy = (trees[name][:, -1].mean() for name in ("luts", "test_accuracy"))
    return [f"{text}.", f"The best decision tree has {counted(round(luts), 'LUT')} and {accuracy:.1%}."]
