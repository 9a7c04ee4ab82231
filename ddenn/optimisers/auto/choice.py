"""Chooses the parts of the tuned preset's search from what is known of the problem."""

import numpy as np

from ddenn.optimisers.anytime import AnytimeSearch
from ddenn.optimisers.auto.default import default_parts, global_parts, hybrid_search
from ddenn.optimisers.auto.part import Part, Run
from ddenn.optimisers.comparison import Formulation
from ddenn.optimisers.de.settings import DDESettings
from ddenn.streams import Draws


def tuned_search(formulation: Formulation, settings: DDESettings, draws: Draws) -> AnytimeSearch:
    plain = formulation.objectives == 1 and not formulation.residuals and not len(formulation.equalities)
    return hybrid_search(formulation, settings, draws, default_parts if plain else _parts_for_goals)


def _parts_for_goals(run: Run) -> list[Part]:
    # These import SciPy's solvers, which takes long, and a plain search needs none of them.
    from ddenn.optimisers.auto.goals import front, front_descents, known, restarts, surrogate, trust_region

    if run.formulation.known:
        run.box = known.FeasibleBox(run.formulation, run.rng)
    descend = not run.formulation.noisy and 0 < np.count_nonzero(~run.box.integer) <= trust_region.MOST_VARIABLES
    if run.formulation.objectives == 1:
        return [*global_parts(run), *(restarts.descent_parts(run) if descend else [])]
    model = surrogate.Surrogate(run)
    archive = front.Archive(run, model)
    return [front.Population(run, model), archive, *(front_descents.descent_parts(run, archive) if descend else [])]
