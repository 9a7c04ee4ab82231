"""Several evolutions side by side, each over its own stretch of the variables and with an error of its own."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddenn.optimisers.de.evolution import DifferentialEvolution


class SeparateEvolutions:
    """An optimiser whose candidates are the number of an evolution, then its variables, then zeros to fill the row.

    An evolution asks for no more once `solved` says so of it and its number.
    """

    def __init__(
        self, evolutions: list[DifferentialEvolution], solved: Callable[[int, DifferentialEvolution], bool]
    ) -> None:
        self.evolutions, self._solved = evolutions, solved
        self.going = np.ones(len(evolutions), bool)
        self.iteration = 0
        self._gather()

    def _gather(self) -> None:
        self.best = np.concatenate([evolution.best for evolution in self.evolutions])
        self.error = sum(evolution.error for evolution in self.evolutions) + 0.0

    def ask(self) -> np.ndarray:
        asked = {number: self.evolutions[number].ask() for number in np.flatnonzero(self.going)}
        width = max(evolution.space.size for evolution in self.evolutions)
        candidates = np.zeros((len(asked), len(next(iter(asked.values()))), 1 + width))
        for rows, (number, trials) in zip(candidates, asked.items(), strict=True):
            rows[:, 0], rows[:, 1 : 1 + trials.shape[1]] = number, trials
        return candidates.reshape(-1, 1 + width)

    def tell(self, errors: np.ndarray) -> None:
        numbers = np.flatnonzero(self.going).tolist()
        for number, own in zip(numbers, errors.reshape(len(numbers), -1), strict=True):
            self.evolutions[number].tell(own)
            self.going[number] = not self._solved(number, self.evolutions[number])
        self.iteration += 1
        self._gather()

    def observe(self) -> dict[str, Any]:
        observed = [evolution.observe() for evolution in self.evolutions]
        return {
            "diversity": np.mean([row["diversity"] for row in observed]),
            "island_errors": np.mean([row["island_errors"] for row in observed], axis=0),
            # All toss the same coins, so those that are still going have counted the most.
            "migrations": np.max([row["migrations"] for row in observed], axis=0),
        }

    def state(self) -> dict[str, Any]:
        states = [evolution.state() for evolution in self.evolutions]
        joined = {f"each_{name}": np.hstack([np.ravel(state[name]) for state in states]) for name in states[0]}
        return joined | {"going": self.going, "iteration": self.iteration}

    def restore(self, state: Mapping[str, Any]) -> None:
        taken: dict[str, int] = {}
        for evolution in self.evolutions:
            own = {}
            for name, value in evolution.state().items():
                start = taken.get(name, 0)
                taken[name] = start + np.size(value)
                own[name] = state[f"each_{name}"][start : taken[name]].reshape(np.shape(value))
            evolution.restore(own)
        self.going, self.iteration = np.array(state["going"], bool), int(state["iteration"])
        self._gather()
