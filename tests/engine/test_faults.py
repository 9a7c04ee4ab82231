"""Bad input gets one message, and a fault on one rank ends them all."""

import os
import textwrap

import psutil
import pytest
from launching import ENDLESS, HEEDING_PERMISSIONS, SHORT, assert_equal_tables, names_in, tables, unbroken

from ddenn.cli.main import _command


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dde monk1 --phi 2", "--phi must be a number from 0 to 1, not '2'"),
        ("dde monk1 --strategy dde2 --population 3", "--population must be at least 4"),
        ("dde monk9", "unknown problem 'monk9'"),
        ("dde monk1 --out file/a.h5", "cannot write file/a.h5"),
        ("dde monk1 --order 2,3", "--order lists 2 orders"),
        ("cpso monk1 --hiden 3", "did you mean --hidden?"),
        ("cpso monk1 --runs 0", "--runs must be a whole number"),
        ("run absent.toml --out-dir out", "absent.toml: cannot read the job file"),
    ],
)
def test_bad_input_gets_one_message_from_all_ranks(ddenn, tmp_path, arguments, cause):
    (tmp_path / "file").touch()
    outcome = ddenn(arguments, 3)
    assert cause in outcome.refusal()
    assert "results" not in outcome.out and names_in(tmp_path) == ["file"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("dde", "PROBLEM"),
        ("dde monk1 monk2", "unexpected argument 'monk2'"),
        ("dde monk1 --checkpoint-every -1e-3", "--checkpoint-every must be"),
        ("dde monk1 --out .", "not a"),
        ("dde monk1 --out /dev/null --overwrite", "not a regular file"),
        (f"dde monk1 --out {'x' * 300}", "too long"),
    ],
)
def test_bad_input_gets_one_message(ddenn, tmp_path, arguments, cause):
    assert cause in ddenn(arguments).refusal()
    assert names_in(tmp_path) == []


def test_a_value_may_start_with_a_minus():
    assert _command(["cpso", "monk1", "--target-range", "-0.9,0.9"]).args[-1].target_range == "-0.9,0.9"


@pytest.mark.mpi
def test_help_is_printed_once(ddenn):
    assert ddenn("dde --help", 2).succeeded().out.count("usage:") == 1


FAULTY = """
    import os, sys
    from ddenn.cli.main import main
    from ddenn.engine import workers

    obey, orders = workers._carry_out, iter(range(5))

    def obey_a_few(*arguments):
        if next(orders, None) is None:
            {fault}
        return obey(*arguments)

    if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "{rank}":
        workers._carry_out = obey_a_few
    sys.exit(main())
"""


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("method", "rank", "fault"),
    [("dde", 0, "1 / 0"), ("dde", 2, "sys.exit(0)"), ("cpso", 1, "1 / 0"), ("cpso", 0, "sys.exit(0)")],
)
def test_a_fault_on_one_rank_ends_the_job(ddenn, method, rank, fault):
    script = textwrap.dedent(FAULTY).format(rank=rank, fault=fault)
    outcome = ddenn(f"{ENDLESS[method]} --quiet --ranks-per-run 3", 3, python=["-c", script])
    assert outcome.code != 0
    assert outcome.err.count("Traceback") == 1 and f"fault on rank {rank}" in outcome.err


FAILING_OBJECTIVE = """
    import time
    from ddenn.engine.cluster.launch import launch
    from ddenn.errors import ObjectiveError

    def command(cluster):
        if cluster.rank == {busy}:
            time.sleep(600)
        raise ObjectiveError(f"it failed on rank {{cluster.rank}}")

    raise SystemExit(launch(lambda: command))
"""


@pytest.mark.mpi
@pytest.mark.parametrize(("busy", "speaker"), [(None, 0), (0, 1)])
def test_an_objective_that_fails_on_several_ranks_gets_one_message_and_waits_for_no_busy_rank(ddenn, busy, speaker):
    job = ddenn.start([], 3, python=["-c", textwrap.dedent(FAILING_OBJECTIVE).format(busy=busy)])
    assert job.finish(60).refusal(code=1) == f"ddenn: error: it failed on rank {speaker}"


@pytest.mark.mpi
@pytest.mark.parametrize("victim", ["rank", "launcher"])
def test_no_rank_outlives_a_killed_process(ddenn, tmp_path, victim):
    job = ddenn.start(f"{ENDLESS['dde']} --out a.h5 --checkpoint-every 0.1", 2).until_mid_run(tmp_path / "a.h5")
    ranks = [job.rank(0), job.rank(1)]
    (ranks[1] if victim == "rank" else job.process).kill()
    assert job.finish(60).code != 0
    _, alive = psutil.wait_procs(ranks, 30)
    alive = [rank for rank in alive if rank.status() != psutil.STATUS_ZOMBIE]
    for rank in alive:
        rank.kill()
    assert alive == []


@pytest.mark.mpi
def test_separate_ranks_0_of_1_are_refused(ddenn, tmp_path):
    # What `srun --mpi=none -n 2` does.
    jobs = [ddenn.start("dde monk1", env={"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": str(k)}) for k in range(2)]
    first, second = (job.finish() for job in jobs)
    assert "each is rank 0 of 1" in first.refusal()
    assert second.code == 2 and "ddenn:" not in second.err
    assert names_in(tmp_path) == []


def test_without_an_mpi_library_one_process_runs_and_several_are_refused(ddenn, tmp_path):
    absent = {"MPI4PY_LIBMPI": tmp_path / "libmpi.so"}
    assert "RuntimeError" in ddenn([], env=absent, python=["-c", "import mpi4py.MPI"]).err
    assert "finds no MPI library" in ddenn("dde monk1", env=absent | {"SLURM_STEP_NUM_TASKS": 2}).refusal()
    assert names_in(tmp_path) == []
    ddenn(f"{SHORT['dde']} --out a.h5", env=absent | {"PMIX_RANK": "0"}).succeeded()
    assert_equal_tables(tables(tmp_path / "a.h5"), unbroken(SHORT["dde"]))


def test_an_unwritable_folder_is_refused(ddenn, tmp_path):
    (tmp_path / "shut").mkdir(0o555)
    assert "Permission denied" in ddenn("dde monk1 --out shut/a.h5", before=HEEDING_PERMISSIONS).refusal()


def test_a_name_that_the_terminal_cannot_show_costs_no_summary(ddenn, tmp_path):
    outcome = ddenn(f"{SHORT['dde']} --out résultat.h5", env={"PYTHONIOENCODING": "ascii"}).succeeded()
    assert "r\\xe9sultat.h5" in outcome.out and os.path.exists(tmp_path / "résultat.h5")


@pytest.mark.skipif(not psutil.LINUX, reason="needs /dev/full")
def test_a_full_standard_output_gets_one_message_and_a_full_log_stops_nothing(ddenn, tmp_path):
    def redirected(redirection, arguments):
        return ddenn(arguments, before=["sh", "-c", f'exec "$@" {redirection}', "sh"])

    redirected("2>/dev/full", f"{SHORT['dde']} --out a.h5").succeeded()
    assert_equal_tables(tables(tmp_path / "a.h5"), unbroken(SHORT["dde"]))
    for arguments in (f"{SHORT['dde']} --out a.h5", "status a.h5", "--version"):
        outcome = redirected(">/dev/full", arguments)
        assert "No space left on device" in outcome.refusal(code=1) and "Exception" not in outcome.err


@pytest.mark.skipif(not psutil.LINUX, reason="needs prlimit")
def test_too_little_memory_gets_a_warning_and_then_one_message(ddenn):
    command = "cpso monk1 --hidden 10000 --particles 600 --iterations 1"
    outcome = ddenn(command, env={"SLURM_MEM_PER_NODE": 1000}, before=["prlimit", f"--data={2**30}"])
    assert "warning: the job may need" in outcome.err and "out of memory" in outcome.refusal(code=1)
