"""What version 0.1 stored must open, predict and continue in every later one. The samples are never made again.

`expected.json` holds the commands that wrote the files, that version's predictions, and its estimators as users
pickled them.
"""

import json
import shutil

import numpy as np
import pytest
from launching import ROOT, tables

SAMPLES = ROOT / "tests/samples/release-0.1"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", ["dde-paper", "dde-feedforward"])
def test_a_command_still_gives_the_same_numbers(ddenn, folder, name):
    ddenn(f"{EXPECTED['commands'][name]} --out new.h5").succeeded()
    new = tables(folder / "new.h5")
    for column, values in tables(folder / f"{name}.h5").items():
        np.testing.assert_array_equal(new[column], values, err_msg=column)


@pytest.mark.parametrize("name", EXPECTED["commands"])
def test_a_finished_file_is_recognised_and_takes_another_run(ddenn, folder, name):
    command, path = f"{EXPECTED['commands'][name]} --out {name}.h5", folder / f"{name}.h5"
    ddenn(command).succeeded()
    assert path.read_bytes() == (SAMPLES / path.name).read_bytes()
    earlier = tables(path)["runs/weights"]
    ddenn(f"{command} --runs {len(earlier) + 1}").succeeded()
    np.testing.assert_array_equal(tables(path)["runs/weights"][:-1], earlier)
