"""`ddenn cpso --bits` with the tuned preset, beside straight-through Adam and PolyStep.

    python benchmarks/integer_networks.py images             # MNIST, or with --problem a folder of IDX files
    python benchmarks/integer_networks.py shapes             # more bits and more layers
    python benchmarks/integer_networks.py race               # the time to 97.5%
    python benchmarks/integer_networks.py tables FOLDER      # CSV files with a column "label"

The peers are tuned on validation rows for each problem, which ddenn is not. Seconds are processor time on one core,
from loaded rows to a trained network. Tuning, compilation and the scoring of test rows are left out for all.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from straight_through import StraightThrough, by_seconds, by_steps
from threadpoolctl import threadpool_limits

from ddenn.columns import stack
from ddenn.data.dataset import Dataset
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.engine.trainer import solo_queue
from ddenn.networks.integer.kernels.worker import Job
from ddenn.networks.integer.trainer import IntegerTrainer
from ddenn.networks.mlp.trainer import settings_for

TERNARY = {"bits": "ternary", "hidden": 1024}
SHAPES = [{"bits": 4, "hidden": 1024}, {"bits": 6, "hidden": 1024}, {"bits": "ternary", "hidden": (1024, 256)}]
TABLE_SHAPES = {"Ternary, the default width": {"bits": "ternary"}, "6 bits, 64,32": {"bits": 6, "hidden": (64, 32)}}
GOAL = 97.5
LOSSES = ("hinge", "cross-entropy")
TUNING_SECONDS = 4


class Outcome(NamedTuple):
    accuracy: float  # in percent
    seconds: float


def load(problem: str | Path, **options: Any) -> Dataset:
    return load_problem(str(problem), DataOptions(**options), integer=True, seed=0, uneven=True)


def trainer_on(data: Dataset, given: dict[str, Any], test_rows: int | None = None) -> IntegerTrainer:
    settings = settings_for("tuned", data.train, len(data.encoder.classes), given)
    return IntegerTrainer(settings, data.train, data.test.take(slice(test_rows)), data.encoder)


def accuracy_of(job: Job, weights: np.ndarray, data: Dataset) -> float:
    return 100 * float(np.mean(job.scales.network.predict(weights, data.test_x) == data.test_y))


def run_ddenn(data: Dataset, given: dict[str, Any], seed: int = 0) -> Outcome:
    started = time.process_time()
    trainer = trainer_on(data, given | {"seed": seed}, test_rows=0)
    (weights,) = stack([trainer.measure(observed)[0] for observed in solo_queue(trainer, 1)])["weights"]
    seconds = time.process_time() - started
    return Outcome(accuracy_of(trainer.job, weights, data), seconds)


class Adam(NamedTuple):
    loss: str
    rate: float
    batch: int

    def run(self, data: Dataset, given: dict, schedule: Callable[[], Iterator[float]], seed: int = 0) -> Outcome:
        job = trainer_on(data, given | {"seed": seed, "focus_rows": self.batch}).job
        started = time.process_time()
        weights = StraightThrough(self.loss, self.rate).train(job, schedule())
        seconds = time.process_time() - started
        return Outcome(accuracy_of(job, weights, data), seconds)


def tuned_adam(
    validation: Dataset, given: dict, schedule: Callable[[], Iterator[float]], rates: tuple, batches: tuple = (256,)
) -> Adam:
    """Tunes the loss and the rate, and then the batch."""

    def best(grid: list[Adam]) -> Adam:
        for adam in grid:
            if adam not in found:
                found[adam] = adam.run(validation, given, schedule).accuracy
        return max(grid, key=found.__getitem__)

    found: dict[Adam, float] = {}
    chosen = best([Adam(loss, rate, batches[0]) for loss, rate in itertools.product(LOSSES, rates)])
    return best([chosen._replace(batch=batch) for batch in batches])


def show(name: str, outcomes: list[Outcome]) -> Outcome:
    mean = Outcome(*np.mean(outcomes, axis=0))
    each = ", ".join(f"{outcome.accuracy:.2f}" for outcome in outcomes)
    print(f"| {name} | {mean.accuracy:.2f} | {each} | {mean.seconds:.1f} |", flush=True)
    return mean


def begin_images(options: argparse.Namespace) -> tuple[Dataset, Dataset]:
    """Gives the problem, and the same with validation rows in place of its test rows."""
    data, validation = (load(options.problem, image_size=28, validation=share) for share in (None, 1 / 6))
    run_ddenn(data, {"bits": "ternary", "hidden": 1, "iterations": 1})  # compiles the kernels
    print("| Trainer | Test accuracy, % | Of each seed | Seconds |\n|---|--:|---|--:|")
    return data, validation


def images(options: argparse.Namespace) -> None:
    """Each peer gets the time that ddenn has taken."""
    (data, validation), seeds = begin_images(options), range(options.seeds)
    seconds = show("ddenn", [run_ddenn(data, TERNARY, seed) for seed in seeds]).seconds

    adam = tuned_adam(validation, TERNARY, partial(by_seconds, TUNING_SECONDS), (0.03, 0.1))
    show(str(adam), [adam.run(data, TERNARY, partial(by_seconds, seconds), seed) for seed in seeds])

    if options.polystep:
        from polystep_peer import PolyStep

        for threshold in (True, False):
            grid = [PolyStep(threshold, *choice) for choice in itertools.product((64, 256), (4, 16))]
            peer = max(grid, key=lambda peer: peer.accuracy(trainer_on(validation, TERNARY).job, TUNING_SECONDS))
            jobs = (trainer_on(data, TERNARY | {"seed": seed}).job for seed in range(options.polystep))
            show(str(peer), [Outcome(100 * peer.accuracy(job, seconds), seconds) for job in jobs])


def shapes(options: argparse.Namespace) -> None:
    data, _ = begin_images(options)
    for given in (SHAPES[place] for place in options.shapes):
        show(f"ddenn, {given}", [run_ddenn(data, given, seed) for seed in range(options.seeds)])


def race(options: argparse.Namespace) -> None:
    """Steps shrink to zero over a run, so each length is a run of its own. The time to the goal lies between two."""
    (data, validation), seeds = begin_images(options), range(options.seeds)
    adam = tuned_adam(validation, TERNARY, partial(by_seconds, TUNING_SECONDS), (0.1, 0.05, 0.2), (256, 128, 512))
    trainers = {
        "ddenn": lambda steps, seed: run_ddenn(data, TERNARY | {"iterations": steps}, seed),
        str(adam): lambda steps, seed: adam.run(data, TERNARY, partial(by_steps, steps), seed),
    }

    for name, run in trainers.items():
        means: list[Outcome] = []
        while not means or means[-1].accuracy < GOAL:
            steps = round(80 * 1.4 ** len(means))
            means.append(show(f"{name}, {steps} steps", [run(steps, seed) for seed in seeds]))
        print(f"| {name}, interpolated | {GOAL} | | {np.interp(GOAL, *np.transpose(means[-2:])):.1f} |", flush=True)


def tables(options: argparse.Namespace) -> None:
    """A fifth of each table is held out. Adam is tuned for each table and shape, and takes as many steps as ddenn."""
    print("| Table | " + " | ".join(f"{name}: ddenn | Adam" for name in TABLE_SHAPES) + " |")
    print("|---|" + "--:|--:|" * len(TABLE_SHAPES))
    schedule, lines = partial(by_steps, 1000), {}

    def compare(data: Dataset, validation: Dataset, given: dict) -> np.ndarray:
        adam, seeds = tuned_adam(validation, given, schedule, (0.02, 0.07)), range(options.seeds)
        return np.mean([[run_ddenn(data, given, seed), adam.run(data, given, schedule, seed)] for seed in seeds], 0)

    for path in sorted(options.folder.glob("*.csv")):
        problems = [load(path, target="label", validation=share) for share in (None, 0.25)]
        lines[path.stem] = np.concatenate([compare(*problems, given) for given in TABLE_SHAPES.values()])
        print(f"| {path.stem} | " + " | ".join(f"{value:.1f}" for value in lines[path.stem][:, 0]) + " |", flush=True)

    for name, means in zip(("Mean", "Seconds a run"), np.mean(list(lines.values()), axis=0).T, strict=True):
        print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in means) + " |")


def main() -> None:
    parts = {part.__name__: part for part in (images, shapes, race, tables)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path, help="of the tables")
    parser.add_argument("--problem", default="mnist")
    parser.add_argument("--shapes", type=int, nargs="+", default=range(len(SHAPES)), help="places in SHAPES")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--polystep", type=int, default=0, metavar="SEEDS", help="also run PolyStep, so many times")
    options = parser.parse_args()
    if options.part == "tables" and not options.folder:
        parser.error("tables needs a folder")

    torch.set_num_threads(1)
    with threadpool_limits(1):
        parts[options.part](options)


if __name__ == "__main__":
    main()
