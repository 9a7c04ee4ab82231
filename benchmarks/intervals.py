"""How often a fit's 95% intervals hold the truth, by simulation.

Each trial draws new errors of measurement for 40 points of a exp(-k t) + c, and fits them with the default search. An
interval is the fitted value within 1.96 standard errors. Trials that give no standard errors are counted apart.

    python benchmarks/intervals.py --trials 100
"""

import argparse
import warnings

import numpy as np

import ddenn

TRUTH = np.array([2.5, 1.3, 0.5])
BOUNDS = [(0, 10), (0, 10), (-5, 5)]
DEVIATION = 0.04  # of a measurement

# The points, the errors' autocorrelation, the model's noise in each value, and that in a factor common to all.
CASES = {
    "exact model": (40, 0, 0, 0),
    "noise of 1/40": (40, 0, 0.001, 0),
    "noise of 1/4": (40, 0, 0.01, 0),
    "noise of 1": (40, 0, 0.04, 0),
    "a common factor": (40, 0, 0, 0.01),
    "correlated errors": (200, 0.76, 0, 0),
}


def model(p: np.ndarray, times: np.ndarray) -> np.ndarray:
    return p[0] * np.exp(-p[1] * times) + p[2]


def trial(case: str, seed: int, evaluations: int, declared: bool) -> tuple[np.ndarray, np.ndarray]:
    """Gives the fitted values' errors, in the standard errors given and in those for independent residuals."""
    points, rho, each, common = CASES[case]
    rng = np.random.default_rng(seed)
    times = np.linspace(0, 4, points)

    errors = rng.normal(0, DEVIATION, points)
    for place in range(1, points):
        errors[place] = rho * errors[place - 1] + np.sqrt(1 - rho**2) * errors[place]
    measured = model(TRUTH, times) + errors

    def residuals(p: np.ndarray) -> np.ndarray:
        return model(p, times) * rng.normal(1, common) + rng.normal(0, each, points) - measured

    noisy = declared and bool(each or common)
    result = ddenn.minimize(residuals, BOUNDS, residuals=True, noisy=noisy, evaluations=evaluations, seed=seed)
    return (result.x - TRUTH) / result.stderr, (result.x - TRUTH) / result.independent_stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--evaluations", type=int, default=1000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--undeclared", action="store_true", help="leave out noisy=True")
    arguments = parser.parse_args()

    warnings.filterwarnings("ignore", ".*(noise|noisy|jitter)")
    print("| Case | Trials with standard errors | Covered, % | If taken as independent, % |\n|---|--:|--:|--:|")
    for case in arguments.cases:
        trials = [
            trial(case, seed, arguments.evaluations, not arguments.undeclared) for seed in range(arguments.trials)
        ]
        given = np.array([errors for errors in trials if np.isfinite(errors).all()]).reshape(-1, 2, len(TRUTH))
        covered = 100 * (np.abs(given) < 1.96).mean(axis=(0, 2))
        print(f"| {case} | {len(given)} of {len(trials)} | {covered[0]:.1f} | {covered[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
