"""Moves proposed points to where the constraints that are known in advance hold, which costs no evaluation."""

import numpy as np

from ddenn.optimisers.auto.box import Box
from ddenn.optimisers.auto.goals.outputs import as_inequalities
from ddenn.optimisers.auto.goals.quadratic import least_distance, least_violation, with_bounds
from ddenn.optimisers.comparison import Formulation, violations

_STEP = 1e-7  # of a real variable's range, for the finite differences of the constraints
_INSIDE = 1e-9  # how far within an inequality a repair aims, in ranges
_MOST_STEPS = 30  # of one repair
_NEWTON_STEPS = 6  # after every so many, a point that is still outside jumps
_PROJECTIONS = 3  # in one step of a point that has only integers
_ROUNDINGS, _MOST_ROUNDED = 64, 2**20  # that are tried of each such point, and the numbers in all of them
_MOST_LISTED = 100_000  # points of a space that are walked through, and values of feasible points that are remembered
_ANCHORS = 64  # feasible points that are remembered
_PATIENCE = 128  # proposals that give no new feasible point, after which ever fewer are repaired


class FeasibleBox(Box):
    """A box whose allowed points are those that meet the known constraints, so that every part proposes only those.

    A point outside takes Newton's shortest steps to the linearised constraints. Where those fail, it jumps towards a
    feasible point that was seen earlier. A point that cannot be repaired is left as it was proposed.
    """

    def __init__(self, formulation: Formulation, rng: np.random.Generator) -> None:
        super().__init__(formulation)
        assert formulation.known_values is not None
        self._known_values = formulation.known_values
        self._rng = rng
        self.equalities = formulation.equalities[-formulation.known :]
        self._tolerances = formulation.tolerances[-formulation.known :]

        self._anchors = np.zeros((0, self.size))  # the latest feasible points
        self._found: set[bytes] = set()
        self._fruitless = 0  # proposals since the last one that gave a new feasible point

    def to_space(self, points: np.ndarray) -> np.ndarray:
        allowed = super().to_space(points)
        if self.size and allowed.size:
            with np.errstate(all="ignore"):
                self._repair(allowed.reshape(-1, allowed.shape[-1]))
        return allowed

    def count(self) -> float:
        """Gives the number of points, or infinity if a list of them would be long and mostly infeasible."""
        count = super().count()
        return count if count <= _MOST_LISTED else np.inf

    def linearised_at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the known constraints' values and Jacobian at a point."""
        values = self._known_values(super().to_space(point[None]))
        return values[0], self._jacobians(point[None], values)[0]

    def inward(self, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Gives a point nearby, from which each real variable can take its step either way and miss no inequality."""
        values, jacobian = self.linearised_at(point)
        room = 2 * np.abs(jacobian[:, ~self.integer] * steps).max(axis=1) * ~self.equalities
        step = self._newton_step(point, values + room, jacobian, ~self.integer)
        return point if step is None else point + step

    def _repair(self, allowed: np.ndarray) -> None:
        """Moves these points of the problem's own space inside the constraints, in place."""
        rows = np.arange(len(allowed))
        moved = allowed
        for attempt in range(_MOST_STEPS + 1):
            values = self._known_values(moved)
            points = self.from_space(moved)
            holds = (violations(values, self.equalities, self._tolerances) == 0).all(axis=1)

            allowed[rows[holds]] = moved[holds]
            self._anchors = np.vstack([points[holds], self._anchors])[:_ANCHORS]
            self._note_feasible(moved[holds])

            left = ~holds
            if not attempt:
                left &= self._rng.random(len(rows)) * self._fruitless < _PATIENCE
                self._fruitless += len(rows)

            rows, points, values = rows[left], points[left], values[left]
            if not len(rows) or attempt == _MOST_STEPS:
                return

            if attempt % _NEWTON_STEPS == _NEWTON_STEPS - 1:
                points = self._jumped(points)
            elif self.integer.all():
                points = self._stepped_in_whole_numbers(points, values)
            else:
                points = self._stepped(points, values)
            moved = super().to_space(points)

    def _note_feasible(self, points: np.ndarray) -> None:
        """Notes whether repairs still find new points. There may be none, or so few that all have been found."""
        if len(self._found) * self.size > _MOST_LISTED:
            self._found.clear()

        before = len(self._found)
        self._found.update(map(np.ndarray.tobytes, points))
        if len(self._found) > before:
            self._fruitless = 0

    def _stepped(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Takes a Newton step from each point, with the real variables alone if they suffice."""
        moved = self._jumped(points)
        for row, jacobian in enumerate(self._jacobians(points, values)):
            point, value = points[row], values[row]
            step = self._newton_step(point, value, jacobian, ~self.integer)
            if step is None and self.any_integer:
                step = self._newton_step(point, value, jacobian, np.ones(self.size, bool))
            if step is None:
                step = self._least_violating_step(point, value, jacobian)
            if step is not None:
                moved[row] = point + step

        # Rounding at random lets many small steps of integers add up.
        return moved + 0.999 * (self._rng.random(moved.shape) - 0.5) * self.spacing

    def _stepped_in_whole_numbers(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Projects all points at once onto the linearised constraints, and picks the best of many roundings of each."""
        normals = self._jacobians(points, values) * self.spacing  # by point, constraint and variable
        lengths = np.maximum(np.linalg.norm(normals, axis=2), 1e-150)
        low, high = (np.rint((end - points) / self.spacing)[:, None] for end in (self.low, self.high))

        def excesses(moves: np.ndarray) -> np.ndarray:
            return values[:, None] + moves @ normals.swapaxes(1, 2)

        # Each projection leaves out the variables that the one before has pushed against a bound.
        moves = np.zeros(low.shape)
        free = np.ones(low.shape, bool)
        for _ in range(_PROJECTIONS):
            left = excesses(moves)[:, 0] / lengths
            missed = (self.equalities | (left > 0))[..., None]
            inverse = np.linalg.pinv(np.nan_to_num(normals / lengths[..., None]) * missed * free, rtol=1e-9)
            wanted = moves - (inverse @ (left[..., None] * missed)).swapaxes(1, 2)
            moves = wanted.clip(low, high)
            free &= moves == wanted
            if free.all():
                break

        # Rounding at random, with a few further changes, finds the sums that coefficients such as 3, 5 and 7 allow.
        shape = len(points), max(min(_ROUNDINGS, _MOST_ROUNDED // points.size), 1), self.size
        chances = self._rng.random(shape)
        changes = np.where(chances < 1 / self.size, np.sign(chances - 0.5 / self.size), 0)
        roundings = (np.floor(moves + self._rng.random(shape)) + changes).clip(low, high)

        missed_by = violations(excesses(roundings), self.equalities, self._tolerances) / lengths[:, None]
        costs = missed_by.sum(axis=2) + 1e-6 * np.abs(roundings - moves).sum(axis=2)
        return points + roundings[np.arange(len(points)), costs.argmin(axis=1)] * self.spacing

    def _jacobians(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Gives the derivatives by point, constraint and variable. `values` are the constraints at the points."""
        steps = np.where(self.integer, self.spacing, _STEP)
        if self.lattice:
            steps = np.tile(steps, (len(points), 1))
            steps[:, ~self.integer] = np.maximum(_STEP, [self.resolution(point) for point in points])
        steps = np.where(points + steps > self.high + self.spacing / 2, -steps, steps)

        moved = points[:, None] + steps[:, None] * np.eye(self.size)
        moved = super().to_space(moved.reshape(-1, self.size))
        beside = self._known_values(moved).reshape(*points.shape, -1)
        if self.lattice:
            steps = self.from_space(moved).reshape(*points.shape, -1).diagonal(axis1=1, axis2=2) - points

        derivatives = (beside - values[:, None]) / steps[..., None]
        return np.where(np.isfinite(derivatives), derivatives, 0).swapaxes(1, 2)

    def _linearised(self, point: np.ndarray, values: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives normals and their limits, which aim at the middle of an equality and just within an inequality."""
        slopes = np.abs(jacobian[:, ~self.integer])
        inside = (_INSIDE * slopes.sum(axis=1) + slopes @ self.resolution(point) / 2) * ~self.equalities
        limits = -as_inequalities(values + inside, self.equalities, 1e-6 * self._tolerances)
        return as_inequalities(jacobian.T, self.equalities, 0).T, limits

    def _newton_step(
        self, point: np.ndarray, values: np.ndarray, jacobian: np.ndarray, free: np.ndarray
    ) -> np.ndarray | None:
        """Gives the shortest step of the `free` variables that meets the linearised constraints."""
        normals, limits = self._linearised(point, values, jacobian)
        solution = least_distance(*with_bounds(normals * free, limits, self.low - point, self.high - point))
        return None if solution is None else solution.step

    def _least_violating_step(self, point: np.ndarray, values: np.ndarray, jacobian: np.ndarray) -> np.ndarray | None:
        normals, limits = self._linearised(point, values, jacobian)
        lengths = np.maximum(np.linalg.norm(normals, axis=1), 1e-150)
        step = least_violation(normals / lengths[:, None], limits / lengths, self.low - point, self.high - point)
        return step if step is not None and np.abs(step).max() > _STEP else None

    def _jumped(self, points: np.ndarray) -> np.ndarray:
        """Moves points most of the way to feasible ones, or anywhere while none is known."""
        if not len(self._anchors):
            return self.region_low + self._rng.random(points.shape)

        anchors = self._anchors[self._rng.integers(len(self._anchors), size=len(points))]
        share = self._rng.uniform(0.5, 1, (len(points), 1))
        copied = np.where(self._rng.random(points.shape) < share, anchors, points)
        return np.where(self.unordered, copied, points + share * (anchors - points))
