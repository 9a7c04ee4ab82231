"""The measurements to which a program's outputs are fitted."""

import math
import os
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.program.errors import ProgramError
from ddenn.functions.program.tables import TABLE_KEYS, Column, checked_keys, column_name

_EXAMPLE = '{ file = "measured.csv", column = "q", sigma = 0.1 } or { value = 2.5 }'


@dataclass(frozen=True)
class Measurements:
    """What was measured of one output. The arrays leave out the gaps."""

    name: str
    values: np.ndarray
    sigma: np.ndarray
    present: np.ndarray  # for each row of the table, whether it has a measurement
    source: Path | None = None
    along: str | None = None
    places: np.ndarray | None = None  # on the column `along`, at which the output is interpolated

    def residuals(self, output: Any) -> np.ndarray:
        """Gives (output - measurement) / sigma for each measurement."""
        simulated = np.ravel(np.asarray(output, np.float64))
        if self.places is None:
            if len(simulated) != len(self.present):
                raise ProgramError(
                    f"the output {self.name!r} has {len(simulated):,} values, but its measurements have "
                    f"{len(self.present):,} rows",
                    "to match them by a column such as time, give both `along`",
                )
            simulated = simulated[self.present]
        return (simulated - self.values) / self.sigma

    def describe(self) -> dict[str, Any]:
        """Gives what a result file stores, from which a report draws the model against the data."""
        return {
            "measured": self.values.tolist(),
            "sigma": self.sigma.tolist(),
            "x": (np.flatnonzero(self.present) + 1 if self.places is None else self.places).tolist(),
            "x_name": self.along or "row",
        }


def read_measurements(name: str, entry: Any, base: Path) -> Measurements:
    """Reads the measurements that an entry of `fit` names."""
    keys = checked_keys(entry, ("value", "sigma", *TABLE_KEYS), _EXAMPLE)
    sigma = keys.pop("sigma", 1.0)
    if not isinstance(sigma, str) and not (_is_finite_number(sigma) and sigma > 0):
        raise InputError(f"sigma must be a number above zero, or the name of a column, not {sigma!r}")

    if keys.keys() == {"value"} and _is_finite_number(keys["value"]) and not isinstance(sigma, str):
        return Measurements(name, np.array([float(keys["value"])]), np.array([float(sigma)]), np.ones(1, bool))
    if "value" in keys or "column" not in keys or not isinstance(keys.get("file"), str | os.PathLike):
        raise InputError(f"it needs a file and a column, or else one number, as in {_EXAMPLE}")
    return _from_table(name, base / keys["file"], Column.parse(keys), sigma)


def _from_table(name: str, path: Path, column: Column, sigma: float | str) -> Measurements:
    sigma_column = [column_name("sigma", sigma)] if isinstance(sigma, str) else []
    table = column.read(path, *sigma_column)

    present = ~np.isnan(table[column.name])
    if not present.any():
        raise InputError(f"the column {column.name!r} of {path} holds no measurement")

    table = {key: values[present] for key, values in table.items()}
    for key, values in table.items():
        is_wrong = ~np.isfinite(values) | ((values <= 0) if key == sigma else False)
        if is_wrong.any():
            row = np.flatnonzero(present)[is_wrong.argmax()] + 1
            wanted = "a number above zero" if key == sigma else "a finite number"
            raise InputError(f"the column {key!r} of {path} needs {wanted} in row {row} below the header")

    values = table[column.name]
    sigmas = table[sigma] if isinstance(sigma, str) else np.full(len(values), float(sigma))
    return Measurements(name, values, sigmas, present, path, column.along, table.get(column.along or ""))


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
