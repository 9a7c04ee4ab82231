"""From the PROBLEM of a command line to a Dataset."""

import os
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path

from ddenn.data.dataset import Dataset
from ddenn.data.encoder import TABLE_RULES, InputForm
from ddenn.data.idx import files_in, load_folder
from ddenn.data.mnist import load_mnist, mnist_folder
from ddenn.data.monks import load_monk
from ddenn.data.options import NAMED_PROBLEMS, DataOptions
from ddenn.data.table_problem import load_table
from ddenn.errors import InputError
from ddenn.options import flag

_MONK_OPTIONS = ("train_rows", "validation")
_IMAGE_OPTIONS = (*_MONK_OPTIONS, "image_size", "levels")


def load_problem(
    problem: str,
    options: DataOptions,
    *,
    integer: bool = False,
    seed: int,
    raw: bool = False,
    uneven: bool = False,
    rules: str = TABLE_RULES,
) -> Dataset:
    """Reads and encodes a named problem, a table or a folder of images. `seed` picks the rows that are set aside.

    `integer` asks for the inputs of an integer network, and `raw` for unscaled ones (see Encoder). With `uneven`, a
    column that even steps would crowd is scaled by its quantiles. `rules` names the release by whose rules a table
    is read, so that a result file which an earlier one began can be continued.
    """
    if (integer or raw) and options.regression:
        raise InputError(
            "--regression needs `ddenn cpso` without --bits: an integer network or a circuit only names a class"
        )
    if (raw or not integer) and options.levels != DataOptions.levels:
        raise InputError("--levels is for integer networks: those of `ddenn dde`, and of `ddenn cpso` with --bits")

    form = InputForm(options.levels if integer and not raw else None, raw, uneven and not raw and rules != "0.1")
    name, path = problem.lower(), Path(problem)
    if name == "mnist":
        _allow_only(_IMAGE_OPTIONS, options, name)
        return load_mnist(options, form, seed)
    if name in NAMED_PROBLEMS:
        _allow_only(_MONK_OPTIONS, options, name)
        return load_monk(name, options, integer=integer, seed=seed, raw=raw)

    try:
        is_folder, exists = path.is_dir(), bool(problem) and path.exists()
    except OSError as error:
        raise InputError(f"cannot read {problem}: {error.strerror}") from None
    if not exists:
        raise InputError(f"unknown problem {problem!r}: it is not {', '.join(NAMED_PROBLEMS)}, a file or a folder")

    if is_folder:
        _allow_only(_IMAGE_OPTIONS, options, "a folder of images")
        return load_folder(path, options, form, seed)
    _allow_only([entry.name for entry in fields(options) if entry.name != "image_size"], options, "a table")
    return load_table(path, options, form, seed, rules)


def files_read(problem: str, options: DataOptions) -> tuple[Path, ...]:
    """Lists the files that `load_problem` reads, which no output may replace."""
    if problem.lower() in NAMED_PROBLEMS:
        return files_in(mnist_folder()) if problem.lower() == "mnist" else ()
    if os.path.isdir(problem):
        return files_in(Path(problem))
    return tuple(Path(name) for name in (problem, options.test) if name)


def _allow_only(allowed: Collection[str], options: DataOptions, problem: str) -> None:
    for entry in fields(options):
        if entry.name not in allowed and getattr(options, entry.name) != entry.default:
            raise InputError(f"{flag(entry.name)} does not apply to {problem}")
