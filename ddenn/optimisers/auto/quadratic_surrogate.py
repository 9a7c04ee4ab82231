"""A search on a quadratic surrogate of the best points so far. It needs no gradient, so it can choose integers."""

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Run, Steps, faded
from ddenn.optimisers.auto.tuning import Priority, Surrogate


class QuadraticSurrogate(GeneratorPart):
    """Fits a full quadratic to the best points of all parts, and scores the allowed points nearest to its minimum."""

    priority = Priority.SURROGATE
    movable = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._terms = np.triu_indices(self.box.size + 1)  # the two factors of each term; factor 0 is the constant 1
        self._cell_widths = np.where(self.box.integer, self.box.spacing, Surrogate.CELL)
        self._seen_points: list[np.ndarray] = []
        self._seen_errors: list[np.ndarray] = []

    def observe(self, batch: Batch) -> None:
        self._seen_points.append(batch.points)
        self._seen_errors.append(batch.errors)

    def steps(self) -> Steps:
        min_points = Surrogate.MIN_POINTS_PER_TERM * len(self._terms[0])
        ready_at = min_points
        failures = 0
        while True:
            while self.run.evaluations < ready_at:
                yield None

            points, errors = self._training_set()
            proposed = self._propose(points, errors) if len(errors) >= min_points else None
            if proposed is None:
                ready_at = Surrogate.RETRY_AFTER * self.run.evaluations
                continue

            batch = yield proposed
            failures = 0 if comparison.beats(batch.errors.min(), errors[0]) else failures + 1
            self.priority = faded(Priority.SURROGATE, failures)

    def _training_set(self) -> tuple[np.ndarray, np.ndarray]:
        """Gives the best points, one from each cell and best first, with their errors. It forgets all others."""
        points = np.concatenate(self._seen_points)
        errors = np.concatenate(self._seen_errors)

        order = comparison.ranking(errors)[: np.count_nonzero(errors < np.inf)]
        _, first_in_cell = np.unique(self._cell_keys(points[order]), return_index=True)
        kept = order[np.sort(first_in_cell)][: Surrogate.MAX_POINTS_PER_TERM * len(self._terms[0])]

        self._seen_points = [points[kept]]
        self._seen_errors = [errors[kept]]
        return points[kept], errors[kept]

    def _cell_keys(self, points: np.ndarray) -> np.ndarray:
        """Gives a number for each point's cell. Irrational weights keep the numbers of different cells apart."""
        return (np.rint(points / self._cell_widths) * np.sqrt(np.arange(self.box.size) + np.pi)).sum(axis=1)

    def _propose(self, points: np.ndarray, errors: np.ndarray) -> np.ndarray | None:
        """Gives the allowed points that the model ranks best, new ones first, or None if the errors show no shape."""
        excess = (errors - errors[0]) / (errors[len(errors) // 2] - errors[0])
        if not excess.max() < 1e100:
            return None

        offsets = points - points[0]
        scales = np.sqrt((offsets**2).mean(axis=0)) + (self.box.spacing + Surrogate.CELL) / 4
        gradient, hessian = self._fit(offsets / scales, excess)

        # Absolute eigenvalues make the model convex, so that it has a minimum.
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        eigenvalues = np.abs(eigenvalues) + 1e-9 * np.abs(eigenvalues).max() + 1e-12
        minimum = points[0] - scales * (eigenvectors @ (gradient @ eigenvectors / eigenvalues))
        convex_hessian = (eigenvectors * eigenvalues) @ eigenvectors.T / scales / scales[:, None]

        candidates = self._sample_lattice(minimum, convex_hessian)
        is_known = np.isin(self._cell_keys(candidates), self._cell_keys(points))
        return candidates[is_known.argsort(kind="stable")[: Surrogate.PROPOSED]]

    def _fit(self, offsets: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the gradient and Hessian of a ridge regression, in which better points weigh a little more."""
        factors = np.column_stack([np.ones(len(offsets)), offsets])
        weights = (excess + 0.1) ** -0.3
        design = factors[:, self._terms[0]] * factors[:, self._terms[1]] * weights[:, None]

        normal = design.T @ design
        normal += 1e-10 * normal.diagonal().mean() * np.eye(len(normal))

        coefficients = np.zeros((self.box.size + 1, self.box.size + 1))
        coefficients[self._terms] = np.linalg.solve(normal, design.T @ (excess * weights))
        return coefficients[0, 1:], (coefficients + coefficients.T)[1:, 1:]

    def _sample_lattice(self, minimum: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Draws distinct allowed points near the model's minimum, and sorts them by the model (Klein 2000).

        The coarsest variable is rounded first, at random, and each next one makes up for those before it.
        """
        box = self.box
        order = box.spacing.argsort(kind="stable")
        root = np.linalg.cholesky(hessian[np.ix_(order, order)]).T

        candidates = np.zeros((Surrogate.CANDIDATES, box.size))
        offsets = np.zeros((Surrogate.CANDIDATES, box.size))  # from the minimum, with the variables in `order`
        temperatures = 10 ** self.rng.uniform(-2, 0, Surrogate.CANDIDATES)
        for place, variable in reversed(list(enumerate(order))):
            # The minimum along this variable, given those that have been rounded. It is measured from the lower bound.
            values = minimum[variable] - box.low[variable] - offsets @ root[place] / root[place, place]

            if box.integer[variable]:
                spacing = box.spacing[variable]
                deviations = temperatures / root[place, place] + 0.3 * spacing
                values += self.rng.standard_normal(Surrogate.CANDIDATES) * deviations
                values = np.rint(values / spacing) * spacing

            candidates[:, variable] = box.low[variable] + values.clip(0, 1)
            offsets[:, place] = candidates[:, variable] - minimum[variable]

        _, distinct = np.unique(((offsets @ root.T) ** 2).sum(axis=1), return_index=True)
        return candidates[distinct]
