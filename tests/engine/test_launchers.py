"""A process starts MPI only if a launcher started it as one of several, and the connection is still its to use."""

import os
import sys
import textwrap

import pytest
from launching import MPIRUN, SHORT, assert_equal_tables, is_open_mpi, names_in, tables, unbroken

from ddenn.engine.cluster.launchers import launched_place

DDE = f"{SHORT['dde']} --quiet"
COMMAND = f"{sys.executable} -m ddenn {DDE}"
RANK = "${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ("", None),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", None),  # a batch script
        ("PMI_RANK=0 PMI_SIZE=1", None),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", None),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4", None),
        ("PMI_RANK=2 PMI_SIZE=4 DDENN_MPI=0", None),
        ("PMI_RANK=2 PMI_SIZE=4 PMI_FD=9999", None),
        ("PMI_RANK=2 PMI_SIZE=4", (2, 4)),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3", (1, 3)),
        ("PMI_PORT=host:1 PMI_ID=0 MPI_LOCALNRANKS=2 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", (0, 2)),
        ("PALS_RANKID=5 PALS_LOCAL_SIZE=2", (5, 6)),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", (0, 1)),  # other nodes may have more
        ("PMIX_RANK=0", (0, 1)),
    ],
)
def test_what_each_launcher_says(monkeypatch, variables, place):
    monkeypatch.setattr(os, "environ", dict(word.split("=") for word in variables.split()))
    assert launched_place() == place


def shell(ddenn, ranks, script, env=None):
    return ddenn.start_command([MPIRUN, "-n", str(ranks), "sh", "-c", script], env).finish()


@pytest.mark.mpi
def test_ranks_with_different_arguments_are_refused_unless_each_works_alone(ddenn, tmp_path):
    script = f"{COMMAND} --out {RANK}.h5"
    message = shell(ddenn, 2, script).refusal()
    assert "--out 1.h5" in message and "DDENN_MPI=0" in message and names_in(tmp_path) == []
    shell(ddenn, 2, script, {"DDENN_MPI": "0"}).succeeded()
    assert names_in(tmp_path) == ["0.h5", "1.h5"]


@pytest.mark.mpi
def test_a_second_command_in_one_task(ddenn, tmp_path):
    script = f"{COMMAND} --out a.h5 && {COMMAND} --out b.h5"
    if not is_open_mpi():  # whose connection serves any number of commands
        assert "an earlier command in this task" in shell(ddenn, 2, script).refusal()
    shell(ddenn, 1, script).succeeded()
    assert_equal_tables(tables(tmp_path / "b.h5"), unbroken(SHORT["dde"]))


@pytest.mark.mpi
def test_hydras_port_mode(ddenn):
    if is_open_mpi():
        pytest.skip("Hydra is MPICH's launcher")
    outcome = ddenn.start_command([MPIRUN, "-pmi-port", "-n", "2", *COMMAND.split()]).finish().succeeded()
    assert outcome.out.count("test accuracy") == 1


PARENT = """
    import os, subprocess, sys
    from ddenn.engine.cluster.joining import joined

    def size_of(program, **options):
        return subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60, **options).strip()

    OURS = "from ddenn.engine.cluster.joining import joined\\nwith joined() as cluster: print(cluster.size)"
    THEIRS = "from mpi4py import MPI; print(MPI.COMM_WORLD.size)"
    with joined() as cluster:
        sizes = cluster.all_gather([cluster.size, size_of(OURS, close_fds=False), size_of(THEIRS)])
    between_calls = size_of(OURS, close_fds=False)
    if cluster.rank == 0:
        print(*sizes[0], *sizes[1], between_calls)
"""


@pytest.mark.mpi
def test_a_program_that_a_rank_starts_works_alone(ddenn):
    assert ddenn([], 2, python=["-c", textwrap.dedent(PARENT)]).succeeded().out == "2 1 1 2 1 1 1\n"


LIKE_WINDOWS = """
    import os, signal, sys
    import numba
    del signal.SIGUSR1, os.fchmod, os.sched_getaffinity
    sys.modules["fcntl"] = None
    from ddenn.cli.main import main
    sys.exit(main())
"""


def test_it_works_alone_without_sigusr1_and_flock_and_warns_of_the_lock(ddenn, tmp_path):
    outcome = ddenn(f"{DDE} --out a.h5", python=["-c", textwrap.dedent(LIKE_WINDOWS)]).succeeded()
    assert outcome.err.count("warning: cannot lock a.h5") == 1 and names_in(tmp_path) == ["a.h5"]
    assert_equal_tables(tables(tmp_path / "a.h5"), unbroken(SHORT["dde"]))
