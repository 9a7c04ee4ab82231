"""The scripts in slurm/, as they are shipped, on a real SLURM."""

import csv
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from launching import ROOT, SHORT, assert_equal_tables, tables, unbroken
from slurm_cluster import Cluster, absent_programs, wait_for

pytestmark = pytest.mark.slurm
# Long enough to be caught mid-run, since it saves after every round.
SLOW = "monk1 --hidden 6 --iterations 1000 --runs 3"


@pytest.fixture(scope="module")
def cluster():
    assert not absent_programs(), "install Debian's slurmctld, slurmd, slurm-client and munge"
    with tempfile.TemporaryDirectory() as base:
        cluster = Cluster(Path(base))
        shutil.copytree(ROOT / "slurm", cluster.folder / "slurm")
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


def frozen_mid_run(cluster, job, path):
    """The job's ranks, stopped so that the job cannot finish before its signal comes."""
    wait_for(lambda: path.exists() and tables(path, ["checkpoint"]))
    ranks = cluster.ranks(job)
    for rank in ranks:
        rank.suspend()
    return ranks


def test_dde_runs_under_srun_with_pmi2(cluster):
    arguments = [*SHORT["dde"].split()[1:], "--out", "dde.h5"]
    job = cluster.run("sbatch", "--parsable", "--nodes=1", "--ntasks-per-node=5", "slurm/dde.sbatch", *arguments)
    cluster.finish(job)
    printed = (cluster.folder / f"slurm-{job}.out").read_text()
    assert "rank 4 has no work" in printed and printed.count("test accuracy") == 1
    assert_equal_tables(tables(cluster.folder / "dde.h5"), unbroken(SHORT["dde"]))


def test_srun_without_mpi_is_refused(cluster):
    with pytest.raises(AssertionError, match="each is rank 0 of 1"):
        cluster.run("srun", "--partition=test", "--mpi=none", "-n", "2", "ddenn", "dde", "monk1", "--out", "none.h5")
    assert not (cluster.folder / "none.h5").exists()


def test_a_job_near_its_time_limit_is_signalled_requeued_and_ends_as_if_unbroken(cluster):
    path = cluster.folder / "cpso.h5"
    job = cluster.run(
        "sbatch", "--parsable", "slurm/cpso.sbatch", *f"{SLOW} --out cpso.h5 --checkpoint-every 0".split()
    )
    assert len(frozen_mid_run(cluster, job, path)) == 5
    cluster.run("scontrol", "update", f"JobId={job}", "TimeLimit=2")  # SLURM wakes the ranks as it signals them
    cluster.restart_at_once(job)
    assert tables(path, ["checkpoint"])
    assert cluster.finish(job)["Restarts"] == "1"
    assert "ddenn: paused" in (cluster.folder / f"slurm-{job}.out").read_text()
    assert_equal_tables(tables(path), unbroken(f"cpso {SLOW}"))


def test_an_array_with_a_requeued_task_finishes_before_its_report(cluster):
    (cluster.folder / "my job.toml").write_text('method="cpso"\nproblem="monk1"\nhidden=6\niterations=1000\nruns=3')
    submitted = cluster.run("slurm/submit-array.sh", "my job.toml", "my grid", "3", "--checkpoint-every", "0")
    array, report = re.findall(r"\d+", submitted)
    folder, last = cluster.folder / "my grid", f"{array}_2"  # the task whose job number is the array's
    ranks = frozen_mid_run(cluster, last, *wait_for(lambda: list(folder.glob("[!.]*shard-2-*"))))
    cluster.run("scancel", "--signal=USR1", last)
    for rank in ranks:
        rank.resume()
    cluster.restart_at_once(last)
    cluster.finish(report)
    assert [cluster.finish(f"{array}_{task}")["Restarts"] for task in range(3)] == ["0", "0", "1"]
    shards, whole = [tables(path) for path in sorted(folder.glob("*.h5"))], unbroken(f"cpso {SLOW}")
    assert_equal_tables({name: np.concatenate([shard[name] for shard in shards]) for name in whole}, whole)
    (row,) = csv.DictReader((folder / "report.csv").read_text().splitlines())
    assert float(row["train_error_mean"]) == pytest.approx(whole["runs/train_error"].mean())
