"""Time DDE under each topology of migration, on one core: 16 runs of MONK-3 with the paper's other settings.

The topologies take turns, and each figure is the processor time of the quickest of 5 tries. It includes the trace, and
leaves out compiling and set-up. A topology changes when runs stop, so the second pair of columns gives all the same
number of generations.
"""

import time
from dataclasses import replace

from ddenn.data.monks import load_monk
from ddenn.data.options import DataOptions
from ddenn.engine.trainer import solo_queue
from ddenn.networks.threshold.trainer import DDETrainer
from ddenn.optimisers.de.migration import TOPOLOGIES
from ddenn.optimisers.de.settings import DDESettings

MONK = load_monk("monk3", DataOptions(), integer=True, seed=0)
RUNS, TRIES = 16, 5
WORKS = DDESettings(), DDESettings(iterations=1000, stop_error=0)


def seconds(settings: DDESettings) -> float:
    trainer = DDETrainer(settings, MONK.train, MONK.test, 2)
    started = time.process_time()
    for observed in solo_queue(trainer, RUNS):
        trainer.measure(observed)
    return time.process_time() - started


def quickest(settings: DDESettings) -> dict[str, float]:
    tries = [{name: seconds(replace(settings, migration=name)) for name in TOPOLOGIES} for _ in range(TRIES)]
    return {name: min(times[name] for times in tries) for name in TOPOLOGIES}


def main() -> None:
    columns = [quickest(settings) for settings in WORKS]
    print("| `--migration` | Seconds | Times the ring's | Seconds for 1,000 generations | Times the ring's |")
    print("|---|" + "--:|" * 4)
    for name in TOPOLOGIES:
        cells = (f"{times[name]:.3f} | {times[name] / times['ring']:.2f}" for times in columns)
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
