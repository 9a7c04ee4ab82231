"""A result file of a user's problem, read in the user's terms: its evaluations, its answer and its front."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddenn.columns import Columns, take
from ddenn.functions.goals import Constraint, Goals
from ddenn.functions.record import Tables, outputs_in, scores_of
from ddenn.functions.variables import RESERVED_NAMES, Variables
from ddenn.optimisers.comparison import nondominated, violations
from ddenn.optimisers.protocol import Space

if TYPE_CHECKING:
    import pandas as pd

_ACTIVE = 1e-3  # a constraint is active within this share of its bound, or of its usual distance from the bound


class Answer(NamedTuple):
    """The best point of one run."""

    values: np.ndarray
    fun: float  # the value that was minimised, so the negative of an output that was maximised
    outputs: dict[str, float]  # under noise, the means of the point's evaluations
    evaluation: int | None  # its number in the record, if that has it
    missed: dict[Constraint, float]  # by how much
    active: list[Constraint]
    on_bounds: dict[str, str]  # "lower" or "upper", by the variable's name
    stderr: np.ndarray | None  # of a fit's variables
    correlation: np.ndarray | None
    undetermined: list[str]  # the variables that a fit's data do not determine


class Description(NamedTuple):
    variables: Variables
    goals: Goals

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> "Description":
        """From a result file's /model."""
        if "space" in model:
            return cls(Variables.from_description(model), Goals.from_description(model))
        shape = model["network"]
        widths = [len(shape["input_range"]), *shape["hidden"], shape["outputs"]]
        weights = sum((inputs + 1) * units for inputs, units in itertools.pairwise(widths))
        space = Space.uniform(weights, -model["bound"], model["bound"], shape["integer"])
        return cls(Variables(space), Goals.from_description(model))

    @property
    def objective_name(self) -> str:
        return self.goals.objectives[0].name if self.goals.objectives else "error"

    def as_output(self, error: Any) -> Any:
        """An error in the user's own sign."""
        return error * self.goals.objectives[0].sign if self.goals.objectives else error

    def _named_columns(self, rows: Columns) -> Columns:
        """An output whose name is taken gets "output_" before it."""
        columns, outputs = self.variables.columns(rows["x"]), outputs_in(rows)
        for name in dict.fromkeys([*(name for name in self.goals.needed if name in outputs), *sorted(outputs)]):
            columns[f"output_{name}" if name in columns or name in RESERVED_NAMES else name] = outputs[name]
        return columns

    def table(self, record: Tables) -> "pd.DataFrame":
        """What `ddenn.evaluations` gives. The user's names take precedence over `error`, `feasible` and `cause`."""
        import pandas as pd

        rows = own_evaluations(record) or self._no_rows()
        columns = {"run": rows["run"], "evaluation": rows["evaluation"]} | self._named_columns(rows)
        columns |= {"status": rows["status"].astype(str), "seconds": rows["seconds"]}
        causes = causes_in(record)
        places = zip(rows["run"].tolist(), rows["evaluation"].tolist(), strict=True)
        more: dict[str, Any] = {"error": rows["error"], "cause": [causes.get(place, "") for place in places]}
        more |= {"feasible": rows["error"] < np.inf} if self.goals.constraints else {}
        more |= {"order": rows["order"]} if "order" in rows else {}
        return pd.DataFrame(columns | {name: column for name, column in more.items() if name not in columns})

    def _no_rows(self) -> Columns:
        rows: Columns = {name: np.empty(0, np.int64) for name in ("run", "evaluation")}
        rows |= {name: np.empty(0) for name in ("error", "seconds")}
        return rows | {"status": np.empty(0, "S8"), "x": np.empty((0, self.variables.size))}

    def front(self, record: Tables, run: int | None = None) -> "pd.DataFrame":
        """The feasible evaluations that no other beats, of one run or of all, in order of the first objective."""
        import pandas as pd

        rows = record.get("evaluations") or self._no_rows()
        rows = take(rows, (rows["error"] < np.inf) & (run is None or rows["run"] == run))
        rows = take(rows, nondominated(scores_of(rows, self.goals)[:, : self.goals.count]))
        rows = take(rows, np.argsort(rows["error"], kind="stable"))
        columns = self._named_columns(rows)
        columns |= {name: np.empty(0) for name in self.goals.needed if name not in columns}
        return pd.DataFrame(columns | {"run": rows["run"], "evaluation": rows["evaluation"]})

    def answer(self, runs: Columns, row: int, record: Tables) -> Answer:
        """Of this row of /runs."""
        ended = {name: column[row] for name, column in runs.items()}
        rows = record.get("evaluations") or self._no_rows()
        rows = take(rows, (rows["run"] == ended["run"]) & (rows["status"] == b"ok"))
        own = take(rows, (rows["x"] == ended["x"]).all(axis=1))
        found = len(own["run"]) > 0
        outputs = {name: float(column.mean()) for name, column in outputs_in(own).items()} if found else {}
        outputs = {name: value for name, value in outputs.items() if not np.isnan(value)}
        scores = scores_of(own, self.goals).mean(axis=0) if found else None
        fun = float(ended["error"] if ended["error"] < np.inf or scores is None else scores[0])
        missed, active = self._constraints_at(scores, ended.get("known_constraints", ()), rows)
        stderr = ended.get("stderr")
        if stderr is not None:  # the search knows a logarithmic variable's error as a share of its value
            stderr = stderr.copy()
            stderr[self.variables.log] *= ended["x"][self.variables.log]
        undetermined = np.flatnonzero(ended.get("undetermined", np.empty(0)) == 1).tolist()
        return Answer(
            ended["x"].copy(),
            fun,
            outputs,
            int(own["evaluation"][-1]) if found else None,
            missed,
            active,
            self.variables.on_bounds(ended["x"]),
            stderr,
            ended.get("correlation"),
            [self.variables.name(place) for place in undetermined],
        )

    def _constraints_at(
        self, scores: np.ndarray | None, known: Any, rows: Columns
    ) -> tuple[dict[Constraint, float], list[Constraint]]:
        goals = self.goals
        excess, usual = dict(zip(goals.known, known, strict=True)), {}
        if scores is not None and goals.on_outputs:
            excess |= zip(goals.on_outputs, scores[goals.count :], strict=True)
            distances = np.median(np.abs(scores_of(rows, goals)[:, goals.count :]), axis=0)
            usual = dict(zip(goals.on_outputs, distances, strict=True))
        missed = {
            own: abs(float(value))
            for own, value in excess.items()
            if violations(value, np.array(own.equality), goals.tolerance)
        }
        near = [own for own, value in excess.items() if abs(value) <= _ACTIVE * (abs(own.bound) or usual.get(own, 1))]
        return missed, [own for own in excess if own not in missed and (own.equality or own in near)]


def own_evaluations(record: Tables) -> Columns:
    """Without those of the search that this one started from."""
    rows = record.get("evaluations", {})
    return rows and take(rows, rows["evaluation"] >= 0)


def causes_in(record: Tables) -> dict[tuple[int, int], str]:
    """The cause of each failure, by its run and number."""
    rows = record.get("causes", {})
    columns = (rows.get(name, np.empty(0)).tolist() for name in ("run", "evaluation", "cause"))
    return {(run, number): cause.decode(errors="replace") for run, number, cause in zip(*columns, strict=True)}


def commonest_failures(record: Tables) -> list[tuple[str, int]]:
    """Each cause with its count, the commonest first."""
    rows = own_evaluations(record)
    counts = Counter(causes_in(record).values())
    counts["no finite value"] = int(np.count_nonzero(rows["status"] == b"nan")) if rows else 0
    return (+counts).most_common()
