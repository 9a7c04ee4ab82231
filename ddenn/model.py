"""A trained network with its encoder: all that predicting and exporting need."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import ddenn
from ddenn.circuits.network import NO_WEIGHTS, Circuit
from ddenn.circuits.stored import stored_circuits
from ddenn.columns import Columns, run_numbers
from ddenn.data.encoder import Encoder
from ddenn.errors import InputError
from ddenn.networks.dense import DenseModel, dense_model
from ddenn.networks.description import network_from
from ddenn.networks.mlp.network import MLP
from ddenn.networks.threshold.network import Feedforward, PiSigma
from ddenn.options import in_keywords

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

Network = PiSigma | Feedforward | MLP | Circuit
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network or circuit, as `ddenn.load_model` or an estimator's `model_` gives it.

    Attributes
    ----------
    network, weights
        The shape of the network, and its weights in one array.
    encoder : Encoder
        Turns a table's values into the network's inputs, and lists the classes.
    run : int
        The run that found the weights.

    Examples
    --------
    >>> model = ddenn.PiSigmaClassifier(random_state=0).fit([[12.5], [13.5]] * 9, ["new", "worn"] * 9).model_
    >>> x = model.encoder.encode([[13.5]])
    >>> model.encoder.classes[model.predict_encoded(x)[0]]
    'worn'
    """

    network: Network
    weights: np.ndarray
    encoder: Encoder
    run: int = 0

    def predict_encoded(self, x: np.ndarray) -> np.ndarray:
        """From the encoder's inputs to class numbers, or for regression to values in the target's own unit."""
        outputs = self._in_blocks(self.network.predict, x)
        return outputs if self.encoder.classes else self.encoder.decode_targets(outputs)

    def scores_encoded(self, x: np.ndarray) -> np.ndarray:
        """From the encoder's inputs to a score for each row and class. The predicted class has the top score."""
        if not self.encoder.classes:
            raise InputError("scores need classes, and this model predicts a number")
        return self._in_blocks(self.network.output_sums if isinstance(self.network, MLP) else self.network.scores, x)

    def export(self, to: str, out_dir: str | PathLike[str], **options: Any) -> list[Path]:
        """Writes the model as C or Verilog, as `ddenn.export(model, to, out_dir, **options)` does."""
        return ddenn.export(self, to, out_dir, **options)

    def _in_blocks(self, apply: Callable[[np.ndarray, np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """The plain networks widen their inputs to 64 bits, which for all rows at once would take much memory."""
        block = max(1, _CELLS_AT_ONCE // max(self.network.inputs, self.network.size // self.network.inputs))
        return np.concatenate([apply(self.weights, x[start : start + block]) for start in range(0, len(x) or 1, block)])


@in_keywords
def load_model(path: str | PathLike[str], run: int | None = None, max_luts: int | None = None) -> Model | DenseModel:
    """Loads a trained model from a result file.

    Parameters
    ----------
    path : str or path
        The file that training wrote.
    run : int, optional
        The run to take. By default it is the first with the lowest validation or training error, never test error.
    max_luts : int, optional
        For circuits: take the one that validated best among those of at most this many look-up tables.

    Returns
    -------
    Model or DenseModel
        The second is for a network that was trained on a score.

    Examples
    --------
    >>> _ = ddenn.run("dde", "monk1", runs=3, out="monk1.h5")
    >>> ddenn.load_model("monk1.h5").encoder.classes
    ('0', '1')
    """
    return read_model(path, run, max_luts)


def read_model(path: str | PathLike[str], run: int | None, max_luts: int | None) -> Model | DenseModel:
    """As `load_model`, for the commands, whose messages name flags."""
    from ddenn.engine.store.results import read_results  # the estimators use Model, and need no h5py

    results = read_results(Path(path), tables=("runs",))
    numbers, kind = run_numbers(results.runs), results.config.get("kind", "rows")
    if kind == "function":
        raise InputError(f"{path} holds the best points of a function, not a model; ddenn.load gives them in its runs")
    if not len(numbers):
        raise InputError(f"{path} holds no finished run yet; give the training command again to continue it")
    if run is not None and run not in numbers:
        raise InputError(f"{path} has no finished run {run} (--run); its runs are {numbers.min()} to {numbers.max()}")
    if results.config.get("method") == "circuit":
        return circuit_models(results, run, max_luts)[0]
    if max_luts is not None:
        raise InputError(f"--max-luts chooses among the circuits of `ddenn circuit`, and {path} holds none")
    try:
        row = best_row(results) if run is None else int(np.argmax(numbers == run))
        if kind == "network":
            return dense_model(results.model["network"], results.runs["x"][row], int(numbers[row]))
        network, encoder = network_from(results.model["network"]), Encoder.from_description(results.model["encoder"])
        weights = results.runs["weights"][row]
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: its model is incomplete ({error})") from None
    if weights.shape != (network.size,) or network.inputs != encoder.inputs:
        raise InputError(f"{path} is damaged: its weights, network and encoder do not fit together")
    return Model(network, weights, encoder, int(numbers[row]))


def circuit_models(results: "Results", run: int | None = None, max_luts: int | None = None) -> list[Model]:
    """The circuits of a result file that fit `max_luts`, with the best on validation rows first."""
    circuits = stored_circuits(results, run, max_luts)
    try:
        encoder = Encoder.from_description(results.model["encoder"])
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"the result file is damaged: its encoder is incomplete ({error})") from None
    return [Model(circuit, NO_WEIGHTS, encoder, number) for circuit, number in circuits]


def best_row(results: "Results") -> int:
    """The row of /runs that `best_among` chooses."""
    return best_among(results.runs, results.config)


def best_among(runs: Columns, config: Mapping[str, Any]) -> int:
    """The row of the first run with the lowest validation or training error. Test error plays no part."""
    if config.get("kind", "rows") != "rows":
        errors = ["error"]
    else:
        # With --validation, test_error is measured on rows taken from the training rows, and no test row is scored.
        errors = ["train_error", "test_error"] if config.get("validation") else ["train_error"]
    return int(np.lexsort([run_numbers(runs), *(runs[name] for name in errors)])[0])
