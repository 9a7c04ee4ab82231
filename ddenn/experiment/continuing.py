"""Which setup a request means when it finds files that an earlier launch began."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ddenn.config import Request, differences
from ddenn.errors import InputError
from ddenn.experiment.lengthening import limits_of
from ddenn.setup import Setup
from ddenn.store.results import Results, read_results

_FIRST_RELEASE = "0.1.0"


@lru_cache(maxsize=4096)
def _head_of(path: Path, version_of_file: tuple[int, int]) -> Results:
    return read_results(path, ())


def _heads(paths: Iterable[Path]) -> dict[Path, Results]:
    """A file that cannot be read is left out here, and refused with its cause later."""
    heads = {}
    for path in paths:
        with suppress(InputError, OSError):
            status = os.stat(path)
            heads[path] = _head_of(path, (status.st_ino, status.st_mtime_ns))
    return heads


def _distance(stored: Results, setup: Setup) -> int:
    return len(differences(stored.config, setup.config.describe())) + (stored.data_digest != setup.digest)


def setup_to_continue(
    request: Request,
    setup: Setup,
    files_of: Callable[[Setup], Iterable[Path]],
    neighbours: Iterable[Path],
    as_released: Callable[[], Setup],
) -> Setup:
    """`setup`, unless the files that are there were begun with another reading of the same request.

    `files_of` names a setup's files, and `neighbours` all files that could be those of the request. `as_released`
    loads the request as version 0.1 did.
    """
    own = _heads(files_of(setup))
    if any(_distance(stored, setup) == 0 for stored in own.values()):
        return setup
    if setup.scores_as_before:
        return _same_objective(request, setup, own)
    if request.method == "circuit" or not any(map(_is_released, _heads(neighbours).values())):
        return setup
    try:
        released = as_released()
    except InputError:
        return setup
    for path, stored in _heads(files_of(released)).items():
        distance = _distance(stored, released)
        if _is_released(stored) and distance < _distance(stored, setup) and (distance == 0 or path in own):
            changes = differences(stored.config, setup.config.describe())
            changes += ["its table is read by that version's rules"] * (released.digest != setup.digest)
            notice = f"{path} was begun by ddenn 0.1, and keeps its stored settings: {'; '.join(changes)}"
            return replace(released, notices=(*released.notices, notice))
    return setup


def _is_released(stored: Results) -> bool:
    return stored.versions.get("ddenn") == _FIRST_RELEASE


def _same_objective(request: Request, setup: Setup, own: dict[Path, Results]) -> Setup:
    """The data that a function refers to may change without changing its values, as a counter of calls does."""
    assert setup.scores_as_before
    for path, head in own.items():
        wanted = setup.config.describe()
        if head.data_digest == setup.digest or differences(head.config | limits_of(wanted), wanted):
            continue
        stored = read_results(path, ("runs", "checkpoint"))
        same_space = all(
            stored.model.get(name) == value for name, value in json.loads(json.dumps(setup.trainer().model)).items()
        )
        same_code = stored.facts.get("code_digest") == setup.facts["code_digest"]
        nothing_stored = not stored.checkpoint and not len(stored.runs.get("run", ()))
        if same_space and (request.same_objective or nothing_stored):
            return replace(setup, digest=stored.data_digest)
        if same_code and setup.scores_as_before(stored.runs, stored.checkpoint):
            return replace(setup, digest=stored.data_digest)
        what = "its bounds" if not same_space else "the data that it refers to" if same_code else "its code"
        remedy = ". If it gives the same values as before, add --same-objective" * same_space
        raise InputError(
            f"the objective has changed since {path} was begun ({what}). The file is left as it is; write elsewhere, "
            f"or replace it with --overwrite{remedy}"
        )
    return setup
