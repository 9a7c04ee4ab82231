"""From one request, and the file that it names, to the work that is to be done."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ddenn.engine.config import Request
from ddenn.engine.experiment.continuing import any_released, setup_to_continue
from ddenn.engine.experiment.plan import Assignment
from ddenn.engine.experiment.record import read_to_continue
from ddenn.engine.experiment.setup import load_setup
from ddenn.engine.setup import Setup
from ddenn.errors import InputError


def assignment_for(
    request: Request, out: Path | None, runs: int, overwrite: bool, interval: float, folder: Path | None = None
) -> Assignment:
    """Without `out`, the file is named after the settings and lies in `folder`. Without either, there is no file."""
    setup = load_setup(request)
    path_of: Callable[[Setup], Path]
    if out is not None:
        path_of, neighbours = (lambda setup: out), iter([out])
    elif folder is not None:
        path_of, neighbours = (
            (lambda setup: folder / f"{setup.config.stem}.h5"),
            folder.glob(f"{setup.config.prefix}-*"),
        )
    else:
        return Assignment(setup, None, np.arange(runs), runs)
    continuing = partial(
        setup_to_continue,
        request,
        setup,
        lambda setup: [path_of(setup)],
        partial(any_released, neighbours),
        partial(load_setup, request),
    )
    if not overwrite:
        setup = continuing()
    elif os.environ.get("SLURM_RESTART_COUNT", "0") != "0" and batch_job():
        # A requeued job has the same arguments, but its --overwrite was meant for the first start only.
        with suppress(InputError):
            begun = continuing()
            stored = read_to_continue(path_of(begun), begun.identity(), tables=())
            if stored and stored.batch_job == batch_job():
                setup, overwrite = begun, False
    return Assignment(setup, path_of(setup), np.arange(runs), runs, overwrite, interval)


def batch_job() -> str:
    return " ".join(os.environ[name] for name in ("SLURM_CLUSTER_NAME", "SLURM_JOB_ID") if name in os.environ)
