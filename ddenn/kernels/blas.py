"""Keeps BLAS to one thread while ddenn computes, so that results do not depend on the number of cores."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_limits

# The limit is global to the process, so threads take turns. They lose little, since the kernels hold the interpreter's
# lock.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _ONE_AT_A_TIME, threadpool_limits(1, "blas"):
        yield


class OnOneBlasThread:
    """Makes single calls on one thread, and leaves the user's own setting in force between them."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with _ONE_AT_A_TIME:
            threaded = [(library, count) for library in self._libraries if (count := library.num_threads) != 1]
            for library, _ in threaded:
                library.set_num_threads(1)
            try:
                return function(*arguments)
            finally:
                for library, count in threaded:
                    library.set_num_threads(count)
