"""A trained model, and how it is read from a result file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

import ddenn
from ddenn.columns import Columns, run_numbers
from ddenn.data.encoder import Encoder
from ddenn.errors import InputError
from ddenn.module_state import StoredWeights, is_module
from ddenn.options import in_keywords
from ddenn.subjects import module_of, subject_of
from ddenn.user_code import is_reference

if TYPE_CHECKING:
    from ddenn.engine.store.results import Results

_CELLS_AT_ONCE = 2**20


class Models(Protocol):
    """What the module `models` of each subject provides."""

    def stored_models(self, results: "Results", run: int | None, max_luts: int | None) -> list[Any]:
        """Reads the models that a user could mean, best first. `run` is None or the number of a finished run."""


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

    network: Any  # it has `inputs` and `size`, and the methods `predict` and `scores`, which take weights and rows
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
        return self._in_blocks(self.network.scores, x)

    def export(self, to: str, out_dir: str | PathLike[str], **options: Any) -> list[Path]:
        """Writes the model as C or Verilog, as `ddenn.export(model, to, out_dir, **options)` does."""
        return ddenn.export(self, to, out_dir, **options)

    def _in_blocks(self, apply: Callable[[np.ndarray, np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        """Applies the network to a block of rows at a time, since it widens their inputs and sums to 64 bits."""
        widest_layer = max(self.network.inputs, self.network.size // self.network.inputs)
        block = max(1, _CELLS_AT_ONCE // widest_layer)
        return np.concatenate([apply(self.weights, x[start : start + block]) for start in range(0, len(x) or 1, block)])


def subject_of_model(model: Any) -> str | None:
    """Names the subject in whose folder the class of a model's network lies. What is no model has none."""
    package, *folders = type(getattr(model, "network", None)).__module__.split(".")
    return folders[0] if package == "ddenn" and hasattr(model, "weights") else None


@in_keywords
def load_model(
    path: str | PathLike[str], run: Any = None, max_luts: int | None = None, module: Any = None, activation: Any = None
) -> Any:
    """Loads a trained model from a result file.

    Parameters
    ----------
    path : str or path
        The file that training wrote.
    run : int, optional
        The run to take. By default it is the first with the lowest validation or training error, never test error.
    max_luts : int, optional
        For circuits: take the one that validated best among those of at most this many look-up tables.
    module : torch.nn.Module, optional
        For the file of a PyTorch module, which holds no code: a module of the same shape, to fill with the stored
        weights. It may also be the second argument, as in ``load_model(path, module)``.
    activation : callable or str, optional
        For a network with your own activation: that function, or FILE.py:FUNCTION. A result file holds no code.

    Returns
    -------
    Model, DenseModel or torch.nn.Module
        The second is for a network that was trained on a score. The third is `module`, in evaluation mode.

    Examples
    --------
    >>> _ = ddenn.run("dde", "monk1", runs=3, out="monk1.h5")
    >>> ddenn.load_model("monk1.h5").encoder.classes
    ('0', '1')
    """
    if is_module(run):
        module, run = run, None
    if module is None:
        return read_model(path, run, max_luts, activation)

    stored = _stored_models(path, run, max_luts)[0][0]
    if not isinstance(stored, StoredWeights):
        raise InputError(f"{path} holds a model that ddenn built, not the weights of a module; leave the module out")
    return stored.fill(module)


def read_model(path: str | PathLike[str], run: int | None, max_luts: int | None, activation: Any = None) -> Any:
    """Does what `load_model` does, for the commands, whose messages name flags."""
    model = read_models(path, run, max_luts)[0][0]
    if activation is None:
        return model

    if not getattr(model.network, "activation_values", None):
        raise InputError(f"--activation is for a network with an activation of your own, and {path} holds none")
    if not (callable(activation) or is_reference(activation)):
        raise InputError(f"--activation must be a function, or FILE.py:FUNCTION, not {activation!r}")
    return replace(model, network=model.network.with_activation(activation))


def read_models(path: str | PathLike[str], run: int | None, max_luts: int | None) -> tuple[list[Any], dict[str, Any]]:
    """Reads the models of a result file that a user could mean, best first, and the settings that trained them."""
    models, config = _stored_models(path, run, max_luts)
    if isinstance(models[0], StoredWeights):
        raise InputError(f"{path} holds only the weights of a PyTorch module; call ddenn.load_model(path, module)")
    return models, config


def _stored_models(
    path: str | PathLike[str], run: int | None, max_luts: int | None
) -> tuple[list[Any], dict[str, Any]]:
    from ddenn.engine.store.results import read_results  # the estimators use Model, and need no h5py

    results = read_results(Path(path), tables=("runs",))
    if results.config.get("kind") == "function":
        raise InputError(f"{path} holds the best points of a function, not a model; ddenn.load gives them in its runs")

    numbers = run_numbers(results.runs)
    if not len(numbers):
        raise InputError(f"{path} holds no finished run yet; give the training command again to continue it")
    if run is not None and run not in numbers:
        raise InputError(f"{path} has no finished run {run} (--run); its runs are {numbers.min()} to {numbers.max()}")
    if max_luts is not None and "max_luts" not in results.config:
        raise InputError(f"--max-luts chooses among the circuits of `ddenn circuit`, and {path} holds none")

    subject: Models = module_of(subject_of(results.config), "models")
    try:
        return subject.stored_models(results, run, max_luts), results.config
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its model is incomplete ({error})") from None


def row_of_run(results: "Results", run: int | None) -> int:
    """Finds the row of /runs that holds `run`, or the best row if that is None."""
    return best_row(results) if run is None else int(np.argmax(run_numbers(results.runs) == run))


def best_row(results: "Results") -> int:
    """Finds the row of /runs that `best_among` chooses."""
    return best_among(results.runs, results.config)


def best_among(runs: Columns, config: Mapping[str, Any]) -> int:
    """Finds the row of the first run with the lowest validation or training error. Test error plays no part."""
    if "error" in runs:  # the runs of a user's own objective have no other
        errors = ["error"]
    elif config.get("validation"):
        # test_error is then measured on rows taken from the training rows, and no test row is scored.
        errors = ["train_error", "test_error"]
    else:
        errors = ["train_error"]

    return int(np.lexsort([run_numbers(runs), *(runs[name] for name in errors)])[0])
