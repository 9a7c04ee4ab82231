"""A result file of a user's problem, read in the user's terms: its evaluations, its answer and its front."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ddenn.columns import Columns, select, take
from ddenn.functions.best_point import Answer, answer_of
from ddenn.functions.goals import Goals
from ddenn.functions.record import Tables, outputs_in, rows_of_run, scores_of
from ddenn.functions.variables import RESERVED_NAMES, Variables
from ddenn.optimisers.comparison import nondominated
from ddenn.optimisers.protocol import Space

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Answer", "Description", "causes_in", "commonest_failures", "own_evaluations"]


class Description(NamedTuple):
    """A problem as a result file describes it, without its function."""

    variables: Variables
    goals: Goals

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> "Description":
        """Reads a result file's /model."""
        if "space" in model:
            return cls(Variables.from_description(model), Goals.from_description(model))

        shape = model["network"]
        if "tensors" in shape:
            weights = sum(math.prod(sizes) for _, sizes in shape["tensors"])
        else:
            widths = [len(shape["input_range"]), *shape["hidden"], shape["outputs"]]
            weights = sum((inputs + 1) * units for inputs, units in itertools.pairwise(widths))
        space = Space.uniform(weights, -model["bound"], model["bound"], shape["integer"])
        return cls(Variables(space), Goals.from_description(model))

    @property
    def objective_name(self) -> str:
        """The name of what is minimised."""
        return self.goals.objectives[0].name if self.goals.objectives and not self.goals.residuals else "error"

    def as_output(self, error: Any) -> Any:
        """Gives an error the user's own sign."""
        return error * self.goals.objectives[0].sign if self.goals.objectives else error

    def _named_columns(self, rows: Columns) -> Columns:
        """Gives the variables and the outputs. An output whose name is taken gets "output_" before it."""
        columns = self.variables.columns(rows["x"])
        outputs = outputs_in(rows)
        for name in dict.fromkeys([*(name for name in self.goals.needed if name in outputs), *sorted(outputs)]):
            columns[f"output_{name}" if name in columns or name in RESERVED_NAMES else name] = _as_cells(outputs[name])
        return columns

    def table(self, record: Tables) -> "pd.DataFrame":
        """Makes the table of `ddenn.evaluations`. The user's names go before `error`, `feasible` and `cause`."""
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
        """Lists the feasible evaluations that no other beats, of one run or of all, by the first objective."""
        import pandas as pd

        rows = record.get("evaluations") or self._no_rows()
        rows = take(rows, (rows["error"] < np.inf) & (run is None or rows["run"] == run))
        rows = take(rows, nondominated(scores_of(rows, self.goals)[:, : self.goals.count]))
        rows = take(rows, np.argsort(rows["error"], kind="stable"))

        columns = self._named_columns(rows)
        columns |= {name: np.empty(0) for name in self.goals.needed if name not in columns}
        return pd.DataFrame(columns | {"run": rows["run"], "evaluation": rows["evaluation"]})

    def answer(self, runs: Columns, row: int, record: Tables) -> Answer:
        """Describes the best point of this row of /runs."""
        ended = {name: column[row] for name, column in runs.items()}
        repeats = rows_of_run(record.get("repeats", {}), ended["run"])
        return answer_of(self.variables, self.goals, ended, self.scored_rows(record, ended["run"]), repeats)

    def scored_rows(self, record: Tables, run: int) -> Columns:
        """Gives the evaluations of one run that did not fail."""
        rows = record.get("evaluations") or self._no_rows()
        return select(rows, (rows["run"] == run) & (rows["status"] == b"ok"))


def _as_cells(column: np.ndarray) -> np.ndarray:
    """Gives a column of vectors as one array in each cell, without the NaN that pad it."""
    if column.ndim < 2:
        return column

    ends = (~np.isnan(column) * np.arange(1, column.shape[1] + 1)).max(axis=1)
    return np.fromiter((row[:end] for row, end in zip(column, ends, strict=True)), object, len(column))


def own_evaluations(record: Tables) -> Columns:
    """Gives the evaluations, without those of the search that this one started from."""
    rows = record.get("evaluations", {})
    return rows and take(rows, rows["evaluation"] >= 0)


def causes_in(record: Tables) -> dict[tuple[int, int], str]:
    """Gives the cause of each failure, by its run and number."""
    rows = record.get("causes", {})
    columns = (rows.get(name, np.empty(0)).tolist() for name in ("run", "evaluation", "cause"))
    return {(run, number): cause.decode(errors="replace") for run, number, cause in zip(*columns, strict=True)}


def commonest_failures(record: Tables) -> list[tuple[str, int]]:
    """Gives each cause with its count, the commonest first."""
    rows = own_evaluations(record)
    counts = Counter(causes_in(record).values())
    counts["no finite value"] = int(np.count_nonzero(rows["status"] == b"nan")) if rows else 0
    return (+counts).most_common()
