"""From a user's table to a Dataset: the target, and the kind of each column."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddenn.data.cells import MISSING_WORDS, CellReader, category_key, is_number
from ddenn.data.dataset import Dataset, seen_in_training
from ddenn.data.encoder import CategoryColumn, Column, Dialect, Encoder, InputForm, NumberColumn, in_full, is_crowded
from ddenn.data.examples import reader_for
from ddenn.data.options import NO_HEADER, DataOptions
from ddenn.data.readers import read_table
from ddenn.data.split import numbered
from ddenn.data.table_split import mention_shared_groups, split_table
from ddenn.data.tables import column_key, is_workbook, listed, quoted
from ddenn.errors import InputError

MAX_CLASSES = 1000
MAX_CATEGORIES = 1000
MAX_INPUTS = 20_000
MAX_ENCODED_CELLS = 250_000_000
TYPO_SHARE = 0.05  # text in more of a column's cells than this is taken as meant
_FEW_CLASSES = 20
_FEW_CATEGORIES = 10  # more than these, each with a digit, are likely to be amounts with a unit, or dates
_DIGIT = re.compile("[0-9]")
_IF_NUMBERS = "if it holds amounts or dates, write them as plain numbers"


def load_table(path: Path, options: DataOptions, form: InputForm, seed: int, as_version_0_1: bool) -> Dataset:
    if options.sheet is not None and not any(is_workbook(Path(file or "")) for file in (path, options.test)):
        raise InputError(f"--sheet does not apply to {path}, which is not an xlsx file")
    reader = CellReader(read_table(path, options, [options.target or ""]), options, as_version_0_1=as_version_0_1)
    if options.target is None:
        names = listed([name for name in reader.table.header if name], 30)
        raise InputError(f"name the column to predict with --target; {path} has {names}")
    target = reader.table.place(options.target, "--target")
    features = _feature_places(reader, target)

    encoder = Encoder(column_key(options.target), (), form.levels, missing=options.missing, raw=form.raw)
    y, classes = _training_targets(reader, target, features)
    groups = None if options.groups is None else _groups(reader, options.groups)
    train, test, origin = split_table(reader, y, classes, groups, seed)
    if options.regression:
        encoder = replace(encoder, target_range=_target_range(reader, target, y[train]))
    columns, train_values = _fit_columns(reader, features, train, form)
    dialect, header = None if as_version_0_1 else _dialect(reader, columns), reader.table.header
    left_out = tuple(header[place] for place in features if column_key(header[place]) not in train_values)
    encoder = replace(encoder, classes=classes, columns=columns, dialect=dialect, left_out=left_out)
    _check_width(encoder, len(y))

    if test is None:
        assert options.test
        test_reader = reader_for(encoder, Path(options.test), options)
        test_y = _test_targets(test_reader, encoder)
        test = np.arange(len(test_y))
        _check_width(encoder, len(test))
        mention_shared_groups(reader, test_reader)
    else:
        test_reader, test_y = reader, y[test]
    test_values = test_reader.values(encoder, test)
    train_x, test_x = encoder.encode(train_values), encoder.encode(test_values)
    seen = seen_in_training(list(train_values.values()), list(test_values.values()))
    train_y = y[train]
    if options.regression:
        train_y, test_y = encoder.encode_targets(train_y), encoder.encode_targets(test_y)
    notices = tuple(dict.fromkeys(reader.notices + test_reader.notices))
    train_groups = None if groups is None else numbered(groups[train])
    return Dataset(
        path.stem, train_x, train_y, test_x, test_y, encoder, notices, origin, seen, train_groups, options.time_order
    )


def _groups(reader: CellReader, name: str) -> np.ndarray:
    """The number of each row's group."""
    place = reader.table.place(name, "--groups")
    labels = reader.labels(place)
    if "" in labels:
        raise InputError(
            f"{reader.table.where(labels.index(''))} has no value in {quoted(reader.table.header[place])}, the column "
            f"of --groups ({labels.count(''):,} such rows in all); give every row its group"
        )
    names = reader.distinct(labels)
    _mention_doubtful(reader, place, names)
    return reader.places(names, labels)


def _dialect(reader: CellReader, columns: tuple[Column, ...]) -> Dialect:
    table, decimal = reader.table, reader.options.decimal
    places = [table.place(column.name, "an input") for column in columns if isinstance(column, NumberColumn)]
    marks = {reader.decimal_marks[place] for place in places if place in reader.decimal_marks}
    if not decimal and table.separator and len(marks) == 1:  # a workbook's numbers have a point in any country
        decimal = marks.pop()
    unnamed = reader.options.header_row == NO_HEADER and table.header[0] == "1"  # an ARFF file has names regardless
    spelt = {column_key(name): " ".join(name.split()) for name in table.header}
    spellings = tuple(spelt[column.name] for column in columns)
    return Dialect(
        table.separator,
        decimal,
        table.filled_width() if unnamed else 0,
        spellings,
        target=spelt[column_key(reader.options.target or "")],
    )


def _feature_places(reader: CellReader, target: int) -> list[int]:
    table, options = reader.table, reader.options
    if not len(table):
        raise InputError(f"{table.path} has no rows below its header")
    for name in options.categorical:
        if table.place(name, "--categorical") == target and options.regression:
            raise InputError(f"--categorical names the target {quoted(name)}, which --regression takes as a number")
    for name in options.ignore:
        if name not in table:  # a name that occurs twice may be ignored
            table.place(name, "--ignore")
    ignored = {column_key(name) for name in options.ignore}
    if column_key(table.header[target]) in ignored:
        raise InputError(f"--ignore names the target, {quoted(table.header[target])}")
    if both := [name for name in options.categorical if column_key(name) in ignored]:
        raise InputError(f"--ignore and --categorical both name {listed(both)}")
    if options.groups is not None:
        if table.place(options.groups, "--groups") == target:
            raise InputError(f"--groups names the target, {quoted(table.header[target])}")
        ignored.add(column_key(options.groups))
    features = []
    for place, name in enumerate(table.header):
        if not name:
            if any(table.cells(place)):
                reader.notices.append(f"{table.path}: column {place + 1} has no name, so it is left out")
        elif place != target and column_key(name) not in ignored:
            features.append(table.place(name, "an input"))
    if not features:
        raise InputError(f"{table.path} has no column to learn from besides {quoted(table.header[target])}")
    return features


def _drop_unlabelled(reader: CellReader, target: int, known: np.ndarray) -> np.ndarray:
    """Takes the other rows out of the table, so that a footer's text is no typo, and returns the places of these."""
    table, name = reader.table, quoted(reader.table.header[target])
    if not known.any():
        raise InputError(f"the target column {name} of {table.path} has no values")
    if not known.all():
        reader.notices.append(
            f"{table.where(int(known.argmin()))}: rows with no value in the target {name} are left out "
            f"({np.sum(~known):,} in all)"
        )
    reader.keep_rows(known)
    return np.flatnonzero(known)


def _training_targets(reader: CellReader, target: int, features: list[int]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's number or class number, and the classes."""
    if reader.options.regression:
        values = reader.numbers(target)
        return values[_drop_unlabelled(reader, target, ~np.isnan(values))], ()
    labels = reader.labels(target)
    notes = set(_notes(reader, target, features).tolist())
    in_full_rows = set() if reader.as_version_0_1 else {label for row, label in enumerate(labels) if row not in notes}
    for row in notes:
        labels[row] = labels[row] if labels[row] in in_full_rows else ""
    classes = reader.distinct(labels)
    y = reader.places(classes, labels).astype(np.int64)
    y = y[_drop_unlabelled(reader, target, y >= 0)]
    _check_classes(reader, target, classes, y)
    return y, classes


def _check_classes(reader: CellReader, target: int, classes: tuple[str, ...], y: np.ndarray) -> None:
    name = reader.table.header[target]
    about = f"the target {quoted(name)} of {reader.table.path}"
    if len(classes) == 1:
        raise InputError(f"{about} has a single class, {quoted(classes[0])}; training needs two or more")
    many = f"{about} has {len(classes):,} values in {len(y):,} rows"
    regress = "to predict a number, use `ddenn cpso` with --regression"
    if len(classes) > min(MAX_CLASSES, max(_FEW_CLASSES, len(y) / 2)):
        raise InputError(f"{many}, too many to be classes (the most is {MAX_CLASSES}, or half the rows); {regress}")
    lone = [classes[number] for number in np.flatnonzero(np.bincount(y) == 1)]
    if len(classes) > _FEW_CLASSES and all(map(is_number, classes)) and not _declared(reader, target):
        doubt = f"{many}, which look like amounts; {regress}, or if they are classes, name the target in --categorical"
        if lone:
            raise InputError(doubt)
        reader.notices.append(doubt)
    if lone:
        reader.notices.append(f"{about} has classes with one row only: {listed(lone, 5)}")
    _mention_doubtful(reader, target, classes)


def _declared(reader: CellReader, place: int) -> bool:
    return place in reader.table.categorical or column_key(reader.table.header[place]) in map(
        column_key, reader.options.categorical
    )


def _notes(reader: CellReader, target: int, features: list[int]) -> np.ndarray:
    """Rows with nothing but a first cell. Where the target comes first, a footnote would pass for a class."""
    if target != 0 or len(features) < 2:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.concatenate([(block[:, 1:] == "").all(axis=1) for block in reader.table.blocks]))


def _test_targets(reader: CellReader, encoder: Encoder) -> np.ndarray:
    target = reader.table.place(encoder.target, "--test needs the target too")
    if not encoder.classes:
        values = reader.numbers(target)
        return values[_drop_unlabelled(reader, target, ~np.isnan(values))]
    numbers, labels = reader.class_numbers(target, encoder.classes)
    rows = _drop_unlabelled(reader, target, np.array([bool(label) for label in labels], bool))
    y = numbers[rows].astype(np.int64)
    if (y < 0).any():
        raise InputError(
            f"{reader.cell(target, int(y.argmin()))} is none of the training classes, {listed(encoder.classes)}"
        )
    return y


def _target_range(reader: CellReader, target: int, values: np.ndarray) -> tuple[float, float]:
    if values.min() == values.max():
        name = quoted(reader.table.header[target])
        raise InputError(f"the target {name} is {in_full(values[0])} in every training row")
    return float(values.min()), float(values.max())


def _fit_columns(
    reader: CellReader, features: list[int], train: np.ndarray, form: InputForm
) -> tuple[tuple[Column, ...], dict[str, np.ndarray]]:
    """The columns of the encoder, and their values in the training rows."""
    columns, values = [], {}
    for place in features:
        if fitted := _fit_column(reader, place, train, form):
            columns.append(fitted[0])
            values[fitted[0].name] = fitted[1]
        else:
            name = quoted(reader.table.header[place])
            reader.notices.append(
                f"{reader.table.path}: column {name} is empty in the training rows, so it is left out"
            )
    if not columns:
        raise InputError(f"{reader.table.path} has no values to learn from: every column but the target is empty")
    crowded = [
        quoted(column.name)
        for column in columns
        if isinstance(column, NumberColumn) and not form.raw and is_crowded(values[column.name], form.levels)
    ]
    far = "a few values lie far from the others in {}, so "
    if form.uneven:
        reader.mention(crowded, far + "the scale follows the rows' quantiles")
    else:
        squeezed = "even levels put most rows on one or two" if form.levels else "most rows get nearly the same input"
        reader.mention(crowded, f"{far}{squeezed}; --preset tuned avoids that, as does taking logarithms")
    return tuple(columns), values


def _fit_column(reader: CellReader, place: int, train: np.ndarray, form: InputForm) -> tuple[Column, np.ndarray] | None:
    name = column_key(reader.table.header[place])
    if _declared(reader, place):
        return _fit_categories(reader, place, train, declared=True)
    values, words = reader.numbers_and_words(place)
    numbers = np.count_nonzero(~np.isnan(values))
    training_words = words[np.isin(words, train)]
    if len(words) and numbers > len(words) and len(words) <= max(1, TYPO_SHARE * len(values)):
        raise reader.not_a_number(place, words[0], ", or name the column in --categorical")
    if len(training_words):
        return _fit_categories(reader, place, train, word=training_words[0] if numbers else None)
    if np.isnan(values[train]).all() and (len(words) or not form.raw):  # a circuit has pins for every number
        return None
    if len(values) >= 20 and (np.diff(values) == 1).all():
        reader.notices.append(
            f"{reader.table.path}: column {quoted(reader.table.header[place])} counts up row by row; "
            "if it is an ID, leave it out with --ignore"
        )
    return NumberColumn.fit(name, values[train], form.levels, form.uneven), values[train]


def _fit_categories(
    reader: CellReader, place: int, train: np.ndarray, *, declared: bool = False, word: int | None = None
) -> tuple[Column, np.ndarray] | None:
    """`word` is a row with text, where the column also holds numbers."""
    texts = reader.labels(place, train)
    if reader.as_version_0_1:
        texts = ["" if text in MISSING_WORDS else text for text in texts]
    categories = reader.distinct(texts)
    filled = len(texts) - texts.count("")
    name = reader.table.header[place]
    about = f"column {quoted(name)} of {reader.table.path} has {len(categories):,} categories ({listed(categories, 3)})"
    like_an_id = not declared and len(categories) >= 8 and len(categories) > 0.9 * filled
    if like_an_id or len(categories) > MAX_CATEGORIES:
        if word is not None:
            raise reader.not_a_number(place, word, ", or leave the column out with --ignore")
        why = f"in {filled:,} training rows, like an ID" if like_an_id else f"and the most is {MAX_CATEGORIES:,}"
        raise InputError(f"{about} {why}; leave it out with --ignore, or {_IF_NUMBERS}")
    if word is not None:
        reader.notices.append(
            f"{reader.cell(place, word)} is text, as are over 5% of its cells, so the column is categorical; "
            "if the text marks a gap, list it in --missing"
        )
    elif not declared and len(categories) > _FEW_CATEGORIES and all(map(_DIGIT.search, categories)):
        reader.notices.append(f"{about}; name it in --categorical if that is meant, or {_IF_NUMBERS}")
    _mention_doubtful(reader, place, categories)
    return (CategoryColumn(column_key(name), categories), reader.places(categories, texts)) if categories else None


def _mention_doubtful(reader: CellReader, place: int, categories: tuple[str, ...]) -> None:
    """Values that stay apart, since they can carry meaning: NA as a region, m and M, or the sections 3.1 and 3.10."""
    about = f"{reader.table.path}: column {quoted(reader.table.header[place])}"
    if words := sorted(MISSING_WORDS.intersection(categories)):
        reader.notices.append(f"{about} has {listed(words)} as a value; if that marks a gap, list it in --missing")
    plain = (unicodedata.normalize("NFKC", category).removesuffix(".") for category in categories)
    keys = [column_key(category_key(category, as_version_0_1=True)) for category in plain]
    counts = Counter(keys)
    if twins := [category for category, key in zip(categories, keys, strict=True) if counts[key] > 1]:
        reader.notices.append(
            f"{about} has values that differ only in letter case, final zeros or a full stop, "
            f"and each counts as its own: {listed(twins, 6)}"
        )


def _check_width(encoder: Encoder, rows: int) -> None:
    if encoder.inputs > MAX_INPUTS or encoder.inputs * rows > MAX_ENCODED_CELLS:
        widest = max(encoder.columns, key=lambda column: column.width)
        raise InputError(
            f"{rows:,} rows of {encoder.inputs:,} inputs are too many (the most is {MAX_INPUTS:,} inputs, and "
            f"{MAX_ENCODED_CELLS:,} rows times inputs); leave columns out with --ignore, such as "
            f"{quoted(widest.name)} with its {widest.width:,}"
        )
