"""The estimators keep scikit-learn's contract, and give the command line's results."""

import inspect
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples.models import write_rows
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from ddenn import CPSOClassifier, PiSigmaClassifier, load_model, run
from ddenn.data.options import DataOptions
from ddenn.data.problems import load_problem
from ddenn.optimisers.de.settings import DDESettings
from ddenn.optimisers.pso.settings import CPSOSettings
from ddenn.options import options_of

QUICK = [
    PiSigmaClassifier(iterations=60, islands=4, penalty=0.01),
    CPSOClassifier(iterations=100, hidden=8, radius=0.1),
]
KINDS = [type(estimator) for estimator in QUICK]


@parametrize_with_checks(QUICK)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_learn_wine_in_a_pipeline(kind):
    x, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), kind(random_state=0))
    assert cross_val_score(pipeline, x, np.array(["red", "white", "rosé"])[y], cv=2).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_grid_search_prefers_a_trained_network(kind):
    search = GridSearchCV(kind(preset="paper", random_state=0), {"iterations": [1, 100]}, cv=2)
    assert search.fit(*load_iris(return_X_y=True)).best_params_ == {"iterations": 100}


@pytest.mark.parametrize("kind", KINDS)
def test_random_state_settles_the_weights(kind):
    x, y = load_iris(return_X_y=True)
    first, again, other = (kind(iterations=3, random_state=seed).fit(x, y) for seed in (1, 1, 2))
    assert np.array_equal(first.weights_, again.weights_)
    assert not np.array_equal(first.weights_, other.weights_)


@pytest.mark.parametrize(("kind", "method"), [(PiSigmaClassifier, "dde"), (CPSOClassifier, "cpso")])
def test_an_estimator_keeps_the_run_that_load_model_takes(tmp_path, kind, method):
    x, y = load_iris(return_X_y=True)
    table = write_rows(tmp_path / "t.csv", [[*"abcdy"], *np.column_stack([x, y]).tolist()])
    settings = {"preset": "paper", "iterations": 1, "runs": 8}
    runs, _ = run(method, table, target="y", holdout=0, seed=1, out=tmp_path / "t.h5", **settings)
    model = load_model(tmp_path / "t.h5")
    assert np.array_equal(kind(random_state=1, **settings).fit(x, y).weights_, model.weights)
    with pytest.raises(ValueError, match=r"^max_luts chooses"):
        load_model(tmp_path / "t.h5", max_luts=9)
    assert method == "dde" or 0 < model.run != runs.train_accuracy.argmax()


def test_parameters_override_the_preset():
    fitted = PiSigmaClassifier(bits=3, order=1, iterations=20, random_state=7).fit(*load_iris(return_X_y=True))
    assert (fitted.settings_.strategy, fitted.settings_.iterations, fitted.settings_.seed) == ("dde2", 20, 7)
    assert fitted.weights_.shape == (15,)
    assert -4 <= fitted.weights_.min() <= fitted.weights_.max() <= 3


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (PiSigmaClassifier(phi=2), "phi must be a number from 0 to 1, not 2"),
        (PiSigmaClassifier(order=(1, 2)), "order lists 2 orders"),
        (PiSigmaClassifier(levels=1), "levels must be"),
        (PiSigmaClassifier(runs=0), "^runs must be"),
        (CPSOClassifier(init_range=2, bound=1), "^init_range 2.0 reaches past bound 1"),
        (PiSigmaClassifier(start="r.h5"), "start must be an array"),
        (CPSOClassifier(preset="best"), "preset must be one of paper, tuned"),
    ],
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize(("kind", "settings"), [(PiSigmaClassifier, DDESettings), (CPSOClassifier, CPSOSettings)])
def test_every_setting_for_rows_is_a_documented_parameter(kind, settings):
    for_rows = {name for name, entry in options_of(settings).items() if "rows" in entry.metadata["kinds"]}
    parameters = inspect.signature(kind).parameters
    assert parameters.keys() - {"preset", "runs", "levels", "time_order", "random_state"} == for_rows - {"seed"}
    assert all(f"\n{name} : " in kind.__doc__ for name in parameters)
    with pytest.raises(TypeError, match="'seed'"):
        kind(seed=1)


def test_the_tuned_preset_heeds_the_swarms_parameters():
    fitted = CPSOClassifier(subswarms=3, inertia=0.5, iterations=2, random_state=0).fit(*load_iris(return_X_y=True))
    assert (fitted.settings_.parts, fitted.settings_.inertia) == (3, 0.5)


@pytest.mark.parametrize("estimator", QUICK, ids=["dde", "cpso"])
def test_rows_are_encoded_as_the_commands_encode_them(tmp_path, estimator):
    x, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    x[0, 0], x[1, 1] = np.nan, 1e6
    rows = [["x0", "x1", "x2", "class"], *([*row, label] for row, label in zip(x.tolist(), y, strict=True))]
    options, integer = DataOptions(target="class", holdout=0), isinstance(estimator, PiSigmaClassifier)
    data = load_problem(str(write_rows(tmp_path / "t.csv", rows)), options, integer=integer, seed=0, uneven=True)
    encoder = clone(estimator).fit(x, y).model_.encoder
    assert encoder.columns == data.encoder.columns and encoder.columns[1].knots
    assert np.array_equal(encoder.encode(x), data.train_x)


def test_scores_serve_roc_curves_calibration_and_soft_voting():
    x, y = make_classification(600, 6, n_informative=4, flip_y=0.1, random_state=0)
    train, new, truth = (x[:300], y[:300]), x[300:], y[300:]
    quick = [clone(estimator).set_params(random_state=0) for estimator in QUICK]
    voting = VotingClassifier([("dde", quick[0]), ("cpso", quick[1])], voting="soft").fit(*train)
    assert voting.score(new, truth) > 0.7
    for fitted in voting.estimators_:
        assert roc_auc_score(truth, fitted.decision_function(new)) > roc_auc_score(truth, fitted.predict(new)) + 0.02
        assert log_loss(truth, fitted.predict_proba(new)) < 0.62  # a coin has 0.69
    assert log_loss(truth, CalibratedClassifierCV(quick[0], cv=2).fit(*train).predict_proba(new)) < 0.62


def test_fits_in_threads_each_have_one_blas_thread_and_give_the_callers_back():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Slow(PiSigmaClassifier):
        def _train(self, *rows):
            time.sleep(0.05 * self.random_state)  # so that the first to start would end while the others run
            super()._train(*rows)
            self.threads_ = blas_threads()

    before = blas_threads()
    with ThreadPoolExecutor(3) as pool:
        fits = pool.map(lambda n: Slow(preset="paper", iterations=1, random_state=n).fit([[0], [1]], [0, 1]), [1, 2, 3])
        assert [fit.threads_ for fit in fits] == [{1}] * 3
    assert blas_threads() == before


def run_python(code, folder):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=folder, check=False)


def test_fitting_needs_no_mpi_and_leaves_no_file(tmp_path):
    code = (
        "import sys; sys.modules['mpi4py'] = sys.modules['h5py'] = None; import ddenn\n"
        "print(ddenn.PiSigmaClassifier(random_state=0).fit([[0], [1]] * 9, ['a', 'b'] * 9).predict([[1], [0]]))"
    )
    assert run_python(code, tmp_path).stdout == "['b' 'a']\n"
    assert not list(tmp_path.iterdir())


def test_without_scikit_learn_the_message_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['sklearn'] = None; from ddenn import PiSigmaClassifier"
    assert run_python(code, tmp_path).stderr.endswith("pip install 'ddenn[sklearn]'\n")
