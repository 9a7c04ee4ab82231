"""A parallel hill climber for very many integers or choices, such as the weights of a quantised network."""

from typing import NamedTuple

import numpy as np

from ddenn.optimisers import comparison
from ddenn.optimisers.auto.part import Batch, GeneratorPart, Run, Steps
from ddenn.optimisers.auto.tuning import HillClimber, Priority


class Move(NamedTuple):
    """New values for a few variables."""

    variables: np.ndarray
    values: np.ndarray


class ParallelHillClimber(GeneratorPart):
    """A (1+lambda) evolutionary algorithm from the run's best point, which loses none of a generation's gains.

    Only one move of a generation can be accepted. So the next generation also scores the others that gained all
    together, once by themselves and once with those that changed nothing. If they clash, it tries them one by one.
    Variables are drawn without replacement, and each goes up and down by turns, so no move comes twice in a pass.
    """

    priority = Priority.HILL_CLIMBER
    movable = True

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._integers = np.flatnonzero(self.box.integer)
        self._untried = self._integers[:0]  # in this pass through the variables
        self._directions = self.rng.choice([-1.0, 1.0], self.box.size)
        self._mutation_strength = 1.0  # the mean number of variables in a move
        self._failed_moves = 0  # since the last gain

    def steps(self) -> Steps:
        while self.run.best is None:
            yield None

        size = self.run.whole_rounds(HillClimber.GENERATION)
        parent = self.run.best
        gaining: list[Move] = []
        neutral: list[Move] = []
        clashed: list[Move] = []
        while True:
            if self.run.gap_to_best(parent.errors[0]) > 0:
                parent = self.run.best

            merged = [moves for moves in (gaining, neutral and gaining + neutral) if moves]
            retried = clashed[: size // 4]
            new = [self._random_move(parent.points[0]) for _ in range(size - len(merged) - len(retried))]
            offspring = [*merged, *([move] for move in retried + new)]
            batch = yield np.array([_moved(parent.points[0], moves) for moves in offspring])

            # Merged moves come first, so they win ties, and the search drifts quickly over a plateau.
            winner = comparison.best(batch.errors)
            gains = comparison.beats(batch.errors, parent.errors[0])
            ties = batch.errors == parent.errors[0]
            clashed = gaining if len(gaining) > 1 and not gains[0] else []

            # The first offspring has the gains of the generation before, and the second may have them too.
            rows = [0] * bool(gaining and winner >= len(merged)) + list(range(len(merged), size))
            gaining = [move for row in rows if gains[row] and row != winner for move in offspring[row]]
            neutral = [offspring[row][0] for row in range(len(merged), size) if ties[row] and row != winner]

            self._adapt(batch, parent, len(new))
            if comparison.accepts(batch.errors[winner], parent.errors[0]):
                parent = batch.rows([winner])

    def _adapt(self, batch: Batch, parent: Batch, new: int) -> None:
        """Adapts the mutation strength to the share of the last `new` points that did no harm, and the priority."""
        harmless = comparison.accepts(batch.errors[-new:], parent.errors[0]).mean()
        strength = self._mutation_strength * np.exp(HillClimber.SPEED * (harmless - HillClimber.TARGET_SUCCESS))
        self._mutation_strength = min(max(strength, 1.0), len(self._integers) / 2)

        # Two passes without a gain have tried each variable in both directions.
        was_idle = self._failed_moves > 2 * len(self._integers)
        self._failed_moves = 0 if batch.errors.min() < parent.errors[0] else self._failed_moves + new
        is_idle = self._failed_moves > 2 * len(self._integers)
        if is_idle and not was_idle:
            self.run.minima.append(float(parent.errors[0]))
        self.priority = Priority.IDLE_HILL_CLIMBER if is_idle else Priority.HILL_CLIMBER

    def _random_move(self, point: np.ndarray) -> Move:
        """Moves the next variables of the pass. Most steps are of 1, and a choice goes to any other."""
        count = int(self._mutation_strength + self.rng.random())
        if len(self._untried) < count:
            self._untried = self.rng.permutation(self._integers)
        variables = self._untried[:count]
        self._untried = self._untried[count:]
        self._directions[variables] *= -1

        # These are in whole units, counted from the lower bound.
        low = self.box.low[variables]
        widths = self.box.widths[variables]
        old = np.rint((point[variables] - low) * widths)
        draws = self.rng.random(count)

        steps = self._directions[variables] * np.floor(np.maximum(widths / 4, 1) ** draws**2)
        new = np.where((old + steps < 0) | (old + steps > widths), old - steps, old + steps)
        other_choice = (old + 1 + np.floor(draws * widths)) % (widths + 1)
        return Move(variables, low + np.where(self.box.unordered[variables], other_choice, new) / widths)


def _moved(point: np.ndarray, moves: list[Move]) -> np.ndarray:
    point = point.copy()
    for variables, values in moves:
        point[variables] = values
    return point
