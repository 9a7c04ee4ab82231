"""Quick calls of a kernel that is called very often."""

from collections.abc import Callable
from typing import Any


class SameTypes:
    """A kernel whose arguments must have the same types in every call as in the first.

    numba finds the type of every array in the arguments at each call, which can take longer than the kernel does.
    So later calls go straight to the machine code, if there is only one version of it that the first can have used.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._later: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._later:
            return self._later(*arguments)
        result, versions = self._kernel(*arguments), self._kernel.signatures
        self._later = self._kernel.get_overload(versions[0]) if len(versions) == 1 else self._kernel
        return result
