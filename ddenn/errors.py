"""The failures that a user sees as one message, with no traceback, and how an exception reaches another process."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class InputError(ValueError):
    """A bad flag, file or path. Exit code 2."""

    with_flags = ""  # the message for the command line, once the exception's own has been put in keywords


class SaveError(OSError):
    """Results could not be written while a job ran. Exit code 1."""


class ObjectiveError(RuntimeError):
    """An evaluation failed, timed out or crashed. The message holds the cause and the point. Exit code 1."""


def in_full(value: float) -> str:
    """Writes a number for a message, with every digit that it takes to tell it from any other."""
    return repr(float(value)).removesuffix(".0")


class Original:
    """The user's own exception. Another process gets a copy."""

    def __init__(self, error: BaseException | None) -> None:
        self.error = error

    def __getstate__(self) -> dict[str, bytes]:
        return {"packed": pack(self.error) if self.error else b""}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        self.error = unpack(state["packed"])


class UserCodeError(ObjectiveError):
    cause = ""  # in one line
    original = Original(None)


class Paused(BaseException):
    """A signal stopped the job, and all that it had done is saved. Exit code 75."""


@contextmanager
def blame(place: object) -> Iterator[None]:
    """Puts `place` before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error.with_flags or error}") from None


def pack(error: BaseException) -> bytes:
    """With its attributes, if they can be pickled. It is empty if not even the class can be."""
    base: Any = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    arguments = base.__reduce__(error)[1]
    attempts: list[Any] = [(arguments, vars(error)), (arguments, {}), ((str(error),), {})]
    for parts in attempts:
        with suppress(Exception):
            return pickle.dumps((type(error), base, *parts))
    return b""


def unpack(packed: bytes) -> BaseException | None:
    """Pickle would call the class with its message, which a class with other parameters refuses or doubles."""
    with suppress(Exception):
        kind, base, arguments, attributes = pickle.loads(packed)
        error: Any = base.__new__(kind, *arguments)
        base.__init__(error, *arguments)
        vars(error).update(attributes)
        return error
    return None
