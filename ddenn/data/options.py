"""The flags that say which rows and columns make a problem, and how a file is to be read."""

import csv
from dataclasses import dataclass
from typing import Any

from ddenn.errors import InputError
from ddenn.options import number, option, optional, switch, text, whole, word_or

NAMED_PROBLEMS = ("monk1", "monk2", "monk3", "mnist")
LEVELS = 15
NO_HEADER = "none"
# How a table file is written. `ddenn predict` takes these flags too.
FILE_OPTIONS = ("separator", "decimal", "header_row", "sheet", "encoding", "missing")


def names(value: Any) -> tuple[str, ...]:
    """A list, or a line of CSV, so that a name with a comma can be given in quotes."""
    items = value if isinstance(value, list | tuple) else next(csv.reader([str(value).replace("\n", " ")]), [])
    return tuple(str(item).strip() for item in items)


def _image_size(value: Any) -> int:
    if str(value) not in ("14", "28"):
        raise ValueError("14 or 28")
    return int(value)


def _separator(value: Any) -> str | None:
    mark = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(str(value).lower(), str(value))
    if len(mark) != 1 or mark in '"\r\n':
        raise ValueError("one character, tab, space")
    return mark


def _decimal(value: Any) -> str:
    mark = {"point": ".", "comma": ","}.get(str(value).lower(), str(value))
    if mark not in (".", ","):
        raise ValueError("point, comma")
    return mark


def _header_row(value: Any) -> int | str | None:
    return None if value is None else word_or({"none": NO_HEADER, "auto": "auto"}, whole(1, 10**6))(value)


def _missing(value: Any) -> tuple[str, ...]:
    """The empty text is the empty cell alone, which sets aside the marks that a model has stored."""
    return ("",) if value == "" else names(value)


def _encoding(value: Any) -> str:
    try:
        "".encode(str(value))
    except (LookupError, ValueError):
        raise ValueError("the name of a text encoding, such as utf-8, cp1252 or utf-16") from None
    return str(value).lower()


@dataclass(frozen=True)
class DataOptions:
    target: str | None = option(None, text, "the column of a table to predict")
    test: str | None = option(None, text, "a table of test rows; without it, a share of the rows is held out")
    holdout: float = option(0.2, number(0, 0.9), "share of a table held out as test rows; 0 scores the training rows")
    validation: float | None = option(
        None, optional(number(0.01, 0.9)), "score on this share of the training rows, in place of the test rows"
    )
    groups: str | None = option(
        None, text, "a column, such as the speaker, whose rows of one value stay on one side of every split"
    )
    time_order: bool = option(False, switch, "the rows are in order of time, so the last ones validate and test")
    train_rows: int | None = option(
        None, optional(whole(1, 10**9)), "train on this many rows: the first images, or a seeded sample of other rows"
    )
    image_size: int = option(14, _image_size, "14 averages each 2x2 block of a 28x28 image; 28 keeps every pixel")
    ignore: tuple[str, ...] = option((), names, "columns to leave out, with commas between them")
    categorical: tuple[str, ...] = option((), names, "columns to treat as categories even if they hold numbers")
    regression: bool = option(False, switch, "predict the target as a number (cpso only)")
    levels: int = option(LEVELS, whole(2, 128), "levels to which an integer network's numbers and pixels are rounded")
    separator: str | None = option(None, optional(_separator), "what stands between cells; none goes by the header")
    decimal: str | None = option(None, optional(_decimal), "decimal mark: point or comma; none goes by the numbers")
    header_row: int | str | None = option(
        None, _header_row, "line of the column names, from 1; auto looks for them; none names the columns 1, 2, 3"
    )
    sheet: str | None = option(None, text, "name of the sheet to read from an xlsx file")
    encoding: str = option("utf-8", _encoding, "text encoding of a table, such as cp1252 or utf-16")
    missing: tuple[str, ...] = option((), _missing, "further cells that stand for a missing value, such as -999")

    def __post_init__(self) -> None:
        if self.test is not None and self.holdout != DataOptions.holdout:
            raise InputError("--holdout and --test both name the test rows; give one of them")
