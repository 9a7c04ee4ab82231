"""What version 0.2.0 stored must open, predict and continue in every later one. The samples are never made again.

`expected.json` holds the commands that wrote the files, that version's predictions, and its objects as users pickled
them. NAME-paused.h5 is the file of the command NAME after a SIGUSR1.
"""

import json
import pickle
import shutil

import numpy as np
import pytest
from launching import ROOT, tables

from ddenn import CPSOSettings, load

SAMPLES = ROOT / "tests/samples/release-0.2"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
PAUSED = [name for name in EXPECTED["commands"] if (SAMPLES / f"{name}-paused.h5").exists()]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)


def assert_as_released(path, name):
    """Another kind of CPU may round differently, which a long search in floating point magnifies."""
    new, old = tables(path), tables(SAMPLES / f"{name}.h5")
    if name in ("dde-function-paper", "dde-monk", "dde-table", "circuit-monk"):
        for column, values in old.items():
            if not column.startswith("runs/front_") and "luts" not in column and "circuits" not in column:
                np.testing.assert_array_equal(new[column], values, err_msg=column)
    else:
        error = "error" if "runs/error" in old else "train_error"
        np.testing.assert_array_equal(new["trace/evaluations"], old["trace/evaluations"])
        np.testing.assert_allclose(new[f"trace/{error}"][:24], old[f"trace/{error}"][:24], rtol=1e-3)


@pytest.mark.parametrize("name", ["dde-function-paper", "dde-monk", "dde-table"])
def test_a_command_still_gives_the_same_numbers(ddenn, folder, name):
    ddenn(f"{EXPECTED['commands'][name]} --out new.h5").succeeded()
    assert_as_released(folder / "new.h5", name)


@pytest.mark.parametrize("name", EXPECTED["commands"])
def test_a_finished_file_is_recognised_and_opens_whole(ddenn, folder, name):
    ddenn(f"{EXPECTED['commands'][name]} --out {name}.h5").succeeded()
    assert (folder / f"{name}.h5").read_bytes() == (SAMPLES / f"{name}.h5").read_bytes()
    runs, trace = load(folder / f"{name}.h5")
    stored = tables(SAMPLES / f"{name}.h5")
    assert (len(runs), len(trace)) == (len(stored["runs/run"]), len(stored["trace/run"]))


@pytest.mark.parametrize("name", PAUSED)
def test_a_paused_file_continues_as_it_began(ddenn, folder, name):
    ddenn(f"{EXPECTED['commands'][name]} --out {name}-paused.h5").succeeded()
    assert_as_released(folder / f"{name}-paused.h5", name)


def test_a_pickled_model_and_settings_still_work():
    model, settings = (pickle.loads(bytes.fromhex(EXPECTED["objects"][name])) for name in ("dense", "settings"))
    assert model([0.5, 1.0])[0] == pytest.approx(1.5, abs=0.1)
    assert settings == CPSOSettings()

    as_of_0_3 = pickle.dumps(model, protocol=0).replace(b"ddenn.functions.dense", b"ddenn.networks.dense")
    assert pickle.loads(as_of_0_3)([0.5, 1.0]) == model([0.5, 1.0])
