"""A user's function as a problem."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers.protocol import Space
from ddenn.user_code import Digest, failure_of, name_of

MOST_VARIABLES = 1_000_000
_WIDEST_BOUND = 1e100  # leaves room to square a difference
_WIDEST_INTEGER = 2**52
_SHOWN_VARIABLES = 200


class Problem:
    """A function to minimise, with the bounds of its variables.

    Parameters
    ----------
    f : callable
        Takes a point, as an array of floats, and gives a number. It never gets a point out of bounds. NaN and
        infinity are allowed, and never become a best. If `f` has a parameter named ``rng``, it gets a numpy Generator
        that depends on the seed, the run and the iteration, and so is the same for all candidates of an iteration.
    bounds : sequence of (low, high) pairs, or scipy.optimize.Bounds
        One pair for each variable. Both ends are allowed values, and must be finite.
    integer : bool, or one bool for each variable
        Which variables take only whole numbers.
    vectorized : bool
        If true, `f` takes an array with a row for each candidate, and gives a number for each.
    name : str, optional
        What reports and file names call the problem. The default is the name of `f`.

    Examples
    --------
    >>> import ddenn
    >>> problem = ddenn.Problem(lambda x: abs(x - 2.6).sum(), [(0, 9), (0, 9)], integer=[True, False])
    >>> runs, trace = ddenn.run("dde", problem, runs=2, evaluations=2000)
    >>> runs.x[0].round(2).tolist()
    [3.0, 2.6]
    """

    kind = "function"

    def __init__(
        self,
        f: Callable[..., Any],
        bounds: Any,
        integer: Any = False,
        vectorized: bool = False,
        name: str | None = None,
    ) -> None:
        if not callable(f):
            raise InputError(f"the objective must be a function, not {type(f).__name__}")
        self.f, self.vectorized, self.name = f, bool(vectorized), str(name or name_of(f))
        self.space = _space(bounds, integer)
        self.takes_rng = _has_parameter(f, "rng")

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """A (low, high) pair for each variable."""
        return list(zip(self.space.low.tolist(), self.space.high.tolist(), strict=True))

    @property
    def integer(self) -> np.ndarray:
        """Whether each variable takes only whole numbers."""
        return self.space.integer

    def __call__(self, x: Any) -> Any:
        """The error of one point, or an array of the errors of rows of points. Any other optimiser can call this."""
        points = np.asarray(x, np.float64)
        if points.ndim not in (1, 2) or points.shape[-1] != self.space.size:
            raise InputError(
                f"a point of {self.name} has {self.space.size} variables; this has the shape {points.shape}"
            )
        rows = np.atleast_2d(np.where(self.space.integer, np.rint(points), points))
        calls = [rows] if self.vectorized else rows[:, None]
        errors = np.hstack([self.errors(call, np.random.default_rng) for call in calls])
        return errors if points.ndim == 2 else float(errors[0])

    def errors(self, candidates: np.ndarray, generator: Callable[[], np.random.Generator]) -> np.ndarray:
        """One call of `f`, on rows of candidates. There is one row unless `f` is vectorised."""
        given = candidates if self.vectorized else candidates[0]
        try:
            # A copy, since `f` may change it.
            argument = self._argument(given.astype(np.float64))
            answer = self.f(argument, rng=generator()) if self.takes_rng else self.f(argument)
        except (Exception, SystemExit) as error:
            points = np.array2string(given, 120, separator=", ", floatmode="unique", threshold=_SHOWN_VARIABLES)
            raise failure_of(error, "the objective", f"at x = {points}") from error
        return self._checked(answer, len(candidates))

    def _argument(self, x: np.ndarray) -> Any:
        return x

    def _checked(self, answer: Any, count: int) -> np.ndarray:
        try:
            errors = np.asarray(answer)
        except ValueError:  # a ragged sequence
            errors = np.asarray(None)
        if errors.dtype.kind == "O" and hasattr(answer, "__float__") and not hasattr(answer, "__len__"):
            errors = np.asarray(float(answer))  # such as a Fraction
        if errors.dtype.kind in "fiub" and errors.size == count == max(errors.shape, default=1):
            return errors.reshape(count)
        gave = f"an array of shape {errors.shape}" if errors.ndim else repr(answer)[:80]
        if self.vectorized:
            raise InputError(
                f"a vectorised objective must give one number for each of its {count} rows, but gave {gave}"
            )
        raise InputError(f"the objective must give one number, but gave {gave}")

    def describe(self) -> dict[str, Any]:
        """What a result file stores in /model."""
        return {"space": {name: array.tolist() for name, array in self.space._asdict().items()}}

    def digests(self) -> tuple[str, str]:
        """One of the bounds and the code, and one that also covers the data which that code refers to."""
        digest = Digest(self.f)
        code = hashlib.sha256(f"{self.describe()}{digest.code}".encode()).hexdigest()
        return code, hashlib.sha256((code + digest.values).encode()).hexdigest()


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (ValueError, TypeError):  # some built-in functions have no signature
        return False


def _space(bounds: Any, integer: Any) -> Space:
    try:
        ends = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub)) if hasattr(bounds, "lb") else bounds
        low, high = np.array(ends, np.float64).T.copy()
        size = len(low)
    except (ValueError, TypeError):
        raise InputError("bounds must be a (low, high) pair for each variable, such as [(-5, 5), (0, 1)]") from None
    if not 0 < size <= MOST_VARIABLES or low.ndim != 1:
        raise InputError(f"bounds must be 1 to {MOST_VARIABLES:,} (low, high) pairs, not {low.size:,}")
    whole = np.array(integer)
    if whole.shape not in ((), (size,)) or not np.isin(whole, (0, 1)).all():
        raise InputError(f"integer must be True, False, or one of them for each of the {size} variables")
    whole = np.broadcast_to(whole, size).astype(bool)
    space = Space(np.where(whole, np.ceil(low), low) + 0.0, np.where(whole, np.floor(high), high) + 0.0, whole)
    widest = np.maximum(np.abs(low), np.abs(high))
    for wrong, cause in (
        (~(widest <= _WIDEST_BOUND), f"are not both finite numbers within {_WIDEST_BOUND:g} of zero"),
        (low > high, "are reversed: the lower comes first"),
        (space.low > space.high, "have no whole number between them, but the variable is an integer"),
        (whole & (widest > _WIDEST_INTEGER), "are too wide for an integer, which must lie within 2**52 of zero"),
    ):
        if wrong.any():
            variable = int(wrong.argmax())
            raise InputError(f"the bounds of variable {variable}, ({low[variable]:g}, {high[variable]:g}), {cause}")
    return space
