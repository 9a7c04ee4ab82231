"""Which setup a request means when it finds files that an earlier launch began."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ddenn.engine.config import Request, differences
from ddenn.engine.experiment.lengthening import holds_no_value, limits_of
from ddenn.engine.setup import Setup
from ddenn.engine.store.results import Results, read_results
from ddenn.errors import InputError
from ddenn.functions.checks import changed

_DESCRIPTIONS = {
    "variables": "the names or kinds of its variables",
    "space": "its bounds",
    "network": "its network",
    "bound": "its bounds",
    "goals": "its objective or constraints",
    "noisy": "whether it is noisy",
}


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
    has_released_files: Callable[[], bool],
    reload: Callable[..., Setup],
) -> Setup:
    """`setup`, unless the files that are there were begun with another reading of the same request.

    `files_of` names a setup's files. `has_released_files` is `any_released` of all the files that could be those of
    the request, and `reload` is `load_setup` for it.
    """
    if request.is_own_objective:
        return _objective_to_continue(request, setup, files_of, reload)
    own = _heads(files_of(setup))
    if any(_distance(stored, setup) == 0 for stored in own.values()):
        return setup
    if not has_released_files():
        return setup
    try:
        released = reload(as_released=True)
    except InputError:
        return setup
    for path, stored in _heads(files_of(released)).items():
        distance = _distance(stored, released)
        if _is_released(stored) and distance < _distance(stored, setup) and (distance == 0 or path in own):
            changes = differences(stored.config, setup.config.describe())
            changes += ["its table is read by that version's rules"] * (released.digest != setup.digest)
            version = stored.versions["ddenn"].removesuffix(".0")
            notice = f"{path} was begun by ddenn {version}, and keeps its stored settings: {'; '.join(changes)}"
            return replace(released, notices=(*released.notices, notice))
    return setup


def any_released(paths: Iterable[Path]) -> bool:
    return any(map(_is_released, _heads(paths).values()))


def _is_released(stored: Results) -> bool:
    """Whether the release that first had this kind of problem began the file, or another shard of its experiment."""
    is_network_on_rows = stored.config.get("method") != "circuit" and "kind" not in stored.config
    return stored.versions.get("ddenn") == ("0.1.0" if is_network_on_rows else "0.2.0") or "as_released" in stored.facts


def _objective_to_continue(
    request: Request, setup: Setup, files_of: Callable[[Setup], Iterable[Path]], reload: Callable[..., Setup]
) -> Setup:
    """A search keeps the settings that its preset gave it when it began, whatever its budget has become since."""
    for as_released in (False, True):
        try:
            reading = reload(as_released=True) if as_released else setup
        except InputError:
            break
        for path, head in _heads(files_of(reading)).items():
            if (as_released and not _is_released(head)) or head.config.get("method") != request.method:
                continue
            begun, first_limits = reading, head.facts.get("first_limits") or limits_of(head.config)
            if _differs_beyond_limits(head, begun):
                begun = reload(as_released=as_released, planned_for=first_limits)
            if not _differs_beyond_limits(head, begun):
                return _with_objective_of(path, head, begun, request.same_objective)
    return setup


def _differs_beyond_limits(stored: Results, setup: Setup) -> bool:
    wanted = setup.config.describe()
    return bool(differences(stored.config | limits_of(wanted), wanted))


def _with_objective_of(path: Path, head: Results, setup: Setup, vouched_for: bool) -> Setup:
    """Takes the file's identity. Whether the function is still the same is found later, by scoring a stored point."""
    if head.data_digest != setup.digest:
        if holds_no_value(read_results(path, ("runs", "checkpoint", "evaluations"))):
            return replace(setup, void=True)
        model = json.loads(json.dumps(setup.trainer().model))
        for name, what in _DESCRIPTIONS.items():
            if head.model.get(name) != model.get(name):
                raise changed(path, what, may_vouch=False)
    if not vouched_for and head.facts.get("program_digest") != setup.facts.get("program_digest"):
        raise changed(path, "its command, templates or files")
    return replace(setup, digest=head.data_digest, begun=None if vouched_for else path)
