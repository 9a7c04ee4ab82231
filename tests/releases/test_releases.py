"""What every release stored must serve in every later one. The samples are never made again."""

import json
import pickle
import shutil

import numpy as np
import pytest
from launching import ROOT, tables
from sklearn.base import clone

from ddenn import load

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
