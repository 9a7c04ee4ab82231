"""Decides which columns of a table are inputs, and whether each holds numbers or categories."""

import re
from collections import Counter

import numpy as np

from ddenn.data.cells import MISSING_WORDS, CellReader
from ddenn.data.encoder import CategoryColumn, Column, InputForm, NumberColumn, is_crowded
from ddenn.data.spelling import category_key, loose_key
from ddenn.data.tables import column_key, listed, quoted
from ddenn.errors import InputError

MAX_CATEGORIES = 1000
TYPO_SHARE = 0.05  # text in more of a column's cells than this is taken as meant
_FEW_CATEGORIES = 10  # more than these, each with a digit, are likely to be amounts with a unit, or dates
_DIGIT = re.compile("[0-9]")
_ID_NAME = re.compile(r"(.*id|(.*[ _.-])?(index|idx|row|serial))([ _.-]?(no\.?|nr|number))?|no\.?|nr|#|unnamed: 0")
_IF_NUMBERS = "if it holds amounts or dates, write them as plain numbers"

Fitted = tuple[Column, np.ndarray]  # a column of the encoder, and its values in the training rows


def input_places(reader: CellReader, target: int) -> list[int]:
    """Gives the places of the named columns that are neither the target nor ignored."""
    table = reader.table
    if not len(table):
        raise InputError(f"{table.path} has no rows below its header")
    ignored = _ignored_keys(reader, target)

    places = []
    for place, name in enumerate(table.header):
        if not name:
            if any(table.cells(place)):
                reader.notices.append(f"{table.path}: column {place + 1} has no name, so it is left out")
        elif place != target and column_key(name) not in ignored:
            places.append(table.place(name, "an input"))

    if not places:
        raise InputError(f"{table.path} has no column to learn from besides {quoted(table.header[target])}")
    return places


def _ignored_keys(reader: CellReader, target: int) -> set[str]:
    """Checks the options that name columns, and gives the keys of the columns that are no inputs."""
    table, options = reader.table, reader.options
    target_name = table.header[target]

    for name in options.categorical:
        if table.place(name, "--categorical") == target and options.regression:
            raise InputError(f"--categorical names the target {quoted(name)}, which --regression takes as a number")
    for name in options.ignore:
        if name not in table:  # a name that occurs twice may be ignored
            table.place(name, "--ignore")

    ignored = {column_key(name) for name in options.ignore}
    if column_key(target_name) in ignored:
        raise InputError(f"--ignore names the target, {quoted(target_name)}")
    if both := [name for name in options.categorical if column_key(name) in ignored]:
        raise InputError(f"--ignore and --categorical both name {listed(both)}")

    if options.groups is not None:
        if table.place(options.groups, "--groups") == target:
            raise InputError(f"--groups names the target, {quoted(target_name)}")
        ignored.add(column_key(options.groups))
    return ignored


def is_declared_categorical(reader: CellReader, place: int) -> bool:
    """Says whether the file or --categorical makes a column one of categories."""
    named = map(column_key, reader.options.categorical)
    return place in reader.table.categorical or column_key(reader.table.header[place]) in named


def fit_columns(
    reader: CellReader, places: list[int], train: np.ndarray, form: InputForm
) -> tuple[tuple[Column, ...], dict[str, np.ndarray]]:
    """Gives the columns of the encoder, and by name their values in the training rows."""
    table = reader.table
    columns = []
    values = {}
    for place in places:
        fitted = _fit_column(reader, place, train, form)
        if fitted:
            column, own_values = fitted
            columns.append(column)
            values[column.name] = own_values
        else:
            name = quoted(table.header[place])
            reader.notices.append(f"{table.path}: column {name} is empty in the training rows, so it is left out")

    if not columns:
        raise InputError(f"{table.path} has no values to learn from: every column but the target is empty")
    if not form.raw:
        numbers = [column.name for column in columns if isinstance(column, NumberColumn)]
        _mention_crowded(reader, [name for name in numbers if is_crowded(values[name], form.levels)], form)
    return tuple(columns), values


def without_row_numbers(reader: CellReader, places: list[int]) -> list[int]:
    """Leaves out the columns that number the rows, since in a table that is sorted by class they give it away.

    A year or a step can count up too, so the name must also be that of an ID.
    """
    kept = []
    for place in places:
        name = reader.table.header[place]
        if is_declared_categorical(reader, place) or not _counts_up(reader.numbers_and_words(place)[0]):
            kept.append(place)
            continue

        about = f"{reader.table.path}: column {quoted(name)} counts up row by row"
        if reader.has_rules_of_0_4 and len(places) > 1 and _ID_NAME.fullmatch(column_key(name)):
            reader.notices.append(f"{about}, so it is left out as an ID; to use it as an input, give it another name")
        else:
            reader.notices.append(f"{about}; if it is an ID, leave it out with --ignore")
            kept.append(place)
    return kept


def _counts_up(values: np.ndarray) -> bool:
    return len(values) >= 20 and bool((np.diff(values) == 1).all())


def _mention_crowded(reader: CellReader, names: list[str], form: InputForm) -> None:
    if form.uneven:
        effect = "the scale follows the rows' quantiles"
    else:
        squeezed = "even levels put most rows on one or two" if form.levels else "most rows get nearly the same input"
        effect = f"{squeezed}; --preset tuned avoids that, as does taking logarithms"
    reader.mention(list(map(quoted, names)), "a few values lie far from the others in {}, so " + effect)


def _fit_column(reader: CellReader, place: int, train: np.ndarray, form: InputForm) -> Fitted | None:
    """Fits a column as numbers or as categories, or gives None if its training rows are empty."""
    if is_declared_categorical(reader, place):
        return _fit_categories(reader, place, train, declared=True)

    values, words = reader.numbers_and_words(place)
    numbers = np.count_nonzero(~np.isnan(values))
    if len(words) and numbers > len(words) and len(words) <= max(1, TYPO_SHARE * len(values)):
        raise reader.not_a_number(place, words[0], ", or name the column in --categorical")

    training_words = words[np.isin(words, train)]
    if len(training_words):
        return _fit_categories(reader, place, train, word=training_words[0] if numbers else None)
    if np.isnan(values[train]).all() and (len(words) or not form.raw):  # a circuit has pins for every number
        return None

    name = column_key(reader.table.header[place])
    return NumberColumn.fit(name, values[train], form.levels, form.uneven), values[train]


def _fit_categories(
    reader: CellReader, place: int, train: np.ndarray, *, declared: bool = False, word: int | None = None
) -> Fitted | None:
    """Fits a column as categories. If it also holds numbers, `word` is a row with text."""
    reader.correct_slips(place, train)
    texts = reader.labels(place, train)
    if reader.as_version_0_1:
        texts = ["" if text in MISSING_WORDS else text for text in texts]

    categories = reader.distinct(texts)
    if not categories:
        return None

    name = reader.table.header[place]
    about = f"column {quoted(name)} of {reader.table.path} has {len(categories):,} categories ({listed(categories, 3)})"
    filled = len(texts) - texts.count("")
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
    mention_doubtful(reader, place, categories)

    return CategoryColumn(column_key(name), categories), reader.places(categories, texts)


def mention_doubtful(reader: CellReader, place: int, categories: tuple[str, ...]) -> None:
    """Names values that stay apart since they can carry meaning: NA as a region, m and M, or sections 3.1 and 3.10."""
    about = f"{reader.table.path}: column {quoted(reader.table.header[place])}"
    if words := sorted(MISSING_WORDS.intersection(categories)):
        reader.notices.append(f"{about} has {listed(words)} as a value; if that marks a gap, list it in --missing")

    keys = [category_key(loose_key(category), as_version_0_1=True) for category in categories]
    counts = Counter(keys)
    if twins := [category for category, key in zip(categories, keys, strict=True) if counts[key] > 1]:
        reader.notices.append(
            f"{about} has values that differ only in letter case, final zeros or punctuation, "
            f"and each counts as its own: {listed(twins, 6)}"
        )
