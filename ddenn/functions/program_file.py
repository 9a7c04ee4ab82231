"""A problem with a program as its objective, from a TOML file. docs/simulator.md describes the format."""

from pathlib import Path
from typing import Any

from ddenn.errors import InputError, blame
from ddenn.files import by_name, read_toml
from ddenn.functions.problem import Problem
from ddenn.functions.program import Program
from ddenn.functions.variables import Choice, Integer, Log
from ddenn.options import checked_argument, suggestion, switch

_RANGES: dict[str, Any] = {"real": lambda *ends: ends, "log": Log, "integer": Integer}
_VARIABLE_WANTED = "[low, high], or a table with one of log, integer and choice, such as { log = [1, 100] }"


def read_problem(path: Path) -> Problem:
    """Its paths count from the file's folder. Its other keys are settings, which `Request.parse` reads."""
    with blame(path):
        keys = by_name(read_toml(path, "problem file"))
        for needed in ("command", "variables", "objective"):
            if needed not in keys:
                raise InputError(
                    f"there is no {needed}{suggestion(needed, keys).replace('did you mean', 'is it misspelt as')}"
                )
        variables, constraints = (_table(name, keys.get(name, {})) for name in ("variables", "constraints"))
        for name in {"objective", "command"} & {*variables, *constraints}:
            raise InputError(f"{name} belongs above the first [table] of the file")
        return Problem(
            Program(keys["command"], keys.get("templates", ()), keys.get("files", ()), base=path.parent),
            {name: _variable(name, entry) for name, entry in variables.items()},
            name=keys.get("name", path.stem),
            constraints={name: _ends(name, entry) for name, entry in constraints.items()},
            noisy=checked_argument("noisy", keys.get("noisy", False), switch),
            **{name: keys[name] for name in ("objective", "equality_tolerance") if name in keys},
        )


def _table(name: str, entries: Any) -> dict[str, Any]:
    if not isinstance(entries, dict) or (name == "variables" and not entries):
        raise InputError(f"{name} must be a table with an entry for each, written under [{name}]")
    return entries


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _variable(name: str, entry: Any) -> Any:
    kind, values = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else ("real", entry)
    if (
        kind.lower() == "choice"
        and isinstance(values, list)
        and not any(isinstance(own, list | dict) for own in values)
    ):
        return Choice(values)
    if kind.lower() in _RANGES and isinstance(values, list) and len(values) == 2 and all(map(_is_number, values)):
        return _RANGES[kind.lower()](*values)
    raise InputError(
        f"the variable {name!r} must be {_VARIABLE_WANTED}, not {entry!r}; a setting belongs above [variables]"
    )


def _ends(name: str, entry: Any) -> tuple[Any, Any]:
    ends = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    if ends and all(map(_is_number, ends.values())) and (ends.keys() <= {"min", "max"} or ends.keys() == {"equal"}):
        return ends.get("min", ends.get("equal")), ends.get("max", ends.get("equal"))
    raise InputError(
        f"the constraint on {name!r} must have min, max or both, or else equal, as in {{ min = 80 }}, not {entry!r}; "
        "a setting belongs above the first [table]"
    )
