"""A user's function as a problem."""

import copy
import hashlib
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.goals import EQUALITY_TOLERANCE, Goals, KnownConstraints, parse_goals
from ddenn.functions.program import Program
from ddenn.functions.variables import Variables
from ddenn.optimisers.comparison import Formulation, violations
from ddenn.optimisers.protocol import Space
from ddenn.options import in_keywords
from ddenn.user_code import Digest, failure_of, name_of

GOAL_KEYWORDS = ("objective", "constraints", "residuals", "noisy", "equality_tolerance")
_MOST_OUTPUTS = 1000
_LAYOUT = "a vectorised objective gets a row for each point, which is the transpose of SciPy's layout"

# One evaluation's answer: a number, outputs by name, or residuals.
Answer = float | dict[str, float] | np.ndarray


class Problem:
    """A function to minimise, with its variables and what is asked of its outputs.

    Parameters
    ----------
    f : callable or Program
        Takes a point and gives a number, or a dict of named outputs. The point is an array of floats, or a dict if the
        variables have names, and is never out of bounds. NaN and infinity are allowed, and never become a best. If `f`
        has a parameter named ``rng``, it gets a numpy Generator that depends on the seed, the run and the iteration,
        and so is the same for all candidates of an iteration.
    bounds : dict, sequence, or scipy.optimize.Bounds
        For each variable a (low, high) pair, a `Log`, an `Integer` or a `Choice`. A dict gives the variables names.
        Both ends are allowed values, and must be finite.
    integer : bool, or one bool for each variable
        Which variables take only whole numbers.
    vectorized : bool
        If true, `f` takes an array with a row for each candidate, and gives a number for each. With names, it takes
        and gives dicts of arrays.
    name : str, optional
        What reports and file names call the problem. The default is the name of `f`.
    objective : str, or a list of two or three
        The output to minimise. ``"-gain"`` maximises gain.
    constraints : dict, LinearConstraint, NonlinearConstraint, or a list of them
        ``{output: (low, high)}``, where an end may be None and equal ends make an equality. SciPy's constraints are
        checked first, and a point that misses one is not given to `f`.
    residuals : bool
        If true, `f` gives a vector, whose sum of squares is minimised.
    noisy : bool
        Says that `f` gives other values each time. A function with ``rng`` is taken to be noisy.
    equality_tolerance : float
        An equality holds within this.

    Examples
    --------
    >>> import ddenn
    >>> problem = ddenn.Problem(lambda x: abs(x - 2.6).sum(), [(0, 9), (0, 9)], integer=[True, False])
    >>> runs, trace = ddenn.run("dde", problem, runs=2, evaluations=2000)
    >>> runs.x[0].round(2).tolist()
    [3.0, 2.6]
    """

    kind = "function"
    goals = Goals()
    known: KnownConstraints | None = None
    takes_rng = False
    _goal_keywords: Mapping[str, Any] = {
        "objective": None,
        "constraints": None,
        "residuals": False,
        "noisy": False,
        "equality_tolerance": EQUALITY_TOLERANCE,
    }

    @in_keywords
    def __init__(
        self,
        f: Callable[..., Any],
        bounds: Any,
        integer: Any = False,
        vectorized: bool = False,
        name: str | None = None,
        *,
        objective: Any = None,
        constraints: Any = None,
        residuals: bool = False,
        noisy: bool = False,
        equality_tolerance: float = EQUALITY_TOLERANCE,
    ) -> None:
        if not callable(f):
            raise InputError(f"the objective must be a function, not {type(f).__name__}")
        self.f, self.vectorized, self.name = f, bool(vectorized), str(name or name_of(f))
        self.variables = Variables.parse(bounds, integer)
        self.takes_rng = _has_parameter(f, "rng")
        if isinstance(f, Program):
            self.prepare()
            self.name = str(name or f.name)
            if vectorized:
                raise InputError("a Program scores one point at a time, so it cannot be vectorized")
        self._set_goals(
            dict(zip(GOAL_KEYWORDS, (objective, constraints, residuals, noisy, equality_tolerance), strict=True))
        )

    def prepare(self) -> None:
        """Each search calls this as it begins, since a program's templates may have been edited."""
        if isinstance(self.f, Program):
            self.f.prepare([self.variables.name(place) for place in range(self.variables.size)])

    def _set_goals(self, keywords: Mapping[str, Any]) -> None:
        for name in keywords.keys() - GOAL_KEYWORDS:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")
        self._goal_keywords = given = {**self._goal_keywords, **keywords}
        self.goals, self.known = parse_goals(
            self.variables, given["objective"], given["constraints"], given["residuals"], given["equality_tolerance"]
        )

    def with_goals(self, keywords: Mapping[str, Any]) -> "Problem":
        """A copy in which these of `GOAL_KEYWORDS` are replaced."""
        problem = copy.copy(self)
        problem._set_goals(keywords)
        return problem

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.2.0 pickled a space in place of the variables."""
        vars(self).update(state)
        if "variables" not in state:
            self.variables = Variables(state["space"])

    @property
    def space(self) -> Space:
        """What an optimiser searches: a `Log` by its logarithm, and a `Choice` by its place in the list."""
        return self.variables.space

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """A (low, high) pair for each variable."""
        return list(zip(self.variables.low.tolist(), self.variables.high.tolist(), strict=True))

    @property
    def integer(self) -> np.ndarray:
        """Whether each variable takes only whole numbers."""
        return self.variables.integer

    @property
    def noisy(self) -> bool:
        return self.takes_rng or bool(self._goal_keywords["noisy"])

    def meets_known(self, known: np.ndarray) -> np.ndarray:
        """For each row that `known` gave, whether all these constraints hold."""
        equalities = np.array([constraint.equality for constraint in self.goals.known])
        return violations(known, equalities, self.goals.tolerance).max(axis=1) == 0

    def formulation(self) -> Formulation:
        goals, known = self.goals, self.known
        return Formulation(
            self.space,
            self.variables.unordered if self.variables.options else np.zeros(0, bool),
            goals.count,
            np.array([constraint.equality for constraint in goals.constraints], bool),
            goals.tolerance,
            len(goals.known),
            (lambda points: known(self.variables.values(points))) if known else None,
            goals.residuals,
            self.noisy,
        )

    def __call__(self, x: Any) -> Any:
        """The error of one point, or an array of the errors of rows of points. Any other optimiser can call this.

        The error is the first objective, whatever the constraints.
        """
        points = self.variables.from_names(x) if isinstance(x, Mapping) else np.asarray(x, np.float64)
        if points.ndim not in (1, 2) or points.shape[-1] != self.space.size:
            raise InputError(
                f"a point of {self.name} has {self.space.size} variables; this has the shape {points.shape}"
            )
        rows = np.atleast_2d(np.where(self.space.integer, np.rint(points), points))
        keywords = {"rng": np.random.default_rng()} if self.takes_rng else {}
        calls = [rows] if self.vectorized else rows[:, None]
        errors = [self._error(answer) for call in calls for answer in self.answers(call, keywords)]
        return np.array(errors) if points.ndim == 2 else errors[0]

    def _error(self, answer: Answer) -> float:
        if not isinstance(answer, dict):
            return float(np.square(answer).sum()) if self.goals.residuals else float(answer)
        if cause := self.goals.why_missing(answer):
            raise InputError(cause)
        return self.goals.objectives[0].sign * answer[self.goals.objectives[0].name]

    def call(self, values: np.ndarray, keywords: Mapping[str, Any]) -> Any:
        """One call of `f`, on rows of values. There is one row unless `f` is vectorised."""
        given = values if self.vectorized else values[0]
        try:
            return self.f(self._argument(given), **keywords)
        except (Exception, SystemExit) as error:
            transposed = self.vectorized and isinstance(error, IndexError | ValueError) and not self.variables.names
            where = f"at {self.variables.spell(given)}" + f" ({_LAYOUT})" * transposed
            raise failure_of(error, "the objective", where) from error

    def answers(self, values: np.ndarray, keywords: Mapping[str, Any]) -> list[Answer]:
        """The same, checked, with an answer for each row."""
        answer = self.call(values, keywords)
        if self.goals.objectives or isinstance(answer, dict):
            return list(self._outputs(answer, len(values)))
        if self.goals.residuals:
            return list(self._residuals(answer, len(values)))
        return [answer] if isinstance(answer, float) and not self.vectorized else self._numbers(answer, len(values))

    def _argument(self, values: np.ndarray) -> Any:
        return self.variables.named(values) if isinstance(self.f, Program) else self.variables.for_user(values)

    def _numbers(self, answer: Any, count: int, culprit: str = "objective") -> list[Any]:
        numbers = _as_floats(answer)
        if numbers is not None and numbers.size == count == max(numbers.shape, default=1):
            return numbers.reshape(count).tolist()
        gave = f"an array of shape {numbers.shape}" if numbers is not None and numbers.ndim else repr(answer)[:80]
        if self.vectorized:
            raise InputError(
                f"the {culprit} must give one number for each of its {count} rows, but gave {gave}; {_LAYOUT}"
            )
        raise InputError(f"the {culprit} must give one number, but gave {gave}")

    def _outputs(self, answer: Any, count: int) -> list[dict[str, float]]:
        if not hasattr(answer, "keys"):
            if (numbers := _as_floats(answer)) is not None and not np.isfinite(numbers).any():
                return [dict.fromkeys(self.goals.needed, math.nan)] * count
            raise InputError(f"objective names an output, so the function must give a dict, but it gave {answer!r:.80}")
        names = list(answer.keys())
        if not self.goals.objectives:
            listed = ", ".join(map(str, names[:20])) or "none"
            raise InputError(f"the function gives outputs by name ({listed}), so objective must say which to minimise")
        if len(names) > _MOST_OUTPUTS:
            raise InputError(f"the function gave {len(names):,} outputs, and the limit is {_MOST_OUTPUTS:,}")
        columns = [
            [math.nan] * count if answer[name] is None else self._numbers(answer[name], count, f"output {name!r}")
            for name in names
        ]
        return [{str(name): column[row] for name, column in zip(names, columns, strict=True)} for row in range(count)]

    def _residuals(self, answer: Any, count: int) -> np.ndarray:
        numbers = _as_floats(answer)
        if (
            numbers is not None
            and numbers.size
            and (not self.vectorized or (numbers.ndim > 1 and len(numbers) == count))
        ):
            return numbers.reshape(count, -1)
        gave = repr(answer)[:80] if numbers is None else f"an array of shape {numbers.shape}"
        wanted = f"a row of residuals for each of its {count} rows" if self.vectorized else "an array of residuals"
        raise InputError(f"the objective must give {wanted}, but gave {gave}")

    def describe(self) -> dict[str, Any]:
        """What a result file stores in /model."""
        noisy = {"noisy": True} if self._goal_keywords["noisy"] else {}
        return self._describe_variables() | self.goals.describe() | noisy

    def _describe_variables(self) -> dict[str, Any]:
        return self.variables.describe()

    def digests(self) -> tuple[str, str]:
        """One of the description and the code, and one that also covers the data which that code refers to.

        They tell experiments apart. Whether an objective has changed is found by scoring a stored point again.
        """
        digest = Digest(self.f.identity() if isinstance(self.f, Program) else self.f)
        code = hashlib.sha256(f"{self.describe()}{digest.code}".encode()).hexdigest()
        return code, hashlib.sha256((code + digest.values).encode()).hexdigest()


def _as_floats(answer: Any) -> np.ndarray | None:
    """A copy, with NaN for what is masked, or None if these are not real numbers."""
    try:
        numbers = np.asanyarray(answer)
    except ValueError:  # a ragged sequence
        return None
    if numbers.dtype.kind == "O" and hasattr(answer, "__float__") and not hasattr(answer, "__len__"):
        return np.asarray(float(answer))  # such as a Fraction
    if numbers.dtype.kind not in "fiub":
        return None
    floats = numbers.astype(np.float64)
    return np.asarray(floats.filled(np.nan) if hasattr(floats, "filled") else floats)


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (ValueError, TypeError):  # some built-in functions have no signature
        return False
