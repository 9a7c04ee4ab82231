"""Replicated central differences, for a fit whose minimum and standard errors one Jacobian cannot tell.

That is so under noise, with coarsely rounded outputs, or where a variable's range is far wider than its own scale. Each
*pass* scores a centre and two points for each variable, at steps that differ from pass to pass. The passes are
averaged, and their scatter gives the error of the mean. The centre follows the minimum of the averaged linear model.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.goals import differences
from ddenn.optimisers.auto.goals.known import FeasibleBox
from ddenn.optimisers.auto.goals.linearisation import Linearisation
from ddenn.optimisers.auto.goals.trust_region import Asking, TrustRegion
from ddenn.optimisers.auto.goals.uncertainty import Uncertainty
from ddenn.optimisers.auto.part import URGENT, Batch, GeneratorPart, Run, Steps
from ddenn.optimisers.comparison import Scores

_POINTS_A_TURN, _MOST_VALUES = 26, 2**22  # the passes that are scored together have at most so many
_URGENT_TURNS = 12  # after so many, the priority falls
_LEAST_PRIORITY = 1.0
_MOST_TURNS = 16  # for a function without random noise
_MOST_FAILED_TURNS = 4  # in a row
_FIRST_RADIUS = 0.2  # of a move of the centre, in ranges
_LONGEST_STEP = 0.3  # of a difference, in ranges
_SHORTEST_STEP = 1e-10  # as a share of the variable's size
_MOST_CURVATURE = 0.25  # a difference's second-order term, as a share of its first-order term
_SETTLED = 8  # passes
_FAR = 9  # the means begin again if the minimum is so many variances away, for each variable
_CLEARLY = 6  # standard deviations of the sum of squares, by which even the luckiest evaluation is not better


class _Pass(NamedTuple):
    """One measurement, or the mean of several."""

    x: np.ndarray
    outputs: np.ndarray
    jacobian: np.ndarray
    second_order: np.ndarray  # of each residual, over each variable's step


class _Means:
    """The running means of the passes, and their scatter, by Welford's method."""

    def __init__(self, first: _Pass, terms: int, real: np.ndarray) -> None:
        self.mean = first
        self.count = 1
        self._terms, self._real = terms, real

        size = first.jacobian.shape[1]
        self._jacobian_scatter = np.zeros(size)
        self._second_order_scatter = np.zeros(size)
        self._residual_scatter = 0.0
        self._gradient_scatter = np.zeros((size, size))

    def add(self, new: _Pass) -> None:
        change = _Pass._make(own - mean for own, mean in zip(new, self.mean, strict=True))
        self.count += 1
        self.mean = _Pass._make(mean + own / self.count for own, mean in zip(change, self.mean, strict=True))

        weight = (self.count - 1) / self.count
        self._jacobian_scatter += weight * np.sum(change.jacobian[: self._terms] ** 2, axis=0)
        self._second_order_scatter += weight * np.sum(change.second_order**2, axis=0)

        jacobian = self.mean.jacobian[: self._terms]
        noise = change.outputs[: self._terms] - jacobian @ change.x[self._real]
        self._residual_scatter += weight * noise @ noise
        self._gradient_scatter += weight * np.outer(noise @ jacobian, noise @ jacobian)

    def _variance_of_mean(self, scatter: Any) -> Any:
        return scatter / (self.count * (self.count - 1))

    @property
    def column_noise(self) -> np.ndarray:
        """The norm of the error of each column of the mean Jacobian."""
        return np.sqrt(self._variance_of_mean(self._jacobian_scatter))

    @property
    def second_order(self) -> np.ndarray:
        """The norm of each variable's second-order term, as far as it stands out from the noise."""
        squares = np.sum(self.mean.second_order**2, axis=0)
        return np.sqrt(np.maximum(squares - 2 * self._variance_of_mean(self._second_order_scatter), 0))

    @property
    def residual_noise(self) -> float:
        """The root mean square of one pass's noise in a residual."""
        return float(np.sqrt(self._residual_scatter / (self.count - 1) / self._terms))

    def noise_variances(self, linearisation: Linearisation) -> np.ndarray:
        """Gives what noise that is common to many residuals adds to each variable's variance.

        Noise that is independent from one residual to the next is in the residuals' own variance already.
        """
        root = linearisation.spectrum.root
        inverse = root @ root.T
        gradient = self._variance_of_mean(self._gradient_scatter)

        unabsorbed = self._variance_of_mean(self._residual_scatter) - np.sum(inverse * gradient)
        independent = max(unabsorbed, 0) / max(linearisation.freedom, 1)
        return np.maximum((inverse @ gradient @ inverse - independent * inverse).diagonal(), 0)


class Replication(GeneratorPart):
    """Waits until a local search hands its end over. Under random noise, it then gives the run's result."""

    priority = URGENT

    def __init__(self, run: Run, uncertainty: Uncertainty) -> None:
        super().__init__(run)
        self._uncertainty = uncertainty
        self._random = run.formulation.random
        self._real = ~run.box.integer
        self._copies = 2 if self._random else 1  # of the centre, in a pass

        self._centre: np.ndarray | None = None  # of the last pass
        self._longest = np.empty(0)  # the steps that curvature and failures allow
        self._next: TrustRegion | None = None
        self._value = np.inf  # the mean sum of squares at the centre
        self._value_noise = 0.0
        self._samples = 0  # of `_value`
        self._centres: list[Scores] = []  # of the evaluations at the centres of the passes that are being averaged

    def offer(self, descent: TrustRegion) -> None:
        """Goes on from where a local search has ended, if that is clearly better than the present centre."""
        noise = max(self._value_noise, descent.value_noise) * self._random
        if descent.value < self._value - _CLEARLY * noise:
            self._next = descent
            self._value = descent.value
            self.priority = URGENT

    def offer_if_needed(self, descent: TrustRegion) -> None:
        """Goes on from a refined search, unless its Jacobian is adequate and shows its end to be a minimum."""
        linearisation = Linearisation.of(descent)
        if linearisation.is_adequate and linearisation.is_minimum(descent.point.x):
            self._uncertainty.close(descent.failures)
        else:
            self._value = np.inf
            self.offer(descent)

    @property
    def has_begun(self) -> bool:
        return self._value < np.inf

    def steps(self) -> Steps:
        while True:
            descent, self._next = self._next, None
            if descent:
                yield from self._replicate(descent)
            else:
                yield None

    def nominee(self) -> np.ndarray | None:
        if self._centre is None or self._is_outdone():
            return self.run.best.points[0] if self.run.best else None
        return self._centre

    def observe(self, batch: Batch) -> None:
        if self._is_outdone():
            self.run.estimate = None

    def estimates(self) -> dict[str, Any]:
        if not (self.run.estimate and self.run.formulation.noisy):
            return {}
        return {"error_stderr": self._value_noise / np.sqrt(self._samples), "samples": self._samples}

    def _is_outdone(self) -> bool:
        return self.run.error < self._value - _CLEARLY * self._value_noise

    def _replicate(self, descent: TrustRegion) -> Asking[None]:
        """Makes passes until the Jacobian is adequate, which under random noise is never, or a better start comes."""
        centre, steps = descent.point.x, descent.steps
        self._longest = np.full(len(steps), _LONGEST_STEP)
        radius = _FIRST_RADIUS

        means: _Means | None = None
        retreat: tuple[np.ndarray, float] | None = None  # the centre before a long move, and the value there
        turns = failed = 0

        while not self._next and failed < _MOST_FAILED_TURNS and (self._random or turns < _MOST_TURNS):
            turns += 1
            self.priority = max(URGENT * min(_URGENT_TURNS / turns, 1), _LEAST_PRIORITY)
            passes = yield from self._measure(descent, centre, steps)

            value = np.mean([scores.objectives.mean() for _, scores in passes]) if passes else np.inf
            if retreat and value > retreat[1] + _CLEARLY * self._value_noise:
                radius = float(np.abs(centre - retreat[0]).max()) / 4
                centre, retreat = retreat[0], None
                continue
            if not passes:  # the differences reach into a region that cannot be scored
                failed += 1
                steps = self._longest = np.maximum(steps / 4, self.box.resolution(centre))
                means = None
                continue

            for new, scores in passes:
                if means is None:
                    means, self._centres = _Means(new, descent.terms, self._real), [scores]
                else:
                    means.add(new)
                    self._centres.append(scores)

            failed, retreat = 0, None
            if means is None or means.count < 2:
                continue

            linearisation = self._publish(descent, means, steps, new.x)
            if not self._random and self._is_finished(linearisation):
                break

            step, is_far = self._step(linearisation, radius)
            centre = means.mean.x.copy()
            centre[self._real] += step
            if is_far:
                retreat = new.x, self._value

            better_steps = self._better_steps(descent, means, steps)
            if is_far or better_steps is not steps:
                steps, means = better_steps, None

        if not self._next:
            self._uncertainty.close(failures=failed > 0)

    def _step(self, linearisation: Linearisation, radius: float) -> tuple[np.ndarray, bool]:
        """Gives the step from the mean centre, and says whether it goes so far that the passes so far are of no use."""
        size, variance = len(linearisation.steps), linearisation.variance

        # A gradient may stand out from the noise long before the Jacobian does, and then every variable follows it.
        if linearisation.spectrum.hidden.any():
            trusting = replace(linearisation, column_noise=np.zeros(size), truncation=np.zeros(size))
            step = trusting.step(radius)
            if -trusting.change(step) > (6 + 3 * size) * trusting.variance:
                return step, True

        if self._random:
            is_far = linearisation.excess(linearisation.x) > _FAR * size * variance
        else:
            is_far = not linearisation.is_minimum(linearisation.x)
        return linearisation.step(radius), is_far

    def _is_finished(self, linearisation: Linearisation) -> bool:
        assert self.run.best
        is_minimum = linearisation.is_minimum(self.run.best.points[0])
        return self._uncertainty.kept is not linearisation or (linearisation.is_adequate and is_minimum)

    def _measure(self, descent: TrustRegion, x: np.ndarray, steps: np.ndarray) -> Asking[list[tuple[_Pass, Scores]]]:
        """Makes a turn's passes. Gives those in which no point has failed, each with the scores of its centre."""
        box, real, size = self.box, self._real, len(steps)
        rows = self._copies + 2 * size
        count = max(1, min(_POINTS_A_TURN, _MOST_VALUES // descent.terms) // rows)

        # The first point of each pair lies towards the middle. The second lies opposite it, if there is room.
        ahead = np.copysign(steps * self.rng.uniform(0.7, 1, (count, size)), (box.middle - x)[real])
        room = np.minimum(x - box.low, box.high - x)[real]
        behind = np.where(room > np.abs(ahead) / 3, -np.copysign(np.minimum(np.abs(ahead), room), ahead), ahead / 2)

        axes = np.eye(box.size)[real]
        centres = np.zeros((count, self._copies, box.size))
        offsets = np.concatenate([centres, axes * ahead[..., None], axes * behind[..., None]], axis=1)
        batch = yield x + offsets.reshape(-1, box.size)

        passes = []
        for number in range(count):
            own = batch.rows(slice(number * rows, (number + 1) * rows))
            if measured := self._differentiated(descent, own, steps, ahead[number], behind[number]):
                passes.append((measured, Scores(*own.scores[:2]).rows(slice(self._copies))))
        return passes

    def _differentiated(
        self, descent: TrustRegion, batch: Batch, steps: np.ndarray, ahead: np.ndarray, behind: np.ndarray
    ) -> _Pass | None:
        """Turns the points of one pass into derivatives. `ahead` and `behind` are the moves that were asked for."""
        box, real, size, copies = self.box, self._real, len(steps), self._copies
        outputs = descent.outputs(batch)
        x = batch.points[0]
        moves = batch.points[copies:] - x
        if not np.isfinite(outputs).all() or moves[:, ~real].any():
            return None

        # Each pair gives a parabola's two coefficients. A repair may have moved its points off their axis, so the same
        # combinations are made of the moves.
        centre = outputs[:copies].mean(axis=0)
        changes = descent.outputs.changes(outputs[copies:], centre)
        slope_weights = np.array([behind / ahead, -ahead / behind]) * steps / (behind - ahead)
        bend_weights = np.array([1 / ahead, -1 / behind]) * steps**2 / (ahead - behind)

        def combined(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return weights[0, :, None] * rows[:size] + weights[1, :, None] * rows[size:]

        moves = moves[:, real]
        jacobian = differences.jacobian(combined(slope_weights, moves), combined(slope_weights, changes), steps)
        second_order = combined(bend_weights, changes).T - jacobian @ combined(bend_weights, moves).T
        if isinstance(box, FeasibleBox):
            descent.outputs.set_known_rows(jacobian, box.linearised_at(x)[1][:, real])
        return _Pass(x, centre, jacobian, second_order[: descent.terms])

    def _publish(self, descent: TrustRegion, means: _Means, steps: np.ndarray, centre: np.ndarray) -> Linearisation:
        """Hands the means over to the uncertainty, and under random noise the last centre to the run."""
        terms, mean = descent.terms, means.mean
        self._centre = centre
        self._centres = self._centres[-1000:]
        centres = Scores.joined(self._centres)
        scores = Scores(centres.objectives.mean(axis=0)[None], centres.constraints.mean(axis=0)[None])
        errors = comparison.single_errors(scores, self.run.formulation)

        self._value = float(scores.objectives[0, 0])
        self._samples = len(centres.objectives)
        self._value_noise = descent.value_noise
        if self._random:
            # A few samples may agree by chance, or because a function with `rng` gives one round the same noise.
            independent = 2 * means.residual_noise * np.sqrt(self._value)
            self._value_noise = max(float(centres.objectives.std(ddof=1)), independent, descent.value_noise / 2)

        first_order = np.linalg.norm(mean.jacobian[:terms], axis=0) * steps
        linearisation = Linearisation(
            box=self.box,
            x=mean.x,
            error=float(errors[0]),
            residuals=mean.outputs[:terms],
            jacobian=mean.jacobian[:terms],
            steps=steps,
            central=True,
            failures=False,
            column_noise=means.column_noise,
            truncation=differences.truncation_error(first_order, means.second_order) / steps,
            value_noise=self._value_noise,
            constraints=mean.outputs[terms:],
            normals=mean.jacobian[terms:],
            is_equality=descent.outputs.is_equality,
        )

        self._uncertainty.take_replicated(linearisation, means.noise_variances(linearisation) * self._random)
        if self._random:
            in_doubt = errors[0] >= comparison.INFEASIBLE or self._is_outdone() or linearisation.spectrum.hidden.any()
            self.run.estimate = None if in_doubt else Batch(centre[None], errors, scores)
        return linearisation

    def _better_steps(self, descent: TrustRegion, means: _Means, steps: np.ndarray) -> np.ndarray:
        """Gives steps that balance noise against truncation, or `steps` itself if a change would not pay."""
        first_order = np.linalg.norm(means.mean.jacobian[: descent.terms], axis=0) * steps
        second_order = means.second_order
        noise = means.column_noise * steps

        # The scatter may be truncation, which varies with the step, or may miss noise that a whole round shares.
        level = np.linalg.norm(descent.noise.levels[: descent.terms])
        noise = np.maximum(noise, level / np.sqrt(4 * means.count)) if self._random else np.minimum(noise, level)

        # A step that has proved too long is not tried again, or noise would keep the steps from settling.
        too_curved = (second_order > 1.2 * _MOST_CURVATURE * first_order) & (second_order > 2 * noise)
        shrinking = np.maximum(_MOST_CURVATURE * first_order / (second_order + 1e-300), 0.3 if self._random else 1e-3)
        self._longest = np.where(too_curved, steps * shrinking, self._longest)

        stretch = differences.best_stretch(first_order, second_order, noise)
        better = np.minimum(steps * stretch.clip(1e-3, 4), self._longest)

        # At a kink no step is short enough, and a step that rounding swallows would show no effect at all.
        magnitudes = np.abs(means.mean.x - differences.true_zero(self.box))[self._real]
        better = np.maximum(better, _SHORTEST_STEP * (magnitudes + _SHORTEST_STEP))
        better = np.maximum(better, self.box.resolution(means.mean.x))

        # The more passes a change would throw away, the more it must gain.
        worthwhile = np.abs(np.log2(better / steps)) > (1 if means.count < _SETTLED else 1.99)
        return better if too_curved.any() or worthwhile.any() else steps
