"""The front of accuracy against size that a search for circuits has found, beside that of decision trees."""

import numpy as np

from ddenn.circuits.settings import ROUND_SIZES
from ddenn.circuits.stored import best_first
from ddenn.columns import Columns, stack
from ddenn.report.cells import TextTable, number, table_of
from ddenn.report.groups import Group

_TITLES = {"test_accuracy": "test %", "test_recall": "test recall %", "test_false_alarms": "false alarms %"}


def has_front(group: Group) -> bool:
    return "front_luts" in group.runs and "sizes" in group.facts


def main_score(group: Group) -> str:
    return "test_accuracy" if group.config.get("false_alarms") is None else "test_recall"


def circuit_front(group: Group, over_all_runs: bool = False) -> Columns:
    """Gives the figures of the circuit that `--max-luts` would take, for each run (row) and budget (column).

    With `over_all_runs` there is one row, which is chosen from the circuits of all runs.
    """
    circuits = _all_circuits(group)
    if over_all_runs:
        circuits = {name: column.reshape(1, -1) for name, column in circuits.items()}

    chosen = [
        [best_first(merits, luts, size)[0] for size in group.facts["sizes"]]
        for merits, luts in zip(circuits["merit"], circuits["luts"], strict=True)
    ]
    return {name: np.take_along_axis(column, np.array(chosen), 1) for name, column in circuits.items()}


def chosen_circuit(group: Group) -> dict[str, float]:
    """Gives the figures of the one circuit, of all runs, that `predict` and `export` take."""
    circuits = _all_circuits(group)
    place = best_first(circuits["merit"], circuits["luts"])[0]
    return {name: column.ravel()[place].item() for name, column in circuits.items()}


def _all_circuits(group: Group) -> Columns:
    return {name.removeprefix("front_"): column for name, column in group.runs.items() if name.startswith("front_")}


def tree_front(group: Group) -> Columns:
    """Gives the decision trees' front, with a row for each seed. It is empty where no trees were grown."""
    fronts = []
    for part in group.pooled or [group]:
        trees = part.facts.get("tree_front")
        if not trees:
            return {}

        # Each tree validated better than those before it, so a budget takes the last that fits.
        chosen = [
            max((place for place, luts in enumerate(trees["luts"]) if luts <= size), default=0)
            for size in group.facts["sizes"]
        ]
        fronts.append({name: np.array([trees[name]])[:, chosen] for name in ("luts", "test_accuracy")})
    return stack(fronts)


def score_interval(group: Group, score: str, share: float) -> tuple[float, float]:
    """Gives Wilson's 95% interval of a share that was measured on the group's test rows."""
    from scipy.stats import binomtest

    rows = group.facts["test_rows"]
    if score == "test_recall":
        rows = int(group.runs["test_confusion"][0, group.facts["positive"]].sum())
    if not rows or not 0 <= share <= 1:
        return np.nan, np.nan
    return tuple(binomtest(round(share * rows), rows).proportion_ci(method="wilson"))


def front_table(group: Group, over_all_runs: bool = False) -> TextTable:
    """Tabulates the front, with a row for each budget. The figures are means over runs, unless `over_all_runs`."""
    columns = _front_columns(group, over_all_runs)
    sizes = group.facts["sizes"]

    rows = []
    for place, size in enumerate(sizes):
        if size in (*ROUND_SIZES, sizes[-1]):  # any other only leaves room for a pipeline
            means = {title: column[:, place].mean() for title, column in columns.items()}
            cells = {title: number(mean, ".1f" if "%" in title else ",.0f") for title, mean in means.items()}
            rows.append({"budget": f"{size:,}"} | cells)

    title = f"Circuit {group.label}: {main_score(group).removeprefix('test_')} against size"
    return table_of(title, rows, _front_notes(group), text_columns=0)


def _front_columns(group: Group, over_all_runs: bool) -> Columns:
    front, trees = circuit_front(group, over_all_runs), tree_front(group)
    by_recall = main_score(group) == "test_recall"

    merit = np.where(front["merit"] >= 0, front["merit"], np.nan)  # it is negative past the limit of false alarms
    columns = {"LUTs": front["luts"], "validation recall %" if by_recall else "validation %": 100 * merit}
    scores = ("test_recall", "test_false_alarms") if by_recall else ("test_accuracy",)
    columns |= {_TITLES[score]: 100 * front[score] for score in scores}
    if trees:
        columns |= {"tree's LUTs": trees["luts"], "tree's test %": 100 * trees["test_accuracy"]}
    return columns


def _front_notes(group: Group) -> list[str]:
    averaged = ", as a mean over runs" if len(group.finished) > 1 else ""
    notes = [f"Each row gives the circuit that validated best within a budget of LUTs{averaged}."]
    if group.config.get("class_weight"):
        notes.append("The validation accuracy is weighted by class.")

    if tree_front(group):
        notes.append("The tree is a decision tree, chosen in the same way.")
        if not all(part.facts["tree_front"].get("counted") for part in group.pooled or [group]):
            notes[-1] += " Its LUTs are estimates."
    return notes
