"""Rank 0 loads the problem that a request names, and so comes to its whole settings."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ddenn.engine.request import Request
from ddenn.engine.setup import Setup
from ddenn.engine.store.results import Results, read_results
from ddenn.engine.store.upgrade import INHERITED_FACTS
from ddenn.errors import InputError
from ddenn.methods import METHODS
from ddenn.optimisers.settings import NamedPoints, Start
from ddenn.subjects import module_of


def load_setup(request: Request, remember: Callable[[Any], Any] = lambda load: load) -> Setup:
    """Makes the setup of a request. `remember` wraps the function that reads data, to spare reading them again."""
    start = request.given.get("start")
    start_file = None if isinstance(start, Start | NamedPoints | None) else Path(start)
    earlier = _read_start(start_file) if start_file else None

    own_setup = METHODS[request.method].setup
    if own_setup:
        setup = resolve_name(own_setup)(request)
    elif request.is_own_objective:
        setup = module_of("functions", "setup").setup_for(request, earlier)
    else:
        from ddenn.engine.experiment.rows import setup_on_rows  # a user's problem needs no readers of data

        setup = setup_on_rows(request, earlier, remember)

    facts = setup.facts | {"given": sorted(request.given)}
    if request.begun:
        facts |= {name: request.begun.facts[name] for name in INHERITED_FACTS if name in request.begun.facts}
    sources = (*setup.sources, start_file) if start_file else setup.sources
    return replace(setup, sources=sources, facts=facts)


def _read_start(path: Path) -> Results:
    try:
        return read_results(path, ("runs", "evaluations", "restarts"))
    except InputError as error:
        raise InputError(f"--start must be numbers or a result file, but {error}") from None
