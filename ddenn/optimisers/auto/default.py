"""Which parts make up the hybrid search."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ddenn.optimisers.auto import additive, covariance, descent, regression
from ddenn.optimisers.auto.covariance import Covariance
from ddenn.optimisers.auto.evolution import Evolution
from ddenn.optimisers.auto.noise import ROUND, RUNNERS, NoisyPortfolio
from ddenn.optimisers.auto.part import Part, Run
from ddenn.optimisers.auto.portfolio import Portfolio
from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.streams import Draws


def global_parts(run: Run) -> list[Part]:
    """The parts that go by the ranks of errors alone, and so suit any problem with one objective."""
    return [Evolution(run), Covariance(run)] if run.box.size <= covariance.MOST_VARIABLES else [Evolution(run)]


def default_parts(run: Run) -> list[Part]:
    """The global parts, and the local ones that suit the problem and its size."""
    size, reals = run.box.size, np.count_nonzero(~run.box.integer)
    if run.formulation.noisy or len(run.formulation.equalities):
        return global_parts(run)
    suits: dict[type[Part], Any] = {
        covariance.Nearby: size <= covariance.MOST_VARIABLES,
        additive.Additive: size <= additive.MOST_VARIABLES,
        descent.Descent: 0 < reals <= descent.MOST_VARIABLES,
        regression.Regression: reals < size <= regression.MOST_VARIABLES,
    }
    return global_parts(run) + [part(run) for part, suitable in suits.items() if suitable]


def hybrid_search(
    formulation: Formulation,
    settings: DDESettings,
    draws: Draws,
    parts: Callable[[Run], Sequence[Part]] = default_parts,
) -> Portfolio:
    run = Run(formulation, settings, draws)
    if formulation.noisy and not settings.asynchronous:
        run.reserved, run.most_points = RUNNERS, run.whole_rounds(min(ROUND, run.most_points + RUNNERS))
    return (NoisyPortfolio if formulation.noisy else Portfolio)(run, parts(run) if run.box.size else [_OnlyPoint(run)])


class _OnlyPoint(Part):
    """For a problem whose variables are all fixed."""

    def ask(self, most: int) -> np.ndarray:
        return np.zeros((1, 0))
