"""DDE's tuned preset on the MONK's problems, beside backpropagation, and its accuracy against bits a weight.

Times are seconds of one core. They include the choice of the penalty, which each method makes once for all runs.
"""

import argparse
import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from ddenn.columns import stack
from ddenn.data.dataset import Dataset
from ddenn.data.monks import load_monk
from ddenn.data.options import DataOptions
from ddenn.engine.trainer import one_by_one, solo_queue
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.networks.threshold.tuning import steadiest, tuned
from ddenn.optimisers.de.settings import DDESettings

PROBLEMS = {f"MONK-{number}": load_monk(f"monk{number}", DataOptions(), integer=True, seed=0) for number in (1, 2, 3)}
BITS = ("ternary", 2, 3, 4, 6)
ADAM_WIDTHS, ADAM_PENALTIES = (10, 100), (0.01, 0.1, 0.3, 1, 3, 10)


class Outcome(NamedTuple):
    accuracy: np.ndarray
    unseen: np.ndarray
    seconds: float
    note: str = ""


def dde(data: Dataset, runs: int, **given: Any) -> Outcome:
    started, train = time.process_time(), data.train
    settings = DDESettings(**tuned(train, 2, given) | given)
    trainer = DDETrainer(settings, train, data.test, 2)
    trainer.choose(one_by_one)
    choosing = time.process_time() - started
    table = stack([trainer.measure(observed)[0] for observed in solo_queue(trainer, runs)])
    note = f"{trainer.facts['penalty']:g}, chosen in {choosing:.1f} s"
    return Outcome(table["test_accuracy"], table["unseen_accuracy"], (time.process_time() - started) / runs, note)


def adam(hidden: int, penalty: float, seed: int) -> MLPClassifier:
    return MLPClassifier(hidden, alpha=penalty, learning_rate_init=0.01, max_iter=2000, random_state=seed)


def backpropagation(data: Dataset, runs: int) -> Outcome:
    """Its width and L2 penalty are chosen as DDE's penalty is: on 8 folds of the training rows, by the same rule."""
    started, x, y = time.process_time(), data.train_x.astype(float), data.train_y
    folds = StratifiedKFold(8, shuffle=True, random_state=0)
    errors = [
        [np.sum(cross_val_predict(adam(hidden, penalty, 0), x, y, cv=folds) != y) for penalty in ADAM_PENALTIES]
        for hidden in ADAM_WIDTHS
    ]
    row, column = steadiest(np.array(errors))
    hidden, penalty = ADAM_WIDTHS[row], ADAM_PENALTIES[column]
    note = f"{penalty:g} and {hidden} hidden units, chosen in {time.process_time() - started:.1f} s"
    right = np.array([adam(hidden, penalty, run).fit(x, y).predict(data.test_x) == data.test_y for run in range(runs)])
    unseen = ~data.test_seen
    return Outcome(right.mean(axis=1), right[:, unseen].mean(axis=1), (time.process_time() - started) / runs, note)


def print_comparison(runs: int) -> None:
    print("| Problem | Method | Runs | All 432 rows, % (sd) | Unseen rows, % | Seconds a run | Penalty |")
    print("|---|---|---:|---:|---:|---:|---|")
    for name, data in PROBLEMS.items():
        outcomes = {"DDE tuned, 17-2-1": dde(data, runs), "MLP, Adam": backpropagation(data, runs)}
        for method, (accuracy, unseen, seconds, note) in outcomes.items():
            scores = f"{100 * accuracy.mean():.1f} ({100 * accuracy.std():.1f}) | {100 * unseen.mean():.1f}"
            print(f"| {name} | {method} | {len(accuracy)} | {scores} | {seconds:.2f} | {note} |", flush=True)


def print_sweep(setting: str, values: tuple[Any, ...], runs: int) -> None:
    print(f"\n| `--{setting}`, % over {runs} runs | " + " | ".join(map(str, values)) + " |")
    print("|---|" + "---:|" * len(values))
    for name, data in PROBLEMS.items():
        means = (100 * dde(data, runs, **{setting: value}).accuracy.mean() for value in values)
        print(f"| {name} | " + " | ".join(f"{mean:.1f}" for mean in means) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="runs of the comparison; the sweeps take a fifth")
    runs = parser.parse_args().runs
    with threadpool_limits(1):
        dde(PROBLEMS["MONK-1"], 1, iterations=1)  # compiles the kernels
        print_comparison(runs)
        print_sweep("bits", BITS, max(1, runs // 5))
        print_sweep("penalty", (0, 0.125, 0.25, 0.375, 0.5, 1), max(1, runs // 5))


if __name__ == "__main__":
    main()
