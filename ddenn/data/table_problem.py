"""From a user's table to a Dataset."""

from pathlib import Path

import numpy as np

from ddenn.data.cells import CellReader
from ddenn.data.dataset import Dataset, seen_in_training
from ddenn.data.encoder import Column, Dialect, Encoder, InputForm, NumberColumn
from ddenn.data.examples import reader_for
from ddenn.data.options import NO_HEADER, DataOptions
from ddenn.data.readers import read_table
from ddenn.data.split import numbered
from ddenn.data.table_inputs import fit_columns, input_places, mention_doubtful, without_row_numbers
from ddenn.data.table_split import mention_shared_groups, split_table
from ddenn.data.table_target import range_of_target, targets_for_testing, targets_for_training
from ddenn.data.tables import column_key, is_workbook, listed, quoted
from ddenn.errors import InputError

MAX_INPUTS = 20_000
MAX_ENCODED_CELLS = 250_000_000


def load_table(path: Path, options: DataOptions, form: InputForm, seed: int, rules: str) -> Dataset:
    """Reads a table by the `rules` of some release, splits it, and fits an encoder to its training rows."""
    reader, target = _open(path, options, rules)
    inputs = input_places(reader, target)
    y, classes = targets_for_training(reader, target, inputs)
    inputs = without_row_numbers(reader, inputs)
    groups = None if options.groups is None else _group_numbers(reader, options.groups)
    train, test, test_origin = split_table(reader, y, classes, groups, seed)

    header = reader.table.header
    target_range = range_of_target(reader, target, y[train]) if options.regression else ()
    columns, train_values = fit_columns(reader, inputs, train, form)
    encoder = Encoder(
        column_key(header[target]),
        classes,
        form.levels,
        columns,
        target_range=target_range,
        missing=options.missing,
        raw=form.raw,
        dialect=None if reader.as_version_0_1 else _dialect(reader, columns),
        left_out=tuple(header[place] for place in inputs if column_key(header[place]) not in train_values),
    )
    _check_width(encoder, len(y))

    if test is None:
        assert options.test
        test_reader = reader_for(encoder, Path(options.test), options)
        test_y = targets_for_testing(test_reader, encoder)
        test = np.arange(len(test_y))
        _check_width(encoder, len(test))
        mention_shared_groups(reader, test_reader)
    else:
        test_reader = reader
        test_y = y[test]
    test_values = test_reader.values(encoder, test)

    return Dataset(
        name=path.stem,
        train_x=encoder.encode(train_values),
        train_y=encoder.encode_targets(y[train]) if options.regression else y[train],
        test_x=encoder.encode(test_values),
        test_y=encoder.encode_targets(test_y) if options.regression else test_y,
        encoder=encoder,
        notices=tuple(dict.fromkeys(reader.notices + test_reader.notices)),
        test_origin=test_origin,
        test_seen=seen_in_training(list(train_values.values()), list(test_values.values())),
        train_groups=None if groups is None else numbered(groups[train]),
        time_order=options.time_order,
    )


def _open(path: Path, options: DataOptions, rules: str) -> tuple[CellReader, int]:
    """Gives a reader of the table, and the place of its target."""
    if options.sheet is not None and not any(is_workbook(Path(file or "")) for file in (path, options.test)):
        raise InputError(f"--sheet does not apply to {path}, which is not an xlsx file")

    table = read_table(path, options, [options.target or ""])
    if options.target is None:
        names = listed([name for name in table.header if name], 30)
        raise InputError(f"name the column to predict with --target; {path} has {names}")

    return CellReader(table, options, rules=rules), table.place(options.target, "--target")


def _group_numbers(reader: CellReader, name: str) -> np.ndarray:
    """Gives the number of each row's group."""
    place = reader.table.place(name, "--groups")

    # Joining two groups costs little, while one that is spelt in two ways could lie on both sides of a split.
    reader.correct_slips(place, merge_all=True)
    labels = reader.labels(place)
    if "" in labels:
        raise InputError(
            f"{reader.table.where(labels.index(''))} has no value in {quoted(reader.table.header[place])}, the column "
            f"of --groups ({labels.count(''):,} such rows in all); give every row its group"
        )

    names = reader.distinct(labels)
    mention_doubtful(reader, place, names)
    return reader.places(names, labels)


def _dialect(reader: CellReader, columns: tuple[Column, ...]) -> Dialect:
    """Notes how the training table was written."""
    table = reader.table

    decimal = reader.options.decimal
    places = [table.place(column.name, "an input") for column in columns if isinstance(column, NumberColumn)]
    marks = {reader.decimal_marks[place] for place in places if place in reader.decimal_marks}
    if not decimal and table.separator and len(marks) == 1:  # a workbook's numbers have a point in any country
        decimal = marks.pop()

    is_unnamed = reader.options.header_row == NO_HEADER and table.header[0] == "1"  # ARFF has names regardless
    spelt = {column_key(name): " ".join(name.split()) for name in table.header}
    return Dialect(
        table.separator,
        decimal,
        unnamed_columns=table.filled_width() if is_unnamed else 0,
        spellings=tuple(spelt[column.name] for column in columns),
        target=spelt[column_key(reader.options.target or "")],
        rules=reader.rules,
    )


def _check_width(encoder: Encoder, rows: int) -> None:
    if encoder.inputs > MAX_INPUTS or encoder.inputs * rows > MAX_ENCODED_CELLS:
        widest = max(encoder.columns, key=lambda column: column.width)
        raise InputError(
            f"{rows:,} rows of {encoder.inputs:,} inputs are too many (the most is {MAX_INPUTS:,} inputs, and "
            f"{MAX_ENCODED_CELLS:,} rows times inputs); leave columns out with --ignore, such as "
            f"{quoted(widest.name)} with its {widest.width:,}"
        )
