"""One local search from one start: trust-region steps on a quadratic model, under linearised constraints.

With the `QuasiNewton` model this is sequential quadratic programming, and with `GaussNewton` it is the method of
Levenberg and Marquardt. Only real variables move. It is written as generators, as `GeneratorPart` describes, because
SciPy's solvers cannot hand out their points in rounds. Equation numbers are those of Nocedal and Wright (2006).
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

import numpy as np

from ddenn.optimisers.auto.goals import differences
from ddenn.optimisers.auto.goals.differences import Noise
from ddenn.optimisers.auto.goals.known import FeasibleBox
from ddenn.optimisers.auto.goals.lattice import on_lattice
from ddenn.optimisers.auto.goals.models import Model
from ddenn.optimisers.auto.goals.outputs import Goal, Outputs
from ddenn.optimisers.auto.goals.quadratic import Solution, least_quadratic, least_violation, with_bounds
from ddenn.optimisers.auto.part import Batch, Run

T = TypeVar("T")
Asking = Generator[np.ndarray | None, Batch, T]

_FIRST_RADIUS = 0.2  # of the trust region, which is a box, in ranges
_GOOD_RHO, _POOR_RHO = 0.6, 0.1  # the radius grows above the first, and shrinks below the second
_CORRECTIONS = 3  # second-order corrections of one step
_MARGIN = 3  # how far within a constraint the steps aim, in standard deviations of its noise
_LEAST_PENALTY = 0.01  # for a unit of distance outside a constraint, as a share of the objective's gradient
_LEAST_RESTORATION = 5e-4  # the share of the violation that a step of one range must promise to remove

# Under random noise, each variable's finite difference finds its own step.
_MOST_NOISY_STEP = 0.2  # in ranges
_MOST_NONLINEARITY = 0.3  # of a difference's first-order term; one with more is taken again with a shorter step
_MOST_SHORTENINGS = 4


class Point(NamedTuple):
    x: np.ndarray
    outputs: np.ndarray  # as `Outputs` gives them
    error: float
    differences: Batch | None = None  # about it, if they were scored along with it


class _Plan(NamedTuple):
    """A step, and how to judge it."""

    step: np.ndarray
    multipliers: np.ndarray | None  # None for a step that only reduces the violation
    merit: Callable[[np.ndarray], float]  # of a point's outputs
    predicted_reduction: float  # of the merit


class _Secant(NamedTuple):
    """The last step, with what the quasi-Newton update needs from before it."""

    step: np.ndarray
    multipliers: np.ndarray
    gradient: np.ndarray  # of the Lagrangian


class TrustRegion:
    """Call `measure_noise` or set `noise`. Then call `differentiate` and `iterate` in turn, while that finds a step."""

    noise: Noise
    corrects_below = _GOOD_RHO

    # These are from the last `differentiate`.
    jacobian: np.ndarray  # of the outputs by the real variables
    steps: np.ndarray  # of its finite differences
    nonlinearity: np.ndarray  # of the terms over each of those steps
    failures: bool  # whether any of those steps has failed
    margins: np.ndarray  # how far within each inequality the steps aim

    def __init__(self, run: Run, start: Batch, goal: Goal, model: Model) -> None:
        self.run, self.box, self.model = run, run.box, model
        self.real = ~self.box.integer
        self.outputs = Outputs(run.formulation, goal, start)
        self.terms = self.outputs.terms
        self.most_iterations = 100 + 10 * run.box.size

        self.point = self._first_point(start)
        self.radius = _FIRST_RADIUS
        self.refined = False
        self.converged = False  # whether the last `iterate` has found no step
        self.predicted_reduction = np.inf  # of the last step; infinite while the search only seeks feasibility

        self._random = run.formulation.random
        self._stretch = np.ones(np.count_nonzero(self.real))  # multiplies the steps of the differences
        self._penalties = np.zeros(len(self.outputs.is_equality))
        self._secant: _Secant | None = None
        self._prefetched: Batch | None = None  # the differences about `point`, if they were scored along with it
        self._last_step_held = False

    @property
    def value(self) -> float:
        """The objective, or the sum of squares, at the point."""
        return self.model.value(self.point.outputs[: self.terms])

    @property
    def value_noise(self) -> float:
        """The standard deviation of `value`."""
        return self.model.noise(self.point.outputs[: self.terms], self.noise.levels[: self.terms])

    @property
    def has_whole_jacobian(self) -> bool:
        """Whether all of `jacobian` was measured at the point, with steps that suit the noise."""
        return True

    @property
    def central(self) -> bool:
        """Whether the differences are central. Under random noise, a forward one would rest on one lucky score."""
        return self.refined or self._random

    def measure_noise(self) -> Asking[None]:
        """Scores points along a random line, from which it sets `noise`."""
        x, centre = self.point.x, self.point.outputs
        towards = self.box.nearest(np.where(self.real, self.box.region_low + self.run.rng.random(len(x)), x))
        on_line = self.outputs((yield differences.noise_line(x, np.where(self.real, towards, x))))

        infinite = self.outputs.infinitely_met(centre) | self.outputs.infinitely_met(on_line).any(axis=0)
        on_line[:, infinite] = 0
        self.noise = differences.measured_noise(np.where(infinite, 0, centre), on_line, self.terms, self._random)

    def refine(self) -> Asking[None]:
        """Prepares to go on with central differences, sized to the noise here."""
        yield from self.measure_noise()
        self.refined = True
        self._secant = self._prefetched = None
        self.radius = max(self.radius, np.sqrt(self.noise.step))

    def differentiate(self) -> Asking[None]:
        """Makes the models of the objective and of the constraints at the point."""
        for _ in range(1 + _MOST_SHORTENINGS):
            yield from self._measure_jacobian()
            if not (self._random and self._adapt_steps()):
                break

        outputs = self.point.outputs
        self.model.recentre(outputs[: self.terms], self.jacobian[: self.terms])

        # Over a step as short as the differences, the change of the gradient is all noise.
        secant, self._secant = self._secant, None
        if secant and np.abs(secant.step).max() > self.noise.step:
            self.model.update(secant.step, self._lagrangian_gradient(secant.multipliers) - secant.gradient)

        norms = np.linalg.norm(self.jacobian[self.terms :], axis=1)
        margins = (_MARGIN * self.noise.levels[self.terms :] + 1e-13 * norms) * (norms > 0)
        tolerances = self.outputs.tolerances
        self.margins = np.where(self.outputs.is_equality, margins.clip(0.02 * tolerances, 0.98 * tolerances), margins)

        # A constraint with no gradient may be a flag, which must not be ignored when a step raises it.
        self._gradient_norms = np.where(norms > 0, norms, 1e-6 * np.maximum(np.abs(outputs[self.terms :]), 1))

    def iterate(self, prefetch: bool = False) -> Asking[bool]:
        """Takes one step, and says whether it found one.

        With `prefetch`, it scores the differences about a trial point before it knows whether it needs them.
        """
        self.converged = False
        while self.radius > self.noise.step / 1000:
            plan = self._plan()
            if plan is None:
                break

            first = yield from self._try(plan.step, self._prefetches(prefetch))
            trial, rho = yield from self._corrected(plan, first)

            self._last_step_held = trial is first and rho > _POOR_RHO
            self._update_radius(float(np.abs(plan.step).max()), rho)

            if rho > 0:
                self._accept(trial, plan.multipliers)
                return True

        self.converged = True
        return False

    def compensated(self, batch: Batch) -> np.ndarray:
        """Gives those points near the search's end whose real variables the model would move, so moved."""
        self.radius = max(self.radius, _FIRST_RADIUS)
        self._inverse_root = self.model.inverse_root(self._damping_radius())

        moved = []
        for point, outputs in zip(batch.points, self.outputs(batch), strict=True):
            step = self._minimising_step(outputs)[0] if np.isfinite(outputs).all() else None
            if step is not None and np.abs(step).max() > self.noise.step:
                moved.append(point.copy())
                moved[-1][self.real] += step
        return self.box.clip(np.reshape(moved, (-1, self.box.size)))

    def _prefetches(self, is_wanted: bool) -> bool:
        return is_wanted and (self._last_step_held or self._random)

    def _damping_radius(self) -> float:
        return self.radius

    def _try(self, step: np.ndarray, prefetch: bool) -> Asking[Point]:
        x = self._moved(step)
        batch = yield np.vstack([x, self._difference_points(x)]) if prefetch else x[None]
        return self._first_point(batch)._replace(differences=batch.rows(slice(1, None)) if prefetch else None)

    def _update_radius(self, length: float, rho: float) -> None:
        if rho > _GOOD_RHO:
            self.radius = min(max(self.radius, 3 * length), 1)
        elif rho < _POOR_RHO:
            self.radius = length / (2 if rho > 0 else 4)

    def _accept(self, trial: Point, multipliers: np.ndarray | None) -> None:
        if multipliers is not None:
            step = (trial.x - self.point.x)[self.real]
            self._secant = _Secant(step, multipliers, self._lagrangian_gradient(multipliers))
        self.point = trial
        self._prefetched = trial.differences

    def _corrected(self, plan: _Plan, trial: Point) -> Asking[tuple[Point, float]]:
        """Gives the best of a trial and its second-order corrections, with its ratio rho.

        A correction plans the step again, with the outputs shifted by the error of their linear model at the trial.
        So a step can follow a curved constraint, or a curved valley of the residuals.
        """
        before = plan.merit(self.point.outputs)
        rho = (before - plan.merit(trial.outputs)) / plan.predicted_reduction  # (4.4)

        for _ in range(_CORRECTIONS):
            if rho > self.corrects_below or not np.isfinite(rho):
                break

            taken = (trial.x - self.point.x)[self.real]
            shifted = trial.outputs - self.jacobian @ taken
            step = self._restoring_step(shifted) if plan.multipliers is None else self._minimising_step(shifted)[0]
            if step is None or not 1e-6 < np.linalg.norm(step - taken) / np.linalg.norm(plan.step) < 1:
                break

            corrected = yield from self._try(step, self._prefetches(False))
            corrected_rho = (before - plan.merit(corrected.outputs)) / plan.predicted_reduction
            if not corrected_rho > rho:
                break
            trial, rho = corrected, corrected_rho

        return trial, rho if np.isfinite(rho) else -np.inf

    def _plan(self) -> _Plan | None:
        """Plans a step. It seeks only feasibility where the constraints are out of reach or nothing else is left."""
        self._inverse_root = self.model.inverse_root(self._damping_radius())
        plan = self._plan_to_minimise()
        if not plan and (self.point.outputs[self.terms :] > 0).any():
            self.predicted_reduction = np.inf
            return self._plan_to_restore()
        return plan

    def _plan_to_minimise(self) -> _Plan | None:
        outputs, terms = self.point.outputs, self.terms
        step, multipliers = self._minimising_step(outputs)
        if step is None or multipliers is None:
            return None

        # Powell's rule: each penalty is above its multiplier, and falls slowly.
        least = _LEAST_PENALTY * np.linalg.norm(self.model.gradient(outputs[:terms])) / self._gradient_norms
        wanted = np.maximum(1.5 * multipliers, least + 1e-100)
        self._penalties = np.maximum(wanted, (self._penalties + wanted) / 2)

        mended = self._violations(outputs) - self._violations(outputs + self.jacobian @ step)
        self.predicted_reduction = self._penalties @ mended - self.model.change(step)

        noise = self.value_noise + multipliers @ self.noise.levels[terms:]
        if not self.predicted_reduction > noise / 2:
            return None
        return _Plan(step, multipliers, self._l1_merit, self.predicted_reduction)

    def _plan_to_restore(self) -> _Plan | None:
        outputs = self.point.outputs
        step = self._restoring_step(outputs)
        if step is None:
            return None

        before = self._infeasibility(outputs)
        reduction = before - self._infeasibility(outputs + self.jacobian @ step)
        if not reduction > _LEAST_RESTORATION * self.radius * before:
            return None
        return _Plan(step, None, self._infeasibility, reduction)

    def _violations(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(outputs[self.terms :] + self.margins, 0)

    def _infeasibility(self, outputs: np.ndarray) -> float:
        """Estimates the distance to the feasible region, whatever the constraints' units."""
        return float(np.linalg.norm(self._violations(outputs) / self._gradient_norms))

    def _l1_merit(self, outputs: np.ndarray) -> float:
        """Gives the exact penalty function (18.27), with a penalty of its own for each constraint."""
        return self.model.value(outputs[: self.terms]) + self._penalties @ self._violations(outputs)

    def _step_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the least and the greatest step within both the trust region and the box."""
        low = np.clip((self.box.low - self.point.x)[self.real], -self.radius, self.radius)
        high = np.clip((self.box.high - self.point.x)[self.real], -self.radius, self.radius)
        return low, high

    def _minimising_step(self, outputs: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Solves the quadratic subproblem (18.11) for a step and its multipliers, as if these were the outputs here."""
        normals, values = self.jacobian[self.terms :], outputs[self.terms :]
        root = self._inverse_root
        newton_step = -root @ (self.model.gradient(outputs[: self.terms]) @ root)

        def solve(low: np.ndarray, high: np.ndarray) -> Solution | None:
            # Constraints that meet each other, or a bound, may leave no room for margins.
            for margins in (self.margins, 0):
                solution = least_quadratic(newton_step, root, *with_bounds(normals, -values - margins, low, high))
                if solution:
                    return Solution(solution.step.clip(low, high), solution.multipliers[: len(values)])
            return None

        bounds = self._step_bounds()
        solution = solve(*bounds)
        if not solution:
            return None, None
        return on_lattice(self.box, self.point.x, solution.step, bounds, solve), solution.multipliers

    def _restoring_step(self, outputs: np.ndarray) -> np.ndarray | None:
        """Gives the step that most reduces the linearised violation, as if these were the outputs here."""
        normals = self.jacobian[self.terms :] / self._gradient_norms[:, None]
        limits = -(outputs[self.terms :] + self.margins) / self._gradient_norms
        return least_violation(normals, limits, *self._step_bounds())

    def _measure_jacobian(self) -> Asking[None]:
        """Sets `jacobian`, `steps` and `nonlinearity`. A forward difference that fails is taken the other way."""
        x, outputs = self.point.x, self.point.outputs
        self.steps = self._step_sizes(x)
        batch, self._prefetched = self._prefetched or (yield self._difference_points(x)), None
        moves = batch.points - x
        changes = self.outputs.changes(self.outputs(batch), outputs)

        failed = ~np.isfinite(changes).all(axis=1)
        if failed.any() and not self.central:
            mirrored = yield 2 * x - batch.points[failed]
            moves = np.vstack([moves, mirrored.points - x])
            changes = np.vstack([changes, self.outputs.changes(self.outputs(mirrored), outputs)])

        if isinstance(self.box, FeasibleBox) and np.isfinite(changes[0]).all():
            moves = moves - moves[0]
            changes = changes - changes[0]
        changes[moves[:, ~self.real].any(axis=1)] = np.nan  # a repair has changed an integer
        moves = moves[:, self.real]
        self.failures = not np.isfinite(changes).all()

        self.jacobian = differences.jacobian(moves, changes, self.steps)
        if isinstance(self.box, FeasibleBox):
            # Repaired differences never cross a known constraint, so its gradient comes from the constraint itself.
            self.outputs.set_known_rows(self.jacobian, self.box.linearised_at(x)[1][:, self.real])

        self.nonlinearity = np.zeros(len(self.steps))
        if self.central:
            terms = slice(self.terms)
            self.nonlinearity = differences.nonlinearity(moves, changes[:, terms], self.steps, self.jacobian[terms])

    def _adapt_steps(self) -> bool:
        """Suits each variable's step to the noise and the curvature. Says whether one was too long to be of use."""
        noise = np.linalg.norm(self.noise.levels[: self.terms])
        first_order = np.linalg.norm(self.jacobian[: self.terms], axis=0) * self.steps
        curved = self.nonlinearity > _MARGIN * noise
        faint = ~curved & (first_order < 10 * noise) & (self.steps < _MOST_NOISY_STEP)
        too_long = curved & (self.nonlinearity > _MOST_NONLINEARITY * first_order)

        self._stretch *= np.where(too_long, 1 / 4, np.where(faint, 2, 1))
        return bool(too_long.any())

    def _step_sizes(self, x: np.ndarray) -> np.ndarray:
        steps = differences.step_sizes(self.box, x, self.noise, self.central)
        return np.minimum(self._stretch * steps, _MOST_NOISY_STEP) if self._random else steps

    def _difference_points(self, x: np.ndarray) -> np.ndarray:
        """Gives the points of the differences. Under known constraints, the first is a centre that leaves them room."""
        steps = self._step_sizes(x)
        centre = self.box.inward(x, steps) if isinstance(self.box, FeasibleBox) else x
        offsets = differences.offsets(self.box, centre, steps)

        points = centre + offsets
        if self.central:
            behind = centre - offsets
            points = np.vstack([points, behind[(self.box.clip(behind) != centre).any(axis=1)]])
        return np.vstack([centre, points]) if isinstance(self.box, FeasibleBox) else points

    def _lagrangian_gradient(self, multipliers: np.ndarray) -> np.ndarray:
        return self.model.gradient(self.point.outputs[: self.terms]) + multipliers @ self.jacobian[self.terms :]

    def _moved(self, step: np.ndarray) -> np.ndarray:
        x = self.point.x.copy()
        x[self.real] += step
        return self.box.clip(x)

    def _first_point(self, batch: Batch) -> Point:
        first = batch.rows(slice(1))
        return Point(first.points[0], self.outputs(first)[0], first.errors[0])
