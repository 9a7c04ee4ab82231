"""Several evolutions side by side, each over its own stretch of the variables and with an error of its own."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.optimisers.de.evolution import DifferentialEvolution


class SeparateEvolutions:
    """An `Optimiser` whose candidates are the number of an evolution, then its variables, then zeros to fill the row.

    An evolution stops once `solved(number, evolution)` is true. The best point joins those of all evolutions, and its
    error is the sum of theirs.
    """

    def __init__(
        self, evolutions: list[DifferentialEvolution], solved: Callable[[int, DifferentialEvolution], bool]
    ) -> None:
        self.evolutions = evolutions
        self._solved = solved
        self.going = np.ones(len(evolutions), bool)
        self.iteration = 0
        self._update_best()

    def _update_best(self) -> None:
        self.best = np.concatenate([evolution.best for evolution in self.evolutions])
        self.error = sum(evolution.error for evolution in self.evolutions) + 0.0

    def ask(self) -> np.ndarray:
        numbers = np.flatnonzero(self.going)
        trials = [self.evolutions[number].ask() for number in numbers]
        width = 1 + max(evolution.space.size for evolution in self.evolutions)

        candidates = np.zeros((len(numbers), len(trials[0]), width))
        for rows, number, own in zip(candidates, numbers, trials, strict=True):
            rows[:, 0] = number
            rows[:, 1 : 1 + own.shape[1]] = own
        return candidates.reshape(-1, width)

    def tell(self, errors: np.ndarray) -> None:
        numbers = np.flatnonzero(self.going).tolist()
        for number, own in zip(numbers, errors.reshape(len(numbers), -1), strict=True):
            self.evolutions[number].tell(own)
            self.going[number] = not self._solved(number, self.evolutions[number])

        self.iteration += 1
        self._update_best()

    def observe(self) -> dict[str, Any]:
        observed = [evolution.observe() for evolution in self.evolutions]
        return {
            "diversity": np.mean([row["diversity"] for row in observed]),
            "island_errors": np.mean([row["island_errors"] for row in observed], axis=0),
            # All toss the same coins, so those that are still going have counted the most.
            "migrations": np.max([row["migrations"] for row in observed], axis=0),
        }

    def state(self) -> dict[str, Any]:
        """Joins the evolutions' states. Their shapes differ, so each entry is flattened."""
        states = [evolution.state() for evolution in self.evolutions]
        joined = {f"each_{name}": np.hstack([np.ravel(state[name]) for state in states]) for name in states[0]}
        return joined | {"going": self.going, "iteration": self.iteration}

    def restore(self, state: Mapping[str, Any]) -> None:
        offsets: dict[str, int] = {}  # into each flattened entry
        for evolution in self.evolutions:
            own = {}
            for name, template in evolution.state().items():
                start = offsets.get(name, 0)
                offsets[name] = start + np.size(template)
                own[name] = state[f"each_{name}"][start : offsets[name]].reshape(np.shape(template))
            evolution.restore(own)

        self.going = np.array(state["going"], bool)
        self.iteration = int(state["iteration"])
        self._update_best()
