"""What version 0.3.0 stored must open and continue in every later one. The samples are never made again.

`expected.json` holds the commands that wrote the files. NAME-paused.h5 is the file of the command NAME after a SIGUSR1.
"""

import json
import shutil

import numpy as np
import pytest
from launching import ROOT, in_one_process, tables

import ddenn as package

SAMPLES = ROOT / "tests/samples/release-0.3"
COMMANDS = json.loads((SAMPLES / "expected.json").read_text())["commands"]
PAUSED = [name for name in COMMANDS if (SAMPLES / f"{name}-paused.h5").exists()]
RECORDED = [name for name in PAUSED if "monk" not in name]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def started_again(tmp_path_factory):
    """Gives each sample's command again. Returns the folder, and what each file's command has said."""
    folder = shutil.copytree(SAMPLES, tmp_path_factory.mktemp("samples"), dirs_exist_ok=True)
    commands = {f"{name}.h5": COMMANDS[name] for name in COMMANDS} | {
        f"{name}-paused.h5": COMMANDS[name] for name in PAUSED
    }
    outcomes = in_one_process(folder, [f"{command} --out {file}" for file, command in commands.items()])
    return folder, dict(zip(commands, outcomes, strict=True))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_finished_file_is_recognised_and_opens_whole(started_again, name):
    folder, outcomes = started_again
    outcomes[f"{name}.h5"].succeeded()
    assert (folder / f"{name}.h5").read_bytes() == (SAMPLES / f"{name}.h5").read_bytes()

    runs, trace = package.load(folder / f"{name}.h5")
    stored = tables(SAMPLES / f"{name}.h5")
    assert (len(runs), len(trace)) == (len(stored["runs/run"]), len(stored["trace/run"]))


@pytest.mark.parametrize("name", PAUSED)
def test_a_paused_file_is_finished(started_again, name):
    folder, outcomes = started_again
    outcome = outcomes[f"{name}-paused.h5"].succeeded()

    continued, unbroken = tables(folder / f"{name}-paused.h5"), tables(SAMPLES / f"{name}.h5")
    assert unbroken.keys() <= continued.keys()
    np.testing.assert_array_equal(continued["runs/evaluations"], unbroken["runs/evaluations"])
    if name in RECORDED:
        assert_record_is_kept(SAMPLES / f"{name}-paused.h5", folder / f"{name}-paused.h5")
        # Another kind of CPU may round differently, and the search then goes on from its record by another way.
        if "asks for other points than its record holds" not in outcome.err:
            np.testing.assert_allclose(continued["runs/error"], unbroken["runs/error"], rtol=0.5, atol=0.5)
    elif name != "cpso-monk":
        np.testing.assert_array_equal(continued["runs/train_error"], unbroken["runs/train_error"])


def test_a_topology_that_began_on_the_plain_path_ends_as_it_does_in_the_kernels(ddenn, folder):
    for name in ("dde-monk-random-paused.h5", "new.h5"):
        ddenn(f"{COMMANDS['dde-monk-random']} --out {name}").succeeded()
        ours = tables(folder / name)
        for column, values in tables(SAMPLES / "dde-monk-random.h5").items():
            if column == "trace/diversity":  # the kernels sum it in single precision
                np.testing.assert_allclose(ours[column], values, rtol=1e-5, atol=1e-6)
            else:
                np.testing.assert_array_equal(ours[column], values, err_msg=column)


def test_a_file_keeps_its_rare_spelling_and_its_id_as_inputs(ddenn, folder):
    command = "dde slips.csv --target state --preset paper --iterations 5 --runs 2 --holdout 0"  # it had --runs 1
    ddenn(f"{command} --out slips.h5").succeeded()
    ddenn(f"{command} --out new.h5").succeeded()

    assert tables(folder / "slips.h5")["runs/run"].tolist() == [0, 1]
    old, new = (package.load_model(folder / name).encoder for name in ("slips.h5", "new.h5"))
    assert (old.names, old.columns[-1].categories) == (["id", "load", "shift"], ("Day", "day", "night"))
    assert (new.names, new.columns[-1].categories) == (["load", "shift"], ("day", "night"))


def assert_record_is_kept(paused, continued):
    before, after = (package.evaluations(path).set_index(["run", "evaluation"]) for path in (paused, continued))
    assert len(before)
    # Equal running times show that no evaluation was made again.
    assert after.loc[before.index, before.columns].equals(before)


@pytest.mark.parametrize("name", ["auto", "auto-fit", "dde-function", "own", "program"])
def test_a_finished_search_can_be_made_longer(ddenn, folder, name):
    ddenn(f"{COMMANDS[name]} --evaluations 500 --out {name}.h5").succeeded()

    longer, shorter = tables(folder / f"{name}.h5"), tables(SAMPLES / f"{name}.h5")
    assert longer["runs/evaluations"].tolist() == [500]
    assert longer["runs/error"] <= shorter["runs/error"]
    assert_record_is_kept(SAMPLES / f"{name}.h5", folder / f"{name}.h5")


def test_a_fit_that_gains_a_run_gains_the_newer_columns(ddenn, folder):
    ddenn(f"{COMMANDS['auto-fit']} --runs 2 --out auto-fit.h5").succeeded()
    assert (tables(folder / "auto-fit.h5")["runs/local_searches"] >= 0).tolist() == [False, True]


def test_a_job_never_continues_the_file_of_another_problem(ddenn, folder):
    """The method "dde" no longer takes `parallel`, so only a stored file can make this job valid."""
    job = (folder / "parallel.toml").read_text()
    (folder / "other.toml").write_text(job.replace("task.py", "other.py") + "same-objective = true\n")
    (folder / "other.py").write_text((folder / "task.py").read_text().replace("valley", "ridge"))

    assert "--parallel needs" in ddenn("run other.toml --out-dir parallel --shard 1/2").refusal()
    assert len(list((folder / "parallel").iterdir())) == 1

    ddenn("run parallel.toml --out-dir parallel --shard 1/2").succeeded()
    assert len(package.load(folder / "parallel").runs) == 2
