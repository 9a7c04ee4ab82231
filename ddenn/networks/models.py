"""Reads a trained network from a result file."""

from typing import TYPE_CHECKING

from ddenn.data.encoder import Encoder
from ddenn.model import Model, row_of_run
from ddenn.networks.description import network_from

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def stored_models(results: "Results", run: int | None, max_luts: int | None) -> list[Model]:
    """Gives the network of one run, which is by default the best."""
    row = row_of_run(results, run)
    network = network_from(results.model["network"])
    encoder = Encoder.from_description(results.model["encoder"])
    weights = results.runs["weights"][row]

    if weights.shape != (network.size,) or network.inputs != encoder.inputs:
        raise ValueError("its weights, network and encoder do not fit together")
    return [Model(network, weights, encoder, int(results.runs["run"][row]))]
