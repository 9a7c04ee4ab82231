"""One descent from one start: trust-region steps on a quadratic model, under linearised constraints.

It is written as generators, as `GeneratorPart` describes, because SciPy's solvers cannot hand out their points in
rounds. Only real variables move.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

import numpy as np

from ddenn.optimisers.auto.goals import differences
from ddenn.optimisers.auto.goals.differences import Noise
from ddenn.optimisers.auto.goals.known import FeasibleBox, as_inequalities
from ddenn.optimisers.auto.goals.models import Model
from ddenn.optimisers.auto.goals.quadratic import least_quadratic, least_violation, with_bounds
from ddenn.optimisers.auto.part import Batch, Run

T = TypeVar("T")
Asking = Generator[np.ndarray | None, Batch, T]
# The terms of what is minimised, and any limits beside the problem's own constraints, with a row for each point.
Goal = Callable[[Batch], tuple[np.ndarray, np.ndarray]]

_FIRST_RADIUS = 0.2  # of the trust region, which is a box, in ranges
_GOOD, _POOR = 0.6, 0.1  # shares of the predicted gain above which the radius grows, and below which it shrinks
_CORRECTIONS = 3  # second-order corrections of one step
_MARGIN = 3  # how far within a constraint the steps aim, in standard deviations of its noise
_LEAST_PENALTY = 0.01  # for a unit of distance outside a constraint, as a share of the objective's slope
_LEAST_RESTORING = 5e-4  # the share of the violation that a step of one range must promise to remove
_LARGEST = 1e100  # outputs past this count as failures, so that their squares do not overflow


class Point(NamedTuple):
    x: np.ndarray
    outputs: np.ndarray  # the terms, then the limits, then the problem's constraints as inequalities
    error: float


class _Plan(NamedTuple):
    """A step, and how to judge it."""

    step: np.ndarray
    multipliers: np.ndarray | None  # None for a step that only reduces the violation
    merit: Callable[[np.ndarray], float]  # of a point's outputs
    gain: float  # the predicted fall in the merit


class TrustRegion:
    """Call `measure_noise` or set `noise`. Then `differentiate` and `iterate` in turn, while that finds a step."""

    noise: Noise
    jacobian: np.ndarray  # of the outputs by the real variables, from the last `differentiate`
    steps: np.ndarray  # of its differences

    def __init__(self, run: Run, start: Batch, goal: Goal, model: Model) -> None:
        self.run, self.box, self.goal, self.model, self.radius = run, run.box, goal, model, _FIRST_RADIUS
        self.most_iterations = 100 + 10 * run.box.size
        self.real = ~self.box.integer
        self.terms, self._limits = (part.shape[1] for part in goal(start))
        self.point = self._points(start)[0]
        self.central = False
        self.hope = np.inf  # how much the last step was predicted to gain; infinite while it only seeks feasibility
        equalities = run.formulation.equalities
        self._is_equality = np.concatenate([np.zeros(self._limits, bool), equalities, equalities[equalities]])
        self._penalties = np.zeros(len(self._is_equality))
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # step, multipliers and gradient before it
        self._beside: Batch | None = None  # the differences about `point`, if they were scored along with it
        self._went_well = False

    @property
    def value(self) -> float:
        return self.model.value(self.point.outputs[: self.terms])

    @property
    def value_noise(self) -> float:
        return self.model.noise(self.point.outputs[: self.terms], self.noise.levels[: self.terms])

    def measure_noise(self) -> Asking[None]:
        x = self.point.x
        towards = self.box.nearest(np.where(self.real, self.box.low + self.run.rng.random(len(x)), x))
        on_line = self._outputs((yield differences.noise_line(x, np.where(self.real, towards, x))))
        self.noise = differences.measured_noise(self.point.outputs, on_line, self.terms)

    def refine(self) -> Asking[None]:
        """Prepares to go on with central differences, sized to the noise here."""
        yield from self.measure_noise()
        self.central, self._last, self._beside = True, None, None
        self.radius = max(self.radius, np.sqrt(self.noise.step))

    def differentiate(self) -> Asking[None]:
        """Makes the models of the objective and of the constraints at the point."""
        self.steps = differences.step_sizes(self.box, self.point.x, self.noise, self.central)
        self.jacobian = yield from self._measured_jacobian()
        outputs, tolerance = self.point.outputs, self.run.formulation.tolerance
        self.model.move(outputs[: self.terms], self.jacobian[: self.terms])
        if self._last:
            step, multipliers, before = self._last
            # Over a step as short as the differences, the change of the gradient is all noise.
            if np.abs(step).max() > self.noise.step:
                self.model.learn(step, self._lagrangian_gradient(multipliers) - before)
        self._last = self._beside = None
        lengths = np.linalg.norm(self.jacobian[self.terms :], axis=1)
        margins = (_MARGIN * self.noise.levels[self.terms :] + 1e-13 * lengths) * (lengths > 0)
        self._margins = np.where(self._is_equality, margins.clip(0.02 * tolerance, 0.98 * tolerance), margins)
        # A constraint with no slope may be a flag, which must not be ignored when a step raises it.
        self._lengths = np.where(lengths > 0, lengths, 1e-6 * np.maximum(np.abs(outputs[self.terms :]), 1))

    def iterate(self, hurry: bool = False) -> Asking[bool]:
        """Takes one step, if it finds one. In a `hurry`, it scores differences before it knows that it needs them."""
        while self.radius > self.noise.step / 1000 and (plan := self._plan()):
            x = self._moved(plan.step)
            batch = yield np.vstack([x, self._around(x)]) if hurry and self._went_well else x[None]
            first = self._points(batch.rows(slice(1)))[0]
            trial, share = yield from self._corrected(plan, first)
            length = float(np.abs(plan.step).max())
            self._went_well = trial is first and share > _POOR
            if share > _GOOD:
                self.radius = min(max(self.radius, 3 * length), 1)
            elif share < _POOR:
                self.radius = length / (2 if share > 0 else 4)
            if share > 0:
                self._accept(trial, plan.multipliers)
                self._beside = batch.rows(slice(1, None)) if trial is first and len(batch.errors) > 1 else None
                return True
        return False

    def _accept(self, trial: Point, multipliers: np.ndarray | None) -> None:
        if multipliers is not None:
            self._last = (trial.x - self.point.x)[self.real], multipliers, self._lagrangian_gradient(multipliers)
        self.point = trial

    def _corrected(self, plan: _Plan, trial: Point) -> Asking[tuple[Point, float]]:
        """The best of a trial and its corrections, and the share of the predicted gain that it achieves.

        A correction plans the step again, with the outputs shifted by the error of their linear model at the trial.
        So a step can follow a curved constraint, or a curved valley of the residuals.
        """
        before = plan.merit(self.point.outputs)
        share = (before - plan.merit(trial.outputs)) / plan.gain
        for _ in range(_CORRECTIONS):
            if share > _GOOD or not np.isfinite(share):
                break
            taken = (trial.x - self.point.x)[self.real]
            step = self._step(trial.outputs - self.jacobian @ taken, restoring=plan.multipliers is None)[0]
            if step is None or not 1e-6 < np.linalg.norm(step - taken) / np.linalg.norm(plan.step) < 1:
                break
            corrected = self._points((yield self._moved(step)[None]))[0]
            if not (better := (before - plan.merit(corrected.outputs)) / plan.gain) > share:
                break
            trial, share = corrected, better
        return trial, share if np.isfinite(share) else -np.inf

    def _plan(self) -> _Plan | None:
        """An infeasible point seeks only feasibility where the constraints are out of reach or nothing else is left."""
        self._root = self.model.root(self.radius)
        plan = self._plan_to_minimise()
        if not plan and (self.point.outputs[self.terms :] > 0).any():
            self.hope = np.inf
            return self._plan_to_restore()
        return plan

    def _plan_to_minimise(self) -> _Plan | None:
        outputs, terms = self.point.outputs, self.terms
        step, multipliers = self._step(outputs, restoring=False)
        if step is None or multipliers is None:
            return None
        # Powell's rule: each penalty is above its multiplier, and falls slowly.
        least = _LEAST_PENALTY * np.linalg.norm(self.model.gradient(outputs[:terms])) / self._lengths
        wanted = np.maximum(1.5 * multipliers, least + 1e-100)
        self._penalties = np.maximum(wanted, (self._penalties + wanted) / 2)
        mended = self._missed(outputs) - self._missed(outputs + self.jacobian @ step)
        self.hope = self._penalties @ mended - self.model.change(step)
        noise = self.value_noise + multipliers @ self.noise.levels[terms:]
        return _Plan(step, multipliers, self._penalised, self.hope) if self.hope > noise / 2 else None

    def _plan_to_restore(self) -> _Plan | None:
        step, outputs = self._step(self.point.outputs, restoring=True)[0], self.point.outputs
        if step is None:
            return None
        before = self._distance(outputs)
        gain = before - self._distance(outputs + self.jacobian @ step)
        return _Plan(step, None, self._distance, gain) if gain > _LEAST_RESTORING * self.radius * before else None

    def _missed(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(outputs[self.terms :] + self._margins, 0)

    def _distance(self, outputs: np.ndarray) -> float:
        """About how far the feasible region is, whatever the constraints' units."""
        return float(np.linalg.norm(self._missed(outputs) / self._lengths))

    def _penalised(self, outputs: np.ndarray) -> float:
        return self.model.value(outputs[: self.terms]) + self._penalties @ self._missed(outputs)

    def _step(self, outputs: np.ndarray, restoring: bool) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The step and its multipliers, if the outputs had these values at the point."""
        x, normals, values = self.point.x, self.jacobian[self.terms :], outputs[self.terms :]
        low, high = (np.clip((end - x)[self.real], -self.radius, self.radius) for end in (self.box.low, self.box.high))
        if restoring:
            limits = -(values + self._margins) / self._lengths
            return least_violation(normals / self._lengths[:, None], limits, low, high), None
        free_step = -self._root @ (self.model.gradient(outputs[: self.terms]) @ self._root)
        # Constraints that meet each other, or a bound, may leave no room for margins.
        for margins in (self._margins, 0):
            if solution := least_quadratic(free_step, self._root, *with_bounds(normals, -values - margins, low, high)):
                return solution.step.clip(low, high), solution.multipliers[: len(values)]
        return None, None

    def _measured_jacobian(self) -> Asking[np.ndarray]:
        """A forward difference that fails is taken the other way."""
        x, outputs, _ = self.point
        batch = self._beside or (yield self._around(x))
        moves, changes = batch.points - x, self._outputs(batch) - outputs
        if not self.central and (failed := ~np.isfinite(changes).all(axis=1)).any():
            mirrored = yield 2 * x - batch.points[failed]
            moves = np.vstack([moves, mirrored.points - x])
            changes = np.vstack([changes, self._outputs(mirrored) - outputs])
        if isinstance(self.box, FeasibleBox) and np.isfinite(changes[0]).all():
            moves, changes = moves - moves[0], changes - changes[0]
        changes[moves[:, ~self.real].any(axis=1)] = np.nan  # a repair has changed an integer
        jacobian = differences.slopes(moves[:, self.real], changes, self.steps)
        if isinstance(self.box, FeasibleBox):
            self._add_known_slopes(self.box, jacobian)
        return jacobian

    def _add_known_slopes(self, box: FeasibleBox, jacobian: np.ndarray) -> None:
        """Repaired differences never cross a known constraint, so its slopes come from the constraint itself."""
        equalities, known = self.run.formulation.equalities, self.run.formulation.known
        first = self.terms + self._limits
        rows = jacobian[first : first + len(equalities)]
        rows[-known:] = box.linearised_at(self.point.x)[1][:, self.real]
        jacobian[first:] = as_inequalities(rows.T, equalities, 0).T

    def _around(self, x: np.ndarray) -> np.ndarray:
        """The points of the differences. Under known constraints, the first is a centre that leaves them room."""
        steps = differences.step_sizes(self.box, x, self.noise, self.central)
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

    def _outputs(self, batch: Batch) -> np.ndarray:
        """A row for each point, which is all NaN where the point failed."""
        formulation = self.run.formulation
        constraints = as_inequalities(batch.scores.constraints, formulation.equalities, formulation.tolerance)
        outputs = np.hstack([*self.goal(batch), constraints])
        outputs[~(np.abs(outputs) < _LARGEST).all(axis=1)] = np.nan
        return outputs

    def _points(self, batch: Batch) -> list[Point]:
        return list(map(Point, batch.points, self._outputs(batch), batch.errors))
