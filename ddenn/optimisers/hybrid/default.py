"""Which parts make up the hybrid search."""

from collections.abc import Callable, Sequence

import numpy as np

from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.hybrid import additive, covariance, descent
from ddenn.optimisers.hybrid.additive import Additive
from ddenn.optimisers.hybrid.covariance import Covariance, Nearby
from ddenn.optimisers.hybrid.descent import Descent
from ddenn.optimisers.hybrid.evolution import Evolution
from ddenn.optimisers.hybrid.noise import RUNNERS, NoisyPortfolio
from ddenn.optimisers.hybrid.part import Part, Run
from ddenn.optimisers.hybrid.portfolio import Portfolio
from ddenn.streams import Draws


def global_parts(run: Run) -> list[Part]:
    """The parts that go by the ranks of errors alone, and so suit any problem with one objective."""
    return [Evolution(run), *([Covariance(run)] if run.box.size <= covariance.MOST_VARIABLES else [])]


def default_parts(run: Run) -> list[Part]:
    """The global parts, and the local ones that suit the problem."""
    parts = global_parts(run)
    if run.formulation.noisy or len(run.formulation.equalities):
        return parts
    if run.box.size <= covariance.MOST_VARIABLES:
        parts.append(Nearby(run))
    if run.box.size <= additive.MOST_VARIABLES:
        parts.append(Additive(run))
    if 0 < np.count_nonzero(~run.box.integer) <= descent.MOST_VARIABLES:
        parts.append(Descent(run))
    return parts


def hybrid_search(
    formulation: Formulation,
    settings: DDESettings,
    draws: Draws,
    parts: Callable[[Run], Sequence[Part]] = default_parts,
) -> Portfolio:
    run = Run(formulation, settings, draws)
    if formulation.noisy and not settings.asynchronous:
        run.reserved = RUNNERS
        run.most_points = max(run.most_points, run.whole_rounds(2 * RUNNERS))
    return (NoisyPortfolio if formulation.noisy else Portfolio)(run, parts(run) if run.box.size else [_OnlyPoint(run)])


class _OnlyPoint(Part):
    """For a problem whose variables are all fixed."""

    def ask(self, most: int) -> np.ndarray:
        return np.zeros((1, 0))
