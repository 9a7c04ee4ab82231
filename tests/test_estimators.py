"""The estimators keep scikit-learn's contract, and give the command line's results."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ddenn import CPSOClassifier, PiSigmaClassifier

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
def test_random_state_settles_the_weights_and_more_runs_never_fit_worse(kind):
    x, y = load_iris(return_X_y=True)
    first, again, other = (kind(iterations=3, random_state=seed).fit(x, y) for seed in (1, 1, 2))
    assert np.array_equal(first.weights_, again.weights_)
    assert not np.array_equal(first.weights_, other.weights_)
    assert kind(iterations=3, random_state=1, runs=8).fit(x, y).score(x, y) >= first.score(x, y)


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
        (PiSigmaClassifier(runs=0), "runs must be"),
        (CPSOClassifier(preset="best"), "preset must be one of paper, tuned"),
    ],
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*load_iris(return_X_y=True))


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
