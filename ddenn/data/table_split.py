"""Which rows of a user's table train and which test, with notices where that makes the test less telling."""

from pathlib import Path

import numpy as np

from ddenn.data.cells import CellReader
from ddenn.data.rows import Rows
from ddenn.data.split import bands, part_in_words, set_aside, training_rows, validation_origin
from ddenn.data.tables import listed, quoted
from ddenn.errors import InputError

_ROWS_SAMPLED = 200
_FEWEST_TIMES = 10  # fewer different values may fall by chance


def split_table(
    reader: CellReader, y: np.ndarray, classes: tuple[str, ...], groups: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray | None, str]:
    """Gives the training rows, the rows to score (None for those of --test), and where the latter come from."""
    options = reader.options
    numbers = np.arange(len(y))
    rows = Rows(numbers, y if classes else bands(y), groups, numbers if options.time_order else None)
    if options.time_order:
        _mention_falling_columns(reader)

    held = None
    if options.test is None and options.holdout:
        rows, held = set_aside(rows, options.holdout, seed, "holdout")

    train, validation = training_rows(rows, options, seed)
    if validation is not None:
        held, origin = validation, validation_origin(options)
    elif options.test is not None:
        return train.x, None, f"the rows of {Path(options.test).name}"
    elif held is None:
        return train.x, train.x, "the training rows themselves, since --holdout is 0"
    else:
        origin = f"held out: {part_in_words(options, options.holdout)} of {reader.table.path.name}"

    if classes and not train.are_independent:
        _check_classes(reader, classes, train, held)
    if options.time_order and (late := np.count_nonzero(train.x > held.x[0])):
        reader.notices.append(
            f"{reader.table.path}: the groups overlap in time, so {late:,} training rows come after the first test "
            "row; each group is kept whole, and those that begin last are the test rows"
        )
    return train.x, held.x, origin


def _mention_falling_columns(reader: CellReader) -> None:
    """Notices a log whose newest row comes first. Sorting text by length first orders numbers and ISO dates."""
    rows = reader.table.blocks[0]
    falling = []
    for name, column in zip(reader.table.header, rows[:: 1 + len(rows) // _ROWS_SAMPLED].T.tolist(), strict=True):
        keys = [(len(cell), cell) for cell in column if cell[:1].isdigit()]
        if len(set(keys)) >= _FEWEST_TIMES and keys == sorted(keys, reverse=True):
            falling.append(quoted(name))
    reader.mention(falling, "--time-order needs the oldest row first, and the values fall from row to row in {}")


def _check_classes(reader: CellReader, classes: tuple[str, ...], train: Rows, test: Rows) -> None:
    """Names the classes that one side lacks, as can happen unless the rows are independent."""
    about = f"{reader.table.path}: with {'--time-order' if reader.options.time_order else '--groups'},"
    if reader.options.time_order and (train.y == train.y[0]).all():
        raise InputError(
            f"{about} every training row has the class {quoted(classes[train.y[0]])}; the rows must be in order of "
            "time, and these may be in order of class"
        )
    for rows, side, result in ((train, "training", "cannot be learnt"), (test, "test", "is not tested")):
        if absent := [classes[number] for number in np.setdiff1d(np.arange(len(classes)), rows.y)]:
            reader.notices.append(f"{about} a class that no {side} row has {result}: {listed(absent, 5)}")


def mention_shared_groups(reader: CellReader, test_reader: CellReader) -> None:
    """Names the groups that the table of --test shares. That split is the user's own, so it can only be checked."""
    name = reader.options.groups
    if name is None or name not in test_reader.table:
        return

    known = reader.distinct(reader.labels(reader.table.place(name, "--groups")))
    test_place = test_reader.table.place(name, "--groups")
    test_reader.correct_to(test_place, known)
    tested = test_reader.distinct(test_reader.labels(test_place))

    if shared := [group for group, place in zip(tested, reader.places(known, tested), strict=True) if place >= 0]:
        reader.notices.append(
            f"{test_reader.table.path} shares groups with the training rows, so its figures may be too good for new "
            f"groups: {listed(shared, 5)}"
        )
