"""What the rest of ddenn knows of compiling: a clock that stands still meanwhile, and two hooks. It needs no numba."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

# A job sets this, so that a signal need not wait for the compiler.
around_compiling: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("around", default=nullcontext)
# A command sets this, so that it can say why the user must wait.
before_compiling: ContextVar[Callable[[], None]] = ContextVar("before", default=lambda: None)
_compiling_seconds = 0.0


def working_clock() -> float:
    """Seconds from some start, without those spent compiling, which a warm cache would save."""
    return time.perf_counter() - _compiling_seconds


@contextmanager
def compiling() -> Iterator[None]:
    global _compiling_seconds
    before_compiling.get()()
    stopped_at = working_clock()
    try:
        with around_compiling.get()():
            yield
    finally:
        _compiling_seconds = time.perf_counter() - stopped_at
