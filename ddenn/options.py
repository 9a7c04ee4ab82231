"""Declares a setting once, for flags, job files and estimators alike.

A parser takes the text of a flag or a value from TOML or Python, and returns the checked value. Its ValueError
says what it expected.
"""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, field, fields
from typing import Any, TypeVar, cast

from ddenn.errors import InputError

Parser = Callable[[Any], Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# What stands in quotes, such as a user's own text or a command to type, is left as it is.
_FLAG_IN_TEXT = re.compile(r"""`[^`\n]*`|(?<!\w)'[^'\n]*'|(?<![^\s(])--([a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?![\w=-])""")
_SWITCHES = ("overwrite", "same-objective")


# The kinds of problem: a network on labelled rows, a network on a user's score, and a user's function.
ROWS = ("rows",)
NETWORKS = ("rows", "network")
SCORES = ("network", "function")
EVERY_KIND = ("rows", "network", "function")


def option(default: Any, parse: Parser, help: str, kinds: tuple[str, ...] = EVERY_KIND) -> Any:
    """Declares a dataclass field that is also a flag. It applies to these `kinds` of problem."""
    return field(default=default, metadata={"parse": parse, "help": help, "kinds": kinds})


def preset_only(default: Any, kinds: tuple[str, ...]) -> Any:
    """Declares a dataclass field that only a preset sets. A result file stores it, but it is no flag."""
    return field(default=default, metadata={"kinds": kinds})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_keywords(message: str) -> str:
    """Rewrites the flags in a message as keywords, for a caller in Python."""

    def keyword(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        return match[1].replace("-", "_") + "=True" * (match[1] in _SWITCHES)

    return _FLAG_IN_TEXT.sub(keyword, message)


def in_keywords(function: Function) -> Function:
    """Decorates what Python callers use, so that its messages name keywords in place of flags."""

    @functools.wraps(function)
    def translating(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except InputError as error:
            error.with_flags = error.with_flags or str(error)
            error.args = (as_keywords(str(error)),)
            raise

    return cast(Function, translating)


def _within(kind: Parser, low: float, high: float, expected: str) -> Parser:
    def parse(value: Any) -> Any:
        try:
            parsed = kind(str(value))
        except ValueError:
            raise ValueError(expected) from None
        if not low <= parsed <= high:
            raise ValueError(expected)
        return parsed + 0  # -0.0 and 0.0 are one setting

    return parse


def _whole_number(text: str) -> int:
    """Budgets are often written as 1e5."""
    try:
        return int(text)
    except ValueError:
        if not (abs(real := float(text)) <= 2**53 and real.is_integer()):
            raise
        return int(real)


def whole(low: int, high: int) -> Parser:
    return _within(_whole_number, low, high, f"a whole number from {low} to {high}")


def number(low: float, high: float) -> Parser:
    return _within(float, low, high, f"a number from {low:g} to {high:g}")


def choice(*words: str) -> Parser:
    def parse(value: Any) -> str:
        if str(value).lower() not in words:
            raise ValueError("one of " + ", ".join(words))
        return str(value).lower()

    return parse


def word_or(words: Mapping[str, Any], parser: Parser) -> Parser:
    """Accepts the keys of `words`, which stand for their values, as well as what `parser` accepts."""

    def parse(value: Any) -> Any:
        if str(value).lower() in words:
            return words[str(value).lower()]
        try:
            return parser(value)
        except ValueError as expected:
            raise ValueError(f"{expected}, or {' or '.join(words)}") from None

    return parse


def optional(parser: Parser) -> Parser:
    return word_or({"none": None}, parser)


def several(parser: Parser) -> Parser:
    """Makes a parser that turns a list, or text with commas, into a tuple."""

    def parse(value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(parser(item) for item in items)

    return parse


def text(value: Any) -> str | None:
    return None if value is None else str(value)


def switch(value: Any) -> bool:
    """Parses a setting that is on or off. Its flags are `--name` and `--no-name`."""
    return choice("true", "false")(value) == "true"


def options_of(*classes: type) -> dict[str, Field[Any]]:
    """Gives the fields that are flags, by name. Of two with one name, the later class's counts."""
    return {entry.name: entry for cls in classes for entry in fields(cls) if "parse" in entry.metadata}


def suggestion(word: str, known: Iterable[str]) -> str:
    """Gives the end of a message, "; did you mean 'x'?", or nothing if no known word is near."""
    by_stem = {name.lstrip("-").casefold(): name for name in known}
    stem = word.lstrip("-").casefold()
    near = difflib.get_close_matches(stem, by_stem, n=1, cutoff=0.7)
    near = near or [name for name in by_stem if len(stem) > 2 and name.startswith(stem)]
    if not near:
        return ""
    name = by_stem[near[0]]
    return f"; did you mean {name if name.startswith('--') else repr(name)}?"


def checked(name: str, value: Any, parser: Parser) -> Any:
    return checked_argument(flag(name), value, parser)


def checked_argument(name: str, value: Any, parser: Parser) -> Any:
    """Parses a Python argument that is no flag. A bad value is an InputError that names it."""
    try:
        return parser(value)
    except ValueError as expected:
        raise InputError(f"{name} must be {expected}, not {value!r}") from None


def parse_options(given: Mapping[str, Any], *classes: type) -> dict[str, Any]:
    """Gives the checked values of `given`, whose keys name fields of `classes`."""
    known = options_of(*classes)
    for name in given:
        if name not in known:
            raise InputError(f"unknown setting {name!r}{suggestion(name, known)}")
    return {name: checked(name, value, known[name].metadata["parse"]) for name, value in given.items()}
