"""What a user sees of a job: `ddenn status`, and the warnings of its first seconds."""

import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from launching import ENDLESS

from ddenn import minimize
from ddenn.cli.main import main
from ddenn.engine.experiment import estimate, forecast
from ddenn.engine.experiment.loading import load_setup
from ddenn.engine.request import Request

SAMPLES = Path(__file__).parents[1] / "samples"


def said(job):
    """On standard error, so far."""
    return os.pread(job._streams[1].fileno(), 2**16, 0).decode()


@pytest.fixture
def status(capsys):
    def lines(*paths):
        capsys.readouterr()
        assert main(["status", *map(str, paths)]) == 0
        return capsys.readouterr().out.splitlines()

    return lines


def test_a_job_is_running_and_then_stopped(ddenn, tmp_path, status):
    path = tmp_path / "a.h5"
    job = ddenn.start(f"{ENDLESS['cpso']} --runs 5000 --out a.h5 --checkpoint-every 0.1").until_mid_run(path)
    assert job.until(lambda: "at this pace the job will take about" in said(job))
    head, under_way, missing, left = status(path)
    assert "running, 0 of 5000 runs done" in head and under_way.startswith("  under way: 0")
    assert missing.endswith("-4999") and "left at the pace so far" in left
    job.process.send_signal(signal.SIGUSR1)
    assert job.finish().err.count("at this pace") == 1
    head, *_, left = status(tmp_path)
    assert "stopped, 0 of 5000" in head and left.endswith("the same command continues it")


def test_shards_are_joined_and_an_objective_counts_too(ddenn, tmp_path, status):
    (tmp_path / "job.toml").write_text('method = "dde"\nproblem = "monk1"\niterations = 3\nruns = 6')
    for shard in (0, 2):
        ddenn(f"run job.toml --out-dir out --shard {shard}/3").succeeded()
    minimize(lambda x: x @ x, [(-1, 1)] * 2, evaluations=500, out=tmp_path / "out/mine.h5")
    lines = status(tmp_path / "out")
    assert sum("stopped, 4 of 6 runs done" in line and "and 1 more" in line for line in lines) == 1
    assert sum("finished, 1 of 1 runs done" in line for line in lines) == 1
    assert "  missing: 1, 4" in lines and lines[-1] == "1 of 2 experiments and 5 of 7 runs done; 0 job(s) running"
    assert sum(line.endswith("to continue it, run the job with --shard 1/3") for line in lines) == 1
    assert "  500 evaluations, 0 failed, best error " in "\n".join(lines)


def test_a_shard_that_has_all_the_runs_of_a_cell_is_named_though_it_has_no_file(tmp_path, status):
    (tmp_path / "job.toml").write_text('method = "dde"\nproblem = "monk1"\nruns = 1\nsweep.iterations = [2, 3]')
    assert main(["run", str(tmp_path / "job.toml"), "--out-dir", str(tmp_path), "--shard", "0/2", "--quiet"]) == 0
    finished, absent = status(tmp_path)
    assert "finished, 1 of 1" in finished and "has no file from --shard 1/2" in absent


def test_a_search_shows_its_best_value_its_failures_and_its_oldest_evaluation(ddenn, tmp_path, status):
    (tmp_path / "task.py").write_text(
        "import itertools, time, ddenn\n"
        "calls = itertools.count()\n"
        "def f(point):\n"
        "    time.sleep(600 * ((call := next(calls)) >= 60))\n"
        "    return {'gain': 7 / min(abs(call - 2), 1) if call < 9 else 0}\n"
        "problem = ddenn.Problem(f, {'bias': (0, 1)}, objective='-gain')"
    )
    job = ddenn.start("minimize task.py:problem --evaluations 200 --on-error skip --out a.h5")
    hanging = re.compile(r"oldest under way.*under way: 0, on average [23]\d% done")
    assert job.until(lambda: (tmp_path / "a.h5").exists() and hanging.search("".join(status(tmp_path))), pause=0.1)
    head, search, *_ = status(tmp_path)
    assert "running, 0 of 1" in head
    assert re.fullmatch(r"  \d\d evaluations, 1 failed, oldest under way \d+ s, best gain 7 at bias=.*", search)


def test_a_search_that_was_cut_short_is_not_called_finished(tmp_path, status):
    minimize(lambda x: x @ x, [(-1, 1)], callback=lambda result: True, out=tmp_path / "a.h5")
    head, _, cause, left = status(tmp_path)
    assert "stopped, 0 of 1" in head and cause.endswith("callback: 0") and left.endswith("command continues it")


def test_a_search_of_version_0_2_shows_its_best_error_and_counts_a_copy_once(status):
    paths = [SAMPLES / f"release-0.2/dde-noisy{suffix}.h5" for suffix in ("-paused", "")]
    assert status(*paths)[1] == "  600 evaluations, best error -0.542657"


@pytest.mark.parametrize(
    ("name", "value"), [("data_digest", "0"), ("format", np.arange(2, 999)), ("config", ["{}"] * 99)]
)
def test_a_damaged_file_is_skipped(tmp_path, capsys, name, value):
    for copy in ("good.h5", "bad.h5"):
        shutil.copyfile(SAMPLES / "release-0.2/dde-monk.h5", tmp_path / copy)
    with h5py.File(tmp_path / "bad.h5", "r+") as file:
        file.attrs[name] = value
    assert main(["status", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert "good.h5)" in out and "bad.h5 is damaged" in err


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "does not exist"), ("job.toml", "--dry-run"), (".", "found no")]
)
def test_a_path_with_no_results_is_refused(tmp_path, capsys, name, cause):
    assert main(["status", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err


def test_the_forecast_follows_the_pace_and_speaks_once(monkeypatch):
    def warnings(runs_a_second):
        seen = forecast.Forecast(runs=10)
        for second in range(10):
            monkeypatch.setattr(forecast, "working_clock", lambda second=second: second)
            yield seen.warning(5 + second * runs_a_second)

    assert not any(warnings(0.01))
    (warning,) = filter(None, warnings(1 / 86400))
    assert "about 5 days" in warning


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"hidden": 200, "iterations": 10**8}, "weights are far too many for differential evolution, and 30 run(s)"),
        (
            {"hidden": 200, "iterations": 10},
            "weights are far too many for differential evolution; "
            "`ddenn cpso DATA --activation threshold --bits ternary` trains",
        ),
        ({"hidden": 3, "iterations": 10**8}, None),
    ],
)
def test_dde_names_the_command_that_suits_a_large_network(monkeypatch, given, words):
    job = load_setup(Request.parse("dde", "monk1", {"network": "feedforward"} | given)).large_job
    early = forecast.large_job_warning(job, runs=30, ranks=16)
    assert words in early if words else early is None

    clock = iter([0, 0, 5])
    monkeypatch.setattr(forecast, "working_clock", lambda: next(clock))
    seen = forecast.Forecast(30, job)
    later = seen.warning(0) or seen.warning(1e-6)
    assert ("ddenn cpso" in later, "more ranks" in later) == (bool(words), not words)


def test_pairs_of_many_classes_are_warned_of_before_anything_is_built(ddenn, tmp_path):
    rows = np.column_stack([np.random.default_rng(0).integers(0, 99, (2000, 5)), np.arange(2000) % 200])
    np.savetxt(tmp_path / "t.csv", rows, "%d", ",", header="a,b,c,d,e,y", comments="")
    job = ddenn.start("dde t.csv --target y --coding pairs --out a.h5")
    assert job.until(lambda: "19,900 outputs for 200 classes" in said(job))
    job.process.send_signal(signal.SIGUSR1)
    assert job.finish().code == 75 and not (tmp_path / "a.h5").exists()


def test_a_dry_run_times_a_slow_objective_by_a_few_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_MAX_SECONDS", 0.2)
    (tmp_path / "slow.py").write_text(
        "import time, ddenn\n"
        f"def f(x):\n    print(file=open({str(tmp_path / 'calls')!r}, 'a'))\n    time.sleep(0.1)\n    return x @ x\n"
        "problem = ddenn.Problem(f, [(-1, 1)] * 9)"
    )
    setup = load_setup(Request.parse("dde", f"{tmp_path}/slow.py:problem", {"preset": "paper"}))
    assert estimate.seconds_a_run(setup, 1) > 0.9 * 0.1 * 320 * 5000
    assert len((tmp_path / "calls").read_text()) < 20


def test_a_dry_run_times_a_program_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(estimate, "_MAX_SECONDS", 0.2)
    (tmp_path / "p.toml").write_text(
        'command = ["sh", "-c", "sleep 0.05; echo y = ${x}"]\nobjective = "y"\nvariables.x = [0, 1]'
    )
    setup = load_setup(Request.parse("auto", str(tmp_path / "p.toml"), {"evaluations": 1000, "timeout": 60}))
    children = psutil.Process().children()
    assert estimate.seconds_a_run(setup, 1) > 0.9 * 0.05 * 1000
    assert os.listdir(tmp_path) == ["p.toml"] and psutil.Process().children() == children
