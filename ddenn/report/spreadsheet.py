"""Every group's settings, figures and ranks as one CSV table, unrounded and in the files' units."""

import csv
import io
import json
import math
from collections.abc import Sequence
from typing import Any

from ddenn.files import spreadsheet_text
from ddenn.networks.published import cpso_cell
from ddenn.report import measures
from ddenn.report.comparisons import Comparison, paper_row
from ddenn.report.frames import setting_columns
from ddenn.report.groups import Group
from ddenn.report.labels import OBJECTIVE
from ddenn.report.running_time import attempts

_FACTS = {
    "train_rows": "training_set_rows",
    "test_rows": "test_set_rows",
    "majority_accuracy": "majority_accuracy",
    "baseline_error": "baseline_error",
    "penalty": "penalty_used",
    "margin": "margin_used",
    "variables": "variables",
}


def as_csv(groups: Sequence[Group], comparisons: Sequence[Comparison]) -> str:
    rows = {group: _row(group) for group in groups}
    for comparison in comparisons:
        for measure, ranking in comparison.rankings.items():
            for group, rank in zip(comparison.tested, ranking.ranks, strict=True):
                rows[group][f"{measure.column}_rank"] = rank
                if measure == measures.ERT:  # the name that version 0.1 gave this column
                    rows[group]["evaluations_rank"] = rank
    for group, row in rows.items():
        row |= _published(group) | setting_columns(group)

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows.values() for name in row)))
    writer.writerow({name: _cell(name) for name in writer.fieldnames})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows.values())
    return text.getvalue()


def _row(group: Group) -> dict[str, Any]:
    row = {"label": group.label, "method": group.method, "problem": group.config["problem"]}
    row |= {"runs": len(group.finished), "planned_runs": group.planned_runs}
    row |= {"runs_under_way": len(group.under_way), "runs_missing": len(group.missing)}
    shown = [*measures.SHOWN[group.family], measures.EVALUATIONS]
    shown += [] if group.family == OBJECTIVE else [measures.TRAIN_ACCURACY]
    for measure in shown:
        if measure == measures.HYPERVOLUME and group.objectives == 1:
            continue
        if measure == measures.ERT:
            tries = attempts(group)
            row |= dict(zip(("ert", "ert_low", "ert_high"), (tries.ert, *tries.interval()), strict=True))
            measure = measures.TO_SOLVE
        sample = measures.values(group, measure)
        row |= {
            f"{measure.column}_{name}": float(figure) for name, figure in measures.summarise(sample)._asdict().items()
        }
        if measure == measures.BEST_VALUE and len(sample):
            row["error_median"] = float(measures.quantiles(sample, 50)[0])
    return row | {column: group.facts[fact] for fact, column in _FACTS.items() if fact in group.facts}


def _published(group: Group) -> dict[str, float]:
    if paper := paper_row(group):
        names = ("min", "max", "mean", "sd")
        return {f"paper_test_accuracy_{name}": round(value / 100, 3) for name, value in zip(names, paper, strict=True)}
    if group.family == "cpso" and (cell := cpso_cell(group.config)):
        figures = {"paper_train_error_rank": cell.train_rank, "paper_test_error_rank": cell.test_rank}
        for column in ("train_error", "test_error", "diversity"):
            figures[f"paper_{column}_mean"], figures[f"paper_{column}_sd"] = getattr(cell, column)
        return figures
    return {}


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return json.dumps(value)
    if isinstance(value, str):
        return spreadsheet_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
