"""A user's function as a problem."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.functions.answers import LAYOUT, Answer, checked_answers
from ddenn.functions.constraints import KnownConstraints
from ddenn.functions.goals import Goals, parse_goals
from ddenn.functions.program import Program
from ddenn.functions.variables import Variables
from ddenn.optimisers.comparison import Formulation, Lattice, violations
from ddenn.optimisers.protocol import Space
from ddenn.options import in_keywords
from ddenn.user_code import Digest, failure_of, name_of

_GOAL_DEFAULTS = {
    "objective": None,
    "constraints": None,
    "residuals": False,
    "noisy": False,
    "equality_tolerance": None,
}
GOAL_KEYWORDS = tuple(_GOAL_DEFAULTS)


class Problem:
    """A function to minimise, with its variables and what is asked of its outputs.

    Parameters
    ----------
    f : callable or Program
        Takes a point and gives a number, or a dict of named outputs, each a number or a vector. The point is an array
        of floats, or a dict if the variables have names, and is never out of bounds. An objective of NaN or infinity
        is allowed, and never becomes a best. If `f` has a parameter named ``rng``, it gets a numpy Generator that
        depends on the seed, the run and the iteration, and so is the same for all candidates of an iteration.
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
        ``{output: (low, high)}``, where an end may be None and equal ends make an equality. It holds for each element
        of a vector. SciPy's constraints are checked first, and a point that misses one is not given to `f`.
    residuals : bool or str
        If true, `f` gives a vector, whose sum of squares is minimised. A name says which of its outputs is that vector.
    noisy : bool
        Says that `f` gives other values each time. A function with ``rng`` is taken to be noisy.
    equality_tolerance : float, optional
        An equality holds within this. The default is 1e-4, and less in proportion for a small quantity.

    Examples
    --------
    >>> import ddenn
    >>> problem = ddenn.Problem(lambda x: abs(x - 2.6).sum(), [(0, 9), (0, 9)], integer=[True, False])
    >>> runs, trace = ddenn.run("auto", problem, runs=2, evaluations=2000)
    >>> runs.x[0].round(2).tolist()
    [3.0, 2.6]
    """

    kind = "function"
    goals = Goals()
    known: KnownConstraints | None = None
    takes_rng = False
    start: np.ndarray | None = None  # the values to begin from, unless the request gives others
    _goal_keywords: Mapping[str, Any] = _GOAL_DEFAULTS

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
        residuals: bool | str = False,
        noisy: bool = False,
        equality_tolerance: float | None = None,
    ) -> None:
        if not callable(f):
            raise InputError(f"the objective must be a function, not {type(f).__name__}")
        if isinstance(f, Program) and vectorized:
            raise InputError("a Program scores one point at a time, so it cannot be vectorized")

        self.f = f
        self.vectorized = bool(vectorized)
        self.name = str(name or (f.name if isinstance(f, Program) else name_of(f)))
        self.variables = Variables.parse(bounds, integer)
        self.takes_rng = _has_parameter(f, "rng")
        self.prepare()

        goals = objective, constraints, residuals, noisy, equality_tolerance
        self._set_goals(dict(zip(GOAL_KEYWORDS, goals, strict=True)))

    def prepare(self) -> None:
        """Reads a program's templates. Each search calls this as it begins, since they may have been edited."""
        if isinstance(self.f, Program):
            variables = [self.variables[place] for place in range(self.variables.size)]
            self.f.prepare([variable.name for variable in variables])
            self.variables.rounding = self.f.rounding(variables)

    def _set_goals(self, keywords: Mapping[str, Any]) -> None:
        for name in keywords.keys() - GOAL_KEYWORDS:
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")
        self._goal_keywords = given = {**self._goal_keywords, **keywords}

        residuals = given["residuals"]
        if isinstance(self.f, Program) and not residuals and given["objective"] is None:
            residuals = self.f.residuals

        self.goals, self.known = parse_goals(
            self.variables, given["objective"], given["constraints"], residuals, given["equality_tolerance"]
        )

    def with_goals(self, keywords: Mapping[str, Any]) -> "Problem":
        """Gives a copy in which these of `GOAL_KEYWORDS` are replaced."""
        problem = copy.copy(self)
        problem._set_goals(keywords)
        return problem

    def centred_on(self, start: np.ndarray) -> "Problem":
        """Gives a copy whose variables without bounds have the magnitudes of this point."""
        problem = copy.copy(self)
        problem.variables = copy.copy(self.variables)
        problem.variables.centre = start
        problem._set_goals({})
        return problem

    def with_scales(self, scales: Sequence[float]) -> "Problem":
        """Gives a copy whose default tolerances follow these scales of its constraints."""
        problem = copy.copy(self)
        problem.goals = replace(self.goals, scales=tuple(scales))
        return problem

    def sample(self, count: int) -> np.ndarray:
        """Gives up to so many rows of values that meet the known constraints. They are the same at every call."""
        rng = np.random.default_rng(0)
        region = self.variables.region
        if not self.known:
            return self.variables.values(region.nearest(rng.uniform(region.low, region.high, (count, region.size))))

        from ddenn.optimisers.auto.goals.known import FeasibleBox

        box = FeasibleBox(self.formulation()._replace(space=region), rng)
        values = self.variables.values(box.to_space(box.sample(rng, count)))
        return values[self.meets_known(self.known(values))]

    def keywords_of(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the goal keywords that a stored search keeps from its /model, where the user has left them open."""
        stored = Goals.from_description(model).equality_tolerance
        if self._goal_keywords["equality_tolerance"] is None and stored != self.goals.equality_tolerance:
            return {"equality_tolerance": stored}
        return {}

    @property
    def space(self) -> Space:
        """The space that an optimiser searches: a `Log` by its logarithm, and a `Choice` by its place in the list."""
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

    def meets_known(self, excesses: np.ndarray) -> np.ndarray:
        """Says for each row that `known` has given whether all those constraints hold."""
        equalities = np.array([constraint.equality for constraint in self.goals.known])
        tolerance = self.goals.tolerance[len(self.goals.on_outputs) :]
        return violations(excesses, equalities, tolerance).max(axis=1) == 0

    def formulation(self) -> Formulation:
        """Gives all that an optimiser may know of the problem."""
        goals, known, unordered = self.goals, self.known, self.variables.unordered
        return Formulation(
            self.space,
            unordered=unordered if unordered.any() else unordered[:0],
            objectives=goals.count,
            equalities=np.array([constraint.equality for constraint in goals.constraints], bool),
            tolerance=goals.tolerance,
            known=len(goals.known),
            known_values=(lambda points: known(self.variables.values(points))) if known else None,
            residuals=goals.residuals,
            noisy=self.noisy,
            lattice=Lattice(self.variables.rounded, self.variables.resolution) if self.variables.rounding else None,
        )

    def __call__(self, x: Any) -> Any:
        """Gives the error of one point, or an array of the errors of rows of points. Any optimiser can call this.

        The error is the first objective, whatever the constraints.
        """
        points = self.variables.from_names(x) if isinstance(x, Mapping) else np.asarray(x, np.float64)
        if points.ndim not in (1, 2) or points.shape[-1] != self.space.size:
            raise InputError(
                f"a point of {self.name} has {self.space.size} variables; this has the shape {points.shape}"
            )

        rows = np.atleast_2d(np.where(self.variables.integer, np.rint(points), points))
        keywords = {"rng": np.random.default_rng()} if self.takes_rng else {}
        calls = [rows] if self.vectorized else rows[:, None]
        errors = [self._error(answer) for call in calls for answer in self.answers(call, keywords)]
        return np.array(errors) if points.ndim == 2 else errors[0]

    def _error(self, answer: Answer) -> float:
        if isinstance(answer, dict):
            if cause := self.goals.why_missing(answer):
                raise InputError(cause)
            name, sign = self.goals.objectives[0]
            return self._error(sign * answer[name])
        return float(np.square(answer).sum() if self.goals.residuals else answer)

    def call(self, values: np.ndarray, keywords: Mapping[str, Any]) -> Any:
        """Calls `f` once, on rows of values. There is one row unless `f` is vectorised."""
        given = values if self.vectorized else values[0]
        try:
            return self.f(self._argument(given), **keywords)
        except (Exception, SystemExit) as error:
            where = f"at {self.variables.spell(given)}"
            if self.vectorized and not self.variables.names and isinstance(error, IndexError | ValueError):
                where += f" ({LAYOUT})"
            raise failure_of(error, "the objective", where) from error

    def answers(self, values: np.ndarray, keywords: Mapping[str, Any]) -> list[Answer]:
        """Calls `f` once as `call` does, and gives a checked answer for each row."""
        return checked_answers(self.call(values, keywords), len(values), self.goals, self.vectorized)

    def _argument(self, values: np.ndarray) -> Any:
        return self.variables.named(values) if isinstance(self.f, Program) else self.variables.for_user(values)

    def describe(self) -> dict[str, Any]:
        """Gives what a result file stores in /model."""
        measured = {"scales": self.goals.scales} if self.goals.scales else {}
        fit = self.f.describe_fit() if isinstance(self.f, Program) else None
        return self._describe_request() | measured | ({"fit": fit} if fit else {})

    def _describe_request(self) -> dict[str, Any]:
        noisy = {"noisy": True} if self._goal_keywords["noisy"] else {}
        return self._describe_variables() | self.goals.describe() | noisy

    def _describe_variables(self) -> dict[str, Any]:
        return self.variables.describe()

    def digests(self) -> tuple[str, str]:
        """Gives a digest of the description and the code, and one that also covers the data which that code refers to.

        They tell experiments apart. Whether an objective has changed is found by scoring a stored point again.
        """
        digest = Digest(self.f.identity() if isinstance(self.f, Program) else self.f)
        code = hashlib.sha256(f"{self._describe_request()}{digest.code}".encode()).hexdigest()
        return code, hashlib.sha256((code + digest.values).encode()).hexdigest()


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (ValueError, TypeError):  # some built-in functions have no signature
        return False
