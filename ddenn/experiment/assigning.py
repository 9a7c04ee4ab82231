"""From one request, and the file that it names, to the work that is to be done."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ddenn.config import Request
from ddenn.experiment.continuing import any_released, setup_to_continue
from ddenn.experiment.plan import Assignment
from ddenn.experiment.setup import load_setup
from ddenn.setup import Setup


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
    if not overwrite:
        released = partial(any_released, neighbours)
        setup = setup_to_continue(
            request, setup, lambda setup: [path_of(setup)], released, partial(load_setup, request)
        )
    return Assignment(setup, path_of(setup), np.arange(runs), runs, overwrite, interval)
