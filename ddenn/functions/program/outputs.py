"""Outputs that are declared by a pattern or as a column of a table."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.causes import without_secrets
from ddenn.functions.program.errors import ProgramError
from ddenn.functions.program.patterns import read_pattern
from ddenn.functions.program.tables import TABLE_KEYS, Column, checked_keys

STDOUT, STDERR = "stdout.txt", "stderr.txt"
_EXAMPLE = """{ pattern = 'CD =\\s*(\\S+)' } or { file = "out.csv", column = "q" }"""
_RANGE_TOLERANCE = 1e-5  # of the range of a column, whose ends a program prints rounded


def path_in_folder(key: str, given: Any) -> Path:
    """Gives a path that counts from an evaluation's folder. One outside it would be shared by all evaluations."""
    path = Path(os.path.normpath(given)) if isinstance(given, str | os.PathLike) else Path()
    if path.is_absolute() or not path.parts or path.parts[0] == ".." or "\0" in str(path):
        raise InputError(f"{key} must be a path within the evaluation's folder, not {given!r}")
    return path


@dataclass(frozen=True)
class PatternOutput:
    """A number: the group of the last match of `pattern`."""

    name: str
    file: Path
    pattern: re.Pattern[str]

    def identity(self) -> tuple[Any, ...]:
        return self.name, str(self.file), self.pattern.pattern

    def read(self, folder: Path, at: np.ndarray | None) -> float:
        """Gives the number. `at` concerns only vectors."""
        value = read_pattern(folder / self.file, self.name, self.pattern)
        if value is None:
            raise ProgramError(f"nothing in {self.file} matches the pattern of {self.name!r}", status="missing")
        return value


@dataclass(frozen=True)
class ColumnOutput:
    """A vector: a column of a table."""

    name: str
    file: Path
    column: Column

    def identity(self) -> tuple[Any, ...]:
        return self.name, str(self.file), self.column.name, self.column.along

    def read(self, folder: Path, at: np.ndarray | None) -> np.ndarray:
        """Gives the column, interpolated linearly if `at` gives places on the one that it runs along."""
        try:
            columns = self.column.read(folder / self.file, is_output=True)
        except InputError as error:
            raise self._failure(str(error).replace(f"{folder}{os.sep}", "")) from None

        values = columns[self.column.name]
        if not len(values):
            raise ProgramError(f"cannot read {self.name!r}: {self.file} has no rows")
        if at is None or self.column.along is None:
            return values
        return self._interpolated(columns[self.column.along], values, at)

    def _failure(self, message: str) -> ProgramError:
        """Makes the failure of an evaluation from a message of the table reader, which may quote any cell."""
        fault = message.partition("; ")[0]
        return ProgramError(
            f"cannot read {self.name!r}: {without_secrets(fault)}",
            status="missing" if "has no column" in fault else "failed",
            in_full=f"cannot read {self.name!r}: {message}",
        )

    def _interpolated(self, places: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        if places[0] > places[-1]:
            places, values = places[::-1], values[::-1]
        where = f"the column {self.column.along!r} of {self.file}"
        if not (np.isfinite(places).all() and (np.diff(places) >= 0).all()):
            raise ProgramError(f"{where} has a gap, or is not in order")

        slack = _RANGE_TOLERANCE * (places[-1] - places[0])
        if at.min() < places[0] - slack or at.max() > places[-1] + slack:
            raise ProgramError(
                f"{where} does not cover the measurements, from {at.min():g} to {at.max():g}",
                f"it runs from {places[0]:g} to {places[-1]:g}",
            )
        return np.interp(at, places, values)


Output = PatternOutput | ColumnOutput


def parse_output(name: str, entry: Any) -> Output:
    """Makes an output from its entry in `outputs`."""
    keys = checked_keys(entry, ("pattern", *TABLE_KEYS), _EXAMPLE)
    file = path_in_folder("file", keys.get("file", STDOUT))
    if "column" in keys and "pattern" not in keys:
        return ColumnOutput(name, file, Column.parse(keys))
    if keys.keys() - {"file"} != {"pattern"}:
        raise InputError(f"it needs either a pattern or a column, as in {_EXAMPLE}")

    given = keys["pattern"]
    try:
        pattern = given if isinstance(given, re.Pattern) else re.compile(given, re.MULTILINE)
    except (re.error, TypeError) as error:
        raise InputError(f"its pattern is no regular expression: {error}") from None
    if pattern.groups != 1:
        raise InputError(f"its pattern needs one group in brackets, round the number, but has {pattern.groups}")
    return PatternOutput(name, file, pattern)
