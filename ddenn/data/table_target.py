"""Reads a table's target, as classes or as numbers, and drops the rows that have none."""

import numpy as np

from ddenn.data.cells import CellReader
from ddenn.data.encoder import Encoder
from ddenn.data.numerals import is_number
from ddenn.data.table_inputs import is_declared_categorical, mention_doubtful
from ddenn.data.tables import listed, quoted
from ddenn.errors import InputError, in_full

MAX_CLASSES = 1000
_FEW_CLASSES = 20  # more different numbers than these are likely to be amounts


def targets_for_training(reader: CellReader, target: int, inputs: list[int]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Gives each row's number or class number, and the classes."""
    if reader.options.regression:
        return _amounts(reader, target), ()

    reader.correct_slips(target)
    labels = reader.labels(target)

    # Where the target comes first, a footnote would pass for a class. So such a row needs a label that others have.
    notes = set(_rows_of_one_cell(reader).tolist()) if target == 0 and len(inputs) > 1 else set()
    in_full_rows = set() if reader.as_version_0_1 else {label for row, label in enumerate(labels) if row not in notes}
    for row in notes:
        if labels[row] not in in_full_rows:
            labels[row] = ""

    classes = reader.distinct(labels)
    y = reader.places(classes, labels).astype(np.int64)
    y = y[_drop_unlabelled(reader, target, y >= 0)]
    _check_classes(reader, target, classes, y)
    return y, classes


def targets_for_testing(reader: CellReader, encoder: Encoder) -> np.ndarray:
    """Gives the number or class number of each row of the table of --test."""
    target = reader.table.place(encoder.target, "--test needs the target too")
    if not encoder.classes:
        return _amounts(reader, target)

    numbers, labels = reader.class_numbers(target, encoder.classes)
    rows = _drop_unlabelled(reader, target, np.array([bool(label) for label in labels], bool))
    y = numbers[rows].astype(np.int64)
    if (y < 0).any():
        raise InputError(
            f"{reader.cell(target, int(y.argmin()))} is none of the training classes, {listed(encoder.classes)}"
        )
    return y


def range_of_target(reader: CellReader, target: int, values: np.ndarray) -> tuple[float, float]:
    if values.min() == values.max():
        name = quoted(reader.table.header[target])
        raise InputError(f"the target {name} is {in_full(values[0])} in every training row")
    return float(values.min()), float(values.max())


def _amounts(reader: CellReader, target: int) -> np.ndarray:
    values = reader.numbers(target)
    return values[_drop_unlabelled(reader, target, ~np.isnan(values))]


def _rows_of_one_cell(reader: CellReader) -> np.ndarray:
    """Finds the rows with nothing but a first cell."""
    return np.flatnonzero(np.concatenate([(block[:, 1:] == "").all(axis=1) for block in reader.table.blocks]))


def _drop_unlabelled(reader: CellReader, target: int, is_labelled: np.ndarray) -> np.ndarray:
    """Takes rows without a target out of the table, so that a footer's text is no typo. Gives the others' places."""
    table = reader.table
    name = quoted(table.header[target])
    if not is_labelled.any():
        raise InputError(f"the target column {name} of {table.path} has no values")
    if not is_labelled.all():
        reader.notices.append(
            f"{table.where(int(is_labelled.argmin()))}: rows with no value in the target {name} are left out "
            f"({np.sum(~is_labelled):,} in all)"
        )

    reader.keep_rows(is_labelled)
    return np.flatnonzero(is_labelled)


def _check_classes(reader: CellReader, target: int, classes: tuple[str, ...], y: np.ndarray) -> None:
    """Refuses a target that cannot be classes, and gives notice of one that may not be."""
    about = f"the target {quoted(reader.table.header[target])} of {reader.table.path}"
    if len(classes) == 1:
        raise InputError(f"{about} has a single class, {quoted(classes[0])}; training needs two or more")

    many = f"{about} has {len(classes):,} values in {len(y):,} rows"
    regress = "to predict a number, use `ddenn cpso` with --regression"
    if len(classes) > min(MAX_CLASSES, max(_FEW_CLASSES, len(y) / 2)):
        raise InputError(f"{many}, too many to be classes (the most is {MAX_CLASSES}, or half the rows); {regress}")

    lone = [classes[number] for number in np.flatnonzero(np.bincount(y) == 1)]
    if len(classes) > _FEW_CLASSES and all(map(is_number, classes)) and not is_declared_categorical(reader, target):
        doubt = f"{many}, which look like amounts; {regress}, or if they are classes, name the target in --categorical"
        if lone:
            raise InputError(doubt)
        reader.notices.append(doubt)

    if lone:
        reader.notices.append(f"{about} has classes with one row only: {listed(lone, 5)}")
    mention_doubtful(reader, target, classes)
