"""What a user asks for. The commands, job files, Python calls and estimators all come through `Request.parse`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ddenn.data.options import FILE_OPTIONS, NAMED_PROBLEMS, DataOptions
from ddenn.engine.config import KINDS, settings_of
from ddenn.engine.handling import Handling
from ddenn.errors import InputError
from ddenn.methods import AUTO, METHODS, OWN
from ddenn.optimisers.settings import settle
from ddenn.options import checked, choice, flag, options_of, parse_options, switch, whole
from ddenn.subjects import module_of
from ddenn.user_code import is_reference, name_of

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

PRESET = choice("paper", "tuned")
RUNS = whole(1, 10**6)
GENERAL_KEYS = ("preset", "runs", "same_objective", "objective")  # what every method takes beside its settings


def is_program_file(problem: str) -> bool:
    return problem.lower().endswith(".toml")


def names_own_objective(problem: str) -> bool:
    """Tells a program's file, or a reference to a Python object, from the name of some data."""
    return is_program_file(problem) or (is_reference(problem) and not os.path.exists(problem))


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
    runs: int
    handling: Handling = Handling()  # noqa: RUF009 - it is frozen
    same_objective: bool = False  # the user vouches that a changed objective gives the values that it gave before
    method_is_stated: bool = True
    call: Call = field(default=Call(), repr=False)
    # If the request continues a file: its head, and the stored settings that take the place of the preset's.
    begun: "Results | None" = field(default=None, repr=False)
    adopted: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, method: Any, problem: str, values: Mapping[str, Any], call: Call | None = None) -> "Request":
        """Checks `values`, whose keys are the names of settings and options, or are among `GENERAL_KEYS`.

        `method` is a name, a user's own optimiser or a reference to one, or None to leave the choice to the settings.
        """
        call = call or Call()
        values = dict(values)
        is_named = call.problem is None
        is_own_objective = not is_named or names_own_objective(problem)
        if is_named and is_program_file(problem):
            values = module_of("functions", "program_file").settings_in(problem) | values

        usual_preset = "paper" if is_named and problem.lower() in NAMED_PROBLEMS else "tuned"
        preset = checked("preset", values.pop("preset", usual_preset), PRESET)
        same_objective = checked("same_objective", values.pop("same_objective", False), switch)
        runs = values.pop("runs", None)
        if "objective" in values:
            call = call._replace(goals={**call.goals, "objective": values.pop("objective")})

        if callable(method) or is_reference(method):
            call = call._replace(make=method if callable(method) else None)
            values["optimiser"] = name_of(method) if callable(method) else method
            method = OWN
        name = _default_method(preset, values) if method is None else checked("method", method, choice(*METHODS))
        if METHODS[name].setup and is_named:
            raise InputError(f"the method {name} takes objects of Python; call ddenn.{name}")
        if name == AUTO and preset == "paper":
            raise InputError("the default search comes from no paper; --preset paper needs --method dde or cpso")

        given = _parse_values(name, values, is_own_objective)
        options = DataOptions(**{key: given.pop(key) for key in options_of(DataOptions) if key in given})
        handling = Handling(**{key: given.pop(key) for key in options_of(Handling) if key in given})
        runs = checked("runs", METHODS[name].default_runs if runs is None else runs, RUNS)
        request = cls(name, problem, preset, given, options, runs, handling, same_objective, method is not None, call)

        if not is_own_objective:
            request.require_kind("rows")
        if not is_own_objective and preset == "paper":
            settle(METHODS[name].settings, {}, given)  # refuses a bad combination before any data is read
        return request

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that override the preset."""
        return self.adopted | self.given

    @property
    def is_own_objective(self) -> bool:
        return self.call.problem is not None or names_own_objective(self.problem)

    def require_kind(self, kind: str) -> None:
        """Refuses a setting that does not apply to this kind of problem."""
        if kind == "rows" and not METHODS[self.method].on_rows:
            METHODS[self.method].learner()  # which says why it has none

        stated = [*self.given, *self.call.goals]
        for group in (self.options, self.handling):
            stated += [name for name, value in asdict(group).items() if value != getattr(type(group), name)]

        others = FILE_OPTIONS if kind == "rows" else (*options_of(Handling), *self.call.goals)
        for name in stated:
            if name not in (*settings_of(self.method, kind), *others):
                raise InputError(f"{flag(name)} does not apply to {KINDS[kind]}")


def _settings_of_de_among(values: Mapping[str, Any]) -> list[str]:
    """Names those of `values` that differential evolution has and the default search lacks."""
    others = values.keys() - options_of(METHODS[AUTO].settings, DataOptions, Handling).keys()
    return sorted(others and others & options_of(METHODS["dde"].settings).keys())


def _default_method(preset: str, values: Mapping[str, Any]) -> str:
    return "dde" if preset == "paper" or _settings_of_de_among(values) else AUTO


def _parse_values(method: str, values: Mapping[str, Any], is_own_objective: bool) -> dict[str, Any]:
    if method == AUTO:
        for name in _settings_of_de_among(values):
            raise InputError(f"the default search sets its own {flag(name)}; leave that out, or give --method dde")

    # With another method, a setting of the default search is refused later, since a stored file may still decide.
    classes = [METHODS[AUTO].settings] if is_own_objective else []
    return parse_options(values, *classes, METHODS[method].settings, DataOptions, Handling)
