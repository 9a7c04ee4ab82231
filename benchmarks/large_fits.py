"""`ddenn.minimize(..., residuals=True)` beside DFO-LS on smooth fits of 30 parameters.

The figure is the number of evaluations until the sum of squares is within a thousandth of its least value, which SciPy
finds from the true parameters. The measurements have noise. ddenn scores 16 points at once. DFO-LS scores one at a
time, from the middle of the box, with its defaults on scaled variables. ddenn was tuned on seeds from 100.

    python benchmarks/large_fits.py
"""

import argparse
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

import ddenn

Model = Callable[[np.ndarray], np.ndarray]  # of parameters between 0 and 1


def pipes(size: int, rng: np.random.Generator) -> Model:
    """Gives the heads along a tree of pipes under four loads, by Hazen and Williams, for the pipes' roughnesses."""
    paths = np.eye(size)
    for pipe in range(1, size):
        paths[pipe] += paths[rng.integers(max(pipe - 4, 0), pipe)]
    flows = rng.uniform(0.2, 1, (4, size)) @ paths
    return lambda p: ((flows / flows.mean(axis=0) / (0.6 + 0.9 * p)) ** 1.852 @ paths.T).ravel()


def conduction(size: int, rng: np.random.Generator) -> Model:
    """Gives the temperatures of a cooled rod under three sources, for its segments' log conductivities."""
    gradient = np.diff(np.eye(size + 1), axis=0)
    sources = rng.normal(size=(size + 1, 3))
    return lambda p: np.linalg.solve(gradient.T * np.exp(3 * p) @ gradient + np.eye(size + 1), sources).ravel()


def peaks(size: int, rng: np.random.Generator) -> Model:
    """Gives a spectrum, for the height, the place and the width of each of its overlapping peaks."""
    axis = np.linspace(-1, size // 3, 200)[:, None]

    def spectrum(p: np.ndarray) -> np.ndarray:
        height, shift, width = p[: size // 3 * 3].reshape(3, -1)
        return np.exp(-(((axis - np.arange(size // 3) - 0.6 * (shift - 0.5)) / (0.2 + 0.3 * width)) ** 2)) @ (
            0.5 + height
        )

    return spectrum


def saturation(size: int, rng: np.random.Generator) -> Model:
    """Gives saturating responses to mixtures of the parameters, whose effects span a factor of 30."""
    mixing = rng.normal(size=(3 * size, size)) * np.logspace(-1.5, 0, size)
    return lambda p: np.tanh(1.5 * mixing @ (p - 0.4))


MODELS = (pipes, conduction, peaks, saturation)


class Solved(Exception):
    """The fit has come near enough to its minimum."""


class Fit:
    """Residuals that count their own evaluations."""

    def __init__(self, make: Callable[[int, np.random.Generator], Model], size: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.size, self.model, self.count = size, make(size, rng), 0

        truth = rng.uniform(0.1, 0.9, size)
        exact = self.model(truth)
        self.measured = exact + 0.005 * exact.std() * rng.normal(size=len(exact))
        self.least = 2 * least_squares(lambda p: self.model(p) - self.measured, truth, bounds=(0, 1), ftol=1e-12).cost

    def __call__(self, p: np.ndarray) -> np.ndarray:
        self.count += 1
        residuals = self.model(p) - self.measured
        if residuals @ residuals <= 1.001 * self.least:
            raise Solved
        return residuals


def by_ddenn(fit: Fit, seed: int, budget: int) -> None:
    ddenn.minimize(fit, [(0, 1)] * fit.size, residuals=True, evaluations=budget, seed=seed)


def by_dfols(fit: Fit, seed: int, budget: int) -> None:
    import dfols

    bounds = np.zeros(fit.size), np.ones(fit.size)
    dfols.solve(fit, np.full(fit.size, 0.5), bounds=bounds, maxfun=budget, do_logging=False)


METHODS = {"ddenn": by_ddenn, "dfo-ls": by_dfols}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--parameters", type=int, default=30)
    parser.add_argument("--evaluations", type=int, default=2000)
    given = parser.parse_args()

    print("| Method | " + " | ".join(make.__name__ for make in MODELS) + " |\n|---|" + "--:|" * len(MODELS))
    for name in given.methods:
        cells = []
        for make in MODELS:
            counts = []
            for seed in given.seeds:
                fit = Fit(make, given.parameters, seed)
                with suppress(Solved):
                    METHODS[name](fit, seed, given.evaluations)
                    fit.count = 0
                counts.append(str(fit.count or "never"))
            cells.append(", ".join(counts))
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
