"""Tells whether the source of a user's objective has changed.

It covers the objective and the user's own functions and methods that this names, wherever they are written. Comments,
docstrings, layout, the rest of the script and the version of Python do not count.
"""

import ast
import hashlib
import inspect
import linecache
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ddenn.user_code import Digest, bytecode_of, is_library_code, is_users_module, nested_code

_IGNORED_FIELDS = ("ctx", "kind", "type_comment", "annotation", "returns")
_CALLED_BY_LIBRARIES = ("forward", "call", "predict", "step", "reset")
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")

Source = Sequence[Sequence[str]]  # the name and the digest of each function, the objective first


def source_of(objective: Any) -> Source:
    """Gives what a result file stores of the objective's source."""
    return [[function.__name__, _digest(function.__code__)] for function in _Reach(objective).functions]


def changed_function(stored: Source, present: Source) -> str | None:
    """Names a function whose source differs, if any does. One that only the first has was named by one that differs."""
    if stored and present and _differ([stored[0][1]], [present[0][1]]):
        return present[0][0]

    for name in dict.fromkeys(name for name, _ in present):
        then, now = ([digest for own, digest in source if own == name] for source in (stored, present))
        if then and _differ(then, now):
            return name
    return None


def _differ(then: list[str], now: list[str]) -> bool:
    """Digests of bytecode can be compared only within one version of Python."""
    kinds = [{digest.partition(":")[0] for digest in digests} for digests in (then, now)]
    return kinds[0] == kinds[1] and set(then) != set(now)


class _Reach(Digest):
    """Finds the user's functions that an object can call. Of a class, only the methods that are named count."""

    def __init__(self, objective: Any) -> None:
        self.functions: list[FunctionType] = []
        self._names = set(_CALLED_BY_LIBRARIES)
        self._methods: list[tuple[str, Any]] = []  # those that nothing has named yet
        self._classes: set[type] = set()
        super().__init__(objective)

        while named := [method for name, method in self._methods if name in self._names]:
            self._methods = [(name, method) for name, method in self._methods if name not in self._names]
            for method in named:
                self._add(method, self.DEPTH)

    def _add(self, thing: Any, depth: int) -> None:
        if not isinstance(thing, np.ndarray | int | float | str | bytes):
            super()._add(thing, depth)

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, type):
            yield from self._note_methods(thing)
        elif isinstance(thing, property):
            yield thing.fget
        elif isinstance(thing, cached_property):
            yield thing.func
        elif not hasattr(thing, "to_numpy"):
            yield from super()._parts(thing)

    def _note_methods(self, kind: type) -> Iterator[Any]:
        """Gives the special methods, which Python calls without their being named."""
        if kind.__name__ in self._names:  # the objective makes objects of it
            yield from (vars(base)[name] for base in kind.__mro__ for name in _CONSTRUCTORS if name in vars(base))

        for base in kind.__mro__:
            if base in self._classes or not is_users_module(sys.modules.get(base.__module__)):
                continue
            self._classes.add(base)
            for name, member in vars(base).items():
                if not name.startswith("__"):
                    self._methods.append((name, member))
                elif inspect.isfunction(member) and name not in (*_CONSTRUCTORS, "__repr__", "__str__"):
                    yield member

    def _parts_of_function(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        is_generated = code.co_filename == "<string>" and function.__name__.startswith("__")  # as by dataclasses
        if not is_library_code(code) and not is_generated:
            self.functions.append(function)
            self._names.update(name for inner in nested_code(code) for name in inner.co_names)
        yield from super()._parts_of_function(function)


def _digest(code: CodeType) -> str:
    """Code that has no source, as at a prompt, goes by its bytecode."""
    node = _definition_of(code)
    kind = "source" if node else sys.implementation.cache_tag
    text = repr([_canonical(node.args), _canonical(node.body)]) if node else bytecode_of(code)
    return f"{kind}:{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def _definition_of(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    found = _definitions_in(text).get((code.co_name, code.co_firstlineno), [])
    if len(found) <= 1:
        return found[0] if found else None

    # Of several lambdas on one line, it is the innermost whose body holds all its instructions.
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and (column or end)]
    for node in reversed(found):
        first, last = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        if all(first <= start <= last for start in starts):
            return node
    return None


@lru_cache(maxsize=16)
def _definitions_in(text: str) -> dict[tuple[str, int], list[Any]]:
    """Gives a file's functions by their name and first line, the outer ones first."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}

    definitions: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            definitions.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            definitions[node.name, first_line] = [node]
    return definitions


def _canonical(node: Any) -> Any:
    """Unlike `ast.dump`, this leaves out the empty fields that each new version of Python adds."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _means_nothing(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node

    fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if name not in _IGNORED_FIELDS}
    return type(node).__name__, sorted((name, value) for name, value in fields.items() if value not in (None, []))


def _means_nothing(node: Any) -> bool:
    """A docstring is a constant as a statement. Some versions put empty texts between an f-string's parts."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.Constant) and node.value == "")
