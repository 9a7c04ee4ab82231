"""Files of format 1 must open in every later release. The samples are never made again.

Each finished sample is the output of its command; each paused one is that command's file after a SIGUSR1.
"""

import shutil

import h5py
import numpy as np
import pytest
from launching import ROOT, assert_equal_tables, tables

from ddenn import load, load_model

SAMPLES = ROOT / "tests/samples/format1"
COMMANDS = {
    "dde": "dde monk3 --islands 2 --population 6 --iterations 300 --stop-error 0.07 --runs 4",
    "cpso": "cpso monk1 --hidden 3 --subswarms 2 --particles 4 --iterations 60 --runs 2",
}
NAMES = [f"{method}-{state}.h5" for method in COMMANDS for state in ("finished", "paused")]


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_opens_whole(name):
    with h5py.File(SAMPLES / name) as file:
        assert file.attrs["format"] == 1
        assert bool(len(file["checkpoint"])) == ("paused" in name)
    loaded = dict(zip(("runs", "trace"), load(SAMPLES / name), strict=True))
    for path, column in tables(SAMPLES / name).items():
        table, key = path.split("/")
        np.testing.assert_array_equal(np.stack(loaded[table][key]), column)


@pytest.mark.parametrize("method", COMMANDS)
def test_a_finished_sample_is_summed_up_reported_and_exported(ddenn, tmp_path, method):
    path = shutil.copy(SAMPLES / f"{method}-finished.h5", tmp_path / "a.h5")
    assert "test rows" in ddenn(f"{COMMANDS[method]} --out a.h5").succeeded().out
    assert path.read_bytes() == (SAMPLES / f"{method}-finished.h5").read_bytes()
    assert "monk" in ddenn("report a.h5").succeeded().out
    ddenn("export a.h5 --to c --out-dir c").succeeded()
    stored = tables(path)
    assert np.array_equal(load_model(path).weights, stored["runs/weights"][stored["runs/train_error"].argmin()])


@pytest.mark.parametrize("method", COMMANDS)
def test_a_paused_sample_continues(ddenn, tmp_path, method):
    path = shutil.copy(SAMPLES / f"{method}-paused.h5", tmp_path / "a.h5")
    earlier, wanted = tables(path), tables(SAMPLES / f"{method}-finished.h5")
    ddenn(f"{COMMANDS[method]} --out a.h5").succeeded()
    continued = tables(path)
    assert np.array_equal(continued["runs/weights"][earlier["runs/run"]], earlier["runs/weights"])
    if method == "dde":
        assert_equal_tables(continued, wanted)
    else:  # another kind of CPU may round differently
        for name in ("runs/weights", "trace/train_error", "trace/iteration"):
            np.testing.assert_allclose(continued[name], wanted[name], atol=1e-3)
