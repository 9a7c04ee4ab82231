"""Reads a network that was trained on a score from a result file."""

from typing import TYPE_CHECKING

from ddenn.functions.dense import DenseModel, dense_model
from ddenn.functions.module import stored_weights
from ddenn.model import row_of_run
from ddenn.module_state import StoredWeights

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results


def stored_models(results: "Results", run: int | None, max_luts: int | None) -> list[DenseModel | StoredWeights]:
    """Gives the network of one run, which is by default the best."""
    row = row_of_run(results, run)
    if results.model["network"]["kind"] == "module":
        return [stored_weights(results.model["network"], results.runs["x"][row])]
    return [dense_model(results.model["network"], results.runs["x"][row], int(results.runs["run"][row]))]
