"""Chooses the parts of the tuned preset's search from what is known of the problem."""

import numpy as np

from ddenn.optimisers.anytime import AnytimeSearch
from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.hybrid.default import default_parts, global_parts, hybrid_search
from ddenn.optimisers.hybrid.part import Part, Run
from ddenn.streams import Draws


def tuned_search(formulation: Formulation, settings: DDESettings, draws: Draws) -> AnytimeSearch:
    plain = formulation.objectives == 1 and not formulation.residuals and not len(formulation.equalities)
    return hybrid_search(formulation, settings, draws, default_parts if plain else _parts_for_goals)


def _parts_for_goals(run: Run) -> list[Part]:
    # SciPy's solvers take long to import, and a plain search needs none.
    from ddenn.optimisers.goals.known import FeasibleBox
    from ddenn.optimisers.goals.restarts import descent_parts
    from ddenn.optimisers.goals.trust_region import MOST_VARIABLES

    if run.formulation.known:
        run.box = FeasibleBox(run.formulation, run.rng)
    descents = (
        run.formulation.objectives == 1
        and not run.formulation.noisy
        and 0 < np.count_nonzero(~run.box.integer) <= MOST_VARIABLES
    )
    return [*global_parts(run), *(descent_parts(run) if descents else [])]
