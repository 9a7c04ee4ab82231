"""Chooses the parts of the tuned preset's search from what is known of the problem."""

from ddenn.optimisers.anytime import AnytimeSearch
from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.hybrid.default import hybrid_search
from ddenn.streams import Draws


def tuned_search(formulation: Formulation, settings: DDESettings, draws: Draws) -> AnytimeSearch:
    return hybrid_search(formulation, settings, draws)
