"""What every release stored must serve in every later one. The samples are never made again."""

import io
import json
import pickle
import shutil

import numpy as np
import pytest
from launching import ROOT, tables
from sklearn.base import clone

from ddenn import CPSOClassifier, load

SAMPLES = ROOT / "tests/samples"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(SAMPLES.glob("release-*/expected.json"))}


def each(kind):
    return [(release, name) for release, expected in EXPECTED.items() for name in expected[kind]]


@pytest.fixture
def folder(tmp_path, release):
    return shutil.copytree(SAMPLES / release, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize(("release", "name"), each("predictions"))
def test_a_model_predicts_as_it_did(ddenn, folder, release, name):
    predicted = ddenn(f"predict {name}.h5 machines.csv").succeeded().out.split()[1:]
    assert predicted == EXPECTED[release]["predictions"][name]


@pytest.mark.parametrize("release", EXPECTED)
def test_a_job_folder_is_continued_and_no_run_is_done_again(ddenn, folder, release):
    ddenn("run job.toml --out-dir job --shard 1/2").succeeded()
    for earlier in (SAMPLES / release / "job").iterdir():
        assert (folder / "job" / earlier.name).read_bytes() == earlier.read_bytes()
        assert tables(folder / "job" / earlier.name.replace("shard-0", "shard-1"))["runs/run"].tolist() == [1]
    assert "4 of 4 runs done" in ddenn("run job.toml --out-dir job --dry-run").succeeded().out
    assert load(folder / "job").runs.data_digest.nunique() == 1


@pytest.mark.parametrize(("release", "name"), each("estimators"))
def test_a_pickled_estimator_predicts_and_can_be_fitted_again(release, name):
    stored, x, y = EXPECTED[release]["estimators"][name], np.array(EXPECTED[release]["x"]), EXPECTED[release]["y"]
    estimator = pickle.loads(bytes.fromhex(stored["pickle"]))
    assert estimator.predict(x).tolist() == stored["predictions"]
    assert name in repr(estimator)
    assert clone(estimator).fit(x, y).score(x, y) > 0.6


def unpickled_as_plain_data(estimator):
    """Pickles an estimator, and loads it with no class of ddenn's but the estimator's own."""

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("ddenn") or name == type(estimator).__name__
            return super().find_class(module, name)

    return Strict(io.BytesIO(pickle.dumps(estimator))).load()


@pytest.mark.parametrize(("release", "name"), each("estimators"))
def test_an_estimator_pickles_again_as_plain_data(release, name):
    estimator = pickle.loads(bytes.fromhex(EXPECTED[release]["estimators"][name]["pickle"]))
    copy, x = unpickled_as_plain_data(estimator), EXPECTED[release]["x"]

    assert np.array_equal(copy.predict_proba(x), estimator.predict_proba(x))
    assert (copy.network_, copy.encoder_, copy.settings_) == (
        estimator.network_,
        estimator.encoder_,
        estimator.settings_,
    )
    fronts = [[(model.network, model.run) for model in getattr(one, "front_", ())] for one in (copy, estimator)]
    assert fronts[0] == fronts[1]


def test_a_start_pickles_as_plain_data():
    x, y = [[0], [1]] * 9, ["a", "b"] * 9
    first = CPSOClassifier(hidden=4, iterations=2, random_state=0).fit(x, y)
    second = clone(first).set_params(start=first.weights_).fit(x, y)
    assert np.array_equal(unpickled_as_plain_data(second).settings_.start.points, [first.weights_])
