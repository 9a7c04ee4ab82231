"""CPSO's tuned preset on MNIST, beside backpropagation on the same network.

Seconds are those of training, which for ddenn include its trace and its saves.
"""

import time
import warnings
from statistics import mean

from commands import train
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem

TUNED = "cpso mnist --preset tuned"


def cpso(flags: str, seed: int) -> tuple[float, float]:
    cost = train(f"{TUNED} {flags} --seed {seed}")
    return cost.accuracy, cost.search


def adam(image_size: int, epochs: int, seed: int) -> tuple[float, float]:
    """scikit-learn's defaults: 100 ReLU units, and at most 200 epochs."""
    data = load_problem("mnist", DataOptions(image_size=image_size), integer=False, seed=0)
    train_x, test_x = (data.train_x + 1) / 2, (data.test_x + 1) / 2
    started = time.process_time()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network = MLPClassifier(max_iter=epochs, random_state=seed).fit(train_x, data.train_y)
    seconds = time.process_time() - started
    return network.score(test_x, data.test_y), seconds


def main() -> None:
    train(f"{TUNED} --iterations 1")  # compiles the kernels
    rows = {
        "196-100-10 | CPSO, `--iterations 700`": (3, cpso, "--iterations 700"),
        "196-100-10 | CPSO, `--iterations 1500`": (3, cpso, "--iterations 1500"),
        "196-100-10 | CPSO, the preset's 10,000": (3, cpso, ""),
        "196-100-10 | Adam, 10 epochs": (3, adam, 14, 10),
        "196-100-10 | Adam, 30 epochs": (3, adam, 14, 30),
        "196-100-10 | Adam, until it stops": (3, adam, 14, 200),
        "784-100-10 | CPSO, the preset's 10,000": (1, cpso, "--image-size 28"),
        "784-100-10 | Adam, until it stops": (1, adam, 28, 200),
    }
    print("| Network | Method | Test accuracy, % | Of each seed | Seconds of one core |\n|---|---|---:|---|---:|")
    for name, (seeds, method, *arguments) in rows.items():
        accuracies, seconds = zip(*(method(*arguments, seed) for seed in range(seeds)), strict=True)
        each = ", ".join(f"{100 * accuracy:.2f}" for accuracy in accuracies)
        print(f"| {name} | {100 * mean(accuracies):.2f} | {each} | {mean(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
