"""Which weights each subswarm owns, and so which hidden units the scorer must compute for it."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.philox import KernelDraws
from ddenn.networks.mlp.network import MLP
from ddenn.optimisers.pso.grouping import groups_for, places_of
from ddenn.optimisers.pso.settings import CPSOSettings


class Parts(NamedTuple):
    places: np.ndarray  # (parts, width): indices into a weight vector, padded with the spare one just past its end
    spans: np.ndarray  # (parts, 4): the fields of a scorer's Span


def parts_for(settings: CPSOSettings, network: MLP, run: int, iteration: int) -> Parts:
    """Only random grouping depends on the run and the iteration."""
    width, hidden = network.inputs + 1, network.widths[1]
    if settings.grouping == "unit":
        groups = network.unit_groups()
        spans = [(unit, unit + 1, False, unit == hidden - 1) for unit in range(hidden)]
    else:
        groups = groups_for(settings, network.size, KernelDraws(settings.seed, run), iteration)
        reaches_output = [group[-1] >= width * hidden for group in groups]
        spans = [
            (min(group[0] // width, hidden), min(group[-1] // width + 1, hidden), reaches, reaches)
            for group, reaches in zip(groups, reaches_output, strict=True)
        ]
    return Parts(places_of(groups, network.size), np.array(spans, np.int64))
