"""CPSO's tuned preset on MNIST, beside backpropagation on the same 196-100-10 network.

CPSO's constants were chosen on the last 10,000 training rows, so Adam's are too. Seconds are those of one core, from
loaded data to a trained network; for ddenn they include the trace. Tuning and compilation are left out for both.
"""

import argparse
import itertools
import time
from statistics import mean
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from ddenn.columns import stack
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.data.rows import Rows
from ddenn.engine.trainer import solo_queue
from ddenn.networks.mlp import trainer as mlp
from ddenn.optimisers.pso.settings import CPSOSettings

DATA = load_problem("mnist", DataOptions(), integer=False, seed=0)
TRAIN, TEST = DATA.train, DATA.test
RATES, PENALTIES, TUNING_EPOCHS = (0.003, 0.01, 0.03), (0.0001, 0.01, 0.03), 5


class Adam(NamedTuple):
    """It gets what CPSO has: centred inputs in float32, and steps that shrink to zero over the run."""

    rate: float
    penalty: float

    def accuracy(self, epochs: int, seed: int, train: Rows = TRAIN, test: Rows = TEST) -> float:
        centre, generator = train.x.mean(axis=0), np.random.RandomState(seed)
        network = MLPClassifier(alpha=self.penalty, learning_rate_init=self.rate, random_state=generator)
        x = train.x - centre
        for epoch in range(epochs):
            network.partial_fit(x, train.y, classes=np.arange(10))
            # scikit-learn has no schedule for Adam, so the rate is set from outside.
            network._optimizer.learning_rate_init = self.rate * (1 - (epoch + 1) / epochs)
        return network.score(test.x - centre, test.y)


def tuned_adam() -> Adam:
    fitted, held_out = (Rows(TRAIN.x[rows], TRAIN.y[rows]) for rows in (slice(50_000), slice(50_000, None)))
    grid = itertools.starmap(Adam, itertools.product(RATES, PENALTIES))
    return max(grid, key=lambda adam: adam.accuracy(TUNING_EPOCHS, 0, fitted, held_out))


def cpso_accuracy(iterations: int, seed: int) -> float:
    settings = mlp.settings_for("tuned", TRAIN, 10, {"iterations": iterations, "seed": seed})
    assert isinstance(settings, CPSOSettings)
    trainer = mlp.trainer_for(settings, TRAIN, TEST, DATA.encoder)
    return stack([trainer.measure(observed)[0] for observed in solo_queue(trainer, 1)])["test_accuracy"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds, adam = range(parser.parse_args().seeds), tuned_adam()
    cpso_accuracy(1, 0)  # compiles the kernels
    rows = [(f"CPSO, {iterations} iterations", cpso_accuracy, iterations) for iterations in (150, 300, 1000)]
    rows += [(f"Adam, {epochs} epochs", adam.accuracy, epochs) for epochs in (5, 10, 30)]
    print("| Method | Test accuracy, % | Of each seed | Seconds of one core |\n|---|--:|---|--:|")
    for name, method, length in rows:
        started = time.process_time()
        accuracies = [100 * method(length, seed) for seed in seeds]
        each, seconds = ", ".join(f"{value:.2f}" for value in accuracies), time.process_time() - started
        print(f"| {name} | {mean(accuracies):.2f} | {each} | {seconds / len(seeds):.1f} |", flush=True)
    print(f"\nAdam's rate is {adam.rate:g}, and its L2 penalty {adam.penalty:g}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
