"""From what a user asks for to the full settings of an experiment, and its identity."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ddenn.data.options import FILE_OPTIONS, NAMED_PROBLEMS, DataOptions
from ddenn.engine.handling import Handling
from ddenn.errors import InputError, blame
from ddenn.files import by_name, read_toml
from ddenn.methods import METHODS, Settings
from ddenn.optimisers.settings import Start, settle, start
from ddenn.options import checked, choice, flag, optional, options_of, parse_options, suggestion, switch, whole
from ddenn.user_code import is_reference

PRESET = choice("paper", "tuned")
RUNS = whole(1, 10**6)
RANKS = optional(whole(1, 10**6))
_KINDS = {"rows": "a model of labelled rows", "function": "a function", "network": "a network on a score"}
# The keys of a problem file that describe the problem. Its other keys are settings.
_PROBLEM_KEYS = (
    "command",
    "templates",
    "files",
    "variables",
    "name",
    "objective",
    "constraints",
    "equality_tolerance",
    "noisy",
)


def is_program_file(problem: str) -> bool:
    return problem.lower().endswith(".toml")


class Call(NamedTuple):
    """The Python objects that a rank's own call was given. They never go to another rank, so they need not pickle."""

    problem: Any = None  # a Problem, unless the request names one
    goals: Mapping[str, Any] = {}  # keywords that replace the problem's objective, constraints and so on
    callback: Callable[..., bool] | None = None
    make: Callable[..., Any] | None = None  # makes the user's own optimiser


@dataclass(frozen=True)
class Request:
    """Checked flags. The preset may depend on the data, so the settings are not whole until that is loaded."""

    method: str
    problem: str  # only a name, if the call holds the problem
    preset: str
    given: dict[str, Any]
    options: DataOptions
    handling: Handling = Handling()  # noqa: RUF009 - it is frozen
    same_objective: bool = False  # the user vouches that a changed objective gives the values that it gave before
    call: Call = field(default=Call(), repr=False)

    @classmethod
    def parse(cls, method: str, problem: str, values: Mapping[str, Any], call: Call | None = None) -> "Request":
        """`values` are by the names of the settings and options, with `preset`, `objective` and `same_objective`."""
        call, values = call or Call(), dict(values)
        named = call.problem is None
        if named and is_program_file(problem):
            values = _settings_in(Path(problem), method) | values
        preset = values.pop("preset", "paper" if named and problem.lower() in NAMED_PROBLEMS else "tuned")
        same = checked("same_objective", values.pop("same_objective", False), switch)
        if "objective" in values:
            call = call._replace(goals={**call.goals, "objective": values.pop("objective")})
        for name in ("asynchronous", "parallel") if method != "dde" else ():
            if values.pop(name, False):
                raise InputError(f"{flag(name)} needs the default search; this method plans its own rounds")
        given = parse_options(values, METHODS[method].settings, DataOptions, Handling)
        options = DataOptions(**{name: given.pop(name) for name in options_of(DataOptions) if name in given})
        handling = Handling(**{name: given.pop(name) for name in options_of(Handling) if name in given})
        request = cls(method, problem, checked("preset", preset, PRESET), given, options, handling, same, call)
        if not request.is_own_objective:
            request.require_kind("rows")
        if request.preset == "paper":
            settle(METHODS[method].settings, {}, request.given)  # refuses a bad combination before any data is read
        return request

    @property
    def in_memory(self) -> bool:
        return self.call.problem is not None

    @property
    def is_own_objective(self) -> bool:
        by_reference = is_reference(self.problem) and not os.path.exists(self.problem)
        return self.in_memory or by_reference or is_program_file(self.problem)

    def require_kind(self, kind: str) -> None:
        """Refuses a setting that does not apply to this kind of problem."""
        groups = (self.options, self.handling)
        chosen = [name for own in groups for name, value in asdict(own).items() if value != getattr(type(own), name)]
        more = FILE_OPTIONS if kind == "rows" else (*options_of(Handling), *self.call.goals)
        for name in (*self.given, *chosen, *self.call.goals):
            if name not in (*settings_of(self.method, kind), *more):
                raise InputError(f"{flag(name)} does not apply to {_KINDS[kind]}")


def _settings_in(path: Path, method: str) -> dict[str, Any]:
    with blame(path):
        values = {
            name: value for name, value in by_name(read_toml(path, "problem file")).items() if name not in _PROBLEM_KEYS
        }
        known = [*options_of(METHODS[method].settings, Handling), "preset"]
        for name in values.keys() - known:
            hint = (
                "; a job file is for `ddenn run`" if name == "problem" else suggestion(name, [*known, *_PROBLEM_KEYS])
            )
            raise InputError(
                f"{flag(name)} is a flag of the command, not a key"
                if name in ("method", "runs", "out")
                else f"unknown key {name!r}{hint}"
            )
    if isinstance(values.get("start"), str) and not isinstance(start(values["start"]), Start | None):
        values["start"] = str(path.parent / values["start"])
    return values | ({"folder": str(path.parent / str(values["folder"]))} if "folder" in values else {})


@dataclass(frozen=True)
class Config:
    method: str
    problem: str  # the data's name, without its folder
    preset: str
    settings: Settings
    options: DataOptions
    kind: str = "rows"

    def describe(self) -> dict[str, Any]:
        """As the result file stores it. How a table was saved is left out, since the data's digest covers that."""
        values = (
            asdict(self.settings) | asdict(self.options) | {"test": self.options.test and Path(self.options.test).name}
        )
        head = {"method": self.method, "problem": self.problem, "preset": self.preset}
        head |= {} if self.kind == "rows" else {"kind": self.kind}
        return json.loads(json.dumps(head | {name: values[name] for name in settings_of(self.method, self.kind)}))

    @property
    def prefix(self) -> str:
        return f"{self.method}-{re.sub(r'[^A-Za-z0-9_]+', '_', self.problem)[:80]}"

    @property
    def stem(self) -> str:
        """METHOD-PROBLEM-CONFIGID. Only departures from the defaults count, so a new setting changes no name."""
        defaults = _defaults(self.method)
        chosen = {name: value for name, value in self.describe().items() if value != defaults.get(name)}
        del chosen["preset"]
        identity = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
        return f"{self.prefix}-{identity}"


@cache
def _defaults(method: str) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(METHODS[method].settings()) | asdict(DataOptions())))


def with_defaults(description: Mapping[str, Any]) -> dict[str, Any]:
    """A stored description, with each setting that it lacks at its default. Those are settings newer than the file."""
    defaults = _defaults(description["method"])
    applying = settings_of(description["method"], description.get("kind", "rows"))
    return dict(description) | {name: description.get(name, defaults[name]) for name in applying}


def settings_of(method: str, kind: str) -> list[str]:
    """The names of the settings and data options that make an experiment on this kind of problem."""
    names = [name for name, entry in options_of(METHODS[method].settings).items() if kind in entry.metadata["kinds"]]
    return names + [name for name in options_of(DataOptions) if kind == "rows" and name not in FILE_OPTIONS]


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """In words, how two descriptions of a Config differ. The names of the preset and the data's files do not count."""
    if stored.get("method") != wanted["method"]:
        return [f"it holds {stored.get('method')} runs, not {wanted['method']}"]
    if (kind := stored.get("kind", "rows")) != wanted.get("kind", "rows"):
        return [f"it holds runs on {_KINDS.get(kind, kind)}"]
    defaults = _defaults(wanted["method"])
    pairs = {name: (stored.get(name, default), wanted.get(name, default)) for name, default in defaults.items()}
    return [
        f"{flag(name)} is {spell(old)} there and {spell(new)} here"
        for name, (old, new) in pairs.items()
        if old != new and name != "test"
    ]


def spell(value: Any) -> str:
    """A setting's value as a flag would give it."""
    if isinstance(value, list | tuple):
        return ",".join(map(spell, value)) or "none"
    return value if isinstance(value, str) else str(value).lower()
