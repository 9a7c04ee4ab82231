"""Result files as pandas tables. This is `ddenn.load`."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ddenn.columns import Columns, run_numbers
from ddenn.engine.store.results import Results
from ddenn.errors import InputError
from ddenn.options import in_keywords
from ddenn.report.groups import Group
from ddenn.report.reading import groups_of, read_groups

PathLike = str | os.PathLike[str]


class Frames(NamedTuple):
    runs: pd.DataFrame  # a row a finished run
    trace: pd.DataFrame  # a row a recorded iteration, of runs under way too


@in_keywords
def load(*paths: PathLike | Iterable[PathLike]) -> Frames:
    """The runs and traces in result files or folders, with shards joined and each setting as a column.

    The settings `iterations` and `evaluations` are the columns `max_iterations` and `max_evaluations`. A setting that
    is none is the text "none", since pandas would drop a missing value from a `groupby`. Columns with a further axis,
    such as `weights` and `x`, hold an array in each row.

    Parameters
    ----------
    *paths : str, path, or a list of them
        Result files, or folders to search at any depth. A file that cannot be read is skipped with a warning.

    Returns
    -------
    runs : pandas.DataFrame
        A row for each finished run.
    trace : pandas.DataFrame
        A row for each recorded iteration, of runs under way too.

    Examples
    --------
    >>> _ = ddenn.run("dde", "monk1", runs=3, out="results/monk1.h5")
    >>> runs, trace = ddenn.load("results")
    >>> runs.groupby("label").size().to_dict()
    {'monk1': 3}
    """
    flat = [Path(path) for given in paths for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    if not flat:
        raise InputError("ddenn.load needs at least one file or folder")
    return _frames(read_groups(flat, _warn))


def frames_of(results: Sequence[Results]) -> Frames:
    """Gives what `load` gives, from results that are in memory."""
    return _frames(groups_of(results, _warn))


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=6)


def _frames(groups: Sequence[Group]) -> Frames:
    several_methods = len({group.method for group in groups}) > 1

    runs, traces = [], []
    for group in groups:
        label = f"{group.method} {group.label}" if several_methods and "method" not in group.name.words else group.label
        finished = np.isin(run_numbers(group.trace), group.finished)
        runs.append(_frame(group, label, group.runs))
        traces.append(_frame(group, label, group.trace | {"finished": finished}))
    return Frames(_concatenate(runs), _concatenate(traces))


def setting_columns(group: Group) -> dict[str, Any]:
    """Gives a group's settings by their columns. None is "none", since a `groupby` would drop a missing value."""
    renamed = {"iterations": "max_iterations", "evaluations": "max_evaluations"}
    settings = {renamed.get(name, name): "none" if value is None else value for name, value in group.config.items()}
    return settings | {"data_digest": group.data_digest}


def _frame(group: Group, label: str, table: Columns) -> pd.DataFrame:
    columns = {name: column if column.ndim == 1 else list(column) for name, column in table.items()}
    measured = pd.DataFrame({"run": run_numbers(table)} | columns)

    # Repeating one row keeps a tuple in one cell, and is quick for a long trace.
    settings = pd.DataFrame([{"label": label} | setting_columns(group)]).iloc[np.zeros(len(measured), int)]
    settings = settings.rename(columns={name: f"{name}_setting" for name in measured})
    return pd.concat([measured, settings.reset_index(drop=True)], axis="columns")


def _concatenate(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
