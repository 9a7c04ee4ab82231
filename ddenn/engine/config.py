"""The whole settings of an experiment, as a result file stores and compares them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from ddenn.data.options import FILE_OPTIONS, DataOptions
from ddenn.methods import METHODS
from ddenn.options import flag, options_of

KINDS = {"rows": "a model of labelled rows", "function": "a function", "network": "a network on a score"}
LIMITS = ("iterations", "evaluations")  # the settings that may be raised when a file is continued
_LABELS = ("method", "problem", "preset", "kind", "test")  # the entries that name an experiment, but do not shape it


@dataclass(frozen=True)
class Config:
    method: str
    problem: str  # the data's name, without its folder
    preset: str
    settings: Any
    options: DataOptions
    kind: str = "rows"

    def describe(self) -> dict[str, Any]:
        """Gives what the result file stores. How a table was saved is left out, since the data's digest covers that."""
        description = {"method": self.method, "problem": self.problem, "preset": self.preset}
        if self.kind != "rows":
            description["kind"] = self.kind

        values = asdict(self.settings) | asdict(self.options)
        values["test"] = self.options.test and Path(self.options.test).name
        description |= {name: values[name] for name in settings_of(self.method, self.kind)}
        return as_stored(description)

    @property
    def short_problem(self) -> str:
        """The problem's name, as part of a file's name."""
        return re.sub(r"[^A-Za-z0-9_]+", "_", self.problem)[:80]

    @property
    def stem(self) -> str:
        """METHOD-PROBLEM-CONFIGID. Only departures from the defaults count, so a new setting changes no name."""
        defaults = _defaults(self.method)
        chosen = {name: value for name, value in self.describe().items() if value != defaults.get(name)}
        del chosen["preset"]

        identity = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
        return f"{self.method}-{self.short_problem}-{identity}"


def as_stored(value: Any) -> Any:
    """Gives a value as it comes back from a result file, with lists for tuples."""
    return json.loads(json.dumps(value))


@cache
def _defaults(method: str) -> dict[str, Any]:
    return as_stored(asdict(METHODS[method].settings()) | asdict(DataOptions()))


def with_defaults(description: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a stored description the default of each setting that it lacks. Those are settings newer than the file."""
    defaults = _defaults(description["method"])
    applying = settings_of(description["method"], description.get("kind", "rows"))
    return dict(description) | {name: description.get(name, defaults[name]) for name in applying}


@cache
def settings_of(method: str, kind: str) -> tuple[str, ...]:
    """Names the settings and data options that make an experiment on this kind of problem."""
    names = [entry.name for entry in fields(METHODS[method].settings) if kind in entry.metadata["kinds"]]
    if kind == "rows":
        names += [name for name in options_of(DataOptions) if name not in FILE_OPTIONS]
    return tuple(names)


def limits_of(description: Mapping[str, Any]) -> dict[str, Any]:
    return {name: description[name] for name in LIMITS if name in description}


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Says in words how two descriptions of a Config differ. The names of the preset and the files do not count."""
    if stored.get("method") != wanted["method"]:
        return [f"it holds {stored.get('method')} runs, not {wanted['method']}"]

    kind = stored.get("kind", "rows")
    if kind != wanted.get("kind", "rows"):
        return [f"it holds runs on {KINDS.get(kind, kind)}"]

    found = []
    for name, value in stored.items():
        if name in _LABELS:
            continue
        if name not in wanted:  # going on without it would silently change the run
            found.append(f"it has the setting {name}, which this version of ddenn lacks")
        elif value != wanted[name]:
            found.append(f"{flag(name)} is {spell(value)} there and {spell(wanted[name])} here")
    return found


def spell(value: Any) -> str:
    """Writes a setting's value as a flag would give it."""
    if isinstance(value, list | tuple):
        return ",".join(map(spell, value)) or "none"
    return value if isinstance(value, str) else str(value).lower()
