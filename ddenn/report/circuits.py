"""The tables of circuits: the one that validated best, and the front of accuracy against size beside a tree's."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

from ddenn.circuits.settings import ROUND_SIZES
from ddenn.circuits.stored import best_first
from ddenn.columns import Columns, stack
from ddenn.report.cells import TextTable, counted, number, run_count, spread, table_of
from ddenn.report.confusion import class_names
from ddenn.report.groups import Group
from ddenn.report.measures import LUTS, SHOWN, summarise, values
from ddenn.report.notes import context_notes

_MOST_FRONTS_IN_BRIEF = 4
_TITLES = {"test_accuracy": "test %", "test_recall": "test recall %", "test_false_alarms": "false alarms %"}


def has_front(group: Group) -> bool:
    return "front_luts" in group.runs and "sizes" in group.facts


def _fronts(group: Group) -> Columns:
    return {name.removeprefix("front_"): column for name, column in group.runs.items() if name.startswith("front_")}


def circuit_front(group: Group) -> Columns:
    """For each run (row) and budget (column), the figures of the circuit that `--max-luts` would take."""
    front = _fronts(group)
    chosen = [
        [best_first(merits, luts, size)[0] for size in group.facts["sizes"]]
        for merits, luts in zip(front["merit"], front["luts"], strict=True)
    ]
    return {name: np.take_along_axis(column, np.array(chosen), 1) for name, column in front.items()}


def chosen_circuit(group: Group) -> dict[str, float]:
    """The figures of the one circuit, of all runs, that `predict` and `export` take."""
    front = _fronts(group)
    place = best_first(front["merit"], front["luts"])[0]
    return {name: column.ravel()[place].item() for name, column in front.items()}


def main_score(group: Group) -> str:
    return "test_accuracy" if group.config.get("false_alarms") is None else "test_recall"


def score_interval(group: Group, score: str, share: float) -> tuple[float, float]:
    """The 95% interval (Wilson's) of a share that was measured on the group's test rows."""
    rows = group.facts["test_rows"]
    if score == "test_recall":
        rows = int(group.runs["test_confusion"][0, group.facts["positive"]].sum())
    if not rows or not 0 <= share <= 1:
        return np.nan, np.nan
    return tuple(binomtest(round(share * rows), rows).proportion_ci(method="wilson"))


def circuit_answer(group: Group) -> str:
    chosen, score = chosen_circuit(group), main_score(group)
    low, high = score_interval(group, score, chosen[score])
    text = (
        f"The chosen circuit has {counted(int(chosen['luts']), 'LUT')} and a {score.replace('_', ' ')} of "
        f"{chosen[score]:.1%} (95% interval {low:.1%} to {high:.1%})"
    )
    if score == "test_recall":
        found = class_names(group, 2)[group.facts["positive"]]
        return f"{text} for the class {found}, with {chosen['test_false_alarms']:.1%} false alarms."
    if trees := tree_front(group):
        luts, accuracy = (trees[name][:, -1].mean() for name in ("luts", "test_accuracy"))
        text += f". The best decision tree has {counted(round(luts), 'LUT')} and {accuracy:.1%}"
    return text + "."


def tree_front(group: Group) -> Columns:
    """As `circuit_front`, of the decision trees, with a row for each seed. Empty where none were grown."""
    fronts = []
    for part in group.pooled or [group]:
        if not (trees := part.facts.get("tree_front")):
            return {}
        # Each tree validated better than those before it, so a budget takes the last that fits.
        chosen = [
            max((at for at, luts in enumerate(trees["luts"]) if luts <= size), default=0)
            for size in group.facts["sizes"]
        ]
        fronts.append({name: np.array([trees[name]])[:, chosen] for name in ("luts", "test_accuracy")})
    return stack(fronts)


def circuit_tables(groups: Sequence[Group], full: bool) -> list[TextTable]:
    rows = [
        {"group": group.label, "runs": run_count(group)}
        | {
            measure.title: spread(
                summarise(measure.scale * values(group, measure)), ".0f" if measure == LUTS else ".1f"
            )
            for measure in SHOWN["circuit"]
        }
        for group in groups
    ]
    inputs = " or ".join(map(str, sorted({group.config.get("lut_inputs", 4) for group in groups})))
    notes = [f"Each run gives the circuit that validated best. A LUT is a look-up table of {inputs} inputs."]
    if any(not group.runs["luts_counted"].all() for group in groups if "luts_counted" in group.runs):
        notes.append("Where yosys was not installed, LUTs are estimates that err high.")
    fronts = list(filter(has_front, groups))
    if not full and len(fronts) > _MOST_FRONTS_IN_BRIEF:
        notes.append("--html gives each group's front of accuracy against LUTs; so does --only, for a few groups.")
        fronts = []
    tables = [_front_table(group, detail=len(fronts) > _MOST_FRONTS_IN_BRIEF) for group in fronts]
    title = "Circuits" + ": mean ± sd over runs" * any(len(group.finished) > 1 for group in groups)
    return [table_of(title, rows, notes + context_notes(groups)), *tables]


def _front_table(group: Group, detail: bool) -> TextTable:
    front, trees = circuit_front(group), tree_front(group)
    score = main_score(group).removeprefix("test_")
    columns = {"LUTs": front["luts"], f"validation {'recall ' * (score == 'recall')}%": 100 * front["merit"]}
    columns |= {title: 100 * front[name] for name, title in _TITLES.items() if name in front}
    averaged = ", as a mean over runs" * (len(group.finished) > 1)
    notes = [f"Each row gives the circuit that validated best within a budget of LUTs{averaged}."]
    if group.config.get("class_weight"):
        notes.append("The validation accuracy is weighted by class.")
    if trees:
        columns |= {"tree's LUTs": trees["luts"], "tree's test %": 100 * trees["test_accuracy"]}
        counted = all(part.facts["tree_front"].get("counted") for part in group.pooled or [group])
        notes.append(
            "The tree is a decision tree, chosen in the same way." + " Its LUTs are estimates." * (not counted)
        )
    rows = [
        {"budget": f"{size:,}"}
        | {title: number(column[:, at].mean(), ".1f" if "%" in title else ",.0f") for title, column in columns.items()}
        for at, size in enumerate(group.facts["sizes"])
        if size in (*ROUND_SIZES, group.facts["sizes"][-1])  # any other only leaves room for a pipeline
    ]
    return table_of(f"Circuit {group.label}: {score} against size", rows, notes, text_columns=0, detail=detail)
