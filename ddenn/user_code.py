"""Users' own functions: finding one by name, telling two apart, and showing how it failed."""

import ast
import functools
import gc
import hashlib
import importlib
import inspect
import re
import sys
import sysconfig
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ddenn.errors import InputError, Original, UserCodeError

_REFERENCE = re.compile(r"(.+\.py|[A-Za-z_][\w.]*):([A-Za-z_][\w.]*)")
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parent))
_MODULE_PREFIX = "_ddenn_user_"
_MOST_BYTES = 2**28  # of an array, past which a digest takes a sample


def is_reference(text: object) -> bool:
    """Says whether it reads `file.py:name` or `package.module:name`."""
    return isinstance(text, str) and bool(_REFERENCE.fullmatch(text))


def load_reference(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    try:
        found: Any = _run_file(Path(source).resolve()) if source.endswith(".py") else _import(source)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (Exception, SystemExit) as error:
        raise failure_of(error, source, "as it was imported") from error
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            others = [key for key, value in vars(found).items() if callable(value) and not key.startswith("_")]
            raise InputError(f"{source} has no {name!r}; it has {', '.join(others[:12]) or 'no function or problem'}")
        found = getattr(found, attribute)
    return found


def _import(name: str) -> ModuleType:
    if "" not in sys.path:  # as under `python -m`, so that the `ddenn` command finds the same modules
        sys.path.append("")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError("there is no such module") from None


def _run_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    name = _MODULE_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:  # as for a script, so that it can import the files beside it
            sys.path.insert(0, str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def failure_of(error: BaseException, culprit: str, where: str) -> UserCodeError:
    """Gives the user's part of the traceback, in a form that can travel to another rank."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_LIBRARIES[-1]):
        frames = frames.tb_next
    shown = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    failure = UserCodeError(f"{culprit} failed {where}:\n{shown}")
    failure.cause = " ".join(f"{type(error).__name__}: {error}".removesuffix(": ").split())
    if isinstance(error, SystemExit):  # raised again, it would end the script in silence
        failure.args = (f"{culprit} called sys.exit({error.code!r}) {where}:\n{shown}",)
    else:
        failure.original = Original(error)
    return failure


class Digest:
    """`code` covers the source of a function and of the user's functions that it names, and `values` their data.

    It labels experiments, so that reports do not pool two objectives of one name. It can err both ways.
    """

    DEPTH = 12  # the levels of objects within objects that it looks into

    def __init__(self, function: Any) -> None:
        self._code = hashlib.sha256()
        self._values = hashlib.sha256()
        self._seen: dict[int, Any] = {}
        self._add(function, self.DEPTH)

        self.code = self._code.hexdigest()
        self.values = self._values.hexdigest()

    def _add(self, thing: Any, depth: int) -> None:
        if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            sample = thing if thing.nbytes <= _MOST_BYTES else thing.flat[:: thing.nbytes // _MOST_BYTES * 64 + 1]
            self._values.update(repr((thing.dtype, thing.shape)).encode() + sample.tobytes())
        elif isinstance(thing, int | float | complex | str | bytes | None | np.generic | range):
            self._values.update(repr(thing).encode())
        elif depth and id(thing) not in self._seen:
            self._seen[id(thing)] = thing  # held, so that its id is not used again
            with suppress(Exception):  # an object that cannot be looked into must not keep a search from starting
                for part in self._parts(thing):
                    self._add(part, depth - 1)

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, FunctionType):
            yield from self._parts_of_function(thing)
        elif isinstance(thing, functools.partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif inspect.ismethod(thing):
            yield from (thing.__func__, thing.__self__)
        elif isinstance(thing, Mapping):
            yield from (part for item in thing.items() for part in item)
        elif isinstance(thing, list | tuple):
            yield from thing
        elif isinstance(thing, set | frozenset):
            yield from sorted(map(repr, thing))
        elif isinstance(thing, type | ModuleType):
            own = isinstance(thing, type) and is_users_module(sys.modules.get(thing.__module__))
            yield from (
                [value for value in vars(thing).values() if inspect.isfunction(value)] if own else [thing.__name__]
            )
        elif hasattr(thing, "__wrapped__"):  # a compiled or cached function
            yield thing.__wrapped__
        elif hasattr(thing, "to_numpy"):  # a table
            yield thing.to_numpy().tolist()
        elif getattr(thing, "__dict__", None):
            yield from (type(thing), vars(thing))
        else:
            yield from (type(thing), re.sub(r" at 0x[0-9A-Fa-f]+", "", repr(thing)))

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a cell that is not yet filled
                yield cell.cell_contents
        if is_library_code(function.__code__):
            self._code.update(function.__qualname__.encode())
            return
        self._code.update(_meaning(function.__code__).encode())
        yield from (function.__defaults__, function.__kwdefaults__)
        names = [name for code in nested_code(function.__code__) for name in code.co_names]
        for value in [function.__globals__[name] for name in names if name in function.__globals__]:
            if isinstance(value, ModuleType) and is_users_module(value):
                yield from [vars(value)[name] for name in names if name in vars(value)]
            else:
                yield value


class _WholeDigest(Digest):
    """Also covers what sets two callable objects apart: their classes' data and bases, and what a ufunc calls."""

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, np.ufunc):
            yield from filter(inspect.isfunction, gc.get_referents(thing))

        if isinstance(thing, type) and is_users_module(sys.modules.get(thing.__module__)):
            yield {name: value for name, value in vars(thing).items() if not name.startswith("__")}
            yield thing.__bases__

        # An object's repr names the module of its class, and that of a user's file changes with its text and place.
        for part in super()._parts(thing):
            yield re.sub(rf"{_MODULE_PREFIX}\w+", "", part) if isinstance(part, str) else part


def is_library_code(code: CodeType) -> bool:
    return code.co_filename.startswith(_LIBRARIES)


def is_users_module(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return not file.startswith(_LIBRARIES) if file else getattr(module, "__name__", "") == "__main__"


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _meaning(code: CodeType) -> str:
    """Gives the source without comments and layout. A lambda shares its line, so it goes by its bytecode."""
    if code.co_name != "<lambda>":
        with suppress(OSError, SyntaxError):
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    return bytecode_of(code)


def bytecode_of(code: CodeType) -> str:
    constants = [
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for inner in nested_code(code)
        for constant in inner.co_consts
        if not isinstance(constant, CodeType)
    ]
    return repr(([(inner.co_code, inner.co_names) for inner in nested_code(code)], constants))


_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_REFERENCES: dict[tuple[str, str], str] = {}  # by file and name


class UserFunction(str):
    """A function as the value of a setting. As text it is its name and digest, which is what a result file stores."""

    reference: str | None  # where another rank finds it, unless that rank was handed the function too

    @classmethod
    def of(cls, given: Any, by_functions_alone: bool = False) -> "UserFunction":
        """Names a function, or a reference to one. Stored files name a mutation `by_functions_alone`."""
        if isinstance(given, cls):
            return given
        function = load_reference(given) if isinstance(given, str) else given
        if not callable(function):
            raise InputError(f"{given} is not a function")

        reference = given if isinstance(given, str) else None
        name = reference.rpartition(":")[2] if reference and not by_functions_alone else name_of(function)
        digest = Digest(function) if by_functions_alone else _WholeDigest(function)
        named = cls(f"{name}-{hashlib.sha256((digest.code + digest.values).encode()).hexdigest()[:8]}")
        named.reference = reference

        if reference:
            _require_distinct(named, reference, function)
        _FUNCTIONS[named] = function
        return named

    def load(self) -> Callable[..., Any]:
        if self not in _FUNCTIONS and self.reference is None:
            raise InputError(f"the ranks were not all given the same function {self}")
        return _FUNCTIONS.get(self) or load_reference(self.reference or "")


def _require_distinct(name: str, reference: str, function: Any) -> None:
    """Refuses two functions of one file that have one name and digest, since one would be run for the other."""
    file = reference.rpartition(":")[0]
    earlier = _REFERENCES.setdefault((file, name), reference)
    if earlier != reference and load_reference(earlier) is not function:
        raise InputError(f"{earlier} and {reference} cannot be told apart; write each as a function, with def")


def word_or_function(parse_word: Callable[[Any], str], by_functions_alone: bool = False) -> Callable[[Any], str]:
    """Extends the parser of a setting's words, so that it also takes a function or a reference to one."""

    def parse(value: Any) -> str:
        if callable(value) or is_reference(value) or isinstance(value, UserFunction):
            return UserFunction.of(value, by_functions_alone)
        try:
            return parse_word(value)
        except ValueError as expected:
            raise ValueError(f"{expected}, or your own as FILE.py:FUNCTION") from None

    return parse


def name_of(function: Any) -> str:
    inner = getattr(function, "func", function)
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")
