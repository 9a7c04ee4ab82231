"""From the PROBLEM of a command line to a Dataset."""

from collections.abc import Collection
from dataclasses import fields
from pathlib import Path

from ddenn.data.dataset import Dataset
from ddenn.data.idx import load_folder
from ddenn.data.mnist import load_mnist
from ddenn.data.monks import load_monk
from ddenn.data.options import NAMED_PROBLEMS, DataOptions
from ddenn.data.table_problem import load_table
from ddenn.errors import InputError
from ddenn.options import flag

_MONK_OPTIONS = ("train_rows", "validation")
_IMAGE_OPTIONS = (*_MONK_OPTIONS, "image_size", "levels")


def load_problem(problem: str, options: DataOptions, *, integer: bool, seed: int) -> Dataset:
    """`integer` asks for the inputs of an integer network. `seed` picks the rows that are set aside."""
    if integer and options.regression:
        raise InputError("--regression needs `ddenn cpso`: an integer network only names a class")
    if not integer and options.levels != DataOptions.levels:
        raise InputError("--levels is for the integer networks of `ddenn dde`")
    name, path = problem.lower(), Path(problem)
    if name == "mnist":
        _allow_only(_IMAGE_OPTIONS, options, name)
        return load_mnist(options, integer=integer, seed=seed)
    if name in NAMED_PROBLEMS:
        _allow_only(_MONK_OPTIONS, options, name)
        return load_monk(name, options, integer=integer, seed=seed)
    try:
        is_folder, exists = path.is_dir(), bool(problem) and path.exists()
    except OSError as error:
        raise InputError(f"cannot read {problem}: {error.strerror}") from None
    if not exists:
        raise InputError(f"unknown problem {problem!r}: it is not {', '.join(NAMED_PROBLEMS)}, a file or a folder")
    if is_folder:
        _allow_only(_IMAGE_OPTIONS, options, "a folder of images")
        return load_folder(path, options, integer=integer, seed=seed)
    _allow_only([entry.name for entry in fields(options) if entry.name != "image_size"], options, "a table")

    return load_table(path, options, integer=integer, seed=seed)


def _allow_only(allowed: Collection[str], options: DataOptions, problem: str) -> None:
    for entry in fields(options):
        if entry.name not in allowed and getattr(options, entry.name) != entry.default:
            raise InputError(f"{flag(entry.name)} does not apply to {problem}")
