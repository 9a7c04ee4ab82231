"""A classifier's confusion matrix: how often it named each class for the test rows of each class."""

from collections.abc import Sequence

import numpy as np

from ddenn.report.cells import TextTable, number
from ddenn.report.groups import Group
from ddenn.report.notes import heading
from ddenn.report.spelling import spell


def confusion_matrices(groups: Sequence[Group]) -> list[tuple[Group, np.ndarray]]:
    """Gives each group that has a matrix, with the sum over its finished runs. A row is a true class."""
    classifiers = [group for group in groups if np.size(group.runs.get("test_confusion", ()))]
    return [(group, group.runs["test_confusion"].sum(axis=0, dtype=np.int64)) for group in classifiers]


def class_names(group: Group, count: int) -> list[str]:
    return [spell(name) for name in (group.classes if len(group.classes) == count else range(count))]


def recall_shares(counts: np.ndarray) -> np.ndarray:
    """Divides each row by its sum. A class with no test rows gets NaN."""
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=1, keepdims=True)


def confusion_table(group: Group, counts: np.ndarray) -> TextTable:
    names = class_names(group, len(counts))
    recalls = 100 * recall_shares(counts).diagonal()
    rows = [
        [name, *(f"{count:,}" for count in row), number(recall, ".1f")]
        for name, row, recall in zip(names, counts.tolist(), recalls, strict=True)
    ]

    summed = f", summed over {len(group.finished):,} runs" if len(group.finished) > 1 else ""
    note = (
        f"Test rows{summed}. Each column is a predicted class. Recall is "
        "the share of a class's rows that were predicted rightly."
    )
    title = f"{heading(group, group.label)}: confusion matrix"
    return TextTable(title, ["true class", *names, "recall %"], rows, [note], folded=True)
