"""Which variables matter near the best point, from the record alone.

A model is fitted to the recorded evaluations by weighted least squares: a quadratic of the objective, or for a fit a
linear model of the residuals. A variable's *effect* is the model's change when that variable alone moves a little.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ddenn.columns import Columns
from ddenn.errors import InputError
from ddenn.functions.description import Description
from ddenn.functions.record import Tables, outputs_in, scores_of
from ddenn.functions.variables import Variables
from ddenn.options import in_keywords

if TYPE_CHECKING:
    import pandas as pd

REACH = 0.05  # of a variable's range
_MOST_VARIABLES, _MOST_WITH_PRODUCTS = 300, 30
_MOST_ROWS, _ROWS_A_TERM = 1500, 4  # whichever is more
_SPARE_ROWS = 10  # beyond the number of terms
_FLOORS = (1e-4, 1e-4, 1e-4, 1e-7, 1e-2, 1)  # guesses at the noise, as shares of the total effect
_FAR_MISFIT = 1e-3  # of the total effect, at one reach; it keeps another basin's points from counting
_WARM_UP = 2  # of those fits only find the weights
_LEAST_MISFIT = 0.05  # of a change, however near its point is
_SHOWING = 1e-3  # a move of this share of a range is long enough to show an effect
_PRECISE = 1e-3  # an uncertainty at which no further model is tried
_MOST_UNCERTAINTY = 0.1  # of a share


class Importances(NamedTuple):
    """An entry for each variable. All are NaN if the record cannot tell, and `cause` then says why."""

    shares: np.ndarray
    changes: np.ndarray  # of the objective
    cause: str = ""


@in_keywords
def sensitivity(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """Says which variables matter near the best point of a result file. It makes no evaluation.

    Parameters
    ----------
    path : str or path
        The result file of a problem of your own. With several runs, the best one counts.

    Returns
    -------
    pandas.DataFrame
        A row for each ``variable``, with the most important first. ``change`` is how much the objective changes when
        that variable alone moves by a twentieth of its range, by at least 1 for an integer, or to another option.
        Without bounds, its size stands for its range. ``importance`` is its share of all these changes. If the record
        cannot tell, both are NaN, and a warning says why.

    Examples
    --------
    >>> import ddenn
    >>> bounds = {"a": (-1, 1), "b": (-1, 1), "unused": (-1, 1)}
    >>> _ = ddenn.minimize(lambda p: p["a"] ** 2 + 3 * p["b"] ** 2, bounds, evaluations=300, out="bowl.h5")
    >>> ddenn.sensitivity("bowl.h5").importance.round(2).to_dict()
    {'b': 0.75, 'a': 0.25, 'unused': 0.0}
    """
    import pandas as pd

    from ddenn.engine.store.results import read_results

    results = read_results(Path(path), ("runs", "evaluations"))
    if "kind" not in results.config:
        raise InputError(f"{path} holds models of labelled rows; only a problem of your own has a sensitivity")

    description = Description.of(results.model)
    ended = results.runs if len(results.runs.get("run", ())) else results.record.get("evaluations")
    if not ended or not np.isfinite(ended["error"]).any():
        raise InputError(f"{path} has no best point, since no feasible point has been scored")

    row = ended["error"].argmin()
    found = importances(description, results.record, ended["x"][row], int(ended["run"][row]))
    if found.cause:
        warnings.warn(found.cause, stacklevel=3)

    names = [description.variables.name(place) for place in range(description.variables.size)]
    table = pd.DataFrame({"variable": names, "importance": found.shares, "change": found.changes}, index=names)
    return table.sort_values("importance", ascending=False, kind="stable")


def importances(description: Description, record: Tables, best: np.ndarray, run: int) -> Importances:
    """Finds each variable's effect about the values `best`, from one run's evaluations."""
    variables = description.variables
    free = np.flatnonzero(variables.space.high > variables.space.low)

    def unknown(cause: str) -> Importances:
        blank = np.full(variables.size, np.nan)
        return Importances(blank, blank, f"The record cannot tell which variables matter, since {cause}.")

    if not 0 < len(free) <= _MOST_VARIABLES:
        return unknown(f"that needs 1 to {_MOST_VARIABLES} variables")

    rows = description.scored_rows(record, run)
    if not len(rows["x"]):
        return unknown("it has no evaluations")

    objective = scores_of(rows, description.goals)[:, 0]
    if not np.ptp(objective):
        return unknown("the objective is the same at all its points")

    ranges = _ranges(variables, rows["x"])
    idle = _never_mattered(variables.points(rows["x"]), objective, ranges)
    with np.errstate(all="ignore"):
        effects = _most_precise_effects(_Terms(variables, best, ranges, idle), rows, objective, description)
    if effects is None or not effects.uncertainty <= _MOST_UNCERTAINTY:
        return unknown("it has too few evaluations near the best point, or the objective is too rough there")

    changes = np.zeros(variables.size)
    changes[free] = effects.changes

    # The model's misfit would leave a variable with no effect a small share, which might be more than a weak one's.
    changes[idle & (changes < _MOST_UNCERTAINTY * changes.sum())] = 0
    return Importances(changes / changes.sum(), changes)


def _ranges(variables: Variables, values: np.ndarray) -> np.ndarray:
    """Gives the width of each variable's range. For one without bounds, it is the size of its larger values."""
    space = variables.space
    sizes = np.quantile(np.abs(values), 0.9, axis=0)
    return np.where(space.unbounded, np.where(sizes > 0, sizes, 1), space.high - space.low)


def _never_mattered(points: np.ndarray, objective: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Says which variables have moved alone between two evaluations, and have never changed the objective by a bit."""
    idle = np.zeros(len(ranges), bool)

    # Rows that agree in all other variables have the same sum of their hashes.
    factors = np.random.default_rng(0).integers(2**63, size=len(ranges), dtype=np.uint64) | np.uint64(1)
    bits = np.ascontiguousarray(points).view(np.uint64)
    hashes = (bits ^ (bits >> np.uint64(32))) * factors
    sums = hashes.sum(axis=1)

    for place in range(len(ranges)):
        others = sums - hashes[:, place]
        order = np.argsort(others, kind="stable")
        moves = np.abs(np.diff(points[order, place])) * (np.diff(others[order]) == 0)

        changed = np.diff(objective[order])[moves > 0] != 0
        idle[place] = not changed.any() and moves.max(initial=0) >= _SHOWING * ranges[place]
    return idle


class _Terms:
    """The functions of the variables from which a model is made. All are zero at the best point."""

    def __init__(self, variables: Variables, best: np.ndarray, ranges: np.ndarray, idle: np.ndarray) -> None:
        self.places = places = np.flatnonzero(ranges)
        self._weights = np.where(idle[places], 1e-3, 1)
        self._variables = variables
        self._best = variables.points(best)[places]

        low, high, integer = (array[places] for array in variables.space)
        self._reach = np.where(integer, np.maximum(np.rint(REACH * ranges[places]), 1), REACH * ranges[places])
        self.unordered = variables.unordered[places]

        # Each variable is tried on both sides, as far as its bounds allow that.
        self.allowed = np.array([self._best - self._reach / 2 >= low, self._best + self._reach / 2 <= high])

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """Gives rows of values as their offsets from the best point, in reaches. A choice has its own place."""
        points = self._variables.points(values)[:, self.places]
        return np.where(self.unordered, (points + 1) * (points != self._best), (points - self._best) / self._reach)

    def distances(self, offsets: np.ndarray) -> np.ndarray:
        """Gives each row's distance from the best point, in which the variables that seem idle hardly count."""
        return np.linalg.norm(np.where(self.unordered, offsets != 0, offsets) * self._weights, axis=1)

    def single(self, offsets: np.ndarray, variable: int, seen: np.ndarray, shapes: tuple[str, ...]) -> np.ndarray:
        """Gives the terms of one variable at these offsets. `seen` are all its offsets in the record."""
        options = np.unique(seen[seen != 0])
        if self.unordered[variable] or len(options) <= len(shapes):
            return (offsets[:, None] == options).astype(np.float64)

        one_sided = options.min() > 0 or options.max() < 0
        columns = {"linear": offsets, "square": offsets**2, "kink": np.abs(offsets), "quartic": offsets**4}
        return np.column_stack([columns[name] for name in shapes if not (name == "kink" and one_sided)])

    def probes(self, variable: int, seen: np.ndarray, shapes: tuple[str, ...]) -> np.ndarray:
        """Gives the offsets at which one variable's effect is taken."""
        options = np.unique(seen[seen != 0])
        if self.unordered[variable]:
            return options

        sides = np.array([-1.0, 1.0])[self.allowed[:, variable]]
        return sides[np.isin(sides, options)] if len(options) <= len(shapes) else sides


class _Effects(NamedTuple):
    changes: np.ndarray
    uncertainty: float  # the largest standard error of a share


def _most_precise_effects(
    terms: _Terms, rows: Columns, objective: np.ndarray, description: Description
) -> _Effects | None:
    """Tries several models and weightings, and gives the effects of the most precise."""
    size = len(terms.places)
    offsets = terms.offsets(rows["x"])
    distances = terms.distances(offsets)
    centre = np.abs(offsets).sum(axis=1).argmin()

    # Each candidate has its outputs, the shapes of a single variable, and whether there are products of two.
    candidates: list[tuple[np.ndarray, tuple[str, ...], bool]] = [
        (objective[:, None], ("linear", "square"), False),
        (objective[:, None], ("linear", "square", "kink", "quartic"), False),
    ]
    if 1 < size <= _MOST_WITH_PRODUCTS:
        candidates += [(outputs, shapes, True) for outputs, shapes, _ in candidates]
    residuals = _residuals_in(rows, description)
    if residuals is not None:
        candidates.insert(0, (residuals, ("linear",), False))

    best = None
    for outputs, shapes, with_products in candidates:
        count = size * len(shapes) + with_products * size * (size - 1) // 2
        kept = _spread_over_distances(np.where(np.isfinite(outputs[:, 0]), distances, np.nan), count)
        if len(kept) < count + _SPARE_ROWS or not np.isfinite(outputs[centre, 0]):
            continue

        model = _Model(terms, offsets[kept], outputs[kept], outputs[centre], shapes, with_products)
        own = None
        for effects in model.fits(squared=outputs is residuals):
            if effects.uncertainty < _PRECISE:
                return effects
            if own is None or effects.uncertainty < own.uncertainty:
                own = effects

        if own is not None and (best is None or own.uncertainty < best.uncertainty):
            best = own
        elif own is not None and best is not None and "quartic" in shapes:
            best = _in_doubt_if_contradicted(best, own)
    return best


def _in_doubt_if_contradicted(simple: _Effects, richer: _Effects) -> _Effects:
    """Points in other basins can fit a simple model closely, and wrongly. A richer one then gives other shares."""
    gap = float(np.abs(simple.changes / simple.changes.sum() - richer.changes / richer.changes.sum()).max())
    is_contradicted = gap > _MOST_UNCERTAINTY + 3 * (simple.uncertainty + richer.uncertainty)
    return simple._replace(uncertainty=gap) if is_contradicted else simple


def _residuals_in(rows: Columns, description: Description) -> np.ndarray | None:
    """Gives a fit's residuals, with no more columns than rows, and with the same lengths and angles."""
    goals = description.goals
    residuals = outputs_in(rows).get(goals.objectives[0].name) if goals.objectives else rows.get("residuals")
    if not goals.residuals or residuals is None:
        return None

    residuals = residuals.reshape(len(residuals), -1)
    if residuals.shape[1] > len(residuals) and np.isfinite(residuals).all():
        return np.asarray(np.linalg.qr(residuals.T, mode="r")).T
    return residuals


def _spread_over_distances(distances: np.ndarray, terms: int) -> np.ndarray:
    """Picks rows, so that the very many which a long search makes beside its best point do not crowd out the others."""
    rows = np.flatnonzero(~np.isnan(distances))
    most = max(_MOST_ROWS, _ROWS_A_TERM * terms)
    if len(rows) <= most:
        return rows

    _, decades, counts = np.unique(np.floor(np.log10(distances[rows] + 1e-6)), return_inverse=True, return_counts=True)
    keys = np.random.default_rng(0).random(len(rows)) * counts[decades]
    return np.sort(rows[np.argsort(keys)[:most]])


class _Model:
    """A linear regression of the outputs' changes on the terms."""

    def __init__(
        self,
        terms: _Terms,
        offsets: np.ndarray,
        outputs: np.ndarray,
        centre: np.ndarray,
        shapes: tuple[str, ...],
        with_products: bool,
    ) -> None:
        self._centre = centre
        self._changes = outputs - centre
        self._distances = terms.distances(offsets)

        blocks, self._probes = [], []
        for variable, seen in enumerate(offsets.T):
            blocks.append(terms.single(seen, variable, seen, shapes))
            self._probes.append(terms.single(terms.probes(variable, seen, shapes), variable, seen, shapes))
        self._ends = np.cumsum([0, *(block.shape[1] for block in blocks)])

        if with_products:
            ordered = offsets[:, ~terms.unordered]
            first, second = np.triu_indices(ordered.shape[1], 1)
            blocks.append(ordered[:, first] * ordered[:, second])
        self._design = np.hstack([*blocks, np.ones((len(offsets), 1))])

    def fits(self, squared: bool) -> Iterator[_Effects]:
        """Fits the model for each guess at the noise. If `squared`, the objective is the outputs' sum of squares.

        A row's error is taken to be the noise, plus a share of its change that grows with that change. So near points
        count most. Nearness is measured by the effects themselves, as the fit before has found them.
        """
        if len(self._design) < self._design.shape[1] + _SPARE_ROWS or not all(map(len, self._probes)):
            return

        observed = np.linalg.norm(self._changes, axis=1)
        distances = self._distances[self._distances > 0]
        total = float(np.median(observed[self._distances > 0] / np.maximum(distances, distances**2)))
        sizes = np.maximum(observed, total * self._distances**2)

        for number, floor in enumerate(_FLOORS):
            errors = total * (floor + _FAR_MISFIT * self._distances**3) + sizes * (_LEAST_MISFIT + sizes / total)
            solution = _weighted_least_squares(self._design, self._changes, errors)
            if solution is None:
                continue

            coefficients, root = solution
            moves = self._at_probes(coefficients)
            total = float(_mean_lengths(moves).sum())

            singles = slice(self._ends[-1])
            predicted = np.abs(self._design[:, singles]) @ np.linalg.norm(coefficients[singles], axis=1)
            sizes = np.maximum(observed, predicted)

            if number >= _WARM_UP:
                yield self._effects(moves, _mean_lengths(self._at_probes(root)), squared)

    def _at_probes(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """Gives each variable's rows of predicted changes."""
        blocks = np.split(coefficients, self._ends[1:])
        return [probes @ block for probes, block in zip(self._probes, blocks, strict=False)]

    def _effects(self, moves: list[np.ndarray], stderr: np.ndarray, squared: bool) -> _Effects:
        changes = _mean_lengths(moves)
        if squared:
            stderr = stderr * (stderr + 2 * changes)
            changes = np.array([np.abs(np.sum(own * (2 * self._centre + own), axis=1)).mean() for own in moves])

        total = changes.sum()
        shares = changes / total
        others = np.maximum(stderr @ stderr - stderr**2, 0)
        of_shares = np.sqrt(((1 - shares) * stderr) ** 2 + shares**2 * others) / total

        # The shares of effects that are all noise may look precise, so the total must stand out too.
        return _Effects(changes, float(max(of_shares.max(), stderr.sum() / total / 2)))


def _mean_lengths(arrays: list[np.ndarray]) -> np.ndarray:
    return np.array([np.linalg.norm(rows, axis=1).mean() for rows in arrays])


def _weighted_least_squares(
    design: np.ndarray, outputs: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Gives the coefficients and a root of their covariance, or None if the design does not determine them."""
    design, outputs = design / errors[:, None], outputs / errors[:, None]
    lengths = np.linalg.norm(design, axis=0)
    if not (np.isfinite(outputs).all() and np.isfinite(lengths).all() and lengths.all()):
        return None

    orthonormal, factor = np.linalg.qr(design / lengths)
    if np.abs(factor.diagonal()).min() < 1e-10:
        return None

    inverse = np.linalg.inv(factor) / lengths[:, None]
    projected = orthonormal.T @ outputs

    # The jackknife's covariance (HC3), since the errors are only guessed, and a few rows may decide a term.
    leverages = np.sum(orthonormal**2, axis=1)
    misfits = np.linalg.norm(outputs - orthonormal @ projected, axis=1) / np.maximum(1 - leverages, 1e-9)
    return inverse @ projected, inverse @ (orthonormal.T * misfits)
