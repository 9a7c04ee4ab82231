"""A trained network with its encoder: all that predicting and exporting need."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ddenn.columns import run_numbers
from ddenn.data.encoder import Encoder
from ddenn.errors import InputError
from ddenn.nets.description import Network, network_from
from ddenn.store.results import read_results

_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    weights: np.ndarray
    encoder: Encoder
    run: int = 0

    def predict_encoded(self, x: np.ndarray) -> np.ndarray:
        """From the encoder's inputs to class numbers, or for regression to values in the target's own unit."""
        # In blocks, since the plain networks widen their inputs to 64 bits.
        block = max(1, _CELLS_AT_ONCE // max(self.network.inputs, self.network.size // self.network.inputs))
        starts = range(0, max(1, len(x)), block)
        outputs = np.concatenate([self.network.predict(self.weights, x[start : start + block]) for start in starts])
        return outputs if self.encoder.classes else self.encoder.decode_targets(outputs)


def load_model(path: str | PathLike[str], run: int | None = None) -> Model:
    """The model of `run`, or of the first run with the lowest validation or training error, never test error."""
    results = read_results(Path(path), tables=("runs",))
    numbers = run_numbers(results.runs)
    if not len(numbers):
        raise InputError(f"{path} holds no finished run yet; give the training command again to continue it")
    if run is not None and run not in numbers:
        raise InputError(f"{path} has no finished run {run} (--run); its runs are {numbers.min()} to {numbers.max()}")
    try:
        # With --validation, test_error is measured on rows taken from the training rows, and no test row is scored.
        errors = ["train_error", "test_error"] if results.config.get("validation") else ["train_error"]
        best = np.lexsort([numbers, *(results.runs[name] for name in errors)])[0]
        row = best if run is None else np.argmax(numbers == run)
        network, encoder = network_from(results.model["network"]), Encoder.from_description(results.model["encoder"])
        weights = results.runs["weights"][row]
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: its model is incomplete ({error})") from None
    if weights.shape != (network.size,) or network.inputs != encoder.inputs:
        raise InputError(f"{path} is damaged: its weights, network and encoder do not fit together")
    return Model(network, weights, encoder, int(numbers[row]))
