"""Which weights each subswarm owns, and so which hidden units the scorer must compute for it."""

from typing import NamedTuple

import numpy as np

from ddenn.kernels.philox import KernelDraws
from ddenn.networks.mlp.network import MLP
from ddenn.optimisers.pso.grouping import groups_for, places_of
from ddenn.optimisers.pso.settings import CPSOSettings


class Parts(NamedTuple):
    """The split of a weight vector into one part for each subswarm."""

    places: np.ndarray  # (parts, width): indices into a weight vector, padded with the spare one just past its end
    spans: np.ndarray  # (parts, 4): the fields of a scorer's Span


def parts_for(settings: CPSOSettings, network: MLP, run: int, iteration: int) -> Parts:
    """Splits the weights among the subswarms. Only random grouping depends on the run and the iteration."""
    width = network.inputs + 1  # the incoming weights of a hidden unit
    hidden = network.widths[1]

    if settings.grouping == "unit":
        groups = network.unit_groups()
        spans = [(unit, unit + 1, False, unit == hidden - 1) for unit in range(hidden)]
    else:
        groups = groups_for(settings, network.size, KernelDraws(settings.seed, run), iteration)
        spans = []
        for group in groups:  # each is sorted
            first = min(group[0] // width, hidden)
            stop = min(group[-1] // width + 1, hidden)
            reaches_output = group[-1] >= width * hidden
            spans.append((first, stop, reaches_output, reaches_output))

    return Parts(places_of(groups, network.size), np.array(spans, np.int64))
