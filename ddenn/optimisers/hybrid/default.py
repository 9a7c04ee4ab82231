"""Which parts make up the hybrid search."""

from collections.abc import Callable, Sequence

import numpy as np

from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.hybrid.evolution import Evolution
from ddenn.optimisers.hybrid.part import Part, Run
from ddenn.optimisers.hybrid.portfolio import Portfolio
from ddenn.streams import Draws


def global_parts(run: Run) -> list[Part]:
    """The parts that go by the ranks of errors alone, and so suit any problem with one objective."""
    return [Evolution(run)]


def default_parts(run: Run) -> list[Part]:
    """The global parts, and the local ones that suit the problem."""
    return global_parts(run)


def hybrid_search(
    formulation: Formulation,
    settings: DDESettings,
    draws: Draws,
    parts: Callable[[Run], Sequence[Part]] = default_parts,
) -> Portfolio:
    run = Run(formulation, settings, draws)
    return Portfolio(run, parts(run) if run.box.size else [_OnlyPoint(run)])


class _OnlyPoint(Part):
    """For a problem whose variables are all fixed."""

    def ask(self, most: int) -> np.ndarray:
        return np.zeros((1, 0))
