"""What every classifier shares: checking and encoding the rows, and answering from the fitted model."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import confusion_matrix
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import ddenn
from ddenn.data.encoder import Encoder, InputForm, NumberColumn
from ddenn.data.rows import Rows
from ddenn.data.split import numbered
from ddenn.errors import InputError
from ddenn.estimators.pickling import PlainForm
from ddenn.kernels.blas import one_blas_thread
from ddenn.model import Model
from ddenn.optimisers.settings import SEED
from ddenn.options import checked, in_keywords, switch
from ddenn.report.warnings import majority_warning
from ddenn.user_code import UserFunction

_CALIBRATION_ROWS = 5000


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass gets its parameters from `with_parameters`, and writes `_input_form` and `_train`."""

    # Where scikit-learn routes a splitter's groups, `fit` gets them too. Without this line, that would be an error.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _defaults: ClassVar[dict[str, Any]]
    _plain_forms: ClassVar[dict[str, PlainForm]]  # of the fitted attributes that hold ddenn's own objects
    network_: Any
    weights_: np.ndarray

    def __init__(self, **parameters: Any) -> None:
        """`with_parameters` replaces this."""

    def _input_form(self, given: dict[str, Any]) -> InputForm:
        """How the features are to be encoded. `given` has `seed` and the parameters that are not None."""
        raise NotImplementedError

    def _train(self, train: Rows, given: dict[str, Any]) -> None:
        """Sets `network_` and `weights_` from encoded rows and their class numbers."""
        raise NotImplementedError

    @in_keywords
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Trains on the rows `X`, which hold numbers with NaN for a missing one, and their labels `y`.

        Rows with the same label in `groups` stay on one side of every split that training makes.
        """
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class; a classifier needs two or more")

        given = {name: getattr(self, name) for name in self._defaults if getattr(self, name) is not None}
        given["seed"] = _seed(given.pop("random_state", None))
        times = np.arange(len(y)) if checked("time_order", given.pop("time_order", False), switch) else None
        groups = None if groups is None else _group_numbers(groups, len(y))

        form = self._input_form(given)
        columns = tuple(
            NumberColumn.fit(name, values, form.levels, form.uneven)
            for name, values in zip(self._feature_names(), X.T, strict=True)
        )
        self.classes_ = classes
        self.encoder_ = Encoder("class", tuple(map(str, classes)), form.levels, columns, raw=form.raw)
        x = self.encoder_.encode(X)

        with one_blas_thread():
            self._train(Rows(x, numbers.astype(np.int64), groups, times), given)
            sample = slice(None, None, -(-len(x) // _CALIBRATION_ROWS))
            self.temperature_ = _temperature(self.model_.scores_encoded(x[sample]), numbers[sample])
            counts = confusion_matrix(numbers, self.model_.predict_encoded(x))

        majority_share = counts.sum(axis=1).max() / counts.sum()
        if warning := majority_warning(counts, majority_share, given, held_out=False):
            warnings.warn(warning, stacklevel=3)
        return self

    @property
    def model_(self) -> Model:
        """The fitted model, as `ddenn.load_model` would give it."""
        check_is_fitted(self, "weights_")
        return Model(self.network_, self.weights_, self.encoder_)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row."""
        numbers = self.model_.predict_encoded(self._encode(X))
        return self.classes_[numbers]

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row and class, highest for the predicted one. For two, the second's less the first's."""
        scores = self.model_.scores_encoded(self._encode(X))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each row and class: the softmax of the scores, at a temperature fitted in training."""
        return softmax(self.model_.scores_encoded(self._encode(X)) / self.temperature_, axis=1)

    def export(self, to: str, out_dir: str | PathLike[str], **options: Any) -> list[Path]:
        """Writes the fitted model as C or Verilog, as `ddenn.export(estimator, to, out_dir, **options)` does."""
        return ddenn.export(self, to, out_dir, **options)

    def _encode(self, X: Any) -> np.ndarray:
        return self.encoder_.encode(
            validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        )

    def _feature_names(self) -> list[str]:
        names = list(getattr(self, "feature_names_in_", ()))
        return names if len(set(names)) == self.n_features_in_ else [f"x{i}" for i in range(self.n_features_in_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for name, form in self._plain_forms.items():
            if name in state:
                state[name] = form.describe(state[name])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restores a pickle. An older one lacks the parameters that were added since, and may hold whole objects."""
        state = self._defaults | state
        if callable(state.get("activation")):  # the network knows a user's function only by its name
            UserFunction.of(state["activation"])
        for name, form in self._plain_forms.items():
            if isinstance(state.get(name), dict):
                state[name] = form.restore(state[name])
        super().__setstate__(state)


def _seed(random_state: Any) -> int:
    """Takes a whole number as the command line's --seed, and draws one from anything else, as scikit-learn does."""
    if isinstance(random_state, int | np.integer):
        return checked("seed", random_state, SEED)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _group_numbers(groups: Any, rows: int) -> np.ndarray:
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise InputError(f"groups needs one label for each of the {rows:,} rows, and its shape is {labels.shape}")

    texts = labels.astype(str)
    gaps = np.flatnonzero(np.isin(texts, ("nan", "None", "NaT", "<NA>")))
    if labels.dtype.kind != "U" and len(gaps):
        raise InputError(f"groups has no label for row {gaps[0]}; give every row its group")
    return numbered(texts)


def _temperature(scores: np.ndarray, y: np.ndarray) -> float:
    """Finds the divisor of the scores whose softmax fits the labels best (Guo et al. 2017).

    The labels are smoothed as in Platt's scaling, or a model with no training error would be certain of everything.
    """
    classes = scores.shape[1]
    smoothing = 1 / (np.bincount(y)[y, None] + 2)
    wanted = np.where(y[:, None] == np.arange(classes), 1 - smoothing, smoothing / (classes - 1))
    spread = float(np.ptp(scores, axis=1).mean()) or 1.0

    def loss(log_ratio: float) -> float:
        return -np.sum(wanted * log_softmax(scores / (spread * np.exp(log_ratio)), axis=1))

    return spread * float(np.exp(minimize_scalar(loss, bounds=(-5, 3), method="bounded").x))
