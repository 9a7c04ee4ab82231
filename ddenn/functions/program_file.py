"""A problem with a program as its objective, from a TOML file. docs/simulator.md describes the format."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ddenn.engine.handling import Handling
from ddenn.errors import InputError, blame
from ddenn.files import by_name, read_toml
from ddenn.functions.kinds import KINDS, Choice
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.methods import AUTO, METHODS
from ddenn.optimisers.settings import Start, start
from ddenn.options import checked_argument, flag, options_of, suggestion, switch

_PROGRAM_KEYS = ("command", "templates", "files", "stdin", "placeholder", "exit_codes", "outputs", "fit")
# The keys that describe the problem. All others are settings.
PROBLEM_KEYS = (*_PROGRAM_KEYS, "variables", "name", "objective", "constraints", "equality_tolerance", "noisy")
_RANGES: dict[str, Any] = {"real": lambda low, high: (low, high)} | {kind.label: kind for kind in KINDS}
_VARIABLE_WANTED = "[low, high], or a table with one of log, integer and choice, such as { log = [1, 100] }"


class _TomlProgram(Program):
    """A program that gets true and false as the problem file spells them."""

    _booleans = ("false", "true")


def read_problem(path: Path) -> Problem:
    """Reads a problem file, whose paths count from its folder. `settings_in` reads its other keys."""
    with blame(path):
        keys = by_name(read_toml(path, "problem file"))
        _require_keys(keys)

        variables = _table(keys, "variables")
        constraints = _table(keys, "constraints")
        program = _TomlProgram(**{key: keys[key] for key in _PROGRAM_KEYS if key in keys}, base=path.parent)
        return Problem(
            program,
            {name: _variable(name, entry) for name, entry in variables.items()},
            name=keys.get("name", path.stem),
            constraints={name: _constraint(name, entry) for name, entry in constraints.items()},
            noisy=checked_argument("noisy", keys.get("noisy", False), switch),
            **{key: keys[key] for key in ("objective", "equality_tolerance") if key in keys},
        )


def settings_in(problem_file: str) -> dict[str, Any]:
    """Gives the keys of a problem file that are settings. Its paths count from its folder."""
    path = Path(problem_file)
    with blame(path):
        keys = by_name(read_toml(path, "problem file"))
        values = {name: value for name, value in keys.items() if name not in PROBLEM_KEYS}
        _require_settings(values)

    if isinstance(values.get("start"), str) and not isinstance(start(values["start"]), Start | None):
        values["start"] = str(path.parent / values["start"])
    if "folder" in values:
        values["folder"] = str(path.parent / str(values["folder"]))
    return values


def _require_settings(names: Iterable[str]) -> None:
    known = ["preset", *options_of(METHODS[AUTO].settings, Handling)]
    for name in names:
        if name in ("method", "runs", "out"):
            raise InputError(f"{flag(name)} is a flag of the command, not a key")
        if name == "problem":
            raise InputError("unknown key 'problem'; a job file is for `ddenn run`")

        if name not in known:
            known += options_of(*(method.settings for method in METHODS.values() if method.on_scores))
        if name not in known:
            raise InputError(f"unknown key {name!r}{suggestion(name, [*known, *PROBLEM_KEYS])}")


def _require_keys(keys: dict[str, Any]) -> None:
    for key in ("command", "objective"):
        if key in _table(keys, "variables") or key in _table(keys, "constraints"):
            raise InputError(f"{key} belongs above the first [table] of the file")

    if "objective" in keys and keys.get("fit"):
        raise InputError("objective and [fit] both say what to minimise; give one of them")

    for key in ("command", "variables") if keys.get("fit") else ("command", "variables", "objective"):
        if key not in keys:
            hint = suggestion(key, keys).replace("did you mean", "is it misspelt as")
            raise InputError(f"there is no {key}{hint}")


def _table(keys: dict[str, Any], name: str) -> dict[str, Any]:
    entries = keys.get(name, {})
    if not isinstance(entries, dict) or (name == "variables" and name in keys and not entries):
        raise InputError(f"{name} must be a table with an entry for each, written under [{name}]")
    return entries


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _variable(name: str, entry: Any) -> Any:
    """Gives what `Problem` takes for an entry of [variables]."""
    kind, values = "real", entry
    if isinstance(entry, dict) and len(entry) == 1:
        ((kind, values),) = entry.items()

    if isinstance(values, list):
        if kind.lower() == "choice" and not any(isinstance(option, list | dict) for option in values):
            return Choice(values)
        if kind.lower() in _RANGES and kind.lower() != "choice" and all(map(_is_number, values)):
            with suppress(TypeError):  # the wrong number of values
                return _RANGES[kind.lower()](*values)

    raise InputError(
        f"the variable {name!r} must be {_VARIABLE_WANTED}, not {entry!r}; a setting belongs above [variables]"
    )


def _constraint(name: str, entry: Any) -> tuple[Any, Any]:
    """Gives the lower and upper end for an entry of [constraints]."""
    ends = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    if ends and all(map(_is_number, ends.values())):
        if ends.keys() == {"equal"}:
            return ends["equal"], ends["equal"]
        if ends.keys() <= {"min", "max"}:
            return ends.get("min"), ends.get("max")

    raise InputError(
        f"the constraint on {name!r} must have min, max or both, or else equal, as in {{ min = 80 }}, not {entry!r}; "
        "a setting belongs above the first [table]"
    )
