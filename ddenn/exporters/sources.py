"""What an export reads: the models of a result file or an estimator, and the rows for a test bench."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ddenn.circuits.network import Circuit
from ddenn.data.examples import read_examples
from ddenn.data.options import DataOptions
from ddenn.engine.store.results import read_results
from ddenn.errors import InputError
from ddenn.model import Model, circuit_models, read_model
from ddenn.networks.dense import DenseModel


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def candidates(source: Any, run: int | None, max_luts: int | None) -> tuple[list[Any], int | None]:
    """The models that may be exported, best first, and the budget in LUTs that training had, where that is known."""
    if is_path(source):
        best = read_model(source, run, max_luts)
        if not isinstance(best.network, Circuit):
            return [best], None
        results = read_results(Path(source), tables=("runs",))
        return circuit_models(results, run, max_luts), results.config.get("max_luts")
    if run is not None:
        raise InputError("run picks one of the runs in a result file, so give that file's path, or leave run out")
    model = source if isinstance(source, Model | DenseModel) else getattr(source, "model_", None)
    if model is None:
        raise InputError(
            f"cannot export this {type(source).__name__}; give a result file's path, what ddenn.load_model gave, "
            "or one of ddenn's classifiers after its fit"
        )
    if max_luts is None:
        return [model], getattr(source, "max_luts", None)
    if not isinstance(model.network, Circuit):
        raise InputError("--max-luts chooses among circuits, and this model is a network")
    front: list[Any] = getattr(source, "front_", [model])
    sizes = [circuit.network.luts or 0 for circuit in front]
    if min(sizes) > max_luts:
        raise InputError(f"no circuit fits --max-luts {max_luts}: the smallest has {min(sizes)} LUTs")
    return [circuit for circuit, size in zip(front, sizes, strict=True) if size <= max_luts], None


def bench_rows(bench: Any, model: Model | DenseModel, options: DataOptions, warn: Callable[[str], None]) -> np.ndarray:
    """The encoded rows of a table or a file of images, or of an array or data frame of numbers."""
    if isinstance(model, DenseModel):
        if is_path(bench):
            raise InputError(
                "a network that was trained on a score reads no table; give ddenn.export an array as bench"
            )
        return model.network.encode(_numbers(bench, model.network.inputs))
    if is_path(bench):
        examples = read_examples(Path(bench), model.encoder, options)
        for notice in examples.notices:
            warn(notice)
        if not len(examples.x):
            raise InputError(f"{bench} has no rows for the test bench")
        return examples.x
    names = [column.name for column in model.encoder.columns]
    by_name = hasattr(bench, "columns") and set(names) <= set(bench.columns)
    return model.encoder.encode(_numbers(bench[names] if by_name else bench, len(names)))


def _numbers(bench: Any, columns: int) -> np.ndarray:
    try:
        rows = np.asarray(bench, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"bench must be the path of a table, or rows of numbers: {error}") from None
    if rows.shape[1:] != (columns,) or not rows.size:
        raise InputError(f"bench needs rows of {columns} numbers, but its shape is {rows.shape}")
    return rows
