"""Steps on a quadratic that is fitted to the best points so far. It needs no differences, so it can choose integers."""

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Run, Steps, faded

_FEWEST_ROWS, _MOST_ROWS = 1.8, 3  # for each term of the quadratic
_CELL = 0.01  # only the best point of each such cell is kept, or the differences of one descent would fill the fit
_RETRY_AFTER = 1.1  # with too little to fit, it waits until the run has grown by this factor
_CANDIDATES, _PROPOSED = 128, 8


class QuadraticSurrogate(GeneratorPart):
    priority, movable = 3.0, True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._pairs = np.triu_indices(self.box.size + 1)
        self._cells = np.where(self.box.integer, self.box.spacing, _CELL)
        self._seen, self._errors = list[np.ndarray](), list[np.ndarray]()

    def observe(self, batch: Batch) -> None:
        self._seen.append(batch.points)
        self._errors.append(batch.errors)

    def steps(self) -> Steps:
        fewest, idle = _FEWEST_ROWS * len(self._pairs[0]), 0
        ready_at = fewest
        while True:
            while self.run.evaluations < ready_at:
                yield None
            points, errors = self._best_points()
            if len(errors) < fewest or (proposed := self._propose(points, errors)) is None:
                ready_at = _RETRY_AFTER * self.run.evaluations
                continue
            batch = yield proposed
            idle = 0 if comparison.beats(batch.errors.min(), errors[0]) else idle + 1
            self.priority = faded(QuadraticSurrogate.priority, idle)

    def _best_points(self) -> tuple[np.ndarray, np.ndarray]:
        points, errors = np.concatenate(self._seen), np.concatenate(self._errors)
        order = comparison.ranking(errors)[: np.count_nonzero(errors < np.inf)]
        kept = order[np.sort(np.unique(self._cell_numbers(points[order]), return_index=True)[1])]
        kept = kept[: _MOST_ROWS * len(self._pairs[0])]
        self._seen, self._errors = [points[kept]], [errors[kept]]
        return points[kept], errors[kept]

    def _cell_numbers(self, points: np.ndarray) -> np.ndarray:
        """Irrational weights give each cell its own number."""
        return (np.rint(points / self._cells) * np.sqrt(np.arange(self.box.size) + np.pi)).sum(axis=1)

    def _propose(self, points: np.ndarray, errors: np.ndarray) -> np.ndarray | None:
        """The allowed points that the model ranks best, new ones first. None if the errors show no shape."""
        excess = (errors - errors[0]) / (errors[len(errors) // 2] - errors[0])
        scales = np.sqrt(((points - points[0]) ** 2).mean(axis=0)) + (self.box.spacing + _CELL) / 4
        if not excess.max() < 1e100:
            return None
        gradient, hessian = self._fit((points - points[0]) / scales, excess)
        curvatures, axes = np.linalg.eigh(hessian)
        curvatures = np.abs(curvatures) + 1e-9 * np.abs(curvatures).max() + 1e-12
        lowest = points[0] - scales * (axes @ (gradient @ axes / curvatures))
        candidates = self._near(lowest, (axes * curvatures) @ axes.T / scales / scales[:, None])
        known = np.isin(self._cell_numbers(candidates), self._cell_numbers(points))
        return candidates[known.argsort(kind="stable")[:_PROPOSED]]

    def _fit(self, offsets: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Least squares, in which better points weigh a little more. Gives the gradient and the Hessian."""
        rows, weights = np.column_stack([np.ones(len(offsets)), offsets]), (excess + 0.1) ** -0.3
        terms = rows[:, self._pairs[0]] * rows[:, self._pairs[1]] * weights[:, None]
        normal = terms.T @ terms
        normal += 1e-10 * normal.diagonal().mean() * np.eye(len(normal))
        form = np.zeros((self.box.size + 1,) * 2)
        form[self._pairs] = np.linalg.solve(normal, terms.T @ (excess * weights))
        return form[0, 1:], (form + form.T)[1:, 1:]

    def _near(self, lowest: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Distinct allowed points near the model's minimum, from the lowest up (Klein 2000).

        The coarsest variable is rounded first, with some chance, and each next one makes up for those before it.
        """
        box, order = self.box, self.box.spacing.argsort(kind="stable")
        root = np.linalg.cholesky(hessian[np.ix_(order, order)]).T
        candidates, misses = np.zeros((2, _CANDIDATES, box.size))
        heat = 10 ** self.rng.uniform(-2, 0, _CANDIDATES)
        for place, variable in reversed(list(enumerate(order))):
            values = lowest[variable] - box.low[variable] - misses @ root[place] / root[place, place]
            if spacing := box.spacing[variable]:
                values += self.rng.standard_normal(_CANDIDATES) * (heat / root[place, place] + 0.3 * spacing)
                values = np.rint(values / spacing) * spacing
            candidates[:, variable] = box.low[variable] + values.clip(0, 1)
            misses[:, place] = candidates[:, variable] - lowest[variable]
        return candidates[np.unique(((misses @ root.T) ** 2).sum(axis=1), return_index=True)[1]]
