"""What an export reads: the models of a result file or an estimator, and the rows for a test bench."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.data.encoder import Encoder
from ddenn.data.examples import read_examples
from ddenn.errors import InputError
from ddenn.exporters.request import Request
from ddenn.model import read_models, subject_of_model


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def candidates(source: Any, run: int | None, max_luts: int | None) -> tuple[list[Any], int | None]:
    """Gives the models that may be exported, best first, and the budget in LUTs that training had, if that is known."""
    if is_path(source):
        models, config = read_models(source, run, max_luts)
        return models, config.get("max_luts")

    if run is not None:
        raise InputError("run picks one of the runs in a result file, so give that file's path, or leave run out")
    if subject_of_model(source):
        return [source], None

    if getattr(source, "model_", None) is None:
        raise InputError(
            f"cannot export this {type(source).__name__}; give a result file's path, what ddenn.load_model gave, "
            "or one of ddenn's classifiers after its fit"
        )
    return getattr(source, "front_", [source.model_]), getattr(source, "max_luts", None)


def bench_rows(encoder: Encoder, request: Request) -> np.ndarray | None:
    """Encodes the user's rows for the test bench: a table, a file of images, or an array or data frame of numbers."""
    bench = request.bench
    if bench is None:
        return None

    if is_path(bench):
        examples = read_examples(Path(bench), encoder, request.table_options)
        for notice in examples.notices:
            request.warn(notice)
        if not len(examples.x):
            raise InputError(f"{bench} has no rows for the test bench")
        return examples.x

    names = [column.name for column in encoder.columns]
    if hasattr(bench, "columns") and set(names) <= set(bench.columns):
        bench = bench[names]
    return encoder.encode(rows_of_numbers(bench, len(names)))


def rows_of_numbers(bench: Any, columns: int) -> np.ndarray:
    try:
        rows = np.asarray(bench, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"bench must be the path of a table, or rows of numbers: {error}") from None

    if rows.shape[1:] != (columns,) or not rows.size:
        raise InputError(f"bench needs rows of {columns} numbers, but its shape is {rows.shape}")
    return rows
