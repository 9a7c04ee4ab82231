"""Reads the weights of a trained module from a result file."""

from typing import TYPE_CHECKING

from ddenn.model import row_of_run
from ddenn.module_state import StoredWeights

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def stored_models(results: "Results", run: int | None, max_luts: int | None) -> list[StoredWeights]:
    return [StoredWeights(results.model["module"]["tensors"], results.runs["weights"][row_of_run(results, run)])]
