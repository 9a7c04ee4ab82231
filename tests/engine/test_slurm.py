"""The scripts in slurm/, as they are shipped, on a real SLURM."""

import csv
import re
import shutil
import signal
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from launching import ENDLESS, ROOT, SHORT, assert_equal_tables, tables, unbroken
from slurm_cluster import Cluster, absent_programs, wait_for

from ddenn import evaluations
from ddenn.engine.store.results import read_results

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


SRUN = "srun", "--partition=test", "--mpi=pmi2"


def test_tasks_with_their_own_shards_are_refused_unless_each_works_alone(cluster):
    (cluster.folder / "shards.toml").write_text('method="dde"\nproblem="monk1"\niterations=5\nruns=2')
    command = "ddenn run shards.toml --out-dir shards --shard $SLURM_PROCID/2"
    with pytest.raises(AssertionError, match=r"their arguments differ.*DDENN_MPI=0"):
        cluster.run(*SRUN, "-n", "2", "sh", "-c", command)
    cluster.run(*SRUN, "-n", "2", "sh", "-c", f"DDENN_MPI=0 {command}")
    assert len(list((cluster.folder / "shards").iterdir())) == 2


@pytest.mark.parametrize("shell", ["-n 1 sh", "-n 2 --pty sh"])
def test_two_commands_in_one_task_or_an_interactive_shell(cluster, shell):
    command = f"ddenn {SHORT['dde']} --out twice.h5 --overwrite"
    # Tasks without the terminal end at once, as an interactive shell does there.
    srun = f"{' '.join(SRUN)} {shell} -c 'test $SLURM_PROCID = 0 || exit 0; {command} && {command}'"
    assert cluster.run("script", "--quiet", "--return", "--command", srun, "/dev/null").count("test accuracy") == 2


def test_a_second_command_on_several_ranks_is_refused_with_the_reason(cluster):
    command = f"ddenn {SHORT['dde']} --out second.h5"
    with pytest.raises(AssertionError, match="an earlier command in this task"):
        cluster.run(*SRUN, "-n", "2", "sh", "-c", f"{command} && {command}")


def test_a_killed_rank_ends_the_job(cluster):
    job = cluster.run("sbatch", "--parsable", "slurm/cpso.sbatch", *ENDLESS["cpso"].split()[1:], "--out", "killed.h5")
    wait_for((cluster.folder / "killed.h5").exists)
    cluster.ranks(job)[1].kill()
    wait_for(lambda: cluster.show(job)["JobState"] == "FAILED")
    assert "has died or cannot be reached" in (cluster.folder / f"slurm-{job}.out").read_text()


def test_a_job_near_its_time_limit_is_signalled_requeued_and_ends_as_if_unbroken(cluster):
    path = cluster.folder / "cpso.h5"
    job = cluster.run(
        "sbatch", "--parsable", "slurm/cpso.sbatch", *f"{SLOW} --out cpso.h5 --checkpoint-every 0 --overwrite".split()
    )
    assert len(frozen_mid_run(cluster, job, path)) == 5
    cluster.run("scontrol", "update", f"JobId={job}", "TimeLimit=2")  # SLURM wakes the ranks as it signals them
    cluster.restart_at_once(job)
    assert tables(path, ["checkpoint"])
    with h5py.File(path, "r+") as file:  # a mark that is lost if --overwrite takes effect again
        file.attrs["versions"] = '{"marked": "yes"}'
    assert cluster.finish(job)["Restarts"] == "1"
    assert read_results(path).versions == {"marked": "yes"}
    log = (cluster.folder / f"slurm-{job}.out").read_bytes()
    assert b"ddenn: paused" in log and b"training: 100%, 3.0 of 3 runs" in log and b"\r" not in log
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


def test_the_amplifier_is_sized_through_crashes_hangs_and_a_requeue(cluster, ddenn):
    shutil.copytree(ROOT / "examples/amplifier", cluster.folder, dirs_exist_ok=True)
    problem, path = cluster.folder / "fragile.toml", cluster.folder / "fragile.h5"
    problem.write_text((cluster.folder / "amp.toml").read_text().replace('"ngspice"', '"./fragile-ngspice"'))
    arguments = [problem, "--evaluations", "400", "--timeout", "5", "--on-error", "skip", "--out", "fragile.h5"]
    job = cluster.run("sbatch", "--parsable", "--ntasks=3", "--time=10", "slurm/minimize.sbatch", *arguments)
    wait_for(lambda: path.exists() and len(evaluations(path)))
    (timer,) = [process for process in cluster.processes() if process.info["name"] == "timeout"]
    assert 7.5 * 60 < int(timer.cmdline()[4]) <= 8 * 60
    timer.send_signal(signal.SIGALRM)  # its time is up
    cluster.restart_at_once(job)
    assert len(evaluations(path)) < 400
    ddenn(["minimize", *arguments], 3).succeeded()  # the time-out is long, so that only a real hang meets it
    assert cluster.finish(job)["Restarts"] == "1"
    assert_equal_tables(tables(path), tables(ddenn.folder / "fragile.h5"))
    table = evaluations(path)
    assert set(table.status) == {"ok", "failed", "timeout"} and table.feasible.any()


SOLVER = """#!/usr/bin/env python
import os, sys, time
from mpi4py.MPI import COMM_WORLD as world

total = world.allreduce(int(sys.argv[1]))
cores = set().union(*world.allgather(os.sched_getaffinity(0)))
time.sleep(600 * (total > 4))
world.rank or print("cost =", total, "cores =", len(cores))
"""


def test_both_recipes_for_an_mpi_program_run_on_the_jobs_cores_and_end_at_the_time_out(cluster):
    """Each task is bound to one core, so only a simulation that has the job's cores sees two."""
    (cluster.folder / "solver").write_text(SOLVER)
    (cluster.folder / "solver").chmod(0o755)
    recipes = re.findall("command = .*(?:mpirun|srun).*", (ROOT / "docs/simulator.md").read_text())
    assert len(recipes) == 2

    jobs = []
    for place, recipe in enumerate(recipes):
        problem = 'files = ["solver"]\nobjective = "cost"\n[variables]\nangle = { integer = [2, 3] }'
        (cluster.folder / f"mpi{place}.toml").write_text(f"{recipe.replace('4', '2')}\n{problem}")
        arguments = [f"mpi{place}.toml", "--timeout", "15", "--on-error", "skip", "--out", f"mpi{place}.h5"]
        submit = ["env", "SLURM_CPU_BIND=cores", "sbatch", "--parsable", "--ntasks=2", "slurm/minimize.sbatch"]
        jobs.append(cluster.run(*submit, *arguments))

    wait_for((cluster.folder / "mpi0.h5").exists)
    assert [len(rank.cpu_affinity()) for rank in cluster.ranks(jobs[0])] == [1, 1]

    for place, job in enumerate(jobs):
        cluster.finish(job)
        table = evaluations(cluster.folder / f"mpi{place}.h5").sort_values("angle")
        assert table.status.tolist() == ["ok", "timeout"], cluster.logs()
        assert table[["cost", "cores"]].iloc[0].tolist() == [4, 2]
    assert not [process for process in cluster.processes() if "./solver" in process.info["cmdline"]]
