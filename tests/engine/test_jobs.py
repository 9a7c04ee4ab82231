"""Job files, shards and `ddenn run`."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from launching import ROOT, assert_equal_tables, names_in, tables, unbroken

from ddenn.engine.experiment.grid import Grid
from ddenn.engine.experiment.jobs import Shard, read_job, stem_of
from ddenn.errors import InputError

HEAD = 'method = "dde"\nproblem = "monk1"\n'
SMALL = "dde monk1 --islands 2 --iterations 30"
JOB = HEAD + "runs = 3\nislands = 2\niterations = 30\n[sweep]\nphi = [0, 0.5]\n"


def written(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def test_variants_are_crossed_with_the_sweep(tmp_path):
    text = """
        method = "cpso"
        problem = "monk1"
        runs = 4
        batch-size = 10
        max_velocity = 2
        [sweep]
        activation = ["tanh", "relu"]
        bound = ["none", 1]
        [[variant]]
        [[variant]]
        batch_size = 20
        problem = "monk2"
        runs = 2
    """
    cells = read_job(written(tmp_path, text))
    assert [(cell.request.problem, cell.request.runs, cell.request.given) for cell in cells] == [
        (problem, runs, {"batch_size": rows, "max_velocity": 2, "activation": activation, "bound": bound})
        for problem, runs, rows in [("monk1", 4, 10), ("monk2", 2, 20)]
        for activation in ("tanh", "relu")
        for bound in (None, 1)
    ]
    assert cells[4].label == "activation=tanh bound=none batch-size=20 problem=monk2"
    assert {cell.request.runs for cell in read_job(tmp_path / "job.toml", runs=7)} == {7}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "stop-eror = 0", "unknown key 'stop-eror'; did you mean 'stop-error'?"),
        (HEAD + "[swep]\nphi = [0]", "did you mean 'sweep'?"),
        (HEAD + "[sweep]\nstrategie = ['dde1']", "did you mean 'strategy'?"),
        (HEAD + "[[variant]]\nrun = 1", "did you mean 'runs'?"),
        ('metod = "dde"', "did you mean 'method'?"),
        (HEAD + "bound = 1", "'bound' is not a setting of dde"),
        (HEAD + "overwrite = true", "--overwrite is not a setting of a job"),
        ('problem = "monk1"', "there is no method"),
        ('method = "dde"', "there is no problem"),
        ('method = "dde"\nproblem = ["monk1"]', "a list goes under [sweep]"),
        (HEAD + "runs = 2.5", "--runs must be a whole number"),
        (HEAD + "[sweep]\nphi = [0, 2]", "cell phi=2: --phi must be a number from 0 to 1"),
        (HEAD + "[sweep]\nphi = 0.5", "must be a list"),
        (HEAD + "[sweep]\nphi = []", "one or more values"),
        (HEAD + "phi = 0\n[sweep]\nphi = [1]", "both fixed and in [sweep]"),
        (HEAD + "stop-error = 0\nstop_error = 0", "given twice"),
        (HEAD + "[variant]\nphi = 0", "written [[variant]]"),
        (HEAD + "phi =", "not a job file in TOML"),
        (
            HEAD + "[sweep]\n" + "".join(f"{key} = {[*range(1, 1001)]}\n" for key in ("seed", "islands", "order")),
            "limit",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_job_file_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"job\.toml: .*{re.escape(cause)}"):
        read_job(written(tmp_path, text))


@pytest.mark.parametrize("text", ["1", "1/1", "-1/2", "0/0", "a/b", "0/2/3", "0/2000000"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="--shard must be I/N"):
        Shard.parse(text)


@pytest.mark.parametrize("count", [1, 2, 7, 19, 40])
def test_shards_deal_each_run_once_and_evenly(count):
    runs, earlier = [5, 1, 13], [0, 5, 6]
    shards = [Shard(number, count) for number in range(count)]
    dealt = [[(cell, run) for cell in range(3) for run in shard.runs(earlier[cell], runs[cell])] for shard in shards]
    assert Counter(pair for own in dealt for pair in own) == {(c, run): 1 for c in range(3) for run in range(runs[c])}
    assert max(map(len, dealt)) - min(map(len, dealt)) <= 1
    assert {stem_of(shard.file_name("dde-a-1")) for shard in shards} == {"dde-a-1"}


@pytest.mark.parametrize(
    ("name", "cells", "runs"),
    [("dde-table1", 6, 1000), ("cpso-table2", 12, 30), ("cpso-table2-laptop", 12, 30), ("dde-phi", 28, 200)],
)
def test_the_papers_grids_have_their_size(name, cells, runs):
    assert [cell.request.runs for cell in read_job(ROOT / "jobs" / f"{name}.toml")] == [runs] * cells


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.toml")), ids=lambda path: path.stem)
def test_a_shipped_job_has_distinct_labels(path):
    labels = [cell.label for cell in read_job(path)]
    assert len(set(labels)) == len(labels) > 1


def test_equal_cells_are_one(tmp_path):
    job, notes = written(tmp_path, HEAD + "[[variant]]\n[[variant]]\nphi = 0.1\nruns = 50\n[[variant]]\nphi = 1"), []
    grid = Grid(job, read_job(job), None, Shard(), notes.append)
    assert [(task.cell.label, len(task.runs)) for task in grid.works] == [("base", 50), ("phi=1", 30)]
    assert notes == ["1 of the 3 cells repeat another, and are left out"]


def joined(paths):
    parts = [tables(path) for path in paths]
    whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = {table: np.argsort(whole[f"{table}/run"], kind="stable") for table in ("runs", "trace")}
    return {name: column[order[name.split("/")[0]]] for name, column in whole.items()}


def test_shards_of_any_count_together_equal_the_whole(ddenn, tmp_path):
    written(tmp_path, JOB)
    out = tmp_path / "out"
    assert "has no work" in ddenn("run job.toml --out-dir out --shard 6/7").succeeded().err
    assert not out.exists()
    ddenn("run job.toml --out-dir out --shard 4/7").succeeded()
    (only,) = out.iterdir()
    assert only.name.endswith(".shard-4-of-7.h5") and tables(only)["runs/run"].tolist() == [1]
    for job in [ddenn.start(f"run job.toml --out-dir out --shard {number}/2") for number in range(2)]:
        job.finish().succeeded()
    before = names_in(out)
    lines = ddenn("run job.toml --out-dir out").succeeded().out.splitlines()
    assert names_in(out) == before and len(before) == 4
    (other,) = {stem_of(name) for name in before} - {stem_of(only.name)}
    for line, stem, phi in zip(lines, [other, stem_of(only.name)], [0, 0.5], strict=True):
        whole = unbroken(f"{SMALL} --runs 3 --phi {phi}")
        assert_equal_tables(joined(out.glob(f"{stem}.*")), whole)
        assert line.startswith(f"phi={phi} ") and f"{100 * whole['runs/test_accuracy'].mean():.1f}%" in line


def test_a_dry_run_counts_estimates_and_writes_nothing(ddenn, tmp_path):
    variants = '[[variant]]\nmethod = "dde"\n[[variant]]\nmethod = "cpso"\nhidden = 6\n'
    written(tmp_path, 'problem = "monk1"\niterations = 30\nruns = 1\n' + variants)
    ddenn("run job.toml --out-dir out --shard 0/2").succeeded()
    before = {path: path.read_bytes() for path in tmp_path.glob("out/*")}
    dde, cpso, total = ddenn("run job.toml --out-dir out --dry-run --runs 50").succeeded().out.splitlines()
    assert "1 of 50 runs done" in dde and "0 of 50 runs done" in cpso and "2 cells, 1 of 100 runs done" in total
    hours = [float(re.search(r"(\S+) core-hours", line)[1]) for line in (dde, cpso, total)]
    assert min(hours) > 0 and hours[2] == pytest.approx(hours[0] + hours[1], rel=0.1)
    assert {path: path.read_bytes() for path in tmp_path.glob("out/*")} == before
    assert names_in(tmp_path) == ["job.toml", "out"]


@pytest.mark.parametrize(
    ("last", "cause"), [('problem = "gone.csv"', "unknown problem"), ("order = [2, 3]", "2 orders")]
)
def test_every_cell_is_checked_before_any_work(ddenn, tmp_path, last, cause):
    written(tmp_path, f"{HEAD}[[variant]]\n[[variant]]\n{last}")
    assert cause in ddenn("run job.toml --out-dir out").refusal()
    assert names_in(tmp_path) == ["job.toml"]


def test_tables_lie_beside_the_job_file_and_namesakes_get_their_own_files(ddenn, tmp_path):
    text = 'method = "dde"\npreset = "paper"\ntarget = "y"\nruns = 1\n[sweep]\nproblem = ["a/t.csv", "b/t.csv"]'
    written(tmp_path / "study", text)
    for folder, rows in (("a", "p,1\nq,0\n"), ("b", "p,0\nq,1\n")):
        (tmp_path / "study" / folder).mkdir()
        (tmp_path / "study" / folder / "t.csv").write_text("x,y\n" + rows * 10)
    lines = ddenn("run study/job.toml --out-dir out").succeeded().out.splitlines()
    first, second = (tmp_path / Path(line.split()[-1]) for line in lines)
    assert names_in(tmp_path / "out") == sorted([first.name, second.name]) and first != second

    first.unlink()
    second.write_text("notes")
    assert second.name in ddenn("run study/job.toml --out-dir out").refusal()
    assert names_in(tmp_path / "out") == [second.name] and second.read_text() == "notes"
