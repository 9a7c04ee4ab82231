"""Every group's settings, figures and ranks as one CSV table, unrounded and in the files' units."""

import csv
import io
import json
import math
from collections.abc import Sequence
from typing import Any

from ddenn.files import spreadsheet_text
from ddenn.report.comparisons import Comparison
from ddenn.report.frames import setting_columns
from ddenn.report.groups import Group
from ddenn.report.measures import Measure, median, statistics_of
from ddenn.report.running_time import ERT, TO_SOLVE, attempts
from ddenn.report.spelling import without_folders


def as_csv(groups: Sequence[Group], comparisons: Sequence[Comparison]) -> str:
    rows = {group: _results(group) for group in groups}
    for comparison in comparisons:
        for measure, ranking in comparison.rankings.items():
            for group, rank in zip(comparison.tested, ranking.ranks, strict=True):
                rows[group][f"{measure.column}_rank"] = rank
    for group, row in rows.items():
        row |= group.family.published(group) | setting_columns(group)

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows.values() for name in row)))
    writer.writerow({name: _cell(name) for name in writer.fieldnames})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows.values())
    return text.getvalue()


def _results(group: Group) -> dict[str, Any]:
    row = {
        "label": group.label,
        "method": group.method,
        "problem": group.config["problem"],
        "runs": len(group.finished),
        "planned_runs": group.planned_runs,
        "runs_under_way": len(group.under_way),
        "runs_missing": len(group.missing),
    }
    for measure in group.family.csv_measures(group):
        row |= _figures(group, measure)
    return row | {column: group.facts[fact] for fact, column in group.family.csv_facts.items() if fact in group.facts}


def _figures(group: Group, measure: Measure) -> dict[str, float]:
    if measure == ERT:
        tries = attempts(group)
        low, high = tries.interval()
        return {"ert": tries.ert, "ert_low": low, "ert_high": high} | _figures(group, TO_SOLVE)

    sample = measure.values(group)
    figures = statistics_of(sample)._asdict()
    if measure.by_median and len(sample):
        figures["median"] = median(sample)
    return {f"{measure.column}_{name}": float(figure) for name, figure in figures.items()}


def _cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return json.dumps(value)
    if isinstance(value, str):
        return spreadsheet_text(without_folders(value))
    return "" if isinstance(value, float) and math.isnan(value) else value
