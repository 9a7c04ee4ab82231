"""A user's own strategy, which makes each trial vector by itself."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ddenn.errors import InputError
from ddenn.optimisers import comparison
from ddenn.optimisers.de.settings import DDESettings
from ddenn.streams import CUSTOM, Draws
from ddenn.user_code import UserFunction, failure_of

KEYWORDS = ("errors", "F", "CR", "generation")  # what a strategy may ask for, beside SciPy's three arguments


def own_trials(
    settings: DDESettings, members: np.ndarray, errors: np.ndarray, draws: Draws, generation: int
) -> np.ndarray:
    """Calls `strategy(candidate, population, rng)` for each member. As in SciPy, row 0 is the island's best."""
    assert isinstance(settings.strategy, UserFunction)
    strategy = settings.strategy.load()
    by_place, by_name = _further_arguments(strategy)

    trials = np.empty_like(members)
    for island, best in enumerate(comparison.best(errors, axis=1)):
        order = np.arange(members.shape[1])
        order[[0, best]] = best, 0
        rng = draws.generator(generation, CUSTOM + island)
        offered = {"rng": rng, "F": settings.mutation, "CR": settings.crossover, "generation": generation}

        for candidate, member in enumerate(order):
            # Each call gets its own copies of the arrays, since a strategy may change them.
            offered["errors"] = errors[island, order]
            arguments = candidate, members[island, order], *(offered[name] for name in by_place)
            try:
                trial = np.asarray(strategy(*arguments, **{name: offered[name] for name in by_name}), np.float64)
            except Exception as error:
                raise failure_of(error, "the strategy", f"for candidate {candidate} of island {island}") from error

            if trial.shape != members.shape[2:] or not np.isfinite(trial).all():
                raise InputError(f"the strategy must give {members.shape[2]} finite numbers, but gave {trial!r}")
            trials[island, member] = trial
    return trials


def _further_arguments(strategy: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """Names what a strategy takes after `candidate` and `population`: first by place, and then by name.

    A parameter with a default of its own, such as `F=0.8`, keeps that default.
    """
    try:
        signature = inspect.signature(strategy)
    except (TypeError, ValueError):  # a compiled function may have none
        return ["rng"], []

    further = list(signature.parameters.values())[2:]
    named = [parameter.name for parameter in further if parameter.name in KEYWORDS and _needs_a_value(parameter)]

    # SciPy passes `rng` by name, but a third parameter of any other name will do.
    if _accepts(signature, 2, [*named, "rng"]):
        return [], [*named, "rng"]
    if _accepts(signature, 3, named) and not (further and further[0].name in KEYWORDS):
        return ["rng"], named
    if _accepts(signature, 2, named):
        return [], named
    raise InputError(
        f"the strategy takes {signature}, but must take candidate and population, and then any of rng, "
        + ", ".join(KEYWORDS)
    )


def _needs_a_value(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty or parameter.default is None


def _accepts(signature: inspect.Signature, positional: int, names: list[str]) -> bool:
    """Says whether a call with this many positional arguments and these keywords fits the signature."""
    try:
        signature.bind(*range(positional), **dict.fromkeys(names))
    except TypeError:
        return False
    return True
