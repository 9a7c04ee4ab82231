"""A classifier's confusion matrix: how often it named each class for the test rows of each class."""

import numpy as np

from ddenn.report.cells import TextTable, number
from ddenn.report.groups import Group
from ddenn.report.labels import spell
from ddenn.report.rank_tables import heading

MOST_CLASSES = 50  # in a table that was not asked for


def confusion(group: Group) -> np.ndarray | None:
    """Summed over the finished runs, with a row for each true class. Files of version 0.1 have none."""
    counts = group.runs.get("test_confusion")
    return counts.sum(axis=0, dtype=np.int64) if counts is not None and counts.size else None


def class_names(group: Group, count: int) -> list[str]:
    return [spell(name) for name in (group.classes if len(group.classes) == count else range(count))]


def recall_shares(counts: np.ndarray) -> np.ndarray:
    """Each row as shares of its sum; NaN for a class with no test rows."""
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=1, keepdims=True)


def confusion_table(group: Group, counts: np.ndarray) -> TextTable:
    names, recalls = class_names(group, len(counts)), 100 * recall_shares(counts).diagonal()
    rows = [
        [name, *(f"{count:,}" for count in row), number(recall, ".1f")]
        for name, row, recall in zip(names, counts.tolist(), recalls, strict=True)
    ]
    summed = f", summed over {len(group.finished):,} runs" * (len(group.finished) > 1)
    note = (
        f"Test rows{summed}. Each column is a predicted class. Recall is "
        "the share of a class's rows that were predicted rightly."
    )
    title = f"{heading(group, group.label)}: confusion matrix"
    return TextTable(title, ["true class", *names, "recall %"], rows, [note], detail=True)
