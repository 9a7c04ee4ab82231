"""Controllers for MountainCar-v0, trained on a few random episodes at a time and tested on 500 others.

The environment is a compiled copy of Gymnasium's, which is checked against it first. A controller is a network with 2
inputs, 4 hidden units and 3 outputs. Its error is the mean number of steps to the flag; an episode that never gets
there counts 200, and a little more the lower the car stayed.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import cma
import gymnasium
import numba
import numpy as np
from searches import mean_and_interval

import ddenn

HIDDEN, WEIGHTS, BOUND, MOST_STEPS, EPISODES = 4, 27, 2.0, 200, 3
TEST_STARTS = np.random.default_rng(2**40).uniform(-0.6, -0.4, 500)


@numba.njit
def action(weights: np.ndarray, position: float, speed: float) -> int:
    left, still, right = weights[-3], weights[-2], weights[-1]
    for unit in range(HIDDEN):
        w = weights[6 * unit : 6 * unit + 6]
        level = np.tanh(w[0] * position / 1.2 + w[1] * speed / 0.07 + w[2])
        left, still, right = left + w[3] * level, still + w[4] * level, right + w[5] * level
    return 0 if left >= max(still, right) else 1 if still >= right else 2


@numba.njit
def episode(weights: np.ndarray, position: float) -> tuple[int, float]:
    """The steps taken, and by how much the car fell short of the flag."""
    speed, highest = 0.0, position
    for step in range(MOST_STEPS):
        speed += (action(weights, position, speed) - 1) * 0.001 - 0.0025 * np.cos(3 * position)
        speed = min(max(speed, -0.07), 0.07)
        position = max(position + speed, -1.2)
        speed = 0.0 if position == -1.2 and speed < 0 else speed
        highest = max(highest, position)
        if position >= 0.5:
            return step + 1, 0.0
    return MOST_STEPS, 0.5 - highest


def errors(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    starts = rng.uniform(-0.6, -0.4, EPISODES)
    return np.array([sum(sum(episode(weights, start)) for start in starts) for weights in rows]) / EPISODES


def check_the_copy(weights: np.ndarray) -> None:
    environment = gymnasium.make("MountainCar-v0")
    for seed in range(5):
        environment.reset(seed=seed)
        start, steps, ended = environment.unwrapped.state[0], 0, False
        while not ended:
            ended, steps = any(environment.step(action(weights, *environment.unwrapped.state))[2:4]), steps + 1
        assert steps == episode(weights, start)[0]


def by_ddenn(budget: int, seed: int, **settings: Any) -> tuple[np.ndarray, float]:
    bounds = [(-BOUND, BOUND)] * WEIGHTS
    result = ddenn.minimize(errors, bounds, vectorized=True, evaluations=budget, seed=seed, **settings)
    return result.x, result.fun


def by_pycma(budget: int, seed: int, spread: float) -> tuple[np.ndarray, float]:
    """Gives the mean of its distribution, as its manual advises under noise. A generation meets the same episodes."""
    options = {"bounds": [-BOUND, BOUND], "popsize": 16, "seed": seed + 1, "verbose": -9}
    search, rng = cma.CMAEvolutionStrategy(np.zeros(WEIGHTS), spread, options), np.random.default_rng(seed)
    while search.countevals + 16 <= budget:
        candidates = search.ask()
        search.tell(candidates, errors(np.array(candidates), rng).tolist())
    return np.array(search.result.xfavorite), np.nan


METHODS: dict[str, Callable[[int, int], tuple[np.ndarray, float]]] = {
    "ddenn": by_ddenn,
    "shade": partial(by_ddenn, strategy="current-to-pbest"),
    "pycma": partial(by_pycma, spread=0.8),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--evaluations", nargs="+", type=int, default=[2000, 4000])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    given = parser.parse_args()
    print("| Method | Evaluations | Steps on new episodes | `fun` less that |\n|---|--:|--:|--:|")
    for method in given.methods:
        for budget in given.evaluations:
            controllers, claimed = zip(*(METHODS[method](budget, seed) for seed in given.seeds), strict=True)
            check_the_copy(controllers[0])
            steps = np.array([np.mean([episode(x, start)[0] for start in TEST_STARTS]) for x in controllers])
            cells = mean_and_interval(steps, 1), mean_and_interval(claimed - steps, 1)
            print(f"| {method} | {budget:,} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
