"""How long a run will take on one core, from a short measurement."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ddenn.engine.experiment.forecast import trace_rows
from ddenn.engine.loop import Search
from ddenn.engine.setup import Setup
from ddenn.engine.trainer import Trainer, one_by_one, solo_search
from ddenn.kernels.clock import working_clock

_SAMPLE_RUNS = 16
_SAMPLE_SECONDS = 0.5
_MAX_SECONDS = 3  # one iteration of a slow objective may take hours


def seconds_a_run(setup: Setup, runs: int) -> float:
    """Estimates a run's time, without cross-validation.

    A sampled run that has not stopped by the end of the sample is taken to use all its iterations.
    """
    settings = setup.config.settings
    unchosen: dict[str, Any] = {name: 0 for name, value in asdict(settings).items() if value == "auto"}
    trainer = setup.make_trainer(replace(settings, **unchosen))
    trainer.choose(one_by_one)
    with setup.trial(trainer):
        _warm_up(trainer)
        return _sampled_seconds(trainer, settings.iterations, runs)


def _goes_on(search: Search, started: float) -> bool:
    """Says whether a sample should be taken further. Past the time limit, any progress at all is enough."""
    iterations = search.iterations()
    return len(iterations) > 0 and not (working_clock() - started > _MAX_SECONDS and iterations.sum() > 0)


def _warm_up(trainer: Trainer) -> None:
    """Loads the kernels, whose first call must not count."""
    search = solo_search(trainer)
    search.begin(np.arange(1), {})

    started = working_clock()
    while _goes_on(search, started) and search.iterations().max() < 1:
        trainer.measure(search.advance())


def _sampled_seconds(trainer: Trainer, iterations: int, runs: int) -> float:
    search = solo_search(trainer)
    sample = min(runs, search.capacity, _SAMPLE_RUNS)

    started = working_clock()
    search.begin(np.arange(sample), {})
    starting = working_clock() - started

    measuring = 0.0
    rows_measured = 0
    lengths: list[int] = []  # of the runs that have ended
    while _goes_on(search, started):
        observed = search.advance()
        if observed:
            before = working_clock()
            finished, trace = trainer.measure(observed)
            measuring += working_clock() - before
            rows_measured += len(trace["run"])
            lengths += finished["iterations"].tolist()

        if working_clock() - started > _SAMPLE_SECONDS and rows_measured and search.iterations().sum() > 1:
            break
    searching = working_clock() - started - starting - measuring

    # Searching grows with the iterations, and measuring with the rows of the trace.
    iterations_done = sum(lengths) + float(search.iterations().sum())
    lengths += [iterations] * (sample - len(lengths))
    searching *= max(sum(lengths), 1) / (iterations_done or 1)
    measuring *= sum(map(trace_rows, lengths)) / max(rows_measured, 1)
    return (starting + searching + measuring) / sample
