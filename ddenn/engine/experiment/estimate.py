"""How long a run will take on one core, from a short measurement."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ddenn.engine.experiment.forecast import trace_rows
from ddenn.engine.setup import Setup
from ddenn.engine.trainer import Trainer, one_by_one, solo_search
from ddenn.kernels.clock import working_clock

_SAMPLE_RUNS = 16
_SAMPLE_SECONDS = 0.5
_MOST_SECONDS = 3  # one iteration of a slow objective may take hours


def seconds_a_run(setup: Setup, runs: int) -> float:
    """Without cross-validation. A sampled run that has not stopped by the end is taken to use all its iterations."""
    settings = setup.config.settings
    unchosen: dict[str, Any] = {name: 0 for name, value in asdict(settings).items() if value == "auto"}
    trainer = setup.make_trainer(replace(settings, **unchosen))
    trainer.choose(one_by_one)
    with setup.trial(trainer):
        return _sampled_seconds(trainer, settings.iterations, runs)


def _sampled_seconds(trainer: Trainer, iterations: int, runs: int) -> float:
    search = solo_search(trainer)

    # Kernels are loaded on their first call, which must not count.
    search.begin(np.arange(1), {})
    started = working_clock()

    def too_slow() -> bool:
        return working_clock() - started > _MOST_SECONDS and search.iterations().sum() > 0

    while len(search.iterations()) and search.iterations().max() < 1 and not too_slow():
        trainer.measure(search.advance())

    sample = min(runs, search.capacity, _SAMPLE_RUNS)
    started = working_clock()
    search.begin(np.arange(sample), {})
    starting, measuring, rows = working_clock() - started, 0.0, 0
    ends: list[int] = []
    while len(search.iterations()) and not too_slow():
        if observed := search.advance():
            before = working_clock()
            finished, trace = trainer.measure(observed)
            measuring += working_clock() - before
            rows += len(trace["run"])
            ends += finished["iterations"].tolist()
        if working_clock() - started > _SAMPLE_SECONDS and rows and search.iterations().sum() > 1:
            break
    searching = working_clock() - started - starting - measuring
    done = sum(ends) + float(search.iterations().sum())
    ends += [iterations] * (sample - len(ends))
    searching *= max(sum(ends), 1) / (done or 1)
    return (starting + searching + measuring * sum(map(trace_rows, ends)) / max(rows, 1)) / sample
