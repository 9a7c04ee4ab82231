"""`ddenn.minimize` and its peers on the 24 BBOB functions.

A method's figure is the share of 51 targets, from 1e2 to 1e-8 above the optimum, that it reaches within a budget. The
interval is over the instances. ddenn's presets were tuned on instances 1 to 5, so those are not used.
"""

import argparse
from functools import partial

import ioh
import numpy as np
from searches import METHODS, Counted, lowest, mean_and_interval, noisy_result
from threadpoolctl import threadpool_limits

TARGETS = np.logspace(2, -8, 51)
GROUPS = {
    "all": range(1, 25),
    "not separable": range(6, 25),
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "many optima": range(15, 20),
    "irregular": range(20, 25),
}
KINDS = {
    "plain": "as they are",
    "rounded": "a method is told six digits of the distance from the optimum",
    "stepped": "each variable acts in 40 steps",
    "mixed": "four fifths of the variables are integers with 2, 4, 8 or 16 values, as in COCO's mixed-integer suite",
    "noisy": "the distance is multiplied by exp(0.3 z), with a new normal z each time; the returned point is judged",
}
STEP = 0.25


class Function(Counted):
    """The distance of one instance of a BBOB function from its optimum, which each kind leaves within reach."""

    def __init__(self, number: int, instance: int, variables: int, kind: str) -> None:
        super().__init__(self.distances, [(-5.0, 5.0)] * variables, TARGETS[-1])
        self.problem, self.kind = ioh.get_problem(number, instance, variables), kind
        self.optimum, self.least = np.array(self.problem.optimum.x), self.problem.optimum.y
        self.rng = np.random.default_rng([number, instance])
        if kind == "mixed":
            fifth = np.arange(variables) * 5 // variables
            self.integer, self.values_each = fifth < 4, 2 ** (fifth + 1)
            self.bounds[self.integer] = np.column_stack([0 * fifth, self.values_each - 1])[self.integer]

    def distances(self, rows: np.ndarray) -> np.ndarray:
        if self.kind == "stepped":
            rows = self.optimum + np.rint((rows - self.optimum) / STEP) * STEP
        if self.kind == "mixed":
            spacing = 8 / (self.values_each + 1)
            at_optimum = np.clip(np.rint((self.optimum + 4) / spacing - 1), 0, self.values_each - 1)
            rows = np.where(self.integer, self.optimum + (np.rint(rows) - at_optimum) * spacing, rows)
        return np.array(self.problem(rows.tolist())) - self.least

    def shown(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "rounded":
            return np.array([float(f"{value:.6g}") for value in values])
        if self.kind == "noisy":
            values = values * np.exp(0.3 * self.rng.standard_normal(len(values)))
        return values + self.least


def shares(method: str, number: int, instance: int, given: argparse.Namespace) -> np.ndarray:
    """The share of targets reached within each budget."""
    make, seed = partial(Function, number, instance, given.variables, given.kind), 100 * instance + number
    if given.kind == "noisy":
        distances = [noisy_result(method, make(), seed, budget) for budget in given.evaluations]
    else:
        distances = lowest(method, make, seed, given.evaluations)
    return (np.array(distances)[:, None] <= TARGETS).mean(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["ddenn", "shade"])
    parser.add_argument("--instances", nargs="+", type=int, default=range(6, 11))
    parser.add_argument("--variables", type=int, default=10)
    parser.add_argument("--evaluations", nargs="+", type=int, default=[300, 1000, 3000, 10_000, 100_000])
    parser.add_argument("--kind", choices=KINDS, default="plain", help="; ".join(map(": ".join, KINDS.items())))
    given = parser.parse_args()
    print("| Method | Functions | " + " | ".join(f"{budget:,}" for budget in given.evaluations) + " |")
    print("|---|---|" + "--:|" * len(given.evaluations))
    for method in given.methods:
        reached = np.array([[shares(method, k, i, given) for i in given.instances] for k in GROUPS["all"]])
        for group, numbers in GROUPS.items():
            cells = [mean_and_interval(each, 3) for each in reached[np.subtract(numbers, 1)].mean(axis=0).T]
            print(f"| {method} | {group} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
