"""Reads the circuits of a result file as models."""

from typing import TYPE_CHECKING

from ddenn.circuits.network import NO_WEIGHTS
from ddenn.circuits.stored import stored_circuits
from ddenn.data.encoder import Encoder
from ddenn.model import Model

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def stored_models(results: "Results", run: int | None, max_luts: int | None) -> list[Model]:
    """Gives the circuits that fit `max_luts`, with the best on validation rows first."""
    circuits = stored_circuits(results, run, max_luts)
    encoder = Encoder.from_description(results.model["encoder"])
    return [Model(circuit, NO_WEIGHTS, encoder, number) for circuit, number in circuits]
