"""A user's own mutation and crossover, with the signature that SciPy's `differential_evolution` takes."""

import numpy as np

from ddenn.errors import InputError
from ddenn.streams import CUSTOM, Draws
from ddenn.user_code import UserFunction, failure_of


def own_trials(strategy: str, members: np.ndarray, errors: np.ndarray, draws: Draws, generation: int) -> np.ndarray:
    """Calls `strategy(candidate, population, rng)` for each member. As in SciPy, row 0 is the island's best."""
    assert isinstance(strategy, UserFunction)
    function, trials = strategy.load(), np.empty_like(members)
    for island, best in enumerate(errors.argmin(axis=1)):
        order = np.arange(members.shape[1])
        order[[0, best]] = best, 0
        rng = draws.generator(generation, CUSTOM + island)
        for candidate, member in enumerate(order):
            try:
                trial = np.asarray(function(candidate, members[island, order], rng), np.float64)
            except Exception as error:
                raise failure_of(error, "the strategy", f"for candidate {candidate} of island {island}") from error
            if trial.shape != members.shape[2:] or not np.isfinite(trial).all():
                raise InputError(f"the strategy must give {members.shape[2]} finite numbers, but gave {trial!r}")
            trials[island, member] = trial
    return trials
